//! Runs the program once more, with its output hidden, to capture some shaders and probe others in place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use shaderprof_analysis::MapPlan;
use shaderprof_base::Stage;
use shaderprof_capture::{Dispatch, spcap};
use shaderprof_launch::{Event, NamedCapture, Probing, Selection, Settings, Task, Tracing};
use shaderprof_os::signals;
use shaderprof_report::{Costly, ProbedShader, Summary};
use shaderprof_spirv::Module;

use super::folder::{LOG, capture_name};
use super::options::Options;
use super::sampling::{Attempt, INTERRUPTED, Method, Round, Sample, Sampler};
use crate::capture::expect_capture;
use crate::capture::trial::{self, Trial};
use crate::errors::InFile;
use crate::obstacles::NoWork;
use crate::program::{Exit, Finished};
use crate::progress::{Level, Phase, Progress};
use crate::worker::DriverTimeout;
use crate::{outputs, recording};

/// At most this many of the shaders that rays call are analysed.
const MAX_CALLED_BY_RAYS: usize = 4;
const STOPPED: &str = "The second run was stopped before it came to this shader.";
const DID_NOT_RUN: &str = "it did not run";

/// How a run with probes ended worse than the first run did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error(
        "the program or its driver hung, and was stopped after {limit_s} s (if it is only slow, give a longer \
         --driver-timeout)"
    )]
    Hung { limit_s: u64 },
    #[error("the program or its driver crashed (see {LOG})")]
    Crashed,
    #[error("the program or its driver failed (see {LOG})")]
    ExitedWithError,
}

/// What later runs of the program are compared with.
pub struct FirstRun {
    pub tracing: Tracing,
    /// Every process closed its trace.
    pub ended_cleanly: bool,
    pub duration: Duration,
    pub exit: Exit,
}

impl FirstRun {
    /// Judges a later run. `overdue_s` is the limit that it reached, if it did.
    fn failure_of(&self, exit: Exit, ended_cleanly: bool, overdue_s: Option<u64>) -> Option<Failure> {
        // A launcher script may hide the program's status, and then only the trace shows how it ended.
        let ended_abruptly = self.ended_cleanly && !ended_cleanly;
        // Success counts as well, because the user may have interrupted the first run and let this one end.
        let has_new_status = ![self.exit.launcher_status(false), 0].contains(&exit.launcher_status(false));
        if exit.was_interrupted() || !(ended_abruptly || has_new_status) {
            return None;
        }
        Some(match overdue_s {
            Some(limit_s) => Failure::Hung { limit_s },
            None if ended_abruptly => Failure::Crashed,
            None => Failure::ExitedWithError,
        })
    }
}

pub struct Rerunner<'a> {
    pub options: &'a Options,
    pub first: FirstRun,
    pub progress: &'a dyn Progress,
    /// The user has ended a later run, and so wants no more of them.
    pub was_stopped: bool,
}

