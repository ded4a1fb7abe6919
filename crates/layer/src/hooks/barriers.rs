//! Barriers. They are counted, their time must not be charged to the next dispatch, and a capture needs the layouts that they set.

use vulkanalia::prelude::v1_0::*;

use super::lookup::noting;
use crate::arrays::slice;
use crate::recording::Recorder;

/// Each entry ends with the images and new layouts of its barriers.
macro_rules! barriers {
    ($($command:ident $pfn:ident $name:ident($($argument:ident: $type:ty),*) => $layouts:expr;)*) => {
        hooks! {$(
            #[Always $command $pfn]
            fn $name(buffer: vk::CommandBuffer, $($argument: $type),*) {
                let call = |next: &vk::DeviceCommands| (next.$name)(buffer, $($argument),*);
                noting(buffer, |recorder| note_barrier(recorder, $layouts), call);
            }
        )*}
    };
}

#[inline]
fn note_barrier(recorder: &mut Recorder, layouts: impl Iterator<Item = (vk::Image, vk::ImageLayout)>) {
    recorder.barrier();
    if recorder.device.session.captures() {
        for (image, layout) in layouts {
            recorder.change_layout(image, layout);
        }
    }
}

fn layouts(barriers: &[vk::ImageMemoryBarrier]) -> impl Iterator<Item = (vk::Image, vk::ImageLayout)> {
    barriers.iter().map(|barrier| (barrier.image, barrier.new_layout))
}

unsafe fn layouts_in_dependency(info: &vk::DependencyInfo) -> impl Iterator<Item = (vk::Image, vk::ImageLayout)> {
    // SAFETY: the hooks' contract holds.
    let barriers = unsafe { slice(info.image_memory_barriers, info.image_memory_barrier_count) };
    // A barrier whose two layouts are equal changes nothing, and they need not be the layout that the image has.
    barriers
        .iter()
        .filter(|barrier| barrier.old_layout != barrier.new_layout)
        .map(|barrier| (barrier.image, barrier.new_layout))
}

barriers! {
    vkCmdPipelineBarrier PFN_vkCmdPipelineBarrier cmd_pipeline_barrier(
        source: vk::PipelineStageFlags, destination: vk::PipelineStageFlags, flags: vk::DependencyFlags,
        memory_count: u32, memory: *const vk::MemoryBarrier,
        buffer_count: u32, buffers: *const vk::BufferMemoryBarrier,
        image_count: u32, images: *const vk::ImageMemoryBarrier
    ) => layouts(slice(images, image_count));
    vkCmdPipelineBarrier2 PFN_vkCmdPipelineBarrier2 cmd_pipeline_barrier2(info: *const vk::DependencyInfo)
        => layouts_in_dependency(&*info);
    vkCmdWaitEvents PFN_vkCmdWaitEvents cmd_wait_events(
        event_count: u32, events: *const vk::Event,
        source: vk::PipelineStageFlags, destination: vk::PipelineStageFlags,
        memory_count: u32, memory: *const vk::MemoryBarrier,
        buffer_count: u32, buffers: *const vk::BufferMemoryBarrier,
        image_count: u32, images: *const vk::ImageMemoryBarrier
    ) => layouts(slice(images, image_count));
    vkCmdWaitEvents2 PFN_vkCmdWaitEvents2
        cmd_wait_events2(count: u32, events: *const vk::Event, infos: *const vk::DependencyInfo)
        => slice(infos, count).iter().flat_map(|info| layouts_in_dependency(info));
}
