//! Modules, pipelines and shader objects.

use std::sync::Arc;

use shaderprof_trace::CallKind;
use vulkanalia::prelude::v1_0::*;

use super::destruction::{destroy, destroy_program};
use super::hook::Allocator;
use super::lookup::with_device;
use super::stages::{new_module, read_pipeline, read_shader_object};
use crate::arrays::slice;
use crate::descriptions::{Description, PipelineInfo, Temporaries, Valid, with_code, without_markers};
use crate::process::guard;
use crate::recording::{Created, ProfiledDevice};
use crate::stack::on_own_stack;

hooks! {
    #[Always vkCreateShaderModule PFN_vkCreateShaderModule]
    fn create_module(
        handle: vk::Device,
        info: *const vk::ShaderModuleCreateInfo,
        allocator: Allocator,
        module: *mut vk::ShaderModule,
    ) -> vk::Result {
        with_device(handle, |device| {
            let code = slice((*info).code.cast(), (*info).code_size);
            let stripped = guard(|| without_markers(device, code)).flatten();
            let usable = stripped.as_ref().map_or(*info, |code| with_code(*info, code));
            let session = device.session;
            let begun = session.begin_call("vkCreateShaderModule", CallKind::CreateModule, session.frames.current());
            let result = (device.next().create_shader_module)(handle, &usable, allocator, module);
            guard(|| session.end_call(begun));
            if result == vk::Result::SUCCESS {
                device.objects.allocators.note_object(allocator.as_ref());
                guard(|| device.objects.modules.insert(*module, new_module(device, code, true)));
            }
            result
        })
    }

    #[Always vkDestroyShaderModule PFN_vkDestroyShaderModule]
    fn destroy_module(handle: vk::Device, module: vk::ShaderModule, allocator: Allocator) {
        destroy((handle, module, allocator), |objects| objects.modules.remove(module), |next| next.destroy_shader_module);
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
        create_pipelines("vkCreateComputePipelines", handle, cache, slice(infos, count), allocator, pipelines)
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
        create_pipelines("vkCreateGraphicsPipelines", handle, cache, slice(infos, count), allocator, pipelines)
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
        match create_pipelines("vkCreateRayTracingPipelinesKHR", handle, cache, slice(infos, count), allocator, pipelines) {
            vk::Result::SUCCESS if !operation.is_null() => vk::Result::OPERATION_NOT_DEFERRED_KHR,
            result => result,
        }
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
        create_pipelines("vkCreateRayTracingPipelinesNV", handle, cache, slice(infos, count), allocator, pipelines)
    }

    #[Always vkDestroyPipeline PFN_vkDestroyPipeline]
    fn destroy_pipeline(handle: vk::Device, pipeline: vk::Pipeline, allocator: Allocator) {
        let arguments = (handle, pipeline, allocator);
        destroy_program(arguments, |objects| objects.pipelines.remove(pipeline), |next| next.destroy_pipeline);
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
            let (infos, mut temporaries) = (slice(infos, count), Temporaries::default());
            let usable = guard(|| temporaries.shaders_without_markers(device, infos)).flatten();
            let usable = usable.as_deref().unwrap_or(infos);
            let frame = device.session.frames.current();
            let begun = device.session.begin_call("vkCreateShadersEXT", CallKind::CreatePipelines, frame);
            let result = (device.next().create_shaders_ext)(handle, count, usable.as_ptr(), allocator, shaders);
            let handles = slice(shaders, count);
            guard(|| device.session.end_creation(begun, count_created(handles)));
            guard(|| on_own_stack(|| track_shaders(device, frame, handles, infos, usable)));
            result
        })
    }

    #[Always vkDestroyShaderEXT PFN_vkDestroyShaderEXT]
    fn destroy_shader(handle: vk::Device, shader: vk::ShaderEXT, allocator: Allocator) {
        let arguments = (handle, shader, allocator);
        destroy_program(arguments, |objects| objects.shaders.remove(shader), |next| next.destroy_shader_ext);
    }
}

