//! Shaders outside whole pipelines: libraries and shader objects.

use std::ptr;

use vk::{ExtShaderObjectExtensionDeviceCommands, ShaderStageFlags as Stage};

use super::{Canvas, rendering_setup};
use crate::prelude::*;

/// The release of the validation layer that knows shader objects and maintenance5.
pub const RECENT_VALIDATION: u32 = 261;

/// Vulkan 1.1 with graphics pipeline libraries.
pub fn library_setup() -> Setup {
    type Features = vk::PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT;
    Setup::vulkan(1, 1)
        .extension(vk::KHR_PIPELINE_LIBRARY_EXTENSION)
        .extension(vk::EXT_GRAPHICS_PIPELINE_LIBRARY_EXTENSION)
        .feature::<Features>(|f| &mut f.graphics_pipeline_library)
}

/// A pipeline whose only purpose is to supply `parts` to another.
pub fn library(
    canvas: &Canvas,
    parts: vk::GraphicsPipelineLibraryFlagsEXT,
    stage: vk::PipelineShaderStageCreateInfoBuilder,
) -> vk::Pipeline {
    let parts = vk::GraphicsPipelineLibraryCreateInfoEXT::builder().flags(parts);
    canvas.pipeline(&[stage], |info| {
        info.flags = vk::PipelineCreateFlags::LIBRARY_KHR;
        info.next = ptr::from_ref(&parts).cast();
    })
}

pub fn shader_object_case() -> Case {
    let setup = rendering_setup()
        .extension(vk::EXT_SHADER_OBJECT_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderObjectFeaturesEXT>(|f| &mut f.shader_object);
    Case::new(setup).needs_validation(RECENT_VALIDATION).must_run_on(CURRENT_LAVAPIPE)
}

pub fn shader_object_info<'a>(
    shader: &'a Shader,
    sets: &'a [vk::DescriptorSetLayout],
) -> vk::ShaderCreateInfoEXTBuilder<'a> {
    let mut info = vk::ShaderCreateInfoEXT::builder()
        .stage(shader.stage)
        .code_type(vk::ShaderCodeTypeEXT::SPIRV)
        .name(shader.name.as_bytes_with_nul())
        .set_layouts(sets);
    info.code = shader.words.as_ptr().cast();
    info.code_size = size_of_val(shader.words.as_slice());
    if shader.stage == Stage::VERTEX {
        info.next_stage = Stage::FRAGMENT;
    }
    info
}

pub fn shader_object(gpu: &Gpu, shader: &Shader, sets: &[vk::DescriptorSetLayout]) -> vk::ShaderEXT {
    let created = validated!(gpu.create_shaders_ext(&[shader_object_info(shader, sets)], None));
    gpu.own(created.map(|(shaders, _)| shaders[0]))
}

/// Sets all that a pipeline would have fixed.
pub fn set_drawing_state(canvas: &Canvas, cmd: vk::CommandBuffer) {
    let gpu = canvas.gpu;
    let one_sample = vk::SampleCountFlags::_1;
    let bindings: &[vk::VertexInputBindingDescription2EXT] = &[];
    let attributes: &[vk::VertexInputAttributeDescription2EXT] = &[];
    validated!({
        gpu.cmd_set_vertex_input_ext(cmd, bindings, attributes);
        gpu.cmd_set_primitive_topology(cmd, vk::PrimitiveTopology::TRIANGLE_LIST);
        gpu.cmd_set_primitive_restart_enable(cmd, false);
        gpu.cmd_set_viewport_with_count(cmd, &[canvas.viewport()]);
        gpu.cmd_set_scissor_with_count(cmd, &[canvas.area]);
        gpu.cmd_set_rasterizer_discard_enable(cmd, false);
        gpu.cmd_set_polygon_mode_ext(cmd, vk::PolygonMode::FILL);
        gpu.cmd_set_cull_mode(cmd, vk::CullModeFlags::NONE);
        gpu.cmd_set_front_face(cmd, vk::FrontFace::CLOCKWISE);
        gpu.cmd_set_rasterization_samples_ext(cmd, one_sample);
        gpu.cmd_set_sample_mask_ext(cmd, one_sample, Some(&1));
        gpu.cmd_set_alpha_to_coverage_enable_ext(cmd, false);
        gpu.cmd_set_depth_test_enable(cmd, false);
        gpu.cmd_set_depth_write_enable(cmd, false);
        gpu.cmd_set_depth_bias_enable(cmd, false);
        gpu.cmd_set_stencil_test_enable(cmd, false);
        gpu.cmd_set_color_blend_enable_ext(cmd, 0, &[vk::FALSE]);
        gpu.cmd_set_color_write_mask_ext(cmd, 0, &[vk::ColorComponentFlags::all()]);
    });
}
