//! Copies, clears and acceleration-structure builds: work without shaders, timed under the command's name.

use shaderprof_trace::WorkKind;
use vulkanalia::prelude::v1_0::*;

use super::lookup::around;
use crate::timing::Recorder;

macro_rules! timed {
    ($($kind:ident $command:ident $pfn:ident $name:ident($($argument:ident: $type:ty),*))*) => {
        hooks! {$(
            #[Always $command $pfn]
            fn $name(buffer: vk::CommandBuffer, $($argument: $type),*) {
                around(buffer, Recorder::start_work, |next| (next.$name)(buffer, $($argument),*), |recorder, ()| {
                    recorder.finish_command(WorkKind::$kind, stringify!($command));
                });
            }
        )*}
    };
}

timed! {
    Copy vkCmdCopyBuffer PFN_vkCmdCopyBuffer
        cmd_copy_buffer(a: vk::Buffer, b: vk::Buffer, c: u32, d: *const vk::BufferCopy)
    Copy vkCmdCopyBuffer2 PFN_vkCmdCopyBuffer2 cmd_copy_buffer2(a: *const vk::CopyBufferInfo2)
    Copy vkCmdCopyImage PFN_vkCmdCopyImage
        cmd_copy_image(a: vk::Image, b: vk::ImageLayout, c: vk::Image, d: vk::ImageLayout, e: u32,
            f: *const vk::ImageCopy)
    Copy vkCmdCopyImage2 PFN_vkCmdCopyImage2 cmd_copy_image2(a: *const vk::CopyImageInfo2)
    Copy vkCmdCopyBufferToImage PFN_vkCmdCopyBufferToImage
        cmd_copy_buffer_to_image(a: vk::Buffer, b: vk::Image, c: vk::ImageLayout, d: u32, e: *const vk::BufferImageCopy)
    Copy vkCmdCopyBufferToImage2 PFN_vkCmdCopyBufferToImage2
        cmd_copy_buffer_to_image2(a: *const vk::CopyBufferToImageInfo2)
    Copy vkCmdCopyImageToBuffer PFN_vkCmdCopyImageToBuffer
        cmd_copy_image_to_buffer(a: vk::Image, b: vk::ImageLayout, c: vk::Buffer, d: u32, e: *const vk::BufferImageCopy)
    Copy vkCmdCopyImageToBuffer2 PFN_vkCmdCopyImageToBuffer2
        cmd_copy_image_to_buffer2(a: *const vk::CopyImageToBufferInfo2)
    Copy vkCmdBlitImage PFN_vkCmdBlitImage
        cmd_blit_image(a: vk::Image, b: vk::ImageLayout, c: vk::Image, d: vk::ImageLayout, e: u32,
            f: *const vk::ImageBlit, g: vk::Filter)
    Copy vkCmdBlitImage2 PFN_vkCmdBlitImage2 cmd_blit_image2(a: *const vk::BlitImageInfo2)
    Copy vkCmdResolveImage PFN_vkCmdResolveImage
        cmd_resolve_image(a: vk::Image, b: vk::ImageLayout, c: vk::Image, d: vk::ImageLayout, e: u32,
            f: *const vk::ImageResolve)
    Copy vkCmdResolveImage2 PFN_vkCmdResolveImage2 cmd_resolve_image2(a: *const vk::ResolveImageInfo2)
    Copy vkCmdFillBuffer PFN_vkCmdFillBuffer cmd_fill_buffer(a: vk::Buffer, b: u64, c: u64, d: u32)
    Copy vkCmdUpdateBuffer PFN_vkCmdUpdateBuffer
        cmd_update_buffer(a: vk::Buffer, b: u64, c: u64, d: *const std::ffi::c_void)
    Copy vkCmdClearColorImage PFN_vkCmdClearColorImage
        cmd_clear_color_image(a: vk::Image, b: vk::ImageLayout, c: *const vk::ClearColorValue, d: u32,
            e: *const vk::ImageSubresourceRange)
    Copy vkCmdClearDepthStencilImage PFN_vkCmdClearDepthStencilImage
        cmd_clear_depth_stencil_image(a: vk::Image, b: vk::ImageLayout, c: *const vk::ClearDepthStencilValue, d: u32,
            e: *const vk::ImageSubresourceRange)
    Copy vkCmdCopyAccelerationStructureKHR PFN_vkCmdCopyAccelerationStructureKHR
        cmd_copy_acceleration_structure_khr(a: *const vk::CopyAccelerationStructureInfoKHR)
    Copy vkCmdCopyAccelerationStructureNV PFN_vkCmdCopyAccelerationStructureNV
        cmd_copy_acceleration_structure_nv(a: vk::AccelerationStructureNV, b: vk::AccelerationStructureNV,
            c: vk::CopyAccelerationStructureModeKHR)
    Copy vkCmdCopyAccelerationStructureToMemoryKHR PFN_vkCmdCopyAccelerationStructureToMemoryKHR
        cmd_copy_acceleration_structure_to_memory_khr(a: *const vk::CopyAccelerationStructureToMemoryInfoKHR)
    Copy vkCmdCopyMemoryToAccelerationStructureKHR PFN_vkCmdCopyMemoryToAccelerationStructureKHR
        cmd_copy_memory_to_acceleration_structure_khr(a: *const vk::CopyMemoryToAccelerationStructureInfoKHR)
    Build vkCmdBuildAccelerationStructuresKHR PFN_vkCmdBuildAccelerationStructuresKHR
        cmd_build_acceleration_structures_khr(a: u32, b: *const vk::AccelerationStructureBuildGeometryInfoKHR,
            c: *const *const vk::AccelerationStructureBuildRangeInfoKHR)
    Build vkCmdBuildAccelerationStructuresIndirectKHR PFN_vkCmdBuildAccelerationStructuresIndirectKHR
        cmd_build_acceleration_structures_indirect_khr(a: u32, b: *const vk::AccelerationStructureBuildGeometryInfoKHR,
            c: *const u64, d: *const u32, e: *const *const u32)
    Build vkCmdBuildAccelerationStructureNV PFN_vkCmdBuildAccelerationStructureNV
        cmd_build_acceleration_structure_nv(a: *const vk::AccelerationStructureInfoNV, b: vk::Buffer, c: u64,
            d: vk::Bool32, e: vk::AccelerationStructureNV, f: vk::AccelerationStructureNV, g: vk::Buffer, h: u64)
    Build vkCmdBuildMicromapsEXT PFN_vkCmdBuildMicromapsEXT
        cmd_build_micromaps_ext(a: u32, b: *const vk::MicromapBuildInfoEXT)
}
