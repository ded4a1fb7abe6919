//! Runs the shader that calibrates a shader clock.

use std::sync::Arc;
use std::time::Duration;

use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::Ticks;
use shaderprof_spirv::ClockSample;
use vulkanalia::prelude::v1_0::*;

use crate::{Access, Buffer, Commands, Device, Owned, Placement, TimestampFormat};

/// Where the two timestamps go in the buffer.
const TIMESTAMPS_AT: u64 = ClockSample::BUFFER_BYTES.next_multiple_of(8);

/// Measures one clock. `None` if it stands still. See [`ShaderClock::calibrate`] for `wrap_wait`.
///
/// # Safety
/// The device has `bufferDeviceAddress` and the clock enabled. `run` records, submits and waits, on a
/// compute queue with these timestamps.
pub unsafe fn calibrate_shader_clock<E: From<vk::ErrorCode>>(
    device: &Arc<Device>,
    timestamps: TimestampFormat,
    (scope, wrap_wait): (Scope, Duration),
    run: impl Fn(&dyn Fn(Commands)) -> Result<(), E>,
) -> Result<Option<ShaderClock>, E> {
    const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
    let usage = vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
    let mut buffer = Buffer::new(device, TIMESTAMPS_AT + 16, usage, Placement::Host)?;
    let queries = Owned::timestamps(device, 2)?;
    let words = ClockSample::shader(scope.into(), buffer.address).map_err(|_| vk::ErrorCode::UNKNOWN)?.to_words();
    // SAFETY: the caller has enabled what the module declares, and it has no bindings.
    let (pipeline, _layout) = unsafe {
        let layout = Owned::new(device, device.create_pipeline_layout(&Default::default(), None)?);
        (Owned::compute(device, &words, *layout)?, layout)
    };

    ShaderClock::calibrate(scope, wrap_wait, |rounds| {
        // SAFETY: the last run has been waited for.
        unsafe { buffer.bytes_mut() }.iter_mut().zip(rounds.to_le_bytes()).for_each(|(byte, value)| *byte = value);
        run(&|commands| {
            commands.reset_queries(*queries, 0, 2);
            // SAFETY: the pipeline needs nothing bound.
            unsafe {
                device.cmd_bind_pipeline(commands.handle(), COMPUTE, *pipeline);
                commands.timestamp(*queries, 0);
                commands.barrier(Access::ALL, Access::ALL);
                device.cmd_dispatch(commands.handle(), 1, 1, 1);
            }
            commands.timestamp(*queries, 1);
            commands.barrier(Access::ALL, Access::ALL);
            commands.copy_queries(*queries, 0, 2, (buffer.handle(), TIMESTAMPS_AT));
            commands.barrier(Access::ALL, Access::HOST_READ);
        })?;
        // SAFETY: `run` has waited.
        unsafe {
            let [start, end] = [0, 8].map(|offset| Ticks(buffer.peek(TIMESTAMPS_AT + offset).unwrap_or(0)));
            Ok((ClockSample::read(buffer.bytes(0, ClockSample::BUFFER_BYTES)), timestamps.elapsed_ns(start, end)))
        }
    })
}
