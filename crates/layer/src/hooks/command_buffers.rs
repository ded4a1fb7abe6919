//! Command pools, and the life of command buffers. A reset needs no hook: the next begin starts afresh.

use shaderprof_gpu::chain;
use vulkanalia::prelude::v1_0::*;

use super::lookup::{self, after, around, before, changing, noting};
use super::targets;
use crate::arrays::slice;
use crate::device::Device;
use crate::recording::{Begin, CommandBuffer, Recorder};
use crate::tracking::{ColorFormats, CommandPool};

hooks! {
    #[Always vkCreateCommandPool PFN_vkCreateCommandPool]
    fn create_command_pool(
        handle: vk::Device,
        info: *const vk::CommandPoolCreateInfo,
        allocator: *const vk::AllocationCallbacks,
        pool: *mut vk::CommandPool,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_command_pool)(handle, info, allocator, pool),
            |device| {
                let protected = (*info).flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
                let tracked =
                    CommandPool { family: (*info).queue_family_index, protected, buffers: Default::default() };
                device.objects.command_pools.insert(*pool, tracked);
            },
        )
    }

    #[Always vkDestroyCommandPool PFN_vkDestroyCommandPool]
    fn destroy_command_pool(handle: vk::Device, pool: vk::CommandPool, allocator: *const vk::AllocationCallbacks) {
        before(
            handle,
            |device| device.objects.command_pools.remove(pool).map(|pool| lookup::remove_command_buffers(pool.buffers)),
            |next| (next.destroy_command_pool)(handle, pool, allocator),
        );
    }

    #[Always vkAllocateCommandBuffers PFN_vkAllocateCommandBuffers]
    fn allocate_command_buffers(
        handle: vk::Device,
        info: *const vk::CommandBufferAllocateInfo,
        buffers: *mut vk::CommandBuffer,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.allocate_command_buffers)(handle, info, buffers),
            |device| {
                let is_secondary = (*info).level == vk::CommandBufferLevel::SECONDARY;
                device.objects.command_pools.edit((*info).command_pool, |pool| {
                    for &buffer in slice(buffers, (*info).command_buffer_count) {
                        pool.buffers.insert(buffer);
                        lookup::add_command_buffer(buffer, CommandBuffer::new(device.clone(), buffer, pool, is_secondary));
                    }
                });
            },
        )
    }

    #[Always vkFreeCommandBuffers PFN_vkFreeCommandBuffers]
    fn free_command_buffers(handle: vk::Device, pool: vk::CommandPool, count: u32, buffers: *const vk::CommandBuffer) {
        let forget = |pool: &mut CommandPool| {
            lookup::remove_command_buffers(
                slice(buffers, count).iter().copied().filter(|buffer| pool.buffers.remove(buffer)),
            );
        };
        before(
            handle,
            |device| device.objects.command_pools.edit(pool, forget),
            |next| {
                (next.free_command_buffers)(handle, pool, count, buffers);
            },
        );
    }

    #[Always vkBeginCommandBuffer PFN_vkBeginCommandBuffer]
    fn begin_command_buffer(buffer: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo) -> vk::Result {
        changing(buffer, |ours| begin(ours, &*info), |next| (next.begin_command_buffer)(buffer, info))
    }

    #[Always vkEndCommandBuffer PFN_vkEndCommandBuffer]
    fn end_command_buffer(buffer: vk::CommandBuffer) -> vk::Result {
        changing(buffer, CommandBuffer::end, |next| (next.end_command_buffer)(buffer))
    }

    #[Always vkCmdSetDeviceMask PFN_vkCmdSetDeviceMask]
    fn cmd_set_device_mask(buffer: vk::CommandBuffer, mask: u32) {
        noting(buffer, Recorder::set_device_mask, |next| (next.cmd_set_device_mask)(buffer, mask));
    }

    #[Always vkCmdExecuteCommands PFN_vkCmdExecuteCommands]
    fn cmd_execute_commands(buffer: vk::CommandBuffer, count: u32, secondaries: *const vk::CommandBuffer) {
        // They are executed one at a time, so that we can record between them.
        for secondary in slice(secondaries, count) {
            around(
                buffer,
                |recorder| lookup::recording(*secondary).inspect(|recording| recorder.start_secondary(recording)),
                |below| (below.next().cmd_execute_commands)(buffer, 1, secondary),
                |recorder, recording| {
                    if let Some(recording) = recording {
                        recorder.finish_secondary(recording);
                    }
                },
            );
        }
    }
}

unsafe fn begin(buffer: &mut CommandBuffer, info: &vk::CommandBufferBeginInfo) {
    let continues = info.flags.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
    // SAFETY: the hooks' contract holds.
    unsafe {
        // A primary buffer's inheritance pointer is ignored, and may be anything.
        let inherited = if buffer.is_secondary { info.inheritance_info.as_ref() } else { None };
        let continues_pass = inherited.filter(|_| continues).map(|inherited| {
            let passes = &buffer.device.objects.render_passes;
            let of_pass = passes.with(inherited.render_pass, |pass| pass.subpass(inherited.subpass).view_mask);
            let dynamic = || chain::find::<vk::CommandBufferInheritanceRenderingInfo>(inherited.next);
            of_pass.or_else(|| dynamic().map(|info| info.view_mask)).unwrap_or(0)
        });
        let color_formats =
            inherited.filter(|_| continues).and_then(|inherited| inherited_formats(&buffer.device, inherited));
        buffer.begin(&Begin {
            color_formats,
            is_simultaneous: info.flags.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE),
            continues_pass,
            inherits_occlusion: inherited.is_some_and(|inherited| inherited.occlusion_query_enable != vk::FALSE),
            inherits_statistics: inherited.is_some_and(|inherited| !inherited.pipeline_statistics.is_empty()),
        });
    }
}

/// The formats of the one subpass that a secondary buffer continues.
unsafe fn inherited_formats(device: &Device, inherited: &vk::CommandBufferInheritanceInfo) -> ColorFormats {
    device.session.swapped()?;
    let formats = match device.objects.render_passes.get(inherited.render_pass) {
        Some(pass) => pass.color_formats.as_ref()?.get(inherited.subpass as usize)?.clone(),
        // SAFETY: the hooks' contract holds.
        None => unsafe {
            let dynamic = chain::find::<vk::CommandBufferInheritanceRenderingInfo>(inherited.next)?;
            slice(dynamic.color_attachment_formats, dynamic.color_attachment_count).to_vec()
        },
    };
    targets::color_formats(device, [formats.into_iter().map(Some)])
}
