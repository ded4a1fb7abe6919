//! An image to draw on, with a heavy and a light fragment shader. Every draw adds to its texels.

use shaderprof_suite::Report;
use shaderprof_suite::prelude::*;

use super::{churn, round_of};

const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
const LAYOUT: vk::ImageLayout = vk::ImageLayout::GENERAL;
const SIDE: u32 = 32;

pub const AREA: vk::Rect2D =
    vk::Rect2D { offset: vk::Offset2D { x: 0, y: 0 }, extent: vk::Extent2D { width: SIDE, height: SIDE } };

pub const VIEWPORT: vk::Viewport =
    vk::Viewport { x: 0.0, y: 0.0, width: SIDE as f32, height: SIDE as f32, min_depth: 0.0, max_depth: 1.0 };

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

/// The heavy shader and the light one.
pub fn fragment_shaders() -> [Shader; 2] {
    let main = "
        layout(location = 0) out vec4 colour;
        void main() {
            uint seed = uint(gl_FragCoord.x) + 64 * uint(gl_FragCoord.y);
            colour = vec4(1 + (churn(seed) >> 30)) / 255;
        }";
    [("heavy_paint", 20_000), ("light_paint", 1)].map(|(name, steps)| {
        let source = churn(steps) + main;
        Shader::compile(vk::ShaderStageFlags::FRAGMENT, "vulkan1.0", name, &source)
    })
}

pub struct Canvas<'a> {
    gpu: &'a Gpu,
    pub image: Image,
    view: vk::ImageView,
    /// 0 without multiview.
    view_mask: u32,
    pub layout: vk::PipelineLayout,
    /// Null under dynamic rendering.
    pub pass: vk::RenderPass,
    framebuffer: vk::Framebuffer,
}

impl<'a> Canvas<'a> {
    /// A black canvas for dynamic rendering. More than one view means multiview.
    pub fn new(gpu: &'a Gpu, views: u32) -> Self {
        use vk::ImageUsageFlags as Usage;
        let usage = Usage::COLOR_ATTACHMENT | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = Image::info_2d(FORMAT, [SIDE; 2], usage).array_layers(views);
        let image = gpu.image(&info, vk::ImageAspectFlags::COLOR);
        gpu.run(|cmd| {
            gpu.transition(cmd, &image, vk::ImageLayout::UNDEFINED, LAYOUT);
            let black = vk::ClearColorValue::default();
            validated!(gpu.cmd_clear_color_image(cmd, image.handle, LAYOUT, &black, &[image.range]));
        });
        Self {
            gpu,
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
        let attachments = [vk::AttachmentDescription::builder()
            .format(FORMAT)
            .samples(vk::SampleCountFlags::_1)
            .initial_layout(LAYOUT)
            .final_layout(LAYOUT)];
        let colour = [vk::AttachmentReference::builder().layout(LAYOUT)];
        let descriptions = [vk::SubpassDescription::builder().color_attachments(&colour); 2];
        let dependencies = [vk::SubpassDependency::builder()
            .dst_subpass(1)
            .src_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT)
            .dst_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT)
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)];
        let mut info = vk::RenderPassCreateInfo::builder()
            .attachments(&attachments)
            .subpasses(&descriptions[..subpasses])
            .dependencies(&dependencies[..subpasses - 1]);
        let masks = vec![self.view_mask; subpasses];
        let mut multiview = vk::RenderPassMultiviewCreateInfo::builder().view_masks(&masks);
        if self.view_mask != 0 {
            info = info.push_next(&mut multiview);
        }
        self.pass = self.gpu.own(validated!(self.gpu.create_render_pass(&info, None)));

        let views = [self.view];
        let info = vk::FramebufferCreateInfo::builder()
            .render_pass(self.pass)
            .attachments(&views)
            .width(SIDE)
            .height(SIDE)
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
        let viewport = vk::PipelineViewportStateCreateInfo::builder().viewports(&[VIEWPORT]).scissors(&[AREA]);
        let raster = vk::PipelineRasterizationStateCreateInfo::builder().line_width(1.0);
        let samples = vk::PipelineMultisampleStateCreateInfo::builder().rasterization_samples(vk::SampleCountFlags::_1);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default();
        let adding = [vk::PipelineColorBlendAttachmentState::builder()
            .blend_enable(true)
            .src_color_blend_factor(vk::BlendFactor::ONE)
            .dst_color_blend_factor(vk::BlendFactor::ONE)
            .color_write_mask(vk::ColorComponentFlags::all())];
        let blend = vk::PipelineColorBlendStateCreateInfo::builder().attachments(&adding);
        let mut rendering =
            vk::PipelineRenderingCreateInfo::builder().view_mask(self.view_mask).color_attachment_formats(&[FORMAT]);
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

    /// The heavy and the light pipeline for `subpass`, with `geometry` before the fragment stage.
    pub fn painters_of(&self, geometry: &[Shader], subpass: u32) -> [vk::Pipeline; 2] {
        fragment_shaders().map(|fragment| {
            let shaders = geometry.iter().chain([&fragment]);
            let stages = shaders.map(|shader| shader.stage_info(self.gpu.module(shader)));
            self.pipeline(&stages.collect::<Vec<_>>(), |info| info.subpass = subpass)
        })
    }

    /// The heavy and the light pipeline.
    pub fn painters(&self) -> [vk::Pipeline; 2] {
        self.painters_of(&[vertex_shader()], 0)
    }

    pub fn pass_begin_info(&self) -> vk::RenderPassBeginInfoBuilder<'static> {
        vk::RenderPassBeginInfo::builder().render_pass(self.pass).framebuffer(self.framebuffer).render_area(AREA)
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
        let info = vk::RenderingInfo::builder()
            .flags(flags)
            .render_area(AREA)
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

    /// Executes one pass, of whichever kind the canvas is for, that holds `commands`.
    pub fn run_pass(&self, commands: impl FnOnce(vk::CommandBuffer)) {
        self.gpu.run(|cmd| {
            if self.pass.is_null() {
                self.in_rendering(cmd, vk::RenderingFlags::empty(), || commands(cmd));
            } else {
                self.in_pass(cmd, vk::SubpassContents::INLINE, || commands(cmd));
            }
        });
    }

    pub fn bind(&self, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
        let graphics = vk::PipelineBindPoint::GRAPHICS;
        validated!(self.gpu.cmd_bind_pipeline(cmd, graphics, pipeline));
    }

    /// Records a round in which `draw` makes each draw.
    pub fn round_by(&self, cmd: vk::CommandBuffer, [heavy, light]: [vk::Pipeline; 2], draw: impl Fn()) {
        for pipeline in round_of(heavy, light) {
            self.bind(cmd, pipeline);
            draw();
        }
    }

    pub fn round(&self, cmd: vk::CommandBuffer, painters: [vk::Pipeline; 2]) {
        self.round_by(cmd, painters, || validated!(self.gpu.cmd_draw(cmd, 3, 1, 0, 0)));
    }

    pub fn output(&self) {
        let size = SIDE * SIDE * 4 * self.image.range.layer_count;
        let texels = self.gpu.buffer(size.into(), vk::BufferUsageFlags::TRANSFER_DST);
        let (image, region) = (self.image.handle, [self.image.packed_region()]);
        self.gpu.run(|cmd| {
            validated!(self.gpu.cmd_copy_image_to_buffer(cmd, image, LAYOUT, texels.handle, &region));
        });
        assert_ne!(texels.words()[0], 0, "nothing was drawn");
        output(&texels.bytes());
    }
}

