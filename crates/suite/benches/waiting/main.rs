//! What it costs a program that presents to wait for the trigger, and how soon the answer follows it.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench waiting -- PAIRS COMMAND...
//!
//! The command must not end by itself. It runs alone and under `profile --on-demand` in turns, on the first of the
//! suite's drivers, above a layer that notes when each frame is presented.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

use std::fs;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use shaderprof_quirks::LOG_VARIABLE;
use shaderprof_suite::measuring::{Benchmark, operands, quartiles};
use shaderprof_suite::{Quirk, Running, wait_until};

/// Loading ends with this frame, since the driver compiles in the first ones.
const LOADED_FRAMES: usize = 3;
const TIME_OF_FRAMES: Duration = Duration::from_secs(2);
/// An answer can take far longer than the rest of a run, and varies less.
const TRIGGERED_PAIRS: usize = 3;
const MAX_LOADING_RATIO: f64 = 1.05;
const MAX_FRAME_RATIO: f64 = 1.02;

struct Run {
    loading_seconds: f64,
    frame_seconds: f64,
    /// From the trigger to the last line of the answer.
    answer_seconds: Option<f64>,
}

fn run(bench: &Benchmark, words: &[String], is_profiled: bool, is_triggered: bool) -> Run {
    let log = bench.folder.path().join("log");
    fs::write(&log, "").unwrap();
    let mut command = bench.command(&words[0]);
    if is_profiled {
        command = bench.shaderprof(&["profile", "--on-demand", "--", &words[0]]);
    }
    command.args(&words[1..]).envs(bench.quirk(Quirk::LoggedPresents)).env(LOG_VARIABLE, bench.folder.path());
    let presents = || {
        let text = fs::read_to_string(&log).unwrap();
        let whole_lines =
            text.split_inclusive('\n').filter_map(|line| line.strip_prefix("present ")?.strip_suffix('\n'));
        Vec::from_iter(whole_lines.map(|ns| Duration::from_nanos(ns.parse().unwrap())))
    };

    let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let mut running = Running::start(command);
    wait_until("the program has loaded", || presents().len() >= LOADED_FRAMES);
    std::thread::sleep(TIME_OF_FRAMES);
    let presents = presents().split_off(LOADED_FRAMES - 1);
    let answer_seconds = (is_profiled && is_triggered).then(|| {
        let triggered = Instant::now();
        running.signal(libc::SIGUSR1);
        running.wait_for_text("for another profile", 1);
        triggered.elapsed().as_secs_f64()
    });
    running.signal_job(libc::SIGTERM);
    running.finish();
    let [_, frame_seconds, _] = quartiles(presents.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()));
    Run { loading_seconds: (presents[0] - started).as_secs_f64(), frame_seconds, answer_seconds }
}

fn main() -> ExitCode {
    let Some(bench) = Benchmark::start(|()| ()) else { return ExitCode::SUCCESS };
    let words = operands();
    let Some((pairs, words)) = words.split_first().filter(|(_, words)| !words.is_empty()) else {
        println!("Give a number of pairs, and a command that presents frames until it is ended.");
        return ExitCode::SUCCESS;
    };
    let pair = |number: usize| {
        let first_is_profiled = number % 2 == 1;
        let mut runs = [first_is_profiled, !first_is_profiled]
            .map(|is_profiled| run(&bench, words, is_profiled, number <= TRIGGERED_PAIRS));
        runs.rotate_left(first_is_profiled.into());
        runs
    };
    // The first pair fills the driver's cache of shaders, so only its answer counts.
    let [_, first] = pair(0);
    let pairs = Vec::from_iter((1..=pairs.parse().unwrap()).map(pair));

    println!("Driver: {}\n{} pairs of {}\n", bench.driver.display(), pairs.len(), words.join(" "));
    let is_within = |name: &str, of: fn(&Run) -> f64, target: f64| {
        let [_, alone, _] = quartiles(pairs.iter().map(|[alone, _]| of(alone) * 1e3));
        let [low, ratio, high] = quartiles(pairs.iter().map(|[alone, waiting]| of(waiting) / of(alone)));
        println!(
            "{name:<8} {alone:>8.2} ms alone; waiting {ratio:.3}x (quartiles {low:.3} to {high:.3}); target {target}x"
        );
        ratio <= target
    };
    let reached = is_within("loading", |run| run.loading_seconds, MAX_LOADING_RATIO)
        & is_within("a frame", |run| run.frame_seconds, MAX_FRAME_RATIO);
    let [low, answer, high] = quartiles(pairs.iter().filter_map(|[_, waiting]| waiting.answer_seconds));
    let first = first.answer_seconds.unwrap();
    println!(
        "from the trigger to the answer: {answer:.2} s (quartiles {low:.2} to {high:.2}); the first time {first:.2} s"
    );
    ExitCode::from(u8::from(!reached))
}
