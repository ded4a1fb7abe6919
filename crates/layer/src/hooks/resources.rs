//! Memory, buffers, images, views and samplers.

use std::sync::{Arc, OnceLock};

use shaderprof_capture::{self as model, Memory};
use shaderprof_gpu::chain::find;
use vulkanalia::prelude::v1_0::*;

use super::destruction::destroy;
use super::hook::Allocator;
use super::lookup::{self, after, before, with_device};
use super::usage::{self, Patched};
use crate::arrays::slice;
use crate::device::Device;
use crate::process::guard;
use crate::tracking::{
    Allocation, Buffer, BufferSlice, DebugName, Image, ImageView, Life, Objects, Sampler, TargetImage,
};

hooks! {
    #[Always vkAllocateMemory PFN_vkAllocateMemory]
    fn allocate_memory(
        handle: vk::Device,
        info: *const vk::MemoryAllocateInfo,
        allocator: Allocator,
        memory: *mut vk::DeviceMemory,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.allocate_memory)(handle, info, allocator, memory),
            |device| {
                let type_index = (*info).memory_type_index;
                let is_imported = find::<vk::ImportMemoryHostPointerInfoEXT>((*info).next).is_some();
                let kind = Memory { properties: device.gpu.memory_properties(type_index).bits(), type_index };
                let life = Life::new(device.session.new_id());
                let allocation = Allocation { life, handle: *memory, memory: kind, is_imported };
                device.objects.allocations.insert(*memory, Arc::new(allocation));
            },
        )
    }

    #[Always vkFreeMemory PFN_vkFreeMemory]
    fn free_memory(handle: vk::Device, memory: vk::DeviceMemory, allocator: Allocator) {
        let forget = |objects: &Objects| objects.allocations.remove(memory).map(|allocation| allocation.life.end());
        destroy((handle, memory, allocator), forget, |next| next.free_memory);
    }

    #[Always vkCreateBuffer PFN_vkCreateBuffer]
    fn create_buffer(
        handle: vk::Device,
        info: *const vk::BufferCreateInfo,
        allocator: Allocator,
        buffer: *mut vk::Buffer,
    ) -> vk::Result {
        with_device(handle, |device| {
            let patched = usage::buffer(device, &*info);
            let result = (device.next().create_buffer)(handle, &patched.info, allocator, buffer);
            if result == vk::Result::SUCCESS {
                guard(|| device.objects.buffers.insert(*buffer, Arc::new(describe_buffer(device, *buffer, &patched))));
            }
            result
        })
    }

    #[Always vkDestroyBuffer PFN_vkDestroyBuffer]
    fn destroy_buffer(handle: vk::Device, buffer: vk::Buffer, allocator: Allocator) {
        let forget = |objects: &Objects| objects.buffers.remove(buffer).map(|buffer| buffer.life.end());
        destroy((handle, buffer, allocator), forget, |next| next.destroy_buffer);
    }

    #[Always vkBindBufferMemory PFN_vkBindBufferMemory]
    fn bind_buffer_memory(handle: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) -> vk::Result {
        after(
            handle,
            |next| (next.bind_buffer_memory)(handle, buffer, memory, offset),
            |device| bind_buffer(device, buffer, memory, offset),
        )
    }

    #[Always vkBindBufferMemory2 PFN_vkBindBufferMemory2]
    fn bind_buffer_memory2(handle: vk::Device, count: u32, infos: *const vk::BindBufferMemoryInfo) -> vk::Result {
        after(
            handle,
            |next| (next.bind_buffer_memory2)(handle, count, infos),
            |device| {
                for info in slice(infos, count) {
                    bind_buffer(device, info.buffer, info.memory, info.memory_offset);
                }
            },
        )
    }

    #[Capturing vkGetBufferDeviceAddress PFN_vkGetBufferDeviceAddress]
    fn get_buffer_address(handle: vk::Device, info: *const vk::BufferDeviceAddressInfo) -> u64 {
        let Some(device) = lookup::device(handle) else { return 0 };
        let address = (device.next().get_buffer_device_address)(handle, info);
        device
            .objects
            .buffers
            .with((*info).buffer, |buffer| buffer.address.store(address, std::sync::atomic::Ordering::Relaxed));
        address
    }

    #[Always vkCreateBufferView PFN_vkCreateBufferView]
    fn create_buffer_view(
        handle: vk::Device,
        info: *const vk::BufferViewCreateInfo,
        allocator: Allocator,
        view: *mut vk::BufferView,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_buffer_view)(handle, info, allocator, view),
            |device| {
                if let Some(buffer) = device.objects.buffers.get((*info).buffer) {
                    let slice = BufferSlice::new(buffer, (*info).offset, (*info).range, Some((*info).format.as_raw()));
                    device.objects.buffer_views.insert(*view, slice);
                }
            },
        )
    }

    #[Always vkDestroyBufferView PFN_vkDestroyBufferView]
    fn destroy_buffer_view(handle: vk::Device, view: vk::BufferView, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.buffer_views.remove(view),
            |next| (next.destroy_buffer_view)(handle, view, allocator),
        );
    }

    #[Always vkCreateImage PFN_vkCreateImage]
    fn create_image(
        handle: vk::Device,
        info: *const vk::ImageCreateInfo,
        allocator: Allocator,
        image: *mut vk::Image,
    ) -> vk::Result {
        with_device(handle, |device| {
            let patched = usage::image(device, &*info);
            let result = (device.next().create_image)(handle, &patched.info, allocator, image);
            if result == vk::Result::SUCCESS {
                guard(|| {
                    device
                        .objects
                        .images
                        .insert(*image, Arc::new(describe_image(device, *image, &*info, patched.is_copyable)))
                });
            }
            result
        })
    }

    #[Always vkDestroyImage PFN_vkDestroyImage]
    fn destroy_image(handle: vk::Device, image: vk::Image, allocator: Allocator) {
        destroy((handle, image, allocator), |objects| objects.remove_image(image), |next| next.destroy_image);
    }

    #[Always vkBindImageMemory PFN_vkBindImageMemory]
    fn bind_image_memory(handle: vk::Device, image: vk::Image, memory: vk::DeviceMemory, offset: u64) -> vk::Result {
        after(
            handle,
            |next| (next.bind_image_memory)(handle, image, memory, offset),
            |device| bind_image(device, image, memory),
        )
    }

    #[Always vkBindImageMemory2 PFN_vkBindImageMemory2]
    fn bind_image_memory2(handle: vk::Device, count: u32, infos: *const vk::BindImageMemoryInfo) -> vk::Result {
        after(
            handle,
            |next| (next.bind_image_memory2)(handle, count, infos),
            |device| {
                for info in slice(infos, count) {
                    bind_image(device, info.image, info.memory);
                }
            },
        )
    }

    #[Always vkCreateImageView PFN_vkCreateImageView]
    fn create_image_view(
        handle: vk::Device,
        info: *const vk::ImageViewCreateInfo,
        allocator: Allocator,
        view: *mut vk::ImageView,
    ) -> vk::Result {
        with_device(handle, |device| {
            let result =
                (device.next().create_image_view)(handle, &usage::image_view(device, &*info).info, allocator, view);
            if result == vk::Result::SUCCESS {
                guard(|| device.objects.image_views.insert(*view, Arc::new(describe_view(device, &*info))));
            }
            result
        })
    }

    #[Always vkDestroyImageView PFN_vkDestroyImageView]
    fn destroy_image_view(handle: vk::Device, view: vk::ImageView, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.image_views.remove(view),
            |next| (next.destroy_image_view)(handle, view, allocator),
        );
    }

    #[Always vkCreateSampler PFN_vkCreateSampler]
    fn create_sampler(
        handle: vk::Device,
        info: *const vk::SamplerCreateInfo,
        allocator: Allocator,
        sampler: *mut vk::Sampler,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_sampler)(handle, info, allocator, sampler),
            |device| {
                device.objects.samplers.insert(*sampler, Arc::new(describe_sampler(&*info)));
            },
        )
    }

    #[Always vkDestroySampler PFN_vkDestroySampler]
    fn destroy_sampler(handle: vk::Device, sampler: vk::Sampler, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.samplers.remove(sampler),
            |next| (next.destroy_sampler)(handle, sampler, allocator),
        );
    }
}

