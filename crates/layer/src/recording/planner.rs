//! Adds our command buffers to a submit.
//!
//! The one before a group of the program's resets the queries that those do not reset themselves. The one after it copies
//! their results to mapped memory. Each execution thus has results of its own, however often its command buffer is submitted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::now_ns;
use shaderprof_gpu::{Access, Commands};
use smallvec::SmallVec;
use vulkanalia::{VkResult, vk};

use super::contents::{Execution, Recording};
use super::groups::{Placement, groups};
use super::overlap::{OVERLAPS, QueryUse};
use super::pools::{Queries, QueryKind};
use super::profiled::ProfiledQueue;
use super::results::{Place, Position, Source, copy_results};
use super::submission::Submission;
use super::tool::GroupNeeds;

const OUT_OF_MEMORY: &str = "the device had no memory left for results";

/// One of the program's command buffers, with its recording if the layer has one.
pub type Submitted = (vk::CommandBuffer, Option<Arc<Recording>>);

/// One command buffer of a rewritten batch.
#[derive(Clone, Copy)]
pub struct Placed {
    pub handle: vk::CommandBuffer,
    /// Its position in the program's batch. For a buffer of ours, that of the one whose device mask it follows.
    pub origin: usize,
    reads_results: bool,
}

impl Placed {
    /// In a group of GPUs all reset their queries, and the first one's results are read.
    pub fn device_mask(&self, original: u32) -> u32 {
        if self.reads_results { original & original.wrapping_neg() } else { original }
    }
}

/// Builds a [`Submission`], batch by batch.
pub struct Planner<'a> {
    queue: &'a ProfiledQueue,
    submission: Box<Submission>,
    /// Where the next execution's results will start.
    next_result: Position,
    /// The copies of results that must follow the newest group.
    copies: SmallVec<[(Source, Place); 4]>,
}

impl<'a> Planner<'a> {
    pub fn new(queue: &'a ProfiledQueue, frame: u64) -> Self {
        let in_window = queue.device.session.is_chosen(frame);
        let mut submission = queue.spare_submissions.pop().unwrap_or_default();
        (submission.frame, submission.window) = (frame, in_window.then(|| queue.device.session.window()));
        submission.observers.extend(queue.device.tools().filter_map(|tool| tool.begin_submission(queue, in_window)));
        Self { queue, submission, next_result: Position::default(), copies: SmallVec::new() }
    }

    /// Returns the batch with our command buffers in it.
    pub fn add_batch(&mut self, buffers: &[Submitted]) -> SmallVec<[Placed; 4]> {
        let placement = |index: usize| {
            let recording = buffers[index].1.as_deref();
            let observers = &self.submission.observers;
            // A simultaneous-use buffer may come again and use the same queries. In a group of GPUs, masks can differ.
            let stands_alone = |recording: &Recording| {
                recording.is_simultaneous || observers.iter().any(|observer| observer.needs_own_group(recording))
            };
            Placement {
                needs_own_group: self.queue.device.is_group || recording.is_some_and(stands_alone),
                ends_suspended: recording.and_then(|recording| recording.ends_suspended),
            }
        };
        let mut placed = SmallVec::new();
        for group in groups(buffers.len(), placement).collect::<SmallVec<[_; 2]>>() {
            let recordings: SmallVec<[_; 4]> = buffers[group.clone()].iter().flat_map(|(_, ours)| ours).collect();
            let [before, after] = self.add_group(&recordings);
            placed.extend(before.map(|handle| Placed { handle, origin: group.start, reads_results: false }));
            placed.extend(group.clone().map(|origin| Placed {
                handle: buffers[origin].0,
                origin,
                reads_results: false,
            }));
            placed.extend(after.map(|handle| Placed { handle, origin: group.start, reads_results: true }));
        }
        placed
    }

    /// Returns our command buffers for before and after the group.
    fn add_group(&mut self, group: &[&Arc<Recording>]) -> [Option<vk::CommandBuffer>; 2] {
        let first_execution = self.submission.executions.len();
        let observers = self.submission.observers.iter_mut();
        let needs: SmallVec<[GroupNeeds; 4]> =
            observers.map(|observer| observer.add_group(self.queue, group, first_execution)).collect();
        let reads_timestamps = needs.iter().any(|needs| needs.timestamps);
        self.copies.clear();
        for (index, &recording) in group.iter().enumerate() {
            let query_use = self.use_queries(recording);
            let first_result = match &query_use {
                Some(used) if used.overlaps() => Err(OVERLAPS),
                _ => self.reserve_results(recording, &group[index + 1..], reads_timestamps),
            };
            if recording.ends_suspended.is_some() && self.queue.device.defers_timestamps.load(Relaxed) {
                self.queue.has_drawn.store(true, Relaxed);
            }
            let execution = Execution { recording: recording.clone(), first_result, query_use, group_time: None };
            self.submission.executions.push(execution);
        }
        let times_whole = needs.iter().any(|needs| needs.whole_time);
        let whole = times_whole.then(|| self.reserve_group_time(first_execution)).flatten();
        match (self.record_before(group, &needs, whole), self.record_after(&needs, whole)) {
            (Ok(before), Ok(after)) => [before, after],
            (before, _) => {
                self.submission.give_up(first_execution, OUT_OF_MEMORY);
                [before.unwrap_or(None), None]
            }
        }
    }

