//! A child process with a deadline, and what it left behind.

use std::fmt;
use std::fs;
use std::os::fd::FromRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::case::OUTPUT_VARIABLE;
use crate::layers::has_validation_message;

/// The time after which a command is taken for hung. It is long enough that a busy machine never reaches it.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(4);

/// Polls until `has_happened`, and fails the test if `event` never comes.
#[track_caller]
pub fn wait_until(event: &str, mut has_happened: impl FnMut() -> bool) {
    // It gives up before the command around it does, so that the failure names the event.
    let deadline = Instant::now() + HANG_TIMEOUT / 2;
    while !has_happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {event}");
        thread::sleep(10 * POLL_INTERVAL);
    }
}

/// A started command. It leads a process group of its own, as a shell's job does.
pub struct Running {
    child: Child,
    description: String,
    streams: TempDir,
    deadline: Instant,
}

impl Running {
    /// Starts `command`, collecting its stdout, its stderr and its program's output.
    pub fn start(command: Command) -> Self {
        Self::start_reading(command, Stdio::null())
    }

    /// Like [`Self::start`], with a terminal as standard input. What is written to the file is typed at it.
    pub fn start_at_terminal(command: Command) -> (Self, fs::File) {
        let (mut keyboard, mut terminal) = (0, 0);
        // SAFETY: `openpty` writes two descriptors, which nothing else owns, and it accepts the null pointers.
        let (keyboard, terminal) = unsafe {
            assert_eq!(libc::openpty(&mut keyboard, &mut terminal, ptr::null_mut(), ptr::null(), ptr::null()), 0);
            (fs::File::from_raw_fd(keyboard), fs::File::from_raw_fd(terminal))
        };
        (Self::start_reading(command, terminal.into()), keyboard)
    }

    /// Like [`Self::start`], with this standard input.
    pub fn start_reading(mut command: Command, input: Stdio) -> Self {
        let streams = TempDir::new().unwrap();
        let create = |name| {
            let mut options = fs::File::options();
            options.create(true).append(true);
            options.open(streams.path().join(name)).unwrap()
        };
        let arguments: Vec<_> = command.get_args().collect();
        let description = format!("{:?} {arguments:?}", command.get_program());
        // A shell ignores Ctrl-C in what it starts in the background, and the command would inherit that.
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let child = command
            .env(OUTPUT_VARIABLE, streams.path().join("output"))
            .stdin(input)
            .stdout(create("stdout"))
            .stderr(create("stderr"))
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Self { child, description, streams, deadline: Instant::now() + HANG_TIMEOUT }
    }

    /// Waits until the program has called [`output`](crate::output).
    pub fn wait_for_output(&mut self) {
        self.wait_for("output", |running| !running.stream("output").is_empty());
    }

    /// Waits until standard output and standard error together have had `text` this many times.
    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str, times: usize) {
        self.wait_for(text, |running| running.text().matches(text).count() >= times);
    }

    /// Waits until `has_happened` holds for all that the program has passed to [`output`](crate::output).
    #[track_caller]
    pub fn wait_for_output_that(&mut self, what: &str, has_happened: impl Fn(&[u8]) -> bool) {
        self.wait_for(what, |running| has_happened(&running.stream("output")));
    }

    #[track_caller]
    fn wait_for(&mut self, what: &str, has_happened: impl Fn(&Self) -> bool) {
        loop {
            let ended = self.child.try_wait().unwrap();
            if has_happened(self) {
                return;
            }
            assert!(ended.is_none(), "ended with no {what}: {}", self.text());
            self.pause();
        }
    }

    /// Signals the command's own process, as `kill` does.
    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointers, so it touches none of our memory.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    /// Signals the whole job, as a terminal does on Ctrl-C.
    pub fn signal_job(&self, signal: i32) {
        // SAFETY: `killpg` takes no pointers, so it touches none of our memory.
        unsafe { libc::killpg(self.child.id() as i32, signal) };
    }

    /// Waits for the end, and fails the test on any validation message.
    pub fn finish(self) -> Outcome {
        let outcome = self.finish_unvalidated();
        assert!(!outcome.has_validation_message(), "not valid: {outcome}");
        outcome
    }

    /// Waits for the end.
    pub fn finish_unvalidated(mut self) -> Outcome {
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return Outcome {
                    status,
                    stdout: self.text_of("stdout"),
                    stderr: self.text_of("stderr"),
                    output: self.stream("output"),
                    description: self.description.clone(),
                };
            }
            self.pause();
        }
    }

    fn pause(&self) {
        assert!(Instant::now() < self.deadline, "hung: {}", self.text());
        thread::sleep(POLL_INTERVAL);
    }

    fn stream(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.streams.path().join(name)).unwrap_or_default()
    }

    fn text_of(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.stream(name)).into_owned()
    }

    fn text(&self) -> String {
        let (stdout, stderr) = (self.text_of("stdout"), self.text_of("stderr"));
        format!("{}\n{stdout}\n{stderr}", self.description)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal_job(libc::SIGKILL);
            self.child.wait().ok();
        }
    }
}

/// A finished command.
#[derive(Clone)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// All that the test program passed to [`output`](crate::output).
    pub output: Vec<u8>,
    description: String,
}

impl Outcome {
    /// Fails the test unless the exit status, as a shell gives it, is `expected`.
    #[track_caller]
    pub fn exited_with(self, expected: i32) -> Self {
        let signalled = self.status.signal().map(|signal| 128 + signal);
        let actual = self.status.code().or(signalled);
        assert!(actual == Some(expected), "expected {expected}: {self}");
        self
    }

    /// Fails the test unless the command succeeded.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited_with(0)
    }

    /// The document on stdout.
    #[track_caller]
    pub fn json(&self) -> Value {
        let parsed = serde_json::from_str::<Value>(&self.stdout);
        let document = parsed.unwrap_or_else(|error| panic!("not JSON ({error}): {self}"));
        assert_eq!(document["schema"], 1, "{self}");
        document
    }

    /// Whether the validation layer said anything.
    pub fn has_validation_message(&self) -> bool {
        has_validation_message(&self.stdout) || has_validation_message(&self.stderr)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} ({})", self.description, self.status)?;
        writeln!(f, "--- stdout\n{:.4000}", self.stdout.trim())?;
        write!(f, "--- stderr\n{:.4000}", self.stderr.trim())
    }
}
