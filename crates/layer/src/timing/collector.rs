//! Takes the program's events off its threads, and finished submissions off the GPU.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use shaderprof_base::{ModuleHash, Nanoseconds, ObjectId, Ticks, now_ns, write_atomically};
use shaderprof_capture::Origin;
use shaderprof_gpu::{Calibration, GpuClock};
use shaderprof_trace::{LabelScope, Probed, Program, Writer};

use super::player::{Player, SetHashes};
use super::submission::Submission;
use crate::device::Queue;
use crate::linux;
use crate::session::{Session, say};

const FLUSH_INTERVAL: Duration = Duration::from_millis(80);
const CALIBRATION_INTERVAL: Duration = Duration::from_millis(500);
pub const LOST: &str = "the device was lost";
const NO_CALIBRATION: &str = "The driver offers no clock calibration, so the places of GPU slices on the timeline are \
                              estimated from submit times. Their durations are measured.";
const BAD_CALIBRATION: &str = "The driver offers clock calibration, but some of its readings were imprecise or did not \
                               fit the submit times. The places of those GPU slices on the timeline are estimated. \
                               Their durations are measured.";

pub enum Event {
    Device(ObjectId, Origin),
    /// A new queue, or a new name for one.
    Queue(ObjectId, String),
    Module {
        number: u32,
        hash: ModuleHash,
        bytes: Arc<[u8]>,
    },
    Program(Program),
    Name(ObjectId, String),
    /// A warning for the report.
    Note(String),
    /// Why a shader has no probes.
    NotProbed(ObjectId, Box<Probed>),
    Cpu {
        thread: u32,
        name: &'static str,
        start: Nanoseconds,
        end: Nanoseconds,
    },
    Frame {
        number: u64,
        at: Nanoseconds,
    },
    /// Begins a queue's label, or ends one.
    Label(Arc<Queue>, Option<Arc<str>>),
    Submitted(Arc<Queue>, Box<Submission>),
}

impl Event {
    /// About how much memory it holds, in commands.
    pub fn weight(&self) -> usize {
        const OF_A_SUBMIT: usize = 32;
        match self {
            Self::Submitted(_, submission) => {
                OF_A_SUBMIT
                    + submission
                        .executions
                        .iter()
                        .map(|run| run.recording.ops.len() + run.recording.results as usize)
                        .sum::<usize>()
            }
            _ => 1,
        }
    }
}

/// How long to wait for the GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    None,
    /// For the capture, whose execution the program has seen finish.
    Capture,
    /// For everything on one device, which the program says is idle. Nothing of it is kept.
    Device(ObjectId),
    /// Briefly for everything. What is still running is counted as untimed.
    Exit,
}

enum Pending {
    Label(Option<Arc<str>>),
    Submission(Box<Submission>),
}

/// One queue's unfinished work, in order.
struct Lane {
    queue: Arc<Queue>,
    pending: VecDeque<Pending>,
    /// Dealt with, but their fences have not been seen, so the GPU may still use them.
    abandoned: Vec<Submission>,
    clock: GpuClock,
    calibration: (Instant, Option<Calibration>),
}

#[derive(Default)]
pub struct Collector {
    writer: Option<Writer>,
    lanes: HashMap<ObjectId, Lane>,
    set_hashes: SetHashes,
    last_flush: Option<Instant>,
}

impl Collector {
    pub fn open(&mut self, session: &Session) {
        let Some(tracing) = &session.settings.tracing else { return };
        let opened = Writer::open(&tracing.path, &linux::process_name(), tracing.max_bytes, tracing.replace);
        self.writer = opened.map_err(|error| stop_for(session, &error)).ok();
    }

    pub fn collect(&mut self, session: &Session, patience: Patience) {
        // Once the run is over, the trace is being read, or its path belongs to another run.
        if let Some(status) = session.status.as_ref().filter(|status| status.is_over()) {
            self.writer = None;
            session.stop("the shaderprof command that started this program has ended");
            status.leave();
        }
        for event in session.take_events() {
            self.take(session, event);
        }
        let started = Instant::now();
        for lane in self.lanes.values_mut() {
            lane.advance(self.writer.as_mut(), &mut self.set_hashes, patience, started);
        }
        self.set_hashes.clear();
        for device in self.lanes.values().map(|lane| &lane.queue.device) {
            let is_last = [Patience::Exit, Patience::Device(device.id)].contains(&patience) || session.is_stopped();
            if let Some((prober, writer)) = device.prober.as_ref().zip(self.writer.as_mut()) {
                prober.write_results(writer, is_last);
            }
        }
        if let Patience::Device(device) = patience {
            for (_, mut lane) in self.lanes.extract_if(|_, lane| lane.queue.device.id == device) {
                // Validation wants to see a fence before its command buffers are destroyed.
                lane.abandoned.iter_mut().for_each(|submission| drop(submission.wait(Duration::from_millis(1), true)));
            }
        }

        let is_due = self.last_flush.is_none_or(|last| last.elapsed() >= FLUSH_INTERVAL);
        if let Some(writer) =
            self.writer.as_mut().filter(|_| is_due || patience != Patience::None || session.is_stopped())
        {
            let is_idle = !session.has_events() && self.lanes.values().all(|lane| lane.pending.is_empty());
            let complete = is_idle && session.is_winding_down() && !session.is_stopped();
            if let Err(error) = writer.flush(complete) {
                stop_for(session, &error);
            }
            self.last_flush = Some(Instant::now());
            self.writer.take_if(|_| session.is_stopped());
        }
    }

