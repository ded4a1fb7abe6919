//! Decides how much of a device's memory probes may take, so that the program does not run out.

use std::sync::Arc;

use vulkanalia::vk::{self, HasBuilder};

use crate::device::{Device, Instance};

/// Probes take at most this fraction of what a heap has left, or where the driver does not say, of its size.
const OF_WHAT_IS_LEFT: u64 = 2;
const OF_THE_SIZE: u64 = 4;

pub struct Budget {
    instance: Arc<Instance>,
    physical: vk::PhysicalDevice,
    /// The device has `VK_EXT_memory_budget`.
    is_reported: bool,
}

impl Budget {
    pub fn new(device: &Device, is_reported: bool) -> Self {
        Self { instance: device.instance.clone(), physical: device.physical, is_reported }
    }

    /// Whether probes that have `taken` bytes of a heap with this index and size may have `bytes` more.
    pub fn allows(&self, (heap, size): (usize, u64), taken: u64, bytes: u64) -> bool {
        if !self.is_reported {
            return taken + bytes <= size / OF_THE_SIZE;
        }
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut properties = vk::PhysicalDeviceMemoryProperties2::builder().push_next(&mut budget).build();
        // SAFETY: the device has the extension, and probes run only under Vulkan 1.1 or later.
        unsafe { (self.instance.next.get_physical_device_memory_properties2)(self.physical, &mut properties) };
        let left =
            budget.heap_budget.get(heap).zip(budget.heap_usage.get(heap)).map(|(all, used)| all.saturating_sub(*used));
        taken + bytes <= (left.unwrap_or(0) + taken) / OF_WHAT_IS_LEFT
    }
}
