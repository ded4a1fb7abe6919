//! Copies and clears are slices of their own, and their time goes to no shader.

use shaderprof_suite::Report;
use shaderprof_suite::prelude::*;

use crate::support::planted::{Planted, assert_rounds};
use crate::support::timeline::assert_slice_counts;

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;
const SIDE: u32 = 16;
const BYTES: u64 = (SIDE * SIDE * 4) as u64;

/// Two buffers, of which the first holds a pattern, and three images of the same size.
fn resources(gpu: &Gpu) -> ([Buffer; 2], [Image; 3]) {
    let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
    let pattern: Vec<u32> = (0..SIDE * SIDE).collect();
    let buffers = [gpu.buffer_with(&pattern, usage), gpu.buffer(BYTES, usage)];
    let usage = vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST;
    let info = Image::info_2d(vk::Format::R8G8B8A8_UNORM, [SIDE; 2], usage);
    let images = [(); 3].map(|()| gpu.image(&info, vk::ImageAspectFlags::COLOR));
    for image in &images {
        gpu.run(|cmd| gpu.transition(cmd, image, vk::ImageLayout::UNDEFINED, GENERAL));
    }
    (buffers, images)
}

fn corners() -> [vk::Offset3D; 2] {
    let side = SIDE as i32;
    [vk::Offset3D::default(), vk::Offset3D { x: side, y: side, z: 1 }]
}

/// Records each step with a barrier after it, and then a round.
fn run_steps(gpu: &Gpu, steps: &[&dyn Fn(vk::CommandBuffer)]) {
    let planted = Planted::new(gpu);
    gpu.run(|cmd| {
        for step in steps {
            step(cmd);
            gpu.barrier(cmd);
        }
        planted.round(cmd);
    });
    planted.output();
}

#[track_caller]
fn assert_each_once(report: &Report, names: &[&str]) {
    assert_rounds(report, 1);
    let commands = report.commands.iter().map(|row| (row.name.as_str(), row.calls));
    let mut commands: Vec<_> = commands.collect();
    commands.sort();
    let mut expected: Vec<_> = names.iter().map(|name| (*name, 1)).collect();
    expected.sort();
    assert_eq!(commands, expected);
}

#[test]
fn copies_and_clears() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let (buffers, images) = resources(gpu);
            let ([from, to], [a, b, c]) = (buffers.map(|b| b.handle), images.map(|i| i.handle));
            let (layers, packed) = (images[0].layers(), [images[0].packed_region()]);
            let bytes = [vk::BufferCopy::builder().size(64)];
            let copy =
                [vk::ImageCopy::builder().src_subresource(layers).dst_subresource(layers).extent(images[0].extent)];
            let blit = [vk::ImageBlit::builder()
                .src_subresource(layers)
                .dst_subresource(layers)
                .src_offsets(corners())
                .dst_offsets(corners())];
            let (black, range) = (vk::ClearColorValue::default(), [images[0].range]);
            let nearest = vk::Filter::NEAREST;
            run_steps(
                gpu,
                &[
                    &|cmd| validated!(gpu.cmd_fill_buffer(cmd, to, 0, BYTES, 9)),
                    &|cmd| validated!(gpu.cmd_update_buffer(cmd, to, 4, &[1, 2, 3, 4])),
                    &|cmd| validated!(gpu.cmd_copy_buffer(cmd, to, from, &bytes)),
                    &|cmd| validated!(gpu.cmd_clear_color_image(cmd, a, GENERAL, &black, &range)),
                    &|cmd| validated!(gpu.cmd_copy_buffer_to_image(cmd, from, a, GENERAL, &packed)),
                    &|cmd| validated!(gpu.cmd_copy_image(cmd, a, GENERAL, b, GENERAL, &copy)),
                    &|cmd| validated!(gpu.cmd_blit_image(cmd, b, GENERAL, c, GENERAL, &blit, nearest)),
                    &|cmd| validated!(gpu.cmd_copy_image_to_buffer(cmd, c, GENERAL, to, &packed)),
                ],
            );
            output(&buffers[1].bytes());
        },
        |program| {
            let recording = program.record(&[]);
            let names = [
                "vkCmdFillBuffer",
                "vkCmdUpdateBuffer",
                "vkCmdCopyBuffer",
                "vkCmdClearColorImage",
                "vkCmdCopyBufferToImage",
                "vkCmdCopyImage",
                "vkCmdBlitImage",
                "vkCmdCopyImageToBuffer",
            ];
            assert_each_once(&recording.report, &names);
            assert_slice_counts(&recording, &[("copy", names.len()), ("gpu", 5)]);
        },
    );
}

