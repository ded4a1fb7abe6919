//! Runs the program again, unseen: captures its compute shaders, and probes the others in place.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;
use shaderprof_launch::{NamedCapture, Probing, Selection, Settings, Task, Tracing};
use shaderprof_report::{Costly, ProbedShader, Summary};

use super::Arguments;
use crate::commands::capture::expect_capture;
use crate::files::InFile;
use crate::terminal::say;
use crate::{outputs, recording};

pub const LOG: &str = "second-run.log";
pub const PROBED_TRACE: &str = "probed.pftrace";
const CALLED_BY_RAYS: [&str; 5] = ["closest_hit", "any_hit", "miss", "intersection", "callable"];
const MAX_CALLED: usize = 4;
const NAME_CHARACTERS: usize = 40;

/// What there is to analyse of one shader.
pub enum Material {
    Capture(PathBuf),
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

/// A pipeline with several ray generation shaders is timed as one, under a hash that none of them has.
fn selector(shader: &Costly) -> String {
    if shader.stage == "raygen" && shader.name.starts_with("one of ") {
        shader.stage.clone()
    } else {
        shader.hash.clone()
    }
}

/// The material for each shader, and the costliest of the shaders that their rays call.
pub fn run(arguments: &Arguments, first: &Tracing, shaders: &[Costly]) -> Result<(Vec<Material>, Vec<ProbedShader>)> {
    let (folder, trace) = (&arguments.output, arguments.output.join(PROBED_TRACE));
    // It is of an earlier profile, and the layer would add to it.
    let _ = fs::remove_file(&trace);
    if shaders.is_empty() {
        return Ok(Default::default());
    }
    let capture = |shader: &Costly| {
        let first_id = shader.dispatch.clone()?.ok()?;
        Some(NamedCapture {
            selector: shader.hash.clone(),
            first_id,
            file_name: format!("{}.spcap", file_stem(shader)),
        })
    };
    let captures: Vec<NamedCapture> = shaders.iter().filter_map(capture).collect();
    let mut selectors: Vec<String> = shaders.iter().filter(|shader| capture(shader).is_none()).map(selector).collect();
    say(format!(
        "[2/3] running it again, to capture {} and probe {} of its shaders; let it run as before",
        captures.len(),
        selectors.len()
    ));
    if shaders.iter().any(|shader| shader.stage == "raygen") {
        selectors.extend(CALLED_BY_RAYS.map(String::from));
    }
    let probing = Probing { zones: true, heatmap: true, selectors };
    let tracing = Tracing { path: outputs::writable(&trace)?, probing, ..first.clone() };
    let settings = Settings {
        tracing: (!tracing.probing.selectors.is_empty()).then(|| tracing.clone()),
        task: (!captures.is_empty())
            .then_some(Task::CaptureEach { folder: std::path::absolute(folder)?, captures: captures.clone() }),
        ..Settings::default()
    };
    let (is_probed, log) = (settings.tracing.is_some(), folder.join(LOG));
    let finished = arguments.program.run_again(settings, File::create(&log).in_file(&log)?)?;
    if finished.was_told_to_stop {
        let stopped = |_| Material::Nothing("The second run was stopped.".into());
        return Ok((shaders.iter().map(stopped).collect(), Vec::new()));
    }

    let probed = is_probed.then(|| recording::read_back(&tracing, &trace, &finished)).transpose();
    let see_log = |error: anyhow::Error| {
        let message = error.to_string();
        let cause = message.lines().next().unwrap_or_default().trim_end_matches(". Likely causes:");
        Material::Nothing(format!("In the second run, {cause}. See {LOG}."))
    };
    let mut parts = finished.parts.iter();
    let material = |shader: &Costly| match (capture(shader), &probed) {
        (Some(NamedCapture { selector, file_name, .. }), _) => {
            let events = parts.next().map_or(&[][..], Vec::as_slice);
            let captured =
                finished.expect_layer().and_then(|()| expect_capture(events, &Selection::Shader { selector, nth: 0 }));
            captured.map_or_else(see_log, |()| Material::Capture(folder.join(file_name)))
        }
        (None, Ok(Some(Some(summary)))) => find_probed(summary, shader),
        (None, Ok(_)) => see_log(anyhow::anyhow!("the recording stopped")),
        (None, Err(error)) => see_log(anyhow::anyhow!("{error}")),
    };
    let all_probed = probed.iter().flatten().flatten().flat_map(Summary::probed);
    let called = all_probed.filter(|probed| probed.executions > 0 && CALLED_BY_RAYS.contains(&&*probed.shader.stage));
    Ok((shaders.iter().map(material).collect(), called.take(MAX_CALLED).cloned().collect()))
}

fn find_probed(summary: &Summary, shader: &Costly) -> Material {
    let selector = selector(shader);
    let is_selected = |probed: &&ProbedShader| {
        probed.shader.stage == shader.stage && (selector == shader.stage || probed.shader.hash.to_string() == selector)
    };
    match summary.probed().iter().find(is_selected) {
        Some(probed) if probed.executions > 0 => Material::Probed(Box::new(probed.clone())),
        Some(probed) if !probed.refusals.is_empty() => {
            Material::Nothing(format!("It cannot be probed: {}.", probed.refusals.join("; ")))
        }
        _ => Material::Nothing("It did not run in the second run of the program.".into()),
    }
}
