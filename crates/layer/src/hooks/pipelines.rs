//! Modules, pipelines and shader objects.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_capture::{ModuleHash, Shader, SpecConstant};
use shaderprof_gpu::chain::find;
use shaderprof_spirv::source_file;
use vulkanalia::prelude::v1_0::*;

use super::descriptors::pipeline_layout;
use super::lookup::{before, with_device};
use super::{Allocator, slice, text};
use crate::device::Device;
use crate::session::guard;
use crate::timing::Event;
use crate::tracking::{HandleMap, Module, PipelineLayout, Program, StageInfo};

hooks! {
    #[Always vkCreateShaderModule PFN_vkCreateShaderModule]
    fn create_module(
        handle: vk::Device,
        info: *const vk::ShaderModuleCreateInfo,
        allocator: Allocator,
        module: *mut vk::ShaderModule,
    ) -> vk::Result {
        with_device(handle, |device| {
            let call = || (device.next().create_shader_module)(handle, info, allocator, module);
            let result = device.session.cpu_slice("vkCreateShaderModule", call);
            if result == vk::Result::SUCCESS {
                guard(|| {
                    device
                        .objects
                        .modules
                        .insert(*module, new_module(device, slice((*info).code.cast(), (*info).code_size), true))
                });
            }
            result
        })
    }

    #[Always vkDestroyShaderModule PFN_vkDestroyShaderModule]
    fn destroy_module(handle: vk::Device, module: vk::ShaderModule, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.modules.remove(module),
            |next| (next.destroy_shader_module)(handle, module, allocator),
        );
    }

    #[Always vkCreateComputePipelines PFN_vkCreateComputePipelines]
    fn create_compute_pipelines(
        handle: vk::Device,
        cache: vk::PipelineCache,
        count: u32,
        infos: *const vk::ComputePipelineCreateInfo,
        allocator: Allocator,
        pipelines: *mut vk::Pipeline,
    ) -> vk::Result {
        with_device(handle, |device| {
            let call = || (device.next().create_compute_pipelines)(handle, cache, count, infos, allocator, pipelines);
            let result = device.session.cpu_slice("vkCreateComputePipelines", call);
            track(device, &device.objects.pipelines, slice(pipelines, count), slice(infos, count), |info| {
                compute(device, info)
            });
            result
        })
    }

    #[Always vkCreateGraphicsPipelines PFN_vkCreateGraphicsPipelines]
    fn create_graphics_pipelines(
        handle: vk::Device,
        cache: vk::PipelineCache,
        count: u32,
        infos: *const vk::GraphicsPipelineCreateInfo,
        allocator: Allocator,
        pipelines: *mut vk::Pipeline,
    ) -> vk::Result {
        with_device(handle, |device| {
            let call = || (device.next().create_graphics_pipelines)(handle, cache, count, infos, allocator, pipelines);
            let result = device.session.cpu_slice("vkCreateGraphicsPipelines", call);
            track(device, &device.objects.pipelines, slice(pipelines, count), slice(infos, count), |info| {
                graphics(device, info)
            });
            result
        })
    }

    #[Always vkCreateRayTracingPipelinesKHR PFN_vkCreateRayTracingPipelinesKHR]
    fn create_ray_pipelines(
        handle: vk::Device,
        operation: vk::DeferredOperationKHR,
        cache: vk::PipelineCache,
        count: u32,
        infos: *const vk::RayTracingPipelineCreateInfoKHR,
        allocator: Allocator,
        pipelines: *mut vk::Pipeline,
    ) -> vk::Result {
        with_device(handle, |device| {
            // Any driver may decline to defer. Doing so here gives us the handles now.
            let now = vk::DeferredOperationKHR::null();
            let call = || {
                (device.next().create_ray_tracing_pipelines_khr)(handle, now, cache, count, infos, allocator, pipelines)
            };
            let result = device.session.cpu_slice("vkCreateRayTracingPipelinesKHR", call);
            track(device, &device.objects.pipelines, slice(pipelines, count), slice(infos, count), |info| {
                linked(device, slice(info.stages, info.stage_count), info.library_info.as_ref())
            });
            if result == vk::Result::SUCCESS && !operation.is_null() {
                vk::Result::OPERATION_NOT_DEFERRED_KHR
            } else {
                result
            }
        })
    }

    #[Always vkCreateRayTracingPipelinesNV PFN_vkCreateRayTracingPipelinesNV]
    fn create_ray_pipelines_nv(
        handle: vk::Device,
        cache: vk::PipelineCache,
        count: u32,
        infos: *const vk::RayTracingPipelineCreateInfoNV,
        allocator: Allocator,
        pipelines: *mut vk::Pipeline,
    ) -> vk::Result {
        with_device(handle, |device| {
            let call =
                || (device.next().create_ray_tracing_pipelines_nv)(handle, cache, count, infos, allocator, pipelines);
            let result = device.session.cpu_slice("vkCreateRayTracingPipelinesNV", call);
            track(device, &device.objects.pipelines, slice(pipelines, count), slice(infos, count), |info| {
                linked(device, slice(info.stages, info.stage_count), None)
            });
            result
        })
    }

    #[Always vkDestroyPipeline PFN_vkDestroyPipeline]
    fn destroy_pipeline(handle: vk::Device, pipeline: vk::Pipeline, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.pipelines.remove(pipeline),
            |next| (next.destroy_pipeline)(handle, pipeline, allocator),
        );
    }

    #[Always vkCreateShadersEXT PFN_vkCreateShadersEXT]
    fn create_shaders(
        handle: vk::Device,
        count: u32,
        infos: *const vk::ShaderCreateInfoEXT,
        allocator: Allocator,
        shaders: *mut vk::ShaderEXT,
    ) -> vk::Result {
        with_device(handle, |device| {
            let call = || (device.next().create_shaders_ext)(handle, count, infos, allocator, shaders);
            let result = device.session.cpu_slice("vkCreateShadersEXT", call);
            track(device, &device.objects.shaders, slice(shaders, count), slice(infos, count), |info| {
                shader_object(device, info)
            });
            result
        })
    }

    #[Always vkDestroyShaderEXT PFN_vkDestroyShaderEXT]
    fn destroy_shader(handle: vk::Device, shader: vk::ShaderEXT, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.shaders.remove(shader),
            |next| (next.destroy_shader_ext)(handle, shader, allocator),
        );
    }
}

