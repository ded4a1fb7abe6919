//! Each planted fault gets its finding, and its mended form none.

use super::*;

#[test]
fn a_bad_pattern_is_found_in_a_tiny_dispatch_and_its_mended_form_is_clean() {
    on_all_drivers(|bench| {
        let product = |row, column| {
            format!(
                "uint row = gl_GlobalInvocationID.{row}, column = gl_GlobalInvocationID.{column}, sum = 0;
                for (uint k = 0; k < 8; k++) sum += a[row * 256 + k] * b[k * 256 + column]; // inner
                c[gl_GlobalInvocationID.y * 8 + id] = sum;"
            )
        };
        let found = bench.why(source([8, 8], "", &product("x", "y")), [1, 1]);
        let (line, finding) = (line_of(&found.source, "// inner"), &found.why["findings"][0]);
        let text = format!(
            "kernel.comp:{line} reads a with a stride of 1,024 bytes between lanes: 8 sectors a request where 1 would do. \
             Swap the roles of x and y, or tile through shared memory."
        );
        assert_eq!(
            (found.kinds(), &finding["line"], &finding["text"]),
            (vec!["uncoalesced"], &json!(line), &json!(text))
        );
        let printed = bench.replay(&["--why"]).succeeded().stdout;
        assert!(printed.contains(&text) && printed.contains("NVIDIA publishes"), "{printed}");
        assert_eq!(printed.contains("The findings are about GPUs"), found.why["is_software"] == true);
        assert_eq!(bench.why(source([8, 8], "", &product("y", "x")), [1, 1]).kinds(), [""; 0]);
    });
}

#[test]
fn each_kind_of_fault_has_its_finding() {
    const STIR: &str = "x = x * x + i; x ^= x >> 3;";
    let tile = "tile[here][0] = a[id]; barrier(); c[id] = tile[63 - here][0];";
    let looping = |bound: &str| format!("uint x = a[id]; for (uint i = 0; i < {bound}; i++) {{ {STIR} }} c[id] = x;");
    let branching = |test: &str| format!("uint x = a[id], i = 1; if ({test}) {{ {} }} c[id] = x;", STIR.repeat(30));
    let arms = |pattern: &str, count: u32, stirs: usize| -> String {
        (0..count).map(|arm| pattern.replace('@', &arm.to_string()).replace('#', &STIR.repeat(stirs))).collect()
    };
    let reduction = |head: &str, test: &str| {
        format!(
            "sums[here] = a[id]; for ({head}) {{ barrier(); if ({test}) sums[here] += sums[here + k]; }} c[id] = sums[here];"
        )
    };
    let cases = [
        ("bank_conflict", 64, 16, "shared uint tile[64][32];", tile.into()),
        ("", 64, 16, "", "if (here % 2 == 0) c[id] = 1; else b[id] = 2;".into()),
        ("", 64, 16, "shared uint tile[64][33];", tile.into()),
        ("atomic_contention", 64, 16, "", "atomicAdd(c[0], a[id]);".into()),
        ("", 64, 16, "", "atomicAdd(c[id], a[id + 1]);".into()),
        ("divergence", 64, 16, "", looping("(here % 32 == 5 ? 100 : 2)")),
        ("divergence", 64, 16, "", branching("here % 4 == 0")),
        ("", 64, 16, "", branching("here < 32")),
        ("divergence", 64, 16, "", format!("if (here % 8 != 0) return; {}", branching("true"))),
        (
            "divergence",
            64,
            16,
            "",
            looping("64").replace(STIR, &format!("if ((here + i) % 8 != 0) continue; {}", STIR.repeat(10))),
        ),
        (
            "divergence",
            64,
            16,
            "",
            format!("uint x = a[id], i = 1; {} c[id] = x;", arms("if (here % 16 == @) { # }", 16, 10)),
        ),
        (
            "divergence",
            64,
            16,
            "",
            format!("uint x = a[id], i = 1; switch (here % 8) {{ {} }} c[id] = x;", arms("case @: # break;", 8, 3)),
        ),
        (
            "divergence",
            256,
            16,
            "shared uint sums[256];",
            reduction("uint k = 1; k < 256; k *= 2", "here % (2 * k) == 0"),
        ),
        ("", 256, 16, "shared uint sums[256];", reduction("uint k = 128; k > 0; k /= 2", "here < k")),
        ("", 64, 16, "", format!("if (id >= 1000) return; {}", looping("100"))),
        ("uncoalesced", 64, 16, "", format!("uint x = 0; {} c[id] = x;", arms("x += a[id * 32 + @];\n", 120, 0))),
        ("", 64, 16, "", "uint sum = subgroupAdd(a[id]); if (subgroupElect()) atomicAdd(c[0], sum);".into()),
        ("small_grid", 64, 1, "", looping("1000")),
        ("partial_subgroup", 48, 16, "", "c[id] = a[id];".into()),
        ("unused_loop", 64, 16, "", looping("b[0]")),
        (
            "",
            64,
            16,
            "layout(constant_id = 0) const bool WANTED = false;",
            format!("c[id] = 1; if (WANTED) {{ {} }}", looping("b[0]")),
        ),
    ];
    on_any_driver(|bench| {
        for (kind, size, groups, declarations, body) in &cases {
            let found = bench.why(source([*size, 1], declarations, body), [*groups, 1]);
            let kinds = std::collections::BTreeSet::from_iter(found.kinds());
            assert_eq!(Vec::from_iter(kinds).concat(), *kind, "{body}: {}", found.why["findings"]);
        }
    });
}

