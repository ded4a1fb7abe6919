//! `capture --all-shapes`, and `compare` on its folder.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Each invocation takes `rounds` rounds, of which only the first shows. One with over 50 has a loop of its own.
const SHAPED: &str = "
    layout(local_size_x = 32) in;
    layout(constant_id = 0) const uint ROUNDS = 1;
    layout(push_constant) uniform Pushed { uint seed; };
    layout(binding = 0) buffer Data { uint values[]; };
    uint churn(uint x) {
        for (uint k = 0; k < 20; k++) x = (x ^ (x >> 7)) * 1664525u + 1;
        return x;
    }
    void main() {
        uint i = gl_GlobalInvocationID.x, shown = churn(i + seed), wasted = shown;
        for (uint round = 1; round < ROUNDS; round++) wasted = churn(wasted);
        for (uint round = 50; round < ROUNDS; round++) shown += round; // never
        values[i] = shown + uint(wasted == 0x12345678);
    }";
/// Each shape's workgroups, rounds, words of the buffer, and calls. The last has under a hundredth of the time.
const SHAPES: [[u32; 4]; 4] = [[16, 4, 512, 10], [16, 2, 512, 6], [16, 2, 1024, 4], [1, 1, 32, 3]];
/// The program then has its kernel edited in this way.
const BUILD: &str = "BUILD";

fn program(gpu: &Gpu) {
    let build = std::env::var(BUILD).unwrap_or_default();
    let (source, per_group) = match &*build {
        "" => (SHAPED.to_owned(), 1),
        "wider" => (SHAPED.replace("= 32", "= 64").replace("round = 1;", "round = ROUNDS;"), 2),
        "moved" => (SHAPED.replace("binding = 0", "binding = 1").replace("round = 1;", "round = ROUNDS;"), 1),
        _ => (SHAPED.replace("binding = 0", "binding = 1").replace("= shown +", "= 1 + shown +"), 1),
    };
    let (shader, other) =
        (Shader::compute("shaped", &source), shaderprof_suite::parts::churning_shader("other", 32, 1200));
    let mut calls = Vec::new();
    for [groups, rounds, words, count] in SHAPES {
        let data = gpu.buffer(u64::from(words.max(64)) * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
        let (set_layout, set) = gpu.storage_set(&[data.handle; 2]);
        let (layout, bytes) = (gpu.pipeline_layout(&[set_layout], 4), rounds.to_ne_bytes());
        let entries = [vk::SpecializationMapEntry { constant_id: 0, offset: 0, size: 4 }];
        let constants = vk::SpecializationInfo::builder().map_entries(&entries).data(&bytes);
        let stage = shader.stage_info(gpu.module(&shader)).specialization_info(&constants);
        calls.push((gpu.compute_pipeline_of(layout, &stage), layout, set, groups.div_ceil(per_group), count, data));
    }
    for (pipeline, layout, set, groups, count, data) in calls {
        gpu.run(|cmd| {
            gpu.bind_compute(cmd, pipeline);
            gpu.bind_sets(cmd, layout, &[set]);
            gpu.push(cmd, layout, 0, &[7]);
            for _ in 0..count {
                validated!(gpu.cmd_dispatch(cmd, groups, 1, 1));
                gpu.barrier(cmd);
            }
        });
        output(&data.bytes());
    }
    // As many steps again as the three large shapes have.
    shaderprof_suite::parts::dispatch_in_turn(gpu, &[other], 4, 4);
}

fn with_shapes(check: impl Fn(&Program, Outcome)) {
    plain().with_counting_clock().on_one_driver().run(program, |program| check(program, capture(program, "old")));
}

fn capture(program: &Program, folder: &str) -> Outcome {
    program.run(program.command_under(&["capture", "--shader", "shaped", "--all-shapes", "-o", folder])).succeeded()
}

fn on_shapes(program: &Program, edits: &[(&str, &str)], flags: &[&str]) -> Outcome {
    fs::write(program.path("new|é.comp"), edited(SHAPED, edits)).unwrap();
    program.shaderprof(&[&["compare", "old", "--with", "new|é.comp", "--time-limit", "0"], flags].concat())
}

fn column(rows: &Value, pointer: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row.pointer(pointer).unwrap().clone()).collect()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 0.02, "{value} is not {expected}");
}

#[test]
fn the_shapes_are_told_apart_counted_and_weighted_by_their_time() {
    with_shapes(|program, captured| {
        assert!(captured.stderr.contains("1 shape is left out, with 3 calls"), "{captured}");
        let found = on_shapes(program, &[("round = 1;", "round = ROUNDS;")], &["--json"]).succeeded().json();
        let shapes = &found["shapes"];
        assert_eq!(column(shapes, "/calls"), json!([10, 6, 4]));
        assert_eq!(column(shapes, "/shape/specialization/0"), json!([4, 2, 2]));
        assert_eq!(column(shapes, "/shape/extents/0/bytes"), json!([2048, 2048, 4096]));
        assert_eq!((&found["verdict"], &found["outputs_match"]), (&json!("faster"), &json!(true)));
        // Of 40, 12 and 8 rounds, 10, 6 and 4 are left.
        assert_near(&shapes[0]["weight"], 40.0 / 60.0);
        assert_near(&found["ratio"]["estimate"], 20.0 / 60.0);
        assert_near(&found["program_gain"], 20.0 / 60.0);

        let not_run = found["not_run"].as_array().unwrap().iter();
        let not_run =
            Vec::from_iter(not_run.map(|region| (region["shader"].as_str().unwrap(), region["line"].as_u64())));
        assert_eq!(not_run, [("old", None), ("new", Some(13)), ("new", Some(14))]);
    });
}

