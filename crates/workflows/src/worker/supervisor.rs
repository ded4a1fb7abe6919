//! Starts a worker, waits for its result, and explains its crash or hang.

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use shaderprof_os::children::{fatal_signal, own_executable};
use shaderprof_os::descriptors::Inheritable;
use shaderprof_os::signals::{self, Interrupted};
use shaderprof_replay::activity::{self, Activity};

use super::protocol::{FLAG, Job, Message, read_value, write_value};
use super::watchdog::{DriverTimeout, Watchdog};
use crate::progress::{BarGuard, Progress};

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
        let signal = self.status.and_then(fatal_signal);
        self.during.step == Some(activity::Step::Running)
            && signal.is_some_and(|signal| signals::FAULTS.contains(&signal))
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
    let inherited = [Inheritable::new(request_reader)?, Inheritable::new(reply_writer)?];
    let paths = inherited.each_ref().map(Inheritable::path);
    let child = own_executable("shaderprof")?.args([FLAG, J::NAME]).args(paths).envs(environment.to_vec()).spawn()?;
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
    match status.map(|status| (status, fatal_signal(status))) {
        None => format!(
            "the driver hung while {during}, and was stopped after {} s. If it is only slow, give a longer \
             --driver-timeout",
            limit.as_millis() as f64 / 1000.0
        ),
        Some((_, Some(signals::SIGKILL))) => {
            format!("the process was killed while {during}. The machine may have run out of memory")
        }
        Some((status, signal)) => {
            let name = signal.and_then(signals::signal_name);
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
        let is_crash = |signal| {
            let status = Some(shaderprof_os::children::status_after(signal));
            DriverFault { during: during.clone(), status, message: String::new() }.is_crash_of_shader()
        };
        assert_eq!([signals::FAULTS[0], signals::SIGKILL, signals::SIGTERM].map(is_crash), [true, false, false]);
    }
}
