//! Runs a program, times its GPU work, and writes a trace.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_launch::{Probing, Tracing};
use shaderprof_report::Summary;
use shaderprof_report::heatmap::{HeatmapSummary, ScaleTop};

use crate::program::{Outcome, ProgramCommand};
use crate::progress::Progress;
use crate::{outputs, probes, recording};

#[derive(Clone, Debug)]
pub struct Options {
    pub program: ProgramCommand,
    pub trace: TraceOptions,
    /// Where to draw the costliest shader's heatmap. Its values go beside it.
    pub heatmap: Option<PathBuf>,
    pub heatmap_top: ScaleTop,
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
    let Options { program, trace, heatmap, heatmap_top } = options;
    let tracing = trace.tracing(heatmap.is_some())?;
    let mut outputs = program.outputs();
    outputs.claim(&trace.output)?;
    outputs.claim_heatmap(heatmap.as_deref())?;
    let (finished, summary) = recording::record(program, &tracing, &trace.output, progress)?;
    let selector = trace.shader.as_deref();
    let with_probes = |summary: Summary| Recorded {
        heatmap: heatmap.as_ref().map(|picture| draw_heatmap(&summary, selector, picture, *heatmap_top)).transpose(),
        zones: if trace.zones { probes::expect_zones(&summary, selector) } else { Ok(()) },
        summary,
    };
    Ok(Outcome { exit: finished.exit, result: summary.map(|summary| summary.map(with_probes)) })
}

fn draw_heatmap(summary: &Summary, selector: Option<&str>, picture: &Path, top: ScaleTop) -> Result<HeatmapSummary> {
    // The layer has already applied the selector, to names that the shader may since have lost. Here it only serves to
    // explain why there is no map.
    let selector = selector.filter(|_| summary.probed().iter().all(|shader| shader.heatmap.is_none()));
    Ok(probes::save_heatmap(summary, selector, picture, top)?.summary())
}
