//! A capture from one driver, replayed on the others.

use shaderprof_suite::{drivers, skip};

use crate::state::run_shader_object;
use crate::support::*;

/// Captures dispatch 0, and calls `check` with the program on each other driver.
fn on_the_others(check: impl Fn(&Program)) -> impl Fn(&Program) {
    move |program| {
        let others: Vec<_> = drivers().into_iter().filter(|driver| *driver != program.driver).collect();
        if others.is_empty() {
            return skip("there is no second driver in SHADERPROF_TEST_DRIVERS");
        }
        capture(program, FIRST_DISPATCH);
        for driver in &others {
            check(&program.on(driver));
        }
    }
}

fn replays(program: &Program) {
    assert_replay_gives(program, &[RESULT], &program.output);
}

/// All in integers, which every driver computes alike. The offsets suit only the first driver.
#[test]
fn buffers_images_and_addresses() {
    Case::new(address_setup()).run(
        |gpu| {
            let offset = gpu.properties().limits.min_storage_buffer_offset_alignment;
            let data = noisy(gpu, RESULT_BYTES + offset, Usage::STORAGE_BUFFER).handle;
            let texture = Texture::sampled(gpu, &sampled_info(vk::Format::R8G8B8A8_UINT).mip_levels(3));
            let bindings = [
                Binding::storages(0, &[range(data, offset, RESULT_BYTES)]),
                Binding::combined(1, texture.descriptor()),
                Binding::images(2, Kind::STORAGE_IMAGE, &[Texture::storage(gpu).descriptor()]),
                Binding::texels(3, Kind::UNIFORM_TEXEL_BUFFER, &[texel_input(gpu)]),
            ];
            let declarations = "#extension GL_EXT_buffer_reference : require
                layout(buffer_reference) buffer Data { uint words[]; };
                layout(push_constant) uniform Pushed { Data data; };
                WORDS(0) s; layout(AT(1)) uniform usampler2D levels;
                layout(AT(2), r32ui) uniform uimage2D image; layout(AT(3)) uniform usamplerBuffer texels;";
            let body = "take(s.words[i]); take(data.words[i]); take(texelFetch(texels, int(i)).x);
                int level = int(i % 3); ivec2 at = ivec2(i / 3, i / 67);
                take(texelFetch(levels, at % (ivec2(22, 13) >> level), level));
                take(imageLoad(image, at % imageSize(image)).x);";
            let kernel =
                Kernel::new(gpu, &mixer_for("vulkan1.2", "mixer", declarations, body), &[Set::new(gpu, &bindings)]);
            let address = gpu.address(noisy(gpu, RESULT_BYTES, Usage::SHADER_DEVICE_ADDRESS).handle);
            kernel.run_with(|cmd| kernel.push(cmd, 0, &[address as u32, (address >> 32) as u32]));
        },
        on_the_others(replays),
    );
}

/// The layout reserves all the push constants that the first driver has, and the shader uses few.
#[test]
fn push_constants_that_the_shader_does_not_need_are_not_asked_for() {
    plain().run(
        |gpu| {
            let size = gpu.properties().limits.max_push_constants_size;
            let mut kernel = Kernel::without_pipeline(gpu, &[]);
            kernel.layout = gpu.pipeline_layout(&[kernel.sets[0].layout], size);
            kernel.pipeline = gpu.compute_pipeline(kernel.layout, &push_mixer("mixer"));
            kernel.run_with(|cmd| kernel.push(cmd, 0, &noise(size as usize / 4)));
        },
        on_the_others(replays),
    );
}

#[test]
fn features_that_the_shader_does_not_need_are_not_asked_for() {
    let setup = shader_object_setup()
        .extension(vk::KHR_PUSH_DESCRIPTOR_EXTENSION)
        .core_feature(|f| &mut f.shader_int64)
        .core_feature(|f| &mut f.shader_float64)
        .feature::<Vulkan12>(|f| &mut f.shader_float16)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_partially_bound);
    Case::new(setup).needs_validation(268).must_run_on(CURRENT_LAVAPIPE).run(run_shader_object, on_the_others(replays));
}

/// A driver that can run the program must replay it, and any other must name what it lacks.
fn replays_or_names(feature: &str) -> impl Fn(&Program) {
    on_the_others(move |program| {
        if program.run(program.command()).status.success() {
            replays(program);
        } else {
            assert_says(&try_replay(program, &[]).exited_with(1), &[feature]);
        }
    })
}

#[test]
fn a_feature_that_the_shader_needs_is_named() {
    Case::new(Setup::vulkan(1, 0).core_feature(|f| &mut f.shader_int64)).must_run_on(LAVAPIPE).run(
        |gpu| {
            let extension = "#extension GL_ARB_gpu_shader_int64 : require";
            Kernel::new(gpu, &mixer(extension, "take(uint(uint64_t(state) * 0x123456789ul >> 29));"), &[]).run();
        },
        replays_or_names("shaderInt64"),
    );
}

#[test]
fn a_limit_that_the_dispatch_exceeds_is_named() {
    plain().must_run_on(LAVAPIPE).run(
        |gpu| {
            if gpu.properties().limits.max_bound_descriptor_sets < 6 {
                shaderprof_suite::unsupported("six descriptor sets");
            }
            crate::descriptors::read_sets(gpu, &[5]);
        },
        replays_or_names("maxBoundDescriptorSets"),
    );
}
