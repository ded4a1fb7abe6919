//! From the capture's images to Vulkan's structures.

use std::sync::Arc;

use shaderprof_capture::{Image, Plane};
use vulkanalia::prelude::v1_0::*;

use crate::{Device, Owned};

/// For a plane's offset in a buffer: a multiple of every texel block's size.
pub const PLANE_ALIGNMENT: u64 = 96;

fn extent([width, height, depth]: [u32; 3]) -> vk::Extent3D {
    vk::Extent3D { width, height, depth }
}

/// The image's shape, with optimal tiling, no flags, and usage for copies alone.
pub fn image_create_info(image: &Image) -> vk::ImageCreateInfo {
    vk::ImageCreateInfo {
        image_type: vk::ImageType::from_raw(image.image_type),
        format: vk::Format::from_raw(image.format),
        extent: extent(image.extent),
        mip_levels: image.levels,
        array_layers: image.layers,
        samples: vk::SampleCountFlags::_1,
        usage: vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST,
        ..Default::default()
    }
}

/// For a barrier, which takes depth and stencil together.
pub fn plane_range(image: &Image, plane: &Plane) -> vk::ImageSubresourceRange {
    vk::ImageSubresourceRange {
        aspect_mask: vk::ImageAspectFlags::from_bits_truncate(image.aspects()),
        base_mip_level: plane.level,
        level_count: 1,
        base_array_layer: plane.base_layer,
        layer_count: plane.layers,
    }
}

/// A copy of a whole plane, tightly packed.
pub fn plane_copy(image: &Image, plane: &Plane, buffer_offset: u64) -> vk::BufferImageCopy {
    vk::BufferImageCopy {
        buffer_offset,
        image_subresource: vk::ImageSubresourceLayers {
            aspect_mask: vk::ImageAspectFlags::from_bits_truncate(plane.aspect),
            mip_level: plane.level,
            base_array_layer: plane.base_layer,
            layer_count: plane.layers,
        },
        image_extent: extent(image.level_extent(plane.level)),
        ..Default::default()
    }
}

/// The row and slice pitch that level 0 would have with linear tiling, if the device can do that.
pub fn linear_pitches(
    instance: &impl InstanceV1_0,
    physical: vk::PhysicalDevice,
    device: &Arc<Device>,
    image: &Image,
) -> Option<(u64, u64)> {
    let tiling = vk::ImageTiling::LINEAR;
    let info = vk::ImageCreateInfo { tiling, mip_levels: 1, array_layers: 1, ..image_create_info(image) };
    let aspect_mask = vk::ImageAspectFlags::from_bits_truncate(image.planes.first()?.aspect);
    // SAFETY: the twin is created only if the device supports it, and is never used by the GPU.
    let layout = unsafe {
        let limits = instance
            .get_physical_device_image_format_properties(
                physical,
                info.format,
                info.image_type,
                tiling,
                info.usage,
                info.flags,
            )
            .ok()?;
        let vk::Extent3D { width, height, depth } = limits.max_extent;
        if image.extent.iter().zip([width, height, depth]).any(|(&side, limit)| side > limit) {
            return None;
        }
        let twin = Owned::new(device, device.create_image(&info, None).ok()?);
        device.get_image_subresource_layout(*twin, &vk::ImageSubresource { aspect_mask, mip_level: 0, array_layer: 0 })
    };
    Some((layout.row_pitch, layout.depth_pitch))
}
