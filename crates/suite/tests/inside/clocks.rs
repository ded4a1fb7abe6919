//! Narrow, coarse, slow and missing clocks: `doctor` shows them, and shares still read right.

use shaderprof_suite::counting_clock::{MULTIPLY_TICKS, NS_PER_TICK, READ_TICKS};

use crate::support::*;

fn with_quirks(quirks: &[Quirk], check: impl Fn(&Bench)) {
    let case = Case::new(setup()).with_counting_clock().on_one_driver();
    in_case(quirks.iter().fold(case, |case, &quirk| case.quirk(quirk)), check);
}

fn clocks(bench: &Bench) -> Value {
    bench.program.shaderprof(&["doctor", "--json"]).succeeded().json()["devices"][0]["clocks"].take()
}

/// Checks each clock's scope and width, how many times more slowly than the counting clock it ticks, and its step.
#[track_caller]
fn check_doctor(bench: &Bench, expected: &[(&str, u64, f64, u64)]) {
    let clocks = clocks(bench);
    assert_eq!(rows(&clocks).len(), expected.len(), "{clocks}");
    for &(scope, bits, slowness, step_ticks) in expected {
        let clock = row_with(&clocks, "scope", scope);
        assert!(clock["bits"] == bits && clock["step_ticks"] == step_ticks, "{clock}");
        // A calibrating run lasts 1.5 million ticks. It is timed to within a step, and its first round is left out.
        let error = (step_ticks as f64 * slowness + 200.0) / 1.5e6;
        for (field, planted) in
            [("ns_per_tick", f64::from(NS_PER_TICK) * slowness), ("read_ticks", f64::from(READ_TICKS) / slowness)]
        {
            assert_near(clock, field, planted, planted * error);
        }
    }
}

/// Plants 25:75 with `work(n)`, a statement of `n` quarters, and reads it as zones and as regions.
#[track_caller]
fn check_split(bench: &Bench, invocations: u64, work: impl Fn(u32) -> String) -> Value {
    let (light, heavy) = (work(1), work(3));
    let body = format!(
        "if (id >= {invocations}) return;
        SP_BEGIN(light); {light} SP_END(light);
        SP_BEGIN(heavy); {heavy} SP_END(heavy);"
    );
    let mut replay = bench.lines(&bench.glsl(&kernel("", &body)));
    assert_counts(&replay["zones"], &[("light", invocations), ("heavy", invocations)]);
    let loops: Vec<_> = descendants(&replay["regions"]).into_iter().filter(|region| region["kind"] == "loop").collect();
    assert_eq!(loops.len(), 2, "{replay}");
    for (region, (name, share)) in loops.into_iter().zip([("light", 0.25), ("heavy", 0.75)]) {
        bench.assert_share(named(&replay["zones"], name), share);
        bench.assert_share(region, share);
    }
    replay["zones"].take()
}

#[track_caller]
fn check_short_split(bench: &Bench) -> Value {
    check_split(bench, N, |quarters| format!("x = stir(x, {quarters} * 4000);"))
}

/// One workgroup whose subgroups outlast several wraps of 20 bits, within old lavapipe's limit on iterations.
#[track_caller]
fn check_long_split(bench: &Bench) {
    let round = "x = x * x + i;".repeat(48);
    let zones =
        check_split(bench, 64, |quarters| format!("for (uint i = 0; i < {quarters} * 2500; i++) {{ {round} }}"));
    let planted = f64::from(3 * 2500 * 48 * MULTIPLY_TICKS);
    assert!(planted > f64::from(2 << 20));
    // The readings that keep up with the wraps are not taken out.
    assert_near(named(&zones, "heavy"), "mean_ticks", planted, planted / 100.0);
}

/// What these clocks measure depends on the machine, so the accuracy benchmark judges that.
#[test]
fn the_drivers_own_clocks_are_listed_and_give_shares() {
    with_real_clock(Case::new(setup()), |bench| {
        let clocks = clocks(bench);
        assert_eq!(rows(&clocks).iter().any(|clock| clock["scope"] == "subgroup"), bench.has_clock, "{clocks}");
        assert!(rows(&clocks).iter().all(|clock| number(&clock["read_ticks"]) > 0.0), "{clocks}");
        check_short_split(bench);
    });
}

