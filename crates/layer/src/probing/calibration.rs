//! Measures a new device's shader clocks, on a queue that the program does not have yet.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::Nanoseconds;
use shaderprof_gpu::{ClockMeter, CommandPool, Commands, Owned, TimestampFormat};
use vulkanalia::prelude::v1_0::*;

use crate::device::Device;
use crate::session::Event;

/// All of a device's calibration waits this long for the GPU at most. It usually takes some milliseconds, but another
/// process can keep the GPU busy, and `vkCreateDevice` must still return.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct MeasuredClocks {
    /// The clocks that run. One that could not be measured is here too, without its rate.
    pub clocks: Vec<ShaderClock>,
    /// A run that outlasted the wait. The GPU may use its objects at any later time.
    unfinished: Mutex<Option<ClockRun>>,
}

/// The objects that measure one clock.
struct ClockRun {
    meter: ClockMeter,
    pool: CommandPool,
    fence: Owned<vk::Fence>,
}

impl MeasuredClocks {
    /// # Safety
    /// The device was just created with these queues and clocks, and the program does not have it yet.
    pub unsafe fn run(device: &Device, queues: &[vk::DeviceQueueCreateInfo], scopes: &[Scope]) -> Self {
        let suits = |queues: &&vk::DeviceQueueCreateInfo| {
            let family = device.family(queues.queue_family_index);
            queues.flags.is_empty()
                && family.queue_flags.contains(vk::QueueFlags::COMPUTE)
                && family.timestamp_valid_bits > 0
        };
        let family = queues.iter().find(suits).map(|queues| queues.queue_family_index);
        let (deadline, mut unfinished) = (Instant::now() + LONGEST_WAIT, None);
        let mut measure = |scope| {
            let family = family.filter(|_| unfinished.is_none())?;
            // SAFETY: the caller promises the clock and the queue, and no earlier run is pending.
            unsafe {
                let mut run = ClockRun::new(device, family, scope).ok()?;
                let measured = run.measure(device, family, deadline);
                if matches!(measured, Err(Failure::TimedOut)) {
                    unfinished = Some(run);
                }
                measured.ok()
            }
        };
        let clock = |&scope| measure(scope).unwrap_or(Some(ShaderClock::uncalibrated(scope)));
        let clocks = scopes.iter().filter_map(clock).collect();
        if unfinished.is_some() {
            device.session.trace(|| {
                Event::Note(format!(
                    "The GPU did not answer within {} s when the device was created, so the shader clock is not \
                     calibrated. Shares still hold, but times inside shaders are in ticks. Stop other programs that \
                     use the GPU, and record again.",
                    LONGEST_WAIT.as_secs()
                ))
            });
        }
        Self { clocks, unfinished: Mutex::new(unfinished) }
    }

    /// Destroys what is left, before the device goes. Objects that the GPU may even now be using are left alone.
    pub fn release(&self) {
        if let Some(mut run) = self.unfinished.lock().take()
            && run.fence.take_signal(Nanoseconds::from(LONGEST_WAIT).0) == Ok(false)
        {
            std::mem::forget(run);
        }
    }
}

impl ClockRun {
    /// # Safety
    /// The device has this clock and buffer addresses turned on.
    unsafe fn new(device: &Device, family: u32, scope: Scope) -> VkResult<Self> {
        Ok(Self {
            // SAFETY: the caller makes the same promise.
            meter: unsafe { ClockMeter::new(&device.gpu, scope) }?,
            pool: CommandPool::new(&device.gpu, family, device.set_loader_data)?,
            fence: Owned::fence(&device.gpu)?,
        })
    }

    /// Returns `None` if the clock stands still.
    ///
    /// # Safety
    /// The family computes and has timestamps, and nothing else is using its first queue.
    unsafe fn measure(
        &mut self,
        device: &Device,
        family: u32,
        deadline: Instant,
    ) -> Result<Option<ShaderClock>, Failure> {
        let (gpu, valid_bits) = (&device.gpu, device.family(family).timestamp_valid_bits);
        let timestamps = TimestampFormat { valid_bits, period: device.timestamp_period };
        // SAFETY: the caller promises the queue. A run succeeds, and its pool is reset, only once it has finished.
        unsafe {
            let queue = gpu.get_device_queue(family, 0);
            if let Some(set_loader_data) = device.set_loader_data {
                set_loader_data(gpu.handle, queue.as_raw() as *mut _);
            }
            self.meter.measure(timestamps, Duration::ZERO, |record: &dyn Fn(Commands)| {
                let buffers = [self.pool.record(record)?];
                gpu.queue_submit(queue, &[vk::SubmitInfo::builder().command_buffers(&buffers)], *self.fence)?;
                let time_left = Nanoseconds::from(deadline.saturating_duration_since(Instant::now()));
                if !self.fence.take_signal(time_left.0)? {
                    return Err(Failure::TimedOut);
                }
                Ok(self.pool.reset()?)
            })
        }
    }
}

enum Failure {
    TimedOut,
    Vulkan,
}

impl From<vk::ErrorCode> for Failure {
    fn from(_: vk::ErrorCode) -> Self {
        Self::Vulkan
    }
}
