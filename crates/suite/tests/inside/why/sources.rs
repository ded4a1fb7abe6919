//! The ways from a module without lines to something that its author can read.

use std::fs;
use std::path::Path;

use super::*;

const BODY: &str = "#include \"step.glsl\"\nc[id] = x;";
const STEP: &str = "uint x = 0;\nfor (uint i = 0; i < 32; i++) x += a[id * STRIDE + i]; // strided\n";

/// A kernel that needs a macro and an include.
fn with_include(body: &str) -> String {
    source([64, 1], "", &format!("\n{body}")).replacen(
        "#extension",
        "#extension GL_GOOGLE_include_directive : require\n#extension",
        1,
    )
}

impl Bench<'_> {
    /// Compiles as a release build would, with neither lines nor names.
    fn released(&self, source: &str, flags: &[&str]) -> Vec<u8> {
        self.optimised(
            Path::new(""),
            &self.glsl_file(Path::new(""), "kernel.comp", source, flags),
            &["-O", "--strip-debug"],
        )
    }
}

#[test]
fn source_gives_lines_to_a_release_build_and_a_mismatch_comes_first() {
    on_any_driver(|bench| {
        for folder in ["", "my sources é/"] {
            bench.write(&format!("{folder}step.glsl"), STEP);
        }
        bench.capture_on(&bench.released(&with_include(BODY), &["-DSTRIDE=32"]), [16, 1]);
        bench.write("my sources é/sum.comp", format!("\u{feff}{}", with_include(BODY).replace('\n', "\r\n")));
        let with = |define| ["--with", "my sources é/sum.comp", "-D", define, "--lines", "--why"];
        let replay = bench.replay(&[&with("STRIDE=32")[..], &["--json"]].concat()).succeeded().json();
        let finding = &replay["why"]["findings"][0];
        assert_eq!((&replay["verified"], &finding["place"]), (&json!(true), &json!("step.glsl:2")), "{replay}");
        assert!(finding["code"].as_str().unwrap().ends_with("// strided"), "{finding}");
        let main = row_with(&replay["listings"], "file", "my sources é/sum.comp");
        let store = row_with(&main["lines"], "number", line_of(&with_include(BODY), "c[id] = x;"));
        assert_eq!((&store["text"], &store["count"]), (&json!("c[id] = x;"), &json!(1024)));

        let wrong = bench.replay(&with("STRIDE=16")).exited_with(1).stdout;
        assert!(
            wrong.starts_with("MISMATCH: my sources é/sum.comp") && wrong.contains("step.glsl:2 reads a"),
            "{wrong}"
        );
        let broken = bench.replay(&with("OTHER")).exited_with(1).stderr;
        assert!(broken.contains("sum.comp: it does not compile") && broken.contains("STRIDE"), "{broken}");
    });
}

#[test]
fn source_that_leaves_the_right_outputs_unwritten_is_a_mismatch() {
    on_any_driver(|bench| {
        // Each word starts as its index, so the stored outputs are there before the run.
        bench.capture_on(&bench.released(&source([64, 1], "", "c[id] = a[id];"), &[]), [16, 1]);
        bench.write("idle.comp", source([64, 1], "", "if (a[id] > 9999) c[id] = 0;"));
        let replay = bench.replay(&["--with", "idle.comp", "--json"]).exited_with(1).json();
        assert_eq!((&replay["verified"], &replay["mismatch"]["unwritten"]), (&json!(false), &json!(true)));
    });
}

#[test]
fn wgsl_without_lines_is_told_of_the_debug_flag_and_takes_its_source() {
    const WGSL: &str = "@group(0) @binding(2) var<storage, read_write> results: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            results[id.x * 8u] = 7u;
        }";
    on_any_driver(|bench| {
        let module = bench.optimised(Path::new(""), &naga("k.wgsl", WGSL), &["--strip-debug", "--skip-validation"]);
        bench.capture_on(&module, [16, 1]);
        let notes = bench.replay(&["--lines", "--json"]).succeeded().json()["notes"].to_string();
        assert!(notes.contains("wgpu's debug flag") && !notes.contains("glslang"), "{notes}");
        bench.write("k.wgsl", WGSL);
        assert_eq!(bench.why_of_capture(&["--with", "k.wgsl"])["findings"][0]["place"], "k.wgsl:3");
    });
}

