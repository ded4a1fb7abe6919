//! An image to draw on. Every draw adds to its texels.

use crate::prelude::*;

const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
const DEPTH_FORMAT: vk::Format = vk::Format::D32_SFLOAT;
const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;
const CLEAR: vk::AttachmentLoadOp = vk::AttachmentLoadOp::CLEAR;
const FAR: vk::ClearValue = vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } };
const SIDE: u32 = 32;

/// The whole of a canvas from [`Canvas::new`].
pub const AREA: vk::Rect2D =
    vk::Rect2D { offset: vk::Offset2D { x: 0, y: 0 }, extent: vk::Extent2D { width: SIDE, height: SIDE } };

/// GLSL for the corners of a triangle that covers the canvas.
pub const CORNER: &str = "vec4 corner(uint i) { return vec4((i & 1) * 4.0 - 1, (i & 2) * 2.0 - 1, 0, 1); }";

/// Vulkan 1.3 with dynamic rendering.
pub fn rendering_setup() -> Setup {
    Setup::vulkan(1, 3).feature::<vk::PhysicalDeviceVulkan13Features>(|f| &mut f.dynamic_rendering)
}

pub fn vertex_shader() -> Shader {
    let source = format!("{CORNER} void main() {{ gl_Position = corner(gl_VertexIndex); }}");
    Shader::compile(vk::ShaderStageFlags::VERTEX, "vulkan1.0", "corners", &source)
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub size: [u32; 2],
    /// The number of views. More than one means multiview.
    pub views: u32,
    pub samples: vk::SampleCountFlags,
    /// Whether there is a depth buffer, which each pass clears and each draw tests and writes.
    pub depth: bool,
}

impl Shape {
    pub fn plain(size: [u32; 2]) -> Self {
        Self { size, views: 1, samples: vk::SampleCountFlags::_1, depth: false }
    }
}

pub struct Canvas<'a> {
    pub gpu: &'a Gpu,
    shape: Shape,
    /// The area that passes and pipelines draw in.
    pub area: vk::Rect2D,
    pub image: Image,
    pub view: vk::ImageView,
    depth: Option<vk::ImageView>,
    /// The mask of the views, which is 0 without multiview.
    view_mask: u32,
    pub layout: vk::PipelineLayout,
    /// The render pass object, which is null under dynamic rendering.
    pub pass: vk::RenderPass,
    framebuffer: vk::Framebuffer,
}

impl<'a> Canvas<'a> {
    /// A black canvas for dynamic rendering. More than one view means multiview.
    pub fn new(gpu: &'a Gpu, views: u32) -> Self {
        Self::shaped(gpu, Shape { views, ..Shape::plain([SIDE; 2]) })
    }

    /// A black canvas for dynamic rendering.
    pub fn shaped(gpu: &'a Gpu, shape: Shape) -> Self {
        let Shape { size, views, samples, .. } = shape;
        use vk::ImageUsageFlags as Usage;
        let usage = Usage::COLOR_ATTACHMENT | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = Image::info_2d(FORMAT, size, usage).array_layers(views).samples(samples);
        let image = gpu.image(&info, vk::ImageAspectFlags::COLOR);
        gpu.run(|cmd| {
            gpu.transition(cmd, &image, vk::ImageLayout::UNDEFINED, LAYOUT);
            let black = vk::ClearColorValue::default();
            validated!(gpu.cmd_clear_color_image(cmd, image.handle, LAYOUT, &black, &[image.range]));
        });
        let depth = shape.depth.then(|| {
            let info = Image::info_2d(DEPTH_FORMAT, size, Usage::DEPTH_STENCIL_ATTACHMENT).samples(samples);
            let image = gpu.image(&info, vk::ImageAspectFlags::DEPTH);
            gpu.run(|cmd| gpu.transition(cmd, &image, vk::ImageLayout::UNDEFINED, LAYOUT));
            gpu.view(&image, vk::ImageViewType::_2D)
        });
        Self {
            gpu,
            shape,
            area: vk::Rect2D { extent: vk::Extent2D { width: size[0], height: size[1] }, ..AREA },
            depth,
            image,
            view: gpu.view(&image, vk::ImageViewType::_2D_ARRAY),
            view_mask: if views > 1 { (1 << views) - 1 } else { 0 },
            layout: gpu.pipeline_layout(&[], 0),
            pass: vk::RenderPass::null(),
            framebuffer: vk::Framebuffer::null(),
        }
    }

