//! Reads what the driver says of a compiled pipeline, through `VK_KHR_pipeline_executable_properties`.

use shaderprof_analysis::{Compiled, Statistic};
use shaderprof_base::Stage;
use vulkanalia::prelude::v1_1::*;

use crate::{Device, stage_flag};

fn checked(result: vk::Result) -> VkResult<()> {
    if result.as_raw() < 0 { Err(result.into()) } else { Ok(()) }
}

/// Asks for a list's length and then for the list. The bindings' own wrappers hand the driver
/// uninitialised structures, whose `pNext` it may follow.
fn enumerate<T: Clone + Default>(query: impl Fn(*mut u32, *mut T) -> vk::Result) -> VkResult<Vec<T>> {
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

/// Each piece of machine code that holds the `stage`.
///
/// # Safety
/// The pipeline is the device's, and was created to capture its statistics, and `with_assembly` its internal
/// representations too.
pub unsafe fn read_compiled(
    gpu: &Device,
    pipeline: vk::Pipeline,
    stage: Stage,
    with_assembly: bool,
) -> VkResult<Vec<Compiled>> {
    let (device, commands) = (gpu.handle(), gpu.commands());
    let info = vk::PipelineInfoKHR::builder().pipeline(pipeline).build();
    // SAFETY: such a pipeline needs the feature, so the command is loaded. `enumerate` passes either no list or one with
    // room for `count` initialised structures.
    let executables = enumerate(|count, list| unsafe {
        (commands.get_pipeline_executable_properties_khr)(device, &info, count, list)
    })?;
    // A driver that joins all ray-tracing stages in one piece of code may call that a compute shader.
    let holds_stage = |executable: &vk::PipelineExecutablePropertiesKHR| {
        executable.stages.contains(stage_flag(stage)) || stage.is_ray_tracing()
    };
    let describe = |(executable, index): (&vk::PipelineExecutablePropertiesKHR, u32)| {
        let info = vk::PipelineExecutableInfoKHR::builder().pipeline(pipeline).executable_index(index).build();
        let (name, statistics) = (executable.name.to_string(), statistics(gpu, &info)?);
        let assembly = if with_assembly { assembly(gpu, &info)? } else { None };
        Ok(Compiled { assembly, ..Compiled::new(stage, name, executable.subgroup_size, statistics) })
    };
    executables.iter().zip(0..).filter(|(executable, _)| holds_stage(executable)).map(describe).collect()
}

fn statistics(gpu: &Device, info: &vk::PipelineExecutableInfoKHR) -> VkResult<Vec<Statistic>> {
    type Format = vk::PipelineExecutableStatisticFormatKHR;
    let (device, query) = (gpu.handle(), gpu.commands().get_pipeline_executable_statistics_khr);
    // SAFETY: as in `read_compiled`. The index is one that the driver returned.
    let reported = enumerate(|count, list| unsafe { query(device, info, count, list) })?;
    let convert = |statistic: &vk::PipelineExecutableStatisticKHR| Statistic {
        name: statistic.name.to_string(),
        // SAFETY: the format says which member of the union is set.
        value: unsafe {
            match statistic.format {
                Format::BOOL32 => statistic.value.b32.into(),
                Format::INT64 => statistic.value.i64 as f64,
                Format::UINT64 => unsigned_value(&statistic.name.to_string(), statistic.value.u64),
                _ => statistic.value.f64,
            }
        },
    };
    Ok(reported.iter().map(convert).collect())
}

/// The last text that the driver offers, since drivers list theirs in the order of the compiler's steps.
fn assembly(gpu: &Device, info: &vk::PipelineExecutableInfoKHR) -> VkResult<Option<String>> {
    let (device, commands) = (gpu.handle(), gpu.commands());
    // SAFETY: as in `statistics`. Each structure has either no data, or `data_size` bytes that outlive the call.
    let query = |count, list| unsafe {
        (commands.get_pipeline_executable_internal_representations_khr)(device, info, count, list)
    };
    let mut forms = enumerate(query)?;
    let Some(last) = forms.iter_mut().rfind(|form| form.is_text != 0 && form.data_size > 0) else { return Ok(None) };
    let mut text = vec![0u8; last.data_size];
    last.data = text.as_mut_ptr().cast();
    let mut count = forms.len() as u32;
    checked(query(&raw mut count, forms.as_mut_ptr()))?;
    Ok(Some(String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()))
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
