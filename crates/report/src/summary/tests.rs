//! Tests summaries and diffs on made-up traces.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use shaderprof_base::{DispatchId, DriverTraits, Nanoseconds, ObjectId, Ticks};
use shaderprof_capture::Origin;
use shaderprof_trace::{LabelScope, Map, Probed, Program, SliceContent, StageRecord, Timing, Work, WorkKind, Writer};
use tempfile::TempDir;

use crate::Summary;
use crate::diff::{Diff, Gate, Recorded};

const QUEUE: ObjectId = ObjectId(1);
const PROGRAM: u64 = 2;

struct Trace {
    path: PathBuf,
    writer: Writer,
    now: u64,
    _folder: TempDir,
}

impl Trace {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("t.pftrace");
        let mut writer = Writer::open(&path, "test", None, false).unwrap();
        writer.add_queue(QUEUE, "queue".into());
        let stage =
            StageRecord { stage_name: "fragment".into(), entry_point: "paint".into(), ..StageRecord::default() };
        writer.add_program(Program { id: PROGRAM, stages: vec![stage], ..Program::default() });
        Self { path, writer, now: 0, _folder: folder }
    }

    fn add(&mut self, kind: WorkKind, object: u64, size: [u32; 3], nanoseconds: u64) {
        let timing = Timing::Span { start: Nanoseconds(self.now), end: Nanoseconds(self.now + nanoseconds) };
        self.writer
            .work(QUEUE, &Work { kind, object: ObjectId(object), dispatch_id: DispatchId(0), size, count: 1, timing });
        self.now += nanoseconds;
    }

    fn labelled(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        self.writer.label(QUEUE, LabelScope::Commands, Some(name.into()));
        inside(self);
        self.writer.label(QUEUE, LabelScope::Commands, None);
    }

    /// A pass with two draws of this length, in a label called `inner`.
    fn pass(&mut self, pass_ns: u64, draw_ns: u64) {
        let start = self.now;
        self.add(WorkKind::Pass, 0, [8, 8, 1], pass_ns);
        self.now = start;
        self.labelled("inner", |trace| {
            for _ in 0..2 {
                trace.add(WorkKind::Draw, PROGRAM, [0; 3], draw_ns);
            }
        });
        self.writer.end_pass(QUEUE);
        self.now = start + pass_ns;
    }

    fn summary(&mut self) -> Summary {
        self.writer.flush(true).unwrap();
        Summary::of_trace(&self.path).unwrap()
    }
}

fn fields<const N: usize>(row: &Value, names: [&str; N]) -> Value {
    names.iter().map(|name| row[name].clone()).collect()
}

#[test]
fn a_label_says_what_kinds_of_work_it_holds() {
    let mut trace = Trace::new();
    trace.labelled("frame", |trace| {
        for _ in 0..40 {
            trace.add(WorkKind::Copy, 0, [0; 3], 10);
            trace.pass(100, 40);
        }
    });
    trace.labelled("upload", |trace| {
        for _ in 0..3 {
            trace.add(WorkKind::Copy, 0, [0; 3], 10);
        }
    });
    let summary = trace.summary();
    let text = summary.full().to_string();
    let (_, labels) = text.split_once("\nlabel").unwrap();
    assert!(
        labels.contains("frame    40 passes, 40 copies and builds") && labels.contains("inner  80 draws"),
        "{text}"
    );
    let row = |index: usize| fields(&json!(summary)["labels"][index], ["passes", "commands", "draws", "gpu_ns"]);
    assert_eq!([row(0), row(1)], [json!([40, 40, 0, 4400]), json!([0, 0, 80, 3200])]);
    assert_eq!(summary.labels.iter().map(|label| label.calls).collect::<Vec<_>>(), [40, 80, 3]);
}