/// The program's pipelines are made as it asked, in its cache. Only markers that the device cannot take are removed.
unsafe fn create_pipelines<I: PipelineInfo>(
    command: &'static str,
    handle: vk::Device,
    cache: vk::PipelineCache,
    infos: &[I],
    allocator: Allocator,
    pipelines: *mut vk::Pipeline,
) -> vk::Result {
    // SAFETY: the hooks' contract holds.
    unsafe {
        with_device(handle, |device| {
            let mut temporaries = Temporaries::default();
            let usable = guard(|| temporaries.pipelines_without_markers(device, infos)).flatten();
            let usable = usable.as_deref().unwrap_or(infos);
            let frame = device.session.frames.current();
            let begun = device.session.begin_call(command, CallKind::CreatePipelines, frame);
            let result = I::create(device, cache, usable, allocator, pipelines);
            let handles = slice(pipelines, infos.len());
            guard(|| device.session.end_creation(begun, count_created(handles)));
            device.objects.allocators.note_object(allocator.as_ref());
            guard(|| on_own_stack(|| track_pipelines(device, frame, handles, infos, usable)));
            result
        })
    }
}

fn count_created(handles: &[impl Handle]) -> usize {
    handles.iter().filter(|handle| !handle.is_null()).count()
}

/// `infos` are the program's, and `usable` are those that the driver got. A handle is null if the call failed for it.
unsafe fn track_pipelines<I: PipelineInfo>(
    device: &ProfiledDevice,
    frame: u64,
    handles: &[vk::Pipeline],
    infos: &[I],
    usable: &[I],
) {
    for (index, &handle) in handles.iter().enumerate().filter(|(_, handle)| !handle.is_null()) {
        // SAFETY: the hooks' contract holds, and the call that created the pipeline has not returned yet.
        let (program, stages, recipe, flags) = unsafe {
            let (program, stages) = read_pipeline(device, &infos[index]);
            if device.keeps_descriptions() && device.session.follows_objects() {
                Description::attach_to_pipeline(device, &program, &usable[index]);
            }
            (program, stages, Valid::new(&usable[index]), infos[index].flags())
        };
        let created = Created {
            programs: std::slice::from_ref(&program),
            handles: &[handle.as_raw()],
            stages: &stages,
            recipe: &recipe,
        };
        let is_library = flags.contains(vk::PipelineCreateFlags2::LIBRARY_KHR);
        announce(device, &created, (!is_library).then_some(frame));
        device.objects.pipelines.insert(handle, Arc::new(program));
    }
}

/// As [`track_pipelines`]. Linked shaders can only be made and bound together, so they are announced together.
unsafe fn track_shaders(
    device: &ProfiledDevice,
    frame: u64,
    handles: &[vk::ShaderEXT],
    infos: &[vk::ShaderCreateInfoEXT],
    usable: &[vk::ShaderCreateInfoEXT],
) {
    let made = (0..handles.len()).filter(|&index| !handles[index].is_null());
    // SAFETY: the hooks' contract holds.
    let read = made.map(|index| (index, unsafe { read_shader_object(device, &infos[index]) }));
    let (linked, apart): (Vec<_>, Vec<_>) =
        read.partition(|(index, _)| infos[*index].flags.contains(vk::ShaderCreateFlagsEXT::LINK_STAGE));
    for group in apart.into_iter().map(|shader| vec![shader]).chain([linked]).filter(|group| !group.is_empty()) {
        let (indices, (programs, stages)): (Vec<usize>, (Vec<_>, Vec<_>)) = group.into_iter().unzip();
        let usable: Vec<_> = indices.iter().map(|&index| usable[index]).collect();
        // SAFETY: the hooks' contract holds, and the call that created the shaders has not returned yet.
        let recipe = unsafe {
            if device.keeps_descriptions() && device.session.follows_objects() {
                Description::attach_to_shaders(device, &programs, &usable);
            }
            Valid::new(&usable[..])
        };
        let raw: Vec<u64> = indices.iter().map(|&index| handles[index].as_raw()).collect();
        announce(
            device,
            &Created { programs: &programs, handles: &raw, stages: &stages, recipe: &recipe },
            Some(frame),
        );
        for (index, program) in indices.into_iter().zip(programs) {
            device.objects.shaders.insert(handles[index], Arc::new(program));
        }
    }
}

fn announce(device: &ProfiledDevice, created: &Created, frame: Option<u64>) {
    for program in created.programs {
        device.trace_program(program, frame);
    }
    for tool in device.tools() {
        tool.programs_created(device, created);
    }
}
