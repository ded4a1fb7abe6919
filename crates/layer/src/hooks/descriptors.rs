//! Descriptor sets, their layouts, and every way to write them.

use std::ffi::c_void;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use shaderprof_capture::DescriptorKind;
use shaderprof_gpu::chain;
use vulkanalia::prelude::v1_0::*;

use super::destruction::destroy;
use super::hook::Allocator;
use super::lookup::{after, before};
use crate::arrays::slice;
use crate::device::Device;
use crate::recording::ProfiledDevice;
use crate::tracking::{BufferSlice, LayoutBinding, PipelineLayout, Set, SetLayout, Slot, Template, Update, Written};

hooks! {
    #[Always vkCreateDescriptorSetLayout PFN_vkCreateDescriptorSetLayout]
    fn create_set_layout(
        handle: vk::Device,
        info: *const vk::DescriptorSetLayoutCreateInfo,
        allocator: Allocator,
        layout: *mut vk::DescriptorSetLayout,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_descriptor_set_layout)(handle, info, allocator, layout),
            |device| {
                device.objects.allocators.note_object(allocator.as_ref());
                device.objects.set_layouts.insert(*layout, Arc::new(set_layout(device, &*info)));
            },
        )
    }

    #[Always vkDestroyDescriptorSetLayout PFN_vkDestroyDescriptorSetLayout]
    fn destroy_set_layout(handle: vk::Device, layout: vk::DescriptorSetLayout, allocator: Allocator) {
        let arguments = (handle, layout, allocator);
        destroy(arguments, |objects| objects.set_layouts.remove(layout), |next| next.destroy_descriptor_set_layout);
    }

    #[Always vkCreatePipelineLayout PFN_vkCreatePipelineLayout]
    fn create_pipeline_layout(
        handle: vk::Device,
        info: *const vk::PipelineLayoutCreateInfo,
        allocator: Allocator,
        layout: *mut vk::PipelineLayout,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_pipeline_layout)(handle, info, allocator, layout),
            |device| {
                let sets = slice((*info).set_layouts, (*info).set_layout_count);
                let ranges = slice((*info).push_constant_ranges, (*info).push_constant_range_count);
                device.objects.allocators.note_object(allocator.as_ref());
                device.objects.pipeline_layouts.insert(*layout, Arc::new(pipeline_layout(device, sets, ranges)));
            },
        )
    }

    #[Always vkDestroyPipelineLayout PFN_vkDestroyPipelineLayout]
    fn destroy_pipeline_layout(handle: vk::Device, layout: vk::PipelineLayout, allocator: Allocator) {
        let arguments = (handle, layout, allocator);
        destroy(arguments, |objects| objects.pipeline_layouts.remove(layout), |next| next.destroy_pipeline_layout);
    }

    #[Always vkCreateDescriptorPool PFN_vkCreateDescriptorPool]
    fn create_pool(
        handle: vk::Device,
        info: *const vk::DescriptorPoolCreateInfo,
        allocator: Allocator,
        pool: *mut vk::DescriptorPool,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_descriptor_pool)(handle, info, allocator, pool),
            |device| {
                device.objects.descriptor_pools.insert(*pool, FxHashSet::default());
            },
        )
    }

    #[Always vkResetDescriptorPool PFN_vkResetDescriptorPool]
    fn reset_pool(handle: vk::Device, pool: vk::DescriptorPool, flags: vk::DescriptorPoolResetFlags) -> vk::Result {
        before(
            handle,
            |device| device.objects.descriptor_pools.edit(pool, |sets| forget_sets(device, sets.drain())),
            |next| (next.reset_descriptor_pool)(handle, pool, flags),
        )
    }

    #[Always vkDestroyDescriptorPool PFN_vkDestroyDescriptorPool]
    fn destroy_pool(handle: vk::Device, pool: vk::DescriptorPool, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.descriptor_pools.remove(pool).map(|sets| forget_sets(device, sets)),
            |next| (next.destroy_descriptor_pool)(handle, pool, allocator),
        );
    }

    #[Always vkAllocateDescriptorSets PFN_vkAllocateDescriptorSets]
    fn allocate_sets(
        handle: vk::Device,
        info: *const vk::DescriptorSetAllocateInfo,
        sets: *mut vk::DescriptorSet,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.allocate_descriptor_sets)(handle, info, sets),
            |device| {
                let (objects, info) = (&device.objects, &*info);
                let variable = chain::find::<vk::DescriptorSetVariableDescriptorCountAllocateInfo>(info.next);
                let counts = variable
                    .map_or(&[][..], |variable| slice(variable.descriptor_counts, variable.descriptor_set_count));
                let layouts = slice(info.set_layouts, info.descriptor_set_count);
                for (index, (&set, &layout)) in slice(sets, layouts.len()).iter().zip(layouts).enumerate() {
                    if let Some(layout) = objects.set_layouts.get(layout).filter(|layout| layout.is_followed())
                        && objects.descriptor_pools.edit(info.descriptor_pool, |sets| sets.insert(set)) == Some(true)
                    {
                        objects.sets.insert(set, Arc::new(Set::new(layout, counts.get(index).copied().unwrap_or(0))));
                    }
                }
            },
        )
    }

    #[Always vkFreeDescriptorSets PFN_vkFreeDescriptorSets]
    fn free_sets(
        handle: vk::Device,
        pool: vk::DescriptorPool,
        count: u32,
        sets: *const vk::DescriptorSet,
    ) -> vk::Result {
        let freed = slice(sets, count).iter().copied();
        before(
            handle,
            |device| {
                device
                    .objects
                    .descriptor_pools
                    .edit(pool, |all| forget_sets(device, freed.filter(|set| all.remove(set))))
            },
            |next| (next.free_descriptor_sets)(handle, pool, count, sets),
        )
    }

    #[Always vkUpdateDescriptorSets PFN_vkUpdateDescriptorSets]
    fn update_sets(
        handle: vk::Device,
        write_count: u32,
        writes: *const vk::WriteDescriptorSet,
        copy_count: u32,
        copies: *const vk::CopyDescriptorSet,
    ) {
        let track = |device: &Arc<ProfiledDevice>| {
            for write in slice(writes, write_count) {
                device.objects.sets.edit(write.dst_set, |set| apply_write(device, Arc::make_mut(set), write));
            }
            for copy in slice(copies, copy_count) {
                apply_copy(device, copy);
            }
        };
        before(handle, track, |next| (next.update_descriptor_sets)(handle, write_count, writes, copy_count, copies));
    }

    #[Always vkCreateDescriptorUpdateTemplate PFN_vkCreateDescriptorUpdateTemplate]
    fn create_template(
        handle: vk::Device,
        info: *const vk::DescriptorUpdateTemplateCreateInfo,
        allocator: Allocator,
        template: *mut vk::DescriptorUpdateTemplate,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_descriptor_update_template)(handle, info, allocator, template),
            |device| {
                let entries = slice((*info).descriptor_update_entries, (*info).descriptor_update_entry_count).to_vec();
                device
                    .objects
                    .templates
                    .insert(*template, Arc::new(Template { bind_point: (*info).pipeline_bind_point, entries }));
            },
        )
    }

    #[Always vkDestroyDescriptorUpdateTemplate PFN_vkDestroyDescriptorUpdateTemplate]
    fn destroy_template(handle: vk::Device, template: vk::DescriptorUpdateTemplate, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.templates.remove(template),
            |next| {
                (next.destroy_descriptor_update_template)(handle, template, allocator);
            },
        );
    }

    #[Always vkUpdateDescriptorSetWithTemplate PFN_vkUpdateDescriptorSetWithTemplate]
    fn update_with_template(
        handle: vk::Device,
        set: vk::DescriptorSet,
        template: vk::DescriptorUpdateTemplate,
        data: *const c_void,
    ) {
        let track = |device: &Arc<ProfiledDevice>| {
            let template = device.objects.templates.get(template)?;
            device.objects.sets.edit(set, |set| apply_template(device, Arc::make_mut(set), &template, data))
        };
        before(handle, track, |next| (next.update_descriptor_set_with_template)(handle, set, template, data));
    }
}

