//! Turns on what probes need, in a copy of the program's description of its device.

use std::ffi::{CStr, c_char};

use shaderprof_analysis::Scope;
use shaderprof_base::{DriverTraits, Stage};
use shaderprof_gpu::chain::{Edited, find};
use shaderprof_gpu::features;
use vulkanalia::prelude::v1_1::*;

use crate::arrays::slice;
use crate::device::Instance;
use crate::tracking::STAGES;

const ADDRESSES: &CStr = c"VK_KHR_buffer_device_address";
const OLD_ADDRESSES: &CStr = c"VK_EXT_buffer_device_address";
const CLOCK: &CStr = c"VK_KHR_shader_clock";

pub struct Abilities {
    pub(super) clocks: Vec<Scope>,
    pub(super) subgroup_size: u32,
    pub(super) driver: DriverTraits,
    /// Those that the program has queues of.
    pub(super) families: Vec<u32>,
    subgroup_stages: vk::ShaderStageFlags,
    core: vk::PhysicalDeviceFeatures,
}

impl Abilities {
    /// The feature without which a stage cannot write results, if the device lacks it.
    pub(super) fn missing_for(&self, stage: Stage) -> Option<&'static str> {
        use Stage::*;
        match stage {
            Fragment => (self.core.fragment_stores_and_atomics == 0).then_some("fragmentStoresAndAtomics"),
            Vertex | TessellationControl | TessellationEvaluation | Geometry => {
                (self.core.vertex_pipeline_stores_and_atomics == 0).then_some("vertexPipelineStoresAndAtomics")
            }
            _ => None,
        }
    }

    pub(super) fn has_subgroups(&self, stage: Stage) -> bool {
        STAGES.iter().any(|&(flag, known)| known == stage && self.subgroup_stages.contains(flag))
    }
}

/// The program's device, with more turned on.
pub struct Request {
    own: vk::DeviceCreateInfo,
    chain: Edited,
    extensions: Vec<*const c_char>,
    /// `None` if the chain has them.
    core: Option<vk::PhysicalDeviceFeatures>,
    pub abilities: Abilities,
}

/// # Safety
/// `info` is valid.
pub(super) unsafe fn queue_infos(info: &vk::DeviceCreateInfo) -> &[vk::DeviceQueueCreateInfo] {
    // SAFETY: the caller's promise.
    unsafe { slice(info.queue_create_infos, info.queue_create_info_count) }
}

