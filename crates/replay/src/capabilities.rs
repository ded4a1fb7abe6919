//! What Vulkan asks of a device for each SPIR-V capability and extension.

use shaderprof_spirv::Capability;
use vulkanalia::vk::SubgroupFeatureFlags;

use crate::capability_table;

/// At least one of these features is needed. All that the device has are enabled, because the
/// capability alone does not say which storage classes or widths the shader uses.
pub(crate) fn features(capability: Capability) -> Vec<&'static str> {
    // The registry leaves these out, since the need for them shows only in the shader's instructions.
    let for_some_uses: &[&str] = match capability {
        Capability::VariablePointers => &["variablePointersStorageBuffer"],
        Capability::VulkanMemoryModel => {
            &["vulkanMemoryModelDeviceScope", "vulkanMemoryModelAvailabilityVisibilityChains"]
        }
        Capability::ShaderClockKHR => &["shaderSubgroupClock", "shaderDeviceClock"],
        Capability::WorkgroupMemoryExplicitLayoutKHR => &["workgroupMemoryExplicitLayoutScalarBlockLayout"],
        Capability::GroupNonUniformRotateKHR => &["shaderSubgroupRotateClustered"],
        _ => &[],
    };
    [capability_table::enabling_features(capability), for_some_uses].concat()
}

/// The features of which a program must have turned on one to use the capability. Some capabilities need none.
pub fn enabling_features(capability: Capability) -> &'static [&'static str] {
    capability_table::enabling_features(capability)
}

pub(crate) fn subgroup_operations(capability: Capability) -> SubgroupFeatureFlags {
    SubgroupFeatureFlags::from_bits_truncate(capability_table::subgroup_operations(capability))
}

/// Features that a module can rely on without declaring anything. They only permit, so they cost nothing.
pub(crate) const UNDECLARED: [&str; 5] = [
    "scalarBlockLayout",
    "uniformBufferStandardLayout",
    "shaderSubgroupExtendedTypes",
    "shaderZeroInitializeWorkgroupMemory",
    "maintenance4",
];

/// The same, for a shader that may be of any stage.
pub(crate) const UNDECLARED_IN_OTHER_STAGES: [&str; 3] =
    ["fragmentStoresAndAtomics", "vertexPipelineStoresAndAtomics", "accelerationStructure"];

/// A module does not declare these either, and they are enabled only if the program had them.
pub(crate) const INHERITED: [&str; 13] = [
    "shaderBufferFloat16Atomics",
    "shaderSharedFloat16Atomics",
    "shaderBufferFloat32Atomics",
    "shaderSharedFloat32Atomics",
    "shaderImageFloat32Atomics",
    "shaderBufferFloat64Atomics",
    "shaderSharedFloat64Atomics",
    "shaderStorageImageReadWithoutFormat",
    "shaderStorageImageWriteWithoutFormat",
    "shaderUniformBufferArrayDynamicIndexing",
    "shaderSampledImageArrayDynamicIndexing",
    "shaderStorageBufferArrayDynamicIndexing",
    "shaderStorageImageArrayDynamicIndexing",
];

/// These are inherited in the same way, by a shader that has cooperative matrices.
pub(crate) const INHERITED_FOR_MATRICES: [&str; 2] =
    ["cooperativeMatrixWorkgroupScope", "cooperativeMatrixFlexibleDimensions"];

/// These change what a shader computes and how long it takes.
pub(crate) const ROBUSTNESS: [&str; 4] =
    ["robustBufferAccess", "robustBufferAccess2", "robustImageAccess", "robustImageAccess2"];

/// The feature behind a SPIR-V extension that has no capability of its own.
pub(crate) fn extension_feature(extension: &str) -> Option<&'static str> {
    match extension {
        "SPV_KHR_subgroup_uniform_control_flow" => Some("shaderSubgroupUniformControlFlow"),
        "SPV_KHR_maximal_reconvergence" => Some("shaderMaximalReconvergence"),
        _ => None,
    }
}

/// The Vulkan extension that admits a SPIR-V extension, if a device lists one by this name.
pub(crate) fn vulkan_extension(extension: &str) -> String {
    match extension {
        "SPV_KHR_shader_ballot" => "VK_EXT_shader_subgroup_ballot".into(),
        "SPV_KHR_subgroup_vote" => "VK_EXT_shader_subgroup_vote".into(),
        "SPV_KHR_float_controls" => "VK_KHR_shader_float_controls".into(),
        other => other.replacen("SPV_", "VK_", 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_feature_named_here_can_be_queried_and_enabled() {
        let by_capability = (0..10_000).filter_map(Capability::from_u32).flat_map(features);
        for name in by_capability
            .chain(UNDECLARED)
            .chain(UNDECLARED_IN_OTHER_STAGES)
            .chain(INHERITED)
            .chain(INHERITED_FOR_MATRICES)
            .chain(ROBUSTNESS)
        {
            assert!(shaderprof_gpu::features::is_known(name), "{name}");
        }
    }
}
