//! The program that is measured: a compute and a fragment shader in turn, each in its own submit.

use std::process;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use shaderprof_suite::measuring::{peak_bytes, quartiles};
use shaderprof_suite::parts::{Canvas, Shape, churn, vertex_shader};
use shaderprof_suite::prelude::*;

/// The shaders' names, which are their stages too, in the order of [`Cost::subgroup_ns`].
pub const SHADERS: [&str; 2] = ["compute", "fragment"];
/// The side of the target, in pixels.
const SIDE: u32 = 128;
/// The side of a workgroup. The grid has as many invocations as the target has pixels.
const GROUP_SIDE: u32 = 8;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Workload {
    /// The iterations of each shader's loop.
    pub steps: u32,
    /// After one that compiles the shaders and is not measured.
    pub frames: u32,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Cost {
    /// For each shader, the lower quartile of the time from submit to fence, over its subgroups.
    pub subgroup_ns: [f64; 2],
    pub peak_bytes: u64,
}

impl Workload {
    pub fn run(&self) -> Cost {
        let gpu = &Gpu::new(&Setup::vulkan(1, 2));
        let canvas = Canvas::shaped(gpu, Shape::plain([SIDE; 2])).with_pass(1);
        let (buffers, fence) = ([self.dispatch(gpu), self.draw(&canvas)], gpu.fence());
        let execute = |cmd| {
            let (start, buffers) = (Instant::now(), [cmd]);
            let batch = vk::SubmitInfo::builder().command_buffers(&buffers);
            validated!(gpu.queue_submit(gpu.queue, &[batch], fence)).unwrap();
            gpu.wait(fence);
            validated!(gpu.reset_fences(&[fence])).unwrap();
            start.elapsed().as_nanos() as f64
        };
        let frames: Vec<[f64; 2]> = (0..=self.frames).map(|_| buffers.map(execute)).collect();

        let subgroups = f64::from(SIDE * SIDE / gpu.subgroup_size());
        Cost {
            subgroup_ns: [0, 1].map(|shader| quartiles(frames[1..].iter().map(|frame| frame[shader]))[0] / subgroups),
            peak_bytes: peak_bytes(process::id()).unwrap(),
        }
    }

    fn compile(&self, stage: vk::ShaderStageFlags, name: &str, body: &str) -> Shader {
        Shader::compile(stage, "vulkan1.1", name, &(churn(self.steps) + body))
    }

    fn dispatch(&self, gpu: &Gpu) -> vk::CommandBuffer {
        let body = format!(
            "layout(local_size_x = {GROUP_SIDE}, local_size_y = {GROUP_SIDE}) in;
            layout(binding = 0) buffer Data {{ uint values[]; }};
            void main() {{
                uint i = gl_GlobalInvocationID.y * {SIDE} + gl_GlobalInvocationID.x;
                values[i] = churn(i);
            }}"
        );
        let data = gpu.buffer((SIDE * SIDE * 4).into(), vk::BufferUsageFlags::STORAGE_BUFFER);
        let (set_layout, set) = gpu.storage_set(&[data.handle]);
        let layout = gpu.pipeline_layout(&[set_layout], 0);
        let pipeline = gpu.compute_pipeline(layout, &self.compile(vk::ShaderStageFlags::COMPUTE, SHADERS[0], &body));
        gpu.record(|cmd| {
            gpu.bind_compute(cmd, pipeline);
            gpu.bind_sets(cmd, layout, &[set]);
            validated!(gpu.cmd_dispatch(cmd, SIDE / GROUP_SIDE, SIDE / GROUP_SIDE, 1));
        })
    }

    fn draw(&self, canvas: &Canvas) -> vk::CommandBuffer {
        let gpu = canvas.gpu;
        let body = "
            layout(location = 0) out vec4 colour;
            void main() { colour = unpackUnorm4x8(churn(uint(gl_FragCoord.x) + 4096 * uint(gl_FragCoord.y))); }";
        let shaders = [vertex_shader(), self.compile(vk::ShaderStageFlags::FRAGMENT, SHADERS[1], body)];
        let pipeline = canvas.pipeline(&shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader))), |_| {});
        gpu.record(|cmd| {
            canvas.in_pass(cmd, vk::SubpassContents::INLINE, || {
                canvas.bind(cmd, pipeline);
                validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0));
            });
        })
    }
}
