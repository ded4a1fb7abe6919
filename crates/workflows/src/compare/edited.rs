//! Runs an edited shader, or that of another capture, in the captured one's place.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shaderprof_capture::{Dispatch, Grid};
use shaderprof_report::compare::{Comparison, Inputs};

use super::measure::Session;
use super::options::{EditedShader, Options, Purpose};
use super::registers::{self, WithShaders};
use super::replacement::Replacement;
use super::sweep;
use crate::errors::InFile;
use crate::input::Input;
use crate::progress::Progress;
use crate::worker::Job;

/// Times and checks, without looking inside the shaders.
pub(super) fn measure(options: &Options, shader: &EditedShader, progress: &dyn Progress) -> Result<Comparison> {
    let job = EditJob { options: options.clone(), shader: shader.clone() };
    registers::run(&job, options, progress).map(|(comparison, targets)| Comparison { targets, ..comparison })
}

#[derive(Serialize, Deserialize)]
pub struct EditJob {
    options: Options,
    shader: EditedShader,
}

impl Job for EditJob {
    const NAME: &str = "compare";
    type Output = WithShaders<Comparison>;

    fn run(self, progress: &dyn Progress) -> Result<Self::Output> {
        let session = Session::open(&self.options, progress)?;
        compare(&session, &self.shader, open_capture(&self.shader, progress)?.as_ref())
    }
}

/// Opens the file that `--with` names, if it is a capture.
fn open_capture(with: &EditedShader, progress: &dyn Progress) -> Result<Option<Input>> {
    if !with.is_capture() {
        return Ok(None);
    }
    if !(with.defines.is_empty() && with.includes.is_empty() && with.entry.is_none() && with.target_env.is_none()) {
        bail!(
            "{}: it is a capture, whose shader is compiled already; give source, or leave the compiler's flags out",
            with.path.display()
        );
    }
    Input::open_alone(&with.path, progress).map(Some)
}

/// The shader of the capture that `with` names, if it is one. It is an error unless it can take the old inputs.
pub(crate) fn on_old_inputs(
    captured: &Dispatch,
    with: &EditedShader,
    progress: &dyn Progress,
) -> Result<Option<Replacement>> {
    let Some(capture) = open_capture(with, progress)? else { return Ok(None) };
    if let Some(difference) = captured.layout_difference(capture.dispatch()) {
        bail!(
            "{}: it cannot take the other capture's inputs, since {difference}; give it as the first file",
            with.path.display()
        );
    }
    Replacement::of_capture(captured, capture.dispatch(), &with.path.display().to_string())
        .in_file(&with.path)
        .map(Some)
}

fn compare(session: &Session, with: &EditedShader, capture: Option<&Input>) -> Result<WithShaders<Comparison>> {
    let (captured, path, file) = (session.input.dispatch(), &with.path, &session.options.file);
    let mut new = match capture {
        Some(capture) => Replacement::of_capture(captured, capture.dispatch(), &path.display().to_string()),
        None => Replacement::of_source(captured, with, Purpose::Timing),
    }
    .in_file(path)?;
    if let Some(groups) = &session.options.groups {
        new.set_groups(groups).in_file(path)?;
    }
    let layout_difference = capture.and_then(|capture| captured.layout_difference(capture.dispatch()));
    let (mut baseline, candidate) = match capture.filter(|_| layout_difference.is_some()) {
        Some(capture) => session.measure_apart(capture, &new).in_file(path)?,
        None => session.measure(new.variant(&session.adapter, captured).in_file(path)?).in_file(file)?,
    };

    let mut notes = new.notes;
    if let (Some(old), Some(new), None, None) =
        (baseline.old_local_size, candidate.local_size, &session.options.groups, capture)
        && old != new
        && let Ok(Grid { groups: [x, y, z], .. }) = sweep::covering(captured.grid, old, new)
    {
        notes.push(format!(
            "The workgroup's size has changed, and their number has not. --groups {x},{y},{z} \
             would cover the same invocations."
        ));
    }
    let has_other_push_constants = capture.is_some_and(|new| new.dispatch().push_constants != captured.push_constants);
    if capture.is_some() && candidate.outputs_match == Some(false) {
        let doubt = if layout_difference.is_some() {
            "Each ran on its own inputs, so the outputs also differ if those did, or if they are stored otherwise."
        } else if has_other_push_constants {
            "The captures' push constants differ. Unless the edit changed them, they are of different calls."
        } else {
            "Uniform buffers count as inputs. If the edit needs other values in one, the new shader has not had them."
        };
        notes.push(doubt.into());
    }
    notes.retain(|note| !baseline.notes.contains(note));
    baseline.notes.extend(notes);
    let comparison = Comparison {
        baseline,
        with: path.display().to_string(),
        inputs: capture.map(|_| if layout_difference.is_some() { Inputs::Own } else { Inputs::Old }),
        layout_difference,
        evidence: Default::default(),
        targets: Default::default(),
        candidate,
    };
    Ok(WithShaders::new(comparison, session, Some(new.shader)))
}
