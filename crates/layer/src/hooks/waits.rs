//! Calls in which the program waits for the GPU, or reads its results.

use std::ffi::c_void;

use shaderprof_trace::CallKind::{self, Readback, Wait};
use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::DispatchableHandle;

use super::lookup::with_device;
use crate::process::guard;

hooks! {
    #[Tracing vkWaitForFences PFN_vkWaitForFences]
    fn wait_for_fences(
        handle: vk::Device,
        count: u32,
        fences: *const vk::Fence,
        waits_for_all: vk::Bool32,
        timeout: u64,
    ) -> vk::Result {
        waiting(handle, "vkWaitForFences", Wait, |next| (next.wait_for_fences)(handle, count, fences, waits_for_all, timeout))
    }

    #[Tracing vkGetFenceStatus PFN_vkGetFenceStatus]
    fn get_fence_status(handle: vk::Device, fence: vk::Fence) -> vk::Result {
        polling(handle, "vkGetFenceStatus", Wait, fence.as_raw(), |next| (next.get_fence_status)(handle, fence))
    }

    #[Tracing vkWaitSemaphores PFN_vkWaitSemaphores]
    fn wait_semaphores(handle: vk::Device, info: *const vk::SemaphoreWaitInfo, timeout: u64) -> vk::Result {
        waiting(handle, "vkWaitSemaphores", Wait, |next| (next.wait_semaphores)(handle, info, timeout))
    }

    #[Tracing vkQueueWaitIdle PFN_vkQueueWaitIdle]
    fn queue_wait_idle(queue: vk::Queue) -> vk::Result {
        waiting(queue, "vkQueueWaitIdle", Wait, |next| (next.queue_wait_idle)(queue))
    }

    #[Tracing vkDeviceWaitIdle PFN_vkDeviceWaitIdle]
    fn device_wait_idle(handle: vk::Device) -> vk::Result {
        waiting(handle, "vkDeviceWaitIdle", Wait, |next| (next.device_wait_idle)(handle))
    }

    #[Tracing vkGetQueryPoolResults PFN_vkGetQueryPoolResults]
    fn get_query_pool_results(
        handle: vk::Device,
        pool: vk::QueryPool,
        first: u32,
        count: u32,
        size: usize,
        data: *mut c_void,
        stride: vk::DeviceSize,
        flags: vk::QueryResultFlags,
    ) -> vk::Result {
        polling(handle, "vkGetQueryPoolResults", Readback, pool.as_raw() ^ u64::from(first) << 48, |next| {
            (next.get_query_pool_results)(handle, pool, first, count, size, data, stride, flags)
        })
    }

    #[Tracing vkInvalidateMappedMemoryRanges PFN_vkInvalidateMappedMemoryRanges]
    fn invalidate_mapped_ranges(handle: vk::Device, count: u32, ranges: *const vk::MappedMemoryRange) -> vk::Result {
        waiting(handle, "vkInvalidateMappedMemoryRanges", Readback, |next| {
            (next.invalidate_mapped_memory_ranges)(handle, count, ranges)
        })
    }

    #[Tracing vkCopyImageToMemory PFN_vkCopyImageToMemory]
    fn copy_image_to_memory(handle: vk::Device, info: *const vk::CopyImageToMemoryInfo) -> vk::Result {
        waiting(handle, "vkCopyImageToMemory", Readback, |next| (next.copy_image_to_memory)(handle, info))
    }
}

/// The shape of a hook on a call that can block. One that times out is recorded only if it took long.
pub unsafe fn waiting(
    child: impl DispatchableHandle,
    name: &'static str,
    kind: CallKind,
    call: impl FnOnce(&vk::DeviceCommands) -> vk::Result,
) -> vk::Result {
    // SAFETY: the hooks' contract holds.
    unsafe { traced(child, name, kind, call, None) }
}

/// The shape of a hook on a call that asks whether something is ready. It is recorded only if that is so. `subject`
/// tells what it asks about from other things.
unsafe fn polling(
    child: impl DispatchableHandle,
    name: &'static str,
    kind: CallKind,
    subject: u64,
    call: impl FnOnce(&vk::DeviceCommands) -> vk::Result,
) -> vk::Result {
    // SAFETY: the hooks' contract holds.
    unsafe { traced(child, name, kind, call, Some(subject)) }
}

#[inline]
unsafe fn traced(
    child: impl DispatchableHandle,
    name: &'static str,
    kind: CallKind,
    call: impl FnOnce(&vk::DeviceCommands) -> vk::Result,
    polled: Option<u64>,
) -> vk::Result {
    // SAFETY: the hooks' contract holds.
    unsafe {
        with_device(child, |device| {
            let session = device.session;
            let begun = session.begin_call(name, kind, session.frames.current());
            let result = call(device.next());
            let has_succeeded = matches!(result, vk::Result::SUCCESS | vk::Result::SUBOPTIMAL_KHR);
            match polled.filter(|_| !has_succeeded) {
                None => guard(|| session.end_wait(begun, has_succeeded)).unwrap_or_default(),
                // A software driver hands each of our timestamps from thread to thread. A spinning thread would keep
                // those from its core for milliseconds, which would count as the time of some short dispatch.
                Some(subject) if begun.is_some() && device.origin.driver().is_software && session.spins_on(subject) => {
                    std::thread::yield_now();
                }
                Some(_) => {}
            }
            result
        })
    }
}
