//! The languages that `--with` takes, and `--watch`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::{env, fs, sync, thread};

use serde_json::Value;
use shaderprof_suite::{HANG_TIMEOUT, shaderprof_binary, skip};

use crate::support::*;

fn matches(program: &Program, flags: &[&str]) -> bool {
    compare(program, &[flags, &["--json"]].concat()).succeeded().json()["outputs_match"].as_bool().unwrap()
}

#[test]
fn binary_assembly_and_source_as_users_save_it_all_run() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            write_module(program, "new.spv", &Shader::compute("scale", KERNEL));
            assert!(matches(program, &["--with", "new.spv"]));
            let mut disassemble = program.tool("spirv-dis");
            disassemble.args(["new.spv", "-o", "new.spvasm"]);
            program.run(disassemble).succeeded();
            assert!(matches(program, &["--with", "new.spvasm"]));

            for (folder, header, text) in
                [("mes idées", "near.h", "#define NEAR 1"), ("other", "far.h", "#define FAR 1")]
            {
                fs::create_dir(program.path(folder)).unwrap();
                fs::write(program.path(folder).join(header), format!("{text}\n")).unwrap();
            }
            let edits = [
                ("460", "460\n#include \"near.h\"\n#include \"far.h\""),
                ("+= i;", "+= i * NEAR * FAR * GIVEN;"),
                ("\n", "\r\n"),
            ];
            fs::write(program.path("mes idées/é.glsl"), format!("\u{feff}{}", edited(KERNEL, &edits))).unwrap();
            let given = |define| matches(program, &["--with", "mes idées/é.glsl", "-Iother", "-D", define]);
            assert!(given("GIVEN=1") && !given("GIVEN=2"));
        }),
    );
}

#[test]
fn an_include_works_whatever_comment_follows_the_version() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            fs::write(program.path("one.h"), "#define ONE 1\n").unwrap();
            for version in ["450 /* core */", "450 core // /*", "450 /* two\nlines */"] {
                let head = format!("{version}\n#include \"one.h\"");
                assert_eq!(
                    with_edits(program, &[("460", &head), ("+= i;", "+= i * ONE;")], &[])["outputs_match"],
                    true
                );
            }
        }),
    );
}

#[test]
fn the_marker_header_is_found_and_its_markers_are_removed() {
    plain().run(
        twice,
        captured("0", |program| {
            let edits = [
                ("460", "460\n#include \"shaderprof.glsl\""),
                ("tally[i] += i;", "SP_BEGIN(add); tally[i] += i; SP_END(add);"),
            ];
            assert_eq!(with_edits(program, &edits, &[])["outputs_match"], true);
        }),
    );
}

#[test]
fn slang_source_runs() {
    const SOURCE: &str = "
        [vk::constant_id(1)] const float SCALE = 1.0;
        [vk::binding(0)] StructuredBuffer<float> source;
        [vk::binding(1)] RWStructuredBuffer<float> result;
        [vk::binding(2)] RWStructuredBuffer<uint> tally;
        [numthreads(64, 1, 1)]
        void scale(uint3 id: SV_DispatchThreadID) { result[id.x] = source[id.x] * SCALE; tally[id.x + FIRST] += id.x; }";
    if env::var_os("SLANGC").is_none() && which::which("slangc").is_err() {
        return skip("slangc is missing");
    }
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            fs::write(program.path("new.slang"), SOURCE).unwrap();
            assert!(matches(program, &["--with", "new.slang", "-DFIRST=1"]));
            assert!(!matches(program, &["--with", "new.slang", "-DFIRST=0", "--entry", "scale"]));
            for name in ["NEW.SLANG", "NEW.HLSL"] {
                fs::write(program.path(name), SOURCE.replace("[vk::", "[[vk::").replace(")] ", ")]] ")).unwrap();
                assert!(matches(program, &["--with", name, "-DFIRST=1", "--entry", "scale"]));
            }
        }),
    );
}

struct Watcher(Child);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn watch_runs_on_every_kind_of_save_and_survives_errors() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            let save = |name, text: &str| {
                fs::write(program.path("saved"), text).unwrap();
                fs::rename(program.path("saved"), program.path(name)).unwrap();
            };
            let source = edited(KERNEL, &[("460", "460\n#include \"step.h\""), ("+= i;", "+= i * STEP;")]);
            save("new.comp", &source);
            let mut command = program.tool(shaderprof_binary());
            command.args(["compare", CAPTURE, "--with", "new.comp", "--watch", "--json", "--time-limit", "0"]);
            let mut watcher = Watcher(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
            let (output, (sender, lines)) = (watcher.0.stdout.take().unwrap(), sync::mpsc::channel());
            thread::spawn(move || BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap())));
            let next = || serde_json::from_str::<Value>(&lines.recv_timeout(HANG_TIMEOUT).unwrap()).unwrap();

            assert!(next()["error"].as_str().unwrap().contains("step.h"));
            save("step.h", "#define STEP 1\n");
            assert_eq!(next()["outputs_match"], true);
            fs::write(program.path("step.h"), "#define STEP 2\n").unwrap();
            assert_eq!(next()["outputs_match"], false);
            save("new.comp", &source.replace("* STEP;", "* STEP / 2;"));
            assert_eq!(next()["outputs_match"], true);
        }),
    );
}
