use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;
use shaderprof_report::SCHEMA;
use shaderprof_report::compare::Comparison;
use shaderprof_workflows::Progress;
use shaderprof_workflows::compare::{self, Axis, FloatType, Options};

use crate::flags::{CompilerFlags, TargetFlag, TimeoutFlag, non_negative, seconds};
use crate::terminal::{print, print_text_or_json, say_error};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["with", "sweep"]))]
pub struct Arguments {
    /// A capture (.spcap), or a module from `extract`, whose inputs are zeros
    file: PathBuf,
    /// The edited shader: .spv, .spvasm, .slang, or GLSL
    #[arg(long, value_name = "SHADER")]
    with: Option<PathBuf>,
    /// Values to try for a specialization constant; repeat it to try every combination
    #[arg(long, value_name = "SPEC_ID=A,B,...", conflicts_with = "CompilerFlags")]
    sweep: Vec<Axis>,
    #[command(flatten)]
    compiler: CompilerFlags,
    /// Compare again whenever the shader, or a file that it includes, is saved
    #[arg(long, conflicts_with = "sweep")]
    watch: bool,
    /// Workgroups to dispatch for the new shader [default: the capture's; a sweep adjusts them to the size]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = groups)]
    groups: Option<[u32; 3]>,
    /// Let a float differ by X, or by X times its size if that is above 1 [default: compare bits]
    #[arg(long, value_name = "X", value_parser = non_negative)]
    tolerance: Option<f64>,
    /// Read every output as float16, float32 or float64, whatever the shader declares
    #[arg(long = "as", value_name = "TYPE", value_parser = float_type)]
    output_type: Option<FloatType>,
    /// Stop timing after this long, even if an interval is wide [default: 10, or up to 30 if it is very wide]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// A number from `doctor`, or part of a device's name [default: the capture's own, else the most capable]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    #[command(flatten)]
    target: TargetFlag,
    #[command(flatten)]
    timeout: TimeoutFlag,
    /// Print JSON; with --watch, one line for each run
    #[arg(long)]
    json: bool,
}

fn groups(text: &str) -> Result<[u32; 3], &'static str> {
    const ADVICE: &str = "give one to three counts above 0, such as 64,32";
    let mut counts = [1; 3];
    for (axis, count) in text.split([',', 'x']).enumerate() {
        *counts.get_mut(axis).ok_or(ADVICE)? = count.trim().parse().ok().filter(|&count| count > 0).ok_or(ADVICE)?;
    }
    Ok(counts)
}

fn float_type(text: &str) -> Result<FloatType, &'static str> {
    match text {
        "float16" => Ok(FloatType::Float16),
        "float32" => Ok(FloatType::Float32),
        "float64" => Ok(FloatType::Float64),
        _ => Err("give float16, float32 or float64"),
    }
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let Arguments { file, groups, tolerance, output_type, time_limit, device, timeout, json, .. } = arguments;
    let targets = arguments.target.target;
    let options =
        Options { file, groups, tolerance, output_type, time_limit, device, targets, timeout: timeout.into() };
    match arguments.with.map(|path| arguments.compiler.of(path)) {
        Some(shader) if arguments.watch => {
            compare::watch(&options, &shader, progress, |result| print_watched(result, json))?;
        }
        Some(shader) => print_text_or_json(&compare::edited(&options, &shader, progress)?, json)?,
        None => print_text_or_json(&compare::sweep(&options, &arguments.sweep, progress)?, json)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints one result of `--watch`. As JSON it takes one line, and so does an error.
fn print_watched(result: Result<Comparison>, as_json: bool) -> Result<()> {
    match result {
        Ok(comparison) if as_json => print(serde_json::to_string(&comparison)? + "\n")?,
        Ok(comparison) => print(format_args!("{comparison}\n"))?,
        Err(error) => {
            say_error(&error);
            if as_json {
                print(format_args!("{}\n", json!({ "schema": SCHEMA, "error": format!("{error:#}") })))?;
            }
        }
    }
    Ok(())
}
