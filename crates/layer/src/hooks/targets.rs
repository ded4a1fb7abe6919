//! Framebuffers, and finding the attachments that a pass draws or resolves to.

use std::sync::Arc;

use shaderprof_gpu::chain::find;
use smallvec::SmallVec;
use vulkanalia::prelude::v1_0::*;

use super::hook::Allocator;
use super::lookup::{after, before};
use crate::arrays::slice;
use crate::device::Device;
use crate::tracking::{ColorFormats, PassAttachment, RenderPass};

hooks! {
    #[Tracing vkCreateFramebuffer PFN_vkCreateFramebuffer]
    fn create_framebuffer(
        handle: vk::Device,
        info: *const vk::FramebufferCreateInfo,
        allocator: Allocator,
        framebuffer: *mut vk::Framebuffer,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_framebuffer)(handle, info, allocator, framebuffer),
            |device| {
                // An imageless framebuffer's pointer to views is ignored, and may be anything.
                if !(*info).flags.contains(vk::FramebufferCreateFlags::IMAGELESS) {
                    let views = slice((*info).attachments, (*info).attachment_count);
                    device.objects.framebuffers.insert(*framebuffer, views.into());
                }
            },
        )
    }

    #[Tracing vkDestroyFramebuffer PFN_vkDestroyFramebuffer]
    fn destroy_framebuffer(handle: vk::Device, framebuffer: vk::Framebuffer, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.framebuffers.remove(framebuffer),
            |next| (next.destroy_framebuffer)(handle, framebuffer, allocator),
        );
    }
}

/// The indices of a render pass's colour attachments, then of its depth and stencil, and then of those that it
/// resolves to. It only reads the others.
pub unsafe fn written_by(subpasses: &[vk::SubpassDescription]) -> Vec<u32> {
    // SAFETY: the hooks' contract holds, and `slice` takes a null pointer for an empty array.
    let of_subpass = |subpass: &vk::SubpassDescription| unsafe {
        let count = subpass.color_attachment_count;
        [
            (subpass.color_attachments, count),
            (subpass.depth_stencil_attachment, 1),
            (subpass.resolve_attachments, count),
        ]
        .map(|(references, count)| slice(references, count).iter().map(|reference| reference.attachment).collect())
    };
    in_order_of_use(&subpasses.iter().map(of_subpass).collect::<Vec<[_; 3]>>())
}

/// As [`written_by`].
pub unsafe fn written_by2(subpasses: &[vk::SubpassDescription2]) -> Vec<u32> {
    // SAFETY: the hooks' contract holds, and `slice` takes a null pointer for an empty array.
    let of_subpass = |subpass: &vk::SubpassDescription2| unsafe {
        let count = subpass.color_attachment_count;
        let depth_resolve = find::<vk::SubpassDescriptionDepthStencilResolve>(subpass.next)
            .map_or(std::ptr::null(), |resolve| resolve.depth_stencil_resolve_attachment);
        [
            (subpass.color_attachments, count),
            (subpass.depth_stencil_attachment, 1),
            (subpass.resolve_attachments, count),
            (depth_resolve, 1),
        ]
        .map(|(references, count)| slice(references, count).iter().map(|reference| reference.attachment).collect())
    };
    in_order_of_use(&subpasses.iter().map(of_subpass).collect::<Vec<[_; 4]>>())
}

/// Each subpass has a list of indices for each use of an attachment.
fn in_order_of_use<const USES: usize>(subpasses: &[[Vec<u32>; USES]]) -> Vec<u32> {
    let indices = (0..USES).flat_map(|purpose| subpasses.iter().flat_map(move |subpass| &subpass[purpose]));
    distinct(indices.copied().filter(|&index| index != vk::ATTACHMENT_UNUSED)).into_vec()
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> SmallVec<[T; 8]> {
    let mut distinct = SmallVec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

pub unsafe fn of_render_pass(
    device: &Device,
    pass: &RenderPass,
    info: &vk::RenderPassBeginInfo,
) -> Box<[PassAttachment]> {
    let of_framebuffer = device.objects.framebuffers.get(info.framebuffer);
    let views = of_framebuffer.as_deref().unwrap_or_else(|| {
        // SAFETY: the hooks' contract holds.
        unsafe {
            let imageless = find::<vk::RenderPassAttachmentBeginInfo>(info.next);
            imageless.map_or(&[], |given| slice(given.attachments, given.attachment_count))
        }
    });
    describe(device, pass.written_attachments.iter().filter_map(|&index| views.get(index as usize).copied()))
}

/// The order is that of [`written_by`].
pub unsafe fn of_rendering(device: &Device, info: &vk::RenderingInfo) -> Box<[PassAttachment]> {
    // SAFETY: the hooks' contract holds.
    let all = unsafe {
        let colors = slice(info.color_attachments, info.color_attachment_count);
        colors.iter().chain(info.depth_attachment.as_ref()).chain(info.stencil_attachment.as_ref())
    };
    // Without a view, or without a mode, an attachment's view to resolve to is ignored.
    let used = all.filter(|attachment| !attachment.image_view.is_null());
    let resolved = used.clone().filter(|attachment| !attachment.resolve_mode.is_empty());
    let drawn = used.map(|attachment| attachment.image_view);
    describe(device, drawn.chain(resolved.map(|attachment| attachment.resolve_image_view)))
}

/// Each subpass gives a format for each of its locations, or `None` if nothing is attached there.
pub fn color_formats(
    device: &Device,
    subpasses: impl IntoIterator<Item = impl Iterator<Item = Option<vk::Format>>>,
) -> ColorFormats {
    device.session.swapped()?;
    Some(Arc::new(subpasses.into_iter().map(|formats| formats.map(Option::unwrap_or_default).collect()).collect()))
}

fn describe(device: &Device, views: impl Iterator<Item = vk::ImageView>) -> Box<[PassAttachment]> {
    if !device.session.traces() {
        return Box::default();
    }
    let describe = |view| device.objects.image_views.with(view, |view| view.as_attachment());
    distinct(views).into_iter().filter_map(describe).collect()
}
