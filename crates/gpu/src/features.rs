//! Device features by their names in the specification, such as `shaderInt64`.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_void};

use vulkanalia::chain::input_chain;
use vulkanalia::prelude::v1_1::*;

use crate::chain::find;
use crate::feature_table::{CORE, STRUCTURES, SUMMARIES, Structure};

pub type Names = BTreeSet<String>;

/// From a field's name in the bindings to its name in the specification.
fn spec_name(field: &str) -> String {
    let word = |(index, word): (usize, &str)| match word {
        _ if index == 0 => word.to_owned(),
        "etc2" | "astc" | "bc" | "sm" | "2d" | "3d" => word.to_uppercase(),
        "ldr" | "hdr" => format!("_{}", word.to_uppercase()),
        _ => word[..1].to_uppercase() + &word[1..],
    };
    field
        .split('_')
        .enumerate()
        .map(word)
        .collect::<String>()
        .replace("8bit", "8Bit")
        .replace("16bit", "16Bit")
        .replace("16dot", "16Dot")
}

/// # Safety
/// `structure` points to a structure that has these fields.
unsafe fn names_in(structure: *const c_void, fields: &'static [(&str, usize)]) -> impl Iterator<Item = String> {
    // SAFETY: the caller's promise.
    let enabled = move |offset: usize| unsafe { *structure.byte_add(offset).cast::<vk::Bool32>() != 0 };
    fields.iter().filter(move |(_, offset)| enabled(*offset)).map(|(field, _)| spec_name(field))
}

/// # Safety
/// `core` is null or valid, and `next` is null or a valid chain.
pub unsafe fn enabled(core: *const vk::PhysicalDeviceFeatures, next: *const c_void) -> Names {
    let mut names = Names::new();
    // SAFETY: the caller's promise; a structure's type says which fields it has.
    unsafe {
        if let Some(core) = core.as_ref().or(find::<vk::PhysicalDeviceFeatures2>(next).map(|all| &all.features)) {
            names.extend(names_in(std::ptr::from_ref(core).cast(), CORE));
        }
        for node in input_chain(next) {
            let base = node.as_base_ref();
            if let Some(known) = STRUCTURES.iter().chain(SUMMARIES).find(|known| known.s_type == base.s_type) {
                names.extend(names_in(std::ptr::from_ref(base).cast(), known.fields));
            }
        }
    }
    names
}

/// A chain of feature structures, for a query or for a new device.
pub struct FeatureChain {
    head: Box<vk::PhysicalDeviceFeatures2>,
    /// Words, for their alignment.
    nodes: Vec<Vec<u64>>,
    /// The extensions that the structures need.
    pub extensions: Vec<&'static CStr>,
}

impl FeatureChain {
    /// The features in `names`, turned on, for a device of Vulkan 1.`minor`.
    pub fn enabling(names: &Names, minor: u32) -> Self {
        let wanted =
            |structure: &Structure| structure.fields.iter().any(|(field, _)| names.contains(&spec_name(field)));
        Self::of(names, minor, wanted)
    }

    fn of(names: &Names, minor: u32, include: impl Fn(&Structure) -> bool) -> Self {
        let set = |structure: *mut c_void, fields: &[(&str, usize)]| {
            for (field, offset) in fields {
                // SAFETY: both callers pass a structure that has these fields.
                unsafe { *structure.byte_add(*offset).cast() = vk::Bool32::from(names.contains(&spec_name(field))) };
            }
        };
        let mut chain = Self { head: Box::default(), nodes: Vec::new(), extensions: Vec::new() };
        set((&raw mut chain.head.features).cast(), CORE);
        for structure in STRUCTURES.iter().filter(|structure| include(structure)) {
            let mut node = vec![0u64; structure.size.div_ceil(8)];
            let header = vk::BaseOutStructure { s_type: structure.s_type, next: chain.head.next.cast() };
            chain.head.next = node.as_mut_ptr().cast();
            // SAFETY: the node is large and aligned enough for its structure.
            unsafe { chain.head.next.cast::<vk::BaseOutStructure>().write(header) };
            set(chain.head.next, structure.fields);
            chain.nodes.push(node);
            chain.extensions.extend((!is_core(structure, minor)).then_some(structure.extension));
        }
        chain
    }

    pub fn head(&self) -> *const c_void {
        (&raw const *self.head).cast()
    }
}

fn is_core(structure: &Structure, minor: u32) -> bool {
    structure.core_since.is_some_and(|since| since <= minor)
}

/// The features of a device of Vulkan 1.`minor`, at least 1.1, that has these extensions.
///
/// # Safety
/// `physical` belongs to `instance`.
pub unsafe fn supported(instance: &Instance, physical: vk::PhysicalDevice, minor: u32, extensions: &Names) -> Names {
    let available = |structure: &Structure| {
        is_core(structure, minor) || extensions.contains(&*structure.extension.to_string_lossy())
    };
    let mut chain = FeatureChain::of(&Names::new(), minor, available);
    // SAFETY: the chain holds only structures that the device knows.
    unsafe {
        instance.get_physical_device_features2(physical, &mut chain.head);
        enabled(std::ptr::null(), chain.head())
    }
}

/// Whether `name` is a feature that this crate can query and enable.
pub fn is_known(name: &str) -> bool {
    CORE.iter()
        .chain(STRUCTURES.iter().flat_map(|structure| structure.fields))
        .any(|(field, _)| spec_name(field) == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_keep_their_names_through_a_chain() {
        let names = ["shaderInt64", "storageBuffer16BitAccess", "textureCompressionASTC_LDR", "image2DViewOf3D"];
        let names = Names::from(names.map(String::from));
        let chain = FeatureChain::enabling(&names, 3);
        assert_eq!(chain.extensions, [c"VK_EXT_image_2d_view_of_3d"]);
        // SAFETY: the chain is valid.
        assert_eq!(unsafe { enabled(std::ptr::null(), chain.head()) }, names);
    }
}
