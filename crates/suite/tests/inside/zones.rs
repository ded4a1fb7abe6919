//! Zones in every place that a marker can stand, in each form of marker.

use shaderprof_suite::counting_clock::{MULTIPLY_TICKS, NS_PER_TICK};

use crate::support::*;

/// Checks the zones' counts and shares in each of `forms`, on each driver.
fn check_planted(forms: &[Form], source: &str, planted: &[(&str, u64, f64)]) {
    on_each_driver(|bench| {
        for &form in forms {
            let zones = bench.zones(&bench.marked(form, source, &[]));
            assert_counts(&zones, &Vec::from_iter(planted.iter().map(|&(name, count, _)| (name, count))));
            for &(name, _, share) in planted {
                bench.assert_share(named(&zones, name), share);
            }
        }
    });
}

#[test]
fn nested_in_a_loop_and_in_a_function_with_two_callers() {
    let source = kernel(
        "uint helper(uint x) { SP_BEGIN(helper); x = stir(x, 500); SP_END(helper); return x; }",
        "SP_BEGIN(outer);
        x = stir(x, 1000);
        for (uint k = 0; k < 4; k++) { SP_BEGIN(turn); x = stir(x, 500); SP_END(turn); }
        x = helper(x);
        SP_END(outer);
        x = helper(x);",
    );
    on_each_driver(|bench| {
        for form in FORMS {
            let zones = bench.zones(&bench.marked(form, &source, &[]));
            assert_counts(&zones, &[("outer", N), ("turn", 4 * N), ("helper", 2 * N)]);
            let [outer, turn, helper] = ["outer", "turn", "helper"].map(|name| named(&zones, name));
            for (zone, share, own_share) in [(outer, 0.875, 0.25), (turn, 0.5, 0.5), (helper, 0.25, 0.25)] {
                bench.assert_share(zone, share);
                if bench.program.has_counting_clock() {
                    assert_near(zone, "own_share", own_share, COUNTED_TOLERANCE);
                    assert_eq!(zone["too_short"], false, "{zone}");
                    // The rate comes from a calibration, which is right to one part in 10,000.
                    let mean_ns = number(&zone["mean_ticks"]) * f64::from(NS_PER_TICK);
                    assert_near(zone, "mean_ns", mean_ns, mean_ns * 1e-4);
                } else if !bench.has_clock {
                    assert!(zone["mean_ticks"].is_null() && zone["mean_ns"].is_null(), "{zone}");
                }
            }
            if bench.program.has_counting_clock() {
                let rounds = [outer, turn, helper].map(|zone| number(&zone["mean_ticks"]) / f64::from(MULTIPLY_TICKS));
                assert_eq!(rounds, [3500.0, 500.0, 500.0], "{zones}");
            }
        }
    });
}

#[test]
fn zones_of_one_name_are_one_row() {
    let source = kernel(
        "",
        "SP_BEGIN(both); x = stir(x, 1000); SP_END(both);
        x = stir(x, 2000);
        if (id % 2 == 0) { SP_BEGIN(both); x = stir(x, 1000); SP_END(both); }",
    );
    // Counters keep a row each, as in vulkan-shader-profiler.
    check_planted(&[Form::Instructions, Form::Calls], &source, &[("both", N + N / 2, 0.5)]);
}

#[test]
fn begun_in_one_function_and_ended_in_another() {
    let source = kernel(
        "uint open(uint x) { x = stir(x, 1000); SP_BEGIN(across); return stir(x, 500); }
        uint close(uint x) { x = stir(x, 500); SP_END(across); return stir(x, 1000); }",
        "x = open(x); x = stir(x, 1000); x = close(x);",
    );
    on_each_driver(|bench| {
        for form in [Form::Instructions, Form::Calls] {
            let zones = bench.zones(&bench.marked(form, &source, &[]));
            assert_counts(&zones, &[("across", N)]);
            match bench.has_clock {
                true => bench.assert_share(&zones[0], 0.5),
                // Its extent is known only as it runs.
                false => assert!(zones[0]["share"].is_null() && zones[0]["estimated_share"].is_null(), "{zones}"),
            }
        }
    });
}

