//! Takes events off the program's threads and finished submissions off the GPU, and appends them to the trace.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shaderprof_base::{ObjectId, write_atomically};
use shaderprof_launch::{Window, WindowStep};
use shaderprof_os::processes;
use shaderprof_trace::{LabelScope, Writer};

use super::profiled::{ProfiledDevice, ProfiledQueue, Queued};
use super::results::ReadResults;
use super::submission::{DEVICE_LOST, Submission};
use super::tool::Finished;
use crate::session::{Event, History, Inbox, Session, say};

const FLUSH_INTERVAL: Duration = Duration::from_millis(80);
/// How long a last round waits for submissions that are still running.
const LAST_WAIT: Duration = Duration::from_secs(1);
/// How long it waits for one without which the run would fail.
pub const ESSENTIAL_WAIT: Duration = Duration::from_secs(60);

/// The occasion for one round of collecting, which decides how long it waits for the GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    /// It takes what has finished, and waits for nothing.
    Routine,
    /// A submit is waiting for results that the program has seen finish. It asks again until they have been dealt with.
    Urgent,
    /// The program says that this device is idle. Nothing of it is kept.
    DeviceDestroyed(ObjectId),
    /// The process may end after this round. What is still running after a short wait is counted as untimed.
    Exit,
}

pub struct Collector {
    session: &'static Session,
    new_devices: Inbox<Arc<ProfiledDevice>>,
    /// The process may end without another call to us, so the trace is marked complete whenever nothing is pending.
    may_end: AtomicBool,
    /// This is held for a whole round. No submit takes it, and neither does any command of a command buffer.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    writer: Option<Writer>,
    path: PathBuf,
    /// All the work of the window has been written, so the trace is complete however the process ends.
    is_window_written: bool,
    /// Only a run that waits for orders has one.
    history: Option<History>,
    last_flush: Option<Instant>,
    devices: Vec<Arc<ProfiledDevice>>,
    queues: BTreeMap<ObjectId, PendingWork>,
}

/// One queue's unfinished work, in order.
struct PendingWork {
    queue: Arc<ProfiledQueue>,
    items: VecDeque<Queued>,
    /// These have been dealt with, but their fences have not been seen, so the GPU may still use their objects.
    unconfirmed: Vec<Submission>,
}

impl Collector {
    /// Opens the trace, if the run has one.
    pub fn new(session: &'static Session) -> Self {
        let mut state = State::default();
        match &session.settings.tracing {
            Some(tracing) if tracing.waits_for_orders => state.history = Some(History::default()),
            Some(tracing) => state.open_trace(session, &tracing.path),
            None => {}
        }
        Self { session, new_devices: Inbox::default(), may_end: false.into(), state: Mutex::new(state) }
    }

    /// Opens a window's trace, lets the tools get ready, and then starts to measure.
    ///
    /// The tools may compile meanwhile. Destroying a device and exiting both wait for that, since they take the state.
    pub fn open_window(&self, window: &Window, start_captures: impl FnOnce()) {
        let (session, state) = (self.session, &mut *self.state.lock());
        session.frames.close_window();
        session.begin_window(window.number);
        match window.trace.reach() {
            Ok(path) => state.open_trace(session, &path),
            Err(reason) => session.stop(&reason),
        }
        if let Some((history, writer)) = state.history.as_ref().zip(state.writer.as_mut()) {
            history.write_to(writer);
        }
        session.set_probed(window.probes.clone());
        state.devices.extend(self.new_devices.take());
        if !session.is_exiting() {
            state.tell_tools_of_window();
        }
        if session.settings.measures_blocks() {
            session.frames.open_window_at_once(window.skip, window.length);
        } else {
            session.frames.open_window(window.skip, window.length);
        }
        start_captures();
        session.mark_window_ready();
    }

    pub fn add_device(&self, device: Arc<ProfiledDevice>) {
        self.new_devices.push(device);
    }

    /// Notes that the program is using Vulkan again, after an [`Round::Exit`] that turned out not to be its end.
    pub fn expect_more(&self) {
        if self.may_end.swap(false, Relaxed) && self.state.lock().is_writing_window() {
            self.session.report(WindowStep::Opened);
        }
    }

