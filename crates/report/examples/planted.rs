//! Makes what the page's browser tests cannot get from the demo: known figures, awkward names, and great size.
//!
//!     planted TRACE DISPATCHES [PAGE]
//!
//! If `PAGE` is given, a page of the trace is written there, with made-up analyses.

use std::error::Error;
use std::fs::File;
use std::path::Path;

use shaderprof_base::{DispatchId, Nanoseconds, ObjectId, Stage, TickPeriod, Ticks};
use shaderprof_report::heatmap::{Cell, Heatmap};
use shaderprof_report::page::{Analysis, Page};
use shaderprof_report::{Inside, Listing, ListingKind, ListingLine, Share, Summary, Zone};
use shaderprof_trace::{LabelScope, Program, StageRecord, Timing, Work, WorkKind, Writer};

const MARKUP: &str = r#"</script><!--<img src=x onerror="alert('x')">&amp;"#;
const QUEUE: ObjectId = ObjectId(1);
const SHADERS: u64 = 40;
const FIRST_PROGRAM: u64 = 100;
const GRAPHICS: u64 = 2;
const RENDER_PASS: u64 = 3;

fn add_program(writer: &mut Writer, id: u64, stage: Stage, name: &str) {
    let stage =
        StageRecord { stage_name: stage.to_string(), hash: id << 48, named_by: vec![id], ..StageRecord::default() };
    writer.add_program(Program { id, stages: vec![stage], ..Program::default() });
    writer.set_name(ObjectId(id), name);
}

/// Writes a trace whose costliest shader has markup for a name, and runs first, for 1 ms. Later times are noisy, so
/// that they compress badly.
fn write_trace(path: &Path, dispatches: u64) -> Result<(), Box<dyn Error>> {
    let mut writer = Writer::open(path, MARKUP, None, true)?;
    writer.add_queue(QUEUE, MARKUP.into());
    add_program(&mut writer, GRAPHICS, Stage::Fragment, "paint");
    add_program(&mut writer, FIRST_PROGRAM, Stage::Compute, MARKUP);
    for index in 1..SHADERS {
        add_program(&mut writer, FIRST_PROGRAM + index, Stage::Compute, &format!("kernel {index}"));
    }
    writer.set_name(ObjectId(RENDER_PASS), &format!("pass {MARKUP}"));

    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |below: u64| random.u64(..below);
    let work = |kind, object, size, start, end| Work {
        kind,
        object: ObjectId(object),
        dispatch_id: DispatchId(start),
        size,
        count: 1,
        timing: Timing::Span { start: Nanoseconds(start), end: Nanoseconds(end) },
    };
    let mut now = 1_000_000;
    for index in 0..dispatches {
        if index % 100 == 0 {
            writer.label(QUEUE, LabelScope::Commands, None);
            writer.label(QUEUE, LabelScope::Commands, Some(format!("label {MARKUP}").into()));
        }
        let shader = if index < SHADERS { index } else { noise(SHADERS) };
        let duration = if shader == 0 { 1_000_000 } else { 1000 * shader + noise(50_000) };
        let size = [1 << (index / SHADERS % 2), 2, 3];
        writer.work(QUEUE, &work(WorkKind::Dispatch, FIRST_PROGRAM + shader, size, now, now + duration));
        now += duration + noise(20_000);
    }
    writer.label(QUEUE, LabelScope::Commands, None);
    writer.work(QUEUE, &work(WorkKind::Pass, RENDER_PASS, [8, 8, 1], now, now + 500_000));
    writer.work(QUEUE, &work(WorkKind::Draw, GRAPHICS, [0; 3], now + 100_000, now + 400_000));
    writer.end_pass(QUEUE);
    Ok(writer.flush(true)?)
}

fn analyses() -> Vec<Analysis> {
    let share = |share| Share { share: Some(share), estimated_share: None };
    let zone = |name: &str, parent, part| Zone { name: name.into(), parent, share: share(part), ..Zone::default() };
    let line = |number| ListingLine {
        number,
        text: format!("line {number} {MARKUP}"),
        share: share(if number == 15_000 { 0.5 } else { 0.5 / 20_000.0 }),
        count: Some(64),
        ..ListingLine::default()
    };
    let listing = |kind, lines| Listing { kind, file: MARKUP.replace('/', ""), lines: (1..=lines).map(line).collect() };
    let inside = Inside {
        zones: vec![zone("outer", None, 0.8), zone(MARKUP, Some(0), 0.2)],
        listings: vec![listing(ListingKind::Glsl, 20_000), listing(ListingKind::Source, 3)],
        ..Inside::default()
    };
    let hash = shaderprof_base::ShaderHash((FIRST_PROGRAM << 48).to_be_bytes());
    let heatmap = Heatmap {
        shortest_ticks: Ticks(0.0),
        shader: MARKUP.into(),
        hash,
        cell: Cell::Pixel,
        width: 1920,
        height: 1080,
        ticks: (0..1920 * 1080).map(|cell| if cell % 1920 < 960 { 100.0 } else { 400.0 }).collect(),
        ns_per_tick: Some(TickPeriod(2.0)),
        executions: 1,
    };
    let named = |hash| Analysis { hash, name: MARKUP.into(), stage: Stage::Compute, ..Analysis::default() };
    let refused = Analysis { notes: vec![format!("It cannot be captured: {MARKUP}")], ..named(Default::default()) };
    vec![Analysis { inside, heatmap: Some(heatmap), capture: Some(MARKUP.into()), ..named(hash) }, refused]
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [trace, dispatches, page @ ..] = &arguments[..] else { return Err("usage: TRACE DISPATCHES [PAGE]".into()) };
    let trace = Path::new(trace);
    write_trace(trace, dispatches.parse()?)?;
    if let [page] = page {
        let (summary, headline) = (&Summary::of_trace(trace)?, vec![MARKUP.into(), MARKUP.into()]);
        Page { trace, summary, command: Some(MARKUP.into()), headline, analyses: analyses() }
            .write(File::create(page)?)?;
    }
    Ok(())
}
