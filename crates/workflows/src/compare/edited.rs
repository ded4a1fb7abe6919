//! Runs an edited shader in the captured one's place.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shaderprof_base::{SpecConstant, Stage};
use shaderprof_capture::{Dispatch, Grid, Shader};
use shaderprof_replay::variants::Variant;
use shaderprof_report::compare::Comparison;
use shaderprof_spirv::{Module, Scalar};

use super::compilers::Purpose;
use super::measure::{Session, WrongOutputs};
use super::options::{EditedShader, Options};
use super::registers::{self, WithShaders};
use super::{compilers, sweep};
use crate::errors::InFile;
use crate::input::{self, Validity};
use crate::progress::Progress;
use crate::worker::Job;

/// Compares an edited shader with the captured one.
pub fn edited(options: &Options, shader: &EditedShader, progress: &dyn Progress) -> Result<Comparison> {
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
        compare(&Session::open(&self.options, progress)?, &self.shader)
    }
}

fn compare(session: &Session, edited: &EditedShader) -> Result<WithShaders<Comparison>> {
    let (captured, path, mut notes) = (session.input.dispatch(), &edited.path, Vec::new());
    let variant = variant(session, edited, &mut notes).in_file(path)?;
    let new = variant.shader().clone();
    let (mut baseline, mut candidates) =
        session.measure(vec![variant], WrongOutputs::Timed).in_file(&session.options.file)?;
    let candidate = candidates.remove(0);
    if let (Some(old), Some(new), None) = (baseline.old_local_size, candidate.local_size, session.options.groups)
        && old != new
        && let Ok(Grid { groups: [x, y, z], .. }) = sweep::covering(captured.grid, old, new)
    {
        notes.push(format!(
            "The workgroup's size has changed, and their number has not. --groups {x},{y},{z} \
             would cover the same invocations."
        ));
    }
    notes.retain(|note| !baseline.notes.contains(note));
    baseline.notes.extend(notes);
    let comparison = Comparison { baseline, with: path.display().to_string(), targets: Default::default(), candidate };
    Ok(WithShaders::new(comparison, session, Some(new)))
}

fn variant(session: &Session, edited: &EditedShader, notes: &mut Vec<String>) -> Result<Variant> {
    let captured = session.input.dispatch();
    let shader = shader_in_place(captured, edited, Purpose::Timing, notes)?;
    let grid = Grid { groups: session.options.groups.unwrap_or(captured.grid.groups), ..captured.grid };
    Ok(Variant::new(&session.adapter, captured, shader, grid)?)
}

/// Builds and validates a shader, and gives it the captured one's specialization and settings.
pub fn shader_in_place(
    captured: &Dispatch,
    edited: &EditedShader,
    purpose: Purpose,
    notes: &mut Vec<String>,
) -> Result<Shader> {
    let old = Module::parse(&captured.shader.module)?;
    let replaced = Replaced { module: &old, stage: Stage::Compute, entry_point: &captured.shader.entry_point };
    let (new, entry_point) = build_in_place(&replaced, edited, purpose, notes)?;
    check_constants(&captured.shader.specialization, &old, &new, "the capture")?;
    let name = format!("the edited shader {}", edited.path.display());
    Ok(Shader { name, module: new.to_bytes().into(), entry_point, ..captured.shader.clone() })
}

/// The shader whose place an edited one is to take.
pub struct Replaced<'a> {
    pub module: &'a Module,
    pub stage: Stage,
    pub entry_point: &'a str,
}

/// Builds and validates a shader, and gives it with the name of its entry point.
pub fn build_in_place(
    old: &Replaced,
    edited: &EditedShader,
    purpose: Purpose,
    notes: &mut Vec<String>,
) -> Result<(Module, String)> {
    let new = compilers::build(edited, old, purpose)?;
    match input::validate(&mut new.clone()) {
        Validity::Valid => {}
        Validity::Unchecked(error) => notes.push(error.note("The new shader was not validated")),
        Validity::Invalid(complaint) => {
            bail!("it is not valid SPIR-V, and could crash the driver; correct it. {complaint}")
        }
    }
    entry_point(edited, old, &new).map(|entry_point| (new, entry_point))
}

/// Chooses the entry point. Compilers call the entry point `main`, whatever the program renamed it to.
fn entry_point(edited: &EditedShader, old: &Replaced, module: &Module) -> Result<String> {
    let (stage, wanted) = (old.stage, edited.entry.as_deref().unwrap_or(old.entry_point));
    let names: Vec<String> = module.entry_points().filter(|entry| entry.0 == stage).map(|entry| entry.1).collect();
    match &names[..] {
        _ if names.iter().any(|name| name == wanted) => Ok(wanted.into()),
        [only] if only == "main" && edited.entry.is_none() => Ok(only.clone()),
        [] => bail!("it has no {stage} entry point; give a {stage} shader"),
        _ => bail!("it has no {stage} entry point named {wanted:?}; choose one of {names:?} with --entry"),
    }
}

/// The new shader inherits the old one's specialization, whose bytes must keep their meaning. `giver` names its source.
pub fn check_constants(specialization: &[SpecConstant], old: &Module, new: &Module, giver: &str) -> Result<()> {
    let (old, new) = (old.specializable(), new.specializable());
    let is_float = |scalar| matches!(scalar, Scalar::Float(_));
    for constant in specialization {
        let Some(declared) = new.get(&constant.id).map(|new| new.scalar) else { continue };
        let before = old.get(&constant.id).map(|old| old.scalar);
        let fits = declared.bytes() == constant.value.len()
            && before.is_none_or(|before| is_float(before) == is_float(declared));
        if !fits && before != Some(declared) {
            let given = before.map_or(format!("{} bytes", constant.value.len()), |before| format!("a {before}"));
            bail!(
                "its specialization constant {} is a {declared}, and {giver} gives it {given}; \
                 keep the type, or use another id",
                constant.id
            );
        }
    }
    Ok(())
}
