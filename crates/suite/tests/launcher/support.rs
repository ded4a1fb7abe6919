//! One small program, and shell scripts that start it in many ways.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use shaderprof_suite::prelude::*;
use shaderprof_suite::shaderprof_binary;

/// The dispatches in a round.
pub const ROUND: u64 = 3;

/// Functions that every script has.
///
/// `in_time` runs a launcher whose program starts late. It tries a few more times if the launcher failed only after its five
/// seconds of grace, which on a busy machine the program can miss.
///
/// `watched` runs a launcher, and keeps its program alive until the launcher must have seen it, however busy the
/// machine is. A launcher sleeps once between two looks.
const PRELUDE: &str = r#"
    wait_for() { for _ in {1..10000}; do [ -e "$1" ] && return; sleep 0.02; done; return 1; }
    fails() { if "$@"; then echo "this succeeded: $*" >&2; return 1; fi; }
    in_time() {
        for _ in {1..8}; do
            local started=$SECONDS
            if "$@"; then return; fi
            [ $((SECONDS - started)) -ge 5 ] || return
        done
        return 1
    }
    sleeps() { sed -n 's/^voluntary_ctxt_switches:\s*//p' "/proc/$1/status"; }
    watched() {
        rm -f lingering seen
        LINGER=1 "$@" &
        wait_for lingering
        local enough=$(($(sleeps $!) + 20))
        while [ "$(sleeps $!)" -lt $enough ]; do sleep 0.05; done
        touch seen; wait $!
    }
    export -f wait_for
"#;

/// Does a round. With `HOLD` set, it then makes the file `holding`, waits for the file `go`, and does another.
pub fn rounds(gpu: &Gpu) {
    let data = gpu.buffer(256, vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_SRC);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 0);
    let source = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data { uint values[]; };
        void main() { values[gl_LocalInvocationIndex] += gl_LocalInvocationIndex; }";
    let pipeline = gpu.compute_pipeline(layout, &Shader::compute("add", source));
    let round = || {
        gpu.run(|cmd| {
            gpu.bind_compute(cmd, pipeline);
            gpu.bind_sets(cmd, layout, &[set]);
            for _ in 0..ROUND {
                validated!(gpu.cmd_dispatch(cmd, 1, 1, 1));
                gpu.barrier(cmd);
            }
        })
    };
    round();
    if env::var_os("HOLD").is_some() {
        announce_and_wait("holding", "go");
        round();
    }
    output(&data.bytes());
    linger();
}

/// The program's side of `watched`.
pub fn linger() {
    if env::var_os("LINGER").is_some() {
        announce_and_wait("lingering", "seen");
    }
}

/// Makes the file `state`, and waits for the file `release`.
fn announce_and_wait(state: &str, release: &str) {
    fs::write(state, "").unwrap();
    // If the test fails, its folder goes.
    while !Path::new(release).exists() && Path::new(state).exists() {
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn case() -> Case {
    Case::new(Setup::vulkan(1, 1))
}

/// Checks [`rounds`] on one driver.
pub fn with_program(check: impl Fn(&Program)) {
    case().on_one_driver().run(rounds, check);
}

/// Runs a script that stops at its first failure. `shaderprof` is on its path, and `./app` is the program.
pub fn shell(program: &Program, script: &str) -> Outcome {
    let words: Vec<String> = program.command_line().iter().map(|word| format!("'{}'", word.display())).collect();
    fs::write(program.path("app"), format!("#!/bin/sh\nexec {}\n", words.join(" "))).unwrap();
    let path = format!("{}:{}", shaderprof_binary().parent().unwrap().display(), env::var("PATH").unwrap());
    let mut command = program.tool("bash");
    command.env("PATH", path).args(["-euc", &format!("{PRELUDE}\nchmod +x app\n{script}")]);
    program.run(command)
}

#[track_caller]
pub fn dispatches(program: &Program, trace: &str) -> u64 {
    program.shaderprof(&["report", trace, "--json"]).succeeded().json()["dispatches"].as_u64().unwrap()
}

#[track_caller]
pub fn assert_says(outcome: &Outcome, words: &str) {
    assert!(outcome.stderr.contains(words), "it did not say {words:?}: {outcome}");
}

/// The names in one of the case's folders, in order.
pub fn names_in(program: &Program, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(program.path(folder)).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
