//! Markers in each stage of a draw and in each form, and the regions of a shader that has none.

use std::env;

use shaderprof_suite::RegionRow;
use shaderprof_suite::parts::CORNER;
use shaderprof_suite::prelude::*;
use vk::{ExtMeshShaderExtensionDeviceCommands, ShaderStageFlags as Stage};

use crate::support::checks::{assert_work, zone, zones};
use crate::support::glsl::{Dialect, IN_HOT, MARKED, Markers, STEPS, UNMARKED, without_stray_extension};
use crate::support::grid::{GROUP, Grid, dispatch_once, grids, kernel};
use crate::support::painting::{
    PAINT, draw, fragment, hot_fragment, paint, paint_once, painter, paintings, pipeline_of, plain_canvas,
};
use crate::support::{CELLS, HOT, Probing, has_clock, plain_case};

const FRAMES: u64 = 3;

fn frames_of_both(gpu: &Gpu, dialect: Dialect) {
    let (grid, canvas) = (Grid::new(gpu), plain_canvas(gpu));
    let computing = grid.pipeline(&without_stray_extension(kernel(dialect, "grid", IN_HOT)));
    let painting = painter(&canvas, without_stray_extension(fragment(dialect, "painter", PAINT)));
    for _ in 0..FRAMES {
        grid.run(computing);
        canvas.run_pass(|cmd| draw(&canvas, cmd, painting));
    }
    grid.output();
    canvas.output();
}

#[test]
fn marker_instructions_give_counts_and_shares() {
    Case::new(Setup::vulkan(1, 3)).probe(
        |gpu| frames_of_both(gpu, Dialect { markers: Markers::Instructions, ..MARKED }),
        |program| {
            let report = zones(program);
            for expected in [grids(FRAMES), paintings(FRAMES)] {
                expected.assert_zones(program, &report);
                let row = report.shader(expected.shader);
                let [whole, hot] = ["whole", "hot"].map(|name| zone(row, name).0);
                assert!(!program.has_counting_clock() || (hot > Some(0.9) && whole > hot), "{row:#?}");
                assert!(row.regions.is_none(), "{row:#?}");
            }
            assert!(!report.shader("corners").probed);
            let text = program.shaderprof(&["report", Recording::FILE]).succeeded();
            assert!(text.stdout.contains("whole") && text.stdout.contains("probe"), "{text}");
        },
    );
}

/// Alone, such a module is invalid in this program, so there it runs without its markers.
#[test]
fn marker_instructions_are_stripped_for_a_device_that_cannot_take_them() {
    const WITH_MARKERS: &str = "WITH_MARKERS";
    Case::new(Setup::vulkan(1, 0)).probe(
        |gpu| {
            let markers = if env::var_os(WITH_MARKERS).is_some() { Markers::Instructions } else { Markers::None };
            let dialect = Dialect { target: "vulkan1.0", markers, ..MARKED };
            dispatch_once(gpu, &kernel(dialect, "grid", IN_HOT));
            paint_once(gpu, fragment(dialect, "painter", PAINT));
        },
        |program| {
            let program = &program.with_variable(WITH_MARKERS, "1");
            assert!(!program.record(&[]).report.shader("grid").probed);
            grids(1).assert_found(program);
        },
    );
}

#[test]
fn vertex_and_fragment_stages_of_one_pipeline() {
    plain_case().probe(
        |gpu| {
            let body = "void main() {
                gl_Position = corner(gl_VertexIndex);
                gl_Position.z = float(work(uvec2(gl_VertexIndex), gl_VertexIndex == 1) >> 24) / 256;
            }";
            let vertex = MARKED.compile(Stage::VERTEX, "corners", &format!("{CORNER}{body}"));
            let deep = fragment(MARKED, "painter", &format!("{PAINT} colour.r += gl_FragCoord.z / 4;"));
            let canvas = plain_canvas(gpu);
            paint(&canvas, &[pipeline_of(&canvas, &[vertex, deep]); 2]);
        },
        |program| {
            let report = zones(program);
            assert_work(program, report.shader("corners"), [6, 2]);
            paintings(2).assert_zones(program, &report);
        },
    );
}

