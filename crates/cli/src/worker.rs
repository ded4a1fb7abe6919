//! Does the work that needs a driver in another process of ours, which a crash or a hang of the driver cannot outlive.
//!
//! The worker shares our standard streams. Through a pipe it says what the driver is doing, and at last how it went.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shaderprof_capture::Dispatch;
use shaderprof_replay::activity::{self, Activity};

use crate::commands::compare::seconds;

/// In a worker, these hold its task and the descriptor of its pipe.
const TASK_VARIABLE: &str = "SHADERPROF_WORKER";
const PIPE_VARIABLE: &str = "SHADERPROF_WORKER_PIPE";
/// The task of a worker that does what its command line says.
const SAME_COMMAND: &str = "command";

const DEFAULT_LIMIT: Duration = Duration::from_secs(30);
/// Work with probes in, or on a busy machine, may take this many times as long as it did at first.
const SLOWDOWN: u32 = 10;
const POLL: Duration = Duration::from_millis(50);

#[derive(Args, Clone, Copy, Default)]
pub struct Timeout {
    /// Take the driver for hung if one compile or run lasts this long; 0 waits for ever [default: 30, or 10 times the
    /// dispatch's time in the program or the longest step so far, if that is more]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    driver_timeout: Option<Duration>,
}

impl Timeout {
    /// For one step of the driver, when an earlier one is known to have taken `usual`.
    fn for_step(self, usual: Duration) -> Duration {
        match self.driver_timeout {
            Some(Duration::ZERO) => Duration::MAX,
            Some(chosen) => chosen,
            None => DEFAULT_LIMIT.max(usual.saturating_mul(SLOWDOWN)),
        }
    }

    /// For another run of a program whose first one took `first`.
    pub fn for_program(self, first: Duration) -> Duration {
        self.for_step(Duration::ZERO).saturating_add(first.saturating_mul(SLOWDOWN))
    }
}

/// Decides when the driver's present step has lasted too long.
#[derive(Default)]
struct Watchdog {
    timeout: Timeout,
    /// Of the dispatch in the program and the steps that have ended. A shader that is slow to compile is several
    /// times slower with probes in.
    longest: Duration,
    waited: Duration,
}

impl Watchdog {
    fn end_step(&mut self) {
        self.longest = self.longest.max(std::mem::take(&mut self.waited));
    }

    fn limit(&self) -> Duration {
        self.timeout.for_step(self.longest)
    }
}

#[derive(Serialize, Deserialize)]
enum Message<T> {
    Doing(Activity),
    /// The dispatch's time in the program.
    Usual(Duration),
    Ended(Ending<T>),
}

#[derive(Serialize, Deserialize)]
enum Ending<T> {
    Done(T),
    Failed(String),
    OutputClosed,
}

/// The error of a worker that did not get to the end. It can be had from an `anyhow::Error` by downcasting.
#[derive(Debug)]
pub struct DriverFault {
    during: Activity,
    /// `None` for a worker that hung.
    status: Option<ExitStatus>,
    message: String,
}

impl DriverFault {
    /// The shader was running, and the worker did not hang and was not killed from outside.
    pub fn is_crash_of_shader(&self) -> bool {
        let faults = [Signal::SEGV, Signal::BUS, Signal::ABORT].map(Signal::as_raw);
        let signal = self.status.and_then(|status| status.signal());
        self.during.step == Some(activity::Step::Running) && signal.is_some_and(|signal| faults.contains(&signal))
    }
}

impl std::fmt::Display for DriverFault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for DriverFault {}

// The worker's side.

static PIPE: OnceLock<File> = OnceLock::new();

fn send<T: Serialize>(message: &Message<T>) {
    if let (Some(mut pipe), Ok(line)) = (PIPE.get(), serde_json::to_string(message)) {
        // If the supervisor has gone, this process is about to be killed.
        let _ = pipe.write_all((line + "\n").as_bytes());
    }
}

/// What this process is to do, if it is a worker.
pub fn task() -> Option<String> {
    env::var(TASK_VARIABLE).ok()
}

/// Does a worker's work, and gives the result to the process that waits for it.
pub fn serve<T: Serialize>(work: impl FnOnce() -> Result<T>) -> Result<ExitCode> {
    // Else a hung worker would spin on after its supervisor was killed.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let pipe = File::options().write(true).open(Path::new("/proc/self/fd").join(env::var(PIPE_VARIABLE)?));
    let pipe = pipe.context("the pipe to the supervising process cannot be opened; check that /proc is mounted")?;
    PIPE.get_or_init(|| pipe);
    activity::observe(|activity| send(&Message::<()>::Doing(activity.clone())));
    send(&Message::Ended(match work() {
        Ok(result) => Ending::Done(result),
        Err(error) if is_closed_output(&error) => Ending::OutputClosed,
        Err(error) => Ending::Failed(format!("{error:#}")),
    }));
    Ok(ExitCode::SUCCESS)
}

pub fn is_closed_output(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

/// Says which dispatch the driver's next steps are for.
pub fn about(dispatch: &Dispatch) -> activity::Scope {
    send(&Message::<()>::Usual(dispatch.origin.gpu_ns.unwrap_or_default().into()));
    activity::about(&dispatch.shader.name)
}

// The supervisor's side.

/// Runs our own command line again, in a worker. Errors name `file`.
pub fn repeat_command<T: DeserializeOwned + Send + 'static>(file: &Path, timeout: Timeout) -> Result<T> {
    run(SAME_COMMAND, env::args_os(), file, timeout)
}

