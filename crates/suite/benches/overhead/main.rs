//! What `shaderprof record` costs, against two floors: a program that writes its own timestamps, and one that
//! also reads them.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench overhead
//!
//! Add `-- times` or `-- growth` for just the cost of a dispatch, or just memory and the trace's size. With
//! `brief`, the times are only of the short run on one thread.
//!
//! It runs on the first of the suite's drivers, with no validation. Every process is pinned, as the
//! figures swing threefold otherwise, and so the layer's own thread shares the program's core.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

mod workload;

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde::de::DeserializeOwned;
use shaderprof_suite::Running;
use shaderprof_suite::measuring::{Benchmark, allowed_cores, is_given, last_peak_bytes, pin_to, quartiles};

use crate::workload::{Cost, DISPATCHES_PER_SUBMIT, Order, OwnTimestamps, Workload};

/// Threads, cores and submits. A short run shows the objects that the layer creates in its first submits.
const RUNS: [(u32, usize, u32); 4] = [(1, 1, 2000), (1, 1, 200), (2, 1, 200), (2, 2, 200)];
const REPEATS: usize = 21;
const KEPT_BUFFERS: u32 = 100_000;
const TRACE: &str = "trace.pftrace";
const MIB: f64 = (1 << 20) as f64;

fn main() {
    let Some(bench) = Benchmark::start(Order::run).map(Bench) else { return };
    let cores = allowed_cores();
    println!("Driver: {}", bench.0.driver.display());
    if !is_given("growth") {
        println!("A submit has {DISPATCHES_PER_SUBMIT} dispatches.");
        println!("Medians of {REPEATS} interleaved runs. A ratio is shaderprof over a floor, with its quartiles.");
        for &(threads, pinned, submits) in if is_given("brief") { &RUNS[1..2] } else { &RUNS[..] } {
            if let Some(cores) = cores.rchunks_exact(pinned).next() {
                pin_to(cores);
                println!("\n{threads} recording thread(s) on {pinned} core(s), {submits} submits each");
                bench.print_times(threads, submits);
            }
        }
    }
    if !is_given("times") {
        pin_to(&cores[cores.len() - 1..]);
        bench.print_growth();
        bench.print_command_buffer_memory();
    }
}

struct Bench(Benchmark);

/// What a long recording took.
struct LongRun {
    trace_bytes: u64,
    program_bytes: u64,
    launcher_bytes: u64,
    recording_seconds: f64,
    report_seconds: f64,
}

impl Bench {
    fn command(&self, order: Order, recorded: bool) -> Command {
        self.0.program(order, if recorded { &["record", "-o", TRACE] } else { &[] })
    }

    fn measure<T: DeserializeOwned>(&self, order: Order, recorded: bool) -> T {
        // The suite's `Running` polls, which would take time on the pinned core.
        let ended = self.command(order, recorded).output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        if recorded {
            self.assert_all_timed(order);
        }
        serde_json::from_slice(&ended.stdout).unwrap()
    }

    /// A layer that dropped work would look fast.
    fn assert_all_timed(&self, order: Order) {
        let report = Running::start(self.report()).finish().succeeded().json();
        let dispatches = match order {
            Order::Cycle(workload) => workload.dispatches() + workload.threads * DISPATCHES_PER_SUBMIT,
            Order::KeepCommandBuffers(count, _) => count,
        };
        assert!(report["dispatches"] == dispatches && report["untimed"] == 0, "{report}");
    }

    fn report(&self) -> Command {
        self.0.shaderprof(&["report", TRACE, "--json"])
    }

    fn print_times(&self, threads: u32, submits: u32) {
        let cost = |own_timestamps, recorded| -> Cost {
            self.measure(Order::Cycle(Workload { threads, submits, own_timestamps }), recorded)
        };
        let repeat = |_| {
            [
                cost(OwnTimestamps::None, false),
                cost(OwnTimestamps::Written, false),
                cost(OwnTimestamps::WrittenAndRead, false),
                cost(OwnTimestamps::None, true),
            ]
        };
        let runs: Vec<[Cost; 4]> = (0..REPEATS).map(repeat).collect();

        println!(
            "| ns a dispatch | Alone | Writes | Writes and reads | shaderprof | Over writing | Over reading too |"
        );
        println!("|---|---|---|---|---|---|---|");
        let row = |name: &str, field: fn(&Cost) -> f64| {
            let [alone, writes, reads, ours] =
                [0, 1, 2, 3].map(|mode| quartiles(runs.iter().map(|run| field(&run[mode])))[1]);
            let [over_writing, over_reading] = [1, 2].map(|floor| {
                let [low, ratio, high] = quartiles(runs.iter().map(|run| field(&run[3]) / field(&run[floor])));
                format!("{ratio:.2}x ({low:.2} to {high:.2})")
            });
            println!(
                "| {name} | {alone:.0} | {writes:.0} | {reads:.0} | {ours:.0} | {over_writing} | {over_reading} |"
            );
        };
        row("Application thread's CPU", |cost| cost.thread);
        row("  of which recording", |cost| cost.recording);
        row("Whole process's CPU", |cost| cost.process);
        row("Wall", |cost| cost.wall);
    }

    fn long_run(&self, dispatches: u32) -> LongRun {
        let submits = dispatches / DISPATCHES_PER_SUBMIT;
        let order = Order::Cycle(Workload { threads: 1, submits, own_timestamps: OwnTimestamps::None });
        let mut launcher = self.command(order, true).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let launcher_bytes = last_peak_bytes(launcher.id());
        let cost: Cost = serde_json::from_reader(launcher.stdout.take().unwrap()).unwrap();
        assert!(launcher.wait().unwrap().success());
        self.assert_all_timed(order);

        let report_seconds = |_| {
            let start = Instant::now();
            assert!(self.report().output().unwrap().status.success());
            start.elapsed().as_secs_f64()
        };
        LongRun {
            trace_bytes: fs::metadata(self.0.folder.path().join(TRACE)).unwrap().len(),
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

    fn print_command_buffer_memory(&self) {
        let each = |own_timestamps, recorded| {
            let peak = |count| self.measure::<f64>(Order::KeepCommandBuffers(count, own_timestamps), recorded);
            (peak(2 * KEPT_BUFFERS) - peak(KEPT_BUFFERS)) / f64::from(KEPT_BUFFERS)
        };
        let (alone, floor) = (each(OwnTimestamps::None, false), each(OwnTimestamps::Written, false));
        let ours = each(OwnTimestamps::None, true);
        println!("\nPeak bytes for each of a further {KEPT_BUFFERS} live command buffers of one dispatch");
        println!(
            "Alone: {alone:.0}. Its own timestamps add {:.0}. shaderprof adds {:.0}.",
            floor - alone,
            ours - alone
        );
    }
}
