//! Runs the user's program under the layer.

mod block;
mod handover;
mod host;
pub(crate) mod live;
mod running;
mod trigger;

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use shaderprof_capture::FileKind;
use shaderprof_launch::{Event, RunState, Settings};
use shaderprof_os::files::STANDARD_INPUT;
use shaderprof_os::signals::{self, SIGINT, SIGTERM};
use shaderprof_os::{terminal, text};

use crate::obstacles::{self, Causes, NoWork};
use crate::outputs::Outputs;
use crate::progress::Progress;
use crate::shell::typed_word;
pub use block::BlockOwner;
pub(crate) use handover::Spare;
use host::Host;
pub use live::{DEFAULT_FRAMES, Steering};
use live::{LiveRun, OpenWindow};
use running::Running;
pub(crate) use trigger::Trigger;

/// The user's program.
#[derive(Clone, Debug, Default)]
pub struct ProgramCommand {
    /// The executable, followed by its arguments.
    pub command: Vec<OsString>,
}

/// How a run of the program ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    /// The program's exit status, or 128 plus the signal that killed it.
    pub status: u8,
    /// The layer gave up recording, and has said why on the program's standard error.
    pub recording_stopped: bool,
}

impl Exit {
    /// Whether Ctrl-C or a request to terminate ended the program.
    pub fn was_interrupted(self) -> bool {
        [SIGINT, SIGTERM].contains(&(i32::from(self.status) - 128))
    }

    /// A program's success does not count if a signal then cut our own work short.
    pub(crate) fn unless_interrupted(self) -> Self {
        let signal = signals::interruption().filter(|_| self.status == 0);
        Self { status: signal.map_or(self.status, |signal| 128 + signal as u8), ..self }
    }

    /// The status for a launcher to exit with: the program's, or 1 if the program succeeded and profiling did not.
    pub fn launcher_status(self, workflow_failed: bool) -> u8 {
        if self.status == 0 { u8::from(workflow_failed || self.recording_stopped) } else { self.status }
    }
}

/// What a workflow gives once the program has run. The program's status matters even if the rest has failed.
#[must_use]
pub struct Outcome<T> {
    pub exit: Exit,
    pub result: Result<T>,
}

/// All that is known of a run that has ended.
pub(crate) struct Finished {
    pub exit: Exit,
    layer_loaded: bool,
    /// What kept the layer from seeing work, if it saw none.
    pub causes: Causes,
    /// The events of each capture that was asked for.
    pub captures: Vec<Vec<Event>>,
    /// A signal came to us.
    pub was_interrupted: bool,
    /// Another process sent it, and we passed it on.
    pub was_told_to_stop: bool,
}

/// Where standard input was before the first run, if it is a file.
static INPUT_START: LazyLock<Option<u64>> = LazyLock::new(terminal::input_position);

