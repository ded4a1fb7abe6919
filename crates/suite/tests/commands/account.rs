//! Planted programs for each kind of answer and each cause of a hitch.
//!
//! A program whose work is in one submit has no idle time to speak of, and one kind of work has no rival, so those
//! answers hold under any load. Planted pauses and hitches are far longer than a wait for a core.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use shaderprof_suite::parts::{
    CORNER, Canvas, Primitive, RAY_TRACING, Shape, Tracer, churn, churning_shader, ray_case, ray_setup, scene_set,
    vertex_shader,
};
use shaderprof_suite::prelude::*;
use shaderprof_suite::{DriverKind, unsupported};
use vk::{BufferUsageFlags as Usage, ShaderStageFlags as Stage};

use crate::column;

const TRIANGLE: Primitive = Primitive::Triangle([[0.0, -1.0, 1.0], [0.0, 1.0, 1.0], [1.0, 0.0, 1.0]]);
const PAUSE: Duration = Duration::from_millis(400);

fn on_lavapipe() -> Case {
    Case::new(Setup::vulkan(1, 1)).must_run_on(LAVAPIPE)
}

/// Records the program, and returns the JSON of `report`.
fn report(program: &Program, flags: &[&str]) -> Value {
    program.record(flags);
    let report = program.shaderprof(&["report", Recording::FILE, "--json"]).succeeded().json();
    let shares = report["ranking"].as_array().unwrap().iter().map(|row| row["share"].as_f64().unwrap());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9, "{report}");
    report
}

/// Profiles the program, and returns what was printed and `profile.json`.
fn profile(program: &Program, flags: &[&str]) -> (Outcome, Value) {
    let outcome = program.run(program.command_under(&[&["profile", "-o", "out"], flags].concat())).succeeded();
    (outcome, serde_json::from_slice(&std::fs::read(program.path("out/profile.json")).unwrap()).unwrap())
}

fn answer(report: &Value) -> [&Value; 2] {
    [&report["answer"]["kind"], &report["answer"]["name"]]
}

/// Ends the program on any other driver. SwiftShader counts nothing in draws, and a GPU would make light of the hitches.
fn expect_lavapipe(gpu: &Gpu) {
    if !DriverKind::of(&gpu.properties()).is_lavapipe() {
        unsupported("lavapipe's counts and speed");
    }
}

/// Compute pipelines that share a buffer.
struct Kernels<'a> {
    gpu: &'a Gpu,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
}

impl<'a> Kernels<'a> {
    fn new(gpu: &'a Gpu) -> Self {
        let (set_layout, set) = gpu.storage_set(&[gpu.buffer(1 << 16, Usage::STORAGE_BUFFER).handle]);
        output(b"ran");
        Self { gpu, layout: gpu.pipeline_layout(&[set_layout], 0), set }
    }

    fn pipeline(&self, shader: &Shader) -> vk::Pipeline {
        self.gpu.compute_pipeline(self.layout, shader)
    }

    fn dispatch(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline, groups: u32) {
        self.gpu.bind_compute(cmd, pipeline);
        self.gpu.bind_sets(cmd, self.layout, &[self.set]);
        validated!(self.gpu.cmd_dispatch(cmd, groups, 1, 1));
        self.gpu.barrier(cmd);
    }
}

#[test]
fn compute_work_is_the_answer_and_the_overview_counts_the_calls() {
    on_lavapipe().with_counting_clock().run(
        |gpu| {
            let kernels = Kernels::new(gpu);
            let pipelines =
                [("light", 10), ("heavy", 500)].map(|(name, steps)| kernels.pipeline(&churning_shader(name, 8, steps)));
            gpu.run(|cmd| {
                for pipeline in pipelines.repeat(3) {
                    kernels.dispatch(cmd, pipeline, 4);
                }
            });
        },
        |program| {
            let report = report(program, &[]);
            assert_eq!(
                (answer(&report), &report["ranking"][1]["name"]),
                ([&json!("compute"), &json!("heavy")], &json!("light"))
            );
            assert_eq!(
                ["submits", "barriers", "pipeline_creations"].map(|field| &report["overview"][field]),
                [1, 7, 2]
            );
        },
    );
}

