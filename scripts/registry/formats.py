"""Writes the table of the image formats that a capture can hold."""

from collections import defaultdict

from rust import HEADER, unbroken, wrapped
from vulkan_object.vulkan_object import Format, VulkanObject

COLOUR, DEPTH, STENCIL = 1, 2, 4


def can_capture(registry: VulkanObject, image_format: Format) -> bool:
    """A replay makes no YCbCr conversion and enables no vendor's format, and a capture's blocks are flat."""
    suffix = image_format.name.rpartition("_")[2]
    is_vendors = suffix in registry.vendorTags and suffix not in ("KHR", "EXT")
    is_flat = image_format.blockExtent[2:] in ([], ["1"])
    return is_flat and not (is_vendors or image_format.chroma or image_format.planes)


def description(image_format: Format) -> str:
    bits = {component.type: component.bits for component in image_format.components}
    aspects = DEPTH * ("D" in bits) | STENCIL * ("S" in bits) or COLOUR
    # A copy to a buffer takes one aspect at a time, and pads 24 bits of depth to 32.
    size = (2 if bits["D"] == "16" else 4) if "D" in bits else image_format.blockSize
    width, height = image_format.blockExtent[:2] or ("1", "1")
    return f"Format {{ block: [{width}, {height}], bytes: {size}, aspects: {aspects} }}"


def pattern(values: list[int]) -> str:
    runs: list[list[int]] = []
    for value in sorted(values):
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    return " | ".join(f"{run[0]}..={run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def table(registry: VulkanObject) -> str:
    values = {field.name: field.value for field in registry.enums["VkFormat"].fields}
    alike = defaultdict(list)
    for image_format in registry.formats.values():
        if can_capture(registry, image_format):
            alike[description(image_format)].append(values[image_format.name])
    arms = "\n".join(wrapped(f"{pattern(formats)} => {unbroken(text)},", 8, 4) for text, formats in alike.items())
    return f"""\
{HEADER}
use crate::image::Format;

/// Describes a `VkFormat`, if a capture can hold images of it.
#[rustfmt::skip]
pub(crate) fn describe(format: i32) -> Option<Format> {{
    Some(match format {{
{arms}
        _ => return None,
    }})
}}
"""