#[test]
fn a_loss_and_a_mismatch_on_one_shape_are_called_out() {
    with_shapes(|program, _| {
        let trade = [("round = 1; round < ROUNDS", "round = 1; round < (values.length() > 512 ? 3 : 1)")];
        let text = on_shapes(program, &trade, &["--fail-on", "mismatch,slower"]).succeeded().stdout;
        assert!(text.contains("LOSS     it is slower on shape-03") && text.contains("verdict  faster"), "{text}");
        assert!(text.contains("in the new shader, no shape ran the loop at new|é.comp:14"), "{text}");

        let wrong = [("= shown +", "= uint(values.length() > 512) + shown +")];
        let page = on_shapes(program, &wrong, &["--markdown", "--fail-on", "mismatch"]).exited_with(3).stdout;
        assert!(page.starts_with("**MISMATCH:** the outputs differ on shape-03\n"), "{page}");
        assert!(page.contains("**Driver:** llvmpipe") && page.contains("new\\|é.comp"), "{page}");
        let rows = Vec::from_iter(page.lines().filter(|line| line.starts_with('|')));
        assert!(rows.len() == 5 && rows.iter().all(|row| row.matches(" | ").count() == 11), "{page}");
        assert!(rows[2].contains("bit-exact") && rows[4].contains("DIFFER"), "{page}");
    });
}

#[test]
fn two_builds_pair_up_and_run_on_the_old_inputs_or_on_their_own() {
    with_shapes(|program, _| {
        for (build, inputs, matches) in [("wider", "old", true), ("moved", "own", true), ("wrong", "own", false)] {
            capture(&program.with_variable(BUILD, build), "new");
            let found =
                program.shaderprof(&["compare", "old", "--with", "new", "--time-limit=0", "--json"]).succeeded().json();
            assert_eq!(column(&found["shapes"], "/inputs"), json!([inputs; 3].as_slice()), "{found}");
            assert_eq!(found["outputs_match"], matches, "{found}");
            assert_near(&found["ratio"]["estimate"], if matches { 20.0 / 60.0 } else { 1.0 });
        }
        let mut list: Value = serde_json::from_slice(&fs::read(program.path("new/shapes.json")).unwrap()).unwrap();
        list["shapes"][0]["calls"] = 100.into();
        fs::write(program.path("new/shapes.json"), list.to_string()).unwrap();
        let found = program.shaderprof(&["compare", "old", "--with", "new", "--time-limit=0", "--json"]).json();
        assert!(
            found["program_gain"].is_null() && found["notes"].to_string().contains("100 calls in place of 10"),
            "{found}"
        );

        let one =
            program.shaderprof(&["compare", "old/shape-01.spcap", "--with", "new/shape-01.spcap", "--time-limit=0"]);
        assert!(one.stdout.contains("inputs   each capture's own, because their layouts differ"), "{one}");
    });
}

#[test]
fn a_sweep_gives_the_best_for_each_shape_and_the_best_single_choice() {
    with_shapes(|program, _| {
        // Choice 1 suits the costliest shape and 2 the others. Choice 3 is the fastest, and wrong on one.
        let edits = [
            (
                "round = 1; round < ROUNDS",
                "round = 1; round < ((CHOICE == 3 && seed == 7) || (CHOICE == 1) == (ROUNDS + seed == 11) ? 1 : ROUNDS)",
            ),
            ("= shown +", "= uint(CHOICE == 3 && values.length() > 512) + shown +"),
        ];
        let found = on_shapes(program, &edits, &["--sweep-define", "CHOICE=1,2,3", "--json"]).succeeded().json();
        assert_eq!(found["shapes"][2]["ranked"][0]["values"], json!({"CHOICE": 2}));
        assert_eq!(column(&found["ranked"], "/values/CHOICE"), json!([1, 2]));
        assert_eq!(found["wrong"], json!([{"values": {"CHOICE": 3}, "shapes": ["shape-03.spcap"]}]));
        assert_near(&found["ranked"][0]["ratio"]["estimate"], 30.0 / 60.0);
        assert_near(&found["best_of_each"]["ratio"]["estimate"], 20.0 / 60.0);
    });
}

#[test]
fn a_failed_run_leaves_the_folder_as_it_was_and_a_bad_folder_is_refused() {
    with_shapes(|program, _| {
        let names = || {
            let mut names =
                Vec::from_iter(fs::read_dir(program.path("old")).unwrap().map(|entry| entry.unwrap().file_name()));
            names.sort();
            names
        };
        let before = names();
        assert_eq!(before, ["shape-01.spcap", "shape-02.spcap", "shape-03.spcap", "shapes.json"]);
        let absent =
            program.run(program.command_under(&["capture", "--shader", "absent", "--all-shapes", "-o", "old"]));
        assert!(absent.exited_with(1).stderr.contains("shaped (compute)") && names() == before);

        assert_fails(program.shaderprof(&["compare", "old", "--with", "old/shape-01.spcap"]), &["give a folder"]);
        assert_fails(program.shaderprof(&["compare", "old/shape-01.spcap", "--with", "old"]), &["it is a folder"]);
        fs::write(program.path("old/shapes.json"), "{").unwrap();
        assert_fails(on_shapes(program, &[], &[]), &["shapes.json: it is no list of shapes"]);
        fs::remove_file(program.path("old/shapes.json")).unwrap();
        assert_eq!(
            column(&on_shapes(program, &[], &["--json"]).succeeded().json()["shapes"], "/calls"),
            json!([1, 1, 1])
        );
    });
}
