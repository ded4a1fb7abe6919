//! Device features by their names in the specification, such as `shaderInt64`.

use std::collections::BTreeSet;
use std::ffi::c_void;

use vulkanalia::chain::input_chain;
use vulkanalia::prelude::v1_1::*;

use crate::chain::find;
use crate::feature_table::{CORE, STRUCTURES, SUMMARIES};

pub type Names = BTreeSet<String>;

/// A feature structure, which is a chain's header and then one `VkBool32` for each feature.
pub(crate) struct Structure {
    pub s_type: i32,
    /// The minor version of Vulkan 1 from which no extension is needed.
    pub core_since: Option<u32>,
    /// The extension that defines the structure, and then those that it depends on.
    pub extensions: &'static [&'static str],
    pub features: &'static [&'static str],
}

const HEADER_BYTES: usize = size_of::<vk::BaseOutStructure>();

impl Structure {
    fn is_core(&self, minor: u32) -> bool {
        self.core_since.is_some_and(|since| since <= minor)
    }
}

/// # Safety
/// `first` points to one `VkBool32` for each of the `features`.
unsafe fn names_of(first: *const vk::Bool32, features: &[&str]) -> Vec<String> {
    // SAFETY: `first` points to as many values as there are features.
    let values = unsafe { std::slice::from_raw_parts(first, features.len()) };
    let enabled = features.iter().zip(values).filter(|&(name, &value)| value != 0 && !name.is_empty());
    enabled.map(|(&name, _)| name.into()).collect()
}

/// The known features that are on in a device's create info.
///
/// # Safety
/// `core` is null or valid, and `next` is null or a valid chain.
pub unsafe fn enabled(core: *const vk::PhysicalDeviceFeatures, next: *const c_void) -> Names {
    let mut names = Names::new();
    // SAFETY: both pointers are null or valid, and a structure's type says which features it has.
    unsafe {
        if let Some(core) = core.as_ref().or(find::<vk::PhysicalDeviceFeatures2>(next).map(|all| &all.features)) {
            names.extend(names_of(std::ptr::from_ref(core).cast(), CORE));
        }
        for node in input_chain(next) {
            let base = node.as_base_ref();
            if let Some(known) = STRUCTURES.iter().chain(SUMMARIES).find(|known| known.s_type == base.s_type.as_raw()) {
                names.extend(names_of(std::ptr::from_ref(base).byte_add(HEADER_BYTES).cast(), known.features));
            }
        }
    }
    names
}

/// A chain of feature structures, for a query or for a new device.
pub struct FeatureChain {
    head: Box<vk::PhysicalDeviceFeatures2>,
    /// Each structure is kept as 64-bit words, which gives it its alignment.
    nodes: Vec<Vec<u64>>,
    /// The extensions that the structures need.
    pub extensions: Vec<&'static str>,
}

impl FeatureChain {
    /// The features in `names`, turned on, for a device of Vulkan 1.`minor`.
    pub fn enabling(names: &Names, minor: u32) -> Self {
        Self::of(names, minor, |structure| structure.features.iter().any(|&name| names.contains(name)))
    }

    fn of(names: &Names, minor: u32, include: impl Fn(&Structure) -> bool) -> Self {
        let set = |first: *mut vk::Bool32, features: &[&str]| {
            for (index, &name) in features.iter().enumerate() {
                // SAFETY: both callers pass the start of one `VkBool32` for each feature.
                unsafe { *first.add(index) = names.contains(name).into() };
            }
        };
        let mut chain = Self { head: Box::default(), nodes: Vec::new(), extensions: Vec::new() };
        set((&raw mut chain.head.features).cast(), CORE);
        for structure in STRUCTURES.iter().filter(|structure| include(structure)) {
            let mut node = vec![0u64; (HEADER_BYTES + size_of::<vk::Bool32>() * structure.features.len()).div_ceil(8)];
            let s_type = vk::StructureType::from_raw(structure.s_type);
            let header = vk::BaseOutStructure { s_type, next: chain.head.next.cast() };
            chain.head.next = node.as_mut_ptr().cast();
            // SAFETY: the node is large and aligned enough for its structure.
            unsafe { chain.head.next.cast::<vk::BaseOutStructure>().write(header) };
            set(chain.head.next.wrapping_byte_add(HEADER_BYTES).cast(), structure.features);
            chain.nodes.push(node);
            if !structure.is_core(minor) {
                chain.extensions.extend(structure.extensions);
            }
        }
        chain
    }

    pub fn head(&self) -> *const c_void {
        (&raw const *self.head).cast()
    }
}

/// The features of a device of Vulkan 1.`minor`, at least 1.1, that has these extensions.
///
/// # Safety
/// `physical` belongs to `instance`.
pub(crate) unsafe fn supported(
    instance: &impl InstanceV1_1,
    physical: vk::PhysicalDevice,
    minor: u32,
    extensions: &Names,
) -> Names {
    let is_available = |structure: &Structure| structure.is_core(minor) || extensions.contains(structure.extensions[0]);
    let mut chain = FeatureChain::of(&Names::new(), minor, is_available);
    // SAFETY: the chain holds only structures that the device knows.
    unsafe {
        instance.get_physical_device_features2(physical, &mut chain.head);
        enabled(std::ptr::null(), chain.head())
    }
}

/// The extensions that must be enabled along with one that has known features.
pub fn dependencies(extension: &str) -> &'static [&'static str] {
    let structure = STRUCTURES.iter().find(|structure| structure.extensions[0] == extension);
    structure.map_or(&[], |structure| &structure.extensions[1..])
}

/// Whether `name` is a feature that this crate can query and enable.
pub fn is_known(name: &str) -> bool {
    CORE.contains(&name) || STRUCTURES.iter().any(|structure| structure.features.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_keep_their_names_through_a_chain() {
        let names = ["shaderInt64", "storageBuffer16BitAccess", "textureCompressionASTC_LDR", "image2DViewOf3D"];
        let names = Names::from(names.map(String::from));
        let chain = FeatureChain::enabling(&names, 3);
        assert_eq!(chain.extensions, ["VK_EXT_image_2d_view_of_3d"]);
        // SAFETY: the chain is valid.
        assert_eq!(unsafe { enabled(std::ptr::null(), chain.head()) }, names);
    }

    #[test]
    fn features_are_read_where_the_bindings_put_them() {
        let newer = vk::PhysicalDeviceVulkan13Features { maintenance4: vk::TRUE, ..Default::default() };
        let summary = vk::PhysicalDeviceVulkan12Features {
            next: (&raw const newer).cast_mut().cast(),
            buffer_device_address: vk::TRUE,
            timeline_semaphore: vk::TRUE,
            ..Default::default()
        };
        let core = vk::PhysicalDeviceFeatures { inherited_queries: vk::TRUE, ..Default::default() };
        // SAFETY: the chain is valid.
        let names = unsafe { enabled(&core, (&raw const summary).cast()) };
        assert_eq!(Vec::from_iter(names), ["bufferDeviceAddress", "inheritedQueries", "maintenance4"]);
    }
}
