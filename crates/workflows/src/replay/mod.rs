//! Times a capture or an extracted module without the program, and looks inside its shader.

mod coverage;
mod dump;
mod inside;
mod job;
mod options;
mod peaks;
mod substitute;
mod why;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
pub use shaderprof_capture::vksp::DEFAULT_TARGET_ENV;
use shaderprof_report::ReplayReport;
use shaderprof_report::heatmap::Heatmap;

use crate::errors::InFile;
use crate::outputs::Outputs;
use crate::progress::Progress;
use crate::worker::{self, DriverFault};
pub(crate) use coverage::{CoverageJob, coverage};
pub use dump::BindingName;
pub(crate) use job::ReplayJob;
use job::{Depth, Measured};
pub use options::{Changes, DEFAULT_LANES, Options};
pub use shaderprof_spirv::MAX_LANES;

/// A replay that ran. Its report is good even if the heatmap is missing.
pub struct Replayed {
    pub report: ReplayReport,
    /// The error says why the heatmap that was asked for has not been written.
    pub heatmap: Result<()>,
}

pub fn run(options: &Options, progress: &dyn Progress) -> Result<Replayed> {
    const NO_MAP: &str =
        "there is no heatmap, because nothing was run, or the shader clock stands still or cannot count this long";
    let _outputs = claim_outputs(options)?;
    let (mut report, heatmap) = run_in_worker(options, Depth::AsAsked, progress)?;
    // `analyse` leaves this to its caller, which knows the shader's usual time and not just that of one execution.
    report.notes.extend(report.note_if_far_from_program());
    let save = |path: &PathBuf| Ok(heatmap.context(NO_MAP).in_file(path)?.save(path, options.heatmap_top)?);
    Ok(Replayed { report, heatmap: options.heatmap.as_ref().map_or(Ok(()), save) })
}

/// Measures the zones, the lines and the heatmap of a capture. What this device cannot give is left out, with a note.
pub(crate) fn analyse(options: Options, progress: &dyn Progress) -> Result<(ReplayReport, Option<Heatmap>)> {
    let run = |why| run_in_worker(&Options { lines: true, why, ..options.clone() }, Depth::AsMuchAsPossible, progress);
    run(options.why).or_else(|error| {
        // The log of addresses is the largest change to a shader, and the rest is worth having without it.
        if !error.downcast_ref().is_some_and(|fault: &DriverFault| fault.shader().ends_with(shaderprof_replay::FOR_WHY))
        {
            return Err(error);
        }
        let (mut report, heatmap) = run(None)?;
        report.notes.push(format!("There is no roofline and there are no findings: {error:#}."));
        Ok((report, heatmap))
    })
}

fn run_in_worker(options: &Options, depth: Depth, progress: &dyn Progress) -> Result<(ReplayReport, Option<Heatmap>)> {
    let job = ReplayJob { options: options.clone(), depth };
    let Measured { report, vksp, heatmap } = worker::run(&job, &options.file, options.timeout, progress)?;
    Ok((ReplayReport { vksp, ..report }, heatmap))
}

fn claim_outputs(options: &Options) -> Result<Outputs> {
    let mut outputs = Outputs::new()
        .protecting("the file to replay", [&options.file])
        .protecting("the shader that --with reads", options.with.iter().map(|with| &with.path))
        .protecting("the buffers that -b reads", &options.buffers);
    outputs.claim_heatmap(options.heatmap.as_deref())?;
    for path in BTreeSet::from_iter(options.dumps.iter().map(|binding| binding.file_beside(&options.file))) {
        outputs.claim(&path)?;
    }
    Ok(outputs)
}
