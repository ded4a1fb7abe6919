//! Adds the layer's own commands to a command buffer that the program is recording, timestamps above all.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_gpu::{self as gpu, Access, Commands};
use vulkanalia::vk;

use super::contents::{Recording, Size};
use super::pools::{Pools, QueryKind};
use super::queries::Stamp;
use super::results::Position;
use crate::device::Device;
use crate::tracking::ColorFormats;

const OUT_OF_MEMORY: &str = "the device had no memory left for timestamps";

/// What Vulkan fixes about a command buffer when it is allocated.
#[derive(Clone, Copy)]
pub struct Destination {
    pub handle: vk::CommandBuffer,
    pub family: u32,
    pub is_protected: bool,
}

/// The render pass that is being recorded.
struct Pass {
    /// The view masks of this subpass and the following ones, last first.
    view_masks: Vec<u32>,
    color_formats: ColorFormats,
    subpass: u32,
    is_suspending: bool,
    times_draws: bool,
}

pub struct Encoder {
    pub device: Arc<Device>,
    /// The device has this too, but each pointer that the hot path follows costs time.
    pub(super) gpu: Arc<gpu::Device>,
    pub destination: Destination,
    pub(super) recording: Recording,
    pub(super) pools: Arc<Pools>,
    /// How many timestamps the command buffer had when it was last recorded.
    expected_timestamps: u32,
    times_all_work: bool,
    times_next_work: bool,
    pub(super) times_draws: bool,
    /// An occlusion query of the program's is active, or may be inherited.
    pub counts_samples: bool,
    pass: Option<Pass>,
    /// The latest timestamp, as long as nothing that takes time has followed it.
    fresh_stamp: Stamp,
    /// The start of the work that is being recorded.
    start: Stamp,
}

/// What a tool can do.
impl Encoder {
    /// What has been recorded so far.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn is_in_pass(&self) -> bool {
        self.pass.is_some()
    }

    /// The format at each location of the subpass that is being recorded. Only a run that swaps shaders knows them.
    pub fn color_formats(&self) -> &[vk::Format] {
        let formats = self.pass.as_ref().and_then(|pass| pass.color_formats.as_ref()?.get(pass.subpass as usize));
        formats.map_or(&[], Vec::as_slice)
    }

    /// Lets a tool add commands. Their time is not charged to the work that follows them.
    pub fn commands(&mut self) -> Commands<'_> {
        self.interrupt();
        self.own_commands()
    }

    /// Puts timestamps around all work from here on. With `draws`, each draw inside a pass is timed and counted.
    pub fn time_all_work(&mut self, draws: bool) {
        (self.times_all_work, self.times_draws) = (self.recording.untimed_reason.is_none(), draws);
    }

    /// Puts timestamps around the work that is about to be recorded.
    pub fn time_next_work(&mut self) {
        self.times_next_work = self.recording.untimed_reason.is_none();
    }

    /// Whether the work that is about to be recorded gets timestamps.
    #[inline]
    pub fn will_time_work(&self) -> bool {
        self.times_next_work || (self.times_all_work && self.pass.as_ref().is_none_or(|pass| pass.times_draws))
    }
}

/// What the recorder does.
impl Encoder {
    /// # Safety
    /// The destination is a command buffer of `device`. The encoder is used only inside the hooks of commands that
    /// the program records into it, when Vulkan has the program keep other threads away from it.
    pub(super) unsafe fn new(
        device: Arc<Device>,
        pools: Arc<Pools>,
        destination: Destination,
        mut recording: Recording,
        expected: Size,
    ) -> Self {
        let protected = destination.is_protected.then_some("the command buffer is protected");
        recording.untimed_reason = protected.or(device.untimed_reason(destination.family));
        recording.ops.reserve_exact(expected.ops);
        recording.words.reserve_exact(expected.words);
        Self {
            gpu: device.gpu.clone(),
            device,
            destination,
            recording,
            pools,
            expected_timestamps: expected.timestamps,
            times_all_work: false,
            times_next_work: false,
            times_draws: false,
            counts_samples: false,
            pass: None,
            fresh_stamp: Stamp::NONE,
            start: Stamp::NONE,
        }
    }

