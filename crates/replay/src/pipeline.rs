//! Creates the compute pipeline of a replay, and reads the driver's statistics of it.

use std::ffi::CString;

use shaderprof_capture::Dispatch;
use shaderprof_gpu::Owned;
use shaderprof_spirv::Module;
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::PipelineShaderStageCreateFlags as StageFlags;

use crate::activity::{self, Step};
use crate::requirements::Requirements;
use crate::{Context, Result};

/// One of the driver's figures for the compiled shader, such as its registers or spills.
#[derive(Clone, Debug)]
pub struct Statistic {
    pub name: String,
    pub value: f64,
}

/// Compiles `module` with the entry point, specialization and pipeline settings of the dispatch's shader.
pub(crate) fn create(
    context: &Context,
    dispatch: &Dispatch,
    module: &Module,
    layout: vk::PipelineLayout,
    requirements: &Requirements,
) -> Result<Owned<vk::Pipeline>> {
    let _step = activity::step(Step::Compiling);
    let (shader, device) = (&dispatch.shader, context.device());
    let has = |feature: &str| requirements.features.contains(feature);
    let (mut data, mut entries) = (Vec::new(), Vec::new());
    for constant in &shader.specialization {
        let offset = data.len();
        entries.push(vk::SpecializationMapEntry {
            constant_id: constant.id,
            offset: offset as u32,
            size: constant.value.len(),
        });
        data.extend(&constant.value);
    }
    let specialization = vk::SpecializationInfo::builder().map_entries(&entries).data(&data);

    let words = module.to_words();
    let code = vk::ShaderModuleCreateInfo { code_size: words.len() * 4, code: words.as_ptr(), ..Default::default() };
    // SAFETY: `code` points to `words`, which outlives the call, and the context has the features and extensions that
    // `Requirements::of` found the module to need.
    let compiled = unsafe { Owned::new(device, device.create_shader_module(&code, None)?) };
    let name = CString::new(shader.entry_point.as_str()).unwrap_or_default();
    let mut flags = StageFlags::empty();
    let may_vary = shader.varying_subgroup_size && has("subgroupSizeControl") && requirements.subgroup_size.is_none();
    flags.set(StageFlags::ALLOW_VARYING_SUBGROUP_SIZE, may_vary);
    flags.set(StageFlags::REQUIRE_FULL_SUBGROUPS, has("computeFullSubgroups"));
    let mut stage = vk::PipelineShaderStageCreateInfo::builder()
        .flags(flags)
        .stage(vk::ShaderStageFlags::COMPUTE)
        .module(*compiled)
        .name(name.as_bytes_with_nul())
        .specialization_info(&specialization);
    let mut size = requirements
        .subgroup_size
        .map(|size| vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::builder().required_subgroup_size(size));
    if let Some(size) = &mut size {
        stage = stage.push_next(size);
    }
    let mut robustness =
        shader.robustness.filter(|_| has("pipelineRobustness")).map(|[storage, uniform, _, images]| {
            vk::PipelineRobustnessCreateInfo::builder()
                .storage_buffers(vk::PipelineRobustnessBufferBehavior::from_raw(storage))
                .uniform_buffers(vk::PipelineRobustnessBufferBehavior::from_raw(uniform))
                .images(vk::PipelineRobustnessImageBehavior::from_raw(images))
        });
    if let Some(robustness) = &mut robustness {
        stage = stage.push_next(robustness);
    }

    let mut flags = vk::PipelineCreateFlags::empty();
    flags.set(vk::PipelineCreateFlags::DISPATCH_BASE, dispatch.grid.base != [0; 3]);
    flags.set(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR, has("pipelineExecutableInfo"));
    let info = vk::ComputePipelineCreateInfo::builder().flags(flags).stage(stage).layout(layout);
    // SAFETY: `Dispatch::check`, or for a variant `fit::check`, found that the layout has every binding that the entry
    // point uses. All that `info` points to outlives the call.
    unsafe {
        let (pipelines, _) = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None)?;
        Ok(Owned::new(device, *pipelines.first().ok_or(vk::ErrorCode::UNKNOWN)?))
    }
}

/// Asks for a list's length and then for the list. The bindings' own wrappers hand the driver
/// uninitialised structures, whose `pNext` it may follow.
fn enumerate<T: Clone + Default>(query: impl Fn(*mut u32, *mut T) -> vk::Result) -> Result<Vec<T>> {
    let checked = |result: vk::Result| if result.as_raw() < 0 { Err(vk::ErrorCode::from(result)) } else { Ok(()) };
    let mut count = 0;
    checked(query(&mut count, std::ptr::null_mut()))?;
    let mut list = vec![T::default(); count as usize];
    checked(query(&mut count, list.as_mut_ptr()))?;
    list.truncate(count as usize);
    Ok(list)
}

/// NVIDIA's driver gives 2^36 as the local memory size of even a trivial shader, so only the low word is kept.
fn unsigned_value(name: &str, value: u64) -> f64 {
    if name == "Local Memory Size" { f64::from(value as u32) } else { value as f64 }
}

/// The driver's statistics of a pipeline, which must have been created with `pipelineExecutableInfo` enabled.
pub(crate) fn statistics(context: &Context, pipeline: vk::Pipeline) -> Result<Vec<Statistic>> {
    type Format = vk::PipelineExecutableStatisticFormatKHR;
    let _step = activity::step(Step::Compiling);
    let (device, commands) = (context.device().handle(), context.device().commands());
    let info = vk::PipelineInfoKHR::builder().pipeline(pipeline).build();
    // SAFETY: the caller has checked that the feature is enabled, so the command is loaded. `enumerate` passes either
    // no list or one with room for `count` initialised structures.
    let executables = enumerate(|count, list| unsafe {
        (commands.get_pipeline_executable_properties_khr)(device, &info, count, list)
    })?;
    let mut statistics = Vec::new();
    for (executable, index) in executables.iter().zip(0..) {
        let info = vk::PipelineExecutableInfoKHR::builder().pipeline(pipeline).executable_index(index).build();
        // SAFETY: as for the call above. The index is one that it returned, and `create` asks for statistics to be
        // captured whenever the feature is enabled.
        let reported = enumerate(|count, list| unsafe {
            (commands.get_pipeline_executable_statistics_khr)(device, &info, count, list)
        })?;
        let prefix = if executables.len() > 1 { format!("{}: ", executable.name) } else { String::new() };
        statistics.extend(reported.iter().map(|statistic| Statistic {
            name: format!("{prefix}{}", statistic.name),
            // SAFETY: the format says which member of the union is set.
            value: unsafe {
                match statistic.format {
                    Format::BOOL32 => statistic.value.b32.into(),
                    Format::INT64 => statistic.value.i64 as f64,
                    Format::UINT64 => unsigned_value(&statistic.name.to_string(), statistic.value.u64),
                    _ => statistic.value.f64,
                }
            },
        }));
    }
    Ok(statistics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_memory_size_loses_its_high_word() {
        assert_eq!(unsigned_value("Local Memory Size", 1 << 36 | 4096), 4096.0);
        assert_eq!(unsigned_value("Cycles", 1 << 36), 68_719_476_736.0);
    }
}
