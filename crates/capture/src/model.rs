//! One compute dispatch, without the contents of its resources.

use std::fmt;

use serde::{Deserialize, Serialize};
use shaderprof_base::{DispatchId, DriverTraits, Nanoseconds};
use shaderprof_spirv::ResourceKind;

use crate::{AddressRange, Image, ImageView, Part, Sampler, Shader};

/// All that is needed to run a dispatch again, except for its [`crate::Contents`]. A capture's manifest holds this as
/// JSON, so only add fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: DispatchId,
    pub shader: Shader,
    pub origin: Origin,
    pub grid: Grid,
    /// The push constants, starting at offset 0.
    #[serde(with = "hex")]
    pub push_constants: Vec<u8>,
    /// The bindings that the shader uses, sorted by set and binding.
    pub bindings: Vec<Binding>,
    /// The ranges of memory that the shader can reach. Bindings that overlap share one.
    pub buffers: Vec<Buffer>,
    pub images: Vec<Image>,
    /// The device addresses that the dispatch can reach, as they were in the program.
    pub addresses: Vec<AddressRange>,
    /// Sentences that say where this description is known to differ from what the program ran.
    pub notes: Vec<String>,
}

/// The device that the dispatch ran on, as the program had set it up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub device: String,
    pub extensions: Vec<String>,
    /// The enabled features that matter to compute shaders, by their Vulkan names.
    pub features: Vec<String>,
    /// The device's default subgroup size.
    pub subgroup_size: Option<u32>,
    /// The dispatch's time inside the program.
    pub gpu_ns: Option<Nanoseconds>,
    /// Older files lack the driver's traits, so read them through [`Self::driver`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver_traits: Option<DriverTraits>,
    /// The names of the engine and of the application, of those that the program gave its instance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub application: Vec<String>,
}

impl Origin {
    /// The driver's traits. This is the one place that derives them, from the device's name, for an older file.
    pub fn driver(&self) -> DriverTraits {
        self.driver_traits.unwrap_or_else(|| DriverTraits::of_device(&self.device, None))
    }
}

/// The workgroups of a dispatch: how many there are along each axis, and the id of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub groups: [u32; 3],
    pub base: [u32; 3],
    /// Whether the program read `groups` from a buffer.
    pub indirect: bool,
}

/// How the program's memory was allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// The memory's `VkMemoryPropertyFlags`.
    pub properties: u32,
    pub type_index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    pub size: u64,
    pub memory: Memory,
}

/// The type of a descriptor, numbered as `VkDescriptorType` is. Dynamic buffers appear as plain ones, with their
/// offsets applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DescriptorKind {
    Sampler = 0,
    CombinedImageSampler = 1,
    SampledImage = 2,
    StorageImage = 3,
    UniformTexelBuffer = 4,
    StorageTexelBuffer = 5,
    UniformBuffer = 6,
    StorageBuffer = 7,
    InlineUniformBlock = 1_000_138_000,
}

impl DescriptorKind {
    /// Converts a `VkDescriptorType`. The result is `None` for a type that cannot be captured.
    pub fn from_raw(raw: i32) -> Option<Self> {
        Some(match raw {
            0 => Self::Sampler,
            1 => Self::CombinedImageSampler,
            2 => Self::SampledImage,
            3 => Self::StorageImage,
            4 => Self::UniformTexelBuffer,
            5 => Self::StorageTexelBuffer,
            6 | 8 => Self::UniformBuffer,
            7 | 9 => Self::StorageBuffer,
            1_000_138_000 => Self::InlineUniformBlock,
            _ => return None,
        })
    }

    pub fn has_sampler(self) -> bool {
        matches!(self, Self::Sampler | Self::CombinedImageSampler)
    }

    pub fn has_image(self) -> bool {
        matches!(self, Self::CombinedImageSampler | Self::SampledImage | Self::StorageImage)
    }

    pub fn is_texel_buffer(self) -> bool {
        matches!(self, Self::UniformTexelBuffer | Self::StorageTexelBuffer)
    }

