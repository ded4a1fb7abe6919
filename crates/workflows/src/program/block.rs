//! A block of code in the process that has started us, whose layer waits for orders.
//!
//! That process waits until we report [`Phase::BlockMayStart`], runs the block, and then sends a line to our
//! standard input.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, bail};
use shaderprof_launch::WindowStep::{Closed, Left, Opened, Worked};
use shaderprof_launch::{Probing, Run, Settings, Task, Tracing};
use shaderprof_os::processes::Pid;
use shaderprof_os::signals::{self, Signals};

use super::handover::Handover;
use super::host::{Host, Redirect};
use super::{Exit, Finished};
use crate::errors::InFile;
use crate::obstacles;
use crate::progress::{Phase, Progress};

const OPENING_INTERVAL: Duration = Duration::from_millis(2);

/// A process whose blocks can be measured.
#[derive(Clone, Debug)]
pub struct BlockOwner {
    pub pid: Pid,
    /// The status file, which lasts for all of its blocks.
    pub status: PathBuf,
}

impl BlockOwner {
    /// The layer reads its settings once, so they allow for all that a later block may ask for.
    pub(crate) fn settings(&self) -> Settings {
        let tracing = Tracing {
            // Each window has its own trace, and only this path's folder is used.
            path: self.status.with_extension("pftrace"),
            draws: true,
            probing: Probing { zones: true, sample: true, heatmap: true, selectors: Vec::new() },
            waits_for_orders: true,
            ..Tracing::default()
        };
        Settings {
            tracing: Some(tracing),
            task: Some(Task::CaptureOnOrders),
            status: Some(self.status.clone()),
            block_owner: Some(self.pid),
            ..Settings::default()
        }
    }
}

pub(super) struct Block<'a> {
    owner: &'a BlockOwner,
    run: Run,
    handover: Handover,
    progress: &'a dyn Progress,
    /// Once the block has started, this is a channel that closes at its end.
    running: Option<Receiver<()>>,
    has_ended: bool,
    /// An earlier trace must be put back before a signal ends us.
    _signals: Signals,
}

impl<'a> Block<'a> {
    pub fn prepare(owner: &'a BlockOwner, progress: &'a dyn Progress) -> Result<Self> {
        let run = Run::resume(&owner.status).in_file(&owner.status)?;
        let run = run.context("another recording is open in this process; end that one first")?;
        let handover = Handover::prepare(&owner.settings())?;
        Ok(Self { owner, run, handover, progress, running: None, has_ended: false, _signals: Signals::intercept()? })
    }

    fn has_opened_window(&self) -> bool {
        self.run.state.is_any_at(self.run.first_window(), &[Opened, Worked, Left, Closed])
    }
}

impl Host for Block<'_> {
    fn run(&mut self) -> &mut Run {
        &mut self.run
    }

    fn handover(&self) -> &Handover {
        &self.handover
    }

    /// A process that has no instance yet obeys the order as it creates one, before any of its work.
    fn launch(&mut self, _: Redirect) -> Result<()> {
        while self.run.is_listening() && !self.has_opened_window() && !self.run.state.recording_stopped {
            self.poll(OPENING_INTERVAL);
        }
        if self.run.state.recording_stopped {
            bail!("recording has stopped in this process, which said why on its standard error; restart it");
        }
        let (sender, running) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _ = io::stdin().read_line(&mut String::new());
            drop(sender);
        })?;
        self.running = Some(running);
        self.progress.phase(Phase::BlockMayStart);
        Ok(())
    }

    fn is_launched(&self) -> bool {
        self.running.is_some()
    }

    fn poll(&mut self, longest: Duration) -> bool {
        match self.running.as_ref().filter(|_| !self.has_ended) {
            Some(running) => self.has_ended = running.recv_timeout(longest) == Err(RecvTimeoutError::Disconnected),
            None => thread::sleep(longest),
        }
        self.run.update_state();
        signals::is_interrupted()
    }

    fn catch_up(&mut self) -> bool {
        self.poll(Duration::ZERO)
    }

    /// The owner sends one if the block has failed, or if its user gives up.
    fn signal(&self) -> Option<i32> {
        signals::interruption()
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// All the work that was submitted in the block belongs to it, however long that takes, unless it is given up.
    fn time_to_close(&self) -> Duration {
        if signals::is_interrupted() { Duration::ZERO } else { Duration::MAX }
    }

    fn end(&mut self) {}

    fn conclude(&mut self) -> Finished {
        self.run.update_state();
        let (state, layer_loaded) = (&self.run.state, self.has_opened_window());
        let causes = (!layer_loaded).then(|| obstacles::of_block(self.owner.pid, state.obstacles.clone()));
        Finished {
            exit: Exit { status: 0, recording_stopped: state.recording_stopped },
            layer_loaded,
            causes: causes.unwrap_or_default(),
            captures: state.captures.clone(),
            was_interrupted: signals::is_interrupted(),
            was_told_to_stop: false,
        }
    }
}
