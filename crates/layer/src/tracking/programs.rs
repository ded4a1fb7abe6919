//! Modules, and the pipelines and shader objects that are made of them.

use std::sync::Arc;

use shaderprof_base::{ModuleHash, ObjectId, ShaderHash, Stage};
use shaderprof_capture::Shader;
use shaderprof_trace::{self as trace, StageRecord};
use vulkanalia::vk::ShaderStageFlags;

use super::SetLayout;
use crate::probing::{Subject, Twin};

pub const STAGES: [(ShaderStageFlags, Stage); 14] = [
    (ShaderStageFlags::COMPUTE, Stage::Compute),
    (ShaderStageFlags::VERTEX, Stage::Vertex),
    (ShaderStageFlags::TESSELLATION_CONTROL, Stage::TessellationControl),
    (ShaderStageFlags::TESSELLATION_EVALUATION, Stage::TessellationEvaluation),
    (ShaderStageFlags::GEOMETRY, Stage::Geometry),
    (ShaderStageFlags::FRAGMENT, Stage::Fragment),
    (ShaderStageFlags::TASK_EXT, Stage::Task),
    (ShaderStageFlags::MESH_EXT, Stage::Mesh),
    (ShaderStageFlags::RAYGEN_KHR, Stage::RayGeneration),
    (ShaderStageFlags::INTERSECTION_KHR, Stage::Intersection),
    (ShaderStageFlags::ANY_HIT_KHR, Stage::AnyHit),
    (ShaderStageFlags::CLOSEST_HIT_KHR, Stage::ClosestHit),
    (ShaderStageFlags::MISS_KHR, Stage::Miss),
    (ShaderStageFlags::CALLABLE_KHR, Stage::Callable),
];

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
    /// Kept only for capturing and probing.
    pub bytes: Arc<[u8]>,
    /// False if the program gave a driver's binary or an identifier.
    pub is_spirv: bool,
}

#[derive(Debug, Default)]
pub struct PipelineLayout {
    pub sets: Vec<Option<Arc<SetLayout>>>,
    /// The end of the compute stage's range.
    pub push_constant_bytes: u32,
}

/// One stage as the program gave it.
#[derive(Clone)]
pub struct StageInfo {
    pub stage: ShaderStageFlags,
    pub module: Arc<Module>,
    /// Without a name, a hash or the module.
    pub shader: Shader,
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

/// A pipeline, a pipeline library or a shader object.
pub struct Program {
    pub id: ObjectId,
    pub stages: Vec<StageRecord>,
    pub compute: Option<Compute>,
    /// Another object, with probes in, that can be bound in its place.
    pub twin: Option<Twin>,
    /// In a twin: its shaders that have probes.
    pub probed: Vec<Arc<Subject>>,
}

impl StageInfo {
    fn hash(&self) -> ShaderHash {
        ShaderHash::of(self.module.hash, &self.shader.entry_point, &self.shader.specialization)
    }

    /// `None` for a stage that is newer than this layer.
    pub fn known_stage(&self) -> Option<Stage> {
        STAGES.iter().find(|(flag, _)| *flag == self.stage).map(|&(_, stage)| stage)
    }

    fn record(&self, named_by: Vec<ObjectId>) -> Option<StageRecord> {
        Some(self.record_as(self.known_stage().filter(|stage| TIMED_STAGES.contains(stage))?, named_by))
    }

    pub fn record_as(&self, stage: Stage, named_by: Vec<ObjectId>) -> StageRecord {
        StageRecord {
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
    /// One module often serves many compute pipelines, so the pipeline's name comes first.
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
            twin: None,
            probed: Vec::new(),
        }
    }

    /// A graphics or ray-tracing program: its own stages and those of its libraries.
    pub fn linked(id: ObjectId, own: &[StageInfo], libraries: &[Arc<Program>]) -> Self {
        let mut stages: Vec<StageRecord> = own.iter().filter_map(|stage| stage.record(vec![stage.module.id])).collect();
        stages.extend(libraries.iter().flat_map(|library| library.stages.iter().cloned()));
        stages.iter_mut().for_each(|stage| stage.named_by.push(id.0));
        stages.sort_by_key(|stage| TIMED_STAGES.iter().position(|&timed| timed == stage.stage()));
        let probed = libraries.iter().flat_map(|library| library.probed.iter().cloned()).collect();
        Self { id, stages, compute: None, twin: None, probed }
    }

    /// The same shaders under the same names, with probes in some.
    pub fn with_probes(&self, id: ObjectId, probed: Vec<Arc<Subject>>) -> Self {
        // A launch's time includes that of the shaders that it calls.
        let has_probes = |stage: &StageRecord| {
            probed.iter().any(|subject| subject.is(stage) || stage.stage() == Stage::RayGeneration)
        };
        let stages =
            self.stages.iter().map(|stage| StageRecord { probed: has_probes(stage), ..stage.clone() }).collect();
        Self { id, stages, compute: self.compute.clone(), twin: None, probed }
    }

    pub fn record(&self, device: ObjectId) -> trace::Program {
        let mut record =
            trace::Program { id: self.id.0, device: device.0, stages: self.stages.clone(), ..Default::default() };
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

    /// What stands for several ray generation shaders. The binding table, in the GPU's memory, picks among them.
    pub fn shared_row(&self) -> Option<StageRecord> {
        StageRecord::of_several_raygen(&self.stages)
    }
}
