//! The vertices, primitives and fragments of each draw under `--draws`.

use std::ptr;

use shaderprof_suite::DriverKind;
use shaderprof_suite::parts::{Shape, read_only};
use shaderprof_suite::prelude::*;
use shaderprof_trace::{DrawCounts, WorkKind};
use vk::{ExtConditionalRenderingExtensionDeviceCommands, ExtTransformFeedbackExtensionDeviceCommands};

use crate::support::canvas::{CORNER, Canvas, Rounds, covering_fragments, rendering_setup};
use crate::support::trace::Trace;
use crate::support::{query_pool, query_result, record_secondary, record_secondary_as};

const IN_PASS: vk::CommandBufferUsageFlags = vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE;
const SECONDARIES: vk::SubpassContents = vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;
const UNCOUNTED: DrawCounts = DrawCounts { vertices: None, primitives: None, fragments: None };

/// Gives the counts of a draw of so many triangles, each of which covers the canvas.
fn triangles(program: &Program) -> impl Fn(u64) -> DrawCounts {
    let each = covering_fragments(program);
    move |count| DrawCounts { vertices: Some(3 * count), primitives: Some(count), fragments: Some(each * count) }
}

/// Records a draw of each of these numbers of triangles.
fn draw(canvas: &Canvas, cmd: vk::CommandBuffer, triangles: impl IntoIterator<Item = u32>) {
    canvas.bind(cmd, canvas.painters()[1]);
    for count in triangles {
        validated!(canvas.gpu.cmd_draw(cmd, 3, count, 0, 0));
    }
}

/// The counts of each draw, all of which must have been timed, and the notes about counts.
fn counted(program: &Program) -> (Vec<DrawCounts>, Vec<String>) {
    let trace = Trace::of(&program.record(&["--draws"]));
    assert!(trace.of_kind(WorkKind::Draw).all(|draw| draw.outcome.nanoseconds().is_some()));
    let notes = trace.process.notes.iter().filter(|note| note.contains("no counts")).cloned().collect();
    (trace.of_kind(WorkKind::Draw).map(|draw| draw.draw_counts).collect(), notes)
}

/// The check for a program whose draws have these numbers of triangles.
fn counts_triangles(expected: impl IntoIterator<Item = u64>) -> impl Fn(&Program) {
    let expected: Vec<u64> = expected.into_iter().collect();
    move |program| {
        let expected: Vec<DrawCounts> = expected.iter().copied().map(triangles(program)).collect();
        let (counts, notes) = counted(program);
        if program.driver_kind() == DriverKind::SwiftShader {
            assert_eq!(counts, vec![UNCOUNTED; expected.len()]);
            assert!(matches!(&notes[..], [note] if note.contains("lacks pipelineStatisticsQuery")), "{notes:?}");
        } else {
            assert_eq!((&counts, notes), (&expected, vec![]));
        }
    }
}

fn one_pass(gpu: &Gpu) {
    let canvas = Canvas::new(gpu, 1).with_pass(1);
    canvas.run_pass(|cmd| draw(&canvas, cmd, [1, 2]));
    canvas.output();
}

#[test]
fn each_of_many_draws_is_counted_each_time_that_it_is_submitted() {
    let sizes = || (0..100).map(|index| index % 7);
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let usage = vk::CommandBufferBeginInfo::builder().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
            let frame = gpu.record_into(gpu.command_buffer(gpu.pool, vk::CommandBufferLevel::PRIMARY), &usage, |cmd| {
                canvas.in_pass(cmd, vk::SubpassContents::INLINE, || draw(&canvas, cmd, sizes()));
            });
            gpu.execute(&[frame]);
            gpu.execute(&[frame, frame]);
            canvas.output();
        },
        counts_triangles((0..3).flat_map(|_| sizes().map(u64::from))),
    );
}

#[test]
fn without_the_flag_nothing_is_counted() {
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run(one_pass, |program| {
        let trace = Trace::of(&program.record(&[]));
        assert!(trace.executions.iter().all(|execution| execution.draw_counts == UNCOUNTED));
        assert!(!trace.process.notes.iter().any(|note| note.contains("no counts")));
    });
}

