mod dump;
pub mod input;
mod inside;
pub mod trial;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use shaderprof_base::Nanoseconds;
use shaderprof_capture::{Contents, Dispatch, NoContents, Side, vksp};
use shaderprof_replay::{Options, Replayer, Verdict, Vulkan, activity};
use shaderprof_report::heatmap::Heatmap;
use shaderprof_report::{self as report, Durations, ReplayReport, ShaderId, VkspTimes};

use crate::files::{InFile, source_folders};
use crate::outputs::Outputs;
use crate::terminal::{print, print_json, progress, say};
use crate::worker::{self, Timeout};
use dump::BindingName;
use input::{Input, Source};
use inside::Wanted;

/// A capture's defaults: this many runs, or fewer of a slow dispatch.
const WARMUPS: u32 = 3;
const RUNS: u32 = 20;
const MIN_RUNS: u32 = 3;
const TIME_BUDGET: Duration = Duration::from_secs(3);
const MAX_RUNS: i64 = 10_000_000;
/// The task of a worker that gives its findings to `profile`.
const ANALYSIS: &str = "analysis";

#[derive(Args)]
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
    /// Runs before those [default: up to 3 for a capture, 0 for a module]
    #[arg(short = 'm', long, value_parser = clap::value_parser!(u32).range(..=MAX_RUNS))]
    warmups: Option<u32>,
    /// A module's initial contents, as a .buffers file
    #[arg(short, long, value_name = "FILE")]
    buffers: Option<PathBuf>,
    /// Write this binding to FILE.SET.BINDING.buffer after the runs; can be repeated
    #[arg(short, long, value_name = "SET.BINDING")]
    output: Vec<BindingName>,
    /// Find the cost of each function, loop, branch and line
    #[arg(long)]
    lines: bool,
    /// Print every region and line, and not only the costliest
    #[arg(long, requires = "lines")]
    full: bool,
    /// Also look here for source that the module does not embed; can be repeated
    #[arg(long, value_name = "DIR", requires = "lines")]
    source_dir: Vec<PathBuf>,
    /// Draw each workgroup's time; the raw values go to FILE.npy
    #[arg(long, value_name = "FILE.png")]
    heatmap: Option<PathBuf>,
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
    timeout: Timeout,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The target environment for assembly
    #[arg(short = 'e', value_name = "ENV", default_value = vksp::DEFAULT_TARGET_ENV)]
    target_env: String,
    /// The queue's global priority: 0 low, 1 medium, 2 high, 3 realtime
    #[arg(short, value_name = "N", value_parser = clap::value_parser!(u8).range(..=3))]
    priority: Option<u8>,
    /// Also list the bindings
    #[arg(short)]
    verbose: bool,
}

pub fn list_bindings(dispatch: &Dispatch) {
    say(format!(
        "{} bytes of push constants, {} specialization constants",
        dispatch.push_constants.len(),
        dispatch.shader.specialization.len()
    ));
    for binding in &dispatch.bindings {
        let sizes = binding
            .descriptors
            .iter()
            .filter_map(|d| d.buffer.map(|range| range.size).or(d.part().map(|part| dispatch.size_of(part))));
        say(format!("{binding}: {:?} x {}, {} bytes", binding.kind, binding.count, sizes.sum::<u64>()));
    }
}

impl Arguments {
    fn path(&self) -> PathBuf {
        self.file.as_ref().or(self.input.as_ref()).cloned().unwrap_or_default()
    }
}

fn take_outputs(arguments: &Arguments) -> Result<Outputs> {
    let file = arguments.path();
    let mut outputs =
        Outputs::new().sparing("the file to replay", [&file]).sparing("the buffers that -b reads", &arguments.buffers);
    outputs.take_heatmap(arguments.heatmap.as_deref())?;
    for path in BTreeSet::from_iter(arguments.output.iter().map(|binding| binding.file_beside(&file))) {
        outputs.take(&path)?;
    }
    Ok(outputs)
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    match worker::task().as_deref() {
        None => worker::repeat_command::<u8>(&arguments.path(), arguments.timeout).map(ExitCode::from),
        Some(ANALYSIS) => worker::serve(|| replay(&Arguments { lines: false, ..arguments }, true)),
        Some(trial::TASK) => worker::serve(|| Ok(trial::refusal(&arguments.path()))),
        Some(_) => worker::serve(|| replay_and_print(arguments)),
    }
}

