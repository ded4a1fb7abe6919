//! Runs the user's program under the layer.

mod handover;
mod signals;
mod waiting;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use rustix::fs::SeekFrom;
use shaderprof_capture::FileKind;
use shaderprof_launch::{Event, Progress, Run, Settings};

use crate::cache;
use crate::layer::Layer;
use crate::obstacles::{self, Causes, Observer};
use crate::outputs::Outputs;
use crate::terminal::word_for_shell;
use handover::Handover;
use waiting::Waiter;

#[derive(Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "APP")]
    pub command: Vec<OsString>,
}

pub struct Finished {
    /// 128 plus the signal if it was killed.
    status: u8,
    loaded: bool,
    /// What kept the layer from seeing work, if it saw none.
    pub causes: Causes,
    /// The events of each capture.
    pub parts: Vec<Vec<Event>>,
    pub recording_stopped: bool,
    /// Another process sent us a signal, which we passed on.
    pub was_told_to_stop: bool,
}

/// Where standard input was before the first run, if it is a file.
static INPUT_START: LazyLock<Option<u64>> = LazyLock::new(|| rustix::fs::tell(std::io::stdin()).ok());

impl Program {
    /// As it would be typed in a shell.
    pub fn typed(&self) -> String {
        self.command.iter().map(|word| word_for_shell(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
    }

    /// The outputs of a run, which must not replace the program or a file that it is given.
    pub fn outputs(&self) -> Outputs {
        let executable = self.command.first().and_then(|program| which::which(program).ok());
        // An argument may be `--flag=FILE`. One that only happens to name the output of an earlier run,
        // as in `-o demo -- shaderprof demo`, is no input. A run that was killed early leaves an empty file.
        let parts = self.command.iter().skip(1).flat_map(|word| word.as_bytes().splitn(2, |&byte| byte == b'='));
        let is_input = |path: &&Path| match path.is_file().then(|| FileKind::of(path).ok()).flatten() {
            Some(FileKind::Trace | FileKind::Empty) | None => false,
            Some(FileKind::Capture) => path.extension().is_some(),
            Some(_) => true,
        };
        let given = parts.map(|part| Path::new(OsStr::from_bytes(part))).filter(is_input);
        Outputs::new()
            .sparing("the program", executable)
            .sparing("a file that the program is given", given)
            .sparing("the program's standard input", ["/dev/stdin"])
    }

    /// The executables that the command names, also behind a wrapper such as `env` or `sh -c`.
    fn executables(&self) -> Vec<PathBuf> {
        let parts = self.command.iter().flat_map(|word| word.as_bytes().split(u8::is_ascii_whitespace));
        let words = self.command.iter().map(OsString::as_os_str).chain(parts.map(OsStr::from_bytes));
        words.filter_map(|word| which::which(word).ok()?.canonicalize().ok()).collect()
    }

    /// `watch` is called now and then while the program runs.
    pub fn run(&self, settings: Settings, watch: impl FnMut(&Progress)) -> Result<Finished> {
        LazyLock::force(&INPUT_START);
        self.run_with(settings, None, watch)
    }

    /// With the same input, as far as that can be had again. Its output is dropped, and its messages go to `log`.
    pub fn run_again(&self, settings: Settings, log: File) -> Result<Finished> {
        INPUT_START.map(|start| rustix::fs::seek(std::io::stdin(), SeekFrom::Start(start)));
        self.run_with(settings, Some(log), |_| ())
    }

    fn run_with(&self, settings: Settings, log: Option<File>, mut watch: impl FnMut(&Progress)) -> Result<Finished> {
        let handover = Handover::prepare(&settings)?;
        let (layer, mut run) = cache::in_first_usable("the layer", |place| {
            let layer = Layer::unpack(place)?;
            let run = Run::start(&layer.folder.join("runs"), handover.routes(), settings.capture_paths().len())?;
            Ok((layer, run))
        })?;
        let settings = Settings { status: Some(run.path().to_owned()), ..settings };

        let (program, arguments) = self.command.split_first().context("no program was given")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(layer.variables(true));
        for (name, value) in settings.variables() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(log) = log {
            command.stdout(Stdio::null());
            // At a terminal it may ask a question, such as whether to replace what its first run wrote.
            if !std::io::stdin().is_terminal() {
                command.stderr(log);
            }
        }

        let mut observer = Observer::new(&layer);
        let mut waiter = Waiter::new(&mut run, &mut observer, &mut watch)?;
        let inherited = handover.inheritable_descriptors(settings.status.as_deref())?;
        let child = command.spawn().map_err(|error| explain_spawn_error(Path::new(program), &error))?;
        drop(inherited);
        let status = waiter.wait_for_program(child)?;
        let was_told_to_stop = waiter.wait_for_descendants(settings.tracing.is_some());

        let mut progress = std::mem::take(&mut run.progress);
        handover.collect(&mut progress);
        let causes = match progress.worked {
            true => Causes::default(),
            false => observer.causes(&self.executables(), progress.obstacles, progress.loaded),
        };
        let Progress { loaded, captures: parts, recording_stopped, .. } = progress;
        let loaded = loaded || observer.saw_layer();
        Ok(Finished { status, loaded, causes, parts, recording_stopped, was_told_to_stop })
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
        match self.loaded {
            false => bail!("the layer never loaded{}", self.causes),
            true if self.causes.are_certain => bail!("the layer loaded, but saw no GPU work{}", self.causes),
            true => Ok(()),
        }
    }

    /// The program's status, or 1 if it succeeded and we did not.
    pub fn exit_code(&self, ours: Result<()>) -> ExitCode {
        let failed = ours.map_err(|error| crate::terminal::say(format!("error: {error:#}"))).is_err();
        ExitCode::from(if self.status == 0 { u8::from(failed || self.recording_stopped) } else { self.status })
    }
}
