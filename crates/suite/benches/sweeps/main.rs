//! How often a sweep finds a gain where there is none, and how long a large one takes.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench sweeps
//!
//! Add `-- TRIALS [SECONDS]` for another number of trials than 100, or another time limit than `compare`'s own. It runs
//! on the first of the suite's drivers, with no validation.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

use std::process::ExitCode;
use std::time::Instant;

use serde_json::Value;
use shaderprof_suite::measuring::{Benchmark, operands};
use shaderprof_suite::parts::{churn, dispatch_in_turn};
use shaderprof_suite::{Gpu, Running, Setup, Shader};

const IDENTICAL_VARIANTS: u32 = 50;
/// The percentage of trials that may claim a gain.
const MOST_CLAIMS: usize = 5;
const COMBINATIONS: u32 = 200;

/// Constant 0 changes nothing but the pipeline. Constant 1 adds work that does not show.
fn program((): ()) {
    let main = "layout(local_size_x = 64) in;
        layout(constant_id = 0) const uint UNUSED = 0;
        layout(constant_id = 1) const uint WASTE = 5;
        layout(binding = 0) buffer Data { uint values[]; };
        void main() {
            uint shown = churn(gl_GlobalInvocationID.x), wasted = shown;
            for (uint round = 0; round < WASTE; round++) wasted = churn(wasted);
            values[gl_GlobalInvocationID.x] = shown + (wasted == 0x12345678 ? UNUSED + 1 : 0);
        }";
    dispatch_in_turn(&Gpu::new(&Setup::vulkan(1, 1)), &[Shader::compute("main", &(churn(30) + main))], 16, 1);
}

fn axis(id: u32, count: u32) -> String {
    format!("--sweep={id}={}", Vec::from_iter((1..=count).map(|value| value.to_string())).join(","))
}

fn main() -> ExitCode {
    let Some(bench) = Benchmark::start(program) else { return ExitCode::SUCCESS };
    let numbers = operands();
    let count: usize = numbers.first().map_or(100, |count| count.parse().unwrap()).max(1);
    let limit = numbers.get(1).map_or(Vec::new(), |seconds| vec!["--time-limit", seconds]);
    Running::start(bench.program((), &["capture", "-d", "0", "-o", "old.spcap"])).finish().succeeded();
    let sweep = |flags: &[&str]| {
        let (started, command) =
            (Instant::now(), bench.shaderprof(&[&["compare", "old.spcap", "--json"], flags].concat()));
        let result = Running::start(command).finish().succeeded().json();
        (result["ranked"].as_array().unwrap().clone(), started.elapsed().as_secs_f64())
    };
    println!("Driver: {}\n", bench.driver.display());

    for (name, axes) in
        [("identical", vec![axis(0, COMBINATIONS)]), ("graded", vec![axis(0, COMBINATIONS / 10), axis(1, 10)])]
    {
        let (ranked, seconds) = sweep(&Vec::from_iter(axes.iter().map(String::as_str)));
        let (best, kernel_us) = (&ranked[0], ranked[0]["old_gpu_ns"]["median"].as_f64().unwrap() / 1e3);
        println!(
            "{} {name} combinations of a {kernel_us:.0} us kernel: {seconds:.1} s with compiling; the best is {}, {}",
            ranked.len(),
            best["values"],
            best["verdict"]
        );
    }

    let identical = axis(0, IDENTICAL_VARIANTS);
    let trials = Vec::from_iter((0..count).map(|_| sweep(&[&[&*identical][..], &limit].concat())));
    let claims =
        trials.iter().filter(|(ranked, _)| ranked.iter().any(|tried: &Value| tried["verdict"] == "faster")).count();
    let seconds = trials.iter().map(|(_, seconds)| seconds).sum::<f64>() / count as f64;
    println!(
        "{IDENTICAL_VARIANTS} identical variants: a gain is claimed in {claims} of {count} trials, of {seconds:.1} s each; target {MOST_CLAIMS}%"
    );
    ExitCode::from(u8::from(claims * 100 > MOST_CLAIMS * count))
}