#[test]
fn a_listing_without_source_is_specialized_named_and_described() {
    let declarations =
        "layout(constant_id = 0) const uint COUNT = 32; layout(constant_id = 1) const bool WANTED = false;
        layout(push_constant) uniform Push { uint low, high; } pushed;";
    let body = "float sums[COUNT], sum = float(pushed.high >> 31);
        if (WANTED) sum = sin(real_b[id]);
        for (uint i = 0; i < COUNT; i++) {
            float early = real_a[id * 64 + i];
            uint twice = id * 77 + i;
            sums[i] = float(twice ^ (twice >> 3));
            sum += early * 3.0;
        }
        real_c[id] = sum + sums[id % COUNT];";
    on_any_driver(|bench| {
        bench.capture_on(&bench.released(&source([64, 1], declarations, body), &[]), [16, 1]);
        let replay = bench.replay(&["--lines", "--why", "--json"]).succeeded().json();
        let glsl = &row_with(&replay["listings"], "kind", "glsl")["lines"];
        let line_at = |place: &Value| {
            let number: u32 = place.as_str().unwrap().strip_prefix("GLSL line ").unwrap().parse().unwrap();
            row_with(glsl, "number", number)["text"].as_str().unwrap().trim()
        };
        let all = replay["listings"].to_string();
        assert!(all.contains("push.offset4") && !all.contains("sin(") && !all.contains(" Sin "), "{all}");

        let looping = row_with(&replay["regions"]["children"], "kind", "loop");
        assert!(
            line_at(&looping["place"]).starts_with("for (") && line_at(&looping["place"]).contains("< 32u"),
            "{glsl}"
        );
        assert_eq!(looping["description"], "loop of 32 iterations, each with 1 load from binding 0, 1 multiply-add");
        let load = named(&replay["why"]["accesses"], "binding 0");
        assert!(line_at(&load["place"]).contains("binding0.offset0["), "{load} in {glsl}");
    });
}

#[test]
fn an_extracted_shader_can_be_edited_and_compared() {
    on_any_driver(|bench| {
        bench.write("step.glsl", format!("#define STRIDE 32\n{STEP}"));
        let source = with_include(BODY);
        let modules = [bench.glsl_file(Path::new(""), "kernel.comp", &source, &["-g"]), bench.released(&source, &[])];
        fs::remove_file(bench.program.path("step.glsl")).unwrap();
        for (module, wanted) in modules.iter().zip(["// strided", "binding0.offset0["]) {
            bench.capture_on(module, [16, 1]);
            let running = bench.running(module).with_variable(GROUPS_VARIABLE, "16,1");
            running.run(running.command_under(&["record", "-o", "t.pftrace"])).succeeded();
            let extract = |file| bench.program.shaderprof(&["extract", "t.pftrace", "--shader", "compute", "-o", file]);
            for file in ["out.spv", "out.glsl"] {
                extract(file).succeeded();
            }
            assert_eq!(&fs::read(bench.program.path("out.spv")).unwrap(), module);
            assert!(fs::read_to_string(bench.program.path("out.glsl")).unwrap().contains(wanted));
            assert_eq!(bench.replay(&["--with", "out.glsl", "--json"]).succeeded().json()["verified"], true);
            assert!(extract("out.wgsl").exited_with(1).stderr.contains("does not embed its wgsl source"));
        }
    });
}

#[test]
fn a_fragment_shader_is_extracted_with_its_source() {
    on_any_driver(|bench| {
        let binary = shaderprof_suite::shaderprof_binary();
        let demo = [binary.to_str().unwrap(), "demo", "--scene", "raymarch", "--frames", "1"];
        bench.program.shaderprof(&[&["record", "-o", "t.pftrace", "--"], &demo[..]].concat()).succeeded();
        let extract =
            |selector| bench.program.shaderprof(&["extract", "t.pftrace", "--shader", selector, "-o", "edit.frag"]);
        extract("fragment").succeeded();
        bench.glslang(Path::new(""), "edit.frag", &[]);
        assert!(fs::read_to_string(bench.program.path("edit.frag")).unwrap().contains("float lattice("));
        assert!(extract("absent").exited_with(1).stderr.contains("raymarch.frag (fragment)"));
    });
}