fn forget_sets(device: &Device, sets: impl IntoIterator<Item = vk::DescriptorSet>) {
    for set in sets {
        device.objects.sets.remove(set);
    }
}

fn kind_of(raw: vk::DescriptorType) -> Option<DescriptorKind> {
    DescriptorKind::from_raw(raw.as_raw())
}

unsafe fn set_layout(device: &Device, info: &vk::DescriptorSetLayoutCreateInfo) -> SetLayout {
    // SAFETY: the hooks' contract holds. The samplers' pointer is ignored, and may be anything, for other types.
    unsafe {
        let flags = chain::find::<vk::DescriptorSetLayoutBindingFlagsCreateInfo>(info.next);
        let flags = flags.map_or(&[][..], |flags| slice(flags.binding_flags, flags.binding_count));
        let describe = |(index, binding): (usize, &vk::DescriptorSetLayoutBinding)| {
            let has_samplers = kind_of(binding.descriptor_type).is_some_and(DescriptorKind::has_sampler);
            let samplers = slice(binding.immutable_samplers, if has_samplers { binding.descriptor_count } else { 0 });
            LayoutBinding {
                number: binding.binding,
                kind: binding.descriptor_type,
                count: binding.descriptor_count,
                stages: binding.stage_flags,
                flags: flags.get(index).copied().unwrap_or_default(),
                immutable_samplers: samplers.iter().map(|&sampler| device.objects.samplers.get(sampler)).collect(),
            }
        };
        let bindings = slice(info.bindings, info.binding_count).iter().enumerate().map(describe).collect();
        let mut layout = SetLayout::new(bindings, device.session.captures());
        layout.in_descriptor_buffer = info.flags.contains(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT);
        layout
    }
}

