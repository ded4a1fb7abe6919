//! The kinds of descriptor, and the shapes of sets.

use vk::DescriptorBindingFlags as Flags;

use crate::support::*;

#[test]
fn parts_of_uniform_and_storage_buffers() {
    plain().run(
        |gpu| {
            let data = noisy(gpu, 8 * STEP, Usage::UNIFORM_BUFFER | Usage::STORAGE_BUFFER).handle;
            let bindings = [
                Binding::buffers(0, Kind::UNIFORM_BUFFER, &[range(data, STEP, STEP)]),
                Binding::storages(7, &[range(data, 3 * STEP, 404)]),
            ];
            let body = "take(u.rows[i % 16]); take(s.words[i % s.words.length()]);";
            Kernel::of(gpu, &bindings, "ROWS(0) u; WORDS(7) s;", body).run();
        },
        round_trip,
    );
}

#[test]
fn texel_buffers_keep_their_formats_and_ranges() {
    plain().run(
        |gpu| {
            let colours = noisy(gpu, 4 * STEP, Usage::UNIFORM_TEXEL_BUFFER).handle;
            let written = noisy(gpu, STEP + RESULT_BYTES, Usage::STORAGE_TEXEL_BUFFER);
            let colours = texel_view(gpu, vk::Format::R8G8B8A8_SNORM, range(colours, STEP, 300));
            let tail = texel_view(gpu, vk::Format::R32_UINT, range(written.handle, STEP, vk::WHOLE_SIZE));
            let bindings = [
                Binding::texels(0, Kind::UNIFORM_TEXEL_BUFFER, &[colours]),
                Binding::texels(1, Kind::STORAGE_TEXEL_BUFFER, &[tail]),
            ];
            let declarations = "layout(AT(0)) uniform samplerBuffer c; layout(AT(1), r32ui) uniform uimageBuffer w;";
            let body = "take(texelFetch(c, int(i) % textureSize(c))); take(imageLoad(w, int(i)).x);
                        imageStore(w, int(i), uvec4(state)); take(uint(imageSize(w)));";
            Kernel::of(gpu, &bindings, declarations, body).run();
            output(&written.bytes()[STEP as usize..]);
        },
        reproduces(0, &[RESULT, "1.1"]),
    );
}

const SAMPLING: &str = "layout(AT(0)) uniform texture2D separate; layout(AT(1)) uniform sampler filtering;
                        layout(AT(2)) uniform sampler2D combined;";

fn sample_both(gpu: &Gpu, filtering: Binding, combined: Binding) {
    let bindings = [Binding::images(0, Kind::SAMPLED_IMAGE, &[picture(gpu)]), filtering, combined];
    let body = "take(textureLod(sampler2D(separate, filtering), p.xy, 0)); take(textureLod(combined, p.yz, 0));";
    Kernel::of(gpu, &bindings, SAMPLING, &format!("{POINT} {body}")).run();
}

#[test]
fn separate_and_combined_samplers() {
    plain().run(
        |gpu| sample_both(gpu, Binding::samplers(1, &[sampler(gpu, linear())]), Binding::combined(2, picture(gpu))),
        round_trip,
    );
}

/// One is never written, and the other is written with a sampler that must be ignored.
#[test]
fn immutable_samplers() {
    plain().run(
        |gpu| {
            let fixed = [sampler(gpu, linear())];
            let filtering = Binding::empty(1, Kind::SAMPLER, 1).immutable(&fixed);
            sample_both(gpu, filtering, Binding::combined(2, picture(gpu)).immutable(&fixed));
        },
        round_trip,
    );
}

