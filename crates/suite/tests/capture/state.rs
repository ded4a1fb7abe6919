//! Constants, pipelines, shader objects, and the kinds of dispatch.

use vk::ExtShaderObjectExtensionDeviceCommands;

use crate::support::*;

#[test]
fn overlapping_push_constant_updates() {
    plain().run(
        |gpu| {
            let kernel = Kernel::new(gpu, &push_mixer("mixer"), &[]);
            kernel.run_commands(|cmd| {
                kernel.push(cmd, 8, &noise(2));
                kernel.push(cmd, 0, &noise(8));
                kernel.bind(cmd);
                kernel.push(cmd, 4, &noise(4));
                kernel.push(cmd, 12, &noise(3));
                kernel.dispatch(cmd);
                kernel.push(cmd, 0, &noise(8));
            });
        },
        round_trip,
    );
}

#[test]
fn push_constants_that_start_late_and_end_at_the_limit() {
    plain().run(
        |gpu| {
            let shader = mixer("layout(push_constant) uniform Pushed { layout(offset = 112) uvec4 a; };", "take(a);");
            let kernel = Kernel::new(gpu, &shader, &[]);
            kernel.run_with(|cmd| kernel.push(cmd, PUSH_BYTES - 16, &noise(4)));
        },
        round_trip,
    );
}

#[test]
fn state_lasts_from_an_earlier_dispatch_and_pipeline() {
    plain().run(
        |gpu| {
            let kernel = Kernel::new(gpu, &push_mixer("first"), &[]);
            let second = gpu.compute_pipeline(kernel.layout, &push_mixer("second"));
            kernel.run_with(|cmd| {
                kernel.push(cmd, 0, &noise(8));
                kernel.dispatch(cmd);
                gpu.bind_compute(cmd, second);
                kernel.push(cmd, 20, &noise(1));
            });
        },
        reproduces(1, &[RESULT]),
    );
}

/// Calls `create` with a shader and values for it: out of order, with a gap in the data, one
/// constant left at its default and one entry that matches none.
fn specialized<T>(create: impl FnOnce(&Shader, &vk::SpecializationInfo) -> T) -> T {
    let shader = mixer(
        "layout(local_size_x_id = 9) in; layout(constant_id = 0) const uint factor = 1;
         layout(constant_id = 3) const bool flip = false; layout(constant_id = 4) const float scale = 1;
         layout(constant_id = 5) const uint untouched = 77;",
        "take(factor); take(floatBitsToUint(scale)); take(untouched); take(gl_LocalInvocationID.x);
         if (flip) state = ~state;",
    );
    let data = bytes_of(&[0.1_f32.to_bits(), 0xdead, 32, vk::TRUE, 0x1234_5678]);
    let entries = [(9, 8), (0, 16), (40, 4), (4, 0), (3, 12)].map(|(constant_id, offset)| vk::SpecializationMapEntry {
        constant_id,
        offset,
        size: 4,
    });
    create(&shader, &vk::SpecializationInfo::builder().map_entries(&entries).data(&data))
}

pub fn run_specialized(gpu: &Gpu) {
    specialized(|shader, values| {
        let module = gpu.module(shader);
        let stage = shader.stage_info(module).specialization_info(values);
        let kernel = Kernel::without_pipeline(gpu, &[]).with_pipeline(pipeline_info(stage));
        gpu.destroy(module);
        kernel
    })
    .run();
}

#[test]
fn specialization_of_a_module_that_is_then_destroyed() {
    plain().run(run_specialized, round_trip);
}

