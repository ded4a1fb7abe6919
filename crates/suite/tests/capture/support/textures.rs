//! Images of noise, their views, and samplers.

use vk::{Format, ImageAspectFlags as Aspect, ImageUsageFlags as ImageUsage};

use super::*;

/// Wider than high, and no power of two, so that a wrong pitch or level size shows.
pub const EXTENT: [u32; 2] = [22, 13];
pub const RGBA: Format = Format::R8G8B8A8_UNORM;

/// GLSL for a different point in the unit cube for each invocation.
pub const POINT: &str = "vec3 p = fract(vec3(i) * vec3(0.0371, 0.1173, 0.2719));";

/// A 2D image of [`EXTENT`] that can be filled and sampled, but not copied from.
pub fn sampled_info(format: Format) -> vk::ImageCreateInfoBuilder<'static> {
    Image::info_2d(format, EXTENT, ImageUsage::SAMPLED | ImageUsage::TRANSFER_DST)
}

/// A 2D storage image of words that can be filled and read back.
pub fn storage_info() -> vk::ImageCreateInfoBuilder<'static> {
    Image::info_2d(Format::R32_UINT, EXTENT, ImageUsage::STORAGE | ImageUsage::TRANSFER_DST | ImageUsage::TRANSFER_SRC)
}

/// The side and the bytes of a texel block.
fn block(format: Format, aspect: Aspect) -> (u32, u32) {
    match format {
        _ if aspect == Aspect::STENCIL => (1, 1),
        Format::R8_UNORM => (1, 1),
        Format::D16_UNORM => (1, 2),
        Format::BC1_RGBA_UNORM_BLOCK => (4, 8),
        Format::BC3_UNORM_BLOCK => (4, 16),
        Format::R16G16B16A16_UINT => (1, 8),
        _ => (1, 4),
    }
}

fn aspects(format: Format) -> Vec<Aspect> {
    match format {
        Format::D16_UNORM | Format::D32_SFLOAT => vec![Aspect::DEPTH],
        Format::D32_SFLOAT_S8_UINT => vec![Aspect::DEPTH, Aspect::STENCIL],
        _ => vec![Aspect::COLOR],
    }
}

/// An image and the layout that it rests in.
#[derive(Clone, Copy)]
pub struct Texture<'a> {
    gpu: &'a Gpu,
    pub image: Image,
    pub layout: Layout,
}

impl<'a> Texture<'a> {
    /// An image whose texels are not yet defined.
    pub fn blank(gpu: &'a Gpu, info: &vk::ImageCreateInfo, layout: Layout) -> Self {
        let image = gpu.image(info, aspects(info.format).into_iter().collect());
        gpu.run(|cmd| gpu.transition(cmd, &image, Layout::UNDEFINED, layout));
        Self { gpu, image, layout }
    }

    /// An image with [`noise`] in every level, layer and aspect.
    pub fn new(gpu: &'a Gpu, info: &vk::ImageCreateInfo, layout: Layout) -> Self {
        let texture = Self::blank(gpu, info, layout);
        gpu.run(|cmd| texture.fill(cmd));
        texture
    }

    pub fn sampled(gpu: &'a Gpu, info: &vk::ImageCreateInfo) -> Self {
        Self::new(gpu, info, Layout::SHADER_READ_ONLY_OPTIMAL)
    }

    pub fn storage(gpu: &'a Gpu) -> Self {
        Self::new(gpu, &storage_info(), Layout::GENERAL)
    }

    /// Records the upload of new noise.
    pub fn fill(&self, cmd: vk::CommandBuffer) {
        let Self { gpu, image, layout } = *self;
        let target = Layout::TRANSFER_DST_OPTIMAL;
        gpu.transition(cmd, &image, layout, target);
        for aspect_mask in aspects(image.format) {
            for (region, size) in self.regions(vk::ImageSubresourceRange { aspect_mask, ..image.range }) {
                let mut words = noise(size.div_ceil(4) as usize);
                if aspect_mask == Aspect::DEPTH && image.format != Format::D16_UNORM {
                    for word in &mut words {
                        *word = ((*word >> 8) as f32 / 16_777_216.0).to_bits();
                    }
                }
                let staging = gpu.buffer_with(&words, Usage::TRANSFER_SRC);
                validated!(gpu.cmd_copy_buffer_to_image(cmd, staging.handle, image.handle, target, &[region]));
                gpu.barrier(cmd);
            }
        }
        gpu.transition(cmd, &image, target, layout);
    }

