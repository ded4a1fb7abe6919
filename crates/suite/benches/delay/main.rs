//! How long finished work takes to reach the trace, which is what a crash can lose. It fails above 250 ms.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench delay

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its figures or fails")]

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use shaderprof_suite::measuring::{Benchmark, quartiles};
use shaderprof_suite::parts::{churning_shader, dispatch_in_turn};
use shaderprof_suite::{Gpu, Recording, Running, Setup, wait_for_trace};

const LIMIT_MS: f64 = 250.0;
const DISPATCHES: u64 = 40;

/// For each dispatch, the milliseconds from its end until `shaderprof report` has shown it.
fn delays_ms(dispatches: u64) -> Vec<f64> {
    let (gpu, shaders) = (Gpu::new(&Setup::vulkan(1, 0)), [churning_shader("main", 1, 1)]);
    let delay = |count| {
        // The pause keeps the dispatches out of step with the layer's own rhythm.
        thread::sleep(Duration::from_millis(fastrand::u64(..100)));
        dispatch_in_turn(&gpu, &shaders, 1, 1);
        let finished = Instant::now();
        wait_for_trace("the dispatch is in the trace", |report| report.dispatches == count);
        finished.elapsed().as_secs_f64() * 1e3
    };
    (1..=dispatches).map(delay).collect()
}

fn main() -> ExitCode {
    let Some(bench) = Benchmark::start(delays_ms) else { return ExitCode::SUCCESS };
    let outcome = Running::start(bench.program(DISPATCHES, &["record", "-o", Recording::FILE])).finish().succeeded();
    let delays: Vec<f64> = serde_json::from_str(&outcome.stdout).unwrap();
    let ([_, median, _], longest) = (quartiles(delays.iter().copied()), delays.into_iter().fold(0.0, f64::max));
    println!("Driver: {}", bench.driver.display());
    println!(
        "{DISPATCHES} dispatches reached the trace after a median of {median:.0} ms, and at most {longest:.0} ms."
    );
    if longest <= LIMIT_MS { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
