//! Devices unlike the software drivers, made by the quirks layer.
//!
//! A driver with no calibrated timestamps needs no quirk: it is one of those that every case runs on.

use shaderprof_suite::prelude::*;

use crate::support::planted::{Planted, ROUND, assert_charged, light_shader, one_round, records_rounds};
use crate::support::timeline::{assert_watched_rounds, is_watched, watched};
use crate::support::{query_result, write_timestamp};

fn watched_rounds(gpu: &Gpu) {
    let planted = Planted::new(gpu);
    for _ in 0..4 {
        watched(gpu, planted.recorded_round());
    }
    planted.output();
}

#[test]
fn doctor_and_a_report_agree_on_calibration_even_for_vulkan_1_0() {
    Case::new(Setup::vulkan(1, 0)).run(one_round, |program| {
        let findings = program.shaderprof(&["doctor", "--json"]).json();
        let abilities = findings["devices"][0]["abilities"].as_array().unwrap();
        let calibration = abilities.iter().find(|ability| ability["name"] == "calibration").unwrap();
        let notes = program.record(&[]).report.notes;
        let is_denied =
            notes.iter().any(|note| note.contains("calibration") && !note.contains("offers clock calibration"));
        assert_eq!(calibration["available"], !is_denied, "{notes:?}");
    });
}

fn check_times(program: &Program) {
    assert_watched_rounds(program);
}

fn own_timestamp(gpu: &Gpu) -> u64 {
    let mut pool = vk::QueryPool::null();
    gpu.run(|cmd| pool = write_timestamp(gpu, cmd));
    query_result(gpu, pool)
}

/// Keeps the device busy until its clock has wrapped, so that the wrap falls within a dispatch.
fn rounds_across_the_wrap(gpu: &Gpu) {
    let planted = Planted::new(gpu);
    let (round, start) = (planted.recorded_round(), own_timestamp(gpu));
    if start < 1 << 35 {
        // The machine is so busy that the wrap came before any work. A new device has its own wrap ahead of it.
        return rounds_across_the_wrap(&gpu.sibling(&Setup::vulkan(1, 0), |info| *info));
    }
    watched(gpu, round);
    planted.output();
    while is_watched() && own_timestamp(gpu) >= start {
        watched(gpu, round);
    }
    watched(gpu, round);
}

#[test]
fn timestamps_of_36_bits_that_wrap() {
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::WrappingTimestamps).run(rounds_across_the_wrap, check_times);
}

#[test]
fn a_period_that_is_not_one() {
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::SlowTicks).run(
        |gpu| {
            assert!(gpu.properties().limits.timestamp_period > 50.0);
            watched_rounds(gpu);
        },
        check_times,
    );
}

/// A case for a driver that has calibrated timestamps.
fn calibrated_case(quirk: Quirk) -> Case {
    let setup = Setup::vulkan(1, 1).extension(vk::EXT_CALIBRATED_TIMESTAMPS_EXTENSION);
    Case::new(setup).quirk(quirk).on_one_driver().must_run_on(LAVAPIPE)
}

#[test]
fn calibration_that_is_seconds_ahead() {
    calibrated_case(Quirk::CalibrationAhead).run(watched_rounds, |program| {
        check_times(program);
        let notes = program.record(&[]).report.notes;
        assert!(notes.iter().any(|note| note.starts_with("The driver offers clock calibration, but")), "{notes:?}");
    });
}

#[test]
fn calibration_that_is_seconds_behind() {
    calibrated_case(Quirk::CalibrationBehind).run(watched_rounds, check_times);
}

#[test]
fn calibration_that_is_never_precise() {
    calibrated_case(Quirk::ImpreciseCalibration).run(watched_rounds, check_times);
}

/// Executes `commands` on the first queue of `family`.
fn run_on_family(gpu: &Gpu, family: u32, commands: impl FnOnce(vk::CommandBuffer)) {
    let cmd = gpu.record_from(gpu.command_pool(family), commands);
    gpu.wait(gpu.submit_to(validated!(gpu.get_device_queue(family, 0)), &[cmd]));
}

#[test]
fn a_queue_family_with_no_timestamps() {
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::SeveralQueues).run(
        |gpu| {
            for family in [1, 0, 1] {
                let mut planted = Planted::new(gpu);
                if family == 1 {
                    let other = light_shader("elsewhere");
                    planted.light = gpu.compute_pipeline(planted.layout, &other);
                    planted.heavy = planted.light;
                }
                run_on_family(gpu, family, |cmd| planted.round(cmd));
                planted.output();
            }
        },
        |program| {
            let recording = program.record(&[]);
            let report = &recording.report;
            assert_charged(report, ["heavy", "light"], 1);
            assert_eq!((report.dispatches, report.untimed), (3 * ROUND, 2 * ROUND));
            let [untimed] = report.untimed_reasons.as_slice() else {
                panic!("not one reason: {:?}", report.untimed_reasons);
            };
            assert!(untimed.count == 2 * ROUND && untimed.reason.contains("timestamp"), "{untimed:?}");
            assert!(recording.outcome.stderr.contains(&untimed.reason), "{}", recording.outcome);
        },
    );
}

/// Such a family can write timestamps, but can neither reset nor copy them.
#[test]
fn a_queue_family_that_only_transfers() {
    Case::new(Setup::vulkan(1, 1)).quirk(Quirk::SeveralQueues).run(
        |gpu| {
            let filled = gpu.buffer(64, vk::BufferUsageFlags::TRANSFER_DST);
            run_on_family(gpu, 2, |cmd| validated!(gpu.cmd_fill_buffer(cmd, filled.handle, 0, 64, 3)));
            output(&filled.bytes());
            one_round(gpu);
        },
        records_rounds(1),
    );
}

#[test]
fn device_local_memory_that_cannot_be_mapped() {
    Case::new(Setup::vulkan(1, 1)).quirk(Quirk::UnmappableMemory).run(
        |gpu| {
            let memory = validated!(gpu.instance.get_physical_device_memory_properties(gpu.physical));
            assert_eq!(memory.memory_types[0].property_flags, vk::MemoryPropertyFlags::DEVICE_LOCAL);
            one_round(gpu);
        },
        records_rounds(1),
    );
}
