//! The accuracy and the cost of looking inside a shader.
//!
//! `cargo bench -p shaderprof-suite --bench accuracy -- [MODULE.spv...]`
//!
//! On each driver it runs `doctor --verify`, whose planted kernels have their truth established by
//! removal, on an idle machine and then beside a busy core. Each run has its own truth, because the
//! speed of memory drifts. Given modules, it instead rewrites them at full depth, against `spirv-opt` with no pass.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints, and a failure should end it")]

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use std::{fs, hint, thread};

use serde_json::Value;
use shaderprof_spirv::{Module, Structure};
use shaderprof_suite::measuring::{is_benchmarking, operands, quartiles};
use shaderprof_suite::{Driver, drivers, shaderprof_binary};

const RUNS: usize = 5;
const REWRITES: usize = 15;

fn doctor(driver: &Driver, flags: &[&str]) -> Value {
    let mut command = Command::new(shaderprof_binary());
    let output = command.args(["doctor", "--json"]).args(flags).env("VK_DRIVER_FILES", &driver.manifest).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

fn verify(driver: &Driver) -> Vec<Value> {
    doctor(driver, &["--verify"])["verification"]["checks"].as_array().unwrap().clone()
}

/// Tests check calibration with a clock that counts. This shows what it finds with the driver's own.
fn report_clocks(driver: &Driver) {
    for (state, findings) in [("idle", doctor(driver, &[])), ("busy", beside_a_busy_core(|| doctor(driver, &[])))] {
        for clock in findings["devices"][0]["clocks"].as_array().unwrap() {
            println!("  clock, {state}: {clock}");
        }
    }
}

fn beside_a_busy_core<T>(work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|threads| {
        threads.spawn(|| while !hint::black_box(&is_done).load(Relaxed) {});
        let result = work();
        is_done.store(true, Relaxed);
        result
    })
}

/// A figure of the first attempt, since taking the best of several would flatter it.
fn figure(run: &[Value], check: usize, pointer: &str) -> Option<f64> {
    let figures = run[check].get("first_figures").unwrap_or(&run[check]["figures"]);
    figures.pointer(pointer)?.as_f64()
}

fn report_shares(driver: &Driver) {
    let runs = || (0..RUNS).map(|_| verify(driver)).collect::<Vec<_>>();
    let (idle, busy) = (runs(), beside_a_busy_core(runs));
    println!("\n{}", driver.manifest.display());
    report_clocks(driver);
    for (check, name) in idle[0].iter().map(|check| check["name"].as_str().unwrap()).enumerate() {
        let median = |runs: &[Vec<Value>], pointer: &str| {
            let values: Option<Vec<f64>> = runs.iter().map(|run| figure(run, check, pointer)).collect();
            values.map(|values| quartiles(values.into_iter())[1])
        };
        if median(&idle, "/largest_error").is_some() {
            let error = |run: &Vec<Value>| 100.0 * figure(run, check, "/largest_error").unwrap();
            let points = |runs: &[Vec<Value>]| {
                format!(
                    "{:.1} (worst {:.1})",
                    quartiles(runs.iter().map(error))[1],
                    runs.iter().map(error).fold(0.0, f64::max)
                )
            };
            let parts = idle.iter().chain(&busy).flat_map(|run| run[check]["figures"]["parts"].as_array().unwrap());
            let counts = if parts.into_iter().all(|part| part["counts_exact"] == true) { "exact" } else { "WRONG" };
            println!("  {name:<20} points of error, idle {}, busy {}; counts {counts}", points(&idle), points(&busy));
        } else if let Some(slowdown) = median(&idle, "/slowdown") {
            println!("  {name:<20} idle {slowdown:.3}, busy {:.3}", median(&busy, "/slowdown").unwrap());
        }
    }
    for (state, runs) in [("idle", &idle), ("busy", &busy)] {
        let passed = runs.iter().filter(|run| run.iter().all(|check| check["outcome"] != "fail")).count();
        println!("  `doctor --verify` passed {passed} of {RUNS} times when {state}");
    }
}

fn rewrite(path: &str, output: &str) {
    let module = Module::parse(&fs::read(path).unwrap()).unwrap();
    let (stage, name) = module.entry_points().next().unwrap();
    let structure = Structure::new(module, stage, &name).unwrap();
    fs::write(output, structure.with_probes(&structure.full_depth(), 64).unwrap().to_bytes()).unwrap();
}

/// Both read a file and write one. Starting `spirv-opt` is timed apart, and not held against it.
fn report_rewriting(path: &str) {
    let scratch = tempfile::NamedTempFile::new().unwrap();
    let output = scratch.path().to_str().unwrap();
    let seconds = |work: &dyn Fn()| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    let optimiser =
        |arguments: &[&str]| assert!(Command::new("spirv-opt").args(arguments).output().unwrap().status.success());
    let round = |_| {
        let (starting, ours) = (seconds(&|| optimiser(&["--version"])), seconds(&|| rewrite(path, output)));
        [
            seconds(&|| optimiser(&["--skip-validation", path, "-o", output])) - starting,
            seconds(&|| optimiser(&["--scalar-block-layout", path, "-o", output])) - starting,
            ours,
        ]
    };
    let rounds: Vec<[f64; 3]> = (0..REWRITES).map(round).collect();
    let [unchecked, checked] = [0, 1].map(|theirs| quartiles(rounds.iter().map(|round| round[theirs] / round[2]))[1]);
    let (size, ours) =
        (fs::metadata(path).unwrap().len() >> 10, quartiles(rounds.iter().map(|round| round[2] * 1e3))[1]);
    println!(
        "{path}: {size} KiB in {ours:.2} ms; {checked:.1} times as fast as spirv-opt, or {unchecked:.1} with --skip-validation"
    );
}

fn main() {
    if !is_benchmarking() {
        return;
    }
    let modules = operands();
    for path in &modules {
        report_rewriting(path);
    }
    if modules.is_empty() {
        drivers().iter().for_each(report_shares);
    }
}
