//! Capturing a program, replaying the capture, and comparing bytes.

use std::fs;

use serde_json::Value;
use shaderprof_suite::prelude::*;

/// The name that a case's capture has in its folder.
pub const CAPTURE: &str = "dispatch.spcap";
/// The binding of a kernel's result.
pub const RESULT: &str = "0.0";
pub const FIRST_DISPATCH: &[&str] = &["-d", "0"];

/// Runs the program under `capture`, and checks that its output is unchanged.
#[track_caller]
pub fn try_capture(program: &Program, selection: &[&str]) -> Outcome {
    fs::remove_file(program.path(CAPTURE)).ok();
    program.under(&[&["capture", "-o", CAPTURE], selection].concat())
}

#[track_caller]
pub fn capture(program: &Program, selection: &[&str]) {
    try_capture(program, selection).succeeded();
}

/// Runs the capture three times, so a kernel that works in place needs its inputs restored.
pub fn try_replay(program: &Program, flags: &[&str]) -> Outcome {
    program.shaderprof(&[&["replay", CAPTURE, "-m", "1", "-n", "2"], flags].concat())
}

/// Checks that the capture verifies, and that the `bindings`, one after another, hold `expected`.
#[track_caller]
pub fn assert_replay_gives(program: &Program, bindings: &[&str], expected: &[u8]) -> Value {
    let dumps = bindings.iter().flat_map(|binding| ["-o", binding]);
    let replay = try_replay(program, &dumps.chain(["--json"]).collect::<Vec<_>>()).succeeded();
    let document = replay.json();
    assert!(document["verified"] == true && document["varies"] == false, "{replay}");
    let dumped: Vec<u8> = bindings.iter().flat_map(|binding| take_dump(program, CAPTURE, binding)).collect();
    assert_same_bytes(&dumped, expected);
    document
}

/// Reads and removes what `replay FILE -o BINDING` wrote, so that no later check can reuse it.
#[track_caller]
pub fn take_dump(program: &Program, file: &str, binding: &str) -> Vec<u8> {
    let name = format!("{file}.{binding}.buffer");
    let bytes = read(program, &name);
    fs::remove_file(program.path(&name)).unwrap();
    bytes
}

#[track_caller]
pub fn read(program: &Program, name: &str) -> Vec<u8> {
    fs::read(program.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

#[track_caller]
pub fn assert_same_bytes(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len(), "the sizes differ");
    let first_difference = actual.iter().zip(expected).position(|(a, b)| a != b);
    assert_eq!(first_difference, None, "the bytes differ at this offset");
}

/// The check for a program whose output is the `bindings` as dispatch `id` left them.
pub fn reproduces(id: u32, bindings: &[&str]) -> impl Fn(&Program) {
    move |program| {
        capture(program, &["-d", &id.to_string()]);
        assert_replay_gives(program, bindings, &program.output);
    }
}

/// The check for a program whose output is the result of its first dispatch.
pub fn round_trip(program: &Program) {
    reproduces(0, &[RESULT])(program);
}

/// A [`round_trip`] through a file that is smaller than `bytes`.
pub fn round_trip_within(bytes: usize) -> impl Fn(&Program) {
    move |program| {
        round_trip(program);
        let stored = read(program, CAPTURE).len();
        assert!(stored < bytes, "the capture has {stored} bytes");
    }
}

/// Checks that stderr has each of the `phrases`, in either case.
#[track_caller]
pub fn assert_says(outcome: &Outcome, phrases: &[&str]) {
    let said = outcome.stderr.to_lowercase();
    for phrase in phrases {
        assert!(said.contains(&phrase.to_lowercase()), "{phrase:?} is missing: {outcome}");
    }
}

/// Checks that `capture` fails with `phrases` and leaves no file, while the program runs unharmed.
#[track_caller]
pub fn assert_not_captured(program: &Program, selection: &[&str], phrases: &[&str]) {
    assert_says(&try_capture(program, selection).exited_with(1), phrases);
    assert!(!program.path(CAPTURE).exists());
}

/// The check for a program whose first dispatch must be refused with `phrases`.
pub fn refused(phrases: &[&str]) -> impl Fn(&Program) {
    move |program| assert_not_captured(program, FIRST_DISPATCH, phrases)
}

/// The capture's manifest, as an ordinary archiver reads it.
pub fn manifest(program: &Program) -> Value {
    let mut tar = program.tool("tar");
    tar.args(["-xOf", CAPTURE, "manifest.json"]);
    serde_json::from_str(&program.run(tar).succeeded().stdout).unwrap()
}

/// Runs the program under `profile`, and gives the shaders of its JSON.
#[track_caller]
pub fn profile(program: &Program, flags: &[&str]) -> (Outcome, Vec<Value>) {
    let outcome = program.run(program.command_under(&[&["profile", "-o", "out"], flags].concat())).succeeded();
    (outcome, profiled_shaders(program))
}

/// The shaders in the JSON of the latest [`profile`].
pub fn profiled_shaders(program: &Program) -> Vec<Value> {
    let document: Value = serde_json::from_slice(&read(program, "out/profile.json")).unwrap();
    document["shaders"].as_array().unwrap().clone()
}

#[track_caller]
pub fn named<'a>(shaders: &'a [Value], name: &str) -> &'a Value {
    shaders.iter().find(|shader| shader["name"] == name).unwrap()
}
