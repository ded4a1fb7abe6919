//! One process's programs, names and labels. The writer and the reader both use it, so they name things alike.

use rustc_hash::FxHashMap;
use shaderprof_base::{LabelId, ObjectId, ShaderHash, Stage, shader_name};

use crate::records::{Label, Program, StageRecord, Target};
use crate::{Attachment, TargetId};

/// Labels that are nested deeper than this are not shown. Their work counts for the labels around them.
pub(crate) const MAX_LABEL_DEPTH: usize = 64;

/// A shader as reports name it and as users select it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShaderInfo {
    pub name: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    /// Whether this stands for all the ray generation shaders of a pipeline that has several. Its hash is then not that
    /// of any one of them.
    pub several_raygen: bool,
}

/// Turns the ids in one process's executions into shaders and names.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub(crate) programs: FxHashMap<ObjectId, Program>,
    pub(crate) names: FxHashMap<ObjectId, String>,
    pub(crate) labels: Vec<Label>,
    pub(crate) targets: Vec<Target>,
}

impl ShaderInfo {
    /// Whether `selector` is this shader's name, its stage, or the start of its hash.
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
    /// Makes one record that stands for all of `stages`, if they are several ray generation shaders. The binding table
    /// picks among them on the GPU, so their launches can only be timed together.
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

    pub fn shader_hash(&self) -> ShaderHash {
        ShaderHash(self.hash.to_be_bytes())
    }

    pub fn stage(&self) -> Stage {
        Stage::named(&self.stage_name).unwrap_or_default()
    }

    /// Whether [`Self::of_several_raygen`] made this record. An older trace lacks the field and says so only in the
    /// entry point, which, unlike the shader's name, no debug name replaces.
    fn is_several_raygen(&self) -> bool {
        let [before, after] = SEVERAL_RAYGEN_WORDS;
        let entry_point_says_so = self.entry_point.starts_with(before) && self.entry_point.ends_with(after);
        self.several_raygen || (entry_point_says_so && self.stage() == Stage::RayGeneration)
    }

    /// The shader as users know it. `debug_name` looks up the name that the program gave an object.
    pub fn info<'a>(&self, debug_name: impl Fn(ObjectId) -> Option<&'a str>) -> ShaderInfo {
        let hash = self.shader_hash();
        let debug_name = self.named_by.iter().filter_map(|&id| debug_name(ObjectId(id))).find(|name| !name.is_empty());
        let name = shader_name(debug_name, &self.entry_point, self.source_file.as_deref(), hash);
        ShaderInfo { name, hash, stage: self.stage(), several_raygen: self.is_several_raygen() }
    }
}

impl Catalog {
    /// The debug name of an object, or the fixed text that has this id.
    pub fn name(&self, id: ObjectId) -> Option<&str> {
        self.names.get(&id).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The shaders of a program. The list is never empty: a program that the trace lacks has one unknown shader.
    pub fn shaders(&self, program: ObjectId) -> Vec<ShaderInfo> {
        match self.programs.get(&program).filter(|program| !program.stages.is_empty()) {
            Some(program) => program.stages.iter().map(|stage| stage.info(|id| self.name(id))).collect(),
            None => {
                vec![ShaderInfo { name: "unknown shader".into(), ..ShaderInfo::default() }]
            }
        }
    }

    /// Every program that the trace describes, in no particular order.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.programs.values()
    }

    pub fn program(&self, id: ObjectId) -> Option<&Program> {
        self.programs.get(&id)
    }

    /// What a pass drew to. The list is empty if that is not known.
    pub fn attachments(&self, TargetId(id): TargetId) -> &[Attachment] {
        id.checked_sub(1).and_then(|index| self.targets.get(index as usize)).map_or(&[], |target| &target.attachments)
    }

    /// The stages of a program that run with probes in them.
    pub fn probed_stages(&self, program: ObjectId) -> impl Iterator<Item = &StageRecord> {
        self.programs.get(&program).into_iter().flat_map(|program| &program.stages).filter(|stage| stage.probed)
    }

    /// Why a compute program's dispatches cannot be captured, if that is known.
    pub fn refusal(&self, program: ObjectId) -> Option<&str> {
        self.programs.get(&program)?.refusal.as_deref()
    }

    /// The label's name, then that of each label around it.
    pub fn ancestors(&self, label: LabelId) -> impl Iterator<Item = &str> {
        let record = |id: u32| self.labels.get(id.checked_sub(1)? as usize);
        let chain = std::iter::successors(record(label.0), move |label| record(label.parent));
        chain.take(MAX_LABEL_DEPTH).map(|label| label.name.as_str())
    }

    /// The names of a label and of those around it, outermost first. A label that is begun again and again and never
    /// ended appears once, so that it does not nest inside itself without end.
    pub fn label_path(&self, label: LabelId) -> Vec<&str> {
        let mut path: Vec<&str> = self.ancestors(label).collect();
        path.reverse();
        path.dedup();
        path
    }

    /// Names a pass by its debug name, or else by the label around it, or else by its size.
    pub fn pass_name(&self, render_pass: ObjectId, label: LabelId, [width, height, _]: [u32; 3]) -> String {
        let name = self.name(render_pass).or_else(|| self.ancestors(label).next());
        name.map_or_else(|| format!("pass {width}x{height}"), str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIPELINE: ObjectId = ObjectId(9);

    fn raygen(hash: u64) -> StageRecord {
        let (stage_name, entry_point) = (Stage::RayGeneration.to_string(), "main".into());
        StageRecord { stage_name, hash, entry_point, named_by: vec![hash, PIPELINE.0], ..StageRecord::default() }
    }

    fn with_debug_name(record: &StageRecord, name: &str) -> (String, bool) {
        let shader = record.info(|id| (id == PIPELINE).then_some(name));
        (shader.name, shader.several_raygen)
    }

    #[test]
    fn a_debug_name_does_not_hide_that_a_pipeline_has_several_raygen_shaders() {
        let current = StageRecord::of_several_raygen(&[raygen(1), raygen(2)]).unwrap();
        let from_older_trace = StageRecord { several_raygen: false, ..current.clone() };
        for record in [current, from_older_trace] {
            assert_eq!(with_debug_name(&record, ""), ("one of 2 raygen shaders".into(), true));
            assert_eq!(with_debug_name(&record, "path tracer"), ("path tracer".into(), true));
        }
    }

    #[test]
    fn a_debug_name_does_not_make_one_raygen_shader_pass_for_several() {
        assert!(StageRecord::of_several_raygen(&[raygen(1)]).is_none());
        let name = "one of 2 raygen shaders";
        assert_eq!(with_debug_name(&raygen(1), name), (name.into(), false));
    }
}
