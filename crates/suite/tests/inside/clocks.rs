//! Narrow, coarse, slow and missing clocks: `doctor` shows them, and shares still read right.

use crate::support::*;

fn with_quirks(quirks: &[Quirk], check: impl Fn(&Bench)) {
    // The clock is asked for only to choose a driver that has one.
    let setup = if quirks.contains(&Quirk::NoShaderClock) { setup() } else { with_subgroup_clock(setup()) };
    in_case(quirks.iter().fold(Case::new(setup).on_one_driver(), |case, &quirk| case.quirk(quirk)), check);
}

fn clocks(bench: &Bench) -> Value {
    bench.program.shaderprof(&["doctor", "--json"]).succeeded().json()["devices"][0]["clocks"].take()
}

/// Checks each clock's scope, width, tick and step. Steps below 1,024 ticks all count as fine.
#[track_caller]
fn check_doctor(bench: &Bench, expected: &[(&str, u64, f64, Option<u64>)]) {
    let clocks = clocks(bench);
    assert_eq!(rows(&clocks).len(), expected.len(), "{clocks}");
    for &(scope, bits, ns_per_tick, step) in expected {
        let clock = row_with(&clocks, "scope", scope);
        assert_eq!(clock["bits"], bits, "{clock}");
        assert!((0.75..1.33).contains(&(number(&clock["ns_per_tick"]) / ns_per_tick)), "{clock}");
        assert_eq!(Some(number(&clock["step_ticks"]) as u64).filter(|&ticks| ticks >= 1024), step, "{clock}");
        assert!((0.1..2000.0).contains(&(number(&clock["read_ticks"]) * ns_per_tick)), "{clock}");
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
        check_split(bench, 64, |quarters| format!("for (uint i = 0; i < {quarters} * 10000; i++) {{ {round} }}"));
    assert!(number(&named(&zones, "heavy")["mean_ticks"]) > f64::from(1 << 20), "{zones}");
}

#[test]
fn the_drivers_own_clocks() {
    on_each_driver(|bench| {
        let both = [("subgroup", 32, 1.0, None), ("device", 32, 1.0, None)];
        check_doctor(bench, if bench.has_clock { &both } else { &[] });
    });
}

#[test]
fn a_narrow_subgroup_clock() {
    with_quirks(&[Quirk::NarrowSubgroupClock], |bench| {
        check_short_split(bench);
        check_long_split(bench);
        check_doctor(bench, &[("subgroup", 20, 1.0, None), ("device", 32, 1.0, None)]);
    });
}

#[test]
fn a_narrow_device_clock() {
    with_quirks(&[Quirk::NarrowDeviceClock], |bench| {
        check_long_split(bench);
        check_doctor(bench, &[("subgroup", 32, 1.0, None), ("device", 20, 1.0, None)]);
    });
}

#[test]
fn a_narrow_clock_and_no_other() {
    with_quirks(&[Quirk::NarrowSubgroupClock, Quirk::NoDeviceClock], |bench| {
        check_short_split(bench);
        check_long_split(bench);
        check_doctor(bench, &[("subgroup", 20, 1.0, None)]);
    });
}

#[test]
fn a_coarse_clock() {
    with_quirks(&[Quirk::CoarseClock], |bench| {
        check_short_split(bench);
        let source = kernel("", "SP_BEGIN(brief); x = stir(x, 200); SP_END(brief); x = stir(x, 4000);");
        assert_eq!(named(&bench.zones(&bench.glsl(&source)), "brief")["too_short"], true);
        check_doctor(bench, &[("subgroup", 32, 1.0, Some(4096)), ("device", 32, 1.0, Some(4096))]);
    });
}

#[test]
fn a_slow_clock() {
    with_quirks(&[Quirk::SlowClock], |bench| {
        let zones = check_short_split(bench);
        let heavy = named(&zones, "heavy");
        assert!((6.0..11.0).contains(&(number(&heavy["mean_ns"]) / number(&heavy["mean_ticks"]))), "{heavy}");
        check_doctor(bench, &[("subgroup", 29, 8.0, None), ("device", 29, 8.0, None)]);
    });
}

#[test]
fn no_device_clock() {
    with_quirks(&[Quirk::NoDeviceClock], |bench| {
        check_short_split(bench);
        check_doctor(bench, &[("subgroup", 32, 1.0, None)]);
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
