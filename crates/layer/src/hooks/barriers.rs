//! Barriers. Their time must not be charged to the next dispatch, and a capture needs the layouts that they set.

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
                noting(buffer, |recorder| note(recorder, $layouts), call);
            }
        )*}
    };
}

#[inline]
fn note(recorder: &mut Recorder, layouts: impl Iterator<Item = (vk::Image, vk::ImageLayout)>) {
    recorder.interrupt();
    if recorder.device.session.captures() {
        layouts.for_each(|(image, layout)| recorder.change_layout(image, layout));
    }
}

fn layouts(barriers: &[vk::ImageMemoryBarrier]) -> impl Iterator<Item = (vk::Image, vk::ImageLayout)> {
    barriers.iter().map(|barrier| (barrier.image, barrier.new_layout))
}

unsafe fn layouts2(info: &vk::DependencyInfo) -> impl Iterator<Item = (vk::Image, vk::ImageLayout)> {
    // SAFETY: the hooks' contract holds.
    let barriers = unsafe { slice(info.image_memory_barriers, info.image_memory_barrier_count) };
    // Equal layouts leave it as it is, and need not be the image's.
    barriers
        .iter()
        .filter(|barrier| barrier.old_layout != barrier.new_layout)
        .map(|barrier| (barrier.image, barrier.new_layout))
}

barriers! {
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
}
