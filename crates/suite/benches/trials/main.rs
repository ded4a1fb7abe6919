//! How often `shaderprof compare` is right on a busy machine: on a capture, and in a running program.
//!
//!     cargo build --release -p shaderprof && cargo bench -p shaderprof-suite --bench trials
//!
//! Add `-- TRIALS [SECONDS]` for another number of trials than 100, or another time limit than `compare`'s own. Add
//! `--captured` or `--running` for only that half.
//!
//! It runs on the first of the suite's drivers, with no validation, beside a thread of its own for each core. Those
//! spin and rest at random, so the load keeps changing.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its table or fails")]

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde::{Deserialize, Serialize};
use shaderprof_base::statistics;
use shaderprof_suite::measuring::{Benchmark, is_given, operands};
use shaderprof_suite::parts::{
    Canvas, Game, Shape, churning_shader, dispatch_in_turn, draw_pose, posed_fragment, posed_vertex,
};
use shaderprof_suite::{Gpu, Running, Setup, Shader};
use vulkanalia::vk::ShaderStageFlags as Stage;

const GROUPS: u32 = 64;
const SIZE: [u32; 2] = [64, 64];
const STEPS_OF_ROUND: u32 = 20;

/// Where the two shaders are compared.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Place {
    Captured,
    Running,
}

struct Trial {
    name: &'static str,
    place: Place,
    /// The new shader's work, in percent of the old one's.
    work: u32,
    verdict: &'static str,
    /// The percentage of trials that must give the verdict.
    target: usize,
}

const TRIALS: [Trial; 4] = [
    Trial { name: "a kernel against itself", place: Place::Captured, work: 100, verdict: "same", target: 95 },
    Trial { name: "a kernel's 5% gain", place: Place::Captured, work: 95, verdict: "faster", target: 90 },
    Trial { name: "fragments against themselves", place: Place::Running, work: 100, verdict: "same", target: 95 },
    Trial { name: "fragments' 10% gain", place: Place::Running, work: 90, verdict: "faster", target: 90 },
];

impl Place {
    /// Its time is all in a chain of dependent steps, 400 at full `work`.
    fn shader(self, work: u32) -> Shader {
        match self {
            Self::Captured => churning_shader("main", 64, work * 4),
            Self::Running => {
                Shader::compile(Stage::FRAGMENT, "vulkan1.0", "main", &posed_fragment(STEPS_OF_ROUND, work / 5))
            }
        }
    }

    fn run_program(self) {
        let gpu = &Gpu::new(&Setup::vulkan(1, 1));
        if self == Self::Captured {
            return dispatch_in_turn(gpu, &[self.shader(100)], GROUPS, 1);
        }
        let canvas = Canvas::shaped(gpu, Shape::plain(SIZE)).with_pass(1);
        let shaders = [Shader::compile(Stage::VERTEX, "vulkan1.0", "main", &posed_vertex()), self.shader(100)];
        let pipeline = canvas.pipeline(&shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader))), |_| {});
        Game { frames: 0, records_once: false }.play_on(
            &canvas,
            |_| (),
            |cmd, pose| {
                canvas.bind(cmd, pipeline);
                draw_pose(gpu, cmd, pose);
            },
        );
    }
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
    let Some(bench) = Benchmark::start(Place::run_program) else { return ExitCode::SUCCESS };
    let numbers = operands();
    let count: usize = numbers.first().map_or(100, |count| count.parse().unwrap()).max(1);
    let limit = numbers.get(1).map_or(Vec::new(), |seconds| vec!["--time-limit", seconds]);

    Running::start(bench.program(Place::Captured, &["capture", "-d", "0", "-o", "old.spcap"])).finish().succeeded();
    let cores = thread::available_parallelism().unwrap().get();
    for _ in 0..cores {
        thread::spawn(load);
    }
    println!("Driver: {}\n{count} trials each, beside {cores} threads of load.\n", bench.driver.display());
    println!("{:<28}  verdict  right  target  median ratio  median width  hold truth  tight  seconds each", "trial");

    let mut reached = true;
    for Trial { name, place, work, verdict, target } in TRIALS {
        if is_given(if place == Place::Captured { "--running" } else { "--captured" }) {
            continue;
        }
        let module: Vec<u8> = place.shader(work).words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        fs::write(bench.folder.path().join("new.spv"), module).unwrap();
        let arguments = [&["compare", "--with", "new.spv", "--json"][..], &limit].concat();
        let command = || match place {
            Place::Captured => bench.shaderprof(&[&arguments[..], &["old.spcap"]].concat()),
            Place::Running => bench.program(place, &[&arguments[..], &["--shader", "fragment"]].concat()),
        };
        let started = Instant::now();
        let results: Vec<_> = (0..count).map(|_| Running::start(command()).finish().succeeded().json()).collect();
        let seconds = started.elapsed().as_secs_f64() / count as f64;

        let ratios =
            results.iter().map(|result| ["low", "estimate", "high"].map(|end| result["ratio"][end].as_f64().unwrap()));
        let median = |of: fn([f64; 3]) -> f64| statistics::median(ratios.clone().map(of)).unwrap();
        let (ratio, width) = (median(|[_, estimate, _]| estimate), median(|[low, _, high]| high - low));
        // A dispatch or a draw has a fixed cost too, so the true ratio is known only for the shader itself.
        let truth = if work == 100 { 1.0 } else { ratio };
        let hold = ratios.filter(|&[low, _, high]| (low..=high).contains(&truth)).count();
        let right = results.iter().filter(|result| result["verdict"] == verdict).count();
        let tight = results.iter().filter(|result| result["tight"] == true).count();
        println!(
            "{name:<28}  {verdict:<7}  {right:>5}  {target:>5}%  {ratio:>12.4}  {width:>12.4}  {hold:>10}  {tight:>5}  {seconds:>12.1}"
        );
        reached &= right * 100 >= target * count;
    }
    ExitCode::from(u8::from(!reached))
}