    /// The same canvas for a render pass object with one or two subpasses.
    pub fn with_pass(mut self, subpasses: usize) -> Self {
        let views: Vec<_> = [self.view].into_iter().chain(self.depth).collect();
        let attachment = vk::AttachmentDescription::builder()
            .samples(self.shape.samples)
            .initial_layout(LAYOUT)
            .final_layout(LAYOUT);
        let attachments = [attachment.format(FORMAT), attachment.format(DEPTH_FORMAT).load_op(CLEAR)];
        let colour = [vk::AttachmentReference::builder().layout(LAYOUT)];
        let depth = vk::AttachmentReference::builder().layout(LAYOUT);
        let depth = depth.attachment(self.depth.map_or(vk::ATTACHMENT_UNUSED, |_| 1));
        let descriptions =
            [vk::SubpassDescription::builder().color_attachments(&colour).depth_stencil_attachment(&depth); 2];
        let dependencies = [vk::SubpassDependency::builder()
            .dst_subpass(1)
            .src_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT)
            .dst_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT)
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)];
        let mut info = vk::RenderPassCreateInfo::builder()
            .attachments(&attachments[..views.len()])
            .subpasses(&descriptions[..subpasses])
            .dependencies(&dependencies[..subpasses - 1]);
        let masks = vec![self.view_mask; subpasses];
        let mut multiview = vk::RenderPassMultiviewCreateInfo::builder().view_masks(&masks);
        if self.view_mask != 0 {
            info = info.push_next(&mut multiview);
        }
        self.pass = self.gpu.own(validated!(self.gpu.create_render_pass(&info, None)));

        let info = vk::FramebufferCreateInfo::builder()
            .render_pass(self.pass)
            .attachments(&views)
            .width(self.shape.size[0])
            .height(self.shape.size[1])
            .layers(1);
        self.framebuffer = self.gpu.own(validated!(self.gpu.create_framebuffer(&info, None)));
        self
    }

    /// A pipeline that draws on the canvas, after `edit` has changed its description.
    pub fn pipeline(
        &self,
        stages: &[vk::PipelineShaderStageCreateInfoBuilder],
        edit: impl FnOnce(&mut vk::GraphicsPipelineCreateInfo),
    ) -> vk::Pipeline {
        let input = vk::PipelineVertexInputStateCreateInfo::default();
        let assembly =
            vk::PipelineInputAssemblyStateCreateInfo::builder().topology(vk::PrimitiveTopology::TRIANGLE_LIST);
        let (viewports, scissors) = ([self.viewport()], [self.area]);
        let viewport = vk::PipelineViewportStateCreateInfo::builder().viewports(&viewports).scissors(&scissors);
        let raster = vk::PipelineRasterizationStateCreateInfo::builder().line_width(1.0);
        let samples = vk::PipelineMultisampleStateCreateInfo::builder().rasterization_samples(self.shape.samples);
        let depth = vk::PipelineDepthStencilStateCreateInfo::builder()
            .depth_test_enable(self.shape.depth)
            .depth_write_enable(self.shape.depth)
            .depth_compare_op(vk::CompareOp::LESS);
        let adding = [vk::PipelineColorBlendAttachmentState::builder()
            .blend_enable(true)
            .src_color_blend_factor(vk::BlendFactor::ONE)
            .dst_color_blend_factor(vk::BlendFactor::ONE)
            .color_write_mask(vk::ColorComponentFlags::all())];
        let blend = vk::PipelineColorBlendStateCreateInfo::builder().attachments(&adding);
        let mut rendering = vk::PipelineRenderingCreateInfo::builder()
            .view_mask(self.view_mask)
            .color_attachment_formats(&[FORMAT])
            .depth_attachment_format(self.depth.map_or(vk::Format::UNDEFINED, |_| DEPTH_FORMAT));
        let mut info = vk::GraphicsPipelineCreateInfo::builder()
            .stages(stages)
            .vertex_input_state(&input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&samples)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .layout(self.layout)
            .render_pass(self.pass);
        if self.pass.is_null() {
            info = info.push_next(&mut rendering);
        }
        edit(&mut info);
        let cache = vk::PipelineCache::null();
        let created = validated!(self.gpu.create_graphics_pipelines(cache, &[info], None));
        self.gpu.own(created.map(|(pipelines, _)| pipelines[0]))
    }

    pub fn viewport(&self) -> vk::Viewport {
        let [width, height] = self.shape.size.map(|side| side as f32);
        vk::Viewport { width, height, max_depth: 1.0, ..Default::default() }
    }

    pub fn pass_begin_info(&self) -> vk::RenderPassBeginInfoBuilder<'static> {
        vk::RenderPassBeginInfo::builder()
            .render_pass(self.pass)
            .framebuffer(self.framebuffer)
            .render_area(self.area)
            .clear_values(if self.shape.depth { &[FAR; 2] } else { &[] })
    }

    /// Records `commands` inside the render pass object, and a barrier.
    pub fn in_pass(&self, cmd: vk::CommandBuffer, contents: vk::SubpassContents, commands: impl FnOnce()) {
        validated!(self.gpu.cmd_begin_render_pass(cmd, &self.pass_begin_info(), contents));
        commands();
        validated!(self.gpu.cmd_end_render_pass(cmd));
        self.gpu.barrier(cmd);
    }

    /// Gives `begin` the description of dynamic rendering to the canvas.
    pub fn describe_rendering(&self, flags: vk::RenderingFlags, begin: impl FnOnce(&vk::RenderingInfo)) {
        let colour = [vk::RenderingAttachmentInfo::builder().image_view(self.view).image_layout(LAYOUT)];
        let depth = vk::RenderingAttachmentInfo::builder()
            .image_view(self.depth.unwrap_or_default())
            .image_layout(LAYOUT)
            .load_op(CLEAR)
            .clear_value(FAR);
        let info = vk::RenderingInfo::builder()
            .flags(flags)
            .render_area(self.area)
            .depth_attachment(&depth)
            .layer_count(1)
            .view_mask(self.view_mask)
            .color_attachments(&colour);
        begin(&info);
    }

    /// Records `commands` inside dynamic rendering, and a barrier unless that is suspended.
    pub fn in_rendering(&self, cmd: vk::CommandBuffer, flags: vk::RenderingFlags, commands: impl FnOnce()) {
        self.describe_rendering(flags, |info| validated!(self.gpu.cmd_begin_rendering(cmd, info)));
        commands();
        validated!(self.gpu.cmd_end_rendering(cmd));
        if !flags.contains(vk::RenderingFlags::SUSPENDING) {
            self.gpu.barrier(cmd);
        }
    }

    /// Records one pass, of whichever kind the canvas is for, that holds `commands`.
    pub fn in_own_pass(&self, cmd: vk::CommandBuffer, commands: impl FnOnce()) {
        if self.pass.is_null() {
            self.in_rendering(cmd, vk::RenderingFlags::empty(), commands);
        } else {
            self.in_pass(cmd, vk::SubpassContents::INLINE, commands);
        }
    }

    /// Executes one such pass.
    pub fn run_pass(&self, commands: impl FnOnce(vk::CommandBuffer)) {
        self.gpu.run(|cmd| self.in_own_pass(cmd, || commands(cmd)));
    }

    pub fn bind(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
        let graphics = vk::PipelineBindPoint::GRAPHICS;
        validated!(self.gpu.cmd_bind_pipeline(cmd, graphics, pipeline));
    }

    /// Records that the canvas turns black, and a barrier.
    pub fn clear(&self, cmd: vk::CommandBuffer) {
        let black = vk::ClearColorValue::default();
        validated!(self.gpu.cmd_clear_color_image(cmd, self.image.handle, LAYOUT, &black, &[self.image.range]));
        self.gpu.barrier(cmd);
    }

    /// A buffer that has room for [`Self::copy_to`].
    pub fn texel_buffer(&self) -> Buffer {
        let size = self.shape.size[0] * self.shape.size[1] * 4 * self.image.range.layer_count;
        self.gpu.buffer(size.into(), vk::BufferUsageFlags::TRANSFER_DST)
    }

    pub fn copy_to(&self, cmd: vk::CommandBuffer, texels: &Buffer) {
        let region = [self.image.packed_region()];
        validated!(self.gpu.cmd_copy_image_to_buffer(cmd, self.image.handle, LAYOUT, texels.handle, &region));
    }

    pub fn output(&self) {
        if self.shape.samples != vk::SampleCountFlags::_1 {
            return self.resolved().output();
        }
        let texels = self.texel_buffer();
        self.gpu.run(|cmd| self.copy_to(cmd, &texels));
        assert!(texels.words().iter().any(|&texel| texel != 0), "nothing was drawn");
        output(&texels.bytes());
    }

    fn resolved(&self) -> Self {
        let plain = Self::shaped(self.gpu, Shape::plain(self.shape.size));
        let (from, to) = (self.image, plain.image);
        let region =
            [vk::ImageResolve::builder().src_subresource(from.layers()).dst_subresource(to.layers()).extent(to.extent)];
        self.gpu
            .run(|cmd| validated!(self.gpu.cmd_resolve_image(cmd, from.handle, LAYOUT, to.handle, LAYOUT, &region)));
        plain
    }
}
