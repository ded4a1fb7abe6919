//! Render passes and dynamic rendering.

use std::sync::Arc;

use shaderprof_gpu::chain;
use vulkanalia::prelude::v1_0::*;

use super::destruction::destroy;
use super::lookup::{after, around, noting};
use super::targets;
use crate::arrays::slice;
use crate::device::Device;
use crate::recording::{PassBegin, Recorder};
use crate::tracking::{ColorFormats, RenderPass, Subpass};

hooks! {
    #[Always vkCreateRenderPass PFN_vkCreateRenderPass]
    fn create_render_pass(
        handle: vk::Device,
        info: *const vk::RenderPassCreateInfo,
        allocator: *const vk::AllocationCallbacks,
        pass: *mut vk::RenderPass,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_render_pass)(handle, info, allocator, pass),
            |device| {
                let multiview = chain::find::<vk::RenderPassMultiviewCreateInfo>((*info).next);
                let view_masks = multiview.map_or(&[][..], |info| slice(info.view_masks, info.subpass_count));
                let describe = |(index, subpass): (usize, &vk::SubpassDescription)| {
                    let is_used = |reference: &vk::AttachmentReference| reference.attachment != vk::ATTACHMENT_UNUSED;
                    Subpass {
                        view_mask: view_masks.get(index).copied().unwrap_or(0),
                        has_color: slice(subpass.color_attachments, subpass.color_attachment_count).iter().any(is_used),
                        has_depth_stencil: subpass.depth_stencil_attachment.as_ref().is_some_and(is_used),
                    }
                };
                device.objects.allocators.note_object(allocator.as_ref());
                let subpasses = slice((*info).subpasses, (*info).subpass_count);
                let attachments = slice((*info).attachments, (*info).attachment_count);
                let formats = targets::color_formats(device, subpasses.iter().map(|subpass| {
                    let colors = slice(subpass.color_attachments, subpass.color_attachment_count).iter();
                    colors.map(|color| Some(attachments.get(color.attachment as usize)?.format))
                }));
                track(device, *pass, subpasses.iter().enumerate().map(describe), targets::written_by(subpasses), formats);
            },
        )
    }

    #[Always vkCreateRenderPass2 PFN_vkCreateRenderPass2]
    fn create_render_pass2(
        handle: vk::Device,
        info: *const vk::RenderPassCreateInfo2,
        allocator: *const vk::AllocationCallbacks,
        pass: *mut vk::RenderPass,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_render_pass2)(handle, info, allocator, pass),
            |device| {
                let is_used = |reference: &vk::AttachmentReference2| reference.attachment != vk::ATTACHMENT_UNUSED;
                let describe = |subpass: &vk::SubpassDescription2| Subpass {
                    view_mask: subpass.view_mask,
                    has_color: slice(subpass.color_attachments, subpass.color_attachment_count).iter().any(is_used),
                    has_depth_stencil: subpass.depth_stencil_attachment.as_ref().is_some_and(is_used),
                };
                device.objects.allocators.note_object(allocator.as_ref());
                let subpasses = slice((*info).subpasses, (*info).subpass_count);
                let attachments = slice((*info).attachments, (*info).attachment_count);
                let formats = targets::color_formats(device, subpasses.iter().map(|subpass| {
                    let colors = slice(subpass.color_attachments, subpass.color_attachment_count).iter();
                    colors.map(|color| Some(attachments.get(color.attachment as usize)?.format))
                }));
                track(device, *pass, subpasses.iter().map(describe), targets::written_by2(subpasses), formats);
            },
        )
    }

    #[Always vkDestroyRenderPass PFN_vkDestroyRenderPass]
    fn destroy_render_pass(handle: vk::Device, pass: vk::RenderPass, allocator: *const vk::AllocationCallbacks) {
        destroy((handle, pass, allocator), |objects| objects.render_passes.remove(pass), |next| next.destroy_render_pass);
    }

    #[Always vkCmdBeginRenderPass PFN_vkCmdBeginRenderPass]
    fn cmd_begin_render_pass(
        buffer: vk::CommandBuffer,
        info: *const vk::RenderPassBeginInfo,
        contents: vk::SubpassContents,
    ) {
        noting(
            buffer,
            |recorder| begin_render_pass(recorder, &*info),
            |next| (next.cmd_begin_render_pass)(buffer, info, contents),
        );
    }

    #[Always vkCmdBeginRenderPass2 PFN_vkCmdBeginRenderPass2]
    fn cmd_begin_render_pass2(
        buffer: vk::CommandBuffer,
        info: *const vk::RenderPassBeginInfo,
        subpass: *const vk::SubpassBeginInfo,
    ) {
        noting(
            buffer,
            |recorder| begin_render_pass(recorder, &*info),
            |next| (next.cmd_begin_render_pass2)(buffer, info, subpass),
        );
    }

    #[Always vkCmdBeginRendering PFN_vkCmdBeginRendering]
    fn cmd_begin_rendering(buffer: vk::CommandBuffer, info: *const vk::RenderingInfo) {
        noting(buffer, |recorder| begin_rendering(recorder, &*info), |next| (next.cmd_begin_rendering)(buffer, info));
    }

    #[Always vkCmdNextSubpass PFN_vkCmdNextSubpass]
    fn cmd_next_subpass(buffer: vk::CommandBuffer, contents: vk::SubpassContents) {
        noting(buffer, Recorder::next_subpass, |next| (next.cmd_next_subpass)(buffer, contents));
    }

    #[Always vkCmdNextSubpass2 PFN_vkCmdNextSubpass2]
    fn cmd_next_subpass2(
        buffer: vk::CommandBuffer,
        begin: *const vk::SubpassBeginInfo,
        end: *const vk::SubpassEndInfo,
    ) {
        noting(buffer, Recorder::next_subpass, |next| (next.cmd_next_subpass2)(buffer, begin, end));
    }

    #[Always vkCmdEndRenderPass PFN_vkCmdEndRenderPass]
    fn cmd_end_render_pass(buffer: vk::CommandBuffer) {
        end_pass(buffer, |next| (next.cmd_end_render_pass)(buffer));
    }

    #[Always vkCmdEndRenderPass2 PFN_vkCmdEndRenderPass2]
    fn cmd_end_render_pass2(buffer: vk::CommandBuffer, info: *const vk::SubpassEndInfo) {
        end_pass(buffer, |next| (next.cmd_end_render_pass2)(buffer, info));
    }

    #[Always vkCmdEndRendering PFN_vkCmdEndRendering]
    fn cmd_end_rendering(buffer: vk::CommandBuffer) {
        end_pass(buffer, |next| (next.cmd_end_rendering)(buffer));
    }

    #[Always vkCmdEndRendering2 PFN_vkCmdEndRendering2KHR]
    fn cmd_end_rendering2(buffer: vk::CommandBuffer, info: *const vk::RenderingEndInfoKHR) {
        end_pass(buffer, |next| (next.cmd_end_rendering2_khr)(buffer, info));
    }
}

