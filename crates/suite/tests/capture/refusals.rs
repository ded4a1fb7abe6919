//! What cannot be captured is refused by name, and the program runs on unharmed.

use shaderprof_suite::parts::storage_descriptor;
use vk::{
    ExtDescriptorBufferExtensionDeviceCommands, ExtDescriptorHeapExtensionDeviceCommands,
    KhrAccelerationStructureExtensionDeviceCommands,
};

use crate::support::*;

/// A top-level structure with no instances.
fn empty_scene(gpu: &Gpu) -> vk::AccelerationStructureKHR {
    const AMPLE: u64 = 1 << 16;
    let level = vk::AccelerationStructureTypeKHR::TOP_LEVEL;
    let [storage, scratch] = [Usage::ACCELERATION_STRUCTURE_STORAGE_KHR, Usage::STORAGE_BUFFER]
        .map(|usage| gpu.buffer(AMPLE, usage | Usage::SHADER_DEVICE_ADDRESS).handle);
    let info = vk::AccelerationStructureCreateInfoKHR::builder().buffer(storage).size(AMPLE).type_(level);
    let scene = gpu.own(validated!(gpu.create_acceleration_structure_khr(&info, None)));
    let geometry = [vk::AccelerationStructureGeometryKHR::builder()
        .geometry_type(vk::GeometryTypeKHR::INSTANCES)
        .geometry(vk::AccelerationStructureGeometryDataKHR { instances: Default::default() })];
    let build = vk::AccelerationStructureBuildGeometryInfoKHR::builder()
        .type_(level)
        .geometries(&geometry)
        .dst_acceleration_structure(scene)
        .scratch_data(vk::DeviceOrHostAddressKHR { device_address: gpu.address(scratch).next_multiple_of(STEP) });
    let nothing = [vk::AccelerationStructureBuildRangeInfoKHR::default()];
    gpu.run(|cmd| validated!(gpu.cmd_build_acceleration_structures_khr(cmd, &[build], &[&nothing])));
    scene
}

#[test]
fn acceleration_structures() {
    let setup = address_setup()
        .extension(vk::KHR_DEFERRED_HOST_OPERATIONS_EXTENSION)
        .extension(vk::KHR_ACCELERATION_STRUCTURE_EXTENSION)
        .extension(vk::KHR_RAY_QUERY_EXTENSION)
        .feature::<vk::PhysicalDeviceAccelerationStructureFeaturesKHR>(|f| &mut f.acceleration_structure)
        .feature::<vk::PhysicalDeviceRayQueryFeaturesKHR>(|f| &mut f.ray_query);
    Case::new(setup).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let kind = Kind::ACCELERATION_STRUCTURE_KHR;
            let (set, scenes) = (Set::new(gpu, &[Binding::empty(0, kind, 1)]), [empty_scene(gpu)]);
            let mut scenes = vk::WriteDescriptorSetAccelerationStructureKHR::builder().acceleration_structures(&scenes);
            let mut write = vk::WriteDescriptorSet::builder().dst_set(set.handle).descriptor_type(kind);
            write.descriptor_count = 1;
            validated!(gpu.update_descriptor_sets(&[write.push_next(&mut scenes)], &[] as &[vk::CopyDescriptorSet]));
            let declarations = "#extension GL_EXT_ray_query : require
                                layout(AT(0)) uniform accelerationStructureEXT scene;";
            let body = "rayQueryEXT query; rayQueryInitializeEXT(query, scene, 0, 0xff, vec3(i), 0, vec3(0, 0, 1), 9);
                        take(uint(rayQueryProceedEXT(query)));";
            Kernel::new(gpu, &mixer_for("vulkan1.2", "mixer", declarations, body), &[set]).run();
        },
        refused(&["acceleration structure", "set 1 binding 0"]),
    );
}

/// Dispatches `pipeline` after `bind` has pointed its result binding at the address that it is given.
fn run_by_address(gpu: &Gpu, pipeline: vk::Pipeline, bind: impl FnOnce(vk::CommandBuffer, u64)) {
    let result = noisy(gpu, RESULT_BYTES, Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS);
    let before = result.bytes();
    gpu.run(|cmd| {
        gpu.bind_compute(cmd, pipeline);
        bind(cmd, gpu.address(result.handle));
        validated!(gpu.cmd_dispatch(cmd, GROUPS, 1, 1));
    });
    assert_ne!(result.bytes(), before);
    output(&result.bytes());
}

