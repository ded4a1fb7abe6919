//! One run of the program, from its start until it and what it has left running have ended.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shaderprof_launch::{Event, Run, RunState, Settings};
use shaderprof_os::children::{self, Reaped};
use shaderprof_os::processes::{self, Pid};
use shaderprof_os::signals::{self, SIGKILL, SIGTERM, Signals};

use super::handover::Handover;
use super::host::{Host, Redirect};
use super::{Exit, Finished, ProgramCommand, explain_spawn_error, rewind_input};
use crate::cache;
use crate::layer::Layer;
use crate::obstacles::{Causes, Observer};
use crate::progress::{Level, Progress};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a process in the background has to begin using Vulkan, and any process to end after it was asked to.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// A shorter wait is not worth a message.
const QUIET_WAIT: Duration = Duration::from_millis(500);
/// How long dismissed processes have to finish the write that they are in, and killed ones to vanish.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);
/// Ending a program is quick, and many short runs may follow each other.
const ENDING_INTERVAL: Duration = Duration::from_millis(5);
/// How long the program's processes have to write what they measured, normally and after Ctrl-C.
const TIME_TO_CLOSE: Duration = Duration::from_secs(30);
const TIME_TO_CLOSE_IN_HASTE: Duration = Duration::from_secs(2);

/// Children are reaped only while this polls, so that between polls we can run others of our own.
pub struct Running<'a> {
    program: &'a ProgramCommand,
    run: Run,
    handover: Handover,
    layer: Layer,
    settings: Settings,
    observer: Observer,
    progress: &'a dyn Progress,
    signals: Signals,
    /// The program's first process, until it has ended, with a channel that closes at that moment.
    child: Option<(Pid, Receiver<()>)>,
    /// Its exit status, or 128 plus the signal that killed it.
    status: Option<u8>,
    has_children: bool,
    /// Our descendants from before the program, such as a `tee` that the shell started for our output.
    strangers: Vec<Pid>,
    last_member_seen: Instant,
    /// The latest signal that came to us.
    signal: Option<i32>,
    /// A signal came from another process, and not from the terminal.
    was_told_to_stop: bool,
}

impl<'a> Running<'a> {
    /// Gets everything ready, so that orders can be given before [`Self::launch`].
    pub(super) fn prepare(program: &'a ProgramCommand, settings: Settings, progress: &'a dyn Progress) -> Result<Self> {
        let handover = Handover::prepare(&settings)?;
        let (layer, run) = cache::in_first_usable("the layer", |place| {
            let layer = Layer::unpack(place)?;
            let run = Run::start(&layer.folder.join("runs"), handover.routes(), settings.capture_paths().len())?;
            Ok((layer, run))
        })?;
        // The program's orphans become our children, so we know whether any is left.
        children::adopt_orphans(true);
        Ok(Self {
            program,
            observer: Observer::new(&layer, settings.waits_for_orders()),
            settings: Settings { status: run.path().map(Path::to_owned), ..settings },
            signals: Signals::intercept()?,
            run,
            handover,
            layer,
            progress,
            child: None,
            status: None,
            has_children: false,
            // Listing every process takes milliseconds, and there is seldom a child.
            strangers: if children::has_any() { processes::descendants(&[]) } else { Vec::new() },
            last_member_seen: Instant::now(),
            // One may have come since the run before this one.
            signal: signals::interruption(),
            was_told_to_stop: false,
        })
    }

    /// Orphans are reaped too, or a script that waits for one to vanish would hang.
    fn reap(&mut self) {
        self.has_children = loop {
            match children::reap_one() {
                Reaped::Child { pid, status } if self.child.take_if(|(child, _)| *child == pid).is_some() => {
                    (self.status, self.last_member_seen) = (Some(status), Instant::now());
                }
                Reaped::Child { .. } => {}
                Reaped::AllRunning => break true,
                Reaped::NoChildren => break false,
            }
        };
        // If SIGCHLD is ignored, the system reaps the program, and its status is lost.
        if !self.has_children && self.child.take().is_some() {
            self.status = Some(1);
        }
    }

    /// The terminal sends Ctrl-C to the program too, but what a process sent to us alone is passed on.
    fn take_signals(&mut self) -> bool {
        let pending = self.signals.pending();
        for sent in pending.iter().filter(|received| received.is_from_process) {
            self.was_told_to_stop = true;
            if let Some((program, _)) = self.child {
                signals::send(program, sent.signal);
            }
        }
        self.signal = pending.last().map(|received| received.signal).or(self.signal);
        !pending.is_empty()
    }

    /// Whether the trace or a capture is still waiting for the program's work.
    fn lacks_work(&self) -> bool {
        let RunState { worked, recording_stopped, captures, .. } = &self.run.state;
        let is_settled = |event: &Event| matches!(event, Event::Submitted | Event::CaptureFailed(_));
        let lacks_capture = captures.iter().any(|events| !events.iter().any(is_settled));
        (self.settings.tracing.is_some() && !worked && !recording_stopped)
            || (lacks_capture && !self.settings.waits_for_orders())
    }

