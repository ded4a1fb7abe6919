//! What a replay's probes must do on a real GPU, shown with AMD's compiler and with quirks.

use shaderprof_suite::parts::DriverLog;

use crate::support::*;

/// A loop around this many branches, each of which has enough work to be timed.
fn branching(branches: u32) -> String {
    let branch = |index| {
        format!(
            "if ((id + round) % {branches} == {index}) for (uint i = 0; i < 30 + words[2049] - 2048; i++) x = x * x + i;\n"
        )
    };
    kernel(
        "",
        &format!(
            "for (uint round = 0; round < words[2051] - 2048; round++) {{\n{}}}",
            (0..branches).map(branch).collect::<String>()
        ),
    )
}

#[test]
fn forty_branches_keep_three_quarters_of_their_subgroups_under_every_timer() {
    in_case(counting_case().on_one_driver(), |bench| {
        let (module, log) = (bench.glsl(&branching(40)), DriverLog::of(bench.program));
        let logged = Bench { program: &log.program, ..*bench };
        logged.capture(&module);
        logged.replay(&["--lines", "--heatmap", "map.png"]).succeeded();
        let of_replay = log.modules().iter().filter(|module| module.reads_clock && module.has_bindings).count();
        let sampling = ["record", "--zones", "--sample", "--shader", "compute", "--heatmap", "map.png"];
        // Its one dispatch goes to counting, so there is no map, but every twin is made.
        logged.program.run(logged.running(&module).command_under(&sampling));
        let timed: Vec<_> =
            log.modules().into_iter().filter(|module| module.reads_clock && module.has_bindings).collect();
        assert!(
            of_replay >= 10 && timed.len() > of_replay,
            "{of_replay} of {} timed modules are the replay's",
            timed.len()
        );
        for chip in ["navi21", "gfx1100"] {
            let plain = number(&bench.compiled(&module, chip)["subgroups_per_simd"]);
            for variant in timed.iter().map(|variant| bench.compiled(&variant.bytes, chip)) {
                assert!(number(&variant["subgroups_per_simd"]) >= 0.75 * plain && variant["spills"] == 0, "{variant}");
            }
        }
    });
}

#[test]
fn no_counting_run_spills() {
    in_case(Case::new(setup()).quirk(Quirk::NoShaderClock).on_one_driver(), |bench| {
        let log = DriverLog::of(bench.program);
        let branch = |index| format!("if (x % 151 == {index}) words[1024 + id] += {index};\n");
        let body = format!(
            "for (uint round = 0; round < words[2051] - 2048; round++) {{ x += 7; {} }}",
            (0..150).map(branch).collect::<String>()
        );
        Bench { program: &log.program, ..*bench }.lines(&bench.glsl(&kernel("", &body)));
        for module in log.modules() {
            assert_eq!(bench.compiled(&module.bytes, "navi21")["spills"], 0);
        }
    });
}

#[test]
fn a_counting_run_stays_clear_of_the_watchdog_and_sees_the_whole_grid() {
    in_case(counting_case().quirk(Quirk::Watchdog), |bench| {
        // This clock runs subgroups in turn, so a workgroup of smaller ones gets fewer rounds.
        let rounds = 150 * bench.lanes as u64;
        let body = format!("for (uint i = 0; i < {rounds} * gl_NumWorkGroups.x; i++) x = x * x + i;");
        let replay = bench.lines(&bench.glsl(&kernel("", &body)));
        let looping = descendants(&replay["regions"]).into_iter().find(|region| region["kind"] == "loop").unwrap();
        assert_eq!([&looping["count"], &looping["iterations"]], [N, N * rounds * 16]);
    });
}

#[test]
fn sets_of_timers_shrink_to_keep_the_occupancy_or_else_a_note_says_so() {
    let loops: String = (1..=6).map(|part| format!("for (uint i = 0; i < {part}00; i++) x = x * x + i;\n")).collect();
    for (case, is_crowded) in [(counting_case(), false), (counting_case().quirk(Quirk::CrowdedRegisters), true)] {
        in_case(case.quirk(Quirk::GpuCompiler), |bench| {
            let replay = bench.lines(&bench.glsl(&kernel("", &loops)));
            assert_eq!(replay["notes"].to_string().contains("subgroups per SIMD"), is_crowded, "{replay}");
            for (region, part) in rows(&replay["regions"]["children"]).iter().zip(1..) {
                assert_eq!(region["estimated"], false, "{region}");
                bench.assert_share(region, f64::from(part) / 21.0);
            }
        });
    }
}

#[test]
fn a_replay_warms_up_until_the_clocks_have_risen() {
    in_case(counting_case().quirk(Quirk::RisingClocks), |bench| {
        bench.capture(&bench.glsl(&kernel("", "x = stir(id, 10);")));
        let time = |flags: &[&str]| {
            let replay = bench.program.shaderprof(&[&["replay", CAPTURE, "--json"], flags].concat()).succeeded().json();
            number(&replay["gpu_ns"]["max"])
        };
        let (cold, warm) = (time(&["-m", "3"]), time(&[]));
        assert!(warm == time(&["-m", "1000"]) && cold > 5.0 * warm, "{cold} and {warm}");
    });
}

#[test]
fn a_span_that_lanes_leave_apart_is_not_charged_for_its_atomics() {
    // The lanes could return, so the zone goes through memory, but none does.
    let body = "for (uint round = 0; round < 50; round++) {
            SP_BEGIN(leaky); x = stir(x, 10); if (id == 99999) return; SP_END(leaky);
            SP_BEGIN(tight); x = stir(x, 30); SP_END(tight);
        }";
    in_case(counting_case().quirk(Quirk::SlowAtomics), |bench| {
        let zones = bench.zones(&bench.glsl(&kernel("", body)));
        bench.assert_share(named(&zones, "leaky"), 0.25);
        bench.assert_share(named(&zones, "tight"), 0.75);
    });
}

#[test]
fn a_clock_that_steps_back_does_not_read_as_a_long_time() {
    let body =
        "for (uint round = 0; round < 200; round++) { SP_BEGIN(short_part); x = stir(x, 10); SP_END(short_part); }
        SP_BEGIN(long_part); x = stir(x, 6000); SP_END(long_part);";
    in_case(counting_case().quirk(Quirk::ClockStepsBack), |bench| {
        bench.capture(&bench.glsl(&kernel("", body)));
        let replay = bench.replayed(&[]);
        let work = N as f64 / bench.lanes * 8000.0 * f64::from(shaderprof_suite::counting_clock::MULTIPLY_TICKS);
        assert!((number(&replay["shader_ticks"]) / work - 1.0).abs() < 0.05, "{replay}");
        assert_near(named(&replay["zones"], "long_part"), "share", 0.75, 0.05);
    });
}
