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

/// The shader that measures one clock, with all that it uses. It must outlive the work that it records.
pub struct ClockMeter {
    scope: Scope,
    pipeline: Owned<vk::Pipeline>,
    _layout: Owned<vk::PipelineLayout>,
    queries: Owned<vk::QueryPool>,
    buffer: Buffer,
    _scratch: Buffer,
}

impl ClockMeter {
    /// # Safety
    /// The device has `bufferDeviceAddress` and the clock enabled.
    pub unsafe fn new(device: &Arc<Device>, scope: Scope) -> VkResult<Self> {
        let usage = vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let buffer = Buffer::new(device, TIMESTAMPS_AT + 16, usage, Placement::Host)?;
        let scratch = Buffer::new(
            device,
            ClockSample::SCRATCH_BYTES,
            usage,
            Placement::Like(vk::MemoryPropertyFlags::DEVICE_LOCAL),
        )?;
        let queries = Owned::timestamps(device, 2)?;
        let words = ClockSample::shader(scope.into(), buffer.address, scratch.address)
            .map_err(|_| vk::ErrorCode::UNKNOWN)?
            .to_words();
        // SAFETY: the caller has enabled what the module declares, and it has no bindings.
        unsafe {
            let layout = Owned::new(device, device.create_pipeline_layout(&Default::default(), None)?);
            Ok(Self {
                scope,
                pipeline: Owned::compute(device, &words, *layout)?,
                _layout: layout,
                queries,
                buffer,
                _scratch: scratch,
            })
        }
    }

    /// Returns `None` if the clock stands still. See [`ShaderClock::calibrate`] for `wrap_wait`.
    ///
    /// # Safety
    /// `run` records and submits, on a compute queue with these timestamps, and succeeds only once the work has
    /// finished. No work from an earlier call is pending.
    pub unsafe fn measure<E>(
        &mut self,
        timestamps: TimestampFormat,
        wrap_wait: Duration,
        mut run: impl FnMut(&dyn Fn(Commands)) -> Result<(), E>,
    ) -> Result<Option<ShaderClock>, E> {
        ShaderClock::calibrate(self.scope, wrap_wait, |rounds, spans| {
            // SAFETY: the device lives, since it is about to run this, and the last run has finished.
            unsafe {
                self.buffer.poke(0, rounds);
                self.buffer.poke(4, spans);
            }
            run(&|commands| self.record(commands))?;
            // SAFETY: `run` has waited, and the timestamps are aligned.
            unsafe {
                let [start, end] = [0, 8].map(|offset| Ticks(self.buffer.peek(TIMESTAMPS_AT + offset).unwrap_or(0)));
                let sample = ClockSample::read(self.buffer.bytes(0, ClockSample::BUFFER_BYTES));
                Ok((sample, timestamps.elapsed_ns(start, end)))
            }
        })
    }

    fn record(&self, commands: Commands) {
        let (device, queries) = (commands.device(), *self.queries);
        commands.reset_queries(queries, 0, 2);
        // SAFETY: the buffer is recording for a compute queue, and the pipeline needs nothing bound.
        unsafe {
            device.cmd_bind_pipeline(commands.handle(), vk::PipelineBindPoint::COMPUTE, *self.pipeline);
            commands.timestamp(queries, 0);
            commands.barrier(Access::ALL, Access::ALL);
            device.cmd_dispatch(commands.handle(), 1, 1, 1);
        }
        commands.timestamp(queries, 1);
        commands.barrier(Access::ALL, Access::ALL);
        commands.copy_queries(queries, 0, 2, (self.buffer.handle(), TIMESTAMPS_AT));
        commands.barrier(Access::ALL, Access::HOST_READ);
    }
}
