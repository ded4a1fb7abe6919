//! Device addresses in specialization constants, in the module itself, and in push data.

use vk::ExtDescriptorHeapExtensionDeviceCommands;

use crate::support::*;

const INT64: &str = "#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require\n";

fn with_int64() -> Case {
    Case::new(address_setup().core_feature(|f| &mut f.shader_int64))
}

/// A round trip, and then the same with probes, whose module is made separately.
fn round_trip_with_probes(program: &Program) {
    round_trip(program);
    let document = try_replay(program, &["--lines", "--json"]).succeeded().json();
    assert_eq!(document["invocations"], RESULT_BYTES / 4);
}

fn literal([low, high]: [u32; 2]) -> String {
    format!("{:#x}ul", u64::from(high) << 32 | u64::from(low))
}

#[test]
fn in_two_specialization_constants() {
    Case::new(address_setup()).run(follow_a_specialized_address, |program| {
        round_trip_with_probes(program);
        let flags = ["compare", CAPTURE, "--sweep", "7=0", "--time-limit", "0"];
        assert_says(&program.shaderprof(&flags).exited_with(1), &["crashed", "running mixer with 7=0"]);
    });
}

#[test]
fn in_a_wide_specialization_constant_and_in_the_default_of_another() {
    with_int64().must_run_on(LAVAPIPE).run(
        |gpu| {
            let declarations = format!(
                "{INT64} layout(constant_id = 0) const uint64_t GIVEN = 0;
                layout(constant_id = 1) const uint64_t LEFT = {};",
                literal(data_address(gpu))
            );
            let shader = pointer_mixer(&declarations, "take(Data(GIVEN).words[i]); take(Data(LEFT).words[i]);");
            run_specialized(gpu, &shader, &[(0, &data_address(gpu))]);
        },
        round_trip_with_probes,
    );
}

#[test]
fn in_specialization_constants_that_the_shader_joins_itself() {
    with_int64().must_run_on(LAVAPIPE).run(
        |gpu| {
            let declarations = format!(
                "{INT64} layout(constant_id = 0) const uint HIGH = 0; layout(constant_id = 1) const uint LOW = 0;"
            );
            let body = "uint64_t address = HIGH; take(Data(address << 32 | LOW).words[i]);";
            let [low, high] = data_address(gpu);
            run_specialized(gpu, &pointer_mixer(&declarations, body), &[(0, &[high]), (1, &[low])]);
        },
        round_trip_with_probes,
    );
}

#[test]
fn in_the_modules_own_constants() {
    with_int64().must_run_on(LAVAPIPE).run(
        |gpu| {
            let [[a, b], [c, d], whole] = [(); 3].map(|()| data_address(gpu));
            let body = format!(
                "const uvec2 table[2] = {{ uvec2({a}u, {b}u), uvec2({c}u, {d}u) }};
                take(Data(table[i % 2]).words[i]);
                uint64_t whole = {};
                take(Data(whole).words[i]);",
                literal(whole)
            );
            Kernel::new(gpu, &pointer_mixer(INT64, &body), &[]).run();
        },
        round_trip_with_probes,
    );
}

/// A pipeline for descriptor heaps has no layout, and this one needs no descriptor either.
#[test]
fn in_push_data() {
    let setup = Setup::vulkan(1, 4)
        .extension(vk::EXT_DESCRIPTOR_HEAP_EXTENSION)
        .feature::<Vulkan12>(|f| &mut f.buffer_device_address)
        .feature::<vk::PhysicalDeviceVulkan14Features>(|f| &mut f.maintenance5)
        .feature::<vk::PhysicalDeviceDescriptorHeapFeaturesEXT>(|f| &mut f.descriptor_heap);
    let source = "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Data { uint words[]; };
        layout(push_constant) uniform Pushed { uint step; Data data; };
        void main() { data.words[gl_WorkGroupID.x] += step; }";
    Case::new(setup).needs_validation(341).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let shader = Shader::compile(vk::ShaderStageFlags::COMPUTE, "vulkan1.2", "add", source);
            let mut flags =
                vk::PipelineCreateFlags2CreateInfo::builder().flags(vk::PipelineCreateFlags2::DESCRIPTOR_HEAP_EXT);
            let pipeline =
                pipeline_from(gpu, pipeline_info(shader.stage_info(gpu.module(&shader))).push_next(&mut flags));
            let data = noisy(gpu, RESULT_BYTES, ADDRESSED);
            let pushed = [5, gpu.address(data.handle)];
            gpu.run(|cmd| {
                gpu.bind_compute(cmd, pipeline);
                let range = vk::HostAddressRangeConstEXT { address: pushed.as_ptr().cast(), size: 16 };
                validated!(gpu.cmd_push_data_ext(cmd, &vk::PushDataInfoEXT::builder().data(range)));
                validated!(gpu.cmd_dispatch(cmd, GROUPS, 1, 1));
            });
            output(&data.bytes());
        },
        |program| {
            capture(program, FIRST_DISPATCH);
            assert_eq!(try_replay(program, &["--json"]).succeeded().json()["verified"], true);
        },
    );
}
