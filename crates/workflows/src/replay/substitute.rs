//! Puts a shader that is compiled from the user's source in the captured one's place.

use anyhow::Result;
use shaderprof_base::Mismatch;
use shaderprof_replay::variants::{Bench, Lineup, Tolerance, Variant};
use shaderprof_replay::{Adapter, Options};

use super::options::Changes;
use crate::compare::{Constants, Purpose, Replacement, on_old_inputs};
use crate::errors::InFile;
use crate::input::Input;
use crate::progress::{Progress, with_byte_bar};

/// How a shader's outputs compare with the captured shader's on this device.
#[derive(Default)]
pub struct Check {
    /// It is `None` if nothing ran, or if the captured shader's own outputs vary.
    pub matches: Option<bool>,
    pub mismatch: Option<Mismatch>,
}

/// Replaces the shader of `input`, if the options ask for that. If it `will_run`, this also checks its outputs.
///
/// The stored outputs are checked later, but they cannot show that a shader fails to write what is there already.
pub fn substitute(
    input: &mut Input,
    options: &super::Options,
    adapter: &Adapter,
    will_run: bool,
    progress: &dyn Progress,
) -> Result<Check> {
    let path = match (&options.with, &options.changes) {
        (None, None) => return Ok(Check::default()),
        (with, _) => with.as_ref().map_or(&options.file, |with| &with.path),
    };
    let of_capture =
        options.with.as_ref().map(|with| on_old_inputs(input.dispatch(), with, progress)).transpose()?.flatten();
    let build = || -> Result<Replacement> {
        let mut new = match (of_capture, &options.with) {
            (Some(new), _) => new,
            (None, Some(with)) => Replacement::of_source(input.dispatch(), with, Purpose::Lines)?,
            (None, None) => Replacement::of(input.dispatch()),
        };
        if let Some(Changes { combination, groups }) = &options.changes {
            (new.shader, new.grid.groups) = (combination.specialize(&Constants::of(&new.shader)?)?.0, *groups);
        }
        Ok(new)
    };
    let new = build().in_file(path)?;
    replace(input, new, adapter, will_run, progress).in_file(path)
}

fn replace(
    input: &mut Input,
    mut new: Replacement,
    adapter: &Adapter,
    will_run: bool,
    progress: &dyn Progress,
) -> Result<Check> {
    let (captured, mut notes, mut check) = (input.dispatch(), std::mem::take(&mut new.notes), Check::default());
    if will_run {
        let mut lineup = Lineup::new(adapter, captured)?;
        let number = lineup.add(new.variant(adapter, captured)?);
        let bench = with_byte_bar(progress, "loading", captured.resource_bytes(), |advance| {
            Bench::new(adapter, &lineup, Options { restore: true, ..Options::default() }, input.contents(), advance)
        })?;
        let reference = bench.reference()?;
        if !reference.varies {
            let mismatch = bench.check(number, &reference, Tolerance::default())?.mismatch;
            check = Check { matches: Some(mismatch.is_none()), mismatch };
        }
        let proves_little = "The captured shader changes nothing on these inputs, so matching outputs prove little.";
        notes.extend(reference.changes_nothing.then(|| proves_little.into()));
    }
    let name = captured.shader.name.clone();
    *input.dispatch_mut() =
        Variant::as_dispatch(adapter, captured, shaderprof_capture::Shader { name, ..new.shader }, new.grid)?;
    input.dispatch_mut().push_constants = new.push_constants;
    input.notes.append(&mut notes);
    Ok(check)
}
