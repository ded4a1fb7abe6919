//! `--sample`, under which counters and timers take turns.

use serde_json::Value;
use shaderprof_suite::parts::DriverLog;
use shaderprof_suite::prelude::*;

use crate::support::checks::heatmap;
use crate::support::glsl::{IN_HOT, STEPS, UNMARKED};
use crate::support::grid::{GROUP, Grid, dispatch_once, grids, hot_kernel, kernel};
use crate::support::painting::{
    PAINT, corners_at, draw, fragment, hot_fragment, paint_once, painter, paintings, plain_canvas,
};
use crate::support::{CELLS, HOT, Probing, SIZE, has_clock, plain_case};

const SAMPLE: [&str; 2] = ["--zones", "--sample"];

fn row(program: &Program, name: &str) -> Value {
    let report = program.shaderprof(&["report", Recording::FILE, "--json"]).succeeded().json();
    report["shaders"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap().clone()
}

fn clocked_case() -> Case {
    plain_case().with_counting_clock()
}

#[test]
fn dispatches_after_one_bind_take_turns_and_no_module_both_counts_and_times() {
    let program = |gpu: &Gpu| {
        let grid = Grid::new(gpu);
        let pipeline = grid.pipeline(&kernel(UNMARKED, "grid", IN_HOT));
        gpu.run(|cmd| {
            grid.bind(cmd, pipeline);
            (0..6).for_each(|_| validated!(gpu.cmd_dispatch(cmd, SIZE[0], SIZE[1], 1)));
        });
        grid.output();
    };
    clocked_case().probe(program, |program| {
        let log = DriverLog::of(program);
        let report = log.program.record(&[&SAMPLE[..], &["--shader", "grid"]].concat()).report;
        let sampled = row(program, "grid");
        let counted = sampled["counted_calls"].as_u64().unwrap();
        assert!((1..=3).contains(&counted) && sampled["timed_calls"] == 6 - counted, "{sampled}");
        assert_eq!(report.shader("grid").invocations, Some(counted * CELLS * GROUP));
        assert!(
            sampled["regions"]
                .to_string()
                .contains(&format!("\"iterations\":{}", counted * HOT.area() * GROUP * u64::from(STEPS)))
        );
        let modules = log.modules();
        assert!(
            modules.iter().any(|module| module.has_counters)
                && modules.iter().all(|module| !(module.has_counters && module.reads_clock))
        );

        // A sample's time is that of the calls that it counted.
        program.record(&["--zones", "--shader", "grid"]);
        let whole = row(program, "grid");
        let ticks = |row: &Value| row["shader_ticks"].as_f64().unwrap() / row["invocations"].as_f64().unwrap();
        assert!((ticks(&sampled) / ticks(&whole) - 1.0).abs() < 0.02, "{sampled}\n{whole}");
        assert_eq!((&whole["counted_calls"], whole["invocations"].as_u64()), (&Value::Null, Some(6 * CELLS * GROUP)));
    });
}

#[test]
fn passes_take_turns_so_that_a_map_has_all_the_draws_of_each() {
    let program = |gpu: &Gpu| {
        let canvas = plain_canvas(gpu);
        let pipelines = [(); 2].map(|()| painter(&canvas, hot_fragment()));
        gpu.run(|cmd| {
            for _ in 0..4 {
                canvas.in_pass(cmd, vk::SubpassContents::INLINE, || {
                    pipelines.iter().for_each(|&pipeline| draw(&canvas, cmd, pipeline))
                });
            }
        });
        canvas.output();
    };
    clocked_case().probe(program, |program| {
        let [sampled, whole] =
            [&SAMPLE[..], &["--zones"]].map(|flags| heatmap(program, "painter", flags).unwrap().least_in(HOT));
        assert_eq!(sampled, whole);
        paintings(4).assert_zones(program, &program.record(&SAMPLE).report);
        assert_eq!(row(program, "painter")["counted_calls"], 4);
    });
}

#[test]
fn a_new_turn_keeps_the_dynamic_state_that_was_set_between_two_passes() {
    let program = |gpu: &Gpu| {
        let (canvas, shaders) = (plain_canvas(gpu), [corners_at(0.5), hot_fragment()]);
        let dynamic = vk::PipelineDynamicStateCreateInfo::builder().dynamic_states(&[vk::DynamicState::VIEWPORT]);
        let stages = shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader)));
        let fixed = painter(&canvas, hot_fragment());
        let movable = canvas.pipeline(&stages, |info| info.dynamic_state = &*dynamic);
        gpu.run(|cmd| {
            canvas.in_pass(cmd, vk::SubpassContents::INLINE, || draw(&canvas, cmd, fixed));
            validated!(gpu.cmd_set_viewport(cmd, 0, &[vk::Viewport { width: 4.0, ..canvas.viewport() }]));
            canvas.in_pass(cmd, vk::SubpassContents::INLINE, || draw(&canvas, cmd, movable));
        });
        canvas.output();
    };
    clocked_case().probe(program, |program| {
        program.record(&SAMPLE);
        assert_eq!(row(program, "painter")["timed_calls"], 1);
    });
}

