//! Memory, buffers and images.

use std::slice;

use vulkanalia::prelude::v1_2::*;

use crate::{Gpu, validated};

/// A buffer in mapped, coherent memory.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: vk::Buffer,
    pub memory: vk::DeviceMemory,
    pub size: u64,
    /// The mapped memory. It is kept as an address and not a pointer, so that threads can share the buffer.
    mapping: usize,
}

impl Buffer {
    /// Copies `values`, which must have no padding, to the buffer at byte `offset`.
    pub fn write<T: Copy>(&self, offset: usize, values: &[T]) {
        let length = size_of_val(values);
        assert!((offset + length) as u64 <= self.size);
        let destination = (self.mapping + offset) as *mut u8;
        // SAFETY: the range is inside the mapping, which lasts as long as the program's device.
        unsafe { destination.copy_from(values.as_ptr().cast(), length) };
    }

    /// A copy of the contents.
    pub fn bytes(&self) -> Vec<u8> {
        // SAFETY: the mapping covers the buffer and lasts as long as the program's device.
        unsafe { slice::from_raw_parts(self.mapping as *const u8, self.size as usize) }.to_vec()
    }

    /// The contents as 32-bit words.
    pub fn words(&self) -> Vec<u32> {
        let bytes = self.bytes();
        let (words, _) = bytes.as_chunks();
        words.iter().copied().map(u32::from_ne_bytes).collect()
    }
}

/// An image in device-local memory.
#[derive(Clone, Copy)]
pub struct Image {
    pub handle: vk::Image,
    pub format: vk::Format,
    pub extent: vk::Extent3D,
    /// All of its levels and layers.
    pub range: vk::ImageSubresourceRange,
}

impl Gpu {
    /// Memory of the first type that suits `needs` and has `properties`.
    pub fn memory(
        &self,
        needs: vk::MemoryRequirements,
        properties: vk::MemoryPropertyFlags,
        flags: vk::MemoryAllocateFlags,
    ) -> vk::DeviceMemory {
        let instance = &self.instance;
        let offered = validated!(instance.get_physical_device_memory_properties(self.physical));
        let suits = |index: &u32| {
            let offered = offered.memory_types[*index as usize].property_flags;
            needs.memory_type_bits >> index & 1 == 1 && offered.contains(properties)
        };
        let mut info = vk::MemoryAllocateInfo::builder()
            .allocation_size(needs.size)
            .memory_type_index((0..offered.memory_type_count).find(suits).unwrap());
        let mut flags_info = vk::MemoryAllocateFlagsInfo::builder().flags(flags);
        if !flags.is_empty() {
            info = info.push_next(&mut flags_info);
        }
        self.own(validated!(self.allocate_memory(&info, None)))
    }

    /// A buffer with no memory yet.
    pub fn unbound_buffer(&self, size: u64, usage: vk::BufferUsageFlags) -> vk::Buffer {
        let info = vk::BufferCreateInfo::builder().size(size).usage(usage);
        self.own(validated!(self.create_buffer(&info, None)))
    }

    /// A buffer in memory of its own, which has `properties`.
    pub fn buffer_in(
        &self,
        size: u64,
        usage: vk::BufferUsageFlags,
        properties: vk::MemoryPropertyFlags,
    ) -> (vk::Buffer, vk::DeviceMemory) {
        let buffer = self.unbound_buffer(size, usage);
        let needs = validated!(self.get_buffer_memory_requirements(buffer));
        let mut flags = vk::MemoryAllocateFlags::empty();
        let addressed = usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
        flags.set(vk::MemoryAllocateFlags::DEVICE_ADDRESS, addressed);
        let memory = self.memory(needs, properties, flags);
        validated!(self.bind_buffer_memory(buffer, memory, 0)).unwrap();
        (buffer, memory)
    }

    /// A mapped buffer of zeros.
    pub fn buffer(&self, size: u64, usage: vk::BufferUsageFlags) -> Buffer {
        self.buffer_with(&vec![0u8; size as usize], usage)
    }

    /// A mapped buffer that holds `values`.
    pub fn buffer_with<T: Copy>(&self, values: &[T], usage: vk::BufferUsageFlags) -> Buffer {
        let size = size_of_val(values) as u64;
        let mappable = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let (handle, memory) = self.buffer_in(size, usage, mappable);
        let mapping = validated!(self.map_memory(memory, 0, size, vk::MemoryMapFlags::empty()));
        let buffer = Buffer { handle, memory, size, mapping: mapping.unwrap() as usize };
        buffer.write(0, values);
        buffer
    }

    /// The device address of `buffer`. This needs Vulkan 1.2.
    pub fn address(&self, buffer: vk::Buffer) -> u64 {
        let info = vk::BufferDeviceAddressInfo::builder().buffer(buffer);
        validated!(self.get_buffer_device_address(&info))
    }

    /// An image in the undefined layout, whose format has `aspect`.
    pub fn image(&self, info: &vk::ImageCreateInfo, aspect: vk::ImageAspectFlags) -> Image {
        let handle = self.own(validated!(self.create_image(info, None)));
        let needs = validated!(self.get_image_memory_requirements(handle));
        let local = vk::MemoryPropertyFlags::DEVICE_LOCAL;
        let memory = self.memory(needs, local, vk::MemoryAllocateFlags::empty());
        validated!(self.bind_image_memory(handle, memory, 0)).unwrap();
        let range = vk::ImageSubresourceRange::builder()
            .aspect_mask(aspect)
            .level_count(info.mip_levels)
            .layer_count(info.array_layers);
        Image { handle, format: info.format, extent: info.extent, range: range.build() }
    }

    /// A view of the whole of `image`.
    pub fn view(&self, image: &Image, kind: vk::ImageViewType) -> vk::ImageView {
        let info = vk::ImageViewCreateInfo::builder()
            .image(image.handle)
            .view_type(kind)
            .format(image.format)
            .subresource_range(image.range);
        self.own(validated!(self.create_image_view(&info, None)))
    }
}

impl Image {
    /// The description of a two-dimensional image with one level, one layer and optimal tiling.
    pub fn info_2d(
        format: vk::Format,
        [width, height]: [u32; 2],
        usage: vk::ImageUsageFlags,
    ) -> vk::ImageCreateInfoBuilder<'static> {
        vk::ImageCreateInfo::builder()
            .image_type(vk::ImageType::_2D)
            .format(format)
            .extent(vk::Extent3D { width, height, depth: 1 })
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::_1)
            .usage(usage)
    }

    /// Every layer of level 0.
    pub fn layers(&self) -> vk::ImageSubresourceLayers {
        vk::ImageSubresourceLayers::builder()
            .aspect_mask(self.range.aspect_mask)
            .layer_count(self.range.layer_count)
            .build()
    }

    /// The copy between every layer of level 0 and tightly packed texels.
    pub fn packed_region(&self) -> vk::BufferImageCopy {
        vk::BufferImageCopy::builder().image_subresource(self.layers()).image_extent(self.extent).build()
    }
}
