//! Queues and submits.

use std::any::Any;
use std::sync::Arc;

use shaderprof_gpu::chain::{self, Replaced};
use shaderprof_trace::CallKind;
use smallvec::SmallVec;
use vulkanalia::prelude::v1_0::*;

use super::lookup::{self, QUEUES, with_device};
use crate::arrays::slice;
use crate::device::Device;
use crate::process::{count_submit, guard};
use crate::recording::{Placed, Planner, ProfiledDevice, ProfiledQueue, Submission, Submitted};
use crate::session::critical_section;
use crate::stack::on_own_stack;

hooks! {
    #[Always vkGetDeviceQueue PFN_vkGetDeviceQueue]
    fn get_queue(handle: vk::Device, family: u32, index: u32, queue: *mut vk::Queue) {
        let Some(device) = lookup::device(handle) else { return };
        (device.next().get_device_queue)(handle, family, index, queue);
        guard(|| track_queue(device, *queue, family, index));
    }

    #[Always vkGetDeviceQueue2 PFN_vkGetDeviceQueue2]
    fn get_queue2(handle: vk::Device, info: *const vk::DeviceQueueInfo2, queue: *mut vk::Queue) {
        let Some(device) = lookup::device(handle) else { return };
        (device.next().get_device_queue2)(handle, info, queue);
        guard(|| track_queue(device, *queue, (*info).queue_family_index, (*info).queue_index));
    }

    #[Always vkQueueSubmit PFN_vkQueueSubmit]
    fn queue_submit(queue: vk::Queue, count: u32, batches: *const vk::SubmitInfo, fence: vk::Fence) -> vk::Result {
        submit(queue, "vkQueueSubmit", slice(batches, count), fence, |next| next.queue_submit)
    }

    #[Always vkQueueSubmit2 PFN_vkQueueSubmit2]
    fn queue_submit2(queue: vk::Queue, count: u32, batches: *const vk::SubmitInfo2, fence: vk::Fence) -> vk::Result {
        submit(queue, "vkQueueSubmit2", slice(batches, count), fence, |next| next.queue_submit2)
    }
}

fn track_queue(device: Arc<ProfiledDevice>, handle: vk::Queue, family: u32, index: u32) {
    if !handle.is_null() {
        // The exit handler takes the lock on the list of queues.
        critical_section(|| device.add_queue(handle, family, index, |queue| QUEUES.insert(handle, queue)));
    }
}

/// Keeps alive what a rewritten batch points to.
type Storage = SmallVec<[Box<dyn Any>; 2]>;

fn keep<T: 'static>(storage: &mut Storage, items: SmallVec<[T; 4]>) -> *const T {
    storage.push(Box::new(items));
    let kept = storage.last().and_then(|kept| kept.downcast_ref::<SmallVec<[T; 4]>>());
    kept.map_or(std::ptr::null(), |items| items.as_ptr())
}

/// One batch of a submit, which is a `VkSubmitInfo` or a `VkSubmitInfo2`.
trait Batch: Copy {
    unsafe fn buffers(&self) -> impl Iterator<Item = vk::CommandBuffer>;

    /// Returns a copy of the batch that runs the `placed` buffers, or `None` if its chain cannot be copied.
    unsafe fn with_buffers(&self, placed: &[Placed], storage: &mut Storage) -> Option<Self>;
}

impl Batch for vk::SubmitInfo {
    unsafe fn buffers(&self) -> impl Iterator<Item = vk::CommandBuffer> {
        // SAFETY: the hooks' contract holds.
        unsafe { slice(self.command_buffers, self.command_buffer_count) }.iter().copied()
    }

    unsafe fn with_buffers(&self, placed: &[Placed], storage: &mut Storage) -> Option<Self> {
        let command_buffers = keep(storage, placed.iter().map(|buffer| buffer.handle).collect());
        let mut batch = Self { command_buffers, command_buffer_count: placed.len() as u32, ..*self };
        // SAFETY: the hooks' contract holds.
        unsafe {
            if let Some(group) = chain::find::<vk::DeviceGroupSubmitInfo>(self.next) {
                let masks = slice(group.command_buffer_device_masks, group.command_buffer_count);
                let masks = placed.iter().map(|buffer| Some(buffer.device_mask(*masks.get(buffer.origin)?)));
                let masks = keep(storage, masks.collect::<Option<_>>()?);
                let chain = Box::new(Replaced::new(self.next, |group: &mut vk::DeviceGroupSubmitInfo| {
                    (group.command_buffer_device_masks, group.command_buffer_count) = (masks, placed.len() as u32);
                })?);
                batch.next = chain.head();
                storage.push(chain);
            }
        }
        Some(batch)
    }
}

