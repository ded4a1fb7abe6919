//! Creates a dispatch's images and samplers on the device, and records copies to and from the images.

use shaderprof_capture::{self as model, DescriptorKind, Dispatch};
use shaderprof_gpu::{Commands, Owned, PLANE_ALIGNMENT, Placement, image_create_info, plane_copy};
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::{ImageCreateFlags as Flags, ImageLayout as Layout, ImageUsageFlags as Usage};

use crate::blocks::{Block, Blocks, Place};
use crate::transfer::Segment;
use crate::{Context, Result};

/// The flags that an image's views depend on. The program's other flags are dropped.
const VIEW_FLAGS: Flags = Flags::MUTABLE_FORMAT
    .union(Flags::CUBE_COMPATIBLE)
    .union(Flags::BLOCK_TEXEL_VIEW_COMPATIBLE)
    .union(Flags::EXTENDED_USAGE)
    .union(Flags::_2D_VIEW_COMPATIBLE_EXT);

pub(crate) struct Image {
    handle: Owned<vk::Image>,
    tiling: vk::ImageTiling,
    description: model::Image,
    /// The layout that the image has between runs and in its descriptors.
    pub layout: Layout,
    /// Where each plane lies in a buffer that holds its texels.
    pub segments: Vec<Segment>,
}

fn usage_of(kind: DescriptorKind) -> Usage {
    if kind == DescriptorKind::StorageImage { Usage::STORAGE } else { Usage::SAMPLED }
}

/// For each image, its usage and whether any descriptor needs it in the general layout.
fn image_uses(dispatch: &Dispatch) -> Vec<(Usage, bool)> {
    let mut uses = vec![(Usage::empty(), false); dispatch.images.len()];
    for (binding, view) in dispatch.descriptors().filter_map(|(binding, descriptor)| Some((binding, descriptor.image?)))
    {
        let (usage, general) = &mut uses[view.image];
        *usage |= usage_of(binding.kind);
        *general |= binding.kind == DescriptorKind::StorageImage || view.layout == Layout::GENERAL.as_raw();
    }
    uses
}

/// Creates the dispatch's images, and the blocks of memory that they are bound to.
pub(crate) fn create(context: &Context, dispatch: &Dispatch) -> Result<(Vec<Image>, Vec<Owned<vk::DeviceMemory>>)> {
    let device = context.device();
    let images = dispatch.images.iter().zip(image_uses(dispatch)).map(|(image, uses)| Image::new(context, image, uses));
    let images: Vec<Image> = images.collect::<Result<_>>()?;
    let mut layout = Blocks::new();
    for image in &images {
        // SAFETY: the image was just created on this device, and is not disjoint.
        let needs = unsafe { device.get_image_memory_requirements(*image.handle) };
        // Images of one tiling need no `bufferImageGranularity` between them.
        let kind = (needs.memory_type_bits, image.description.memory.properties, image.tiling);
        layout.add(kind, needs.size, |free| free.next_multiple_of(needs.alignment.max(1)));
    }
    let allocate = |&Block { kind: (memory_type_bits, properties, _), size, .. }: &Block<_>| {
        let placement = Placement::Like(vk::MemoryPropertyFlags::from_bits_truncate(properties));
        Owned::allocate(device, vk::MemoryRequirements { size, alignment: 1, memory_type_bits }, placement, false)
            .map_err(|_| context.adapter().lacks(format!("memory for {size} bytes of images")))
    };
    let memory: Vec<_> = layout.blocks.iter().map(allocate).collect::<Result<_>>()?;
    for (image, &Place { block, start }) in images.iter().zip(&layout.places) {
        // SAFETY: the image has no memory yet. Its block is of a type that it accepts, and its place has the size and
        // the alignment that it requires.
        unsafe { device.bind_image_memory(*image.handle, *memory[block], start) }?;
    }
    Ok((images, memory))
}