#[test]
fn the_five_findings_with_most_at_stake_come_in_order() {
    on_any_driver(|bench| {
        let rounds = [3, 7, 1, 5, 2, 6, 4];
        let loops = rounds.map(|count| {
            format!("for (uint i = 0; i < {count}; i++) x += a[id * (32 + {count}) + i]; // {count} rounds\n")
        });
        let found = bench.why(source([64, 1], "", &format!("uint x = 0;\n{}c[id] = x;", loops.concat())), [16, 1]);
        let lines = rows(&found.why["findings"]).iter().map(|finding| number(&finding["line"]) as usize);
        assert_eq!(
            Vec::from_iter(lines),
            [7, 6, 5, 4, 3].map(|count| line_of(&found.source, &format!("// {count} rounds")))
        );
    });
}

#[test]
fn profile_gives_each_answer_and_the_spills_of_a_target() {
    on_one_driver(|bench| {
        let body = "uint kept[1024]; for (uint i = 0; i < 1024; i++) kept[(i * 5 + x) % 1024] = i; x = kept[x / 2];";
        let running = bench.running(&bench.glsl(&kernel("", body)));
        let profile = |flags: &[&str]| {
            let outcome = running.run(running.command_under(&[&["profile", "-o", "out"], flags].concat())).succeeded();
            let document: Value =
                serde_json::from_slice(&std::fs::read(running.path("out/profile.json")).unwrap()).unwrap();
            (document["shaders"][0]["replay"]["why"].clone(), outcome.stderr)
        };
        let (why, printed) = profile(&["--target", "navi21"]);
        let text = row_with(&why["findings"], "kind", "spills")["text"].as_str().unwrap();
        assert!(
            text.starts_with("On navi21 the compiler keeps") && printed.contains(why["verdict"].as_str().unwrap()),
            "{printed}"
        );
        assert!(
            printed.contains("--with SOURCE --lines --why") && printed.contains("glslangValidator -g"),
            "{printed}"
        );
        assert_eq!(profile(&["--no-why"]).0, Value::Null);
    });
}

#[test]
fn profile_keeps_the_rest_if_the_driver_crashes_on_the_log() {
    /// Only the log's hash has this constant.
    const IN_THE_LOG: u32 = 0xc2b2_ae35;
    in_case(Case::new(setup()).quirk(Quirk::CrashCompiling).on_one_driver(), |bench| {
        let running = bench.running(&bench.glsl(&kernel("", "x = stir(x, 100);")));
        let running = running.with_variable(shaderprof_suite::POISON_VARIABLE, IN_THE_LOG.to_string());
        running.run(running.command_under(&["profile", "-o", "out"])).succeeded();
        let document: Value =
            serde_json::from_slice(&std::fs::read(running.path("out/profile.json")).unwrap()).unwrap();
        let replay = &document["shaders"][0]["replay"];
        assert!(replay["why"].is_null() && replay["regions"]["count"] == N, "{replay}");
        assert!(
            replay["notes"].to_string().contains("no findings: ") && replay["notes"].to_string().contains("crashed"),
            "{replay}"
        );
    });
}
