//! Ray launches and acceleration-structure builds.

use shaderprof_suite::parts::{Primitive, RAY_TRACING, Tracer, ray_case, ray_setup, scene_set, upload};
use shaderprof_suite::prelude::*;
use vk::{
    BufferUsageFlags as Usage, KhrRayTracingMaintenance1ExtensionDeviceCommands,
    KhrRayTracingPipelineExtensionDeviceCommands,
};

use crate::support::timeline::assert_slice_counts;
use crate::support::{LEAST_STEP_NS, churn, round_of};

const RAYS: u32 = 128;
const HEAVY_STEPS: u32 = 60_000;
const TRIANGLE: Primitive = Primitive::Triangle([[0.0, -1.0, 1.0], [0.0, 1.0, 1.0], [50.5, 0.0, 1.0]]);

fn shaders(name: &str, steps: u32) -> [Shader; 2] {
    let compile = |stage, name, body: &str| {
        let source = format!("#extension GL_EXT_ray_tracing : require\n{body}");
        Shader::compile(stage, "vulkan1.2", name, &source)
    };
    let generate = "
        layout(set = 0, binding = 0) buffer Data { uint values[]; };
        layout(set = 1, binding = 0) uniform accelerationStructureEXT scene;
        layout(location = 0) rayPayloadEXT uint missed;
        void main() {
            uint i = gl_LaunchIDEXT.x;
            missed = 0;
            traceRayEXT(scene, gl_RayFlagsOpaqueEXT, 0xff, 0, 0, 0,
                        vec3(i, 0, 0), 0, vec3(0, 0, 1), 2, 0);
            values[i] = churn(values[i] + missed);
        }";
    let miss = "layout(location = 0) rayPayloadInEXT uint missed; void main() { missed = 1; }";
    [
        compile(vk::ShaderStageFlags::RAYGEN_KHR, name, &(churn(steps) + generate)),
        compile(vk::ShaderStageFlags::MISS_KHR, "sky", miss),
    ]
}

fn launch(gpu: &Gpu, cmd: vk::CommandBuffer, tracer: &Tracer) {
    tracer.launch(gpu, cmd, [RAYS, 1, 1]);
}

fn launch_indirect(gpu: &Gpu, cmd: vk::CommandBuffer, tracer: &Tracer) {
    let [raygen, miss, hit, callable] = &tracer.tables;
    let size = upload(gpu, &[RAYS, 1, 1], Usage::INDIRECT_BUFFER);
    validated!(gpu.cmd_trace_rays_indirect_khr(cmd, raygen, miss, hit, callable, size));
}

fn launch_indirect2(gpu: &Gpu, cmd: vk::CommandBuffer, tracer: &Tracer) {
    let [raygen, miss, ..] = tracer.tables;
    let command = vk::TraceRaysIndirectCommand2KHR::builder()
        .raygen_shader_record_address(raygen.device_address)
        .raygen_shader_record_size(raygen.size)
        .miss_shader_binding_table_address(miss.device_address)
        .miss_shader_binding_table_size(miss.size)
        .hit_shader_binding_table_address(tracer.tables[2].device_address)
        .hit_shader_binding_table_size(tracer.tables[2].size)
        .width(RAYS)
        .height(1)
        .depth(1);
    let command = upload(gpu, &[command], Usage::INDIRECT_BUFFER);
    validated!(gpu.cmd_trace_rays_indirect2_khr(cmd, command));
}

#[test]
fn every_kind_of_launch_and_the_builds_before_them() {
    ray_case(ray_setup()).run(
        |gpu| {
            let data = gpu.buffer(u64::from(RAYS) * 4, Usage::STORAGE_BUFFER);
            let (set_layouts, sets): (Vec<_>, Vec<_>) =
                [gpu.storage_set(&[data.handle]), scene_set(gpu, TRIANGLE)].into_iter().unzip();
            let layout = gpu.pipeline_layout(&set_layouts, 0);
            let [heavy, light] = [("heavy_rays", HEAVY_STEPS), ("light_rays", 1)]
                .map(|(name, steps)| Tracer::new(gpu, layout, &shaders(name, steps)));
            gpu.run(|cmd| {
                validated!(gpu.cmd_bind_descriptor_sets(cmd, RAY_TRACING, layout, 0, &sets, &[]));
                for launch in [launch, launch_indirect, launch_indirect2] {
                    for tracer in round_of(heavy, light) {
                        validated!(gpu.cmd_bind_pipeline(cmd, RAY_TRACING, tracer.pipeline));
                        launch(gpu, cmd, &tracer);
                        gpu.barrier(cmd);
                    }
                }
            });
            let values = data.words();
            assert_ne!(values[1], values[100], "one ray hits and the other misses");
            output(&data.bytes());
        },
        |program| {
            let recording = program.record(&[]);
            let report = &recording.report;
            assert_eq!((report.trace_rays, report.dispatches, report.untimed), (15, 0, 0));
            let [heavy, light] = ["heavy_rays", "light_rays"].map(|name| report.shader(name));
            assert_eq!((heavy.stage.as_str(), heavy.calls, light.calls), ("raygen", 3, 12));
            assert!(heavy.median_ns >= Some(u64::from(HEAVY_STEPS) * LEAST_STEP_NS), "{heavy:?} {light:?}");
            let commands: Vec<_> = report.commands.iter().map(|c| (c.name.as_str(), c.calls)).collect();
            assert_eq!(commands, [("vkCmdBuildAccelerationStructuresKHR", 2)]);
            assert_slice_counts(&recording, &[("rays", 15), ("build", 2), ("gpu", 0)]);
        },
    );
}
