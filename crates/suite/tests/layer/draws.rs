//! Every kind of draw under `--draws`.

use std::ptr;

use shaderprof_suite::parts::Shape;
use shaderprof_suite::prelude::*;
use shaderprof_trace::{DrawCounts, WorkKind};
use vk::{ExtMeshShaderExtensionDeviceCommands, ExtTransformFeedbackExtensionDeviceCommands};

use crate::support::canvas::{
    CORNER, Canvas, HEAVY_PAINT_STEPS, Rounds, assert_timed_by_draw, covering_fragments, vertex_shader,
};
use crate::support::trace::Trace;

/// The stride of an indirect command, which is enough for every kind.
const STRIDE: u32 = 20;

/// A buffer of indirect arguments, or of a draw count.
fn arguments(gpu: &Gpu, words: &[u32]) -> vk::Buffer {
    gpu.buffer_with(words, vk::BufferUsageFlags::INDIRECT_BUFFER).handle
}

/// Draws a round with each of `kinds`, in one pass.
fn draw_rounds(gpu: &Gpu, geometry: &[Shader], kinds: &[&dyn Fn(vk::CommandBuffer)]) {
    let canvas = Canvas::new(gpu, 1).with_pass(1);
    let painters = canvas.painters_of(geometry, 0);
    let indices = gpu.buffer_with(&[0_u32, 1, 2], vk::BufferUsageFlags::INDEX_BUFFER);
    canvas.run_pass(|cmd| {
        validated!(gpu.cmd_bind_index_buffer(cmd, indices.handle, 0, vk::IndexType::UINT32));
        for draw in kinds {
            canvas.round_by(cmd, painters, || draw(cmd));
        }
    });
    canvas.output();
}

/// The check for `rounds` rounds whose other shaders are `geometry`, as names and stages.
fn records_draws(rounds: u64, geometry: &[(&str, &str)]) -> impl Fn(&Program) {
    move |program| {
        let recording = program.record(&["--draws"]);
        if program.driver_kind().is_lavapipe() {
            let has_vertices = geometry == VERTEX;
            let (vertices, primitives) = (has_vertices.then_some(3), has_vertices.then_some(1));
            let fragments = Some(covering_fragments(program));
            for draw in Trace::of(&recording).of_kind(WorkKind::Draw) {
                assert_eq!(draw.draw_counts, DrawCounts { vertices, primitives, fragments });
            }
        }
        let report = recording.report;
        assert_timed_by_draw(&report, 1, rounds);
        let fragments = ["heavy_paint", "light_paint"].map(|name| report.shader(name).gpu_ns);
        for (name, stage) in geometry {
            let shader = report.shader(name);
            assert_eq!((shader.stage.as_str(), shader.calls), (*stage, report.draws));
            assert_eq!(shader.gpu_ns, fragments.into_iter().sum());
        }
    }
}

const VERTEX: &[(&str, &str)] = &[("corners", "vertex")];

#[test]
fn direct_indexed_and_indirect() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let triangle = arguments(gpu, &[3, 1, 0, 0, 0]);
            draw_rounds(
                gpu,
                &[vertex_shader()],
                &[
                    &|cmd| validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0)),
                    &|cmd| validated!(gpu.cmd_draw_indexed(cmd, 3, 1, 0, 0, 0)),
                    &|cmd| validated!(gpu.cmd_draw_indirect(cmd, triangle, 0, 1, STRIDE)),
                    &|cmd| validated!(gpu.cmd_draw_indexed_indirect(cmd, triangle, 0, 1, STRIDE)),
                ],
            );
        },
        records_draws(4, VERTEX),
    );
}

#[test]
fn indirect_with_a_count() {
    let setup = Setup::vulkan(1, 2).feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.draw_indirect_count);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let (list, one) = (arguments(gpu, &[3, 1, 0, 0, 0]), arguments(gpu, &[1]));
            let plain = |cmd| validated!(gpu.cmd_draw_indirect_count(cmd, list, 0, one, 0, 1, STRIDE));
            let indexed = |cmd| {
                validated!(gpu.cmd_draw_indexed_indirect_count(cmd, list, 0, one, 0, 1, STRIDE));
            };
            draw_rounds(gpu, &[vertex_shader()], &[&plain, &indexed]);
        },
        records_draws(2, VERTEX),
    );
}

#[test]
fn multi_draw() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::EXT_MULTI_DRAW_EXTENSION)
        .feature::<vk::PhysicalDeviceMultiDrawFeaturesEXT>(|f| &mut f.multi_draw);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let vertices = vk::MultiDrawInfoEXT::builder().vertex_count(3).build();
            let indices = vk::MultiDrawIndexedInfoEXT::builder().index_count(3).build();
            let raw = gpu.commands();
            let plain = |cmd| validated!((raw.cmd_draw_multi_ext)(cmd, 1, &vertices, 1, 0, STRIDE));
            let indexed = |cmd| {
                let no_offset = ptr::null();
                validated!((raw.cmd_draw_multi_indexed_ext)(cmd, 1, &indices, 1, 0, STRIDE, no_offset));
            };
            draw_rounds(gpu, &[vertex_shader()], &[&plain, &indexed]);
        },
        records_draws(2, VERTEX),
    );
}

