//! Reads the modules, stages and programs out of the create infos of pipelines and shader objects.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::{ModuleHash, SpecConstant};
use shaderprof_capture::Shader;
use shaderprof_gpu::chain::find;
use shaderprof_spirv::source_file;
use vulkanalia::prelude::v1_0::*;

use super::descriptors::pipeline_layout;
use crate::arrays::{slice, text};
use crate::descriptions::PipelineInfo;
use crate::device::Device;
use crate::recording::ProfiledDevice;
use crate::session::Event;
use crate::tracking::{Module, PipelineLayout, Program, StageInfo};

pub fn new_module(device: &Device, code: &[u8], is_spirv: bool) -> Arc<Module> {
    let session = device.session;
    let mut module = Module { id: session.new_id(), hash: ModuleHash::of(code), is_spirv, ..Module::default() };
    if is_spirv {
        let bytes: Arc<[u8]> = code.into();
        module.number = session.modules.fetch_add(1, Relaxed);
        module.source_file = source_file(code);
        if session.captures() || session.settings.rewrites_shaders() || session.settings.waits_for_orders() {
            module.bytes = bytes.clone();
        }
        session.trace(|| Event::Module { id: module.id, number: module.number, hash: module.hash, bytes });
    }
    Arc::new(module)
}

/// Reads the members that a pipeline's stage and a shader object have in common.
unsafe fn shader(
    name: *const std::ffi::c_char,
    specialization: *const vk::SpecializationInfo,
    next: *const c_void,
) -> Shader {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let constants = specialization.as_ref().into_iter().flat_map(|info| {
            let data: &[u8] = slice(info.data.cast(), info.data_size);
            slice(info.map_entries, info.map_entry_count).iter().filter_map(move |entry| {
                let value = data.get(entry.offset as usize..)?.get(..entry.size)?;
                Some(SpecConstant { id: entry.constant_id, value: value.to_vec() })
            })
        });
        Shader {
            entry_point: text(name),
            specialization: constants.collect(),
            required_subgroup_size: find::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(next)
                .map(|info| info.required_subgroup_size),
            robustness: robustness(next),
            ..Shader::default()
        }
    }
}

unsafe fn robustness(next: *const c_void) -> Option<[i32; 4]> {
    // SAFETY: the hooks' contract holds.
    let info = unsafe { find::<vk::PipelineRobustnessCreateInfo>(next) }?;
    Some([
        info.storage_buffers.as_raw(),
        info.uniform_buffers.as_raw(),
        info.vertex_inputs.as_raw(),
        info.images.as_raw(),
    ])
}

unsafe fn pipeline_stage(
    device: &ProfiledDevice,
    info: &vk::PipelineShaderStageCreateInfo,
    layout: Option<Arc<PipelineLayout>>,
) -> StageInfo {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let module = device.objects.modules.get(info.module).unwrap_or_else(|| {
            let Some(inline) = find::<vk::ShaderModuleCreateInfo>(info.next) else {
                let identifier = find::<vk::PipelineShaderStageModuleIdentifierCreateInfoEXT>(info.next);
                return new_module(
                    device,
                    identifier.map_or(&[], |info| slice(info.identifier, info.identifier_size)),
                    false,
                );
            };
            let module = new_module(device, slice(inline.code.cast(), inline.code_size), true);
            if let Some(name) = find::<vk::DebugUtilsObjectNameInfoEXT>(info.next) {
                device.set_name(module.id, text(name.object_name));
            }
            module
        });
        let shader = Shader {
            varying_subgroup_size: info.flags.contains(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE),
            full_subgroups: info.flags.contains(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS),
            ..shader(info.name, info.specialization_info, info.next)
        };
        StageInfo { stage: info.stage, module, shader, layout }
    }
}

fn compute_program(device: &Device, stage: &StageInfo, uses_heaps: bool) -> Program {
    let layout = stage.layout.clone().unwrap_or_default();
    let uses_buffers = layout.sets.iter().flatten().any(|set| set.in_descriptor_buffer);
    let refusal = (uses_buffers.then_some("it uses descriptor buffers, which are not supported yet"))
        .or(uses_heaps.then_some("it uses descriptor heaps, which are not supported yet"));
    let push_constant_bytes = layout.push_constants_of(stage.stage).map_or(0, |[_, end]| end);
    Program::compute(device.session.new_id(), stage, push_constant_bytes, refusal)
}

pub unsafe fn read_pipeline(device: &ProfiledDevice, info: &impl PipelineInfo) -> (Program, Vec<StageInfo>) {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let layout = device.objects.pipeline_layouts.get(info.layout());
        let stages: Vec<StageInfo> =
            info.stages().iter().map(|info| pipeline_stage(device, info, layout.clone())).collect();
        let program = if let (Some(compute), [stage]) = (info.as_compute(), &stages[..]) {
            let mut stage = stage.clone();
            stage.shader.robustness = stage.shader.robustness.or(robustness(compute.next));
            compute_program(device, &stage, info.flags().contains(vk::PipelineCreateFlags2::DESCRIPTOR_HEAP_EXT))
        } else {
            let libraries = info.libraries().iter().filter_map(|&library| device.objects.pipelines.get(library));
            Program::linked(device.session.new_id(), &stages, &libraries.collect::<Vec<_>>())
        };
        (program, stages)
    }
}

pub unsafe fn read_shader_object(device: &Device, info: &vk::ShaderCreateInfoEXT) -> (Program, StageInfo) {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let shader = Shader {
            varying_subgroup_size: info.flags.contains(vk::ShaderCreateFlagsEXT::ALLOW_VARYING_SUBGROUP_SIZE),
            full_subgroups: info.flags.contains(vk::ShaderCreateFlagsEXT::REQUIRE_FULL_SUBGROUPS),
            ..shader(info.name, info.specialization_info, info.next)
        };
        let module =
            new_module(device, slice(info.code.cast(), info.code_size), info.code_type == vk::ShaderCodeTypeEXT::SPIRV);
        let uses_heaps = info.flags.contains(vk::ShaderCreateFlagsEXT::DESCRIPTOR_HEAP);
        let ranges = slice(info.push_constant_ranges, info.push_constant_range_count);
        let layout = || Arc::new(pipeline_layout(device, slice(info.set_layouts, info.set_layout_count), ranges));
        let stage = StageInfo { stage: info.stage, module, shader, layout: (!uses_heaps).then(layout) };
        let program = if info.stage == vk::ShaderStageFlags::COMPUTE {
            compute_program(device, &stage, uses_heaps)
        } else {
            Program::linked(device.session.new_id(), std::slice::from_ref(&stage), &[])
        };
        (program, stage)
    }
}
