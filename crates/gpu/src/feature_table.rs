//! The features that matter to a compute shader or to capturing it, and the structures that hold them.

use std::ffi::CStr;
use std::mem::offset_of;

use vulkanalia::vk::{self, InputChainStruct};

pub(crate) struct Structure {
    pub s_type: vk::StructureType,
    pub size: usize,
    /// The minor version of Vulkan 1 from which the extension is not needed.
    pub core_since: Option<u32>,
    pub extension: &'static CStr,
    /// Each feature's field name and offset.
    pub fields: &'static [(&'static str, usize)],
}

macro_rules! fields {
    ($structure:ident: $($field:ident)*) => { &[$((stringify!($field), offset_of!(vk::$structure, $field))),*] };
}

macro_rules! structures {
    ($($structure:ident, $core_since:expr, $extension:literal: [$($field:ident)*])*) => {
        &[$(Structure {
            s_type: <vk::$structure as InputChainStruct>::TYPE,
            size: size_of::<vk::$structure>(),
            core_since: $core_since,
            extension: $extension,
            fields: fields!($structure: $($field)*),
        }),*]
    };
}

pub(crate) const CORE: &[(&str, usize)] = fields! {
    PhysicalDeviceFeatures:
        robust_buffer_access image_cube_array sampler_anisotropy texture_compression_etc2
        texture_compression_astc_ldr texture_compression_bc shader_image_gather_extended
        shader_storage_image_extended_formats shader_storage_image_multisample
        shader_storage_image_read_without_format shader_storage_image_write_without_format
        shader_uniform_buffer_array_dynamic_indexing shader_sampled_image_array_dynamic_indexing
        shader_storage_buffer_array_dynamic_indexing shader_storage_image_array_dynamic_indexing shader_float64
        shader_int64 shader_int16 shader_resource_residency shader_resource_min_lod geometry_shader
        tessellation_shader shader_clip_distance shader_cull_distance sample_rate_shading
};

