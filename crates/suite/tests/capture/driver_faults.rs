//! A driver that crashes or hangs on one shader, in `replay`, `compare` and `profile`.

use std::fs;
use std::process::Command;

use shaderprof_suite::{POISON_VARIABLE, PROBES_ONLY_VARIABLE};

use crate::support::*;

const POISON: u32 = 0x0bad_c0de;
/// For the tests of hangs. Every step that is not planted to hang must end within this, on a busy machine too.
const TIMEOUT: [&str; 2] = ["--driver-timeout", "5"];

fn poisoned(program: &Program) -> Program {
    program.with_variable(POISON_VARIABLE, POISON.to_string())
}

fn poisoned_by_probes(program: &Program) -> Program {
    poisoned(program).with_variable(PROBES_ONLY_VARIABLE, "1")
}

/// Dispatch 0 is `bad`, and dispatch 1 is `good`.
fn bad_and_good(gpu: &Gpu) {
    for (name, value) in [("bad", POISON), ("good", 1)] {
        Kernel::new(gpu, &mixer_for("vulkan1.0", name, "", &format!("take({value}u);")), &[]).run();
    }
}

fn case(quirk: Quirk) -> Case {
    plain().quirk(quirk).on_one_driver()
}

fn replay_says(flags: &[&str], phrase: &str) -> impl Fn(&Program) {
    move |program| {
        capture(program, FIRST_DISPATCH);
        assert_says(&try_replay(&poisoned(program), flags).exited_with(1), &[CAPTURE, phrase]);
    }
}

#[test]
fn a_crash_in_replay_names_the_shader() {
    case(Quirk::CrashCompiling)
        .run(bad_and_good, replay_says(&[], "the driver crashed (SIGABRT) while compiling bad."));
    case(Quirk::CrashRunning).run(bad_and_good, replay_says(&[], "the driver crashed (SIGABRT) while running bad."));
}

#[test]
fn a_hang_while_compiling_ends_at_the_timeout() {
    case(Quirk::HangCompiling)
        .run(bad_and_good, replay_says(&TIMEOUT, "hung while compiling bad, and was stopped after 5 s"));
}

#[test]
fn a_crash_in_compare_names_the_edited_shader() {
    case(Quirk::CrashCompiling).run(bad_and_good, |program| {
        capture(program, &["-d", "1"]);
        let source =
            format!("#version 450\nlayout(binding = 0) buffer R {{ uint r; }}; void main() {{ r = {POISON}u; }}");
        fs::write(program.path("new.comp"), source).unwrap();
        let outcome = poisoned(program).shaderprof(&["compare", CAPTURE, "--with", "new.comp"]).exited_with(1);
        assert_says(&outcome, &["crashed (SIGABRT) while compiling the edited shader new.comp"]);
    });
}

fn profile_goes_on(program: &Program, flags: &[&str], phrase: &str) {
    let (outcome, shaders) = profile(program, flags);
    assert_says(&outcome, &["error: ", phrase]);
    assert!(named(&shaders, "bad")["not_analysed"].as_str().unwrap().contains(phrase), "{outcome}");
    assert_eq!(named(&shaders, "good")["replay"]["verified"], true, "{outcome}");
}

#[test]
fn profile_goes_on_after_a_replay_hangs() {
    case(Quirk::HangRunning)
        .run(bad_and_good, |program| profile_goes_on(&poisoned(program), &TIMEOUT, "hung while running bad"));
}

#[test]
fn profile_goes_on_after_probes_crash_a_replay() {
    case(Quirk::CrashCompiling).run(bad_and_good, |program| {
        profile_goes_on(&poisoned_by_probes(program), &[], "crashed (SIGABRT) while compiling bad with probes")
    });
}

/// `bad` and `spared` read a multisampled image, so they are probed in place, and `bad` comes first.
fn two_in_place_and_one_captured(gpu: &Gpu) {
    for (name, value) in [("bad", POISON), ("spared", 2)] {
        read_multisampled(gpu, name, value);
    }
    Kernel::new(gpu, &mixer_for("vulkan1.0", "good", "", "take(1u);"), &[]).run();
}

#[test]
fn profile_goes_on_after_probes_crash_the_program() {
    case(Quirk::CrashCompiling).run(two_in_place_and_one_captured, |program| {
        profile_goes_on(&poisoned_by_probes(program), &[], "probes in bad, the program or its driver crashed");
        let document: serde_json::Value = serde_json::from_slice(&read(program, "out/profile.json")).unwrap();
        assert_eq!(named(document["shaders"].as_array().unwrap(), "spared")["invocations"], RESULT_BYTES / 4);
    });
}

#[test]
fn profile_goes_on_after_probes_hang_the_program() {
    case(Quirk::HangCompiling).run(
        |gpu| read_multisampled(gpu, "bad", POISON),
        |program| {
            assert_says(
                &profile(&poisoned_by_probes(program), &TIMEOUT).0,
                &["probes in bad", "hung", "--driver-timeout"],
            )
        },
    );
}

#[test]
fn a_second_run_that_succeeds_after_a_first_that_failed_is_no_crash() {
    plain().on_one_driver().run(
        |gpu| read_multisampled(gpu, "probed", 1),
        |program| {
            let script = r#""$@"; test -e ran || { touch ran; exit 3; }"#;
            let outcome = program.run(behind(program, &["profile", "-o", "out"], script)).exited_with(3);
            assert!(!outcome.to_string().contains("with probes in"), "{outcome}");
        },
    );
}

/// As when shaderprof is upgraded while the program runs.
#[test]
fn a_capture_is_kept_if_its_trial_cannot_be_started() {
    plain().on_one_driver().run(bad_and_good, |program| {
        let command = behind(program, &["capture", "-d", "1", "-o", CAPTURE], r#""$@"; rm shaderprof"#);
        // The test writes no executable itself, since another test's child could then keep it from being run.
        let mut copy = program.tool("sh");
        copy.args(["-c", r#"cp "$0" shaderprof && exec ./shaderprof "$@""#]).arg(command.get_program());
        copy.args(command.get_args()).envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        assert_says(&program.run(copy).succeeded(), &["the capture is kept", "cannot be started"]);
        try_replay(program, &[]).succeeded();
    });
}

/// shaderprof with these arguments, on a shell script that is given the program's command line.
fn behind(program: &Program, arguments: &[&str], script: &str) -> Command {
    program.command_under(&[arguments, &["--", "sh", "-c", script]].concat())
}
