//! Tests what the page holds. How it looks and behaves is tested in a browser, by `scripts/check-page`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use shaderprof_base::{DispatchId, DriverTraits, Nanoseconds, ObjectId, Ticks};
use shaderprof_capture::Origin;
use shaderprof_trace::{
    Attachment, Call, CallKind, LabelScope, Program, SliceContent, StageRecord, Timing, Work, WorkKind, Writer,
};
use tempfile::TempDir;

use super::bars::{Bar, Bars};
use super::{PAGE_BYTES, Page, map};
use crate::Summary;
use crate::heatmap::{Cell, Heatmap};

const QUEUE: ObjectId = ObjectId(1);

/// A writer with the programs 10 and 11, which both have the debug name `name`.
fn writer(path: &Path, name: &str) -> Writer {
    let mut writer = Writer::open(path, "test", None, false).unwrap();
    writer.add_queue(QUEUE, "queue".into());
    for id in [10, 11] {
        let stage =
            StageRecord { stage_name: "compute".into(), hash: id, named_by: vec![id], ..StageRecord::default() };
        writer.add_program(Program { id, stages: vec![stage], ..Program::default() });
        writer.set_name(ObjectId(id), name);
    }
    writer
}

fn dispatch(program: u64, start: u64, end: u64) -> Work {
    let timing = Timing::Span { start: Nanoseconds(start), end: Nanoseconds(end) };
    Work {
        kind: WorkKind::Dispatch,
        object: ObjectId(program),
        dispatch_id: DispatchId(0),
        size: [1; 3],
        count: 1,
        timing,
    }
}

fn page(trace: &Path, bytes: usize) -> String {
    let (summary, mut html) = (&Summary::of_trace(trace).unwrap(), Vec::new());
    let page = Page { trace, summary, command: None, analyses: Vec::new() };
    page.write_within(bytes, &mut html).unwrap();
    String::from_utf8(html).unwrap()
}

fn data(html: &str, name: &str) -> Value {
    let (_, rest) = html.split_once(&format!("id=\"{name}-data\">")).unwrap();
    serde_json::from_str(rest.split_once("</script").unwrap().0).unwrap()
}