#[test]
fn required_subgroup_size() {
    let setup = Setup::vulkan(1, 3)
        .feature::<Vulkan13>(|f| &mut f.subgroup_size_control)
        .feature::<Vulkan13>(|f| &mut f.compute_full_subgroups);
    Case::new(setup).run(
        |gpu| {
            let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
            let mut properties = vk::PhysicalDeviceProperties2::builder().push_next(&mut sizes);
            validated!(gpu.instance.get_physical_device_properties2(gpu.physical, &mut properties));
            let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::builder()
                .required_subgroup_size(sizes.min_subgroup_size);
            let extension = "#extension GL_KHR_shader_subgroup_arithmetic : require";
            let shader = mixer_for("vulkan1.1", "mixer", extension, "take(subgroupAdd(state)); take(gl_SubgroupSize);");
            let stage = shader
                .stage_info(gpu.module(&shader))
                .flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS)
                .push_next(&mut required);
            Kernel::without_pipeline(gpu, &[]).with_pipeline(pipeline_info(stage)).run();
        },
        |program| {
            round_trip(program);
            // A software driver has one size, so the bytes cannot show that the request was kept.
            let size = &manifest(program)["dispatch"]["shader"]["required_subgroup_size"];
            assert!(size.as_u64().is_some_and(u64::is_power_of_two), "{size}");
        },
    );
}

/// The shader object replaces a pipeline that was bound before it.
pub fn run_shader_object(gpu: &Gpu) {
    let kernel = Kernel::new(gpu, &mixer("", "take(1u);"), &[]);
    let stage = vk::ShaderStageFlags::COMPUTE;
    let object = specialized(|shader, values| {
        let (code, layouts) = (bytes_of(&shader.words), [kernel.sets[0].layout]);
        let ranges = [vk::PushConstantRange::builder().stage_flags(vk::ShaderStageFlags::ALL).size(PUSH_BYTES)];
        let info = vk::ShaderCreateInfoEXT::builder()
            .stage(stage)
            .code_type(vk::ShaderCodeTypeEXT::SPIRV)
            .code(&code)
            .name(shader.name.as_bytes_with_nul())
            .set_layouts(&layouts)
            .push_constant_ranges(&ranges)
            .specialization_info(values);
        gpu.own(validated!(gpu.create_shaders_ext(&[info], None)).map(|(objects, _)| objects[0]))
    });
    kernel.run_with(|cmd| validated!(gpu.cmd_bind_shaders_ext(cmd, &[stage], &[object])));
}

#[test]
fn shader_objects() {
    Case::new(shader_object_setup())
        .needs_validation(268)
        .must_run_on(CURRENT_LAVAPIPE)
        .run(run_shader_object, round_trip);
}

#[test]
fn code_given_to_the_pipeline_with_no_module() {
    let setup = Setup::vulkan(1, 4).feature::<vk::PhysicalDeviceVulkan14Features>(|f| &mut f.maintenance5);
    Case::new(setup).needs_validation(303).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let shader = mixer("", "take(i);");
            let mut code = shader.module_info();
            let stage = shader.stage_info(vk::ShaderModule::null()).push_next(&mut code);
            Kernel::without_pipeline(gpu, &[]).with_pipeline(pipeline_info(stage)).run();
        },
        round_trip,
    );
}

/// Each workgroup of a grid of up to 4 by 2 by 2 changes a part of the result of its own.
fn grid_mixer() -> Shader {
    let body = "uvec3 group = gl_WorkGroupID; i += (group.y + 2 * group.z) * 256; state = result[i];
                take(uvec4(group, 0)); take(uvec4(gl_NumWorkGroups, 0));";
    mixer("", body)
}

fn has_groups(groups: [u32; 3]) -> impl Fn(&Program) {
    move |program| {
        capture(program, FIRST_DISPATCH);
        assert_eq!(assert_replay_gives(program, &[RESULT], &program.output)["groups"], serde_json::json!(groups));
    }
}

/// The arguments are right only while the dispatch runs.
fn dispatch_indirectly(gpu: &Gpu) {
    let kernel = Kernel::new(gpu, &grid_mixer(), &[]);
    let arguments = device_local(gpu, &[1; 5], Usage::INDIRECT_BUFFER);
    let [right, wrong] = [[1, 1, 3, 1, 2], [2_u32; 5]].map(|words| gpu.buffer_with(&words, Usage::TRANSFER_SRC).handle);
    kernel.run_commands(|cmd| {
        copy(gpu, cmd, right, arguments, 20);
        kernel.bind(cmd);
        validated!(gpu.cmd_dispatch_indirect(cmd, arguments, 8));
        copy(gpu, cmd, wrong, arguments, 20);
    });
}

#[test]
fn indirect_dispatches() {
    plain().run(dispatch_indirectly, has_groups([3, 1, 2]));
}

