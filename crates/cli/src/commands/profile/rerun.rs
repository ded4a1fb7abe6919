//! One more run of the program, unseen, in which some shaders are captured and others are probed in place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use shaderprof_base::{DispatchId, Stage};
use shaderprof_capture::spcap;
use shaderprof_launch::{Event, NamedCapture, Probing, Selection, Settings, Task, Tracing};
use shaderprof_report::{Costly, ProbedShader, Summary};
use shaderprof_spirv::Module;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::second_run::{LOG, Material, file_stem};
use super::{Arguments, FirstRun};
use crate::commands::capture::expect_capture;
use crate::commands::replay::trial::{self, Trial};
use crate::files::InFile;
use crate::terminal::say;
use crate::{outputs, recording};

const MAX_CALLED: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// Its first dispatch from this id on.
    Capture(DispatchId),
    /// The dispatch with this id, for a shader whose hash changes from run to run.
    CaptureById(DispatchId),
    Probe,
}

pub enum Outcome {
    Final(Material),
    /// With the reason.
    Uncapturable(String),
    /// This may work in another run.
    TryAgain(Method),
    /// The program crashed, failed or hung before it gave a result, and probes may be the cause. It says which.
    Broken(String),
}

pub struct Rerun {
    /// One for each shader. It is empty if the user stopped the run.
    pub outcomes: Vec<Outcome>,
    /// The costliest of the shaders that their rays call.
    pub called: Vec<ProbedShader>,
}

/// A pipeline with several ray generation shaders is timed as one, under a hash that none of them has.
fn selector(shader: &Costly) -> String {
    if shader.several_raygen { shader.stage.to_string() } else { shader.hash.clone() }
}

fn named_capture(&(shader, method): &(&Costly, Method)) -> Option<NamedCapture> {
    let (selector, first_id) = match method {
        Method::Capture(id) => (shader.hash.clone(), id),
        Method::CaptureById(id) => (shader.stage.to_string(), id),
        Method::Probe => return None,
    };
    Some(NamedCapture { selector, first_id, file_name: format!("{}.spcap", file_stem(shader)) })
}

/// If there are probes, their results go to `trace`.
pub fn run(arguments: &Arguments, first: &FirstRun, shaders: &[(&Costly, Method)], trace: &Path) -> Result<Rerun> {
    let folder = &arguments.output;
    let captures: Vec<NamedCapture> = shaders.iter().filter_map(named_capture).collect();
    let probed = || shaders.iter().filter(|(_, method)| *method == Method::Probe).map(|(shader, _)| shader);
    let names: Vec<&str> = probed().map(|shader| &*shader.name).collect();
    let mut selectors: Vec<String> = probed().map(|shader| selector(shader)).collect();
    if probed().any(|shader| shader.stage == Stage::RayGeneration) {
        selectors.extend(Stage::KNOWN.iter().filter(|stage| stage.is_called_by_rays()).map(Stage::to_string));
    }
    let (is_probed, limit_s) = (!selectors.is_empty(), arguments.timeout.for_program(first.duration).as_secs().max(1));
    let tracing = Tracing {
        path: outputs::writable(trace)?,
        probing: Probing { zones: true, heatmap: true, selectors },
        kill_after_s: Some(limit_s),
        ..first.tracing.clone()
    };
    let settings = Settings {
        tracing: is_probed.then(|| tracing.clone()),
        task: (!captures.is_empty()).then_some(Task::CaptureEach { folder: std::path::absolute(folder)?, captures }),
        ..Settings::default()
    };
    let (log, started) = (folder.join(LOG), Instant::now());
    let finished = arguments.program.run_again(settings, File::create(&log).in_file(&log)?)?;
    let is_overdue = started.elapsed().as_secs() >= limit_s;
    if finished.was_told_to_stop {
        return Ok(Rerun { outcomes: Vec::new(), called: Vec::new() });
    }

    let probed = is_probed.then(|| recording::read_back(&tracing, trace, &finished)).transpose();
    let summary = probed.iter().flatten().flatten().next();
    // A launcher script may hide the program's status, and then only the trace shows how it ended.
    let ended_abruptly = first.summary.complete && summary.is_none_or(|summary| !summary.complete);
    let exit_code = finished.exit_code(Ok(()));
    let was_interrupted = [SIGINT, SIGTERM].iter().any(|&signal| exit_code == ExitCode::from(128 + signal as u8));
    // The user may have interrupted the first run, and let this one end.
    let has_failed = ![first.exit_code, ExitCode::SUCCESS].contains(&exit_code);
    let is_broken = is_probed && !was_interrupted && (ended_abruptly || has_failed);
    let how = if is_overdue {
        format!("hung, and was stopped after {limit_s} s (if it is only slow, give a longer --driver-timeout)")
    } else if ended_abruptly {
        format!("crashed (see {LOG})")
    } else {
        format!("failed (see {LOG})")
    };
    let missing = |cause: &str| {
        let cause = cause.lines().next().unwrap_or_default().trim_end_matches(". Likely causes:");
        let reason = format!("In the second run, {cause}. See {LOG}.");
        if is_broken { Outcome::Broken(how.clone()) } else { Outcome::Final(Material::Nothing(reason)) }
    };

    let mut parts = finished.parts.iter();
    let outcome = |attempt @ &(shader, method): &(&Costly, Method)| {
        let Some(NamedCapture { selector, first_id, file_name }) = named_capture(attempt) else {
            return match &probed {
                Ok(Some(Some(summary))) => {
                    find_probed(summary, shader).map_or_else(|| missing("it did not run"), Outcome::Final)
                }
                Ok(_) => missing("the recording stopped"),
                Err(error) => missing(&error.to_string()),
            };
        };
        let (events, path) = (parts.next().map_or(&[][..], Vec::as_slice), folder.join(file_name));
        if let Some(reason) = refusal(events) {
            return Outcome::Uncapturable(reason.into());
        }
        let selection = Selection::Shader { selector, nth: 0 };
        match finished.expect_layer().and_then(|()| expect_capture(events, &selection)) {
            Ok(()) if method == Method::CaptureById(first_id) && !is_of_shader(&path, first, shader, first_id) => {
                let _ = fs::remove_file(path);
                missing("it did not run")
            }
            Ok(()) => try_capture(arguments, path),
            Err(_) if !is_broken && method == Method::Capture(first_id) && may_hold_addresses(first, first_id) => {
                Outcome::TryAgain(Method::CaptureById(first_id))
            }
            Err(error) => missing(&error.to_string()),
        }
    };
    let outcomes: Vec<Outcome> = shaders.iter().map(outcome).collect();
    if is_broken && !outcomes.iter().any(|outcome| matches!(outcome, Outcome::Broken(_))) {
        let names = names.join(" and ");
        say(format!(
            "warning: with probes in {names}, the program or its driver {how}. The results are from before that"
        ));
    }
    let all_probed = summary.into_iter().flat_map(Summary::probed);
    let called = all_probed.filter(|probed| probed.executions > 0 && probed.shader.stage.is_called_by_rays());
    Ok(Rerun { outcomes, called: called.take(MAX_CALLED).cloned().collect() })
}

