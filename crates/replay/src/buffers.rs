//! Lays a dispatch's buffers out inside the few large ones that a replay creates.

use shaderprof_capture::{DescriptorKind, Dispatch, Part};
use vulkanalia::vk::{self, BufferUsageFlags as Usage};

use crate::blocks::Blocks;
use crate::{Adapter, Result};

/// No device asks for more alignment of a descriptor's offset.
const MAX_OFFSET_ALIGNMENT: u64 = 256;
/// A buffer is aligned to its size, up to a page, so it crosses no more cache lines than one on its own would.
const PAGE_BYTES: u64 = 4096;

/// What the buffers in one block have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BufferKind {
    pub usage: Usage,
    pub memory: vk::MemoryPropertyFlags,
    /// Whether the shader may write them. Only such blocks need to be restored before a run.
    pub writable: bool,
}

/// A buffer's usage, and the offset of each of its descriptors with the alignment that the descriptor needs.
type BufferUse = (Usage, Vec<(u64, u64)>);

fn buffer_uses(adapter: &Adapter, dispatch: &Dispatch) -> Vec<BufferUse> {
    let limits = &adapter.properties.limits;
    let mut uses = vec![(Usage::empty(), Vec::new()); dispatch.buffers.len()];
    for (binding, range) in
        dispatch.descriptors().filter_map(|(binding, descriptor)| Some((binding, descriptor.buffer?)))
    {
        let (usage, alignment) = match binding.kind {
            DescriptorKind::UniformBuffer => (Usage::UNIFORM_BUFFER, limits.min_uniform_buffer_offset_alignment),
            DescriptorKind::UniformTexelBuffer => {
                (Usage::UNIFORM_TEXEL_BUFFER, limits.min_texel_buffer_offset_alignment)
            }
            DescriptorKind::StorageTexelBuffer => {
                (Usage::STORAGE_TEXEL_BUFFER, limits.min_texel_buffer_offset_alignment)
            }
            _ => (Usage::STORAGE_BUFFER, limits.min_storage_buffer_offset_alignment),
        };
        uses[range.buffer].0 |= usage;
        uses[range.buffer].1.push((range.offset, alignment));
    }
    for range in &dispatch.addresses {
        uses[range.buffer].0 |= Usage::SHADER_DEVICE_ADDRESS;
    }
    uses
}

pub(crate) fn lay_out(adapter: &Adapter, dispatch: &Dispatch) -> Result<Blocks<BufferKind>> {
    let (writable, mut blocks) = (dispatch.writable_parts(), Blocks::new());
    for (index, (buffer, (usage, offsets))) in dispatch.buffers.iter().zip(buffer_uses(adapter, dispatch)).enumerate() {
        // Bindings that overlap keep their distances, so the buffer starts after a lead that aligns all of them.
        let aligns = |lead: &u64| offsets.iter().all(|(offset, alignment)| (lead + offset).is_multiple_of(*alignment));
        let lead = (0..MAX_OFFSET_ALIGNMENT).find(aligns).ok_or_else(|| {
            adapter.lacks("a buffer offset alignment (minStorageBufferOffsetAlignment) that fits overlapping bindings")
        })?;
        let natural = buffer.size.min(PAGE_BYTES).next_power_of_two();
        let mut alignment = offsets.iter().map(|(_, alignment)| *alignment).fold(natural, u64::max);
        let has_address = usage.contains(Usage::SHADER_DEVICE_ADDRESS);
        if has_address {
            alignment = alignment.max(MAX_OFFSET_ALIGNMENT);
        }
        // A gap keeps a pointer to one buffer's end from being read back as one to the next buffer's start.
        let gap = |free: u64| u64::from(has_address && free > 0);
        let kind = BufferKind {
            usage,
            memory: vk::MemoryPropertyFlags::from_bits_truncate(buffer.memory.properties),
            writable: writable.contains(&Part::Buffer(index)),
        };
        blocks.add(kind, buffer.size, |free| (free + gap(free)).next_multiple_of(alignment) + lead);
    }
    Ok(blocks)
}
