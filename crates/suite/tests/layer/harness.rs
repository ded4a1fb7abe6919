//! The checks that every other test leans on can fail.

use std::env;

use serde_json::json;
use shaderprof_suite::Running;
use shaderprof_suite::prelude::*;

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
        Case::new(setup).quirk(quirk).on_one_driver().run(
            |gpu| {
                let (copied, (calibrated, deviation)) = (copied_timestamp(gpu), calibrated_timestamp(gpu));
                let period = f64::from(gpu.properties().limits.timestamp_period);
                let seconds_apart = (calibrated as f64 - copied as f64) * period / 1e9;
                // An altered clock starts a second before it reaches 36 bits.
                let seconds_left = ((1_u64 << 36) as f64 - copied as f64) * period / 1e9;
                let is_altered = (seconds_left - 1.0).abs() < 1e-6;
                output(json!([seconds_apart.round(), is_altered, deviation >= 50_000_000]).to_string().as_bytes());
            },
            |program| {
                let is_altered = matches!(quirk, Quirk::WrappingTimestamps | Quirk::SlowTicks);
                let expected = (expected_seconds, is_altered, quirk == Quirk::ImpreciseCalibration);
                assert_eq!(serde_json::from_slice::<(f64, bool, bool)>(&program.output).unwrap(), expected);
            },
        );
    }
}
