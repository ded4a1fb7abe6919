//! What Vulkan asks of a device for each SPIR-V capability and extension that a compute shader can declare.

use shaderprof_spirv::Capability;
use vulkanalia::vk::SubgroupFeatureFlags as Subgroup;

/// At least one of these features is needed. All that the device has are enabled, because the
/// capability alone does not say which storage classes or widths the shader uses.
pub(crate) fn features(capability: Capability) -> &'static [&'static str] {
    use Capability::*;
    match capability {
        Geometry => &["geometryShader"],
        Tessellation => &["tessellationShader"],
        ClipDistance => &["shaderClipDistance"],
        CullDistance => &["shaderCullDistance"],
        SampleRateShading => &["sampleRateShading"],
        Float16 => &["shaderFloat16"],
        Float64 => &["shaderFloat64"],
        Int8 => &["shaderInt8"],
        Int16 => &["shaderInt16"],
        Int64 => &["shaderInt64"],
        Int64Atomics => &["shaderBufferInt64Atomics", "shaderSharedInt64Atomics"],
        Int64ImageEXT => &["shaderImageInt64Atomics"],
        ImageGatherExtended => &["shaderImageGatherExtended"],
        StorageImageMultisample | ImageMSArray => &["shaderStorageImageMultisample"],
        ImageCubeArray | SampledCubeArray => &["imageCubeArray"],
        SparseResidency => &["shaderResourceResidency"],
        MinLod => &["shaderResourceMinLod"],
        UniformBufferArrayDynamicIndexing => &["shaderUniformBufferArrayDynamicIndexing"],
        SampledImageArrayDynamicIndexing => &["shaderSampledImageArrayDynamicIndexing"],
        StorageBufferArrayDynamicIndexing => &["shaderStorageBufferArrayDynamicIndexing"],
        StorageImageArrayDynamicIndexing => &["shaderStorageImageArrayDynamicIndexing"],
        UniformTexelBufferArrayDynamicIndexing => &["shaderUniformTexelBufferArrayDynamicIndexing"],
        StorageTexelBufferArrayDynamicIndexing => &["shaderStorageTexelBufferArrayDynamicIndexing"],
        UniformBufferArrayNonUniformIndexing => &["shaderUniformBufferArrayNonUniformIndexing"],
        SampledImageArrayNonUniformIndexing => &["shaderSampledImageArrayNonUniformIndexing"],
        StorageBufferArrayNonUniformIndexing => &["shaderStorageBufferArrayNonUniformIndexing"],
        StorageImageArrayNonUniformIndexing => &["shaderStorageImageArrayNonUniformIndexing"],
        UniformTexelBufferArrayNonUniformIndexing => &["shaderUniformTexelBufferArrayNonUniformIndexing"],
        StorageTexelBufferArrayNonUniformIndexing => &["shaderStorageTexelBufferArrayNonUniformIndexing"],
        RuntimeDescriptorArray => &["runtimeDescriptorArray"],
        StorageBuffer16BitAccess => &["storageBuffer16BitAccess"],
        UniformAndStorageBuffer16BitAccess => &["uniformAndStorageBuffer16BitAccess"],
        StoragePushConstant16 => &["storagePushConstant16"],
        StorageInputOutput16 => &["storageInputOutput16"],
        StorageBuffer8BitAccess => &["storageBuffer8BitAccess"],
        UniformAndStorageBuffer8BitAccess => &["uniformAndStorageBuffer8BitAccess"],
        StoragePushConstant8 => &["storagePushConstant8"],
        VariablePointersStorageBuffer => &["variablePointersStorageBuffer"],
        VariablePointers => &["variablePointers", "variablePointersStorageBuffer"],
        VulkanMemoryModel => {
            &["vulkanMemoryModel", "vulkanMemoryModelDeviceScope", "vulkanMemoryModelAvailabilityVisibilityChains"]
        }
        VulkanMemoryModelDeviceScope => &["vulkanMemoryModelDeviceScope"],
        PhysicalStorageBufferAddresses => &["bufferDeviceAddress"],
        ShaderClockKHR => &["shaderSubgroupClock", "shaderDeviceClock"],
        DemoteToHelperInvocation => &["shaderDemoteToHelperInvocation"],
        DotProduct | DotProductInputAll | DotProductInput4x8Bit | DotProductInput4x8BitPacked => {
            &["shaderIntegerDotProduct"]
        }
        AtomicFloat16AddEXT => &["shaderBufferFloat16AtomicAdd", "shaderSharedFloat16AtomicAdd"],
        AtomicFloat32AddEXT => {
            &["shaderBufferFloat32AtomicAdd", "shaderSharedFloat32AtomicAdd", "shaderImageFloat32AtomicAdd"]
        }
        AtomicFloat64AddEXT => &["shaderBufferFloat64AtomicAdd", "shaderSharedFloat64AtomicAdd"],
        AtomicFloat16MinMaxEXT => &["shaderBufferFloat16AtomicMinMax", "shaderSharedFloat16AtomicMinMax"],
        AtomicFloat32MinMaxEXT => {
            &["shaderBufferFloat32AtomicMinMax", "shaderSharedFloat32AtomicMinMax", "shaderImageFloat32AtomicMinMax"]
        }
        AtomicFloat64MinMaxEXT => &["shaderBufferFloat64AtomicMinMax", "shaderSharedFloat64AtomicMinMax"],
        WorkgroupMemoryExplicitLayoutKHR => {
            &["workgroupMemoryExplicitLayout", "workgroupMemoryExplicitLayoutScalarBlockLayout"]
        }
        WorkgroupMemoryExplicitLayout8BitAccessKHR => &["workgroupMemoryExplicitLayout8BitAccess"],
        WorkgroupMemoryExplicitLayout16BitAccessKHR => &["workgroupMemoryExplicitLayout16BitAccess"],
        GroupNonUniformRotateKHR => &["shaderSubgroupRotate", "shaderSubgroupRotateClustered"],
        FloatControls2 => &["shaderFloatControls2"],
        ExpectAssumeKHR => &["shaderExpectAssume"],
        QuadControlKHR => &["shaderQuadControl"],
        ReplicatedCompositesEXT => &["shaderReplicatedComposites"],
        UntypedPointersKHR => &["shaderUntypedPointers"],
        ShaderSMBuiltinsNV => &["shaderSMBuiltins"],
        FMAKHR => &["shaderFmaFloat32", "shaderFmaFloat16", "shaderFmaFloat64"],
        ComputeDerivativeGroupQuadsKHR => &["computeDerivativeGroupQuads"],
        ComputeDerivativeGroupLinearKHR => &["computeDerivativeGroupLinear"],
        BFloat16TypeKHR => &["shaderBFloat16Type"],
        BFloat16DotProductKHR => &["shaderBFloat16DotProduct"],
        BFloat16CooperativeMatrixKHR => &["shaderBFloat16CooperativeMatrix"],
        Float8EXT => &["shaderFloat8"],
        Float8CooperativeMatrixEXT => &["shaderFloat8CooperativeMatrix"],
        CooperativeMatrixKHR => &["cooperativeMatrix"],
        CooperativeMatrixReductionsNV => &["cooperativeMatrixReductions"],
        CooperativeMatrixConversionsNV => &["cooperativeMatrixConversions"],
        CooperativeMatrixPerElementOperationsNV => &["cooperativeMatrixPerElementOperations"],
        CooperativeMatrixTensorAddressingNV | TensorAddressingNV => &["cooperativeMatrixTensorAddressing"],
        CooperativeMatrixBlockLoadsNV => &["cooperativeMatrixBlockLoads"],
        CooperativeVectorNV => &["cooperativeVector"],
        CooperativeVectorTrainingNV => &["cooperativeVectorTraining"],
        _ => &[],
    }
}