#[test]
fn the_feature_goes_into_the_programs_chain_and_is_not_taken_for_its_own() {
    Case::new(Setup::vulkan(1, 1)).run(
        |gpu| {
            let features = read_only(vk::PhysicalDeviceFeatures2::default());
            let chained =
                |info: &_| vk::DeviceCreateInfo { next: features.cast(), enabled_features: ptr::null(), ..*info };
            one_pass(&gpu.sibling(&Setup::vulkan(1, 1), chained));
        },
        |program| {
            counts_triangles([1, 2])(program);
            let probed = Trace::of(&program.record(&["--draws", "--zones"]));
            let primitives = probed.of_kind(WorkKind::Draw).map(|draw| draw.draw_counts.primitives);
            assert!(primitives.eq([Some(1), Some(2)]) || program.driver_kind() == DriverKind::SwiftShader);
            assert!(probed.process.devices.values().all(|origin| origin.features.is_empty()));
        },
    );
}

#[test]
fn a_device_that_refuses_the_feature_is_made_as_the_program_asked() {
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::RefusedStatistics).run(one_pass, |program| {
        let (counts, notes) = counted(program);
        assert_eq!((counts, notes.len()), (vec![UNCOUNTED; 2], 1));
    });
}

#[test]
fn current_lavapipe_counts_pixels_and_the_old_one_counts_whole_blocks() {
    const SIDES: [u32; 5] = [1, 3, 5, 30, 200];
    Case::new(Setup::vulkan(1, 0)).must_run_on(LAVAPIPE).run(
        |gpu| {
            // Six vertices make a square, and their indices say how many pixels its side has.
            let source = "
                const uint CORNERS[6] = uint[](0, 1, 2, 2, 1, 3);
                void main() {
                    uint corner = CORNERS[gl_VertexIndex % 6];
                    gl_Position = vec4(vec2(corner & 1, corner >> 1) * (gl_VertexIndex / 6) / 128 - 1, 0, 1);
                }";
            let squares = Shader::compile(vk::ShaderStageFlags::VERTEX, "vulkan1.0", "squares", source);
            let canvas = Canvas::shaped(gpu, Shape::plain([256; 2])).with_pass(1);
            canvas.run_pass(|cmd| {
                canvas.bind(cmd, canvas.painters_of(&[squares], 0)[1]);
                for side in SIDES {
                    validated!(gpu.cmd_draw(cmd, 6, 1, 6 * side, 0));
                }
            });
            canvas.output();
        },
        |program| {
            let expected = match program.driver_kind() {
                DriverKind::CurrentLavapipe => SIDES.map(|side| u64::from(side * side)),
                // Each triangle is charged 16 fragments for each block of 4x4 pixels that it touches.
                DriverKind::OldLavapipe => [1, 2, 5, 79, 2550].map(|blocks| blocks * 16),
                DriverKind::SwiftShader | DriverKind::Other => return,
            };
            let square = |fragments| DrawCounts { vertices: Some(6), primitives: Some(2), fragments: Some(fragments) };
            assert_eq!(counted(program).0, expected.map(square));
        },
    );
}

#[test]
fn multiview_counts_the_fragments_of_all_views() {
    let setup = Setup::vulkan(1, 1).feature::<vk::PhysicalDeviceMultiviewFeatures>(|f| &mut f.multiview);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 3).with_pass(1);
            canvas.run_pass(|cmd| draw(&canvas, cmd, 1..=15));
            canvas.output();
        },
        counts_triangles((1..=15).map(|count| 3 * count)),
    );
}

#[test]
fn secondaries_and_their_primary_each_keep_their_own_counts() {
    Case::new(rendering_setup()).run(
        |gpu| {
            let (of_pass, dynamic) = (Canvas::new(gpu, 1).with_pass(1), Canvas::new(gpu, 1));
            let pass = vk::CommandBufferInheritanceInfo::builder().render_pass(of_pass.pass);
            let in_pass =
                [2, 3].map(|count| record_secondary_as(gpu, IN_PASS, &pass, |cmd| draw(&of_pass, cmd, [count])));
            let whole_pass = record_secondary(gpu, |cmd| {
                dynamic.in_rendering(cmd, vk::RenderingFlags::empty(), || draw(&dynamic, cmd, [4, 5]));
            });
            gpu.run(|cmd| {
                of_pass.in_pass(cmd, vk::SubpassContents::INLINE, || draw(&of_pass, cmd, [1]));
                of_pass.in_pass(cmd, SECONDARIES, || validated!(gpu.cmd_execute_commands(cmd, &in_pass)));
                validated!(gpu.cmd_execute_commands(cmd, &[whole_pass, whole_pass]));
                of_pass.in_pass(cmd, vk::SubpassContents::INLINE, || draw(&of_pass, cmd, [6]));
            });
            of_pass.output();
            dynamic.output();
        },
        counts_triangles([1, 2, 3, 4, 5, 4, 5, 6]),
    );
}

