//! Checks a dispatch that came from a file, before any of its numbers reach a driver.

use shaderprof_spirv::Module;

use crate::{Binding, Descriptor, DescriptorKind, Dispatch, Error, Image, ImageView, Sampler};

const MAX_CONTENT_BYTES: u64 = 1 << 40;
const MAX_DESCRIPTORS: u64 = 1 << 22;
const MAX_SET: u64 = 63;
const MAX_BINDING: u64 = (1 << 20) - 1;
pub(crate) const MAX_PUSH_CONSTANT_BYTES: u64 = 1 << 16;

/// Reports the file as damaged, with the problem that `what` describes, unless the condition `holds`.
fn require(holds: bool, what: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Damaged(what())) }
}

/// Whether a range is not empty and ends within the first `within` units.
fn fits(offset: u64, size: u64, within: u64) -> bool {
    size > 0 && offset.checked_add(size).is_some_and(|end| end <= within)
}

impl Dispatch {
    /// Checks that the description is consistent, within limits, and fits its shader.
    pub fn check(&self) -> Result<(), Error> {
        let total = self.parts().fold(0u64, |total, part| total.saturating_add(self.size_of(part)));
        Error::check_limit("the size of its resources in bytes", total, MAX_CONTENT_BYTES)?;
        let descriptors = self.bindings.iter().map(|binding| u64::from(binding.count)).sum();
        Error::check_limit("the number of its descriptors", descriptors, MAX_DESCRIPTORS)?;
        let push_bytes = self.push_constants.len() as u64;
        Error::check_limit("the size of its push constants", push_bytes, MAX_PUSH_CONSTANT_BYTES)?;
        require(push_bytes.is_multiple_of(4), || "the push constants are not whole words".into())?;
        for constant in &self.shader.specialization {
            require(constant.value.len() <= 8, || format!("specialization constant {} is too long", constant.id))?;
        }
        require(self.buffers.iter().all(|buffer| buffer.size > 0), || "a buffer is empty".into())?;
        for (index, image) in self.images.iter().enumerate() {
            require(is_sound_image(image), || format!("image {index} has an impossible shape or an unknown format"))?;
        }
        for range in &self.addresses {
            let inside =
                self.buffers.get(range.buffer).is_some_and(|buffer| fits(range.offset, range.size, buffer.size));
            require(inside, || "an address range lies outside its buffer".into())?;
        }
        let sorted = self.bindings.is_sorted_by(|a, b| (a.set, a.binding) < (b.set, b.binding));
        require(sorted, || "a binding is listed twice or out of order".into())?;
        self.bindings.iter().try_for_each(|binding| self.check_binding(binding))?;
        self.check_against_shader()
    }

    fn check_binding(&self, binding: &Binding) -> Result<(), Error> {
        Error::check_limit("a set's number", binding.set.into(), MAX_SET)?;
        Error::check_limit("a binding's number", binding.binding.into(), MAX_BINDING)?;
        let in_range = binding.count > 0
            && binding.descriptors.is_sorted_by(|a, b| a.element < b.element)
            && binding.descriptors.last().is_none_or(|last| last.element < binding.count)
            && match binding.kind {
                DescriptorKind::InlineUniformBlock => {
                    binding.inline_data.len() == binding.count as usize && binding.count.is_multiple_of(4)
                }
                _ => binding.inline_data.is_empty(),
            };
        require(in_range, || format!("the elements of {binding} do not fit its count"))?;
        let sound = binding.descriptors.iter().all(|descriptor| self.is_sound_descriptor(binding.kind, descriptor));
        require(sound, || format!("{binding} does not fit its type or its resource"))
    }

