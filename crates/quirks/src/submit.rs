//! Submits and waits: the route to the real queue, what has finished, and the device's loss.

use std::sync::atomic::Ordering;

use vulkanalia::vk;

use crate::loader::{Device, device_of, hooks};
use crate::{Quirk, array};

pub fn hook(name: &str) -> Option<*const ()> {
    let loss = hooks! { name; "SetEvent" => lose_device, };
    let signalling = hooks! { name; "GetFenceStatus" => never_ready, "WaitForFences" => wait_with_signal, };
    let signalling = signalling.filter(|_| Quirk::SignalWhileWaiting.is_on());
    loss.filter(|_| Quirk::LostDevice.is_on()).or(signalling).or(hooks! { name;
        "QueueSubmit" => submit,
        "QueueSubmit2" => submit2,
        "QueueWaitIdle" => wait_for_queue,
        "DeviceWaitIdle" => wait_for_device,
        "GetFenceStatus" => fence_status,
        "WaitForFences" => wait_for_fences,
    })
}

/// A submit's place in the order of the real queue.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Serial(u64);

impl Device {
    fn unless_lost(&self, call: impl FnOnce() -> vk::Result) -> vk::Result {
        if self.lost.load(Ordering::Relaxed) {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        call()
    }

    fn submit(
        &self,
        buffers: impl Iterator<Item = vk::CommandBuffer>,
        fence: vk::Fence,
        call: impl FnOnce(vk::Queue) -> vk::Result,
    ) -> vk::Result {
        self.unless_lost(|| {
            let mut queues = self.queues.lock();
            let serial = Serial(queues.last_submit.0 + 1);
            queues.last_submit = serial;
            queues.fences.insert(fence, serial);
            for cmd in buffers {
                self.queries.lock().submitted(serial, cmd);
            }
            call(queues.real)
        })
    }

    unsafe fn wait_idle(&self) -> vk::Result {
        self.unless_lost(|| {
            let queues = self.queues.lock();
            let result = (self.next.queue_wait_idle)(queues.real);
            let mut queries = self.queries.lock();
            queries.finished(queues.last_submit, &self.clock);
            result
        })
    }
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    let device = device_of(queue);
    let buffers =
        array(batches, count).iter().flat_map(|batch| array(batch.command_buffers, batch.command_buffer_count));
    device.submit(buffers.copied(), fence, |real| (device.next.queue_submit)(real, count, batches, fence))
}

unsafe extern "system" fn submit2(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    let device = device_of(queue);
    let infos = array(batches, count)
        .iter()
        .flat_map(|batch| array(batch.command_buffer_infos, batch.command_buffer_info_count));
    device.submit(infos.map(|info| info.command_buffer), fence, |real| {
        (device.next.queue_submit2)(real, count, batches, fence)
    })
}

unsafe extern "system" fn wait_for_queue(queue: vk::Queue) -> vk::Result {
    device_of(queue).wait_idle()
}

unsafe extern "system" fn wait_for_device(handle: vk::Device) -> vk::Result {
    device_of(handle).wait_idle()
}

unsafe extern "system" fn fence_status(handle: vk::Device, fence: vk::Fence) -> vk::Result {
    let device = device_of(handle);
    device.unless_lost(|| {
        let queues = device.queues.lock();
        let status = (device.next.get_fence_status)(device.handle, fence);
        if let (vk::Result::SUCCESS, Some(serial)) = (status, queues.fences.get(&fence)) {
            device.queries.lock().finished(*serial, &device.clock);
        }
        status
    })
}

pub unsafe extern "system" fn wait_for_fences(
    handle: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    let device = device_of(handle);
    device.unless_lost(|| {
        let result = (device.next.wait_for_fences)(handle, count, fences, all, timeout);
        for fence in array(fences, count) {
            _ = fence_status(handle, *fence);
        }
        device.unless_lost(|| result)
    })
}

extern "system" fn never_ready(_: vk::Device, _: vk::Fence) -> vk::Result {
    vk::Result::NOT_READY
}

unsafe extern "system" fn wait_with_signal(
    handle: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    libc::raise(libc::SIGTERM);
    wait_for_fences(handle, count, fences, all, timeout)
}

unsafe extern "system" fn lose_device(handle: vk::Device, _: vk::Event) -> vk::Result {
    let device = device_of(handle);
    device.lost.store(true, Ordering::Relaxed);
    // The program may destroy anything once it is told, so the real work has to be over.
    _ = (device.next.queue_wait_idle)(device.queues.lock().real);
    vk::Result::SUCCESS
}
