//! Where `--lines` finds source, and what it shows without any.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

const MAIN: &str = "#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };
#include \"parts/heavy.glsl\"
void main() {
    uint x = words[gl_GlobalInvocationID.x];
    for (uint i = 0; i < 1000; i++) x = x * x + i; // the light loop
    words[gl_GlobalInvocationID.x] = heavy(x);
}
";
const HEAVY: &str = "uint heavy(uint x) {
    for (uint i = 0; i < 3000; i++) x = x * x + i; // the heavy loop
    return x;
}
";
const FILES: [(&str, &str); 2] = [("main.comp", MAIN), ("parts/heavy.glsl", HEAVY)];

/// Compiles the two files, and leaves neither on disk.
fn compiled(bench: &Bench, toolchain: &Path, flags: &[&str]) -> Vec<u8> {
    for (name, text) in FILES {
        bench.write(name, text);
    }
    let module = bench.glslang(toolchain, "main.comp", flags);
    for (name, _) in FILES {
        fs::remove_file(bench.program.path(name)).unwrap();
    }
    module
}

#[track_caller]
fn in_file<'a>(list: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    rows(list).iter().filter(move |row| row["file"].as_str().is_some_and(|file| file.ends_with(name)))
}

#[track_caller]
fn check_source(bench: &Bench, replay: &Value) {
    for ((name, text), share) in FILES.into_iter().zip([0.25, 0.75]) {
        let listing = in_file(&replay["listings"], name).next().unwrap_or_else(|| panic!("no {name}: {replay}"));
        assert_eq!(listing["kind"], "source");
        let texts = rows(&listing["lines"]).iter().map(|line| (line["number"].clone(), line["text"].clone()));
        let expected = text.lines().zip(1..).map(|(text, number)| (json!(number), json!(text)));
        assert_eq!(Vec::from_iter(texts), Vec::from_iter(expected));

        let number = line_of(text, "for (");
        let line = in_file(&replay["lines"], name).find(|line| line["line"] == number).unwrap();
        let listed = row_with(&listing["lines"], "number", number);
        assert_eq!((&listed["share"], &listed["count"]), (&line["share"], &line["count"]));
        bench.assert_share(line, share);
    }
}

#[test]
fn embedded_source_with_an_include() {
    on_each_driver(|bench| {
        check_source(bench, &bench.lines(&compiled(bench, Path::new(""), &["-g"])));
        let text = bench.replay(&["--lines"]).succeeded();
        for wanted in ["the light loop", "the heavy loop", "parts/heavy.glsl"] {
            assert!(text.stdout.contains(wanted), "no {wanted:?}: {text}");
        }
    });
}

#[test]
fn a_line_has_a_part_of_its_share_for_each_caller() {
    const TWO_CALLERS: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };
uint stir(uint x, uint turns) {
    for (uint i = 0; i < turns; i++) x = x * x + i;
    return x;
}
void main() {
    uint x = stir(words[gl_GlobalInvocationID.x], 1000);
    words[gl_GlobalInvocationID.x] = stir(x, 3000);
}
";
    on_one_driver(|bench| {
        bench.write("main.comp", TWO_CALLERS);
        let replay = bench.lines(&bench.glslang(Path::new(""), "main.comp", &["-g"]));
        let line = row_with(&replay["listings"][0]["lines"], "number", line_of(TWO_CALLERS, "for ("));
        let part_in = |region: &Value| {
            let place = rows(&line["regions"]).iter().position(|id| *id == region["id"]);
            place.map_or(0.0, |place| line["region_shares"][place].as_f64().unwrap())
        };
        let calls = rows(&replay["regions"]["children"]);
        assert_eq!(calls.len(), 2, "{replay}");
        for call in calls {
            let whole = call["share"].as_f64().or(call["estimated_share"].as_f64()).unwrap();
            let part = part_in(call) + part_in(&call["children"][0]);
            assert!(part <= whole + 1e-9 && part > 0.9 * whole, "{part} of {whole}: {replay}");
        }
    });
}

#[test]
fn source_in_non_semantic_debug_information() {
    // Older glslang gives an included file's lines to the main file.
    on_one_driver(|bench| match &toolchains()[..] {
        [_, newer] => check_source(bench, &bench.lines(&compiled(bench, newer, &["-gVS"]))),
        _ => skip("SHADERPROF_TEST_TOOLS names no newer glslang"),
    });
}

