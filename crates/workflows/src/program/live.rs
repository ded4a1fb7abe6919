//! A run of the program that is measured in windows of frames, and takes orders while it goes on.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shaderprof_launch::WindowStep::{Closed, Opened, Preparing, Worked};
use shaderprof_launch::{Event, Length, Order, OrderedCapture, Route, RunState, Settings, Window};

use super::block::{Block, BlockOwner};
use super::handover::Spare;
use super::host::Host;
use super::running::Running;
use super::trigger::Trigger;
use super::{Exit, Finished, Outcome, ProgramCommand};
use crate::progress::{Level, Phase, Progress};

/// The frames of a window, unless the user gives another number.
pub const DEFAULT_FRAMES: u64 = 60;
const INTERVAL: Duration = Duration::from_millis(10);
/// A program that is not being measured should lose next to nothing to our waking up.
const IDLE_INTERVAL: Duration = Duration::from_millis(50);
/// Once one process has finished a window, others that work in it get this long at least to finish theirs.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(3);

/// When a recording starts, and what becomes of the program after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steering {
    /// Wait for Enter or SIGUSR1.
    pub on_demand: bool,
    /// End the program once it has been measured.
    pub exit_after: bool,
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    Happened,
    TimedOut,
    ProgramEnded,
    Interrupted,
}

#[derive(Default)]
pub struct WindowPlan {
    pub trace: PathBuf,
    pub skip: u64,
    pub length: Length,
    /// See [`Window::probes`].
    pub probes: Option<Vec<String>>,
    pub captures: Vec<PlannedCapture>,
}

pub struct PlannedCapture {
    pub selector: String,
    pub groups: Option<[u32; 3]>,
    pub path: PathBuf,
}

/// A window that has been ordered. The default is the one window of a run that takes no orders.
#[derive(Default)]
pub struct OpenWindow {
    number: u32,
    /// Its first frame is the next one.
    starts_at_once: bool,
    trace: PathBuf,
    /// The index of each capture's events, with its path.
    captures: Vec<(usize, PathBuf)>,
}

impl OpenWindow {
    /// In a run that takes no orders, every capture is its one window's.
    fn has_capture(&self, index: usize) -> bool {
        self.number == 0 || self.captures.iter().any(|&(own, _)| own == index)
    }
}

/// If this is dropped without [`Self::finish`], the program is ended.
pub struct LiveRun<'a> {
    host: Box<dyn Host + 'a>,
    progress: &'a dyn Progress,
    is_block: bool,
    windows: u32,
    /// The program was still running when we ended it, so its status says nothing.
    was_ended: bool,
    is_over: bool,
}

impl<'a> LiveRun<'a> {
    /// Orders that are given before [`Self::launch`] hold from the program's first call on.
    pub fn prepare(program: &'a ProgramCommand, settings: Settings, progress: &'a dyn Progress) -> Result<Self> {
        Ok(Self::new(Running::prepare(program, settings, progress)?, progress))
    }

    /// The block starts at [`Self::launch`], which must follow the opening of its first window.
    pub fn of_block(owner: &'a BlockOwner, progress: &'a dyn Progress) -> Result<Self> {
        let mut run = Self::new(Block::prepare(owner, progress)?, progress);
        run.is_block = true;
        Ok(run)
    }

    fn new(host: impl Host + 'a, progress: &'a dyn Progress) -> Self {
        Self { host: Box::new(host), progress, is_block: false, windows: 0, was_ended: false, is_over: false }
    }

    pub fn launch(&mut self, redirect: impl FnOnce(&mut Command)) -> Result<()> {
        self.host.launch(Box::new(redirect))
    }

    pub fn is_block(&self) -> bool {
        self.is_block
    }

    pub fn is_launched(&self) -> bool {
        self.host.is_launched()
    }

    pub fn state(&mut self) -> &mut RunState {
        &mut self.host.run().state
    }

    pub fn give_order(&mut self, order: Order) -> Result<()> {
        self.host.run().give_order(order).context("the program cannot be told what to measure")
    }