fn track(
    device: &Device,
    pass: vk::RenderPass,
    subpasses: impl Iterator<Item = Subpass>,
    written_attachments: Vec<u32>,
    color_formats: ColorFormats,
) {
    device.expect_graphics();
    let tracked =
        RenderPass { id: device.session.new_id(), subpasses: subpasses.collect(), written_attachments, color_formats };
    device.objects.render_passes.insert(pass, Arc::new(tracked));
}

unsafe fn begin_render_pass(recorder: &mut Recorder, info: &vk::RenderPassBeginInfo) {
    let device = &recorder.device;
    let describe = |pass: Arc<RenderPass>| PassBegin {
        render_pass: pass.id,
        // SAFETY: the hooks' contract holds.
        attachments: unsafe { targets::of_render_pass(device, &pass, info) },
        view_masks: pass.subpasses.iter().map(|subpass| subpass.view_mask).collect(),
        color_formats: pass.color_formats.clone(),
        ..PassBegin::default()
    };
    let begin = device.objects.render_passes.get(info.render_pass).map(describe).unwrap_or_default();
    // SAFETY: the hooks' contract holds.
    unsafe { begin_pass(recorder, begin, info.render_area, info.next) }
}

unsafe fn begin_rendering(recorder: &mut Recorder, info: &vk::RenderingInfo) {
    // SAFETY: the hooks' contract holds.
    let (device, colors) = (&recorder.device, unsafe { slice(info.color_attachments, info.color_attachment_count) });
    let format_of = |color: &vk::RenderingAttachmentInfo| {
        device.objects.image_views.with(color.image_view, |view| vk::Format::from_raw(view.description.format))
    };
    let begin = PassBegin {
        color_formats: targets::color_formats(device, [colors.iter().map(format_of)]),
        // SAFETY: the hooks' contract holds.
        attachments: unsafe { targets::of_rendering(&recorder.device, info) },
        view_masks: vec![info.view_mask],
        is_resuming: info.flags.contains(vk::RenderingFlags::RESUMING),
        is_suspending: info.flags.contains(vk::RenderingFlags::SUSPENDING),
        ..PassBegin::default()
    };
    // SAFETY: the hooks' contract holds.
    unsafe { begin_pass(recorder, begin, info.render_area, info.next) }
}

unsafe fn begin_pass(recorder: &mut Recorder, begin: PassBegin, area: vk::Rect2D, next: *const std::ffi::c_void) {
    // SAFETY: the hooks' contract holds.
    if unsafe { chain::find::<vk::DeviceGroupRenderPassBeginInfo>(next) }.is_some() {
        recorder.set_device_mask();
    }
    let extent = [area.extent.width, area.extent.height];
    let far_corner = [extent[0].saturating_add_signed(area.offset.x), extent[1].saturating_add_signed(area.offset.y)];
    recorder.begin_pass(PassBegin { extent, far_corner, ..begin });
}

unsafe fn end_pass(buffer: vk::CommandBuffer, call: impl FnOnce(&vk::DeviceCommands)) {
    // SAFETY: the hooks' contract holds.
    unsafe { around(buffer, |_| (), |below| call(below.next()), |recorder, ()| recorder.end_pass()) }
}