    /// Returns where an execution's results will start among the submission's. The error says why it has none.
    fn reserve_results(
        &mut self,
        recording: &Arc<Recording>,
        rest_of_group: &[&Arc<Recording>],
        is_wanted: bool,
    ) -> Result<Position, &'static str> {
        if recording.assumes_no_graphics && self.queue.has_drawn.load(Relaxed) {
            return Err(
                "lavapipe delays timestamps after a pass, and this was recorded before there was any sign of one",
            );
        }
        if recording.shares_queries() && rest_of_group.iter().any(|later| Arc::ptr_eq(later, recording)) {
            return Err("the command buffer ran twice in one suspended pass");
        }
        if recording.has_unreadable_timestamps || !is_wanted {
            return Err(recording.untimed_reason.unwrap_or("it ran outside the chosen frames"));
        }
        let sources = &recording.queries.sources;
        let places = self.submission.pages.reserve(&self.queue.device.pools, sources).ok_or(OUT_OF_MEMORY)?;
        self.copies.extend(sources.iter().copied().zip(places));
        Ok(self.next_result.advance(sources))
    }

    /// Finds two queries for the start and the end of the newest group, and room for their results.
    fn reserve_group_time(&mut self, first_execution: usize) -> Option<Queries> {
        let (pools, submission) = (&self.queue.device.pools, &mut self.submission);
        let chunk = pools.chunk(QueryKind::Timestamp, 2)?;
        let queries = Queries { count: 2, ..*chunk };
        let sources = [Source::Queries(QueryKind::Timestamp, queries)];
        self.copies.extend(sources.into_iter().zip(submission.pages.reserve(pools, &sources)?));
        submission.group_queries.push(chunk);
        let group = &mut submission.executions[first_execution..];
        group[0].group_time = Some((self.next_result.advance(&sources).timestamps, group.len()));
        Some(queries)
    }

    /// Announces an execution to the other users of its queries, if there can be any.
    fn use_queries(&mut self, recording: &Recording) -> Option<Arc<QueryUse>> {
        let mut shared = recording.shared_queries().peekable();
        shared.peek()?;
        let used = QueryUse::new(self.queue.id, self.submission.ensure_objects(self.queue).ok()?.0.fence.clone());
        for users in shared {
            users.add(&used);
        }
        Some(used)
    }

    fn record_before(
        &mut self,
        group: &[&Arc<Recording>],
        needs: &[GroupNeeds],
        whole: Option<Queries>,
    ) -> VkResult<Option<vk::CommandBuffer>> {
        let mut resets = group.iter().flat_map(|recording| &recording.queries.resets).peekable();
        if resets.peek().is_none() && whole.is_none() && !needs.iter().any(|needs| needs.commands_before) {
            return Ok(None);
        }
        let (objects, observers) = self.submission.ensure_objects(self.queue)?;
        let record = |commands: Commands| {
            for used in resets {
                commands.reset_queries(used.pool, used.first, used.count);
            }
            for (observer, _) in observers.iter_mut().zip(needs).filter(|(_, needs)| needs.commands_before) {
                observer.record_before(commands);
            }
            if let Some(Queries { pool, first, count }) = whole {
                commands.reset_queries(pool, first, count);
                take_time(commands, pool, first);
            }
        };
        // SAFETY: the submission owns the recordings, pages and observers whose objects are named, until it has run.
        unsafe { objects.pool.record(record) }.map(Some)
    }

    fn record_after(&mut self, needs: &[GroupNeeds], whole: Option<Queries>) -> VkResult<Option<vk::CommandBuffer>> {
        if self.copies.is_empty() && !needs.iter().any(|needs| needs.commands_after) {
            return Ok(None);
        }
        let (objects, observers) = self.submission.ensure_objects(self.queue)?;
        let record = |commands: Commands| {
            if let Some(Queries { pool, first, .. }) = whole {
                take_time(commands, pool, first + 1);
            }
            for (observer, _) in observers.iter_mut().zip(needs).filter(|(_, needs)| needs.commands_after) {
                observer.record_after(&self.queue.device, commands);
            }
            // The results come last, so that their arrival says that everything has finished.
            copy_results(commands, self.copies.iter().copied());
            commands.barrier(Access::COPY_WRITE, Access::HOST_READ);
        };
        // SAFETY: the submission owns the recordings, pages and observers whose objects are named, until it has run.
        unsafe { objects.pool.record(record) }.map(Some)
    }

    /// Comes right before the submission goes to the driver.
    pub fn finish(mut self) -> Box<Submission> {
        self.submission.submitted_at = now_ns();
        self.submission
    }
}

/// The barrier orders nothing. It makes a driver that defers timestamps take this one now.
fn take_time(commands: Commands, pool: vk::QueryPool, query: u32) {
    commands.timestamp(pool, query);
    commands.barrier(Access::NONE, Access::NONE);
}
