//! A case: one program and its check, run on every driver.

use std::cell::Cell;
use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process;
use std::thread;

use shaderprof_quirks::Quirk;
use tempfile::TempDir;

use crate::layers::{self, Layers, VALIDATION};
use crate::{DriverKind, Gpu, LAVAPIPE, Program, SOFTWARE, Setup, config, drivers, glsl};

/// Set in the child: the index of the test function's case that is to run its program, or [`IDENTIFY_DRIVER`].
pub(crate) const CASE_VARIABLE: &str = "SHADERPROF_TEST_CASE";
/// Asks the child to output its [`DriverKind`] and run no program.
pub(crate) const IDENTIFY_DRIVER: &str = "identify";
/// Set in the child: the file that [`output`] appends to.
pub(crate) const OUTPUT_VARIABLE: &str = "SHADERPROF_TEST_OUTPUT";
/// How a program says that the driver lacks something.
const UNSUPPORTED_STATUS: i32 = 77;

thread_local! {
    static CASES_SEEN: Cell<u32> = const { Cell::new(0) };
}

/// How a program is to be run.
pub struct Case {
    setup: Setup,
    layers: Layers,
    validation_release: u32,
    every_driver: bool,
    required: &'static [DriverKind],
}

impl Case {
    /// A case that must run on all three software drivers, and is tried on any other.
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            layers: Layers { wraps_handles: true, tolerated: Vec::new(), quirks: Vec::new() },
            validation_release: 0,
            every_driver: true,
            required: SOFTWARE,
        }
    }

    /// Names the drivers that have what the case needs. The others are still tried, and may refuse the case.
    pub fn must_run_on(mut self, drivers: &'static [DriverKind]) -> Self {
        self.required = drivers;
        self
    }

    /// Makes the device's clocks [count work](crate::counting_clock) in place of time, which only lavapipe allows.
    pub fn with_counting_clock(self) -> Self {
        self.quirk(Quirk::CountingClock).must_run_on(LAVAPIPE)
    }

    /// Alters the device, for the program and for every `shaderprof` command.
    pub fn quirk(mut self, quirk: Quirk) -> Self {
        self.layers.quirks.push(quirk);
        self
    }

    /// Stops at the first driver that can run the case, where the driver makes no difference.
    pub fn on_one_driver(mut self) -> Self {
        self.every_driver = false;
        self
    }

    /// Skips the case under a validation layer older than 1.x.`release`.
    pub fn needs_validation(mut self, release: u32) -> Self {
        self.validation_release = release;
        self
    }

    /// Lets the driver's own handles through validation, which otherwise never repeats one.
    pub fn with_driver_handles(mut self) -> Self {
        self.layers.wraps_handles = false;
        self
    }

    /// Silences one validation message, which the program itself causes on purpose.
    pub fn tolerating(mut self, message_id: &'static str) -> Self {
        self.layers.tolerated.push(message_id);
        self
    }

    /// On each driver, runs `program` alone in a child process and then calls `check`.
    ///
    /// The child runs the test function from its start, so what comes before this call should
    /// have no side effects. One function may run several cases, always in the same order.
    pub fn run(self, program: impl FnOnce(&Gpu), check: impl Fn(&Program)) {
        let with_gpu = |setup: &Setup| {
            let gpu = Gpu::new(setup);
            layers::assert_validation_loaded();
            program(&gpu);
        };
        self.run_without_gpu(with_gpu, check);
    }

    /// Like [`run`](Self::run), for a program that makes its own instances, or none.
    pub fn run_without_gpu(self, program: impl FnOnce(&Setup), check: impl Fn(&Program)) {
        let index = CASES_SEEN.replace(CASES_SEEN.get() + 1).to_string();
        match env::var(CASE_VARIABLE) {
            Ok(wanted) if wanted == index => {
                program(&self.setup);
                process::exit(0);
            }
            Ok(wanted) if wanted == IDENTIFY_DRIVER => {
                let kind = DriverKind::of(&Gpu::new(&Setup::vulkan(1, 0)).properties());
                output(&serde_json::to_vec(&kind).unwrap());
                process::exit(0);
            }
            Ok(_) => {}
            Err(_) => self.check_drivers(&index, check),
        }
    }

    fn check_drivers(&self, index: &str, check: impl Fn(&Program)) {
        let Some(validation) = VALIDATION.as_ref() else {
            return skip("the validation layer is missing (package vulkan-validationlayers)");
        };
        if validation.release < self.validation_release {
            let release = self.validation_release;
            return skip(&format!("the validation layer is older than {release}"));
        }
        if which::which(glsl::COMPILER).is_err() {
            return skip("glslangValidator is missing (package glslang-tools)");
        }

        let (mut present, mut refusals, mut failures, mut has_run) = (Vec::new(), Vec::new(), Vec::new(), false);
        for driver in drivers() {
            eprintln!("== case {index} on {}", driver.manifest.display());
            let mut folder = TempDir::new().unwrap();
            let program = Program::new(folder.path(), &driver, &self.layers).with_variable(CASE_VARIABLE, index);
            let kind = program.driver_kind();
            present.push(kind);
            if has_run && !self.every_driver {
                continue;
            }
            match panic::catch_unwind(AssertUnwindSafe(|| run_and_check(program, &check))) {
                Ok(Ok(())) => has_run = true,
                Ok(Err(reason)) => {
                    refusals.push(format!("on {kind}, {reason}"));
                    if self.required.contains(&kind) {
                        skip(&format!("the case must run on {kind}, but {reason}"));
                    }
                }
                Err(_) => {
                    folder.disable_cleanup(config::keep_failures());
                    failures.push(format!("the case failed on {kind}, in {}", folder.path().display()));
                }
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));

        // One driver is enough for a developer's machine, while CI must have them all.
        let missing = self.required.iter().filter(|kind| !present.contains(kind));
        let missing: Vec<String> = missing.map(DriverKind::to_string).collect();
        if config::skips_fail() && !missing.is_empty() {
            skip(&format!("the case must run on {}, which SHADERPROF_TEST_DRIVERS lacks", missing.join(" and ")));
        } else if present.is_empty() {
            skip("there is no driver (install mesa-vulkan-drivers, or set SHADERPROF_TEST_DRIVERS)");
        } else if !has_run {
            skip(&format!("no driver can run the case: {}", refusals.join("; ")));
        }
    }
}

