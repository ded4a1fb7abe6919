//! Checks that another shader can run with a dispatch's bindings. A driver may crash if it is given one that cannot.

use shaderprof_capture::{Binding, DescriptorKind, Dispatch};
use shaderprof_spirv::{ImageType, Variable};
use vulkanalia::vk;

use super::{Specialized, Variant};
use crate::{Adapter, Error};

/// The `VkFormat` of each of SPIR-V's image formats.
const FORMATS: [i32; 42] = [
    0, 109, 97, 100, 37, 38, 103, 83, 122, 76, 91, 64, 77, 16, 70, 9, 92, 78, 17, 71, 10, 108, 96, 42, 99, 102, 82, 21,
    75, 14, 107, 95, 41, 98, 68, 101, 81, 20, 74, 13, 110, 111,
];

/// Says why the `new` shader does not fit, if it does not. Any mismatch that the `old` one already had is allowed,
/// since the program ran with it.
pub(super) fn check(dispatch: &Dispatch, old: &Specialized, new: &Specialized) -> Result<(), String> {
    if new.module.has_empty_array() {
        return Err("an array in it has a length below 1 under this specialization".into());
    }
    if new.local_size().is_some_and(|size| size.contains(&0)) {
        return Err("its workgroup has a size of 0".into());
    }
    if new.module.uses_device_addresses() && !old.module.uses_device_addresses() {
        return Err("it follows device addresses, and the capture has none; use the capture's bindings".into());
    }
    let pushed = match old.module.push_constant_extent(&old.entry) {
        Some(0) => 0,
        declared => declared.unwrap_or(0).max(dispatch.push_constants.len() as u32),
    };
    match new.module.push_constant_extent(&new.entry) {
        Some(wanted) if wanted <= pushed => {}
        None if pushed > 0 => {}
        wanted => {
            let wanted = wanted.map_or(String::new(), |bytes| format!("{bytes} bytes of "));
            return Err(format!(
                "it declares {wanted}push constants, and the capture has {pushed} bytes; declare no more than those"
            ));
        }
    }
    for resource in new.module.resources(&new.entry) {
        let (set, number, wanted) = (resource.set, resource.binding, resource.kind);
        match dispatch.binding(set, number) {
            Some(binding) if binding.kind.serves(wanted) => {}
            Some(binding) => {
                return Err(format!(
                    "it uses {binding} as a {wanted:?}, and the capture has a {:?} there; declare it as that",
                    binding.kind
                ));
            }
            None => return Err(format!("it uses set {set} binding {number}, {}", describe_held_bindings(dispatch))),
        }
    }
    let before = old.module.descriptor_variables(&old.entry);
    for variable in new.module.descriptor_variables(&new.entry) {
        let Some(binding) = dispatch.binding(variable.set, variable.binding) else { continue };
        let before: Vec<_> =
            before.iter().filter(|old| (old.set, old.binding) == (binding.set, binding.binding)).collect();
        check_variable(binding, &before, &variable).map_err(|(declared, held)| {
            format!("it declares {binding} {declared}, and the capture has {held}; make the declaration fit")
        })?;
    }
    Ok(())
}

fn describe_held_bindings(dispatch: &Dispatch) -> String {
    const LISTED: usize = 32;
    let names = dispatch.bindings.iter().take(LISTED).map(|binding| format!("{}.{}", binding.set, binding.binding));
    let names = if dispatch.bindings.is_empty() { "none".into() } else { names.collect::<Vec<_>>().join(", ") };
    format!("which is not in the capture; that holds only the bindings that its own shader uses: {names}")
}

/// Checks one variable against its binding. `before` has the captured shader's variables for that binding. The error
/// has two phrases: what the variable declares, and what the capture holds.
fn check_variable(binding: &Binding, before: &[&Variable], new: &Variable) -> Result<(), (String, String)> {
    let is_inline = binding.kind == DescriptorKind::InlineUniformBlock;
    let held = if is_inline { 1 } else { binding.count.into() };
    if let Some(count) = new.count.filter(|&count| count > held && before.iter().all(|old| old.count < Some(count))) {
        return Err((format!("as an array of {count} descriptors"), held.to_string()));
    }
    let size = |variable: &Variable| variable.block.as_ref().map_or(0, |block| block.size);
    let ranges = binding.descriptors.iter().filter_map(|descriptor| Some(descriptor.buffer?.size));
    if let Some(bytes) = ranges.max().or(is_inline.then_some(binding.count.into()))
        && size(new) > bytes
        && before.iter().all(|old| size(old) < size(new))
    {
        return Err((format!("with {} bytes", size(new)), bytes.to_string()));
    }
    let Some(image) = new.image else { return Ok(()) };
    let images: Vec<ImageType> = before.iter().filter_map(|old| old.image).collect();
    if let Some(old) = images.first().filter(|_| images.iter().all(|old| old.shape() != image.shape())) {
        return Err((format!("as {}", image.shape()), old.shape()));
    }
    let formats = binding
        .descriptors
        .iter()
        .filter_map(|descriptor| descriptor.image.map(|view| view.format).or_else(|| descriptor.buffer?.format));
    let formats: Vec<i32> = formats.collect();
    match FORMATS.get(image.format as usize).zip(formats.first()) {
        Some((declared @ 1.., held))
            if !formats.contains(declared) && images.iter().all(|old| old.format != image.format) =>
        {
            let [declared, held] = [*declared, *held].map(vk::Format::from_raw);
            Err((format!("with the format {declared:?}"), format!("{held:?}")))
        }
        _ => Ok(()),
    }
}

/// Checks the device's limits that an edit or a specialization can exceed, beyond those that every replay checks.
pub(super) fn check_device(adapter: &Adapter, variant: &Variant, new: &Specialized) -> Result<(), Error> {
    adapter.check_shared_memory(new.module.shared_bytes(&new.entry))?;
    let Some([width, ..]) = variant.local_size else { return Ok(()) };
    let requirements = &variant.requirements;
    let widest = if variant.dispatch.shader.varying_subgroup_size { *adapter.subgroup_sizes.end() } else { 0 };
    let subgroup = requirements.subgroup_size.unwrap_or(adapter.subgroups.subgroup_size.max(widest));
    if requirements.features.contains("computeFullSubgroups") && !width.is_multiple_of(subgroup) {
        return Err(Error::Misfit(format!(
            "its workgroup is {width} wide, and the capture asks for full subgroups; make it a multiple of {subgroup}"
        )));
    }
    Ok(())
}