#[test]
fn slices_keep_their_starts_and_contents_across_batches_and_processes() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.pftrace");
    let (mut first, mut second) = (writer(&path, "twin"), writer(&path, "twin"));
    first.label(QUEUE, LabelScope::Commands, Some("step".into()));
    first.work(QUEUE, &dispatch(10, 100, 130));
    first.work(QUEUE, &Work { timing: Timing::Untimed("no reason"), ..dispatch(10, 0, 0) });
    first.label(QUEUE, LabelScope::Commands, Some("step".into()));
    let (start, end) = (Nanoseconds(90), Nanoseconds(95));
    first.call(7, "submit", Call { kind: CallKind::Submit, frame: 0, start, end, created: 0 });
    first.work(QUEUE, &dispatch(11, 200, 210));
    first.frame(4, Nanoseconds(220));
    first.flush(false).unwrap();
    second.work(QUEUE, &dispatch(11, 150, 400));
    second.flush(true).unwrap();
    first.work(QUEUE, &dispatch(10, 500, 501));
    first.flush(true).unwrap();

    let mut seen = Vec::new();
    let processes = shaderprof_trace::read(&path, |_| ()).unwrap();
    let tracks = shaderprof_trace::slices(&path, &processes, |slice| {
        let what = match slice.content {
            SliceContent::Work { object, .. } => object.0.to_string(),
            SliceContent::Label { name, .. } => name.into(),
            SliceContent::Call { name, kind } => format!("{name}, {kind:?}"),
            SliceContent::FrameEnd { number } => format!("frame {number}"),
        };
        seen.push(format!("{}: {what} at {} for {}", slice.process, slice.start_ns.0, slice.duration_ns.0));
    });
    let mut tracks: Vec<String> = tracks.unwrap().into_values().collect();
    tracks.sort();
    assert_eq!(tracks, ["queue", "queue", "thread 7"]);
    let expected = [
        "0: 10 at 100 for 30",
        "0: submit, Some(Submit) at 90 for 5",
        "0: 11 at 200 for 10",
        "0: frame 4 at 220 for 0",
        "1: 11 at 150 for 250",
        "0: 10 at 500 for 1",
        "0: step at 100 for 401",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_name_cannot_end_the_data_and_labels_list_their_shaders() {
    let (folder, name) = (TempDir::new().unwrap(), "</script><!-- {script}");
    let path = folder.path().join("t.pftrace");
    let mut writer = writer(&path, name);
    writer.label(QUEUE, LabelScope::Commands, Some("outer".into()));
    writer.work(QUEUE, &dispatch(10, 0, 30));
    writer.label(QUEUE, LabelScope::Commands, Some("inner".into()));
    writer.work(QUEUE, &dispatch(11, 30, 35));
    writer.flush(false).unwrap();

    let html = page(&path, PAGE_BYTES);
    let (profile, title) = (data(&html, "profile"), format!("{name} [00000000]"));
    assert_eq!(profile["shaders"]["rows"][0]["name"], title);
    assert_eq!(data(&html, "timeline")["descriptions"][0]["name"], title);
    assert!(profile["notes"][0].as_str().unwrap().contains("did not end cleanly"));
    let row = |label: &Value| {
        json!([
            label["name"],
            label["parent"],
            label["figures"]["steady_ns"],
            label["contents"]["rows"][0]["figures"]["steady_ns"]
        ])
    };
    let labels: Vec<Value> = profile["labels"]["rows"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(labels, [json!(["outer", null, 35, 30]), json!(["inner", 0, 5, 5])]);
}

#[test]
fn the_work_under_a_label_leaves_out_first_uses_as_the_label_does() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.pftrace");
    let mut writer = writer(&path, "kernel");
    writer.label(QUEUE, LabelScope::Commands, Some("step".into()));
    writer.work(QUEUE, &dispatch(10, 0, 1000));
    for start in (1000..1200).step_by(10) {
        writer.work(QUEUE, &dispatch(10, start, start + 10));
    }
    writer.flush(true).unwrap();

    let label = &data(&page(&path, PAGE_BYTES), "profile")["labels"]["rows"][0];
    for figures in [&label["figures"], &label["contents"]["rows"][0]["figures"]] {
        assert_eq!(json!([figures["steady_ns"], figures["first_use_ns"], figures["share"]]), json!([210, 990, 1.0]));
    }
}

#[test]
fn passes_have_the_same_names_in_the_timeline_and_in_the_tables() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.pftrace");
    let mut writer = writer(&path, "kernel");
    writer.label(QUEUE, LabelScope::Commands, Some("scene".into()));
    let pass = |start, end| Work { kind: WorkKind::Pass, ..dispatch(5, start, end) };
    let untimed = Work { timing: Timing::Untimed("no reason"), ..pass(0, 0) };
    for (name, pass) in [("glow", untimed), ("shadow", pass(0, 20)), ("glow", pass(20, 30))] {
        writer.set_next_pass_attachments(&[Attachment { name: name.into(), ..Attachment::default() }]);
        writer.work(QUEUE, &pass);
        writer.end_pass(QUEUE);
        writer.flush(false).unwrap();
    }

    let html = page(&path, PAGE_BYTES);
    let (profile, timeline) = (data(&html, "profile"), data(&html, "timeline"));
    let tables = [&profile["passes"], &profile["ranking"], &profile["labels"]["rows"][0]["contents"]];
    for rows in tables.map(|table| &table["rows"]).into_iter().chain([&timeline["descriptions"]]) {
        assert_eq!([&rows[0]["name"], &rows[1]["name"]], ["scene to shadow", "scene to glow"]);
    }
}

#[test]
fn threads_that_make_few_calls_share_tracks() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.pftrace");
    let mut writer = writer(&path, "kernel");
    writer.work(QUEUE, &dispatch(10, 0, 10));
    let mut call = |thread, start, end| {
        let (kind, start, end) = (CallKind::CreatePipelines, Nanoseconds(start), Nanoseconds(end));
        writer.call(thread, "create", Call { kind, frame: 0, start, end, created: 1 });
    };
    for index in 0..20 {
        call(1, index * 100, index * 100 + 1);
        // Each of these overlaps the next, so they need two tracks.
        call(100 + index as u32, index * 100, index * 100 + 150);
    }
    writer.flush(true).unwrap();

    let timeline = data(&page(&path, PAGE_BYTES), "timeline");
    let lengths = timeline["tracks"].as_array().unwrap().iter().map(|track| &track["bars"]["length"]);
    assert_eq!(Vec::from_iter(lengths), [20, 10, 10, 1]);
    assert_eq!(timeline["omitted_tracks"], 0);
}

