//! A logical device with one queue, on which work is run and waited for.

use std::cell::RefCell;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::TickPeriod;
use shaderprof_gpu::features::{FeatureChain, Names};
use shaderprof_gpu::{self as gpu, CommandPool, Commands, TimestampFormat};
use vulkanalia::prelude::v1_1::*;

use crate::activity::{self, Step};
use crate::{Adapter, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct HostTimes {
    pub submit: Duration,
    pub wait: Duration,
}

/// Destroys the device after everything that is declared before it.
struct DeviceOwner(Arc<gpu::Device>, Adapter);

impl Drop for DeviceOwner {
    fn drop(&mut self) {
        let _step = activity::step(Step::Closing);
        // SAFETY: `Context::run` leaves nothing running.
        unsafe { self.0.destroy(std::ptr::null()) }
    }
}

pub struct Context {
    pool: RefCell<CommandPool>,
    queue: vk::Queue,
    pub(crate) timestamps: TimestampFormat,
    owner: DeviceOwner,
}

impl Context {
    /// A device with no optional feature.
    pub fn plain(adapter: &Adapter) -> Result<Self> {
        Self::open(adapter, &Names::new(), &Names::new(), None)
    }

    /// `priority` is a global queue priority from 0, low, to 3, realtime.
    pub(crate) fn open(adapter: &Adapter, features: &Names, extensions: &Names, priority: Option<u8>) -> Result<Self> {
        let family = adapter.compute_family().filter(|_| adapter.can_replay());
        let family = family.ok_or_else(|| adapter.lacks("Vulkan 1.1 with a compute queue that has timestamps"))?;
        let chain = FeatureChain::enabling(features, adapter.minor);
        let needed = extensions.iter().flat_map(|name| gpu::features::dependencies(name)).chain(&chain.extensions);
        let mut extensions: Names = extensions.iter().cloned().chain(needed.map(|&name| name.into())).collect();

        let mut global = vk::DeviceQueueGlobalPriorityCreateInfo::default();
        let mut queue = vk::DeviceQueueCreateInfo::builder().queue_family_index(family).queue_priorities(&[1.0]);
        if let Some((priority, extension)) = priority.zip(adapter.priority_extension()) {
            extensions.insert(extension.into());
            global.global_priority =
                vk::QueueGlobalPriority::from_raw(vk::QueueGlobalPriority::LOW.as_raw() << priority.min(3));
            queue = queue.push_next(&mut global);
        }
        let extensions: Vec<CString> = extensions.into_iter().filter_map(|name| CString::new(name).ok()).collect();
        let pointers: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
        let queues = [queue];
        let mut info =
            vk::DeviceCreateInfo::builder().queue_create_infos(&queues).enabled_extension_names(&pointers).build();
        info.next = chain.head();

        let instance = &adapter.vulkan.instance;
        // SAFETY: the device offers every feature and extension asked for, and the owner destroys it last.
        unsafe {
            let created = match instance.create_device(adapter.physical, &info, None) {
                Err(vk::ErrorCode::NOT_PERMITTED | vk::ErrorCode::INITIALIZATION_FAILED) if priority.is_some() => {
                    return Err(adapter.lacks("the queue priority that -p asks for, or the permission to use it"));
                }
                other => other?,
            };
            let mut commands = *created.commands();
            if adapter.minor < 2 {
                commands.get_buffer_device_address = commands.get_buffer_device_address_khr;
            }
            let device = gpu::Device::new(
                created.handle(),
                commands,
                instance.get_physical_device_memory_properties(adapter.physical),
            );
            let owner = DeviceOwner(device.clone(), adapter.clone());
            let valid_bits = adapter.families[family as usize].timestamp_valid_bits;
            Ok(Self {
                pool: RefCell::new(CommandPool::new(&device, family, None)?),
                queue: device.get_device_queue(family, 0),
                timestamps: TimestampFormat {
                    valid_bits,
                    period: TickPeriod(adapter.properties.limits.timestamp_period.into()),
                },
                owner,
            })
        }
    }

    pub fn device(&self) -> &Arc<gpu::Device> {
        &self.owner.0
    }

    pub fn adapter(&self) -> &Adapter {
        &self.owner.1
    }

    /// Calibrates a shader clock. The device must have been opened with the probes' features.
    pub(crate) fn shader_clock(&self, scope: Scope, wrap_wait: Duration) -> Result<Option<ShaderClock>> {
        let _step = activity::step(Step::Preparing);
        let run = |record: &dyn Fn(Commands)| self.run(record).map(drop);
        // SAFETY: the scope is one that the adapter offers, and the queue computes and has timestamps.
        unsafe { gpu::ClockMeter::new(self.device(), scope)?.measure(self.timestamps, wrap_wait, run) }
    }

    /// Records, submits and waits. What it wrote is visible to later work and to the host.
    pub fn run(&self, record: impl FnOnce(Commands)) -> Result<HostTimes> {
        Ok(self.run_while(record, || ())?.0)
    }

    /// As [`Self::run`], and calls `meanwhile` between the submit and the wait. That must not use this context.
    pub(crate) fn run_while<T>(
        &self,
        record: impl FnOnce(Commands),
        meanwhile: impl FnOnce() -> T,
    ) -> Result<(HostTimes, T)> {
        let _step = activity::submit();
        let mut pool = self.pool.borrow_mut();
        let record = |commands: Commands| {
            commands.barrier(gpu::Access::ALL, gpu::Access::ALL);
            record(commands);
            commands.barrier(gpu::Access::ALL, gpu::Access::HOST_READ);
        };
        // SAFETY: `record` borrows the objects that it names, and the buffer has run when this function returns.
        let buffers = [unsafe { pool.record(record) }?];
        let started = Instant::now();
        // SAFETY: only this thread uses the queue, and the pool is reset once that is idle.
        unsafe {
            self.device().queue_submit(
                self.queue,
                &[vk::SubmitInfo::builder().command_buffers(&buffers)],
                vk::Fence::null(),
            )?;
            let (submit, result) = (started.elapsed(), meanwhile());
            self.device().queue_wait_idle(self.queue)?;
            let wait = started.elapsed() - submit;
            pool.reset()?;
            Ok((HostTimes { submit, wait }, result))
        }
    }
}

impl Adapter {
    pub(crate) fn priority_extension(&self) -> Option<&'static str> {
        ["VK_KHR_global_priority", "VK_EXT_global_priority"].into_iter().find(|&name| self.extensions.contains(name))
    }
}
