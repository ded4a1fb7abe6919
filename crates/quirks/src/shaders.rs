//! Hooks every way in which SPIR-V reaches the driver, so that its clocks can be altered.

use std::any::Any;
use std::ptr;

use vulkanalia::vk;

use crate::loader::{Device, device_of, hooks};
use crate::{array, shader_clock};

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "CreateShaderModule" => create_module,
        "CreateShaders" => create_objects,
        "CreateComputePipelines" => create_compute,
        "CreateGraphicsPipelines" => create_graphics,
        "CreateRayTracingPipelines" => create_ray_tracing,
    };
    hook.filter(|_| shader_clock::is_altered())
}

/// Owns the altered copies that a call points to.
struct Copies {
    device: &'static Device,
    kept: Vec<Box<dyn Any>>,
}

impl Copies {
    unsafe fn new(device: vk::Device) -> Self {
        Self { device: device_of(device), kept: Vec::new() }
    }

    fn keep<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let pointer = items.as_ptr();
        self.kept.push(Box::new(items));
        pointer
    }

    unsafe fn edited<T: Copy + 'static>(
        &mut self,
        items: *const T,
        count: u32,
        edit: impl Fn(&mut Self, &mut T),
    ) -> *const T {
        let mut items = array(items, count).to_vec();
        for item in &mut items {
            edit(self, item);
        }
        self.keep(items)
    }

    unsafe fn code(&mut self, code: *const u32, bytes: usize) -> (*const u32, usize) {
        let words = shader_clock::rewrite(array(code, bytes as u32 / 4), self.device);
        let bytes = size_of_val(words.as_slice());
        (self.keep(words), bytes)
    }

    unsafe fn module(&mut self, mut info: vk::ShaderModuleCreateInfo) -> *const vk::ShaderModuleCreateInfo {
        (info.code, info.code_size) = self.code(info.code, info.code_size);
        self.keep(vec![info])
    }

    /// Alters a stage's inline module. The copy goes in front of the chain, because drivers take the first.
    unsafe fn stage(&mut self, stage: &mut vk::PipelineShaderStageCreateInfo) {
        let mut entry = stage.next.cast::<vk::BaseInStructure>();
        while !entry.is_null() && (*entry).s_type != vk::StructureType::SHADER_MODULE_CREATE_INFO {
            entry = (*entry).next;
        }
        if !entry.is_null() {
            stage.next = self.module(vk::ShaderModuleCreateInfo { next: stage.next, ..ptr::read(entry.cast()) }).cast();
        }
    }
}

pub unsafe extern "system" fn create_module(
    device: vk::Device,
    info: *const vk::ShaderModuleCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::ShaderModule,
) -> vk::Result {
    let mut copies = Copies::new(device);
    (device_of(device).next.create_shader_module)(device, copies.module(*info), allocator, created)
}

unsafe extern "system" fn create_objects(
    device: vk::Device,
    count: u32,
    infos: *const vk::ShaderCreateInfoEXT,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::ShaderEXT,
) -> vk::Result {
    let mut copies = Copies::new(device);
    let infos = copies.edited(infos, count, |copies, info| {
        if info.code_type == vk::ShaderCodeTypeEXT::SPIRV {
            let (code, bytes) = copies.code(info.code.cast(), info.code_size);
            (info.code, info.code_size) = (code.cast(), bytes);
        }
    });
    (device_of(device).next.create_shaders_ext)(device, count, infos, allocator, created)
}

unsafe extern "system" fn create_compute(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Pipeline,
) -> vk::Result {
    let mut copies = Copies::new(device);
    let infos = copies.edited(infos, count, |copies, info| copies.stage(&mut info.stage));
    (device_of(device).next.create_compute_pipelines)(device, cache, count, infos, allocator, created)
}

unsafe extern "system" fn create_graphics(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::GraphicsPipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Pipeline,
) -> vk::Result {
    let mut copies = Copies::new(device);
    let infos = copies.edited(infos, count, |copies, info| {
        info.stages = copies.edited(info.stages, info.stage_count, |copies, stage| copies.stage(stage));
    });
    (device_of(device).next.create_graphics_pipelines)(device, cache, count, infos, allocator, created)
}

unsafe extern "system" fn create_ray_tracing(
    device: vk::Device,
    deferred: vk::DeferredOperationKHR,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::RayTracingPipelineCreateInfoKHR,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Pipeline,
) -> vk::Result {
    let mut copies = Copies::new(device);
    let infos = copies.edited(infos, count, |copies, info| {
        info.stages = copies.edited(info.stages, info.stage_count, |copies, stage| copies.stage(stage));
    });
    // A deferred creation reads the copies after this call.
    std::mem::forget(copies);
    (device_of(device).next.create_ray_tracing_pipelines_khr)(device, deferred, cache, count, infos, allocator, created)
}
