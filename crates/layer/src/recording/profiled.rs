//! A device and its queues, together with their tools and with what the core keeps for them.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crossbeam_queue::SegQueue;
use parking_lot::Mutex;
use shaderprof_base::ObjectId;
use vulkanalia::vk;

use super::pools::Pools;
use super::spares::SpareLists;
use super::submission::{DEVICE_LOST, Submission};
use super::tool::Tool;
use crate::device::{Device, Queue};
use crate::session::{Event, Inbox};

pub struct ProfiledDevice {
    pub base: Arc<Device>,
    tools: Vec<Box<dyn Tool>>,
    pub(super) pools: Arc<Pools>,
    pub(super) spare_lists: SpareLists,
    queues: Mutex<Vec<Arc<ProfiledQueue>>>,
}

impl Deref for ProfiledDevice {
    type Target = Device;

    #[inline]
    fn deref(&self) -> &Device {
        &self.base
    }
}

impl ProfiledDevice {
    pub fn new(base: Arc<Device>, tools: Vec<Box<dyn Tool>>) -> Self {
        Self {
            pools: Arc::new(Pools::new(base.gpu.clone())),
            base,
            tools,
            spare_lists: SpareLists::default(),
            queues: Mutex::default(),
        }
    }

    pub fn tools(&self) -> impl Iterator<Item = &dyn Tool> {
        self.tools.iter().map(Box::as_ref)
    }

    pub fn keeps_descriptions(&self) -> bool {
        self.tools().any(|tool| tool.needs_descriptions())
    }

    /// Gives an object a debug name.
    pub fn set_name(&self, object: ObjectId, name: String) {
        if self.session.captures() || self.session.swapped().is_some() {
            self.objects.set_name(object, &name);
        }
        for tool in self.tools() {
            tool.object_named(self, object, &name);
        }
        self.session.trace(|| Event::Name(object, name));
    }

    /// Calls `added` if the queue is new. A program may ask for a queue many times, and on several threads at once.
    pub fn add_queue(self: &Arc<Self>, handle: vk::Queue, family: u32, index: u32, added: impl Fn(Arc<ProfiledQueue>)) {
        let mut queues = self.queues.lock();
        if queues.iter().any(|queue| queue.handle == handle) {
            return;
        }
        let (id, device) = (self.session.new_id(), self.base.clone());
        let base = Queue { id, handle, device, family, index, attachments: Default::default() };
        for tool in self.tools() {
            tool.queue_added(&base);
        }
        self.session.trace(|| Event::Queue(id, base.track_name("")));
        let (has_drawn, spare_submissions, inbox) = Default::default();
        let queue = Arc::new(ProfiledQueue { base, device: self.clone(), has_drawn, spare_submissions, inbox });
        queues.push(queue.clone());
        added(queue);
    }

    pub fn queues(&self) -> Vec<Arc<ProfiledQueue>> {
        self.queues.lock().clone()
    }

    /// Destroys our objects on the device, once its recordings have gone and its submissions have been collected.
    pub fn release(&self) {
        for queue in self.queues.lock().drain(..) {
            while queue.spare_submissions.pop().is_some() {}
        }
        self.pools.clear();
        let postponed = self.pins.lock().take_all();
        for destruction in postponed {
            destruction();
        }
        for tool in self.tools() {
            tool.release();
        }
    }
}

/// What has been put on a queue, and is waiting for the collector.
pub(super) enum Queued {
    /// Begins a label with this name, or ends the innermost one.
    Label(Option<Arc<str>>),
    Submission(Box<Submission>),
}

pub struct ProfiledQueue {
    base: Queue,
    pub device: Arc<ProfiledDevice>,
    /// A pass has run on it, on a device that defers timestamps after that.
    pub(super) has_drawn: AtomicBool,
    pub(super) spare_submissions: SegQueue<Box<Submission>>,
    pub(super) inbox: Inbox<Queued>,
}

impl Deref for ProfiledQueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.base
    }
}

impl ProfiledQueue {
    /// Begins a label with this name, or ends the innermost one.
    pub fn label(&self, name: Option<Arc<str>>) {
        if self.device.session.traces() {
            self.inbox.push(Queued::Label(name));
            self.device.session.pacing.add_backlog(1);
        }
    }

    /// Takes over a submission that the driver has answered with `result`. Returns whether the collector got it.
    pub fn submitted(&self, mut submission: Box<Submission>, result: vk::Result) -> bool {
        let session = self.device.session;
        if result != vk::Result::SUCCESS {
            submission.give_up(0, "its submit failed");
            return false;
        }
        submission.mark_submitted();
        let has_work = submission.executions.iter().any(|execution| execution.recording.has_work);
        let is_wanted = submission.objects.is_some() || (session.traces() && !submission.executions.is_empty());
        if is_wanted {
            let weight = submission.weight();
            self.inbox.push(Queued::Submission(submission));
            session.pacing.add_backlog(weight);
        } else {
            // SAFETY: it has no fence, and the program is using the device.
            unsafe { self.recycle(submission) };
        }
        if has_work {
            session.submitted_work();
        }
        is_wanted
    }

    /// Keeps a submission's objects and memory for a later one.
    ///
    /// # Safety
    /// As for [`Submission::recycle`].
    pub(super) unsafe fn recycle(&self, submission: Box<Submission>) {
        // SAFETY: the caller promises that the device lives and has finished with it.
        if let Some(spare) = unsafe { submission.recycle(&self.device.spare_lists) } {
            self.spare_submissions.push(spare);
        }
    }

    /// Stops the recording if a call on the queue has found the device lost.
    pub fn stop_if_device_lost(&self, result: vk::Result) {
        if result == vk::Result::ERROR_DEVICE_LOST {
            self.device.session.stop(DEVICE_LOST);
        }
    }
}
