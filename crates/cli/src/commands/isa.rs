use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use shaderprof_workflows::Progress;
use shaderprof_workflows::isa::{self, Options};

use crate::flags::{TargetFlag, TimeoutFlag};
use crate::terminal::{print_text_or_json, say};

#[derive(Args)]
pub struct Arguments {
    /// A module (.spv, .spvasm), a capture or a trace
    file: PathBuf,
    /// A name, a stage, or the start of a hash [default: all of a module, or the costliest of a trace]
    #[arg(long, value_name = "SEL", value_parser = NonEmptyStringValueParser::new())]
    shader: Option<String>,
    #[command(flatten)]
    target: TargetFlag,
    /// Also print the machine code
    #[arg(long)]
    assembly: bool,
    /// A number from `doctor`, or part of a device's name [default: the file's own, else the most capable]
    #[arg(long, value_name = "SEL", conflicts_with = "target")]
    device: Option<String>,
    #[command(flatten)]
    timeout: TimeoutFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let Arguments { file, shader, target, assembly, device, timeout, json } = arguments;
    let options = Options { file, shader, targets: target.target, assembly, device, timeout: timeout.into() };
    let found = isa::run(&options, progress)?;
    if json || found.targets.iter().any(|target| !target.stages.is_empty()) {
        print_text_or_json(&found, json)?;
    }
    let mut status = ExitCode::SUCCESS;
    for error in found.targets.iter().filter_map(|target| target.error.as_ref()) {
        say(format!("error: {error}"));
        status = ExitCode::FAILURE;
    }
    Ok(status)
}
