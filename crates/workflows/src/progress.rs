//! How a workflow tells its caller what is happening while it runs.

use std::cell::Cell;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shaderprof_report::Summary;
use shaderprof_report::page::Analysis;

/// Receives a workflow's steps, messages and early results. Each method does nothing by default.
///
/// The text that it is given may hold names from the user's program, and is not yet safe for a terminal.
pub trait Progress: Sync {
    /// A step of a long workflow begins.
    fn phase(&self, _phase: Phase) {}

    /// A message for the user that does not end the workflow.
    fn note(&self, _level: Level, _text: &str) {}

    /// Shows how far the present task has got, or with `None`, that it has ended. There is one bar at a time.
    fn bar(&self, _bar: Option<Bar>) {}

    /// A part of the result is known, and can be shown before the rest.
    fn partial(&self, _result: Partial) {}
}

/// Ignores all progress, for a caller that only wants the result.
pub struct Silent;

impl Progress for Silent {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The program runs for the first time, and all of its work is timed.
    Recording,
    /// The program runs again, so that this many shaders are captured and this many are probed in place.
    RunningAgain { captures: usize, probes: usize },
    /// The program runs untouched until SIGUSR1 comes to this process, or Enter if that is read.
    WaitingForTrigger { reads_enter: bool, is_first: bool },
    /// A window of this many frames has opened in the running program.
    RecordingFrames { frames: u64 },
    /// Those frames have passed.
    Recorded,
    /// The process that has started us can run its block now.
    BlockMayStart,
    /// In the running program, this many shaders are captured and this many are probed.
    LookingInside { captures: usize, probes: usize },
    /// The shader of this name is being analysed.
    Analysing { shader: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Info,
    Warning,
    /// A part of the work has failed, and the rest continues.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bar {
    /// A task of a known size. The action is one word, such as "loading".
    Bytes { action: String, done: u64, total: u64 },
    /// A task whose end is not known, with a few words on where it is.
    Status(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Partial<'a> {
    /// These files are complete.
    Files(&'a [&'a Path]),
    /// Where the time of the program's first run went.
    Summary(&'a Summary),
    /// What was found inside one shader.
    Analysis(&'a Analysis),
}

/// Shows a [`Bar`], and ends it when dropped, so that an early return leaves none behind.
pub(crate) struct BarGuard<'a>(&'a dyn Progress);

impl<'a> BarGuard<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self(progress)
    }

    pub fn show_status(&self, status: impl Into<String>) {
        self.0.bar(Some(Bar::Status(status.into())));
    }

    pub fn show_bytes(&self, action: &str, done: u64, total: u64) {
        self.0.bar(Some(Bar::Bytes { action: action.into(), done, total }));
    }
}

impl Drop for BarGuard<'_> {
    fn drop(&mut self) {
        self.0.bar(None);
    }
}

/// Runs `task` under a bar of `total` bytes. The task is given a function to call with each amount that it has done.
pub(crate) fn with_byte_bar<T>(
    progress: &dyn Progress,
    action: &str,
    total: u64,
    task: impl FnOnce(&dyn Fn(u64)) -> T,
) -> T {
    let (bar, done) = (BarGuard::new(progress), Cell::new(0_u64));
    bar.show_bytes(action, 0, total);
    task(&|bytes| {
        done.set(done.get().saturating_add(bytes));
        bar.show_bytes(action, done.get(), total);
    })
}
