//! Shaders that need a feature. Validation fails a replay that does not enable it.

use crate::support::*;

/// Runs a mixer that requires the GLSL `extensions`, with a buffer of noise at binding 0.
fn mix_with(gpu: &Gpu, extensions: &[&str], declarations: &str, body: &str) {
    let required: String = extensions.iter().map(|name| format!("#extension GL_{name} : require\n")).collect();
    let shader = mixer_for("vulkan1.2", "mixer", &(required + declarations), body);
    Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storage(0, input(gpu).handle)])]).run();
}

#[test]
fn small_types() {
    let setup = Setup::vulkan(1, 2)
        .core_feature(|f| &mut f.shader_int16)
        .feature::<vk::PhysicalDeviceVulkan11Features>(|f| &mut f.storage_buffer_16bit_access)
        .feature::<Vulkan12>(|f| &mut f.storage_buffer_8bit_access)
        .feature::<Vulkan12>(|f| &mut f.shader_int8)
        .feature::<Vulkan12>(|f| &mut f.shader_float16);
    let declarations = "layout(AT(0)) buffer Small { uint8_t bytes[1024]; uint16_t halves[1024]; };";
    let body = "take(uint(bytes[i] * uint8_t(3))); take(uint(halves[i] * 3us)); take(vec4(float16_t(i) * 0.5hf));";
    Case::new(setup)
        .must_run_on(LAVAPIPE)
        .run(|gpu| mix_with(gpu, &["EXT_shader_explicit_arithmetic_types"], declarations, body), round_trip);
}

/// No capability in the module says that it needs this one.
#[test]
fn scalar_block_layout() {
    let declarations = "layout(AT(0), scalar) buffer Packed { uvec3 triples[]; };";
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.scalar_block_layout)).run(
        |gpu| mix_with(gpu, &["EXT_scalar_block_layout"], declarations, "take(uvec4(triples[i % 300], 0));"),
        round_trip,
    );
}

#[test]
fn the_memory_model_at_device_scope() {
    let setup = Setup::vulkan(1, 2)
        .feature::<Vulkan12>(|f| &mut f.vulkan_memory_model)
        .feature::<Vulkan12>(|f| &mut f.vulkan_memory_model_device_scope);
    let declarations = "#pragma use_vulkan_memory_model\nWORDS(0) s;";
    let body = "take(atomicAdd(s.words[i], 3, gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed));";
    Case::new(setup).run(|gpu| mix_with(gpu, &["KHR_memory_scope_semantics"], declarations, body), round_trip);
}

/// Small whole numbers add exactly in any order, so this kernel must not be said to vary.
#[test]
fn float_atomics_from_an_extension() {
    type Atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT;
    let setup = Setup::vulkan(1, 2)
        .extension(vk::EXT_SHADER_ATOMIC_FLOAT_EXTENSION)
        .feature::<Atomics>(|f| &mut f.shader_buffer_float32_atomics)
        .feature::<Atomics>(|f| &mut f.shader_buffer_float32_atomic_add);
    let declarations = "layout(AT(0)) coherent buffer Sums { float sums[]; };";
    let body = "uint group = gl_WorkGroupID.x; if (gl_LocalInvocationIndex == 0) sums[group] = 0;
                memoryBarrierBuffer(); barrier(); atomicAdd(sums[group], float(state % 16));
                memoryBarrierBuffer(); barrier(); take(uint(sums[group]));";
    Case::new(setup)
        .must_run_on(LAVAPIPE)
        .run(|gpu| mix_with(gpu, &["EXT_shader_atomic_float"], declarations, body), round_trip);
}

#[test]
fn arrays_indexed_differently_by_each_invocation() {
    let setup = Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.shader_storage_buffer_array_non_uniform_indexing);
    Case::new(setup.core_feature(|f| &mut f.shader_storage_buffer_array_dynamic_indexing))
        .must_run_on(RECENT_SOFTWARE)
        .run(
            |gpu| {
                let declarations = "#extension GL_EXT_nonuniform_qualifier : require\nWORDS(0) s[3];";
                let shader = mixer_for("vulkan1.2", "mixer", declarations, "take(s[nonuniformEXT(i % 3)].words[i]);");
                Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storages(0, &inputs::<3>(gpu))])]).run();
            },
            round_trip,
        );
}

/// Real programs do this, and software drivers let them.
#[test]
fn a_shader_that_ran_without_a_feature_that_it_needs_replays_on_that_device() {
    Case::new(Setup::vulkan(1, 2)).tolerating("VUID-VkShaderModuleCreateInfo-pCode-08740").needs_validation(268).run(
        |gpu| {
            let declarations = "#extension GL_EXT_nonuniform_qualifier : require\nWORDS(0) s[];";
            let shader = mixer_for("vulkan1.2", "mixer", declarations, "take(s[gl_WorkGroupID.y].words[i]);");
            Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storages(0, &inputs::<2>(gpu))])]).run();
        },
        round_trip,
    );
}
