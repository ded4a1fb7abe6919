//! `profile --live`, and the commands that it ends with.

use std::fs;

use serde_json::{Value, json};
use shaderprof_suite::parts::{ray_case, ray_setup};
use shaderprof_suite::shaderprof_binary;

use crate::support::*;

const PROFILE: [&str; 5] = ["profile", "-o", "out", "--frames", "8"];
const ANSWERED: &str = "in a browser";

fn row(program: &Program, folder: &str, name: &str) -> Value {
    let profile = program.json_file(&format!("{folder}/profile.json"));
    profile["shaders"].as_array().unwrap().iter().find(|shader| shader["name"] == name).unwrap().clone()
}

fn profile_once(program: &Program) -> Outcome {
    program.endless().under(&[&PROFILE[..], &["--live", "--exit-after"]].concat()).succeeded()
}

/// Runs commands that `profile` has printed, on the endless game.
fn shell(program: &Program, commands: &str) -> Outcome {
    let mut shell = program.endless().tool("bash");
    shell.args(["-euc", &format!("shaderprof() {{ \"$0\" \"$@\"; }}\n{commands}")]).arg(shaderprof_binary());
    program.run(shell)
}

#[track_caller]
fn assert_not_analysed(program: &Program, name: &str, reason: &str, outcome: &Outcome) {
    assert_says(row(program, "out", name)["not_analysed"].as_str().unwrap(), &[reason]);
    assert_says(&outcome.stderr, &[reason]);
}

#[test]
fn the_page_comes_while_the_program_runs_and_another_trigger_makes_another() {
    plain().run(game, |program| {
        let mut running = program.start_waiting(&PROFILE);
        for profiles in 1..=2 {
            running.signal(libc::SIGUSR1);
            running.wait_for_text(WAITING, profiles + 1);
            let paint = row(program, "out", "paint");
            assert_eq!(paint["calls"], 8);
            let count = paint["regions"]["count"].as_u64().unwrap();
            assert!(count > 0 && count.is_multiple_of(PIXELS.into()), "{paint}");
            assert!(fs::read_to_string(program.path("out/index.html")).unwrap().contains("paint"));
        }
        assert_eq!(row(program, "out/earlier-1", "paint")["calls"], 8);
        program.quit();
        let outcome = running.finish().succeeded();
        program.assert_same_output(&outcome);
        assert_eq!(outcome.stderr.matches(ANSWERED).count(), 2, "{outcome}");
    });
}

#[test]
fn a_dispatch_is_captured_on_its_next_use_and_replayed() {
    plain().run(computing_game, |program| {
        let mut running = Running::start(program.endless().command_under(&[&PROFILE[..], &["--live"]].concat()));
        running.wait_for_text(ANSWERED, 1);
        assert_eq!(row(program, "out", "simulate")["replay"]["verified"], true);
        program.quit();
        program.assert_same_output(&running.finish().succeeded());
    });
}

#[test]
fn without_live_each_of_two_runs_is_ended_after_its_frames() {
    plain().on_one_driver().run(computing_game, |program| {
        program.run(program.endless().command_under(&[&PROFILE[..], &["--exit-after"]].concat())).succeeded();
        let simulate = row(program, "out", "simulate");
        assert_eq!((&simulate["calls"], &simulate["replay"]["verified"]), (&json!(8), &json!(true)));
    });
}

#[test]
fn a_shader_that_stops_being_used_is_listed_with_that_reason() {
    plain().on_one_driver().run(
        |gpu| {
            let (canvas, [corners, paint]) = (canvas(gpu), shaders());
            let splash = pipeline_of(&canvas, &[corners.clone(), fragment("splash", &posed_fragment(STEPS, 9))]);
            for pose in 0..4 {
                canvas.run_pass(|cmd| {
                    canvas.bind(cmd, splash);
                    draw_pose(gpu, cmd, pose);
                });
            }
            play_pipeline(&canvas, pipeline_of(&canvas, &[corners, paint]));
        },
        |program| {
            assert_not_analysed(program, "splash", "It stopped being used", &profile_once(program));
            assert!(row(program, "out", "paint")["regions"].is_object());
        },
    );
}

#[test]
fn commands_that_are_never_recorded_again_are_listed_with_that_reason() {
    plain().on_one_driver().run(game, |program| {
        let outcome = profile_once(&program.recording_once());
        assert_not_analysed(program, "paint", "not recorded again", &outcome);
        assert_not_analysed(program, "corners", "not recorded again", &outcome);

        let advice = outcome.stderr.lines().find(|line| line.ends_with("# in two runs")).unwrap();
        shell(&program.recording_once(), advice).succeeded();
        assert!(row(program, "shaderprof-profile", "paint")["regions"].is_object());
    });
}

#[test]
fn a_shader_that_traces_rays_is_listed_with_that_reason() {
    ray_case(ray_setup()).run(tracing_game, |program| {
        assert_not_analysed(program, "generate", "It traces rays", &profile_once(program));
    });
}

#[test]
fn ctrl_c_while_probing_or_in_the_second_run_keeps_what_was_measured() {
    plain().on_one_driver().run(
        |gpu| {
            game(gpu);
            // The first run of all is the one without the profiler, and the next is the first under it.
            let runs = fs::read("runs").map_or(0, |runs| runs.len());
            fs::write("runs", vec![0; runs + 1]).unwrap();
            if runs >= 2 {
                std::thread::sleep(shaderprof_suite::HANG_TIMEOUT);
            }
        },
        |program| {
            let running = Running::start(program.command_under(&["profile", "-o", "out"]));
            shaderprof_suite::wait_until("the probes' results are written", || {
                let report = program.shaderprof(&["report", "out/probed.pftrace", "--json"]);
                report.stdout.contains("\"regions\": {")
            });
            running.signal_job(libc::SIGINT);
            assert_says(&running.finish().stderr, &[ANSWERED]);
            assert!(row(program, "out", "paint")["regions"].is_object());

            let mut running = Running::start(program.command_under(&["profile", "-o", "out", "--live", "--frames=9"]));
            running.wait_for_text("in the next frames", 1);
            running.signal_job(libc::SIGINT);
            let outcome = running.finish().exited_with(130);
            assert_not_analysed(program, "paint", "was interrupted", &outcome);
            assert_eq!(row(program, "out", "paint")["calls"], 8);
        },
    );
}

#[test]
fn the_last_two_commands_get_the_source_and_find_it_the_same() {
    plain().with_counting_clock().run(game, |program| {
        let advice = profile_once(program).stderr;
        let commands: Vec<&str> =
            advice.lines().skip_while(|line| !line.contains("To prove an edit")).skip(1).collect();
        assert_eq!(commands.len(), 2, "{advice}");
        let result = shell(program, &commands.join("\n").replace(" -- ", " --json -- ")).succeeded().json();
        assert_eq!((&result["verdict"], &result["outputs_match"]), (&json!("same"), &json!(true)), "{result}");
    });
}
