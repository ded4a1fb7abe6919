//! Acceleration structures.

use vk::{BufferUsageFlags as Usage, KhrAccelerationStructureExtensionDeviceCommands};

use crate::prelude::*;

/// Vulkan 1.2 with ray-tracing pipelines and every kind of launch.
pub fn ray_setup() -> Setup {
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

/// A case for a [`ray_setup`], or for one that adds to it.
pub fn ray_case(setup: Setup) -> Case {
    Case::new(setup).must_run_on(CURRENT_LAVAPIPE)
}

/// The device address of a copy of `values`, aligned for any use here.
pub fn upload<T: Copy>(gpu: &Gpu, values: &[T], usage: Usage) -> u64 {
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
    let geometry = [vk::AccelerationStructureGeometryKHR::builder()
        .geometry_type(kind)
        .geometry(data)
        .flags(vk::GeometryFlagsKHR::NO_DUPLICATE_ANY_HIT_INVOCATION)];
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

#[derive(Clone, Copy)]
pub enum Primitive {
    Triangle([[f32; 3]; 3]),
    /// The least and the greatest corner of the box around a procedural shape.
    Bounds([[f32; 3]; 2]),
}

/// One instance of one primitive that is not opaque, made by two builds.
fn scene(gpu: &Gpu, primitive: Primitive) -> vk::AccelerationStructureKHR {
    use vk::{AccelerationStructureGeometryDataKHR as Data, AccelerationStructureTypeKHR as Level};
    let bottom = match primitive {
        Primitive::Triangle(corners) => {
            let triangles = vk::AccelerationStructureGeometryTrianglesDataKHR::builder()
                .vertex_format(vk::Format::R32G32B32_SFLOAT)
                .vertex_data(build_input(gpu, &corners))
                .vertex_stride(12)
                .max_vertex(2)
                .index_type(vk::IndexType::NONE_KHR)
                .build();
            build(gpu, Level::BOTTOM_LEVEL, vk::GeometryTypeKHR::TRIANGLES, Data { triangles })
        }
        Primitive::Bounds(corners) => {
            let aabbs = vk::AccelerationStructureGeometryAabbsDataKHR::builder()
                .data(build_input(gpu, &corners))
                .stride(24)
                .build();
            build(gpu, Level::BOTTOM_LEVEL, vk::GeometryTypeKHR::AABBS, Data { aabbs })
        }
    };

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

/// A set that holds a scene of one `primitive`, and its layout.
pub fn scene_set(gpu: &Gpu, primitive: Primitive) -> (vk::DescriptorSetLayout, vk::DescriptorSet) {
    let kind = vk::DescriptorType::ACCELERATION_STRUCTURE_KHR;
    let layout = gpu.set_layout(&[kind]);
    let set = gpu.descriptor_set(layout, &[kind]);
    let scenes = [scene(gpu, primitive)];
    let mut scenes = vk::WriteDescriptorSetAccelerationStructureKHR::builder().acceleration_structures(&scenes);
    let mut write = vk::WriteDescriptorSet::builder().dst_set(set).descriptor_type(kind).push_next(&mut scenes);
    write.descriptor_count = 1;
    validated!(gpu.update_descriptor_sets(&[write], &[] as &[vk::CopyDescriptorSet]));
    (layout, set)
}
