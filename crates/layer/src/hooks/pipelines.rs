//! Modules, pipelines and shader objects.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::{ModuleHash, SpecConstant};
use shaderprof_capture::Shader;
use shaderprof_gpu::chain::find;
use shaderprof_spirv::source_file;
use vulkanalia::prelude::v1_0::*;

use super::descriptors::pipeline_layout;
use super::hook::Allocator;
use super::lookup::{before, with_device};
use super::pipeline_info::PipelineInfo;
use super::substitutes::{Kept, with_code, without_markers};
use super::twins::{self, ShaderObject};
use crate::arrays::{slice, text};
use crate::device::Device;
use crate::probing::Twin;
use crate::process::guard;
use crate::recording::ProfiledDevice;
use crate::session::Event;
use crate::stack::on_own_stack;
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
            let stripped = guard(|| without_markers(device, slice((*info).code.cast(), (*info).code_size))).flatten();
            let usable = stripped.as_ref().map_or(*info, |code| with_code(*info, code));
            let call = || (device.next().create_shader_module)(handle, &usable, allocator, module);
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
            let call = |cache, infos: &[_], allocator, pipelines| {
                (device.next().create_compute_pipelines)(handle, cache, infos.len() as u32, infos.as_ptr(), allocator, pipelines)
            };
            create_pipelines(device, "vkCreateComputePipelines", slice(infos, count), (cache, allocator, pipelines), call)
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
            let call = |cache, infos: &[_], allocator, pipelines| {
                (device.next().create_graphics_pipelines)(handle, cache, infos.len() as u32, infos.as_ptr(), allocator, pipelines)
            };
            create_pipelines(device, "vkCreateGraphicsPipelines", slice(infos, count), (cache, allocator, pipelines), call)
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
            let call = |cache, infos: &[_], allocator, pipelines| {
                let create = device.next().create_ray_tracing_pipelines_khr;
                create(handle, now, cache, infos.len() as u32, infos.as_ptr(), allocator, pipelines)
            };
            let (name, infos) = ("vkCreateRayTracingPipelinesKHR", slice(infos, count));
            match create_pipelines(device, name, infos, (cache, allocator, pipelines), call) {
                vk::Result::SUCCESS if !operation.is_null() => vk::Result::OPERATION_NOT_DEFERRED_KHR,
                result => result,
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
            let call = |cache, infos: &[_], allocator, pipelines| {
                (device.next().create_ray_tracing_pipelines_nv)(handle, cache, infos.len() as u32, infos.as_ptr(), allocator, pipelines)
            };
            create_pipelines(device, "vkCreateRayTracingPipelinesNV", slice(infos, count), (cache, allocator, pipelines), call)
        })
    }

    #[Always vkDestroyPipeline PFN_vkDestroyPipeline]
    fn destroy_pipeline(handle: vk::Device, pipeline: vk::Pipeline, allocator: Allocator) {
        before(
            handle,
            |device| {
                let program = device.objects.pipelines.remove(pipeline)?;
                (device.next().destroy_pipeline)(handle, Twin::of(&program)?.handle(), std::ptr::null());
                Some(())
            },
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
            let (infos, mut kept) = (slice(infos, count), Kept::default());
            let usable = guard(|| kept.shaders_without_markers(device, infos)).flatten();
            let usable = usable.as_deref().unwrap_or(infos);
            let call = || (device.next().create_shaders_ext)(handle, count, usable.as_ptr(), allocator, shaders);
            let result = device.session.cpu_slice("vkCreateShadersEXT", call);
            let track_all = || {
                let made = slice(shaders, count).iter().zip(infos.iter().zip(usable));
                let (handles, mut objects): (Vec<vk::ShaderEXT>, Vec<_>) = made
                    .filter(|(handle, _)| !handle.is_null())
                    .map(|(handle, (info, &usable))| (handle, shader_object(device, info, usable)))
                    .unzip();
                twins::of_shaders(device, &mut objects);
                for (handle, object) in handles.into_iter().zip(objects) {
                    track(device, &device.objects.shaders, handle, object.program);
                }
            };
            guard(|| on_own_stack(track_all));
            result
        })
    }

    #[Always vkDestroyShaderEXT PFN_vkDestroyShaderEXT]
    fn destroy_shader(handle: vk::Device, shader: vk::ShaderEXT, allocator: Allocator) {
        before(
            handle,
            |device| {
                let program = device.objects.shaders.remove(shader)?;
                (device.next().destroy_shader_ext)(handle, Twin::of(&program)?.handle(), std::ptr::null());
                Some(())
            },
            |next| (next.destroy_shader_ext)(handle, shader, allocator),
        );
    }
}