    /// Waits until the run has ended, and calls `watch` now and then with what its processes have said.
    pub(super) fn wait(&mut self, mut watch: impl FnMut(&RunState)) {
        while self.child.is_some() {
            self.poll(Duration::MAX);
            watch(&self.run.state);
        }
        let (started, mut announced) = (Instant::now(), None);
        while !(self.has_ended() && self.run.close_if_empty()) {
            // The wait is announced once, and once more if a process joins after that.
            let member = self.run.member();
            if started.elapsed() > QUIET_WAIT && announced < Some(member.is_some()) {
                announced = Some(member.is_some());
                self.progress.note(Level::Info, &describe_wait(member));
            }
            if self.poll(Duration::MAX) || (self.was_told_to_stop && started.elapsed() > GRACE_PERIOD) {
                return self.dismiss_members();
            }
            watch(&self.run.state);
        }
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

    /// The program's processes, with those that have ended and are not yet reaped.
    fn processes(&self) -> Vec<Pid> {
        if self.has_children { processes::descendants(&self.strangers) } else { Vec::new() }
    }

    fn reap_until(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) {
        self.reap();
        while !is_done(self) && Instant::now() < deadline {
            thread::sleep(ENDING_INTERVAL);
            self.reap();
        }
    }
}

impl Host for Running<'_> {
    fn run(&mut self) -> &mut Run {
        &mut self.run
    }

    fn handover(&self) -> &Handover {
        &self.handover
    }

    fn signal(&self) -> Option<i32> {
        self.signal
    }

    fn time_to_close(&self) -> Duration {
        if self.signal.is_some() { TIME_TO_CLOSE_IN_HASTE } else { TIME_TO_CLOSE }
    }

    fn launch(&mut self, redirect: Redirect) -> Result<()> {
        let (program, arguments): (&OsString, _) =
            self.program.command.split_first().context("no program was given")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(self.layer.variables(true));
        for (name, value) in self.settings.variables() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        redirect(&mut command);
        rewind_input();
        let inherited = self.handover.inheritable_descriptors(self.settings.status.as_deref())?;
        let child = command.spawn().map_err(|error| explain_spawn_error(Path::new(program), &error))?;
        drop(inherited);

        let (pid, (sender, ended)) = (child.id(), mpsc::channel());
        thread::spawn(move || {
            children::wait_for_end(pid);
            drop(sender);
        });
        (self.child, self.has_children) = (Some((pid, ended)), true);
        Ok(())
    }

    fn is_launched(&self) -> bool {
        self.child.is_some() || self.status.is_some()
    }

    fn poll(&mut self, longest: Duration) -> bool {
        let due = if self.run.state.worked { POLL_INTERVAL } else { self.observer.look().min(POLL_INTERVAL) };
        match &self.child {
            Some((_, ended)) => ended.recv_timeout(due.min(longest)).unwrap_or_default(),
            None => thread::sleep(due.min(longest)),
        }
        self.catch_up()
    }

    fn catch_up(&mut self) -> bool {
        self.reap();
        if self.child.is_some() || self.run.member().is_some() {
            self.last_member_seen = Instant::now();
        }
        self.run.update_state();
        self.take_signals()
    }

    /// Whether the program and every process that has loaded the layer have ended. Others get a few seconds to load
    /// it, if the run does not yet have what it is for.
    fn has_ended(&self) -> bool {
        let another_may_join =
            self.signal.is_none() && self.last_member_seen.elapsed() < GRACE_PERIOD && self.has_children;
        self.child.is_none() && self.run.member().is_none() && !(another_may_join && self.lacks_work())
    }

    /// Ends the program and all its descendants. They are asked to first, and killed if they are still there later.
    fn end(&mut self) {
        // The program may need its display or its wrapper while it shuts down, so those are asked after it.
        let member = self.run.member().filter(|member| self.processes().contains(member));
        let started = Instant::now();
        if let Some(member) = member {
            signals::send(member, SIGTERM);
            self.reap_until(started + GRACE_PERIOD / 2, |running| running.run.member() != Some(member));
        }
        for pid in self.processes().into_iter().filter(|&pid| Some(pid) != member) {
            signals::send(pid, SIGTERM);
        }
        self.reap_until(started + GRACE_PERIOD, |running| running.processes().is_empty());
        self.reap_until(Instant::now() + TIME_TO_LEAVE, |running| {
            let left = running.processes();
            for &pid in &left {
                signals::send(pid, SIGKILL);
            }
            left.is_empty()
        });
        self.dismiss_members();
    }

    fn conclude(&mut self) -> Finished {
        self.run.update_state();
        self.handover.collect(&mut self.run.state);
        let RunState { loaded, worked, recording_stopped, obstacles, captures, .. } = &self.run.state;
        let causes = || self.observer.causes(&self.program.executables(), obstacles.clone(), *loaded);
        Finished {
            exit: Exit { status: self.status.unwrap_or(0), recording_stopped: *recording_stopped },
            layer_loaded: *loaded || self.observer.saw_layer(),
            causes: if *worked { Causes::default() } else { causes() },
            captures: captures.clone(),
            was_interrupted: self.signal.is_some(),
            was_told_to_stop: self.was_told_to_stop,
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        children::adopt_orphans(false);
    }
}

fn describe_wait(member: Option<Pid>) -> String {
    let Some(pid) = member else {
        let seconds = GRACE_PERIOD.as_secs();
        return format!("waiting up to {seconds} s for GPU work from what the program left in the background");
    };
    let name = processes::name_of(pid).unwrap_or("a program".into());
    format!("waiting for {name} (process {pid}), which uses Vulkan in the background; Ctrl-C stops waiting")
}
