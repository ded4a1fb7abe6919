//! Command buffers of our own, and the few commands that we record.

use std::sync::Arc;

use vulkanalia::prelude::v1_0::*;

use crate::{Device, Owned};

/// A pool that hands out its command buffers again after each reset.
pub struct CommandPool {
    pool: Owned<vk::CommandPool>,
    buffers: Vec<vk::CommandBuffer>,
    used: usize,
    /// The first unused buffer has been begun already.
    is_prepared: bool,
    /// A layer's command buffers must be introduced to the loader.
    set_loader_data: Option<vk::layer::PFN_vkSetDeviceLoaderData>,
}

impl CommandPool {
    pub fn new(
        device: &Arc<Device>,
        queue_family_index: u32,
        set_loader_data: Option<vk::layer::PFN_vkSetDeviceLoaderData>,
    ) -> VkResult<Self> {
        let flags = vk::CommandPoolCreateFlags::TRANSIENT;
        let info = vk::CommandPoolCreateInfo { flags, queue_family_index, ..Default::default() };
        // SAFETY: the create info has no pointers, and the pool is new.
        let pool = unsafe { Owned::new(device, device.create_command_pool(&info, None)?) };
        Ok(Self { pool, buffers: Vec::new(), used: 0, is_prepared: false, set_loader_data })
    }

    /// Begins the next command buffer ahead of [`Self::record`], whose thread then has less to do.
    pub fn prepare(&mut self) -> VkResult<vk::CommandBuffer> {
        let device = &*self.pool.device;
        // SAFETY: `&mut self` excludes other users of the pool, and an unused buffer is new or was reset.
        unsafe {
            if self.used == self.buffers.len() {
                let info = vk::CommandBufferAllocateInfo::builder().command_pool(*self.pool).command_buffer_count(1);
                for buffer in device.allocate_command_buffers(&info)? {
                    if let Some(set_loader_data) = self.set_loader_data {
                        set_loader_data(device.handle, buffer.as_raw() as *mut _);
                    }
                    self.buffers.push(buffer);
                }
            }
            let buffer = *self.buffers.get(self.used).ok_or(vk::ErrorCode::UNKNOWN)?;
            if !self.is_prepared {
                let info = vk::CommandBufferBeginInfo::builder().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
                // A buffer that fails to begin cannot be tried again before the pool is reset.
                device.begin_command_buffer(buffer, &info).inspect_err(|_| self.used += 1)?;
                self.is_prepared = true;
            }
            Ok(buffer)
        }
    }

    /// Records a command buffer for one submission.
    ///
    /// # Safety
    /// `record` names only objects of this device, which live until the buffer has run.
    pub unsafe fn record(&mut self, record: impl FnOnce(Commands)) -> VkResult<vk::CommandBuffer> {
        let buffer = self.prepare()?;
        (self.used, self.is_prepared) = (self.used + 1, false);
        let device = &*self.pool.device;
        // SAFETY: `&mut self` excludes other users of the pool, the buffer has been begun, and the caller promises the
        // objects.
        unsafe {
            record(Commands::new(device, buffer));
            device.end_command_buffer(buffer)?;
        }
        Ok(buffer)
    }

    /// # Safety
    /// None of the pool's command buffers is pending.
    pub unsafe fn reset(&mut self) -> VkResult<()> {
        (self.used, self.is_prepared) = (0, false);
        // SAFETY: no buffer of the pool is pending, and `&mut self` keeps other threads away from it.
        unsafe { self.pool.device.reset_command_pool(*self.pool, Default::default()) }
    }
}

/// One side of a barrier.
#[derive(Clone, Copy)]
pub struct Access(vk::PipelineStageFlags, vk::AccessFlags);

impl Access {
    const READ_WRITE: vk::AccessFlags = vk::AccessFlags::MEMORY_READ.union(vk::AccessFlags::MEMORY_WRITE);
    pub const ALL: Self = Self(vk::PipelineStageFlags::ALL_COMMANDS, Self::READ_WRITE);
    /// This side of the barrier orders nothing.
    pub const NONE: Self = Self(vk::PipelineStageFlags::TOP_OF_PIPE, vk::AccessFlags::empty());
    pub const COPY_WRITE: Self = Self(vk::PipelineStageFlags::TRANSFER, vk::AccessFlags::TRANSFER_WRITE);
    pub const HOST_READ: Self = Self(vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
}

/// A command buffer that is being recorded. Its methods take handles on trust, like the Vulkan calls that they make,
/// so every value comes from the unsafe [`Self::new`], whose caller answers for all that is recorded with it.
#[derive(Clone, Copy)]
pub struct Commands<'a> {
    device: &'a Device,
    handle: vk::CommandBuffer,
}

