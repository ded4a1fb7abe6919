"""Writes the tables of device features, and of the SPIR-V capabilities that need them."""

import re

from rust import HEADER, strings, unbroken, wrapped
from structures import structure_type
from vulkan_object.vulkan_object import Spirv, Struct, VulkanObject

# The extensions whose features shaderprof reads or enables. A feature is known by its name alone, so no two of these
# may have a feature of the same name.
EXTENSIONS = """
    KHR_16bit_storage KHR_variable_pointers KHR_8bit_storage KHR_shader_atomic_int64 KHR_shader_float16_int8
    EXT_descriptor_indexing EXT_scalar_block_layout KHR_uniform_buffer_standard_layout
    KHR_shader_subgroup_extended_types KHR_imageless_framebuffer KHR_separate_depth_stencil_layouts
    KHR_buffer_device_address KHR_vulkan_memory_model EXT_image_robustness EXT_inline_uniform_block
    EXT_subgroup_size_control KHR_zero_initialize_workgroup_memory KHR_shader_integer_dot_product
    EXT_shader_demote_to_helper_invocation KHR_maintenance4 EXT_texture_compression_astc_hdr
    KHR_shader_subgroup_rotate KHR_shader_float_controls2 KHR_shader_expect_assume EXT_pipeline_robustness
    EXT_robustness2 KHR_shader_clock EXT_shader_atomic_float EXT_shader_atomic_float2 EXT_shader_image_atomic_int64
    KHR_workgroup_memory_explicit_layout KHR_cooperative_matrix NV_cooperative_matrix2 NV_cooperative_vector
    KHR_shader_bfloat16 EXT_shader_float8 KHR_shader_fma KHR_compute_shader_derivatives
    KHR_shader_subgroup_uniform_control_flow KHR_shader_maximal_reconvergence KHR_shader_quad_control
    EXT_shader_replicated_composites KHR_shader_untyped_pointers NV_shader_sm_builtins EXT_custom_border_color
    EXT_image_2d_view_of_3d KHR_pipeline_executable_properties EXT_blend_operation_advanced
    KHR_multiview EXT_mesh_shader KHR_acceleration_structure KHR_ray_tracing_pipeline KHR_ray_query
    KHR_fragment_shader_barycentric EXT_fragment_shader_interlock
"""
CORE = "VkPhysicalDeviceFeatures"
# The `spirv` crate has these capabilities under older names.
OLDER_NAMES = {
    "CooperativeMatrixReductionsEXT": "CooperativeMatrixReductionsNV",
    "CooperativeMatrixConversionsEXT": "CooperativeMatrixConversionsNV",
    "CooperativeMatrixPerElementOperationsEXT": "CooperativeMatrixPerElementOperationsNV",
}


def feature_names(structure: Struct) -> list[str]:
    return [member.name for member in structure.members if member.type == "VkBool32"]


def feature_structures(registry: VulkanObject) -> list[Struct]:
    return [structure for structure in registry.structs.values() if "VkPhysicalDeviceFeatures2" in structure.extends]


def chosen_structures(registry: VulkanObject) -> dict[str, Struct]:
    """The structure of each of the EXTENSIONS."""
    by_extension = {name: one for one in feature_structures(registry) for name in one.extensions}
    return {f"VK_{name}": by_extension[f"VK_{name}"] for name in EXTENSIONS.split()}


def known_features(registry: VulkanObject) -> set[str]:
    structures = [registry.structs[CORE], *chosen_structures(registry).values()]
    return {name for structure in structures for name in feature_names(structure)}


def summaries(registry: VulkanObject) -> list[Struct]:
    return [one for one in feature_structures(registry) if re.fullmatch(r"VkPhysicalDeviceVulkan\d+Features", one.name)]


def dependencies(registry: VulkanObject, extension: str) -> list[str]:
    """The extensions that this one needs and that no version of Vulkan has taken in."""
    named = re.findall(r"VK_(?!VERSION)\w+", registry.extensions[extension].depends or "")
    return [name for name in named if not (registry.extensions[name].promotedTo or "").startswith("VK_VERSION")]


def row(registry: VulkanObject, structure: Struct, extensions: list[str], features: list[str]) -> str:
    since = f"Some({structure.version.name.rpartition('_')[2]})" if structure.version else "None"
    fields = f"s_type: {structure_type(registry, structure)}, core_since: {since}"
    lists = f"extensions: &[{strings(extensions)}], features: &[{strings(features)}]"
    return wrapped(f"Structure {{ {fields}, {lists}{unbroken(' },')}", 4, 4)


def feature_table(registry: VulkanObject) -> str:
    known = known_features(registry)
    rows = "\n".join(
        row(registry, structure, [extension, *dependencies(registry, extension)], feature_names(structure))
        for extension, structure in chosen_structures(registry).items()
    )
    summary_rows = "\n".join(
        row(registry, structure, [], [name if name in known else "" for name in feature_names(structure)])
        for structure in summaries(registry)
    )
    return f"""\
{HEADER}
use crate::features::Structure;

/// The members of `{CORE}`.
#[rustfmt::skip]
pub(crate) const CORE: &[&str] = &[
{wrapped(strings(feature_names(registry.structs[CORE])), 4)}
];

#[rustfmt::skip]
pub(crate) const STRUCTURES: &[Structure] = &[
{rows}
];

/// The structures that repeat the features of a whole version. A feature that is not listed above has an empty name.
#[rustfmt::skip]
pub(crate) const SUMMARIES: &[Structure] = &[
{summary_rows}
];
"""


def enabling_features(registry: VulkanObject, capability: Spirv) -> list[str]:
    """The known features of which any one allows the capability. There are none if a version allows it outright."""
    if any(way.version for way in capability.enable):
        return []
    structures = [registry.structs[CORE], *chosen_structures(registry).values(), *summaries(registry)]
    holders = {name for structure in structures for name in (structure.name, *structure.aliases)}
    known = known_features(registry)
    features = (way.feature for way in capability.enable if way.struct in holders and way.feature in known)
    return list(dict.fromkeys(feature for feature in features if feature))


def capability_table(registry: VulkanObject) -> str:
    flags = registry.bitmasks["VkSubgroupFeatureFlagBits"].flags
    bits = {flag.name: flag.value for flag in flags}
    feature_arms, subgroup_arms = {}, []
    for capability in (one for one in registry.spirv if one.capability):
        name = OLDER_NAMES.get(capability.name, capability.name)
        if features := enabling_features(registry, capability):
            feature_arms[name] = wrapped(f"{name} => &[{strings(features)}],", 8, 4)
        subgroup_arms += [f"        {name} => {bits[way.value]:#x}," for way in capability.enable if way.value in bits]
    features_text, subgroups_text = "\n".join(feature_arms.values()), "\n".join(subgroup_arms)
    return f"""\
{HEADER}
use shaderprof_spirv::Capability::{{self, *}};

/// The features of which any one allows the capability, as far as `shaderprof_gpu::features` knows them.
#[rustfmt::skip]
pub(crate) fn enabling_features(capability: Capability) -> &'static [&'static str] {{
    match capability {{
{features_text}
        _ => &[],
    }}
}}

/// The `VkSubgroupFeatureFlags` that the capability needs.
pub(crate) fn subgroup_operations(capability: Capability) -> u32 {{
    match capability {{
{subgroups_text}
        _ => 0,
    }}
}}
"""