pub(crate) fn subgroup_operations(capability: Capability) -> Subgroup {
    match capability {
        Capability::GroupNonUniform => Subgroup::BASIC,
        Capability::GroupNonUniformVote => Subgroup::VOTE,
        Capability::GroupNonUniformArithmetic => Subgroup::ARITHMETIC,
        Capability::GroupNonUniformBallot => Subgroup::BALLOT,
        Capability::GroupNonUniformShuffle => Subgroup::SHUFFLE,
        Capability::GroupNonUniformShuffleRelative => Subgroup::SHUFFLE_RELATIVE,
        Capability::GroupNonUniformClustered => Subgroup::CLUSTERED,
        Capability::GroupNonUniformQuad => Subgroup::QUAD,
        _ => Subgroup::empty(),
    }
}

/// Features that a module can rely on without declaring anything. They only permit, so they cost nothing.
pub(crate) const UNDECLARED: [&str; 5] = [
    "scalarBlockLayout",
    "uniformBufferStandardLayout",
    "shaderSubgroupExtendedTypes",
    "shaderZeroInitializeWorkgroupMemory",
    "maintenance4",
];

/// Undeclared too, and enabled only if the program had them.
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

/// The same, for a shader with cooperative matrices.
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
        for name in by_capability.chain(&UNDECLARED).chain(&INHERITED).chain(&INHERITED_FOR_MATRICES).chain(&ROBUSTNESS)
        {
            assert!(shaderprof_gpu::features::is_known(name), "{name}");
        }
    }
}