impl Sampler for Rerunner<'_> {
    fn run(&mut self, requests: &[(&Costly, Method)], trace: &Path) -> Result<Option<Round>> {
        if self.was_stopped || signals::is_interrupted() {
            return Ok(None);
        }
        let (options, first, progress) = (self.options, &self.first, self.progress);
        let captures: Vec<_> = requests.iter().filter_map(|&(shader, method)| named_capture(shader, method)).collect();
        let probed: Vec<&Costly> =
            requests.iter().filter(|(_, method)| method.is_in_place()).map(|&(shader, _)| shader).collect();
        let has = |wanted| requests.iter().any(|&(_, method)| method == wanted);
        let (sample, zones) = (has(Method::Probe), has(Method::Probe) || has(Method::ProbeWithoutTurns));
        let (has_probes, exit_after) = (!probed.is_empty(), options.steering.exit_after);
        progress.phase(Phase::RunningAgain { captures: captures.len(), probes: probed.len() });
        let limit_s = options.timeout.for_program(first.duration).as_secs().max(1);
        let tracing = Tracing {
            path: outputs::writable(trace)?,
            probing: Probing { zones, sample, heatmap: has_probes, selectors: selectors(&probed) },
            kill_after_s: has_probes.then_some(limit_s),
            ..first.tracing.clone()
        };
        let folder = std::path::absolute(&options.folder)?;
        let settings = Settings {
            // Only a run that is traced counts its frames.
            tracing: (has_probes || exit_after).then(|| tracing.clone()),
            task: (!captures.is_empty()).then_some(Task::CaptureEach { folder, captures }),
            ..Settings::default()
        };
        let (log, started) = (options.folder.join(LOG), Instant::now());
        let finished = options.program.run_again(settings, exit_after, File::create(&log).in_file(&log)?, progress)?;
        if !has_probes {
            let _ = fs::remove_file(trace);
        }
        let overdue_s = (started.elapsed().as_secs() >= limit_s).then_some(limit_s);
        // Ctrl-C is how a program that never ends is ended, so what it gave is analysed.
        self.was_stopped = finished.was_interrupted;

        let read_back =
            if has_probes { recording::read_window(&tracing.path, tracing.skip, trace, &finished) } else { Ok(None) };
        let summary = read_back.as_ref().ok().and_then(Option::as_ref);
        let ended_cleanly = summary.is_some_and(|summary| summary.complete);
        let failure =
            first.failure_of(finished.exit, ended_cleanly, overdue_s).filter(|_| has_probes && !self.was_stopped);
        let mut events = finished.captures.iter();
        let attempt = |&(shader, method): &(&Costly, Method)| {
            let result = match named_capture(shader, method) {
                Some(capture) => {
                    let events = events.next().map_or(&[][..], Vec::as_slice);
                    self.judge_capture(shader, method, capture, events, &finished, failure)
                }
                None => match &read_back {
                    Ok(Some(summary)) => judge_probes(shader, summary).ok_or(DID_NOT_RUN.into()),
                    Ok(None) => Err("the recording stopped".into()),
                    Err(error) => Err(in_one_line(error)),
                },
            };
            result.unwrap_or_else(|cause| match failure {
                Some(failure) => Attempt::Broken(failure),
                None if self.was_stopped => Attempt::Final(Sample::Missing(STOPPED.into())),
                None => Attempt::Final(Sample::Missing(format!("In the second run, {cause}. See {LOG}."))),
            })
        };
        let attempts: Vec<Attempt> = requests.iter().map(attempt).collect();
        if let Some(failure) = failure
            && !attempts.iter().any(|attempt| matches!(attempt, Attempt::Broken(_)))
        {
            let names = probed.iter().map(|shader| &*shader.title).collect::<Vec<_>>().join(" and ");
            let warning = format!("with probes in {names}, {failure}. The results are from before that");
            progress.note(Level::Warning, &warning);
        }
        let all_probed = summary.into_iter().flat_map(Summary::probed);
        let called = all_probed.filter(|probed| probed.executions > 0 && probed.shader.stage.is_called_by_rays());
        Ok(Some(Round { attempts, called_by_rays: called.take(MAX_CALLED_BY_RAYS).cloned().collect() }))
    }

    fn can_choose_probes(&self) -> bool {
        true
    }

    fn why_stopped(&mut self) -> String {
        if self.was_stopped { STOPPED } else { INTERRUPTED }.into()
    }
}

impl Rerunner<'_> {
    /// The error says why the run gave no capture, as the end of a sentence.
    fn judge_capture(
        &self,
        shader: &Costly,
        method: Method,
        NamedCapture { selector, first_id, file_name }: NamedCapture,
        events: &[Event],
        finished: &Finished,
        failure: Option<Failure>,
    ) -> Result<Attempt, String> {
        if let Some(reason) = refusal(events) {
            return Ok(Attempt::Uncapturable(reason.into()));
        }
        let (path, selection) = (self.options.folder.join(file_name), Selection::Shader { selector, nth: 0 });
        let is_by_id = matches!(method, Method::CaptureById(_));
        match finished.expect_layer().and_then(|()| expect_capture(events, &selection)) {
            Ok(()) if is_by_id && !is_of_shader(&path, shader) => {
                let _ = fs::remove_file(path);
                Err(DID_NOT_RUN.into())
            }
            Ok(()) => Ok(try_capture(path, self.options.timeout, self.progress)),
            Err(_) if failure.is_none() && !is_by_id && may_hold_addresses(shader) => {
                Ok(Attempt::TryAgain(Method::CaptureById(first_id)))
            }
            Err(error) => Err(in_one_line(&error)),
        }
    }
}