#[test]
fn estimates_are_marked_in_the_tables_and_left_out_of_the_timeline() {
    let mut trace = Trace::new();
    trace.pass(1_000_000, 10);
    trace.pass(1_000_000, 400_000);
    let summary = trace.summary();
    let document = json!(summary);
    for row in [&document["shaders"][0], &document["labels"][0]] {
        assert_eq!(fields(row, ["gpu_ns", "estimated", "estimated_ns"]), json!([1_800_000, true, 1_000_000]));
    }
    assert_eq!(fields(&document["passes"][0], ["gpu_ns", "estimated"]), json!([2_000_000, null]));
    let text = summary.full().to_string();
    assert!(text.matches("~1.80 ms  ~90.0%").count() == 4 && text.contains("In 1 of 2 passes"), "{text}");

    let mut slices = Vec::new();
    let processes = shaderprof_trace::read(&trace.path, |_| ()).unwrap();
    let visited = shaderprof_trace::slices(&trace.path, &processes, |slice| {
        slices.push(match slice.content {
            SliceContent::Work { kind, .. } => format!("{kind:?} {}", slice.duration_ns.0),
            SliceContent::Label { name, .. } => format!("{name} {}", slice.duration_ns.0),
            other => format!("{other:?}"),
        });
    });
    visited.unwrap();
    assert_eq!(slices, ["Pass 1000000", "Pass 1000000", "Draw 400000", "Draw 400000", "inner 800000"]);
}

#[test]
fn the_timeline_leaves_out_the_draws_of_a_pass_that_was_added_after_the_first_reading() {
    let mut trace = Trace::new();
    trace.pass(1_000_000, 400_000);
    trace.writer.flush(false).unwrap();
    let processes = shaderprof_trace::read(&trace.path, |_| ()).unwrap();
    trace.pass(1_000_000, 10);
    trace.writer.flush(true).unwrap();

    let mut kinds = Vec::new();
    let visited = shaderprof_trace::slices(&trace.path, &processes, |slice| {
        if let SliceContent::Work { kind, .. } = slice.content {
            kinds.push(kind);
        }
    });
    visited.unwrap();
    assert_eq!(kinds, [WorkKind::Pass, WorkKind::Draw, WorkKind::Draw, WorkKind::Pass]);
}

#[test]
fn a_driver_has_the_traits_that_were_recorded_whatever_its_name() {
    let recorded = DriverTraits { is_software: true, ..DriverTraits::default() };
    let mut trace = Trace::new();
    let origin = Origin { device: "Another Rasteriser".into(), driver_traits: Some(recorded), ..Origin::default() };
    trace.writer.add_device(ObjectId(7), &origin);
    assert_eq!(trace.summary().driver, recorded);
}

#[test]
fn a_version_1_trace_gets_its_driver_traits_from_the_device_name() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/formats/v1.pftrace");
    let processes = shaderprof_trace::read(&path, |_| ()).unwrap();
    let stored: Vec<_> = processes[0].devices.values().map(|origin| origin.driver_traits).collect();
    assert_eq!(stored, [None]);
    let lavapipe = DriverTraits {
        is_software: true,
        defers_timestamps: true,
        compiles_at_first_use: true,
        stalls_at_timestamps: false,
    };
    assert_eq!(Summary::of_trace(&path).unwrap().driver, lavapipe);
}

#[test]
fn one_stray_pass_among_many_marks_nothing() {
    let mut trace = Trace::new();
    trace.pass(1_000_000, 10);
    for _ in 0..99 {
        trace.pass(1_000_000, 500_000);
    }
    let summary = trace.summary();
    assert_eq!(fields(&json!(summary)["shaders"][0], ["estimated", "estimated_ns"]), json!([false, 1_000_000]));
    assert!(!summary.full().to_string().contains('~'));
}