#[test]
fn indirect_arguments_in_memory_that_cannot_be_mapped() {
    plain().quirk(Quirk::UnmappableMemory).run(dispatch_indirectly, has_groups([3, 1, 2]));
}

pub fn dispatch_from_a_base(gpu: &Gpu) {
    let shader = grid_mixer();
    let info = pipeline_info(shader.stage_info(gpu.module(&shader))).flags(vk::PipelineCreateFlags::DISPATCH_BASE);
    let kernel = Kernel::without_pipeline(gpu, &[]).with_pipeline(info);
    kernel.run_commands(|cmd| {
        kernel.bind(cmd);
        validated!(gpu.cmd_dispatch_base(cmd, 2, 0, 1, 2, 2, 1));
    });
}

#[test]
fn base_dispatches() {
    Case::new(Setup::vulkan(1, 1)).run(dispatch_from_a_base, has_groups([2, 2, 1]));
}

fn secondary(gpu: &Gpu, kernel: &Kernel) -> vk::CommandBuffer {
    let inheritance = vk::CommandBufferInheritanceInfo::default();
    let begin = vk::CommandBufferBeginInfo::builder()
        .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
        .inheritance_info(&inheritance);
    gpu.record_into(gpu.command_buffer(gpu.pool, vk::CommandBufferLevel::SECONDARY), &begin, |cmd| {
        kernel.bind(cmd);
        kernel.push(cmd, 0, &noise(8));
        kernel.dispatch(cmd);
    })
}

/// The secondary is recorded first and runs second, on what the primary's own dispatch left.
#[test]
fn dispatches_in_secondaries() {
    plain().run(
        |gpu| {
            let kernel = Kernel::new(gpu, &push_mixer("mixer"), &[]);
            let inner = secondary(gpu, &kernel);
            kernel.run_commands(|cmd| {
                kernel.push(cmd, 0, &noise(8));
                kernel.bind_and_dispatch(cmd);
                validated!(gpu.cmd_execute_commands(cmd, &[inner]));
            });
        },
        round_trip,
    );
}

#[test]
fn the_first_of_two_executions_of_a_secondary_in_one_primary() {
    plain().run(
        |gpu| {
            let kernel = Kernel::new(gpu, &push_mixer("mixer"), &[]);
            let data = noisy(gpu, RESULT_BYTES, Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC);
            kernel.sets[0].write(gpu, &[Binding::storage(0, data.handle)]);
            let (inner, between) = (secondary(gpu, &kernel), gpu.buffer(RESULT_BYTES, Usage::TRANSFER_DST));
            gpu.run(|cmd| {
                validated!(gpu.cmd_execute_commands(cmd, &[inner]));
                copy(gpu, cmd, data.handle, between.handle, RESULT_BYTES);
                validated!(gpu.cmd_execute_commands(cmd, &[inner]));
            });
            assert_ne!(between.bytes(), data.bytes());
            output(&between.bytes());
        },
        round_trip,
    );
}

#[test]
fn submitted_with_synchronization2() {
    Case::new(Setup::vulkan(1, 3).feature::<Vulkan13>(|f| &mut f.synchronization2)).run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let buffers = [vk::CommandBufferSubmitInfo::builder().command_buffer(kernel.record())];
            let batch = vk::SubmitInfo2::builder().command_buffer_infos(&buffers);
            validated!(gpu.queue_submit2(gpu.queue, &[batch], vk::Fence::null())).unwrap();
            validated!(gpu.queue_wait_idle(gpu.queue)).unwrap();
            output(&kernel.result.bytes());
        },
        round_trip,
    );
}

#[test]
fn on_a_compute_queue_with_no_timestamps() {
    plain().quirk(Quirk::SeveralQueues).on_one_driver().run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let cmd = gpu.record_from(gpu.command_pool(1), |cmd| kernel.bind_and_dispatch(cmd));
            gpu.wait(gpu.submit_to(validated!(gpu.get_device_queue(1, 0)), &[cmd]));
            output(&kernel.result.bytes());
        },
        |program| {
            capture(program, FIRST_DISPATCH);
            assert!(assert_replay_gives(program, &[RESULT], &program.output)["program_gpu_ns"].is_null());
        },
    );
}