/// Why the layer would not capture the dispatch, without the words that say which one that was.
fn refusal(events: &[Event]) -> Option<&str> {
    events.iter().find_map(|event| match event {
        Event::CaptureFailed(message) => Some(message.split_once(": ").map_or(&**message, |(_, reason)| reason)),
        _ => None,
    })
}

fn try_capture(arguments: &Arguments, path: PathBuf) -> Outcome {
    match trial::run(&path, arguments.timeout) {
        Trial::Passed => Outcome::Final(Material::Capture(path)),
        Trial::Faulted(fault) => Outcome::Final(Material::Faulted(path, fault)),
        Trial::Refused(reason) => {
            let _ = fs::remove_file(path);
            Outcome::Uncapturable(reason)
        }
    }
}

/// Addresses in a shader's constants are part of its hash, and differ from run to run.
fn may_hold_addresses(first: &FirstRun, id: DispatchId) -> bool {
    shaderprof_trace::extract(&first.tracing.path, id, None).is_ok_and(|(dispatch, _)| {
        Module::parse(&dispatch.shader.module).is_ok_and(|module| module.uses_device_addresses())
    })
}

/// Whether a capture's shader is the one that ran as dispatch `id` in the first run, but for the values of constants.
fn is_of_shader(capture: &Path, first: &FirstRun, shader: &Costly, id: DispatchId) -> bool {
    let (Ok((new, _)), Ok((old, _))) = (spcap::open(capture), shaderprof_trace::extract(&first.tracing.path, id, None))
    else {
        return false;
    };
    new.shader.name == shader.name || (new.shader.module.len(), new.grid) == (old.shader.module.len(), old.grid)
}

/// `None` if the shader never ran.
fn find_probed(summary: &Summary, shader: &Costly) -> Option<Material> {
    let is_selected = |probed: &&ProbedShader| {
        probed.shader.stage == shader.stage && (shader.several_raygen || probed.shader.hash.to_string() == shader.hash)
    };
    let probed = summary.probed().iter().find(is_selected)?;
    if probed.executions > 0 {
        return Some(Material::Probed(Box::new(probed.clone())));
    }
    (!probed.refusals.is_empty())
        .then(|| Material::Nothing(format!("It cannot be probed: {}.", probed.refusals.join("; "))))
}
