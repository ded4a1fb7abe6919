use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_workflows::Progress;
use shaderprof_workflows::report::{self, Options};

use crate::flags::ScaleFlag;
use crate::terminal::{print, print_json};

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
    #[command(flatten)]
    scale: ScaleFlag,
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

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let Arguments { trace, dispatches, json, html, heatmap, scale, shader, full, source_dir } = arguments;
    let options = Options {
        trace,
        list_dispatches: dispatches,
        html,
        heatmap,
        heatmap_top: scale.heatmap_top,
        shader,
        source_folders: source_dir,
    };
    let report = report::run(&options, progress)?;
    if json {
        print_json(&report)?;
    } else if let Some(list) = &report.dispatch_list {
        let mut output = BufWriter::new(io::stdout().lock());
        report::write_dispatch_table(list, &options.trace, &mut output)?;
        output.flush()?;
    } else if full {
        print(report.summary.uncut())?;
    } else {
        print(report.summary.full())?;
    }
    Ok(ExitCode::SUCCESS)
}
