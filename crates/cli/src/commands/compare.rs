use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use serde::Serialize;
use serde_json::json;
use shaderprof_report::SCHEMA;
use shaderprof_report::compare::Verdict;
use shaderprof_workflows::Progress;
use shaderprof_workflows::compare::{self, Axis, FloatType, Options, in_program};
use shaderprof_workflows::program::ProgramCommand;

use crate::flags::{CompilerFlags, TargetFlag, TimeoutFlag, non_negative, seconds};
use crate::terminal::{after_signal, print, print_text_or_json, say, say_error};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["with", "sweep"]))]
pub struct Arguments {
    /// A capture (.spcap), or a module from `extract`, whose inputs are zeros
    #[arg(required_unless_present = "shader", conflicts_with = "shader")]
    file: Option<PathBuf>,
    /// Swap this shader, of any stage, in the running APP: a name, a stage, or the start of a hash
    #[arg(
        long,
        value_name = "SEL",
        requires_all = ["program", "with"],
        conflicts_with_all = ["sweep", "groups", "output_type", "device", "target"],
        value_parser = NonEmptyStringValueParser::new()
    )]
    shader: Option<String>,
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
    /// Exit with 3 if the outputs differ, or if the new shader is slower
    #[arg(long, value_name = "mismatch,slower", value_delimiter = ',', conflicts_with = "watch")]
    fail_on: Vec<Failure>,
    /// With --shader: draw the old picture, the new one and their difference side by side
    #[arg(long, value_name = "FILE.png", requires = "shader", conflicts_with = "file")]
    difference: Option<PathBuf>,
    /// With --shader: leave out the first N frames. Without a window, each submit of work is a frame
    #[arg(long, value_name = "N", requires = "shader", conflicts_with = "file")]
    skip: Option<u64>,
    /// With --shader: start on Enter, or on SIGUSR1 to shaderprof
    #[arg(long, requires = "shader", conflicts_with = "file")]
    on_demand: bool,
    /// Print JSON; with --watch, one line for each run
    #[arg(long)]
    json: bool,
    /// With --shader: the program and its arguments. Its standard output goes to standard error
    #[arg(last = true, value_name = "APP", requires = "shader", conflicts_with = "file")]
    program: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Failure {
    Mismatch,
    Slower,
}

/// The status of a comparison that `--fail-on` rejects.
const REJECTED: u8 = 3;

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
    let Arguments { groups, tolerance, output_type, time_limit, device, watch, fail_on, json, .. } = arguments;
    let (shader, timeout) = (arguments.with.map(|path| arguments.compiler.of(path)), arguments.timeout.into());
    if let (Some(selector), Some(shader)) = (arguments.shader, shader.clone()) {
        let Arguments { difference, on_demand, .. } = arguments;
        let (program, skip) = (ProgramCommand { command: arguments.program }, arguments.skip.unwrap_or(0));
        let options = in_program::Options {
            program,
            selector,
            shader,
            skip,
            on_demand,
            tolerance,
            difference,
            time_limit,
            timeout,
        };
        return run_in_program(&options, watch, &fail_on, json, progress);
    }
    let (file, targets) = (arguments.file.unwrap_or_default(), arguments.target.target);
    let options = Options { file, groups, tolerance, output_type, time_limit, device, targets, timeout };
    match shader {
        Some(shader) if watch => {
            match compare::watch(&options, &shader, progress, |result| print_watched(result, json))? {}
        }
        Some(shader) => {
            let comparison = compare::edited(&options, &shader, progress)?;
            print_text_or_json(&comparison, json)?;
            let verdict = comparison.candidate.timing.map(|timing| timing.verdict);
            Ok(gate(&fail_on, Some(comparison.candidate.outputs_match), verdict))
        }
        None => {
            let sweep = compare::sweep(&options, &arguments.sweep, progress)?;
            print_text_or_json(&sweep, json)?;
            let best = sweep.ranked.first().and_then(|best| best.candidate.timing.as_ref());
            Ok(gate(&fail_on, Some(sweep.wrong.is_empty()), best.map(|timing| timing.verdict)))
        }
    }
}

fn run_in_program(
    options: &in_program::Options,
    watch: bool,
    fail_on: &[Failure],
    json: bool,
    progress: &dyn Progress,
) -> Result<ExitCode> {
    if watch {
        let signal = in_program::watch(options, progress, |result| print_watched(result, json))?;
        return Ok(signal.map_or(ExitCode::SUCCESS, after_signal));
    }
    let in_program::Compared { result, signal } = in_program::run(options, progress)?;
    print_text_or_json(&result, json)?;
    Ok(signal.map_or_else(|| gate(fail_on, result.picture.outputs_match, result.own.verdict), after_signal))
}

/// The status to exit with. What could not be found out fails nothing, and gets a warning.
fn gate(fail_on: &[Failure], outputs_match: Option<bool>, verdict: Option<Verdict>) -> ExitCode {
    let has_failed = |failure: &Failure| {
        let (has_failed, unknown) = match failure {
            Failure::Mismatch => {
                (outputs_match.map(|matches| !matches), "mismatch cannot fail, because the outputs were not checked")
            }
            Failure::Slower => {
                (verdict.map(|verdict| verdict == Verdict::Slower), "slower cannot fail, because nothing was timed")
            }
        };
        has_failed.unwrap_or_else(|| {
            say(format!("warning: --fail-on {unknown}"));
            false
        })
    };
    if fail_on.iter().filter(|failure| has_failed(failure)).count() > 0 {
        ExitCode::from(REJECTED)
    } else {
        ExitCode::SUCCESS
    }
}

/// Prints one result of `--watch`. As JSON it takes one line, and so does an error.
fn print_watched(result: Result<impl Display + Serialize>, as_json: bool) -> Result<()> {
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
