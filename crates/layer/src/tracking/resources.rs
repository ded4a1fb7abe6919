//! Memory, buffers, images and samplers.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use shaderprof_base::ObjectId;
use shaderprof_capture::{self as model, Addressable, Memory, Span};
use vulkanalia::vk;

use super::targets::{DebugName, PassAttachment, TargetImage};

/// Identifies a resource and says whether it still exists, since a descriptor can outlive what it names.
#[derive(Debug, Default)]
pub struct Life {
    /// No other resource of the process has this key.
    pub key: usize,
    destroyed: AtomicBool,
}

impl Life {
    pub fn new(id: ObjectId) -> Self {
        Self { key: id.0 as usize, destroyed: AtomicBool::new(false) }
    }

    pub fn end(&self) {
        self.destroyed.store(true, Ordering::Relaxed);
    }

    fn lasts(&self) -> bool {
        !self.destroyed.load(Ordering::Relaxed)
    }
}

#[derive(Debug)]
pub struct Allocation {
    pub life: Life,
    pub handle: vk::DeviceMemory,
    pub memory: Memory,
    /// It is host memory of the program's, which can be unmapped even while we keep the allocation alive.
    pub is_imported: bool,
}

#[derive(Debug, Default)]
pub struct Buffer {
    pub life: Life,
    pub handle: vk::Buffer,
    pub size: u64,
    /// A descriptor can name it.
    pub bindable: bool,
    /// Why it cannot be copied, if so.
    pub refusal: Option<&'static str>,
    /// Its memory, and its offset in that.
    pub bound: OnceLock<(Arc<Allocation>, u64)>,
    /// Its device address, which is 0 until the program asks for it.
    pub address: AtomicU64,
}

impl Buffer {
    pub fn is_alive(&self) -> bool {
        self.life.lasts() && self.bound.get().is_none_or(|(allocation, _)| allocation.life.lasts())
    }

    pub fn is_copyable(&self) -> bool {
        self.is_alive() && self.refusal.is_none() && self.bound.get().is_some()
    }

    /// Whether it is safe to copy although no descriptor names it, in case the dispatch turns out to reach it.
    pub fn is_copyable_unasked(&self) -> bool {
        self.is_copyable() && self.bound.get().is_some_and(|(allocation, _)| !allocation.is_imported)
    }

    /// Where a range of the buffer lies in its allocation. A sparse buffer counts as an allocation of its own.
    pub fn span(&self, offset: u64, size: u64) -> Span {
        match self.bound.get() {
            Some((allocation, start)) => {
                Span { memory: allocation.life.key, offset: start.saturating_add(offset), size }
            }
            None => Span { memory: self.life.key, offset, size },
        }
    }

    pub fn memory(&self) -> Memory {
        self.bound.get().map(|(allocation, _)| allocation.memory).unwrap_or_default()
    }

    pub fn addressable(&self) -> Option<Addressable> {
        let address = self.address.load(Ordering::Relaxed);
        (address != 0).then(|| Addressable { address, span: self.span(0, self.size), memory: self.memory() })
    }
}

/// What a buffer descriptor or a buffer view covers.
#[derive(Clone, Debug)]
pub struct BufferSlice {
    pub buffer: Arc<Buffer>,
    pub offset: u64,
    pub size: u64,
    pub format: Option<i32>,
}

impl BufferSlice {
    pub fn new(buffer: Arc<Buffer>, offset: u64, range: u64, format: Option<i32>) -> Self {
        let mut size = range.min(buffer.size.saturating_sub(offset));
        // A view of the whole size ends with its last whole texel.
        if let Some(texel) = format.and_then(model::texel_bytes) {
            size -= size % texel;
        }
        Self { buffer, offset, size, format }
    }
}

#[derive(Debug)]
pub struct Image {
    pub life: Life,
    pub handle: vk::Image,
    pub description: model::Image,
    /// Why it cannot be described, if so.
    pub unsupported: Option<&'static str>,
    /// Why it cannot be copied, if so.
    pub refusal: Option<&'static str>,
    /// The new layout of the barrier that was last recorded for it, while capturing.
    pub last_layout: AtomicI32,
    /// Its depth and its stencil can be in different layouts.
    pub has_separate_layouts: bool,
    /// What the program gave as its stencil aspect's usage.
    pub stencil_usage: vk::ImageUsageFlags,
    pub bound: OnceLock<Arc<Allocation>>,
    /// This is `None` if no pass can draw to it, or if it stands for a swapchain's image.
    pub target: Option<TargetImage>,
}

impl Image {
    pub fn is_alive(&self) -> bool {
        self.life.lasts() && self.bound.get().is_none_or(|allocation| allocation.life.lasts())
    }
}

#[derive(Debug)]
pub struct ImageView {
    /// This is `None` for an image that the program did not create, such as a swapchain's.
    pub image: Option<Arc<Image>>,
    pub description: model::ImageView,
    pub unsupported: Option<&'static str>,
    pub name: DebugName,
}

impl ImageView {
    /// Describes a view that a pass draws to. A swapchain's images count as one, so their names are left out.
    pub fn as_attachment(&self) -> PassAttachment {
        let target = self.image.as_ref().and_then(|image| image.target.as_ref());
        PassAttachment {
            format: vk::Format::from_raw(self.description.format),
            samples: target.map_or(1, |target| target.samples),
            name: target.and_then(|target| self.name.get().or_else(|| target.name.get())),
            number: target.map(|target| target.number),
        }
    }
}

/// A sampler, or why it cannot be described.
pub type Sampler = Result<model::Sampler, &'static str>;

#[cfg(test)]
mod tests {
    use super::*;

    fn buffer(size: u64) -> Buffer {
        Buffer { life: Life::new(ObjectId(1)), size, ..Buffer::default() }
    }

    #[test]
    fn a_buffer_lies_in_its_allocation_and_dies_with_it() {
        let (life, handle, memory) = (Life::new(ObjectId(2)), Default::default(), Default::default());
        let (allocation, buffer) = (Arc::new(Allocation { life, handle, memory, is_imported: false }), buffer(64));
        assert!(!buffer.is_copyable());
        buffer.bound.set((allocation.clone(), 1024)).unwrap();
        assert_eq!((buffer.is_copyable(), buffer.span(16, 8)), (true, Span { memory: 2, offset: 1040, size: 8 }));
        allocation.life.end();
        assert!(!buffer.is_alive());
    }

    #[test]
    fn a_slice_ends_with_its_buffer_and_a_view_with_its_last_whole_texel() {
        let size = |offset, format| BufferSlice::new(Arc::new(buffer(100)), offset, vk::WHOLE_SIZE, format).size;
        let four_floats = Some(vk::Format::R32G32B32A32_SFLOAT.as_raw());
        assert_eq!([size(16, None), size(16, four_floats), size(200, None)], [84, 80, 0]);
    }
}
