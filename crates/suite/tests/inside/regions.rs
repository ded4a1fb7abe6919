//! The tree of `--lines`, and the counts of source lines, from each compiler.

use std::path::Path;

use crate::support::*;

const GLSL: &str = include_str!("flow.comp");
const SLANG: &str = include_str!("flow.slang");
const WGSL: &str = include_str!("flow.wgsl");

/// Each loop of the three sources: its entries, its iterations, a line of its body and that line's count.
const LOOPS: [(u64, u64, &str, u64); 6] = [
    (N, N * 5 / 2, "x * x + i;", N * 5 / 2),
    (N, N * 7 / 2, "x * x + left;", N * 7 / 2),
    (N, N * 9 / 2, "x * x + done;", N * 9 / 2),
    (N, N * 13 / 2, "x * x + j;", N * 3),
    (N, N * 3 / 2, "x * x + a + b;", N * 13),
    (N * 3 / 2, N * 13, "x * x + a + b;", N * 13),
];

fn of_kind<'a>(root: &'a Value, kind: &str) -> Vec<&'a Value> {
    descendants(root).into_iter().filter(|region| region["kind"] == kind).collect()
}

fn counts(regions: &[&Value]) -> Vec<u64> {
    regions.iter().map(|region| region["count"].as_u64().unwrap()).collect()
}

#[track_caller]
fn check_loops(bench: &Bench, replay: &Value) {
    let root = &replay["regions"];
    assert_eq!((&root["kind"], &root["count"]), (&json!("function"), &json!(N)), "{root}");
    bench.assert_share(root, 1.0);
    let loops = of_kind(root, "loop");
    let found: Value = loops.iter().map(|region| json!([region["count"], region["iterations"]])).collect();
    assert_eq!(found, Value::from_iter(LOOPS.map(|(count, iterations, ..)| json!([count, iterations]))));
    assert_eq!(of_kind(loops[4], "loop").len(), 2, "the last loop is inside the one before: {root}");
    for region in descendants(root).into_iter().filter(|region| region["count"] != 0) {
        assert!((1.0..=bench.lanes).contains(&number(&region["active_lanes"])), "{region}");
        if bench.has_clock {
            let children: f64 = rows(&region["children"]).iter().map(|child| number(&child["share"])).sum();
            assert!((number(&region["own_share"]) + children - number(&region["share"])).abs() < 0.01, "{region}");
        }
    }
}

#[track_caller]
fn check_lines(replay: &Value, file: &str, source: &str) {
    let bodies = LOOPS.map(|(.., statement, count)| (statement, count));
    for (statement, count) in bodies.into_iter().chain([("left = id % 8;", N)]) {
        let line = row_with(&replay["lines"], "line", line_of(source, statement));
        assert!(line["file"].as_str().unwrap().ends_with(file) && line["count"] == count, "{statement} {line}");
    }
    let first_loop = of_kind(&replay["regions"], "loop")[0];
    assert!(first_loop["file"].as_str().unwrap().ends_with(file), "{first_loop}");
    assert_eq!(first_loop["line"], line_of(source, "i < id % 4 + 1"), "{first_loop}");
    let listing = row_with(&replay["listings"], "kind", "source");
    let last = row_with(&listing["lines"], "number", line_of(source, "words[id] = x;"));
    assert_eq!((last["text"].as_str().unwrap().trim(), &last["count"]), ("words[id] = x;", &json!(N)));
}

/// What holds while the module has the source's own functions and branches.
#[track_caller]
fn check_glsl_tree(replay: &Value) {
    let root = &replay["regions"];
    let functions = of_kind(root, "function");
    assert_eq!(Vec::from_iter(functions.iter().map(|function| &function["name"])), ["main", "square", "square"]);
    assert_eq!(counts(&functions), [N, N, N * 13 / 16]);
    // The break, the continue, and the switch's arms; the first arm falls into the second.
    let mut branches = counts(&of_kind(root, "branch"));
    branches.sort_unstable();
    assert_eq!(branches, [N / 16, N * 3 / 16, N * 13 / 16, N, N * 5 / 2], "{root}");
}

