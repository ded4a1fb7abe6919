//! Measures a device's shader clocks: as it is created, or in a submit of the program's once probes are ordered.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::Nanoseconds;
use shaderprof_gpu::{ClockMeter, CommandPool, Commands, Owned, TimestampFormat};
use vulkanalia::prelude::v1_0::*;

use crate::device::{Device, Queue};
use crate::session::Event;

/// All of a device's calibration waits this long for the GPU at most. It usually takes some milliseconds, but another
/// process can keep the GPU busy, and the program's call must still return.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct MeasuredClocks {
    scopes: Vec<Scope>,
    clocks: OnceLock<Vec<ShaderClock>>,
    /// The next submit to a suitable queue is to measure them.
    is_wanted: AtomicBool,
    /// A run that outlasted the wait. The GPU may use its objects at any later time.
    unfinished: Mutex<Option<ClockRun>>,
}

/// The objects that measure one clock.
struct ClockRun {
    meter: ClockMeter,
    pool: CommandPool,
    fence: Owned<vk::Fence>,
}

fn can_measure(device: &Device, family: u32) -> bool {
    let family = device.family(family);
    family.queue_flags.contains(vk::QueueFlags::COMPUTE) && family.timestamp_valid_bits > 0
}

impl MeasuredClocks {
    /// A program that waits for orders is left alone until it is probed. Any other's clocks are measured now.
    ///
    /// # Safety
    /// The device was just created with these queues and clocks, and the program does not have it yet.
    pub unsafe fn new(device: &Device, queues: &[vk::DeviceQueueCreateInfo], scopes: &[Scope]) -> Self {
        let (clocks, is_wanted, unfinished) = Default::default();
        let measured = Self { scopes: scopes.to_vec(), clocks, is_wanted, unfinished };
        let suitable =
            queues.iter().find(|queues| queues.flags.is_empty() && can_measure(device, queues.queue_family_index));
        match suitable.map(|queues| queues.queue_family_index) {
            None => _ = measured.clocks(),
            Some(_) if device.session.settings.waits_for_orders() && device.session.probed().is_none() => {}
            // SAFETY: the caller promises the clocks and the queue.
            Some(family) => unsafe {
                let queue = device.gpu.get_device_queue(family, 0);
                if let Some(set_loader_data) = device.set_loader_data {
                    set_loader_data(device.gpu.handle, queue.as_raw() as *mut _);
                }
                measured.clocks.get_or_init(|| measured.measure(device, family, queue));
            },
        }
        measured
    }

    /// The clocks that run. One that could not be measured is here too, without its rate.
    pub fn clocks(&self) -> &[ShaderClock] {
        self.clocks.get_or_init(|| self.scopes.iter().copied().map(ShaderClock::uncalibrated).collect())
    }

    /// Waits until a submit has begun to measure the clocks, since only the program's own calls may use its queues.
    pub fn wait_for_submit(&self, device: &Device) {
        let is_over = || device.session.is_exiting() || device.is_being_destroyed.load(Relaxed);
        let started = Instant::now();
        self.is_wanted.store(!self.scopes.is_empty() && self.clocks.get().is_none(), Relaxed);
        while self.is_wanted.load(Relaxed) && !is_over() && started.elapsed() < LONGEST_WAIT {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.is_wanted.store(false, Relaxed);
    }

    /// # Safety
    /// This thread is in the program's submit to the queue.
    pub unsafe fn measure_if_wanted(&self, queue: &Queue) {
        if self.is_wanted.load(Relaxed) && can_measure(&queue.device, queue.family) {
            self.clocks.get_or_init(|| {
                self.is_wanted.store(false, Relaxed);
                // SAFETY: the device was created with these clocks, and the caller promises the queue.
                unsafe { self.measure(&queue.device, queue.family, queue.handle) }
            });
        }
    }

    /// # Safety
    /// The queue is of a family that [`can_measure`], and no other thread is using it.
    unsafe fn measure(&self, device: &Device, family: u32, queue: vk::Queue) -> Vec<ShaderClock> {
        let (deadline, mut unfinished) = (Instant::now() + LONGEST_WAIT, None);
        let mut measure = |scope| {
            let family = unfinished.is_none().then_some(family)?;
            // SAFETY: the device has the clock, the caller promises the queue, and no earlier run is pending.
            unsafe {
                let mut run = ClockRun::new(device, family, scope).ok()?;
                let measured = run.measure(device, family, queue, deadline);
                if matches!(measured, Err(Failure::TimedOut)) {
                    unfinished = Some(run);
                }
                measured.ok()
            }
        };
        let clock = |&scope| measure(scope).unwrap_or(Some(ShaderClock::uncalibrated(scope)));
        let clocks = self.scopes.iter().filter_map(clock).collect();
        if unfinished.is_some() {
            device.session.trace(|| {
                Event::Note(format!(
                    "The GPU did not answer within {} s, so the shader clock is not calibrated. Shares still hold, but \
                     times inside shaders are in ticks. Stop other programs that use the GPU, and record again.",
                    LONGEST_WAIT.as_secs()
                ))
            });
        }
        *self.unfinished.lock() = unfinished;
        clocks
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
    /// The family computes and has timestamps, and nothing else is using this queue of it.
    unsafe fn measure(
        &mut self,
        device: &Device,
        family: u32,
        queue: vk::Queue,
        deadline: Instant,
    ) -> Result<Option<ShaderClock>, Failure> {
        let (gpu, valid_bits) = (&device.gpu, device.family(family).timestamp_valid_bits);
        let timestamps = TimestampFormat { valid_bits, period: device.timestamp_period };
        // SAFETY: the caller promises the queue. A run succeeds, and its pool is reset, only once it has finished.
        unsafe {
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
