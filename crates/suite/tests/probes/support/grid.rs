//! Compute shaders in which a workgroup is a cell.

use shaderprof_suite::prelude::*;

use super::checks::Expected;
use super::glsl::{Dialect, IN_HOT, MARKED};
use super::{CELLS, SIZE};

/// The invocations in a workgroup.
pub const GROUP: u64 = 8;

/// A shader whose workgroups are slow where `condition` holds.
pub fn kernel(dialect: Dialect, name: &str, condition: &str) -> Shader {
    let body = format!(
        "layout(local_size_x = 4, local_size_y = 2) in;
        layout(binding = 0) buffer Data {{ uint values[]; }};
        layout(constant_id = 0) const uint variant = 0;
        void main() {{
            uvec2 cell = gl_WorkGroupID.xy;
            uint result = work(cell, {condition}) * (gl_LocalInvocationIndex + 1) + gl_WorkGroupID.z + variant;
            atomicAdd(values[(cell.y * {} + cell.x) % {CELLS}], result);
        }}",
        SIZE[0]
    );
    dialect.compile(vk::ShaderStageFlags::COMPUTE, name, &body)
}

/// The usual shader, called `grid`.
pub fn hot_kernel() -> Shader {
    kernel(MARKED, "grid", IN_HOT)
}

/// What `dispatches` of the usual size of [`hot_kernel`] give.
pub fn grids(dispatches: u64) -> Expected {
    Expected::of("grid", dispatches * GROUP)
}

/// A word for each cell, bound as set 0.
pub struct Grid<'a> {
    gpu: &'a Gpu,
    pub data: Buffer,
    pub set_layout: vk::DescriptorSetLayout,
    pub set: vk::DescriptorSet,
    pub layout: vk::PipelineLayout,
}

impl<'a> Grid<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        let data = gpu.buffer(CELLS * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
        let (set_layout, set) = gpu.storage_set(&[data.handle]);
        Self { gpu, data, set_layout, set, layout: gpu.pipeline_layout(&[set_layout], 0) }
    }

    pub fn pipeline(&self, shader: &Shader) -> vk::Pipeline {
        self.gpu.compute_pipeline(self.layout, shader)
    }

    pub fn bind(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
        self.gpu.bind_compute(cmd, pipeline);
        self.gpu.bind_sets(cmd, self.layout, &[self.set]);
    }

    /// Records a dispatch and a barrier.
    pub fn dispatch_sized(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline, [x, y, z]: [u32; 3]) {
        self.bind(cmd, pipeline);
        validated!(self.gpu.cmd_dispatch(cmd, x, y, z));
        self.gpu.barrier(cmd);
    }

    pub fn dispatch(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
        self.dispatch_sized(cmd, pipeline, [SIZE[0], SIZE[1], 1]);
    }

    /// Executes one dispatch in a submit of its own.
    pub fn run(&self, pipeline: vk::Pipeline) {
        self.gpu.run(|cmd| self.dispatch(cmd, pipeline));
    }

    pub fn output(&self) {
        assert!(self.data.words().iter().any(|&word| word != 0), "nothing was computed");
        output(&self.data.bytes());
    }
}

/// A whole program: one dispatch of `shader`.
pub fn dispatch_once(gpu: &Gpu, shader: &Shader) {
    let grid = Grid::new(gpu);
    grid.run(grid.pipeline(shader));
    grid.output();
}

/// The plainest program.
pub fn one_grid(gpu: &Gpu) {
    dispatch_once(gpu, &hot_kernel());
}
