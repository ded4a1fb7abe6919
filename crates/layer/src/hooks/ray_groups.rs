//! A binding table must hold the groups of the pipeline that really runs, which may be a twin with probes.

use std::ffi::c_void;

use vulkanalia::prelude::v1_0::*;

use super::lookup::{self, with_device};
use crate::probing::Probing;
use crate::process::guard;
use crate::recording::ProfiledDevice;

hooks! {
    #[Probing vkGetRayTracingShaderGroupHandlesKHR PFN_vkGetRayTracingShaderGroupHandlesKHR]
    fn get_handles(handle: vk::Device, own: vk::Pipeline, first: u32, count: u32, size: usize, data: *mut c_void) -> vk::Result {
        with_device(handle, |device| {
            (device.next().get_ray_tracing_shader_group_handles_khr)(handle, running(device, own), first, count, size, data)
        })
    }

    #[Probing vkGetRayTracingShaderGroupStackSizeKHR PFN_vkGetRayTracingShaderGroupStackSizeKHR]
    fn get_stack_size(handle: vk::Device, own: vk::Pipeline, group: u32, shader: vk::ShaderGroupShaderKHR) -> u64 {
        lookup::device(handle).map_or(0, |device| {
            (device.next().get_ray_tracing_shader_group_stack_size_khr)(handle, running(&device, own), group, shader)
        })
    }
}

/// The pipeline that runs when the program binds `own`.
fn running(device: &ProfiledDevice, own: vk::Pipeline) -> vk::Pipeline {
    let twin = || device.tool::<Probing>()?.ray_twin(&*device.objects.pipelines.get(own)?);
    guard(twin).flatten().unwrap_or(own)
}
