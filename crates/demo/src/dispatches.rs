//! Many dispatches that do nothing, to measure what recording one costs.

use std::time::{Duration, Instant};

use anyhow::Result;
use shaderprof_gpu::{Buffer, Commands, Owned};
use shaderprof_replay::Context;
use vulkanalia::bytecode::Bytecode;
use vulkanalia::prelude::v1_0::*;

pub(super) const SHADER: &[u8] = include_bytes!("idle.comp.spv");
const DISPATCHES_PER_SUBMIT: u32 = 100;
const SUBMITS: u32 = 100;

/// Pins this thread, and the driver's threads that start later, to one core. If the scheduler places them, the time
/// that it takes to wake one varies threefold.
pub(super) fn keep_to_one_core() -> Result<()> {
    Ok(shaderprof_os::threads::keep_to_one_core()?)
}

/// Gives the mean wall time of one dispatch.
pub(super) fn time(context: &Context, with_timestamps: bool) -> Result<Duration> {
    let device = context.device();
    // SAFETY: the shader has no bindings, and both objects outlive the work.
    let (pipeline, _layout) = unsafe {
        let layout = Owned::new(device, device.create_pipeline_layout(&Default::default(), None)?);
        (Owned::compute(device, Bytecode::new(SHADER)?.code(), *layout)?, layout)
    };
    let (queries, results) = (
        Owned::timestamps(device, 2 * DISPATCHES_PER_SUBMIT)?,
        Buffer::staging(device, 16 * u64::from(DISPATCHES_PER_SUBMIT))?,
    );
    let record = |commands: Commands| {
        let stamp = |query| {
            if with_timestamps {
                commands.timestamp(*queries, query);
            }
        };
        if with_timestamps {
            commands.reset_queries(*queries, 0, 2 * DISPATCHES_PER_SUBMIT);
        }
        for dispatch in 0..DISPATCHES_PER_SUBMIT {
            stamp(2 * dispatch);
            // SAFETY: the pipeline needs nothing bound.
            unsafe {
                device.cmd_bind_pipeline(commands.handle(), vk::PipelineBindPoint::COMPUTE, *pipeline);
                device.cmd_dispatch(commands.handle(), 1, 1, 1);
            }
            stamp(2 * dispatch + 1);
        }
        if with_timestamps {
            commands.copy_queries(*queries, 0, 2 * DISPATCHES_PER_SUBMIT, (results.handle(), 0));
        }
    };
    // The first submit is not timed, because the driver may compile the shader during it.
    context.run(record)?;
    let started = Instant::now();
    for _ in 0..SUBMITS {
        context.run(record)?;
    }
    Ok(started.elapsed() / (SUBMITS * DISPATCHES_PER_SUBMIT))
}
