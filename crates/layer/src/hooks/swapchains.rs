//! Surfaces, swapchains and presents, which end frames.

use shaderprof_gpu::chain;
use shaderprof_trace::CallKind::{self, Acquire};
use vulkanalia::prelude::v1_0::*;

use super::devices::FAILED;
use super::hook::Allocator;
use super::lookup::{self, after, before, with_device};
use super::waits::waiting;
use crate::arrays::slice;
use crate::device::Device;
use crate::process::guard;

hooks! {
    #[Tracing vkGetPhysicalDeviceSurfaceSupportKHR PFN_vkGetPhysicalDeviceSurfaceSupportKHR]
    fn get_surface_support(
        physical: vk::PhysicalDevice,
        family: u32,
        surface: vk::SurfaceKHR,
        supported: *mut vk::Bool32,
    ) -> vk::Result {
        let Some(instance) = lookup::instance(physical) else { return FAILED };
        instance.session.frames.expect_presents();
        (instance.next.get_physical_device_surface_support_khr)(physical, family, surface, supported)
    }

    #[Tracing vkCreateSwapchainKHR PFN_vkCreateSwapchainKHR]
    fn create_swapchain(
        handle: vk::Device,
        info: *const vk::SwapchainCreateInfoKHR,
        allocator: Allocator,
        swapchain: *mut vk::SwapchainKHR,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_swapchain_khr)(handle, info, allocator, swapchain),
            |device| track(device, *swapchain, &*info),
        )
    }

    #[Tracing vkCreateSharedSwapchainsKHR PFN_vkCreateSharedSwapchainsKHR]
    fn create_shared_swapchains(
        handle: vk::Device,
        count: u32,
        infos: *const vk::SwapchainCreateInfoKHR,
        allocator: Allocator,
        swapchains: *mut vk::SwapchainKHR,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_shared_swapchains_khr)(handle, count, infos, allocator, swapchains),
            |device| {
                for (&swapchain, info) in slice(swapchains, count).iter().zip(slice(infos, count)) {
                    track(device, swapchain, info);
                }
            },
        )
    }

    #[Tracing vkDestroySwapchainKHR PFN_vkDestroySwapchainKHR]
    fn destroy_swapchain(handle: vk::Device, swapchain: vk::SwapchainKHR, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.present_modes.remove(swapchain),
            |next| (next.destroy_swapchain_khr)(handle, swapchain, allocator),
        );
    }

    #[Tracing vkAcquireNextImageKHR PFN_vkAcquireNextImageKHR]
    fn acquire_next_image(
        handle: vk::Device,
        swapchain: vk::SwapchainKHR,
        timeout: u64,
        semaphore: vk::Semaphore,
        fence: vk::Fence,
        index: *mut u32,
    ) -> vk::Result {
        waiting(handle, "vkAcquireNextImageKHR", Acquire, |next| {
            (next.acquire_next_image_khr)(handle, swapchain, timeout, semaphore, fence, index)
        })
    }

    #[Tracing vkAcquireNextImage2KHR PFN_vkAcquireNextImage2KHR]
    fn acquire_next_image2(handle: vk::Device, info: *const vk::AcquireNextImageInfoKHR, index: *mut u32) -> vk::Result {
        waiting(handle, "vkAcquireNextImage2KHR", Acquire, |next| (next.acquire_next_image2_khr)(handle, info, index))
    }

    #[Tracing vkWaitForPresentKHR PFN_vkWaitForPresentKHR]
    fn wait_for_present(handle: vk::Device, swapchain: vk::SwapchainKHR, id: u64, timeout: u64) -> vk::Result {
        waiting(handle, "vkWaitForPresentKHR", Acquire, |next| (next.wait_for_present_khr)(handle, swapchain, id, timeout))
    }

    #[Tracing vkWaitForPresent2KHR PFN_vkWaitForPresent2KHR]
    fn wait_for_present2(
        handle: vk::Device,
        swapchain: vk::SwapchainKHR,
        info: *const vk::PresentWait2InfoKHR,
    ) -> vk::Result {
        waiting(handle, "vkWaitForPresent2KHR", Acquire, |next| (next.wait_for_present2_khr)(handle, swapchain, info))
    }

    #[Tracing vkQueuePresentKHR PFN_vkQueuePresentKHR]
    fn queue_present(queue: vk::Queue, info: *const vk::PresentInfoKHR) -> vk::Result {
        with_device(queue, |device| {
            let session = device.session;
            let kind = guard(|| present_kind(device, &*info)).unwrap_or(CallKind::Present);
            let begun = session.begin_call("vkQueuePresentKHR", kind, session.frames.current());
            let result = (device.next().queue_present_khr)(queue, info);
            guard(|| {
                session.end_call(begun);
                session.presented();
            });
            result
        })
    }
}

fn track(device: &Device, swapchain: vk::SwapchainKHR, info: &vk::SwapchainCreateInfoKHR) {
    device.session.frames.expect_presents();
    device.expect_graphics();
    device.objects.present_modes.insert(swapchain, info.present_mode);
}

/// Says whether any of the present's swapchains waits for vertical sync. A mode that it sets lasts beyond it.
unsafe fn present_kind(device: &Device, info: &vk::PresentInfoKHR) -> CallKind {
    use vk::PresentModeKHR as Mode;
    // SAFETY: the hooks' contract holds.
    let (swapchains, new_modes) = unsafe {
        let change = chain::find::<vk::SwapchainPresentModeInfoKHR>(info.next);
        let new_modes = change.map_or(&[][..], |change| slice(change.present_modes, change.swapchain_count));
        (slice(info.swapchains, info.swapchain_count), new_modes)
    };
    let modes = &device.objects.present_modes;
    for (&swapchain, &new_mode) in swapchains.iter().zip(new_modes) {
        modes.edit(swapchain, |mode| *mode = new_mode);
    }
    let is_synced =
        |&swapchain| matches!(modes.get(swapchain), Some(Mode::FIFO | Mode::FIFO_RELAXED | Mode::FIFO_LATEST_READY));
    if swapchains.iter().any(is_synced) { CallKind::SyncedPresent } else { CallKind::Present }
}
