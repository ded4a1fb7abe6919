//! A signed-distance scene, ray-marched offscreen by one fragment shader.
//!
//! Every frame is the same, so that a heatmap's mean over the frames stays sharp.

use anyhow::{Result, ensure};
use shaderprof_base::printable;
use shaderprof_gpu::{Buffer, Commands, Owned, Placement};
use shaderprof_replay::Context;
use vulkanalia::bytecode::Bytecode;
use vulkanalia::prelude::v1_0::*;

pub(super) const SHADERS: [&[u8]; 2] = [include_bytes!("fullscreen.vert.spv"), include_bytes!("raymarch.frag.spv")];
const WIDTH: u32 = 640;
const HEIGHT: u32 = 360;
const EXTENT: vk::Extent3D = vk::Extent3D { width: WIDTH, height: HEIGHT, depth: 1 };
const AREA: vk::Rect2D =
    vk::Rect2D { offset: vk::Offset2D { x: 0, y: 0 }, extent: vk::Extent2D { width: WIDTH, height: HEIGHT } };
const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
const COLOUR: vk::ImageAspectFlags = vk::ImageAspectFlags::COLOR;
const WHOLE_IMAGE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: COLOUR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};
const DRAWN: vk::ImageLayout = vk::ImageLayout::COLOR_ATTACHMENT_OPTIMAL;
const COPIED: vk::ImageLayout = vk::ImageLayout::TRANSFER_SRC_OPTIMAL;

struct Target {
    framebuffer: Owned<vk::Framebuffer>,
    pass: Owned<vk::RenderPass>,
    _view: Owned<vk::ImageView>,
    image: Owned<vk::Image>,
    _memory: Owned<vk::DeviceMemory>,
}

/// Returns the last frame's pixels.
pub(super) fn render(context: &Context, frames: u32) -> Result<Buffer> {
    let adapter = context.adapter();
    let family = adapter.compute_family().and_then(|index| adapter.families.get(index as usize));
    ensure!(
        family.is_some_and(|family| family.queue_flags.contains(vk::QueueFlags::GRAPHICS)),
        "{} has no graphics queue with timestamps, which this scene needs. Choose another with --device, or use \
         --scene mandelbrot",
        printable(&adapter.name)
    );
    let target = Target::new(context)?;
    // SAFETY: a default create info is valid, and the layout outlives the work.
    let layout = unsafe {
        let info = vk::PipelineLayoutCreateInfo::default();
        Owned::new(context.device(), context.device().create_pipeline_layout(&info, None)?)
    };
    let pipeline = pipeline(context, *layout, *target.pass)?;
    let picture = Buffer::staging(context.device(), u64::from(WIDTH * HEIGHT * 4))?;
    context.run(|commands| commands.transition([(*target.image, WHOLE_IMAGE, [vk::ImageLayout::UNDEFINED, DRAWN])]))?;
    for _ in 0..frames {
        context.run(|commands| target.draw(commands, *pipeline))?;
    }
    context.run(|commands| {
        let layer = vk::ImageSubresourceLayers { aspect_mask: COLOUR, layer_count: 1, ..Default::default() };
        let region = vk::BufferImageCopy { image_subresource: layer, image_extent: EXTENT, ..Default::default() };
        commands.transition([(*target.image, WHOLE_IMAGE, [DRAWN, COPIED])]);
        commands.copy_from_image(*target.image, COPIED, picture.handle(), region);
    })?;
    Ok(picture)
}

