//! Thousands of small resources, on a device that allows few allocations.

use vk::MemoryPropertyFlags as Memory;

use crate::support::*;

/// More than SwiftShader allows in a set that cannot be updated after binding.
const COUNT: u64 = 2000;
const RANGE_BYTES: u64 = 64;
const AFTER_BIND: vk::DescriptorBindingFlags = vk::DescriptorBindingFlags::UPDATE_AFTER_BIND;
const RUNTIME_ARRAYS: &str = "#extension GL_EXT_nonuniform_qualifier : require\n";
/// For the module, the kernel's result and the archive's headers.
const FIXED_BYTES: u64 = 32 << 10;

fn case() -> Case {
    let setup = Setup::vulkan(1, 2)
        .core_feature(|f| &mut f.shader_storage_buffer_array_dynamic_indexing)
        .core_feature(|f| &mut f.shader_storage_image_array_dynamic_indexing)
        .feature::<Vulkan12>(|f| &mut f.runtime_descriptor_array)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_storage_buffer_update_after_bind)
        .feature::<Vulkan12>(|f| &mut f.descriptor_binding_storage_image_update_after_bind);
    Case::new(setup).quirk(Quirk::FewAllocations)
}

/// Each workgroup changes one range. The output is the result, and then every range, one [`STEP`] apart in `data`.
fn change_some(gpu: &Gpu, data: Buffer, ranges: &[vk::DescriptorBufferInfo]) {
    let declarations = format!("{RUNTIME_ARRAYS} WORDS(0) ranges[];");
    let body =
        "uint k = gl_WorkGroupID.x * 131; take(ranges[k].words[15]); if (i % 64 == 0) ranges[k].words[1] = state;";
    Kernel::of(gpu, &[Binding::storages(0, ranges).flags(AFTER_BIND)], &declarations, body).run();
    output(&data.bytes().chunks(STEP as usize).map(|step| &step[..RANGE_BYTES as usize]).collect::<Vec<_>>().concat());
}

/// The data is noise, and its outputs are nearly its inputs.
fn follows_the_data(data_bytes: u64) -> impl Fn(&Program) {
    move |program| {
        reproduces(0, &[RESULT, "1.0"])(program);
        let stored = read(program, CAPTURE).len() as u64;
        assert!(stored < data_bytes * 3 / 2 + FIXED_BYTES, "{stored} bytes for {data_bytes}");
    }
}

#[test]
fn ranges_of_one_buffer() {
    case().must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let data = noisy(gpu, COUNT * STEP, Usage::STORAGE_BUFFER);
            change_some(gpu, data, &Vec::from_iter((0..COUNT).map(|k| range(data.handle, k * STEP, RANGE_BYTES))));
        },
        |program| {
            follows_the_data(COUNT * RANGE_BYTES)(program);
            let source = format!(
                "#version 460\n{RUNTIME_ARRAYS} layout(set = 1, binding = 0) buffer Words {{ uint words[]; }} ranges[];
                void main() {{ ranges[1999].words[3] = 0; }}"
            );
            std::fs::write(program.path("new.comp"), source).unwrap();
            let flags = ["compare", CAPTURE, "--with", "new.comp", "--time-limit", "0", "--json"];
            // The result, one word of each changed range, and the new shader's word.
            let differing = RESULT_BYTES / 4 + u64::from(GROUPS) + 1;
            assert_eq!(program.shaderprof(&flags).succeeded().json()["difference"]["count"], differing);
        },
    );
}

#[test]
fn buffers() {
    case().must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let data = noisy(gpu, COUNT * STEP, Usage::STORAGE_BUFFER);
            let place = |k| {
                let buffer = gpu.unbound_buffer(RANGE_BYTES, Usage::STORAGE_BUFFER);
                validated!(gpu.get_buffer_memory_requirements(buffer));
                validated!(gpu.bind_buffer_memory(buffer, data.memory, k * STEP)).unwrap();
                whole(buffer)
            };
            change_some(gpu, data, &Vec::from_iter((0..COUNT).map(place)));
        },
        follows_the_data(COUNT * RANGE_BYTES),
    );
}

#[test]
fn images() {
    const IMAGES: u32 = 300;
    const TEXELS: usize = 5 * 3;
    case().must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let info = storage_info().extent(vk::Extent3D { width: 5, height: 3, depth: 1 });
            let handles = Vec::from_iter((0..IMAGES).map(|_| gpu.own(validated!(gpu.create_image(&info, None)))));
            let needs = handles.iter().map(|&handle| validated!(gpu.get_image_memory_requirements(handle)));
            let needs = needs.max_by_key(|needs| needs.size).unwrap();
            let stride = needs.size.next_multiple_of(needs.alignment);
            let all = vk::MemoryRequirements { size: stride * u64::from(IMAGES), ..needs };
            let memory = gpu.memory(all, Memory::DEVICE_LOCAL, vk::MemoryAllocateFlags::empty());
            let range = vk::ImageSubresourceRange::builder().aspect_mask(vk::ImageAspectFlags::COLOR);
            let bind = |(handle, index): (vk::Image, u64)| {
                validated!(gpu.bind_image_memory(handle, memory, index * stride)).unwrap();
                Image { handle, format: info.format, extent: info.extent, range: *range.level_count(1).layer_count(1) }
            };
            let images: Vec<Image> = handles.into_iter().zip(0..).map(bind).collect();

            let texels = gpu.buffer_with(&noise(IMAGES as usize * TEXELS), Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
            let regions = || {
                let offsets = (0..).step_by(4 * TEXELS);
                let region =
                    |image: &Image, buffer_offset| [vk::BufferImageCopy { buffer_offset, ..image.packed_region() }];
                images.iter().zip(offsets).map(move |(image, offset)| (image, region(image, offset)))
            };
            gpu.run(|cmd| {
                for image in &images {
                    gpu.transition(cmd, image, Layout::UNDEFINED, Layout::GENERAL);
                }
                for (image, region) in regions() {
                    validated!(gpu.cmd_copy_buffer_to_image(
                        cmd,
                        texels.handle,
                        image.handle,
                        Layout::GENERAL,
                        &region
                    ));
                }
            });
            let descriptor = |image| vk::DescriptorImageInfo {
                image_view: gpu.view(image, vk::ImageViewType::_2D),
                image_layout: Layout::GENERAL,
                ..Default::default()
            };
            let binding = Binding::images(0, Kind::STORAGE_IMAGE, &Vec::from_iter(images.iter().map(descriptor)));
            let declarations = format!("{RUNTIME_ARRAYS} layout(AT(0), r32ui) uniform uimage2D all[];");
            let body = "uint k = gl_WorkGroupID.x * 19; take(imageLoad(all[k], ivec2(4, 2)).x);
                        if (i % 64 == 0) imageAtomicAdd(all[k], ivec2(1), state);";
            Kernel::of(gpu, &[binding.flags(AFTER_BIND)], &declarations, body).run();
            gpu.run(|cmd| {
                gpu.barrier(cmd);
                for (image, region) in regions() {
                    validated!(gpu.cmd_copy_image_to_buffer(
                        cmd,
                        image.handle,
                        Layout::GENERAL,
                        texels.handle,
                        &region
                    ));
                }
            });
            output(&texels.bytes());
        },
        follows_the_data(u64::from(IMAGES) * 4 * TEXELS as u64),
    );
}