fn bind_buffer(device: &Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) {
    if let Some(allocation) = device.objects.allocations.get(memory) {
        device.objects.buffers.with(buffer, |buffer| buffer.bound.set((allocation, offset)));
    }
}

fn bind_image(device: &Device, image: vk::Image, memory: vk::DeviceMemory) {
    if let Some(allocation) = device.objects.allocations.get(memory) {
        device.objects.images.with(image, |image| image.bound.set(allocation));
    }
}

unsafe fn describe_buffer(device: &Device, handle: vk::Buffer, patched: &Patched<vk::BufferCreateInfo>) -> Buffer {
    let info = &patched.info;
    let refusal = if info.flags.contains(vk::BufferCreateFlags::SPARSE_BINDING) {
        Some("a sparse buffer")
    } else if info.flags.contains(vk::BufferCreateFlags::PROTECTED) {
        Some("a protected buffer")
    } else {
        (!patched.is_copyable).then_some("a buffer without transfer usage")
    };
    // SAFETY: the hooks' contract holds.
    let bindable = unsafe { usage::buffer_usage(info) }.intersects(usage::FOR_DESCRIPTORS);
    Buffer { life: Life::new(device.session.new_id()), handle, size: info.size, bindable, refusal, ..Buffer::default() }
}

unsafe fn describe_image(device: &Device, handle: vk::Image, info: &vk::ImageCreateInfo, is_copyable: bool) -> Image {
    let mut description = model::Image {
        flags: info.flags.bits(),
        image_type: info.image_type.as_raw(),
        format: info.format.as_raw(),
        extent: [info.extent.width, info.extent.height, info.extent.depth],
        levels: info.mip_levels,
        layers: info.array_layers,
        tiling: info.tiling.as_raw(),
        usage: info.usage.bits(),
        ..model::Image::default()
    };
    let unsupported = if info.samples != vk::SampleCountFlags::_1 {
        Some("a multisampled image")
    } else {
        (!description.has_known_format()).then_some("an image of a multi-planar or unknown format")
    };
    let refusal = if info.flags.contains(vk::ImageCreateFlags::SPARSE_BINDING) {
        Some("a sparse image")
    } else if info.flags.contains(vk::ImageCreateFlags::PROTECTED) {
        Some("a protected image")
    } else {
        (!is_copyable).then_some("an external image without transfer usage")
    };
    // SAFETY: the hooks' contract holds. A disjoint image has rules of its own for this query.
    unsafe {
        if unsupported.is_none() && !info.flags.contains(vk::ImageCreateFlags::DISJOINT) {
            description.memory_size = device.gpu.get_image_memory_requirements(handle).size;
        }
    }
    // SAFETY: the hooks' contract holds.
    let (stencil, swapchain) = unsafe {
        (find::<vk::ImageStencilUsageCreateInfo>(info.next), find::<vk::ImageSwapchainCreateInfoKHR>(info.next))
    };
    let stencil_usage = stencil.map_or(info.usage, |stencil| stencil.stencil_usage);
    let can_be_drawn_to = (info.usage | stencil_usage)
        .intersects(vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT);
    if can_be_drawn_to {
        device.expect_graphics();
    }
    let is_presented = swapchain.is_some_and(|info| !info.swapchain.is_null());
    let target = (can_be_drawn_to && !is_presented).then(|| TargetImage {
        samples: info.samples.bits(),
        number: device.objects.image_numbers.take((description.format, description.extent)),
        name: DebugName::default(),
    });
    Image {
        life: Life::new(device.session.new_id()),
        handle,
        description,
        unsupported,
        refusal,
        last_layout: info.initial_layout.as_raw().into(),
        has_separate_layouts: device.has_feature("separateDepthStencilLayouts"),
        stencil_usage,
        bound: OnceLock::new(),
        target,
    }
}

