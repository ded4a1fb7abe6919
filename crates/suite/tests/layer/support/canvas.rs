//! A heavy and a light fragment shader, and rounds of draws with them.

pub use shaderprof_suite::parts::{AREA, CORNER, Canvas, rendering_setup, vertex_shader};
use shaderprof_suite::prelude::*;
use shaderprof_suite::{DriverKind, Report};

use super::{LEAST_STEP_NS, churn, round_of};

pub const HEAVY_PAINT_STEPS: u32 = 20_000;

/// The fragments that the driver counts for a triangle that covers [`AREA`].
pub fn covering_fragments(program: &Program) -> u64 {
    let side = u64::from(AREA.extent.width);
    // Old lavapipe clips it into two triangles, and counts the blocks of 4x4 pixels along their common edge for both.
    side * side + if program.driver_kind() == DriverKind::OldLavapipe { side * 4 } else { 0 }
}

/// The heavy shader and the light one.
pub fn fragment_shaders() -> [Shader; 2] {
    let main = "
        layout(location = 0) out vec4 colour;
        void main() {
            uint seed = uint(gl_FragCoord.x) + 64 * uint(gl_FragCoord.y);
            colour = vec4(1 + (churn(seed) >> 30)) / 255;
        }";
    [("heavy_paint", HEAVY_PAINT_STEPS), ("light_paint", 1)].map(|(name, steps)| {
        let source = churn(steps) + main;
        Shader::compile(vk::ShaderStageFlags::FRAGMENT, "vulkan1.0", name, &source)
    })
}

/// Drawing with the heavy and the light shader.
pub trait Rounds {
    /// The heavy and the light pipeline for `subpass`, with `geometry` before the fragment stage.
    fn painters_of(&self, geometry: &[Shader], subpass: u32) -> [vk::Pipeline; 2];
    /// The heavy and the light pipeline.
    fn painters(&self) -> [vk::Pipeline; 2];
    /// Records a round in which `draw` makes each draw.
    fn round_by(&self, cmd: vk::CommandBuffer, painters: [vk::Pipeline; 2], draw: impl Fn());
    fn round(&self, cmd: vk::CommandBuffer, painters: [vk::Pipeline; 2]);
}

impl Rounds for Canvas<'_> {
    fn painters_of(&self, geometry: &[Shader], subpass: u32) -> [vk::Pipeline; 2] {
        fragment_shaders().map(|fragment| {
            let shaders = geometry.iter().chain([&fragment]);
            let stages = shaders.map(|shader| shader.stage_info(self.gpu.module(shader)));
            self.pipeline(&stages.collect::<Vec<_>>(), |info| info.subpass = subpass)
        })
    }

    fn painters(&self) -> [vk::Pipeline; 2] {
        self.painters_of(&[vertex_shader()], 0)
    }

    fn round_by(&self, cmd: vk::CommandBuffer, [heavy, light]: [vk::Pipeline; 2], draw: impl Fn()) {
        for pipeline in round_of(heavy, light) {
            self.bind(cmd, pipeline);
            draw();
        }
    }

    fn round(&self, cmd: vk::CommandBuffer, painters: [vk::Pipeline; 2]) {
        self.round_by(cmd, painters, || validated!(self.gpu.cmd_draw(cmd, 3, 1, 0, 0)));
    }
}

/// The check for a program that draws `rounds` rounds in `passes` passes, with and without
/// `--draws`.
pub fn records_painting(passes: u64, rounds: u64) -> impl Fn(&Program) {
    move |program| {
        assert_timed_by_pass(&program.record(&[]).report, passes, rounds);
        assert_timed_by_draw(&program.record(&["--draws"]).report, passes, rounds);
    }
}

#[track_caller]
pub fn assert_painting_counted(report: &Report, passes: u64, rounds: u64) {
    assert_eq!(report.untimed, 0, "{:?}", report.untimed_reasons);
    assert_eq!(report.draws, rounds * 5);
    let calls: u64 = report.passes.iter().map(|pass| pass.calls).sum();
    assert_eq!(calls, passes, "{:?}", report.passes);
    assert!(report.passes.iter().all(|pass| pass.gpu_ns > 0));
    for (name, calls) in [("heavy_paint", rounds), ("light_paint", rounds * 4)] {
        let shader = report.shader(name);
        assert_eq!((shader.stage.as_str(), shader.calls), ("fragment", calls));
    }
}

#[track_caller]
pub fn assert_timed_by_pass(report: &Report, passes: u64, rounds: u64) {
    assert_painting_counted(report, passes, rounds);
    assert_eq!(report.shader("heavy_paint").gpu_ns, None);
}

#[track_caller]
pub fn assert_timed_by_draw(report: &Report, passes: u64, rounds: u64) {
    assert_painting_counted(report, passes, rounds);
    let [heavy, light] = ["heavy_paint", "light_paint"].map(|name| report.shader(name));
    assert!(heavy.median_ns >= Some(u64::from(HEAVY_PAINT_STEPS) * LEAST_STEP_NS), "{heavy:?} {light:?}");
    let in_passes: u64 = report.passes.iter().map(|pass| pass.gpu_ns).sum();
    let in_draws = heavy.gpu_ns.unwrap() + light.gpu_ns.unwrap();
    assert!(in_draws <= in_passes, "{heavy:?} {light:?} {:?}", report.passes);
}
