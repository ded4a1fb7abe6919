//! Measures a new device's shader clocks, on a queue that the program does not have yet.

use std::cell::RefCell;
use std::time::Duration;

use shaderprof_analysis::ShaderClock;
use shaderprof_gpu::{CommandPool, Commands, Owned, TimestampFormat, calibrate_shader_clock};
use vulkanalia::prelude::v1_0::*;

use super::Abilities;
use super::abilities::queue_infos;
use crate::device::Device;

/// The clocks that run.
///
/// # Safety
/// The device was just created from `info`, with the `abilities`, and the program does not have it yet.
pub unsafe fn clocks(device: &Device, info: &vk::DeviceCreateInfo, abilities: &Abilities) -> Vec<ShaderClock> {
    let suits = |queues: &&vk::DeviceQueueCreateInfo| {
        let family = device.family(queues.queue_family_index);
        queues.flags.is_empty()
            && family.queue_flags.contains(vk::QueueFlags::COMPUTE)
            && family.timestamp_valid_bits > 0
    };
    // SAFETY: the caller's promise.
    unsafe {
        let family = queue_infos(info).iter().find(suits).map(|queues| queues.queue_family_index);
        let clock = |&scope| {
            let measured = family.and_then(|family| calibrate(device, family, scope).ok());
            measured.unwrap_or(Some(ShaderClock::uncalibrated(scope)))
        };
        abilities.clocks.iter().filter_map(clock).collect()
    }
}

unsafe fn calibrate(device: &Device, family: u32, scope: shaderprof_analysis::Scope) -> VkResult<Option<ShaderClock>> {
    let gpu = &device.gpu;
    let (pool, fence) = (CommandPool::new(gpu, family, device.set_loader_data)?, Owned::fence(gpu)?);
    let tools = RefCell::new((pool, fence));
    let valid_bits = device.family(family).timestamp_valid_bits;
    let timestamps = TimestampFormat { valid_bits, period: device.timestamp_period };
    // SAFETY: nothing else can be using the queue, and each run is waited for.
    unsafe {
        let queue = gpu.get_device_queue(family, 0);
        device.set_loader_data.map(|set| set(gpu.handle, queue.as_raw() as *mut _));
        let run = |record: &dyn Fn(Commands)| {
            let (pool, fence) = &mut *tools.borrow_mut();
            let buffers = [pool.record(record)?];
            gpu.queue_submit(queue, &[vk::SubmitInfo::builder().command_buffers(&buffers)], **fence)?;
            fence.take_signal(u64::MAX)?;
            pool.reset()
        };
        calibrate_shader_clock(gpu, timestamps, (scope, Duration::ZERO), run)
    }
}
