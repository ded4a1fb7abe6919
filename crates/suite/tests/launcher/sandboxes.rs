//! Sandboxes, full disks, and homes that cannot be written.

use std::fs;

use shaderprof_suite::prelude::*;
use shaderprof_suite::skip;

use crate::support::{ROUND, assert_says, dispatches, names_in, shell, with_program};

/// Closes the descriptors that a program would inherit, as Python's `subprocess` does.
const CLOSE_DESCRIPTORS: &str = r#"for fd in $(seq 3 30); do eval "exec $fd<&-"; done"#;

fn with_namespaces(check: impl Fn(&Program)) {
    with_program(|program| {
        if shell(program, "unshare -Urmnpf --mount-proc true").status.success() {
            check(program);
        } else {
            skip("`unshare` cannot make user namespaces here");
        }
    });
}

/// Writes `./sandboxed`, which runs `setup` and then the program, in namespaces of their own.
fn write_sandbox(program: &Program, setup: &str) {
    fs::write(program.path("inside"), format!("set -e\n{setup}\nexec ./app\n")).unwrap();
    fs::write(program.path("sandboxed"), "#!/bin/sh\nexec unshare -Urmnpf --mount-proc bash inside\n").unwrap();
    shell(program, "chmod +x sandboxed; rm -rf out; mkdir -p out tmp").succeeded();
}

fn read_only(folder: &str) -> String {
    format!("mount --bind {folder} {folder}; mount -o remount,bind,ro {folder}")
}

#[test]
fn a_sandbox_loses_no_run() {
    with_namespaces(|program| {
        let program = &program.with_variable("TMPDIR", program.path("tmp"));
        let program = &program.with_variable("XDG_CACHE_HOME", program.path("cache"));
        for setup in [
            format!("mount -t tmpfs none tmp; {CLOSE_DESCRIPTORS}"),
            format!("{}; {CLOSE_DESCRIPTORS}", read_only("cache")),
            format!("{}; {}", read_only("cache"), read_only("out")),
            "mount -t tmpfs none out".into(),
        ] {
            write_sandbox(program, &setup);
            let script = "
                shaderprof record -o out/t -- ./sandboxed
                shaderprof capture -d 1 -o out/c.spcap -- ./sandboxed
                shaderprof replay out/c.spcap -n 1 --json >replay.json; grep -q '\"verified\": true' replay.json";
            shell(program, script).succeeded();
            assert_eq!(dispatches(program, "out/t"), ROUND, "{setup}");
            assert_eq!(names_in(program, "out"), ["c.spcap", "t"]);
        }
        shell(program, "shaderprof profile -o out -- ./sandboxed; grep -q '\"verified\": true' out/profile.json")
            .succeeded();
    });
}

#[test]
fn a_sandbox_that_hides_too_much_is_named() {
    with_namespaces(|program| {
        let program = &program.with_variable("XDG_CACHE_HOME", program.path("cache"));
        for (setup, cause) in [
            ("mount -t tmpfs none cache".into(), "runs in a sandbox that hides the layer's folder"),
            (format!("mount -t tmpfs none out; {CLOSE_DESCRIPTORS}"), "but saw no GPU work: the program may not write"),
        ] {
            write_sandbox(program, &setup);
            assert_says(&shell(program, "watched shaderprof record -o out/t -- ./sandboxed").exited_with(1), cause);
            assert_eq!(names_in(program, "out"), [""; 0]);
        }
    });
}

#[test]
fn a_full_temporary_folder_and_an_unusable_cache_lose_no_run() {
    with_namespaces(|program| {
        // Mesa maps the index of its own cache, which on a full disk can end the program with `SIGBUS`.
        for cache in ["size=4k", "noexec", "ro"] {
            let script = format!(
                "mount -t tmpfs -o size=4k none tmp; head -c 4096 /dev/zero >tmp/filler
                mount -t tmpfs -o {cache} none cache
                export XDG_CACHE_HOME=$PWD/cache XDG_RUNTIME_DIR=$PWD/run MESA_SHADER_CACHE_DISABLE=true
                TMPDIR=$PWD/tmp shaderprof record -o t -- env -u TMPDIR ./app"
            );
            fs::write(program.path("inside"), script).unwrap();
            shell(program, "rm -f t; mkdir -p tmp cache run; unshare -Urm bash -e inside").succeeded();
            assert_eq!(dispatches(program, "t"), ROUND, "{cache}");
        }
    });
}

#[test]
fn every_command_works_without_a_writable_home() {
    with_program(|program| {
        let script = r#"
            mkdir run; unset XDG_CACHE_HOME; export HOME=/dev/null XDG_RUNTIME_DIR=$PWD/run MESA_SHADER_CACHE_DISABLE=true
            shaderprof capture -d 0 -o c.spcap -- ./app
            cat >new.comp <<END
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint values[]; };
void main() { values[gl_LocalInvocationIndex] += gl_LocalInvocationIndex; }
END
            shaderprof compare c.spcap --with new.comp --time-limit 0.1 --json >compared.json
            grep -q '"outputs_match": true' compared.json
            test -f "$(shaderprof include)/shaderprof.glsl"
            (eval "$(shaderprof env -o t)"; ./app)"#;
        shell(program, script).succeeded();
        assert_eq!(dispatches(program, "t"), ROUND);
    });
}