#[test]
fn a_diff_judges_the_pass_and_not_the_estimates() {
    let [old, new] = [1_000_000, 3_000_000].map(|pass_ns| {
        let mut trace = Trace::new();
        for _ in 0..20 {
            trace.pass(pass_ns, 10);
        }
        trace.summary();
        Recorded::of_trace(&trace.path).unwrap()
    });
    let diff = Diff::of(&old, &new, Gate { fail_above: Some(10.0), gates_totals: false });
    let document = json!(diff);
    assert_eq!(fields(&document["shaders"][0], ["verdict", "ratio"]), json!(["unknown", null]));
    assert_eq!(document["shaders"][0]["new"]["estimated"], true);
    assert_eq!(document["passes"][0]["regression"], true);
    assert!(diff.text(false).to_string().contains("paint ~"));
}

#[test]
fn every_table_is_cut_to_its_costliest_rows_unless_all_are_asked_for() {
    const ROWS: u64 = 1000;
    let mut trace = Trace::new();
    for index in 1..=ROWS {
        let stage = StageRecord { stage_name: "compute".into(), hash: index, ..StageRecord::default() };
        trace.writer.add_program(Program { id: 10 + index, stages: vec![stage], ..Program::default() });
        trace.labelled(&format!("step {index}."), |trace| trace.pass(index, 0));
        trace.add(WorkKind::Dispatch, 10 + index, [1; 3], 1);
        trace.add(WorkKind::Dispatch, 11, [index as u32; 3], 1);
    }
    let summary = trace.summary();
    let (cut, uncut) = (summary.full().to_string(), summary.uncut().to_string());
    assert!(cut.lines().count() < 400 && uncut.lines().count() > 5 * ROWS as usize, "{cut}");
    assert_eq!((cut.matches("step 1000.").count(), cut.matches("step 1.").count()), (3, 0), "{cut}");
    assert_eq!((cut.matches("report --full").count(), uncut.matches("--full").count()), (4, 0), "{cut}");

    let recorded = Recorded::of_trace(&trace.path).unwrap();
    let diff = Diff::of(&recorded, &recorded, Gate::default());
    let [cut, uncut] = [false, true].map(|full| diff.text(full).to_string().lines().count());
    assert!(cut < 330 && uncut > 3 * ROWS as usize, "{cut} and {uncut} lines");
}

#[test]
fn a_short_map_that_does_not_say_what_its_clock_can_measure_gets_a_warning() {
    let is_warned = |(shortest_ticks, usual)| {
        let mut trace = Trace::new();
        trace.pass(100, 40);
        let ticks = vec![usual, usual, 815.0];
        let map = Map {
            width: 3,
            height: 1,
            executions: 1,
            ns_per_tick: None,
            cost: 1.0,
            shortest_ticks: Ticks(shortest_ticks),
            ticks,
        };
        let shader =
            StageRecord { stage_name: "fragment".into(), entry_point: "paint".into(), ..StageRecord::default() };
        trace
            .writer
            .add_probed(ObjectId(PROGRAM + 1), &Probed { shader, map: Some(map), executions: 1, ..Probed::default() });
        trace.summary().full().to_string().contains("An earlier shaderprof made this heatmap")
    };
    assert_eq!([(0.0, 1.0), (0.0, 800.0), (60.0, 100.0)].map(is_warned), [true, false, false]);
}

#[test]
fn a_debug_name_does_not_hide_that_a_row_is_of_several_raygen_shaders() {
    let mut trace = Trace::new();
    let raygen = |hash| StageRecord { stage_name: "raygen".into(), hash, named_by: vec![10], ..StageRecord::default() };
    let stages = Vec::from_iter(StageRecord::of_several_raygen(&[raygen(1), raygen(2)]));
    trace.writer.add_program(Program { id: 10, stages, ..Program::default() });
    trace.writer.set_name(ObjectId(10), "shadows");
    trace.add(WorkKind::Rays, 10, [1; 3], 1000);
    let row = &serde_json::to_value(trace.summary()).unwrap()["shaders"][0];
    assert_eq!((&row["name"], &row["several_raygen"]), (&json!("shadows"), &json!(true)));
}
