//! Runs a program, times its GPU work, and writes a trace.

use std::path::{Path, PathBuf};
use std::thread::{self, Scope};

use anyhow::{Result, bail};
use shaderprof_launch::{Probing, Settings, Tracing};
use shaderprof_report::Summary;
use shaderprof_report::heatmap::{HeatmapSummary, ScaleTop};
use shaderprof_traced::{Feeder, Notice};

use crate::outputs::Outputs;
use crate::program::live::{DEFAULT_FRAMES, LiveRun, OpenWindow, Waited, WindowPlan};
use crate::program::{Outcome, ProgramCommand, Steering, Trigger};
use crate::progress::{Level, Progress};
use crate::recording::EarlierFile;
use crate::{outputs, probes, recording};

#[derive(Clone, Debug)]
pub struct Options {
    pub program: ProgramCommand,
    pub trace: TraceOptions,
    /// Where to draw the costliest shader's heatmap. Its values go beside it.
    pub heatmap: Option<PathBuf>,
    pub heatmap_top: ScaleTop,
    /// Also feed the trace to a running Perfetto service.
    pub traced: bool,
}

/// What goes into a trace.
#[derive(Clone, Debug)]
pub struct TraceOptions {
    pub output: PathBuf,
    /// Time each draw, and not only each render pass.
    pub draws: bool,
    /// Put a barrier before each timed command, so that none overlaps another.
    pub isolate: bool,
    /// How many frames to leave out at the start.
    pub skip: u64,
    /// How many frames to record. By default all are.
    pub frames: Option<u64>,
    /// Time the markers inside shaders, or the regions of the selected shader if it has none.
    pub zones: bool,
    /// Count and time in different executions.
    pub sample: bool,
    /// Probe only the shader with this name, this stage, or a hash that starts so.
    pub shader: Option<String>,
}

impl TraceOptions {
    /// The layer's settings. It is an error if the trace cannot be written.
    pub(crate) fn tracing(&self, heatmap: bool) -> Result<Tracing> {
        let Self { draws, isolate, skip, frames, zones, sample, .. } = *self;
        let probing = Probing { zones, sample, heatmap, selectors: Vec::from_iter(self.shader.clone()) };
        let path = outputs::writable(&self.output)?;
        Ok(Tracing { path, draws, isolate, skip, frames, probing, ..Tracing::default() })
    }
}

/// A trace with work in it. It is kept even if the probes gave nothing.
pub struct Recorded {
    pub summary: Summary,
    /// The heatmap that was drawn, if one was asked for. The error says why there is none.
    pub heatmap: Result<Option<HeatmapSummary>>,
    /// The error says why the selected shader's zones were not measured.
    pub zones: Result<()>,
}

/// The result is `None` if the layer stopped before it wrote any work. It has then said why on the program's
/// standard error.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome<Option<Recorded>>> {
    let Options { program, trace, heatmap, .. } = options;
    let (tracing, _outputs) = (trace.tracing(heatmap.is_some())?, options.claim_outputs()?);
    let (finished, summary) = thread::scope(|scope| {
        let _feeder = options.start_feeder(scope, &tracing, progress)?;
        recording::record(program, &tracing, false, &trace.output, progress)
    })?;
    Ok(Outcome {
        exit: finished.exit,
        result: summary.map(|summary| summary.map(|summary| options.with_probes(summary))),
    })
}

/// Records one window of frames, and gives it to `receive` as soon as it is written. The program may still be running.
pub fn run_live(
    options: &Options,
    steering: Steering,
    progress: &dyn Progress,
    receive: impl FnOnce(Recorded) -> Result<()>,
) -> Result<Outcome<()>> {
    thread::scope(|scope| record_window(scope, options, steering, progress, receive))
}