    /// The route for a file that the program is to write at `path`.
    pub fn route(&self, spare: Spare, path: &Path) -> Result<Route> {
        self.host.handover().lend(spare, path)
    }

    /// Where such a file can be read, even while it is written.
    pub fn written_at(&self, spare: Spare, path: &Path) -> PathBuf {
        self.host.handover().written_at(spare, path)
    }

    /// Waits for `has_happened`. Without a `limit`, only the end of the program or a signal ends the wait otherwise.
    pub fn wait_until(&mut self, limit: Option<Duration>, has_happened: impl FnMut(&RunState) -> bool) -> Waited {
        self.poll_until(INTERVAL, limit, has_happened)
    }

    fn poll_until(
        &mut self,
        interval: Duration,
        limit: Option<Duration>,
        mut has_happened: impl FnMut(&RunState) -> bool,
    ) -> Waited {
        let started = Instant::now();
        self.host.catch_up();
        loop {
            // What the last process said before it ended must be read before its end counts.
            let has_ended = self.is_over || self.host.has_ended();
            self.host.run().update_state();
            if self.host.signal().is_some() {
                return Waited::Interrupted;
            } else if has_happened(self.state()) {
                return Waited::Happened;
            } else if has_ended {
                return Waited::ProgramEnded;
            } else if limit.is_some_and(|limit| started.elapsed() >= limit) {
                return Waited::TimedOut;
            }
            self.host.poll(interval);
        }
    }

    /// Why the program can be measured no further, if so.
    pub fn stop(&mut self) -> Option<Waited> {
        Some(self.wait_until(Some(Duration::ZERO), |_| false)).filter(|&waited| waited != Waited::TimedOut)
    }

    pub fn wait_for_end(&mut self) {
        self.poll_until(IDLE_INTERVAL, None, |_| false);
    }

    pub fn wait_for_trigger(&mut self, trigger: &Trigger) -> Waited {
        if let Some(stop) = self.stop() {
            return stop;
        }
        self.progress.phase(trigger.waiting(self.windows == 0));
        self.poll_until(IDLE_INTERVAL, None, |_| trigger.take())
    }

    pub fn open_window(&mut self, plan: WindowPlan) -> Result<OpenWindow> {
        let WindowPlan { trace, skip, length, probes, captures } = plan;
        let number = self.host.run().first_window().wrapping_add(self.windows);
        self.windows += 1;
        let mut open =
            OpenWindow { number, starts_at_once: skip == 0, trace: std::path::absolute(trace)?, captures: Vec::new() };
        let mut ordered = Vec::new();
        for (nth, PlannedCapture { selector, groups, path }) in captures.into_iter().enumerate() {
            let (index, path) = (self.state().captures.len(), std::path::absolute(path)?);
            self.state().captures.push(Vec::new());
            ordered.push(OrderedCapture { index, selector, groups, file: self.route(Spare::Capture(nth), &path)? });
            open.captures.push((index, path));
        }
        let trace = self.route(Spare::Trace, &open.trace)?;
        self.give_order(Order::Open(Window { number, trace, skip, length, probes, captures: ordered }))?;
        Ok(open)
    }

    /// Waits until the program has made its twins and has begun to count the window's frames.
    pub fn wait_until_open(&mut self, window: &OpenWindow, limit: Option<Duration>) -> Waited {
        self.wait_until(limit, |state| {
            state.recording_stopped || state.is_any_at(window.number, &[Opened, Worked, Closed])
        })
    }

    /// Waits until the window's frames have passed, and its captures have been written.
    pub fn wait_for_frames(&mut self, window: &OpenWindow, limit: Option<Duration>) -> Waited {
        let started = Instant::now();
        let waited =
            self.wait_until(limit, |state| state.recording_stopped || state.is_any_at(window.number, &[Closed]));
        if waited == Waited::Happened {
            let is_under_way = |events: &Vec<Event>| {
                !events.is_empty()
                    && !events.iter().any(|event| matches!(event, Event::Captured | Event::CaptureFailed(_)))
            };
            self.wait_until(Some(WAIT_FOR_OTHERS.max(2 * started.elapsed())), |state| {
                state.recording_stopped
                    || !(state.is_any_at(window.number, &[Worked])
                        || state
                            .captures
                            .iter()
                            .enumerate()
                            .any(|(index, events)| window.has_capture(index) && is_under_way(events)))
            });
        }
        waited
    }

