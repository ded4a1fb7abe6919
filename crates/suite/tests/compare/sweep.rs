//! `compare --sweep`.

use serde_json::{Value, json};

use crate::support::*;

fn sweep(program: &Program, axes: &[&str]) -> Outcome {
    compare(program, &axes.iter().flat_map(|axis| ["--sweep", axis]).chain(["--json"]).collect::<Vec<_>>())
}

fn field(rows: &Value, pointer: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn the_right_are_ranked_and_the_wrong_set_apart() {
    plain().with_counting_clock().run(
        twice,
        captured("0", |program| {
            let found = sweep(program, &["1=3", "2=1000,1", "3=false,true"]).succeeded().json();
            let values = |steps, negate| json!({"1": 3.0, "2": steps, "3": negate});
            assert_eq!(found["old_values"], values(1, false));
            assert_eq!(field(&found["ranked"], "/values"), [values(1, false), values(1000, false)]);
            assert_eq!(found["ranked"][1]["verdict"], "slower");
            assert_eq!(field(&found["wrong"], "/values"), [values(1000, true), values(1, true)]);
        }),
    );
}

#[test]
fn fail_on_rejects_a_mismatch_or_a_loss_in_an_edit_and_in_a_sweep() {
    plain().with_counting_clock().on_one_driver().run(
        twice,
        captured("0", |program| {
            let (slower, wrong) = (("STEPS = 1", "STEPS = 1000"), ("NEGATE = false", "NEGATE = true"));
            for (edit, values, failure, other) in
                [(slower, "2=1000", "slower", "mismatch"), (wrong, "3=true", "mismatch", "slower")]
            {
                for (fail_on, status) in [(failure, 3), (other, 0), ("mismatch,slower", 3)] {
                    let outcome =
                        try_source(program, &edited(KERNEL, &[edit]), &["--fail-on", fail_on]).exited_with(status);
                    assert_eq!(outcome.stdout.starts_with("MISMATCH"), failure == "mismatch", "{outcome}");
                    compare(program, &["--sweep", values, "--fail-on", fail_on]).exited_with(status);
                }
            }
        }),
    );
}

#[test]
fn a_sweep_of_tile_sizes_finds_the_planted_best_and_rejects_the_planted_wrong_one() {
    // Each invocation takes ROWS elements. A tile of 4 wastes the least, and one of 8 wastes nothing but is wrong.
    let tiled = [
        (
            "uint i = gl_GlobalInvocationID.x;",
            "for (uint i = gl_GlobalInvocationID.x * TILE; i < (gl_GlobalInvocationID.x + 1) * TILE; i++) {",
        ),
        ("tally[i] += i;", "tally[i] += i + (PAD == 8 ? 1 : 0); }\n#if PAD == 16\n#error too large\n#endif\n"),
        ("step < STEPS", "step < (PAD == 8 ? 0 : abs(PAD - 4) * 3) + (TILE == 2 ? 0 : 2)"),
    ];
    plain().with_counting_clock().on_one_driver().run(
        twice,
        captured("0", |program| {
            let flags =
                ["--sweep-define", "PAD=1,2,4,8,16", "--sweep", "TILE=1,2,4", "--groups", "4/TILE", "-D", "PAD=0"];
            let found =
                try_source(program, &edited(KERNEL, &tiled), &[&flags[..], &["--json"]].concat()).succeeded().json();
            let best = &found["ranked"][0];
            assert_eq!(
                (&best["values"], &best["groups"]),
                (&json!({"PAD": 4, "TILE": 2}), &json!([2, 1, 1])),
                "{found}"
            );
            assert_eq!(
                (field(&found["ranked"], "/outputs_match"), &found["old_values"]),
                (vec![json!(true); 9], &json!({"TILE": 1}))
            );
            assert_eq!(
                (field(&found["wrong"], "/values/PAD"), field(&found["refused"], "/values/PAD")),
                (vec![json!(8); 3], vec![json!(16); 3])
            );
            assert!(found["refused"][0]["reason"].as_str().unwrap().contains("too large"), "{found}");

            let page = try_source(program, &edited(KERNEL, &tiled), &[&flags[..], &["--markdown"]].concat()).stdout;
            assert!(
                page.contains("- **Best:** PAD=4 TILE=2, timed afresh") && page.contains("- **WRONG:** PAD=8"),
                "{page}"
            );
            assert_fails(compare(program, &["--sweep", "TILE=1", "--groups", "4/ROWS"]), &["--groups uses ROWS"]);
        }),
    );
}

#[test]
fn workgroup_sizes_cover_the_same_invocations_or_are_refused() {
    plain().run(
        twice,
        captured("0", |program| {
            let found = sweep(program, &["0=16,48,0,65536", "4=1,0,100000"]).succeeded().json();
            let mut counts = field(&found["ranked"], "/groups/0");
            counts.sort_by_key(Value::as_u64);
            assert!(counts == [6, 16] && found["wrong"] == json!([]), "{found}");
            let reasons = field(&found["refused"], "/reason");
            for (index, phrase) in
                [(0, "length below 1"), (1, "shared memory"), (4, "size of 0"), (7, "maxComputeWorkGroupSize")]
            {
                assert!(reasons[index].as_str().unwrap().contains(phrase), "{index}: {reasons:?}");
            }
            let text = compare(program, &["--sweep", "0=16,65536", "--sweep", "1=3,2"]).succeeded();
            assert!(
                ["0=16 1=3.0", "WRONG OUTPUT", "Refused"].iter().all(|phrase| text.stdout.contains(phrase)),
                "{text}"
            );
        }),
    );
}

#[test]
fn bad_ids_and_values_are_errors() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            assert_fails(
                sweep(program, &["9=1"]),
                &["constant 9", "1 (float32 SCALE = 3.0)", "3 (bool NEGATE = false)"],
            );
            assert_fails(sweep(program, &["2=1.5"]), &["int32", "\"1.5\""]);
            let [sizes, steps] =
                [0, 2].map(|id| (1..40).fold(format!("{id}=40"), |axis, value| format!("{axis},{value}")));
            assert_fails(sweep(program, &[&sizes, &steps]), &["limit of 1024"]);
        }),
    );
}
