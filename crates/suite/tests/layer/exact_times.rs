//! With a clock that counts, every execution has exactly the time of its own work.

use shaderprof_suite::Report;
use shaderprof_suite::counting_clock::{MULTIPLY_TICKS, NS_PER_TICK, START_TICKS};
use shaderprof_suite::prelude::*;

use crate::support::canvas::{Canvas, Rounds};
use crate::support::planted::{GROUP_SIZE, HEAVY_STEPS, Planted};
use crate::support::{record_secondary, round_of};

fn counting_case() -> Case {
    Case::new(Setup::vulkan(1, 1)).with_counting_clock()
}

/// Submits a primary buffer twice. It holds a round, and two executions of a secondary that holds another.
fn six_rounds(gpu: &Gpu) {
    let planted = Planted::new(gpu);
    let secondary = record_secondary(gpu, |cmd| planted.round(cmd));
    let primary = gpu.record(|cmd| {
        planted.round(cmd);
        validated!(gpu.cmd_execute_commands(cmd, &[secondary; 2]));
    });
    gpu.execute(&[primary]);
    gpu.execute(&[primary]);
    output(&gpu.subgroup_size().to_le_bytes());
    planted.output();
}

fn assert_six_exact_rounds(program: &Program, flags: &[&str]) {
    let subgroups = GROUP_SIZE / u32::from_le_bytes(*program.output.first_chunk().unwrap());
    let time_of = |steps| u64::from(subgroups * (START_TICKS + steps * MULTIPLY_TICKS) * NS_PER_TICK);
    let report = program.record(flags).report;
    let times: Vec<u64> = report.dispatch_list.iter().map(|row| row.gpu_ns).collect();
    assert_eq!(times, round_of(time_of(HEAVY_STEPS), time_of(1)).repeat(6));
    assert_eq!(report.gpu_ns, times.iter().sum::<u64>());
}

#[test]
fn dispatches() {
    counting_case().run(six_rounds, |program| {
        assert_six_exact_rounds(program, &[]);
        assert_six_exact_rounds(program, &["--isolate"]);
    });
}

#[test]
fn a_dispatch_during_which_the_timestamps_wrap() {
    counting_case().quirk(Quirk::WrappingTimestamps).run(six_rounds, |program| assert_six_exact_rounds(program, &[]));
}

#[test]
fn draws_add_up_to_their_pass() {
    counting_case().run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let painters = canvas.painters();
            canvas.run_pass(|cmd| canvas.round(cmd, painters));
            canvas.output();
        },
        |program| {
            let pass_ns = |report: &Report| report.passes[0].gpu_ns;
            let (by_pass, by_draw) = (program.record(&[]).report, program.record(&["--draws"]).report);
            let [heavy, light] = ["heavy_paint", "light_paint"].map(|name| by_draw.shader(name));
            assert!(!heavy.estimated && heavy.gpu_ns > light.gpu_ns.map(|ns| 1000 * ns), "{heavy:?} {light:?}");
            assert_eq!(light.gpu_ns, light.median_ns.map(|ns| 4 * ns), "the four light draws differ");
            assert_eq!([pass_ns(&by_pass), pass_ns(&by_draw)], [heavy.gpu_ns.unwrap() + light.gpu_ns.unwrap(); 2]);
        },
    );
}