impl Batch for vk::SubmitInfo2 {
    unsafe fn buffers(&self) -> impl Iterator<Item = vk::CommandBuffer> {
        // SAFETY: the hooks' contract holds.
        unsafe { slice(self.command_buffer_infos, self.command_buffer_info_count) }
            .iter()
            .map(|info| info.command_buffer)
    }

    unsafe fn with_buffers(&self, placed: &[Placed], storage: &mut Storage) -> Option<Self> {
        // SAFETY: the hooks' contract holds.
        let own = unsafe { slice(self.command_buffer_infos, self.command_buffer_info_count) };
        let info = |buffer: &Placed| match own[buffer.origin] {
            original if original.command_buffer == buffer.handle => original,
            original => vk::CommandBufferSubmitInfo {
                command_buffer: buffer.handle,
                device_mask: buffer.device_mask(original.device_mask),
                ..Default::default()
            },
        };
        let command_buffer_infos = keep(storage, placed.iter().map(info).collect());
        Some(Self { command_buffer_infos, command_buffer_info_count: placed.len() as u32, ..*self })
    }
}

type Submit<B> = unsafe extern "system" fn(vk::Queue, u32, *const B, vk::Fence) -> vk::Result;

unsafe fn submit<B: Batch>(
    handle: vk::Queue,
    name: &'static str,
    batches: &[B],
    fence: vk::Fence,
    command: fn(&vk::DeviceCommands) -> Submit<B>,
) -> vk::Result {
    let call = |device: &Device, batches: &[B], fence| {
        let first = batches.first().map_or(std::ptr::null(), |_| batches.as_ptr());
        // SAFETY: the hooks' contract holds, and a rewritten batch's storage outlives the call.
        unsafe { command(device.next())(handle, batches.len() as u32, first, fence) }
    };
    let Some(queue) = QUEUES.get(handle) else {
        // SAFETY: the hooks' contract holds.
        return unsafe { with_device(handle, |device| call(device, batches, fence)) };
    };
    let (device, session) = (&*queue.device, queue.device.session);

    session.pacing.let_collector_catch_up();
    // A window that opens during this call must not count its frame, whose work is already planned.
    session.frames.mark_begun();
    let frame = session.frames.current();
    let begun = session.begin_call(name, CallKind::Submit, frame);
    let mut storage = Storage::new();
    // SAFETY: the hooks' contract holds.
    let mut plan = || unsafe { plan(&queue, frame, batches, &mut storage) };
    let needs_deep_stack = session.captures() || session.settings.rewrites_shaders();
    let Some((rewritten, mut submission)) = guard(|| if needs_deep_stack { on_own_stack(plan) } else { plan() }) else {
        return call(device, batches, fence);
    };
    // Our fence comes first, so whenever the program has seen its work finish, so can we.
    let ours = submission.fence();
    let submitted = call(device, rewritten.as_deref().unwrap_or(batches), ours.unwrap_or(fence));
    let needs_signal = submitted == vk::Result::SUCCESS && ours.is_some() && !fence.is_null();
    let result = if needs_signal { call(device, &[], fence) } else { submitted };
    guard(|| {
        queue.stop_if_device_lost(result);
        if rewritten.is_none() {
            submission.give_up(0, "the device masks of its submit could not be extended");
        }
        if queue.submitted(submission, submitted) {
            count_submit();
        }
        session.end_call(begun);
        session.hold_block_if_due();
    });
    result
}

/// Returns the batches with our command buffers in them, unless one of them could not be rewritten.
unsafe fn plan<B: Batch>(
    queue: &ProfiledQueue,
    frame: u64,
    batches: &[B],
    storage: &mut Storage,
) -> (Option<SmallVec<[B; 2]>>, Box<Submission>) {
    let mut planner = Planner::new(queue, frame);
    // SAFETY: the hooks' contract holds.
    let rewrite = |batch: &B| unsafe {
        let buffers: SmallVec<[Submitted; 4]> =
            batch.buffers().map(|buffer| (buffer, lookup::recording(buffer))).collect();
        let placed = planner.add_batch(&buffers);
        if placed.len() == buffers.len() { Some(*batch) } else { batch.with_buffers(&placed, storage) }
    };
    let rewritten: SmallVec<[Option<B>; 2]> = batches.iter().map(rewrite).collect();
    (rewritten.into_iter().collect(), planner.finish())
}