/// `words` start with the name that the program is called by.
pub fn run<T: DeserializeOwned + Send + 'static>(
    task: &str,
    words: impl IntoIterator<Item = OsString>,
    file: &Path,
    timeout: Timeout,
) -> Result<T> {
    let (mut child, messages) = start(task, words.into_iter()).context("a second shaderprof cannot be started")?;
    let mut watchdog = Watchdog { timeout, ..Watchdog::default() };
    let (mut during, mut is_busy, mut ending) = (Activity::default(), false, None);
    let status = loop {
        match messages.recv_timeout(POLL) {
            Ok(message) => {
                watchdog.end_step();
                match message.context("the second shaderprof gave a result that cannot be read")? {
                    Message::Doing(activity) => {
                        is_busy = activity.step.is_some();
                        // A driver's own threads can crash after its call has returned.
                        during = if is_busy || during.step.is_none() { activity } else { during };
                    }
                    Message::Usual(usual) => watchdog.longest = watchdog.longest.max(usual),
                    // The driver can still hang while it is unloaded.
                    Message::Ended(how) => (ending, is_busy) = (Some(how), true),
                }
            }
            // Counted and not read from a clock, so that the time during which both were suspended is left out.
            Err(RecvTimeoutError::Timeout) if is_busy => watchdog.waited += POLL,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break Some(child.wait()?),
        }
        if watchdog.waited > watchdog.limit() {
            child.kill()?;
            // A process that is stuck in the kernel ends only once the driver lets it.
            thread::spawn(move || child.wait());
            break None;
        }
    };
    match ending {
        Some(Ending::Done(result)) => Ok(result),
        Some(Ending::Failed(message)) => Err(anyhow!(message)),
        Some(Ending::OutputClosed) => Err(io::Error::from(ErrorKind::BrokenPipe).into()),
        None => {
            let message = format!("{}: {}", file.display(), explain(status, &during, watchdog.limit()));
            Err(DriverFault { during, status, message }.into())
        }
    }
}

type Messages<T> = Receiver<serde_json::Result<Message<T>>>;

fn start<T: DeserializeOwned + Send + 'static>(
    task: &str,
    mut words: impl Iterator<Item = OsString>,
) -> Result<(Child, Messages<T>)> {
    let (reader, writer) = io::pipe()?;
    // A duplicate is inherited, which the pipe's own ends are not.
    let inherited = rustix::io::dup(writer)?;
    let mut command = Command::new(env::current_exe()?);
    command.arg0(words.next().unwrap_or_default()).args(words);
    let child = command.env(TASK_VARIABLE, task).env(PIPE_VARIABLE, inherited.as_raw_fd().to_string()).spawn()?;
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        let (mut reader, mut line) = (BufReader::new(reader), String::new());
        // A crash can cut the last line short.
        while reader.read_line(&mut line).is_ok() && line.ends_with('\n') {
            let _ = sender.send(serde_json::from_str(&std::mem::take(&mut line)));
        }
    });
    Ok((child, messages))
}

/// `status` is `None` for a worker that hung.
fn explain(status: Option<ExitStatus>, during: &Activity, limit: Duration) -> String {
    let advice = match during.step {
        Some(activity::Step::Running) => "If the shader's indices and addresses are right, try another --device",
        _ => "Try another --device, or another version of the driver",
    };
    match status.map(|status| (status, status.signal())) {
        None => format!(
            "the driver hung while {during}, and was stopped after {} s. If it is only slow, give a longer \
             --driver-timeout",
            limit.as_millis() as f64 / 1000.0
        ),
        Some((_, Some(signal))) if signal == Signal::KILL.as_raw() => {
            format!("the process was killed while {during}. The machine may have run out of memory")
        }
        Some((status, signal)) => {
            let name = signal.and_then(signal_hook::low_level::signal_name);
            format!("the driver crashed ({}) while {during}. {advice}", name.map_or(status.to_string(), String::from))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_step_raises_the_default_limit_and_not_a_chosen_one() {
        let seconds = Duration::from_secs;
        for (driver_timeout, limits) in [(None, [30, 80, 80]), (Some(seconds(9)), [9; 3])] {
            let mut watchdog = Watchdog { timeout: Timeout { driver_timeout }, ..Watchdog::default() };
            let limit_after = |step| {
                watchdog.waited = seconds(step);
                watchdog.end_step();
                watchdog.limit().as_secs()
            };
            assert_eq!([2, 8, 1].map(limit_after), limits);
        }
    }

    #[test]
    fn a_worker_that_was_killed_is_no_crash_of_the_shader() {
        let during = Activity { step: Some(activity::Step::Running), ..Activity::default() };
        let is_crash = |signal: Signal| {
            let status = Some(ExitStatus::from_raw(signal.as_raw()));
            DriverFault { during: during.clone(), status, message: String::new() }.is_crash_of_shader()
        };
        assert_eq!([Signal::SEGV, Signal::KILL, Signal::TERM].map(is_crash), [true, false, false]);
    }
}
