//! What benchmarks share: their start, pinning, peaks of memory and quartiles.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, mem, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;
use shaderprof_base::statistics;
use tempfile::TempDir;

use crate::{Quirk, drivers, layers, shaderprof_binary};

/// Holds a workload, as JSON, when a benchmark's binary is to be the measured program.
pub const WORKLOAD_VARIABLE: &str = "SHADERPROF_BENCH_WORKLOAD";

/// Whether the benchmark's command line has this word.
pub fn is_given(word: &str) -> bool {
    env::args().any(|argument| argument == word)
}

/// The words of the benchmark's command line that are not flags.
pub fn operands() -> Vec<String> {
    env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect()
}

/// Whether Cargo wants measurements. `cargo test --all-targets` also runs each benchmark, and wants none.
pub fn is_benchmarking() -> bool {
    is_given("--bench")
}

/// A benchmark whose binary is also the program that it measures. It runs on the first of the suite's drivers, with no
/// validation.
pub struct Benchmark {
    /// The driver's ICD manifest.
    pub driver: PathBuf,
    pub folder: TempDir,
}

impl Benchmark {
    /// Returns `None` if this process has nothing to measure. If that is because it is the measured program, this has
    /// called `run` on its workload and printed the result as JSON.
    pub fn start<Workload: DeserializeOwned, Cost: Serialize>(run: impl FnOnce(Workload) -> Cost) -> Option<Self> {
        if let Ok(workload) = env::var(WORKLOAD_VARIABLE) {
            serde_json::to_writer(io::stdout(), &run(serde_json::from_str(&workload).unwrap())).unwrap();
            io::Write::flush(&mut io::stdout()).unwrap();
            return None;
        }
        is_benchmarking().then(|| Self { driver: drivers().remove(0).manifest, folder: TempDir::new().unwrap() })
    }

    /// The command `shaderprof ARGUMENTS`, in the benchmark's folder.
    pub fn shaderprof(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(shaderprof_binary());
        command.args(arguments);
        command
    }

    /// The command that runs `workload` under `shaderprof ARGUMENTS --`, or alone if there are no arguments.
    pub fn program(&self, workload: impl Serialize, arguments: &[&str]) -> Command {
        let program = env::current_exe().unwrap();
        let mut command = self.command(&program);
        if !arguments.is_empty() {
            command = self.shaderprof(arguments);
            command.arg("--").arg(program);
        }
        command.env(WORKLOAD_VARIABLE, serde_json::to_string(&workload).unwrap());
        command
    }

    /// The variables that put the quirks layer under a program, with this one quirk.
    pub fn quirk(&self, quirk: Quirk) -> [(&'static str, OsString); 3] {
        [
            ("VK_LAYER_PATH", layers::write_quirks_manifest(self.folder.path(), &[quirk]).into()),
            ("VK_INSTANCE_LAYERS", shaderprof_quirks::LAYER_NAME.into()),
            (shaderprof_quirks::VARIABLE, quirk.name().into()),
        ]
    }

    /// A command for any executable, in the benchmark's folder and on its driver.
    pub fn command(&self, executable: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(executable);
        command
            .current_dir(&self.folder)
            .env("VK_DRIVER_FILES", &self.driver)
            .env("VK_ICD_FILENAMES", &self.driver)
            .env_remove("VK_INSTANCE_LAYERS");
        command
    }
}

/// The most memory that a living process has had resident.
pub fn peak_bytes(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

/// Watches a child until it ends, as a process's peak can be read only while it lives.
pub fn last_peak_bytes(pid: u32) -> u64 {
    let mut last = 0;
    while let Some(bytes) = peak_bytes(pid) {
        last = bytes;
        thread::sleep(Duration::from_millis(2));
    }
    last
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let sorted = statistics::sorted(values);
    [25, 50, 75].map(|percent| sorted[statistics::percentile_rank(sorted.len(), percent)])
}

/// The cores that this process may run on.
pub fn allowed_cores() -> Vec<usize> {
    // SAFETY: a `cpu_set_t` is a plain bit mask, so zeros are valid. The size is the set's own, and every index is
    // below `CPU_SETSIZE`.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|core| libc::CPU_ISSET(*core, &set)).collect()
    }
}

/// Pins this process, and so all that it starts.
pub fn pin_to(cores: &[usize]) {
    // SAFETY: a `cpu_set_t` is a plain bit mask, so zeros are valid. The size is the set's own, and `CPU_SET` checks
    // its index.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        for &core in cores {
            libc::CPU_SET(core, &mut set);
        }
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}
