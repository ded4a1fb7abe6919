//! Hands shaders to the driver, and creates the compute pipeline of a replay.

use std::ffi::CString;
use std::sync::Arc;

use shaderprof_base::Stage;
use shaderprof_capture::{Dispatch, Shader};
use shaderprof_gpu::{Device, Owned, stage_flag};
use shaderprof_spirv::Module;
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::PipelineShaderStageCreateFlags as StageFlags;

use crate::Result;
use crate::activity::{self, Step};
use crate::requirements::{Requirements, STATISTICS};

/// One stage's create info, with all that it points to. That lies on the heap, so the value may move.
pub(crate) struct StageSetup {
    pub info: vk::PipelineShaderStageCreateInfo,
    _module: Owned<vk::ShaderModule>,
    _name: CString,
    _constants: (Vec<u8>, Vec<vk::SpecializationMapEntry>, Box<vk::SpecializationInfo>),
    _subgroup_size: Option<Box<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>>,
    _robustness: Option<Box<vk::PipelineRobustnessCreateInfo>>,
}

impl StageSetup {
    /// Gives `module` the entry point, specialization and settings of `shader`.
    pub fn new(
        device: &Arc<Device>,
        stage: Stage,
        shader: &Shader,
        module: &Module,
        requirements: &Requirements,
    ) -> Result<Self> {
        let has = |feature: &str| requirements.features.contains(feature);
        let (mut data, mut entries) = (Vec::new(), Vec::new());
        for constant in &shader.specialization {
            let (offset, size) = (data.len() as u32, constant.value.len());
            entries.push(vk::SpecializationMapEntry { constant_id: constant.id, offset, size });
            data.extend(&constant.value);
        }
        let specialization = Box::new(vk::SpecializationInfo::builder().map_entries(&entries).data(&data).build());

        let words = module.to_words();
        let code =
            vk::ShaderModuleCreateInfo { code_size: words.len() * 4, code: words.as_ptr(), ..Default::default() };
        // SAFETY: `code` points to `words`, which outlives the call, and the device has the features and extensions
        // that the module was found to need.
        let compiled = unsafe { Owned::new(device, device.create_shader_module(&code, None)?) };
        let name = CString::new(shader.entry_point.as_str()).unwrap_or_default();
        let mut flags = StageFlags::empty();
        let may_vary =
            shader.varying_subgroup_size && has("subgroupSizeControl") && requirements.subgroup_size.is_none();
        flags.set(StageFlags::ALLOW_VARYING_SUBGROUP_SIZE, may_vary);
        flags.set(StageFlags::REQUIRE_FULL_SUBGROUPS, has("computeFullSubgroups"));
        let mut info = vk::PipelineShaderStageCreateInfo::builder()
            .flags(flags)
            .stage(stage_flag(stage))
            .module(*compiled)
            .name(name.as_bytes_with_nul())
            .specialization_info(&*specialization);
        let mut size = requirements.subgroup_size.map(|required_subgroup_size| {
            Box::new(vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo {
                required_subgroup_size,
                ..Default::default()
            })
        });
        if let Some(size) = &mut size {
            info = info.push_next(&mut **size);
        }
        let mut robustness =
            shader.robustness.filter(|_| has("pipelineRobustness")).map(|[storage, uniform, _, images]| {
                let behaviour = vk::PipelineRobustnessCreateInfo::builder()
                    .storage_buffers(vk::PipelineRobustnessBufferBehavior::from_raw(storage))
                    .uniform_buffers(vk::PipelineRobustnessBufferBehavior::from_raw(uniform))
                    .images(vk::PipelineRobustnessImageBehavior::from_raw(images));
                Box::new(behaviour.build())
            });
        if let Some(robustness) = &mut robustness {
            info = info.push_next(&mut **robustness);
        }
        Ok(Self {
            info: info.build(),
            _module: compiled,
            _name: name,
            _constants: (data, entries, specialization),
            _subgroup_size: size,
            _robustness: robustness,
        })
    }
}

/// `layout` must have every binding that the stage uses.
pub(crate) fn compute(
    device: &Arc<Device>,
    stage: &StageSetup,
    layout: vk::PipelineLayout,
    flags: vk::PipelineCreateFlags,
) -> Result<Owned<vk::Pipeline>> {
    let info = vk::ComputePipelineCreateInfo::builder().flags(flags).stage(stage.info).layout(layout);
    // SAFETY: the layout was made from the shader, or `Dispatch::check` or `fit::check` found that it fits. The setup
    // owns all that `info` points to.
    unsafe {
        let (pipelines, _) = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None)?;
        Ok(Owned::new(device, *pipelines.first().ok_or(vk::ErrorCode::UNKNOWN)?))
    }
}

/// Compiles modules in place of a dispatch's shader. It can be sent to another thread.
#[derive(Clone, Copy)]
pub(crate) struct PipelineMaker<'a> {
    pub device: &'a Arc<Device>,
    pub dispatch: &'a Dispatch,
    pub layout: vk::PipelineLayout,
    pub requirements: &'a Requirements,
}

impl PipelineMaker<'_> {
    /// `in_slices` says that the pipeline will run on parts of the grid. The caller reports the step.
    pub fn create(self, module: &Module, in_slices: bool) -> Result<Owned<vk::Pipeline>> {
        let Self { device, dispatch, layout, requirements } = self;
        let mut flags = vk::PipelineCreateFlags::empty();
        flags.set(vk::PipelineCreateFlags::DISPATCH_BASE, in_slices || dispatch.grid.base != [0; 3]);
        flags.set(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR, requirements.features.contains(STATISTICS));
        compute(
            device,
            &StageSetup::new(device, Stage::Compute, &dispatch.shader, module, requirements)?,
            layout,
            flags,
        )
    }

    /// Compiles a module for the whole grid, as a step of its own.
    pub fn compile(self, module: &Module) -> Result<Owned<vk::Pipeline>> {
        let _step = activity::step(Step::Compiling);
        self.create(module, false)
    }
}
