//! What `record --heatmap` costs: the slowdown of the mapped shader and of another, and memory.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench heatmap
//!
//! Add `-- times` or `-- growth` for just one of the two.
//!
//! It runs on the first of the suite's drivers, with no validation. Every process is pinned to one
//! core, so on a software driver subgroups run in turn and the time for each is its true length.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

mod workload;

use std::fs;
use std::process::{Command, Stdio};

use shaderprof_suite::measuring::{Benchmark, allowed_cores, is_given, last_peak_bytes, pin_to, quartiles};

use crate::workload::{Cost, SHADERS, Workload};

/// The shortest subgroup that the target for the slowdown covers.
const SUBGROUP_NS: f64 = 10_000.0;
const FRAMES: u32 = 12;
const REPEATS: usize = 11;
const MIB: f64 = (1 << 20) as f64;

const TRACE: &str = "trace.pftrace";
const PICTURE: &str = "map.png";

fn main() {
    let Some(bench) = Benchmark::start(|workload: Workload| workload.run()).map(Bench) else { return };
    pin_to(&[allowed_cores().pop().unwrap()]);
    println!("Driver: {}", bench.0.driver.display());
    if !is_given("growth") {
        bench.print_times();
    }
    if !is_given("times") {
        bench.print_growth();
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Alone,
    /// `record` with no probes.
    Timed,
    /// A heatmap of the selected shader, or of every one.
    Mapped(Option<&'static str>),
}

struct Bench(Benchmark);

impl Bench {
    fn command(&self, workload: Workload, mode: Mode) -> Command {
        let mut arguments = Vec::new();
        if !matches!(mode, Mode::Alone) {
            arguments.extend(["record", "-o", TRACE]);
        }
        if let Mode::Mapped(selector) = mode {
            fs::remove_file(self.0.folder.path().join(PICTURE)).ok();
            arguments.extend(["--heatmap", PICTURE]);
            if let Some(name) = selector {
                arguments.extend(["--shader", name]);
            }
        }
        self.0.program(workload, &arguments)
    }

    fn cost(&self, workload: Workload, mode: Mode) -> Cost {
        let ended = self.command(workload, mode).output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
        if let Mode::Mapped(selector) = mode {
            self.assert_probed(selector);
        }
        serde_json::from_slice(&ended.stdout).unwrap()
    }

    /// A layer that left its probes out would look fast.
    fn assert_probed(&self, selector: Option<&str>) {
        assert!(self.0.folder.path().join(PICTURE).is_file(), "there is no picture");
        let printed = self.0.shaderprof(&["report", TRACE, "--json"]).output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&printed.stdout).unwrap();
        for name in SHADERS {
            let row = report["shaders"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
            assert_eq!(row["probed"] == true, selector.is_none_or(|selected| selected == name), "{row}");
        }
    }

    /// The workload whose faster shader takes about [`SUBGROUP_NS`].
    fn calibrated(&self) -> Workload {
        let trial = Workload { steps: 2_000, frames: FRAMES };
        let [compute, fragment] = self.cost(trial, Mode::Alone).subgroup_ns;
        // A GPU runs subgroups side by side, so there they seem far shorter than they are.
        let scale = (SUBGROUP_NS / compute.min(fragment)).min(10.0);
        Workload { steps: (f64::from(trial.steps) * scale) as u32, ..trial }
    }

    fn print_times(&self) {
        let workload = self.calibrated();
        let modes = [
            ("Alone", Mode::Alone),
            ("record", Mode::Timed),
            ("--heatmap --shader compute", Mode::Mapped(Some(SHADERS[0]))),
            ("--heatmap --shader fragment", Mode::Mapped(Some(SHADERS[1]))),
            ("--heatmap", Mode::Mapped(None)),
        ];
        let runs: Vec<_> = (0..REPEATS).map(|_| modes.map(|(_, mode)| self.cost(workload, mode).subgroup_ns)).collect();

        println!("Medians of {REPEATS} interleaved runs. A ratio is over the program alone, with its quartiles.");
        println!("| {:<27} | {:<33} | {:<33} |", "us a subgroup", SHADERS[0], SHADERS[1]);
        println!("|{:-<29}|{:-<35}|{:-<35}|", "", "", "");
        for (mode, (name, _)) in modes.iter().enumerate() {
            let [compute, fragment] = [0, 1].map(|shader| {
                let us = quartiles(runs.iter().map(|run| run[mode][shader]))[1] / 1e3;
                let [low, ratio, high] = quartiles(runs.iter().map(|run| run[mode][shader] / run[0][shader]));
                format!("{us:>6.2}  {ratio:.3}x ({low:.3} to {high:.3})")
            });
            println!("| {name:<27} | {compute:<33} | {fragment:<33} |");
        }
    }

    fn print_growth(&self) {
        println!("\nPeak memory under --heatmap, in MiB");
        let [short, long] = [1_000, 10_000].map(|frames| {
            let mut command = self.command(Workload { steps: 1, frames }, Mode::Mapped(None));
            let mut launcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let launcher_mib = last_peak_bytes(launcher.id()) as f64 / MIB;
            let cost: Cost = serde_json::from_reader(launcher.stdout.take().unwrap()).unwrap();
            assert!(launcher.wait().unwrap().success());
            self.assert_probed(None);
            let program_mib = cost.peak_bytes as f64 / MIB;
            println!("{frames:>6} frames: program {program_mib:.1}, launcher {launcher_mib:.1}");
            program_mib + launcher_mib
        });
        println!("Ten times the frames take {:.3}x the memory", long / short);
    }
}
