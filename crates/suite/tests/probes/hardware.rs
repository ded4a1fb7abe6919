//! What probes in a running program must do on a real GPU, shown with quirks.

use shaderprof_suite::parts::DriverLog;
use shaderprof_suite::prelude::*;
use vk::ShaderStageFlags as Stage;

use crate::support::glsl::{Dialect, MARKED};
use crate::support::grid::{Grid, grids, hot_kernel, one_grid};
use crate::support::painting::{corners_at, hot_fragment, paint_once, paintings, plain_canvas};
use crate::support::{HOT, Probing, SIZE, plain_case};

const MIB: u64 = 1 << 20;
/// The memory types of [`Quirk::SmallMappableHeap`].
const ON_DEVICE: u64 = 0;
const MAPPABLE_ON_DEVICE: u64 = 2;

/// An indirect dispatch needs a map of 8 MiB.
fn direct_and_indirect(gpu: &Gpu) {
    let grid = Grid::new(gpu);
    let (pipeline, size) =
        (grid.pipeline(&hot_kernel()), gpu.buffer_with(&[SIZE[0], SIZE[1], 1], vk::BufferUsageFlags::INDIRECT_BUFFER));
    for _ in 0..2 {
        gpu.run(|cmd| {
            grid.bind(cmd, pipeline);
            validated!(gpu.cmd_dispatch_indirect(cmd, size.handle, 0));
        });
        grid.run(pipeline);
    }
    grid.output();
}

fn allocated(log: &DriverLog, memory_type: u64) -> u64 {
    log.numbers("allocate").iter().filter(|line| line[0] == memory_type).map(|line| line[1]).sum()
}

#[test]
fn maps_stay_out_of_the_small_mappable_heap_and_are_copied_out() {
    let case = || plain_case().with_counting_clock().quirk(Quirk::SmallMappableHeap);
    case().probe(direct_and_indirect, |program| {
        let log = DriverLog::of(program);
        let least = grids(4).assert_map(&log.program).unwrap().least_in(HOT);
        assert!(allocated(&log, MAPPABLE_ON_DEVICE) <= MIB && allocated(&log, ON_DEVICE) >= 8 * MIB);
        let report = program.shaderprof(&["report", Recording::FILE, "--json"]).succeeded().json();
        assert_eq!(report["shaders"][0]["heatmap"]["executions"], 4);
        assert_eq!(grids(4).assert_map_with(program, &["--skip", "1", "--frames", "1"]).unwrap().least_in(HOT), least);
    });
    case().probe(|gpu| paint_once(gpu, hot_fragment()), |program| drop(paintings(1).assert_map(program)));
}

#[test]
fn a_map_that_the_heaps_budget_cannot_spare_goes_to_the_host() {
    let case = plain_case().with_counting_clock().must_run_on(CURRENT_LAVAPIPE);
    let program = |gpu: &Gpu| {
        let offered = validated!(gpu.instance.enumerate_device_extension_properties(gpu.physical, None)).unwrap();
        if !offered.iter().any(|offer| offer.extension_name == vk::EXT_MEMORY_BUDGET_EXTENSION.name) {
            shaderprof_suite::unsupported("VK_EXT_memory_budget");
        }
        direct_and_indirect(gpu);
    };
    case.quirk(Quirk::SmallMappableHeap).quirk(Quirk::TightBudget).probe(program, |program| {
        let log = DriverLog::of(program);
        grids(4).assert_map(&log.program);
        assert!(allocated(&log, ON_DEVICE) < 8 * MIB);
    });
}

#[test]
fn a_stepped_clock_still_spreads_the_sums_over_the_slots() {
    let case = plain_case().with_counting_clock().quirk(Quirk::CoarseClock).quirk(Quirk::SmallMappableHeap);
    case.probe(
        |gpu| paint_once(gpu, hot_fragment()),
        |program| {
            let log = DriverLog::of(program);
            log.program.record(&["--zones"]);
            // One slot has fewer than 20 words that can be other than zero.
            assert!(log.numbers("free").iter().any(|line| line[0] > 100), "{:?}", log.numbers("free"));
        },
    );
}

#[test]
fn a_probed_mesh_shader_of_nvidias_older_kind_does_not_ask_for_the_number_of_workgroups() {
    let setup = Setup::vulkan(1, 2).extension(vk::NV_MESH_SHADER_EXTENSION);
    let setup = setup.feature::<vk::PhysicalDeviceMeshShaderFeaturesNV>(|f| &mut f.mesh_shader);
    let program = |gpu: &Gpu| {
        let body = "layout(local_size_x = 1) in; layout(triangles, max_vertices = 3, max_primitives = 1) out;
            void main() { gl_PrimitiveCountNV = work(gl_WorkGroupID.xy, true) % 2; }";
        let mesh = Dialect { header: "#extension GL_NV_mesh_shader : require", ..MARKED }.compile(
            Stage::MESH_EXT,
            "mesh",
            body,
        );
        crate::support::painting::pipeline_of(&plain_canvas(gpu), &[mesh, hot_fragment()]);
        one_grid(gpu);
    };
    Case::new(setup).quirk(Quirk::GpuCompiler).must_run_on(LAVAPIPE).run(program, |program| {
        let log = DriverLog::of(program);
        log.program.record(&["--zones", "--sample"]);
        let meshes: Vec<_> = log.modules().into_iter().filter(|module| module.is_mesh).collect();
        assert!(meshes.len() >= 2 && !meshes.iter().any(|module| module.reads_grid_size));
    });
}

#[test]
fn a_twin_keeps_the_flag_that_a_module_identifier_needs() {
    let setup = Setup::vulkan(1, 3)
        .feature::<vk::PhysicalDeviceVulkan13Features>(|f| &mut f.pipeline_creation_cache_control)
        .extension(vk::EXT_SHADER_MODULE_IDENTIFIER_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderModuleIdentifierFeaturesEXT>(|f| &mut f.shader_module_identifier);
    let program = |gpu: &Gpu| {
        let (vertex, fragment) = (corners_at(0.5), hot_fragment());
        let mut identifier = vk::PipelineShaderStageModuleIdentifierCreateInfoEXT::builder().identifier(&[7; 16]);
        let stages = [
            vertex.stage_info(vk::ShaderModule::null()).push_next(&mut identifier),
            fragment.stage_info(gpu.module(&fragment)),
        ];
        plain_canvas(gpu)
            .pipeline(&stages, |info| info.flags = vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
        one_grid(gpu);
    };
    Case::new(setup).quirk(Quirk::GpuCompiler).must_run_on(LAVAPIPE).run(program, |program| {
        let outcome = program.under(&["record", "--zones", "--shader", "painter"]).exited_with(1);
        assert!(outcome.stderr.contains("given by a module identifier"), "{outcome}");
    });
}

#[test]
fn a_report_says_what_timestamps_do_to_a_tiler() {
    for (case, is_tiler) in
        [(plain_case().quirk(Quirk::NamedTurnip), true), (plain_case().quirk(Quirk::SlowTicks), false)]
    {
        case.on_one_driver().run(one_grid, |program| {
            assert_eq!(program.record(&[]).outcome.stderr.contains("every timestamp stalls"), is_tiler);
        });
    }
}
