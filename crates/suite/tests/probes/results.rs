//! Where the results go besides `record`'s own output.

use shaderprof_suite::prelude::*;

use crate::support::checks::PICTURE;
use crate::support::glsl::{IN_OTHER, MARKED, UNMARKED};
use crate::support::grid::{dispatch_once, grids, kernel, one_grid};
use crate::support::map::Map;
use crate::support::painting::{hot_fragment, paint_once};
use crate::support::{HOT, OTHER, Probing, has_clock, plain_case};

#[test]
fn report_draws_any_map_that_the_trace_has() {
    plain_case().on_one_driver().probe(
        |gpu| {
            dispatch_once(gpu, &kernel(MARKED, "grid", IN_OTHER));
            paint_once(gpu, hot_fragment());
        },
        |program| {
            let draw = |name| program.shaderprof(&["report", Recording::FILE, "--heatmap", PICTURE, "--shader", name]);
            program.record(&[]);
            draw("grid").exited_with(1);
            if has_clock(program) {
                program.record(&["--heatmap", "first.png"]);
                for (name, place) in [("grid", OTHER), ("painter", HOT)] {
                    draw(name).succeeded();
                    Map::read(program).assert_hot(place);
                }
            }
        },
    );
}

#[test]
fn slices_with_probes_say_so() {
    plain_case().on_one_driver().probe(
        |gpu| {
            one_grid(gpu);
            dispatch_once(gpu, &kernel(UNMARKED, "plain", "false"));
            paint_once(gpu, hot_fragment());
        },
        |program| {
            let query = "select name from slice where category in ('gpu', 'pass', 'draw') order by name";
            let Some([rows]) = program.record(&["--zones", "--draws"]).query([query]) else { return };
            let names: Vec<&str> = rows.iter().map(|row| row["name"].as_str().unwrap()).collect();
            let expected =
                ["grid (with probes)", "painter + corners (with probes)", "pass 64x48 (with probes)", "plain"];
            assert_eq!(names, expected);
        },
    );
}

#[test]
fn a_capture_in_the_same_run_has_the_programs_own_shader() {
    plain_case().on_one_driver().probe(one_grid, |program| {
        let mut command = program.tool(shaderprof_suite::shaderprof_binary());
        command.args(["record", "-o", Recording::FILE, "--zones", "--", "env", "SHADERPROF_CAPTURE=both.spcap"]);
        command.args(program.command_line());
        let outcome = program.run(command).succeeded();
        program.assert_same_output(&outcome);
        let report = Recording::read(program, outcome).report;
        grids(1).assert_zones(program, &report);

        let replayed = program.shaderprof(&["replay", "both.spcap", "-n", "1", "-c", "--json"]).succeeded().json();
        assert_eq!(replayed["verified"], true, "{replayed}");
        assert_eq!(replayed["shader"]["hash"], report.shader("grid").hash, "{replayed}");
    });
}
