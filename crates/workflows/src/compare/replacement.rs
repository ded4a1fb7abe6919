//! Builds what takes a captured shader's place: an edited shader, or the shader of another capture.

use anyhow::{Result, bail};
use shaderprof_base::{SpecConstant, Stage};
use shaderprof_capture::{Dispatch, Grid, Shader};
use shaderprof_replay::Adapter;
use shaderprof_replay::variants::Variant;
use shaderprof_spirv::{Module, Scalar};

use super::axes::Constants;
use super::compilers;
use super::groups::GroupCounts;
use super::options::{EditedShader, Purpose, Replaced};
use crate::input::{self, Validity};

/// A shader with all that it is dispatched with, apart from the resources.
#[derive(Clone)]
pub struct Replacement {
    pub shader: Shader,
    pub grid: Grid,
    pub push_constants: Vec<u8>,
    /// The macros that it was compiled with.
    defines: Vec<String>,
    pub notes: Vec<String>,
}

impl Replacement {
    /// A dispatch's own shader.
    pub fn of(Dispatch { shader, grid, push_constants, .. }: &Dispatch) -> Self {
        Self {
            shader: shader.clone(),
            grid: *grid,
            push_constants: push_constants.clone(),
            defines: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// The shader, the grid and the constants of the `new` capture, which is called `name`.
    pub fn of_capture(captured: &Dispatch, new: &Dispatch, name: &str) -> Result<Self> {
        let mut replacement = Self::of(new);
        replacement.shader.name = format!("the shader of {name}");
        replacement
            .notes
            .extend(note_on_builds(&Module::parse(&captured.shader.module)?, &Module::parse(&new.shader.module)?));
        Ok(replacement)
    }

    /// Builds and validates a shader, and gives it the captured one's specialization and settings.
    pub fn of_source(captured: &Dispatch, edited: &EditedShader, purpose: Purpose) -> Result<Self> {
        let (old, mut replacement) = (Module::parse(&captured.shader.module)?, Self::of(captured));
        let (entry_point, features) = (&*captured.shader.entry_point, &captured.origin.features[..]);
        let replaced = Replaced { module: &old, stage: Stage::Compute, entry_point, features };
        let (new, entry_point) = build_in_place(&replaced, edited, purpose, &mut replacement.notes)?;
        check_constants(&captured.shader.specialization, &old, &new, "the capture")?;
        let name = format!("the edited shader {}", edited.path.display());
        let shader = Shader { name, module: new.to_bytes().into(), entry_point, ..replacement.shader };
        Ok(Self { shader, defines: edited.defines.clone(), ..replacement })
    }

    /// The value of a macro or of a constant, by the name that `--groups` has for it.
    pub fn value_of(&self, name: &str) -> Option<String> {
        let defined = self.defines.iter().rev().find_map(|define| define.strip_prefix(name)?.strip_prefix('='));
        defined.map(String::from).or_else(|| Constants::of(&self.shader).ok()?.text(name.trim_start_matches('#')))
    }

    pub fn set_groups(&mut self, groups: &GroupCounts) -> Result<(), shaderprof_replay::Error> {
        self.grid.groups =
            groups.evaluate(self.grid.groups, |name| self.value_of(name)).map_err(shaderprof_replay::Error::Misfit)?;
        Ok(())
    }

    pub fn variant(&self, adapter: &Adapter, captured: &Dispatch) -> Result<Variant, shaderprof_replay::Error> {
        Ok(Variant::new(adapter, captured, self.shader.clone(), self.grid)?.with_push_constants(&self.push_constants))
    }
}

/// Builds and validates a shader, and gives it with the name of its entry point.
pub fn build_in_place(
    old: &Replaced,
    edited: &EditedShader,
    purpose: Purpose,
    notes: &mut Vec<String>,
) -> Result<(Module, String)> {
    let new = compilers::build(edited, old, purpose, notes)?;
    match input::validate(&mut new.clone()) {
        Validity::Valid => {}
        Validity::Unchecked(error) => notes.push(error.note("The new shader was not validated")),
        Validity::Invalid(complaint) => {
            bail!("it is not valid SPIR-V, and could crash the driver; correct it. {complaint}")
        }
    }
    notes.extend(note_on_builds(old.module, &new).filter(|_| purpose == Purpose::Timing));
    let names = new.entry_points().filter(|entry| entry.0 == old.stage).map(|entry| entry.1).collect();
    old.choose_entry_point(edited, names).map(|entry_point| (new, entry_point))
}

/// Warns if the ratio may be that of two compilers, and not of two sources.
fn note_on_builds(old: &Module, new: &Module) -> Option<String> {
    let (generators, optimised) = ([old, new].map(Module::generator), [old, new].map(Module::is_optimised));
    let difference = match (generators, optimised) {
        ([old, new], _) if old != new => {
            format!("The modules' generators differ: the old is from {old}, and the new from {new}")
        }
        (_, [Some(true), Some(false)]) => "The modules' optimisation differs: only the old one looks optimised".into(),
        (_, [Some(false), Some(true)]) => "The modules' optimisation differs: only the new one looks optimised".into(),
        _ => return None,
    };
    Some(format!(
        "{difference}. That alone can change the time, so compare the unedited source too, or build the edit as the program does."
    ))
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
