//! The ways in which a shader gets to be the one that runs.

use std::collections::HashSet;
use std::ptr;

use shaderprof_suite::parts::{
    RECENT_VALIDATION, library, library_setup, set_drawing_state, shader_object, shader_object_case,
};
use shaderprof_suite::prelude::*;
use vk::{ExtShaderObjectExtensionDeviceCommands, ShaderStageFlags as Stage};

use crate::support::canvas::{Canvas, Rounds, fragment_shaders, records_painting, rendering_setup, vertex_shader};
use crate::support::planted::{Planted, assert_charged, heavy_shader, light_shader, one_round, records_rounds};
use crate::support::round_of;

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
    Case::new(setup).needs_validation(RECENT_VALIDATION).must_run_on(CURRENT_LAVAPIPE).run(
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

#[test]
fn pipelines_linked_from_libraries() {
    use vk::GraphicsPipelineLibraryFlagsEXT as Part;
    Case::new(library_setup()).run(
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

#[test]
fn graphics_shader_objects_after_a_pipeline() {
    shader_object_case().run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1);
            let vertex = shader_object(gpu, &vertex_shader(), &[]);
            let [heavy, light] = fragment_shaders().map(|shader| shader_object(gpu, &shader, &[]));
            canvas.run_pass(|cmd| {
                canvas.round(cmd, canvas.painters());
                set_drawing_state(&canvas, cmd);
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
