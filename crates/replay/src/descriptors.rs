//! Creates the descriptor sets and the pipeline layout of a replay.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use shaderprof_capture::{self as model, Binding, BufferRange, Descriptor, DescriptorKind, Dispatch};
use shaderprof_gpu::Owned;
use vulkanalia::prelude::v1_1::*;

use crate::images::create_sampler;
use crate::resources::Resources;
use crate::{Context, Result};

const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

pub(crate) struct Descriptors {
    pub layout: Owned<vk::PipelineLayout>,
    pub sets: Vec<vk::DescriptorSet>,
    _pool: Owned<vk::DescriptorPool>,
    _set_layouts: Vec<Owned<vk::DescriptorSetLayout>>,
    image_views: Vec<Owned<vk::ImageView>>,
    buffer_views: Vec<Owned<vk::BufferView>>,
    samplers: HashMap<model::Sampler, Owned<vk::Sampler>>,
}

fn type_of(binding: &Binding) -> vk::DescriptorType {
    vk::DescriptorType::from_raw(binding.kind as i32)
}

fn is_inline(binding: &&Binding) -> bool {
    binding.kind == DescriptorKind::InlineUniformBlock
}

fn set_layout(context: &Context, bindings: Vec<&Binding>, after_bind: bool) -> Result<Owned<vk::DescriptorSetLayout>> {
    let describe = |binding: &&Binding| vk::DescriptorSetLayoutBinding {
        binding: binding.binding,
        descriptor_type: type_of(binding),
        descriptor_count: binding.count,
        stage_flags: COMPUTE,
        ..Default::default()
    };
    let flags_of = |binding: &&Binding| {
        let is_unwritten = binding.descriptors.is_empty() && !is_inline(binding);
        if is_unwritten { vk::DescriptorBindingFlags::PARTIALLY_BOUND } else { vk::DescriptorBindingFlags::empty() }
    };
    let (described, flags): (Vec<_>, Vec<_>) =
        bindings.iter().map(|binding| (describe(binding), flags_of(binding))).unzip();
    let mut with_flags = vk::DescriptorSetLayoutBindingFlagsCreateInfo::builder().binding_flags(&flags);
    let mut info = vk::DescriptorSetLayoutCreateInfo::builder().bindings(&described);
    if flags.iter().any(|flags| !flags.is_empty()) {
        info = info.push_next(&mut with_flags);
    }
    if after_bind {
        info = info.flags(vk::DescriptorSetLayoutCreateFlags::UPDATE_AFTER_BIND_POOL);
    }
    // SAFETY: `Requirements::of` checked the descriptor counts against the device's limits, and the context has the
    // features that these flags need. `info` points only to locals that outlive the call.
    unsafe { Ok(Owned::new(context.device(), context.device().create_descriptor_set_layout(&info, None)?)) }
}

impl Descriptors {
    /// With `after_bind`, the sets are created as update-after-bind, because devices have higher limits for those.
    pub fn new(
        context: &Context,
        dispatch: &Dispatch,
        resources: &Resources,
        push_constant_bytes: u32,
        after_bind: bool,
    ) -> Result<Self> {
        let device = context.device();
        let count = dispatch.bindings.last().map_or(0, |binding| binding.set + 1);
        let of_set = |set| {
            set_layout(context, dispatch.bindings.iter().filter(|binding| binding.set == set).collect(), after_bind)
        };
        let set_layouts: Vec<_> = (0..count).map(of_set).collect::<Result<_>>()?;
        let handles: Vec<_> = set_layouts.iter().map(|layout| **layout).collect();
        let range = Vec::from_iter((push_constant_bytes > 0).then_some(vk::PushConstantRange {
            stage_flags: COMPUTE,
            offset: 0,
            size: push_constant_bytes,
        }));
        let layout = vk::PipelineLayoutCreateInfo::builder().set_layouts(&handles).push_constant_ranges(&range);

        let size =
            |binding: &Binding| vk::DescriptorPoolSize { type_: type_of(binding), descriptor_count: binding.count };
        // Older drivers and validation layers refuse a pool without any descriptor.
        let spare = vk::DescriptorPoolSize { type_: vk::DescriptorType::STORAGE_BUFFER, descriptor_count: 1 };
        let sizes: Vec<_> = dispatch.bindings.iter().map(size).chain([spare]).collect();
        let blocks = dispatch.bindings.iter().filter(is_inline).count() as u32;
        let mut inline =
            vk::DescriptorPoolInlineUniformBlockCreateInfo::builder().max_inline_uniform_block_bindings(blocks);
        let mut pool = vk::DescriptorPoolCreateInfo::builder().max_sets(count.max(1)).pool_sizes(&sizes);
        if blocks > 0 {
            pool = pool.push_next(&mut inline);
        }
        if after_bind {
            pool = pool.flags(vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND);
        }
        // SAFETY: the set layouts are this device's, the pool is sized for exactly those layouts, and each new handle
        // goes to one owner. `Requirements::of` checked the size of the push constants.
        let mut descriptors = unsafe {
            let pool = Owned::new(device, device.create_descriptor_pool(&pool, None)?);
            let allocation = vk::DescriptorSetAllocateInfo::builder().descriptor_pool(*pool).set_layouts(&handles);
            Self {
                layout: Owned::new(device, device.create_pipeline_layout(&layout, None)?),
                sets: if count == 0 { Vec::new() } else { device.allocate_descriptor_sets(&allocation)? },
                _pool: pool,
                _set_layouts: set_layouts,
                image_views: Vec::new(),
                buffer_views: Vec::new(),
                samplers: HashMap::new(),
            }
        };
        for binding in &dispatch.bindings {
            descriptors.write(context, resources, binding)?;
        }
        Ok(descriptors)
    }

