"""Places the members of Vulkan's structures as a C compiler for 64-bit Linux does."""

import math
from dataclasses import dataclass

from vulkan_object.vulkan_object import Member, Struct, VulkanObject

POINTER_BYTES = 8
SCALARS = {
    1: "char uint8_t",
    2: "uint16_t",
    4: """float int int32_t uint32_t VkBool32 VkSampleMask DWORD zx_handle_t StdVideoAV1Level StdVideoAV1Profile
          StdVideoH264LevelIdc StdVideoH264ProfileIdc StdVideoH265LevelIdc StdVideoH265ProfileIdc StdVideoVP9Level
          StdVideoVP9Profile""",
    8: """double int64_t uint64_t size_t VkDeviceAddress VkDeviceSize GgpFrameToken HANDLE HMONITOR LPCWSTR IOSurfaceRef
          MTLBuffer_id MTLCommandQueue_id MTLDevice_id MTLSharedEvent_id MTLTexture_id""",
}


@dataclass
class Shape:
    size: int
    alignment: int


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Layouts:
    def __init__(self, registry: VulkanObject) -> None:
        self.registry = registry
        self.structures = {name: one for one in registry.structs.values() for name in (one.name, *one.aliases)}
        self.scalars = {name: size for size, names in SCALARS.items() for name in names.split()}
        self.scalars |= {name: 8 for one in registry.handles.values() for name in (one.name, *one.aliases)}
        for kinds in (registry.enums, registry.bitmasks, registry.flags):
            self.scalars |= {name: kind.bitWidth // 8 for kind in kinds.values() for name in (kind.name, *kind.aliases)}

    def of_type(self, name: str) -> Shape:
        """Raises KeyError for a type that must be added to SCALARS."""
        if name not in self.structures:
            return Shape(self.scalars[name], self.scalars[name])
        placed = [(offset, self.of_member(member)) for member, offset in self.offsets(self.structures[name])]
        alignment = max(shape.alignment for _, shape in placed)
        return Shape(round_up(max(offset + shape.size for offset, shape in placed), alignment), alignment)

    def of_member(self, member: Member) -> Shape:
        if member.bitFieldWidth:
            raise NotImplementedError(f"{member.name} is a bit field.")
        element = Shape(POINTER_BYTES, POINTER_BYTES) if member.pointer else self.of_type(member.type)
        sides = (side if side.isdigit() else self.registry.constants[side].value for side in member.fixedSizeArray)
        return Shape(element.size * math.prod(int(side) for side in sides), element.alignment)

    def offsets(self, structure: Struct) -> list[tuple[Member, int]]:
        placed, end = [], 0
        for member in structure.members:
            shape = self.of_member(member)
            offset = 0 if structure.union else round_up(end, shape.alignment)
            placed.append((member, offset))
            end = offset + shape.size
        return placed
