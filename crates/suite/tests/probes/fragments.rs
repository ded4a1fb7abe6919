//! What a fragment shader can do with its fragment, and what can be done to it.

use shaderprof_suite::parts::{Canvas, Shape};
use shaderprof_suite::prelude::*;

use crate::support::checks::{Expected, finds, zone, zones};
use crate::support::glsl::{Dialect, MARKED, UNMARKED};
use crate::support::painting::{
    PAINT, corners_at, fragment, hot_fragment, paint, paint_once, painter, paintings, pipeline_of,
};
use crate::support::{CELLS, HOT, OTHER, Probing, SIZE, plain_case};

type Vulkan13 = vk::PhysicalDeviceVulkan13Features;

fn deep_canvas(gpu: &Gpu) -> Canvas<'_> {
    Canvas::shaped(gpu, Shape { depth: true, ..Shape::plain(SIZE) }).with_pass(1)
}

/// Draws `fragment` and then a backdrop, which shows only where no depth was written.
fn paint_before_a_backdrop(gpu: &Gpu, shader: Shader) {
    let canvas = deep_canvas(gpu);
    let backdrop = pipeline_of(&canvas, &[corners_at(0.75), fragment(UNMARKED, "backdrop", "paint(~0u);")]);
    paint(&canvas, &[painter(&canvas, shader), backdrop]);
}

/// Draws a wall over `OTHER`, and then `fragment` behind it.
fn paint_behind_a_wall(gpu: &Gpu, shader: Shader) {
    let canvas = deep_canvas(gpu);
    let wall = fragment(UNMARKED, "wall", "if (!inside(cell, OTHER)) discard; paint(~0u);");
    paint(&canvas, &[pipeline_of(&canvas, &[corners_at(0.25), wall]), painter(&canvas, shader)]);
}

fn all_but_the_other_place() -> Expected {
    Expected { entries: [CELLS - OTHER.area(), HOT.area()], ..paintings(1) }
}

#[test]
fn a_planted_rectangle_is_found_with_no_selector() {
    plain_case().probe(
        |gpu| paint_once(gpu, hot_fragment()),
        |program| {
            if let Some(map) = paintings(1).assert_map_with(program, &[]) {
                map.assert_touched(|_| true);
            }
        },
    );
}

/// The first target compiles `discard` to `OpKill`, the second to `OpTerminateInvocation`.
#[test]
fn discarded_fragments_keep_their_time_and_write_no_depth() {
    let terminating = Setup::vulkan(1, 3).feature::<Vulkan13>(|f| &mut f.shader_terminate_invocation);
    for (case, target) in [(plain_case(), "vulkan1.1"), (Case::new(terminating), "vulkan1.3")] {
        let statements = format!("{PAINT} if (inside(cell, HOT) && colour.a > 0) discard;");
        case.probe(
            |gpu| paint_before_a_backdrop(gpu, fragment(Dialect { target, ..MARKED }, "painter", &statements)),
            finds([paintings(1)]),
        );
    }
}

#[test]
fn a_discard_inside_a_zone() {
    plain_case().probe(
        |gpu| {
            let statements = "
                BEGIN(whole);
                uint x = cell.x;
                if (inside(cell, HOT)) {
                    BEGIN(hot);
                    x = churn(x);
                    if (x != 0) discard;
                    END(hot);
                }
                paint(x);
                END(whole);";
            paint_before_a_backdrop(gpu, fragment(MARKED, "painter", statements));
        },
        finds([paintings(1)]),
    );
}

/// Every other column of `OTHER` becomes a helper, which its neighbour's derivative still needs.
#[test]
fn demoted_fragments_keep_their_time_and_stop_counting() {
    let setup = Setup::vulkan(1, 3).feature::<Vulkan13>(|f| &mut f.shader_demote_to_helper_invocation);
    Case::new(setup).probe(
        |gpu| {
            let dialect = Dialect { header: "#extension GL_EXT_demote_to_helper_invocation : require", ..MARKED };
            let statements = "
                if (inside(cell, OTHER) && cell.x % 2 == 0) demote;
                uint x = work(cell, inside(cell, HOT));
                if (inside(cell, HOT) && x != 0) demote;
                paint(x + (uint(abs(dFdxFine(float(x >> 28)))) << 4));";
            paint_before_a_backdrop(gpu, fragment(dialect, "painter", statements));
        },
        finds([Expected { entries: [CELLS - OTHER.area() / 2, HOT.area()], ..paintings(1) }]),
    );
}