#[test]
fn a_pass_that_is_suspended_across_command_buffers() {
    use vk::RenderingFlags as Flags;
    Case::new(rendering_setup()).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1);
            let parts = [(Flags::SUSPENDING, 1), (Flags::RESUMING | Flags::SUSPENDING, 2), (Flags::RESUMING, 3)];
            let record =
                |(flags, count)| gpu.record(|cmd| canvas.in_rendering(cmd, flags, || draw(&canvas, cmd, [count])));
            let buffers = parts.map(record);
            gpu.execute(&buffers);
            gpu.execute(&buffers);
            canvas.output();
        },
        counts_triangles([1, 2, 3, 1, 2, 3]),
    );
}

#[test]
fn a_draw_that_conditional_rendering_discards_counts_nothing() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::EXT_CONDITIONAL_RENDERING_EXTENSION)
        .feature::<vk::PhysicalDeviceConditionalRenderingFeaturesEXT>(|f| &mut f.conditional_rendering);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let conditions = gpu.buffer_with(&[0_u32, 1], vk::BufferUsageFlags::CONDITIONAL_RENDERING_EXT);
            canvas.run_pass(|cmd| {
                for offset in [0, 4] {
                    let info = vk::ConditionalRenderingBeginInfoEXT::builder().buffer(conditions.handle).offset(offset);
                    validated!(gpu.cmd_begin_conditional_rendering_ext(cmd, &info));
                    draw(&canvas, cmd, [2]);
                    validated!(gpu.cmd_end_conditional_rendering_ext(cmd));
                }
            });
            canvas.output();
        },
        counts_triangles([0, 2]),
    );
}

#[test]
fn a_program_that_exits_without_destroying_anything_has_its_last_counts() {
    let setup = Setup::vulkan(1, 1).feature::<vk::PhysicalDeviceMultiviewFeatures>(|f| &mut f.multiview);
    Case::new(setup).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 2).with_pass(1);
            canvas.run_pass(|cmd| draw(&canvas, cmd, [1, 2]));
            output(b"drawn");
            std::process::exit(0);
        },
        counts_triangles([2, 4]),
    );
}

/// A pool of one query that has been reset.
fn reset_pool(gpu: &Gpu, info: vk::QueryPoolCreateInfoBuilder) -> vk::QueryPool {
    let pool = query_pool(gpu, info);
    gpu.run(|cmd| validated!(gpu.cmd_reset_query_pool(cmd, pool, 0, 1)));
    pool
}

