//! What tells the dispatches of one module apart, as far as the host decides their work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Binding, Dispatch, Grid, Image, Shader};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shape {
    /// An indirect dispatch has none, since a trace does not hold its size.
    pub groups: Option<[u32; 3]>,
    /// The bits of each specialization constant that the program gives, by its id.
    pub specialization: BTreeMap<u32, u64>,
    pub extents: Vec<Extent>,
}

/// How much one binding holds. The elements of an array are added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    pub set: u32,
    pub binding: u32,
    pub bytes: u64,
    pub texels: u64,
}

impl Extent {
    /// `image` finds the image that a descriptor names.
    pub fn all<'a>(bindings: &[Binding], image: impl Fn(usize) -> Option<&'a Image>) -> Vec<Self> {
        let extent = |binding: &Binding| {
            let descriptors = || binding.descriptors.iter();
            let images = descriptors().filter_map(|descriptor| image(descriptor.image?.image));
            Self {
                set: binding.set,
                binding: binding.binding,
                bytes: descriptors().filter_map(|own| Some(own.buffer?.size)).fold(0, u64::saturating_add),
                texels: images.map(|image| shaderprof_base::volume(image.extent)).fold(0, u64::saturating_add),
            }
        };
        bindings.iter().map(extent).filter(|extent| extent.bytes > 0 || extent.texels > 0).collect()
    }
}

impl Shape {
    pub fn new(shader: &Shader, grid: Grid, mut extents: Vec<Extent>) -> Self {
        extents.sort();
        let bits = |id| Some((id, shader.constant(id)?));
        let specialization = shader.specialization.iter().filter_map(|constant| bits(constant.id)).collect();
        Self { groups: (!grid.indirect).then_some(grid.groups), specialization, extents }
    }
}

impl Dispatch {
    pub fn shape(&self) -> Shape {
        Shape::new(&self.shader, self.grid, Extent::all(&self.bindings, |index| self.images.get(index)))
    }

    /// Why the shader of `other` could not be given this dispatch's resources in place of its own, if so.
    pub fn layout_difference(&self, other: &Self) -> Option<String> {
        if !(self.addresses.is_empty() && other.addresses.is_empty()) {
            return Some("device addresses lead to their buffers".into());
        }
        if self.push_constants.len() != other.push_constants.len() {
            let [own, others] = [self, other].map(|dispatch| dispatch.push_constants.len());
            return Some(format!("the push constants have {others} bytes in place of {own}"));
        }
        // wgpu numbers the bindings that are left anew, so one that is missing may have moved all the others.
        if let Some(lost) = self.bindings.iter().find(|old| other.binding(old.set, old.binding).is_none()) {
            return Some(format!("only the old one has {lost}"));
        }
        let layout = |dispatch: &Self, binding: &Binding| {
            let of_descriptor = |descriptor: &crate::Descriptor| {
                let image =
                    descriptor.image.map(|view| (view.format, dispatch.images.get(view.image).map(|own| own.extent)));
                (descriptor.element, descriptor.buffer.map(|range| (range.size, range.format)), image)
            };
            (binding.kind, binding.count, Vec::from_iter(binding.descriptors.iter().map(of_descriptor)))
        };
        other.bindings.iter().find_map(|new| match self.binding(new.set, new.binding) {
            None => Some(format!("only the new one has {new}")),
            Some(old) => (layout(self, old) != layout(other, new)).then(|| format!("{new} has another type or size")),
        })
    }
}
