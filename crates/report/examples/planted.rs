//! Makes what the page's browser tests cannot get from the demo: known figures, awkward names, and great size.
//!
//!     planted TRACE DISPATCHES DISPATCHES_PER_FRAME [PAGE]
//!
//! If `PAGE` is given, a page of the trace is written there, with made-up analyses.

use std::error::Error;
use std::fs::File;
use std::path::Path;

use shaderprof_analysis::{Compiled, RegionKind};
use shaderprof_base::{DispatchId, Nanoseconds, ObjectId, Stage, TickPeriod, Ticks};
use shaderprof_report::heatmap::{Cell, Heatmap};
use shaderprof_report::isa::{CompiledShader, Target};
use shaderprof_report::page::{Analysis, Page};
use shaderprof_report::{Inside, Listing, ListingKind, ListingLine, Region, Share, Summary, Zone};
use shaderprof_trace::{
    Call, CallKind, DrawCounts, LabelScope, Program, StageRecord, Submit, Timing, Work, WorkKind, Writer,
};

const MARKUP: &str = r#"</script><!--<img src=x onerror="alert('x')">&amp;"#;
const QUEUE: ObjectId = ObjectId(1);
const SHADERS: u64 = 40;
const FIRST_PROGRAM: u64 = 100;
const GRAPHICS: u64 = 2;
const RENDER_PASS: u64 = 3;
const THREAD: u32 = 77;
/// This dispatch is the slowest of `kernel 7` by far.
const SLOW_DISPATCH: u64 = 47;
/// The first of these frames starts with 20 ms in which the GPU is idle, and the second with 10 ms of compiling.
const IDLE_FRAME: u64 = 20;
const COMPILING_FRAME: u64 = 30;
/// The shaders from this one on have the same name.
const FIRST_TWIN: u64 = 38;

fn add_program(writer: &mut Writer, id: u64, stage: Stage, name: &str) {
    let stage =
        StageRecord { stage_name: stage.to_string(), hash: id << 48, named_by: vec![id], ..StageRecord::default() };
    writer.add_program(Program { id, stages: vec![stage], ..Program::default() });
    writer.set_name(ObjectId(id), name);
}

fn add_call(writer: &mut Writer, name: &str, kind: CallKind, frame: u64, [start, end]: [u64; 2]) {
    writer.call(THREAD, name, Call { kind, frame, start: Nanoseconds(start), end: Nanoseconds(end), created: 0 });
}

/// Writes a trace whose costliest shader has markup for a name, and runs first, for 1 ms. Later times are noisy, so
/// that they compress badly. Each frame has one submit, waits for it, and presents.
fn write_trace(path: &Path, dispatches: u64, per_frame: u64) -> Result<(), Box<dyn Error>> {
    let mut writer = Writer::open(path, MARKUP, None, true)?;
    writer.add_queue(QUEUE, MARKUP.into());
    add_program(&mut writer, GRAPHICS, Stage::Fragment, "paint");
    add_program(&mut writer, FIRST_PROGRAM, Stage::Compute, MARKUP);
    for index in 1..SHADERS {
        let name = if index < FIRST_TWIN { format!("kernel {index}") } else { "twin".into() };
        add_program(&mut writer, FIRST_PROGRAM + index, Stage::Compute, &name);
    }
    writer.set_name(ObjectId(RENDER_PASS), &format!("pass {MARKUP}"));

    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |below: u64| random.u64(..below);
    let work = |kind, object, id, size, [start, end]: [u64; 2]| Work {
        kind,
        object: ObjectId(object),
        dispatch_id: DispatchId(id),
        size,
        count: 1,
        timing: Timing::Span { start: Nanoseconds(start), end: Nanoseconds(end) },
    };
    let mut now = 1_000_000;
    for (frame, first) in (0..).zip((0..dispatches).step_by(per_frame.try_into()?)) {
        if frame == IDLE_FRAME {
            now += 20_000_000;
        } else if frame == COMPILING_FRAME {
            add_call(
                &mut writer,
                "vkCreateComputePipelines",
                CallKind::CreatePipelines,
                frame,
                [now, now + 10_000_000],
            );
            now += 10_000_000;
        }
        let submitted = now + 500 + noise(500);
        writer.begin_submit(Submit { frame, at: Nanoseconds(now), barriers: 1 });
        add_call(&mut writer, "vkQueueSubmit", CallKind::Submit, frame, [now, submitted]);
        for id in first..dispatches.min(first + per_frame) {
            if id % 100 == 0 {
                writer.label(QUEUE, LabelScope::Commands, None);
                writer.label(QUEUE, LabelScope::Commands, Some(format!("label {MARKUP}").into()));
            }
            let (shader, duration) = match id {
                SLOW_DISPATCH => (7, 300_000),
                _ => match if id < SHADERS { id } else { noise(SHADERS) } {
                    0 => (0, 1_000_000),
                    shader => (shader, 1000 * shader + noise(50_000)),
                },
            };
            let size = [1 << (id / SHADERS % 2), 2, 3];
            writer.work(QUEUE, &work(WorkKind::Dispatch, FIRST_PROGRAM + shader, id, size, [now, now + duration]));
            now += duration + noise(20_000);
        }
        add_call(&mut writer, "vkWaitForFences", CallKind::Wait, frame, [submitted, now]);
        add_call(&mut writer, "vkQueuePresentKHR", CallKind::Present, frame, [now, now + 100]);
        writer.frame(frame, Nanoseconds(now));
        now += 100;
    }
    writer.label(QUEUE, LabelScope::Commands, None);
    writer.work(QUEUE, &work(WorkKind::Pass, RENDER_PASS, 0, [8, 8, 1], [now, now + 500_000]));
    writer.set_next_draw_counts(DrawCounts { vertices: Some(36), primitives: Some(12), fragments: Some(64_000) });
    writer.work(QUEUE, &work(WorkKind::Draw, GRAPHICS, 0, [0; 3], [now + 100_000, now + 400_000]));
    writer.end_pass(QUEUE);
    Ok(writer.flush(true)?)
}

