//! Makes a graphics pipeline around some shaders. Its fixed state is the plainest that uses all their inputs and outputs.

use std::collections::BTreeMap;

use shaderprof_base::Stage;
use shaderprof_gpu::Owned;
use shaderprof_spirv::{Scalar, Varying};
use vulkanalia::prelude::v1_1::*;

use super::Part;
use crate::{Context, Result};

/// A location holds up to four words, and each gets that much of a vertex.
const LOCATION_BYTES: u32 = 16;

/// The format with this many channels of 32 bits, or of 64 for a scalar of that width.
fn wide_format(scalar: Scalar, channels: u32) -> vk::Format {
    // Vulkan numbers these formats by their channels, and within that as unsigned, signed and floating point.
    let first = if scalar.bytes() == 8 { vk::Format::R64_UINT } else { vk::Format::R32_UINT };
    let kind = match scalar {
        Scalar::Float(_) => 2,
        Scalar::Int(_) => 1,
        _ => 0,
    };
    vk::Format::from_raw(first.as_raw() + 3 * (channels.clamp(1, 4) as i32 - 1) + kind)
}

/// The type of each location, and how many of its components are needed.
fn by_location(mut varyings: Vec<Varying>) -> BTreeMap<u32, (Scalar, u32)> {
    let end = |varying: &Varying| varying.component.saturating_add(varying.components);
    varyings.sort_by_key(end);
    varyings.iter().map(|varying| (varying.location, (varying.scalar, end(varying)))).collect()
}

/// A pass with a depth attachment, an input attachment, and then the `colours`.
fn render_pass(context: &Context, colours: &[vk::Format], inputs: u32) -> Result<Owned<vk::RenderPass>> {
    let layout = vk::ImageLayout::GENERAL;
    let describe = |&format: &vk::Format| vk::AttachmentDescription {
        format,
        samples: vk::SampleCountFlags::_1,
        initial_layout: layout,
        final_layout: layout,
        ..Default::default()
    };
    let attachments: Vec<_> =
        [vk::Format::D16_UNORM, vk::Format::R8G8B8A8_UNORM].iter().chain(colours).map(describe).collect();
    let reference = |attachment| vk::AttachmentReference { attachment, layout };
    let (depth, inputs) = (reference(0), vec![reference(1); inputs as usize]);
    let colours: Vec<_> = (2..attachments.len() as u32).map(reference).collect();
    let subpass = vk::SubpassDescription::builder().input_attachments(&inputs).color_attachments(&colours);
    let subpasses = [subpass.depth_stencil_attachment(&depth)];
    let info = vk::RenderPassCreateInfo::builder().attachments(&attachments).subpasses(&subpasses);
    // SAFETY: every device can draw to these formats, and `info` points only to locals.
    unsafe { Ok(Owned::new(context.device(), context.device().create_render_pass(&info, None)?)) }
}

fn topology(parts: &[Part]) -> vk::PrimitiveTopology {
    let geometry = parts.iter().find(|part| part.stage == Stage::Geometry);
    match geometry.map(|part| part.specialized.input_vertices(&part.entry)) {
        _ if parts.iter().any(|part| part.stage == Stage::TessellationControl) => vk::PrimitiveTopology::PATCH_LIST,
        Some(1) => vk::PrimitiveTopology::POINT_LIST,
        Some(2) => vk::PrimitiveTopology::LINE_LIST,
        Some(4) => vk::PrimitiveTopology::LINE_LIST_WITH_ADJACENCY,
        Some(6) => vk::PrimitiveTopology::TRIANGLE_LIST_WITH_ADJACENCY,
        _ => vk::PrimitiveTopology::TRIANGLE_LIST,
    }
}

