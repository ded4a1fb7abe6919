//! How often `shaderprof compare` is right on a busy machine.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench trials
//!
//! Add `-- TRIALS [SECONDS]` for another number of trials than 100, or another time limit than `compare`'s own.
//!
//! It runs on the first of the suite's drivers, with no validation, beside a thread of its own for each core. Those
//! spin and rest at random, so the load keeps changing.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use shaderprof_suite::prelude::*;
use shaderprof_suite::{Running, drivers, shaderprof_binary};
use tempfile::TempDir;

/// Set when this binary is to be the captured program.
const PROGRAM_VARIABLE: &str = "SHADERPROF_BENCH_PROGRAM";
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
    let source = format!(
        "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data {{ uint data[]; }};
        void main() {{
            uint x = gl_GlobalInvocationID.x;
            for (uint step = 0; step < {steps}; step++) x = (x ^ (x >> 15)) * 1664525u + step;
            data[gl_GlobalInvocationID.x] = x;
        }}"
    );
    Shader::compute("main", &source)
}

fn program() {
    let gpu = Gpu::new(&Setup::vulkan(1, 0));
    let data = gpu.buffer(u64::from(GROUPS) * 64 * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 0);
    let pipeline = gpu.compute_pipeline(layout, &kernel(STEPS));
    gpu.run(|cmd| {
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        validated!(gpu.cmd_dispatch(cmd, GROUPS, 1, 1));
    });
}

/// Busy for four fifths of the time, in bursts of up to 200 ms.
fn load() {
    let random = RandomState::new();
    let up_to = |most: u64, draw: u64| Duration::from_micros(random.hash_one((most, draw)) % most);
    for draw in 0.. {
        let end = Instant::now() + up_to(200_000, draw);
        while Instant::now() < end {}
        thread::sleep(up_to(50_000, draw));
    }
}

fn shaderprof(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(shaderprof_binary());
    let driver = drivers().remove(0).manifest;
    command.current_dir(folder).args(arguments).env("VK_DRIVER_FILES", &driver).env("VK_ICD_FILENAMES", &driver);
    command
}

fn main() -> ExitCode {
    if env::var_os(PROGRAM_VARIABLE).is_some() {
        program();
        return ExitCode::SUCCESS;
    }
    // `cargo test --all-targets` runs this too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let numbers: Vec<String> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let count: usize = numbers.first().map_or(100, |count| count.parse().unwrap()).max(1);
    let limit = numbers.get(1).map_or(Vec::new(), |seconds| vec!["--time-limit", seconds]);

    let folder = TempDir::new().unwrap();
    let mut capture = shaderprof(folder.path(), &["capture", "-d", "0", "-o", "old.spcap", "--"]);
    capture.arg(env::current_exe().unwrap()).env(PROGRAM_VARIABLE, "1");
    Running::start(capture).finish().succeeded();
    let cores = thread::available_parallelism().unwrap().get();
    (0..cores).for_each(|_| drop(thread::spawn(load)));
    println!("Driver: {}\n{count} trials each, beside {cores} threads of load.\n", drivers()[0].manifest.display());
    println!("trial            verdict  right  target  median ratio  median width  hold truth  tight  seconds each");

    let mut reached = true;
    for Trial { name, steps, verdict, target } in TRIALS {
        let module: Vec<u8> = kernel(steps).words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        fs::write(folder.path().join("new.spv"), module).unwrap();
        let arguments = [&["compare", "old.spcap", "--with", "new.spv", "--json"][..], &limit].concat();
        let started = Instant::now();
        let run = |_| Running::start(shaderprof(folder.path(), &arguments)).finish().succeeded().json();
        let results: Vec<_> = (0..count).map(run).collect();
        let seconds = started.elapsed().as_secs_f64() / count as f64;

        let ratios =
            results.iter().map(|result| ["low", "estimate", "high"].map(|end| result["ratio"][end].as_f64().unwrap()));
        let median = |of: fn([f64; 3]) -> f64| {
            let mut values: Vec<f64> = ratios.clone().map(of).collect();
            values.sort_by(f64::total_cmp);
            values[count / 2]
        };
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
