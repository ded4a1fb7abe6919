//! Ray-tracing pipelines and their binding tables.

use vk::{
    KhrRayTracingPipelineExtensionDeviceCommands, RayTracingShaderGroupTypeKHR as Kind, ShaderStageFlags as Stage,
};

use super::upload;
use crate::prelude::*;

pub const RAY_TRACING: vk::PipelineBindPoint = vk::PipelineBindPoint::RAY_TRACING_KHR;
const HANDLE_SIZE: u64 = 32;

/// For each table, the stages that its one group can hold.
const TABLES: [&[Stage]; 4] = [
    &[Stage::RAYGEN_KHR],
    &[Stage::MISS_KHR],
    &[Stage::CLOSEST_HIT_KHR, Stage::ANY_HIT_KHR, Stage::INTERSECTION_KHR],
    &[Stage::CALLABLE_KHR],
];

fn fills(shaders: &[Shader], table: &[Stage]) -> bool {
    shaders.iter().any(|shader| table.contains(&shader.stage))
}

/// A pipeline of at most one shader for each stage, after `edit` has changed its description. Its
/// groups are in the order of the tables.
pub fn ray_pipeline(
    gpu: &Gpu,
    layout: vk::PipelineLayout,
    shaders: &[Shader],
    edit: impl FnOnce(&mut vk::RayTracingPipelineCreateInfoKHR),
) -> vk::Pipeline {
    let stages: Vec<_> = shaders.iter().map(|shader| shader.stage_info(gpu.module(shader))).collect();
    let groups = TABLES.into_iter().filter(|table| fills(shaders, table)).map(|table| {
        let index = |stage| {
            let found = shaders.iter().position(|shader| shader.stage == stage && table.contains(&stage));
            found.map_or(vk::SHADER_UNUSED_KHR, |index| index as u32)
        };
        let (kind, general) = match table {
            [only] => (Kind::GENERAL, index(*only)),
            _ if fills(shaders, &[Stage::INTERSECTION_KHR]) => (Kind::PROCEDURAL_HIT_GROUP, vk::SHADER_UNUSED_KHR),
            _ => (Kind::TRIANGLES_HIT_GROUP, vk::SHADER_UNUSED_KHR),
        };
        vk::RayTracingShaderGroupCreateInfoKHR::builder()
            .type_(kind)
            .general_shader(general)
            .closest_hit_shader(index(Stage::CLOSEST_HIT_KHR))
            .any_hit_shader(index(Stage::ANY_HIT_KHR))
            .intersection_shader(index(Stage::INTERSECTION_KHR))
    });
    let groups: Vec<_> = groups.collect();
    let mut info = vk::RayTracingPipelineCreateInfoKHR::builder()
        .stages(&stages)
        .groups(&groups)
        .max_pipeline_ray_recursion_depth(1)
        .layout(layout);
    edit(&mut info);
    let (now, cache) = (vk::DeferredOperationKHR::null(), vk::PipelineCache::null());
    let created = validated!(gpu.create_ray_tracing_pipelines_khr(now, cache, &[info], None));
    gpu.own(created.map(|(pipelines, _)| pipelines[0]))
}

/// A pipeline and its ray generation, miss, hit and callable tables.
#[derive(Clone, Copy)]
pub struct Tracer {
    pub pipeline: vk::Pipeline,
    pub tables: [vk::StridedDeviceAddressRegionKHR; 4],
}

impl Tracer {
    pub fn new(gpu: &Gpu, layout: vk::PipelineLayout, shaders: &[Shader]) -> Self {
        Self::of(gpu, ray_pipeline(gpu, layout, shaders, |_| {}), shaders)
    }

    /// Builds the tables for a `pipeline` whose groups are those that [`ray_pipeline`] makes of `shaders`.
    pub fn of(gpu: &Gpu, pipeline: vk::Pipeline, shaders: &[Shader]) -> Self {
        let mut group = 0;
        let tables = TABLES.map(|table| {
            // A handle of zeros is the group that does nothing.
            let mut handle = [0; HANDLE_SIZE as usize];
            if fills(shaders, table) {
                validated!(gpu.get_ray_tracing_shader_group_handles_khr(pipeline, group, 1, &mut handle)).unwrap();
                group += 1;
            }
            vk::StridedDeviceAddressRegionKHR {
                device_address: upload(gpu, &handle, vk::BufferUsageFlags::SHADER_BINDING_TABLE_KHR),
                stride: HANDLE_SIZE,
                size: HANDLE_SIZE,
            }
        });
        Self { pipeline, tables }
    }

    /// Records a launch of the bound pipeline with these tables.
    pub fn launch(&self, gpu: &Gpu, cmd: vk::CommandBuffer, [width, height, depth]: [u32; 3]) {
        let [raygen, miss, hit, callable] = &self.tables;
        validated!(gpu.cmd_trace_rays_khr(cmd, raygen, miss, hit, callable, width, height, depth));
    }
}