#[test]
fn the_page_is_told_whether_the_driver_is_software() {
    let folder = TempDir::new().unwrap();
    for is_software in [false, true] {
        let path = folder.path().join(format!("{is_software}.pftrace"));
        let mut writer = writer(&path, "kernel");
        let driver_traits = Some(DriverTraits { is_software, ..DriverTraits::default() });
        writer.add_device(ObjectId(7), &Origin { device: "Any Device".into(), driver_traits, ..Origin::default() });
        writer.flush(true).unwrap();
        assert_eq!(data(&page(&path, PAGE_BYTES), "profile")["is_software"], is_software);
    }
}

#[test]
fn merging_bounds_the_bars_and_keeps_totals_and_order() {
    let (mut bars, mut totals, mut now) = (Bars::new(1000), BTreeMap::<usize, (u64, u64)>::new(), 0);
    let mut random = fastrand::Rng::with_seed(1);
    let mut durations = Vec::new();
    for index in 0..50_000 {
        let duration = if index == 777 { 1 << 32 } else { random.u64(..5000) };
        let bar = Bar::new(Nanoseconds(now), Nanoseconds(duration), random.usize(..7), index);
        durations.push(duration);
        let total = totals.entry(bar.description).or_default();
        (*total, now) = ((total.0 + 1, total.1 + duration), now + duration + random.u64(..900));
        bars.add((), bar);
    }
    bars.finish();
    let merged = &bars.tracks[&()];
    assert!(bars.bucket_ns.0 > 0 && (20..=250).contains(&merged.len()), "{} bars", merged.len());
    assert!(merged.windows(2).all(|pair| pair[0].start + pair[0].duration <= pair[1].start));
    assert!(merged.iter().any(|bar| (bar.count, bar.duration.0) == (1, 1 << 32)));
    assert!(Nanoseconds(now) - merged[merged.len() - 1].start <= bars.bucket_ns * 2);
    assert!(merged.iter().all(|bar| durations[bar.number as usize] == bar.longest.0));
    assert!(merged.iter().all(|bar| bar.longest * bar.count >= bar.duration));
    for (description, total) in totals {
        let own = merged.iter().filter(|bar| bar.description == description);
        assert_eq!(own.fold((0, 0), |sum, bar| (sum.0 + bar.count, sum.1 + bar.duration.0)), total);
    }
}

#[test]
fn the_timeline_is_merged_only_to_fit_the_page() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.pftrace");
    let (mut writer, mut now) = (writer(&path, "twin"), 0);
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..20_000 {
        let duration = random.u64(..1 << 24);
        writer.work(QUEUE, &dispatch(10 + index % 2, now, now + duration));
        now += duration + random.u64(..1 << 24);
    }
    writer.flush(true).unwrap();

    let whole = page(&path, PAGE_BYTES);
    let small_page = whole.len() - 50_000;
    assert_eq!(data(&whole, "timeline")["tracks"][0]["bars"]["length"], 20_000);
    let small = page(&path, small_page);
    assert!(small.len() <= small_page);
    assert_ne!(data(&small, "timeline")["buckets_ns"]["work"], 0);
}

#[test]
fn a_large_noisy_heatmap_is_small() {
    let mut random = fastrand::Rng::with_seed(1);
    let ticks = (0..1920 * 1080).map(|_| f32::from(random.u16(1..=5000))).collect();
    let (shader, hash, cell) = (String::new(), Default::default(), Cell::Pixel);
    let heatmap = Heatmap {
        shader,
        hash,
        cell,
        width: 1920,
        height: 1080,
        ticks,
        shortest_ticks: Ticks(0.0),
        ns_per_tick: None,
        executions: 1,
    };
    let json = map::to_json(&heatmap).unwrap();
    assert_eq!([&json["x"]["dots"], &json["y"]["dots"]], [960, 540]);
    assert!(json.to_string().len() < 1_000_000);
}
