//! One of the program's command buffers. Between recordings it holds little, since a program can keep very many.

use std::sync::Arc;

use vulkanalia::vk;

use super::contents::Recording;
use super::encoder::{Destination, Encoder};
use super::profiled::ProfiledDevice;
use super::recorder::{Begin, Recorder};
use crate::tracking::CommandPool;

pub struct CommandBuffer {
    pub device: Arc<ProfiledDevice>,
    destination: Destination,
    pub is_secondary: bool,
    /// It has one from its beginning to its end.
    pub recorder: Option<Box<Recorder>>,
    /// The last complete recording.
    pub recording: Option<Arc<Recording>>,
}

impl CommandBuffer {
    /// # Safety
    /// `handle` was allocated from `pool` on `device`. The result is changed only inside the hooks of commands that
    /// the program records into it, when Vulkan has the program keep other threads away from it.
    pub unsafe fn new(
        device: Arc<ProfiledDevice>,
        handle: vk::CommandBuffer,
        pool: &CommandPool,
        is_secondary: bool,
    ) -> Self {
        let destination = Destination { handle, family: pool.family, is_protected: pool.protected };
        Self { device, destination, is_secondary, recorder: None, recording: None }
    }

    pub fn begin(&mut self, begin: &Begin) {
        let device = &self.device;
        let previous_size = self.recording.as_deref().map(Recording::size).unwrap_or_default();
        if let Some(previous) = self.recording.take() {
            device.spare_lists.reclaim(previous);
        }
        device.session.frames.mark_begun();
        let (is_simultaneous, is_traced) = (begin.is_simultaneous, device.session.traces());
        let recording = Recording { is_simultaneous, is_traced, ..device.spare_lists.new_recording() };
        let (base, pools) = (device.base.clone(), device.pools.clone());
        // SAFETY: `new` was given the promise that the encoder needs.
        let encoder = unsafe { Encoder::new(base, pools, self.destination, recording, previous_size) };
        self.recorder = Some(Box::new(Recorder::new(device.clone(), encoder, begin)));
    }

    pub fn end(&mut self) {
        self.recording = self.recorder.take().map(|recorder| Arc::new(recorder.end()));
    }
}
