use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use shaderprof_workflows::Progress;
use shaderprof_workflows::doctor::{self, Options};

use crate::terminal::print_text_or_json;

#[derive(Args)]
pub struct Arguments {
    /// Measure the accuracy and the cost of profiling on one device; takes under a minute
    #[arg(long)]
    verify: bool,
    /// Only this device: a number, or part of its name [default: list all, and verify the most capable]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Create a Vulkan instance and end. This is the program that `doctor` tries the layer on.
    #[arg(long, hide = true)]
    only_create_instance: bool,
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let Arguments { verify, device, json, only_create_instance } = arguments;
    if only_create_instance {
        doctor::create_instance()?;
        return Ok(ExitCode::SUCCESS);
    }
    let findings = doctor::run(&Options { verify, device }, progress)?;
    print_text_or_json(&findings, json)?;
    if !findings.problems.is_empty() {
        bail!(findings.problems.join("\n"));
    }
    let has_failed = findings.verification.is_some_and(|verification| !verification.passed);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