#[test]
fn crossed_zones_both_have_the_stretch_that_they_share() {
    let body = "SP_BEGIN(first); x = stir(x, 1000);
        SP_BEGIN(second); x = stir(x, 3000); SP_END(first);
        x = stir(x, 1000); SP_END(second);
        x = stir(x, 3000);";
    check_planted(&FORMS, &kernel("", body), &[("first", N, 0.5), ("second", N, 0.5)]);
}

#[test]
fn early_returns() {
    let source = kernel(
        "uint with_end(uint x, uint id) {
            SP_BEGIN(with_end);
            if (id % 2 == 0) { SP_END(with_end); return x + 1; }
            x = stir(x, 1000);
            SP_END(with_end);
            return x;
        }
        uint without_end(uint x, uint id) {
            SP_BEGIN(without_end);
            if (id % 4 != 0) return stir(x, 1000);
            SP_END(without_end);
            return x;
        }
        uint from_loop(uint x, uint id) {
            SP_BEGIN(from_loop);
            for (uint k = 0; k < 20; k++) {
                x = stir(x, 100);
                if (k == 8 + id % 2) return x;
            }
            SP_END(from_loop);
            return x;
        }",
        "x = from_loop(without_end(with_end(x, id), id), id);
        x = stir(x, 1000);
        SP_BEGIN(from_main);
        words[id] = x = stir(x, 1000);
        if (id < 1000) return;
        SP_END(from_main);",
    );
    let planted = ["with_end", "without_end", "from_loop", "from_main"].map(|name| (name, N, 0.2));
    check_planted(&FORMS, &source, &planted);
}

#[test]
fn break_and_continue_end_a_zone() {
    let source = kernel(
        "",
        "for (uint k = 0; k < 8; k++) {
            SP_BEGIN(body);
            x = stir(x, 200);
            if (k % 2 == 0) continue;
            if (k == (id % 2 == 0 ? 3 : 5)) break;
            SP_END(body);
            x = stir(x, 700);
        }
        x = stir(x, 1400);",
    );
    // Even lanes enter 4 times and odd ones 6, so a subgroup spends 6 * 200 of its 4,000 rounds there.
    check_planted(&FORMS, &source, &[("body", 5 * N, 0.3)]);
}

#[test]
fn divergent_branches_are_charged_by_subgroup() {
    let source = kernel(
        "",
        "if (id % 4 == 3) { SP_BEGIN(rare); x = stir(x, 3000); SP_END(rare); }
        else { SP_BEGIN(usual); x = stir(x, 1000); SP_END(usual); }
        if (id > 5000) { SP_BEGIN(never); x = stir(x, 1000); SP_END(never); }",
    );
    check_planted(&FORMS, &source, &[("rare", N / 4, 0.75), ("usual", N * 3 / 4, 0.25), ("never", 0, 0.0)]);
}

#[test]
fn barriers_inside_and_between_zones() {
    let source = kernel(
        "shared uint tile[64];",
        "SP_BEGIN(fill); tile[id % 64] = stir(x, 500); SP_END(fill);
        barrier();
        for (uint stride = 32; stride > 0; stride /= 2) {
            SP_BEGIN(reduce);
            if (id % 64 < stride) { SP_BEGIN(add); tile[id % 64] += tile[id % 64 + stride]; SP_END(add); }
            barrier();
            SP_END(reduce);
        }
        x = tile[0];",
    );
    on_each_driver(|bench| {
        for form in FORMS {
            let zones = bench.zones(&bench.marked(form, &source, &[]));
            assert_counts(&zones, &[("fill", N), ("reduce", 6 * N), ("add", N / 64 * 63)]);
        }
    });
}