#[test]
fn task_and_mesh_stages() {
    type Features = vk::PhysicalDeviceMeshShaderFeaturesEXT;
    let setup = Setup::vulkan(1, 2)
        .extension(vk::EXT_MESH_SHADER_EXTENSION)
        .feature::<Features>(|f| &mut f.task_shader)
        .feature::<Features>(|f| &mut f.mesh_shader);
    Case::new(setup).must_run_on(CURRENT_LAVAPIPE).probe(
        |gpu| {
            let dialect = Dialect { target: "vulkan1.2", header: "#extension GL_EXT_mesh_shader : require", ..MARKED };
            let task = "
                layout(local_size_x = 4) in;
                taskPayloadSharedEXT uint seeds[4];
                void main() {
                    uint lane = gl_LocalInvocationIndex;
                    seeds[lane] = work(uvec2(lane), lane == 2);
                    EmitMeshTasksEXT(2, 1, 1);
                }";
            let mesh = "
                layout(local_size_x = 3) in;
                layout(triangles, max_vertices = 3, max_primitives = 1) out;
                taskPayloadSharedEXT uint seeds[4];
                void main() {
                    uint lane = gl_LocalInvocationIndex;
                    SetMeshOutputsEXT(3, 1);
                    float depth = float(work(uvec2(seeds[lane]), lane == 1) >> 24) / 256;
                    gl_MeshVerticesEXT[lane].gl_Position = corner(lane) + vec4(0, 0, depth, 0);
                    if (lane == 0) gl_PrimitiveTriangleIndicesEXT[0] = uvec3(0, 1, 2);
                }";
            let shaders = [
                dialect.compile(Stage::TASK_EXT, "spawn", task),
                dialect.compile(Stage::MESH_EXT, "triangle", &format!("{CORNER}{mesh}")),
                hot_fragment(),
            ];
            let canvas = plain_canvas(gpu);
            canvas.run_pass(|cmd| {
                canvas.bind(cmd, pipeline_of(&canvas, &shaders));
                validated!(gpu.cmd_draw_mesh_tasks_ext(cmd, 2, 1, 1));
            });
            canvas.output();
        },
        |program| {
            let report = zones(program);
            assert_work(program, report.shader("spawn"), [2 * 4, 2]);
            assert_work(program, report.shader("triangle"), [4 * 3, 4]);
            paintings(4).assert_zones(program, &report);
            paintings(4).assert_map(program);
        },
    );
}

fn loops(region: &RegionRow) -> Vec<&RegionRow> {
    let own = (region.kind == "loop").then_some(region);
    own.into_iter().chain(region.children.iter().flat_map(loops)).collect()
}

#[test]
fn a_selected_shader_with_no_markers_leads_to_its_loop() {
    plain_case().probe(
        |gpu| frames_of_both(gpu, UNMARKED),
        |program| {
            for (name, lanes) in [("grid", GROUP), ("painter", 1)] {
                let report = program.record(&["--zones", "--shader", name]).report;
                assert_eq!(report.shaders.iter().filter(|row| row.regions.is_some()).count(), 1);
                let root = report.shader(name).regions.as_ref().unwrap();
                assert_eq!((root.kind.as_str(), root.count), ("function", Some(FRAMES * CELLS * lanes)));
                let [planted] = loops(root)[..] else { panic!("not one loop: {root:#?}") };
                let entries = FRAMES * HOT.area() * lanes;
                assert_eq!((planted.count, planted.iterations), (Some(entries), Some(entries * u64::from(STEPS))));
                assert_eq!(planted.share.is_some(), has_clock(program), "{root:#?}");
                assert!(!program.has_counting_clock() || planted.share > Some(0.9), "{root:#?}");
            }
        },
    );
}
