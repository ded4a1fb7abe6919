//! What `shaderprof record` costs, against the floor: a program that times its own dispatches.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench overhead
//!
//! Add `-- times` or `-- growth` for just the cost of a dispatch, or just the long runs.
//!
//! It runs on the first of the suite's drivers, with no validation. Every process is pinned, as the
//! figures swing threefold otherwise, and so the layer's own thread shares the program's core.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

mod workload;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use shaderprof_suite::measuring::{
    Benchmark, WORKLOAD_VARIABLE, allowed_cores, is_given, last_peak_bytes, pin_to, quartiles,
};
use shaderprof_suite::{Running, shaderprof_binary};
use tempfile::TempDir;

use crate::workload::{Cost, DISPATCHES_PER_SUBMIT, Workload};

const SUBMITS: u32 = 200;
const REPEATS: usize = 11;
const MIB: f64 = (1 << 20) as f64;

fn main() {
    let Some(Benchmark { driver, folder }) = Benchmark::start(|workload: Workload| workload.run()) else { return };
    let bench = Bench { driver, folder };
    let cores = allowed_cores();
    println!("Driver: {}", bench.driver.display());
    if !is_given("growth") {
        println!("{SUBMITS} submits of {DISPATCHES_PER_SUBMIT} dispatches by each thread.");
        println!("Medians of {REPEATS} interleaved runs. A ratio is shaderprof over the floor, with its quartiles.");
        for (threads, pinned) in [(1, 1), (2, 1), (2, 2)] {
            if let Some(cores) = cores.rchunks_exact(pinned).next() {
                pin_to(cores);
                println!("\n{threads} recording thread(s) on {pinned} core(s)");
                bench.print_times(threads);
            }
        }
    }
    if !is_given("times") {
        pin_to(&cores[cores.len() - 1..]);
        bench.print_growth();
    }
}

struct Bench {
    driver: PathBuf,
    folder: TempDir,
}

/// What a long recording took.
struct LongRun {
    trace_bytes: u64,
    program_bytes: u64,
    launcher_bytes: u64,
    recording_seconds: f64,
    report_seconds: f64,
}

impl Bench {
    fn trace(&self) -> PathBuf {
        self.folder.path().join("trace.pftrace")
    }

    fn command(&self, workload: Workload, recorded: bool) -> Command {
        let program = env::current_exe().unwrap();
        let mut command = Command::new(if recorded { shaderprof_binary() } else { program.clone() });
        if recorded {
            command.args(["record", "-o"]).arg(self.trace()).arg("--").arg(program);
        }
        command
            .env(WORKLOAD_VARIABLE, serde_json::to_string(&workload).unwrap())
            .env("VK_DRIVER_FILES", &self.driver)
            .env("VK_ICD_FILENAMES", &self.driver)
            .env_remove("VK_INSTANCE_LAYERS");
        command
    }

    fn cost(&self, workload: Workload, recorded: bool) -> Cost {
        // The suite's `Running` polls, which would take time on the pinned core.
        let ended = self.command(workload, recorded).output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        if recorded {
            self.assert_all_timed(workload);
        }
        serde_json::from_slice(&ended.stdout).unwrap()
    }

    /// A layer that dropped work would look fast.
    fn assert_all_timed(&self, workload: Workload) {
        let report = Running::start(self.report()).finish().succeeded().json();
        let warm_up = workload.threads * DISPATCHES_PER_SUBMIT;
        assert!(report["dispatches"] == workload.dispatches() + warm_up && report["untimed"] == 0, "{report}");
    }

    fn report(&self) -> Command {
        let mut command = Command::new(shaderprof_binary());
        command.arg("report").arg(self.trace()).arg("--json");
        command
    }

    fn print_times(&self, threads: u32) {
        let plain = Workload { threads, submits: SUBMITS, own_timestamps: false };
        let floor = Workload { own_timestamps: true, ..plain };
        let repeat = |_| [self.cost(plain, false), self.cost(floor, false), self.cost(plain, true)];
        let runs: Vec<[Cost; 3]> = (0..REPEATS).map(repeat).collect();

        println!(
            "| {:<32} | {:>7} | {:>7} | {:>10} | {:<20} |",
            "ns a dispatch", "Alone", "Floor", "shaderprof", "Ratio"
        );
        println!("|{:-<34}|{:-<9}|{:-<9}|{:-<12}|{:-<22}|", "", "", "", "", "");
        let row = |name: &str, field: fn(&Cost) -> f64| {
            let [alone, floor, ours] = [0, 1, 2].map(|mode| quartiles(runs.iter().map(|run| field(&run[mode])))[1]);
            let [low, ratio, high] = quartiles(runs.iter().map(|[_, floor, ours]| field(ours) / field(floor)));
            println!(
                "| {name:<32} | {alone:>7.0} | {floor:>7.0} | {ours:>10.0} | {ratio:.2}x ({low:.2} to {high:.2}) |"
            );
        };
        row("Application thread's CPU", |cost| cost.thread);
        row("  of which recording", |cost| cost.recording);
        row("Whole process's CPU", |cost| cost.process);
        row("Wall", |cost| cost.wall);
    }

    fn long_run(&self, dispatches: u32) -> LongRun {
        let workload = Workload { threads: 1, submits: dispatches / DISPATCHES_PER_SUBMIT, own_timestamps: false };
        let mut launcher = self.command(workload, true).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let launcher_bytes = last_peak_bytes(launcher.id());
        let cost: Cost = serde_json::from_reader(launcher.stdout.take().unwrap()).unwrap();
        assert!(launcher.wait().unwrap().success());
        self.assert_all_timed(workload);

        let report_seconds = |_| {
            let start = Instant::now();
            assert!(self.report().output().unwrap().status.success());
            start.elapsed().as_secs_f64()
        };
        LongRun {
            trace_bytes: fs::metadata(self.trace()).unwrap().len(),
            program_bytes: cost.peak_bytes,
            launcher_bytes,
            recording_seconds: cost.wall * f64::from(dispatches) / 1e9,
            report_seconds: quartiles((0..3).map(report_seconds))[1],
        }
    }

    fn print_growth(&self) {
        let [short, long] = [100_000, 1_000_000].map(|dispatches| self.long_run(dispatches));
        let growth = |field: fn(&LongRun) -> u64| (field(&long) as f64 - field(&short) as f64) / MIB;
        let (program, launcher) = (growth(|run| run.program_bytes), growth(|run| run.launcher_bytes));
        let LongRun { trace_bytes, recording_seconds, report_seconds, .. } = long;
        println!("\n1,000,000 dispatches by one thread on one core");
        println!("Trace: {:.1} bytes a dispatch", trace_bytes as f64 / 1e6);
        println!(
            "Peak memory over that of 100,000: {:.1} MiB (program {program:.1}, launcher {launcher:.1})",
            program + launcher
        );
        println!(
            "report: {report_seconds:.2} s, {:.2}x the {recording_seconds:.2} s of recording",
            report_seconds / recording_seconds
        );
    }
}