#[test]
fn a_program_that_sleeps_between_submits_is_idle_and_its_shader_is_still_analysed() {
    on_lavapipe().with_counting_clock().run(
        |gpu| {
            let kernels = Kernels::new(gpu);
            let pipeline = kernels.pipeline(&churning_shader("step", 8, 100));
            for _ in 0..4 {
                gpu.run(|cmd| kernels.dispatch(cmd, pipeline, 1));
                sleep(PAUSE / 2);
            }
        },
        |program| {
            let (outcome, profile) = profile(program, &[]);
            assert_eq!(
                (&profile["answer"]["kind"], &profile["overview"]["idle"][0]["cause"]),
                (&json!("idle"), &json!("wait"))
            );
            assert_eq!(profile["shaders"][0]["replay"]["verified"], true);
            for words in
                ["The GPU is idle for", "follows a wait for a fence", "The slowest shader is step", "Its slowest loop"]
            {
                assert!(outcome.stderr.contains(words), "{outcome}");
            }
        },
    );
}

#[test]
fn copies_are_the_answer() {
    on_lavapipe().run(
        |gpu| {
            let buffer = gpu.buffer(1 << 22, Usage::TRANSFER_DST);
            gpu.run(|cmd| validated!(gpu.cmd_fill_buffer(cmd, buffer.handle, 0, vk::WHOLE_SIZE, 7)));
            output(&buffer.bytes()[..4]);
        },
        |program| assert_eq!(answer(&report(program, &[])), ["copy", "vkCmdFillBuffer"]),
    );
}

/// Draws `triangles` twelve times, in one submit.
fn draw(gpu: &Gpu, vertex: &Shader, fragment_steps: u32, triangles: u32) {
    expect_lavapipe(gpu);
    let canvas = Canvas::shaped(gpu, Shape::plain([64; 2])).with_pass(1);
    let main = "layout(location = 0) out vec4 colour; void main() { colour = vec4(churn(uint(gl_FragCoord.x)) % 2 + 1) / 255; }";
    let fragment = Shader::compile(Stage::FRAGMENT, "vulkan1.0", "paint", &(churn(fragment_steps) + main));
    let pipeline = canvas.pipeline(&[vertex, &fragment].map(|shader| shader.stage_info(gpu.module(shader))), |_| ());
    gpu.run(|cmd| {
        for _ in 0..12 {
            canvas.in_pass(cmd, vk::SubpassContents::INLINE, || {
                canvas.bind(cmd, pipeline);
                validated!(gpu.cmd_draw(cmd, triangles * 3, 1, 0, 0));
            });
        }
    });
    output(b"drawn");
}

#[test]
fn fragments_are_the_answer_and_without_timed_draws_their_pass_is() {
    on_lavapipe().run(
        |gpu| draw(gpu, &vertex_shader(), 20_000, 1),
        |program| {
            let by_draw = report(program, &["--draws", "--skip", "1"]);
            assert_eq!(answer(&by_draw), ["fragments", "paint"]);
            assert_eq!(["calls", "primitives"].map(|field| &by_draw["pipelines"][0][field]), [12, 12]);
            assert_eq!(answer(&report(program, &["--skip", "1"])), ["pass", "pass 64x64"]);
        },
    );
}

#[test]
fn geometry_is_the_answer_although_the_fragment_shader_has_the_only_loop() {
    on_lavapipe().run(
        |gpu| {
            // Only the first triangle covers any pixels, and few.
            let main = "void main() { gl_Position = corner(gl_VertexIndex % 3) * vec4(vec2(gl_VertexIndex < 3 ? 0.03 : 1e-4), 1, 1); }";
            draw(gpu, &Shader::compile(Stage::VERTEX, "vulkan1.0", "specks", &format!("{CORNER} {main}")), 50, 100_000);
        },
        |program| {
            let (outcome, profile) = profile(program, &["--skip", "1", "--frames", "1"]);
            assert_eq!(answer(&profile), ["geometry", "specks"]);
            assert_eq!(profile["pipelines"][0]["primitives"], 1_200_000);
            for words in ["the geometry of specks (vertex)", "100,000 primitives", ".vert --skip 1 -- "] {
                assert!(outcome.stderr.contains(words), "{outcome}");
            }
        },
    );
}

