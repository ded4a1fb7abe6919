//! A driver that crashes or hangs on one shader, in `replay`, `compare` and `profile`.

use std::fs;
use std::process::Command;

use shaderprof_suite::{POISON_VARIABLE, PROBES_ONLY_VARIABLE};

use crate::support::*;

const POISON: u32 = 0x0bad_c0de;
/// The values of `--driver-timeout` that the tests of hangs try in turn. On a busy machine a sound step can outlast
/// a short one, and is then rightly taken for hung. The verdict comes from the first run in which that did not happen.
const TIMEOUTS: [&str; 4] = ["2", "8", "32", "128"];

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

fn replay_says(phrase: &str) -> impl Fn(&Program) {
    move |program| {
        capture(program, FIRST_DISPATCH);
        assert_says(&try_replay(&poisoned(program), &[]).exited_with(1), &[CAPTURE, phrase]);
    }
}

/// The first timeout with which `run` reports no hang but the one in the planted `step`, and that run.
fn first_hang(step: &str, run: impl Fn(&[&str]) -> Outcome) -> (&'static str, Outcome) {
    let is_planted = |after: &str| after.starts_with(&format!("{step},"));
    let mut runs = TIMEOUTS.into_iter().map(|seconds| (seconds, run(&["--driver-timeout", seconds])));
    let first = runs.find(|(_, outcome)| outcome.stderr.split("hung while ").skip(1).all(is_planted));
    first.unwrap_or_else(|| panic!("with every timeout, a step other than {step} was taken for hung"))
}

#[test]
fn a_crash_in_replay_names_the_shader() {
    case(Quirk::CrashCompiling).run(bad_and_good, replay_says("the driver crashed (SIGABRT) while compiling bad."));
    case(Quirk::CrashRunning).run(bad_and_good, replay_says("the driver crashed (SIGABRT) while running bad."));
}

#[test]
fn a_hang_while_compiling_ends_at_the_timeout() {
    case(Quirk::HangCompiling).run(bad_and_good, |program| {
        capture(program, FIRST_DISPATCH);
        let (seconds, outcome) =
            first_hang("compiling bad", |flags| try_replay(&poisoned(program), flags).exited_with(1));
        assert_says(&outcome, &[CAPTURE, &format!("hung while compiling bad, and was stopped after {seconds} s")]);
    });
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

fn assert_profile_went_on(program: &Program, outcome: Outcome, phrase: &str) {
    let shaders = profiled_shaders(program);
    assert_says(&outcome, &["error: ", phrase]);
    assert!(named(&shaders, "bad")["not_analysed"].as_str().unwrap().contains(phrase), "{outcome}");
    assert_eq!(named(&shaders, "good")["replay"]["verified"], true, "{outcome}");
}

#[test]
fn profile_goes_on_after_a_replay_hangs() {
    case(Quirk::HangRunning).run(bad_and_good, |program| {
        let (_, outcome) = first_hang("running bad", |flags| profile(&poisoned(program), flags).0);
        assert_profile_went_on(program, outcome, "hung while running bad");
    });
}

#[test]
fn profile_goes_on_after_probes_crash_a_replay() {
    case(Quirk::CrashCompiling).run(bad_and_good, |program| {
        let (outcome, _) = profile(&poisoned_by_probes(program), &[]);
        assert_profile_went_on(program, outcome, "crashed (SIGABRT) while compiling bad with probes")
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
        let (outcome, shaders) = profile(&poisoned_by_probes(program), &[]);
        assert_profile_went_on(program, outcome, "probes in bad, the program or its driver crashed");
        assert_eq!(named(&shaders, "spared")["invocations"], RESULT_BYTES / 4);
    });
}

#[test]
fn profile_goes_on_after_probes_hang_the_program() {
    case(Quirk::HangCompiling).run(
        |gpu| read_multisampled(gpu, "bad", POISON),
        |program| {
            assert_says(
                &profile(&poisoned_by_probes(program), &["--driver-timeout", TIMEOUTS[0]]).0,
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