#[test]
fn arrays_of_buffers() {
    plain().run(
        |gpu| {
            let written = [(); 3].map(|()| input(gpu));
            let bindings = [
                Binding::storages(0, &written.map(|buffer| whole(buffer.handle))),
                Binding::buffers(1, Kind::UNIFORM_BUFFER, &[uniform_input(gpu), uniform_input(gpu)]),
                Binding::texels(2, Kind::UNIFORM_TEXEL_BUFFER, &[texel_input(gpu), texel_input(gpu)]),
            ];
            let declarations = "WORDS(0) s[3]; ROWS(1) u[2]; layout(AT(2)) uniform usamplerBuffer t[2];";
            let body = "take(s[0].words[i]); s[2].words[i] += state; take(s[1].words[i]); s[0].words[i] = state;
                        take(u[0].rows[i % 16]); take(u[1].rows[i % 16]);
                        take(texelFetch(t[0], int(i)).x); take(texelFetch(t[1], int(i)).x);";
            Kernel::of(gpu, &bindings, declarations, body).run();
            for buffer in &written {
                output(&buffer.bytes());
            }
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

#[test]
fn arrays_of_images_and_samplers() {
    plain().run(
        |gpu| {
            let fixed = [nearest(), linear()].map(|info| sampler(gpu, info));
            let bindings = [
                Binding::images(0, Kind::COMBINED_IMAGE_SAMPLER, &[picture(gpu), picture(gpu)]).immutable(&fixed),
                Binding::images(1, Kind::STORAGE_IMAGE, &[(); 2].map(|()| Texture::storage(gpu).descriptor())),
            ];
            let declarations = "layout(AT(0)) uniform sampler2D c[2]; layout(AT(1), r32ui) uniform uimage2D s[2];";
            let body = "take(textureLod(c[0], p.xy, 0)); take(textureLod(c[1], p.xy, 0));
                        ivec2 at = ivec2(p.xy * 13); take(imageLoad(s[0], at).x); take(imageLoad(s[1], at).x);";
            Kernel::of(gpu, &bindings, declarations, &format!("{POINT} {body}")).run();
        },
        round_trip,
    );
}

fn partly_bound_setup() -> Setup {
    Setup::vulkan(1, 2)
        .core_feature(|f| &mut f.shader_storage_buffer_array_dynamic_indexing)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_partially_bound)
}

const READ_1_AND_5: &str = "take(s[gl_WorkGroupID.x % 2 * 4 + 1].words[i]);";

#[test]
fn partly_bound_arrays_with_gaps_and_a_destroyed_element() {
    Case::new(partly_bound_setup()).must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let set = Set::new(gpu, &[Binding::empty(0, Kind::STORAGE_BUFFER, 8).flags(Flags::PARTIALLY_BOUND)]);
            let [one, stale, five] = [(); 3].map(|()| input(gpu));
            for (element, buffer) in [(1, one), (3, stale), (5, five)] {
                set.write(gpu, &[Binding::storage(0, buffer.handle).starting_at(element)]);
            }
            gpu.destroy(stale.handle);
            gpu.destroy(stale.memory);
            Kernel::new(gpu, &mixer("WORDS(0) s[8];", READ_1_AND_5), &[set]).run();
        },
        round_trip,
    );
}

#[test]
fn runtime_arrays_of_variable_length() {
    let setup = partly_bound_setup()
        .feature::<Vulkan12>(|f| &mut f.runtime_descriptor_array)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_variable_descriptor_count);
    Case::new(setup).must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let flags = Flags::PARTIALLY_BOUND | Flags::VARIABLE_DESCRIPTOR_COUNT;
            let set = Set::new(gpu, &[Binding::empty(0, Kind::STORAGE_BUFFER, 14).flags(flags)]);
            set.write(gpu, &[Binding::storages(0, &inputs::<5>(gpu)).starting_at(1)]);
            let declarations = "#extension GL_EXT_nonuniform_qualifier : require\nWORDS(0) s[];";
            Kernel::new(gpu, &mixer_for("vulkan1.2", "mixer", declarations, READ_1_AND_5), &[set]).run();
        },
        round_trip,
    );
}

