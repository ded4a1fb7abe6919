//! What all the probes on one device share.

use std::sync::atomic::{AtomicBool, AtomicU32};

use shaderprof_analysis::Abilities;
use vulkanalia::vk;

use super::arena::{Arena, ArenaRange};
use super::budget::Budget;
use super::calibration::MeasuredClocks;
use crate::arrays::slice;
use crate::device::{Device, queue_families};

pub struct ProbeResources {
    pub abilities: Abilities,
    pub calibration: MeasuredClocks,
    pub arena: Arena,
    /// Two words: the width and the height of the render pass that is running.
    pub pass_extent: ArenaRange,
    /// Some fragment shader has a map, so each render pass must write its extent.
    pub maps_fragments: AtomicBool,
    /// Two words that turn the probes on and off around the chosen frames. There are none if all frames are chosen.
    pub gate: Option<ArenaRange>,
    /// How often the gate has opened or closed. Its first word counts the openings, and its second the closings.
    pub gate_steps: AtomicU32,
}

impl ProbeResources {
    /// The error says why the device cannot run probes.
    ///
    /// # Safety
    /// The device was just created from `info`, with the `abilities` turned on, and the program does not have it yet.
    pub unsafe fn new(device: &Device, info: &vk::DeviceCreateInfo, abilities: Abilities) -> Result<Self, String> {
        // SAFETY: the caller promises the create info.
        let queues = unsafe { slice(info.queue_create_infos, info.queue_create_info_count) };
        // SAFETY: the caller promises the create info.
        let families = unsafe { queue_families(info) };
        let arena = Arena::new(device.gpu.clone(), families, Budget::new(device, abilities.reports_budget));
        let tracing = device.session.settings.tracing.as_ref();
        let has_window =
            tracing.is_some_and(|tracing| tracing.skip > 0 || tracing.frames.is_some() || tracing.waits_for_orders);
        Ok(Self {
            gate: has_window.then(|| arena.allocate(8)).transpose()?,
            pass_extent: arena.allocate(8)?,
            // SAFETY: the caller makes the same promise.
            calibration: unsafe { MeasuredClocks::new(device, queues, &abilities.clocks) },
            abilities,
            arena,
            maps_fragments: false.into(),
            gate_steps: 0.into(),
        })
    }

    /// Frees the probes' memory. The device is idle, and its last results have been written.
    pub fn release(&self) {
        self.calibration.release();
        self.arena.release();
    }
}