    pub fn has_buffer(self) -> bool {
        self.is_texel_buffer() || matches!(self, Self::UniformBuffer | Self::StorageBuffer)
    }

    /// Whether a shader may use this descriptor through a variable of that kind.
    pub fn serves(self, variable: ResourceKind) -> bool {
        match variable {
            ResourceKind::UniformBuffer => matches!(self, Self::UniformBuffer | Self::InlineUniformBlock),
            ResourceKind::StorageBuffer => self == Self::StorageBuffer,
            ResourceKind::UniformTexelBuffer => self == Self::UniformTexelBuffer,
            ResourceKind::StorageTexelBuffer => self == Self::StorageTexelBuffer,
            ResourceKind::SampledImage => matches!(self, Self::SampledImage | Self::CombinedImageSampler),
            ResourceKind::StorageImage => self == Self::StorageImage,
            ResourceKind::Sampler => self.has_sampler(),
            ResourceKind::CombinedImageSampler => self == Self::CombinedImageSampler,
            ResourceKind::AccelerationStructure | ResourceKind::Other => false,
        }
    }
}

/// One binding of a descriptor set, with what was written to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    /// The number of array elements, or for an inline uniform block the number of bytes.
    pub count: u32,
    pub stage_flags: u32,
    /// Whether the shader may write through this binding.
    pub writable: bool,
    /// The elements that were written, in order. A partly bound array has fewer than `count`.
    pub descriptors: Vec<Descriptor>,
    #[serde(with = "hex", default, skip_serializing_if = "Vec::is_empty")]
    pub inline_data: Vec<u8>,
}

impl fmt::Display for Binding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "set {} binding {}", self.set, self.binding)
    }
}

/// One element of a binding. A null descriptor has neither a buffer nor an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Descriptor {
    pub element: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffer: Option<BufferRange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampler: Option<Sampler>,
}

impl Descriptor {
    /// The buffer or image that the descriptor refers to.
    pub fn part(&self) -> Option<Part> {
        let buffer = self.buffer.map(|range| Part::Buffer(range.buffer));
        buffer.or(self.image.map(|view| Part::Image(view.image)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BufferRange {
    /// An index into [`Dispatch::buffers`].
    pub buffer: usize,
    pub offset: u64,
    pub size: u64,
    /// A texel buffer's `VkFormat`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<i32>,
}

impl Dispatch {
    pub fn binding(&self, set: u32, binding: u32) -> Option<&Binding> {
        let found = self.bindings.binary_search_by_key(&(set, binding), |binding| (binding.set, binding.binding));
        found.ok().map(|index| &self.bindings[index])
    }

    pub fn descriptors(&self) -> impl Iterator<Item = (&Binding, &Descriptor)> {
        self.bindings.iter().flat_map(|binding| binding.descriptors.iter().map(move |descriptor| (binding, descriptor)))
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> + use<> {
        (0..self.buffers.len()).map(Part::Buffer).chain((0..self.images.len()).map(Part::Image))
    }

    /// The size of a part's contents in bytes, or 0 if there is no such part.
    pub fn size_of(&self, part: Part) -> u64 {
        match part {
            Part::Buffer(index) => self.buffers.get(index).map_or(0, |buffer| buffer.size),
            Part::Image(index) => self.images.get(index).map_or(0, Image::stored_size),
        }
    }

    /// The size of all the buffers and images.
    pub fn resource_bytes(&self) -> u64 {
        self.parts().map(|part| self.size_of(part)).fold(0, u64::saturating_add)
    }

    /// The parts that the shader may write: through a binding, or through an address.
    pub fn writable_parts(&self) -> std::collections::BTreeSet<Part> {
        let bound =
            self.descriptors().filter(|(binding, _)| binding.writable).filter_map(|(_, descriptor)| descriptor.part());
        bound.chain(self.addresses.iter().map(|range| Part::Buffer(range.buffer))).collect()
    }
}
