//! The times that `compare` finds in a running program, for each way in which a shader gets to run.

use std::ptr;

use serde_json::{Value, json};
use shaderprof_suite::parts::{
    library, library_setup, ray_case, ray_setup, record_secondary_as, set_drawing_state, shader_object,
    shader_object_case, shader_object_info,
};
use vk::ExtShaderObjectExtensionDeviceCommands;

use crate::support::*;

/// Checks the result of an edit that halves the work. Starting an invocation takes a little time too.
#[track_caller]
fn assert_halved(program: &Program, outcome: Outcome, alternation: &str, outputs_match: Value) -> Value {
    let result = outcome.clone().succeeded().json();
    assert_eq!((&result["alternation"], &result["outputs_match"]), (&json!(alternation), &outputs_match), "{outcome}");
    assert_eq!(result["differing_pixels"], if outputs_match.is_null() { Value::Null } else { json!(0) });
    let [low, ratio, high] = ["low", "estimate", "high"].map(|end| result["ratio"][end].as_f64().unwrap());
    assert!(low <= ratio && ratio <= high, "{outcome}");
    if program.has_counting_clock() {
        assert!(result["verdict"] == "faster" && (0.49..0.54).contains(&ratio), "{outcome}");
    }
    // Each run shows the same pictures as the program does alone, and the last may be cut short.
    assert!(outcome.output.len() >= program.output.len());
    assert!(
        outcome
            .output
            .chunks(program.output.len() / 4)
            .all(|picture| { program.output.chunks(picture.len()).any(|own| own == picture) })
    );
    result
}

fn halve_paint(program: &Program, alternation: &str) -> Value {
    let outcome = program.compare("paint", "half.frag", &posed_fragment(STEPS, 1), &["--json"]);
    let result = assert_halved(program, outcome, alternation, json!(true));
    assert_eq!(result["checked_pixels"], PIXELS);
    result
}

fn finds_half_in_turns(program: &Program) {
    assert_eq!(halve_paint(&program.with_counting_clock().endless(), "frames")["program_runs"], 1);
}

#[test]
fn half_the_work_in_a_pipeline() {
    plain().run(game, finds_half_in_turns);
}

#[test]
fn half_the_work_in_a_program_for_vulkan_1_0() {
    Case::new(Setup::vulkan(1, 0)).run(game, finds_half_in_turns);
}

#[test]
fn half_the_work_in_a_library() {
    use vk::GraphicsPipelineLibraryFlagsEXT as Part;
    Case::new(library_setup()).run(
        |gpu| {
            let (canvas, [corners, paint]) = (canvas(gpu), shaders());
            let part = |parts, shader: Shader| library(&canvas, parts, shader.stage_info(gpu.module(&shader)));
            let libraries = [
                part(Part::VERTEX_INPUT_INTERFACE | Part::PRE_RASTERIZATION_SHADERS, corners),
                part(Part::FRAGMENT_SHADER | Part::FRAGMENT_OUTPUT_INTERFACE, paint),
            ];
            let link = vk::PipelineLibraryCreateInfoKHR::builder().libraries(&libraries);
            play_pipeline(&canvas, canvas.pipeline(&[], |info| info.next = ptr::from_ref(&link).cast()));
        },
        finds_half_in_turns,
    );
}

#[test]
fn half_the_work_in_shader_objects_whether_linked_or_not() {
    for is_linked in [false, true] {
        shader_object_case().run(
            |gpu| {
                let (canvas, shaders) = (Canvas::shaped(gpu, Shape::plain(SIZE)), shaders());
                let objects = if is_linked {
                    let link = |shader| shader_object_info(shader, &[]).flags(vk::ShaderCreateFlagsEXT::LINK_STAGE);
                    let (created, _) = validated!(gpu.create_shaders_ext(&shaders.each_ref().map(link), None)).unwrap();
                    Vec::from_iter(created.into_iter().map(|object| gpu.own(Ok(object))))
                } else {
                    Vec::from_iter(shaders.iter().map(|shader| shader_object(gpu, shader, &[])))
                };
                Game::from_variables().play_on(&canvas, output, |cmd, pose| {
                    set_drawing_state(&canvas, cmd);
                    validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::VERTEX, Stage::FRAGMENT], &objects));
                    draw_pose(gpu, cmd, pose);
                });
            },
            finds_half_in_turns,
        );
    }
}

