//! A small Vulkan program with three shaders of different cost.
//!
//! The compiled shaders are committed, so that building needs no shader compiler. After editing
//! one, run `glslangValidator -V -g NAME.comp -o NAME.comp.spv` in this folder.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_gpu::{Access, Buffer, Commands, Owned, Placement};
use shaderprof_launch::printable;
use shaderprof_replay::{Context, Vulkan};
use vulkanalia::bytecode::Bytecode;
use vulkanalia::prelude::v1_0::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::terminal::print;

const SHADERS: [&[u8]; 3] =
    [include_bytes!("mandelbrot.comp.spv"), include_bytes!("blur.comp.spv"), include_bytes!("shade.comp.spv")];
/// Each frame draws a preview and then the full picture.
const SIDES: [u32; 2] = [128, 512];
const PICTURE_BYTES: u64 = 512 * 512 * 4;
const WORKGROUP_SIDE: u32 = 8;
const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;

#[derive(Args)]
pub struct Arguments {
    /// How many frames to draw
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    frames: u32,
    /// A number from `doctor`, or part of a device's name
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
}

struct Scene {
    pipelines: Vec<Owned<vk::Pipeline>>,
    layout: Owned<vk::PipelineLayout>,
    sets: Vec<vk::DescriptorSet>,
    _pool: Owned<vk::DescriptorPool>,
    _set_layout: Owned<vk::DescriptorSetLayout>,
    /// The field, the blurred field and the picture.
    buffers: Vec<Buffer>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let context = Context::plain(&Vulkan::load()?.choose(arguments.device.as_deref(), "")?)?;
    let scene = Scene::new(&context)?;
    let picture = Buffer::staging(context.device(), PICTURE_BYTES)?;
    for frame in 0..arguments.frames {
        context.run(|commands| SIDES.into_iter().for_each(|side| scene.draw(commands, side, frame)))?;
    }
    context.run(|commands| commands.copy((scene.buffers[2].handle(), 0), (picture.handle(), 0), PICTURE_BYTES))?;
    // SAFETY: `Context::run` has waited for the copy.
    let checksum = xxh3_64(unsafe { picture.bytes(0, PICTURE_BYTES) });
    let device = printable(&context.adapter().name);
    print(format_args!(
        "Drew {} frames of a Mandelbrot zoom on {device}\nchecksum {checksum:016x}\n",
        arguments.frames
    ))?;
    Ok(ExitCode::SUCCESS)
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
                let code = Bytecode::new(shader)?;
                let module = vk::ShaderModuleCreateInfo::builder().code(code.code()).code_size(code.code_size());
                let module = Owned::new(device, device.create_shader_module(&module, None)?);
                let stage = vk::PipelineShaderStageCreateInfo::builder().stage(COMPUTE).module(*module).name(b"main\0");
                let info = vk::ComputePipelineCreateInfo::builder().stage(stage).layout(*layout);
                let (created, _) = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None)?;
                pipelines.extend(created.into_iter().map(|pipeline| Owned::new(device, pipeline)));
            }
            Ok(Self { pipelines, layout, sets, _pool: pool, _set_layout: set_layout, buffers })
        }
    }

    fn draw(&self, commands: Commands, side: u32, frame: u32) {
        const POINT: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
        let Commands { device, handle } = commands;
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

#[cfg(test)]
mod tests {
    #[test]
    fn each_compiled_shader_embeds_its_current_source() {
        let sources = [include_str!("mandelbrot.comp"), include_str!("blur.comp"), include_str!("shade.comp")];
        for (compiled, source) in super::SHADERS.into_iter().zip(sources) {
            assert!(String::from_utf8_lossy(compiled).contains(source));
        }
    }
}
