//! Render passes and dynamic rendering, timed as a whole and draw by draw.

use shaderprof_suite::prelude::*;
use vk::KhrDynamicRenderingExtensionDeviceCommands;

use crate::support::canvas::{
    Canvas, Rounds, assert_painting_counted, assert_timed_by_draw, assert_timed_by_pass, records_painting,
    rendering_setup, vertex_shader,
};
use crate::support::planted::{Planted, assert_charged};
use crate::support::timeline::assert_slice_counts;
use crate::support::{query_pool, query_result, record_secondary_as};

const IN_PASS: vk::CommandBufferUsageFlags = vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE;
const INLINE: vk::SubpassContents = vk::SubpassContents::INLINE;
const SECONDARIES: vk::SubpassContents = vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;

fn with_multiview(setup: Setup) -> Setup {
    setup.feature::<vk::PhysicalDeviceMultiviewFeatures>(|f| &mut f.multiview)
}

fn two_passes(canvas: Canvas) {
    let painters = canvas.painters();
    for _ in 0..2 {
        canvas.run_pass(|cmd| canvas.round(cmd, painters));
    }
    canvas.output();
}

/// A secondary that draws a round in the first subpass.
fn secondary_round(gpu: &Gpu, canvas: &Canvas, usage: vk::CommandBufferUsageFlags) -> vk::CommandBuffer {
    let pass = vk::CommandBufferInheritanceInfo::builder().render_pass(canvas.pass);
    record_secondary_as(gpu, usage, &pass, |cmd| canvas.round(cmd, canvas.painters()))
}

#[test]
fn resubmitted_render_passes_among_dispatches() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let (planted, canvas) = (Planted::new(gpu), Canvas::new(gpu, 1).with_pass(1));
            let frame = gpu.record(|cmd| {
                canvas.in_pass(cmd, INLINE, || canvas.round(cmd, canvas.painters()));
                planted.round(cmd);
            });
            for _ in 0..2 {
                gpu.execute(&[frame]);
            }
            canvas.output();
            planted.output();
        },
        |program| {
            let by_pass = program.record(&[]).report;
            assert_timed_by_pass(&by_pass, 2, 2);
            assert_charged(&by_pass, ["heavy", "light"], 2);

            let by_draw = program.record(&["--draws"]);
            assert_timed_by_draw(&by_draw.report, 2, 2);
            assert_charged(&by_draw.report, ["heavy", "light"], 2);
            assert_slice_counts(&by_draw, &[("pass", 2), ("draw", 10), ("gpu", 10)]);
        },
    );
}

#[test]
fn render_pass2_with_two_subpasses() {
    Case::new(Setup::vulkan(1, 2)).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(2);
            let begin = vk::SubpassBeginInfo::builder().contents(INLINE);
            let end = vk::SubpassEndInfo::default();
            gpu.run(|cmd| {
                validated!(gpu.cmd_begin_render_pass2(cmd, &canvas.pass_begin_info(), &begin));
                canvas.round(cmd, canvas.painters());
                validated!(gpu.cmd_next_subpass2(cmd, &begin, &end));
                canvas.round(cmd, canvas.painters_of(&[vertex_shader()], 1));
                validated!(gpu.cmd_end_render_pass2(cmd, &end));
            });
            canvas.output();
        },
        records_painting(1, 2),
    );
}

#[test]
fn render_pass_with_multiview() {
    Case::new(with_multiview(Setup::vulkan(1, 1)))
        .run(|gpu| two_passes(Canvas::new(gpu, 3).with_pass(1)), records_painting(2, 2));
}

#[test]
fn a_subpass_of_secondaries_then_an_inline_one() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(2);
            let secondary = secondary_round(gpu, &canvas, IN_PASS);
            gpu.run(|cmd| {
                canvas.in_pass(cmd, SECONDARIES, || {
                    validated!(gpu.cmd_execute_commands(cmd, &[secondary]));
                    validated!(gpu.cmd_next_subpass(cmd, INLINE));
                    canvas.round(cmd, canvas.painters_of(&[vertex_shader()], 1));
                });
            });
            canvas.output();
        },
        records_painting(1, 2),
    );
}

#[test]
fn a_secondary_with_multiview() {
    Case::new(with_multiview(Setup::vulkan(1, 1))).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 2).with_pass(1);
            let secondary = [secondary_round(gpu, &canvas, IN_PASS)];
            for _ in 0..2 {
                gpu.run(|cmd| {
                    let execute = || validated!(gpu.cmd_execute_commands(cmd, &secondary));
                    canvas.in_pass(cmd, SECONDARIES, execute);
                });
            }
            canvas.output();
        },
        records_painting(2, 2),
    );
}