    fn take(&mut self, session: &Session, event: Event) {
        if let (Event::Module { number, bytes, .. }, Some(folder)) = (&event, &session.settings.shader_folder) {
            let path = folder.join(format!("vksp_s{number}.spv"));
            let written = write_atomically(&path, |file| std::io::Write::write_all(file, bytes));
            written.unwrap_or_else(|error| say(&format!("{}: {error}; check VKSP_SHADER_DIR", path.display())));
        }
        match (event, &mut self.writer) {
            (Event::Label(queue, name), _) => self.lane(queue).pending.push_back(Pending::Label(name)),
            (Event::Submitted(queue, submission), _) => {
                self.lane(queue).pending.push_back(Pending::Submission(submission))
            }
            (_, None) => {}
            (Event::Device(id, origin), Some(writer)) => writer.add_device(id, &origin),
            (Event::Queue(id, name), Some(writer)) => writer.add_queue(id, name),
            (Event::Module { hash, bytes, .. }, Some(writer)) => writer.add_module(hash, &bytes),
            (Event::Program(program), Some(writer)) => writer.add_program(program),
            (Event::Name(id, name), Some(writer)) => writer.set_name(id, &name),
            (Event::Note(note), Some(writer)) => writer.note(&note),
            (Event::NotProbed(id, refusal), Some(writer)) => writer.add_probed(id, &refusal),
            (Event::Cpu { thread, name, start, end }, Some(writer)) => writer.cpu_slice(thread, name, start, end),
            (Event::Frame { number, at }, Some(writer)) => writer.frame(number, at),
        }
    }

    fn lane(&mut self, queue: Arc<Queue>) -> &mut Lane {
        self.lanes.entry(queue.id).or_insert_with(|| Lane {
            clock: GpuClock::new(queue.timestamp_format()),
            calibration: queue.first_calibration,
            queue,
            pending: VecDeque::new(),
            abandoned: Vec::new(),
        })
    }
}

fn stop_for(session: &Session, error: &std::io::Error) {
    let path = session.settings.tracing.as_ref().map(|tracing| tracing.path.clone()).unwrap_or_default();
    session.stop(&format!("the trace {} cannot be written: {error}", path.display()));
}

impl Lane {
    fn advance(
        &mut self,
        mut writer: Option<&mut Writer>,
        set_hashes: &mut SetHashes,
        patience: Patience,
        started: Instant,
    ) {
        let session = self.queue.device.session;
        // A capture's fence may also follow batches that have not run, so its results are watched instead.
        let may_call = match patience {
            Patience::Device(device) if device == self.queue.device.id => true,
            Patience::Capture => false,
            _ => !session.is_exiting(),
        };
        let has_capture = self.pending.iter().any(|next| matches!(next, Pending::Submission(s) if !s.jobs.is_empty()));
        let is_last_chance = patience == Patience::Exit || patience == Patience::Device(self.queue.device.id);
        let mut wait = Duration::from_secs(match patience {
            Patience::Capture | Patience::Exit if has_capture => 60,
            _ if is_last_chance => 1,
            _ => 0,
        });
        while let Some(next) = self.pending.pop_front() {
            let mut submission = match next {
                Pending::Submission(submission) => submission,
                Pending::Label(name) => {
                    writer.iter_mut().for_each(|writer| writer.label(self.queue.id, LabelScope::Queue, name.clone()));
                    continue;
                }
            };
            let (results, failure) = match submission.wait(wait.saturating_sub(started.elapsed()), may_call) {
                Ok(Some(results)) => (results, None),
                Ok(None) if is_last_chance => (Vec::new(), Some("it had not finished when the program ended")),
                Ok(None) => return self.pending.push_front(Pending::Submission(submission)),
                Err(_) => {
                    session.stop(LOST);
                    (Vec::new(), Some(LOST))
                }
            };
            failure.into_iter().for_each(|reason| submission.abandon(reason));
            self.queue.device.prober.iter().for_each(|prober| prober.finished(&submission.probed));
            if let Some(writer) = writer.as_deref_mut() {
                self.align(writer, &submission, &results, may_call);
                Player::play(writer, self.queue.id, &self.clock, set_hashes, &submission, &results);
            }
            for (job, index) in &mut submission.jobs {
                let first_result = submission.executions[*index].first_result.ok();
                job.save(&self.queue, first_result.and_then(|first| results.get(first as usize..)));
                wait = wait.min(started.elapsed() + Duration::from_secs(is_last_chance.into()));
            }
            match failure {
                None if may_call => self.recycle(*submission),
                _ => self.abandoned.push(*submission),
            }
        }
    }

    fn recycle(&self, submission: Submission) {
        let Some(mut harvest) = submission.harvest else { return };
        // SAFETY: the fence that follows the pool's command buffers was signalled.
        if unsafe { harvest.pool.reset() }.is_ok() {
            self.queue.harvests.push(harvest);
        }
    }

    fn align(&mut self, writer: &mut Writer, submission: &Submission, results: &[u64], may_call: bool) {
        let is_usable = submission.executions.iter().any(|execution| execution.first_result.is_ok());
        let (Some(&first), Some(&last), true) = (results.first(), results.last(), is_usable) else { return };
        if may_call && (self.calibration.1.is_none() || self.calibration.0.elapsed() > CALIBRATION_INTERVAL) {
            // A reading is imprecise whenever this thread is interrupted. The last good one serves until the next.
            self.calibration = (Instant::now(), self.queue.device.calibration().or(self.calibration.1));
        }
        let calibration = self.calibration.1;
        if !self.clock.align([first, last].map(Ticks), [submission.submitted_ns, now_ns()], calibration) {
            writer.note(if self.queue.device.calibrate.is_some() { BAD_CALIBRATION } else { NO_CALIBRATION });
        }
        writer.set_clock_offset(self.queue.id, self.clock.offset());
    }
}
