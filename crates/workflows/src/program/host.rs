//! What a run with windows needs to know of the processes that it measures.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use shaderprof_launch::Run;

use super::Finished;
use super::handover::Handover;

/// It can change the standard streams of a program that is about to start.
pub(super) type Redirect<'a> = Box<dyn FnOnce(&mut Command) + 'a>;

/// The program that we start, or a block of code in the process that has started us.
pub(super) trait Host {
    fn run(&mut self) -> &mut Run;

    fn handover(&self) -> &Handover;

    /// Lets it start.
    fn launch(&mut self, redirect: Redirect) -> Result<()>;

    fn is_launched(&self) -> bool;

    /// Waits a moment, at most `longest`, and catches up with the run. Returns whether a signal has come.
    fn poll(&mut self, longest: Duration) -> bool;

    /// As [`Self::poll`], without the wait.
    fn catch_up(&mut self) -> bool;

    /// The latest signal that came to us.
    fn signal(&self) -> Option<i32>;

    fn has_ended(&self) -> bool;

    /// How long it has to finish and write the work of a window that is closed.
    fn time_to_close(&self) -> Duration;

    /// Ends it, if that is for us to do.
    fn end(&mut self);

    /// All that is known of the run so far.
    fn conclude(&mut self) -> Finished;
}
