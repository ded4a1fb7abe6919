//! The passes and targets that a fragment shader draws in.

use shaderprof_suite::parts::{Canvas, Shape, record_secondary_as, rendering_setup};
use shaderprof_suite::prelude::*;

use crate::support::checks::{Expected, finds};
use crate::support::painting::{corners_at, draw, hot_fragment, paint, painter, paintings, plain_canvas};
use crate::support::{CELLS, HOT, Probing, SIZE, plain_case};

/// Sizes that miss the planted work: one smaller than the usual, and one wider.
const SMALL: [u32; 2] = [24, 16];
const WIDE: [u32; 2] = [512, 8];
/// These passes of the usual size cost far more than those of the other sizes.
const PASSES: u64 = 8;

/// One pipeline for canvases of any size.
fn resizable_painter(canvas: &Canvas) -> vk::Pipeline {
    let shaders = [corners_at(0.5), hot_fragment()];
    let stages = shaders.each_ref().map(|shader| shader.stage_info(canvas.gpu.module(shader)));
    let states = [vk::DynamicState::VIEWPORT, vk::DynamicState::SCISSOR];
    let dynamic = vk::PipelineDynamicStateCreateInfo::builder().dynamic_states(&states).build();
    canvas.pipeline(&stages, |info| info.dynamic_state = &dynamic)
}

fn record_pass(canvas: &Canvas, cmd: vk::CommandBuffer, pipeline: vk::Pipeline) {
    canvas.in_pass(cmd, vk::SubpassContents::INLINE, || {
        validated!(canvas.gpu.cmd_set_viewport(cmd, 0, &[canvas.viewport()]));
        validated!(canvas.gpu.cmd_set_scissor(cmd, 0, &[canvas.area]));
        draw(canvas, cmd, pipeline);
    });
}

fn with_cold_cells(cells: u32) -> Expected {
    Expected { entries: [PASSES * CELLS + u64::from(cells), PASSES * HOT.area()], ..paintings(1) }
}

#[test]
fn a_resized_target() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let mut pipeline = None;
            for (size, frames) in [(SMALL, 1), (SIZE, PASSES), (WIDE, 1)] {
                let canvas = Canvas::shaped(gpu, Shape::plain(size)).with_pass(1);
                let pipeline = *pipeline.get_or_insert_with(|| resizable_painter(&canvas));
                for _ in 0..frames {
                    gpu.run(|cmd| record_pass(&canvas, cmd, pipeline));
                }
                canvas.output();
            }
        },
        finds([with_cold_cells(SMALL[0] * SMALL[1] + WIDE[0] * WIDE[1])]),
    );
}

#[test]
fn two_target_sizes_in_one_frame() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let [usual, wide] = [SIZE, WIDE].map(|size| Canvas::shaped(gpu, Shape::plain(size)).with_pass(1));
            let pipeline = resizable_painter(&usual);
            gpu.run(|cmd| {
                record_pass(&wide, cmd, pipeline);
                for _ in 0..PASSES {
                    record_pass(&usual, cmd, pipeline);
                }
                record_pass(&wide, cmd, pipeline);
            });
            usual.output();
            wide.output();
        },
        finds([with_cold_cells(2 * WIDE[0] * WIDE[1])]),
    );
}

#[test]
fn a_render_area_is_measured_from_the_origin() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let mut canvas = plain_canvas(gpu);
            canvas.area =
                vk::Rect2D { offset: vk::Offset2D { x: 16, y: 4 }, extent: vk::Extent2D { width: 44, height: 32 } };
            paint(&canvas, &[painter(&canvas, hot_fragment())]);
        },
        |program| {
            let expected = Expected { size: [60, 36], entries: [44 * 32, HOT.area()], ..paintings(1) };
            if let Some(map) = expected.assert_found(program) {
                map.assert_touched(|[x, y]| x >= 16 && y >= 4);
            }
        },
    );
}

#[test]
fn dynamic_rendering_whole_and_suspended() {
    Case::new(rendering_setup()).probe(
        |gpu| {
            let canvas = Canvas::shaped(gpu, Shape::plain(SIZE));
            let pipeline = painter(&canvas, hot_fragment());
            let parts = [vk::RenderingFlags::SUSPENDING, vk::RenderingFlags::RESUMING]
                .map(|flags| gpu.record(|cmd| canvas.in_rendering(cmd, flags, || draw(&canvas, cmd, pipeline))));
            gpu.execute(&parts);
            paint(&canvas, &[pipeline]);
        },
        finds([paintings(3)]),
    );
}

/// The secondary is recorded with no framebuffer, so its target's size is not known then.
#[test]
fn secondary_and_resubmitted_command_buffers() {
    use vk::CommandBufferUsageFlags as Usage;
    plain_case().probe(
        |gpu| {
            let canvas = plain_canvas(gpu);
            let pipeline = painter(&canvas, hot_fragment());
            let inheritance = vk::CommandBufferInheritanceInfo::builder().render_pass(canvas.pass);
            let usage = Usage::RENDER_PASS_CONTINUE | Usage::SIMULTANEOUS_USE;
            let secondary = record_secondary_as(gpu, usage, &inheritance, |cmd| draw(&canvas, cmd, pipeline));
            let primary = gpu.record(|cmd| {
                let contents = vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;
                canvas.in_pass(cmd, contents, || validated!(gpu.cmd_execute_commands(cmd, &[secondary; 2])));
            });
            for _ in 0..3 {
                gpu.execute(&[primary]);
            }
            canvas.output();
        },
        finds([paintings(6)]),
    );
}
