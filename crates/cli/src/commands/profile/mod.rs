//! `profile`: records, runs the program again to capture or probe its costliest shaders, and analyses them.

mod analyse;
mod answer;
mod folder;
mod rerun;
mod second_run;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use shaderprof_base::write_atomically;
use shaderprof_launch::Tracing;
use shaderprof_report::Summary;
use shaderprof_report::page::{Analysis, Page};

use crate::files::InFile;
use crate::program::{Finished, Program};
use crate::terminal::{say, show};
use crate::worker::Timeout;
use crate::{outputs, recording};
use folder::Folder;

const TRACE: &str = "trace.pftrace";
const PAGE: &str = "index.html";
const JSON: &str = "profile.json";

#[derive(Args)]
pub struct Arguments {
    /// The folder for the page, the trace and the captures
    #[arg(short, long, value_name = "DIR", default_value = "shaderprof-profile")]
    output: PathBuf,
    /// How many of the costliest shaders to analyse
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=8))]
    top: u8,
    /// Leave out the first N frames. Without a window, each submit of work is a frame
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Record only N frames; the program runs on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Also look here for source that a shader does not embed; can be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Where to replay: a number from `doctor`, or part of a device's name [default: the program's own]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    program: Program,
}

/// What later runs of the program are held against.
struct FirstRun<'a> {
    tracing: &'a Tracing,
    summary: &'a Summary,
    duration: Duration,
    exit_code: ExitCode,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let folder = &arguments.output;
    let mut owned = Folder::take(folder, &arguments.program)?;
    let (trace, skip, frames) = (folder.join(TRACE), arguments.skip, arguments.frames);
    let tracing = Tracing { path: outputs::writable(&trace)?, draws: true, skip, frames, ..Tracing::default() };
    say("[1/3] recording the program");
    let started = Instant::now();
    let (finished, summary) = recording::record(&arguments.program, &tracing, &trace)?;
    let result = summary.and_then(|summary| {
        summary
            .map_or(Ok(()), |summary| go_on(&arguments, &mut owned, &tracing, &finished, &summary, started.elapsed()))
    });
    Ok(finished.exit_code(result))
}

fn go_on(
    arguments: &Arguments,
    owned: &mut Folder,
    tracing: &Tracing,
    finished: &Finished,
    summary: &Summary,
    duration: Duration,
) -> Result<()> {
    let (folder, trace) = (&arguments.output, arguments.output.join(TRACE));
    show(format_args!("\n{}\n", summary.brief()));
    let count = if finished.was_told_to_stop { 0 } else { arguments.top.into() };
    let mut costliest = summary.costliest(&trace, count).in_file(&trace)?;
    owned.take_shaders(costliest.iter().map(second_run::file_stem))?;
    let first = FirstRun { tracing, summary, duration, exit_code: finished.exit_code(Ok(())) };
    let (material, called_by_rays) = second_run::run(arguments, owned, &first, &mut costliest)?;
    let mut analyses: Vec<Analysis> =
        costliest.iter().zip(material).map(|(shader, material)| analyse::run(arguments, shader, material)).collect();
    analyses.extend(called_by_rays.into_iter().map(Analysis::from));

    let document = document(summary, &analyses)?;
    let path = folder.join(JSON);
    write_atomically(&path, |file| Ok::<_, std::io::Error>(serde_json::to_writer_pretty(file, &document)?))
        .in_file(&path)?;
    let headline = answer::headline(&costliest, &analyses);
    let source = costliest
        .first()
        .zip(analyses.first())
        .and_then(|(shader, first)| analyse::editable_source(folder, shader, first));
    let next = answer::next_steps(folder, &arguments.program, &analyses, source.as_deref());
    let page = Page { trace: &trace, summary, command: Some(arguments.program.typed()), headline, analyses };
    save_page(&page, &folder.join(PAGE))?;
    show(format_args!("\n"));
    say(format!("{}\n\n{next}", page.headline.join("\n")));
    Ok(())
}

pub fn save_page(page: &Page, path: &Path) -> Result<()> {
    write_atomically(path, |file| page.write(file)).in_file(path)
}

/// The JSON of `report`, with what was found under each analysed shader.
fn document(summary: &Summary, analyses: &[Analysis]) -> Result<Value> {
    let mut document = serde_json::to_value(summary)?;
    for row in document["shaders"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        let is_its = |analysis: &&Analysis| row["hash"] == analysis.hash && row["stage"] == analysis.stage.name();
        let Some(analysis) = analyses.iter().find(is_its) else { continue };
        if let Some(replay) = &analysis.replay {
            row.insert("replay".into(), serde_json::to_value(replay)?);
        } else if analysis.inside.invocations.is_some() {
            row.extend(serde_json::to_value(&analysis.inside)?.as_object().cloned().unwrap_or_default());
            row.extend(
                analysis
                    .heatmap
                    .as_ref()
                    .and_then(|map| Some(("heatmap".into(), serde_json::to_value(map.summary()).ok()?))),
            );
        } else {
            row.insert("not_analysed".into(), analysis.notes.join(" ").into());
        }
        row.extend(analysis.capture.clone().map(|capture| ("capture".into(), capture.into())));
        row.insert("analysis_notes".into(), analysis.notes.clone().into());
    }
    Ok(document)
}
