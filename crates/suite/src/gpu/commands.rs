//! Recording, submitting and waiting.

use vulkanalia::prelude::v1_0::*;

use crate::{Gpu, Image, validated};

impl Gpu {
    /// A pool for `family` whose buffers can be reset one by one.
    pub fn command_pool(&self, family: u32) -> vk::CommandPool {
        let info = vk::CommandPoolCreateInfo::builder()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(family);
        self.own(validated!(self.create_command_pool(&info, None)))
    }

    /// An empty command buffer.
    pub fn command_buffer(&self, pool: vk::CommandPool, level: vk::CommandBufferLevel) -> vk::CommandBuffer {
        let info = vk::CommandBufferAllocateInfo::builder().command_pool(pool).level(level).command_buffer_count(1);
        validated!(self.allocate_command_buffers(&info)).unwrap()[0]
    }

    /// Begins `cmd` as `begin` says, calls `commands`, and ends it.
    pub fn record_into(
        &self,
        cmd: vk::CommandBuffer,
        begin: &vk::CommandBufferBeginInfo,
        commands: impl FnOnce(vk::CommandBuffer),
    ) -> vk::CommandBuffer {
        validated!(self.begin_command_buffer(cmd, begin)).unwrap();
        commands(cmd);
        validated!(self.end_command_buffer(cmd)).unwrap();
        cmd
    }

    /// A new primary command buffer from `pool`.
    pub fn record_from(&self, pool: vk::CommandPool, commands: impl FnOnce(vk::CommandBuffer)) -> vk::CommandBuffer {
        let cmd = self.command_buffer(pool, vk::CommandBufferLevel::PRIMARY);
        self.record_into(cmd, &vk::CommandBufferBeginInfo::default(), commands)
    }

    /// A new primary command buffer.
    pub fn record(&self, commands: impl FnOnce(vk::CommandBuffer)) -> vk::CommandBuffer {
        self.record_from(self.pool, commands)
    }

    /// Submits one batch to `queue`, and returns the fence that it signals.
    pub fn submit_to(&self, queue: vk::Queue, buffers: &[vk::CommandBuffer]) -> vk::Fence {
        let batch = vk::SubmitInfo::builder().command_buffers(buffers);
        let fence = self.fence();
        validated!(self.queue_submit(queue, &[batch], fence)).unwrap();
        fence
    }

    /// Submits one batch and waits for it.
    pub fn execute(&self, buffers: &[vk::CommandBuffer]) {
        self.wait(self.submit_to(self.queue, buffers));
    }

    /// Records, submits and waits. The host can then read what the commands wrote.
    pub fn run(&self, commands: impl FnOnce(vk::CommandBuffer)) {
        self.execute(&[self.record(|cmd| {
            commands(cmd);
            self.barrier(cmd);
        })]);
    }

    /// An unsignalled fence.
    pub fn fence(&self) -> vk::Fence {
        let info = vk::FenceCreateInfo::default();
        self.own(validated!(self.create_fence(&info, None)))
    }

    /// Waits for `fence`.
    pub fn wait(&self, fence: vk::Fence) {
        validated!(self.wait_for_fences(&[fence], true, u64::MAX)).unwrap();
    }

    /// Orders all earlier work before all later work and before the host's reads.
    pub fn barrier(&self, cmd: vk::CommandBuffer) {
        self.barrier_with(cmd, &[]);
    }

    /// A [`barrier`](Self::barrier) that also changes the layout of the whole of `image`.
    pub fn transition(&self, cmd: vk::CommandBuffer, image: &Image, from: vk::ImageLayout, to: vk::ImageLayout) {
        let change = vk::ImageMemoryBarrier::builder()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
            .old_layout(from)
            .new_layout(to)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .image(image.handle)
            .subresource_range(image.range);
        self.barrier_with(cmd, &[change.build()]);
    }

    fn barrier_with(&self, cmd: vk::CommandBuffer, images: &[vk::ImageMemoryBarrier]) {
        let memory = vk::MemoryBarrier::builder()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
        validated!(self.cmd_pipeline_barrier(
            cmd,
            vk::PipelineStageFlags::ALL_COMMANDS,
            vk::PipelineStageFlags::ALL_COMMANDS | vk::PipelineStageFlags::HOST,
            vk::DependencyFlags::empty(),
            &[memory],
            &[] as &[vk::BufferMemoryBarrier],
            images,
        ));
    }

    /// Binds a compute pipeline.
    pub fn bind_compute(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
        validated!(self.cmd_bind_pipeline(cmd, vk::PipelineBindPoint::COMPUTE, pipeline));
    }

    /// Binds `sets` for compute, from set 0 on.
    pub fn bind_sets(&self, cmd: vk::CommandBuffer, layout: vk::PipelineLayout, sets: &[vk::DescriptorSet]) {
        let compute = vk::PipelineBindPoint::COMPUTE;
        validated!(self.cmd_bind_descriptor_sets(cmd, compute, layout, 0, sets, &[]));
    }

    /// Pushes `words` at byte `offset`, for a layout from [`pipeline_layout`](Self::pipeline_layout).
    pub fn push(&self, cmd: vk::CommandBuffer, layout: vk::PipelineLayout, offset: u32, words: &[u32]) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        validated!(self.cmd_push_constants(cmd, layout, vk::ShaderStageFlags::ALL, offset, &bytes));
    }
}
