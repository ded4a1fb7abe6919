//! Records a program, captures or probes its costliest shaders, and analyses those. It runs the program again for that,
//! or with [`run_live`] and [`run_block`] uses its next frames.

mod analyse;
mod block;
mod folder;
mod live;
mod options;
mod rerun;
mod sampling;

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use shaderprof_base::write_atomically;
use shaderprof_launch::Tracing;
use shaderprof_os::signals::{self, Signals};
use shaderprof_report::Summary;
use shaderprof_report::account::Sentence;
use shaderprof_report::page::{Analysis, Page};

use crate::errors::InFile;
use crate::isa::Compilers;
use crate::program::{DEFAULT_FRAMES, Outcome};
use crate::progress::{Level, Partial, Phase, Progress};
use crate::{outputs, recording, report};
pub use block::run_block;
use folder::{Folder, JSON, PAGE, TRACE, file_stem};
pub use live::run_live;
pub use options::Options;
use rerun::{FirstRun, Rerunner};
use sampling::{Sampler, Samples};

/// A profile whose files have been written.
pub struct Profile {
    /// Where the first run's time went, with each analysis in its shader's row. Its fields are `profile.json`.
    pub summary: Summary,
    /// What was found inside the costliest shaders, slowest first, and then inside those that their rays call.
    pub analyses: Vec<Analysis>,
    /// The main findings, in a few sentences.
    pub headline: Vec<Sentence>,
    pub page: PathBuf,
    pub trace: PathBuf,
    /// The slowest shader's source, if there is a file that can be edited and given to `compare`.
    pub editable_source: Option<PathBuf>,
    /// Where the slowest shader's source can be extracted to, if that is one shader.
    pub extracted_source: Option<PathBuf>,
    /// The slowest shader is the output of a generator, so its source is the program's own.
    pub is_generated: bool,
    /// What selects it even after an edit, if anything does.
    pub lasting_selector: Option<String>,
    /// Other code can be put in the slowest shader only as the program starts, and not after a trigger.
    pub needs_fresh_start: bool,
}

/// The result is `None` if the layer stopped before it wrote any work. It has then said why on the program's
/// standard error.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome<Option<Profile>>> {
    let compilers = Compilers::new(&options.targets, options.device.as_deref(), options.timeout, progress)?;
    let mut folder = Folder::claim(&options.folder, &options.program)?;
    let (trace, skip, exit_after) = (options.folder.join(TRACE), options.skip, options.steering.exit_after);
    let frames = options.frames.or(exit_after.then_some(DEFAULT_FRAMES));
    let tracing = Tracing { path: outputs::writable(&trace)?, draws: true, skip, frames, ..Tracing::default() };
    // From here on, Ctrl-C skips what is left to do, and what has been measured is still written.
    let _signals = Signals::intercept()?;
    progress.phase(Phase::Recording);
    let started = Instant::now();
    let (finished, summary) = recording::record(&options.program, &tracing, exit_after, &trace, progress)?;
    let duration = started.elapsed();
    let analyse = |summary: Summary| {
        let first = FirstRun { tracing, ended_cleanly: summary.complete, duration, exit: finished.exit };
        let count = if finished.was_told_to_stop { 0 } else { options.top };
        let mut rerunner = Rerunner { options, first, progress, was_stopped: false };
        analyse_costliest(options, &mut rerunner, &mut folder, count, &compilers, summary, progress)
    };
    let result = summary.and_then(|summary| summary.map(analyse).transpose());
    Ok(Outcome { exit: finished.exit.unless_interrupted(), result })
}

fn analyse_costliest(
    options: &Options,
    sampler: &mut dyn Sampler,
    folder: &mut Folder,
    count: usize,
    compilers: &Compilers,
    mut summary: Summary,
    progress: &dyn Progress,
) -> Result<Profile> {
    progress.partial(Partial::Summary(&summary));
    let [trace, json, page] = [TRACE, JSON, PAGE].map(|name| options.folder.join(name));
    let mut shaders = summary.costliest(&trace, count).in_file(&trace)?;
    folder.claim_files_of(&shaders)?;

    let Samples { of_shaders, called_by_rays } = sampling::collect(sampler, folder, &mut shaders, progress)?;
    let note_on_replays = sampler.finish(&mut summary)?;
    let analyse = |(shader, sample)| {
        let mut analysis = analyse::run(options, shader, sample, progress);
        analysis.notes.extend(note_on_replays.filter(|_| analysis.replay.is_some()).map(String::from));
        // A single answer is about to be given in full.
        if shaders.len() > 1 {
            progress.partial(Partial::Analysis(&analysis));
        }
        analysis
    };
    let mut analyses: Vec<Analysis> = shaders.iter().zip(of_shaders).map(analyse).collect();
    if summary.weigh_evidence(&analyses) {
        progress.note(Level::Info, "what was measured inside the shaders changes the ranking:");
        progress.partial(Partial::Summary(&summary));
    }
    summary.sort_by_rank(&mut analyses);
    analyses.truncate(count);
    if !signals::is_interrupted() {
        analyse::add_registers(&mut analyses, compilers, &trace).in_file(&trace)?;
    }
    analyses.extend(called_by_rays.into_iter().map(Analysis::from));

    summary.add_analyses(&mut analyses);
    write_atomically(&json, |file| serde_json::to_writer_pretty(file, &summary).map_err(io::Error::from))
        .in_file(&json)?;
    let slowest = analyses.first().and_then(|analysis| {
        Some((shaders.iter().find(|shader| (shader.hash, shader.stage) == (analysis.hash, analysis.stage))?, analysis))
    });
    let extracted_source = slowest
        .filter(|(shader, _)| !shader.several_raygen)
        .map(|(shader, _)| options.folder.join(format!("{}.{}", file_stem(shader), shader.stage.extension())));
    let is_generated = slowest.is_some_and(|(shader, _)| analyse::is_generated(shader));
    let lasting_selector = slowest.and_then(|(shader, _)| summary.lasting_selector(shader));
    let needs_fresh_start = slowest.is_some_and(|(shader, _)| sampler.needs_fresh_start(shader));
    let editable_source =
        slowest.and_then(|(shader, analysis)| analyse::editable_source(&options.folder, shader, analysis));
    let command = Some(options.program.typed()).filter(|command| !command.is_empty());
    let contents = Page { trace: &trace, summary: &summary, command, analyses };
    report::save_page(&contents, &page)?;
    let Page { analyses, .. } = contents;
    let headline = summary.headline(&analyses);
    Ok(Profile {
        summary,
        analyses,
        headline,
        page,
        trace,
        editable_source,
        extracted_source,
        is_generated,
        lasting_selector,
        needs_fresh_start,
    })
}