#[test]
fn a_clock_that_counts_gives_every_tick_to_its_zone_and_its_loop() {
    in_case(counting_case(), |bench| {
        let source = kernel("", "x = stir(x, 100); SP_BEGIN(zone); x = stir(x, 300); SP_END(zone);");
        let replay = bench.lines(&bench.glsl(&source));
        let [before, inside] = [100, 300].map(|rounds| f64::from(rounds * MULTIPLY_TICKS));
        // A subgroup has started by the time that its probes first read the clock.
        let whole = before + inside;
        let zone = named(&replay["zones"], "zone");
        assert_eq!(number(&zone["mean_ticks"]), inside, "{zone}");
        assert_near(zone, "share", inside / whole, 1e-9);
        let loops = descendants(&replay["regions"]).into_iter().filter(|region| region["kind"] == "loop");
        // The code around the loops takes no ticks, but no part is ever given less than a twentieth of a reading.
        let whole = whole + f64::from(READ_TICKS) / 20.0;
        let [first, second] = loops.collect::<Vec<_>>()[..] else { panic!("not two loops: {replay}") };
        assert_near(first, "share", before / whole, 1e-12);
        assert_near(second, "share", inside / whole, 1e-12);
        check_doctor(bench, &[("subgroup", 32, 1.0, 1), ("device", 32, 1.0, 1)]);
    });
}

#[test]
fn a_narrow_subgroup_clock() {
    with_quirks(&[Quirk::NarrowSubgroupClock], |bench| {
        check_short_split(bench);
        check_long_split(bench);
        check_doctor(bench, &[("subgroup", 20, 1.0, 1), ("device", 32, 1.0, 1)]);
    });
}

#[test]
fn a_narrow_device_clock() {
    with_quirks(&[Quirk::NarrowDeviceClock], |bench| {
        check_long_split(bench);
        check_doctor(bench, &[("subgroup", 32, 1.0, 1), ("device", 20, 1.0, 1)]);
    });
}

#[test]
fn a_narrow_clock_and_no_other() {
    with_quirks(&[Quirk::NarrowSubgroupClock, Quirk::NoDeviceClock], |bench| {
        check_short_split(bench);
        check_long_split(bench);
        check_doctor(bench, &[("subgroup", 20, 1.0, 1)]);
    });
}

#[test]
fn a_coarse_clock() {
    with_quirks(&[Quirk::CoarseClock], |bench| {
        check_short_split(bench);
        let source = kernel("", "SP_BEGIN(brief); x = stir(x, 200); SP_END(brief); x = stir(x, 4000);");
        assert_eq!(named(&bench.zones(&bench.glsl(&source)), "brief")["too_short"], true);
        check_doctor(bench, &[("subgroup", 32, 1.0, 4096), ("device", 32, 1.0, 4096)]);
    });
}

#[test]
fn a_slow_clock() {
    with_quirks(&[Quirk::SlowClock], |bench| {
        let zones = check_short_split(bench);
        let heavy = named(&zones, "heavy");
        let ticks = f64::from(3 * 4000 * MULTIPLY_TICKS);
        assert_near(heavy, "mean_ticks", ticks / 8.0, 1.0);
        assert_near(heavy, "mean_ns", ticks * f64::from(NS_PER_TICK), 100.0);
        check_doctor(bench, &[("subgroup", 29, 8.0, 1), ("device", 29, 8.0, 1)]);
    });
}

#[test]
fn no_device_clock() {
    with_quirks(&[Quirk::NoDeviceClock], |bench| {
        check_short_split(bench);
        check_doctor(bench, &[("subgroup", 32, 1.0, 1)]);
    });
}

#[test]
fn no_shader_clock() {
    with_quirks(&[Quirk::NoShaderClock], |bench| {
        assert!(!bench.has_clock);
        check_short_split(bench);
        let text = bench.replay(&["--lines"]).succeeded();
        assert!(text.stdout.to_lowercase().contains("estimate"), "{text}");
        check_doctor(bench, &[]);
    });
}
