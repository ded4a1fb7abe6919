//! Ray launches and acceleration-structure builds.

use shaderprof_suite::prelude::*;
use vk::{
    BufferUsageFlags as Usage, KhrAccelerationStructureExtensionDeviceCommands,
    KhrRayTracingMaintenance1ExtensionDeviceCommands, KhrRayTracingPipelineExtensionDeviceCommands,
};

use crate::support::timeline::assert_slice_counts;
use crate::support::{churn, round_of};

const RAYS: u32 = 128;
const RAY_TRACING: vk::PipelineBindPoint = vk::PipelineBindPoint::RAY_TRACING_KHR;

fn setup() -> Setup {
    type Pipeline = vk::PhysicalDeviceRayTracingPipelineFeaturesKHR;
    type Structure = vk::PhysicalDeviceAccelerationStructureFeaturesKHR;
    type Maintenance = vk::PhysicalDeviceRayTracingMaintenance1FeaturesKHR;
    Setup::vulkan(1, 2)
        .extension(vk::KHR_DEFERRED_HOST_OPERATIONS_EXTENSION)
        .extension(vk::KHR_ACCELERATION_STRUCTURE_EXTENSION)
        .extension(vk::KHR_RAY_TRACING_PIPELINE_EXTENSION)
        .extension(vk::KHR_RAY_TRACING_MAINTENANCE1_EXTENSION)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.buffer_device_address)
        .feature::<Structure>(|f| &mut f.acceleration_structure)
        .feature::<Pipeline>(|f| &mut f.ray_tracing_pipeline)
        .feature::<Pipeline>(|f| &mut f.ray_tracing_pipeline_trace_rays_indirect)
        .feature::<Maintenance>(|f| &mut f.ray_tracing_pipeline_trace_rays_indirect2)
}

/// The device address of a copy of `values`, aligned for any use here.
fn upload<T: Copy>(gpu: &Gpu, values: &[T], usage: Usage) -> u64 {
    const ALIGNMENT: u64 = 256;
    let size = size_of_val(values) as u64 + ALIGNMENT;
    let buffer = gpu.buffer(size, usage | Usage::SHADER_DEVICE_ADDRESS);
    let start = gpu.address(buffer.handle);
    let aligned = start.next_multiple_of(ALIGNMENT);
    buffer.write((aligned - start) as usize, values);
    aligned
}

fn build_input<T: Copy>(gpu: &Gpu, values: &[T]) -> vk::DeviceOrHostAddressConstKHR {
    let usage = Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR;
    let device_address = upload(gpu, values, usage);
    vk::DeviceOrHostAddressConstKHR { device_address }
}

/// Builds a structure of one primitive.
fn build(
    gpu: &Gpu,
    level: vk::AccelerationStructureTypeKHR,
    kind: vk::GeometryTypeKHR,
    data: vk::AccelerationStructureGeometryDataKHR,
) -> vk::AccelerationStructureKHR {
    let geometry = [vk::AccelerationStructureGeometryKHR::builder().geometry_type(kind).geometry(data)];
    let info = vk::AccelerationStructureBuildGeometryInfoKHR::builder().type_(level).geometries(&geometry);
    let mut sizes = vk::AccelerationStructureBuildSizesInfoKHR::default();
    let on_device = vk::AccelerationStructureBuildTypeKHR::DEVICE;
    validated!(gpu.get_acceleration_structure_build_sizes_khr(on_device, &info, &[1], &mut sizes));

    let usage = Usage::ACCELERATION_STRUCTURE_STORAGE_KHR | Usage::SHADER_DEVICE_ADDRESS;
    let create = vk::AccelerationStructureCreateInfoKHR::builder()
        .buffer(gpu.buffer(sizes.acceleration_structure_size, usage).handle)
        .size(sizes.acceleration_structure_size)
        .type_(level);
    let structure = gpu.own(validated!(gpu.create_acceleration_structure_khr(&create, None)));
    let scratch = vec![0_u8; sizes.build_scratch_size as usize];
    let device_address = upload(gpu, &scratch, Usage::STORAGE_BUFFER);
    let info = info.dst_acceleration_structure(structure).scratch_data(vk::DeviceOrHostAddressKHR { device_address });
    let range = [vk::AccelerationStructureBuildRangeInfoKHR::builder().primitive_count(1)];
    gpu.run(|cmd| validated!(gpu.cmd_build_acceleration_structures_khr(cmd, &[info], &[&range])));
    structure
}

/// `VkAccelerationStructureInstanceKHR`, whose fields vulkanalia 0.35 has in the wrong order.
#[derive(Clone, Copy)]
#[repr(C)]
struct Placement {
    transform: [[f32; 4]; 3],
    index_and_mask: u32,
    table_offset_and_flags: u32,
    structure: u64,
}