impl Target {
    fn new(context: &Context) -> Result<Self> {
        let device = context.device();
        let image = vk::ImageCreateInfo::builder()
            .image_type(vk::ImageType::_2D)
            .format(FORMAT)
            .extent(EXTENT)
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::_1)
            .usage(vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_SRC);
        let attachments = [vk::AttachmentDescription::builder()
            .format(FORMAT)
            .samples(vk::SampleCountFlags::_1)
            .load_op(vk::AttachmentLoadOp::DONT_CARE)
            .store_op(vk::AttachmentStoreOp::STORE)
            .initial_layout(DRAWN)
            .final_layout(DRAWN)];
        let colours = [vk::AttachmentReference { attachment: 0, layout: DRAWN }];
        let subpasses = [vk::SubpassDescription::builder().color_attachments(&colours)];
        let pass = vk::RenderPassCreateInfo::builder().attachments(&attachments).subpasses(&subpasses);
        // SAFETY: every device can draw to this format at this size, and the target outlives its work.
        unsafe {
            let image = Owned::new(device, device.create_image(&image, None)?);
            let placement = Placement::Like(vk::MemoryPropertyFlags::DEVICE_LOCAL);
            let memory = Owned::allocate(device, device.get_image_memory_requirements(*image), placement, false)?;
            device.bind_image_memory(*image, *memory, 0)?;
            let view = vk::ImageViewCreateInfo::builder()
                .image(*image)
                .view_type(vk::ImageViewType::_2D)
                .format(FORMAT)
                .subresource_range(WHOLE_IMAGE);
            let view = Owned::new(device, device.create_image_view(&view, None)?);
            let pass = Owned::new(device, device.create_render_pass(&pass, None)?);
            let views = [*view];
            let framebuffer = vk::FramebufferCreateInfo::builder()
                .render_pass(*pass)
                .attachments(&views)
                .width(WIDTH)
                .height(HEIGHT)
                .layers(1);
            let framebuffer = Owned::new(device, device.create_framebuffer(&framebuffer, None)?);
            Ok(Self { framebuffer, pass, _view: view, image, _memory: memory })
        }
    }

    fn draw(&self, commands: Commands, pipeline: vk::Pipeline) {
        let (device, handle) = (commands.device(), commands.handle());
        let begin =
            vk::RenderPassBeginInfo::builder().render_pass(*self.pass).framebuffer(*self.framebuffer).render_area(AREA);
        // SAFETY: the pipeline was made for this pass, and needs nothing bound.
        unsafe {
            device.cmd_begin_render_pass(handle, &begin, vk::SubpassContents::INLINE);
            device.cmd_bind_pipeline(handle, vk::PipelineBindPoint::GRAPHICS, pipeline);
            device.cmd_draw(handle, 3, 1, 0, 0);
            device.cmd_end_render_pass(handle);
        }
    }
}

fn pipeline(context: &Context, layout: vk::PipelineLayout, pass: vk::RenderPass) -> Result<Owned<vk::Pipeline>> {
    let device = context.device();
    let (vertex, fragment) = (shader_module(context, SHADERS[0])?, shader_module(context, SHADERS[1])?);
    let stages = [(vk::ShaderStageFlags::VERTEX, *vertex), (vk::ShaderStageFlags::FRAGMENT, *fragment)].map(
        |(stage, module)| vk::PipelineShaderStageCreateInfo::builder().stage(stage).module(module).name(b"main\0"),
    );
    let input = vk::PipelineVertexInputStateCreateInfo::default();
    let assembly = vk::PipelineInputAssemblyStateCreateInfo::builder().topology(vk::PrimitiveTopology::TRIANGLE_LIST);
    let viewports = [vk::Viewport::builder().width(WIDTH as f32).height(HEIGHT as f32).max_depth(1.0)];
    let viewport = vk::PipelineViewportStateCreateInfo::builder().viewports(&viewports).scissors(&[AREA]);
    let rasterization = vk::PipelineRasterizationStateCreateInfo::builder().line_width(1.0);
    let samples = vk::PipelineMultisampleStateCreateInfo::builder().rasterization_samples(vk::SampleCountFlags::_1);
    let writes = [vk::PipelineColorBlendAttachmentState::builder().color_write_mask(vk::ColorComponentFlags::all())];
    let blend = vk::PipelineColorBlendStateCreateInfo::builder().attachments(&writes);
    let info = vk::GraphicsPipelineCreateInfo::builder()
        .stages(&stages)
        .vertex_input_state(&input)
        .input_assembly_state(&assembly)
        .viewport_state(&viewport)
        .rasterization_state(&rasterization)
        .multisample_state(&samples)
        .color_blend_state(&blend)
        .layout(layout)
        .render_pass(pass);
    // SAFETY: the shaders use no resource, and `render` keeps the pipeline until its work is done.
    unsafe {
        let (created, _) = device.create_graphics_pipelines(vk::PipelineCache::null(), &[info], None)?;
        Ok(Owned::new(device, created[0]))
    }
}

fn shader_module(context: &Context, compiled: &[u8]) -> Result<Owned<vk::ShaderModule>> {
    let (device, code) = (context.device(), Bytecode::new(compiled)?);
    let info = vk::ShaderModuleCreateInfo::builder().code(code.code()).code_size(code.code_size());
    // SAFETY: the demo's modules are valid, and no work uses a module.
    Ok(unsafe { Owned::new(device, device.create_shader_module(&info, None)?) })
}
