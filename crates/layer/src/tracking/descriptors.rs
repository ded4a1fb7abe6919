//! Descriptor sets: their layouts, and what was last written to each element.

use std::collections::BTreeMap;
use std::sync::Arc;

use shaderprof_capture::{self as model, Binding, BoundSet, BufferRange, Descriptor, DescriptorKind, Unresolved};
use vulkanalia::vk;

use super::resources::{BufferSlice, ImageView, Sampler};

/// A trace keeps this many elements of an array, so that a bindless set costs little to follow.
const TRACED_ELEMENTS: u32 = 256;

#[derive(Clone, Debug, Default)]
pub struct LayoutBinding {
    pub number: u32,
    pub kind: vk::DescriptorType,
    pub count: u32,
    pub stages: vk::ShaderStageFlags,
    pub flags: vk::DescriptorBindingFlags,
    pub immutable_samplers: Vec<Option<Arc<Sampler>>>,
}

impl LayoutBinding {
    fn is_dynamic(&self) -> bool {
        matches!(self.kind, vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC | vk::DescriptorType::STORAGE_BUFFER_DYNAMIC)
    }

    fn is_inline(&self) -> bool {
        self.kind == vk::DescriptorType::INLINE_UNIFORM_BLOCK
    }

    fn is_for_compute(&self) -> bool {
        self.stages.contains(vk::ShaderStageFlags::COMPUTE)
    }
}

#[derive(Debug, Default)]
pub struct SetLayout {
    bindings: Vec<LayoutBinding>,
    pub dynamic_count: usize,
    pub in_descriptor_buffer: bool,
    /// Every element of every binding is tracked, as a capture needs. A trace needs less.
    follows_everything: bool,
}

impl SetLayout {
    pub fn new(mut bindings: Vec<LayoutBinding>, follows_everything: bool) -> Self {
        bindings.retain(|binding| binding.count > 0);
        bindings.sort_unstable_by_key(|binding| binding.number);
        let dynamic_count = bindings.iter().filter(|binding| binding.is_dynamic()).map(|b| b.count as usize).sum();
        Self { bindings, dynamic_count, in_descriptor_buffer: false, follows_everything }
    }

    /// Whether the sets of this layout are tracked at all.
    pub fn is_followed(&self) -> bool {
        self.follows_everything || self.bindings.iter().any(LayoutBinding::is_for_compute)
    }

    pub fn bindings(&self) -> &[LayoutBinding] {
        &self.bindings
    }

    pub fn binding(&self, number: u32) -> Option<&LayoutBinding> {
        self.bindings.binary_search_by_key(&number, |binding| binding.number).ok().map(|index| &self.bindings[index])
    }

    /// Lists the elements of a binding from `first` on. As in Vulkan's updates, they run over into the following bindings.
    fn elements(&self, number: u32, first: u32) -> impl Iterator<Item = (&LayoutBinding, u32)> {
        let start = self.bindings.partition_point(|binding| binding.number < number);
        let with_skip = self.bindings[start..].iter().scan(first, |skip, binding| {
            let from = *skip;
            *skip = skip.saturating_sub(binding.count);
            Some((from..binding.count).map(move |element| (binding, element)))
        });
        with_skip.flatten()
    }

    fn follows(&self, binding: &LayoutBinding, element: u32) -> bool {
        self.follows_everything || (binding.is_for_compute() && (element < TRACED_ELEMENTS || binding.is_inline()))
    }
}

/// One descriptor. A null descriptor has neither a buffer nor an image.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub kind: vk::DescriptorType,
    pub buffer: Option<BufferSlice>,
    pub image: Option<(Arc<ImageView>, vk::ImageLayout)>,
    pub sampler: Option<Arc<Sampler>>,
}

impl Slot {
    pub fn is_alive(&self) -> bool {
        let image = self.image.as_ref().and_then(|(view, _)| view.image.as_ref());
        self.buffer.as_ref().is_none_or(|slice| slice.buffer.is_alive()) && image.is_none_or(|image| image.is_alive())
    }
}

/// What an update writes to one element.
pub enum Written {
    Slot(Slot),
    /// The elements of an inline uniform block are bytes.
    Byte(u8),
    /// A descriptor that the layer cannot follow. It replaces what was there.
    Unknown,
}

/// Consecutive elements of a set.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub binding: u32,
    pub element: u32,
    pub count: u32,
}

pub struct Template {
    pub bind_point: vk::PipelineBindPoint,
    pub entries: Vec<vk::DescriptorUpdateTemplateEntry>,
}

#[derive(Clone, Debug)]
pub struct Set {
    pub layout: Arc<SetLayout>,
    variable_count: u32,
    /// The descriptors, by their binding and element.
    slots: BTreeMap<(u32, u32), Slot>,
    inline: BTreeMap<u32, Vec<u8>>,
}