#[test]
fn the_programs_own_statistics_query_keeps_its_result_and_its_draws_have_no_counts() {
    let setup = Setup::vulkan(1, 0).core_feature(|f| &mut f.pipeline_statistics_query);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let (canvas, fragments) =
                (Canvas::new(gpu, 1).with_pass(1), vk::QueryPipelineStatisticFlags::FRAGMENT_SHADER_INVOCATIONS);
            let info = vk::QueryPoolCreateInfo::builder().query_type(vk::QueryType::PIPELINE_STATISTICS);
            let statistics = reset_pool(gpu, info.pipeline_statistics(fragments));
            let occlusion = reset_pool(gpu, info.query_type(vk::QueryType::OCCLUSION));
            let begin = |cmd, pool| validated!(gpu.cmd_begin_query(cmd, pool, 0, vk::QueryControlFlags::empty()));
            canvas.run_pass(|cmd| {
                draw(&canvas, cmd, [1]);
                begin(cmd, statistics);
                begin(cmd, occlusion);
                draw(&canvas, cmd, [2]);
                validated!(gpu.cmd_end_query(cmd, occlusion, 0));
                draw(&canvas, cmd, [3]);
                validated!(gpu.cmd_end_query(cmd, statistics, 0));
                draw(&canvas, cmd, [4]);
            });
            let pass =
                vk::CommandBufferInheritanceInfo::builder().render_pass(canvas.pass).pipeline_statistics(fragments);
            let secondary = record_secondary_as(gpu, IN_PASS, &pass, |cmd| draw(&canvas, cmd, [5]));
            // No software driver can inherit a query, but a secondary buffer may still be recorded for that.
            gpu.run(|cmd| canvas.in_pass(cmd, SECONDARIES, || validated!(gpu.cmd_execute_commands(cmd, &[secondary]))));
            for pool in [statistics, occlusion] {
                output(&query_result(gpu, pool).to_ne_bytes());
            }
            canvas.output();
        },
        |program| {
            let (counts, notes) = counted(program);
            let triangles = triangles(program);
            assert_eq!(counts, [triangles(1), UNCOUNTED, UNCOUNTED, triangles(4), UNCOUNTED]);
            assert!(matches!(&notes[..], [note] if note.contains("program's own")), "{notes:?}");
        },
    );
}

#[test]
fn the_programs_other_queries_keep_their_results() {
    let setup = Setup::vulkan(1, 1)
        .core_feature(|f| &mut f.occlusion_query_precise)
        .extension(vk::EXT_TRANSFORM_FEEDBACK_EXTENSION)
        .extension(vk::EXT_PRIMITIVES_GENERATED_QUERY_EXTENSION)
        .feature::<vk::PhysicalDeviceTransformFeedbackFeaturesEXT>(|f| &mut f.transform_feedback)
        .feature::<vk::PhysicalDevicePrimitivesGeneratedQueryFeaturesEXT>(|f| &mut f.primitives_generated_query);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            use vk::{QueryControlFlags as Control, QueryType as Type};
            let source = format!(
                "{} layout(location = 0, xfb_buffer = 0, xfb_offset = 0) out float kept;
                void main() {{ gl_Position = corner(gl_VertexIndex); kept = gl_InstanceIndex; }}",
                CORNER
            );
            let keeping = Shader::compile(vk::ShaderStageFlags::VERTEX, "vulkan1.0", "keeping", &source);
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let [_, pipeline] = canvas.painters_of(&[keeping], 0);
            let kept = gpu.buffer(256, vk::BufferUsageFlags::TRANSFORM_FEEDBACK_BUFFER_EXT);
            let queries = [
                (Type::OCCLUSION, Control::PRECISE),
                (Type::PRIMITIVES_GENERATED_EXT, Control::empty()),
                (Type::TRANSFORM_FEEDBACK_STREAM_EXT, Control::empty()),
            ];
            for (kind, control) in queries {
                let pool = reset_pool(gpu, vk::QueryPoolCreateInfo::builder().query_type(kind));
                canvas.run_pass(|cmd| {
                    canvas.bind(cmd, pipeline);
                    validated!(gpu.cmd_bind_transform_feedback_buffers_ext(cmd, 0, &[kept.handle], &[0], &[kept.size]));
                    validated!(gpu.cmd_begin_query_indexed_ext(cmd, pool, 0, control, 0));
                    validated!(gpu.cmd_begin_transform_feedback_ext(cmd, 0, &[], &[]));
                    for count in [1, 2] {
                        validated!(gpu.cmd_draw(cmd, 3, count, 0, 0));
                    }
                    validated!(gpu.cmd_end_transform_feedback_ext(cmd, 0, &[], &[]));
                    validated!(gpu.cmd_end_query_indexed_ext(cmd, pool, 0, 0));
                });
                let (mut results, flags) = ([0; 16], vk::QueryResultFlags::_64 | vk::QueryResultFlags::WAIT);
                validated!(gpu.get_query_pool_results(pool, 0, 1, &mut results, 16, flags)).unwrap();
                assert_ne!(results, [0; 16], "{kind:?}");
                output(&results);
            }
            output(&kept.bytes());
        },
        counts_triangles([1, 2, 1, 2, 1, 2]),
    );
}
