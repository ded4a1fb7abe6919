//! The ways in which a descriptor gets into a set, and a set to a dispatch.

use std::mem::offset_of;
use std::ptr;

use vk::{DescriptorBindingFlags as Flags, KhrPushDescriptorExtensionDeviceCommands};

use crate::support::*;

/// A set of `count` bindings of one storage buffer each, all different.
fn storage_set(gpu: &Gpu, count: u32) -> Set {
    Set::new(gpu, &(0..count).map(|number| Binding::storage(number, input(gpu).handle)).collect::<Vec<_>>())
}

#[test]
fn the_newest_write_counts_and_later_ones_do_not() {
    plain().run(
        |gpu| {
            let set = storage_set(gpu, 2);
            let kernel = Kernel::new(gpu, &buffer_mixer(2), &[set]);
            let rewrite = || set.write(gpu, &[0, 1, 0].map(|number| Binding::storage(number, input(gpu).handle)));
            gpu.execute(&[kernel.record()]);
            rewrite();
            kernel.run();
            rewrite();
            gpu.execute(&[kernel.record()]);
        },
        reproduces(1, &[RESULT]),
    );
}

#[test]
fn the_set_bound_last_for_compute_counts() {
    plain().run(
        |gpu| {
            let [early, late, graphics] = [(); 3].map(|()| storage_set(gpu, 1));
            let kernel = Kernel::new(gpu, &buffer_mixer(1), &[early]);
            kernel.run_with(|cmd| {
                for (point, set) in [(COMPUTE, late), (vk::PipelineBindPoint::GRAPHICS, graphics)] {
                    validated!(gpu.cmd_bind_descriptor_sets(cmd, point, kernel.layout, 1, &[set.handle], &[]));
                }
            });
        },
        round_trip,
    );
}

/// Arrays of two, none, one and three storage buffers: the shape for updates that run over.
fn uneven_set(gpu: &Gpu) -> Set {
    let bindings = [
        Binding::storages(0, &inputs::<2>(gpu)),
        Binding::empty(1, Kind::STORAGE_BUFFER, 0),
        Binding::storages(2, &inputs::<1>(gpu)),
        Binding::storages(3, &inputs::<3>(gpu)),
    ];
    Set::new(gpu, &bindings)
}

fn read_uneven(gpu: &Gpu, set: Set) {
    let body = ["a[0]", "a[1]", "b", "c[0]", "c[1]", "c[2]"].map(|name| format!("take({name}.words[i]);")).concat();
    Kernel::new(gpu, &mixer("WORDS(0) a[2]; WORDS(2) b; WORDS(3) c[3];", &body), &[set]).run();
}

#[test]
fn writes_that_run_over_into_the_next_bindings() {
    plain().run(
        |gpu| {
            let set = uneven_set(gpu);
            set.write(gpu, &[Binding::storages(0, &inputs::<4>(gpu)).starting_at(1)]);
            read_uneven(gpu, set);
        },
        round_trip,
    );
}

#[test]
fn copies_run_over_too_and_outlive_changes_to_their_source() {
    plain().run(
        |gpu| {
            let [set, source] = [(); 2].map(|()| uneven_set(gpu));
            set.copy_from(gpu, source, [2, 0], [0, 1], 3);
            source.write(gpu, &[Binding::storages(3, &inputs::<3>(gpu))]);
            read_uneven(gpu, set);
        },
        round_trip,
    );
}

/// One descriptor of each shape that an update can take, with gaps between the array's elements.
#[repr(C)]
struct Mixed {
    image: vk::DescriptorImageInfo,
    buffers: [[vk::DescriptorBufferInfo; 2]; 2],
    texels: vk::BufferView,
}

impl Mixed {
    fn new(gpu: &Gpu) -> Self {
        Self { image: picture(gpu), buffers: [inputs(gpu), inputs(gpu)], texels: texel_input(gpu) }
    }

    fn bindings(&self) -> [Binding; 3] {
        [
            Binding::storages(0, &self.buffers.map(|[used, _]| used)),
            Binding::combined(1, self.image),
            Binding::texels(2, Kind::UNIFORM_TEXEL_BUFFER, &[self.texels]),
        ]
    }

    fn entries() -> [vk::DescriptorUpdateTemplateEntry; 3] {
        [
            entry([2, 0], 1, Kind::UNIFORM_TEXEL_BUFFER, offset_of!(Self, texels), 0),
            entry([0, 0], 2, Kind::STORAGE_BUFFER, offset_of!(Self, buffers), 2 * BUFFER_STRIDE),
            entry([1, 0], 1, Kind::COMBINED_IMAGE_SAMPLER, offset_of!(Self, image), 0),
        ]
    }

