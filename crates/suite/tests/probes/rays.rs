//! Ray generation, and the shaders that it calls.

use std::ptr;

use shaderprof_suite::Report;
use shaderprof_suite::parts::{
    Primitive, RAY_TRACING, Tracer, ray_case, ray_pipeline, ray_setup, scene_set, set_name, upload,
};
use shaderprof_suite::prelude::*;
use vk::{KhrRayTracingPipelineExtensionDeviceCommands, ShaderStageFlags as Stage};

use crate::support::checks::{Expected, assert_work, finds, zones};
use crate::support::glsl::{Dialect, MARKED, Markers};
use crate::support::grid::Grid;
use crate::support::{CELLS, HOT, OTHER, Probing, SIZE};

const RAYS: Dialect = Dialect { target: "vulkan1.2", header: "#extension GL_EXT_ray_tracing : require", ..MARKED };
const LAUNCH: [u32; 3] = [SIZE[0], SIZE[1], 1];

/// Each primitive covers the rays whose y is below 40.
const TRIANGLE: Primitive = Primitive::Triangle([[-500.0, 40.0, 1.0], [500.0, 40.0, 1.0], [0.0, -500.0, 1.0]]);
const BOX: Primitive = Primitive::Bounds([[-1.0, -1.0, 0.5], [100.0, 40.0, 1.5]]);
const COVERED: u64 = SIZE[0] as u64 * 40;

/// A shader called `launch` that traces a ray for each cell, and then does `statements`.
fn generation(dialect: Dialect, statements: &str) -> Shader {
    let body = format!(
        "layout(set = 0, binding = 0) buffer Data {{ uint values[]; }};
        layout(set = 1, binding = 0) uniform accelerationStructureEXT scene;
        layout(location = 0) rayPayloadEXT uint result;
        layout(location = 1) callableDataEXT uint argument;
        void main() {{
            uvec2 cell = gl_LaunchIDEXT.xy;
            result = 0;
            traceRayEXT(scene, 0, 0xff, 0, 0, 0, vec3(vec2(cell) + 0.5, 0), 0, vec3(0, 0, 1), 2, 0);
            {statements}
            atomicAdd(values[cell.y * gl_LaunchSizeEXT.x + cell.x], result);
        }}"
    );
    dialect.compile(Stage::RAYGEN_KHR, "launch", &body)
}

/// A shader that rays or calls reach, whose `main` holds `statements`.
fn callee(dialect: Dialect, stage: Stage, statements: &str) -> Shader {
    let payload = "layout(location = 0) rayPayloadInEXT uint result;";
    let (name, data) = match stage {
        Stage::MISS_KHR => ("sky", payload),
        Stage::CLOSEST_HIT_KHR => ("surface", payload),
        Stage::ANY_HIT_KHR => ("cutout", payload),
        Stage::CALLABLE_KHR => ("material", "layout(location = 1) callableDataInEXT uint result;"),
        _ => ("shape", ""),
    };
    dialect.compile(stage, name, &format!("{data} void main() {{ uvec2 cell = gl_LaunchIDEXT.xy; {statements} }}"))
}

const PLANTED: &str = "result += work(cell, inside(cell, HOT));";
const COLD: &str = "result += work(cell, false);";

/// A whole program, in which `launch` records the launches of what `create` makes.
fn trace_with(
    gpu: &Gpu,
    primitive: Primitive,
    create: impl FnOnce(vk::PipelineLayout) -> Tracer,
    launch: impl FnOnce(vk::CommandBuffer, &Tracer),
) {
    let (grid, (scene_layout, scene)) = (Grid::new(gpu), scene_set(gpu, primitive));
    let layout = gpu.pipeline_layout(&[grid.set_layout, scene_layout], 0);
    let tracer = create(layout);
    gpu.run(|cmd| {
        validated!(gpu.cmd_bind_descriptor_sets(cmd, RAY_TRACING, layout, 0, &[grid.set, scene], &[]));
        validated!(gpu.cmd_bind_pipeline(cmd, RAY_TRACING, tracer.pipeline));
        launch(cmd, &tracer);
    });
    grid.output();
}

fn trace_once(gpu: &Gpu, primitive: Primitive, shaders: &[Shader]) {
    trace_with(
        gpu,
        primitive,
        |layout| Tracer::new(gpu, layout, shaders),
        |cmd, tracer| tracer.launch(gpu, cmd, LAUNCH),
    );
}

