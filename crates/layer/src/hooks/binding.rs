//! Commands that bind shaders, descriptors and constants. Only compute's descriptors are followed.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use vulkanalia::prelude::v1_0::*;

use super::descriptors::{apply_template, apply_write};
use super::lookup::{noting, peek};
use crate::arrays::slice;
use crate::device::Device;
use crate::recording::Recorder;
use crate::tracking::Set;

const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

fn has_compute(stages: vk::ShaderStageFlags) -> bool {
    stages.contains(vk::ShaderStageFlags::COMPUTE)
}

hooks! {
    #[Always vkCmdBindPipeline PFN_vkCmdBindPipeline]
    fn cmd_bind_pipeline(buffer: vk::CommandBuffer, point: vk::PipelineBindPoint, pipeline: vk::Pipeline) {
        if let Some(recorder) = peek(buffer)
            && let Some(bound) = recorder.repeated_pipeline(point, pipeline)
        {
            return (recorder.gpu().commands.cmd_bind_pipeline)(buffer, point, bound);
        }
        bind_pipeline(buffer, point, pipeline);
    }

    #[Always vkCmdBindShadersEXT PFN_vkCmdBindShadersEXT]
    fn cmd_bind_shaders(
        buffer: vk::CommandBuffer,
        count: u32,
        stages: *const vk::ShaderStageFlags,
        shaders: *const vk::ShaderEXT,
    ) {
        let (own, with_twins) = (slice(shaders, count), RefCell::new(Cow::Borrowed(slice(shaders, count))));
        let note = |recorder: &mut Recorder| {
            for (index, &stage) in slice(stages, count).iter().enumerate() {
                let shader = own.get(index).copied().unwrap_or_default();
                let bound = recorder.bind_shader(stage, shader);
                if bound != shader {
                    with_twins.borrow_mut().to_mut()[index] = bound;
                }
            }
        };
        noting(buffer, note, |next| {
            let with_twins = with_twins.borrow();
            (next.cmd_bind_shaders_ext)(buffer, count, stages, if own.is_empty() { shaders } else { with_twins.as_ptr() })
        });
    }

    #[Always vkCmdBindDescriptorSets PFN_vkCmdBindDescriptorSets]
    fn cmd_bind_descriptor_sets(
        buffer: vk::CommandBuffer,
        point: vk::PipelineBindPoint,
        layout: vk::PipelineLayout,
        first: u32,
        count: u32,
        sets: *const vk::DescriptorSet,
        offset_count: u32,
        offsets: *const u32,
    ) {
        let is_repeat = |recorder: &Recorder| count == 1 && offset_count == 0 && recorder.repeats_set(first, *sets);
        let bind = match peek(buffer) {
            Some(recorder) if point != COMPUTE || is_repeat(recorder) => recorder.gpu().commands.cmd_bind_descriptor_sets,
            _ => bind_sets,
        };
        bind(buffer, point, layout, first, count, sets, offset_count, offsets);
    }

    #[Always vkCmdBindDescriptorSets2 PFN_vkCmdBindDescriptorSets2]
    fn cmd_bind_descriptor_sets2(buffer: vk::CommandBuffer, info: *const vk::BindDescriptorSetsInfo) {
        let note = |recorder: &mut Recorder| {
            if let Some(info) = info.as_ref().filter(|info| has_compute(info.stage_flags)) {
                let sets = slice(info.descriptor_sets, info.descriptor_set_count);
                recorder.bind_sets(
                    info.layout,
                    info.first_set,
                    sets,
                    slice(info.dynamic_offsets, info.dynamic_offset_count),
                );
            }
        };
        noting(buffer, note, |next| (next.cmd_bind_descriptor_sets2)(buffer, info));
    }

    #[Always vkCmdPushConstants PFN_vkCmdPushConstants]
    fn cmd_push_constants(
        buffer: vk::CommandBuffer,
        layout: vk::PipelineLayout,
        stages: vk::ShaderStageFlags,
        offset: u32,
        size: u32,
        values: *const c_void,
    ) {
        noting(
            buffer,
            |recorder| push_constants(recorder, stages, offset, slice(values.cast(), size)),
            |next| {
                (next.cmd_push_constants)(buffer, layout, stages, offset, size, values);
            },
        );
    }

    #[Always vkCmdPushConstants2 PFN_vkCmdPushConstants2]
    fn cmd_push_constants2(buffer: vk::CommandBuffer, info: *const vk::PushConstantsInfo) {
        let vk::PushConstantsInfo { stage_flags, offset, size, values, .. } = *info;
        noting(
            buffer,
            |recorder| push_constants(recorder, stage_flags, offset, slice(values.cast(), size)),
            |next| {
                (next.cmd_push_constants2)(buffer, info);
            },
        );
    }

    #[Capturing vkCmdPushDataEXT PFN_vkCmdPushDataEXT]
    fn cmd_push_data(buffer: vk::CommandBuffer, info: *const vk::PushDataInfoEXT) {
        let vk::PushDataInfoEXT { offset, data, .. } = *info;
        noting(
            buffer,
            |recorder| recorder.push_constants(offset, slice(data.address.cast(), data.size)),
            |next| (next.cmd_push_data_ext)(buffer, info),
        );
    }

    #[Always vkCmdPushDescriptorSet PFN_vkCmdPushDescriptorSet]
    fn cmd_push_descriptor_set(
        buffer: vk::CommandBuffer,
        point: vk::PipelineBindPoint,
        layout: vk::PipelineLayout,
        set: u32,
        count: u32,
        writes: *const vk::WriteDescriptorSet,
    ) {
        noting(
            buffer,
            |recorder| push_writes(recorder, point == COMPUTE, layout, set, slice(writes, count)),
            |next| {
                (next.cmd_push_descriptor_set)(buffer, point, layout, set, count, writes);
            },
        );
    }

    #[Always vkCmdPushDescriptorSet2 PFN_vkCmdPushDescriptorSet2]
    fn cmd_push_descriptor_set2(buffer: vk::CommandBuffer, info: *const vk::PushDescriptorSetInfo) {
        let vk::PushDescriptorSetInfo { stage_flags, layout, set, .. } = *info;
        let writes = slice((*info).descriptor_writes, (*info).descriptor_write_count);
        noting(
            buffer,
            |recorder| push_writes(recorder, has_compute(stage_flags), layout, set, writes),
            |next| {
                (next.cmd_push_descriptor_set2)(buffer, info);
            },
        );
    }

    #[Always vkCmdPushDescriptorSetWithTemplate PFN_vkCmdPushDescriptorSetWithTemplate]
    fn cmd_push_with_template(
        buffer: vk::CommandBuffer,
        template: vk::DescriptorUpdateTemplate,
        layout: vk::PipelineLayout,
        set: u32,
        data: *const c_void,
    ) {
        noting(
            buffer,
            |recorder| push_template(recorder, template, layout, set, data),
            |next| {
                (next.cmd_push_descriptor_set_with_template)(buffer, template, layout, set, data);
            },
        );
    }

    #[Always vkCmdPushDescriptorSetWithTemplate2 PFN_vkCmdPushDescriptorSetWithTemplate2]
    fn cmd_push_with_template2(buffer: vk::CommandBuffer, info: *const vk::PushDescriptorSetWithTemplateInfo) {
        let vk::PushDescriptorSetWithTemplateInfo { descriptor_update_template: template, layout, set, data, .. } =
            *info;
        noting(
            buffer,
            |recorder| push_template(recorder, template, layout, set, data),
            |next| {
                (next.cmd_push_descriptor_set_with_template2)(buffer, info);
            },
        );
    }
}

