use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use shaderprof_report::page::{Analysis, Page};
use shaderprof_report::{DispatchList, Summary};

use super::profile::save_page;
use crate::files::{self, InFile};
use crate::outputs::Outputs;
use crate::probes;
use crate::terminal::{print, print_json, say, typed};

/// On a page, of the probed shaders.
const MAX_ANALYSES: usize = 16;

#[derive(Args)]
pub struct Arguments {
    trace: PathBuf,
    /// List every executed dispatch with its id
    #[arg(long)]
    dispatches: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a page that works offline, with the table, the timeline and what probes measured
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Draw the costliest heatmap of a trace that was recorded with --heatmap; the values go to FILE.npy
    #[arg(long, value_name = "FILE.png")]
    heatmap: Option<PathBuf>,
    /// Draw this shader's heatmap: a name, a stage, or the start of a hash
    #[arg(long, value_name = "SEL", requires = "heatmap")]
    shader: Option<String>,
    /// Show whole tables, region trees and listings, and not only their costliest parts
    #[arg(long)]
    full: bool,
    /// A folder in which to look for source that a probed shader does not embed
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatch_list: Option<DispatchList<'a>>,
}

pub fn run(
    Arguments { trace, dispatches, json, html, heatmap, shader, full, source_dir }: Arguments,
) -> Result<ExitCode> {
    files::expect_trace(&trace)?;
    let mut outputs = Outputs::new().sparing("the trace", [&trace]);
    outputs.take_heatmap(heatmap.as_deref())?;
    html.as_ref().map(|page| outputs.take(page)).transpose()?;
    let summary = Summary::with_sources(&trace, &files::source_folders(&source_dir, &trace)).in_file(&trace)?;
    if let Some(picture) = heatmap {
        probes::save_heatmap(&summary, shader.as_deref(), &picture).in_file(&trace)?;
        probes::say_saved(&picture);
    }
    if let Some(path) = html {
        let analyses = summary.probed().iter().take(MAX_ANALYSES).cloned().map(Analysis::from).collect();
        save_page(&Page { trace: &trace, summary: &summary, command: None, headline: Vec::new(), analyses }, &path)?;
        say(format!("wrote {}", typed(&path)));
    }
    let dispatch_list = dispatches.then(|| DispatchList::of_trace(&trace)).transpose().in_file(&trace)?;
    match dispatch_list {
        _ if json => print_json(&Document { summary: &summary, dispatch_list })?,
        None if full => print(summary.uncut())?,
        None => print(summary.full())?,
        Some(list) => {
            let mut output = BufWriter::new(io::stdout().lock());
            list.write_table(&mut output).in_file(&trace)??;
            output.flush()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
