//! What the layer knows of each instance, device and queue of the program, and how to call the layers below them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use shaderprof_base::{Nanoseconds, ObjectId, TickPeriod, Ticks};
use shaderprof_capture::Origin;
use shaderprof_gpu::{self as gpu, Calibration, TimestampFormat};
use vulkanalia::prelude::v1_0::*;

use crate::arrays::slice;
use crate::registry::Action;
use crate::session::{Event, Session};
use crate::tracking::{Attachments, Objects, Pins, Program};

pub struct Instance {
    pub session: &'static Session,
    pub handle: vk::Instance,
    pub next: vk::InstanceCommands,
    pub next_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// The version that the program asked for.
    pub api_version: u32,
    /// The version that the layers below were given, which is higher if probes needed that.
    pub usable_version: u32,
    /// It has what the extensions for calibration depend on.
    pub can_calibrate: bool,
    /// The names of the engine and of the application, of those that the program gave.
    pub application: Vec<String>,
}

pub struct Device {
    pub id: ObjectId,
    /// Counts the process's devices from 0. Perfetto would join tracks of one name.
    pub number: u32,
    pub session: &'static Session,
    pub instance: Arc<Instance>,
    pub physical: vk::PhysicalDevice,
    pub gpu: Arc<gpu::Device>,
    /// The next layer's functions, in the order of [`Action::ALL`].
    pub next_actions: Vec<vk::PFN_vkVoidFunction>,
    pub next_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    pub set_loader_data: Option<vk::layer::PFN_vkSetDeviceLoaderData>,
    pub origin: Origin,
    pub families: Vec<vk::QueueFamilyProperties>,
    pub timestamp_period: TickPeriod,
    pub calibrate: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    /// It is a group of several GPUs.
    pub is_group: bool,
    /// Every command that takes time is hooked, so neighbours can share a timestamp.
    pub sees_all_work: AtomicBool,
    /// See [`Self::expect_graphics`].
    pub defers_timestamps: AtomicBool,
    /// The program is in `vkDestroyDevice`, so it will submit no more.
    pub is_being_destroyed: AtomicBool,
    /// Its modules may have non-semantic instructions.
    pub takes_markers: bool,
    /// Draws are to be counted, and it has `pipelineStatisticsQuery`. The origin has only the program's own features.
    pub has_statistics: bool,
    pub objects: Objects,
    pub pins: Mutex<Pins>,
}

pub struct Queue {
    pub id: ObjectId,
    pub handle: vk::Queue,
    pub device: Arc<Device>,
    pub family: u32,
    pub index: u32,
    pub attachments: Attachments,
}

impl Device {
    /// The commands of the next layer down, or of the driver.
    #[inline]
    pub fn next(&self) -> &vk::DeviceCommands {
        &self.gpu.commands
    }

    /// The next layer's function for a command, if the device has the command.
    #[inline]
    pub fn next_action(&self, action: Action) -> vk::PFN_vkVoidFunction {
        *self.next_actions.get(action as usize)?
    }

    /// Puts a program's description in the trace, which must happen before any work runs it.
    /// Only what the program itself has created to run has a frame.
    pub fn trace_program(&self, program: &Program, created_in_frame: Option<u64>) {
        let record = || shaderprof_trace::Program { created_in_frame, ..program.record(self.id) };
        self.session.trace(|| Event::Program(Box::new(record())));
    }

    pub fn has_feature(&self, name: &str) -> bool {
        self.origin.features.iter().any(|enabled| enabled == name)
    }

    pub fn family(&self, index: u32) -> vk::QueueFamilyProperties {
        self.families.get(index as usize).copied().unwrap_or_default()
    }

    /// Once lavapipe has had a framebuffer, it takes a timestamp only at its next flush, which may be
    /// after the work that the timestamp was to precede. Something that flushes then has to follow each one.
    pub fn expect_graphics(&self) {
        if self.origin.driver().defers_timestamps {
            self.defers_timestamps.store(true, Ordering::Relaxed);
        }
    }

    /// Why work on a family's queues cannot be timed, if so.
    pub fn untimed_reason(&self, family: u32) -> Option<&'static str> {
        let family = self.family(family);
        if family.timestamp_valid_bits == 0 {
            Some("the queue family has no timestamps")
        } else if !family.queue_flags.intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE) {
            Some("a transfer or video queue cannot reset or copy timestamps")
        } else {
            None
        }
    }

    /// The most precise of a few readings of both clocks, if any is precise enough to use.
    pub fn calibration(&self) -> Option<Calibration> {
        const MAX_DEVIATION_NS: u64 = 50_000;
        let calibrate = self.calibrate?;
        let domains = [vk::TimeDomainKHR::DEVICE, vk::TimeDomainKHR::CLOCK_MONOTONIC]
            .map(|time_domain| vk::CalibratedTimestampInfoKHR { time_domain, ..Default::default() });
        let read = |_| {
            let (mut values, mut deviation) = ([0; 2], 0);
            // SAFETY: the device has both domains, and the arrays have the length given.
            let result =
                unsafe { calibrate(self.gpu.handle, 2, domains.as_ptr(), values.as_mut_ptr(), &mut deviation) };
            (result == vk::Result::SUCCESS && deviation <= MAX_DEVIATION_NS).then_some((deviation, values))
        };
        (0..3)
            .filter_map(read)
            .min()
            .map(|(_, [ticks, cpu_ns])| Calibration { ticks: Ticks(ticks), cpu_ns: Nanoseconds(cpu_ns) })
    }
}

/// The families of a device's queues, each listed once.
///
/// # Safety
/// The create info is valid.
pub unsafe fn queue_families(info: &vk::DeviceCreateInfo) -> Vec<u32> {
    // SAFETY: the caller promises the create info.
    let queues = unsafe { slice(info.queue_create_infos, info.queue_create_info_count) };
    Vec::from_iter(BTreeSet::from_iter(queues.iter().map(|queues| queues.queue_family_index)))
}

impl Queue {
    pub fn timestamp_format(&self) -> TimestampFormat {
        let valid_bits = self.device.family(self.family).timestamp_valid_bits;
        TimestampFormat { valid_bits, period: self.device.timestamp_period }
    }

    pub fn track_name(&self, debug_name: &str) -> String {
        format!(
            "GPU {} queue {}.{} on {} {debug_name}",
            self.device.number, self.family, self.index, self.device.origin.device
        )
        .trim_end()
        .to_owned()
    }
}
