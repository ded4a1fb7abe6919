//! Gets something to analyse of each shader: a capture of a compute shader, and else probes in the running program.
//!
//! One more run of the program is the rule. A shader that turns out not to be capturable takes another, and if
//! probes bring the program down, each probed shader gets a run to itself, so that the others are not lost.

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::Result;
use shaderprof_report::{Costly, ProbedShader};

use super::folder::Folder;
use super::rerun::{self, Method, Outcome};
use super::{Arguments, FirstRun};
use crate::terminal::say;

pub const LOG: &str = "second-run.log";
const NAME_CHARACTERS: usize = 40;

/// What there is to analyse of one shader.
pub enum Material {
    Capture(PathBuf),
    /// A capture whose trial replay did not get to its end.
    Faulted(PathBuf, anyhow::Error),
    Probed(Box<ProbedShader>),
    /// With the reason.
    Nothing(String),
}

/// What the shader's files are called: safe in a path and in a command, whatever its name is.
pub fn file_stem(shader: &Costly) -> String {
    let safe = |character: char| if character.is_ascii_alphanumeric() { character } else { '_' };
    let bare = shader.name.split('.').next().filter(|bare| !bare.is_empty()).unwrap_or(&shader.name);
    let (name, hash): (String, _) = (bare.chars().take(NAME_CHARACTERS).map(safe).collect(), &shader.hash[..8]);
    if name.ends_with(hash) { name } else { format!("{name}-{hash}") }
}

/// The shaders of one run, by their indices.
type Round = Vec<(usize, Method)>;

/// The material for each shader, and the costliest of the shaders that their rays call.
///
/// A shader that cannot be captured gets the reason as its `dispatch`.
pub fn run(
    arguments: &Arguments,
    folder: &mut Folder,
    first: &FirstRun,
    shaders: &mut [Costly],
) -> Result<(Vec<Material>, Vec<ProbedShader>)> {
    folder.remove_probed_traces();
    let stopped = |_| Material::Nothing("The second run was stopped.".into());
    let (mut materials, mut called): (Vec<_>, Vec<_>) = (shaders.iter().map(stopped).collect(), Vec::new());
    let method = |shader: &Costly| shader.dispatch.clone().and_then(Result::ok).map_or(Method::Probe, Method::Capture);
    let mut rounds = VecDeque::from([Round::from_iter(shaders.iter().map(method).enumerate())]);
    while let Some(round) = rounds.pop_front() {
        if round.is_empty() {
            continue;
        }
        let probes = round.iter().filter(|(_, method)| *method == Method::Probe).count();
        say(format!(
            "[2/3] running it again, to capture {} and probe {probes} of its shaders; let it run as before",
            round.len() - probes
        ));
        let attempts: Vec<_> = round.iter().map(|&(index, method)| (&shaders[index], method)).collect();
        let trace = folder.next_probed_trace()?;
        let mut rerun = rerun::run(arguments, first, &attempts, &trace)?;
        if rerun.outcomes.is_empty() {
            break;
        }
        if called.is_empty() {
            called.append(&mut rerun.called);
        }

        let (mut together, mut alone) = (Round::new(), Vec::new());
        for (&(index, method), outcome) in round.iter().zip(rerun.outcomes) {
            let name = &shaders[index].name;
            match outcome {
                Outcome::Final(material) => materials[index] = material,
                Outcome::TryAgain(method) => together.push((index, method)),
                Outcome::Uncapturable(reason) => {
                    say(format!("{name} cannot be captured, so it is probed in place: {reason}"));
                    shaders[index].dispatch = Some(Err(reason));
                    together.push((index, Method::Probe));
                }
                Outcome::Broken(_) if method != Method::Probe => together.push((index, method)),
                Outcome::Broken(_) if probes > 1 => alone.push(vec![(index, method)]),
                Outcome::Broken(how) => {
                    say(format!("error: with probes in {name}, the program or its driver {how}"));
                    materials[index] =
                        Material::Nothing(format!("With probes in {name}, the program or its driver {how}."));
                }
            }
        }
        rounds.extend([together].into_iter().chain(alone));
    }
    Ok((materials, called))
}
