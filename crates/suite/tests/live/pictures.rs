//! What `compare` finds when it checks the picture of a scene that moves.

use std::fs::{self, File};
use std::io::BufReader;

use serde_json::{Value, json};
use shaderprof_suite::DriverKind;

use crate::support::*;

/// A square of 100 pixels.
const SQUARE: &str = "if (all(lessThan(pixel - uvec2(5, 7), uvec2(10))))";

fn check(program: &Program, statement: &str, flags: &[&str]) -> Value {
    let flags = [&["--json"], flags].concat();
    program
        .with_counting_clock()
        .endless()
        .compare("paint", "new.frag", &paint_with(statement), &flags)
        .succeeded()
        .json()
}

fn canvas_with_depth(gpu: &Gpu) -> Canvas<'_> {
    Canvas::shaped(gpu, Shape { depth: true, ..Shape::plain(SIZE) }).with_pass(1)
}

#[track_caller]
fn assert_differing(result: &Value, pixels: u32) {
    assert_eq!(
        (&result["differing_pixels"], &result["outputs_match"]),
        (&json!(pixels), &json!(pixels == 0)),
        "{result}"
    );
}

#[test]
fn a_hundred_changed_pixels_are_counted_drawn_and_said_first() {
    plain().run(game, |program| {
        let source = posed_fragment(STEPS, 1).replace("// more", &format!("{SQUARE} colour.g += 0.4;"));
        let compare =
            |flags: &[&str]| program.with_counting_clock().endless().compare("paint", "né w.frag", &source, flags);
        let result = compare(&["--json", "--difference", "difference.png"]).succeeded().json();
        assert_differing(&result, 100);
        let largest = &result["largest_difference"];
        assert!(largest["channel"] == "green of location 0" && result["verdict"].is_string(), "{result}");
        assert!((largest["distance"].as_f64().unwrap() - 0.4).abs() < 0.002, "{result}");

        let file = BufReader::new(File::open(program.path("difference.png")).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let info = reader.next_frame(&mut bytes).unwrap();
        // The scene's red stays under a half, and the text is grey, so only the marks are fully red without blue.
        let is_marked = |pixel: &&[u8]| pixel[0] == u8::MAX && pixel[2] == 0;
        let marked = bytes.chunks(info.color_type.samples()).filter(is_marked).count();
        let zoom = (marked / 100).isqrt();
        assert!(zoom > 0 && marked == 100 * zoom * zoom, "{marked}");

        let text = compare(&["--fail-on", "mismatch"]).exited_with(3).stdout;
        assert!(text.starts_with("MISMATCH: the picture differs in 100 pixels of the 768 drawn"), "{text}");
    });
}

#[test]
fn the_tolerance_allows_small_differences_and_the_format_hides_smaller() {
    plain().on_one_driver().run(game, |program| {
        let one_step = format!("colour.b += 1 / 255.0; {SQUARE} colour.r += 0.1;");
        assert_differing(&check(program, &one_step, &[]), PIXELS);
        let result = check(program, &one_step, &["--tolerance", "0.004"]);
        assert_differing(&result, 100);
        assert_eq!(result["tolerated_pixels"], PIXELS - 100);
        assert_differing(&check(program, "colour.b += 1e-4;", &[]), 0);
    });
}

#[test]
fn a_discard_a_depth_and_a_nan_all_count() {
    plain().run(game, |program| {
        let discarded = check(program, &format!("{SQUARE} discard;"), &[]);
        assert_differing(&discarded, 100);
        assert_eq!(discarded["largest_difference"]["channel"], "coverage");
        assert_differing(
            &check(program, &format!("gl_FragDepth = gl_FragCoord.z; {SQUARE} gl_FragDepth = 0.5;"), &[]),
            100,
        );
        assert_differing(
            &check(program, &format!("{SQUARE} colour.a = uintBitsToFloat(0x7fc00000 + pose);"), &[]),
            100,
        );
    });
}

#[test]
fn pixels_behind_an_earlier_draw_do_not_count_and_the_depth_buffer_is_left_alone() {
    plain().run(
        |gpu| {
            let (canvas, [corners, paint]) = (canvas_with_depth(gpu), shaders());
            let far = posed_vertex().replace("corner(gl_VertexIndex)", "corner(gl_VertexIndex) + vec4(0, 0, 0.5, 0)");
            let wall = fragment("wall", &paint_with("if (pixel.x >= 10) discard;"));
            let pipelines = [[corners, wall], [Shader::compile(Stage::VERTEX, "vulkan1.0", "far", &far), paint]];
            let pipelines = pipelines.map(|shaders| pipeline_of(&canvas, &shaders));
            Game::from_variables().play_on(&canvas, output, |cmd, pose| {
                for pipeline in pipelines {
                    canvas.bind(cmd, pipeline);
                    draw_pose(gpu, cmd, pose);
                }
            });
        },
        |program| {
            assert_differing(&check(program, &format!("{SQUARE} colour.g += 0.4;"), &[]), 50);
            program
                .assert_same_output(&program.endless().compare("paint", "new.frag", &paint_with(""), &[]).succeeded());
        },
    );
}

#[test]
fn an_output_that_is_left_unwritten_differs_from_zero() {
    let black = "layout(location = 0) out vec4 colour; void main() { colour = vec4(0); }";
    plain().on_one_driver().run(
        |gpu| {
            let (canvas, [corners, _]) = (canvas(gpu), shaders());
            play_pipeline(&canvas, pipeline_of(&canvas, &[corners, fragment("paint", black)]));
        },
        |program| {
            let source = black.replace("{ colour", "{ if (gl_FragCoord.x > 2) colour");
            assert_differing(&program.endless().compare("paint", "new.frag", &source, &["--json"]).json(), 2 * SIZE[1]);
        },
    );
}

/// A game with a depth buffer, whose shader discards a square. Its result is the count of an occlusion query.
fn counting_game(gpu: &Gpu) {
    let (canvas, [corners, _]) = (canvas_with_depth(gpu), shaders());
    let pipeline = pipeline_of(&canvas, &[corners, fragment("paint", &paint_with(&format!("{SQUARE} discard;")))]);
    let info = vk::QueryPoolCreateInfo::builder().query_type(vk::QueryType::OCCLUSION).query_count(1);
    let pool = gpu.own(validated!(gpu.create_query_pool(&info, None)));
    let count = gpu.buffer(4, vk::BufferUsageFlags::TRANSFER_DST);
    Game::from_variables().play(gpu, &count, output, |cmd, pose| {
        validated!(gpu.cmd_reset_query_pool(cmd, pool, 0, 1));
        canvas.in_own_pass(cmd, || {
            canvas.bind(cmd, pipeline);
            validated!(gpu.cmd_begin_query(cmd, pool, 0, vk::QueryControlFlags::empty()));
            draw_pose(gpu, cmd, pose);
            validated!(gpu.cmd_end_query(cmd, pool, 0));
        });
        validated!(gpu.cmd_copy_query_pool_results(cmd, pool, 0, 1, count.handle, 0, 4, vk::QueryResultFlags::WAIT));
    });
}

#[test]
fn an_occlusion_query_counts_only_the_programs_own_draw() {
    plain().run(counting_game, |program| {
        let outcome =
            program.endless().compare("paint", "new.frag", &paint_with(&format!("{SQUARE} discard;")), &["--json"]);
        program.assert_same_output(&outcome);
        assert_differing(&outcome.json(), 0);
    });
}

#[test]
fn early_tests_beside_a_discard_are_not_called_a_match() {
    plain().on_one_driver().run(counting_game, |program| {
        let source = format!("layout(early_fragment_tests) in; {}", paint_with(&format!("{SQUARE} discard;")));
        let result = program.endless().compare("paint", "new.frag", &source, &["--json"]).json();
        assert!(result["outputs_match"].is_null(), "{result}");
        assert_says(result["not_checked"].as_str().unwrap(), &["early fragment tests"]);
    });
}

#[test]
fn each_view_is_checked_and_a_shader_that_tells_them_apart_is_not_called_a_match() {
    let setup = Setup::vulkan(1, 2).feature::<vk::PhysicalDeviceVulkan11Features>(|f| &mut f.multiview);
    Case::new(setup).run(
        |gpu| {
            let canvas = Canvas::shaped(gpu, Shape { views: 2, ..Shape::plain(SIZE) }).with_pass(1);
            play_pipeline(&canvas, pipeline_of(&canvas, &shaders()));
        },
        |program| {
            let by_view = |statement: &str| {
                let source = format!("#extension GL_EXT_multiview : require\n{}", paint_with(statement));
                program.endless().compare("paint", "new.frag", &source, &["--json"])
            };
            let second_view = by_view(&format!("if (gl_ViewIndex == 1) {SQUARE} colour.g += 0.4;"));
            // lavapipe 22.3 tells every fragment that it is in the first view, so there the edit changes nothing.
            if program.driver_kind() == DriverKind::OldLavapipe {
                program.assert_same_output(&second_view);
            } else {
                assert_differing(&second_view.json(), 100);
            }
            assert!(by_view("if (gl_ViewIndex == 2) colour.g += 0.4;").json()["outputs_match"].is_null());
        },
    );
}

#[test]
fn a_multisampled_pixel_counts_once() {
    plain().run(
        |gpu| {
            let shape = Shape { samples: vk::SampleCountFlags::_4, ..Shape::plain(SIZE) };
            let canvas = Canvas::shaped(gpu, shape).with_pass(1);
            let (pipeline, nothing) = (pipeline_of(&canvas, &shaders()), canvas.texel_buffer());
            Game::from_variables().play(
                gpu,
                &nothing,
                |_| output(b"drawn"),
                |cmd, pose| {
                    canvas.in_own_pass(cmd, || {
                        canvas.bind(cmd, pipeline);
                        draw_pose(gpu, cmd, pose);
                    });
                },
            );
        },
        |program| assert_differing(&check(program, &format!("{SQUARE} colour.g += 0.4;"), &[]), 100),
    );
}

#[test]
fn an_edit_to_a_vertex_shader_is_checked_by_what_is_drawn() {
    plain().run(game, |program| {
        let compare = |source: &str| {
            program
                .with_counting_clock()
                .endless()
                .compare("vertex", "new.vert", source, &["--json"])
                .succeeded()
                .json()
        };
        assert_differing(&compare(&posed_vertex()), 0);
        // The triangle's left edge moves to the middle.
        let moved = posed_vertex().replace("corner(gl_VertexIndex)", "corner(gl_VertexIndex) + vec4(1, 0, 0, 0)");
        assert_differing(&compare(&moved), PIXELS / 2);
    });
}

#[test]
fn a_shader_with_stores_of_its_own_is_timed_and_not_checked() {
    let storing = || {
        let declaration = "layout(binding = 0) buffer Tally { uint tally; };\nvoid main()";
        paint_with("atomicAdd(tally, 1);").replace("void main()", declaration)
    };
    Case::new(Setup::vulkan(1, 2).core_feature(|f| &mut f.fragment_stores_and_atomics)).on_one_driver().run(
        |gpu| {
            let (mut canvas, [corners, _]) = (canvas(gpu), shaders());
            let tally = gpu.buffer(4, vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_DST);
            let (set_layout, set) = gpu.storage_set(&[tally.handle]);
            canvas.layout = gpu.pipeline_layout(&[set_layout], 0);
            let pipeline = pipeline_of(&canvas, &[corners, fragment("paint", &storing())]);
            Game::from_variables().play(gpu, &tally, output, |cmd, pose| {
                validated!(gpu.cmd_fill_buffer(cmd, tally.handle, 0, 4, 0));
                gpu.barrier(cmd);
                canvas.in_own_pass(cmd, || {
                    canvas.bind(cmd, pipeline);
                    validated!(gpu.cmd_bind_descriptor_sets(
                        cmd,
                        vk::PipelineBindPoint::GRAPHICS,
                        canvas.layout,
                        0,
                        &[set],
                        &[]
                    ));
                    draw_pose(gpu, cmd, pose);
                });
            });
        },
        |program| {
            let outcome = program.endless().compare("paint", "new.frag", &storing(), &["--json"]).succeeded();
            program.assert_same_output(&outcome);
            let result = outcome.json();
            assert!(result["outputs_match"].is_null() && result["verdict"].is_string(), "{result}");
            assert_says(result["not_checked"].as_str().unwrap(), &["has stores of its own"]);
        },
    );
}

#[test]
fn defines_and_includes_reach_the_compiler() {
    plain().on_one_driver().run(game, |program| {
        fs::create_dir(program.path("héaders")).unwrap();
        fs::write(program.path("héaders/square.h"), format!("{SQUARE}\r\n")).unwrap();
        let source = paint_with("\n#include \"square.h\"\ncolour.g += GAIN;");
        let source = format!("#extension GL_GOOGLE_include_directive : require\n{source}");
        let flags = ["--json", "-I", "héaders", "-D", "GAIN=0.25"];
        assert_differing(&program.endless().compare("paint", "new.frag", &source, &flags).succeeded().json(), 100);
    });
}
