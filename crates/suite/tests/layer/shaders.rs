//! The ways in which a shader gets to be the one that runs.

use std::collections::HashSet;
use std::ptr;

use shaderprof_suite::prelude::*;
use vk::{ExtShaderObjectExtensionDeviceCommands, ShaderStageFlags as Stage};

use crate::support::canvas::{
    AREA, Canvas, VIEWPORT, fragment_shaders, records_painting, rendering_setup, vertex_shader,
};
use crate::support::planted::{Planted, assert_charged, heavy_shader, light_shader, one_round, records_rounds};
use crate::support::round_of;

/// The release of the validation layer that knows shader objects and maintenance5.
const RECENT_VALIDATION: u32 = 261;

#[test]
fn modules_destroyed_before_their_pipelines_run() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::with(gpu, |layout, shader| {
                let module = gpu.module(shader);
                let pipeline = gpu.compute_pipeline_of(layout, &shader.stage_info(module));
                gpu.destroy(module);
                pipeline
            });
            planted.run_round();
            planted.output();
        },
        records_rounds(1),
    );
}

#[test]
fn inline_modules_are_the_same_shaders_as_plain_ones() {
    let setup = rendering_setup()
        .extension(vk::KHR_MAINTENANCE5_EXTENSION)
        .feature::<vk::PhysicalDeviceMaintenance5Features>(|f| &mut f.maintenance5);
    Case::new(setup).needs_validation(RECENT_VALIDATION).run(
        |gpu| {
            let planted = Planted::with(gpu, |layout, shader| {
                let mut module = shader.module_info();
                let stage = shader.stage_info(vk::ShaderModule::null());
                gpu.compute_pipeline_of(layout, &stage.push_next(&mut module))
            });
            planted.run_round();
            planted.output();
            one_round(gpu);
        },
        records_rounds(2),
    );
}

#[test]
fn specialization_tells_shaders_apart_and_hashes_repeat() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let source = "
                layout(constant_id = 0) const uint step = 0;
                layout(binding = 0) buffer Data { uint value; };
                void main() { value = value * 3 + step; }";
            let shader = Shader::compute("stepper", source);
            let module = gpu.module(&shader);
            for step in [1_u32, 2, 1] {
                let (entry, data) = ([vk::SpecializationMapEntry::builder().size(4)], step.to_ne_bytes());
                let constants = vk::SpecializationInfo::builder().map_entries(&entry).data(&data);
                let stage = shader.stage_info(module).specialization_info(&constants);
                let pipeline = gpu.compute_pipeline_of(planted.layout, &stage);
                gpu.run(|cmd| planted.dispatch(cmd, pipeline, 1));
            }
            planted.output();
        },
        |program| {
            let [hashes, again] = [(); 2].map(|()| {
                let rows = program.record(&[]).report.dispatch_list.into_iter();
                rows.map(|row| row.hash).collect::<Vec<_>>()
            });
            assert!(hashes[0] != hashes[1] && hashes[0] == hashes[2], "{hashes:?}");
            assert_eq!(hashes, again);
        },
    );
}

#[test]
fn handles_reused_for_other_shaders() {
    const ROUNDS: u64 = 4;
    Case::new(Setup::vulkan(1, 0)).with_driver_handles().run(
        |gpu| {
            let planted = Planted::new(gpu);
            let mut handles = HashSet::new();
            for _ in 0..ROUNDS {
                for shader in round_of(&heavy_shader("heavy"), &light_shader("light")) {
                    let module = gpu.module(shader);
                    let pipeline = gpu.compute_pipeline_of(planted.layout, &shader.stage_info(module));
                    // The first dispatch includes the compilation.
                    gpu.run(|cmd| (0..2).for_each(|_| planted.dispatch(cmd, pipeline, 1)));
                    gpu.destroy(pipeline);
                    gpu.destroy(module);
                    handles.extend([module.as_raw(), pipeline.as_raw()]);
                }
            }
            // Only Mesa's allocations repeat reliably.
            let is_mesa = gpu.properties().vendor_id == vk::VendorId::MESA.as_raw() as u32;
            assert!(!is_mesa || (handles.len() as u64) < ROUNDS * 10, "no handle was reused");
            planted.output();
        },
        records_rounds(ROUNDS * 2),
    );
}

#[test]
fn a_graphics_pipeline_bound_between_dispatches() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let (planted, canvas) = (Planted::new(gpu), Canvas::new(gpu, 1).with_pass(1));
            let [painter, _] = canvas.painters();
            gpu.run(|cmd| {
                for pipeline in round_of(planted.heavy, planted.light) {
                    planted.bind(cmd, pipeline);
                    canvas.bind(cmd, painter);
                    planted.dispatch_bound(cmd, 1);
                }
            });
            planted.output();
        },
        records_rounds(1),
    );
}

