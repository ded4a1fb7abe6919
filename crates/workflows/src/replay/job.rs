//! The worker's part of a replay: it builds the dispatch, times it, checks its outputs, and probes it.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shaderprof_base::Nanoseconds;
use shaderprof_capture::vksp::DEFAULT_TARGET_ENV;
use shaderprof_capture::{Contents, Side};
use shaderprof_replay::{Replayer, Verification, Vulkan, WarmUp, activity};
use shaderprof_report::heatmap::Heatmap;
use shaderprof_report::{Durations, ReplayReport, SCHEMA, VkspTimes};

use super::dump;
use super::inside::Inspection;
use super::options::Options;
use super::substitute::substitute;
use crate::errors::InFile;
use crate::files::source_folders;
use crate::input::{self, Input, Source, Usage};
use crate::progress::{Progress, with_byte_bar};
use crate::worker::{self, Job};

/// By default a capture gets this many runs, or fewer if they would exceed the time budget.
const RUNS: u32 = 20;
const MIN_RUNS: u32 = 3;
const TIME_BUDGET: Duration = Duration::from_secs(3);
/// The cost of a launch is the median of this many runs of an empty shader.
const EMPTY_LAUNCHES: u32 = 7;

/// How much to measure inside the shader.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Depth {
    /// What the options ask for is measured, and it is an error if that is impossible.
    AsAsked,
    /// Everything is tried, and what is impossible is left out with a note.
    AsMuchAsPossible,
}

#[derive(Serialize, Deserialize)]
pub struct ReplayJob {
    pub options: Options,
    pub depth: Depth,
}

#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub report: ReplayReport,
    /// These travel beside the report, because they are not among its serialized fields.
    pub vksp: Option<VkspTimes>,
    pub heatmap: Option<Heatmap>,
}

impl Job for ReplayJob {
    const NAME: &str = "replay";
    type Output = Measured;

    fn run(self, progress: &dyn Progress) -> Result<Measured> {
        let (options, path) = (&self.options, &self.options.file);
        let mut input = open_input(options, progress)?;
        let _shader = worker::announce_dispatch(input.dispatch());
        let adapter = Vulkan::load()?.choose(options.device.as_deref(), &input.dispatch().origin.device)?;
        if !adapter.features.contains("shaderSubgroupClock") {
            input.drop_vksp_probes();
        }
        let will_run = options.runs != Some(0);
        let check = substitute(&mut input, options, &adapter, will_run, progress)?;
        let dispatch = input.dispatch();
        let mut inspection = Inspection {
            zones: !options.ignore_markers,
            lines: options.lines,
            why: options.why,
            heatmap: options.heatmap.is_some(),
            source_folders: source_folders(&options.source_folders, path),
        };
        let (structure, left_out) = match self.depth {
            Depth::AsAsked => (inspection.prepare(dispatch, &adapter).in_file(path)?, None),
            Depth::AsMuchAsPossible => inspection.prepare_as_much_as_possible(dispatch, &adapter),
        };
        let restore = matches!(input.source, Source::Capture(..));
        let Options { cold, priority, .. } = *options;
        let setup = shaderprof_replay::Options { restore, cold, probes: structure.is_some(), priority };
        let mut replayer = Replayer::new(&adapter, dispatch, setup).in_file(path)?;

        let mut report = ReplayReport {
            schema: SCHEMA,
            device: adapter.name.clone(),
            shader: input::shader_id(dispatch),
            with: options.with.as_ref().map(|with| with.path.display().to_string()),
            mismatch: check.mismatch,
            matches_captured: check.matches,
            dispatch_id: dispatch.id,
            groups: dispatch.grid.groups,
            cold,
            program_gpu_ns: dispatch.origin.gpu_ns,
            notes: [&dispatch.notes, &input.notes, replayer.notes(), left_out.as_slice()].concat(),
            ..ReplayReport::default()
        };
        let buffers = input.open_buffers(options.buffers.as_deref(), &replayer)?;
        let contents: &dyn Contents = match &buffers {
            Some(buffers) => {
                report.notes.extend_from_slice(&buffers.notes);
                buffers
            }
            None => input.contents(),
        };
        with_byte_bar(progress, "loading", dispatch.resource_bytes(), |advance| replayer.fill(contents, advance))
            .in_file(options.buffers.as_ref().unwrap_or(path))?;

        measure_time(&replayer, &input, options, &mut report).in_file(path)?;
        // This comes before anything runs the shader again, because a module's contents are not restored.
        dump::write(&replayer, &input, path, &options.dumps)?;
        let mut heatmap = None;
        if report.runs > 0 {
            verify_outputs(&replayer, &input, contents, &mut report, progress).in_file(path)?;
            if options.lines || options.why.is_some() {
                let _shader = activity::about("an empty shader");
                let launches = replayer.time_empty_launches(EMPTY_LAUNCHES).in_file(path)?;
                report.launch_ns = Durations::from_iter(launches).spread().map(|spread| spread.median);
            }
            if let Some(structure) = &structure {
                // Every probed run must see the same inputs, and a module's have been written over.
                if !restore {
                    replayer.fill_and_keep(contents).in_file(path)?;
                }
                let _shader = activity::about(format!("{} with probes", dispatch.shader.name));
                let relocated = replayer.relocated()?.map(|dispatch| inspection.prepare(&dispatch, &adapter));
                let relocated = relocated.transpose().in_file(path)?.flatten();
                let structure = relocated.as_ref().unwrap_or(structure);
                heatmap = inspection.measure(&replayer, structure, contents, &mut report, progress).in_file(path)?;
            }
        }
        if report.runs == 0 && (options.lines || options.why.is_some()) {
            report.notes.push("With -n 0 nothing runs, so nothing inside the shader was measured.".into());
        }
        report.statistics = replayer.statistics().in_file(path)?;
        Ok(Measured { vksp: report.vksp.take(), report, heatmap })
    }
}

