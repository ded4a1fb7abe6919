//! Modules in unusual forms.

use crate::support::*;

#[test]
fn decoration_groups_are_captured_replayed_and_probed() {
    on_each_driver(|bench| {
        let replay = bench.lines(&bench.assembled(include_str!("grouped.spvasm")));
        assert_eq!(replay["regions"]["count"], N, "{replay}");
    });
}

/// An extracted module's buffers start as zeros, and the timed runs before the probed ones write over them.
#[test]
fn every_probed_run_of_an_extracted_module_sees_its_first_inputs() {
    on_one_driver(|bench| {
        let module = bench.glsl(&kernel("", "if (x == 0) { SP_BEGIN(fresh); x = stir(1, 100) | 1; SP_END(fresh); }"));
        bench.program.run(bench.running(&module).command_under(&["record", "-o", "t.pftrace"])).succeeded();
        bench.program.shaderprof(&["extract", "t.pftrace", "-d", "0", "-o", "extracted.spv"]).succeeded();
        let replay = bench.program.shaderprof(&["replay", "extracted.spv", "-n", "2", "--json"]).succeeded().json();
        assert_counts(&replay["zones"], &[("fresh", N)]);
    });
}

/// naga places code of its own on line 1, and an expression with a constant on the constant's line.
#[test]
fn no_declaration_in_wgsl_has_a_count() {
    let source = "struct Pair { first: u32, second: u32 }
const STEP = Pair(3, 5);
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    var x = words[thread.x];
    for (var i = 0u; i < 10; i++) {
        x = x % (i + 7) + STEP.second;
        x = mix_in(x);
    }
    words[thread.x] = x;
}
fn mix_in(x: u32) -> u32 {
    var y = x * x;
    return y;
}";
    on_one_driver(|bench| {
        let replay = bench.lines(&naga("declarations.wgsl", source));
        let lines = &replay["lines"];
        assert!(rows(lines).iter().all(|line| number(&line["line"]) > 5.0), "{lines}");
        assert_eq!(row_with(lines, "line", line_of(source, "STEP.second"))["count"], 10 * N, "{lines}");
    });
}
