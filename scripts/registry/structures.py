"""Writes the sizes of structures, and the layouts by which the layer copies create infos deeply."""

from collections.abc import Iterator

from c_layout import Layouts
from rust import HEADER, unbroken, wrapped
from vulkan_object.vulkan_object import Member, Struct, VulkanObject

COPIED_DEEPLY = ["VkComputePipelineCreateInfo", "VkGraphicsPipelineCreateInfo", "VkShaderCreateInfoEXT"]
# The registry marks most of the members that Vulkan may ignore. These are the others that a copy may leave out.
ALSO_CONDITIONAL = {"basePipelineHandle", "pAttachments", "pPipelineBinaries"}


def enumerant(registry: VulkanObject, enumeration: str, name: str | None) -> int:
    value: int = next(one.value for one in registry.enums[enumeration].fields if name in (one.name, *one.aliases))
    return value


def structure_type(registry: VulkanObject, structure: Struct) -> int:
    return enumerant(registry, "VkStructureType", structure.sType)


def size_table(registry: VulkanObject) -> str:
    layouts = Layouts(registry)
    chained = [structure for structure in registry.structs.values() if structure.extends]
    sizes = sorted((structure_type(registry, one), layouts.of_type(one.name).size) for one in chained)
    return f"""\
{HEADER}
/// The `sType` and the size in bytes of each structure that can be in a `pNext` chain, sorted.
#[rustfmt::skip]
pub(crate) const SIZES: &[(i32, u16)] = &[
{wrapped(" ".join(unbroken(f"{pair},") for pair in sizes), 4)}
];
"""


def reachable(layouts: Layouts) -> list[Struct]:
    """The structures that the COPIED_DEEPLY contain, point to or chain, at any depth."""
    found: dict[str, Struct] = {}
    pending = list(COPIED_DEEPLY)
    while pending:
        structure = layouts.structures[pending.pop()]
        if structure.name not in found:
            found[structure.name] = structure
            pending += [member.type for member in structure.members if member.type in layouts.structures]
            pending += structure.extendedBy
    return [found[name] for name in sorted(found)]


def length(member: Member, siblings: dict[str, tuple[Member, int]]) -> str:
    """How many elements a pointer points to. Raises KeyError for a formula that is new in the registry."""
    if member.length is None:
        return "One"
    if member.length == "(rasterizationSamples + 31) / 32":
        return f"SampleMask({siblings['rasterizationSamples'][1]})"
    count, offset = siblings[member.length.removesuffix(" / 4")]
    return {"uint32_t": f"Count({offset})", "size_t": f"Size({offset})"}[count.type]


def pointee(layouts: Layouts, member: Member) -> str:
    # The length of a module's code is given in bytes, although it points to words.
    if member.type == "void" or (member.length or "").endswith(" / 4"):
        return "Plain(1)"
    if member.type in layouts.registry.handles:
        return f"Handles({object_type(layouts.registry, member)})"
    if member.type in layouts.structures and any(fields(layouts, layouts.structures[member.type])):
        return f"Structures(&{layouts.structures[member.type].name})"
    return f"Plain({layouts.of_type(member.type).size})"


def object_type(registry: VulkanObject, member: Member) -> int:
    return enumerant(registry, "VkObjectType", registry.handles[member.type].type)


def pointer_kind(layouts: Layouts, member: Member, siblings: dict[str, tuple[Member, int]]) -> str:
    if member.name == "pNext":
        return "Chain"
    if not member.const:
        return "Output"
    if member.nullTerminated:
        return "Text"
    if member.type == "void" and member.length is None:
        return "Opaque"
    return f"Array({pointee(layouts, member)}, {length(member, siblings)})"


def conditionally(structure: Struct, member: Member, kind: str) -> str:
    """Names a member that may hold anything when Vulkan ignores it, so that the layer can look up its rule."""
    is_marked = member.pointer and member.noAutoValidity and member.name != "pNext"
    if is_marked or member.name in ALSO_CONDITIONAL:
        return f'Conditional("{structure.name}.{member.name}", &{kind})'
    return kind


def fields(layouts: Layouts, structure: Struct, start: int = 0) -> Iterator[tuple[int, str]]:
    """The offset and kind of each pointer and handle, with those of the structures that this one contains."""
    registry = layouts.registry
    siblings = {member.name: (member, start + offset) for member, offset in layouts.offsets(structure)}
    for member, offset in siblings.values():
        inner = layouts.structures.get(member.type)
        if member.pointer:
            yield offset, conditionally(structure, member, pointer_kind(layouts, member, siblings))
        elif member.type in registry.handles:
            yield offset, conditionally(structure, member, f"Handle({object_type(registry, member)})")
        elif inner and member.selector:
            selector, selector_offset = siblings[member.selector]
            for choice in (choice for choice in inner.members if choice.type in layouts.structures):
                for name in choice.selection:
                    condition = f"{selector_offset}, {enumerant(registry, selector.type, name)}"
                    chosen = fields(layouts, layouts.structures[choice.type], offset)
                    yield from ((place, f"Selected({condition}, &{kind})") for place, kind in chosen)
        elif inner:
            yield from fields(layouts, inner, offset)


def layout_table(registry: VulkanObject) -> str:
    layouts = Layouts(registry)
    structures = reachable(layouts)
    pointed_to = {member.type for structure in structures for member in structure.members if member.pointer}

    def layout(structure: Struct, indent: str = "") -> str:
        listed = [f"({offset}, {kind})" for offset, kind in fields(layouts, structure)]
        lines = "".join(f"\n{indent}    {field}," for field in listed) + f"\n{indent}"
        return f"Layout::new({layouts.of_type(structure.name).size}, &[{listed[0] if len(listed) == 1 else lines}])"

    named = [one for one in structures if one.name in {*pointed_to, *COPIED_DEEPLY} and any(fields(layouts, one))]
    statics = "\n".join(f"pub static {one.name}: Layout = {layout(one)};" for one in named)
    extending = [one for one in structures if any(one.name in other.extendedBy for other in structures)]
    chained = sorted((structure_type(registry, one), one.name, layout(one, "    ")) for one in extending)
    rows = "\n".join(f"    /* {name} */ ({s_type}, {text})," for s_type, name, text in chained)
    return f"""\
{HEADER}#![allow(non_upper_case_globals, reason = "these are the structures' own names")]

use super::layout::{{Elements::*, Field::*, Layout, Length::*}};

{statics}

/// The structures that can be chained to those above or to each other, sorted by their `sType`.
pub static CHAINED: &[(i32, Layout)] = &[
{rows}
];
"""
