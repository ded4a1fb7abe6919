//! What every part of the layer shares within one process: the run's settings, counters, and the way to the trace.
#![forbid(unsafe_code)]

mod calls;
mod events;
mod frames;
mod history;
mod inbox;
mod pacing;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shaderprof_base::{ObjectId, now_ns, printable};
use shaderprof_launch::{Probing, Settings, Status, WindowStep};

pub use events::Event;
use frames::Frames;
pub use history::History;
pub use inbox::{Inbox, critical_section, is_in_critical_section};
use pacing::Pacing;

pub const INTERNAL_ERROR: &str = "shaderprof hit an internal error; please report it";

/// A block is held up between two windows for this long at most. Its work may be waiting for a later submit.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
const HOLD_INTERVAL: Duration = Duration::from_millis(2);

/// Prints one line on the program's standard error, which may be closed.
pub fn say(message: &str) {
    let _ = std::io::stderr().write_all(format!("shaderprof: {}\n", printable(message)).as_bytes());
}

#[derive(Default)]
pub struct Session {
    pub settings: Settings,
    /// The file through which the launcher hears from us, if a launcher started the program.
    pub status: Option<Status>,
    pub frames: Frames,
    pub events: Inbox<Event>,
    pub pacing: Pacing,
    /// How many devices, SPIR-V modules and dispatches the program has made. Each takes its number from these.
    pub devices: AtomicU32,
    pub modules: AtomicU32,
    pub dispatches: AtomicU64,
    /// The number of the latest window.
    window: AtomicU32,
    /// The number of the latest window that is ready, with its twins and its captures.
    ready_window: AtomicU32,
    /// A submit has ended the window's last frame, and has not returned yet.
    is_hold_due: AtomicBool,
    has_reported_window: AtomicBool,
    /// The selectors of the shaders that are to be probed now, if any are.
    probed: Mutex<Option<Vec<String>>>,
    last_id: AtomicU64,
    is_stopped: AtomicBool,
    is_exiting: AtomicBool,
    has_reported_work: AtomicBool,
}

impl Session {
    pub fn new(settings: Settings, status: Option<Status>) -> Self {
        let session = Self { settings, status, ..Self::default() };
        if let Some(tracing) = session.settings.tracing.as_ref().filter(|tracing| !tracing.waits_for_orders) {
            session.frames.open_window(tracing.skip, tracing.frames.into());
            session.set_probed(Some(tracing.probing.selectors.clone()));
        }
        session
    }

    pub fn window(&self) -> u32 {
        self.window.load(Relaxed)
    }

    pub fn begin_window(&self, number: u32) {
        self.window.store(number, Relaxed);
        self.report(WindowStep::Preparing);
    }

    pub fn mark_window_ready(&self) {
        self.report(WindowStep::Opened);
        self.ready_window.store(self.window(), Release);
    }

    /// Comes last in a submit, so that the hold is not counted as the call's time.
    pub fn hold_block_if_due(&self) {
        if self.is_hold_due.load(Relaxed) && self.is_hold_due.swap(false, Relaxed) {
            self.hold_block();
        }
    }

    /// Holds up a block whose window has had its last frame, until the next is ready or the launcher has gone. A short
    /// block would otherwise be over before the launcher could choose the shaders to look into.
    #[cold]
    fn hold_block(&self) {
        let Some(status) = self.status.as_ref().filter(|_| self.settings.measures_blocks()) else { return };
        let started = Instant::now();
        while (self.frames.is_past_window() || self.ready_window.load(Acquire) != self.window())
            && !(status.is_over() || self.is_stopped() || self.is_exiting())
            && started.elapsed() < LONGEST_HOLD
        {
            std::thread::sleep(HOLD_INTERVAL);
        }
    }

    /// Tells the launcher how far this process has got with the window.
    pub fn report(&self, step: WindowStep) {
        self.has_reported_window.store(step == WindowStep::Worked, Relaxed);
        if let Some(status) = &self.status {
            status.send_window_step(self.window(), step);
        }
    }

    pub fn probed(&self) -> Option<Vec<String>> {
        self.probed.lock().clone()
    }

    pub fn set_probed(&self, selectors: Option<Vec<String>>) {
        *self.probed.lock() = selectors;
    }

    /// Whether some trace may still need to know of an object that is made now.
    pub fn follows_objects(&self) -> bool {
        self.traces() || (self.settings.waits_for_orders() && !self.is_stopped())
    }

    /// The selector of the shader that is compared with an edited one, if the run does that.
    pub fn swapped(&self) -> Option<&str> {
        self.settings.tracing.as_ref()?.swapped.as_deref()
    }

    pub fn new_id(&self) -> ObjectId {
        ObjectId(self.last_id.fetch_add(1, Relaxed) + 1)
    }

    /// Whether the trace is being written, or will be once the skipped frames have passed.
    pub fn traces(&self) -> bool {
        !self.is_stopped() && !self.frames.is_past_window()
    }

    /// Whether what is submitted now goes in the trace.
    pub fn in_window(&self) -> bool {
        self.is_chosen(self.frames.current())
    }

    /// Whether what is submitted in this frame goes in the trace.
    pub fn is_chosen(&self, frame: u64) -> bool {
        !self.is_stopped() && self.frames.is_in_window(frame)
    }

    /// Whether the run is to save a dispatch with its data.
    pub fn captures(&self) -> bool {
        self.settings.task.is_some()
    }

    /// The probes that the run asks for, if it asks for any.
    pub fn probing(&self) -> Option<&Probing> {
        self.settings.tracing.as_ref().map(|tracing| &tracing.probing).filter(|probing| probing.is_on())
    }

    /// Sends an event to the trace. Without a trace, the event is not even made.
    pub fn trace(&self, event: impl FnOnce() -> Event) {
        if self.follows_objects() {
            self.send(event());
        }
    }

    fn send(&self, event: Event) {
        self.events.push(event);
        self.pacing.add_backlog(1);
    }

    pub fn presented(&self) {
        if self.in_window() {
            self.trace(|| Event::Frame { number: self.frames.current(), at: now_ns() });
        }
        if self.frames.end_frame() {
            self.hold_block();
        }
    }

    /// Counts a submit that has work in it. The launcher hears of the first one that belongs to the run.
    pub fn submitted_work(&self) {
        if let Some(status) = &self.status
            && !self.has_reported_work.load(Relaxed)
            && (self.settings.tracing.is_none() || self.settings.waits_for_orders() || self.in_window())
        {
            self.has_reported_work.store(true, Relaxed);
            status.send_worked();
        }
        if !self.has_reported_window.load(Relaxed) && self.in_window() {
            self.report(WindowStep::Worked);
        }
        if self.frames.count_submit() {
            self.is_hold_due.store(true, Relaxed);
        }
    }

    /// Ends the recording, with one message.
    pub fn stop(&self, reason: &str) {
        if !self.is_stopped.swap(true, Relaxed) {
            say(&format!("recording stopped: {reason}. The program goes on."));
            if let Some(status) = &self.status {
                status.send_recording_stopped();
            }
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Runs work on a thread of the layer's own. If it panics, recording stops and the program goes on.
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|_| self.stop(INTERNAL_ERROR)).ok()
    }

    pub fn begin_exit(&self) {
        self.is_exiting.store(true, Relaxed);
    }

    /// Once this is true, the layers and the driver below may have destroyed their statics, and must be left alone.
    pub fn is_exiting(&self) -> bool {
        self.is_exiting.load(Relaxed)
    }
}
