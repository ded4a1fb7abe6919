//! Builds a [`Dispatch`] from what a program had bound. Both `extract` and `capture` do that here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shaderprof_spirv::{Module, ResourceKind};

use crate::{AddressRange, Binding, Buffer, DescriptorKind, Dispatch, Error, Image, Memory};

/// A descriptor set as the program wrote it. Its descriptors name allocations and images by keys
/// that are unique in the process, and buffer offsets count from the allocation's start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BoundSet {
    pub bindings: Vec<Binding>,
    /// The number and the descriptor count of each binding that takes dynamic offsets, in the order of those offsets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dynamic: Vec<(u32, u32)>,
    /// The bindings in which unwritten or stale elements are allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partly_bound: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unresolved: Vec<Unresolved>,
    pub memories: BTreeMap<usize, Memory>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<usize, Image>,
}

/// A binding that holds something that a capture cannot describe, with the reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unresolved {
    pub binding: u32,
    pub reason: String,
}

/// A range of bytes in the allocation whose key is `memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub memory: usize,
    pub offset: u64,
    pub size: u64,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    /// The position of the span that holds this one, in the result of [`merge_spans`].
    pub fn find_in(&self, merged: &[Span]) -> Option<usize> {
        let after = merged.partition_point(|span| (span.memory, span.offset) <= (self.memory, self.offset));
        after.checked_sub(1).filter(|&index| merged[index].memory == self.memory && merged[index].end() >= self.end())
    }
}

/// Sorts spans and joins those that overlap.
pub fn merge_spans(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort();
    spans.dedup_by(|next, kept| {
        let joins = next.memory == kept.memory && (next.offset < kept.end() || next.offset == kept.offset);
        if joins {
            kept.size = kept.end().max(next.end()) - kept.offset;
        }
        joins
    });
    spans
}

/// A buffer that a shader can reach by address.
#[derive(Clone, Copy, Debug)]
pub struct Addressable {
    pub address: u64,
    pub span: Span,
    pub memory: Memory,
}

/// Everything that a dispatch could reach when it ran.
#[derive(Clone, Debug, Default)]
pub struct BoundState {
    /// Each bound set with its dynamic offsets, by set number.
    pub sets: BTreeMap<u32, (BoundSet, Vec<u32>)>,
    pub addressable: Vec<Addressable>,
}

/// Where each part of a dispatch lies in the program.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub buffers: Vec<Span>,
    /// The key of each of the dispatch's images.
    pub images: Vec<usize>,
}

impl BoundState {
    /// Fills in the resources of `dispatch`, which must have its shader already. Only what that shader uses is kept.
    pub fn describe(&self, dispatch: &mut Dispatch) -> Result<Sources, Error> {
        let module = Module::parse(&dispatch.shader.module)?;
        let entry = module.compute_entry_point(&dispatch.shader.entry_point)?;
        if let Some(extent) = module.push_constant_extent(&entry) {
            dispatch.push_constants.truncate((extent as usize).next_multiple_of(4));
        }
        let mut bindings = Vec::new();
        for resource in module.resources(&entry) {
            let unusable =
                |reason: &str| Error::Unusable(format!("set {} binding {} {reason}", resource.set, resource.binding));
            if resource.kind == ResourceKind::AccelerationStructure {
                return Err(unusable("is an acceleration structure, which cannot be captured yet"));
            }
            let mut binding = self.binding(resource.set, resource.binding).map_err(unusable)?;
            binding.writable = resource.writable;
            if resource.runtime_sized {
                binding.count = binding.descriptors.last().map_or(1, |last| last.element.saturating_add(1));
            }
            bindings.push(binding);
        }

        let mut memories: BTreeMap<usize, Memory> =
            self.addressable.iter().map(|buffer| (buffer.span.memory, buffer.memory)).collect();
        memories.extend(self.sets.values().flat_map(|(set, _)| &set.memories));
        let bound = bindings.iter().flat_map(|binding| &binding.descriptors).filter_map(|descriptor| descriptor.buffer);
        let spans = bound.map(|range| Span { memory: range.buffer, offset: range.offset, size: range.size });
        let buffers = merge_spans(spans.chain(self.addressable.iter().map(|buffer| buffer.span)).collect());
        let place = |span: Span| {
            let index = span.find_in(&buffers).ok_or_else(|| Error::Damaged("a buffer range overflows".into()))?;
            Ok::<_, Error>((index, span.offset - buffers[index].offset))
        };

        let mut image_indices = BTreeMap::new();
        let mut image_keys = Vec::new();
        dispatch.images.clear();
        for binding in &mut bindings {
            for descriptor in &mut binding.descriptors {
                if let Some(range) = &mut descriptor.buffer {
                    (range.buffer, range.offset) =
                        place(Span { memory: range.buffer, offset: range.offset, size: range.size })?;
                }
                let Some(view) = &mut descriptor.image else { continue };
                let index = *image_indices.entry(view.image).or_insert(image_keys.len());
                if index == image_keys.len() {
                    let image = self.sets.get(&binding.set).and_then(|(set, _)| set.images.get(&view.image));
                    dispatch.images.push(image.cloned().ok_or_else(|| Error::Damaged("a view has no image".into()))?);
                    image_keys.push(view.image);
                }
                view.image = index;
                let planes = dispatch.images[index].planes_of(view);
                dispatch.images[index].planes.extend(planes);
            }
        }
        for image in &mut dispatch.images {
            image.merge_planes();
        }
        dispatch.bindings = bindings;
        dispatch.buffers = (buffers.iter())
            .map(|span| Buffer { size: span.size, memory: memories.get(&span.memory).copied().unwrap_or_default() })
            .collect();
        dispatch.addresses = (self.addressable.iter())
            .map(|&Addressable { address, span, .. }| {
                place(span).map(|(buffer, offset)| AddressRange { address, size: span.size, buffer, offset })
            })
            .collect::<Result<_, _>>()?;
        Ok(Sources { buffers, images: image_keys })
    }

    /// A binding with its dynamic offsets applied. The error completes a sentence that starts with the binding's name.
    fn binding(&self, set_number: u32, number: u32) -> Result<Binding, &str> {
        let (set, offsets) = self.sets.get(&set_number).ok_or("is used by the shader, but no such set is bound")?;
        if let Some(unresolved) = set.unresolved.iter().find(|unresolved| unresolved.binding == number) {
            return Err(&unresolved.reason);
        }
        let found = set.bindings.iter().find(|binding| binding.binding == number);
        let mut binding = found.ok_or("is used by the shader, but the bound set has no such binding")?.clone();
        binding.set = set_number;
        let is_empty = binding.kind != DescriptorKind::InlineUniformBlock && binding.descriptors.is_empty();
        if is_empty && !set.partly_bound.contains(&number) {
            return Err("is used by the shader, but it was never written, or its resource was destroyed");
        }
        if let Some(position) = set.dynamic.iter().position(|&(dynamic, _)| dynamic == number) {
            let first: usize = set.dynamic[..position].iter().map(|&(_, count)| count as usize).sum();
            for descriptor in &mut binding.descriptors {
                let offset = offsets.get(first + descriptor.element as usize).ok_or("has no dynamic offset")?;
                if let Some(range) = &mut descriptor.buffer {
                    range.offset = range.offset.saturating_add((*offset).into());
                }
            }
        }
        Ok(binding)
    }
}
