//! Waits for the program, and then for what it has left running.

use std::io;
use std::process::Child;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use shaderprof_launch::{Event, Run, RunState};

use super::signals::Signals;
use crate::obstacles::Observer;
use crate::progress::{Level, Progress};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a process in the background has to begin using Vulkan, or to end after we were told to stop.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// A shorter wait is not worth a message.
const QUIET_WAIT: Duration = Duration::from_millis(500);
/// How long dismissed processes have to finish the write that they are in.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

pub struct Waiter<'a> {
    run: &'a mut Run,
    observer: &'a mut Observer,
    watch: &'a mut dyn FnMut(&RunState),
    progress: &'a dyn Progress,
    signals: Signals,
    was_interrupted: bool,
    /// The signal came from another process, and not from the terminal.
    was_told_to_stop: bool,
}

impl<'a> Waiter<'a> {
    /// It must be made before the program starts.
    pub fn new(
        run: &'a mut Run,
        observer: &'a mut Observer,
        watch: &'a mut dyn FnMut(&RunState),
        progress: &'a dyn Progress,
    ) -> io::Result<Self> {
        // The program's orphans become our children, so we know whether any is left.
        let _ = set_child_subreaper(Some(getpid()));
        Ok(Self {
            run,
            observer,
            watch,
            progress,
            signals: Signals::intercept()?,
            was_interrupted: false,
            was_told_to_stop: false,
        })
    }

    /// Catches up with the run, and gives the time until that is due again.
    fn poll(&mut self) -> Duration {
        self.run.update_state();
        (self.watch)(&self.run.state);
        if self.run.state.worked { POLL_INTERVAL } else { self.observer.look().min(POLL_INTERVAL) }
    }

    /// Says whether a signal has come. The terminal sends Ctrl-C to the program too, but what a process sent
    /// to us alone is passed on to `program`.
    fn take_signals(&mut self, program: Option<Pid>) -> bool {
        let pending = self.signals.pending();
        for sent in pending.iter().filter(|origin| origin.process.is_some()) {
            self.was_told_to_stop = true;
            if let Some((program, signal)) = program.zip(Signal::from_named_raw(sent.signal)) {
                let _ = kill_process(program, signal);
            }
        }
        self.was_interrupted |= !pending.is_empty();
        !pending.is_empty()
    }

    /// Gives the program's exit status, or 128 plus the signal that killed it.
    pub fn wait_for_program(&mut self, program: Child) -> Result<u8> {
        let program = Pid::from_child(&program);
        let (sender, ended) = mpsc::channel();
        // Orphans are reaped as they end, or a script that waits for one to vanish would hang.
        thread::spawn(move || {
            loop {
                match retry_on_intr(|| wait(WaitOptions::empty())) {
                    Ok(Some((pid, status))) if pid == program => break sender.send(Ok(status)),
                    Ok(_) => {}
                    Err(error) => break sender.send(Err(error)),
                }
            }
        });
        let status = loop {
            match ended.recv_timeout(self.poll()) {
                Err(RecvTimeoutError::Timeout) => self.take_signals(Some(program)),
                other => break other??,
            };
        };
        self.take_signals(None);
        Ok(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }

    /// Ends the run, once every process that has loaded the layer has ended. Others get a few seconds to
    /// load it, if the run does not yet have what it is for. Returns whether we were told to stop.
    pub fn wait_for_descendants(mut self, is_tracing: bool) -> bool {
        let (mut last_member_seen, started) = (Instant::now(), Instant::now());
        let mut announced = None;
        loop {
            let member = self.run.member();
            self.run.update_state();
            if member.is_some() {
                last_member_seen = Instant::now();
            } else {
                let another_may_join =
                    !self.was_interrupted && last_member_seen.elapsed() < GRACE_PERIOD && has_children();
                if !(another_may_join && self.lacks_work(is_tracing)) && self.run.close_if_empty() {
                    self.run.update_state();
                    break;
                }
            }
            if self.take_signals(None) || (self.was_told_to_stop && started.elapsed() > GRACE_PERIOD) {
                self.dismiss_members();
                break;
            }
            // The wait is announced once, and once more if a process joins after that.
            if started.elapsed() > QUIET_WAIT && announced < Some(member.is_some()) {
                announced = Some(member.is_some());
                self.progress.note(Level::Info, &describe_wait(member));
            }
            thread::sleep(self.poll());
        }
        self.was_told_to_stop
    }

    /// Whether the trace or a capture is still waiting for the program's work.
    fn lacks_work(&self, is_tracing: bool) -> bool {
        let RunState { worked, recording_stopped, captures, .. } = &self.run.state;
        let is_settled = |event: &Event| matches!(event, Event::Submitted | Event::CaptureFailed(_));
        (is_tracing && !worked && !recording_stopped) || captures.iter().any(|events| !events.iter().any(is_settled))
    }

    /// Asks the processes that have the layer to stop writing, and waits briefly until they have.
    fn dismiss_members(&mut self) {
        let had_stopped = self.run.state.recording_stopped;
        self.run.dismiss_members();
        let dismissed = Instant::now();
        while !self.run.close_if_empty() && dismissed.elapsed() < TIME_TO_LEAVE {
            thread::sleep(POLL_INTERVAL);
        }
        self.run.update_state();
        // It is no failure that they stop when we ask them to.
        self.run.state.recording_stopped = had_stopped;
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let _ = set_child_subreaper(None);
    }
}

/// Says whether any child is left, after reaping those that have ended.
fn has_children() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn describe_wait(member: Option<i32>) -> String {
    let Some(pid) = member else {
        let seconds = GRACE_PERIOD.as_secs();
        return format!("waiting up to {seconds} s for GPU work from what the program left in the background");
    };
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or("a program".into());
    format!("waiting for {} (process {pid}), which uses Vulkan in the background; Ctrl-C stops waiting", name.trim())
}
