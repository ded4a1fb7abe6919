//! A heavy and a light compute shader, whose costs differ by a factor of thousands.

use shaderprof_suite::Report;
use shaderprof_suite::prelude::*;

use super::{LEAST_STEP_NS, churning_shader, round_of};

/// The dispatches in a round.
pub const ROUND: u64 = 5;

/// The most workgroups that a planted shader may be given.
const MAX_GROUPS: u64 = 8;
pub const GROUP_SIZE: u32 = 128;
pub const HEAVY_STEPS: u32 = 30_000;

pub fn heavy_shader(name: &str) -> Shader {
    churning_shader(name, GROUP_SIZE, HEAVY_STEPS)
}

pub fn light_shader(name: &str) -> Shader {
    churning_shader(name, GROUP_SIZE, 1)
}

/// The two shaders and their buffer, whose contents depend on every dispatch and on their order.
pub struct Planted<'a> {
    gpu: &'a Gpu,
    pub data: Buffer,
    pub set_layout: vk::DescriptorSetLayout,
    pub set: vk::DescriptorSet,
    pub layout: vk::PipelineLayout,
    pub heavy: vk::Pipeline,
    pub light: vk::Pipeline,
}

impl<'a> Planted<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self::with(gpu, |layout, shader| gpu.compute_pipeline(layout, shader))
    }

    /// The same, with the pipelines made by `create`.
    pub fn with(gpu: &'a Gpu, create: impl Fn(vk::PipelineLayout, &Shader) -> vk::Pipeline) -> Self {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_SRC;
        let data = gpu.buffer(MAX_GROUPS * u64::from(GROUP_SIZE) * 4, usage);
        let (set_layout, set) = gpu.storage_set(&[data.handle]);
        let layout = gpu.pipeline_layout(&[set_layout], 0);
        Self {
            gpu,
            data,
            set_layout,
            set,
            layout,
            heavy: create(layout, &heavy_shader("heavy")),
            light: create(layout, &light_shader("light")),
        }
    }

    pub fn bind(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
        self.gpu.bind_compute(cmd, pipeline);
        self.gpu.bind_sets(cmd, self.layout, &[self.set]);
    }

    /// Records `groups` workgroups of the bound shader, and a barrier.
    pub fn dispatch_bound(&self, cmd: vk::CommandBuffer, groups: u32) {
        validated!(self.gpu.cmd_dispatch(cmd, groups, 1, 1));
        self.gpu.barrier(cmd);
    }

    pub fn dispatch(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline, groups: u32) {
        self.bind(cmd, pipeline);
        self.dispatch_bound(cmd, groups);
    }

    pub fn round(&self, cmd: vk::CommandBuffer) {
        for pipeline in round_of(self.heavy, self.light) {
            self.dispatch(cmd, pipeline, 1);
        }
    }

    /// A new command buffer that holds a round.
    pub fn recorded_round(&self) -> vk::CommandBuffer {
        self.gpu.record(|cmd| self.round(cmd))
    }

    pub fn run_round(&self) {
        self.gpu.execute(&[self.recorded_round()]);
    }

    pub fn output(&self) {
        output(&self.data.bytes());
    }
}

/// The plainest program: one round.
pub fn one_round(gpu: &Gpu) {
    let planted = Planted::new(gpu);
    planted.run_round();
    planted.output();
}

/// Records `count` dispatches of a shader called `idle`, which touches nothing.
pub fn idle_dispatches(gpu: &Gpu, cmd: vk::CommandBuffer, count: u64) {
    let shader = Shader::compute("idle", "layout(local_size_x = 1) in; void main() {}");
    gpu.bind_compute(cmd, gpu.compute_pipeline(gpu.pipeline_layout(&[], 0), &shader));
    for _ in 0..count {
        validated!(gpu.cmd_dispatch(cmd, 1, 1, 1));
    }
}

/// The check for a program that executes `rounds` rounds and no other dispatch.
pub fn records_rounds(rounds: u64) -> impl Fn(&Program) {
    move |program| assert_rounds(&program.record(&[]).report, rounds)
}

/// The report has exactly `rounds` rounds of dispatches, all timed.
#[track_caller]
pub fn assert_rounds(report: &Report, rounds: u64) {
    assert_eq!(report.untimed, 0, "{:?}", report.untimed_reasons);
    assert_eq!(report.dispatches, rounds * ROUND);
    assert_charged(report, ["heavy", "light"], rounds);
}

/// The two shaders were timed for `rounds` rounds, and each call of the heavy one has its time.
#[track_caller]
pub fn assert_charged(report: &Report, [heavy, light]: [&str; 2], rounds: u64) {
    let fastest = |name: &str, calls: u64| {
        let shader = report.shader(name);
        assert_eq!((shader.stage.as_str(), shader.calls), ("compute", calls), "{name}");
        let rows = report.dispatch_list.iter().filter(|row| row.hash == shader.hash);
        let times: Vec<u64> = rows.map(|row| row.gpu_ns).collect();
        assert_eq!(times.len() as u64, calls, "rows of {name}");
        assert_eq!(Some(times.iter().sum()), shader.gpu_ns, "total of {name}");
        times.into_iter().min().unwrap()
    };
    fastest(light, rounds * (ROUND - 1));
    assert!(fastest(heavy, rounds) >= u64::from(HEAVY_STEPS) * LEAST_STEP_NS, "{:#?}", report.dispatch_list);
}
