//! Commands that are not timed but may take time, which must not be charged to the next dispatch.

use vulkanalia::prelude::v1_0::*;

use super::lookup::noting;
use super::slice;

/// An entry can end with the images and new layouts of its barriers.
macro_rules! interruptions {
    ($($command:ident $pfn:ident $name:ident($($argument:ident: $type:ty),*) $(=> $layouts:expr;)?)*) => {
        hooks! {$(
            #[Always $command $pfn]
            fn $name(buffer: vk::CommandBuffer, $($argument: $type),*) {
                let call = |next: &vk::DeviceCommands| (next.$name)(buffer, $($argument),*);
                noting(buffer, |recorder| recorder.barrier(std::iter::empty()$(.chain($layouts))?), call);
            }
        )*}
    };
}

fn layouts(barriers: &[vk::ImageMemoryBarrier]) -> impl Iterator<Item = (vk::Image, vk::ImageLayout)> {
    barriers.iter().map(|barrier| (barrier.image, barrier.new_layout))
}

unsafe fn layouts2(info: &vk::DependencyInfo) -> impl Iterator<Item = (vk::Image, vk::ImageLayout)> {
    // SAFETY: valid usage.
    let barriers = unsafe { slice(info.image_memory_barriers, info.image_memory_barrier_count) };
    // Equal layouts leave it as it is, and need not be the image's.
    barriers
        .iter()
        .filter(|barrier| barrier.old_layout != barrier.new_layout)
        .map(|barrier| (barrier.image, barrier.new_layout))
}

interruptions! {
    vkCmdPipelineBarrier PFN_vkCmdPipelineBarrier cmd_pipeline_barrier(
        a: vk::PipelineStageFlags, b: vk::PipelineStageFlags, c: vk::DependencyFlags, d: u32,
        e: *const vk::MemoryBarrier, f: u32, g: *const vk::BufferMemoryBarrier, images: u32,
        h: *const vk::ImageMemoryBarrier
    ) => layouts(slice(h, images));
    vkCmdPipelineBarrier2 PFN_vkCmdPipelineBarrier2 cmd_pipeline_barrier2(info: *const vk::DependencyInfo)
        => layouts2(&*info);
    vkCmdWaitEvents PFN_vkCmdWaitEvents cmd_wait_events(
        a: u32, b: *const vk::Event, c: vk::PipelineStageFlags, d: vk::PipelineStageFlags, e: u32,
        f: *const vk::MemoryBarrier, g: u32, h: *const vk::BufferMemoryBarrier, images: u32,
        i: *const vk::ImageMemoryBarrier
    ) => layouts(slice(i, images));
    vkCmdWaitEvents2 PFN_vkCmdWaitEvents2
        cmd_wait_events2(count: u32, a: *const vk::Event, infos: *const vk::DependencyInfo)
        => slice(infos, count).iter().flat_map(|info| layouts2(info));
    vkCmdClearAttachments PFN_vkCmdClearAttachments
        cmd_clear_attachments(a: u32, b: *const vk::ClearAttachment, c: u32, d: *const vk::ClearRect)
    vkCmdSetEvent PFN_vkCmdSetEvent cmd_set_event(a: vk::Event, b: vk::PipelineStageFlags)
    vkCmdSetEvent2 PFN_vkCmdSetEvent2 cmd_set_event2(a: vk::Event, b: *const vk::DependencyInfo)
    vkCmdResetEvent PFN_vkCmdResetEvent cmd_reset_event(a: vk::Event, b: vk::PipelineStageFlags)
    vkCmdResetEvent2 PFN_vkCmdResetEvent2 cmd_reset_event2(a: vk::Event, b: vk::PipelineStageFlags2)
    vkCmdWriteTimestamp PFN_vkCmdWriteTimestamp cmd_write_timestamp(a: vk::PipelineStageFlags, b: vk::QueryPool, c: u32)
    vkCmdWriteTimestamp2 PFN_vkCmdWriteTimestamp2
        cmd_write_timestamp2(a: vk::PipelineStageFlags2, b: vk::QueryPool, c: u32)
    vkCmdBeginQuery PFN_vkCmdBeginQuery cmd_begin_query(a: vk::QueryPool, b: u32, c: vk::QueryControlFlags)
    vkCmdEndQuery PFN_vkCmdEndQuery cmd_end_query(a: vk::QueryPool, b: u32)
    vkCmdBeginQueryIndexedEXT PFN_vkCmdBeginQueryIndexedEXT
        cmd_begin_query_indexed_ext(a: vk::QueryPool, b: u32, c: vk::QueryControlFlags, d: u32)
    vkCmdEndQueryIndexedEXT PFN_vkCmdEndQueryIndexedEXT cmd_end_query_indexed_ext(a: vk::QueryPool, b: u32, c: u32)
    vkCmdResetQueryPool PFN_vkCmdResetQueryPool cmd_reset_query_pool(a: vk::QueryPool, b: u32, c: u32)
    vkCmdCopyQueryPoolResults PFN_vkCmdCopyQueryPoolResults
        cmd_copy_query_pool_results(a: vk::QueryPool, b: u32, c: u32, d: vk::Buffer, e: u64, f: u64,
            g: vk::QueryResultFlags)
    vkCmdWriteAccelerationStructuresPropertiesKHR PFN_vkCmdWriteAccelerationStructuresPropertiesKHR
        cmd_write_acceleration_structures_properties_khr(a: u32, b: *const vk::AccelerationStructureKHR,
            c: vk::QueryType, d: vk::QueryPool, e: u32)
}