/// Gives the exit status.
fn replay_and_print(arguments: Arguments) -> Result<u8> {
    let _outputs = take_outputs(&arguments)?;
    let (report, heatmap) = replay(&arguments, false)?;
    if arguments.json { print_json(&report) } else { print(&report) }?;
    if let Some(path) = &arguments.heatmap {
        let no_map =
            "there is no heatmap, because nothing was run, or the shader clock stands still or cannot count this long";
        heatmap.context(no_map).in_file(path)?.save(path)?;
    }
    Ok(u8::from(report.verified == Some(false) && !report.varies))
}

/// All that can be had of a capture on this machine. What cannot is left out, with a note.
pub fn analyse(
    capture: &Path,
    device: Option<String>,
    source_folders: &[PathBuf],
    timeout: Timeout,
) -> Result<(ReplayReport, Option<Heatmap>)> {
    let folders =
        source_folders.iter().map(|folder| OsString::from_iter(["--source-dir=".as_ref(), folder.as_os_str()]));
    // `--source-dir` requires `--lines`. The worker chooses the depth itself.
    let flags = folders.chain(["--lines".into()]).chain(device.map(|device| format!("--device={device}").into()));
    worker::run(ANALYSIS, words(capture, flags), capture, timeout)
}

/// The command line of a worker that replays `file`.
fn words(file: &Path, flags: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    ["shaderprof".into(), "replay".into()].into_iter().chain(flags).chain(["--".into(), file.into()])
}

fn replay(arguments: &Arguments, as_deep_as_possible: bool) -> Result<(ReplayReport, Option<Heatmap>)> {
    let path = arguments.path();
    let mut input = Input::open(&path, arguments)?;
    dump::check(&input, &arguments.output).in_file(&path)?;
    if arguments.verbose {
        list_bindings(input.dispatch());
    }
    let _shader = worker::about(input.dispatch());
    let adapter = Vulkan::load()?.choose(arguments.device.as_deref(), &input.dispatch().origin.device)?;
    if !adapter.features.contains("shaderSubgroupClock") {
        input.drop_foreign_probes();
    }
    let dispatch = input.dispatch();
    let restore = matches!(input.source, Source::Capture(..));
    let mut wanted = Wanted {
        zones: !arguments.no_counters,
        lines: arguments.lines,
        heatmap: arguments.heatmap.is_some(),
        source_folders: source_folders(&arguments.source_dir, &path),
    };
    let (structure, left_out) = match as_deep_as_possible {
        true => wanted.prepare_the_most(dispatch, &adapter),
        false => (wanted.prepare(dispatch, &adapter).in_file(&path)?, None),
    };
    let options = Options { restore, cold: arguments.cold, probes: structure.is_some(), priority: arguments.priority };
    let mut replayer = Replayer::new(&adapter, dispatch, options).in_file(&path)?;

    let mut report = ReplayReport {
        schema: report::SCHEMA,
        device: adapter.name.clone(),
        shader: ShaderId {
            name: dispatch.shader.name.clone(),
            hash: dispatch.shader.hash.to_string(),
            entry_point: dispatch.shader.entry_point.clone(),
        },
        dispatch_id: dispatch.id,
        groups: dispatch.grid.groups,
        cold: arguments.cold,
        full: arguments.full,
        program_gpu_ns: dispatch.origin.gpu_ns,
        notes: [&dispatch.notes, &input.notes, replayer.notes(), left_out.as_slice()].concat(),
        ..ReplayReport::default()
    };
    let buffers = input.open_buffers(arguments, &replayer)?;
    report.notes.extend(buffers.iter().flat_map(|buffers| buffers.notes.clone()));
    let contents: &dyn Contents = match (&input.source, &buffers) {
        (Source::Capture(_, archive), _) => archive,
        (_, Some(buffers)) => buffers,
        _ => &NoContents,
    };
    let bar = progress("loading", dispatch.parts().map(|part| dispatch.size_of(part)).sum());
    replayer.fill(contents, &|bytes| bar.inc(bytes)).in_file(arguments.buffers.as_ref().unwrap_or(&path))?;
    drop(bar);

    measure(&replayer, &input, arguments, &mut report).in_file(&path)?;
    // Before anything runs it again: a module's contents are not restored.
    dump::write(&replayer, &input, &path, &arguments.output)?;
    let mut heatmap = None;
    if report.runs > 0 {
        verify(&replayer, &input, contents, &mut report).in_file(&path)?;
        if let Some(structure) = &structure {
            // Every probed run must see the same inputs, and a module's have been written over.
            if !restore {
                replayer.fill_and_keep(contents).in_file(&path)?;
            }
            let _shader = activity::about(format!("{} with probes", dispatch.shader.name));
            let relocated = replayer.relocated()?.map(|dispatch| wanted.prepare(&dispatch, &adapter));
            let relocated = relocated.transpose().in_file(&path)?.flatten();
            let structure = relocated.as_ref().unwrap_or(structure);
            heatmap = wanted.measure(&replayer, &adapter, structure, &mut report).in_file(&path)?;
        }
    }
    let statistics = replayer.statistics().in_file(&path)?.into_iter();
    report.statistics =
        statistics.map(|statistic| report::Statistic { name: statistic.name, value: statistic.value }).collect();
    Ok((report, heatmap))
}