#[test]
fn builds_are_the_answer_and_after_them_rays() {
    ray_case(ray_setup()).run(
        |gpu| {
            let (set_layout, set) = scene_set(gpu, TRIANGLE);
            let layout = gpu.pipeline_layout(&[set_layout], 0);
            let source = "#extension GL_EXT_ray_tracing : require\nvoid main() {}";
            let tracer = Tracer::new(gpu, layout, &[Shader::compile(Stage::RAYGEN_KHR, "vulkan1.2", "eye", source)]);
            gpu.run(|cmd| {
                validated!(gpu.cmd_bind_descriptor_sets(cmd, RAY_TRACING, layout, 0, &[set], &[]));
                validated!(gpu.cmd_bind_pipeline(cmd, RAY_TRACING, tracer.pipeline));
                tracer.launch(gpu, cmd, [8, 8, 1]);
            });
            output(b"traced");
        },
        |program| {
            assert_eq!(answer(&report(program, &["--frames", "1"])), ["build", "vkCmdBuildAccelerationStructuresKHR"]);
            assert_eq!(answer(&report(program, &["--skip", "2"])), ["rays", "eye"]);
        },
    );
}

#[test]
fn each_planted_hitch_gets_its_cause() {
    const CAUSES: [(u64, &str); 4] = [(10, "cpu"), (15, "gpu"), (20, "transfer"), (25, "compile")];
    on_lavapipe().run(
        |gpu| {
            expect_lavapipe(gpu);
            let kernels = Kernels::new(gpu);
            let pipeline = kernels.pipeline(&churning_shader("step", 64, 20_000));
            let statements: String = (0..200).map(|step| format!("x = (x ^ values[x % 64]) * {}u;", 2 * step + 3)).collect();
            let main = format!("layout(binding = 0) buffer Data {{ uint values[]; }}; void main() {{ uint x = 1; {statements} values[0] = x; }}");
            let (lengthy, buffer) = (Shader::compute("lengthy", &main), gpu.buffer(1 << 26, Usage::TRANSFER_DST));
            for frame in 0..30 {
                let cause = CAUSES.iter().find(|(slow, _)| *slow == frame).map_or("", |(_, cause)| cause);
                sleep(if cause == "cpu" { PAUSE } else { Duration::ZERO });
                let pipeline = if cause == "compile" { kernels.pipeline(&lengthy) } else { pipeline };
                gpu.run(|cmd| {
                    for value in 0..if cause == "transfer" { 20 } else { 0 } {
                        validated!(gpu.cmd_fill_buffer(cmd, buffer.handle, 0, vk::WHOLE_SIZE, value));
                        gpu.barrier(cmd);
                    }
                    for _ in 0..if cause == "gpu" { 4 } else { 1 } {
                        kernels.dispatch(cmd, pipeline, if cause == "gpu" { 256 } else { 1 });
                    }
                });
            }
        },
        |program| {
            let times = &report(&program.with_variable("MESA_SHADER_CACHE_DISABLE", "true"), &[])["frame_times"];
            let hitches = times["hitches"].as_array().unwrap();
            let cause = |frame| hitches.iter().find(|hitch| hitch["frame"] == frame).map(|hitch| hitch["cause"].clone());
            assert_eq!(CAUSES.map(|(frame, _)| cause(frame)), CAUSES.map(|(_, cause)| Some(json!(cause))), "{times}");
            assert_eq!(times["count"], 30);

            let frame = program.shaderprof(&["report", Recording::FILE, "--frame", "20", "--json"]).succeeded().json();
            assert_eq!(column(&frame["frame"]["children"], "calls"), json!([20, 1]));
            let missing = program.shaderprof(&["report", Recording::FILE, "--frame", "30"]).exited_with(1);
            assert!(missing.stderr.contains("give --frame one from 0 to 29"), "{missing}");
        },
    );
}