/// Runs the program alone, and then the check. An error says what the driver lacks.
fn run_and_check(mut program: Program, check: impl Fn(&Program)) -> Result<(), String> {
    if program.has_counting_clock() && !program.driver_kind().is_lavapipe() {
        return Err("the driver cannot be given a counting clock".to_owned());
    }
    let alone = program.run(program.command());
    if alone.status.code() == Some(UNSUPPORTED_STATUS) {
        return Err(alone.stderr.lines().last().unwrap_or_default().to_owned());
    }

    program.output = alone.succeeded().output;
    assert!(!program.output.is_empty(), "the program gave no output");
    check(&program);
    Ok(())
}

pub(crate) fn test_name() -> String {
    let thread = thread::current();
    let name = thread.name().expect("a case runs on its test's thread");
    name.to_owned()
}

/// In a program: adds to the bytes that must be the same with and without the profiler.
pub fn output(bytes: &[u8]) {
    let path = env::var_os(OUTPUT_VARIABLE).expect("only a program has output");
    let file = File::options().create(true).append(true).open(path);
    file.unwrap().write_all(bytes).unwrap();
}

/// In a program: ends it because this driver lacks `what`. If the case [must run on](Case::must_run_on) the driver,
/// that counts as a [`skip`].
pub fn unsupported(what: &str) -> ! {
    eprintln!("the driver lacks {what}");
    process::exit(UNSUPPORTED_STATUS)
}

/// In a check: says that something went unchecked. Under CI that is a failure.
pub fn skip(reason: &str) {
    let message = format!("SKIPPED {}: {reason}", test_name());
    assert!(!config::skips_fail(), "{message}");

    // The test runner hides what `eprintln!` prints in a test that passes.
    io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
}
