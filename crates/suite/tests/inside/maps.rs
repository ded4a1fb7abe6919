//! Heatmaps of work that is too short for the clock.

use crate::support::*;

/// The map of a replay, the map of the running program, and the clock of each.
fn maps(bench: &Bench, source: &str) -> [(Value, Value); 2] {
    let module = bench.glsl(source);
    bench.capture(&module);
    let mut replay = bench.replayed(&["--lines", "--heatmap", "replay.png"]);
    let flags = ["record", "-o", "t.pftrace", "--zones", "--heatmap", "record.png", "--shader", "compute"];
    bench.program.run(bench.running(&module).command_under(&flags)).succeeded();
    let mut shader =
        bench.program.shaderprof(&["report", "t.pftrace", "--json"]).succeeded().json()["shaders"][0].take();
    [(replay["heatmap"].take(), replay["clock"].take()), (shader["heatmap"].take(), shader["clock"].take())]
}

#[test]
fn work_that_is_shorter_than_a_step_of_the_clock_has_no_median() {
    in_case(counting_case().quirk(Quirk::CoarseClock), |bench| {
        for (map, _) in maps(bench, &kernel("", "x *= 3;")) {
            assert!(map["too_short"] == true && map["median_ticks"].is_null(), "{map}");
        }
        let text = bench.replay(&["--heatmap", "replay.png"]).succeeded();
        assert!(text.stdout.contains("too short to map"), "{text}");
    });
}

/// A software driver's clock stops at each barrier, and each stop is one more reading to take out.
#[test]
fn the_least_that_a_cell_can_show_grows_with_its_subgroups_and_barriers() {
    in_case(counting_case(), |bench| {
        for barriers in [0, 9] {
            for (map, clock) in maps(bench, &kernel("", &"x = x * x + 1; barrier();".repeat(barriers))) {
                let readings = 64.0 / bench.lanes * (1 + barriers) as f64;
                let expected = 2.0 * readings * number(&clock["read_ticks"]);
                assert!((number(&map["shortest_ticks"]) / expected - 1.0).abs() < 1e-6, "{expected}: {map}");
            }
        }
    });
}

#[test]
fn every_command_that_draws_a_map_takes_the_top_of_its_scale() {
    on_one_driver(|bench| {
        let module = bench.glsl(&kernel("", "for (uint i = 0; i < 1000; i++) x = x * x + i;"));
        bench.capture(&module);
        let files = |top: &str| {
            let record = ["record", "-o", "t.pftrace", "--heatmap", "record.png", "--heatmap-top", top];
            bench.program.run(bench.running(&module).command_under(&record)).succeeded();
            bench
                .program
                .shaderprof(&["report", "t.pftrace", "--heatmap", "report.png", "--heatmap-top", top])
                .succeeded();
            bench.replay(&["--heatmap", "replay.png", "--heatmap-top", top]).succeeded();
            ["record.png", "report.png", "replay.png"].map(|name| std::fs::read(bench.program.path(name)).unwrap())
        };
        let (low, high) = (files("0.5x"), files("100x"));
        assert!(low[0] == low[1] && high[0] == high[1], "`report` draws what `record` drew");
        assert!(low[0] != high[0] && low[2] != high[2]);
        for flags in [&["--heatmap", "replay.png", "--heatmap-top", "4"][..], &["--heatmap-top", "max"]] {
            assert_eq!(bench.replay(flags).status.code(), Some(2));
        }
    });
}
