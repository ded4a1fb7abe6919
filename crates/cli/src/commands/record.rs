use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use shaderprof_launch::{Probing, Tracing};
use shaderprof_report::Summary;

use crate::program::Program;
use crate::terminal::{say, show, typed};
use crate::{outputs, probes, recording};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    recording: Recording,
    /// Draw where the costliest shader's time goes, by pixel, ray or workgroup; the values go to FILE.npy
    #[arg(long, value_name = "FILE.png", group = "probes")]
    heatmap: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

/// The command that has these also has a `--heatmap` in the group `probes`.
#[derive(Args)]
#[command(group = ArgGroup::new("probes").multiple(true))]
pub struct Recording {
    /// The trace to write
    #[arg(short, long, value_name = "FILE", default_value = "shaderprof.pftrace")]
    output: PathBuf,
    /// Time each draw, and not only each pass
    #[arg(long)]
    draws: bool,
    /// Put a barrier before each piece of work, so that none overlaps another
    #[arg(long)]
    isolate: bool,
    /// Leave out the first N frames. Without a window, each submit of work is a frame
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Record only N frames; the program runs on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Time the markers inside every shader, or the regions of the one that --shader selects if it has none
    #[arg(long, group = "probes")]
    zones: bool,
    /// Probe only this shader: a name, a stage, or the start of a hash
    #[arg(long, value_name = "SEL", requires = "probes", value_parser = NonEmptyStringValueParser::new())]
    shader: Option<String>,
}

impl Recording {
    pub fn tracing(&self, heatmap: bool) -> Result<Tracing> {
        let Self { draws, isolate, skip, frames, zones, .. } = *self;
        let probing = Probing { zones, heatmap, selectors: Vec::from_iter(self.shader.clone()) };
        Ok(Tracing {
            path: outputs::writable(&self.output)?,
            draws,
            isolate,
            skip,
            frames,
            probing,
            ..Tracing::default()
        })
    }
}

pub fn run(Arguments { recording, heatmap, program }: Arguments) -> Result<ExitCode> {
    let tracing = recording.tracing(heatmap.is_some())?;
    let mut outputs = program.outputs();
    outputs.take(&recording.output)?;
    outputs.take_heatmap(heatmap.as_deref())?;
    let (finished, summary) = recording::record(&program, &tracing, &recording.output)?;
    let finish = |summary: Summary| {
        summarize(&recording.output, &summary);
        finish_probes(&recording, heatmap.as_deref(), &summary)
    };
    Ok(finished.exit_code(summary.and_then(|summary| summary.map_or(Ok(()), finish))))
}

fn finish_probes(recording: &Recording, picture: Option<&Path>, summary: &Summary) -> Result<()> {
    let selector = recording.shader.as_deref();
    if let Some(picture) = picture {
        // The layer has applied the selector, to names that the shader may since have lost.
        let kept = selector.filter(|_| summary.probed().iter().all(|shader| shader.heatmap.is_none()));
        show(format_args!("\n{}", probes::save_heatmap(summary, kept, picture)?.summary()));
        probes::say_saved(picture);
    }
    if recording.zones { probes::expect_zones(summary, selector) } else { Ok(()) }
}

fn summarize(trace: &Path, summary: &Summary) {
    let trace = typed(trace);
    show(format_args!("\n{}\n", summary.brief()));
    say(format!("wrote {trace}, which https://ui.perfetto.dev opens. Next:\n  shaderprof report {trace}"));
    if let Some(hash) = summary.costliest_compute_shader() {
        show(format_args!("  shaderprof capture --shader {hash:.8} -o slowest.spcap -- APP...\n"));
    }
}
