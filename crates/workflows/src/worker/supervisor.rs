//! Starts a worker, waits for its result, and explains its crash or hang.

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::Signal;
use shaderprof_replay::activity::{self, Activity};

use super::protocol::{FLAG, Job, Message, read_value, write_value};
use super::watchdog::{DriverTimeout, Watchdog};
use crate::progress::{BarGuard, Progress};
use crate::signals::{self, Interrupted};

const POLL: Duration = Duration::from_millis(50);
/// Decoding recurses as deeply as a shader's regions nest.
const READER_STACK_BYTES: usize = 64 << 20;

/// The error of a worker that did not get to the end. It can be had from an `anyhow::Error` by downcasting.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct DriverFault {
    during: Activity,
    /// It is `None` for a worker that hung.
    status: Option<ExitStatus>,
    message: String,
}

impl DriverFault {
    /// The words for the shader that the driver was working on.
    pub fn shader(&self) -> &str {
        &self.during.shader
    }

    /// Whether the shader was running, and the worker neither hung nor was killed from outside.
    pub fn is_crash_of_shader(&self) -> bool {
        let faults = [Signal::SEGV, Signal::BUS, Signal::ABORT].map(Signal::as_raw);
        let signal = self.status.and_then(|status| status.signal());
        self.during.step == Some(activity::Step::Running) && signal.is_some_and(|signal| faults.contains(&signal))
    }
}

/// Runs `job` in a worker. If the driver crashes or hangs, the error is a [`DriverFault`] that names `file`.
pub fn run<J: Job>(job: &J, file: &Path, timeout: DriverTimeout, progress: &dyn Progress) -> Result<J::Output> {
    run_with(job, &[], file, timeout, progress)
}

/// As [`run`], with these variables set in the worker.
pub fn run_with<J: Job>(
    job: &J,
    environment: &[(&str, OsString)],
    file: &Path,
    timeout: DriverTimeout,
    progress: &dyn Progress,
) -> Result<J::Output> {
    if signals::is_interrupted() {
        bail!(Interrupted);
    }
    let (mut child, messages) = start(job, environment).context("a second shaderprof cannot be started")?;
    // A worker that dies cannot end its own bar.
    let _bar = BarGuard::new(progress);
    let mut watchdog = Watchdog::new(timeout);
    let (mut during, mut is_busy, mut result) = (Activity::default(), false, None);
    let status = loop {
        match messages.recv_timeout(POLL) {
            Ok(message) => match message.context("the second shaderprof gave a result that cannot be read")? {
                Message::Doing(activity) => {
                    watchdog.end_step();
                    is_busy = activity.step.is_some();
                    // The last step is remembered, because a driver's own threads can crash after its call has returned.
                    if is_busy || during.step.is_none() {
                        during = activity;
                    }
                }
                Message::TimeInProgram(usual) => watchdog.expect(usual),
                Message::Note(level, text) => progress.note(level, &text),
                Message::Bar(bar) => progress.bar(bar),
                Message::Ended(ended) => {
                    watchdog.end_step();
                    // The driver can still hang while it is unloaded.
                    (result, is_busy) = (Some(ended), true);
                }
            },
            // Waits are counted and not read from a clock, so that the time during which both were suspended is left out.
            Err(RecvTimeoutError::Timeout) if is_busy => watchdog.add_wait(POLL),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break Some(child.wait()?),
        }
        if watchdog.has_expired() || signals::is_interrupted() {
            child.kill()?;
            // A process that is stuck in the kernel ends only once the driver lets it.
            thread::spawn(move || child.wait());
            break None;
        }
    };
    match result {
        Some(result) => result.map_err(|message| anyhow!(message)),
        None if signals::is_interrupted() => bail!(Interrupted),
        None => {
            let message = format!("{}: {}", file.display(), explain(status, &during, watchdog.limit()));
            Err(DriverFault { during, status, message }.into())
        }
    }
}

type Messages<T> = Receiver<Result<Message<T>>>;

fn start<J: Job>(job: &J, environment: &[(&str, OsString)]) -> Result<(Child, Messages<J::Output>)> {
    let ((request_reader, request_writer), (reply_reader, reply_writer)) = (io::pipe()?, io::pipe()?);
    // A duplicate is inherited, which a pipe's own ends are not.
    let inherited = [rustix::io::dup(request_reader)?, rustix::io::dup(reply_writer)?];
    let descriptors = inherited.each_ref().map(|descriptor| descriptor.as_raw_fd().to_string());
    let mut command = Command::new(env::current_exe()?);
    let child =
        command.arg0("shaderprof").args([FLAG, J::NAME]).args(descriptors).envs(environment.to_vec()).spawn()?;
    drop(inherited);
    // If the worker has already died, its exit status says more than this error would.
    let _ = write_value(request_writer, job);

    let (sender, messages) = mpsc::channel();
    thread::Builder::new().stack_size(READER_STACK_BYTES).spawn(move || {
        let mut replies = BufReader::new(reply_reader);
        while read_value(&mut replies).is_some_and(|message| sender.send(message).is_ok()) {}
    })?;
    Ok((child, messages))
}

/// `status` is `None` for a worker that hung.
fn explain(status: Option<ExitStatus>, during: &Activity, limit: Duration) -> String {
    let advice = match during.step {
        Some(activity::Step::Running) => "If the shader's indices and addresses are right, try another --device",
        _ => "Try another device, or another version of the driver",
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
    fn a_worker_that_was_killed_is_no_crash_of_the_shader() {
        let during = Activity { step: Some(activity::Step::Running), ..Activity::default() };
        let is_crash = |signal: Signal| {
            let status = Some(ExitStatus::from_raw(signal.as_raw()));
            DriverFault { during: during.clone(), status, message: String::new() }.is_crash_of_shader()
        };
        assert_eq!([Signal::SEGV, Signal::KILL, Signal::TERM].map(is_crash), [true, false, false]);
    }
}
