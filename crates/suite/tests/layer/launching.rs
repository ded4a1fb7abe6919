//! How the layer is enabled, where it sits among others, and what the launcher passes on.

use std::{env, process};

use shaderprof_suite::prelude::*;
use shaderprof_suite::shaderprof_binary;

use crate::support::planted::{assert_rounds, one_round};
use crate::support::without_launcher;

const OURS: &str = "VK_LAYER_SHADER_PROFILER";
const VALIDATION: &str = "VK_LAYER_KHRONOS_validation";
const QUIRKS: &str = shaderprof_quirks::LAYER_NAME;

/// A case with two other layers.
fn layered_case() -> Case {
    Case::new(Setup::vulkan(1, 1)).quirk(Quirk::SlowTicks)
}

/// The three layers from the program down, as the loader lists them under `VK_LOADER_DEBUG`.
fn layer_order(outcome: &Outcome) -> Vec<&str> {
    let lines = outcome.stderr.lines();
    let stack = lines.skip_while(|line| !line.contains("vkCreateDevice layer callstack"));
    let names = stack.filter_map(|line| line.split_whitespace().last());
    names.filter(|name| [OURS, VALIDATION, QUIRKS].contains(name)).collect()
}

/// Without this order, validation would not see the layer's calls in any test.
#[test]
fn the_launcher_puts_the_layer_above_the_users() {
    layered_case().run(one_round, |program| {
        let recording = program.with_variable("VK_LOADER_DEBUG", "layer").record(&[]);
        assert_eq!(layer_order(&recording.outcome), [OURS, VALIDATION, QUIRKS]);
        assert_rounds(&recording.report, 1);
    });
}

#[test]
fn layers_above_and_below() {
    layered_case().run(one_round, |program| {
        let (mut enabled, variables) = without_launcher(program);
        for (name, list) in &variables {
            if name == "VK_INSTANCE_LAYERS" || name == "VK_LAYER_PATH" {
                let mut entries: Vec<&str> = list.split(':').collect();
                entries.swap(0, 1);
                enabled = enabled.with_variable(name, entries.join(":"));
            }
        }
        let command = enabled.with_variable("VK_LOADER_DEBUG", "layer").command();
        let recording = Recording::read(program, program.run(command).succeeded());
        assert_eq!(layer_order(&recording.outcome), [VALIDATION, OURS, QUIRKS]);
        program.assert_same_output(&recording.outcome);
        assert_rounds(&recording.report, 1);
    });
}

#[test]
fn variables_enable_the_layer_without_the_launcher() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| (0..3).for_each(|_| one_round(gpu)),
        |program| {
            // The variables must survive a shell and a change of folder.
            let script = r#"eval "$("$0" env -o "it's a trace" --skip 1)" && (cd / && "$@") &&
                mv "it's a trace" trace.pftrace"#;
            let mut command = program.tool("sh");
            command.args(["-c", script]).arg(shaderprof_binary()).args(program.command_line());
            let recording = Recording::read(program, program.run(command).succeeded());
            program.assert_same_output(&recording.outcome);
            assert!(recording.report.complete);
            assert_rounds(&recording.report, 2);
        },
    );
}

#[test]
fn the_programs_stdout_and_status_pass_through() {
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run(
        |gpu| {
            one_round(gpu);
            println!("the program's own line");
            if env::var_os("FAIL").is_some() {
                process::exit(42);
            }
        },
        |program| {
            let failing = program.with_variable("FAIL", "1");
            let outcome = failing.under(&["record", "-o", Recording::FILE]).exited_with(42);
            assert_eq!(outcome.stdout, failing.run(failing.command()).stdout);
            assert!(outcome.stderr.contains("heavy"), "no table: {outcome}");
            let report = Recording::read(program, outcome).report;
            assert!(report.complete);
            assert_rounds(&report, 1);
        },
    );
}

#[test]
fn a_run_with_nothing_to_time_fails_and_says_which_way() {
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run_without_gpu(
        |setup| {
            if env::var_os("NO_VULKAN").is_none() {
                Gpu::new(setup).run(|_| {});
            }
            output(b"done");
        },
        |program| {
            let record = ["record", "-o", Recording::FILE];
            let idle = program.under(&record).exited_with(1);
            assert!(idle.stderr.contains("no GPU work"), "{idle}");
            let unloaded = program.with_variable("NO_VULKAN", "1").under(&record).exited_with(1);
            assert!(unloaded.stderr.contains("never loaded"), "{unloaded}");
        },
    );
}