/// The probes' stores must not make the hidden fragments run, which are planted as slow too.
#[test]
fn hidden_fragments_stay_hidden() {
    let statements = "paint(work(cell, inside(cell, HOT) || inside(cell, OTHER)));";
    plain_case().probe(
        |gpu| paint_behind_a_wall(gpu, fragment(MARKED, "painter", statements)),
        |program| {
            if let Some(map) = all_but_the_other_place().assert_found(program) {
                map.assert_touched(|cell| !OTHER.contains(cell));
            }
        },
    );
}

/// An early depth test would hide what the exported depth brings before the wall.
#[test]
fn exported_depth() {
    let statements = format!("{PAINT} gl_FragDepth = 0.125;");
    plain_case().probe(|gpu| paint_behind_a_wall(gpu, fragment(MARKED, "painter", &statements)), finds([paintings(1)]));
}

/// An early depth test would write depth for the samples that the mask takes away.
#[test]
fn an_exported_sample_mask() {
    let statements = format!("{PAINT} gl_SampleMask[0] = inside(cell, OTHER) ? 0 : 1;");
    plain_case()
        .probe(|gpu| paint_before_a_backdrop(gpu, fragment(MARKED, "painter", &statements)), finds([paintings(1)]));
}

#[test]
fn multisampling() {
    plain_case().probe(
        |gpu| {
            let canvas = Canvas::shaped(gpu, Shape { samples: vk::SampleCountFlags::_4, ..Shape::plain(SIZE) });
            let canvas = canvas.with_pass(1);
            paint(&canvas, &[painter(&canvas, hot_fragment())]);
        },
        |program| {
            // Clipping can split the triangle, and a pixel on the seam is then shaded twice.
            let seams = 2 * u64::from(SIZE[0] + SIZE[1]);
            let (_, entries) = zone(zones(program).shader("painter"), "whole");
            assert!((CELLS..=CELLS + seams).contains(&entries), "{entries}");
            paintings(1).assert_map(program);
        },
    );
}

/// Each draw has half of the planted work, so only their sum is the rectangle.
#[test]
fn overdraw_is_summed() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let canvas = Canvas::shaped(gpu, Shape::plain(SIZE)).with_pass(1);
            let statements = "paint(work(cell, inside(cell, HOT) && (cell.x < 40) == (gl_FragCoord.z < 0.5)));";
            let shader = fragment(MARKED, "painter", statements);
            paint(&canvas, &[0.25, 0.75].map(|depth| pipeline_of(&canvas, &[corners_at(depth), shader.clone()])));
        },
        finds([Expected { entries: [2 * CELLS, HOT.area()], ..paintings(1) }]),
    );
}

/// An early depth test would write depth for the samples that a low alpha takes away.
#[test]
fn alpha_to_coverage() {
    plain_case().probe(
        |gpu| {
            let canvas = deep_canvas(gpu);
            let statements = format!("{PAINT} colour.a = inside(cell, OTHER) ? 0 : 1;");
            let shaders = [corners_at(0.5), fragment(MARKED, "painter", &statements)];
            let stages = shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader)));
            let samples = vk::PipelineMultisampleStateCreateInfo::builder()
                .rasterization_samples(vk::SampleCountFlags::_1)
                .alpha_to_coverage_enable(true)
                .build();
            let cut_out = canvas.pipeline(&stages, |info| info.multisample_state = &samples);
            let backdrop = pipeline_of(&canvas, &[corners_at(0.75), fragment(UNMARKED, "backdrop", "paint(~0u);")]);
            paint(&canvas, &[cut_out, backdrop]);
        },
        |program| {
            let recording = program.record(&["--zones"]);
            paintings(1).assert_zones(program, &recording.report);
            assert!(recording.outcome.stderr.contains("hides may count"), "{}", recording.outcome);
        },
    );
}