fn record_window<'scope>(
    scope: &'scope Scope<'scope, '_>,
    options: &Options,
    steering: Steering,
    progress: &'scope dyn Progress,
    receive: impl FnOnce(Recorded) -> Result<()>,
) -> Result<Outcome<()>> {
    let trigger = steering.on_demand.then(Trigger::listen).transpose()?;
    let Options { program, trace, heatmap, .. } = options;
    let (frames, _outputs) = (trace.frames.unwrap_or(DEFAULT_FRAMES), options.claim_outputs()?);
    let tracing =
        Tracing { frames: Some(frames), waits_for_orders: steering.on_demand, ..trace.tracing(heatmap.is_some())? };
    let feeder = options.start_feeder(scope, &tracing, progress)?;
    let earlier = EarlierFile::set_aside(&tracing.path, progress)?;
    let mut run =
        LiveRun::prepare(program, Settings { tracing: Some(tracing.clone()), ..Settings::default() }, progress)?;
    run.launch(|_| ())?;

    let window = match &trigger {
        Some(trigger) if run.wait_for_trigger(trigger) != Waited::Happened => {
            let finished = run.finish(steering.exit_after);
            return Ok(Outcome { exit: finished.exit, result: Err(recording::untriggered(&finished)) });
        }
        Some(_) => {
            let probes = tracing.probing.is_on().then(|| tracing.probing.selectors.clone());
            let (trace, skip, length) = (tracing.path.clone(), tracing.skip, tracing.frames.into());
            run.open_window(WindowPlan { trace, skip, length, probes, captures: Vec::new() })?
        }
        None => OpenWindow::default(),
    };
    if run.record(window, Some(frames))? == Waited::Interrupted || steering.exit_after {
        run.end_program();
    }
    let summary = recording::read_window(&tracing.path, tracing.skip, &trace.output, &run.conclude());
    drop(feeder);
    let result = summary.and_then(|summary| {
        summary.map_or(Ok(()), |summary| {
            earlier.discard();
            receive(options.with_probes(summary))
        })
    });
    Ok(run.finish_with(steering, result))
}

impl Options {
    fn claim_outputs(&self) -> Result<Outputs> {
        let mut outputs = self.program.outputs();
        outputs.claim(&self.trace.output)?;
        outputs.claim_heatmap(self.heatmap.as_deref())?;
        Ok(outputs)
    }

    /// With `traced`, feeds the service until the result is dropped.
    fn start_feeder<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        tracing: &Tracing,
        progress: &'scope dyn Progress,
    ) -> Result<Option<Feeder<'scope>>> {
        if self.traced && !shaderprof_traced::HAS_SDK {
            bail!(
                "--traced needs Perfetto's SDK, which this shaderprof was built without; install a release build, or \
                 build with `--features traced` and a C++ compiler"
            );
        }
        if self.traced && tracing.path.exists() && !tracing.path.is_file() {
            bail!("{}: --traced sends the trace from its file; give -o the path of one", self.trace.output.display());
        }
        let tell = |notice: Notice| {
            progress.note(if notice.is_trouble() { Level::Warning } else { Level::Info }, &notice.to_string());
        };
        Ok(self.traced.then(|| Feeder::start(scope, &tracing.path, tell)))
    }

    fn with_probes(&self, summary: Summary) -> Recorded {
        let selector = self.trace.shader.as_deref();
        let draw = |picture: &PathBuf| draw_heatmap(&summary, selector, picture, self.heatmap_top);
        Recorded {
            heatmap: self.heatmap.as_ref().map(draw).transpose(),
            zones: if self.trace.zones { probes::expect_zones(&summary, selector) } else { Ok(()) },
            summary,
        }
    }
}

fn draw_heatmap(summary: &Summary, selector: Option<&str>, picture: &Path, top: ScaleTop) -> Result<HeatmapSummary> {
    // The layer has already applied the selector, to names that the shader may since have lost. Here it only serves to
    // explain why there is no map.
    let selector = selector.filter(|_| summary.probed().iter().all(|shader| shader.heatmap.is_none()));
    Ok(probes::save_heatmap(summary, selector, picture, top)?.summary())
}
