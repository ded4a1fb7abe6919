use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args};
use shaderprof_workflows::Progress;
use shaderprof_workflows::replay::{
    self, BindingName, DEFAULT_LANES, DEFAULT_TARGET_ENV, MAX_LANES, Options, Replayed,
};

use crate::flags::{CompilerFlags, ScaleFlag, TimeoutFlag};
use crate::terminal::print_text_or_json;

const MAX_RUNS: i64 = 10_000_000;

#[derive(Args)]
#[command(group = ArgGroup::new("inside").multiple(true))]
pub struct Arguments {
    /// A capture (.spcap), or a module from `extract` (.spv, .spvasm)
    #[arg(required_unless_present = "input", conflicts_with = "input")]
    file: Option<PathBuf>,
    /// The file, as vulkan-shader-profiler takes it
    #[arg(short, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Timed runs; 0 only builds the pipeline [default: up to 20 for a capture, or 3 with --lines; 1 for a module]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u32).range(..=MAX_RUNS))]
    runs: Option<u32>,
    /// Runs before those [default: until the times settle for a capture, 0 for a module]
    #[arg(short = 'm', long, value_parser = clap::value_parser!(u32).range(..=MAX_RUNS))]
    warmups: Option<u32>,
    /// A module's initial contents, as a .buffers file
    #[arg(short, long, value_name = "FILE")]
    buffers: Option<PathBuf>,
    /// Write this binding to FILE.SET.BINDING.buffer after the runs; can be repeated
    #[arg(short, long, value_name = "SET.BINDING")]
    output: Vec<BindingName>,
    /// Find the cost of each function, loop, branch and line
    #[arg(long, group = "inside")]
    lines: bool,
    /// Say what bounds the shader, how each access spreads over memory, and what to try
    #[arg(long, group = "inside")]
    why: bool,
    /// The lanes that make one request to memory, as a GPU's subgroup does
    #[arg(
        long,
        value_name = "N",
        default_value_t = DEFAULT_LANES,
        requires = "why",
        value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LANES))
    )]
    lanes: u32,
    /// Compile this source with debug information, check its outputs, and run it in the captured shader's place
    #[arg(long, value_name = "SOURCE")]
    with: Option<PathBuf>,
    #[command(flatten)]
    compiler: CompilerFlags,
    /// Print every region, line and access, and not only the costliest
    #[arg(long, requires = "inside")]
    full: bool,
    /// Also look here for source that the module does not embed; can be repeated
    #[arg(long, value_name = "DIR", requires = "inside")]
    source_dir: Vec<PathBuf>,
    /// Draw each workgroup's time; the raw values go to FILE.npy
    #[arg(long, value_name = "FILE.png")]
    heatmap: Option<PathBuf>,
    #[command(flatten)]
    scale: ScaleFlag,
    /// Do not measure the shader's zones and counters
    #[arg(short = 'c', long)]
    no_counters: bool,
    /// Push the resources out of the caches before each run
    #[arg(long)]
    cold: bool,
    /// A number from `doctor`, or part of a device's name [default: the capture's own, else the most capable]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    #[command(flatten)]
    timeout: TimeoutFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The target environment for assembly
    #[arg(short = 'e', value_name = "ENV", default_value = DEFAULT_TARGET_ENV)]
    assembly_env: String,
    /// The queue's global priority: 0 low, 1 medium, 2 high, 3 realtime
    #[arg(short, value_name = "N", value_parser = clap::value_parser!(u8).range(..=3))]
    priority: Option<u8>,
    /// Also list the bindings
    #[arg(short)]
    verbose: bool,
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let options = Options {
        changes: None,
        file: arguments.file.or(arguments.input).unwrap_or_default(),
        runs: arguments.runs,
        warmups: arguments.warmups,
        buffers: arguments.buffers,
        dumps: arguments.output,
        ignore_markers: arguments.no_counters,
        lines: arguments.lines,
        why: arguments.why.then_some(arguments.lanes),
        with: arguments.with.map(|path| arguments.compiler.of(path)),
        source_folders: arguments.source_dir,
        heatmap: arguments.heatmap,
        heatmap_top: arguments.scale.heatmap_top,
        cold: arguments.cold,
        device: arguments.device,
        timeout: arguments.timeout.into(),
        target_env: Some(arguments.assembly_env),
        priority: arguments.priority,
        list_bindings: arguments.verbose,
    };
    let Replayed { mut report, heatmap } = replay::run(&options, progress)?;
    report.full = arguments.full;
    print_text_or_json(&report, arguments.json)?;
    heatmap?;
    Ok(if report.has_wrong_outputs() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
