mod compilers;
mod edited;
mod measure;
mod sweep;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use shaderprof_replay::{Adapter, Vulkan};
use shaderprof_spirv::Scalar;

use super::replay::input::Input;
use crate::terminal::{print, print_json};
use crate::worker::{self, Timeout};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["with", "sweep"]))]
pub struct Arguments {
    /// A capture (.spcap), or a module from `extract`, whose inputs are zeros
    file: PathBuf,
    /// The edited shader: .spv, .spvasm, .slang, or GLSL
    #[arg(long, value_name = "SHADER")]
    with: Option<PathBuf>,
    /// Values to try for a specialization constant; repeat it to try every combination
    #[arg(long, value_name = "SPEC_ID=A,B,...")]
    sweep: Vec<sweep::Axis>,
    /// Define a macro for the compiler
    #[arg(short = 'D', value_name = "NAME[=VALUE]", conflicts_with = "sweep")]
    defines: Vec<String>,
    /// Add a folder to the compiler's include path
    #[arg(short = 'I', value_name = "FOLDER", conflicts_with = "sweep")]
    includes: Vec<PathBuf>,
    /// The edited shader's entry point [default: the capture's, else `main`]
    #[arg(long, value_name = "NAME", conflicts_with = "sweep")]
    entry: Option<String>,
    /// What to compile for [default: what the captured shader needs, and at least vulkan1.1]
    #[arg(long, value_name = "ENV", conflicts_with = "sweep", value_parser = ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"])]
    target_env: Option<String>,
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
    scalar: Option<Scalar>,
    /// Stop timing after this long, even if an interval is wide [default: 10, or up to 30 if it is very wide]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// A number from `doctor`, or part of a device's name [default: the capture's own, else the most capable]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    #[command(flatten)]
    timeout: Timeout,
    /// Print JSON; with --watch, one line for each run
    #[arg(long)]
    json: bool,
}

pub fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("give a number, 0 or more")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    Duration::try_from_secs_f64(non_negative(text)?).map_err(|_| "give fewer seconds")
}

fn groups(text: &str) -> Result<[u32; 3], &'static str> {
    const ADVICE: &str = "give one to three counts above 0, such as 64,32";
    let mut counts = [1; 3];
    for (axis, count) in text.split([',', 'x']).enumerate() {
        *counts.get_mut(axis).ok_or(ADVICE)? = count.trim().parse().ok().filter(|&count| count > 0).ok_or(ADVICE)?;
    }
    Ok(counts)
}

fn float_type(text: &str) -> Result<Scalar, &'static str> {
    let mut types = [16, 32, 64].map(Scalar::Float).into_iter();
    types.find(|scalar| scalar.to_string() == text).ok_or("give float16, float32 or float64")
}

struct Job {
    arguments: Arguments,
    input: Input,
    adapter: Adapter,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    if worker::task().is_some() {
        return worker::serve(|| compare_and_print(arguments));
    }
    let once = || worker::repeat_command::<()>(&arguments.file, arguments.timeout);
    match &arguments.with {
        Some(path) if arguments.watch => watch::forever(&arguments, path, once),
        _ => once(),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn compare_and_print(arguments: Arguments) -> Result<()> {
    let input = Input::open_alone(&arguments.file)?;
    let _shader = worker::about(input.dispatch());
    let adapter = Vulkan::load()?.choose(arguments.device.as_deref(), &input.dispatch().origin.device)?;
    let job = Job { arguments, input, adapter };
    let Arguments { with, watch, json, .. } = &job.arguments;
    match with {
        Some(path) if *watch => watch::print_run(&edited::compare(&job, path)?, *json)?,
        Some(path) => {
            let comparison = edited::compare(&job, path)?;
            if *json { print_json(&comparison) } else { print(&comparison) }?
        }
        None => {
            let sweep = sweep::run(&job)?;
            if *json { print_json(&sweep) } else { print(&sweep) }?
        }
    }
    Ok(())
}
