//! `shaderprof diff`.

use std::env;

use shaderprof_suite::parts::{churning_shader, dispatch_in_turn};

use crate::support::*;

/// The shaders to run, as `NAME:STEPS`, separated by spaces. One called `main` has no name.
const SHADERS_VARIABLE: &str = "DIFF_SHADERS";
/// How often each of them runs, if not 12 times.
const REPEATS_VARIABLE: &str = "DIFF_REPEATS";

fn frames(gpu: &Gpu) {
    let shader = |word: &str| {
        let (name, steps) = word.split_once(':').unwrap();
        churning_shader(name, 64, steps.parse().unwrap())
    };
    let shaders: Vec<_> = env::var(SHADERS_VARIABLE).unwrap_or("only:1".into()).split(' ').map(shader).collect();
    dispatch_in_turn(gpu, &shaders, 1, env::var(REPEATS_VARIABLE).map_or(12, |repeats| repeats.parse().unwrap()));
    output(b"done");
}

fn record(program: &Program, trace: &str, shaders: &str) {
    program.with_variable(SHADERS_VARIABLE, shaders).under(&["record", "-o", trace]).succeeded();
}

#[test]
fn the_gate_fails_on_a_slowdown_even_in_a_shader_with_no_name() {
    plain().with_counting_clock().run(frames, |program| {
        record(program, "old", "kept:1 named:1 main:2 last:1 gone:1");
        record(program, "new", "added:3 kept:1 named:2 main:6000 last:1");
        let found = program.shaderprof(&["diff", "old", "new", "--fail-above", "50", "--json"]).exited_with(3).json();
        let pairs = found["shaders"].as_array().unwrap();
        let paired_by = |name: &str| &pairs.iter().find(|pair| pair["name"] == name).unwrap()["paired_by"];
        assert!(paired_by("kept") == "hash" && paired_by("named") == "name" && pairs.len() == 4, "{found}");
        assert!(pairs[0]["paired_by"] == "place" && pairs[0]["regression"] == true, "{found}");
        assert!(found["only_old"][0]["name"] == "gone" && found["only_new"][0]["name"] == "added", "{found}");

        let text = program.shaderprof(&["diff", "old", "new"]).succeeded();
        assert!(text.stdout.contains("slower") && text.stdout.contains("only in the old trace"), "{text}");
        program.shaderprof(&["diff", "old", "new", "--fail-above", "1e9"]).succeeded();
        program.shaderprof(&["diff", "new", "new", "--fail-above", "0"]).succeeded();
    });
}

#[test]
fn a_tiny_slowdown_is_within_a_software_drivers_noise() {
    plain().with_counting_clock().run(frames, |program| {
        // The added steps take some tens of microseconds, which on a GPU would count.
        record(program, "old", "a:1 b:2");
        record(program, "new", "a:1 b:60");
        let found = program.shaderprof(&["diff", "old", "new", "--fail-above", "0", "--json"]).succeeded().json();
        assert!(found["regression"] == false && found["shaders"][1]["new"]["calls"] == 12, "{found}");
        let slowed = found["shaders"].as_array().unwrap().iter().find(|pair| pair["name"] == "b").unwrap();
        let [old, new] = ["old", "new"].map(|side| slowed[side]["gpu_ns"].as_u64().unwrap() / 12);
        assert!(new > old + 4_000, "{found}");
        assert_fails(program.shaderprof(&["diff", "old", "absent"]), &["absent", "give a trace"]);
    });
}

#[test]
fn the_gate_on_totals_fails_on_more_submits_and_on_a_fusion_undone() {
    plain().with_counting_clock().run(frames, |program| {
        record(program, "old", "fused:6000");
        record(program, "again", "fused:6000");
        record(program, "unfused", "first:5000 second:5001");
        program
            .with_variable(REPEATS_VARIABLE, "96")
            .with_variable(SHADERS_VARIABLE, "fused:6000")
            .under(&["record", "-o", "more"])
            .succeeded();
        let gate = |new: &str, flags: &[&str]| {
            program.shaderprof(&[&["diff", "old", new, "--fail-above", "20"], flags].concat())
        };
        for (new, dispatches) in [("more", 96), ("unfused", 24)] {
            assert!(gate(new, &[]).succeeded().stdout.contains("dispatches"));
            let totals = &gate(new, &["--total", "--json"]).exited_with(3).json()["totals"];
            assert!(totals["regression"] == true && totals["by_frame"] == false, "{totals}");
            assert!(totals["old"]["dispatches"] == 12 && totals["new"]["dispatches"] == dispatches, "{totals}");
            assert!(totals["new"]["submits"].as_u64() >= Some(dispatches), "{totals}");
        }
        gate("again", &["--total"]).succeeded();
    });
}