pub fn pipeline_layout(
    device: &Device,
    sets: &[vk::DescriptorSetLayout],
    ranges: &[vk::PushConstantRange],
) -> PipelineLayout {
    PipelineLayout {
        sets: sets.iter().map(|&layout| device.objects.set_layouts.get(layout)).collect(),
        set_handles: sets.to_vec(),
        push_constants: ranges.to_vec(),
    }
}

/// Reads one descriptor's info structure, which a template need not align.
unsafe fn read(device: &Device, raw: vk::DescriptorType, binding: &LayoutBinding, info: *const c_void) -> Written {
    let objects = &device.objects;
    let mut slot = Slot { kind: raw, ..Slot::default() };
    // SAFETY: the hooks' contract holds, and the type says what `info` points to.
    unsafe {
        match kind_of(raw) {
            None => {}
            Some(DescriptorKind::InlineUniformBlock) => return Written::Byte(*info.cast()),
            Some(kind) if kind.is_texel_buffer() => {
                slot.buffer = objects.buffer_views.get(info.cast::<vk::BufferView>().read_unaligned())
            }
            Some(kind) if kind.has_buffer() => {
                let info = info.cast::<vk::DescriptorBufferInfo>().read_unaligned();
                slot.buffer = objects
                    .buffers
                    .get(info.buffer)
                    .map(|buffer| BufferSlice::new(buffer, info.offset, info.range, None));
            }
            Some(kind) => {
                let info = info.cast::<vk::DescriptorImageInfo>().read_unaligned();
                if kind.has_sampler() && binding.immutable_samplers.is_empty() {
                    slot.sampler = objects.samplers.get(info.sampler);
                }
                if kind.has_image() {
                    slot.image = objects.image_views.get(info.image_view).map(|view| (view, info.image_layout));
                }
            }
        }
    }
    Written::Slot(slot)
}

pub unsafe fn apply_write(device: &Device, set: &mut Set, write: &vk::WriteDescriptorSet) {
    let (first, stride): (*const c_void, usize) = match kind_of(write.descriptor_type) {
        None => (std::ptr::null(), 0),
        Some(DescriptorKind::InlineUniformBlock) => {
            // SAFETY: the hooks' contract holds.
            let Some(block) = (unsafe { chain::find::<vk::WriteDescriptorSetInlineUniformBlock>(write.next) }) else {
                return;
            };
            (block.data, 1)
        }
        Some(kind) if kind.is_texel_buffer() => (write.texel_buffer_view.cast(), size_of::<vk::BufferView>()),
        Some(kind) if kind.has_buffer() => (write.buffer_info.cast(), size_of::<vk::DescriptorBufferInfo>()),
        Some(_) => (write.image_info.cast(), size_of::<vk::DescriptorImageInfo>()),
    };
    let update = Update { binding: write.dst_binding, element: write.dst_array_element, count: write.descriptor_count };
    // SAFETY: the hooks' contract holds.
    set.write(update, |index, binding| unsafe {
        read(device, write.descriptor_type, binding, first.wrapping_byte_add(index * stride))
    });
}

pub unsafe fn apply_template(device: &Device, set: &mut Set, template: &Template, data: *const c_void) {
    for entry in &template.entries {
        let stride = if entry.descriptor_type == vk::DescriptorType::INLINE_UNIFORM_BLOCK { 1 } else { entry.stride };
        let update =
            Update { binding: entry.dst_binding, element: entry.dst_array_element, count: entry.descriptor_count };
        let info = |index: usize| data.wrapping_byte_add(entry.offset).wrapping_byte_add(index.wrapping_mul(stride));
        // SAFETY: the hooks' contract holds.
        set.write(update, |index, binding| unsafe { read(device, entry.descriptor_type, binding, info(index)) });
    }
}

fn apply_copy(device: &Device, copy: &vk::CopyDescriptorSet) {
    let (sets, count) = (&device.objects.sets, copy.descriptor_count);
    let from = Update { binding: copy.src_binding, element: copy.src_array_element, count };
    let to = Update { binding: copy.dst_binding, element: copy.dst_array_element, count };
    let mut values = sets.with(copy.src_set, |set| set.read(from)).unwrap_or_default();
    let take = |index: usize, _: &LayoutBinding| {
        values.get_mut(index).map_or(Written::Unknown, |value| std::mem::replace(value, Written::Unknown))
    };
    sets.edit(copy.dst_set, |set| Arc::make_mut(set).write(to, take));
}