pub fn try_capture(path: PathBuf, timeout: DriverTimeout, progress: &dyn Progress) -> Attempt {
    match trial::run(&path, timeout, progress) {
        Trial::Passed => Attempt::Final(Sample::Capture(path)),
        Trial::Faulted(fault) => Attempt::Final(Sample::FaultedCapture(path, fault)),
        Trial::Refused(reason) => {
            let _ = fs::remove_file(path);
            Attempt::Uncapturable(reason)
        }
    }
}

/// Selects these shaders for probing, and with a ray generation shader, all those that its rays can call.
fn selectors(shaders: &[&Costly]) -> Vec<String> {
    // A pipeline with several ray generation shaders is timed as one, under a hash that none of them has.
    let selector =
        |shader: &&Costly| if shader.several_raygen { shader.stage.to_string() } else { shader.hash.to_string() };
    let mut selectors: Vec<String> = shaders.iter().map(selector).collect();
    if shaders.iter().any(|shader| shader.stage == Stage::RayGeneration) {
        selectors.extend(Stage::KNOWN.iter().filter(|stage| stage.is_called_by_rays()).map(Stage::to_string));
    }
    selectors
}

fn named_capture(shader: &Costly, method: Method) -> Option<NamedCapture> {
    let (selector, first_id) = match method {
        Method::Capture(id) => (shader.hash.to_string(), id),
        Method::CaptureById(id) => (shader.stage.to_string(), id),
        Method::Probe | Method::ProbeWithoutTurns | Method::Map => return None,
    };
    Some(NamedCapture { selector, first_id, file_name: capture_name(shader) })
}

/// Why the layer would not capture the dispatch, if it said so.
pub fn refusal(events: &[Event]) -> Option<&str> {
    events.iter().find_map(|event| match event {
        Event::CaptureFailed(failure) => Some(failure.reason()),
        _ => None,
    })
}

fn in_one_line(error: &anyhow::Error) -> String {
    error.downcast_ref().map_or_else(|| error.to_string(), NoWork::one_line)
}

/// The shader's typical dispatch in the first run.
pub fn first_dispatch(shader: &Costly) -> Option<&Dispatch> {
    shader.dispatch.as_ref()?.as_ref().ok()?.description.as_ref()
}

/// Addresses in a shader's constants are part of its hash, and differ from run to run.
fn may_hold_addresses(shader: &Costly) -> bool {
    first_dispatch(shader).is_some_and(|dispatch| {
        Module::parse(&dispatch.shader.module).is_ok_and(|module| module.uses_device_addresses())
    })
}

/// Whether a capture's shader is the one from the first run, but for the values of its constants.
fn is_of_shader(capture: &Path, shader: &Costly) -> bool {
    let (Ok((new, _)), Some(old)) = (spcap::open(capture), first_dispatch(shader)) else { return false };
    new.shader.name == shader.name || (new.shader.module.len(), new.grid) == (old.shader.module.len(), old.grid)
}

/// What a trace with probes says of the shader. It is `None` if the shader did not run with them, and nobody refused.
pub fn judge_probes(shader: &Costly, summary: &Summary) -> Option<Attempt> {
    let is_selected = |probed: &&ProbedShader| {
        probed.shader.stage == shader.stage && (shader.several_raygen || probed.shader.hash == shader.hash)
    };
    let probed = summary.probed().iter().find(is_selected)?;
    // That its stage has no heatmap does not explain why nothing else was measured.
    let no_map = MapPlan::check_stage(shader.stage).err().map(|reason| reason.to_string());
    let refusals: Vec<&str> =
        probed.refusals.iter().filter(|&refusal| Some(refusal) != no_map.as_ref()).map(String::as_str).collect();
    let refused = || Sample::Missing(format!("It cannot be probed: {}.", refusals.join("; ")));
    let sample = (probed.executions > 0).then(|| Sample::Probed(Box::new(probed.clone())));
    sample.or_else(|| (!refusals.is_empty()).then(refused)).map(Attempt::Final)
}