    fn kernel(gpu: &Gpu, set: Set) -> Kernel<'_> {
        let declarations = "WORDS(0) s[2]; layout(AT(1)) uniform sampler2D c; layout(AT(2)) uniform usamplerBuffer t;";
        let body = "take(s[0].words[i]); take(s[1].words[i]);
                    take(textureLod(c, p.xy, 0)); take(texelFetch(t, int(i)).x);";
        Kernel::new(gpu, &mixer(declarations, &format!("{POINT} {body}")), &[set])
    }

    fn push_kernel<'a>(&self, gpu: &'a Gpu) -> Kernel<'a> {
        Self::kernel(gpu, Set::layout_of(gpu, &self.bindings(), vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR))
    }
}

const BUFFER_STRIDE: usize = size_of::<vk::DescriptorBufferInfo>();

fn entry(to: [u32; 2], count: u32, kind: Kind, offset: usize, stride: usize) -> vk::DescriptorUpdateTemplateEntry {
    let [dst_binding, dst_array_element] = to;
    let (descriptor_count, descriptor_type) = (count, kind);
    vk::DescriptorUpdateTemplateEntry {
        dst_binding,
        dst_array_element,
        descriptor_count,
        descriptor_type,
        offset,
        stride,
    }
}

fn update_by_template<T>(gpu: &Gpu, set: Set, entries: &[vk::DescriptorUpdateTemplateEntry], data: &T) {
    let info = vk::DescriptorUpdateTemplateCreateInfo::builder()
        .descriptor_update_entries(entries)
        .descriptor_set_layout(set.layout);
    let template = gpu.own(validated!(gpu.create_descriptor_update_template(&info, None)));
    validated!(gpu.update_descriptor_set_with_template(set.handle, template, ptr::from_ref(data).cast()));
    gpu.destroy(template);
}

#[test]
fn templates() {
    Case::new(Setup::vulkan(1, 1)).run(
        |gpu| {
            let set = Set::new(gpu, &Mixed::new(gpu).bindings());
            update_by_template(gpu, set, &Mixed::entries(), &Mixed::new(gpu));
            Mixed::kernel(gpu, set).run();
        },
        round_trip,
    );
}

#[test]
fn templates_that_run_over_into_the_next_bindings() {
    Case::new(Setup::vulkan(1, 1)).run(
        |gpu| {
            let set = uneven_set(gpu);
            // Validation loses its place in a longer run.
            let entries = [entry([2, 0], 2, Kind::STORAGE_BUFFER, BUFFER_STRIDE, BUFFER_STRIDE)];
            update_by_template(gpu, set, &entries, &inputs::<3>(gpu));
            read_uneven(gpu, set);
        },
        round_trip,
    );
}

#[test]
fn templates_for_inline_uniform_blocks() {
    Case::new(inline_setup()).run(
        |gpu| {
            let set = Set::new(gpu, &[Binding::inline(0, &noise(8))]);
            let words: [u32; 8] = noise(8).try_into().unwrap();
            update_by_template(gpu, set, &[entry([0, 12], 16, Kind::INLINE_UNIFORM_BLOCK, 8, 0)], &words);
            let shader = mixer("layout(AT(0)) uniform Block { uvec4 a, b; };", "take(a); take(b);");
            Kernel::new(gpu, &shader, &[set]).run();
        },
        round_trip,
    );
}

/// Pushes a whole set and then `replacement`, and checks the driver against an ordinary set.
fn push_twice(gpu: &Gpu, replacement: Binding) {
    let (mixed, replacement) = (Mixed::new(gpu), [replacement]);
    let kernel = mixed.push_kernel(gpu);
    let ordinary = Mixed::kernel(gpu, Set::new(gpu, &mixed.bindings()));
    ordinary.sets[1].write(gpu, &replacement);
    ordinary.result.write(0, &kernel.result.words());
    kernel.run_with(|cmd| {
        for bindings in [&mixed.bindings()[..], &replacement] {
            with_writes(vk::DescriptorSet::null(), bindings, |writes| {
                validated!(gpu.cmd_push_descriptor_set_khr(cmd, COMPUTE, kernel.layout, 1, writes));
            });
        }
    });
    gpu.execute(&[ordinary.record()]);
    if ordinary.result.bytes() != kernel.result.bytes() {
        shaderprof_suite::unsupported("a correct second push");
    }
}

#[test]
fn push_descriptors_add_up() {
    Case::new(push_setup())
        .must_run_on(LAVAPIPE)
        .run(|gpu| push_twice(gpu, Binding::combined(1, picture(gpu))), round_trip);
}

/// lavapipe 22 gets this wrong by itself.
#[test]
fn push_descriptors_replace_one_element() {
    Case::new(push_setup())
        .must_run_on(CURRENT_LAVAPIPE)
        .run(|gpu| push_twice(gpu, Binding::storage(0, input(gpu).handle).starting_at(1)), round_trip);
}

fn push_template(gpu: &Gpu, layout: vk::PipelineLayout) -> vk::DescriptorUpdateTemplate {
    let entries = Mixed::entries();
    let info = vk::DescriptorUpdateTemplateCreateInfo::builder()
        .descriptor_update_entries(&entries)
        .template_type(vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS)
        .pipeline_bind_point(COMPUTE)
        .pipeline_layout(layout)
        .set(1);
    gpu.own(validated!(gpu.create_descriptor_update_template(&info, None)))
}

