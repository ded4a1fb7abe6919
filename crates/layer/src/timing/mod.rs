//! The tool that times every piece of work, and writes it to the trace.
//!
//! It asks the core for timestamps as a command buffer begins. When a submission has finished, a [`Player`] walks
//! its recordings with those timestamps, and a [`QueueClock`] places them on the CPU's timeline.
#![forbid(unsafe_code)]

mod clock;
mod player;
mod repetition;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use shaderprof_gpu::Access;
use shaderprof_launch::Tracing;
use shaderprof_trace::{Submit, Writer};
use smallvec::SmallVec;

use clock::QueueClock;
use player::{Player, SetContents, SetHashes};
pub use repetition::Repetition;

use crate::device::Queue;
use crate::recording::{Encoder, Finished, GroupNeeds, Recording, RecordingObserver, SubmissionObserver, Tool, Work};
use crate::tracking::Program;

pub struct Timing {
    times_draws: bool,
    isolates_work: bool,
    set_hashes: Arc<Mutex<SetHashes>>,
}

/// What timing attaches to each queue. Only the collector takes these locks.
struct Timeline {
    clock: Mutex<QueueClock>,
    set_hashes: Arc<Mutex<SetHashes>>,
}

impl Timing {
    pub fn new(settings: &Tracing) -> Self {
        Self { times_draws: settings.draws, isolates_work: settings.isolate, set_hashes: Arc::default() }
    }
}

impl Tool for Timing {
    fn queue_added(&self, queue: &Queue) {
        queue
            .attachments
            .attach(Timeline { clock: QueueClock::new(queue).into(), set_hashes: self.set_hashes.clone() });
    }

    fn begin_recording(&self, encoder: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        if !encoder.recording().is_traced {
            return None;
        }
        encoder.time_all_work(self.times_draws);
        self.isolates_work.then(|| Box::new(Isolation) as _)
    }

    fn begin_submission(&self, queue: &Queue, in_window: bool) -> Option<Box<dyn SubmissionObserver>> {
        queue.device.session.traces().then(|| Box::new(TimedSubmission { in_window, sets: SmallVec::new() }) as _)
    }

    fn end_round(&self, _: &mut Writer, _: bool) {
        self.set_hashes.lock().clear();
    }
}

/// For `--isolate`: each piece of work waits for all earlier work, so that none overlaps another.
struct Isolation;

impl RecordingObserver for Isolation {
    fn before_work(&mut self, encoder: &mut Encoder, _: &Work, _: Option<&Arc<Program>>) {
        if encoder.will_time_work() && !encoder.is_in_pass() {
            encoder.commands().barrier(Access::ALL, Access::ALL);
        }
    }
}

struct TimedSubmission {
    in_window: bool,
    /// For each execution that is to be described, its descriptor sets as they were at the submit.
    sets: SmallVec<[Option<SetContents>; 1]>,
}

impl SubmissionObserver for TimedSubmission {
    fn needs_own_group(&self, recording: &Recording) -> bool {
        self.in_window && recording.is_early()
    }

    fn add_group(&mut self, queue: &Queue, group: &[&Arc<Recording>], _: usize) -> GroupNeeds {
        let window = queue.device.session.window() + 1;
        for recording in group {
            let describes = self.in_window && recording.described_in.swap(window, Relaxed) != window;
            let contents = || recording.set_handles.iter().map(|&set| queue.device.objects.sets.get(set)).collect();
            self.sets.push(describes.then(contents));
        }
        // A suspended pass can join early buffers with timed ones, whose work must not count twice.
        let mut with_work = group.iter().filter(|recording| recording.has_work).peekable();
        let whole_time =
            self.in_window && with_work.peek().is_some() && with_work.all(|recording| recording.is_early());
        GroupNeeds { timestamps: self.in_window, whole_time, ..GroupNeeds::default() }
    }

    fn finished(&mut self, finished: &Finished, writer: Option<&mut Writer>) {
        let (Some(writer), Some(timeline)) = (writer, finished.queue.attachments.get::<Timeline>()) else { return };
        let mut clock = timeline.clock.lock();
        let clock = clock.align(finished, writer);
        if self.in_window && !finished.executions.is_empty() {
            let barriers = finished.executions.iter().map(|execution| execution.recording.barriers).sum();
            writer.begin_submit(Submit { frame: finished.frame, at: finished.submitted_at, barriers });
        }
        Player::play(writer, clock, &mut timeline.set_hashes.lock(), finished, &self.sets, self.in_window);
    }
}
