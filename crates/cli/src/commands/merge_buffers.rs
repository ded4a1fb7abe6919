use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_workflows::merge_buffers;

use crate::terminal::say_written;

#[derive(Args)]
pub struct Arguments {
    /// A module from `extract`
    module: PathBuf,
}

pub fn run(Arguments { module }: Arguments) -> Result<ExitCode> {
    say_written(&[&merge_buffers::run(&module)?]);
    Ok(ExitCode::SUCCESS)
}
