//! Asks what a physical device offers. The layer and the replayer both plan their probes from the answer.

use shaderprof_analysis::{Abilities, Scope};
use shaderprof_base::Stage;
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::ShaderStageFlags;

use crate::driver_traits;
use crate::features::{self, Names};

/// Each stage with its flag in Vulkan.
pub const STAGES: [(ShaderStageFlags, Stage); 14] = [
    (ShaderStageFlags::COMPUTE, Stage::Compute),
    (ShaderStageFlags::VERTEX, Stage::Vertex),
    (ShaderStageFlags::TESSELLATION_CONTROL, Stage::TessellationControl),
    (ShaderStageFlags::TESSELLATION_EVALUATION, Stage::TessellationEvaluation),
    (ShaderStageFlags::GEOMETRY, Stage::Geometry),
    (ShaderStageFlags::FRAGMENT, Stage::Fragment),
    (ShaderStageFlags::TASK_EXT, Stage::Task),
    (ShaderStageFlags::MESH_EXT, Stage::Mesh),
    (ShaderStageFlags::RAYGEN_KHR, Stage::RayGeneration),
    (ShaderStageFlags::INTERSECTION_KHR, Stage::Intersection),
    (ShaderStageFlags::ANY_HIT_KHR, Stage::AnyHit),
    (ShaderStageFlags::CLOSEST_HIT_KHR, Stage::ClosestHit),
    (ShaderStageFlags::MISS_KHR, Stage::Miss),
    (ShaderStageFlags::CALLABLE_KHR, Stage::Callable),
];

pub fn stage_flag(stage: Stage) -> ShaderStageFlags {
    STAGES.iter().find(|&&(_, known)| known == stage).map(|&(flag, _)| flag).unwrap_or_default()
}

pub struct PhysicalDevice {
    pub properties: vk::PhysicalDeviceProperties,
    /// The minor version of Vulkan 1 that both the instance and the device have.
    pub minor: u32,
    pub extensions: Names,
    /// Under Vulkan 1.0, features and subgroups are not queried, and stay empty.
    pub features: Names,
    pub subgroups: vk::PhysicalDeviceSubgroupProperties,
}

impl PhysicalDevice {
    /// # Safety
    /// `physical` belongs to `instance`, which was created for Vulkan 1.`instance_minor`.
    pub unsafe fn query(
        instance: &impl InstanceV1_1,
        physical: vk::PhysicalDevice,
        instance_minor: u32,
    ) -> VkResult<Self> {
        // SAFETY: the device is the instance's. The commands of Vulkan 1.1 are called only if both sides have that version.
        unsafe {
            let properties = instance.get_physical_device_properties(physical);
            let minor = vk::version_minor(properties.api_version).min(instance_minor);
            let extensions = instance.enumerate_device_extension_properties(physical, None)?;
            let extensions: Names = extensions.iter().map(|offer| offer.extension_name.to_string()).collect();
            let (mut features, mut subgroups) = (Names::new(), vk::PhysicalDeviceSubgroupProperties::default());
            if minor >= 1 {
                features = features::supported(instance, physical, minor, &extensions);
                let mut chain = vk::PhysicalDeviceProperties2::builder().push_next(&mut subgroups);
                instance.get_physical_device_properties2(physical, &mut chain);
            }
            Ok(Self { properties, minor, extensions, features, subgroups })
        }
    }

    pub fn abilities(&self) -> Abilities {
        let has = |feature: &str| self.features.contains(feature);
        let clocks = [("shaderSubgroupClock", Scope::Subgroup), ("shaderDeviceClock", Scope::Device)];
        let operations = vk::SubgroupFeatureFlags::BASIC | vk::SubgroupFeatureFlags::BALLOT;
        let has_subgroups = |flag| {
            self.subgroups.supported_operations.contains(operations) && self.subgroups.supported_stages.contains(flag)
        };
        Abilities {
            has_addresses: has("bufferDeviceAddress"),
            has_fragment_stores: has("fragmentStoresAndAtomics"),
            has_vertex_stores: has("vertexPipelineStoresAndAtomics"),
            clocks: clocks.into_iter().filter(|(feature, _)| has(feature)).map(|(_, scope)| scope).collect(),
            subgroup_size: self.subgroups.subgroup_size,
            subgroup_stages: STAGES
                .into_iter()
                .filter_map(|(flag, stage)| has_subgroups(flag).then_some(stage))
                .collect(),
            reports_budget: self.extensions.contains("VK_EXT_memory_budget"),
            reports_statistics: has("pipelineExecutableInfo"),
            driver: driver_traits(&self.properties),
        }
    }
}