#[test]
fn source_on_disk() {
    on_one_driver(|bench| {
        let save = |folder: &str| {
            for (name, text) in FILES {
                // As an editor on Windows saves it.
                bench.write(&format!("{folder}/{name}"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
            }
        };
        let missing = bench.lines(&without_source_text(&compiled(bench, Path::new(""), &["-g"])));
        assert!(missing["notes"].to_string().contains("--source-dir"), "{missing}");
        assert!(in_file(&missing["lines"], "heavy.glsl").any(|line| line["line"] == 2), "{missing}");

        save("my sources é");
        check_source(bench, &bench.replayed(&["--lines", "--source-dir", "my sources é"]));

        save("beside");
        fs::copy(bench.program.path(CAPTURE), bench.program.path("beside/moved.spcap")).unwrap();
        let arguments = ["replay", "beside/moved.spcap", "--lines", "--json", "-n", "1", "-m", "0"];
        check_source(bench, &bench.program.shaderprof(&arguments).succeeded().json());

        save(".");
        check_source(bench, &bench.replayed(&["--lines"]));
    });
}

#[test]
fn without_debug_information_the_disassembly_is_annotated() {
    on_one_driver(|bench| {
        let replay = bench.lines(&compiled(bench, Path::new(""), &["-g0"]));
        let text = bench.replay(&["--lines"]).succeeded();
        assert!(text.stdout.contains("OpIMul") && text.stdout.contains(" -g"), "{text}");
        let multiplications = |kind: &str, mark: &str| -> Vec<Value> {
            let lines = rows(&row_with(&replay["listings"], "kind", kind)["lines"]).iter();
            lines
                .filter(|line| line["text"].as_str().unwrap().contains(mark))
                .map(|line| line["count"].clone())
                .collect()
        };
        assert_eq!(multiplications("disassembly", "OpIMul"), [1000 * N, 3000 * N]);
        if which::which("spirv-cross").is_err() {
            return skip("spirv-cross is missing (package spirv-cross)");
        }
        assert_eq!(multiplications("glsl", " * "), [3000 * N, 1000 * N]);
        assert!(text.stdout.contains("void main()"), "{text}");
    });
}

#[test]
fn a_tool_that_fails_is_explained_and_not_quoted() {
    const RAW: &str = "error: 8: Invalid capability operand: 6022";
    on_one_driver(|bench| {
        bench.capture(&compiled(bench, Path::new(""), &["-g0"]));
        let with_tools = bench.program.with_variable("PATH", bench.program.path("tools"));
        let notes = || {
            let replay = with_tools.shaderprof(&["replay", CAPTURE, "--lines", "--json"]).succeeded();
            assert!(!replay.to_string().contains("6022") && !replay.to_string().contains("threw"), "{replay}");
            replay.json()["notes"].to_string()
        };
        let expect = |notes: String, sentences: &[&str]| {
            assert!(sentences.iter().all(|sentence| notes.contains(sentence)), "{notes}");
        };
        expect(notes(), &["not shown as GLSL, because spirv-cross is not installed", "install spirv-tools"]);

        let tools = [("spirv-val", RAW), ("spirv-dis", RAW), ("spirv-cross", "SPIRV-Cross threw an exception")];
        for (tool, message) in tools {
            bench.write(&format!("tools/{tool}"), format!("#!/bin/sh\necho '{message}' >&2\nexit 1\n"));
        }
        expect(notes(), &["not validated, because spirv-val could not be run (permission denied)"]);

        for (tool, _) in tools {
            fs::set_permissions(bench.program.path(&format!("tools/{tool}")), Permissions::from_mode(0o755)).unwrap();
        }
        let sentences = [
            "not validated, because the installed spirv-val is older than a feature",
            "a rough one, because the installed spirv-dis is older than a feature",
            "not shown as GLSL, because the installed spirv-cross cannot read this shader",
            "first on PATH.",
        ];
        expect(notes(), &sentences);
    });
}

#[test]
fn escape_characters_never_reach_the_terminal() {
    let source = kernel(
        "uint titleESCbell(uint x) { return stir(x, 1000); } // \x1b[31m \u{9b}2J \x07",
        "SP_BEGIN(clearESC2J); x = titleESCbell(x); SP_END(clearESC2J); // \x1b]0;title\x07",
    );
    on_one_driver(|bench| {
        for flags in [&["-g"][..], &[]] {
            let mut module = bench.glsl_by(Path::new(""), &source, flags);
            for at in 0..module.len() {
                if module[at..].starts_with(b"ESC") || module[at..].starts_with(b"kernel.comp") {
                    module[at..at + 2].copy_from_slice(b"\x1b[");
                }
            }
            assert_counts(&bench.lines(&module)["zones"], &[("clear\x1b[C2J", N)]);
            let text = bench.replay(&["--lines"]).succeeded();
            assert!(text.stdout.contains("clear") && text.stdout.contains("bell"), "{text}");
            let printed = text.stdout + &text.stderr;
            assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
        }
    });
}