/// Records the upload of each image's texels, which start at the offset beside it.
pub(crate) fn fill_from(commands: Commands, images: &[(&Image, u64)], texels: vk::Buffer) {
    const FOR_COPY: Layout = Layout::TRANSFER_DST_OPTIMAL;
    commands.transition(images.iter().map(|(image, _)| image.change([Layout::UNDEFINED, FOR_COPY])));
    for &(image, start) in images {
        for region in image.regions(start) {
            commands.copy_to_image(texels, *image.handle, FOR_COPY, region);
        }
    }
    commands.transition(images.iter().map(|(image, _)| image.change([FOR_COPY, image.layout])));
}

/// Records the download of each image's texels, to the offset beside it.
pub(crate) fn copy_into(commands: Commands, images: &[(&Image, u64)], texels: vk::Buffer) {
    const FOR_COPY: Layout = Layout::TRANSFER_SRC_OPTIMAL;
    commands.transition(images.iter().map(|(image, _)| image.change([image.layout, FOR_COPY])));
    for &(image, start) in images {
        for region in image.regions(start) {
            commands.copy_from_image(*image.handle, FOR_COPY, texels, region);
        }
    }
    commands.transition(images.iter().map(|(image, _)| image.change([FOR_COPY, image.layout])));
}

impl Image {
    /// Creates an image that has no memory bound to it yet.
    fn new(context: &Context, description: &model::Image, (usage, general): (Usage, bool)) -> Result<Self> {
        let (adapter, device) = (context.adapter(), context.device());
        let mut info = image_create_info(description);
        info.usage |= usage;
        info.flags = Flags::from_bits_truncate(description.flags) & VIEW_FLAGS;
        if !adapter.features.contains("image2DViewOf3D") || info.image_type != vk::ImageType::_3D {
            info.flags -= Flags::_2D_VIEW_COMPATIBLE_EXT;
        }
        let supports = |&tiling: &vk::ImageTiling| {
            let instance = &adapter.vulkan.instance;
            // SAFETY: the physical device is this instance's, and `Dispatch::check` accepts only formats and image
            // types that Vulkan defines. An unsupported combination is an error result.
            let limits = unsafe {
                instance.get_physical_device_image_format_properties(
                    adapter.physical,
                    info.format,
                    info.image_type,
                    tiling,
                    info.usage,
                    info.flags,
                )
            };
            limits.is_ok_and(|limits| {
                let (extent, most) = (info.extent, limits.max_extent);
                extent.width <= most.width
                    && extent.height <= most.height
                    && extent.depth <= most.depth
                    && info.mip_levels <= limits.max_mip_levels
                    && info.array_layers <= limits.max_array_layers
            })
        };
        let linear = Some(vk::ImageTiling::LINEAR).filter(|linear| linear.as_raw() == description.tiling);
        info.tiling = linear.into_iter().chain([vk::ImageTiling::OPTIMAL]).find(supports).ok_or_else(|| {
            adapter.lacks(format!(
                "{:?} images of the format {:?} and the size {:?}",
                usage, info.format, description.extent
            ))
        })?;

        let place = |end: &mut u64, plane| {
            let segment = (end.next_multiple_of(PLANE_ALIGNMENT), description.plane_size(plane));
            *end = segment.0 + segment.1;
            Some(segment)
        };
        Ok(Self {
            // SAFETY: the query above found that the device supports this format, usage, tiling and size.
            handle: unsafe { Owned::new(device, device.create_image(&info, None)?) },
            tiling: info.tiling,
            description: description.clone(),
            layout: if general || usage.is_empty() { Layout::GENERAL } else { Layout::SHADER_READ_ONLY_OPTIMAL },
            segments: description.planes.iter().scan(0, place).collect(),
        })
    }

    /// The size of a buffer that holds all the image's texels.
    pub fn packed_size(&self) -> u64 {
        self.segments.last().map_or(0, |(offset, size)| offset + size)
    }

    /// Describes a transition of the whole image from the first layout to the second.
    fn change(&self, layouts: [Layout; 2]) -> (vk::Image, vk::ImageSubresourceRange, [Layout; 2]) {
        let everything = vk::ImageSubresourceRange {
            aspect_mask: vk::ImageAspectFlags::from_bits_truncate(self.description.aspects()),
            level_count: self.description.levels,
            layer_count: self.description.layers,
            ..Default::default()
        };
        (*self.handle, everything, layouts)
    }