impl Request {
    /// Or why the device cannot run probes.
    ///
    /// # Safety
    /// `own` is valid for `physical`, and what it points to outlives the result.
    pub unsafe fn new(
        instance: &Instance,
        physical: vk::PhysicalDevice,
        own: &vk::DeviceCreateInfo,
    ) -> Result<Self, String> {
        let queries = (&instance.next, instance.handle);
        // SAFETY: the caller's promise. Only structures that the device knows are queried.
        unsafe {
            let properties = queries.get_physical_device_properties(physical);
            let minor = vk::version_minor(instance.usable_version.min(properties.api_version));
            let mut extensions = slice(own.enabled_extension_names, own.enabled_extension_count).to_vec();
            let has = |extensions: &[*const c_char], name| extensions.iter().any(|&own| CStr::from_ptr(own) == name);
            let offered = queries.enumerate_device_extension_properties(physical, None).unwrap_or_default();
            let offers = |name: &CStr| offered.iter().any(|offer| offer.extension_name.as_cstr() == name);
            if minor == 0 {
                return Err("probes need a device of Vulkan 1.1 or later".into());
            } else if has(&extensions, OLD_ADDRESSES) {
                return Err(format!(
                    "the program enables {OLD_ADDRESSES:?}, which rules out the addresses that probes use"
                ));
            } else if find::<vk::DeviceGroupDeviceCreateInfo>(own.next)
                .is_some_and(|group| group.physical_device_count > 1)
            {
                return Err("its device is a group of several GPUs".into());
            }

            let mut addresses = vk::PhysicalDeviceBufferDeviceAddressFeatures::default();
            let mut clock = vk::PhysicalDeviceShaderClockFeaturesKHR::default();
            let mut model = vk::PhysicalDeviceVulkanMemoryModelFeatures::default();
            let has_model = features::enabled(own.enabled_features, own.next).contains("vulkanMemoryModel");
            let mut query = vk::PhysicalDeviceFeatures2::builder();
            if minor >= 2 || offers(ADDRESSES) {
                query = query.push_next(&mut addresses);
            }
            if offers(CLOCK) {
                query = query.push_next(&mut clock);
            }
            if has_model {
                query = query.push_next(&mut model);
            }
            queries.get_physical_device_features2(physical, &mut query);
            let core = query.features;
            if addresses.buffer_device_address == 0 {
                return Err("the device lacks bufferDeviceAddress, through which probes write".into());
            } else if has_model && model.vulkan_memory_model_device_scope == 0 {
                return Err(
                    "the program enables vulkanMemoryModel, and the device lacks vulkanMemoryModelDeviceScope".into()
                );
            }
            let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
            let mut query = vk::PhysicalDeviceProperties2::builder().push_next(&mut subgroups);
            queries.get_physical_device_properties2(physical, &mut query);

            let clocks = [(clock.shader_subgroup_clock, Scope::Subgroup), (clock.shader_device_clock, Scope::Device)];
            let mut families: Vec<u32> = queue_infos(own).iter().map(|queues| queues.queue_family_index).collect();
            families.sort_unstable();
            families.dedup();
            let operations = vk::SubgroupFeatureFlags::BASIC | vk::SubgroupFeatureFlags::BALLOT;
            let has_operations = subgroups.supported_operations.contains(operations);
            let abilities = Abilities {
                clocks: clocks.into_iter().filter(|&(has, _)| has != 0).map(|(_, scope)| scope).collect(),
                subgroup_size: subgroups.subgroup_size,
                driver: shaderprof_gpu::driver_traits(&properties),
                families,
                subgroup_stages: if has_operations { subgroups.supported_stages } else { Default::default() },
                core,
            };
            for (name, is_needed) in [(ADDRESSES, minor < 2), (CLOCK, !abilities.clocks.is_empty())] {
                extensions.extend((is_needed && !has(&extensions, name)).then_some(name.as_ptr()));
            }
            let core = Some(own.enabled_features.as_ref().copied().unwrap_or_default());
            let mut request = Self { own: *own, chain: Edited::new(own.next), extensions, core, abilities };
            request.enable(has_model).ok_or("the program's list of device features could not be copied")?;
            Ok(request)
        }
    }

    /// Each feature goes into the structure that the program has for it, since no feature may be in two.
    fn enable(&mut self, has_model: bool) -> Option<()> {
        let (chain, Abilities { core: offered, clocks, .. }) = (&mut self.chain, &self.abilities);
        let add_stores = |core: &mut vk::PhysicalDeviceFeatures| {
            core.fragment_stores_and_atomics |= offered.fragment_stores_and_atomics;
            core.vertex_pipeline_stores_and_atomics |= offered.vertex_pipeline_stores_and_atomics;
        };
        if chain.change(|all: &mut vk::PhysicalDeviceFeatures2| add_stores(&mut all.features))? {
            self.core = None;
        }
        self.core.iter_mut().for_each(add_stores);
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
        Some(())
    }

    /// It points into the request.
    pub fn info(&self) -> vk::DeviceCreateInfo {
        vk::DeviceCreateInfo {
            next: self.chain.head(),
            enabled_extension_names: self.extensions.as_ptr(),
            enabled_extension_count: self.extensions.len() as u32,
            enabled_features: self.core.as_ref().map_or(std::ptr::null(), std::ptr::from_ref),
            ..self.own
        }
    }
}