/// The program's pipelines are made as it asked, in its cache. Probes go into twins of them.
unsafe fn create_pipelines<I: PipelineInfo>(
    device: &ProfiledDevice,
    name: &'static str,
    infos: &[I],
    (cache, allocator, pipelines): (vk::PipelineCache, Allocator, *mut vk::Pipeline),
    call: impl Fn(vk::PipelineCache, &[I], Allocator, *mut vk::Pipeline) -> vk::Result,
) -> vk::Result {
    let mut kept = Kept::default();
    // SAFETY: the hooks' contract holds.
    unsafe {
        let usable = guard(|| kept.pipelines_without_markers(device, infos)).flatten();
        let usable = usable.as_deref().unwrap_or(infos);
        let result = device.session.cpu_slice(name, || call(cache, usable, allocator, pipelines));
        // The call can fail for some, which are then null.
        let made = slice(pipelines, infos.len()).iter().zip(infos.iter().zip(usable));
        let track_all = || {
            for (&handle, (info, usable)) in made.filter(|(handle, _)| !handle.is_null()) {
                let stages: Vec<StageInfo> = info.stages().iter().map(|info| stage(device, info)).collect();
                let program = match (info.compute_layout(), &stages[..]) {
                    (Some(layout), [stage]) => compute(device, info, layout, stage),
                    _ => {
                        let libraries = info.libraries().iter().filter_map(|&one| device.objects.pipelines.get(one));
                        Program::linked(device.session.new_id(), &stages, &libraries.collect::<Vec<_>>())
                    }
                };
                device.tools().for_each(|tool| tool.program_created(device, &program, &stages));
                let create = |info: I, twin: &mut _| call(vk::PipelineCache::null(), &[info], std::ptr::null(), twin);
                if let Some(twin) = twins::of_pipeline(device, usable, &stages, &program, create) {
                    program.attachments.attach(twin);
                }
                track(device, &device.objects.pipelines, handle, program);
            }
        };
        guard(|| on_own_stack(track_all));
        result
    }
}

fn track<H: Handle>(device: &Device, map: &HandleMap<H, Arc<Program>>, handle: H, program: Program) {
    for program in [&program].into_iter().chain(Twin::of(&program).map(|twin| &*twin.program)) {
        device.trace_program(program);
    }
    map.insert(handle, Arc::new(program));
}

fn new_module(device: &Device, code: &[u8], is_spirv: bool) -> Arc<Module> {
    let session = device.session;
    let mut module = Module { id: session.new_id(), hash: ModuleHash::of(code), is_spirv, ..Module::default() };
    if is_spirv {
        let bytes: Arc<[u8]> = code.into();
        module.number = session.modules.fetch_add(1, Relaxed);
        module.source_file = source_file(code);
        if session.captures() || session.probing().is_some() {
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

unsafe fn stage(device: &ProfiledDevice, info: &vk::PipelineShaderStageCreateInfo) -> StageInfo {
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
        StageInfo { stage: info.stage, module, shader }
    }
}

fn compute_program(device: &Device, stage: &StageInfo, layout: &PipelineLayout, uses_heaps: bool) -> Program {
    let uses_buffers = layout.sets.iter().flatten().any(|set| set.in_descriptor_buffer);
    let refusal = (uses_buffers.then_some("it uses descriptor buffers, which are not supported yet"))
        .or(uses_heaps.then_some("it uses descriptor heaps, which are not supported yet"));
    Program::compute(device.session.new_id(), stage, layout.push_constant_bytes, refusal)
}

unsafe fn compute(device: &Device, info: &impl PipelineInfo, layout: vk::PipelineLayout, stage: &StageInfo) -> Program {
    // SAFETY: the hooks' contract holds.
    let (of_pipeline, flags) = unsafe { (robustness(info.next()), info.flags()) };
    let mut stage = stage.clone();
    stage.shader.robustness = stage.shader.robustness.or(of_pipeline);
    let layout = device.objects.pipeline_layouts.get(layout).unwrap_or_default();
    compute_program(device, &stage, &layout, flags.contains(vk::PipelineCreateFlags2::DESCRIPTOR_HEAP_EXT))
}

unsafe fn shader_object(
    device: &ProfiledDevice,
    info: &vk::ShaderCreateInfoEXT,
    usable: vk::ShaderCreateInfoEXT,
) -> ShaderObject {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let shader = Shader {
            varying_subgroup_size: info.flags.contains(vk::ShaderCreateFlagsEXT::ALLOW_VARYING_SUBGROUP_SIZE),
            full_subgroups: info.flags.contains(vk::ShaderCreateFlagsEXT::REQUIRE_FULL_SUBGROUPS),
            ..shader(info.name, info.specialization_info, info.next)
        };
        let module =
            new_module(device, slice(info.code.cast(), info.code_size), info.code_type == vk::ShaderCodeTypeEXT::SPIRV);
        let stage = StageInfo { stage: info.stage, module, shader };
        let program = if info.stage == vk::ShaderStageFlags::COMPUTE {
            let ranges = slice(info.push_constant_ranges, info.push_constant_range_count);
            let layout = pipeline_layout(device, slice(info.set_layouts, info.set_layout_count), ranges);
            compute_program(device, &stage, &layout, info.flags.contains(vk::ShaderCreateFlagsEXT::DESCRIPTOR_HEAP))
        } else {
            Program::linked(device.session.new_id(), std::slice::from_ref(&stage), &[])
        };
        let stages = std::slice::from_ref(&stage);
        device.tools().for_each(|tool| tool.program_created(device, &program, stages));
        ShaderObject { info: usable, stage, program }
    }
}
