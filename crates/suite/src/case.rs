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

use crate::config::{self, Driver};
use crate::layers::{self, Layers, VALIDATION, Validation};
use crate::{Gpu, Program, Setup, glsl};

/// Set in the child: which of the test function's cases is to run its program.
const CASE_VARIABLE: &str = "SHADERPROF_TEST_CASE";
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
}

impl Case {
    /// A case for the drivers that support `setup`.
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            layers: Layers { wraps_handles: true, tolerated: Vec::new(), quirks: Vec::new() },
            validation_release: 0,
            every_driver: true,
        }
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

        let mut refusal = "no driver was found (package mesa-vulkan-drivers)".to_owned();
        let mut ran = false;
        let mut failed = Vec::new();
        for driver in config::drivers() {
            eprintln!("== case {index} on {}", driver.manifest.display());
            let mut folder = TempDir::new().unwrap();
            let attempt = || self.check_driver(index, &driver, validation, &folder, &check);
            match panic::catch_unwind(AssertUnwindSafe(attempt)) {
                Ok(Ok(())) => ran = true,
                Ok(Err(reason)) => refusal = reason,
                Err(_) => {
                    folder.disable_cleanup(config::keep_failures());
                    failed.push((driver.manifest, folder.path().to_owned()));
                }
            }
            if ran && !self.every_driver {
                break;
            }
        }
        assert!(failed.is_empty(), "failed (driver, folder): {failed:?}");
        if !ran {
            skip(&refusal);
        }
    }

    /// An error says why the driver cannot run the program.
    fn check_driver(
        &self,
        index: &str,
        driver: &Driver,
        validation: &Validation,
        folder: &TempDir,
        check: impl Fn(&Program),
    ) -> Result<(), String> {
        let mut variables = self.layers.install(validation, folder.path());
        variables.push((CASE_VARIABLE.to_owned(), index.into()));
        let mut program = Program::new(test_name(), folder.path(), driver, variables);
        let alone = program.run(program.command());
        if alone.status.code() == Some(UNSUPPORTED_STATUS) {
            return Err(alone.stderr.lines().last().unwrap_or_default().to_owned());
        }
        program.output = alone.succeeded().output;
        assert!(!program.output.is_empty(), "the program gave no output");
        check(&program);
        Ok(())
    }
}

fn test_name() -> String {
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

/// In a program: ends it because this driver lacks `what`. Other drivers still run the case.
pub fn unsupported(what: &str) -> ! {
    eprintln!("the driver lacks {what}");
    process::exit(UNSUPPORTED_STATUS)
}

/// In a check: says that something went unchecked. Under CI that is a failure.
pub fn skip(reason: &str) {
    let message = format!("SKIPPED {}: {reason}\n", test_name());
    assert!(!config::skips_fail(), "{message}");
    // The test runner hides what `eprintln!` prints in a test that passes.
    io::stderr().write_all(message.as_bytes()).unwrap();
}
