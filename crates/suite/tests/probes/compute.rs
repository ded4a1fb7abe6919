//! Maps and zones of every kind of dispatch.

use std::env;

use shaderprof_suite::parts::record_secondary;
use shaderprof_suite::prelude::*;

use crate::support::checks::{Expected, PICTURE, assert_work, finds, heatmap, zones};
use crate::support::glsl::MARKED;
use crate::support::grid::{GROUP, Grid, grids, hot_kernel, kernel, one_grid};
use crate::support::{CELLS, HOT, Probing, Rect, SIZE, has_clock, plain_case};

#[test]
fn a_planted_rectangle_is_found_with_no_selector() {
    plain_case().probe(one_grid, |program| {
        if let Some(map) = grids(1).assert_map_with(program, &[]) {
            map.assert_touched(|_| true);
        }
    });
}

#[test]
fn indirect_with_arguments_that_the_device_wrote() {
    plain_case().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let usage = vk::BufferUsageFlags::INDIRECT_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
            let arguments = gpu.buffer_with(&[1_u32; 4], usage).handle;
            gpu.run(|cmd| {
                validated!(gpu.cmd_fill_buffer(cmd, arguments, 4, 4, SIZE[0]));
                validated!(gpu.cmd_fill_buffer(cmd, arguments, 8, 4, SIZE[1]));
                gpu.barrier(cmd);
                grid.bind(cmd, grid.pipeline(&hot_kernel()));
                validated!(gpu.cmd_dispatch_indirect(cmd, arguments, 4));
            });
            grid.output();
        },
        finds([grids(1)]),
    );
}

/// Workgroup ids run past the counts, so a probe that trusted the counts would write outside.
#[test]
fn a_dispatch_with_a_base() {
    const BASE: [u32; 2] = [24, 8];
    const COUNT: [u32; 2] = [SIZE[0] - BASE[0], SIZE[1] - BASE[1]];
    plain_case().probe(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), hot_kernel());
            let info = vk::ComputePipelineCreateInfo::builder()
                .flags(vk::PipelineCreateFlags::DISPATCH_BASE)
                .stage(shader.stage_info(gpu.module(&shader)))
                .layout(grid.layout);
            let created = validated!(gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None));
            gpu.run(|cmd| {
                grid.bind(cmd, gpu.own(created.map(|(pipelines, _)| pipelines[0])));
                validated!(gpu.cmd_dispatch_base(cmd, BASE[0], BASE[1], 0, COUNT[0], COUNT[1], 1));
            });
            grid.output();
        },
        |program| {
            let entries = [u64::from(COUNT[0] * COUNT[1]), HOT.area()].map(|cells| cells * GROUP);
            assert_work(program, zones(program).shader("grid"), entries);
            let Some(map) = heatmap(program, "grid", &[]) else { return };
            // A map may start at the base or at zero, as long as its size says which.
            if map.size == COUNT {
                map.assert_hot(Rect { x: HOT.x.map(|x| x - BASE[0]), y: HOT.y.map(|y| y - BASE[1]) });
            } else {
                assert_eq!(map.size, SIZE);
                map.assert_hot(HOT);
                map.assert_touched(|[x, y]| x >= BASE[0] && y >= BASE[1]);
            }
        },
    );
}

#[test]
fn layers_in_z_are_summed() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let halves = kernel(MARKED, "grid", "inside(cell, HOT) && gl_WorkGroupID.z == (cell.x < 40 ? 0 : 2)");
            gpu.run(|cmd| grid.dispatch_sized(cmd, grid.pipeline(&halves), [SIZE[0], SIZE[1], 4]));
            grid.output();
        },
        finds([Expected { entries: [4 * CELLS * GROUP, HOT.area() * GROUP], ..grids(1) }]),
    );
}

/// The other sizes come first and last, are wider and taller, and miss the planted work.
#[test]
fn the_costliest_of_several_sizes_is_mapped() {
    const REPEATS: u64 = 8;
    plain_case().on_one_driver().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let pipeline = grid.pipeline(&hot_kernel());
            gpu.run(|cmd| {
                grid.dispatch_sized(cmd, pipeline, [400, 8, 1]);
                for _ in 0..REPEATS {
                    grid.dispatch(cmd, pipeline);
                }
                grid.dispatch_sized(cmd, pipeline, [0, 0, 0]);
                grid.dispatch_sized(cmd, pipeline, [8, 64, 1]);
            });
            grid.output();
        },
        finds([Expected {
            entries: [REPEATS * CELLS + 400 * 8 + 8 * 64, REPEATS * HOT.area()].map(|cells| cells * GROUP),
            ..grids(1)
        }]),
    );
}

