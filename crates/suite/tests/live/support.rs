//! The game that most of these tests run, and ways to steer it.

use std::fs;

use serde_json::Value;
pub use shaderprof_suite::Running;
pub use shaderprof_suite::parts::{Canvas, Game, Shape, draw_pose, posed_fragment, posed_vertex};
pub use shaderprof_suite::prelude::*;
pub use vk::ShaderStageFlags as Stage;

pub const SIZE: [u32; 2] = [32, 24];
pub const PIXELS: u32 = SIZE[0] * SIZE[1];
pub const STEPS: u32 = 20;
/// The game's fragment shader has this many rounds, of which one would do.
pub const ROUNDS: u32 = 2;
pub const WAITING: &str = "waiting for the trigger";

pub fn plain() -> Case {
    Case::new(Setup::vulkan(1, 2))
}

pub fn canvas(gpu: &Gpu) -> Canvas<'_> {
    Canvas::shaped(gpu, Shape::plain(SIZE)).with_pass(1)
}

pub fn fragment(name: &str, source: &str) -> Shader {
    Shader::compile(Stage::FRAGMENT, "vulkan1.0", name, source)
}

/// The game's shaders, `corners` and `paint`.
pub fn shaders() -> [Shader; 2] {
    let corners = Shader::compile(Stage::VERTEX, "vulkan1.0", "corners", &posed_vertex());
    [corners, fragment("paint", &posed_fragment(STEPS, ROUNDS))]
}

pub fn pipeline_of(canvas: &Canvas, shaders: &[Shader]) -> vk::Pipeline {
    canvas.pipeline(&Vec::from_iter(shaders.iter().map(|shader| shader.stage_info(canvas.gpu.module(shader)))), |_| {})
}

pub fn play_pipeline(canvas: &Canvas, pipeline: vk::Pipeline) {
    Game::from_variables().play_on(canvas, output, |cmd, pose| {
        canvas.bind(cmd, pipeline);
        draw_pose(canvas.gpu, cmd, pose);
    });
}

pub fn game(gpu: &Gpu) {
    let canvas = canvas(gpu);
    play_pipeline(&canvas, pipeline_of(&canvas, &shaders()));
}

/// GLSL for a kernel in which, as in [`posed_fragment`], only the first round shows.
pub fn posed_kernel(rounds: u32) -> String {
    format!(
        "{}
        layout(local_size_x = 32) in;
        layout(push_constant) uniform Pushed {{ uint pose; }};
        layout(binding = 0) buffer Data {{ uint values[]; }};
        void main() {{
            uint shown = churn(gl_GlobalInvocationID.x * 4 + pose), wasted = shown;
            for (uint round = 1; round < {rounds}; round++) wasted = churn(wasted);
            values[gl_GlobalInvocationID.x] = shown + uint(wasted == 0x12345678);
        }}",
        shaderprof_suite::parts::churn(STEPS)
    )
}

/// A game of one dispatch in each frame, of the kernel `simulate`.
pub fn computing_game(gpu: &Gpu) {
    compute_and_show(gpu, output);
}

pub fn compute_and_show(gpu: &Gpu, show: impl FnMut(&[u8])) {
    let data = gpu.buffer(256 * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 4);
    let pipeline = gpu.compute_pipeline(layout, &Shader::compute("simulate", &posed_kernel(ROUNDS)));
    Game::from_variables().play(gpu, &data, show, |cmd, pose| {
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        gpu.push(cmd, layout, 0, &[pose]);
        validated!(gpu.cmd_dispatch(cmd, 8, 1, 1));
    });
}

pub const RAY_EXTENSION: &str = "#extension GL_EXT_ray_tracing : require\n";

/// GLSL for a ray generation shader that does what [`posed_kernel`] does.
pub fn posed_rays(rounds: u32) -> String {
    let kernel = posed_kernel(rounds).replace("layout(local_size_x = 32) in;", "");
    RAY_EXTENSION.to_owned() + &kernel.replace("gl_GlobalInvocationID", "gl_LaunchIDEXT")
}

/// A game of one launch in each frame, of the shader `generate`.
pub fn tracing_game(gpu: &Gpu) {
    use shaderprof_suite::parts::{RAY_TRACING, Tracer};
    let data = gpu.buffer(64 * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 4);
    let shader = Shader::compile(Stage::RAYGEN_KHR, "vulkan1.2", "generate", &posed_rays(ROUNDS));
    let tracer = Tracer::new(gpu, layout, &[shader]);
    Game::from_variables().play(gpu, &data, output, |cmd, pose| {
        validated!(gpu.cmd_bind_pipeline(cmd, RAY_TRACING, tracer.pipeline));
        validated!(gpu.cmd_bind_descriptor_sets(cmd, RAY_TRACING, layout, 0, &[set], &[]));
        gpu.push(cmd, layout, 0, &[pose]);
        tracer.launch(gpu, cmd, [64, 1, 1]);
    });
}

/// What a check does to a game.
pub trait Steer {
    fn endless(&self) -> Program;
    fn recording_once(&self) -> Program;
    /// Starts `shaderprof ARGUMENTS --on-demand` on the endless game, and waits until both are ready for the trigger.
    fn start_waiting(&self, arguments: &[&str]) -> Running;
    /// Makes the endless game end by itself.
    fn quit(&self);
    /// Saves GLSL as an editor would, in one step.
    fn save(&self, name: &str, source: &str);
    /// Runs `compare --shader SELECTOR --with FILE FLAGS`, on a file with this `source`.
    fn compare(&self, selector: &str, file: &str, source: &str, flags: &[&str]) -> Outcome;
    fn json_file(&self, name: &str) -> Value;
}

impl Steer for Program {
    fn endless(&self) -> Program {
        self.with_variable(Game::FRAMES_VARIABLE, "0")
    }

    fn recording_once(&self) -> Program {
        self.with_variable(Game::RECORDS_ONCE_VARIABLE, "1")
    }

    fn start_waiting(&self, arguments: &[&str]) -> Running {
        let mut running = Running::start(self.endless().command_under(&[arguments, &["--on-demand"]].concat()));
        running.wait_for_text(WAITING, 1);
        running.wait_for_output_that("every pose", |output| output.len() >= self.output.len());
        running
    }

    fn quit(&self) {
        fs::write(self.path(Game::QUIT), "").unwrap();
    }

    fn save(&self, name: &str, source: &str) {
        fs::write(self.path("saving"), format!("#version 460\n{source}")).unwrap();
        fs::rename(self.path("saving"), self.path(name)).unwrap();
    }

    fn compare(&self, selector: &str, file: &str, source: &str, flags: &[&str]) -> Outcome {
        self.save(file, source);
        let arguments = [&["compare", "--shader", selector, "--with", file, "--time-limit", "1"], flags].concat();
        self.run(self.command_under(&arguments))
    }

    fn json_file(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }
}

/// The game's fragment shader with a statement added at its end.
pub fn paint_with(statement: &str) -> String {
    posed_fragment(STEPS, ROUNDS).replace("// more", statement)
}

/// Fails the test unless the text has each of the `parts`.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in:\n{text}");
}
