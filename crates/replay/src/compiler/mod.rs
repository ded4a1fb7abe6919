//! Compiles a shader of any stage without running it, to see what the driver makes of it.

mod graphics;
mod layout;

use shaderprof_analysis::Compiled;
use shaderprof_base::{Stage, volume};
use shaderprof_capture::{Origin, Shader, ShaderCode};
use shaderprof_gpu::features::Names;
use shaderprof_gpu::{Owned, read_compiled};
use shaderprof_spirv::{EntryPoint, Module};
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::KhrRayTracingPipelineExtensionDeviceCommands;

use crate::activity::{self, Step};
use crate::pipeline::{self, StageSetup};
use crate::requirements::{Requirements, STATISTICS};
use crate::{Adapter, Context, Error, Result};

/// One stage of the pipeline that is compiled.
struct Part {
    stage: Stage,
    shader: Shader,
    /// The module as the driver gets it.
    module: Module,
    /// The same with its specialization filled in, to read sizes from.
    specialized: Module,
    entry: EntryPoint,
}

impl Part {
    fn new(stage: Stage, shader: &Shader, mut module: Module) -> Result<Self> {
        module.strip_non_semantic();
        let specialized = module.specialized(|id| shader.constant(id));
        let entry = specialized.entry_point(stage, &shader.entry_point)?;
        Ok(Self { stage, shader: shader.clone(), module, specialized, entry })
    }

    fn of(code: &ShaderCode) -> Result<Self> {
        Self::new(code.stage, &code.shader, Module::parse(&code.shader.module)?)
    }

    fn stand_in(stage: Stage, module: Module) -> Result<Self> {
        Self::new(stage, &Shader { entry_point: "main".into(), ..Shader::default() }, module)
    }

    /// The stages that make a whole pipeline with this one, and use all of its inputs and outputs.
    fn neighbours(&self) -> Result<Vec<Self>> {
        let before =
            || Self::stand_in(Stage::Vertex, Module::writing(&self.specialized.inputs(&self.entry, self.stage)));
        let after =
            || Self::stand_in(Stage::Fragment, Module::reading(&self.specialized.outputs(&self.entry, self.stage)));
        match self.stage {
            Stage::Compute | Stage::RayGeneration => Ok(Vec::new()),
            Stage::Vertex | Stage::Mesh => Ok(vec![after()?]),
            Stage::Geometry => Ok(vec![before()?, after()?]),
            Stage::Fragment => Ok(vec![before()?]),
            stage if stage.is_called_by_rays() => Err(Error::Misfit(format!(
                "a {stage} shader is compiled only as a part of what calls it; give a ray generation shader"
            ))),
            stage => Err(Error::Misfit(format!(
                "a {stage} shader is compiled only with the rest of its pipeline; record the program, and give the trace"
            ))),
        }
    }
}

impl Adapter {
    /// Whether the driver says what it compiles.
    pub fn has_statistics(&self) -> bool {
        self.can_replay() && self.features.contains(STATISTICS)
    }

    /// Gives each piece of machine code that holds the shader, which is usually one.
    pub fn compile(&self, code: &ShaderCode, with_assembly: bool) -> Result<Vec<Compiled>> {
        let own = Part::of(code)?;
        self.check_shared_memory(own.specialized.shared_bytes(&own.entry))?;
        let starts_draw = |code: &ShaderCode| matches!(code.stage, Stage::Vertex | Stage::Mesh);
        let others = match &code.others {
            Some(others) if starts_draw(code) || others.iter().any(starts_draw) => {
                others.iter().map(Part::of).collect::<Result<_>>()?
            }
            _ => own.neighbours()?,
        };
        let invocations = own.specialized.local_size(&own.entry, |_| None).map(volume);
        let parts: Vec<Part> = [own].into_iter().chain(others).collect();
        let mut pieces = self.compile_pipeline(&parts, &code.origin, with_assembly)?;
        if let Some(simd) = self.simd {
            let empty = [Part::stand_in(Stage::Compute, Module::doing_nothing("main", [1; 3]))?];
            let most = self
                .compile_pipeline(&empty, &Origin::default(), false)?
                .first()
                .and_then(|empty| empty.subgroups_per_simd);
            for piece in &mut pieces {
                piece.occupancy = most.and_then(|most| simd.explain(piece, most, invocations));
            }
        }
        Ok(pieces)
    }

    /// Describes the first of the `parts`.
    fn compile_pipeline(&self, parts: &[Part], origin: &Origin, with_assembly: bool) -> Result<Vec<Compiled>> {
        let require = |part: &Part| Requirements::to_compile(self, part.stage, &part.shader, origin, &part.module);
        let requirements: Vec<Requirements> = parts.iter().map(require).collect::<Result<_>>()?;
        let features: Names = requirements.iter().flat_map(|needs| needs.features.clone()).collect();
        let extensions: Names = requirements.iter().flat_map(|needs| needs.extensions.clone()).collect();
        let _step = activity::step(Step::Preparing);
        let context = Context::open(self, &features, &extensions, None)?;
        let layout = layout::reflected(&context, parts)?;

        let _step = activity::step(Step::Compiling);
        let set_up = |(part, needs): (&Part, _)| {
            StageSetup::new(context.device(), part.stage, &part.shader, &part.module, needs)
        };
        let setups: Vec<StageSetup> = parts.iter().zip(&requirements).map(set_up).collect::<Result<_>>()?;
        let stages: Vec<_> = setups.iter().map(|setup| setup.info).collect();
        let mut flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
        flags.set(vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR, with_assembly);
        let stage = parts.first().map(|part| part.stage).unwrap_or_default();
        let pipeline = match (stage, &setups[..]) {
            (Stage::Compute, [setup]) => pipeline::compute(context.device(), setup, *layout.handle, flags)?,
            (Stage::RayGeneration, _) => ray_pipeline(&context, &stages, *layout.handle, flags)?,
            _ => graphics::pipeline(&context, parts, &stages, *layout.handle, flags)?,
        };
        let _step = activity::step(Step::Compiling);
        // SAFETY: the pipeline was just created with those flags.
        Ok(unsafe { read_compiled(context.device(), *pipeline, stage, with_assembly) }?)
    }
}

/// A pipeline whose only group is the first of the `stages`.
fn ray_pipeline(
    context: &Context,
    stages: &[vk::PipelineShaderStageCreateInfo],
    layout: vk::PipelineLayout,
    flags: vk::PipelineCreateFlags,
) -> Result<Owned<vk::Pipeline>> {
    let groups = [vk::RayTracingShaderGroupCreateInfoKHR::builder()
        .type_(vk::RayTracingShaderGroupTypeKHR::GENERAL)
        .closest_hit_shader(vk::SHADER_UNUSED_KHR)
        .any_hit_shader(vk::SHADER_UNUSED_KHR)
        .intersection_shader(vk::SHADER_UNUSED_KHR)];
    let info =
        vk::RayTracingPipelineCreateInfoKHR::builder().flags(flags).stages(stages).groups(&groups).layout(layout);
    let (infos, device) = ([info.max_pipeline_ray_recursion_depth(1)], context.device());
    // SAFETY: the device has the feature, the layout has all that the shader uses, and the stages' setups are alive.
    unsafe {
        let (pipelines, _) = device.create_ray_tracing_pipelines_khr(Handle::null(), Handle::null(), &infos, None)?;
        Ok(Owned::new(device, *pipelines.first().ok_or(vk::ErrorCode::UNKNOWN)?))
    }
}
