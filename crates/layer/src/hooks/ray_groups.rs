//! A binding table must hold the groups of the pipeline that really runs, which may be a substitute.

use std::ffi::c_void;

use vulkanalia::prelude::v1_0::*;

use super::lookup::{self, with_device};
use crate::process::guard;
use crate::recording::ProfiledDevice;

hooks! {
    #[Rewriting vkGetRayTracingShaderGroupHandlesKHR PFN_vkGetRayTracingShaderGroupHandlesKHR]
    fn get_handles(handle: vk::Device, own: vk::Pipeline, first: u32, count: u32, size: usize, data: *mut c_void) -> vk::Result {
        with_device(handle, |device| {
            (device.next().get_ray_tracing_shader_group_handles_khr)(handle, running(device, own), first, count, size, data)
        })
    }

    #[Rewriting vkGetRayTracingShaderGroupStackSizeKHR PFN_vkGetRayTracingShaderGroupStackSizeKHR]
    fn get_stack_size(handle: vk::Device, own: vk::Pipeline, group: u32, shader: vk::ShaderGroupShaderKHR) -> u64 {
        lookup::device(handle).map_or(0, |device| {
            (device.next().get_ray_tracing_shader_group_stack_size_khr)(handle, running(&device, own), group, shader)
        })
    }
}

/// The pipeline that runs when the program binds `own`.
fn running(device: &ProfiledDevice, own: vk::Pipeline) -> vk::Pipeline {
    let substitute = || {
        let program = device.objects.pipelines.get(own)?;
        device.tools().find_map(|tool| tool.ray_substitute(&program))
    };
    guard(substitute).flatten().map_or(own, |substitute| Handle::from_raw(substitute.handle))
}