/// A pipeline whose only purpose is to supply `parts` to another.
fn library(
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

#[test]
fn pipelines_linked_from_libraries() {
    use vk::GraphicsPipelineLibraryFlagsEXT as Part;
    type Features = vk::PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT;
    let setup = Setup::vulkan(1, 1)
        .extension(vk::KHR_PIPELINE_LIBRARY_EXTENSION)
        .extension(vk::EXT_GRAPHICS_PIPELINE_LIBRARY_EXTENSION)
        .feature::<Features>(|f| &mut f.graphics_pipeline_library);
    Case::new(setup).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let front = Part::VERTEX_INPUT_INTERFACE | Part::PRE_RASTERIZATION_SHADERS;
            let back = Part::FRAGMENT_SHADER | Part::FRAGMENT_OUTPUT_INTERFACE;
            let vertex = vertex_shader();
            let front = library(&canvas, front, vertex.stage_info(gpu.module(&vertex)));
            let painters = fragment_shaders().map(|shader| {
                let mut inline = shader.module_info();
                let stage = shader.stage_info(vk::ShaderModule::null()).push_next(&mut inline);
                let libraries = [front, library(&canvas, back, stage)];
                let link = vk::PipelineLibraryCreateInfoKHR::builder().libraries(&libraries);
                canvas.pipeline(&[], |info| info.next = ptr::from_ref(&link).cast())
            });
            canvas.run_pass(|cmd| (0..2).for_each(|_| canvas.round(cmd, painters)));
            canvas.output();
        },
        |program| {
            records_painting(1, 2)(program);
            assert_eq!(program.record(&[]).report.shader("corners").calls, 10);
        },
    );
}

fn shader_object_case() -> Case {
    let setup = rendering_setup()
        .extension(vk::EXT_SHADER_OBJECT_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderObjectFeaturesEXT>(|f| &mut f.shader_object);
    Case::new(setup).needs_validation(RECENT_VALIDATION)
}

fn shader_object(gpu: &Gpu, shader: &Shader, sets: &[vk::DescriptorSetLayout]) -> vk::ShaderEXT {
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
    let created = validated!(gpu.create_shaders_ext(&[info], None));
    gpu.own(created.map(|(shaders, _)| shaders[0]))
}

#[test]
fn compute_shader_objects_in_turn_with_pipelines() {
    shader_object_case().run(
        |gpu| {
            let planted = Planted::new(gpu);
            let [heavy, light] = [heavy_shader("heavy_object"), light_shader("light_object")]
                .map(|shader| shader_object(gpu, &shader, &[planted.set_layout]));
            gpu.run(|cmd| {
                for _ in 0..2 {
                    planted.round(cmd);
                    for object in round_of(heavy, light) {
                        validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::COMPUTE], &[object]));
                        planted.dispatch_bound(cmd, 1);
                    }
                }
            });
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_eq!((report.dispatches, report.untimed), (20, 0));
            assert_charged(&report, ["heavy", "light"], 2);
            assert_charged(&report, ["heavy_object", "light_object"], 2);
        },
    );
}

/// Sets all that a pipeline would have fixed.
fn set_drawing_state(gpu: &Gpu, cmd: vk::CommandBuffer) {
    let one_sample = vk::SampleCountFlags::_1;
    let bindings: &[vk::VertexInputBindingDescription2EXT] = &[];
    let attributes: &[vk::VertexInputAttributeDescription2EXT] = &[];
    validated!({
        gpu.cmd_set_vertex_input_ext(cmd, bindings, attributes);
        gpu.cmd_set_primitive_topology(cmd, vk::PrimitiveTopology::TRIANGLE_LIST);
        gpu.cmd_set_primitive_restart_enable(cmd, false);
        gpu.cmd_set_viewport_with_count(cmd, &[VIEWPORT]);
        gpu.cmd_set_scissor_with_count(cmd, &[AREA]);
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

#[test]
fn graphics_shader_objects_after_a_pipeline() {
    shader_object_case().run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1);
            let vertex = shader_object(gpu, &vertex_shader(), &[]);
            let [heavy, light] = fragment_shaders().map(|shader| shader_object(gpu, &shader, &[]));
            canvas.run_pass(|cmd| {
                canvas.round(cmd, canvas.painters());
                set_drawing_state(gpu, cmd);
                validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::VERTEX], &[vertex]));
                for fragment in round_of(heavy, light).repeat(2) {
                    validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::FRAGMENT], &[fragment]));
                    validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0));
                }
            });
            canvas.output();
        },
        records_painting(1, 3),
    );
}
