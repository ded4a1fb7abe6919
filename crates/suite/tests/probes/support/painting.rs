//! Fragment shaders in which a pixel is a cell.

use shaderprof_suite::parts::{CORNER, Canvas, Shape};
use shaderprof_suite::prelude::*;

use super::SIZE;
use super::checks::Expected;
use super::glsl::{Dialect, MARKED};

/// A statement for [`fragment`] that does the planted work.
pub const PAINT: &str = "paint(work(cell, inside(cell, HOT)));";

/// A shader whose `main` holds `statements`. They can use `cell` and `paint(uint)`.
pub fn fragment(dialect: Dialect, name: &str, statements: &str) -> Shader {
    let body = format!(
        "layout(location = 0) out vec4 colour;
        void paint(uint x) {{ colour = (1 + vec4((uvec4(x) >> uvec4(4, 12, 20, 28)) & 15u)) / 255; }}
        void main() {{
            uvec2 cell = uvec2(gl_FragCoord.xy);
            {statements}
        }}"
    );
    dialect.compile(vk::ShaderStageFlags::FRAGMENT, name, &body)
}

/// The usual shader, called `painter`.
pub fn hot_fragment() -> Shader {
    fragment(MARKED, "painter", PAINT)
}

/// What `draws` of [`hot_fragment`] over a canvas of the usual size give.
pub fn paintings(draws: u64) -> Expected {
    Expected::of("painter", draws)
}

/// A vertex shader, called `corners`, for a triangle that covers the canvas at `depth`.
pub fn corners_at(depth: f32) -> Shader {
    let source = format!("{CORNER} void main() {{ gl_Position = corner(gl_VertexIndex); gl_Position.z = {depth}; }}");
    Shader::compile(vk::ShaderStageFlags::VERTEX, "vulkan1.0", "corners", &source)
}

/// A canvas of the usual size, with a render pass object.
pub fn plain_canvas(gpu: &Gpu) -> Canvas<'_> {
    Canvas::shaped(gpu, Shape::plain(SIZE)).with_pass(1)
}

pub fn pipeline_of(canvas: &Canvas, shaders: &[Shader]) -> vk::Pipeline {
    let stages: Vec<_> = shaders.iter().map(|shader| shader.stage_info(canvas.gpu.module(shader))).collect();
    canvas.pipeline(&stages, |_| {})
}

pub fn painter(canvas: &Canvas, fragment: Shader) -> vk::Pipeline {
    pipeline_of(canvas, &[corners_at(0.5), fragment])
}

pub fn draw(canvas: &Canvas, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
    canvas.bind(cmd, pipeline);
    validated!(canvas.gpu.cmd_draw(cmd, 3, 1, 0, 0));
}

/// Executes one pass with a draw for each of `pipelines`, and outputs the canvas.
pub fn paint(canvas: &Canvas, pipelines: &[vk::Pipeline]) {
    canvas.run_pass(|cmd| pipelines.iter().for_each(|&pipeline| draw(canvas, cmd, pipeline)));
    canvas.output();
}

/// A whole program: one draw with `fragment`.
pub fn paint_once(gpu: &Gpu, fragment: Shader) {
    let canvas = plain_canvas(gpu);
    paint(&canvas, &[painter(&canvas, fragment)]);
}
