//! Finds out whether a device can read its clock together with the CPU's. The layer and `doctor` both ask here.

use std::ffi::CStr;

use vulkanalia::prelude::v1_0::*;

#[derive(Clone, Copy)]
pub struct CalibrationExtension {
    pub name: &'static CStr,
    /// Its form of `vkGetCalibratedTimestampsKHR`.
    pub command: &'static CStr,
}

impl CalibrationExtension {
    /// Returns `None` unless the device calibrates against `CLOCK_MONOTONIC`. An extension that `is_enabled` is preferred.
    ///
    /// # Safety
    /// `physical` belongs to the instance.
    pub unsafe fn of(
        instance: (&vk::InstanceCommands, vk::Instance),
        physical: vk::PhysicalDevice,
        is_enabled: impl Fn(&CStr) -> bool,
    ) -> Option<Self> {
        let choices = [
            (
                Self { name: c"VK_EXT_calibrated_timestamps", command: c"vkGetCalibratedTimestampsEXT" },
                instance.0.get_physical_device_calibrateable_time_domains_ext,
            ),
            (
                Self { name: c"VK_KHR_calibrated_timestamps", command: c"vkGetCalibratedTimestampsKHR" },
                instance.0.get_physical_device_calibrateable_time_domains_khr,
            ),
        ];
        // SAFETY: the physical device belongs to the instance.
        let offered = unsafe { instance.enumerate_device_extension_properties(physical, None) }.ok()?;
        let is_offered = |name: &CStr| offered.iter().any(|offer| offer.extension_name.as_cstr() == name);
        let usable = choices.into_iter().filter(|(extension, _)| is_offered(extension.name));
        let (extension, list_domains) = usable.min_by_key(|(extension, _)| !is_enabled(extension.name))?;

        let (mut count, mut domains) = (16, [vk::TimeDomainKHR::DEVICE; 16]);
        // SAFETY: the device has the command's extension, and the array has the length given.
        let listed = unsafe { list_domains(physical, &mut count, domains.as_mut_ptr()) } == vk::Result::SUCCESS;
        let has = |domain| listed && domains.iter().take(count as usize).any(|&offered| offered == domain);
        (has(vk::TimeDomainKHR::DEVICE) && has(vk::TimeDomainKHR::CLOCK_MONOTONIC)).then_some(extension)
    }
}