unsafe fn describe_view(device: &Device, info: &vk::ImageViewCreateInfo) -> ImageView {
    let image = device.objects.images.get(info.image);
    let (levels, layers) = image.as_ref().map_or((1, 1), |image| (image.description.levels, image.description.layers));
    let (range, components) = (info.subresource_range, info.components);
    let remaining = |count, base, all: u32| if count == u32::MAX { all.saturating_sub(base).max(1) } else { count };
    let description = model::ImageView {
        view_type: info.view_type.as_raw(),
        format: info.format.as_raw(),
        swizzle: [components.r, components.g, components.b, components.a].map(|component| component.as_raw()),
        aspect: range.aspect_mask.bits(),
        base_level: range.base_mip_level,
        levels: remaining(range.level_count, range.base_mip_level, levels),
        base_layer: range.base_array_layer,
        layers: remaining(range.layer_count, range.base_array_layer, layers),
        ..model::ImageView::default()
    };
    // SAFETY: the hooks' contract holds.
    let unsupported = unsafe {
        let clamps = find::<vk::ImageViewMinLodCreateInfoEXT>(info.next).is_some_and(|clamp| clamp.min_lod != 0.0);
        (clamps || find::<vk::ImageViewSlicedCreateInfoEXT>(info.next).is_some())
            .then_some("a sliced view, or one with a minimum LOD")
    };
    ImageView { image, description, unsupported, name: DebugName::default() }
}

unsafe fn describe_sampler(info: &vk::SamplerCreateInfo) -> Sampler {
    let is_custom = matches!(info.border_color, vk::BorderColor::FLOAT_CUSTOM_EXT | vk::BorderColor::INT_CUSTOM_EXT);
    // SAFETY: the hooks' contract holds, and any bits are a valid `uint32` colour.
    unsafe {
        if find::<vk::SamplerYcbcrConversionInfo>(info.next).is_some() {
            return Err("a sampler with a YCbCr conversion");
        }
        let border = find::<vk::SamplerCustomBorderColorCreateInfoEXT>(info.next).filter(|_| is_custom);
        Ok(model::Sampler {
            flags: info.flags.bits(),
            mag_filter: info.mag_filter.as_raw(),
            min_filter: info.min_filter.as_raw(),
            mipmap_mode: info.mipmap_mode.as_raw(),
            address_modes: [info.address_mode_u, info.address_mode_v, info.address_mode_w].map(|mode| mode.as_raw()),
            lod_bias_bits: info.mip_lod_bias.to_bits(),
            max_anisotropy_bits: (info.anisotropy_enable != 0).then_some(info.max_anisotropy.to_bits()),
            compare_op: (info.compare_enable != 0).then_some(info.compare_op.as_raw()),
            min_lod_bits: info.min_lod.to_bits(),
            max_lod_bits: info.max_lod.to_bits(),
            border_color: info.border_color.as_raw(),
            custom_border: border.map(|border| (border.custom_border_color.uint32, border.format.as_raw())),
            unnormalized_coordinates: info.unnormalized_coordinates != 0,
            reduction_mode: find::<vk::SamplerReductionModeCreateInfo>(info.next)
                .map_or(0, |info| info.reduction_mode.as_raw()),
        })
    }
}
