//! A capture adds transfer usage to resources. The program must not be able to tell.

use vk::ImageUsageFlags as ImageUsage;

use crate::images::sample_flat;
use crate::support::*;

/// Clears two attachments in a pass whose framebuffer lists their usage, and which leaves them general.
fn clear_imageless(gpu: &Gpu, targets: [(Texture, ImageUsage); 2]) {
    let [width, height] = EXTENT;
    let attachments = [vk::AttachmentDescription::builder()
        .format(RGBA)
        .samples(vk::SampleCountFlags::_1)
        .load_op(vk::AttachmentLoadOp::CLEAR)
        .initial_layout(Layout::GENERAL)
        .final_layout(Layout::GENERAL); 2];
    let colours = [0, 1].map(|attachment| vk::AttachmentReference { attachment, layout: Layout::GENERAL });
    let subpasses = [vk::SubpassDescription::builder().color_attachments(&colours)];
    let info = vk::RenderPassCreateInfo::builder().attachments(&attachments).subpasses(&subpasses);
    let pass = gpu.own(validated!(gpu.create_render_pass(&info, None)));

    let image = vk::FramebufferAttachmentImageInfo::builder().width(width).height(height).layer_count(1);
    let images = targets.map(|(_, usage)| image.usage(usage).view_formats(&[RGBA]));
    let mut images = vk::FramebufferAttachmentsCreateInfo::builder().attachment_image_infos(&images);
    let mut info = vk::FramebufferCreateInfo::builder().flags(vk::FramebufferCreateFlags::IMAGELESS).render_pass(pass);
    info.attachment_count = 2;
    let info = info.width(width).height(height).layers(1).push_next(&mut images);

    let views = targets.map(|(texture, _)| gpu.view(&texture.image, vk::ImageViewType::_2D));
    let mut views = vk::RenderPassAttachmentBeginInfo::builder().attachments(&views);
    let clears = [vk::ClearValue { color: vk::ClearColorValue { float32: [0.2, 0.4, 0.6, 0.8] } }; 2];
    let begin = vk::RenderPassBeginInfo::builder()
        .render_pass(pass)
        .framebuffer(gpu.own(validated!(gpu.create_framebuffer(&info, None))))
        .render_area(vk::Rect2D::builder().extent(vk::Extent2D { width, height }))
        .clear_values(&clears)
        .push_next(&mut views);
    gpu.run(|cmd| {
        validated!(gpu.cmd_begin_render_pass(cmd, &begin, vk::SubpassContents::INLINE));
        validated!(gpu.cmd_end_render_pass(cmd));
    });
}

#[test]
fn a_rendered_image_beside_a_transient_one_in_an_imageless_framebuffer() {
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.imageless_framebuffer)).run(
        |gpu| {
            let targets = [ImageUsage::SAMPLED, ImageUsage::TRANSIENT_ATTACHMENT].map(|usage| {
                let usage = usage | ImageUsage::COLOR_ATTACHMENT;
                let mut formats = vk::ImageFormatListCreateInfo::builder().view_formats(&[RGBA]);
                let info = Image::info_2d(RGBA, EXTENT, usage).push_next(&mut formats);
                (Texture::blank(gpu, &info, Layout::GENERAL), usage)
            });
            clear_imageless(gpu, targets);
            sample_flat(gpu, targets[0].0.descriptor());
        },
        round_trip,
    );
}

#[test]
fn a_stencil_aspect_with_a_usage_of_its_own() {
    Case::new(Setup::vulkan(1, 2)).run(
        |gpu| {
            let info = sampled_info(vk::Format::D32_SFLOAT_S8_UINT);
            let mut stencil = vk::ImageStencilUsageCreateInfo::builder().stencil_usage(info.usage);
            let texture = Texture::sampled(gpu, &info.push_next(&mut stencil));
            let part = vk::ImageSubresourceRange { aspect_mask: vk::ImageAspectFlags::STENCIL, ..texture.image.range };
            let view = texture.descriptor_of(texture.view_info(vk::ImageViewType::_2D).subresource_range(part));
            let body = format!("{POINT} take(textureLod(t, p.xy, 0).x);");
            Kernel::of(gpu, &[Binding::combined(0, view)], "layout(AT(0)) uniform usampler2D t;", &body).run();
        },
        round_trip,
    );
}

/// The image can be stored to only through other formats, so its own view must disown that usage.
#[test]
fn a_view_with_less_usage_than_its_image() {
    Case::new(Setup::vulkan(1, 1)).run(
        |gpu| {
            let info = sampled_info(vk::Format::R8G8B8A8_SRGB)
                .flags(vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE);
            let texture = Texture::sampled(gpu, &info.usage(info.usage | ImageUsage::STORAGE));
            let mut sampled = vk::ImageViewUsageCreateInfo::builder().usage(ImageUsage::SAMPLED);
            sample_flat(gpu, texture.descriptor_of(texture.view_info(vk::ImageViewType::_2D).push_next(&mut sampled)));
        },
        round_trip,
    );
}

#[test]
fn a_buffer_whose_usage_is_chained_and_whose_needs_are_asked_in_advance() {
    let setup = Setup::vulkan(1, 4)
        .feature::<Vulkan13>(|f| &mut f.maintenance4)
        .feature::<vk::PhysicalDeviceVulkan14Features>(|f| &mut f.maintenance5);
    Case::new(setup).needs_validation(303).quirk(Quirk::UnmappableMemory).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let usage = vk::BufferUsageFlags2::STORAGE_BUFFER | vk::BufferUsageFlags2::TRANSFER_DST;
            let mut usage = vk::BufferUsageFlags2CreateInfo::builder().usage(usage);
            let info = vk::BufferCreateInfo::builder().size(RESULT_BYTES).push_next(&mut usage);
            let (plan, mut needs) =
                (vk::DeviceBufferMemoryRequirements::builder().create_info(&info), Default::default());
            validated!(gpu.get_device_buffer_memory_requirements(&plan, &mut needs));
            let needs =
                vk::MemoryRequirements { size: needs.memory_requirements.size + STEP, ..needs.memory_requirements };
            let memory = gpu.memory(needs, vk::MemoryPropertyFlags::DEVICE_LOCAL, vk::MemoryAllocateFlags::empty());
            let buffer = gpu.own(validated!(gpu.create_buffer(&info, None)));
            let place = vk::BindBufferMemoryInfo::builder().buffer(buffer).memory(memory).memory_offset(STEP);
            validated!(gpu.bind_buffer_memory2(&[place])).unwrap();
            gpu.run(|cmd| copy(gpu, cmd, noisy(gpu, RESULT_BYTES, Usage::TRANSFER_SRC).handle, buffer, RESULT_BYTES));
            Kernel::reading(gpu, buffer).run();
        },
        round_trip,
    );
}