/// Makes `wanted` runs, or else between `least` and `most` within the time budget.
fn timed_runs(replayer: &Replayer, wanted: Option<u32>, least: u32, most: u32) -> Result<Vec<Nanoseconds>> {
    let started = Instant::now();
    let mut times = replayer.time(wanted.unwrap_or(least))?;
    if wanted.is_none() && most > least {
        let affordable = TIME_BUDGET.div_duration_f64(started.elapsed() / least) as u32;
        times.extend(replayer.time(affordable.clamp(least, most) - least)?);
    }
    Ok(times)
}

fn measure(replayer: &Replayer, input: &Input, arguments: &Arguments, report: &mut ReplayReport) -> Result<()> {
    let (warmups, runs) = match input.source {
        _ if arguments.runs == Some(0) => (Some(0), Some(0)),
        Source::Capture(..) => (arguments.warmups, arguments.runs),
        Source::Module(_) => (arguments.warmups.or(Some(0)), arguments.runs.or(Some(1))),
    };
    let (most_warmups, most_runs) = if arguments.lines { (1, MIN_RUNS) } else { (WARMUPS, RUNS) };
    let warmups = timed_runs(replayer, warmups, 1, most_warmups)?;
    let runs = timed_runs(replayer, runs, MIN_RUNS, most_runs)?;
    (report.warmups, report.runs) = (warmups.len() as u32, runs.len() as u32);
    if warmups.is_empty() && !runs.is_empty() {
        report.notes.push("With no warm-up, the first run may include compiling the shader. Try -m 3 -n 20.".into());
    }
    if let Source::Module(_) = input.source {
        let host = replayer.host_times();
        let (submit, wait) = (host.submit.into(), host.wait.into());
        report.vksp =
            Some(VkspTimes { submit, wait, cold: warmups.iter().copied().sum(), hot: runs.iter().copied().sum() });
    }
    report.gpu_ns = Durations::from_iter(runs).spread();
    Ok(())
}

fn verify(replayer: &Replayer, input: &Input, contents: &dyn Contents, report: &mut ReplayReport) -> Result<()> {
    let dispatch = input.dispatch();
    let stored =
        dispatch.parts().filter(|&part| contents.open(part, Side::Output).is_ok_and(|stream| stream.is_some()));
    let bar = progress("checking", stored.map(|part| dispatch.size_of(part)).sum());
    let verdict = replayer.verify(contents, &|bytes| bar.inc(bytes))?;
    report.verified = (verdict != Verdict::NothingStored).then_some(verdict == Verdict::Identical);
    report.varies = matches!(verdict, Verdict::Varies(_));
    if let Verdict::Differs(found) | Verdict::Varies(found) = verdict {
        report.difference = Some(found);
        if dispatch.origin.device != report.device {
            report.notes.push(format!(
                "The capture was made on {}. Devices round floating point differently.",
                dispatch.origin.device
            ));
        }
    }
    Ok(())
}
