//! A Mandelbrot zoom, in three compute shaders of different cost.

use anyhow::Result;
use shaderprof_gpu::{Access, Buffer, Commands, Owned, Placement};
use shaderprof_replay::Context;
use vulkanalia::bytecode::Bytecode;
use vulkanalia::prelude::v1_0::*;

pub(super) const SHADERS: [&[u8]; 3] =
    [include_bytes!("mandelbrot.comp.spv"), include_bytes!("blur.comp.spv"), include_bytes!("shade.comp.spv")];
/// Each frame draws a preview and then the full picture.
const SIDES: [u32; 2] = [128, 512];
const PICTURE_BYTES: u64 = 512 * 512 * 4;
const WORKGROUP_SIDE: u32 = 8;
const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;

struct Scene {
    pipelines: Vec<Owned<vk::Pipeline>>,
    layout: Owned<vk::PipelineLayout>,
    sets: Vec<vk::DescriptorSet>,
    _pool: Owned<vk::DescriptorPool>,
    _set_layout: Owned<vk::DescriptorSetLayout>,
    /// These hold the field, the blurred field and the picture.
    buffers: Vec<Buffer>,
}

/// Returns the last frame's pixels.
pub(super) fn render(context: &Context, frames: u32) -> Result<Buffer> {
    let scene = Scene::new(context)?;
    let picture = Buffer::staging(context.device(), PICTURE_BYTES)?;
    for frame in 0..frames {
        context.run(|commands| {
            for side in SIDES {
                scene.draw(commands, side, frame);
            }
        })?;
    }
    context.run(|commands| commands.copy((scene.buffers[2].handle(), 0), (picture.handle(), 0), PICTURE_BYTES))?;
    Ok(picture)
}

impl Scene {
    fn new(context: &Context) -> Result<Self> {
        let device = context.device();
        let placement = Placement::Like(vk::MemoryPropertyFlags::DEVICE_LOCAL);
        let buffers =
            (0..3).map(|_| Buffer::new(device, PICTURE_BYTES, vk::BufferUsageFlags::STORAGE_BUFFER, placement));
        let buffers: Vec<Buffer> = buffers.collect::<VkResult<_>>()?;
        let infos: Vec<_> = buffers
            .iter()
            .map(|buffer| vk::DescriptorBufferInfo::builder().buffer(buffer.handle()).range(buffer.size))
            .collect();
        let bindings = [0, 1, 2].map(|number| {
            vk::DescriptorSetLayoutBinding::builder()
                .binding(number)
                .descriptor_type(STORAGE)
                .descriptor_count(1)
                .stage_flags(COMPUTE)
        });
        let sizes = [vk::DescriptorPoolSize { type_: STORAGE, descriptor_count: 3 }];
        let ranges = [vk::PushConstantRange { stage_flags: COMPUTE, offset: 0, size: 8 }];
        // SAFETY: the layouts are those that the three shaders declare, and the scene outlives its work.
        unsafe {
            let set_layout = vk::DescriptorSetLayoutCreateInfo::builder().bindings(&bindings);
            let set_layout = Owned::new(device, device.create_descriptor_set_layout(&set_layout, None)?);
            let set_layouts = [*set_layout];
            let layout =
                vk::PipelineLayoutCreateInfo::builder().set_layouts(&set_layouts).push_constant_ranges(&ranges);
            let layout = Owned::new(device, device.create_pipeline_layout(&layout, None)?);
            let pool = vk::DescriptorPoolCreateInfo::builder().max_sets(1).pool_sizes(&sizes);
            let pool = Owned::new(device, device.create_descriptor_pool(&pool, None)?);
            let sets = device.allocate_descriptor_sets(
                &vk::DescriptorSetAllocateInfo::builder().descriptor_pool(*pool).set_layouts(&set_layouts),
            )?;
            let write = vk::WriteDescriptorSet::builder().dst_set(sets[0]).descriptor_type(STORAGE).buffer_info(&infos);
            device.update_descriptor_sets(&[write], &[] as &[vk::CopyDescriptorSet]);

            let mut pipelines = Vec::new();
            for shader in SHADERS {
                pipelines.push(Owned::compute(device, Bytecode::new(shader)?.code(), *layout)?);
            }
            Ok(Self { pipelines, layout, sets, _pool: pool, _set_layout: set_layout, buffers })
        }
    }

    fn draw(&self, commands: Commands, side: u32, frame: u32) {
        const POINT: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
        let (device, handle) = (commands.device(), commands.handle());
        // SAFETY: everything was made for this layout, and no side exceeds the buffers'.
        unsafe {
            device.cmd_bind_descriptor_sets(handle, POINT, *self.layout, 0, &self.sets, &[]);
            device.cmd_push_constants(
                handle,
                *self.layout,
                COMPUTE,
                0,
                [side, frame].map(u32::to_ne_bytes).as_flattened(),
            );
            for pipeline in &self.pipelines {
                device.cmd_bind_pipeline(handle, POINT, **pipeline);
                device.cmd_dispatch(handle, side / WORKGROUP_SIDE, side / WORKGROUP_SIDE, 1);
                commands.barrier(Access::ALL, Access::ALL);
            }
        }
    }
}