impl Set {
    pub fn new(layout: Arc<SetLayout>, variable_count: u32) -> Self {
        Self { layout, variable_count, slots: BTreeMap::new(), inline: BTreeMap::new() }
    }

    /// Keeps the descriptors that mean the same under another layout.
    pub fn change_layout(&mut self, layout: Arc<SetLayout>) {
        if !Arc::ptr_eq(&self.layout, &layout) {
            self.slots.retain(|&(number, _), slot| layout.binding(number).is_some_and(|new| new.kind == slot.kind));
            self.layout = layout;
        }
    }

    /// `value` gives the update's nth element, and is asked only for those that are followed.
    pub fn write(&mut self, update: Update, mut value: impl FnMut(usize, &LayoutBinding) -> Written) {
        let elements = self.layout.elements(update.binding, update.element).take(update.count as usize);
        for (index, (binding, element)) in elements.enumerate() {
            if !self.layout.follows(binding, element) {
                continue;
            }
            match value(index, binding) {
                Written::Slot(slot) => drop(self.slots.insert((binding.number, element), slot)),
                Written::Unknown => drop(self.slots.remove(&(binding.number, element))),
                Written::Byte(byte) => {
                    let bytes = self.inline.entry(binding.number).or_default();
                    bytes.resize(bytes.len().max(element as usize + 1), 0);
                    bytes[element as usize] = byte;
                }
            }
        }
    }

    /// The values that a copy from these elements writes.
    pub fn read(&self, from: Update) -> Vec<Written> {
        let read = |(binding, element): (&LayoutBinding, u32)| {
            if binding.is_inline() {
                let byte = self.inline.get(&binding.number).and_then(|bytes| bytes.get(element as usize));
                return Written::Byte(byte.copied().unwrap_or(0));
            }
            self.slot(binding, element).map_or(Written::Unknown, Written::Slot)
        };
        self.layout.elements(from.binding, from.element).take(from.count as usize).map(read).collect()
    }

    /// Returns an element with its immutable sampler. A binding of such samplers alone is complete without any write.
    fn slot(&self, binding: &LayoutBinding, element: u32) -> Option<Slot> {
        let written = self.slots.get(&(binding.number, element)).cloned();
        let Some(sampler) = binding.immutable_samplers.get(element as usize) else { return written };
        let alone =
            (binding.kind == vk::DescriptorType::SAMPLER).then(|| Slot { kind: binding.kind, ..Slot::default() });
        Some(Slot { sampler: sampler.clone(), ..written.or(alone)? })
    }

    fn count(&self, binding: &LayoutBinding) -> u32 {
        let is_variable = binding.flags.contains(vk::DescriptorBindingFlags::VARIABLE_DESCRIPTOR_COUNT);
        if is_variable { self.variable_count.min(binding.count) } else { binding.count }
    }

    /// The written elements of a binding, in order.
    pub fn slots_of(&self, binding: &LayoutBinding) -> Vec<(u32, Slot)> {
        let elements: Vec<u32> = if binding.kind == vk::DescriptorType::SAMPLER
            && !binding.immutable_samplers.is_empty()
        {
            (0..binding.count).collect()
        } else {
            self.slots.range((binding.number, 0)..(binding.number, self.count(binding))).map(|(key, _)| key.1).collect()
        };
        elements.into_iter().filter_map(|element| Some((element, self.slot(binding, element)?))).collect()
    }

    /// What was written to an inline uniform block.
    pub fn inline_data(&self, binding: u32) -> Option<&[u8]> {
        self.inline.get(&binding).map(Vec::as_slice)
    }

    /// The position of an element's offset among the set's dynamic offsets.
    pub fn dynamic_index(&self, binding: &LayoutBinding, element: u32) -> Option<usize> {
        let before = self.layout.bindings.iter().filter(|other| other.is_dynamic() && other.number < binding.number);
        binding.is_dynamic().then(|| before.map(|other| other.count as usize).sum::<usize>() + element as usize)
    }

    /// Describes the set as a capture does. With `only_alive`, descriptors of destroyed resources count as unwritten.
    /// A trace is written after the work has run, when its resources may rightly be gone.
    pub fn describe(&self, only_alive: bool) -> BoundSet {
        let mut set = BoundSet::default();
        for binding in &self.layout.bindings {
            if binding.is_dynamic() {
                set.dynamic.push((binding.number, binding.count));
            }
            if !binding.is_for_compute() {
                continue;
            }
            if binding.flags.contains(vk::DescriptorBindingFlags::PARTIALLY_BOUND) {
                set.partly_bound.push(binding.number);
            }
            let mut slots = self.slots_of(binding);
            slots.retain(|(_, slot)| !only_alive || slot.is_alive());
            match self.describe_binding(binding, &slots, &mut set) {
                Ok(described) => set.bindings.push(described),
                Err(what) => {
                    let reason = format!("holds {what}, which cannot be captured yet");
                    set.unresolved.push(Unresolved { binding: binding.number, reason });
                }
            }
        }
        set
    }