impl<'a> Commands<'a> {
    /// # Safety
    /// `handle` is recording, on this thread alone, and what is recorded names only live objects.
    pub unsafe fn new(device: &'a Device, handle: vk::CommandBuffer) -> Self {
        Self { device, handle }
    }

    #[inline]
    pub fn device(self) -> &'a Device {
        self.device
    }

    #[inline]
    pub fn handle(self) -> vk::CommandBuffer {
        self.handle
    }

    pub fn barrier(self, from: Access, to: Access) {
        self.barrier_with(from, to, &[]);
    }

    /// Records a full barrier that also takes a range of each image from its old layout to its new one.
    pub fn transition(
        self,
        images: impl IntoIterator<Item = (vk::Image, vk::ImageSubresourceRange, [vk::ImageLayout; 2])>,
    ) {
        let barrier = |(image, subresource_range, [old_layout, new_layout]): (_, _, [_; 2])| vk::ImageMemoryBarrier {
            src_access_mask: Access::READ_WRITE,
            dst_access_mask: Access::READ_WRITE,
            old_layout,
            new_layout,
            src_queue_family_index: vk::QUEUE_FAMILY_IGNORED,
            dst_queue_family_index: vk::QUEUE_FAMILY_IGNORED,
            image,
            subresource_range,
            ..Default::default()
        };
        self.barrier_with(Access::ALL, Access::ALL, &images.into_iter().map(barrier).collect::<Vec<_>>());
    }

    fn barrier_with(self, from: Access, to: Access, images: &[vk::ImageMemoryBarrier]) {
        let memory = [vk::MemoryBarrier { src_access_mask: from.1, dst_access_mask: to.1, ..Default::default() }];
        let buffers: [vk::BufferMemoryBarrier; 0] = [];
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe {
            self.device.cmd_pipeline_barrier(self.handle, from.0, to.0, Default::default(), &memory, &buffers, images)
        }
    }

    /// Copies between (buffer, offset) pairs.
    pub fn copy(self, from: (vk::Buffer, u64), to: (vk::Buffer, u64), size: u64) {
        let region = vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size };
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_copy_buffer(self.handle, from.0, to.0, &[region]) }
    }

    pub fn copy_from_image(
        self,
        image: vk::Image,
        layout: vk::ImageLayout,
        to: vk::Buffer,
        region: vk::BufferImageCopy,
    ) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_copy_image_to_buffer(self.handle, image, layout, to, &[region]) }
    }

    pub fn copy_to_image(
        self,
        from: vk::Buffer,
        image: vk::Image,
        layout: vk::ImageLayout,
        region: vk::BufferImageCopy,
    ) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_copy_buffer_to_image(self.handle, from, image, layout, &[region]) }
    }

    /// Zeroes a buffer whose size is a multiple of 4.
    pub fn clear(self, buffer: vk::Buffer) {
        self.fill((buffer, 0), vk::WHOLE_SIZE, 0);
    }

    /// Repeats a word over `size` bytes at a (buffer, offset) pair. Both numbers are multiples of 4.
    pub fn fill(self, to: (vk::Buffer, u64), size: u64, word: u32) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_fill_buffer(self.handle, to.0, to.1, size, word) }
    }

    /// Writes a few words at a (buffer, offset) pair.
    pub fn update(self, to: (vk::Buffer, u64), words: &[u32]) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_update_buffer(self.handle, to.0, to.1, &bytes) }
    }

    pub fn reset_queries(self, pool: vk::QueryPool, first: u32, count: u32) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_reset_query_pool(self.handle, pool, first, count) }
    }

    /// Writes the time at which all earlier commands have finished.
    #[inline]
    pub fn timestamp(self, pool: vk::QueryPool, query: u32) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_write_timestamp(self.handle, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, query) }
    }

    pub fn begin_query(self, pool: vk::QueryPool, query: u32) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_begin_query(self.handle, pool, query, vk::QueryControlFlags::empty()) }
    }

    pub fn end_query(self, pool: vk::QueryPool, query: u32) {
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_end_query(self.handle, pool, query) }
    }

    /// Copies 64-bit results. It waits for them, so every query must have been written.
    pub fn copy_queries(self, pool: vk::QueryPool, first: u32, count: u32, to: (vk::Buffer, u64)) {
        self.copy_wide_queries(pool, first, count, 1, to);
    }

    /// As [`Self::copy_queries`], for queries that have this many `results` each.
    pub fn copy_wide_queries(self, pool: vk::QueryPool, first: u32, count: u32, results: u32, to: (vk::Buffer, u64)) {
        let stride = u64::from(results) * 8;
        let flags = vk::QueryResultFlags::_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: the caller of `new` promised a recording buffer and live objects.
        unsafe { self.device.cmd_copy_query_pool_results(self.handle, pool, first, count, to.0, to.1, stride, flags) }
    }
}