/// A call that makes several objects can fail for some, which are then null.
fn track<H: Handle, I>(
    device: &Device,
    map: &HandleMap<H, Arc<Program>>,
    handles: &[H],
    infos: &[I],
    describe: impl Fn(&I) -> Program,
) {
    guard(|| {
        for (&handle, info) in handles.iter().zip(infos).filter(|(handle, _)| !handle.is_null()) {
            let program = describe(info);
            device.session.trace(|| Event::Program(program.record(device.id)));
            map.insert(handle, Arc::new(program));
        }
    });
}

fn new_module(device: &Device, code: &[u8], is_spirv: bool) -> Arc<Module> {
    let session = device.session;
    let mut module = Module { id: session.new_id(), hash: ModuleHash::of(code), is_spirv, ..Module::default() };
    if is_spirv {
        let bytes: Arc<[u8]> = code.into();
        module.number = session.modules.fetch_add(1, Relaxed);
        module.source_file = source_file(code);
        if session.capturer.is_some() {
            module.bytes = bytes.clone();
        }
        session.trace(|| Event::Module { number: module.number, hash: module.hash, bytes });
    }
    Arc::new(module)
}

/// What pipelines and shader objects describe alike.
unsafe fn shader(
    name: *const std::ffi::c_char,
    specialization: *const vk::SpecializationInfo,
    next: *const c_void,
) -> Shader {
    // SAFETY: valid usage.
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
    // SAFETY: valid usage.
    let info = unsafe { find::<vk::PipelineRobustnessCreateInfo>(next) }?;
    Some([
        info.storage_buffers.as_raw(),
        info.uniform_buffers.as_raw(),
        info.vertex_inputs.as_raw(),
        info.images.as_raw(),
    ])
}

unsafe fn stage(device: &Device, info: &vk::PipelineShaderStageCreateInfo) -> StageInfo {
    // SAFETY: valid usage.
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
                super::names::set_name(device, module.id, text(name.object_name));
            }
            module
        });
        let shader = Shader {
            varying_subgroup_size: info.flags.contains(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE),
            full_subgroups: info.flags.contains(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS),
            ..shader(info.name, info.specialization_info, info.next)
        };
        StageInfo { stage: info.stage, module, shader }
    }
}