    fn describe_binding(
        &self,
        binding: &LayoutBinding,
        slots: &[(u32, Slot)],
        set: &mut BoundSet,
    ) -> Result<Binding, &'static str> {
        // A mutable binding has the type of what was written to it.
        let kind = slots.first().map_or(binding.kind, |(_, slot)| slot.kind);
        if slots.iter().any(|(_, slot)| slot.kind != kind) {
            return Err("mutable descriptors of several types");
        }
        let count = self.count(binding).max(1);
        let mut inline_data = self.inline.get(&binding.number).cloned().unwrap_or_default();
        inline_data.resize(if binding.is_inline() { count as usize } else { 0 }, 0);
        Ok(Binding {
            set: 0,
            binding: binding.number,
            kind: DescriptorKind::from_raw(kind.as_raw()).ok_or("an acceleration structure, tensor or attachment")?,
            count,
            stage_flags: binding.stages.bits(),
            writable: true,
            descriptors: slots
                .iter()
                .map(|(element, slot)| describe_slot(*element, slot, set))
                .collect::<Result<_, _>>()?,
            inline_data,
        })
    }
}

fn describe_slot(element: u32, slot: &Slot, set: &mut BoundSet) -> Result<Descriptor, &'static str> {
    let mut descriptor =
        Descriptor { element, sampler: slot.sampler.as_deref().copied().transpose()?, ..Descriptor::default() };
    if let Some(slice) = &slot.buffer {
        let span = slice.buffer.span(slice.offset, slice.size);
        set.memories.insert(span.memory, slice.buffer.memory());
        descriptor.buffer =
            Some(BufferRange { buffer: span.memory, offset: span.offset, size: span.size, format: slice.format });
    }
    if let Some((view, layout)) = &slot.image {
        let image = view.image.as_ref().ok_or("a swapchain image")?;
        if let Some(what) = image.unsupported.or(view.unsupported) {
            return Err(what);
        }
        let memory = image.bound.get().map(|allocation| allocation.memory).unwrap_or_default();
        set.images.insert(image.life.key, model::Image { memory, ..image.description.clone() });
        descriptor.image =
            Some(model::ImageView { image: image.life.key, layout: layout.as_raw(), ..view.description });
    }
    Ok(descriptor)
}

#[cfg(test)]
mod tests {
    use shaderprof_base::ObjectId;

    use super::super::resources::{Buffer, Life};
    use super::*;

    fn set_of(counts: &[(u32, u32)], whole: bool) -> Set {
        let (kind, stages) = (vk::DescriptorType::STORAGE_BUFFER, vk::ShaderStageFlags::COMPUTE);
        let binding = |&(number, count)| LayoutBinding { number, kind, count, stages, ..LayoutBinding::default() };
        Set::new(Arc::new(SetLayout::new(counts.iter().map(binding).collect(), whole)), 0)
    }

    /// Writes buffers whose keys count from `first_key`.
    fn write(set: &mut Set, update: Update, first_key: u64) {
        set.write(update, |index, binding| {
            let buffer = Buffer { life: Life::new(ObjectId(first_key + index as u64)), size: 64, ..Buffer::default() };
            let buffer = Some(BufferSlice::new(Arc::new(buffer), 0, vk::WHOLE_SIZE, None));
            Written::Slot(Slot { kind: binding.kind, buffer, ..Slot::default() })
        });
    }

    fn keys(set: &Set) -> Vec<(u32, u32, usize)> {
        let bindings = set.describe(true).bindings;
        bindings
            .iter()
            .flat_map(|b| b.descriptors.iter().map(|d| (b.binding, d.element, d.buffer.unwrap().buffer)))
            .collect()
    }

    #[test]
    fn a_write_runs_over_empty_and_missing_bindings_and_the_newest_wins() {
        let mut set = set_of(&[(5, 2), (0, 2), (1, 0)], true);
        write(&mut set, Update { binding: 0, element: 1, count: 3 }, 10);
        write(&mut set, Update { binding: 5, element: 0, count: 1 }, 20);
        assert_eq!(keys(&set), [(0, 1, 10), (5, 0, 20), (5, 1, 12)]);
    }

    #[test]
    fn a_trace_follows_only_the_start_of_a_large_array() {
        for (whole, expected) in [(false, TRACED_ELEMENTS as usize), (true, 1000)] {
            let mut set = set_of(&[(0, 1000)], whole);
            write(&mut set, Update { binding: 0, element: 0, count: 1000 }, 1);
            assert_eq!(keys(&set).len(), expected);
        }
    }
}
