//! What a program asks of Vulkan: a version, extensions and features.

use std::ffi::CStr;
use std::ptr;

use vulkanalia::Version;
use vulkanalia::prelude::v1_1::*;

use crate::{unsupported, validated};

/// The instance and device that a program wants. A driver that lacks any of it is [`unsupported`].
#[derive(Clone)]
pub struct Setup {
    pub(super) version: Version,
    pub(super) instance_extensions: Vec<vk::ExtensionName>,
    pub(super) extensions: Vec<vk::ExtensionName>,
    pub(super) core_features: vk::PhysicalDeviceFeatures,
    pub(super) features: Vec<FeatureStruct>,
}

impl Setup {
    /// A program written for Vulkan `major.minor`.
    pub fn vulkan(major: u32, minor: u32) -> Self {
        Self {
            version: Version::new(major, minor, 0),
            instance_extensions: Vec::new(),
            extensions: Vec::new(),
            core_features: vk::PhysicalDeviceFeatures::default(),
            features: Vec::new(),
        }
    }

    /// Enables an instance extension.
    pub fn instance_extension(mut self, extension: vk::Extension) -> Self {
        self.instance_extensions.push(extension.name);
        self
    }

    /// Enables a device extension.
    pub fn extension(mut self, extension: vk::Extension) -> Self {
        self.extensions.push(extension.name);
        self
    }

    /// Enables a device extension that the bindings lack.
    pub fn extension_named(mut self, name: &CStr) -> Self {
        self.extensions.push(vk::ExtensionName::from_cstr(name));
        self
    }

    /// Enables a Vulkan 1.0 feature: `.core_feature(|f| &mut f.shader_int64)`.
    pub fn core_feature(mut self, field: fn(&mut vk::PhysicalDeviceFeatures) -> &mut vk::Bool32) -> Self {
        *field(&mut self.core_features) = vk::TRUE;
        self
    }

    /// Enables a feature of a chained structure, which takes Vulkan 1.1:
    /// `.feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.timeline_semaphore)`.
    pub fn feature<T>(mut self, field: fn(&mut T) -> &mut vk::Bool32) -> Self
    where
        T: vk::ExtendsPhysicalDeviceFeatures2 + vk::OutputChainStruct + Default,
    {
        let mut probe = T::default();
        let offset = ptr::from_mut(field(&mut probe)).addr() - ptr::from_ref(&probe).addr();
        let known = self.features.iter().position(|f| f.s_type == T::TYPE);
        let index = known.unwrap_or_else(|| {
            self.features.push(FeatureStruct::empty(T::TYPE));
            self.features.len() - 1
        });
        let field_index = (offset - size_of::<vk::BaseOutStructure>()) / size_of::<vk::Bool32>();
        self.features[index].fields[field_index] = vk::TRUE;
        self
    }

    /// Ends the program as [`unsupported`] unless `physical` has all that is wanted.
    pub(super) fn require(&self, instance: &Instance, physical: vk::PhysicalDevice) {
        let properties = validated!(instance.get_physical_device_properties(physical));
        if Version::from(properties.api_version) < self.version {
            unsupported(&format!("Vulkan {}", self.version));
        }
        let offered_by = |layer| validated!(instance.enumerate_device_extension_properties(physical, layer));
        let offered = [None, Some(c"VK_LAYER_KHRONOS_validation"), Some(c"VK_LAYER_SHADERPROF_quirks")]
            .map(|layer| offered_by(layer).unwrap_or_default());
        require_extensions(&self.extensions, &offered.concat());

        let core = validated!(instance.get_physical_device_features(physical));
        if !covers(&core_fields(core), &core_fields(self.core_features)) {
            unsupported("a Vulkan 1.0 feature");
        }
        for wanted in &self.features {
            let mut offered = FeatureStruct::empty(wanted.s_type);
            let mut query =
                vk::PhysicalDeviceFeatures2 { next: ptr::from_mut(&mut offered).cast(), ..Default::default() };
            validated!(instance.get_physical_device_features2(physical, &mut query));
            if !covers(&offered.fields, &wanted.fields) {
                unsupported(&format!("one of {:?}", wanted.s_type));
            }
        }
    }
}

pub(super) fn require_extensions(wanted: &[vk::ExtensionName], offered: &[vk::ExtensionProperties]) {
    for name in wanted {
        if !offered.iter().any(|offer| offer.extension_name == *name) {
            unsupported(&name.to_string_lossy());
        }
    }
}

fn covers(offered: &[vk::Bool32], wanted: &[vk::Bool32]) -> bool {
    offered.iter().zip(wanted).all(|(has, wants)| has >= wants)
}

fn core_fields(features: vk::PhysicalDeviceFeatures) -> [vk::Bool32; 55] {
    // SAFETY: the structure is `repr(C)` and has only `Bool32` fields, and `transmute` checks that there are 55.
    unsafe { std::mem::transmute(features) }
}

/// Stands in for any feature structure, since each is a header followed by booleans.
#[derive(Clone)]
#[repr(C)]
pub(super) struct FeatureStruct {
    s_type: vk::StructureType,
    /// The next structure. It is kept as an address and not a pointer, so that threads can share a [`Setup`].
    pub next: usize,
    fields: [vk::Bool32; 64],
}

impl FeatureStruct {
    fn empty(s_type: vk::StructureType) -> Self {
        Self { s_type, next: 0, fields: [vk::FALSE; 64] }
    }
}