fn hot_generation() -> [Shader; 2] {
    [generation(RAYS, PLANTED), callee(RAYS, Stage::MISS_KHR, "result = 1;")]
}

fn launches(count: u64) -> Expected {
    Expected::of("launch", count)
}

#[track_caller]
fn assert_invoked(report: &Report, name: &str, stage: &str, invocations: u64) {
    let row = report.shader(name);
    assert_eq!((row.stage.as_str(), row.invocations), (stage, Some(invocations)), "{row:#?}");
    assert!(row.shader_ticks > Some(0.0), "{row:#?}");
}

#[test]
fn a_planted_rectangle_is_found_with_no_selector_and_by_stage() {
    ray_case(ray_setup()).probe(
        |gpu| trace_once(gpu, TRIANGLE, &hot_generation()),
        |program| {
            for flags in [&[][..], &["--shader", "raygen"]] {
                launches(1).assert_map_with(program, flags).inspect(|map| map.assert_touched(|_| true));
            }
        },
    );
}

#[test]
fn an_indirect_launch() {
    ray_case(ray_setup()).probe(
        |gpu| {
            let launch = |cmd, tracer: &Tracer| {
                let [raygen, miss, hit, callable] = &tracer.tables;
                let size = upload(gpu, &LAUNCH, vk::BufferUsageFlags::INDIRECT_BUFFER);
                validated!(gpu.cmd_trace_rays_indirect_khr(cmd, raygen, miss, hit, callable, size));
            };
            trace_with(gpu, TRIANGLE, |layout| Tracer::new(gpu, layout, &hot_generation()), launch);
        },
        finds([launches(1)]),
    );
}

/// The work is planted in the closest-hit shader, and no shader has markers.
#[test]
fn a_launch_includes_what_it_calls_and_each_callee_has_a_row() {
    ray_case(ray_setup()).probe(
        |gpu| {
            let unmarked = Dialect { markers: Markers::None, ..RAYS };
            let shaders = [
                generation(unmarked, ""),
                callee(unmarked, Stage::MISS_KHR, COLD),
                callee(unmarked, Stage::CLOSEST_HIT_KHR, PLANTED),
            ];
            let launch = |cmd, tracer: &Tracer| {
                for _ in 0..2 {
                    tracer.launch(gpu, cmd, LAUNCH);
                    gpu.barrier(cmd);
                }
            };
            trace_with(gpu, TRIANGLE, |layout| Tracer::new(gpu, layout, &shaders), launch);
        },
        |program| {
            let report = zones(program);
            assert_invoked(&report, "surface", "closest_hit", 2 * COVERED);
            assert_invoked(&report, "sky", "miss", 2 * (CELLS - COVERED));
            let [surface, sky] = ["surface", "sky"].map(|name| report.shader(name).shader_ticks);
            assert!(!program.has_counting_clock() || surface > sky, "{:#?}", report.shaders);
            launches(2).assert_map(program);
        },
    );
}

/// Both exits leave from inside a zone, after its work.
#[test]
fn terminated_and_ignored_rays() {
    ray_case(ray_setup()).probe(
        |gpu| {
            let cutout = "
                BEGIN(whole);
                if (inside(cell, OTHER)) ignoreIntersectionEXT;
                if (inside(cell, HOT)) {
                    BEGIN(hot);
                    result = churn(cell.x);
                    if (result != 0) terminateRayEXT;
                    END(hot);
                }
                END(whole);";
            let shaders = [
                generation(RAYS, COLD),
                callee(RAYS, Stage::MISS_KHR, "result += 1;"),
                callee(RAYS, Stage::CLOSEST_HIT_KHR, "result += 2;"),
                callee(RAYS, Stage::ANY_HIT_KHR, cutout),
            ];
            trace_once(gpu, TRIANGLE, &shaders);
        },
        |program| {
            let report = zones(program);
            assert_invoked(&report, "cutout", "any_hit", COVERED);
            assert_work(program, report.shader("cutout"), [COVERED, HOT.area()]);
            assert_invoked(&report, "surface", "closest_hit", COVERED - OTHER.area());
            assert_invoked(&report, "sky", "miss", CELLS - COVERED + OTHER.area());
            launches(1).assert_map(program);
        },
    );
}

