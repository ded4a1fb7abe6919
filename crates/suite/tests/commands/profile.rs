//! `profile`, the tutorial, and the help.

use std::fs;
use std::ops::Range;

use serde_json::{Value, json};
use shaderprof_suite::prelude::*;
use shaderprof_suite::shaderprof_binary;

use crate::{column, has_clock, on_each_driver};

fn profile_of(program: &Program, folder: &str) -> Value {
    serde_json::from_slice(&fs::read(program.path(folder).join("profile.json")).unwrap()).unwrap()
}

/// Runs a script with `shaderprof` on the path.
fn shell(program: &Program, script: &str) -> Outcome {
    let mut command = program.tool("bash");
    let path = format!("{}:{}", shaderprof_binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).args(["-euc", script]);
    program.run(command)
}

#[test]
fn the_demo_gets_three_verified_replays_and_keeps_its_output_and_status() {
    on_each_driver(|program| {
        let alone = program.shaderprof(&["demo", "--frames", "2"]).succeeded().stdout;
        let script =
            "shaderprof profile -o 'my résults' -- sh -c 'shaderprof demo --frames 2; echo ran >>runs; exit 7'";
        let outcome = shell(program, script).exited_with(7);
        assert_eq!((&outcome.stdout, &*fs::read_to_string(program.path("runs")).unwrap()), (&alone, "ran\nran\n"));
        assert!(outcome.stderr.contains("Its slowest loop is at "), "{outcome}");
        assert!(outcome.stderr.contains("shaderprof replay 'my résults/"), "{outcome}");
        let before_last = outcome.stderr.rsplit_once("analysing ").unwrap().0;
        assert_eq!(
            before_last.matches("It is bound by").count(),
            2,
            "each answer comes as soon as it is known: {outcome}"
        );

        let profile = profile_of(program, "my résults");
        assert_eq!(column(&profile["shaders"], "calls"), json!([4, 4, 4]));
        for shader in profile["shaders"].as_array().unwrap() {
            let replay = &shader["replay"];
            assert_eq!((&replay["verified"], &replay["shader"]["hash"]), (&json!(true), &shader["hash"]), "{shader}");
            assert_eq!(replay["runs"], 3, "as with `replay --lines`");
            assert_eq!(replay["regions"]["share"].is_number(), has_clock(program));
            assert!(program.path("my résults").join(shader["capture"].as_str().unwrap()).is_file());
        }
        assert!(fs::read_to_string(program.path("my résults/index.html")).unwrap().contains("mandelbrot.comp"));
    });
}

#[test]
fn a_fragment_shader_is_profiled_in_place() {
    on_each_driver(|program| {
        let outcome = shell(program, "shaderprof profile -- shaderprof demo --scene raymarch --frames 1").succeeded();
        assert!(outcome.stderr.contains("Its slowest loop is at raymarch.frag:"), "{outcome}");
        let shader = &profile_of(program, "shaderprof-profile")["shaders"][0];
        assert_eq!((&shader["stage"], &shader["replay"]), (&json!("fragment"), &Value::Null));
        assert_eq!(shader["regions"]["count"], 640 * 360);
        assert_eq!(shader["heatmap"]["width"] == 640, has_clock(program));
    });
}

#[test]
fn a_shader_that_the_second_run_lacks_is_listed_with_the_reason() {
    Case::new(Setup::vulkan(1, 1)).on_one_driver().run(
        |_| output(b"ran"),
        |program| {
            let twice = "if [ -e ran ]; then scene=raymarch; else scene=mandelbrot; fi; touch ran; \
                         shaderprof demo --frames 1 --scene $scene";
            shell(program, &format!("shaderprof profile -o out -- sh -c '{twice}'")).succeeded();
            for shader in profile_of(program, "out")["shaders"].as_array().unwrap() {
                assert!(shader["not_analysed"].as_str().unwrap().contains("never came"), "{shader}");
            }
            assert!(program.path("out/index.html").is_file());
        },
    );
}

/// Runs these of the tutorial's blocks of commands, and gives the comparison that they end with.
fn follow_tutorial(program: &Program, blocks: Range<usize>) -> Value {
    let tutorial = include_str!("../../../../docs/tutorial.md");
    let all: Vec<&str> = tutorial.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert_eq!(all.len(), 6);
    let script = all[blocks].concat().replace("shaderprof compare", "shaderprof compare --json --time-limit 1");
    let outcome = shell(program, &script).succeeded();
    serde_json::from_str(&outcome.stdout[outcome.stdout.find('{').unwrap()..]).unwrap()
}

#[test]
fn the_tutorial_makes_the_compute_shader_faster_with_the_same_outputs() {
    Case::new(Setup::vulkan(1, 1)).with_counting_clock().on_one_driver().run(
        |_| output(b"ran"),
        |program| {
            let comparison = follow_tutorial(program, 0..3);
            assert_eq!((&comparison["outputs_match"], &comparison["verdict"]), (&json!(true), &json!("faster")));
        },
    );
}

/// The edit saves sines and cosines, which the counting clock does not count, so its verdict is not judged.
#[test]
fn the_tutorial_keeps_the_fragment_shaders_picture() {
    Case::new(Setup::vulkan(1, 1)).on_one_driver().run(
        |_| output(b"ran"),
        |program| {
            let comparison = follow_tutorial(program, 3..6);
            assert_eq!(
                (&comparison["outputs_match"], &comparison["checked_pixels"]),
                (&json!(true), &json!(640 * 360))
            );
            assert!(comparison["verdict"].is_string() && program.path("difference.png").is_file(), "{comparison}");
        },
    );
}

#[test]
fn every_command_has_an_example_and_completions_and_a_closed_pipe_is_quiet() {
    Case::new(Setup::vulkan(1, 1)).on_one_driver().run(
        |_| output(b"ran"),
        |program| {
            let help = program.shaderprof(&["--help"]).succeeded().stdout;
            let listed =
                help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
            let commands: Vec<&str> =
                listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").collect();
            assert!(commands.len() >= 14, "{help}");
            let completions = program.shaderprof(&["completions", "bash"]).succeeded().stdout;
            for command in commands {
                let help = program.shaderprof(&[command, "--help"]).succeeded().stdout;
                assert!(
                    help.contains("Example") && !help.contains('\u{1b}') && completions.contains(command),
                    "{help}"
                );
            }
            let outcome =
                shell(program, "set -o pipefail; { sleep 0.2; shaderprof completions zsh; } | true").succeeded();
            assert_eq!(outcome.stderr, "");
        },
    );
}