    /// The tightly packed texels of `part`, level by level. The layout must be general.
    pub fn texels(&self, part: vk::ImageSubresourceRange) -> Vec<u8> {
        let Self { gpu, image, layout } = *self;
        let read = |(region, size)| {
            let staging = gpu.buffer(size, Usage::TRANSFER_DST);
            gpu.run(|cmd| {
                validated!(gpu.cmd_copy_image_to_buffer(cmd, image.handle, layout, staging.handle, &[region]))
            });
            staging.bytes()
        };
        self.regions(part).flat_map(read).collect()
    }

    /// For each level of `part`, its copy and its size.
    fn regions(&self, part: vk::ImageSubresourceRange) -> impl Iterator<Item = (vk::BufferImageCopy, u64)> {
        let (side, bytes) = block(self.image.format, part.aspect_mask);
        let vk::Extent3D { width, height, depth } = self.image.extent;
        (part.base_mip_level..).take(part.level_count as usize).map(move |level| {
            let [width, height, depth] = [width, height, depth].map(|length| (length >> level).max(1));
            let layers = vk::ImageSubresourceLayers::builder()
                .aspect_mask(part.aspect_mask)
                .mip_level(level)
                .base_array_layer(part.base_array_layer)
                .layer_count(part.layer_count);
            let extent = vk::Extent3D { width, height, depth };
            let blocks = width.div_ceil(side) * height.div_ceil(side) * depth * part.layer_count;
            (
                vk::BufferImageCopy::builder().image_subresource(layers).image_extent(extent).build(),
                (blocks * bytes).into(),
            )
        })
    }

    /// The part at these levels and layers, each given as the first and the count.
    pub fn part(&self, levels: [u32; 2], layers: [u32; 2]) -> vk::ImageSubresourceRange {
        let ([base_mip_level, level_count], [base_array_layer, layer_count]) = (levels, layers);
        vk::ImageSubresourceRange { base_mip_level, level_count, base_array_layer, layer_count, ..self.image.range }
    }

    /// A view of the whole image, for [`Self::descriptor_of`].
    pub fn view_info(&self, kind: vk::ImageViewType) -> vk::ImageViewCreateInfoBuilder<'static> {
        let Image { handle, format, range, .. } = self.image;
        vk::ImageViewCreateInfo::builder().image(handle).view_type(kind).format(format).subresource_range(range)
    }

    /// A descriptor of `view` with a sampler that takes the nearest texel.
    pub fn descriptor_of(&self, view: vk::ImageViewCreateInfoBuilder) -> vk::DescriptorImageInfo {
        vk::DescriptorImageInfo {
            sampler: sampler(self.gpu, nearest()),
            image_view: self.gpu.own(validated!(self.gpu.create_image_view(&view, None))),
            image_layout: self.layout,
        }
    }

    /// A descriptor of the whole of a 2D image.
    pub fn descriptor(&self) -> vk::DescriptorImageInfo {
        self.descriptor_of(self.view_info(vk::ImageViewType::_2D))
    }
}

/// The descriptor of a new 2D image of colours.
pub fn picture(gpu: &Gpu) -> vk::DescriptorImageInfo {
    Texture::sampled(gpu, &sampled_info(RGBA)).descriptor()
}

pub fn nearest<'a>() -> vk::SamplerCreateInfoBuilder<'a> {
    vk::SamplerCreateInfo::builder().max_lod(vk::LOD_CLAMP_NONE)
}

pub fn linear<'a>() -> vk::SamplerCreateInfoBuilder<'a> {
    nearest().mag_filter(vk::Filter::LINEAR).min_filter(vk::Filter::LINEAR).mipmap_mode(vk::SamplerMipmapMode::LINEAR)
}

pub fn sampler(gpu: &Gpu, info: vk::SamplerCreateInfoBuilder) -> vk::Sampler {
    gpu.own(validated!(gpu.create_sampler(&info, None)))
}
