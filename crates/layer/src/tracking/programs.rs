//! Modules, and the pipelines and shader objects that are made of them.

use std::sync::Arc;

use shaderprof_base::{ModuleHash, ObjectId, ShaderHash, Stage};
use shaderprof_capture::Shader;
use shaderprof_gpu::STAGES;
use shaderprof_trace::{self as trace, StageRecord};
use vulkanalia::vk::{self, ShaderStageFlags};

use super::attachments::Attachments;
use super::descriptors::SetLayout;

/// The stages that a program lists, in order: a draw's time is most often its fragment shader's.
/// Hit and miss shaders are left out, since a timestamp cannot say which of them ran.
const TIMED_STAGES: [Stage; 9] = [
    Stage::Compute,
    Stage::RayGeneration,
    Stage::Fragment,
    Stage::Vertex,
    Stage::Mesh,
    Stage::Task,
    Stage::Geometry,
    Stage::TessellationControl,
    Stage::TessellationEvaluation,
];

#[derive(Debug, Default)]
pub struct Module {
    pub id: ObjectId,
    pub number: u32,
    pub hash: ModuleHash,
    pub source_file: Option<String>,
    /// The code. It is empty unless the run captures, rewrites shaders or waits for orders.
    pub bytes: Arc<[u8]>,
    /// False if the program gave a driver's binary or an identifier.
    pub is_spirv: bool,
}

#[derive(Debug, Default)]
pub struct PipelineLayout {
    pub sets: Vec<Option<Arc<SetLayout>>>,
    pub set_handles: Vec<vk::DescriptorSetLayout>,
    pub push_constants: Vec<vk::PushConstantRange>,
}

impl PipelineLayout {
    /// The start and the end of a stage's push constants, if it has any.
    pub fn push_constants_of(&self, stage: ShaderStageFlags) -> Option<[u32; 2]> {
        let range = self.push_constants.iter().find(|range| range.stage_flags.contains(stage))?;
        Some([range.offset, range.offset.saturating_add(range.size)])
    }
}

/// One stage as the program gave it.
#[derive(Clone)]
pub struct StageInfo {
    pub stage: ShaderStageFlags,
    pub module: Arc<Module>,
    /// Its entry point and specialization. The name, the hash and the code are not filled in.
    pub shader: Shader,
    /// With descriptor heaps there is none.
    pub layout: Option<Arc<PipelineLayout>>,
}

#[derive(Clone, Debug)]
pub struct Compute {
    pub shader: Shader,
    pub push_constant_bytes: u32,
    /// Why its dispatches cannot be extracted or captured, if so.
    pub refusal: Option<&'static str>,
    /// The refusal is only that its descriptors are in descriptor buffers or heaps.
    pub has_unfollowed_descriptors: bool,
}

/// A pipeline, a pipeline library, a shader object, or the shader objects that are bound together for a draw.
#[derive(Default)]
pub struct Program {
    pub id: ObjectId,
    pub stages: Vec<StageRecord>,
    pub compute: Option<Compute>,
    /// A tool has changed its shaders, so its times are not those of the program's own.
    pub is_altered: bool,
    /// While one of its shaders is compared with an edited one, whether it has the edit.
    pub is_edited: Option<bool>,
    /// For a combination of shader objects, those objects.
    pub parts: Vec<Arc<Program>>,
    pub attachments: Attachments,
}

impl StageInfo {
    pub fn hash(&self) -> ShaderHash {
        ShaderHash::of(self.module.hash, &self.shader.entry_point, &self.shader.specialization)
    }

    /// Returns `None` for a stage that is newer than this layer.
    pub fn known_stage(&self) -> Option<Stage> {
        STAGES.iter().find(|(flag, _)| *flag == self.stage).map(|&(_, stage)| stage)
    }

    fn record(&self, named_by: Vec<ObjectId>) -> Option<StageRecord> {
        Some(self.record_as(self.known_stage().filter(|stage| TIMED_STAGES.contains(stage))?, named_by))
    }

    /// The record of a stage of any kind. The first of its objects that has a name gives it to the shader.
    pub fn record_in(&self, program: ObjectId) -> Option<StageRecord> {
        let stage = self.known_stage()?;
        let named_by = match stage {
            Stage::Compute => vec![program, self.module.id],
            // A pipeline's name would not tell its hit shaders apart.
            _ if stage.is_called_by_rays() => vec![self.module.id],
            _ => vec![self.module.id, program],
        };
        Some(self.record_as(stage, named_by))
    }

    pub fn record_as(&self, stage: Stage, named_by: Vec<ObjectId>) -> StageRecord {
        let is_specialized = stage != Stage::Compute && !self.shader.specialization.is_empty();
        StageRecord {
            settings: is_specialized.then(|| serde_json::to_string(&self.shader).ok()).flatten().unwrap_or_default(),
            stage_name: stage.to_string(),
            hash: u64::from_be_bytes(self.hash().0),
            module_hash: self.module.hash.0.to_vec(),
            module_number: self.module.number,
            entry_point: self.shader.entry_point.clone(),
            source_file: self.module.source_file.clone(),
            named_by: named_by.into_iter().map(|id| id.0).collect(),
            ..StageRecord::default()
        }
    }
}

