//! A check's handle on its program: runs it, and `shaderprof`, on one driver.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;

use crate::case::{CASE_VARIABLE, IDENTIFY_DRIVER, test_name};
use crate::layers::Layers;
use crate::{Driver, DriverKind, Outcome, Quirk, Recording, Running, config};

/// A test program on one driver. Commands run in a folder of their own, so file names can be bare.
#[derive(Clone)]
pub struct Program {
    /// What the program passed to [`output`](crate::output) when it ran alone.
    pub output: Vec<u8>,
    pub driver: Driver,
    test_name: String,
    folder: PathBuf,
    layers: Layers,
    variables: Vec<(String, OsString)>,
}

impl Program {
    pub(crate) fn new(folder: &Path, driver: &Driver, layers: &Layers) -> Self {
        Self {
            output: Vec::new(),
            driver: driver.clone(),
            test_name: test_name(),
            folder: folder.to_owned(),
            layers: layers.clone(),
            variables: layers.install(folder),
        }
    }

    /// The same program and folder on another driver.
    pub fn on(&self, driver: &Driver) -> Self {
        Self { driver: driver.clone(), ..self.clone() }
    }

    /// What the driver is. A child process asks it, once for all the tests of a binary.
    pub fn driver_kind(&self) -> DriverKind {
        static KINDS: Mutex<BTreeMap<PathBuf, DriverKind>> = Mutex::new(BTreeMap::new());
        *KINDS.lock().entry(self.driver.manifest.clone()).or_insert_with(|| {
            let asking = self.with_variable(CASE_VARIABLE, IDENTIFY_DRIVER).with_variable("VK_INSTANCE_LAYERS", "");
            serde_json::from_slice(&self.run(asking.command()).succeeded().output).unwrap()
        })
    }

    /// The same program on a device whose clocks [count work](crate::counting_clock) in place of time.
    /// Only lavapipe can have such clocks, so any other driver keeps its own: see [`Self::has_counting_clock`].
    pub fn with_counting_clock(&self) -> Self {
        let mut changed = self.clone();
        if self.driver_kind().is_lavapipe() {
            changed.layers.quirks.push(Quirk::CountingClock);
            changed.variables.extend(changed.layers.install(&self.folder));
        }
        changed
    }

    pub fn has_counting_clock(&self) -> bool {
        self.layers.has_counting_clock()
    }

    /// The same program with a variable set, which is how a check makes it act differently.
    pub fn with_variable(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut changed = self.clone();
        changed.variables.push((name.to_owned(), value.into()));
        changed
    }

    /// Where commands find the file `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The words that start the program.
    pub fn command_line(&self) -> Vec<OsString> {
        let arguments = [&self.test_name, "--exact", "--nocapture", "--include-ignored"];
        let mut words = vec![env::current_exe().unwrap().into()];
        words.extend(arguments.map(OsString::from));
        words
    }

    /// A command for any executable, in the case's folder and with its driver and layers.
    pub fn tool(&self, executable: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(executable);
        command
            .current_dir(&self.folder)
            .env("VK_DRIVER_FILES", &self.driver.manifest)
            .env("VK_ICD_FILENAMES", &self.driver.manifest)
            .env("XDG_CACHE_HOME", config::cache_folder())
            .envs(self.variables.iter().cloned());
        command
    }

    /// The command that runs the program alone.
    pub fn command(&self) -> Command {
        let words = self.command_line();
        let mut command = self.tool(&words[0]);
        command.args(&words[1..]);
        command
    }

    /// The command `shaderprof ARGUMENTS -- PROGRAM`.
    pub fn command_under(&self, arguments: &[&str]) -> Command {
        let mut command = self.tool(config::shaderprof_binary());
        command.args(arguments).arg("--").args(self.command_line());
        command
    }

    /// Runs `command` to its end. A hang or a validation message fails the test.
    pub fn run(&self, command: Command) -> Outcome {
        Running::start(command).finish()
    }

    /// Runs `shaderprof ARGUMENTS`.
    pub fn shaderprof(&self, arguments: &[&str]) -> Outcome {
        let mut command = self.tool(config::shaderprof_binary());
        command.args(arguments);
        self.run(command)
    }

    /// Runs `shaderprof ARGUMENTS -- PROGRAM`, and checks that the program's output is unchanged.
    #[track_caller]
    pub fn under(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.run(self.command_under(arguments));
        self.assert_same_output(&outcome);
        outcome
    }

    /// Fails the test unless the program gave the output that it gives alone.
    #[track_caller]
    pub fn assert_same_output(&self, outcome: &Outcome) {
        assert!(
            outcome.output == self.output,
            "the output ({} bytes) differs from the output alone ({} bytes): {outcome}",
            outcome.output.len(),
            self.output.len(),
        );
    }

    /// Records the program with `flags`, and checks that this succeeds and the trace is complete.
    #[track_caller]
    pub fn record(&self, flags: &[&str]) -> Recording {
        let arguments = [&["record", "-o", Recording::FILE], flags].concat();
        let recording = Recording::read(self, self.under(&arguments).succeeded());
        assert!(recording.report.complete, "{}", recording.outcome);
        recording
    }
}