#[test]
fn half_the_work_in_a_secondary_command_buffer() {
    plain().run(
        |gpu| {
            let canvas = canvas(gpu);
            let (pipeline, texels) = (pipeline_of(&canvas, &shaders()), canvas.texel_buffer());
            let inheritance = vk::CommandBufferInheritanceInfo::builder().render_pass(canvas.pass);
            Game::from_variables().play(gpu, &texels, output, |cmd, pose| {
                let inner =
                    record_secondary_as(gpu, vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE, &inheritance, |cmd| {
                        canvas.bind(cmd, pipeline);
                        draw_pose(gpu, cmd, pose);
                    });
                canvas.clear(cmd);
                let contents = vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;
                canvas.in_pass(cmd, contents, || validated!(gpu.cmd_execute_commands(cmd, &[inner])));
                canvas.copy_to(cmd, &texels);
            });
        },
        finds_half_in_turns,
    );
}

#[test]
fn commands_that_are_recorded_once_take_turns_by_whole_runs() {
    plain().with_counting_clock().run(game, |program| {
        let result = halve_paint(&program.recording_once().endless(), "runs");
        assert!(result["program_runs"].as_u64() >= Some(4), "{result}");
    });
}

#[test]
fn a_program_that_ends_too_soon_is_run_again() {
    plain().with_counting_clock().on_one_driver().run(game, |program| {
        let result = halve_paint(&program.with_variable(Game::FRAMES_VARIABLE, "20"), "frames");
        assert!(result["program_runs"].as_u64() > Some(1), "{result}");
    });
}

#[test]
fn compute_is_timed_and_said_not_to_be_checked() {
    plain().with_counting_clock().run(computing_game, |program| {
        let compare = |flags: &[&str]| program.endless().compare("simulate", "half.comp", &posed_kernel(1), flags);
        assert_halved(program, compare(&["--json"]), "frames", Value::Null);
        let outcome = compare(&["--fail-on", "mismatch"]).succeeded();
        assert_says(&outcome.stdout, &["faster", "NOT CHECKED"]);
        assert_says(&outcome.stderr, &["--fail-on mismatch cannot fail"]);
        assert_says(
            &compare(&["--markdown"]).succeeded().stdout,
            &["**Driver:** llvmpipe", "| shader |", "NOT CHECKED"],
        );
    });
}

#[test]
fn rays_take_turns_by_whole_runs() {
    ray_case(ray_setup()).run(tracing_game, |program| {
        let outcome = program.endless().compare("generate", "half.rgen", &posed_rays(1), &["--json"]);
        assert_halved(program, outcome, "runs", Value::Null);
    });
}

#[test]
fn the_pass_and_the_frame_gain_by_the_shaders_part_of_them() {
    plain().with_counting_clock().must_run_on(CURRENT_LAVAPIPE).on_one_driver().run(
        |gpu| {
            let (canvas, [corners, paint]) = (canvas(gpu), shaders());
            let other = pipeline_of(&canvas, &[corners.clone(), fragment("other", &posed_fragment(STEPS, ROUNDS))]);
            let (own, texels) = (pipeline_of(&canvas, &[corners, paint]), canvas.texel_buffer());
            Game::from_variables().play(gpu, &texels, output, |cmd, pose| {
                canvas.clear(cmd);
                for pipelines in [[own, other], [other, other]] {
                    canvas.in_own_pass(cmd, || {
                        for pipeline in pipelines {
                            canvas.bind(cmd, pipeline);
                            draw_pose(gpu, cmd, pose);
                        }
                    });
                }
                canvas.copy_to(cmd, &texels);
            });
        },
        |program| {
            let result = program.endless().compare("paint", "half.frag", &posed_fragment(STEPS, 1), &["--json"]).json();
            let gain = |of: &Value| 1.0 - of["ratio"]["estimate"].as_f64().unwrap();
            assert!((0.23..0.26).contains(&gain(&result["pass"])), "{result}");
            assert!((gain(&result["pass"]) - 2.0 * gain(&result["frame"])).abs() < 1e-3, "{result}");
        },
    );
}