#[test]
fn push_descriptors_with_templates() {
    Case::new(push_setup()).must_run_on(LAVAPIPE).run(
        |gpu| {
            let pushed = [Mixed::new(gpu), Mixed::new(gpu)];
            let kernel = pushed[0].push_kernel(gpu);
            let template = push_template(gpu, kernel.layout);
            kernel.run_with(|cmd| {
                for data in pushed.each_ref().map(ptr::from_ref) {
                    validated!(gpu.cmd_push_descriptor_set_with_template_khr(
                        cmd,
                        template,
                        kernel.layout,
                        1,
                        data.cast()
                    ));
                }
            });
        },
        round_trip,
    );
}

#[test]
fn the_commands_of_vulkan_1_4_that_take_structures() {
    let setup = Setup::vulkan(1, 4)
        .feature::<vk::PhysicalDeviceVulkan14Features>(|f| &mut f.maintenance6)
        .feature::<vk::PhysicalDeviceVulkan14Features>(|f| &mut f.push_descriptor);
    Case::new(setup).needs_validation(303).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let stage = vk::ShaderStageFlags::COMPUTE;
            let pushed = [Binding::storage(0, input(gpu).handle)];
            let set = Set::layout_of(gpu, &pushed, vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR);
            let shader =
                mixer("WORDS(0) s; layout(push_constant) uniform Pushed { uvec4 a; };", "take(a + s.words[i]);");
            let kernel = Kernel::new(gpu, &shader, &[set]);
            let (layout, sets, values) = (kernel.layout, [kernel.sets[0].handle], bytes_of(&noise(4)));
            kernel.run_commands(|cmd| {
                gpu.bind_compute(cmd, kernel.pipeline);
                let bind = vk::BindDescriptorSetsInfo::builder().stage_flags(stage).layout(layout);
                validated!(gpu.cmd_bind_descriptor_sets2(cmd, &bind.descriptor_sets(&sets)));
                let constants = vk::PushConstantsInfo::builder().stage_flags(vk::ShaderStageFlags::ALL).layout(layout);
                validated!(gpu.cmd_push_constants2(cmd, &constants.values(&values)));
                with_writes(set.handle, &pushed, |writes| {
                    let push = vk::PushDescriptorSetInfo::builder().stage_flags(stage).layout(layout).set(1);
                    validated!(gpu.cmd_push_descriptor_set2(cmd, &push.descriptor_writes(writes)));
                });
                kernel.dispatch(cmd);
            });
        },
        round_trip,
    );
}

fn after_bind() -> Case {
    let setup = Setup::vulkan(1, 2)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_storage_buffer_update_after_bind)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_sampled_image_update_after_bind);
    Case::new(setup)
}

/// Binding 0 is replaced after recording, and binding 1 is first written then.
#[test]
fn buffers_updated_after_binding() {
    after_bind().must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let bindings = [Binding::storage(0, input(gpu).handle), Binding::empty(1, Kind::STORAGE_BUFFER, 1)];
            let set = Set::new(gpu, &bindings.map(|binding| binding.flags(Flags::UPDATE_AFTER_BIND)));
            let kernel = Kernel::new(gpu, &buffer_mixer(2), &[set]);
            let cmd = kernel.record();
            set.write(gpu, &[0, 1].map(|number| Binding::storage(number, input(gpu).handle)));
            kernel.submit(cmd);
        },
        round_trip,
    );
}

/// Records `before` and a dispatch, and only then points the descriptor at the image to read.
fn sample_late_image(gpu: &Gpu, before: impl FnOnce(vk::CommandBuffer, &Texture)) {
    let late = Texture::sampled(gpu, &sampled_info(RGBA));
    let bindings = [Binding::combined(0, picture(gpu)).flags(Flags::UPDATE_AFTER_BIND)];
    let body = format!("{POINT} take(textureLod(c, p.xy, 0));");
    let kernel = Kernel::of(gpu, &bindings, "layout(AT(0)) uniform sampler2D c;", &body);
    let cmd = gpu.record(|cmd| {
        before(cmd, &late);
        kernel.bind_and_dispatch(cmd);
    });
    kernel.sets[1].write(gpu, &[Binding::combined(0, late.descriptor())]);
    kernel.submit(cmd);
}

#[test]
fn images_updated_after_binding() {
    after_bind().must_run_on(RECENT_SOFTWARE).run(|gpu| sample_late_image(gpu, |_, _| ()), round_trip);
}

#[test]
fn an_image_updated_after_binding_is_refused_beside_image_barriers() {
    after_bind()
        .must_run_on(RECENT_SOFTWARE)
        .run(|gpu| sample_late_image(gpu, |cmd, late| late.fill(cmd)), refused(&["set 1 binding 0", "after"]));
}