/// Offsets go by set, binding and element, whatever the layout's order and whatever is used.
#[test]
fn dynamic_offsets() {
    plain().run(
        |gpu| {
            let data = noisy(gpu, 16 * STEP, Usage::UNIFORM_BUFFER | Usage::STORAGE_BUFFER).handle;
            let window = range(data, STEP, STEP);
            let first = [
                Binding::buffers(4, Kind::UNIFORM_BUFFER_DYNAMIC, &[window]),
                Binding::buffers(0, Kind::UNIFORM_BUFFER_DYNAMIC, &[window]),
                Binding::buffers(2, Kind::STORAGE_BUFFER_DYNAMIC, &[window, window]),
            ];
            let second = [Binding::buffers(0, Kind::STORAGE_BUFFER_DYNAMIC, &[window])];
            let sets = [Set::new(gpu, &first), Set::new(gpu, &second)];
            let shader = mixer(
                "WORDS(2) s[2]; ROWS(4) u; layout(set = 2, binding = 0) buffer Last { uint last[]; };",
                "take(s[0].words[i % 64]); take(s[1].words[i % 64]); take(u.rows[i % 16]); take(last[i % 64]);",
            );
            let kernel = Kernel::new(gpu, &shader, &sets.map(Set::unbound));
            kernel.run_with(|cmd| {
                for steps in [[0; 5], [3, 9, 1, 12, 6]] {
                    let (sets, offsets) = (sets.map(|set| set.handle), steps.map(|steps| steps * STEP as u32));
                    validated!(gpu.cmd_bind_descriptor_sets(cmd, COMPUTE, kernel.layout, 1, &sets, &offsets));
                }
            });
        },
        round_trip,
    );
}

#[test]
fn inline_uniform_blocks_written_and_copied_in_parts() {
    Case::new(inline_setup()).run(
        |gpu| {
            let block = || [Binding::inline(0, &noise(16)), Binding::storage(1, input(gpu).handle)];
            let [set, source] = [block(), block()].map(|bindings| Set::new(gpu, &bindings));
            set.write(gpu, &[Binding::inline(0, &noise(3)).starting_at(8)]);
            set.copy_from(gpu, source, [0, 4], [0, 40], 12);
            let declarations = "layout(AT(0)) uniform Block { uvec4 rows[4]; }; WORDS(1) s;";
            Kernel::new(gpu, &mixer(declarations, "take(rows[i % 4]); take(s.words[i]);"), &[set]).run();
        },
        round_trip,
    );
}

#[test]
fn null_descriptors() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::EXT_ROBUSTNESS2_EXTENSION)
        .feature::<vk::PhysicalDeviceRobustness2FeaturesKHR>(|f| &mut f.null_descriptor);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let set = Set::new(gpu, &[Binding::storages(0, &inputs::<2>(gpu))]);
            set.write(gpu, &[Binding::storage(0, vk::Buffer::null())]);
            let body = "take(uint(s[0].words.length())); take(s[1].words[i]);";
            Kernel::new(gpu, &mixer("WORDS(0) s[2];", body), &[set]).run();
        },
        round_trip,
    );
}

/// A kernel that reads binding 0 of each of the sets `used`, and has nothing bound at the others.
pub fn read_sets(gpu: &Gpu, used: &[u32]) {
    let set = |number| {
        let set = Set::new(gpu, &[Binding::storage(0, input(gpu).handle)]);
        if used.contains(&number) { set } else { set.unbound() }
    };
    let sets: Vec<_> = (1..=used[used.len() - 1]).map(set).collect();
    let declare = |n| format!("layout(set = {n}, binding = 0) buffer Set{n} {{ uint words{n}[]; }};");
    let declarations: String = used.iter().map(declare).collect();
    let body: String = used.iter().map(|n| format!("take(words{n}[i]);")).collect();
    Kernel::new(gpu, &mixer(&declarations, &body), &sets).run();
}

#[test]
fn gaps_in_set_numbers() {
    plain().run(|gpu| read_sets(gpu, &[3]), round_trip);
}

#[test]
fn all_sets_in_use() {
    plain().run(
        |gpu| read_sets(gpu, &(1..gpu.properties().limits.max_bound_descriptor_sets).collect::<Vec<_>>()),
        round_trip,
    );
}

#[test]
fn bindings_that_the_shader_does_not_use_may_be_unwritten() {
    plain().run(
        |gpu| {
            let bindings = [
                Binding::empty(0, Kind::STORAGE_BUFFER, 1),
                Binding::storage(1, input(gpu).handle),
                Binding::empty(2, Kind::SAMPLED_IMAGE, 3),
            ];
            Kernel::of(gpu, &bindings, "WORDS(0) declared; WORDS(1) s;", "take(s.words[i]);").run();
        },
        round_trip,
    );
}