    fn write(&mut self, context: &Context, resources: &Resources, binding: &Binding) -> Result<()> {
        let write = vk::WriteDescriptorSet::builder()
            .dst_set(self.sets[binding.set as usize])
            .dst_binding(binding.binding)
            .descriptor_type(type_of(binding));
        let update = |write: vk::WriteDescriptorSet| {
            if write.descriptor_count > 0 {
                // SAFETY: the write has the binding's type and at most its count, what it points to outlives the call,
                // and no command buffer uses the set yet.
                unsafe { context.device().update_descriptor_sets(&[write], &[] as &[vk::CopyDescriptorSet]) }
            }
        };
        if is_inline(&binding) {
            let mut data = binding.inline_data.clone();
            resources.relocation.apply(&mut data);
            let mut block = vk::WriteDescriptorSetInlineUniformBlock::builder().data(&data);
            update(vk::WriteDescriptorSet { descriptor_count: binding.count, ..write.push_next(&mut block).build() });
        } else if binding.kind.is_texel_buffer() {
            let view = |descriptor: &Descriptor| {
                descriptor
                    .buffer
                    .map_or(Ok(vk::BufferView::null()), |range| self.buffer_view(context, resources, binding, range))
            };
            update(write.texel_buffer_view(&elements(binding, view)?).build());
        } else if binding.kind.has_buffer() {
            let info = |descriptor: &Descriptor| {
                let null = vk::DescriptorBufferInfo { range: vk::WHOLE_SIZE, ..Default::default() };
                Ok(descriptor.buffer.map_or(null, |range| buffer_info(resources, range)))
            };
            update(write.buffer_info(&elements(binding, info)?).build());
        } else {
            let info = |descriptor: &Descriptor| self.image_info(context, resources, binding, descriptor);
            update(write.image_info(&elements(binding, info)?).build());
        }
        Ok(())
    }

    fn buffer_view(
        &mut self,
        context: &Context,
        resources: &Resources,
        binding: &Binding,
        range: BufferRange,
    ) -> Result<vk::BufferView> {
        let (adapter, device) = (context.adapter(), context.device());
        let format = vk::Format::from_raw(range.format.unwrap_or(0));
        let needed = match binding.kind {
            DescriptorKind::StorageTexelBuffer => vk::FormatFeatureFlags::STORAGE_TEXEL_BUFFER,
            _ => vk::FormatFeatureFlags::UNIFORM_TEXEL_BUFFER,
        };
        let vk::DescriptorBufferInfo { buffer, offset, range: size } = buffer_info(resources, range);
        // An imported range may end inside a texel.
        let range = size - size % range.format.and_then(model::texel_bytes).unwrap_or(1);
        // SAFETY: the physical device is this instance's, and `Dispatch::check` accepts only formats that Vulkan
        // defines.
        let properties =
            unsafe { adapter.vulkan.instance.get_physical_device_format_properties(adapter.physical, format) };
        if !properties.buffer_features.contains(needed) {
            return Err(adapter.lacks(format!("{needed:?} for the format {format:?}")));
        }
        let info = vk::BufferViewCreateInfo { buffer, format, offset, range, ..Default::default() };
        // SAFETY: the format supports this use, `buffers::lay_out` gave the buffer the usage and the offset the
        // alignment that a texel buffer needs, and the range is whole texels inside the buffer.
        let view = unsafe { Owned::new(device, device.create_buffer_view(&info, None)?) };
        let handle = *view;
        self.buffer_views.push(view);
        Ok(handle)
    }

    fn image_info(
        &mut self,
        context: &Context,
        resources: &Resources,
        binding: &Binding,
        descriptor: &Descriptor,
    ) -> Result<vk::DescriptorImageInfo> {
        let mut info = vk::DescriptorImageInfo::default();
        if let Some(sampler) = descriptor.sampler {
            info.sampler = match self.samplers.entry(sampler) {
                Entry::Occupied(known) => **known.get(),
                Entry::Vacant(new) => **new.insert(create_sampler(context, &sampler)?),
            };
        }
        if let Some(view) = &descriptor.image {
            let image = &resources.images[view.image];
            let view = image.view(context, binding.kind, view)?;
            (info.image_view, info.image_layout) = (*view, image.layout);
            self.image_views.push(view);
        }
        Ok(info)
    }
}

fn buffer_info(resources: &Resources, range: BufferRange) -> vk::DescriptorBufferInfo {
    let (buffer, start) = resources.buffer(range.buffer);
    vk::DescriptorBufferInfo { buffer, offset: start + range.offset, range: range.size }
}

/// Describes every element of a binding. The shader cannot use those that the program left unwritten, so they repeat a
/// written one, and the device need not support partly bound arrays.
fn elements<T: Copy>(binding: &Binding, mut describe: impl FnMut(&Descriptor) -> Result<T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for descriptor in &binding.descriptors {
        values.resize(descriptor.element as usize + 1, describe(descriptor)?);
    }
    if let Some(&last) = values.last() {
        values.resize(binding.count as usize, last);
    }
    Ok(values)
}