#[inline(never)]
unsafe extern "system" fn bind_pipeline(
    buffer: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    pipeline: vk::Pipeline,
) {
    let bound = Cell::new(pipeline);
    let note = |recorder: &mut Recorder| bound.set(recorder.bind_pipeline(point, pipeline));
    // SAFETY: the hooks' contract holds.
    unsafe { noting(buffer, note, |next| (next.cmd_bind_pipeline)(buffer, point, bound.get())) }
}

#[inline(never)]
unsafe extern "system" fn bind_sets(
    buffer: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    layout: vk::PipelineLayout,
    first: u32,
    count: u32,
    sets: *const vk::DescriptorSet,
    offset_count: u32,
    offsets: *const u32,
) {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let note = |recorder: &mut Recorder| {
            if point == COMPUTE {
                recorder.bind_sets(layout, first, slice(sets, count), slice(offsets, offset_count));
            }
        };
        noting(buffer, note, |next| {
            (next.cmd_bind_descriptor_sets)(buffer, point, layout, first, count, sets, offset_count, offsets)
        });
    }
}

#[inline]
fn push_constants(recorder: &mut Recorder, stages: vk::ShaderStageFlags, offset: u32, bytes: &[u8]) {
    if has_compute(stages) {
        recorder.push_constants(offset, bytes);
    }
}

unsafe fn push_writes(
    recorder: &mut Recorder,
    for_compute: bool,
    layout: vk::PipelineLayout,
    number: u32,
    writes: &[vk::WriteDescriptorSet],
) {
    if for_compute {
        recorder.push_descriptors(layout, number, |device, set| {
            for write in writes {
                // SAFETY: the hooks' contract holds.
                unsafe { apply_write(device, set, write) }
            }
        });
    }
}

unsafe fn push_template(
    recorder: &mut Recorder,
    template: vk::DescriptorUpdateTemplate,
    layout: vk::PipelineLayout,
    number: u32,
    data: *const c_void,
) {
    if let Some(template) =
        recorder.device.objects.templates.get(template).filter(|template| template.bind_point == COMPUTE)
    {
        // SAFETY: the hooks' contract holds.
        let write = |device: &Device, set: &mut Set| unsafe { apply_template(device, set, &template, data) };
        recorder.push_descriptors(layout, number, write);
    }
}