    pub fn collect(&self, round: Round) {
        let session = self.session;
        self.may_end.fetch_or(round == Round::Exit, Relaxed);
        let state = &mut *self.state.lock();
        // Once the run is over, the trace is being read, or its path belongs to another run.
        match session.status.as_ref().filter(|status| status.is_over()) {
            // Nobody will read the rest of this window, and the next block will have another launcher.
            Some(_) if session.settings.measures_blocks() => {
                session.frames.close_window();
                if state.is_writing_window() {
                    self.end_window(state);
                }
            }
            Some(status) => {
                state.writer = None;
                session.stop("the shaderprof command that started this program has ended");
                status.leave();
            }
            None => {}
        }

        // Submissions are taken first, so that the events which describe their programs cannot be missed.
        let is_past_window = session.frames.is_past_window();
        state.devices.extend(self.new_devices.take());
        state.take_submissions();
        let destroyed_modules = state.history.as_ref().map(History::destroyed_modules);
        for event in session.events.take() {
            save_module(session, &event);
            if let Some(history) = &mut state.history {
                history.add(&event);
            }
            if let Some(writer) = &mut state.writer {
                event.write_to(writer);
            }
        }
        if let Some((history, destroyed)) = state.history.as_mut().zip(destroyed_modules) {
            history.forget_unused(destroyed);
        }
        let started = Instant::now();
        for pending in state.queues.values_mut() {
            pending.advance(state.writer.as_mut(), round, started);
        }
        let ends_window =
            is_past_window && state.is_writing_window() && !state.queues.values().any(PendingWork::has_work_of_window);
        if let Some(writer) = &mut state.writer {
            for device in &state.devices {
                let is_last = is_last_for(device, round) || session.is_stopped() || ends_window;
                for tool in device.tools() {
                    tool.end_round(writer, is_last);
                }
            }
        }
        if let Round::DeviceDestroyed(device) = round {
            state.forget_device(device);
        }
        state.is_window_written |= ends_window;
        self.flush(state, round != Round::Routine || ends_window);
        if ends_window {
            self.end_window(state);
        } else if round == Round::Exit && state.is_writing_window() {
            session.report(WindowStep::Left);
        }
    }

    /// A run that waits for orders goes back to how it was before the window.
    fn end_window(&self, state: &mut State) {
        if state.history.is_some() {
            state.writer = None;
            self.session.set_probed(None);
            state.tell_tools_of_window();
        }
        self.session.report(WindowStep::Closed);
    }

    fn flush(&self, state: &mut State, is_forced: bool) {
        let session = self.session;
        let is_due = state.last_flush.is_none_or(|last| last.elapsed() >= FLUSH_INTERVAL);
        let Some(writer) = state.writer.as_mut().filter(|_| is_due || is_forced || session.is_stopped()) else {
            return;
        };
        let is_drained = |pending: &PendingWork| pending.items.is_empty() && pending.queue.inbox.is_empty();
        let is_idle = session.events.is_empty() && state.queues.values().all(is_drained);
        let is_complete = state.is_window_written || (is_idle && self.may_end.load(Relaxed));
        if let Err(error) = writer.flush(is_complete && !session.is_stopped()) {
            stop_for(session, &state.path, &error);
        }
        state.last_flush = Some(Instant::now());
        state.writer.take_if(|_| session.is_stopped());
    }
}

impl State {
    fn is_writing_window(&self) -> bool {
        self.writer.is_some() && !self.is_window_written
    }

    fn open_trace(&mut self, session: &Session, path: &Path) {
        let Some(tracing) = &session.settings.tracing else { return };
        let opened = Writer::open(path, &processes::own_name(), tracing.max_bytes, tracing.replace);
        self.writer = opened.map_err(|error| stop_for(session, path, &error)).ok();
        (self.path, self.is_window_written) = (path.to_owned(), false);
    }

    fn tell_tools_of_window(&self) {
        for device in &self.devices {
            device.tools().for_each(|tool| tool.window_changed(device));
        }
    }

    fn take_submissions(&mut self) {
        for queue in self.devices.iter().flat_map(|device| device.queues()) {
            let new = || PendingWork { queue: queue.clone(), items: VecDeque::new(), unconfirmed: Vec::new() };
            self.queues.entry(queue.id).or_insert_with(new).items.extend(queue.inbox.take());
        }
    }

