//! Adds our command buffers to a submission: a reset of the queries before the program's, and a
//! copy of the results after them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use shaderprof_base::{Nanoseconds, now_ns};
use shaderprof_gpu::{Access, CommandPool, Commands, Owned};
use vulkanalia::{VkResult, vk};

use super::Patience;
use super::pools::UNWRITTEN;
use super::recording::{Flight, Pages, Recording, Run, copy_runs};
use crate::capture::Job;
use crate::device::Queue;
use crate::probing::Runs;
use crate::tracking::Set;

const OUT_OF_MEMORY: &str = "the device had no memory left for results";
pub const CONTESTED: &str = "the command buffer was pending on two queues at once";

/// What one submission borrows until it has finished.
pub struct Harvest {
    pub pool: CommandPool,
    pub fence: Owned<vk::Fence>,
}

impl Harvest {
    fn for_queue(queue: &Queue) -> VkResult<Self> {
        let device = &queue.device;
        match queue.harvests.pop() {
            Some(harvest) => Ok(harvest),
            None => Ok(Self {
                pool: CommandPool::new(&device.gpu, queue.family, device.set_loader_data)?,
                fence: Owned::fence(&device.gpu)?,
            }),
        }
    }
}

/// One run of one primary command buffer.
pub struct Execution {
    pub recording: Arc<Recording>,
    /// Where its results start among the submission's, or why it has none.
    pub first_result: Result<u32, &'static str>,
    /// The contents of its sets, if the trace does not have its state yet.
    pub sets: Option<Vec<Option<Arc<Set>>>>,
}

impl Drop for Execution {
    fn drop(&mut self) {
        for flight in self.recording.flights() {
            let mut flight = flight.lock();
            flight.executions -= 1;
            flight.contested &= flight.executions > 0;
        }
    }
}

pub struct Submission {
    pub executions: Vec<Execution>,
    pub submitted_ns: Nanoseconds,
    /// It belongs in the trace.
    pub in_window: bool,
    pub harvest: Option<Harvest>,
    pub pages: Pages,
    pub probed: Runs,
    /// Captures, each with the index of its execution.
    pub jobs: Vec<(Job, usize)>,
}

/// One command buffer of a rewritten batch.
#[derive(Clone, Copy)]
pub struct Placed {
    pub handle: vk::CommandBuffer,
    /// The position in the program's batch of this buffer, or of the one whose device mask ours follows.
    pub origin: usize,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Reset,
    Program,
    Copy,
}

impl Placed {
    /// On a group of GPUs all reset their queries, and the first one's results are read.
    pub fn device_mask(&self, original: u32) -> u32 {
        if self.role == Role::Copy { original & original.wrapping_neg() } else { original }
    }
}

/// Builds a [`Submission`], batch by batch.
pub struct Planner<'a> {
    queue: &'a Queue,
    submission: Submission,
    results: u32,
}

impl<'a> Planner<'a> {
    pub fn new(queue: &'a Queue) -> Self {
        let in_window = queue.device.session.in_window();
        let submission = Submission {
            executions: Vec::new(),
            submitted_ns: Nanoseconds(0),
            in_window,
            harvest: None,
            pages: Pages::default(),
            probed: Runs::default(),
            jobs: Vec::new(),
        };
        Self { queue, submission, results: 0 }
    }

    /// The batch with our command buffers in it.
    pub fn batch(&mut self, buffers: &[(vk::CommandBuffer, Option<Arc<Recording>>)]) -> Vec<Placed> {
        let mut placed = Vec::with_capacity(buffers.len() + 2);
        let mut start = 0;
        let mut suspended = false;
        for (index, (_, recording)) in buffers.iter().enumerate() {
            suspended = recording.as_ref().and_then(|recording| recording.ends_suspended).unwrap_or(suspended);
            // One reset and one copy serve a group. It ends where queries could be used again,
            // around a capture, and where device masks can differ; never inside a suspended pass.
            let stands_alone = |index: usize| {
                let recording = buffers.get(index).and_then(|(_, recording)| recording.as_ref());
                recording.is_some_and(|recording| {
                    recording.simultaneous || !recording.targets.is_empty() || recording.probe_uses.lacks_extent()
                })
            };
            let wants_end = stands_alone(index) || stands_alone(index + 1) || self.queue.device.is_group;
            if index + 1 == buffers.len() || (wants_end && !suspended) {
                self.group(&buffers[start..=index], start, &mut placed);
                start = index + 1;
            }
        }
        placed
    }