    #[inline]
    pub(super) fn own_commands(&self) -> Commands<'_> {
        // SAFETY: `new` was promised the command buffer. Our queries live as long as the recording, and a tool
        // pins or owns what it names in the recording's attachments.
        unsafe { Commands::new(&self.gpu, self.destination.handle) }
    }

    /// Notes a command that may take time, so that the next work cannot start at the last timestamp.
    #[inline]
    pub(super) fn interrupt(&mut self) {
        self.fresh_stamp = Stamp::NONE;
    }

    /// In a group of GPUs, a device mask decides which of them write the timestamps.
    pub(super) fn set_device_mask(&mut self) {
        if self.device.is_group {
            self.recording.has_unreadable_timestamps = true;
            self.stop_timing("the command buffer sets its own device mask");
        }
    }

    fn stop_timing(&mut self, reason: &'static str) {
        (self.recording.untimed_reason, self.times_all_work) = (Some(reason), false);
    }

    /// Takes the start of a piece of work. That is the end of the last one, if nothing came between them.
    #[inline(always)]
    pub(super) fn start_work(&mut self) -> Stamp {
        self.recording.has_work = true;
        self.start = if !self.will_time_work() {
            Stamp::NONE
        } else if self.fresh_stamp != Stamp::NONE && self.device.sees_all_work.load(Relaxed) {
            self.fresh_stamp
        } else {
            self.take_time()
        };
        self.times_next_work = false;
        self.start
    }

    /// Returns the start and the end of the work, or neither.
    #[inline(always)]
    pub(super) fn finish_work(&mut self) -> [Stamp; 2] {
        let start = std::mem::replace(&mut self.start, Stamp::NONE);
        self.interrupt();
        if start == Stamp::NONE || self.take_time() == Stamp::NONE {
            return [Stamp::NONE; 2];
        }
        [start, self.fresh_stamp]
    }

    /// Takes the time between the commands before it and those after it.
    #[inline(always)]
    fn take_time(&mut self) -> Stamp {
        self.fresh_stamp = self.write_timestamp();
        if !self.device.defers_timestamps.load(Relaxed) {
            self.recording.assumes_no_graphics = true;
        } else if self.fresh_stamp != Stamp::NONE {
            self.flush_timestamp();
        }
        self.fresh_stamp
    }

    /// Makes a driver that defers timestamps take the last one now. A barrier does that. A pass allows none, but there a
    /// second timestamp flushes too. The driver takes that one tile by tile along with the next draw, and it is never read.
    #[inline(never)]
    fn flush_timestamp(&mut self) {
        if self.pass.is_none() {
            self.own_commands().barrier(Access::NONE, Access::NONE);
        } else if self.write_timestamp() == Stamp::NONE {
            self.interrupt();
        }
    }

    /// How many queries a command that names one takes here.
    #[inline(always)]
    pub(super) fn views(&self) -> u32 {
        let view_mask = self.pass.as_ref().and_then(|pass| pass.view_masks.last());
        view_mask.map_or(1, |mask| mask.count_ones().max(1))
    }

    #[inline(always)]
    fn write_timestamp(&mut self) -> Stamp {
        let views = self.views();
        let next = self.recording.queries.next_timestamp(views).or_else(|| self.next_in_new_chunk(views));
        let Some((stamp, pool, query)) = next else { return Stamp::NONE };
        self.own_commands().timestamp(pool, query);
        stamp
    }

    #[cold]
    fn next_in_new_chunk(&mut self, views: u32) -> Option<(Stamp, vk::QueryPool, u32)> {
        let taken = self.recording.queries.taken.timestamps;
        let Some(chunk) = self.pools.chunk(QueryKind::Timestamp, (taken + views).max(self.expected_timestamps)) else {
            self.stop_timing(OUT_OF_MEMORY);
            return None;
        };
        let Recording { is_simultaneous, starts_resumed, .. } = self.recording;
        // Before the first timestamp a reset is charged to no work, and it saves each submit a command buffer.
        let resets_itself = taken == 0 && self.pass.is_none() && !starts_resumed && !is_simultaneous;
        // A simultaneous-use buffer can run again before a submission has the chance to reset its queries.
        if resets_itself || (is_simultaneous && self.pass.is_none()) {
            self.own_commands().reset_queries(chunk.pool, chunk.first, chunk.count);
        }
        if !resets_itself {
            self.recording.queries.resets.push(*chunk);
        }
        self.recording.queries.add_timestamp_chunk(chunk);
        self.recording.queries.next_timestamp(views)
    }

    /// `is_continued` says that this is a secondary buffer, and that its primary has begun the pass.
    pub(super) fn enter_pass(
        &mut self,
        mut view_masks: Vec<u32>,
        color_formats: ColorFormats,
        is_suspending: bool,
        is_continued: bool,
    ) {
        // Such a buffer can run twice with no place between its runs where its queries could be reset.
        let starts_in_pass = is_continued || self.recording.starts_resumed;
        let times_draws = self.times_draws && !(self.recording.is_simultaneous && starts_in_pass);
        self.recording.skips_draws |= self.times_draws && !times_draws;
        view_masks.reverse();
        self.pass = Some(Pass { view_masks, color_formats, subpass: 0, is_suspending, times_draws });
        self.interrupt();
    }

    pub(super) fn next_subpass(&mut self) {
        if let Some(pass) = &mut self.pass {
            pass.view_masks.pop();
            pass.subpass += 1;
        }
        self.interrupt();
    }

    /// Returns the end of the pass, or `None` if the pass is only suspended.
    pub(super) fn leave_pass(&mut self) -> Option<Stamp> {
        let is_suspending = self.pass.take().is_some_and(|pass| pass.is_suspending);
        self.recording.ends_suspended = Some(is_suspending);
        self.interrupt();
        (!is_suspending).then(|| if self.times_all_work { self.take_time() } else { Stamp::NONE })
    }

    /// Whether commands of ours can follow the execution of a secondary buffer.
    pub(super) fn can_follow(&self, secondary: &Recording) -> bool {
        self.pass.is_none() && !secondary.starts_resumed && secondary.ends_suspended != Some(true)
    }

    /// Comes before the command that executes a secondary buffer.
    pub(super) fn reset_secondary(&mut self, secondary: &Recording) {
        // Its draws took their queries inside a pass, where it could not reset them itself.
        if secondary.is_simultaneous && self.pass.is_none() && !secondary.starts_resumed {
            for used in &secondary.queries.resets {
                self.own_commands().reset_queries(used.pool, used.first, used.count);
            }
        }
    }

    /// Comes after the command that executes a secondary buffer. Returns where its results start among ours.
    /// The error says why it has none.
    pub(super) fn include_results(&mut self, secondary: &Recording) -> Result<Position, &'static str> {
        self.interrupt();
        if secondary.has_unreadable_timestamps {
            if !secondary.is_simultaneous {
                self.recording.queries.resets.extend_from_slice(&secondary.queries.resets);
            }
            Err(secondary.untimed_reason.unwrap_or(OUT_OF_MEMORY))
        } else if !secondary.shares_queries() {
            Ok(self.recording.queries.include(&secondary.queries))
        } else if self.can_follow(secondary) {
            let mut queries = std::mem::take(&mut self.recording.queries);
            let first = queries.save(&secondary.queries, &self.pools, self.own_commands());
            self.recording.queries = queries;
            first.ok_or(OUT_OF_MEMORY)
        } else {
            Err("a simultaneous-use secondary command buffer suspends or resumes a pass")
        }
    }
}