/// Its queries cannot be reset between the two runs, so its draws can only be timed by the pass.
#[test]
fn a_secondary_run_twice_in_one_pass() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let twice = [secondary_round(gpu, &canvas, IN_PASS | vk::CommandBufferUsageFlags::SIMULTANEOUS_USE); 2];
            gpu.run(|cmd| {
                let execute = || validated!(gpu.cmd_execute_commands(cmd, &twice));
                canvas.in_pass(cmd, SECONDARIES, execute);
            });
            canvas.output();
        },
        |program| {
            assert_timed_by_pass(&program.record(&[]).report, 1, 2);
            assert_painting_counted(&program.record(&["--draws"]).report, 1, 2);
        },
    );
}

#[test]
fn the_programs_own_occlusion_query() {
    let setup = Setup::vulkan(1, 0).core_feature(|f| &mut f.occlusion_query_precise);
    Case::new(setup).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let info = vk::QueryPoolCreateInfo::builder().query_type(vk::QueryType::OCCLUSION);
            let pool = query_pool(gpu, info);
            gpu.run(|cmd| validated!(gpu.cmd_reset_query_pool(cmd, pool, 0, 1)));
            canvas.run_pass(|cmd| {
                validated!(gpu.cmd_begin_query(cmd, pool, 0, vk::QueryControlFlags::PRECISE));
                for _ in 0..2 {
                    canvas.round(cmd, canvas.painters());
                }
                validated!(gpu.cmd_end_query(cmd, pool, 0));
            });
            output(&query_result(gpu, pool).to_ne_bytes());
        },
        records_painting(1, 2),
    );
}

#[test]
fn dynamic_rendering_with_multiview() {
    Case::new(with_multiview(rendering_setup())).run(|gpu| two_passes(Canvas::new(gpu, 3)), records_painting(2, 2));
}

#[test]
fn dynamic_rendering_through_its_extension() {
    let setup = Setup::vulkan(1, 2)
        .extension(vk::KHR_DYNAMIC_RENDERING_EXTENSION)
        .feature::<vk::PhysicalDeviceDynamicRenderingFeatures>(|f| &mut f.dynamic_rendering);
    Case::new(setup).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1);
            gpu.run(|cmd| {
                canvas.describe_rendering(vk::RenderingFlags::empty(), |info| {
                    validated!(gpu.cmd_begin_rendering_khr(cmd, info));
                });
                for _ in 0..2 {
                    canvas.round(cmd, canvas.painters());
                }
                validated!(gpu.cmd_end_rendering_khr(cmd));
            });
            canvas.output();
        },
        records_painting(1, 2),
    );
}

#[test]
fn a_pass_suspended_within_and_across_command_buffers() {
    use vk::RenderingFlags as Flags;
    Case::new(rendering_setup()).run(
        |gpu| {
            let (planted, canvas) = (Planted::new(gpu), Canvas::new(gpu, 1));
            let painters = canvas.painters();
            let part = |cmd, flags| canvas.in_rendering(cmd, flags, || canvas.round(cmd, painters));
            let buffers = [
                gpu.record(|cmd| {
                    planted.round(cmd);
                    part(cmd, Flags::SUSPENDING);
                    part(cmd, Flags::RESUMING | Flags::SUSPENDING);
                }),
                gpu.record(|_| {}),
                gpu.record(|cmd| part(cmd, Flags::RESUMING | Flags::SUSPENDING)),
                gpu.record(|cmd| {
                    part(cmd, Flags::RESUMING);
                    planted.round(cmd);
                }),
            ];
            for _ in 0..2 {
                gpu.execute(&buffers);
            }
            canvas.output();
            planted.output();
        },
        |program| {
            let by_pass = program.record(&["--isolate"]).report;
            assert_timed_by_pass(&by_pass, 2, 8);
            assert_charged(&by_pass, ["heavy", "light"], 4);

            let by_draw = program.record(&["--draws"]);
            assert_timed_by_draw(&by_draw.report, 2, 8);
            assert_slice_counts(&by_draw, &[("draw", 40), ("gpu", 20)]);
        },
    );
}

#[test]
fn dynamic_rendering_of_a_secondary_with_multiview() {
    Case::new(with_multiview(rendering_setup())).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 2);
            let formats = [canvas.image.format];
            let mut rendering = vk::CommandBufferInheritanceRenderingInfo::builder()
                .view_mask(0b11)
                .color_attachment_formats(&formats)
                .rasterization_samples(vk::SampleCountFlags::_1);
            let pass = vk::CommandBufferInheritanceInfo::builder().push_next(&mut rendering);
            let secondaries =
                [(); 2].map(|()| record_secondary_as(gpu, IN_PASS, &pass, |cmd| canvas.round(cmd, canvas.painters())));
            gpu.run(|cmd| {
                let execute = || validated!(gpu.cmd_execute_commands(cmd, &secondaries));
                canvas.in_rendering(cmd, vk::RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS, execute);
            });
            canvas.output();
        },
        records_painting(1, 2),
    );
}