#[test]
fn only_the_dispatched_entry_point_counts() {
    let other = kernel("", "SP_BEGIN(foreign); x += 1; SP_END(foreign); SP_BEGIN(unmatched);");
    let own = kernel("", "x = stir(x, 1000); SP_BEGIN(own); x = stir(x, 3000); SP_END(own);");
    on_each_driver(|bench| {
        for form in FORMS {
            bench.write("other.spv", bench.marked(form, &other, &["--source-entrypoint", "main", "-e", "other"]));
            bench.write("own.spv", bench.marked(form, &own, &[]));
            let linking = ["--target-env", "vulkan1.0", "other.spv", "own.spv", "-o", COMPILED];
            let zones = bench.zones(&bench.compile("spirv-link", &linking));
            assert_counts(&zones, &[("own", N)]);
            bench.assert_share(named(&zones, "own"), 0.75);
        }
    });
}

#[test]
fn a_module_that_reads_the_clock_itself() {
    let body = "uvec2 start = clock2x32ARB();
        x = stir(x, 1000);
        SP_BEGIN(timed); x = stir(x, 3000); if (start.y == ~0u && clock2x32ARB().y == 7) x = 0; SP_END(timed);";
    let source = format!("#extension GL_ARB_shader_clock : require\n{}", kernel("", body));
    in_case(Case::new(with_subgroup_clock(setup())).must_run_on(LAVAPIPE), |bench| {
        for form in FORMS {
            let zones = bench.zones(&bench.marked(form, &source, &[]));
            assert_counts(&zones, &[("timed", N)]);
            bench.assert_share(named(&zones, "timed"), 0.75);
        }
    });
}

#[test]
fn an_integer_names_a_zone_by_its_number() {
    let declare = |number, name| {
        format!(
            "spirv_instruction(extensions = [\"SPV_KHR_non_semantic_info\"], set = \"NonSemantic.ShaderProf.1\", \
             id = {number}) void {name}(uint zone);"
        )
    };
    let source = kernel(
        &(declare(1, "begin") + &declare(2, "end")),
        "begin(7); x = stir(x, 1000); end(7); begin(0); x = stir(x, 3000); end(0);",
    );
    check_planted(&[Form::Instructions], &source, &[("zone 7", N, 0.25), ("zone 0", N, 0.75)]);
}

#[test]
fn a_zone_too_short_for_the_clock_draws_a_warning() {
    let source =
        kernel("", "SP_BEGIN(blink); x += 1; SP_END(blink); SP_BEGIN(stare); x = stir(x, 4000); SP_END(stare);");
    in_case(counting_case(), |bench| {
        bench.capture(&bench.glsl(&source));
        let replay = bench.replayed(&[]);
        assert_eq!(["blink", "stare"].map(|name| &named(&replay["zones"], name)["too_short"]), [true, false]);
        let text = bench.replay(&[]).succeeded();
        for wanted in ["blink", "stare", "too short", "times the time", "between repeats"] {
            assert!(text.stdout.to_lowercase().contains(wanted), "no {wanted:?}: {text}");
        }
    });
}

#[test]
fn an_unmatched_marker_is_named() {
    let matched = "SP_BEGIN(fine); x += 1; SP_END(fine);";
    let mistakes = [
        (&FORMS[..], "SP_BEGIN(lonely); x *= 3;"),
        (&FORMS[..2], "x *= 3; SP_END(lonely);"),
        (&FORMS[..2], "SP_END(lonely); x *= 3; SP_BEGIN(lonely);"),
        (&FORMS[..2], "SP_BEGIN(lonely); x *= 3; SP_BEGIN(lonely); x *= x; SP_END(lonely);"),
        (&FORMS[..2], "for (uint k = 0; k < 3; k++) { SP_BEGIN(lonely); x *= 3; } SP_END(lonely);"),
    ];
    on_one_driver(|bench| {
        for (forms, mistake) in mistakes {
            for &form in forms {
                bench.capture(&bench.marked(form, &kernel("", &format!("{matched} {mistake}")), &[]));
                let outcome = bench.replay(&["--json"]).exited_with(1);
                assert!(outcome.stderr.contains("lonely") && outcome.stdout.is_empty(), "{mistake}: {outcome}");
            }
        }
    });
}
