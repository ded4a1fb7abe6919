//! Turns on what probes need, in a copy of the program's create info for its device.

use std::ffi::{CStr, c_char};

use shaderprof_analysis::{Abilities, Scope};
use shaderprof_gpu::chain::find;
use shaderprof_gpu::{EditedDeviceInfo, PhysicalDevice, features};
use vulkanalia::prelude::v1_1::*;

use crate::arrays::slice;
use crate::device::Instance;

const ADDRESSES: &CStr = c"VK_KHR_buffer_device_address";
const OLD_ADDRESSES: &CStr = c"VK_EXT_buffer_device_address";
const STATISTICS: &CStr = c"VK_KHR_pipeline_executable_properties";
const CLOCK: &CStr = c"VK_KHR_shader_clock";

/// The program's request for a device, with more turned on.
pub struct DeviceRequest {
    edited: EditedDeviceInfo,
    extensions: Vec<*const c_char>,
    pub abilities: Abilities,
}

impl DeviceRequest {
    /// The error says why the device cannot run probes.
    ///
    /// # Safety
    /// `own` is valid for `physical`, which belongs to `instance`, and what it points to outlives the result.
    pub unsafe fn new(
        instance: &Instance,
        physical: vk::PhysicalDevice,
        own: &vk::DeviceCreateInfo,
    ) -> Result<Self, String> {
        // SAFETY: the caller promises the device, and the create info with all that it points to.
        unsafe {
            let instance_minor = vk::version_minor(instance.usable_version);
            let offered = PhysicalDevice::query(&(&instance.next, instance.handle), physical, instance_minor)
                .map_err(|error| format!("the driver did not list its extensions ({error:?})"))?;
            let mut abilities = offered.abilities();
            // Only timers that take turns can be spread over more twins.
            abilities.reports_statistics &= instance.session.probing().is_some_and(|probing| probing.sample);
            let mut extensions = slice(own.enabled_extension_names, own.enabled_extension_count).to_vec();
            let has = |extensions: &[*const c_char], name| extensions.iter().any(|&own| CStr::from_ptr(own) == name);
            let group = find::<vk::DeviceGroupDeviceCreateInfo>(own.next);
            let has_model = features::enabled(own.enabled_features, own.next).contains("vulkanMemoryModel");
            if offered.minor == 0 {
                return Err("probes need a device of Vulkan 1.1 or later".into());
            } else if has(&extensions, OLD_ADDRESSES) {
                return Err(format!(
                    "the program enables {OLD_ADDRESSES:?}, which rules out the addresses that probes use"
                ));
            } else if group.is_some_and(|group| group.physical_device_count > 1) {
                return Err("its device is a group of several GPUs".into());
            } else if !abilities.has_addresses {
                return Err("the device lacks bufferDeviceAddress, through which probes write".into());
            } else if has_model && !offered.features.contains("vulkanMemoryModelDeviceScope") {
                return Err(
                    "the program enables vulkanMemoryModel, and the device lacks vulkanMemoryModelDeviceScope".into()
                );
            }

            for (name, is_needed) in [
                (ADDRESSES, offered.minor < 2),
                (CLOCK, !abilities.clocks.is_empty()),
                (STATISTICS, abilities.reports_statistics),
            ] {
                extensions.extend((is_needed && !has(&extensions, name)).then_some(name.as_ptr()));
            }
            let mut request = Self { edited: EditedDeviceInfo::new(own), extensions, abilities };
            request.enable(has_model).ok_or("the program's list of device features could not be copied")?;
            Ok(request)
        }
    }

    /// Each feature goes into the structure that the program has for it, since no feature may be in two.
    fn enable(&mut self, has_model: bool) -> Option<()> {
        let Abilities { has_fragment_stores, has_vertex_stores, clocks, reports_statistics, .. } = &self.abilities;
        self.edited.change_core(|core| {
            core.fragment_stores_and_atomics |= vk::Bool32::from(*has_fragment_stores);
            core.vertex_pipeline_stores_and_atomics |= vk::Bool32::from(*has_vertex_stores);
        })?;
        let chain = &mut self.edited.chain;
        // With the Vulkan memory model on, a module of the older model has device scope only through a feature.
        let has_summary = chain.change(|features: &mut vk::PhysicalDeviceVulkan12Features| {
            features.buffer_device_address = vk::TRUE;
            features.vulkan_memory_model_device_scope |= vk::Bool32::from(has_model);
        })?;
        if !has_summary {
            chain.change_or_add(|features: &mut vk::PhysicalDeviceBufferDeviceAddressFeatures| {
                features.buffer_device_address = vk::TRUE;
            })?;
            chain.change(|features: &mut vk::PhysicalDeviceVulkanMemoryModelFeatures| {
                features.vulkan_memory_model_device_scope |= vk::Bool32::from(has_model);
            })?;
        }
        if !clocks.is_empty() {
            chain.change_or_add(|features: &mut vk::PhysicalDeviceShaderClockFeaturesKHR| {
                features.shader_subgroup_clock |= vk::Bool32::from(clocks.contains(&Scope::Subgroup));
                features.shader_device_clock |= vk::Bool32::from(clocks.contains(&Scope::Device));
            })?;
        }
        if *reports_statistics {
            chain.change_or_add(|features: &mut vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR| {
                features.pipeline_executable_info = vk::TRUE;
            })?;
        }
        Some(())
    }

    /// The create info to give the driver. It points into the request.
    pub fn info(&self) -> vk::DeviceCreateInfo {
        vk::DeviceCreateInfo {
            enabled_extension_names: self.extensions.as_ptr(),
            enabled_extension_count: self.extensions.len() as u32,
            ..self.edited.info()
        }
    }
}