    fn forget_device(&mut self, device: ObjectId) {
        self.devices.retain(|known| known.id != device);
        self.queues.retain(|_, pending| {
            let is_kept = pending.queue.device.id != device;
            // Validation wants to see a fence before its command buffers are destroyed.
            for submission in pending.unconfirmed.iter().filter(|_| !is_kept) {
                let _ = submission.wait(Duration::from_millis(1), true);
            }
            is_kept
        });
    }
}

impl PendingWork {
    fn has_work_of_window(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Queued::Submission(submission) if submission.window.is_some()))
    }

    /// Deals with the items in order, up to the first submission that does not finish in time.
    fn advance(&mut self, mut writer: Option<&mut Writer>, round: Round, started: Instant) {
        let (queue, session) = (&*self.queue, self.queue.device.session);
        let is_last = is_last_for(&queue.device, round);
        let may_call_vulkan = match round {
            Round::DeviceDestroyed(_) if is_last => true,
            // The fence may also follow later batches that have not run, so the timestamps are watched instead.
            Round::Urgent => false,
            _ => !session.is_exiting(),
        };
        let usual_wait = if is_last { LAST_WAIT } else { Duration::ZERO };
        let is_essential = |item: &Queued| matches!(item, Queued::Submission(submission) if submission.is_essential());
        let waits_long = round == Round::Exit && self.items.iter().any(is_essential);
        let mut deadline = started + if waits_long { ESSENTIAL_WAIT } else { usual_wait };

        while let Some(item) = self.items.pop_front() {
            let was_essential = is_essential(&item);
            let mut submission = match item {
                Queued::Submission(submission) => submission,
                Queued::Label(name) => {
                    if let Some(writer) = &mut writer {
                        writer.label(queue.id, LabelScope::Queue, name);
                    }
                    continue;
                }
            };
            let outcome = match submission.wait(deadline.saturating_duration_since(Instant::now()), may_call_vulkan) {
                Ok(Some(results)) => Ok(results),
                Ok(None) if is_last => Err("it had not finished when the program ended"),
                Ok(None) => return self.items.push_front(Queued::Submission(submission)),
                Err(_) => {
                    session.stop(DEVICE_LOST);
                    Err(DEVICE_LOST)
                }
            };
            if let Err(reason) = outcome {
                submission.give_up(0, reason);
            }
            let Submission { ref executions, ref mut observers, frame, submitted_at, window, .. } = *submission;
            let results = outcome.as_ref().map(ReadResults::all).unwrap_or_default();
            let finished = Finished { queue, executions, results, frame, submitted_at, may_call_vulkan };
            // A window that was given up can leave work behind, which is no part of the next one.
            let is_stale = window.is_some_and(|window| window != session.window());
            for observer in observers {
                observer.finished(&finished, writer.as_deref_mut().filter(|_| !is_stale));
            }
            if was_essential && !self.items.iter().any(is_essential) {
                deadline = deadline.min(Instant::now() + usual_wait);
            }
            if outcome.is_err() || !may_call_vulkan {
                self.unconfirmed.push(*submission);
            } else {
                // SAFETY: where it may call Vulkan, `wait` succeeds only when it has seen the fence signalled.
                unsafe { queue.recycle(submission) };
            }
        }
    }
}

/// Whether there may be no later round in which to collect the device's work.
fn is_last_for(device: &ProfiledDevice, round: Round) -> bool {
    round == Round::Exit || round == Round::DeviceDestroyed(device.id)
}

/// Writes a new module to the folder that `VKSP_SHADER_DIR` names, as vulkan-shader-profiler does.
fn save_module(session: &Session, event: &Event) {
    if let (Event::Module { number, bytes, .. }, Some(folder)) = (event, &session.settings.shader_folder) {
        let path = folder.join(format!("vksp_s{number}.spv"));
        if let Err(error) = write_atomically(&path, |file| file.write_all(bytes)) {
            say(&format!("{}: {error}; check VKSP_SHADER_DIR", path.display()));
        }
    }
}

fn stop_for(session: &Session, path: &Path, error: &std::io::Error) {
    session.stop(&format!("the trace {} cannot be written: {error}", path.display()));
}