#[test]
fn zones_in_intersection_hit_miss_and_callable_shaders() {
    ray_case(ray_setup()).probe(
        |gpu| {
            let call = "if (inside(cell, HOT)) { argument = result; executeCallableEXT(0, 1); result = argument; }";
            let shape = "if (work(cell, false) != 0 && !inside(cell, OTHER)) reportIntersectionEXT(1, 0);";
            let shaders = [
                generation(RAYS, &format!("{call} {COLD}")),
                callee(RAYS, Stage::MISS_KHR, COLD),
                callee(RAYS, Stage::CLOSEST_HIT_KHR, COLD),
                callee(RAYS, Stage::INTERSECTION_KHR, shape),
                callee(RAYS, Stage::CALLABLE_KHR, PLANTED),
            ];
            trace_once(gpu, BOX, &shaders);
        },
        |program| {
            let (report, hits) = (zones(program), COVERED - OTHER.area());
            assert_work(program, report.shader("launch"), [CELLS, 0]);
            for (name, stage, entries) in [
                ("shape", "intersection", [COVERED, 0]),
                ("surface", "closest_hit", [hits, 0]),
                ("sky", "miss", [CELLS - hits, 0]),
                ("material", "callable", [HOT.area(); 2]),
            ] {
                assert_invoked(&report, name, stage, entries[0]);
                assert_work(program, report.shader(name), entries);
            }
            launches(1).assert_map(program);
        },
    );
}

/// In `HOT` the any-hit shader ends the search, and the intersection shader with it, in the middle of a zone.
#[test]
fn an_intersection_shader_that_its_own_report_ends() {
    ray_case(ray_setup()).probe(
        |gpu| {
            let shape = "BEGIN(whole); reportIntersectionEXT(1, 0); BEGIN(hot); END(hot); END(whole);";
            let shaders = [
                generation(RAYS, COLD),
                callee(RAYS, Stage::MISS_KHR, "result = 1;"),
                callee(RAYS, Stage::ANY_HIT_KHR, "result = 2; if (inside(cell, HOT)) terminateRayEXT;"),
                callee(RAYS, Stage::INTERSECTION_KHR, shape),
            ];
            trace_once(gpu, BOX, &shaders);
        },
        |program| {
            let report = zones(program);
            assert_invoked(&report, "shape", "intersection", COVERED);
            assert_work(program, report.shader("shape"), [COVERED, COVERED - HOT.area()]);
        },
    );
}

#[test]
fn a_pipeline_linked_from_libraries() {
    ray_case(ray_setup().extension(vk::KHR_PIPELINE_LIBRARY_EXTENSION)).probe(
        |gpu| {
            let shaders = [
                generation(RAYS, PLANTED),
                callee(RAYS, Stage::MISS_KHR, COLD),
                callee(RAYS, Stage::CLOSEST_HIT_KHR, "result = 2;"),
            ];
            let interface = vk::RayTracingPipelineInterfaceCreateInfoKHR::builder()
                .max_pipeline_ray_payload_size(4)
                .max_pipeline_ray_hit_attribute_size(8)
                .build();
            let link = |layout| {
                let libraries = [&shaders[..1], &shaders[1..]].map(|part| {
                    ray_pipeline(gpu, layout, part, |info| {
                        info.flags = vk::PipelineCreateFlags::LIBRARY_KHR;
                        info.library_interface = &interface;
                    })
                });
                let libraries = vk::PipelineLibraryCreateInfoKHR::builder().libraries(&libraries);
                let linked = ray_pipeline(gpu, layout, &[], |info| {
                    info.library_info = ptr::from_ref(&libraries).cast();
                    info.library_interface = &interface;
                });
                Tracer::of(gpu, linked, &shaders)
            };
            trace_with(gpu, TRIANGLE, link, |cmd, tracer| tracer.launch(gpu, cmd, LAUNCH));
        },
        |program| {
            let report = zones(program);
            launches(1).assert_zones(program, &report);
            assert_work(program, report.shader("sky"), [CELLS - COVERED, 0]);
            assert_invoked(&report, "surface", "closest_hit", COVERED);
            launches(1).assert_map(program);
        },
    );
}

#[test]
fn a_debug_name_given_after_the_group_handles_were_read_selects() {
    ray_case(ray_setup().instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION)).probe(
        |gpu| {
            let create = |layout| {
                let tracer = Tracer::new(gpu, layout, &hot_generation());
                set_name(gpu, tracer.pipeline, Some(c"named late"));
                tracer
            };
            trace_with(gpu, TRIANGLE, create, |cmd, tracer| tracer.launch(gpu, cmd, LAUNCH));
        },
        finds([Expected::of("named late", 1)]),
    );
}