fn open_input(options: &Options, progress: &dyn Progress) -> Result<Input> {
    let usage = Usage {
        has_buffers: options.buffers.is_some(),
        target_env: options.target_env.as_deref().unwrap_or(DEFAULT_TARGET_ENV),
        will_run: options.runs != Some(0),
    };
    let input = Input::open(&options.file, usage, progress)?;
    dump::check(&input, &options.dumps).in_file(&options.file)?;
    if options.list_bindings {
        input::list_bindings(input.dispatch(), progress);
    }
    Ok(input)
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

fn measure_time(replayer: &Replayer, input: &Input, options: &Options, report: &mut ReplayReport) -> Result<()> {
    let (warmups, runs) = match input.source {
        _ if options.runs == Some(0) => (Some(0), Some(0)),
        Source::Capture(..) => (options.warmups, options.runs),
        Source::Module(_) => (options.warmups.or(Some(0)), options.runs.or(Some(1))),
    };
    // Finding the cost of lines takes many runs of its own, and needs only a rough time for the whole.
    let most_runs = if options.lines { MIN_RUNS } else { RUNS };
    let WarmUp { times: warmups, has_settled } = match warmups {
        Some(count) => WarmUp { times: replayer.time(count)?, has_settled: true },
        None => replayer.warm_up(options.lines)?,
    };
    report.notes.extend((!has_settled).then(|| WarmUp::STILL_FALLING.into()));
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

/// Compares the replay's outputs with those that the program got, if the file holds them.
fn verify_outputs(
    replayer: &Replayer,
    input: &Input,
    contents: &dyn Contents,
    report: &mut ReplayReport,
    progress: &dyn Progress,
) -> Result<()> {
    let dispatch = input.dispatch();
    let stored =
        dispatch.parts().filter(|&part| contents.open(part, Side::Output).is_ok_and(|stream| stream.is_some()));
    let bytes = stored.map(|part| dispatch.size_of(part)).sum();
    let verification = with_byte_bar(progress, "checking", bytes, |advance| replayer.verify(contents, advance))?;
    report.verified = (verification != Verification::NothingStored).then_some(verification == Verification::Identical);
    report.verified = if report.mismatch.is_some() { Some(false) } else { report.verified };
    report.varies = matches!(verification, Verification::Varies(_));
    if let Verification::Differs(found) | Verification::Varies(found) = verification {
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