    fn is_sound_descriptor(&self, kind: DescriptorKind, descriptor: &Descriptor) -> bool {
        let buffer = descriptor.buffer.is_none_or(|range| {
            kind.has_buffer()
                && range.format.is_some() == kind.is_texel_buffer()
                && range.format.is_none_or(|format| Image { format, ..Image::default() }.has_known_format())
                && self.buffers.get(range.buffer).is_some_and(|buffer| fits(range.offset, range.size, buffer.size))
        });
        let image = descriptor.image.is_none_or(|view| {
            kind.has_image() && self.images.get(view.image).is_some_and(|image| is_sound_view(image, &view))
        });
        let sampler =
            descriptor.sampler.map_or(!kind.has_sampler(), |sampler| kind.has_sampler() && is_sound_sampler(&sampler));
        buffer && image && sampler && kind != DescriptorKind::InlineUniformBlock
    }

    fn check_against_shader(&self) -> Result<(), Error> {
        let module = Module::parse(&self.shader.module)?;
        let entry = module.compute_entry_point(&self.shader.entry_point)?;
        if module.push_constant_extent(&entry) != Some(0) && self.push_constants.is_empty() {
            return Err(Error::Unusable("its shader uses push constants, but it describes none; add them".into()));
        }
        for resource in module.resources(&entry) {
            let (set, number, wanted) = (resource.set, resource.binding, resource.kind);
            let described = match self.binding(set, number) {
                Some(binding) if binding.kind.serves(wanted) => continue,
                Some(binding) => format!("describes a {:?} there", binding.kind),
                None => "does not describe it".to_owned(),
            };
            return Err(Error::Unusable(format!(
                "its shader uses set {set} binding {number} as a {wanted:?}, but it {described}; make the two agree"
            )));
        }
        Ok(())
    }
}

fn is_sound_image(image: &Image) -> bool {
    let [_, height, depth] = image.extent;
    let longest = image.extent.into_iter().max().unwrap_or(0);
    // The values of `VkImageType` are 1D, 2D and 3D.
    let shape = match image.image_type {
        0 => height == 1 && depth == 1,
        1 => depth == 1,
        2 => image.layers == 1,
        _ => false,
    };
    let planes = image.planes.iter().all(|plane| {
        plane.aspect.is_power_of_two()
            && plane.aspect & image.aspects() != 0
            && plane.level < image.levels
            && fits(plane.base_layer.into(), plane.layers.into(), image.layers.into())
    });
    shape
        && planes
        && !image.planes.is_empty()
        && image.has_known_format()
        && !image.extent.contains(&0)
        && image.levels <= u32::BITS - longest.leading_zeros()
}

fn is_sound_view(image: &Image, view: &ImageView) -> bool {
    // The values of `VkImageViewType` are 1D, 2D, 3D, cube, 1D array, 2D array and cube array.
    let type_fits = match (image.image_type, view.view_type) {
        (0, 0) | (1 | 2, 1) | (2, 2) => view.layers == 1,
        (0, 4) | (1, 5) => true,
        (1, 3) => view.layers == 6,
        (1, 6) => view.layers.is_multiple_of(6),
        _ => false,
    };
    type_fits
        && view.layers > 0
        && fits(view.base_level.into(), view.levels.into(), image.levels.into())
        && view.swizzle.iter().all(|component| (0..=6).contains(component))
        && Image { format: view.format, ..Image::default() }.has_known_format()
        && image.ranges_of(view).is_some()
}

/// Whether each of a sampler's enums has a value that Vulkan defines.
fn is_sound_sampler(sampler: &Sampler) -> bool {
    const CUBIC: i32 = 1_000_015_000;
    [sampler.mag_filter, sampler.min_filter].iter().all(|filter| matches!(*filter, 0 | 1 | CUBIC))
        && matches!(sampler.mipmap_mode, 0 | 1)
        && sampler.address_modes.iter().all(|mode| (0..=4).contains(mode))
        && sampler.compare_op.is_none_or(|op| (0..=7).contains(&op))
        && ((0..=5).contains(&sampler.border_color) || sampler.custom_border.is_some())
        && (0..=2).contains(&sampler.reduction_mode)
}
