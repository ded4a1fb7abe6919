//! One process's programs, names and labels. The writer and the reader name things through it alike.

use rustc_hash::FxHashMap;
use shaderprof_base::{ObjectId, ShaderHash, Stage, shader_name};

use crate::records::{Label, Program, StageRecord};

/// Labels nested deeper are counted but not shown.
pub(crate) const MAX_LABEL_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShaderInfo {
    pub name: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    /// It stands for all the ray generation shaders of a pipeline that has several, under a hash that none of them has.
    pub several_raygen: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub(crate) programs: FxHashMap<ObjectId, Program>,
    pub(crate) names: FxHashMap<ObjectId, String>,
    pub(crate) labels: Vec<Label>,
}

impl ShaderInfo {
    /// `selector` is a name, a stage, or the start of a hash.
    pub fn is_selected_by(&self, selector: &str) -> bool {
        /// Shorter selectors, such as a shader named `add`, would match hashes by chance.
        const MIN_HASH_PREFIX: usize = 4;
        let by_hash = selector.len() >= MIN_HASH_PREFIX && self.hash.to_string().starts_with(&selector.to_lowercase());
        selector == self.name || selector == self.stage.name() || by_hash
    }
}

/// The words around the count in the entry point of a record that stands for several ray generation shaders.
const SEVERAL_RAYGEN_WORDS: [&str; 2] = ["one of ", " raygen shaders"];

impl StageRecord {
    /// One record for all the shaders of a program, if they are several ray generation shaders. The binding table
    /// picks among those on the GPU, so their launches are timed as one.
    pub fn of_several_raygen(stages: &[Self]) -> Option<Self> {
        let first = stages.first().filter(|first| stages.len() > 1 && first.stage() == Stage::RayGeneration)?;
        let [before, after] = SEVERAL_RAYGEN_WORDS;
        Some(Self {
            hash: stages.iter().fold(0, |hash, stage| hash.rotate_left(1) ^ stage.hash),
            entry_point: format!("{before}{}{after}", stages.len()),
            named_by: Vec::from_iter(first.named_by.last().copied()),
            several_raygen: true,
            ..first.clone()
        })
    }

    pub fn stage(&self) -> Stage {
        Stage::named(&self.stage_name).unwrap_or_default()
    }

    /// An older trace says this only in the entry point, which no debug name can change.
    fn is_several_raygen(&self) -> bool {
        let [before, after] = SEVERAL_RAYGEN_WORDS;
        let is_spelled_out = self.entry_point.starts_with(before) && self.entry_point.ends_with(after);
        self.several_raygen || (is_spelled_out && self.stage() == Stage::RayGeneration)
    }

    /// The shader as users know it, given each object's debug name.
    pub fn info<'a>(&self, debug_name: impl Fn(ObjectId) -> Option<&'a str>) -> ShaderInfo {
        let hash = ShaderHash(self.hash.to_be_bytes());
        let debug_name = self.named_by.iter().filter_map(|&id| debug_name(ObjectId(id))).find(|name| !name.is_empty());
        let name = shader_name(debug_name, &self.entry_point, self.source_file.as_deref(), hash);
        ShaderInfo { name, hash, stage: self.stage(), several_raygen: self.is_several_raygen() }
    }
}

impl Catalog {
    pub fn name(&self, id: ObjectId) -> Option<&str> {
        self.names.get(&id).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn shaders(&self, program: ObjectId) -> Vec<ShaderInfo> {
        match self.programs.get(&program).filter(|program| !program.stages.is_empty()) {
            Some(program) => program.stages.iter().map(|stage| stage.info(|id| self.name(id))).collect(),
            None => {
                vec![ShaderInfo { name: "unknown shader".into(), ..ShaderInfo::default() }]
            }
        }
    }

    /// The stages that a program runs with probes in.
    pub fn probed_stages(&self, program: ObjectId) -> impl Iterator<Item = &StageRecord> {
        self.programs.get(&program).into_iter().flat_map(|program| &program.stages).filter(|stage| stage.probed)
    }

    /// Why a compute program's dispatches cannot be captured, if that is known.
    pub fn refusal(&self, program: ObjectId) -> Option<&str> {
        self.programs.get(&program)?.refusal.as_deref()
    }

    /// The label's name, then that of each label around it.
    pub fn ancestors(&self, label: u32) -> impl Iterator<Item = &str> {
        let record = |id: u32| self.labels.get(id.checked_sub(1)? as usize);
        let chain = std::iter::successors(record(label), move |label| record(label.parent));
        chain.take(MAX_LABEL_DEPTH).map(|label| label.name.as_str())
    }

    /// The names of a label and those around it, outermost first. A label that is begun again and again, and never
    /// ended, is one step and not a staircase.
    pub fn label_path(&self, label: u32) -> Vec<&str> {
        let mut path: Vec<&str> = self.ancestors(label).collect();
        path.reverse();
        path.dedup();
        path
    }

    /// The render pass's debug name, else the label around it, else its size.
    pub fn pass_name(&self, render_pass: ObjectId, label: u32, [width, height, _]: [u32; 3]) -> String {
        let name = self.name(render_pass).or_else(|| self.ancestors(label).next());
        name.map_or_else(|| format!("pass {width}x{height}"), str::to_owned)
    }
}