pub(super) fn pipeline(
    context: &Context,
    parts: &[Part],
    stages: &[vk::PipelineShaderStageCreateInfo],
    layout: vk::PipelineLayout,
    flags: vk::PipelineCreateFlags,
) -> Result<Owned<vk::Pipeline>> {
    let [vertex, fragment] =
        [Stage::Vertex, Stage::Fragment].map(|stage| parts.iter().find(|part| part.stage == stage));
    let inputs = by_location(vertex.map(|part| part.specialized.inputs(&part.entry, part.stage)).unwrap_or_default());
    let outputs =
        by_location(fragment.map(|part| part.specialized.outputs(&part.entry, part.stage)).unwrap_or_default());
    let ends = [&inputs, &outputs].map(|used| used.last_key_value().map_or(0, |(location, _)| location + 1));
    let limits = &context.adapter().properties.limits;
    if ends[0] > limits.max_vertex_input_attributes || ends[1] > limits.max_color_attachments {
        return Err(context
            .adapter()
            .lacks(format!("{} vertex attributes with {} colour attachments", ends[0], ends[1])));
    }

    let attribute = |(&location, &(scalar, channels))| vk::VertexInputAttributeDescription {
        location,
        binding: 0,
        format: wide_format(scalar, channels),
        offset: location * LOCATION_BYTES,
    };
    let attributes: Vec<_> = inputs.iter().map(attribute).collect();
    let bindings = [vk::VertexInputBindingDescription::builder().stride((ends[0] + 1) * LOCATION_BYTES)];
    let vertices = vk::PipelineVertexInputStateCreateInfo::builder().vertex_binding_descriptions(&bindings);
    let vertices = vertices.vertex_attribute_descriptions(&attributes);
    let colour = |location| match outputs.get(&location) {
        Some(&(scalar @ (Scalar::Int(_) | Scalar::Uint(_)), _)) => wide_format(scalar, 4),
        _ => vk::Format::R8G8B8A8_UNORM,
    };
    let colours: Vec<_> = (0..ends[1]).map(colour).collect();
    let pass = render_pass(context, &colours, fragment.map_or(0, |part| part.module.input_attachments()))?;

    let assembly = vk::PipelineInputAssemblyStateCreateInfo::builder().topology(topology(parts));
    let tessellation = vk::PipelineTessellationStateCreateInfo::builder().patch_control_points(3);
    let viewports = vk::PipelineViewportStateCreateInfo::builder().viewport_count(1).scissor_count(1);
    let rasterization = vk::PipelineRasterizationStateCreateInfo::builder().line_width(1.0);
    let samples = vk::PipelineMultisampleStateCreateInfo::builder().rasterization_samples(vk::SampleCountFlags::_1);
    let depth = vk::PipelineDepthStencilStateCreateInfo::builder().depth_test_enable(true).depth_write_enable(true);
    let depth = depth.depth_compare_op(vk::CompareOp::LESS);
    let writes_all = vk::PipelineColorBlendAttachmentState::builder().color_write_mask(vk::ColorComponentFlags::all());
    let reads_both = writes_all.blend_enable(true).src_color_blend_factor(vk::BlendFactor::ONE);
    let reads_both = reads_both.src_alpha_blend_factor(vk::BlendFactor::ONE);
    let reads_both = reads_both.dst_color_blend_factor(vk::BlendFactor::SRC1_COLOR);
    let reads_both = reads_both.dst_alpha_blend_factor(vk::BlendFactor::SRC1_ALPHA);
    let has_second_source = fragment.is_some_and(|part| part.module.has_second_source());
    let blends = vec![if has_second_source { reads_both } else { writes_all }; colours.len()];
    let blending = vk::PipelineColorBlendStateCreateInfo::builder().attachments(&blends);
    let dynamic = [vk::DynamicState::VIEWPORT, vk::DynamicState::SCISSOR];
    let dynamic = vk::PipelineDynamicStateCreateInfo::builder().dynamic_states(&dynamic);
    let info = vk::GraphicsPipelineCreateInfo::builder()
        .flags(flags)
        .stages(stages)
        .vertex_input_state(&vertices)
        .input_assembly_state(&assembly)
        .tessellation_state(&tessellation)
        .viewport_state(&viewports)
        .rasterization_state(&rasterization)
        .multisample_state(&samples)
        .depth_stencil_state(&depth)
        .color_blend_state(&blending)
        .dynamic_state(&dynamic)
        .layout(layout)
        .render_pass(*pass);
    // SAFETY: the state and the layout were made to fit the shaders, and the stages' setups are alive.
    unsafe {
        let (pipelines, _) = context.device().create_graphics_pipelines(vk::PipelineCache::null(), &[info], None)?;
        Ok(Owned::new(context.device(), *pipelines.first().ok_or(vk::ErrorCode::UNKNOWN)?))
    }
}
