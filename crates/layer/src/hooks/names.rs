//! Object names and labels, from debug utils and from debug markers.

use std::ffi::c_char;

use vulkanalia::prelude::v1_0::*;

use super::lookup::{self, QUEUES, around, before, noting};
use crate::arrays::text;
use crate::recording::ProfiledDevice;
use crate::session::Event;

hooks! {
    #[Always vkSetDebugUtilsObjectNameEXT PFN_vkSetDebugUtilsObjectNameEXT]
    fn set_object_name(handle: vk::Device, info: *const vk::DebugUtilsObjectNameInfoEXT) -> vk::Result {
        before(
            handle,
            |device| name_object(device, (*info).object_type, (*info).object_handle, (*info).object_name),
            |_| debug_utils(handle, |next| (next.set_debug_utils_object_name_ext)(handle, info)),
        )
    }

    #[Always vkDebugMarkerSetObjectNameEXT PFN_vkDebugMarkerSetObjectNameEXT]
    fn set_marker_name(handle: vk::Device, info: *const vk::DebugMarkerObjectNameInfoEXT) -> vk::Result {
        // The two enums agree on every core object.
        let kind = vk::ObjectType::from_raw((*info).object_type.as_raw());
        before(
            handle,
            |device| name_object(device, kind, (*info).object, (*info).object_name),
            |next| (next.debug_marker_set_object_name_ext)(handle, info),
        )
    }

    #[Tracing vkCmdBeginDebugUtilsLabelEXT PFN_vkCmdBeginDebugUtilsLabelEXT]
    fn cmd_begin_label(buffer: vk::CommandBuffer, label: *const vk::DebugUtilsLabelEXT) {
        around(
            buffer,
            |recorder| recorder.label(Some(label_name((*label).label_name))),
            |below| (below.device.instance.next.cmd_begin_debug_utils_label_ext)(buffer, label),
            |_, ()| (),
        );
    }

    #[Tracing vkCmdEndDebugUtilsLabelEXT PFN_vkCmdEndDebugUtilsLabelEXT]
    fn cmd_end_label(buffer: vk::CommandBuffer) {
        around(
            buffer,
            |recorder| recorder.label(None),
            |below| (below.device.instance.next.cmd_end_debug_utils_label_ext)(buffer),
            |_, ()| (),
        );
    }

    #[Tracing vkCmdDebugMarkerBeginEXT PFN_vkCmdDebugMarkerBeginEXT]
    fn cmd_begin_marker(buffer: vk::CommandBuffer, marker: *const vk::DebugMarkerMarkerInfoEXT) {
        noting(
            buffer,
            |recorder| recorder.label(Some(label_name((*marker).marker_name))),
            |next| {
                (next.cmd_debug_marker_begin_ext)(buffer, marker);
            },
        );
    }

    #[Tracing vkCmdDebugMarkerEndEXT PFN_vkCmdDebugMarkerEndEXT]
    fn cmd_end_marker(buffer: vk::CommandBuffer) {
        noting(buffer, |recorder| recorder.label(None), |next| (next.cmd_debug_marker_end_ext)(buffer));
    }

    #[Tracing vkQueueBeginDebugUtilsLabelEXT PFN_vkQueueBeginDebugUtilsLabelEXT]
    fn queue_begin_label(queue: vk::Queue, label: *const vk::DebugUtilsLabelEXT) {
        before(
            queue,
            |_| queue_label(queue, Some(label_name((*label).label_name))),
            |_| {
                debug_utils(queue, |next| (next.queue_begin_debug_utils_label_ext)(queue, label));
            },
        );
    }

    #[Tracing vkQueueEndDebugUtilsLabelEXT PFN_vkQueueEndDebugUtilsLabelEXT]
    fn queue_end_label(queue: vk::Queue) {
        before(
            queue,
            |_| queue_label(queue, None),
            |_| debug_utils(queue, |next| (next.queue_end_debug_utils_label_ext)(queue)),
        );
    }
}

/// These commands belong to an instance extension, and the loader finds them through the instance.
unsafe fn debug_utils<T: Default>(
    child: impl vk::DispatchableHandle,
    call: impl FnOnce(&vk::InstanceCommands) -> T,
) -> T {
    // SAFETY: the hooks' contract holds.
    unsafe { lookup::device(child) }.map(|device| call(&device.instance.next)).unwrap_or_default()
}

unsafe fn label_name(name: *const c_char) -> std::sync::Arc<str> {
    // SAFETY: the hooks' contract holds.
    let name = unsafe { text(name) };
    if name.is_empty() { "(unnamed)".into() } else { name.into() }
}

fn queue_label(handle: vk::Queue, name: Option<std::sync::Arc<str>>) {
    if let Some(queue) = QUEUES.get(handle) {
        queue.label(name);
    }
}

unsafe fn name_object(device: &ProfiledDevice, kind: vk::ObjectType, raw: u64, name: *const c_char) -> Option<()> {
    let objects = &device.objects;
    // SAFETY: the hooks' contract holds.
    let name = || unsafe { text(name) };
    let id = match kind {
        vk::ObjectType::SHADER_MODULE => objects.modules.with(Handle::from_raw(raw), |module| module.id),
        vk::ObjectType::PIPELINE => objects.pipelines.with(Handle::from_raw(raw), |program| program.id),
        vk::ObjectType::SHADER_EXT => objects.shaders.with(Handle::from_raw(raw), |program| program.id),
        vk::ObjectType::RENDER_PASS => objects.render_passes.with(Handle::from_raw(raw), |pass| pass.id),
        vk::ObjectType::IMAGE => {
            objects.images.get(Handle::from_raw(raw))?.target.as_ref()?.name.set(&name());
            None
        }
        vk::ObjectType::IMAGE_VIEW => {
            objects.image_views.get(Handle::from_raw(raw))?.name.set(&name());
            None
        }
        vk::ObjectType::QUEUE => {
            let queue = QUEUES.get(Handle::from_raw(raw as usize))?;
            device.session.trace(|| Event::Queue(queue.id, queue.track_name(&name())));
            None
        }
        _ => None,
    };
    device.set_name(id?, name());
    Some(())
}
