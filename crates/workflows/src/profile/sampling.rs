//! Runs the program again until there is a [`Sample`] of each shader.
//!
//! One more run is usually enough. A shader that turns out not to be capturable needs another, and so does the map
//! of one that runs only once. If probes bring the program down, each probed shader gets a run to itself, so that the
//! others are not lost.

use std::collections::VecDeque;

use anyhow::Result;
use shaderprof_analysis::Turns;
use shaderprof_report::{Costly, ProbedShader};

use super::folder::Folder;
use super::rerun::{Attempt, Method, Rerunner, Sample};
use crate::progress::{Level, Phase};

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
pub fn collect(rerunner: &Rerunner, folder: &mut Folder, shaders: &mut [Costly]) -> Result<Samples> {
    let progress = rerunner.progress;
    folder.remove_probed_traces();
    let stopped = |_| Sample::Missing("The second run was stopped.".into());
    let mut samples = Samples { of_shaders: shaders.iter().map(stopped).collect(), called_by_rays: Vec::new() };
    let mut plans = VecDeque::from([Plan::from_iter(shaders.iter().map(first_method).enumerate())]);
    while let Some(plan) = plans.pop_front() {
        if plan.is_empty() {
            continue;
        }
        let probes = plan.iter().filter(|(_, method)| method.is_in_place()).count();
        progress.phase(Phase::RunningAgain { captures: plan.len() - probes, probes });
        let requests: Vec<_> = plan.iter().map(|&(index, method)| (&shaders[index], method)).collect();
        let Some(rerun) = rerunner.run(&requests, &folder.next_probed_trace()?)? else { break };
        if samples.called_by_rays.is_empty() {
            samples.called_by_rays = rerun.called_by_rays;
        }

        let (mut together, mut alone) = (Plan::new(), Vec::new());
        let (mut unmapped, mut uncounted) = (Plan::new(), Plan::new());
        for (&(index, method), attempt) in plan.iter().zip(rerun.attempts) {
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
        plans.extend([unmapped, uncounted]);
    }
    Ok(samples)
}