impl Program {
    /// A compute program. One module often serves many pipelines, so the pipeline's debug name is preferred to its.
    pub fn compute(id: ObjectId, stage: &StageInfo, push_constant_bytes: u32, refusal: Option<&'static str>) -> Self {
        let stages = Vec::from_iter(stage.record(vec![id, stage.module.id]));
        let no_spirv = "its shader was made from a driver's binary or an identifier, so there is no SPIR-V";
        let has_unfollowed_descriptors = refusal.is_some() && stage.module.is_spirv;
        let refusal = refusal.or((!stage.module.is_spirv).then_some(no_spirv));
        let shader = Shader { hash: stage.hash(), module: stage.module.bytes.clone(), ..stage.shader.clone() };
        Self {
            id,
            stages,
            compute: Some(Compute { shader, push_constant_bytes, refusal, has_unfollowed_descriptors }),
            ..Self::default()
        }
    }

    /// A graphics or ray-tracing program: its own stages and those of its libraries.
    pub fn linked(id: ObjectId, own: &[StageInfo], libraries: &[Arc<Program>]) -> Self {
        let mut stages: Vec<StageRecord> = own.iter().filter_map(|stage| stage.record(vec![stage.module.id])).collect();
        stages.extend(libraries.iter().flat_map(|library| library.stages.iter().cloned()));
        for stage in &mut stages {
            stage.named_by.push(id.0);
        }
        stages.sort_by_key(|stage| TIMED_STAGES.iter().position(|&timed| timed == stage.stage()));
        Self { id, stages, ..Self::default() }
    }

    /// The program of a draw with these shader objects.
    pub fn combined(id: ObjectId, parts: Vec<Arc<Program>>) -> Self {
        let linked = Self::linked(id, &[], &parts);
        let is_edited = parts.iter().find_map(|part| part.is_edited);
        Self { is_altered: parts.iter().any(|part| part.is_altered), is_edited, parts, ..linked }
    }

    /// The same shaders under the same names.
    pub fn copy_as(&self, id: ObjectId) -> Self {
        self.with_probes(id, |_| false)
    }

    /// The same shaders under the same names, with probes in those that `has_probes` picks.
    pub fn with_probes(&self, id: ObjectId, has_probes: impl Fn(&StageRecord) -> bool) -> Self {
        let mark = |stage: &StageRecord| StageRecord { probed: has_probes(stage), ..stage.clone() };
        let stages: Vec<StageRecord> = self.stages.iter().map(mark).collect();
        let is_altered = stages.iter().any(|stage| stage.probed);
        Self { id, stages, compute: self.compute.clone(), is_altered, ..Self::default() }
    }

    /// Describes the program for the trace.
    pub fn record(&self, device: ObjectId) -> trace::Program {
        let mut record =
            trace::Program { id: self.id.0, device: device.0, stages: self.stages.clone(), ..Default::default() };
        record.is_edited = self.is_edited;
        if let Some(compute) = &self.compute {
            record.compute_shader = serde_json::to_string(&compute.shader).unwrap_or_default();
            record.push_constant_bytes = compute.push_constant_bytes;
            record.refusal = compute.refusal.map(str::to_owned);
        }
        if let Some(shared) = self.shared_row() {
            record.stages = vec![shared];
        }
        record
    }

    /// The one row of the report for all its ray generation shaders, if it has several.
    pub fn shared_row(&self) -> Option<StageRecord> {
        StageRecord::of_several_raygen(&self.stages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stage(stage: ShaderStageFlags, module_id: u64, is_spirv: bool) -> StageInfo {
        let module = Arc::new(Module { id: ObjectId(module_id), is_spirv, ..Module::default() });
        StageInfo { stage, module, shader: Shader::default(), layout: None }
    }

    #[test]
    fn a_linked_pipeline_lists_its_fragment_shader_first_and_can_name_the_shaders_of_its_libraries() {
        let library = Arc::new(Program::linked(ObjectId(10), &[stage(ShaderStageFlags::FRAGMENT, 1, true)], &[]));
        let linked = Program::linked(ObjectId(20), &[stage(ShaderStageFlags::VERTEX, 2, true)], &[library]);
        let stages: Vec<_> = linked.stages.iter().map(|stage| (stage.stage(), stage.named_by.clone())).collect();
        assert_eq!(stages, [(Stage::Fragment, vec![1, 10, 20]), (Stage::Vertex, vec![2, 20])]);
    }

    #[test]
    fn several_ray_generation_shaders_share_a_row_and_hit_shaders_have_none() {
        let [raygen, hit] =
            [ShaderStageFlags::RAYGEN_KHR, ShaderStageFlags::CLOSEST_HIT_KHR].map(|s| stage(s, 1, true));
        let one = Program::linked(ObjectId(10), &[raygen.clone(), hit], &[]);
        let two = Program::linked(ObjectId(20), &[raygen.clone(), raygen], &[]);
        assert_eq!([&one, &two].map(|program| program.shared_row().is_some()), [false, true]);
        assert_eq!([one, two].map(|program| program.record(ObjectId(0)).stages.len()), [1, 1]);
    }

    #[test]
    fn a_compute_shader_without_spirv_cannot_be_captured() {
        let is_refused = |is_spirv| {
            let program = Program::compute(ObjectId(10), &stage(ShaderStageFlags::COMPUTE, 1, is_spirv), 0, None);
            program.record(ObjectId(0)).refusal.is_some()
        };
        assert_eq!([true, false].map(is_refused), [false, true]);
    }
}
