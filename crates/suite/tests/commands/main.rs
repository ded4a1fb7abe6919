//! The demo, `profile` and counters, on each driver.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

mod account;
mod profile;

use std::fs;

use serde_json::{Value, json};
use shaderprof_suite::counting_clock::{MULTIPLY_TICKS, READ_TICKS};
use shaderprof_suite::prelude::*;
use shaderprof_suite::{DriverKind, shaderprof_binary};

/// For checks that run no program of their own. The clocks count, wherever the driver allows that.
fn on_each_driver(check: impl Fn(&Program)) {
    Case::new(Setup::vulkan(1, 1)).run(|_| output(b"ran"), |program| check(&program.with_counting_clock()));
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn has_clock(program: &Program) -> bool {
    program.driver_kind() != DriverKind::SwiftShader
}

#[test]
fn the_demo_leads_from_a_trace_to_a_verified_replay() {
    on_each_driver(|program| {
        let binary = shaderprof_binary();
        let demo = ["--", binary.to_str().unwrap(), "demo", "--frames", "3"];
        let under = |command: &[&str]| program.shaderprof(&[command, &demo].concat()).succeeded().stdout;
        let alone = program.shaderprof(&demo[2..]).succeeded().stdout;
        assert_eq!(under(&["record"]), alone);

        let shaders = &program.shaderprof(&["report", "shaderprof.pftrace", "--json"]).succeeded().json()["shaders"];
        assert_eq!(column(shaders, "calls"), json!([6, 6, 6]));
        for name in ["mandelbrot.comp", "blur.comp", "shade.comp"] {
            assert!(column(shaders, "name").as_array().unwrap().contains(&name.into()), "{shaders}");
            assert_eq!(under(&["capture", "--shader", name, "--nth", "1", "-o", "one.spcap"]), alone);
            let replay = program.shaderprof(&["replay", "one.spcap", "-n", "2", "--json"]).succeeded().json();
            assert_eq!((&replay["verified"], &replay["groups"]), (&json!(true), &json!([64, 64, 1])));
        }
    });
}

#[test]
fn counters_find_a_planted_split_in_a_divergent_branch() {
    on_each_driver(|program| {
        // As an editor on Windows saves it.
        fs::write(
            program.path("planted é.spvasm"),
            format!("\u{feff}{}", include_str!("planted.spvasm").replace('\n', "\r\n")),
        )
        .unwrap();
        let replay = program.shaderprof(&["replay", "planted é.spvasm", "--json"]).succeeded().json();
        let zones = &replay["zones"];
        assert_eq!(column(zones, "name"), json!(["quarter", "rest"]));
        assert_eq!(column(zones, "count"), json!([4096, 2048]));
        if !has_clock(program) {
            assert_eq!(column(zones, "share"), json!([null, null]));
            assert!(replay["notes"].to_string().contains("no usable shader clock"), "{replay}");
        } else if program.has_counting_clock() {
            // Counting by lane would read 40:60. The code outside the zones is given a twentieth of a reading.
            let [quarter, rest] = [1000, 3000].map(|rounds| f64::from(rounds * MULTIPLY_TICKS));
            let whole = quarter + rest + f64::from(READ_TICKS) / 20.0;
            for (zone, ticks) in [(&zones[0], quarter), (&zones[1], rest)] {
                assert!((zone["share"].as_f64().unwrap() - ticks / whole).abs() < 1e-12, "{zones}");
            }
        }
    });
}

#[test]
fn an_invalid_module_never_reaches_the_driver() {
    on_each_driver(|program| {
        fs::write(program.path("bad.spvasm"), include_str!("planted.spvasm").replace("OpIMul %uint", "OpIMul %bool"))
            .unwrap();
        let outcome = program.shaderprof(&["replay", "bad.spvasm"]).exited_with(1);
        assert!(
            outcome.stderr.contains("bad.spvasm: its module is not valid") && outcome.stderr.contains("IMul"),
            "{outcome}"
        );
    });
}
