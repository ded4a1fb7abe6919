//! Captures and probes shaders, round after round, until there is a [`Sample`] of each.
//!
//! One round is usually enough. A shader that turns out not to be capturable needs another, and so does the map
//! of one that runs only once. If probes bring the program down, each probed shader gets a round to itself, so that the
//! others are not lost.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_analysis::Turns;
use shaderprof_base::DispatchId;
use shaderprof_report::{Costly, ProbedShader, Summary};

use super::folder::Folder;
use super::rerun::Failure;
use crate::progress::{Level, Progress};

pub const INTERRUPTED: &str = "shaderprof was interrupted before it could look inside it.";

/// How to get a sample of a shader.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// Capture the shader's first dispatch from this id on.
    Capture(DispatchId),
    /// Capture the dispatch with this id, because the shader's hash changes from run to run.
    CaptureById(DispatchId),
    /// Put probes in the shader while the program runs.
    Probe,
    /// The same without turns, because none of the command buffers that ran had its counters.
    ProbeWithoutTurns,
    /// Only map it there, because its one execution or its largest went to counting.
    Map,
}

impl Method {
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::Probe | Self::ProbeWithoutTurns | Self::Map)
    }
}

/// What a shader is analysed from.
pub enum Sample {
    Capture(PathBuf),
    /// A capture whose trial replay crashed or hung, with the error of that replay.
    FaultedCapture(PathBuf, anyhow::Error),
    Probed(Box<ProbedShader>),
    /// There is nothing to analyse, and this sentence says why.
    Missing(String),
}

/// What one run gave for one shader.
pub enum Attempt {
    /// Another run would give nothing better.
    Final(Sample),
    /// The shader cannot be captured, for this reason.
    Uncapturable(String),
    /// This method may work in another run.
    TryAgain(Method),
    /// The program ended badly before it gave a result, and probes may be the cause.
    Broken(Failure),
}

/// What one run of the program, or one window of its frames, gave.
#[derive(Default)]
pub struct Round {
    /// One attempt for each request, in the same order.
    pub attempts: Vec<Attempt>,
    /// The costliest of the shaders that the probed shaders' rays call.
    pub called_by_rays: Vec<ProbedShader>,
}

/// A way to capture and probe shaders: in further runs of the program, or in its next frames.
pub trait Sampler {
    /// The results of probes go to `trace`. It gives `None` if there can be no more rounds.
    fn run(&mut self, requests: &[(&Costly, Method)], trace: &Path) -> Result<Option<Round>>;

    /// Whether a later round can have other probes in a shader than an earlier one had.
    fn can_choose_probes(&self) -> bool;

    /// The sentence for a shader whose round never came.
    fn why_stopped(&mut self) -> String;

    /// Whether the shader gave no sample because its probes came too late in the run.
    fn needs_fresh_start(&self, _: &Costly) -> bool {
        false
    }

    /// Comes after the last round. It can add notes to the summary of the timed frames, and gives a note for every
    /// replay, if they need one.
    fn finish(&mut self, _timed: &mut Summary) -> Result<Option<&'static str>> {
        Ok(None)
    }
}

pub struct Samples {
    /// One sample for each shader, in the same order.
    pub of_shaders: Vec<Sample>,
    /// The costliest of the shaders that their rays call.
    pub called_by_rays: Vec<ProbedShader>,
}

/// What one run is to do: a method for each of some shaders, which are given by their indices.
type Plan = Vec<(usize, Method)>;

fn first_method(shader: &Costly) -> Method {
    match &shader.dispatch {
        Some(Ok(dispatch)) => Method::Capture(dispatch.id),
        _ => Method::Probe,
    }
}

/// A shader that turns out not to be capturable gets the reason in its `dispatch`.
pub fn collect(
    sampler: &mut dyn Sampler,
    folder: &mut Folder,
    shaders: &mut [Costly],
    progress: &dyn Progress,
) -> Result<Samples> {
    folder.remove_probed_traces();
    let stopped = |_| Sample::Missing(String::new());
    let mut samples = Samples { of_shaders: shaders.iter().map(stopped).collect(), called_by_rays: Vec::new() };
    let mut plans = VecDeque::from([Plan::from_iter(shaders.iter().map(first_method).enumerate())]);
    while let Some(plan) = plans.pop_front() {
        if plan.is_empty() {
            continue;
        }
        let probes = plan.iter().filter(|(_, method)| method.is_in_place()).count();
        let requests: Vec<_> = plan.iter().map(|&(index, method)| (&shaders[index], method)).collect();
        let Some(round) = sampler.run(&requests, &folder.next_probed_trace()?)? else { break };
        if samples.called_by_rays.is_empty() {
            samples.called_by_rays = round.called_by_rays;
        }

        let (mut together, mut alone) = (Plan::new(), Vec::new());
        let (mut unmapped, mut uncounted) = (Plan::new(), Plan::new());
        for (&(index, method), attempt) in plan.iter().zip(round.attempts) {
            let name = &shaders[index].title;
            match attempt {
                // What the earlier run counted stands, whatever came of the map.
                attempt if method == Method::Map => {
                    if let (Attempt::Final(Sample::Probed(mapped)), Sample::Probed(counted)) =
                        (attempt, &mut samples.of_shaders[index])
                    {
                        counted.heatmap = mapped.heatmap;
                        counted.notes.retain(|note| note != Turns::PARTIAL_MAP && !mapped.notes.contains(note));
                        counted.notes.extend(mapped.notes);
                    }
                }
                Attempt::Final(sample) => {
                    match &sample {
                        Sample::Probed(probed) if probed.inside.is_none() && method == Method::Probe => {
                            uncounted.push((index, Method::ProbeWithoutTurns));
                        }
                        Sample::Probed(probed) if probed.has_partial_map() => unmapped.push((index, Method::Map)),
                        _ => {}
                    }
                    samples.of_shaders[index] = sample;
                }
                Attempt::TryAgain(method) => together.push((index, method)),
                Attempt::Uncapturable(reason) => {
                    let note = format!("{name} cannot be captured, so it is probed in place: {reason}");
                    progress.note(Level::Info, &note);
                    shaders[index].dispatch = Some(Err(reason));
                    together.push((index, Method::Probe));
                }
                Attempt::Broken(_) if !method.is_in_place() => together.push((index, method)),
                Attempt::Broken(_) if probes > 1 => alone.push(vec![(index, method)]),
                Attempt::Broken(failure) => {
                    progress.note(Level::Error, &format!("with probes in {name}, {failure}"));
                    samples.of_shaders[index] = Sample::Missing(format!("With probes in {name}, {failure}."));
                }
            }
        }
        plans.push_back(together);
        plans.extend(alone);
        plans.extend([unmapped, uncounted].into_iter().filter(|_| sampler.can_choose_probes()));
    }
    for sample in &mut samples.of_shaders {
        if matches!(sample, Sample::Missing(reason) if reason.is_empty()) {
            *sample = Sample::Missing(sampler.why_stopped());
        }
    }
    Ok(samples)
}
