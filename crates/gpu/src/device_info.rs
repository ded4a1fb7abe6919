//! Turns on features in a copy of a program's create info for its device.

use vulkanalia::vk;

use crate::chain::Edited;

pub struct EditedDeviceInfo {
    own: vk::DeviceCreateInfo,
    pub chain: Edited,
    /// The features of Vulkan 1.0, if they have been changed and the chain does not have them.
    core: Option<vk::PhysicalDeviceFeatures>,
}

impl EditedDeviceInfo {
    /// # Safety
    /// `own` is valid, and what it points to outlives the result.
    pub unsafe fn new(own: &vk::DeviceCreateInfo) -> Self {
        // SAFETY: the caller promises the chain.
        Self { own: *own, chain: unsafe { Edited::new(own.next) }, core: None }
    }

    /// Changes the features of Vulkan 1.0 wherever the program has them, since they may not be in two places.
    /// Returns `None` if the chain cannot be copied.
    pub fn change_core(&mut self, edit: impl Fn(&mut vk::PhysicalDeviceFeatures)) -> Option<()> {
        if !self.chain.change(|all: &mut vk::PhysicalDeviceFeatures2| edit(&mut all.features))? {
            // SAFETY: `new` was promised what the create info points to.
            let own = unsafe { self.own.enabled_features.as_ref() };
            edit(self.core.get_or_insert_with(|| own.copied().unwrap_or_default()));
        }
        Some(())
    }

    /// The create info to give the driver. It points into this value, which must not move while it is in use.
    pub fn info(&self) -> vk::DeviceCreateInfo {
        let enabled_features = self.core.as_ref().map_or(self.own.enabled_features, std::ptr::from_ref);
        vk::DeviceCreateInfo { next: self.chain.head(), enabled_features, ..self.own }
    }
}
