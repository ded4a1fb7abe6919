//! Runs the user's program under the layer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use rustix::fs::SeekFrom;
use rustix::process::{Pid, Signal, kill_process};
use shaderprof_launch::{Event, Settings, Status, Task};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag::register_conditional_default;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::layer::Layer;
use crate::terminal::word_for_shell;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

const NEVER_LOADED: &str = "the layer never loaded. Likely causes:
  - the program ended before it used Vulkan, or uses another API; many have a flag that selects Vulkan
  - there is no Vulkan driver; `shaderprof doctor` shows what is missing
  - a script, sandbox or setuid program dropped the VK_* variables; `shaderprof env` prints them
  - the program opens the driver itself, without the Vulkan loader, or is a 32-bit program";

#[derive(Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "APP")]
    command: Vec<OsString>,
}

pub struct Finished {
    /// 128 plus the signal if it was killed.
    status: u8,
    pub events: Vec<Event>,
    /// Those of each capture of a [`Task::CaptureEach`].
    pub parts: Vec<Vec<Event>>,
    pub recording_stopped: bool,
    /// Another process sent us a signal, which we passed on.
    pub was_told_to_stop: bool,
}

/// While no program runs, a signal ends us as it would without our handlers.
static IS_IDLE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let is_idle = Arc::new(AtomicBool::new(true));
    SIGNALS.iter().for_each(|&signal| drop(register_conditional_default(signal, is_idle.clone())));
    is_idle
});
static SIGNALS: LazyLock<Vec<i32>> = LazyLock::new(|| not_ignored([SIGINT, SIGTERM, SIGHUP, SIGQUIT]).collect());
/// Where standard input was before the first run, if it is a file.
static INPUT_START: LazyLock<Option<u64>> = LazyLock::new(|| rustix::fs::tell(std::io::stdin()).ok());

impl Program {
    /// As it would be typed in a shell.
    pub fn typed(&self) -> String {
        self.command.iter().map(|word| word_for_shell(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
    }

    /// `watch` is called now and then while the program runs.
    pub fn run(&self, settings: Settings, watch: impl FnMut(&Status)) -> Result<Finished> {
        LazyLock::force(&INPUT_START);
        self.run_with(settings, None, watch)
    }

    /// With the same input, as far as that can be had again. Its output is dropped, and its messages go to `log`.
    pub fn run_again(&self, settings: Settings, log: File) -> Result<Finished> {
        INPUT_START.map(|start| rustix::fs::seek(std::io::stdin(), SeekFrom::Start(start)));
        self.run_with(settings, Some(log), |_| ())
    }

    fn run_with(&self, settings: Settings, log: Option<File>, mut watch: impl FnMut(&Status)) -> Result<Finished> {
        let parts = if let Some(Task::CaptureEach { captures, .. }) = &settings.task { captures.len() } else { 0 };
        let scratch = tempfile::Builder::new()
            .prefix("shaderprof")
            .tempdir()
            .context("no temporary folder could be made; check TMPDIR")?;
        let folder = std::path::absolute(scratch.path())?;
        let status = Status::create(folder.clone())?;
        // A service's home may be missing or read-only.
        let layer = Layer::cached().or_else(|error| Layer::unpack(&folder).map_err(|_| error))?;

        let (program, arguments) = self.command.split_first().context("no program was given")?;
        let mut command = Command::new(program);
        command.args(arguments).envs(layer.variables());
        for (name, value) in (Settings { status: Some(folder), ..settings }).variables() {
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
        let (mut signals, mut was_told_to_stop) = (SignalsInfo::<WithOrigin>::new(&*SIGNALS)?, false);
        IS_IDLE.store(false, Relaxed);
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("{}: the program was not found; check its name, or give its path", program.display())
            }
            _ => anyhow!("{}: the program cannot be run: {error}; check that it is executable", program.display()),
        })?;

        let pid = Pid::from_child(&child);
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait()));
        let exit = loop {
            match ended.recv_timeout(WATCH_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => watch(&status),
                other => break other??,
            }
            // The terminal sends Ctrl-C to the program too. What a process sent to us alone is passed on.
            for signal in signals.pending().filter(|signal| signal.process.is_some()) {
                was_told_to_stop = true;
                Signal::from_named_raw(signal.signal).and_then(|signal| kill_process(pid, signal).ok());
            }
        };
        IS_IDLE.store(true, Relaxed);
        Ok(Finished {
            status: exit.code().or(exit.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            events: status.events(),
            parts: (0..parts).map(|part| status.part(part).events()).collect(),
            recording_stopped: status.recording_stopped(),
            was_told_to_stop,
        })
    }
}

/// A handler of ours would undo what `nohup` or a shell has arranged for the program.
fn not_ignored(signals: [i32; 4]) -> impl Iterator<Item = i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signals.into_iter().filter(move |signal| mask.unwrap_or(0) >> (signal - 1) & 1 == 0)
}

impl Finished {
    pub fn expect_layer(&self) -> Result<()> {
        if self.events.contains(&Event::Loaded) || self.recording_stopped { Ok(()) } else { Err(anyhow!(NEVER_LOADED)) }
    }

    /// The program's status, or 1 if it succeeded and we did not.
    pub fn exit_code(&self, ours: Result<()>) -> ExitCode {
        let failed = ours.map_err(|error| crate::terminal::say(format!("error: {error:#}"))).is_err();
        ExitCode::from(if self.status == 0 { u8::from(failed || self.recording_stopped) } else { self.status })
    }
}