#[test]
fn fail_on_slower_rejects_only_a_loss() {
    plain().with_counting_clock().on_one_driver().run(game, |program| {
        for (rounds, verdict, status) in [(ROUNDS, "same", 0), (ROUNDS + 1, "slower", 3)] {
            let flags = ["--json", "--fail-on", "mismatch,slower"];
            let outcome = program.endless().compare("paint", "new.frag", &posed_fragment(STEPS, rounds), &flags);
            assert_eq!(outcome.exited_with(status).json()["verdict"], verdict);
        }
    });
}

#[test]
fn skipped_frames_are_neither_checked_nor_timed() {
    let opening =
        |steps| posed_fragment(STEPS, ROUNDS).replace("// more", &format!("if (pose == 9) colour.g = {steps};"));
    plain().with_counting_clock().on_one_driver().run(
        |gpu| {
            let (canvas, [corners, _]) = (canvas(gpu), shaders());
            let pipeline = pipeline_of(&canvas, &[corners, fragment("paint", &opening(0))]);
            let frames = std::cell::Cell::new(0);
            Game::from_variables().play_on(&canvas, output, |cmd, pose| {
                canvas.bind(cmd, pipeline);
                draw_pose(gpu, cmd, if frames.replace(frames.get() + 1) < 900 { 9 } else { pose });
            });
        },
        |program| {
            let outcome = program.endless().compare("paint", "new.frag", &opening(1), &["--json", "--skip", "910"]);
            assert_eq!(outcome.succeeded().json()["outputs_match"], true);
        },
    );
}

#[test]
fn a_program_that_crashes_fails_or_hangs_with_the_edit_in_is_reported() {
    const REACTION: &str = "REACTION";
    plain().on_one_driver().run(
        |gpu| {
            let react = |bytes: &[u8]| match (bytes[0], &*std::env::var(REACTION).unwrap_or_default()) {
                (u8::MAX, "crash") => std::process::abort(),
                (u8::MAX, "fail") => std::process::exit(7),
                (u8::MAX, _) => std::thread::sleep(shaderprof_suite::HANG_TIMEOUT),
                _ => output(bytes),
            };
            compute_and_show(gpu, react);
        },
        |program| {
            let source = posed_kernel(ROUNDS).replace("shown + uint", "255 + uint");
            for (reaction, words) in [("crash", "crashed (SIGABRT)"), ("fail", "status 7"), ("hang", "did not finish")]
            {
                let reacting = program.endless().with_variable(REACTION, reaction);
                let flags = if reaction == "hang" { &["--driver-timeout", "1"][..] } else { &[] };
                let outcome = reacting.compare("simulate", "new.comp", &source, flags).exited_with(1);
                assert_says(&outcome.stderr, &["new.comp: ", words]);
            }
        },
    );
}

#[test]
fn ctrl_c_reports_the_picture_that_has_been_checked() {
    plain().on_one_driver().run(game, |program| {
        program.save("new.frag", &paint_with("colour.g += 0.4;"));
        let mut running = Running::start(
            program.endless().recording_once().command_under(&["compare", "--shader", "paint", "--with", "new.frag"]),
        );
        running.wait_for_text("several times with each shader", 1);
        running.signal_job(libc::SIGINT);
        assert_says(&running.finish().exited_with(130).stdout, &["MISMATCH", "interrupted"]);

        let running = program.start_waiting(&["compare", "--shader", "paint", "--with", "new.frag"]);
        running.signal_job(libc::SIGINT);
        running.finish().exited_with(130);
    });
}

#[test]
fn a_comparison_can_wait_for_the_trigger() {
    plain().with_counting_clock().on_one_driver().run(game, |program| {
        program.save("half.frag", &posed_fragment(STEPS, 1));
        let running = program.start_waiting(&["compare", "--shader", "paint", "--with", "half.frag", "--json"]);
        running.signal(libc::SIGUSR1);
        assert_halved(program, running.finish(), "frames", json!(true));
    });
}