impl ProgramCommand {
    /// The command as it would be typed in a shell.
    pub fn typed(&self) -> String {
        self.command.iter().map(|word| typed_word(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
    }

    /// The outputs of a run, which must not replace the program or a file that it is given.
    pub(crate) fn outputs(&self) -> Outputs {
        let executable = self.command.first().and_then(|program| which::which(program).ok());
        // An argument may be `--flag=FILE`. One that only happens to name the output of an earlier run,
        // as in `-o demo -- shaderprof demo`, is no input. A run that was killed early leaves an empty file.
        let parts =
            self.command.iter().skip(1).flat_map(|word| word.as_encoded_bytes().splitn(2, |&byte| byte == b'='));
        let is_input = |path: &&Path| match path.is_file().then(|| FileKind::of(path).ok()).flatten() {
            Some(FileKind::Trace | FileKind::Empty) | None => false,
            Some(FileKind::Capture) => path.extension().is_some(),
            Some(_) => true,
        };
        let given = parts.map(|part| Path::new(text::from_bytes(part))).filter(is_input);
        Outputs::new()
            .protecting("the program", executable)
            .protecting("a file that the program is given", given)
            .protecting("the program's standard input", [STANDARD_INPUT])
    }

    /// The executables that the command names, also behind a wrapper such as `env` or `sh -c`.
    fn executables(&self) -> Vec<PathBuf> {
        let parts = self.command.iter().flat_map(|word| word.as_encoded_bytes().split(u8::is_ascii_whitespace));
        let words = self.command.iter().map(OsString::as_os_str).chain(parts.map(text::from_bytes));
        words.filter_map(|word| which::which(word).ok()?.canonicalize().ok()).collect()
    }

    /// Runs the program, and calls `watch` now and then with what its processes have said.
    pub(crate) fn run(
        &self,
        settings: Settings,
        progress: &dyn Progress,
        watch: impl FnMut(&RunState),
    ) -> Result<Finished> {
        self.run_with(settings, |_| (), progress, watch)
    }

    /// Runs the program until it has written the frames that `settings` ask for, and then ends it.
    pub(crate) fn run_for_frames(
        &self,
        settings: Settings,
        redirect: impl FnOnce(&mut Command),
        progress: &dyn Progress,
    ) -> Result<Finished> {
        let frames = settings.tracing.as_ref().and_then(|tracing| tracing.frames).unwrap_or(DEFAULT_FRAMES);
        let mut run = LiveRun::prepare(self, settings, progress)?;
        run.launch(redirect)?;
        run.record(OpenWindow::default(), Some(frames))?;
        Ok(run.finish(true))
    }

    /// Runs the program again, to its end unless `exit_after`. Its output is dropped, and its messages go to `log`.
    pub(crate) fn run_again(
        &self,
        settings: Settings,
        exit_after: bool,
        log: File,
        progress: &dyn Progress,
    ) -> Result<Finished> {
        let redirect = |command: &mut Command| {
            command.stdout(Stdio::null());
            // At a terminal it may ask a question, such as whether to replace what its first run wrote.
            if !std::io::stdin().is_terminal() {
                command.stderr(log);
            }
        };
        if exit_after {
            return self.run_for_frames(settings, redirect, progress).inspect(|_| signals::forget_ctrl_c());
        }
        self.run_with(settings, redirect, progress, |_| ())
    }

    fn run_with(
        &self,
        settings: Settings,
        redirect: impl FnOnce(&mut Command),
        progress: &dyn Progress,
        watch: impl FnMut(&RunState),
    ) -> Result<Finished> {
        let mut running = Running::prepare(self, settings, progress)?;
        running.launch(Box::new(redirect))?;
        running.wait(watch);
        signals::forget_ctrl_c();
        Ok(running.conclude())
    }
}

/// Gives each run the same input, as far as that can be had again.
fn rewind_input() {
    if let Some(start) = *INPUT_START {
        terminal::set_input_position(start);
    }
}

fn explain_spawn_error(program: &Path, error: &std::io::Error) -> anyhow::Error {
    // The system also says "not found" of a program whose dynamic linker is missing, as a 32-bit one's may be.
    let obstacle = which::which(program).ok().and_then(|path| obstacles::of_executable(&path));
    match (obstacle, error.kind()) {
        (Some(obstacle), _) => {
            anyhow!("{}: the program cannot be run: {error}. Also, {obstacle}", program.display())
        }
        (None, ErrorKind::NotFound) => {
            anyhow!("{}: the program was not found; check its name, or give its path", program.display())
        }
        _ => anyhow!("{}: the program cannot be run: {error}; check that it is executable", program.display()),
    }
}

impl Finished {
    /// Fails, with the cause, if the layer could not see the program's work.
    pub fn expect_layer(&self) -> Result<()> {
        if self.layer_loaded && !self.causes.are_certain {
            return Ok(());
        }
        Err(NoWork { layer_loaded: self.layer_loaded, causes: self.causes.clone() }.into())
    }
}
