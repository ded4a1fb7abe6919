//! The program's own queries. Vulkan allows one active query of each type, so ours give way to its pipeline statistics.

use vulkanalia::prelude::v1_0::*;

use super::hook::Allocator;
use super::lookup::{after, before, noting};

hooks! {
    #[Tracing vkCreateQueryPool PFN_vkCreateQueryPool]
    fn create_query_pool(
        handle: vk::Device,
        info: *const vk::QueryPoolCreateInfo,
        allocator: Allocator,
        pool: *mut vk::QueryPool,
    ) -> vk::Result {
        after(
            handle,
            |next| (next.create_query_pool)(handle, info, allocator, pool),
            |device| {
                device.objects.query_types.insert(*pool, (*info).query_type);
            },
        )
    }

    #[Tracing vkDestroyQueryPool PFN_vkDestroyQueryPool]
    fn destroy_query_pool(handle: vk::Device, pool: vk::QueryPool, allocator: Allocator) {
        before(
            handle,
            |device| device.objects.query_types.remove(pool),
            |next| (next.destroy_query_pool)(handle, pool, allocator),
        );
    }

    #[Always vkCmdBeginQuery PFN_vkCmdBeginQuery]
    fn cmd_begin_query(buffer: vk::CommandBuffer, pool: vk::QueryPool, query: u32, flags: vk::QueryControlFlags) {
        noting(buffer, |recorder| recorder.begin_query(pool), |next| (next.cmd_begin_query)(buffer, pool, query, flags));
    }

    #[Always vkCmdBeginQueryIndexedEXT PFN_vkCmdBeginQueryIndexedEXT]
    fn cmd_begin_query_indexed(
        buffer: vk::CommandBuffer,
        pool: vk::QueryPool,
        query: u32,
        flags: vk::QueryControlFlags,
        index: u32,
    ) {
        noting(
            buffer,
            |recorder| recorder.begin_query(pool),
            |next| (next.cmd_begin_query_indexed_ext)(buffer, pool, query, flags, index),
        );
    }

    #[Always vkCmdEndQuery PFN_vkCmdEndQuery]
    fn cmd_end_query(buffer: vk::CommandBuffer, pool: vk::QueryPool, query: u32) {
        noting(buffer, |recorder| recorder.end_query(pool), |next| (next.cmd_end_query)(buffer, pool, query));
    }

    #[Always vkCmdEndQueryIndexedEXT PFN_vkCmdEndQueryIndexedEXT]
    fn cmd_end_query_indexed(buffer: vk::CommandBuffer, pool: vk::QueryPool, query: u32, index: u32) {
        noting(
            buffer,
            |recorder| recorder.end_query(pool),
            |next| (next.cmd_end_query_indexed_ext)(buffer, pool, query, index),
        );
    }
}