fn share(share: f64) -> Share {
    Share { share: Some(share), estimated_share: None }
}

/// Makes a shader that calls one function from two places, of which the first takes 10% and the second 60%.
fn regions() -> Region {
    let function = |id, name: &str, part, children| Region {
        id,
        kind: RegionKind::Function,
        name: name.into(),
        file: None,
        line: None,
        place: None,
        description: None,
        share: share(part),
        own_share: None,
        estimated: false,
        too_short: false,
        count: 64,
        iterations: None,
        active_lanes: None,
        children,
        position: id,
    };
    let (kind, place) = (RegionKind::Loop, Some("GLSL line 14990".into()));
    let around = Region { kind, place, ..function(3, "loop", 0.7, vec![function(2, "costly call", 0.6, Vec::new())]) };
    let calls = vec![function(1, "cheap call", 0.1, Vec::new()), around];
    function(0, "main", 1.0, calls)
}

/// Makes a listing whose line `hottest` takes half of the shader, in the function that is called twice. The lines just
/// before it have every lesser heat.
fn listing(kind: ListingKind, length: u32, hottest: u32) -> Listing {
    let line = |number: u32| {
        let parts = match hottest.checked_sub(number) {
            Some(0) => vec![(1, 0.08), (2, 0.42)],
            Some(distance @ 1..10) => vec![(0, 0.5 - 0.05 * f64::from(distance))],
            _ => vec![(0, 1e-5)],
        };
        let (regions, region_shares): (_, Vec<f64>) = parts.into_iter().unzip();
        let (text, share) = (format!("line {number} {MARKUP}"), share(region_shares.iter().sum()));
        ListingLine { number, text, share, count: Some(64), active_lanes: None, regions, region_shares }
    };
    Listing { kind, file: MARKUP.replace('/', ""), lines: (1..=length).map(line).collect() }
}

fn analyses() -> Vec<Analysis> {
    let zone = |name: &str, parent, part| Zone { name: name.into(), parent, share: share(part), ..Zone::default() };
    let inside = Inside {
        zones: vec![zone("outer", None, 0.8), zone(MARKUP, Some(0), 0.2)],
        regions: Some(regions()),
        listings: vec![
            listing(ListingKind::Glsl, 20_000, 15_000),
            listing(ListingKind::Disassembly, 700, 370),
            listing(ListingKind::Source, 3, 0),
        ],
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
    let compiled = Compiled { registers: Some(96), subgroups_per_simd: Some(10), ..Compiled::default() };
    let stages = vec![CompiledShader { name: MARKUP.into(), hash, compiled }];
    let targets = vec![Target { name: "chip".into(), compiler: MARKUP.into(), stages, error: None }];
    vec![Analysis { inside, targets, heatmap: Some(heatmap), capture: Some(MARKUP.into()), ..named(hash) }, refused]
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [trace, dispatches, per_frame, page @ ..] = &arguments[..] else {
        return Err("usage: TRACE DISPATCHES DISPATCHES_PER_FRAME [PAGE]".into());
    };
    let trace = Path::new(trace);
    write_trace(trace, dispatches.parse()?, per_frame.parse()?)?;
    if let [page] = page {
        let summary = &Summary::of_trace(trace)?;
        Page { trace, summary, command: Some(MARKUP.into()), analyses: analyses() }.write(File::create(page)?)?;
    }
    Ok(())
}
