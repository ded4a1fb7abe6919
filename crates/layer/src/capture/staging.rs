//! Mapped memory that holds copies of resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use shaderprof_capture::{Plane, Span};
use shaderprof_gpu::{self as gpu, Access, Buffer, Commands, PLANE_ALIGNMENT, plane_copy, plane_range};
use vulkanalia::{VkResult, vk};

use super::needs::{Need, Source};

/// Pieces share blocks of about this size. Buffers are split at it, which keeps every allocation
/// under any device's limit.
const BLOCK_BYTES: u64 = 256 << 20;

#[derive(Clone)]
struct Piece {
    need: Need,
    block: usize,
    offset: u64,
}

#[derive(Default)]
pub struct Staging {
    /// Sorted by span, without overlap.
    pieces: Vec<Piece>,
    blocks: Vec<Buffer>,
}

/// Copies from before and after a dispatch.
#[derive(Default)]
pub struct Copies {
    pub inputs: Staging,
    pub outputs: Staging,
}

impl Copies {
    pub fn new(device: &Arc<gpu::Device>, needs: Vec<Need>) -> VkResult<Self> {
        let outputs = Staging::new(device, needs.iter().filter(|need| need.writable).cloned().collect())?;
        Ok(Self { inputs: Staging::new(device, needs)?, outputs })
    }

    /// Records a copy of the copies, which a later execution will not overwrite.
    pub fn duplicate(&self, device: &Arc<gpu::Device>, commands: Commands) -> VkResult<Self> {
        let empty_twin = |staging: &Staging| {
            let blocks =
                staging.blocks.iter().map(|block| Buffer::staging(device, block.size)).collect::<VkResult<_>>()?;
            VkResult::Ok(Staging { pieces: staging.pieces.clone(), blocks })
        };
        let twin = Self { inputs: empty_twin(&self.inputs)?, outputs: empty_twin(&self.outputs)? };
        commands.barrier(Access::ALL, Access::ALL);
        for (from, to) in [(&self.inputs, &twin.inputs), (&self.outputs, &twin.outputs)] {
            for (from, to) in from.blocks.iter().zip(&to.blocks) {
                commands.copy((from.handle(), 0), (to.handle(), 0), from.size);
            }
        }
        commands.barrier(Access::ALL, Access::ALL);
        Ok(twin)
    }
}

impl Staging {
    fn new(device: &Arc<gpu::Device>, mut needs: Vec<Need>) -> VkResult<Self> {
        needs.sort_by_key(|need| need.span);
        let mut pieces: Vec<Piece> = Vec::new();
        let mut sizes = vec![0u64];
        for mut need in needs {
            let last = pieces.last().map(|piece| piece.need.span).filter(|last| last.memory == need.span.memory);
            let covered = last.map_or(0, |last| last.end().saturating_sub(need.span.offset));
            if covered >= need.span.size {
                continue;
            }
            need.skip(covered);
            loop {
                let size =
                    if let Source::Buffer(_) = need.source { need.span.size.min(BLOCK_BYTES) } else { need.span.size };
                if sizes.last().is_some_and(|&used| used > 0 && used + size > BLOCK_BYTES) {
                    sizes.push(0);
                }
                let block = sizes.len() - 1;
                let offset = sizes[block].next_multiple_of(PLANE_ALIGNMENT);
                sizes[block] = offset + size;
                pieces.push(Piece { need: Need { span: Span { size, ..need.span }, ..need.clone() }, block, offset });
                if size == need.span.size {
                    break;
                }
                need.skip(size);
            }
        }
        let blocks = sizes.into_iter().filter(|&size| size > 0).map(|size| Buffer::staging(device, size));
        Ok(Self { pieces, blocks: blocks.collect::<VkResult<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Records the copies, between full barriers. Images go back to the layouts that they were in.
    pub fn record(&self, commands: Commands) {
        if self.is_empty() {
            return;
        }
        const FOR_COPY: vk::ImageLayout = vk::ImageLayout::TRANSFER_SRC_OPTIMAL;
        // By layer, because depth and stencil are separate pieces that may change layout together.
        let mut layers = BTreeMap::new();
        for piece in &self.pieces {
            if let Source::Image { image, plane, layout, .. } = &piece.need.source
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
        for Piece { need, block, offset } in &self.pieces {
            let to = self.blocks[*block].handle();
            match &need.source {
                Source::Buffer(buffer) => {
                    let from = need.span.offset - buffer.span(0, 0).offset;
                    commands.copy((buffer.handle, from), (to, *offset), need.span.size);
                }
                Source::Image { image, plane, layout, .. } => {
                    let layout = if *layout == vk::ImageLayout::GENERAL { *layout } else { FOR_COPY };
                    commands.copy_from_image(image.handle, layout, to, plane_copy(&image.description, plane, *offset));
                }
            }
        }
        commands.transition(layers.values().map(|&(image, range, layout)| (image, range, [FOR_COPY, layout])));
    }

    /// The piece that holds the first byte of `span`, or else how far it is to the next piece.
    fn piece_at(&self, span: Span) -> Result<&Piece, u64> {
        let next = self
            .pieces
            .partition_point(|piece| (piece.need.span.memory, piece.need.span.end()) <= (span.memory, span.offset));
        match self.pieces.get(next).filter(|piece| piece.need.span.memory == span.memory) {
            Some(piece) if piece.need.span.offset <= span.offset => Ok(piece),
            Some(piece) => Err((piece.need.span.offset - span.offset).min(span.size)),
            None => Err(span.size),
        }
    }

    pub fn covers(&self, span: Span) -> bool {
        let mut offset = span.offset;
        while offset < span.end() {
            let Ok(piece) = self.piece_at(Span { offset, ..span }) else { return false };
            offset = piece.need.span.end();
        }
        true
    }

    /// The bytes at the start of `span` that lie together here, or else how many are missing.
    ///
    /// # Safety
    /// The copies have finished, and the device lives.
    pub unsafe fn bytes_at(&self, span: Span) -> Result<&[u8], u64> {
        let piece = self.piece_at(span)?;
        let skipped = span.offset - piece.need.span.offset;
        // SAFETY: the caller's promise.
        Ok(unsafe {
            self.blocks[piece.block].bytes(piece.offset + skipped, span.size.min(piece.need.span.size - skipped))
        })
    }
}