pub(crate) const STRUCTURES: &[Structure] = structures! {
    PhysicalDevice16BitStorageFeatures, Some(1), c"VK_KHR_16bit_storage": [
        storage_buffer_16bit_access uniform_and_storage_buffer_16bit_access storage_push_constant16
        storage_input_output16
    ]
    PhysicalDeviceVariablePointersFeatures, Some(1), c"VK_KHR_variable_pointers": [
        variable_pointers_storage_buffer variable_pointers
    ]
    PhysicalDevice8BitStorageFeatures, Some(2), c"VK_KHR_8bit_storage": [
        storage_buffer_8bit_access uniform_and_storage_buffer_8bit_access storage_push_constant8
    ]
    PhysicalDeviceShaderAtomicInt64Features, Some(2), c"VK_KHR_shader_atomic_int64": [
        shader_buffer_int64_atomics shader_shared_int64_atomics
    ]
    PhysicalDeviceShaderFloat16Int8Features, Some(2), c"VK_KHR_shader_float16_int8": [
        shader_float16 shader_int8
    ]
    PhysicalDeviceDescriptorIndexingFeatures, Some(2), c"VK_EXT_descriptor_indexing": [
        shader_uniform_texel_buffer_array_dynamic_indexing shader_storage_texel_buffer_array_dynamic_indexing
        shader_uniform_buffer_array_non_uniform_indexing shader_sampled_image_array_non_uniform_indexing
        shader_storage_buffer_array_non_uniform_indexing shader_storage_image_array_non_uniform_indexing
        shader_uniform_texel_buffer_array_non_uniform_indexing
        shader_storage_texel_buffer_array_non_uniform_indexing descriptor_binding_partially_bound
        runtime_descriptor_array
    ]
    PhysicalDeviceScalarBlockLayoutFeatures, Some(2), c"VK_EXT_scalar_block_layout": [
        scalar_block_layout
    ]
    PhysicalDeviceUniformBufferStandardLayoutFeatures, Some(2), c"VK_KHR_uniform_buffer_standard_layout": [
        uniform_buffer_standard_layout
    ]
    PhysicalDeviceShaderSubgroupExtendedTypesFeatures, Some(2), c"VK_KHR_shader_subgroup_extended_types": [
        shader_subgroup_extended_types
    ]
    PhysicalDeviceImagelessFramebufferFeatures, Some(2), c"VK_KHR_imageless_framebuffer": [
        imageless_framebuffer
    ]
    PhysicalDeviceSeparateDepthStencilLayoutsFeatures, Some(2), c"VK_KHR_separate_depth_stencil_layouts": [
        separate_depth_stencil_layouts
    ]
    PhysicalDeviceBufferDeviceAddressFeatures, Some(2), c"VK_KHR_buffer_device_address": [
        buffer_device_address
    ]
    PhysicalDeviceVulkanMemoryModelFeatures, Some(2), c"VK_KHR_vulkan_memory_model": [
        vulkan_memory_model vulkan_memory_model_device_scope vulkan_memory_model_availability_visibility_chains
    ]
    PhysicalDeviceImageRobustnessFeatures, Some(3), c"VK_EXT_image_robustness": [
        robust_image_access
    ]
    PhysicalDeviceInlineUniformBlockFeatures, Some(3), c"VK_EXT_inline_uniform_block": [
        inline_uniform_block
    ]
    PhysicalDeviceSubgroupSizeControlFeatures, Some(3), c"VK_EXT_subgroup_size_control": [
        subgroup_size_control compute_full_subgroups
    ]
    PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures, Some(3), c"VK_KHR_zero_initialize_workgroup_memory": [
        shader_zero_initialize_workgroup_memory
    ]
    PhysicalDeviceShaderIntegerDotProductFeatures, Some(3), c"VK_KHR_shader_integer_dot_product": [
        shader_integer_dot_product
    ]
    PhysicalDeviceShaderDemoteToHelperInvocationFeatures, Some(3), c"VK_EXT_shader_demote_to_helper_invocation": [
        shader_demote_to_helper_invocation
    ]
    PhysicalDeviceMaintenance4Features, Some(3), c"VK_KHR_maintenance4": [
        maintenance4
    ]
    PhysicalDeviceTextureCompressionASTCHDRFeatures, Some(3), c"VK_EXT_texture_compression_astc_hdr": [
        texture_compression_astc_hdr
    ]
    PhysicalDeviceShaderSubgroupRotateFeatures, Some(4), c"VK_KHR_shader_subgroup_rotate": [
        shader_subgroup_rotate shader_subgroup_rotate_clustered
    ]
    PhysicalDeviceShaderFloatControls2Features, Some(4), c"VK_KHR_shader_float_controls2": [
        shader_float_controls2
    ]
    PhysicalDeviceShaderExpectAssumeFeatures, Some(4), c"VK_KHR_shader_expect_assume": [
        shader_expect_assume
    ]
    PhysicalDevicePipelineRobustnessFeatures, Some(4), c"VK_EXT_pipeline_robustness": [
        pipeline_robustness
    ]
    PhysicalDeviceRobustness2FeaturesKHR, None, c"VK_EXT_robustness2": [
        robust_buffer_access2 robust_image_access2 null_descriptor
    ]
    PhysicalDeviceShaderClockFeaturesKHR, None, c"VK_KHR_shader_clock": [
        shader_subgroup_clock shader_device_clock
    ]
    PhysicalDeviceShaderAtomicFloatFeaturesEXT, None, c"VK_EXT_shader_atomic_float": [
        shader_buffer_float32_atomics shader_buffer_float32_atomic_add shader_buffer_float64_atomics
        shader_buffer_float64_atomic_add shader_shared_float32_atomics shader_shared_float32_atomic_add
        shader_shared_float64_atomics shader_shared_float64_atomic_add shader_image_float32_atomics
        shader_image_float32_atomic_add
    ]
    PhysicalDeviceShaderAtomicFloat2FeaturesEXT, None, c"VK_EXT_shader_atomic_float2": [
        shader_buffer_float16_atomics shader_buffer_float16_atomic_add shader_buffer_float16_atomic_min_max
        shader_buffer_float32_atomic_min_max shader_buffer_float64_atomic_min_max shader_shared_float16_atomics
        shader_shared_float16_atomic_add shader_shared_float16_atomic_min_max
        shader_shared_float32_atomic_min_max shader_shared_float64_atomic_min_max
        shader_image_float32_atomic_min_max
    ]
    PhysicalDeviceShaderImageAtomicInt64FeaturesEXT, None, c"VK_EXT_shader_image_atomic_int64": [
        shader_image_int64_atomics
    ]
    PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR, None, c"VK_KHR_workgroup_memory_explicit_layout": [
        workgroup_memory_explicit_layout workgroup_memory_explicit_layout_scalar_block_layout
        workgroup_memory_explicit_layout_8bit_access workgroup_memory_explicit_layout_16bit_access
    ]
    PhysicalDeviceCooperativeMatrixFeaturesKHR, None, c"VK_KHR_cooperative_matrix": [
        cooperative_matrix
    ]
    PhysicalDeviceCooperativeMatrix2FeaturesNV, None, c"VK_NV_cooperative_matrix2": [
        cooperative_matrix_workgroup_scope cooperative_matrix_flexible_dimensions cooperative_matrix_reductions
        cooperative_matrix_conversions cooperative_matrix_per_element_operations
        cooperative_matrix_tensor_addressing cooperative_matrix_block_loads
    ]
    PhysicalDeviceCooperativeVectorFeaturesNV, None, c"VK_NV_cooperative_vector": [
        cooperative_vector cooperative_vector_training
    ]
    PhysicalDeviceShaderBfloat16FeaturesKHR, None, c"VK_KHR_shader_bfloat16": [
        shader_b_float16_type shader_b_float_16dot_product shader_b_float16_cooperative_matrix
    ]
    PhysicalDeviceShaderFloat8FeaturesEXT, None, c"VK_EXT_shader_float8": [
        shader_float8 shader_float8_cooperative_matrix
    ]
    PhysicalDeviceShaderFmaFeaturesKHR, None, c"VK_KHR_shader_fma": [
        shader_fma_float16 shader_fma_float32 shader_fma_float64
    ]
    PhysicalDeviceComputeShaderDerivativesFeaturesKHR, None, c"VK_KHR_compute_shader_derivatives": [
        compute_derivative_group_quads compute_derivative_group_linear
    ]
    PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR, None, c"VK_KHR_shader_subgroup_uniform_control_flow": [
        shader_subgroup_uniform_control_flow
    ]
    PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR, None, c"VK_KHR_shader_maximal_reconvergence": [
        shader_maximal_reconvergence
    ]
    PhysicalDeviceShaderQuadControlFeaturesKHR, None, c"VK_KHR_shader_quad_control": [
        shader_quad_control
    ]
    PhysicalDeviceShaderReplicatedCompositesFeaturesEXT, None, c"VK_EXT_shader_replicated_composites": [
        shader_replicated_composites
    ]
    PhysicalDeviceShaderUntypedPointersFeaturesKHR, None, c"VK_KHR_shader_untyped_pointers": [
        shader_untyped_pointers
    ]
    PhysicalDeviceShaderSMBuiltinsFeaturesNV, None, c"VK_NV_shader_sm_builtins": [
        shader_sm_builtins
    ]
    PhysicalDeviceCustomBorderColorFeaturesEXT, None, c"VK_EXT_custom_border_color": [
        custom_border_colors custom_border_color_without_format
    ]
    PhysicalDeviceImage2DViewOf3DFeaturesEXT, None, c"VK_EXT_image_2d_view_of_3d": [
        image_2d_view_of_3d sampler_2d_view_of_3d
    ]
    PhysicalDevicePipelineExecutablePropertiesFeaturesKHR, None, c"VK_KHR_pipeline_executable_properties": [
        pipeline_executable_info
    ]
};

