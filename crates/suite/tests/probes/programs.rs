//! The shapes that a program and its device take, and the ways in which it ends.

use std::{env, process, ptr};

use shaderprof_suite::parts::read_only;
use shaderprof_suite::prelude::*;

use crate::support::checks::{Expected, finds, mapping};
use crate::support::glsl::{Dialect, IN_HOT, MARKED};
use crate::support::grid::{Grid, dispatch_once, grids, hot_kernel, kernel, one_grid};
use crate::support::map::Map;
use crate::support::painting::{PAINT, fragment, paint_once, paintings};
use crate::support::{HOT, Probing, has_clock, plain_case};

type Vulkan12 = vk::PhysicalDeviceVulkan12Features;

fn compute_and_paint(gpu: &Gpu, dialect: Dialect) {
    dispatch_once(gpu, &kernel(dialect, "grid", IN_HOT));
    paint_once(gpu, fragment(dialect, "painter", PAINT));
}

fn finds_both() -> impl Fn(&Program) {
    finds([grids(1), paintings(1)])
}

#[test]
fn vulkan_1_0() {
    let dialect = Dialect { target: "vulkan1.0", ..MARKED };
    Case::new(Setup::vulkan(1, 0)).probe(|gpu| compute_and_paint(gpu, dialect), finds_both());
}

#[test]
fn vulkan_1_1() {
    Case::new(Setup::vulkan(1, 1)).on_one_driver().probe(|gpu| compute_and_paint(gpu, MARKED), finds_both());
}

/// The layer may neither write to these structures nor chain their older equivalents beside them.
#[test]
fn every_feature_turned_off_from_read_only_memory() {
    plain_case().probe(
        |first| {
            let next = read_only(Vulkan12::default()).cast_mut().cast();
            let next = read_only(vk::PhysicalDeviceFeatures2 { next, ..Default::default() }).cast();
            let edit = |info: &_| vk::DeviceCreateInfo { next, enabled_features: ptr::null(), ..*info };
            compute_and_paint(&first.sibling(&Setup::vulkan(1, 2), edit), MARKED);
        },
        finds_both(),
    );
}

/// Without `vulkanMemoryModelDeviceScope`, an atomic of device scope is invalid in any module.
#[test]
fn the_vulkan_memory_model() {
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.vulkan_memory_model)).probe(
        |gpu| {
            let header = "#extension GL_KHR_memory_scope_semantics : require\n#pragma use_vulkan_memory_model";
            let body = "
                layout(binding = 0) buffer Data { uint values[]; };
                void main() {
                    uvec2 cell = gl_WorkGroupID.xy;
                    values[cell.y * gl_NumWorkGroups.x + cell.x] = work(cell, inside(cell, HOT));
                }";
            let dialect = Dialect { target: "vulkan1.2", header, ..MARKED };
            dispatch_once(gpu, &dialect.compile(vk::ShaderStageFlags::COMPUTE, "modelled", body));
            paint_once(gpu, fragment(MARKED, "painter", PAINT));
        },
        finds([Expected::of("modelled", 1), paintings(1)]),
    );
}

#[test]
fn device_local_memory_that_cannot_be_mapped() {
    plain_case()
        .quirk(Quirk::UnmappableMemory)
        .on_one_driver()
        .probe(|gpu| compute_and_paint(gpu, MARKED), finds_both());
}

/// Family 1 computes but has no timestamps.
#[test]
fn one_pipeline_on_several_queues_and_families() {
    plain_case().quirk(Quirk::SeveralQueues).probe(
        |gpu| {
            let grids = [(); 3].map(|()| Grid::new(gpu));
            let pipeline = grids[0].pipeline(&hot_kernel());
            let submit = |(grid, (family, index)): (&Grid, _)| {
                let cmd = gpu.record_from(gpu.command_pool(family), |cmd| grid.dispatch(cmd, pipeline));
                gpu.submit_to(validated!(gpu.get_device_queue(family, index)), &[cmd])
            };
            let fences: Vec<_> = grids.iter().zip([(0, 0), (0, 1), (1, 0)]).map(submit).collect();
            for fence in fences {
                gpu.wait(fence);
            }
            grids.iter().for_each(Grid::output);
        },
        finds([grids(3)]),
    );
}

#[test]
fn two_devices_add_up() {
    plain_case().on_one_driver().probe(
        |gpu| {
            one_grid(&gpu.sibling(&Setup::vulkan(1, 2), |info| *info));
            one_grid(gpu);
        },
        finds([grids(2)]),
    );
}

#[test]
fn an_exit_with_nothing_destroyed() {
    plain_case().probe(
        |gpu| {
            compute_and_paint(gpu, MARKED);
            process::exit(0);
        },
        finds_both(),
    );
}

#[test]
fn a_kill_leaves_the_results_that_were_written_while_the_program_ran() {
    const KILLED: &str = "KILLED";
    plain_case().on_one_driver().probe(
        |gpu| {
            one_grid(gpu);
            if env::var_os(KILLED).is_some() {
                wait_for_trace("the results are in the trace", |report| {
                    report.shaders.iter().any(|row| row.zones.is_some())
                });
                // SAFETY: `raise` touches no memory.
                unsafe { libc::raise(libc::SIGKILL) };
            }
        },
        |program| {
            let killed = |arguments: &[&str]| {
                program.with_variable(KILLED, "1").under(arguments).exited_with(128 + libc::SIGKILL)
            };
            let report = Recording::read(program, killed(&["record", "-o", Recording::FILE, "--zones"])).report;
            assert!(!report.complete);
            grids(1).assert_zones(program, &report);
            if has_clock(program) {
                killed(&mapping(&["--zones"]));
                Map::read(program).assert_hot(HOT);
            }
        },
    );
}