/// The check for a program that draws `rounds` rounds in `passes` passes, with and without
/// `--draws`.
pub fn records_painting(passes: u64, rounds: u64) -> impl Fn(&Program) {
    move |program| {
        assert_timed_by_pass(&program.record(&[]).report, passes, rounds);
        assert_timed_by_draw(&program.record(&["--draws"]).report, passes, rounds);
    }
}

#[track_caller]
pub fn assert_painting_counted(report: &Report, passes: u64, rounds: u64) {
    assert_eq!(report.untimed, 0, "{:?}", report.untimed_reasons);
    assert_eq!(report.draws, rounds * 5);
    let calls: u64 = report.passes.iter().map(|pass| pass.calls).sum();
    assert_eq!(calls, passes, "{:?}", report.passes);
    assert!(report.passes.iter().all(|pass| pass.gpu_ns > 0));
    for (name, calls) in [("heavy_paint", rounds), ("light_paint", rounds * 4)] {
        let shader = report.shader(name);
        assert_eq!((shader.stage.as_str(), shader.calls), ("fragment", calls));
    }
}

#[track_caller]
pub fn assert_timed_by_pass(report: &Report, passes: u64, rounds: u64) {
    assert_painting_counted(report, passes, rounds);
    assert_eq!(report.shader("heavy_paint").gpu_ns, None);
}

#[track_caller]
pub fn assert_timed_by_draw(report: &Report, passes: u64, rounds: u64) {
    assert_painting_counted(report, passes, rounds);
    let [heavy, light] = ["heavy_paint", "light_paint"].map(|name| report.shader(name));
    assert!(heavy.median_ns > light.median_ns, "{heavy:?} {light:?}");
    let in_passes: u64 = report.passes.iter().map(|pass| pass.gpu_ns).sum();
    let in_draws = heavy.gpu_ns.unwrap() + light.gpu_ns.unwrap();
    assert!(in_draws <= in_passes, "{heavy:?} {light:?} {:?}", report.passes);
}