#[test]
fn without_a_timed_execution_the_shares_are_labelled_estimates() {
    plain_case().probe(
        |gpu| dispatch_once(gpu, &hot_kernel()),
        |program| {
            let recording = program.record(&SAMPLE);
            let hot = row(program, "grid")["zones"][1].take();
            assert!(hot["share"].is_null() && hot["count"] == HOT.area() * GROUP, "{hot}");
            if has_clock(program) {
                assert!(hot["estimated_share"].as_f64() > Some(0.8), "{hot}");
                assert!(recording.outcome.stderr.contains("No call was left to time"), "{}", recording.outcome);
            }
        },
    );
}

#[test]
fn the_first_execution_of_the_chosen_frames_counts() {
    let program = |gpu: &Gpu| {
        let grid = Grid::new(gpu);
        let pipeline = grid.pipeline(&hot_kernel());
        (0..4).for_each(|_| grid.run(pipeline));
        grid.output();
    };
    clocked_case().probe(program, |program| {
        grids(1)
            .assert_zones(program, &program.record(&[&SAMPLE[..], &["--skip", "1", "--frames", "2"]].concat()).report);
    });
}

#[test]
fn profile_still_maps_a_shader_that_runs_once() {
    clocked_case().probe(
        |gpu| paint_once(gpu, fragment(UNMARKED, "painter", PAINT)),
        |program| {
            program.run(program.command_under(&["profile", "-o", "out"])).succeeded();
            let profile: Value =
                serde_json::from_slice(&std::fs::read(program.path("out/profile.json")).unwrap()).unwrap();
            let painter = &profile["shaders"][0];
            assert!(painter["counted_calls"] == 1 && painter["heatmap"]["hottest"]["x"] == HOT.x[0], "{painter}");
        },
    );
}

#[test]
fn plain_zones_point_to_sampling_when_the_counters_are_many() {
    let branches: String = (0..10).map(|x| format!("if (cell.x == {x}) colour.g = {x};")).collect();
    clocked_case().probe(
        |gpu| paint_once(gpu, fragment(UNMARKED, "painter", &format!("{PAINT} {branches}"))),
        |program| {
            let advises = |shader| program.record(&["--zones", "--shader", shader]).outcome.stderr.contains("--sample");
            assert_eq!(["painter", "corners"].map(advises), [true, false]);
        },
    );
}

#[test]
fn a_device_with_statistics_warns_if_even_the_fewest_timers_cost_occupancy() {
    let program = |gpu: &Gpu| {
        let grid = Grid::new(gpu);
        let pipeline = grid.pipeline(&kernel(UNMARKED, "grid", IN_HOT));
        (0..4).for_each(|_| grid.run(pipeline));
        grid.output();
    };
    for (case, is_crowded) in [(clocked_case(), false), (clocked_case().quirk(Quirk::CrowdedRegisters), true)] {
        case.quirk(Quirk::GpuCompiler).on_one_driver().probe(program, |program| {
            let outcome = program.record(&[&SAMPLE[..], &["--shader", "grid"]].concat()).outcome;
            assert_eq!(outcome.stderr.contains("subgroups per SIMD"), is_crowded, "{outcome}");
            assert!(row(program, "grid")["timed_calls"].as_u64() > Some(0));
        });
    }
}

#[test]
fn work_that_only_the_timed_call_does_keeps_its_share_and_gets_a_note() {
    let program = |gpu: &Gpu| {
        let grid = Grid::new(gpu);
        let pipeline = grid.pipeline(&kernel(UNMARKED, "grid", IN_HOT));
        // The counted dispatch is too small to reach the hot rectangle.
        for [width, height] in [[1, 1], SIZE] {
            gpu.run(|cmd| {
                grid.bind(cmd, pipeline);
                validated!(gpu.cmd_dispatch(cmd, width, height, 1));
            });
        }
        grid.output();
    };
    clocked_case().probe(program, |program| {
        let outcome = program.record(&[&SAMPLE[..], &["--shader", "grid"]].concat()).outcome;
        assert!(outcome.stderr.contains("did other work than the timed ones"), "{outcome}");
        let mut regions = vec![row(program, "grid")["regions"].take()];
        while let Some(mut region) = regions.pop_if(|region| region["kind"] != "loop") {
            regions.splice(..0, std::mem::take(region["children"].as_array_mut().unwrap()));
        }
        let looping = regions.last().unwrap();
        assert!(looping["count"] == 0 && looping["share"].as_f64() > Some(0.5), "{looping}");
    });
}

#[test]
fn a_map_says_so_if_the_largest_call_was_only_counted() {
    let program = |gpu: &Gpu| {
        let grid = Grid::new(gpu);
        let pipeline = grid.pipeline(&hot_kernel());
        gpu.run(|cmd| {
            grid.bind(cmd, pipeline);
            for [width, height] in [SIZE, [2, 2]] {
                validated!(gpu.cmd_dispatch(cmd, width, height, 1));
            }
        });
        grid.output();
    };
    clocked_case().probe(program, |program| {
        let outcome = program.record(&[&SAMPLE[..], &["--heatmap", "map.png"]].concat()).outcome;
        assert!(outcome.stderr.contains("is in no heatmap"), "{outcome}");
    });
}
