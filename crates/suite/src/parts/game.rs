//! A program that draws frame after frame, of a scene that moves with the wall clock.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use super::{CORNER, Canvas, churn};
use crate::prelude::*;

/// The scene is in one of this many poses.
const POSES: u32 = 4;
const TIME_OF_POSE: Duration = Duration::from_millis(3);
/// A game that never rested would starve the tests beside it.
const REST: Duration = Duration::from_micros(500);

/// How a game runs. Each submit is one frame.
#[derive(Clone, Copy)]
pub struct Game {
    /// With 0 it runs until there is a file [`Self::QUIT`].
    pub frames: u32,
    /// It records one command buffer for each pose as it starts, and only submits those.
    pub records_once: bool,
}

impl Game {
    pub const FRAMES_VARIABLE: &str = "SHADERPROF_TEST_GAME_FRAMES";
    pub const RECORDS_ONCE_VARIABLE: &str = "SHADERPROF_TEST_GAME_RECORDS_ONCE";
    pub const QUIT: &str = "quit";

    /// Without the variables, it shows each pose twice and ends.
    pub fn from_variables() -> Self {
        let frames = env::var(Self::FRAMES_VARIABLE).map_or(2 * POSES, |frames| frames.parse().unwrap());
        Self { frames, records_once: env::var_os(Self::RECORDS_ONCE_VARIABLE).is_some() }
    }

    /// Runs the frames that `record` records for each pose. They leave their result in `picture`.
    ///
    /// Each picture goes to `show` when it is first seen, and the first frames have every pose in order. So `show` gets
    /// the same in every run, however long, unless something changes a picture.
    pub fn play(
        self,
        gpu: &Gpu,
        picture: &Buffer,
        mut show: impl FnMut(&[u8]),
        record: impl Fn(vk::CommandBuffer, u32),
    ) {
        let buffers = Vec::from_iter((0..POSES).map(|_| gpu.record(|_| ())));
        let (fence, started, mut seen) = (gpu.fence(), Instant::now(), Vec::new());
        let is_over = |frame| if self.frames == 0 { Path::new(Self::QUIT).exists() } else { frame >= self.frames };
        for frame in (0..).take_while(|&frame| !is_over(frame)) {
            let by_clock = (started.elapsed().as_nanos() / TIME_OF_POSE.as_nanos()) as u32;
            let pose = if frame < POSES { frame } else { by_clock % POSES };
            let cmd = buffers[pose as usize];
            if frame < POSES || !self.records_once {
                gpu.record_into(cmd, &vk::CommandBufferBeginInfo::default(), |cmd| {
                    record(cmd, pose);
                    gpu.barrier(cmd);
                });
            }
            validated!(gpu.queue_submit(gpu.queue, &[vk::SubmitInfo::builder().command_buffers(&[cmd])], fence))
                .unwrap();
            gpu.wait(fence);
            validated!(gpu.reset_fences(&[fence])).unwrap();
            let bytes = picture.bytes();
            if !seen.contains(&bytes) {
                show(&bytes);
                seen.push(bytes);
            }
            thread::sleep(REST);
        }
    }

    /// Plays frames of one pass on a black `canvas`. `draw` records what is in the pass.
    pub fn play_on(self, canvas: &Canvas, show: impl FnMut(&[u8]), draw: impl Fn(vk::CommandBuffer, u32)) {
        let texels = canvas.texel_buffer();
        self.play(canvas.gpu, &texels, show, |cmd, pose| {
            canvas.clear(cmd);
            canvas.in_own_pass(cmd, || draw(cmd, pose));
            canvas.copy_to(cmd, &texels);
        });
    }
}

/// Draws a triangle over the whole canvas, in one `pose`, with [`posed_vertex`].
pub fn draw_pose(gpu: &Gpu, cmd: vk::CommandBuffer, pose: u32) {
    validated!(gpu.cmd_draw(cmd, 3, 1, 0, pose));
}

/// GLSL that hands the pose to the fragment shader.
pub fn posed_vertex() -> String {
    format!(
        "{CORNER}
        layout(location = 0) flat out uint pose;
        void main() {{
            pose = gl_InstanceIndex;
            gl_Position = corner(gl_VertexIndex);
        }}"
    )
}

/// GLSL whose time is in `rounds` of `steps` steps. Only the first round shows in the picture, but no compiler can
/// know that. `// more` stands where a statement can change `colour` at `pixel`.
pub fn posed_fragment(steps: u32, rounds: u32) -> String {
    format!(
        "{}
        layout(location = 0) flat in uint pose;
        layout(location = 0) out vec4 colour;
        void main() {{
            uvec2 pixel = uvec2(gl_FragCoord.xy);
            uint shown = churn((pixel.x << 16) + (pixel.y << 4) + pose), wasted = shown;
            for (uint round = 1; round < {rounds}; round++) wasted = churn(wasted);
            colour = vec4(unpackUnorm4x8(shown & 0x7f7f7f7f).rgb, 1);
            if (wasted == 0x12345678) colour.r = 1;
            // more
        }}",
        churn(steps)
    )
}
