//! Many dispatches that do nothing, to measure what recording one costs.

use std::time::Instant;

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use shaderprof_gpu::{Buffer, Commands, Owned};
use shaderprof_replay::Context;
use vulkanalia::bytecode::Bytecode;
use vulkanalia::prelude::v1_0::*;

pub(super) const SHADER: &[u8] = include_bytes!("idle.comp.spv");
const IN_SUBMIT: u32 = 100;
const SUBMITS: u32 = 100;

/// Threads that start later inherit this. Left to the scheduler, the time of waking one swings threefold.
pub(super) fn keep_to_one_core() -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(sched_getcpu());
    Ok(sched_setaffinity(None, &cores)?)
}

/// The wall time of one, in nanoseconds. With timestamps, the program times each as a profiler would.
pub(super) fn time(context: &Context, with_timestamps: bool) -> Result<u128> {
    let device = context.device();
    // SAFETY: the shader has no bindings, and both objects outlive the work.
    let (pipeline, _layout) = unsafe {
        let layout = Owned::new(device, device.create_pipeline_layout(&Default::default(), None)?);
        (Owned::compute(device, Bytecode::new(SHADER)?.code(), *layout)?, layout)
    };
    let (queries, results) =
        (Owned::timestamps(device, 2 * IN_SUBMIT)?, Buffer::staging(device, 16 * u64::from(IN_SUBMIT))?);
    let record = |commands: Commands| {
        let stamp = |query| with_timestamps.then(|| commands.timestamp(*queries, query));
        with_timestamps.then(|| commands.reset_queries(*queries, 0, 2 * IN_SUBMIT));
        for dispatch in 0..IN_SUBMIT {
            stamp(2 * dispatch);
            // SAFETY: the pipeline needs nothing bound.
            unsafe {
                device.cmd_bind_pipeline(commands.handle(), vk::PipelineBindPoint::COMPUTE, *pipeline);
                device.cmd_dispatch(commands.handle(), 1, 1, 1);
            }
            stamp(2 * dispatch + 1);
        }
        with_timestamps.then(|| commands.copy_queries(*queries, 0, 2 * IN_SUBMIT, (results.handle(), 0)));
    };
    // The first may compile.
    context.run(record)?;
    let started = Instant::now();
    (0..SUBMITS).try_for_each(|_| context.run(record).map(drop))?;
    Ok(started.elapsed().as_nanos() / u128::from(SUBMITS * IN_SUBMIT))
}