    fn group(
        &mut self,
        buffers: &[(vk::CommandBuffer, Option<Arc<Recording>>)],
        start: usize,
        placed: &mut Vec<Placed>,
    ) {
        let device = &self.queue.device;
        let recordings: Vec<&Arc<Recording>> = buffers.iter().filter_map(|(_, recording)| recording.as_ref()).collect();
        let first_execution = self.submission.executions.len();
        let mut jobs = Vec::new();
        let (mut runs, mut places) = (Vec::<Run>::new(), Vec::new());
        for (index, &recording) in recordings.iter().enumerate() {
            let started = recording.targets.iter().filter_map(|target| Job::start(device, recording, target));
            jobs.extend(started.map(|job| (job, first_execution + index)));
            let runs_again =
                recording.simultaneous && recordings[index + 1..].iter().any(|later| Arc::ptr_eq(later, recording));
            let first_result = if self.take_off(recording) {
                Err(CONTESTED)
            } else if recording.assumes_no_graphics && self.queue.has_drawn.load(Relaxed) {
                Err("lavapipe delays timestamps after a pass, and this was recorded before there was any sign of one")
            } else if runs_again && !recording.runs.is_empty() {
                Err("the command buffer ran twice in one suspended pass")
            } else if recording.unreadable || (!self.submission.in_window && jobs.is_empty()) {
                Err(recording.untimed.unwrap_or("it ran outside the chosen frames"))
            } else if let Some(reserved) = self.submission.pages.reserve(device, &recording.runs) {
                runs.extend(&recording.runs);
                places.extend(reserved);
                self.results += recording.results;
                Ok(self.results - recording.results)
            } else {
                Err(OUT_OF_MEMORY)
            };
            if recording.ends_suspended.is_some() && device.defers_timestamps.load(Relaxed) {
                self.queue.has_drawn.store(true, Relaxed);
            }
            let sets = (self.submission.in_window && !recording.described.swap(true, Relaxed))
                .then(|| recording.set_handles.iter().map(|&set| device.objects.sets.get(set)).collect());
            self.submission.executions.push(Execution { recording: recording.clone(), first_result, sets });
        }

        let uses = recordings.iter().map(|recording| &recording.probe_uses);
        let in_window = self.submission.in_window;
        let probing =
            device.prober.as_ref().and_then(|prober| prober.prepare(uses, in_window, &mut self.submission.probed));

        let mut resets = recordings.iter().flat_map(|recording| &recording.resets).peekable();
        let before = (resets.peek().is_some()
            || !jobs.is_empty()
            || probing.as_ref().is_some_and(|probing| probing.has_commands()))
        .then(|| {
            self.record(|commands| {
                probing.iter().for_each(|probing| probing.record(commands));
                resets.for_each(|used| commands.reset_queries(used.pool, used.first, used.count));
                jobs.iter().for_each(|(job, _)| job.record_before(commands));
            })
        });
        let after = (!runs.is_empty() || !jobs.is_empty() || probing.is_some()).then(|| {
            self.record(|commands| {
                probing.iter().for_each(|_| commands.barrier(Access::ALL, Access::HOST_READ));
                // The results come last, so that their arrival says that all has finished.
                jobs.iter_mut().for_each(|(job, _)| job.record_after(device, commands));
                copy_runs(commands, &runs, &places);
                commands.barrier(Access::COPY_WRITE, Access::HOST_READ);
            })
        });
        let (before, after) = match (before.transpose(), after.transpose()) {
            (Ok(before), Ok(after)) => (before, after),
            (before, _) => {
                let executions = &mut self.submission.executions[first_execution..];
                executions.iter_mut().for_each(|execution| execution.first_result = Err(OUT_OF_MEMORY));
                jobs.drain(..).for_each(|(job, _)| job.fail(OUT_OF_MEMORY));
                (before.unwrap_or(None), None)
            }
        };
        self.submission.jobs.append(&mut jobs);

        placed.extend(before.map(|handle| Placed { handle, origin: start, role: Role::Reset }));
        placed.extend(buffers.iter().zip(start..).map(|(&(handle, _), origin)| Placed {
            handle,
            origin,
            role: Role::Program,
        }));
        placed.extend(after.map(|handle| Placed { handle, origin: start, role: Role::Copy }));
    }

    /// Counts an execution in. True if another queue may be using the same queries.
    fn take_off(&self, recording: &Recording) -> bool {
        let is_elsewhere = |flight: &Flight| flight.executions > 0 && flight.queue != self.queue.id;
        if recording.flights().any(|flight| is_elsewhere(&flight.lock())) {
            // It may have finished without the collector having looked yet.
            self.queue.device.session.collect(Patience::None);
        }
        for flight in recording.flights() {
            let mut flight = flight.lock();
            flight.contested |= is_elsewhere(&flight);
            flight.queue = self.queue.id;
            flight.executions += 1;
        }
        recording.is_contested()
    }

    fn record(&mut self, record: impl FnOnce(Commands)) -> VkResult<vk::CommandBuffer> {
        let harvest = match &mut self.submission.harvest {
            Some(harvest) => harvest,
            empty => empty.insert(Harvest::for_queue(self.queue)?),
        };
        harvest.pool.record(record)
    }

    /// Just before the submission goes to the driver.
    pub fn finish(self) -> Submission {
        Submission { submitted_ns: now_ns(), ..self.submission }
    }
}

impl Submission {
    /// Its results, if it finishes within the time. Without `may_call`, Vulkan is left alone and
    /// the results are watched in memory; the fence then stays as it is.
    pub fn wait(&mut self, timeout: Duration, may_call: bool) -> VkResult<Option<Vec<u64>>> {
        // SAFETY: a device is destroyed only after its submissions.
        let read = || unsafe { self.pages.read() };
        let Some(harvest) = &mut self.harvest else { return Ok(Some(Vec::new())) };
        if may_call || (!self.jobs.is_empty() && read().is_empty()) {
            return Ok(harvest.fence.take_signal(timeout.as_nanos() as u64)?.then(read));
        }
        let deadline = Instant::now() + timeout;
        loop {
            let results = Some(read()).filter(|results| !results.contains(&UNWRITTEN));
            if results.is_some() || Instant::now() >= deadline {
                return Ok(results);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Gives up on the results.
    pub fn abandon(&mut self, reason: &'static str) {
        self.executions.iter_mut().for_each(|execution| execution.first_result = Err(reason));
        self.jobs.drain(..).for_each(|(job, _)| job.fail(reason));
    }
}
