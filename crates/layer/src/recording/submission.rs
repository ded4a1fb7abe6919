//! One submit, from the moment that it goes to the driver until its results have been read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use shaderprof_base::Nanoseconds;
use shaderprof_gpu::{self as gpu, CommandPool, Owned};
use smallvec::SmallVec;
use vulkanalia::prelude::v1_0::*;

use super::contents::Execution;
use super::overlap::Completion;
use super::pools::{Lease, Queries};
use super::results::{ReadResults, ResultPages};
use super::spares::SpareLists;
use super::tool::SubmissionObserver;
use crate::device::Queue;

pub const DEVICE_LOST: &str = "the device was lost";

/// The fence that follows a submission. A submit on another queue may look at it, to learn whether they overlap.
pub struct Fence {
    device: Arc<gpu::Device>,
    handle: Owned<vk::Fence>,
    /// Vulkan lets no other thread use a fence during the call that submits it.
    is_submitted: AtomicBool,
}

impl Fence {
    fn wait(&self, timeout: Duration) -> VkResult<bool> {
        // SAFETY: the fence has been submitted, and is reset only once nothing else refers to it.
        let status = unsafe {
            match timeout {
                Duration::ZERO => self.device.get_fence_status(*self.handle),
                _ => self.device.wait_for_fences(&[*self.handle], true, Nanoseconds::from(timeout).0),
            }
        };
        Ok(status? == vk::SuccessCode::SUCCESS)
    }
}

impl Completion for Fence {
    fn has_finished(&self) -> bool {
        self.is_submitted.load(Ordering::Acquire) && self.wait(Duration::ZERO) == Ok(true)
    }
}

/// The Vulkan objects of ours that one submission borrows until it has finished.
pub struct SubmitObjects {
    pub pool: CommandPool,
    pub fence: Arc<Fence>,
}

impl SubmitObjects {
    pub fn new(queue: &Queue) -> VkResult<Self> {
        let device = &queue.device;
        let fence =
            Fence { device: device.gpu.clone(), handle: Owned::fence(&device.gpu)?, is_submitted: false.into() };
        Ok(Self { pool: CommandPool::new(&device.gpu, queue.family, device.set_loader_data)?, fence: Arc::new(fence) })
    }
}

type Observers = SmallVec<[Box<dyn SubmissionObserver>; 1]>;

#[derive(Default)]
pub struct Submission {
    pub(super) executions: SmallVec<[Execution; 1]>,
    pub(super) observers: Observers,
    pub(super) frame: u64,
    /// The number of the window in which it was submitted, if any.
    pub(super) window: Option<u32>,
    /// The queries that time whole groups of its command buffers.
    pub(super) group_queries: Vec<Lease<Queries>>,
    pub(super) submitted_at: Nanoseconds,
    /// A submission to which we add no commands has none.
    pub(super) objects: Option<SubmitObjects>,
    /// Those of an earlier submit, until this one needs them.
    spare_objects: Option<SubmitObjects>,
    pub(super) pages: ResultPages,
}

impl Submission {
    /// The fence that must be submitted with it, if it has commands of ours.
    pub fn fence(&self) -> Option<vk::Fence> {
        self.objects.as_ref().map(|objects| *objects.fence.handle)
    }

    /// Gives it objects, unless it has them already.
    pub(super) fn ensure_objects(&mut self, queue: &Queue) -> VkResult<(&mut SubmitObjects, &mut Observers)> {
        let objects = match &mut self.objects {
            Some(objects) => objects,
            none => none.insert(self.spare_objects.take().map_or_else(|| SubmitObjects::new(queue), Ok)?),
        };
        Ok((objects, &mut self.observers))
    }

    pub(super) fn mark_submitted(&self) {
        if let Some(objects) = &self.objects {
            objects.fence.is_submitted.store(true, Ordering::Release);
        }
    }

    /// About how much memory it holds, in recorded commands.
    pub(super) fn weight(&self) -> usize {
        const OF_A_SUBMIT: usize = 32;
        let of_execution = |run: &Execution| run.recording.ops.len() + run.recording.queries.taken.timestamps as usize;
        OF_A_SUBMIT + self.executions.iter().map(of_execution).sum::<usize>()
    }

    pub(super) fn is_essential(&self) -> bool {
        self.observers.iter().any(|observer| observer.is_essential())
    }

    /// Gives up on the results of the executions from this one on.
    pub fn give_up(&mut self, first_execution: usize, reason: &'static str) {
        for execution in self.executions.iter_mut().skip(first_execution) {
            (execution.first_result, execution.group_time) = (Err(reason), None);
        }
        for observer in &mut self.observers {
            observer.give_up(first_execution, reason);
        }
    }

    /// Returns its results, if it finishes within the time. Without `may_call_vulkan`, it counts as finished
    /// once they have all arrived in memory, since their copy is the last thing that it does.
    pub(super) fn wait(&self, timeout: Duration, may_call_vulkan: bool) -> VkResult<Option<ReadResults>> {
        // SAFETY: the collector is done with a device's submissions before the device is destroyed.
        let read = || unsafe { self.pages.read() };
        let Some(objects) = &self.objects else { return Ok(Some(ReadResults::default())) };
        // Where there is no timestamp to watch, a result that the run depends on is worth the risk of a call.
        if may_call_vulkan || (self.pages.is_empty() && self.is_essential()) {
            return Ok(objects.fence.wait(timeout)?.then(read));
        }
        let deadline = Instant::now() + timeout;
        loop {
            let results = Some(read()).filter(ReadResults::have_arrived);
            if results.is_some() || Instant::now() >= deadline {
                return Ok(results);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Empties it, so that another submit can use its objects and its memory. Returns `None` if it cannot be reused.
    ///
    /// # Safety
    /// Its fence, if it has one, has been seen signalled, and the device has not been destroyed.
    pub(super) unsafe fn recycle(mut self: Box<Self>, spare_lists: &SpareLists) -> Option<Box<Self>> {
        for execution in self.executions.drain(..) {
            spare_lists.reclaim(execution.recording);
        }
        self.observers.clear();
        self.group_queries.clear();
        // SAFETY: the caller promises the device, which has finished with the pages.
        unsafe { self.pages.clear() };
        let Some(mut objects) = self.objects.take() else { return Some(self) };
        // If a submit is looking at the fence at this moment, the objects are destroyed instead.
        let fence = Arc::get_mut(&mut objects.fence)?;
        *fence.is_submitted.get_mut() = false;
        // SAFETY: nothing else refers to the fence, and it follows all the pool's command buffers.
        unsafe { fence.device.reset_fences(&[*fence.handle]).and_then(|()| objects.pool.reset()) }.ok()?;
        objects.pool.prepare().ok()?;
        self.spare_objects = Some(objects);
        Some(self)
    }
}