/// One instance of one triangle, made by two builds.
fn scene(gpu: &Gpu) -> vk::AccelerationStructureKHR {
    use vk::{AccelerationStructureGeometryDataKHR as Data, AccelerationStructureTypeKHR as Level};
    let corners = [[0.0_f32, -1.0, 1.0], [0.0, 1.0, 1.0], [50.5, 0.0, 1.0]];
    let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::builder()
        .vertex_format(vk::Format::R32G32B32_SFLOAT)
        .vertex_data(build_input(gpu, &corners))
        .vertex_stride(12)
        .max_vertex(2)
        .index_type(vk::IndexType::NONE_KHR)
        .build();
    let bottom = build(gpu, Level::BOTTOM_LEVEL, vk::GeometryTypeKHR::TRIANGLES, Data { triangles });

    let bottom = vk::AccelerationStructureDeviceAddressInfoKHR::builder().acceleration_structure(bottom);
    let instance = Placement {
        transform: [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]],
        index_and_mask: 0xff << 24,
        table_offset_and_flags: 0,
        structure: validated!(gpu.get_acceleration_structure_device_address_khr(&bottom)),
    };
    let instances =
        vk::AccelerationStructureGeometryInstancesDataKHR::builder().data(build_input(gpu, &[instance])).build();
    build(gpu, Level::TOP_LEVEL, vk::GeometryTypeKHR::INSTANCES, Data { instances })
}

/// A set that holds the [`scene`], and its layout.
fn scene_set(gpu: &Gpu) -> (vk::DescriptorSetLayout, vk::DescriptorSet) {
    let kind = vk::DescriptorType::ACCELERATION_STRUCTURE_KHR;
    let layout = gpu.set_layout(&[kind]);
    let set = gpu.descriptor_set(layout, &[kind]);
    let scenes = [scene(gpu)];
    let mut scenes = vk::WriteDescriptorSetAccelerationStructureKHR::builder().acceleration_structures(&scenes);
    let mut write = vk::WriteDescriptorSet::builder().dst_set(set).descriptor_type(kind).push_next(&mut scenes);
    write.descriptor_count = 1;
    validated!(gpu.update_descriptor_sets(&[write], &[] as &[vk::CopyDescriptorSet]));
    (layout, set)
}

/// A pipeline and its ray generation, miss, hit and callable tables.
#[derive(Clone, Copy)]
struct Tracer {
    pipeline: vk::Pipeline,
    tables: [vk::StridedDeviceAddressRegionKHR; 4],
}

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

fn tracer(gpu: &Gpu, layout: vk::PipelineLayout, shaders: &[Shader; 2]) -> Tracer {
    const HANDLE_SIZE: u64 = 32;
    let stages = shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader)));
    let groups = [0, 1].map(|stage| {
        vk::RayTracingShaderGroupCreateInfoKHR::builder()
            .general_shader(stage)
            .closest_hit_shader(vk::SHADER_UNUSED_KHR)
            .any_hit_shader(vk::SHADER_UNUSED_KHR)
            .intersection_shader(vk::SHADER_UNUSED_KHR)
    });
    let info = vk::RayTracingPipelineCreateInfoKHR::builder()
        .stages(&stages)
        .groups(&groups)
        .max_pipeline_ray_recursion_depth(1)
        .layout(layout);
    let (now, cache) = (vk::DeferredOperationKHR::null(), vk::PipelineCache::null());
    let created = validated!(gpu.create_ray_tracing_pipelines_khr(now, cache, &[info], None));
    let pipeline = gpu.own(created.map(|(pipelines, _)| pipelines[0]));

    // A handle of zeros is the group that does nothing, which serves for hits and callables.
    let tables = [Some(0), Some(1), None, None].map(|group| {
        let mut handle = [0; HANDLE_SIZE as usize];
        if let Some(group) = group {
            validated!(gpu.get_ray_tracing_shader_group_handles_khr(pipeline, group, 1, &mut handle)).unwrap();
        }
        vk::StridedDeviceAddressRegionKHR {
            device_address: upload(gpu, &handle, Usage::SHADER_BINDING_TABLE_KHR),
            stride: HANDLE_SIZE,
            size: HANDLE_SIZE,
        }
    });
    Tracer { pipeline, tables }
}

fn launch(gpu: &Gpu, cmd: vk::CommandBuffer, tracer: &Tracer) {
    let [raygen, miss, hit, callable] = &tracer.tables;
    validated!(gpu.cmd_trace_rays_khr(cmd, raygen, miss, hit, callable, RAYS, 1, 1));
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
    Case::new(setup()).run(
        |gpu| {
            let data = gpu.buffer(u64::from(RAYS) * 4, Usage::STORAGE_BUFFER);
            let (set_layouts, sets): (Vec<_>, Vec<_>) =
                [gpu.storage_set(&[data.handle]), scene_set(gpu)].into_iter().unzip();
            let layout = gpu.pipeline_layout(&set_layouts, 0);
            let [heavy, light] = [("heavy_rays", 60_000), ("light_rays", 1)]
                .map(|(name, steps)| tracer(gpu, layout, &shaders(name, steps)));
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
            assert!(heavy.median_ns > light.median_ns, "{heavy:?} {light:?}");
            let commands: Vec<_> = report.commands.iter().map(|c| (c.name.as_str(), c.calls)).collect();
            assert_eq!(commands, [("vkCmdBuildAccelerationStructuresKHR", 2)]);
            assert_slice_counts(&recording, &[("rays", 15), ("build", 2), ("gpu", 0)]);
        },
    );
}
