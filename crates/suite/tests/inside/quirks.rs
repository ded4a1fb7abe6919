//! The test layer's clock quirks do what the other tests rely on.

use std::os::unix::process::ExitStatusExt;

use vulkanalia::vk::ExtShaderObjectExtensionDeviceCommands;

use crate::support::*;

/// Every invocation stores both clocks, each read as a pair and as a 64-bit integer.
const READER: &str = "
    #extension GL_ARB_shader_clock : require
    #extension GL_EXT_shader_realtime_clock : require
    #extension GL_ARB_gpu_shader_int64 : require
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer Data { uvec4 readings[]; };
    void main() {
        uvec4 low = uvec4(clock2x32ARB().x, clockARB(), clockRealtime2x32EXT().x, clockRealtimeEXT());
        readings[gl_GlobalInvocationID.x] = low;
    }";

fn both_clocks() -> Setup {
    with_subgroup_clock(setup())
        .feature::<vk::PhysicalDeviceShaderClockFeaturesKHR>(|f| &mut f.shader_device_clock)
        .core_feature(|f| &mut f.shader_int64)
}

/// The bits that were ever set in each of the reader's four kinds of reading.
fn bits_seen(output: &[u8]) -> [u32; 4] {
    let words = words_of(output);
    [0, 1, 2, 3].map(|kind| words.iter().skip(kind).step_by(4).fold(0, |bits, word| bits | word))
}

#[test]
fn readings_keep_only_the_bits_of_the_altered_clock() {
    let alterations = [
        (Quirk::NarrowSubgroupClock, [0xf_ffff, 0xf_ffff, !0, !0]),
        (Quirk::NarrowDeviceClock, [!0, !0, 0xf_ffff, 0xf_ffff]),
        (Quirk::CoarseClock, [!0xfff; 4]),
        (Quirk::SlowClock, [!0 >> 3; 4]),
    ];
    for (quirk, masks) in alterations {
        with_real_clock(Case::new(both_clocks()).quirk(quirk).must_run_on(LAVAPIPE), |bench| {
            let seen = bits_seen(&bench.output_of(&bench.glsl(READER)));
            assert!(seen.iter().zip(masks).all(|(&bits, mask)| bits != 0 && bits & !mask == 0), "{quirk:?}: {seen:x?}");
        });
    }
}

/// Runs the reader through what `bind` makes of it, and outputs the readings.
fn read_through(gpu: &Gpu, bind: impl FnOnce(vk::CommandBuffer, &Shader, vk::DescriptorSetLayout)) {
    let shader = Shader::compute("main", READER);
    let data = gpu.buffer(64 * 16, vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    gpu.run(|cmd| {
        bind(cmd, &shader, set_layout);
        gpu.bind_sets(cmd, gpu.pipeline_layout(&[set_layout], 0), &[set]);
        validated!(gpu.cmd_dispatch(cmd, 1, 1, 1));
    });
    output(&data.bytes());
}

fn assert_coarse(program: &Program) {
    let seen = bits_seen(&program.output);
    assert!(seen.iter().all(|&bits| bits != 0 && bits & 0xfff == 0), "{seen:x?}");
}

#[test]
fn inline_modules_are_altered() {
    let setup = both_clocks()
        .extension(vk::KHR_MAINTENANCE5_EXTENSION)
        .feature::<vk::PhysicalDeviceMaintenance5Features>(|f| &mut f.maintenance5);
    let program = |gpu: &Gpu| {
        read_through(gpu, |cmd, shader, set_layout| {
            let mut code = shader.module_info();
            let stage = shader.stage_info(vk::ShaderModule::null()).push_next(&mut code);
            gpu.bind_compute(cmd, gpu.compute_pipeline_of(gpu.pipeline_layout(&[set_layout], 0), &stage));
        });
    };
    Case::new(setup)
        .quirk(Quirk::CoarseClock)
        .needs_validation(303)
        .must_run_on(CURRENT_LAVAPIPE)
        .run(program, assert_coarse);
}

#[test]
fn shader_objects_are_altered() {
    let setup = both_clocks()
        .extension(vk::EXT_SHADER_OBJECT_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderObjectFeaturesEXT>(|f| &mut f.shader_object);
    let program = |gpu: &Gpu| {
        read_through(gpu, |cmd, shader, set_layout| {
            let (code, layouts) = (bytes_of(&shader.words), [set_layout]);
            let info = vk::ShaderCreateInfoEXT::builder()
                .stage(shader.stage)
                .code_type(vk::ShaderCodeTypeEXT::SPIRV)
                .code(&code)
                .name(shader.name.as_bytes_with_nul())
                .set_layouts(&layouts);
            let object = gpu.own(validated!(gpu.create_shaders_ext(&[info], None)).map(|(objects, _)| objects[0]));
            validated!(gpu.cmd_bind_shaders_ext(cmd, &[shader.stage], &[object]));
        });
    };
    Case::new(setup)
        .quirk(Quirk::CoarseClock)
        .needs_validation(268)
        .must_run_on(CURRENT_LAVAPIPE)
        .run(program, assert_coarse);
}

#[test]
fn reading_a_hidden_clock_ends_the_program() {
    let setup = with_subgroup_clock(setup()).core_feature(|f| &mut f.shader_int64);
    let case = Case::new(setup).quirk(Quirk::NoDeviceClock).tolerating("VUID-RuntimeSpirv-shaderDeviceClock-06268");
    with_real_clock(case.on_one_driver().must_run_on(LAVAPIPE), |bench| {
        let outcome = bench.program.run(bench.running(&bench.glsl(READER)).command());
        assert!(outcome.status.signal().is_some() && outcome.stderr.contains("the device lacks"), "{outcome}");
    });
}