/// The structures that repeat the features of a whole version. They are read, and never chained.
pub(crate) const SUMMARIES: &[Structure] = structures! {
    PhysicalDeviceVulkan11Features, Some(1), c"": [
        storage_buffer_16bit_access uniform_and_storage_buffer_16bit_access storage_push_constant16
        storage_input_output16 variable_pointers_storage_buffer variable_pointers
    ]
    PhysicalDeviceVulkan12Features, Some(2), c"": [
        imageless_framebuffer separate_depth_stencil_layouts
        storage_buffer_8bit_access uniform_and_storage_buffer_8bit_access storage_push_constant8
        shader_buffer_int64_atomics shader_shared_int64_atomics shader_float16 shader_int8
        shader_uniform_texel_buffer_array_dynamic_indexing shader_storage_texel_buffer_array_dynamic_indexing
        shader_uniform_buffer_array_non_uniform_indexing shader_sampled_image_array_non_uniform_indexing
        shader_storage_buffer_array_non_uniform_indexing shader_storage_image_array_non_uniform_indexing
        shader_uniform_texel_buffer_array_non_uniform_indexing
        shader_storage_texel_buffer_array_non_uniform_indexing descriptor_binding_partially_bound
        runtime_descriptor_array scalar_block_layout uniform_buffer_standard_layout
        shader_subgroup_extended_types buffer_device_address vulkan_memory_model
        vulkan_memory_model_device_scope vulkan_memory_model_availability_visibility_chains
    ]
    PhysicalDeviceVulkan13Features, Some(3), c"": [
        robust_image_access inline_uniform_block subgroup_size_control compute_full_subgroups
        shader_zero_initialize_workgroup_memory shader_integer_dot_product shader_demote_to_helper_invocation
        maintenance4 texture_compression_astc_hdr
    ]
    PhysicalDeviceVulkan14Features, Some(4), c"": [
        shader_subgroup_rotate shader_subgroup_rotate_clustered shader_float_controls2 shader_expect_assume
        pipeline_robustness
    ]
};
