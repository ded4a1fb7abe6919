//! The attachments that each pass draws or resolves to.

use shaderprof_suite::parts::{Shape, set_name};
use shaderprof_suite::prelude::*;
use vk::{Format, ImageUsageFlags as Usage, SampleCountFlags as Samples};

use crate::support::canvas::{AREA, Canvas, rendering_setup};
use crate::support::trace::Trace;

const SIZE: [u32; 2] = [AREA.extent.width, AREA.extent.height];
const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;
const COLOR: Format = Format::R8G8B8A8_UNORM;

fn records_targets(expected: &'static [&'static [&'static str]]) -> impl Fn(&Program) {
    move |program| assert_eq!(Trace::of(&program.record(&[])).targets(), expected)
}

fn color_view(gpu: &Gpu, usage: Usage, samples: Samples) -> vk::ImageView {
    let image = gpu.image(&Image::info_2d(COLOR, SIZE, usage).samples(samples), vk::ImageAspectFlags::COLOR);
    gpu.run(|cmd| gpu.transition(cmd, &image, vk::ImageLayout::UNDEFINED, LAYOUT));
    gpu.view(&image, vk::ImageViewType::_2D)
}

#[test]
fn images_are_told_apart_by_their_names_and_numbers() {
    Case::new(rendering_setup().instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION)).run(
        |gpu| {
            let info = Image::info_2d(COLOR, SIZE, Usage::COLOR_ATTACHMENT);
            let destroyed = validated!(gpu.create_image(&info, None)).unwrap();
            let _only_sampled = color_view(gpu, Usage::SAMPLED, Samples::_1);
            let deep = Canvas::shaped(gpu, Shape { depth: true, ..Shape::plain(SIZE) }).with_pass(2);
            validated!(gpu.destroy_image(destroyed, None));
            let (plain, small) = (Canvas::new(gpu, 1), Canvas::shaped(gpu, Shape::plain([8, 8])));
            deep.run_pass(|cmd| validated!(gpu.cmd_next_subpass(cmd, vk::SubpassContents::INLINE)));
            small.run_pass(|_| {});
            plain.run_pass(|_| {});
            set_name(gpu, plain.image.handle, Some(c"image"));
            plain.run_pass(|_| {});
            set_name(gpu, plain.view, Some(c"view"));
            plain.run_pass(|_| {});
            output(b"drawn");
        },
        records_targets(&[
            &["R8G8B8A8_UNORM x1 #1", "D32_SFLOAT x1 #0"],
            &["R8G8B8A8_UNORM x1 #0"],
            &["R8G8B8A8_UNORM x1 #0"],
            &["image R8G8B8A8_UNORM x1 #0"],
            &["view R8G8B8A8_UNORM x1 #0"],
        ]),
    );
}

#[test]
fn dynamic_rendering_lists_depth_and_stencil_once_and_then_what_it_resolves_to() {
    Case::new(rendering_setup()).run(
        |gpu| {
            let [many, one] =
                [Samples::_4, Samples::_1].map(|samples| color_view(gpu, Usage::COLOR_ATTACHMENT, samples));
            let info = Image::info_2d(Format::D32_SFLOAT_S8_UINT, SIZE, Usage::DEPTH_STENCIL_ATTACHMENT);
            let depth =
                gpu.image(&info.samples(Samples::_4), vk::ImageAspectFlags::DEPTH | vk::ImageAspectFlags::STENCIL);
            let unused = vk::RenderingAttachmentInfo::builder().image_layout(LAYOUT).resolve_image_layout(LAYOUT);
            let colors =
                [unused, unused.image_view(many).resolve_mode(vk::ResolveModeFlags::AVERAGE).resolve_image_view(one)];
            let depth_stencil = unused.image_view(gpu.view(&depth, vk::ImageViewType::_2D));
            let info = vk::RenderingInfo::builder()
                .render_area(AREA)
                .layer_count(1)
                .color_attachments(&colors)
                .depth_attachment(&depth_stencil)
                .stencil_attachment(&depth_stencil);
            gpu.run(|cmd| {
                gpu.transition(cmd, &depth, vk::ImageLayout::UNDEFINED, LAYOUT);
                validated!(gpu.cmd_begin_rendering(cmd, &info));
                validated!(gpu.cmd_end_rendering(cmd));
            });
            output(b"drawn");
        },
        records_targets(&[&["R8G8B8A8_UNORM x4 #0", "D32_SFLOAT_S8_UINT x4 #0", "R8G8B8A8_UNORM x1 #1"]]),
    );
}

#[test]
fn an_imageless_framebuffer_has_the_views_of_each_pass_but_not_its_inputs() {
    let setup = Setup::vulkan(1, 2).feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.imageless_framebuffer);
    Case::new(setup).run(
        |gpu| {
            let usage = Usage::COLOR_ATTACHMENT | Usage::INPUT_ATTACHMENT;
            let [first, second, many] =
                [Samples::_1, Samples::_1, Samples::_4].map(|samples| color_view(gpu, usage, samples));
            let attachment =
                vk::AttachmentDescription2::builder().format(COLOR).initial_layout(LAYOUT).final_layout(LAYOUT);
            let attachments = [Samples::_1, Samples::_1, Samples::_4].map(|samples| attachment.samples(samples));
            let reference = vk::AttachmentReference2::builder().layout(LAYOUT).aspect_mask(vk::ImageAspectFlags::COLOR);
            let [input, resolved, drawn] = [0, 1, 2].map(|index| [reference.attachment(index)]);
            let subpasses = [vk::SubpassDescription2::builder()
                .input_attachments(&input)
                .color_attachments(&drawn)
                .resolve_attachments(&resolved)];
            let info = vk::RenderPassCreateInfo2::builder().attachments(&attachments).subpasses(&subpasses);
            let pass = gpu.own(validated!(gpu.create_render_pass2(&info, None)));

            let image = vk::FramebufferAttachmentImageInfo::builder().usage(usage).view_formats(&[COLOR]);
            let images = [image.width(SIZE[0]).height(SIZE[1]).layer_count(1); 3];
            let mut images = vk::FramebufferAttachmentsCreateInfo::builder().attachment_image_infos(&images);
            let info = vk::FramebufferCreateInfo::builder().flags(vk::FramebufferCreateFlags::IMAGELESS);
            let mut info = info.render_pass(pass).width(SIZE[0]).height(SIZE[1]).layers(1).push_next(&mut images);
            info.attachment_count = 3;
            let framebuffer = gpu.own(validated!(gpu.create_framebuffer(&info, None)));
            for views in [[first, second, many], [second, first, many]] {
                let mut views = vk::RenderPassAttachmentBeginInfo::builder().attachments(&views);
                let begin = vk::RenderPassBeginInfo::builder().render_pass(pass).framebuffer(framebuffer);
                let begin = begin.render_area(AREA).push_next(&mut views);
                gpu.run(|cmd| {
                    validated!(gpu.cmd_begin_render_pass(cmd, &begin, vk::SubpassContents::INLINE));
                    validated!(gpu.cmd_end_render_pass(cmd));
                });
            }
            output(b"drawn");
        },
        records_targets(&[
            &["R8G8B8A8_UNORM x4 #2", "R8G8B8A8_UNORM x1 #1"],
            &["R8G8B8A8_UNORM x4 #2", "R8G8B8A8_UNORM x1 #0"],
        ]),
    );
}