    /// Records a window that the user has asked for, and says when it starts and when it is done.
    pub fn record(&mut self, window: OpenWindow, frames: Option<u64>) -> Result<Waited> {
        let started: &[_] = if window.starts_at_once { &[Opened, Worked, Closed] } else { &[Worked, Closed] };
        let waited = self.wait_until(None, |state| state.recording_stopped || state.is_any_at(window.number, started));
        if let (Waited::Happened, Some(frames)) = (waited, frames) {
            self.progress.phase(Phase::RecordingFrames { frames });
        }
        let waited = self.wait_for_frames(&window, None);
        self.close_window(window)?;
        if waited == Waited::Happened {
            self.progress.phase(Phase::Recorded);
        }
        Ok(waited)
    }

    /// Ends the window, waits until its files are whole, and gives the events of each of its captures.
    pub fn close_window(&mut self, window: OpenWindow) -> Result<Vec<Vec<Event>>> {
        if window.number == 0 {
            return Ok(Vec::new());
        }
        self.give_order(Order::Close)?;
        let started = Instant::now();
        loop {
            let run = self.host.run();
            let is_writing = run.state.is_any_at(window.number, &[Preparing, Opened, Worked]) && run.member().is_some();
            if !is_writing || run.state.recording_stopped || started.elapsed() > self.host.time_to_close() {
                break;
            }
            self.host.poll(INTERVAL);
        }
        self.host.catch_up();
        self.host.handover().take_back(Spare::Trace, &window.trace)?;
        let mut events = Vec::new();
        for (nth, (index, path)) in window.captures.iter().enumerate() {
            events.push(self.state().captures.get(*index).cloned().unwrap_or_default());
            if events[nth].contains(&Event::Captured) {
                self.host.handover().take_back(Spare::Capture(nth), path)?;
            }
        }
        Ok(events)
    }

    /// Ends the program and all its descendants, if they have not ended.
    pub fn end_program(&mut self) {
        if !self.is_over && self.is_launched() {
            self.host.catch_up();
            (self.was_ended, self.is_over) = (!self.host.has_ended(), true);
            self.host.end();
        }
    }

    /// All that is known of the run so far.
    pub fn conclude(&mut self) -> Finished {
        let finished = self.host.conclude();
        let status = match self.host.signal() {
            Some(signal) if self.was_ended => 128 + signal as u8,
            None if self.was_ended => 0,
            _ => finished.exit.status,
        };
        Finished { exit: Exit { status, ..finished.exit }, ..finished }
    }

    /// Lets the program run until it ends, unless it is to be ended now. A signal ends it too.
    pub fn finish(&mut self, ends_program: bool) -> Finished {
        if !ends_program && self.stop().is_none() {
            self.progress.note(Level::Info, "the program runs on as it was; Ctrl-C ends it");
            self.wait_for_end();
        }
        if ends_program || self.stop() == Some(Waited::Interrupted) {
            self.end_program();
        }
        self.is_over = true;
        self.conclude()
    }

    /// As [`Self::finish`], with the workflow's result. A game should not be lost along with its profile, so after an
    /// error it runs on, and the user hears of the error at once.
    pub fn finish_with(&mut self, steering: Steering, result: Result<()>) -> Outcome<()> {
        if let (Err(error), false, None) = (&result, steering.exit_after, self.stop()) {
            self.progress.note(Level::Error, &format!("{error:#}"));
        }
        Outcome { exit: self.finish(steering.exit_after).exit.unless_interrupted(), result }
    }
}

impl Drop for LiveRun<'_> {
    fn drop(&mut self) {
        self.end_program();
    }
}
