//! How often `shaderprof compare` is right on a busy machine.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench trials
//!
//! Add `-- TRIALS [SECONDS]` for another number of trials than 100, or another time limit than `compare`'s own.
//!
//! It runs on the first of the suite's drivers, with no validation, beside a thread of its own for each core. Those
//! spin and rest at random, so the load keeps changing.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use shaderprof_base::statistics;
use shaderprof_suite::measuring::{Benchmark, operands};
use shaderprof_suite::parts::{churning_shader, dispatch_in_turn};
use shaderprof_suite::{Gpu, Running, Setup, Shader};

const GROUPS: u32 = 64;
const STEPS: u32 = 400;

struct Trial {
    name: &'static str,
    steps: u32,
    verdict: &'static str,
    /// The percentage of trials that must give the verdict.
    target: usize,
}

const TRIALS: [Trial; 2] = [
    Trial { name: "against itself", steps: STEPS, verdict: "same", target: 95 },
    Trial { name: "planted 5% gain", steps: STEPS / 100 * 95, verdict: "faster", target: 90 },
];

/// Its time is all in a chain of `steps` dependent steps.
fn kernel(steps: u32) -> Shader {
    churning_shader("main", 64, steps)
}

fn program(steps: u32) {
    dispatch_in_turn(&Gpu::new(&Setup::vulkan(1, 0)), &[kernel(steps)], GROUPS, 1);
}

/// Keeps a core busy for four fifths of the time, in bursts of up to 200 ms.
fn load() {
    loop {
        let end = Instant::now() + Duration::from_micros(fastrand::u64(..200_000));
        while Instant::now() < end {}
        thread::sleep(Duration::from_micros(fastrand::u64(..50_000)));
    }
}

fn main() -> ExitCode {
    let Some(bench) = Benchmark::start(program) else { return ExitCode::SUCCESS };
    let numbers = operands();
    let count: usize = numbers.first().map_or(100, |count| count.parse().unwrap()).max(1);
    let limit = numbers.get(1).map_or(Vec::new(), |seconds| vec!["--time-limit", seconds]);

    Running::start(bench.program(STEPS, &["capture", "-d", "0", "-o", "old.spcap"])).finish().succeeded();
    let cores = thread::available_parallelism().unwrap().get();
    for _ in 0..cores {
        thread::spawn(load);
    }
    println!("Driver: {}\n{count} trials each, beside {cores} threads of load.\n", bench.driver.display());
    println!("trial            verdict  right  target  median ratio  median width  hold truth  tight  seconds each");

    let mut reached = true;
    for Trial { name, steps, verdict, target } in TRIALS {
        let module: Vec<u8> = kernel(steps).words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        fs::write(bench.folder.path().join("new.spv"), module).unwrap();
        let arguments = [&["compare", "old.spcap", "--with", "new.spv", "--json"][..], &limit].concat();
        let started = Instant::now();
        let run = |_| Running::start(bench.shaderprof(&arguments)).finish().succeeded().json();
        let results: Vec<_> = (0..count).map(run).collect();
        let seconds = started.elapsed().as_secs_f64() / count as f64;

        let ratios =
            results.iter().map(|result| ["low", "estimate", "high"].map(|end| result["ratio"][end].as_f64().unwrap()));
        let median = |of: fn([f64; 3]) -> f64| statistics::median(ratios.clone().map(of)).unwrap();
        let (ratio, width) = (median(|[_, estimate, _]| estimate), median(|[low, _, high]| high - low));
        // A dispatch has a fixed cost too, so the true ratio is known only for the shader itself.
        let truth = if steps == STEPS { 1.0 } else { ratio };
        let hold = ratios.filter(|&[low, _, high]| (low..=high).contains(&truth)).count();
        let right = results.iter().filter(|result| result["verdict"] == verdict).count();
        let tight = results.iter().filter(|result| result["tight"] == true).count();
        println!(
            "{name:<15}  {verdict:<7}  {right:>5}  {target:>5}%  {ratio:>12.4}  {width:>12.4}  {hold:>10}  {tight:>5}  {seconds:>12.1}"
        );
        reached &= right * 100 >= target * count;
    }
    ExitCode::from(u8::from(!reached))
}