#[test]
fn indirect_by_byte_count() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::EXT_TRANSFORM_FEEDBACK_EXTENSION)
        .feature::<vk::PhysicalDeviceTransformFeedbackFeaturesEXT>(|f| &mut f.transform_feedback);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let bytes = arguments(gpu, &[3 * STRIDE]);
            let draw = |cmd| {
                validated!(gpu.cmd_draw_indirect_byte_count_ext(cmd, 1, 0, bytes, 0, 0, STRIDE));
            };
            draw_rounds(gpu, &[vertex_shader()], &[&draw, &draw]);
        },
        records_draws(2, VERTEX),
    );
}

#[test]
fn mesh_tasks() {
    let setup = Setup::vulkan(1, 2)
        .extension(vk::EXT_MESH_SHADER_EXTENSION)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.draw_indirect_count)
        .feature::<vk::PhysicalDeviceMeshShaderFeaturesEXT>(|f| &mut f.task_shader)
        .feature::<vk::PhysicalDeviceMeshShaderFeaturesEXT>(|f| &mut f.mesh_shader);
    Case::new(setup).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let compile = |stage, name, body: &str| {
                let source = format!("#extension GL_EXT_mesh_shader : require\n{CORNER}{body}");
                Shader::compile(stage, "vulkan1.2", name, &source)
            };
            let task = "void main() { EmitMeshTasksEXT(1, 1, 1); }";
            let mesh = "
                layout(triangles, max_vertices = 3, max_primitives = 1) out;
                void main() {
                    SetMeshOutputsEXT(3, 1);
                    for (uint i = 0; i < 3; i++) gl_MeshVerticesEXT[i].gl_Position = corner(i);
                    gl_PrimitiveTriangleIndicesEXT[0] = uvec3(0, 1, 2);
                }";
            let geometry = [
                compile(vk::ShaderStageFlags::TASK_EXT, "spawn", task),
                compile(vk::ShaderStageFlags::MESH_EXT, "triangle", mesh),
            ];
            let ones = arguments(gpu, &[1; 5]);
            let direct = |cmd| validated!(gpu.cmd_draw_mesh_tasks_ext(cmd, 1, 1, 1));
            let indirect = |cmd| validated!(gpu.cmd_draw_mesh_tasks_indirect_ext(cmd, ones, 0, 1, STRIDE));
            let counted = |cmd| {
                validated!(gpu.cmd_draw_mesh_tasks_indirect_count_ext(cmd, ones, 0, ones, 0, 1, STRIDE));
            };
            draw_rounds(gpu, &geometry, &[&direct, &indirect, &counted]);
        },
        records_draws(3, &[("spawn", "task"), ("triangle", "mesh")]),
    );
}

/// The pixels in a row that crosses 64 of lavapipe's tiles.
const WIDE_ROW: u32 = 4096;

/// Passes over several of lavapipe's tiles, each with one round. A timestamp that is taken tile by tile along with
/// the next draw gives most of the heavy draw's time to the light one before it, and the sum still fits the pass.
fn rounds_over_several_tiles(gpu: &Gpu) {
    let canvas = Canvas::shaped(gpu, Shape::plain([WIDE_ROW, 1])).with_pass(1);
    let painters = canvas.painters();
    for _ in 0..3 {
        canvas.run_pass(|cmd| canvas.round(cmd, painters));
    }
    canvas.output();
}

#[test]
fn each_draw_keeps_its_own_time_on_a_target_of_several_tiles() {
    Case::new(Setup::vulkan(1, 0)).run(rounds_over_several_tiles, |program| {
        let report = program.with_variable("LP_NUM_THREADS", "1").record(&["--draws"]).report;
        assert_timed_by_draw(&report, 3, 3);
        if program.driver_kind().is_lavapipe() {
            // Its one thread takes at least a nanosecond for each step of 16 pixels. One tile takes far less than all
            // that.
            let (heavy, least_ns) = (report.shader("heavy_paint"), u64::from(WIDE_ROW / 16 * HEAVY_PAINT_STEPS));
            assert!(heavy.median_ns >= Some(least_ns), "{heavy:?}");
        }
    });
}

#[test]
fn a_pass_that_its_draws_cannot_explain_is_shared_out_as_an_estimate() {
    Case::new(Setup::vulkan(1, 0)).with_counting_clock().quirk(Quirk::DeferredDraws).on_one_driver().run(
        |gpu| {
            let canvas = Canvas::shaped(gpu, Shape::plain([64, 32])).with_pass(1);
            let [heavy, _] = canvas.painters();
            for _ in 0..3 {
                canvas.run_pass(|cmd| {
                    canvas.bind(cmd, heavy);
                    validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0));
                });
            }
            canvas.output();
        },
        |program| {
            let report = program.record(&["--draws"]).report;
            let shader = report.shader("heavy_paint");
            assert!(shader.estimated && shader.gpu_ns == Some(report.passes[0].gpu_ns), "{report:?}");
            assert!(report.notes.iter().any(|note| note.contains("estimate")), "{:?}", report.notes);
            let answer = program.run(program.command_under(&["profile", "-o", "profile", "--top", "1"])).succeeded();
            assert!(answer.stderr.contains("heavy_paint (fragment): an estimated "), "{answer}");
        },
    );
}
