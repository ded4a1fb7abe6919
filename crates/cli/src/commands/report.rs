use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use shaderprof_report::{DispatchList, Summary};

use crate::files::{self, InFile};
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
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatch_list: Option<DispatchList<'a>>,
}

pub fn run(Arguments { trace, dispatches, json }: Arguments) -> Result<ExitCode> {
    files::expect_trace(&trace)?;
    let summary = Summary::of_trace(&trace).in_file(&trace)?;
    let dispatch_list = dispatches.then(|| DispatchList::of_trace(&trace)).transpose().in_file(&trace)?;
    match dispatch_list {
        _ if json => print_json(&Document { summary: &summary, dispatch_list })?,
        None => print(summary.full())?,
        Some(list) => {
            let mut output = BufWriter::new(io::stdout().lock());
            list.write_table(&mut output).in_file(&trace)??;
            output.flush()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
