//! Every kind of draw. An indirect or multi-draw command counts as one.

use vulkanalia::prelude::v1_0::*;

use super::lookup::around;
use crate::timing::Recorder;

macro_rules! draws {
    ($($command:ident $pfn:ident $name:ident($($argument:ident: $type:ty),*))*) => {
        hooks! {$(
            #[Tracing $command $pfn]
            fn $name(buffer: vk::CommandBuffer, $($argument: $type),*) {
                let call = |next: &vk::DeviceCommands| (next.$name)(buffer, $($argument),*);
                around(buffer, Recorder::start_work, call, |recorder, ()| recorder.finish_draw());
            }
        )*}
    };
}

draws! {
    vkCmdDraw PFN_vkCmdDraw cmd_draw(a: u32, b: u32, c: u32, d: u32)
    vkCmdDrawIndexed PFN_vkCmdDrawIndexed cmd_draw_indexed(a: u32, b: u32, c: u32, d: i32, e: u32)
    vkCmdDrawIndirect PFN_vkCmdDrawIndirect cmd_draw_indirect(a: vk::Buffer, b: u64, c: u32, d: u32)
    vkCmdDrawIndexedIndirect PFN_vkCmdDrawIndexedIndirect
        cmd_draw_indexed_indirect(a: vk::Buffer, b: u64, c: u32, d: u32)
    vkCmdDrawIndirectCount PFN_vkCmdDrawIndirectCount
        cmd_draw_indirect_count(a: vk::Buffer, b: u64, c: vk::Buffer, d: u64, e: u32, f: u32)
    vkCmdDrawIndexedIndirectCount PFN_vkCmdDrawIndexedIndirectCount
        cmd_draw_indexed_indirect_count(a: vk::Buffer, b: u64, c: vk::Buffer, d: u64, e: u32, f: u32)
    vkCmdDrawIndirectByteCountEXT PFN_vkCmdDrawIndirectByteCountEXT
        cmd_draw_indirect_byte_count_ext(a: u32, b: u32, c: vk::Buffer, d: u64, e: u32, f: u32)
    vkCmdDrawMultiEXT PFN_vkCmdDrawMultiEXT
        cmd_draw_multi_ext(a: u32, b: *const vk::MultiDrawInfoEXT, c: u32, d: u32, e: u32)
    vkCmdDrawMultiIndexedEXT PFN_vkCmdDrawMultiIndexedEXT
        cmd_draw_multi_indexed_ext(a: u32, b: *const vk::MultiDrawIndexedInfoEXT, c: u32, d: u32, e: u32, f: *const i32)
    vkCmdDrawMeshTasksEXT PFN_vkCmdDrawMeshTasksEXT cmd_draw_mesh_tasks_ext(a: u32, b: u32, c: u32)
    vkCmdDrawMeshTasksIndirectEXT PFN_vkCmdDrawMeshTasksIndirectEXT
        cmd_draw_mesh_tasks_indirect_ext(a: vk::Buffer, b: u64, c: u32, d: u32)
    vkCmdDrawMeshTasksIndirectCountEXT PFN_vkCmdDrawMeshTasksIndirectCountEXT
        cmd_draw_mesh_tasks_indirect_count_ext(a: vk::Buffer, b: u64, c: vk::Buffer, d: u64, e: u32, f: u32)
    vkCmdDrawMeshTasksNV PFN_vkCmdDrawMeshTasksNV cmd_draw_mesh_tasks_nv(a: u32, b: u32)
    vkCmdDrawMeshTasksIndirectNV PFN_vkCmdDrawMeshTasksIndirectNV
        cmd_draw_mesh_tasks_indirect_nv(a: vk::Buffer, b: u64, c: u32, d: u32)
    vkCmdDrawMeshTasksIndirectCountNV PFN_vkCmdDrawMeshTasksIndirectCountNV
        cmd_draw_mesh_tasks_indirect_count_nv(a: vk::Buffer, b: u64, c: vk::Buffer, d: u64, e: u32, f: u32)
    vkCmdDrawClusterHUAWEI PFN_vkCmdDrawClusterHUAWEI cmd_draw_cluster_huawei(a: u32, b: u32, c: u32)
    vkCmdDrawClusterIndirectHUAWEI PFN_vkCmdDrawClusterIndirectHUAWEI
        cmd_draw_cluster_indirect_huawei(a: vk::Buffer, b: u64)
}