#[test]
#[expect(deprecated, reason = "programs still use them")]
fn descriptor_buffers() {
    let setup = Setup::vulkan(1, 3)
        .extension(vk::EXT_DESCRIPTOR_BUFFER_EXTENSION)
        .feature::<Vulkan12>(|f| &mut f.buffer_device_address)
        .feature::<vk::PhysicalDeviceDescriptorBufferFeaturesEXT>(|f| &mut f.descriptor_buffer);
    Case::new(setup).needs_validation(268).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let flags = vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT;
            let set = Set::layout_of(gpu, &[Binding::empty(0, Kind::STORAGE_BUFFER, 1)], flags).layout;
            let (layout, shader) = (gpu.pipeline_layout(&[set], 0), mixer("", "take(i);"));
            let info = pipeline_info(shader.stage_info(gpu.module(&shader))).layout(layout);
            let pipeline = pipeline_from(gpu, info.flags(vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT));
            run_by_address(gpu, pipeline, |cmd, address| {
                let usage = Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT | Usage::SHADER_DEVICE_ADDRESS;
                let table = gpu.buffer(validated!(gpu.get_descriptor_set_layout_size_ext(set)), usage);
                let offset = validated!(gpu.get_descriptor_set_layout_binding_offset_ext(set, 0));
                table.write(offset as usize, &storage_descriptor(gpu, address, RESULT_BYTES));
                let binding = vk::DescriptorBufferBindingInfoEXT::builder().address(gpu.address(table.handle));
                validated!(gpu.cmd_bind_descriptor_buffers_ext(cmd, &[binding.usage(usage)]));
                validated!(gpu.cmd_set_descriptor_buffer_offsets_ext(cmd, COMPUTE, layout, 0, &[0], &[0]));
            });
        },
        refused(&["descriptor buffer"]),
    );
}

#[test]
fn descriptor_heaps() {
    let setup = Setup::vulkan(1, 4)
        .extension(vk::EXT_DESCRIPTOR_HEAP_EXTENSION)
        .feature::<Vulkan12>(|f| &mut f.buffer_device_address)
        .feature::<vk::PhysicalDeviceVulkan14Features>(|f| &mut f.maintenance5)
        .feature::<vk::PhysicalDeviceDescriptorHeapFeaturesEXT>(|f| &mut f.descriptor_heap);
    Case::new(setup).needs_validation(341).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let shader = mixer_for("vulkan1.2", "mixer", "", "take(i);");
            let mappings = [vk::DescriptorSetAndBindingMappingEXT::builder()
                .binding_count(1)
                .resource_mask(vk::SpirvResourceTypeFlagsEXT::ALL)
                .source(vk::DescriptorMappingSourceEXT::PUSH_ADDRESS)];
            let mut mapping = vk::ShaderDescriptorSetAndBindingMappingInfoEXT::builder().mappings(&mappings);
            let mut flags =
                vk::PipelineCreateFlags2CreateInfo::builder().flags(vk::PipelineCreateFlags2::DESCRIPTOR_HEAP_EXT);
            let info = pipeline_info(shader.stage_info(gpu.module(&shader)).push_next(&mut mapping));
            run_by_address(gpu, pipeline_from(gpu, info.push_next(&mut flags)), |cmd, address| {
                let data = vk::HostAddressRangeConstEXT { address: (&raw const address).cast(), size: 8 };
                validated!(gpu.cmd_push_data_ext(cmd, &vk::PushDataInfoEXT::builder().data(data)));
            });
        },
        refused(&["heap"]),
    );
}

/// Dispatch 0 reads a sparse buffer. Dispatch 1 does not, and can be captured.
#[test]
fn sparse_buffers() {
    sparse_case().run(
        |gpu| {
            read_sparse(gpu);
            one_dispatch(gpu);
        },
        |program| {
            refused(&["sparse", "set 1 binding 0"])(program);
            capture(program, &["-d", "1"]);
            assert_replay_gives(program, &[RESULT], &program.output[RESULT_BYTES as usize..]);
        },
    );
}

#[test]
fn multisampled_images() {
    plain().run(|gpu| read_multisampled(gpu, "mixer", 0), refused(&["multisampl", "set 1 binding 0"]));
}
