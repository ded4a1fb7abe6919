use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_report::Summary;
use shaderprof_workflows::Progress;
use shaderprof_workflows::report::{self, Options, Report};

use crate::caller;
use crate::flags::ScaleFlag;
use crate::terminal::print_json;

#[derive(Args)]
pub struct Arguments {
    trace: PathBuf,
    /// List every executed dispatch with its id
    #[arg(long)]
    dispatches: bool,
    /// Show the work of frame N as a tree of labels, passes and commands. Frames count from 0
    #[arg(long, value_name = "N", conflicts_with = "dispatches")]
    frame: Option<u64>,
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
    let Arguments { trace, dispatches, frame, json, html, heatmap, scale, shader, full, source_dir } = arguments;
    let options = Options {
        trace,
        list_dispatches: dispatches,
        frame,
        html,
        heatmap,
        heatmap_top: scale.heatmap_top,
        shader,
        source_folders: source_dir,
    };
    let report = report::run(&options, progress)?;
    if caller::is_connected() {
        let mut text = Vec::new();
        write_text(&report, &options.trace, full, &mut text)?;
        caller::send_report(&report, &report.summary, &[], |_| String::from_utf8_lossy(&text).into_owned());
    } else if json {
        print_json(&report)?;
    } else {
        write_text(&report, &options.trace, full, BufWriter::new(io::stdout().lock()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_text(report: &Report, trace: &Path, full: bool, mut output: impl Write) -> Result<()> {
    if let Some(list) = &report.dispatch_list {
        report::write_dispatch_table(list, trace, &mut output)?;
    } else if let Some(frame) = &report.frame {
        write!(output, "{}", frame.text(full))?;
    } else if full {
        write!(output, "{}", report.summary.uncut())?;
    } else {
        write!(output, "{}", report.summary.full())?;
    }
    Ok(output.flush()?)
}

/// The command that shows the worst hitch of a program that presents, as a line of a list of next steps. The first
/// frame is passed over, since it is slow in any program.
pub fn worst_frame_command(summary: &Summary, typed_trace: &str) -> Option<String> {
    let times = &summary.account.frame_times;
    let worst = times.hitches.iter().find(|hitch| hitch.frame > 0 && times.presented)?;
    Some(format!("  shaderprof report {typed_trace} --frame {}", worst.frame))
}
