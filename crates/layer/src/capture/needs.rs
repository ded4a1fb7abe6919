//! What must be copied for a dispatch.
//!
//! Images are given addresses too, as if their subresources were packed in one allocation, so that
//! one piece of code joins overlaps and finds contents for both kinds of resource.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use shaderprof_capture::{self as model, Plane, Span, merge_spans};
use shaderprof_spirv::Resource;
use vulkanalia::vk;

use crate::tracking::{Buffer, Image, LayoutBinding, ObjectKey, Set, key_of};

const WRITTEN_BY_GPU: vk::ImageUsageFlags = vk::ImageUsageFlags::STORAGE
    .union(vk::ImageUsageFlags::COLOR_ATTACHMENT)
    .union(vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT);

/// Each set with its dynamic offsets, by number.
pub type Sets = BTreeMap<u32, (Arc<Set>, Vec<u32>)>;

#[derive(Clone)]
pub enum CopiedObject {
    Buffer(Arc<Buffer>),
    Image {
        image: Arc<Image>,
        plane: Plane,
        /// The layout that its descriptor states.
        layout: vk::ImageLayout,
        bound_as: Resource,
        is_layout_in_doubt: bool,
    },
}

/// One range of a buffer, or one plane of an image, that must be copied before the dispatch.
#[derive(Clone)]
pub struct Need {
    pub span: Span,
    pub source: CopiedObject,
    /// The dispatch may write it, so it is copied afterwards too.
    pub writable: bool,
}

/// The addresses that stand for a plane of an image.
pub fn plane_span(key: usize, image: &model::Image, plane: &Plane) -> Span {
    /// Room for any one aspect of any one level.
    const LEVEL_BITS: u32 = 48;
    let level_start = u64::from(plane.aspect << 5 | plane.level) << LEVEL_BITS;
    let before = image.plane_size(&Plane { layers: plane.base_layer, ..*plane });
    Span { memory: key, offset: level_start + before, size: image.plane_size(plane) }
}

impl Need {
    pub fn buffer(buffer: &Arc<Buffer>, offset: u64, size: u64, writable: bool) -> Self {
        let size = size.min(buffer.size.saturating_sub(offset));
        Self { span: buffer.span(offset, size), source: CopiedObject::Buffer(buffer.clone()), writable }
    }

    /// Leaves out the first `bytes`, which for an image are whole layers.
    pub fn skip(&mut self, bytes: u64) {
        if let CopiedObject::Image { plane, .. } = &mut self.source {
            let layers = (bytes / (self.span.size / u64::from(plane.layers))) as u32;
            plane.base_layer += layers;
            plane.layers -= layers;
        }
        self.span.offset += bytes;
        self.span.size -= bytes;
    }

    /// The keys of the resource and of its memory.
    pub fn keys(&self) -> impl Iterator<Item = ObjectKey> + use<> {
        let (resource, allocation) = match &self.source {
            CopiedObject::Buffer(buffer) => {
                (key_of(buffer.handle), buffer.bound.get().map(|(allocation, _)| allocation))
            }
            CopiedObject::Image { image, .. } => (key_of(image.handle), image.bound.get()),
        };
        [resource].into_iter().chain(allocation.map(|allocation| key_of(allocation.handle)))
    }
}

#[derive(Default)]
pub struct Needs {
    pub list: Vec<Need>,
    /// Why the dispatch cannot be captured. It names the first binding that cannot be copied.
    pub refusal: Option<String>,
    /// The program may still point one of the bindings at another buffer, until the submit.
    pub may_rebind_buffers: bool,
}

impl Needs {
    /// Lists what the shader's bindings cover at present.
    pub fn of(resources: &[Resource], sets: &Sets, can_copy_depth: bool) -> Self {
        let mut needs = Self::default();
        for resource in resources {
            let Some((set, offsets)) = sets.get(&resource.set) else { continue };
            let Some(binding) = set.layout.binding(resource.binding) else { continue };
            if let Err(what) = needs.add(set, binding, offsets, *resource, can_copy_depth) {
                let (set, binding) = (resource.set, resource.binding);
                needs
                    .refusal
                    .get_or_insert(format!("set {set} binding {binding} holds {what}, which cannot be captured yet"));
            }
        }
        needs.settle_layouts();
        needs
    }

    /// Copying an image means changing its layout, unless that is general. A wrong guess would
    /// corrupt it for the program, so an image in doubt is left out, and the capture refused.
    fn settle_layouts(&mut self) {
        let is_general =
            |need: &&Need| matches!(need.source, CopiedObject::Image { layout: vk::ImageLayout::GENERAL, .. });
        let general = merge_spans(self.list.iter().filter(is_general).map(|need| need.span).collect());
        self.list.retain_mut(|need| {
            let CopiedObject::Image { layout, bound_as, is_layout_in_doubt, .. } = &mut need.source else {
                return true;
            };
            if need.span.find_in(&general).is_some() {
                *layout = vk::ImageLayout::GENERAL;
            } else if *is_layout_in_doubt {
                self.refusal.get_or_insert(format!(
                    "set {} binding {} is a partly bound array with an attachment or storage image that may \
                     not be in its descriptor's layout, which cannot be captured yet",
                    bound_as.set, bound_as.binding
                ));
                return false;
            }
            true
        });
    }

    fn add(
        &mut self,
        set: &Set,
        binding: &LayoutBinding,
        offsets: &[u32],
        resource: Resource,
        can_copy_depth: bool,
    ) -> Result<(), &'static str> {
        let writable = resource.writable;
        let holds_buffers =
            model::DescriptorKind::from_raw(binding.kind.as_raw()).is_some_and(|kind| kind.has_buffer());
        self.may_rebind_buffers |=
            holds_buffers && binding.flags.contains(vk::DescriptorBindingFlags::UPDATE_AFTER_BIND);
        for (element, slot) in set.slots_of(binding).into_iter().filter(|(_, slot)| slot.is_alive()) {
            if let Some(slice) = &slot.buffer {
                if !slice.buffer.is_copyable() {
                    return Err(slice.buffer.refusal.unwrap_or("a buffer without memory"));
                }
                let dynamic = set.dynamic_index(binding, element).and_then(|index| offsets.get(index)).copied();
                self.list.push(Need::buffer(
                    &slice.buffer,
                    slice.offset + u64::from(dynamic.unwrap_or(0)),
                    slice.size,
                    writable,
                ));
            }
            let Some((view, layout)) = &slot.image else { continue };
            let image = view.image.as_ref().ok_or("a swapchain image")?;
            let is_depth = image.description.aspects() != vk::ImageAspectFlags::COLOR.bits();
            let on_compute_queue = (is_depth && !can_copy_depth).then_some("a depth image on a queue without graphics");
            if let Some(what) = image.unsupported.or(image.refusal).or(on_compute_queue) {
                return Err(what);
            }
            // An element that the shader does not read may be in any layout, and these images change theirs.
            let is_layout_in_doubt = binding.flags.contains(vk::DescriptorBindingFlags::PARTIALLY_BOUND)
                && binding.count > 1
                && image.description.usage & WRITTEN_BY_GPU.bits() != 0
                && image.last_layout.load(Ordering::Relaxed) != layout.as_raw();
            self.list.extend(image.description.planes_of(&view.description).map(|plane| Need {
                span: plane_span(image.life.key, &image.description, &plane),
                source: CopiedObject::Image {
                    image: image.clone(),
                    plane,
                    layout: *layout,
                    bound_as: resource,
                    is_layout_in_doubt,
                },
                writable,
            }));
        }
        Ok(())
    }
}