#[test]
fn the_second_generation_of_copies() {
    Case::new(Setup::vulkan(1, 3)).run(
        |gpu| {
            let ([from, to], [a, b, c]) = resources(gpu);
            let bytes = [vk::BufferCopy2::builder().size(BYTES)];
            let between_buffers =
                vk::CopyBufferInfo2::builder().src_buffer(from.handle).dst_buffer(to.handle).regions(&bytes);
            let packed = [vk::BufferImageCopy2::builder().image_subresource(a.layers()).image_extent(a.extent)];
            let upload = vk::CopyBufferToImageInfo2::builder()
                .src_buffer(to.handle)
                .dst_image(a.handle)
                .dst_image_layout(GENERAL)
                .regions(&packed);
            let texels =
                [vk::ImageCopy2::builder().src_subresource(a.layers()).dst_subresource(b.layers()).extent(a.extent)];
            let between_images = vk::CopyImageInfo2::builder()
                .src_image(a.handle)
                .src_image_layout(GENERAL)
                .dst_image(b.handle)
                .dst_image_layout(GENERAL)
                .regions(&texels);
            let [near, far] = corners();
            let mirrored = [vk::ImageBlit2::builder()
                .src_subresource(b.layers())
                .dst_subresource(c.layers())
                .src_offsets([near, far])
                .dst_offsets([vk::Offset3D { x: far.x, ..near }, vk::Offset3D { x: 0, ..far }])];
            let blit = vk::BlitImageInfo2::builder()
                .src_image(b.handle)
                .src_image_layout(GENERAL)
                .dst_image(c.handle)
                .dst_image_layout(GENERAL)
                .regions(&mirrored);
            let download = vk::CopyImageToBufferInfo2::builder()
                .src_image(c.handle)
                .src_image_layout(GENERAL)
                .dst_buffer(to.handle)
                .regions(&packed);
            run_steps(
                gpu,
                &[
                    &|cmd| validated!(gpu.cmd_copy_buffer2(cmd, &between_buffers)),
                    &|cmd| validated!(gpu.cmd_copy_buffer_to_image2(cmd, &upload)),
                    &|cmd| validated!(gpu.cmd_copy_image2(cmd, &between_images)),
                    &|cmd| validated!(gpu.cmd_blit_image2(cmd, &blit)),
                    &|cmd| validated!(gpu.cmd_copy_image_to_buffer2(cmd, &download)),
                ],
            );
            output(&to.bytes());
        },
        |program| {
            let names = [
                "vkCmdCopyBuffer2",
                "vkCmdCopyBufferToImage2",
                "vkCmdCopyImage2",
                "vkCmdBlitImage2",
                "vkCmdCopyImageToBuffer2",
            ];
            assert_each_once(&program.record(&[]).report, &names);
        },
    );
}

#[test]
fn depth_clears_and_resolves() {
    Case::new(Setup::vulkan(1, 3)).run(
        |gpu| {
            let ([_, texels], [single, ..]) = resources(gpu);
            let usage = vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST;
            let depth =
                gpu.image(&Image::info_2d(vk::Format::D16_UNORM, [SIDE; 2], usage), vk::ImageAspectFlags::DEPTH);
            let info = Image::info_2d(single.format, [SIDE; 2], usage | vk::ImageUsageFlags::COLOR_ATTACHMENT);
            let multi = gpu.image(&info.samples(vk::SampleCountFlags::_4), vk::ImageAspectFlags::COLOR);
            let (from, to) = (multi.handle, single.handle);
            let region = vk::ImageResolve::builder()
                .src_subresource(multi.layers())
                .dst_subresource(single.layers())
                .extent(single.extent);
            let region2 = [vk::ImageResolve2::builder()
                .src_subresource(multi.layers())
                .dst_subresource(single.layers())
                .extent(single.extent)];
            let resolve2 = vk::ResolveImageInfo2::builder()
                .src_image(from)
                .src_image_layout(GENERAL)
                .dst_image(to)
                .dst_image_layout(GENERAL)
                .regions(&region2);
            let (near, white) = (vk::ClearDepthStencilValue::default(), vk::ClearColorValue { float32: [1.0; 4] });
            let packed = [single.packed_region()];
            run_steps(
                gpu,
                &[
                    &|cmd| gpu.transition(cmd, &depth, vk::ImageLayout::UNDEFINED, GENERAL),
                    &|cmd| gpu.transition(cmd, &multi, vk::ImageLayout::UNDEFINED, GENERAL),
                    &|cmd| {
                        validated!(gpu.cmd_clear_depth_stencil_image(cmd, depth.handle, GENERAL, &near, &[depth.range]))
                    },
                    &|cmd| validated!(gpu.cmd_clear_color_image(cmd, from, GENERAL, &white, &[multi.range])),
                    &|cmd| validated!(gpu.cmd_resolve_image(cmd, from, GENERAL, to, GENERAL, &[region])),
                    &|cmd| validated!(gpu.cmd_resolve_image2(cmd, &resolve2)),
                    &|cmd| validated!(gpu.cmd_copy_image_to_buffer(cmd, to, GENERAL, texels.handle, &packed)),
                ],
            );
            output(&texels.bytes());
        },
        |program| {
            let names = [
                "vkCmdClearDepthStencilImage",
                "vkCmdClearColorImage",
                "vkCmdResolveImage",
                "vkCmdResolveImage2",
                "vkCmdCopyImageToBuffer",
            ];
            assert_each_once(&program.record(&[]).report, &names);
        },
    );
}