#[test]
fn glslang_without_debug_information() {
    on_each_driver(|bench| {
        let replay = bench.lines(&bench.glsl_file(Path::new(""), "flow.comp", GLSL, &[]));
        check_loops(bench, &replay);
        check_glsl_tree(&replay);
    });
}

#[test]
fn glslang_with_each_kind_of_debug_information() {
    on_one_driver(|bench| {
        for toolchain in toolchains() {
            for flag in ["-g", "-gVS"] {
                eprintln!("-- {toolchain:?} {flag}");
                let replay = bench.lines(&bench.glsl_file(&toolchain, "flow.comp", GLSL, &[flag]));
                check_loops(bench, &replay);
                check_glsl_tree(&replay);
                check_lines(&replay, "flow.comp", GLSL);
            }
        }
    });
}

#[test]
fn optimised() {
    on_each_driver(|bench| {
        let toolchain = newest_toolchain();
        let module = bench.glsl_file(&toolchain, "flow.comp", GLSL, &["-g"]);
        let replay = bench.lines(&bench.optimised(&toolchain, &module, &["-O"]));
        check_loops(bench, &replay);
        check_lines(&replay, "flow.comp", GLSL);
    });
}

#[test]
fn slang() {
    on_each_driver(|bench| {
        let Some(slangc) = optional_tool("SLANGC", "slangc") else { return };
        bench.write("flow.slang", SLANG);
        let replay = bench.lines(&bench.slang(&slangc, "flow.slang", &["-g2"]));
        check_loops(bench, &replay);
        check_lines(&replay, "flow.slang", SLANG);
    });
}

#[test]
fn wgsl() {
    on_each_driver(|bench| {
        let replay = bench.lines(&naga("flow.wgsl", WGSL));
        check_loops(bench, &replay);
        check_lines(&replay, "flow.wgsl", WGSL);
    });
}

#[test]
fn shares_and_active_lanes_show_divergence() {
    let source = kernel(
        "",
        "x = stir(x, 1000);
        if (id % 4 == 0) {
            x = stir(x, 2400);
        } else {
            x = stir(x, 600);
        }",
    );
    on_each_driver(|bench| {
        let replay = bench.lines(&bench.glsl(&source));
        let children = rows(&replay["regions"]["children"]);
        let planted = [("function", N, 0.25), ("branch", N / 4, 0.6), ("branch", N * 3 / 4, 0.15)];
        assert_eq!(children.len(), planted.len(), "{replay}");
        for ((child, (kind, count, share)), rounds) in children.iter().zip(planted).zip([1000, 2400, 600]) {
            assert_eq!((&child["kind"], &child["count"]), (&json!(kind), &json!(count)));
            assert_eq!(
                number(&child["active_lanes"]),
                number(&replay["regions"]["active_lanes"]) * count as f64 / N as f64,
                "{child}"
            );
            let stirring = of_kind(child, "loop")[0];
            assert_eq!(stirring["iterations"], count * rounds, "each call site has its own counts: {child}");
            for region in [child, stirring] {
                bench.assert_share(region, share);
                assert_eq!(region["estimated"], !bench.has_clock, "{region}");
            }
        }
    });
}

#[test]
fn marked_zones_come_with_the_tree_and_their_functions_stay_out_of_it() {
    let source = kernel("", "x = stir(x, 1000); SP_BEGIN(heavy); x = stir(x, 3000); SP_END(heavy);");
    on_one_driver(|bench| {
        for form in FORMS {
            let replay = bench.lines(&bench.marked(form, &source, &[]));
            assert_counts(&replay["zones"], &[("heavy", N)]);
            bench.assert_share(named(&replay["zones"], "heavy"), 0.75);
            let functions = of_kind(&replay["regions"], "function");
            assert_eq!(Vec::from_iter(functions.iter().map(|function| &function["name"])), ["main", "stir", "stir"]);
        }
    });
}
