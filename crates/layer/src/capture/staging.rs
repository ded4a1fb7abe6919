//! Mapped memory that holds copies of resources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use shaderprof_capture::{Plane, Span};
use shaderprof_gpu::{self as gpu, Access, Buffer, Commands, PLANE_ALIGNMENT, plane_copy, plane_range};
use vulkanalia::{VkResult, vk};

use super::needs::{CopiedObject, Need};

/// Slices share blocks of about this size. Buffers are split at it, which keeps every allocation
/// under any device's limit.
const BLOCK_BYTES: u64 = 256 << 20;

/// A range of one resource, and where its copy is.
#[derive(Clone)]
struct Slice {
    need: Need,
    block: usize,
    offset: u64,
}

#[derive(Default)]
pub struct Staging {
    /// These are sorted by span, and do not overlap.
    slices: Vec<Slice>,
    blocks: Vec<Buffer>,
}

/// Copies from before and after a dispatch.
#[derive(Default)]
pub struct Copies {
    pub inputs: Staging,
    pub outputs: Staging,
    /// They have been submitted, and are not yet in the file.
    pub await_saving: AtomicBool,
}

impl Copies {
    pub fn new(device: &Arc<gpu::Device>, needs: Vec<Need>) -> VkResult<Self> {
        let outputs = Staging::new(device, needs.iter().filter(|need| need.writable).cloned().collect())?;
        Ok(Self { inputs: Staging::new(device, needs)?, outputs, ..Self::default() })
    }

    /// Records a copy of the copies, which a later execution will not overwrite.
    pub fn duplicate(&self, device: &Arc<gpu::Device>, commands: Commands) -> VkResult<Self> {
        let same_shape = |staging: &Staging| {
            let blocks =
                staging.blocks.iter().map(|block| Buffer::staging(device, block.size)).collect::<VkResult<_>>()?;
            VkResult::Ok(Staging { slices: staging.slices.clone(), blocks })
        };
        let duplicate =
            Self { inputs: same_shape(&self.inputs)?, outputs: same_shape(&self.outputs)?, ..Self::default() };
        commands.barrier(Access::ALL, Access::ALL);
        for (from, to) in [(&self.inputs, &duplicate.inputs), (&self.outputs, &duplicate.outputs)] {
            for (from, to) in from.blocks.iter().zip(&to.blocks) {
                commands.copy((from.handle(), 0), (to.handle(), 0), from.size);
            }
        }
        commands.barrier(Access::ALL, Access::ALL);
        Ok(duplicate)
    }
}

impl Staging {
    fn new(device: &Arc<gpu::Device>, mut needs: Vec<Need>) -> VkResult<Self> {
        needs.sort_by_key(|need| need.span);
        let mut slices: Vec<Slice> = Vec::new();
        let mut sizes = vec![0u64];
        for mut need in needs {
            let last = slices.last().map(|slice| slice.need.span).filter(|last| last.memory == need.span.memory);
            let covered = last.map_or(0, |last| last.end().saturating_sub(need.span.offset));
            if covered >= need.span.size {
                continue;
            }
            need.skip(covered);
            loop {
                let size = if let CopiedObject::Buffer(_) = need.source {
                    need.span.size.min(BLOCK_BYTES)
                } else {
                    need.span.size
                };
                if sizes.last().is_some_and(|&used| used > 0 && used + size > BLOCK_BYTES) {
                    sizes.push(0);
                }
                let block = sizes.len() - 1;
                let offset = sizes[block].next_multiple_of(PLANE_ALIGNMENT);
                sizes[block] = offset + size;
                slices.push(Slice { need: Need { span: Span { size, ..need.span }, ..need.clone() }, block, offset });
                if size == need.span.size {
                    break;
                }
                need.skip(size);
            }
        }
        let blocks = sizes.into_iter().filter(|&size| size > 0).map(|size| Buffer::staging(device, size));
        Ok(Self { slices, blocks: blocks.collect::<VkResult<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.slices.is_empty()
    }

    /// Records the copies, between full barriers. Images go back to the layouts that they were in.
    pub fn record(&self, commands: Commands) {
        if self.is_empty() {
            return;
        }
        const FOR_COPY: vk::ImageLayout = vk::ImageLayout::TRANSFER_SRC_OPTIMAL;
        // Layouts are changed layer by layer, because depth and stencil are separate slices that may change layout together.
        let mut layers = BTreeMap::new();
        for slice in &self.slices {
            if let CopiedObject::Image { image, plane, layout, .. } = &slice.need.source
                && *layout != vk::ImageLayout::GENERAL
            {
                for base_layer in plane.base_layer..plane.base_layer + plane.layers {
                    let mut range = plane_range(&image.description, &Plane { base_layer, layers: 1, ..*plane });
                    if image.has_separate_layouts {
                        range.aspect_mask = vk::ImageAspectFlags::from_bits_truncate(plane.aspect);
                    }
                    let key = (image.life.key, range.aspect_mask, plane.level, base_layer);
                    layers.insert(key, (image.handle, range, *layout));
                }
            }
        }
        commands.transition(layers.values().map(|&(image, range, layout)| (image, range, [layout, FOR_COPY])));
        for Slice { need, block, offset } in &self.slices {
            let to = self.blocks[*block].handle();
            match &need.source {
                CopiedObject::Buffer(buffer) => {
                    let from = need.span.offset - buffer.span(0, 0).offset;
                    commands.copy((buffer.handle, from), (to, *offset), need.span.size);
                }
                CopiedObject::Image { image, plane, layout, .. } => {
                    let layout = if *layout == vk::ImageLayout::GENERAL { *layout } else { FOR_COPY };
                    commands.copy_from_image(image.handle, layout, to, plane_copy(&image.description, plane, *offset));
                }
            }
        }
        commands.transition(layers.values().map(|&(image, range, layout)| (image, range, [FOR_COPY, layout])));
    }

    /// The slice that holds the first byte of `span`, or else how far it is to the next slice.
    fn slice_at(&self, span: Span) -> Result<&Slice, u64> {
        let next = self
            .slices
            .partition_point(|slice| (slice.need.span.memory, slice.need.span.end()) <= (span.memory, span.offset));
        match self.slices.get(next).filter(|slice| slice.need.span.memory == span.memory) {
            Some(slice) if slice.need.span.offset <= span.offset => Ok(slice),
            Some(slice) => Err((slice.need.span.offset - span.offset).min(span.size)),
            None => Err(span.size),
        }
    }

    pub fn covers(&self, span: Span) -> bool {
        let mut offset = span.offset;
        while offset < span.end() {
            let Ok(slice) = self.slice_at(Span { offset, ..span }) else { return false };
            offset = slice.need.span.end();
        }
        true
    }

    /// The bytes at the start of `span` that lie together here, or else how many are missing.
    ///
    /// # Safety
    /// The copies have finished, and the device lives.
    pub unsafe fn bytes_at(&self, span: Span) -> Result<&[u8], u64> {
        let slice = self.slice_at(span)?;
        let skipped = span.offset - slice.need.span.offset;
        // SAFETY: the device lives, and it has finished writing these bytes.
        Ok(unsafe {
            self.blocks[slice.block].bytes(slice.offset + skipped, span.size.min(slice.need.span.size - skipped))
        })
    }
}