    /// The copies of all the image's planes, to or from a buffer in which its texels begin at `start`.
    fn regions(&self, start: u64) -> impl Iterator<Item = vk::BufferImageCopy> {
        self.description
            .planes
            .iter()
            .zip(&self.segments)
            .map(move |(plane, (offset, _))| plane_copy(&self.description, plane, start + offset))
    }

    pub fn view(
        &self,
        context: &Context,
        kind: DescriptorKind,
        view: &model::ImageView,
    ) -> Result<Owned<vk::ImageView>> {
        let [r, g, b, a] = view.swizzle.map(vk::ComponentSwizzle::from_raw);
        let mut usage = vk::ImageViewUsageCreateInfo::builder().usage(usage_of(kind));
        let info = vk::ImageViewCreateInfo::builder()
            .image(*self.handle)
            .view_type(vk::ImageViewType::from_raw(view.view_type))
            .format(vk::Format::from_raw(view.format))
            .components(vk::ComponentMapping { r, g, b, a })
            .subresource_range(vk::ImageSubresourceRange {
                aspect_mask: vk::ImageAspectFlags::from_bits_truncate(view.aspect),
                base_mip_level: view.base_level,
                level_count: view.levels,
                base_array_layer: view.base_layer,
                layer_count: view.layers,
            })
            .push_next(&mut usage);
        // SAFETY: the image has its memory and was created with this usage, and `Dispatch::check` found that the view's
        // type, levels and layers fit it.
        unsafe { Ok(Owned::new(context.device(), context.device().create_image_view(&info, None)?)) }
    }
}

pub(crate) fn create_sampler(context: &Context, sampler: &model::Sampler) -> Result<Owned<vk::Sampler>> {
    let [u, v, w] = sampler.address_modes.map(vk::SamplerAddressMode::from_raw);
    let most_anisotropy = context.adapter().properties.limits.max_sampler_anisotropy;
    let mut info = vk::SamplerCreateInfo::builder()
        .mag_filter(vk::Filter::from_raw(sampler.mag_filter))
        .min_filter(vk::Filter::from_raw(sampler.min_filter))
        .mipmap_mode(vk::SamplerMipmapMode::from_raw(sampler.mipmap_mode))
        .address_mode_u(u)
        .address_mode_v(v)
        .address_mode_w(w)
        .mip_lod_bias(f32::from_bits(sampler.lod_bias_bits))
        .anisotropy_enable(sampler.max_anisotropy_bits.is_some())
        .max_anisotropy(sampler.max_anisotropy_bits.map_or(1.0, f32::from_bits).min(most_anisotropy))
        .compare_enable(sampler.compare_op.is_some())
        .compare_op(vk::CompareOp::from_raw(sampler.compare_op.unwrap_or(0)))
        .min_lod(f32::from_bits(sampler.min_lod_bits))
        .max_lod(f32::from_bits(sampler.max_lod_bits))
        .border_color(vk::BorderColor::from_raw(sampler.border_color))
        .unnormalized_coordinates(sampler.unnormalized_coordinates);
    let mut reduction = vk::SamplerReductionModeCreateInfo::builder()
        .reduction_mode(vk::SamplerReductionMode::from_raw(sampler.reduction_mode));
    if sampler.reduction_mode != 0 {
        info = info.push_next(&mut reduction);
    }
    let mut border = sampler.custom_border.map(|(uint32, format)| vk::SamplerCustomBorderColorCreateInfoEXT {
        custom_border_color: vk::ClearColorValue { uint32 },
        format: vk::Format::from_raw(format),
        ..Default::default()
    });
    if let Some(border) = &mut border {
        info = info.push_next(border);
    }
    // SAFETY: `Dispatch::check` accepts only enums that Vulkan defines, `Requirements::of` enabled the features that
    // the sampler uses, and the chained structures outlive the call.
    unsafe { Ok(Owned::new(context.device(), context.device().create_sampler(&info, None)?)) }
}
