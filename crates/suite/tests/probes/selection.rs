//! Which shader and which frames are probed, and what is said when none can be.

use std::fs;

use shaderprof_suite::prelude::*;

use crate::support::checks::{Expected, PICTURE, assert_work, mapping, zones};
use crate::support::glsl::{IN_OTHER, MARKED};
use crate::support::grid::{Grid, dispatch_once, grids, hot_kernel, kernel, one_grid};
use crate::support::painting::{fragment, hot_fragment, paint_once, paintings};
use crate::support::{CELLS, HOT, OTHER, Probing, has_clock, plain_case};

/// `grid` amid twelve dispatches of `costliest`, and a fragment shader with no planted work.
fn three_shaders(gpu: &Gpu) {
    let grid = Grid::new(gpu);
    let [cheaper, costliest] = [hot_kernel(), kernel(MARKED, "costliest", IN_OTHER)].map(|s| grid.pipeline(&s));
    for pipeline in [&[cheaper][..], &[costliest; 12]].concat() {
        grid.run(pipeline);
    }
    grid.output();
    paint_once(gpu, fragment(MARKED, "painter", "paint(work(cell, false));"));
}

#[test]
fn the_costliest_shader_is_mapped_unless_another_is_selected() {
    plain_case().on_one_driver().probe(three_shaders, |program| {
        Expected { shader: "costliest", place: OTHER, ..grids(1) }.assert_map_with(program, &[]);
        grids(1).assert_map(program);
    });
}

#[test]
fn only_the_selected_shader_is_probed() {
    plain_case().on_one_driver().probe(three_shaders, |program| {
        let mut modes = vec![vec!["--zones"]];
        modes.extend(has_clock(program).then(|| vec!["--heatmap", PICTURE]));
        for mode in modes {
            let report = program.record(&[&mode[..], &["--shader", "grid"]].concat()).report;
            let probed = report.shaders.iter().filter(|row| row.probed).map(|row| row.name.as_str());
            assert_eq!(probed.collect::<Vec<_>>(), ["grid"], "{mode:?}");
        }
        let report = program.record(&[]).report;
        assert!(report.shaders.iter().all(|row| !row.probed && row.zones.is_none()), "{:#?}", report.shaders);
    });
}

#[test]
fn a_stage_selects() {
    plain_case().on_one_driver().probe(
        |gpu| {
            dispatch_once(gpu, &kernel(MARKED, "grid", IN_OTHER));
            paint_once(gpu, hot_fragment());
        },
        |program| {
            paintings(1).assert_map_with(program, &["--shader", "fragment"]);
            Expected { place: OTHER, ..grids(1) }.assert_map_with(program, &["--shader", "compute"]);
        },
    );
}

/// Six frames, of which only the third and the fourth have their work in `HOT`.
#[test]
fn skip_and_frames_choose_what_counts() {
    plain_case().probe(
        |gpu| {
            let body = "
                layout(binding = 0) buffer Data { uint values[]; };
                layout(push_constant) uniform Constants { uint frame; };
                void main() {
                    uvec2 cell = gl_WorkGroupID.xy;
                    bool is_hot = inside(cell, frame / 2 == 1 ? HOT : OTHER);
                    values[cell.y * gl_NumWorkGroups.x + cell.x] += work(cell, is_hot);
                }";
            let mut grid = Grid::new(gpu);
            grid.layout = gpu.pipeline_layout(&[grid.set_layout], 4);
            let pipeline = grid.pipeline(&MARKED.compile(vk::ShaderStageFlags::COMPUTE, "grid", body));
            let record = |frame| {
                gpu.record(|cmd| {
                    gpu.push(cmd, grid.layout, 0, &[frame]);
                    grid.dispatch(cmd, pipeline);
                })
            };
            // Nothing waits between frames, so the window's edges have to be found on the device.
            let frames: Vec<_> = (0..6).map(record).collect();
            let fences: Vec<_> = frames.into_iter().map(|frame| gpu.submit_to(gpu.queue, &[frame])).collect();
            for fence in fences {
                gpu.wait(fence);
            }
            grid.output();
        },
        |program| {
            let window = ["--skip", "2", "--frames", "2"];
            let report = program.record(&[&window[..], &["--zones"]].concat()).report;
            assert_work(program, report.shader("grid"), [2 * CELLS, 2 * HOT.area()]);
            grids(1).assert_map_with(program, &window);
        },
    );
}

/// The run fails and says `reason`, yet the trace is written and an earlier picture is kept.
#[track_caller]
fn assert_refused(program: &Program, selector: &str, reason: &str) {
    fs::write(program.path(PICTURE), "earlier").unwrap();
    let outcome = program.under(&mapping(&["--shader", selector])).exited_with(1);
    let mut errors = outcome.stderr.lines().skip_while(|line| !line.to_lowercase().contains("error"));
    assert!(errors.any(|line| line.contains(reason)), "no error with {reason:?}: {outcome}");
    assert_eq!(fs::read(program.path(PICTURE)).unwrap(), b"earlier");
    let report = Recording::read(program, outcome).report;
    assert!(report.complete && report.dispatches + report.draws == 1, "{report:#?}");
}

#[test]
fn a_selector_that_matches_nothing() {
    plain_case().on_one_driver().probe(one_grid, |program| {
        assert_refused(program, "nonesuch", "nonesuch");
        let arguments = ["record", "-o", Recording::FILE, "--zones", "--shader", "nonesuch"];
        let outcome = program.under(&arguments).exited_with(1);
        assert!(outcome.stderr.contains("nonesuch"), "{outcome}");
    });
}

#[test]
fn a_shader_that_cannot_be_mapped() {
    plain_case().probe(
        |gpu| paint_once(gpu, hot_fragment()),
        |program| {
            if has_clock(program) {
                assert_refused(program, "corners", "vertex");
            } else {
                assert_refused(program, "painter", "clock");
            }
        },
    );
}

#[test]
fn a_shader_that_cannot_be_probed_runs_as_it_was_beside_one_that_can() {
    plain_case().probe(
        |gpu| {
            let body = "
                layout(binding = 0) buffer Data { uint values[]; };
                ZONE(endless)
                void main() { BEGIN(endless); atomicAdd(values[0], 1); }";
            dispatch_once(gpu, &MARKED.compile(vk::ShaderStageFlags::COMPUTE, "unbalanced", body));
            one_grid(gpu);
        },
        |program| {
            let report = zones(program);
            grids(1).assert_zones(program, &report);
            let row = report.shader("unbalanced");
            let reason = row.not_probed.as_deref().unwrap_or_default();
            assert!(!row.probed && row.calls == 1 && reason.contains("endless"), "{row:#?}");

            let arguments = ["record", "-o", Recording::FILE, "--zones", "--shader", "unbalanced"];
            let outcome = program.under(&arguments).exited_with(1);
            assert!(outcome.stderr.contains(reason), "{outcome}");
        },
    );
}
