//! The checks that every other test leans on can fail.

use std::env;

use serde_json::json;
use shaderprof_suite::prelude::*;
use shaderprof_suite::{Running, SOFTWARE};

use crate::support::write_timestamp;

#[test]
fn validation_reports_misuse_and_missing_barriers() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let buffer = gpu.buffer(64, vk::BufferUsageFlags::TRANSFER_DST);
            let fill = |cmd, size| validated!(gpu.cmd_fill_buffer(cmd, buffer.handle, 0, size, 7));
            gpu.run(|cmd| {
                fill(cmd, 64);
                match env::var("MISTAKE").as_deref() {
                    Ok("SYNC-HAZARD") => fill(cmd, 64),
                    Ok(_) => _ = gpu.unbound_buffer(64, vk::BufferUsageFlags::empty()),
                    Err(_) => {}
                }
            });
            output(&buffer.bytes());
        },
        |program| {
            for mistake in ["SYNC-HAZARD", "VUID-VkBufferCreateInfo"] {
                let command = program.with_variable("MISTAKE", mistake).command();
                let outcome = Running::start(command).finish_unvalidated();
                assert!(outcome.has_validation_message(), "{outcome}");
                assert!(outcome.stdout.contains(mistake), "{outcome}");
            }
        },
    );
}

/// A timestamp as the profiler reads it: copied to memory by a command.
fn copied_timestamp(gpu: &Gpu) -> u64 {
    let results = gpu.buffer(8, vk::BufferUsageFlags::TRANSFER_DST);
    let flags = vk::QueryResultFlags::_64 | vk::QueryResultFlags::WAIT;
    gpu.run(|cmd| {
        let pool = write_timestamp(gpu, cmd);
        validated!(gpu.cmd_copy_query_pool_results(cmd, pool, 0, 1, results.handle, 0, 8, flags));
    });
    u64::from_ne_bytes(results.bytes().try_into().unwrap())
}

/// The device's time by calibration, and the deviation that goes with it.
fn calibrated_timestamp(gpu: &Gpu) -> (u64, u64) {
    let device = vk::CalibratedTimestampInfoKHR::builder().time_domain(vk::TimeDomainKHR::DEVICE).build();
    let (mut value, mut deviation) = (0, 0);
    let calibrate = gpu.commands().get_calibrated_timestamps_ext;
    let result = validated!(calibrate(gpu.device.handle(), 1, &device, &mut value, &mut deviation));
    assert_eq!(result, vk::Result::SUCCESS);
    (value, deviation)
}

#[test]
fn the_quirks_layer_alters_copied_and_calibrated_timestamps() {
    let expectations = [
        (Quirk::WrappingTimestamps, 0.0),
        (Quirk::SlowTicks, 0.0),
        (Quirk::CalibrationAhead, 3.0),
        (Quirk::CalibrationBehind, -3.0),
        (Quirk::ImpreciseCalibration, 0.0),
    ];
    for (quirk, expected_seconds) in expectations {
        let setup = Setup::vulkan(1, 1).extension(vk::EXT_CALIBRATED_TIMESTAMPS_EXTENSION);
        Case::new(setup).quirk(quirk).on_one_driver().must_run_on(LAVAPIPE).run(
            |gpu| {
                let (before, (calibrated, deviation), after) =
                    (copied_timestamp(gpu), calibrated_timestamp(gpu), copied_timestamp(gpu));
                let seconds = |ticks: u64| ticks as f64 * f64::from(gpu.properties().limits.timestamp_period) / 1e9;
                // Without its planted error, the calibration lies between the two timestamps. Their 36 bits may have
                // wrapped.
                let since_before = |ticks: u64| ((ticks.wrapping_sub(before) << 28) as i64 >> 28) as f64 * seconds(1);
                let (error, allowed) = (since_before(calibrated) - expected_seconds, deviation as f64 / 1e9 + 1e-6);
                let is_between = (-allowed..=since_before(after) + allowed).contains(&error);
                // An altered clock starts a second before it reaches 36 bits.
                let is_altered = (seconds(1 << 36) - seconds(before) - 1.0).abs() < 1e-6;
                let admits_error = quirk == Quirk::ImpreciseCalibration && deviation >= 50_000_000;
                output(json!([is_between, is_altered, admits_error]).to_string().as_bytes());
            },
            |program| {
                let is_altered = matches!(quirk, Quirk::WrappingTimestamps | Quirk::SlowTicks);
                let expected = (true, is_altered, quirk == Quirk::ImpreciseCalibration);
                assert_eq!(serde_json::from_slice::<(bool, bool, bool)>(&program.output).unwrap(), expected);
            },
        );
    }
}

/// The inner test is this one, which then runs a case that no driver can.
#[test]
fn a_refusal_where_a_case_must_run_fails_under_ci_and_is_a_skip_elsewhere() {
    const INNER: &str = "INNER_TEST";
    if env::var_os(INNER).is_some() {
        let case = Case::new(Setup::vulkan(1, 0).extension_named(c"VK_SHADERPROF_absent"));
        return case.run(|_| output(b"ran"), |_| panic!("the case ran"));
    }
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run(
        |_| output(b"ran"),
        |program| {
            let run_inner_test = |ci| {
                let mut command = program.with_variable(INNER, "1").with_variable("CI", ci).command();
                command.env_remove("SHADERPROF_TEST_CASE").env("SHADERPROF_TEST_DRIVERS", &program.driver.manifest);
                program.run(command)
            };
            let kind = program.driver_kind();
            let complaint = format!("must run on {kind}, but the driver lacks VK_SHADERPROF_absent");
            for outcome in [run_inner_test("true").exited_with(101), run_inner_test("false").succeeded()] {
                assert!(outcome.stderr.contains("SKIPPED"), "{outcome}");
                assert!(!SOFTWARE.contains(&kind) || outcome.stderr.contains(&complaint), "{outcome}");
            }
        },
    );
}
