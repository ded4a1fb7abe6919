//! Gives each shader a title that tells it from the others.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use shaderprof_base::{ShaderHash, Stage};
use shaderprof_trace::ShaderInfo;

use super::ledger::Ledger;

/// The name that each shader of a trace goes by. A shader can have another name in each of its pipelines, and keeps the
/// one with which it first ran.
#[derive(Debug, Default)]
pub struct Titles {
    names: FxHashMap<(ShaderHash, Stage), String>,
    hashes_by_name: FxHashMap<String, BTreeSet<ShaderHash>>,
}

impl Titles {
    pub(crate) fn of_ledger(ledger: &Ledger) -> Self {
        let mut titles = Self::default();
        for key in ledger.groups.iter().map(|group| &group.key).filter(|key| key.kind.runs_shaders()) {
            for shader in ledger.catalog(key).shaders(key.object) {
                titles.add(&shader);
            }
        }
        titles
    }

    pub(crate) fn add(&mut self, shader: &ShaderInfo) {
        let name = self.names.entry((shader.hash, shader.stage)).or_insert_with(|| shader.name.clone());
        self.hashes_by_name.entry(name.clone()).or_default().insert(shader.hash);
    }

    /// The shader's name, without a hash.
    pub fn name<'a>(&'a self, shader: &'a ShaderInfo) -> &'a str {
        self.names.get(&(shader.hash, shader.stage)).unwrap_or(&shader.name)
    }

    /// The shader's name, with the start of its hash if another shader has that name too. Every message uses this.
    pub fn of(&self, shader: &ShaderInfo) -> String {
        let name = self.name(shader);
        let is_shared = self.hashes_by_name.get(name).is_some_and(|all| all.iter().any(|&hash| hash != shader.hash));
        if is_shared { format!("{name} [{:.8}]", shader.hash) } else { name.into() }
    }

    /// The titles of a pipeline's shaders, joined, with the fragment shader last.
    pub fn of_all(&self, shaders: &[ShaderInfo]) -> String {
        let mut shaders = Vec::from_iter(shaders);
        shaders.sort_by_key(|shader| shader.stage == Stage::Fragment);
        shaders.into_iter().map(|shader| self.of(shader)).collect::<Vec<_>>().join(" + ")
    }
}
