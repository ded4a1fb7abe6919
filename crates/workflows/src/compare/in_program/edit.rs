//! Builds an edited shader for the place of one of the program's.

use std::collections::BTreeSet;

use anyhow::Result;
use shaderprof_launch::swap::Usage;
use shaderprof_spirv::Module;

use super::fit::{self, Modules};
use crate::compare::options::Replaced;
use crate::compare::replacement::build_in_place;
use crate::compare::{EditedShader, Purpose};

#[derive(Clone)]
pub struct Edit {
    pub number: u32,
    /// Its one entry point has the name of the one that it replaces.
    pub module: Module,
    /// The keys of the usages that it fits.
    pub approved: BTreeSet<u64>,
    /// How many of the usages so far it has been held against.
    pub usages_checked: usize,
    pub notes: Vec<String>,
}

impl Edit {
    pub fn build(number: u32, source: &EditedShader, usage: &Usage, modules: &Modules) -> Result<Self> {
        let (old, features) = (&usage.shader, &usage.device.features[..]);
        let (own, mut notes) = (modules.get(old)?, Vec::new());
        let replaced = Replaced { module: own, stage: old.stage, entry_point: &old.entry_point, features };
        let (mut module, entry_point) = build_in_place(&replaced, source, Purpose::Timing, &mut notes)?;
        // The program's device may not take debug information or markers.
        module.strip_non_semantic();
        module.keep_entry_point_as(old.stage, &entry_point, &old.entry_point)?;
        Ok(Self { number, module, approved: BTreeSet::new(), usages_checked: 0, notes })
    }

    /// Holds the edit against the usages that are new to it. Returns whether there were any.
    pub fn approve(&mut self, usages: &[Usage], modules: &Modules) -> Result<bool> {
        let new = &usages[std::mem::replace(&mut self.usages_checked, usages.len())..];
        for usage in new {
            let notes = fit::check(usage, &self.module, modules)?;
            self.notes.extend(Vec::from_iter(notes.into_iter().filter(|note| !self.notes.contains(note))));
            self.approved.insert(usage.key);
        }
        Ok(!new.is_empty())
    }
}
