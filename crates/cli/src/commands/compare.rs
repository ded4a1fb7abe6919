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
use shaderprof_report::compare::{Markdown, Verdict};
use shaderprof_workflows::Progress;
use shaderprof_workflows::compare::{self, Axis, Compared, FloatType, GroupCounts, Options, in_program};
use shaderprof_workflows::program::ProgramCommand;

use crate::flags::{CompilerFlags, TargetFlag, TimeoutFlag, non_negative, seconds};
use crate::terminal::{after_signal, print, print_text_or_json, say, say_error};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true).args(["with", "sweep"]))]
pub struct Arguments {
    /// A capture (.spcap), a folder from `capture --all-shapes`, or a module from `extract`, whose inputs are zeros
    #[arg(required_unless_present = "shader", conflicts_with = "shader")]
    file: Option<PathBuf>,
    /// Swap this shader, of any stage, in the running APP: a name, a stage, or the start of a hash
    #[arg(
        long,
        value_name = "SEL",
        requires_all = ["program", "with"],
        conflicts_with_all = ["sweep", "sweep_define", "groups", "output_type", "device", "target", "why"],
        value_parser = NonEmptyStringValueParser::new()
    )]
    shader: Option<String>,
    /// The edited shader: .spv, .spvasm, .slang, .wgsl or GLSL. Or a capture of another build, or a folder of them
    #[arg(long, value_name = "SHADER")]
    with: Option<PathBuf>,
    /// Values to try for a specialization constant, by its id or its name; repeat it to try every combination
    #[arg(long, value_name = "CONSTANT=A,B,...", value_parser = Axis::of_constant)]
    sweep: Vec<Axis>,
    /// The same for a macro of the shader that --with gives, or for an override in WGSL
    #[arg(long, value_name = "NAME=A,B,...", requires = "with", value_parser = Axis::of_macro)]
    sweep_define: Vec<Axis>,
    #[command(flatten)]
    compiler: CompilerFlags,
    /// Compare again whenever the shader, or a file that it includes, is saved
    #[arg(long, conflicts_with_all = ["sweep", "sweep_define", "why", "markdown"])]
    watch: bool,
    /// Workgroups to dispatch for the new shader. Each count can use a swept name, as in 128/ROWS, and OLD for the capture's [default: the
    /// capture's; a sweep adjusts them to the size]
    #[arg(long, value_name = "X[,Y[,Z]]")]
    groups: Option<GroupCounts>,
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
    /// Say which findings of `replay --why` have gone, and which are new
    #[arg(long)]
    why: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Text,
    Json,
    Markdown,
}

impl Format {
    fn print(self, result: &(impl Display + Serialize + Markdown)) -> std::io::Result<()> {
        if self == Self::Markdown { print(result.markdown()) } else { print_text_or_json(result, self == Self::Json) }
    }
}

/// The status of a comparison that `--fail-on` rejects.
const REJECTED: u8 = 3;

fn float_type(text: &str) -> Result<FloatType, &'static str> {
    match text {
        "float16" => Ok(FloatType::Float16),
        "float32" => Ok(FloatType::Float32),
        "float64" => Ok(FloatType::Float64),
        _ => Err("give float16, float32 or float64"),
    }
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let Arguments { groups, tolerance, output_type, time_limit, device, watch, fail_on, why, json, markdown, .. } =
        arguments;
    let format = if markdown {
        Format::Markdown
    } else if json {
        Format::Json
    } else {
        Format::Text
    };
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
        return run_in_program(&options, watch, &fail_on, format, progress);
    }
    let (file, targets) = (arguments.file.unwrap_or_default(), arguments.target.target);
    let options = Options {
        file,
        groups,
        tolerance,
        output_type,
        time_limit,
        usual_time_limit: None,
        why,
        device,
        targets,
        timeout,
    };
    if let Some(shader) = shader.as_ref().filter(|_| watch) {
        match compare::watch(&options, shader, progress, |result| print_watched(result, json))? {}
    }
    let axes = [arguments.sweep, arguments.sweep_define].concat();
    let (outputs_match, verdict) = match compare::run(&options, shader.as_ref(), &axes, progress)? {
        Compared::Edit(result) => {
            format.print(&*result)?;
            (result.candidate.outputs_match, result.candidate.timing.map(|timing| timing.verdict))
        }
        Compared::Sweep(result) => {
            format.print(&*result)?;
            (Some(result.wrong.is_empty()), result.best().and_then(|best| Some(best.timing.as_ref()?.verdict)))
        }
        Compared::FolderEdit(result) => {
            format.print(&*result)?;
            (result.outputs_match, result.overall.map(|overall| overall.verdict))
        }
        Compared::FolderSweep(result) => {
            format.print(&*result)?;
            (result.are_all_right, result.ranked.first().map(|best| best.overall.verdict))
        }
    };
    Ok(gate(&fail_on, outputs_match, verdict))
}

fn run_in_program(
    options: &in_program::Options,
    watch: bool,
    fail_on: &[Failure],
    format: Format,
    progress: &dyn Progress,
) -> Result<ExitCode> {
    if watch {
        let signal = in_program::watch(options, progress, |result| print_watched(result, format == Format::Json))?;
        return Ok(signal.map_or(ExitCode::SUCCESS, after_signal));
    }
    let in_program::Compared { result, signal } = in_program::run(options, progress)?;
    format.print(&result)?;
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