#[test]
fn a_grid_of_one_dimension_keeps_its_shape_in_the_values() {
    const PLACE: Rect = Rect { x: [96, 256], y: [0, 1] };
    plain_case().on_one_driver().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let line = grid.pipeline(&kernel(MARKED, "grid", "cell.x >= 96 && cell.x < 256"));
            gpu.run(|cmd| grid.dispatch_sized(cmd, line, [512, 1, 1]));
            grid.output();
        },
        finds([Expected { size: [512, 1], place: PLACE, entries: [512 * GROUP, PLACE.area() * GROUP], ..grids(1) }]),
    );
}

#[test]
fn workgroups_of_several_subgroups_with_a_barrier_and_early_returns() {
    plain_case().probe(
        |gpu| {
            let body = "
                layout(local_size_x = 7, local_size_y = 3) in;
                layout(binding = 0) buffer Data { uint values[]; };
                shared uint results[21];
                void main() {
                    uvec2 cell = gl_WorkGroupID.xy;
                    uint lane = gl_LocalInvocationIndex;
                    results[lane] = work(cell, inside(cell, HOT) && lane == 20) + lane;
                    barrier();
                    if (lane != 9) return;
                    values[cell.y * gl_NumWorkGroups.x + cell.x] = results[0] * 3 + results[20];
                }";
            let grid = Grid::new(gpu);
            grid.run(grid.pipeline(&MARKED.compile(vk::ShaderStageFlags::COMPUTE, "grid", body)));
            grid.output();
        },
        finds([Expected { entries: [21 * CELLS, HOT.area()], ..grids(1) }]),
    );
}

#[test]
fn secondary_and_resubmitted_command_buffers() {
    plain_case().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let pipeline = grid.pipeline(&hot_kernel());
            let secondary = record_secondary(gpu, |cmd| grid.dispatch(cmd, pipeline));
            let primary = gpu.record(|cmd| validated!(gpu.cmd_execute_commands(cmd, &[secondary; 2])));
            gpu.record(|never_submitted| grid.dispatch(never_submitted, pipeline));
            for _ in 0..2 {
                gpu.execute(&[primary]);
            }
            grid.output();
        },
        finds([grids(4)]),
    );
}

#[test]
fn a_map_is_averaged_over_dispatches() {
    const REPEATS: &str = "REPEATS";
    plain_case().on_one_driver().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let pipeline = grid.pipeline(&hot_kernel());
            grid.run(pipeline);
            grid.output();
            if env::var_os(REPEATS).is_some() {
                for _ in 0..24 {
                    grid.run(pipeline);
                }
            }
        },
        |program| {
            let [once, often] = [program, &program.with_variable(REPEATS, "1")].map(|run| grids(1).assert_map(run));
            if let Some((once, often)) = once.zip(often).filter(|_| program.has_counting_clock()) {
                assert_eq!(often.least_in(HOT), once.least_in(HOT), "25 dispatches give other ticks than one");
            }
        },
    );
}

/// The small dispatches come after the spare maps in the directory, and must leave those alone.
#[test]
fn direct_dispatches_leave_the_spare_maps_to_indirect_ones() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let pipeline = grid.pipeline(&hot_kernel());
            let sizes = [0, 0, 0, SIZE[0], SIZE[1], 1];
            let arguments = gpu.buffer_with(&sizes, vk::BufferUsageFlags::INDIRECT_BUFFER).handle;
            gpu.run(|cmd| {
                grid.bind(cmd, pipeline);
                validated!(gpu.cmd_dispatch_indirect(cmd, arguments, 0));
                gpu.barrier(cmd);
                for width in 1..8 {
                    grid.dispatch_sized(cmd, pipeline, [width, 1, 1]);
                }
                validated!(gpu.cmd_dispatch_indirect(cmd, arguments, 12));
            });
            grid.output();
        },
        |program| drop(grids(1).assert_map(program)),
    );
}

#[test]
fn sizes_past_the_limit_are_left_out_with_a_note() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let pipeline = grid.pipeline(&hot_kernel());
            gpu.run(|cmd| (1..=70).for_each(|width| grid.dispatch_sized(cmd, pipeline, [width, 1, 1])));
            grid.output();
        },
        |program| {
            if has_clock(program) {
                let outcome = program.record(&["--heatmap", PICTURE]).outcome;
                for words in ["at most 64 sizes", "6 of its 70 executions"] {
                    assert!(outcome.stderr.contains(words), "no {words:?}: {outcome}");
                }
            }
        },
    );
}