fn compute_program(device: &Device, stage: StageInfo, layout: &PipelineLayout, uses_heaps: bool) -> Program {
    let uses_buffers = layout.sets.iter().flatten().any(|set| set.in_descriptor_buffer);
    let refusal = (uses_buffers.then_some("it uses descriptor buffers, which are not supported yet"))
        .or(uses_heaps.then_some("it uses descriptor heaps, which are not supported yet"));
    Program::compute(device.session.new_id(), stage, layout.push_constant_bytes, refusal)
}

unsafe fn compute(device: &Device, info: &vk::ComputePipelineCreateInfo) -> Program {
    // SAFETY: valid usage.
    unsafe {
        let mut stage = stage(device, &info.stage);
        stage.shader.robustness = stage.shader.robustness.or(robustness(info.next));
        let flags = find::<vk::PipelineCreateFlags2CreateInfo>(info.next).map(|info| info.flags).unwrap_or_default();
        let layout = device.objects.pipeline_layouts.get(info.layout).unwrap_or_default();
        compute_program(device, stage, &layout, flags.contains(vk::PipelineCreateFlags2::DESCRIPTOR_HEAP_EXT))
    }
}

unsafe fn graphics(device: &Device, info: &vk::GraphicsPipelineCreateInfo) -> Program {
    type Parts = vk::GraphicsPipelineLibraryFlagsEXT;
    // SAFETY: valid usage. The stages are ignored, and may be anything, unless a part with shaders is being made.
    unsafe {
        let libraries = find::<vk::PipelineLibraryCreateInfoKHR>(info.next);
        let is_library = match find::<vk::PipelineCreateFlags2CreateInfo>(info.next) {
            Some(flags) => flags.flags.contains(vk::PipelineCreateFlags2::LIBRARY_KHR),
            None => info.flags.contains(vk::PipelineCreateFlags::LIBRARY_KHR),
        };
        let has_shaders = match find::<vk::GraphicsPipelineLibraryCreateInfoEXT>(info.next) {
            Some(parts) => parts.flags.intersects(Parts::PRE_RASTERIZATION_SHADERS | Parts::FRAGMENT_SHADER),
            None => !is_library && libraries.is_none_or(|libraries| libraries.library_count == 0),
        };
        linked(device, slice(info.stages, if has_shaders { info.stage_count } else { 0 }), libraries)
    }
}

unsafe fn linked(
    device: &Device,
    stages: &[vk::PipelineShaderStageCreateInfo],
    libraries: Option<&vk::PipelineLibraryCreateInfoKHR>,
) -> Program {
    // SAFETY: valid usage.
    unsafe {
        let stages: Vec<StageInfo> = stages.iter().map(|info| stage(device, info)).collect();
        let libraries = libraries.map_or(&[][..], |info| slice(info.libraries, info.library_count));
        let libraries: Vec<Arc<Program>> =
            libraries.iter().filter_map(|&library| device.objects.pipelines.get(library)).collect();
        Program::linked(device.session.new_id(), &stages, &libraries)
    }
}

unsafe fn shader_object(device: &Device, info: &vk::ShaderCreateInfoEXT) -> Program {
    // SAFETY: valid usage.
    unsafe {
        let shader = Shader {
            varying_subgroup_size: info.flags.contains(vk::ShaderCreateFlagsEXT::ALLOW_VARYING_SUBGROUP_SIZE),
            full_subgroups: info.flags.contains(vk::ShaderCreateFlagsEXT::REQUIRE_FULL_SUBGROUPS),
            ..shader(info.name, info.specialization_info, info.next)
        };
        let module =
            new_module(device, slice(info.code.cast(), info.code_size), info.code_type == vk::ShaderCodeTypeEXT::SPIRV);
        let stage = StageInfo { stage: info.stage, module, shader };
        if info.stage != vk::ShaderStageFlags::COMPUTE {
            return Program::linked(device.session.new_id(), &[stage], &[]);
        }
        let ranges = slice(info.push_constant_ranges, info.push_constant_range_count);
        let layout = pipeline_layout(device, slice(info.set_layouts, info.set_layout_count), ranges);
        compute_program(device, stage, &layout, info.flags.contains(vk::ShaderCreateFlagsEXT::DESCRIPTOR_HEAP))
    }
}
