//! The ways in which recorded work reaches a queue.

use shaderprof_suite::prelude::*;
use vk::KhrSynchronization2ExtensionDeviceCommands;

use crate::support::planted::{
    Planted, ROUND, assert_charged, assert_rounds, idle_dispatches, light_shader, records_rounds,
};
use crate::support::timeline::{assert_watched_rounds, watched};
use crate::support::{
    binary_semaphore, execute_batches, query_pool, query_result, record_secondary, submit2_setup, timeline_semaphore,
    timeline_setup, write_timestamp,
};

const ALL_STAGES: &[vk::PipelineStageFlags] = &[vk::PipelineStageFlags::ALL_COMMANDS];

/// Three rounds in one call of `submit`: a batch of two buffers, an empty one, and one of one.
fn submit2_rounds(gpu: &Gpu, submit: impl Fn(&[vk::SubmitInfo2Builder], vk::Fence) -> VkResult<()>) {
    let planted = Planted::new(gpu);
    let buffers = [(); 3].map(|()| vk::CommandBufferSubmitInfo::builder().command_buffer(planted.recorded_round()));
    let batches =
        [&buffers[..2], &[], &buffers[2..]].map(|buffers| vk::SubmitInfo2::builder().command_buffer_infos(buffers));
    let fence = gpu.fence();
    submit(&batches, fence).unwrap();
    gpu.wait(fence);
    planted.output();
}

#[test]
fn submit2() {
    Case::new(submit2_setup()).run(
        |gpu| submit2_rounds(gpu, |batches, fence| validated!(gpu.queue_submit2(gpu.queue, batches, fence))),
        records_rounds(3),
    );
}

#[test]
fn submit2_through_its_extension() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::KHR_SYNCHRONIZATION2_EXTENSION)
        .feature::<vk::PhysicalDeviceSynchronization2Features>(|f| &mut f.synchronization2);
    Case::new(setup).run(
        |gpu| submit2_rounds(gpu, |batches, fence| validated!(gpu.queue_submit2_khr(gpu.queue, batches, fence))),
        records_rounds(3),
    );
}

#[test]
fn several_empty_and_fence_only_batches() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let no_batches: [vk::SubmitInfo; 0] = [];
            execute_batches(gpu, &no_batches);
            gpu.execute(&[]);

            let first = [planted.recorded_round(), gpu.record(|_| {}), planted.recorded_round()];
            let last = [planted.recorded_round()];
            let batches =
                [&[], &first[..], &[], &last, &[]].map(|buffers| vk::SubmitInfo::builder().command_buffers(buffers));
            validated!(gpu.queue_submit(gpu.queue, &batches, vk::Fence::null())).unwrap();
            execute_batches(gpu, &no_batches);
            planted.output();
        },
        records_rounds(3),
    );
}

#[test]
fn a_resubmitted_buffer_is_timed_each_time() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let round = planted.recorded_round();
            for _ in 0..4 {
                watched(gpu, round);
            }
            planted.output();
        },
        |program| {
            let report = assert_watched_rounds(program).report;
            let ids: Vec<u64> = report.dispatch_list.iter().map(|row| row.id).collect();
            assert_eq!(ids, [0, 1, 2, 3, 4].repeat(4));
        },
    );
}

/// Submits `buffers` so that they start when `gate` reaches `value`, and then add one to it.
fn submit_gated(gpu: &Gpu, buffers: &[vk::CommandBuffer], gate: vk::Semaphore, value: u64) {
    let (gates, wait, signal) = ([gate], [value], [value + 1]);
    let mut values =
        vk::TimelineSemaphoreSubmitInfo::builder().wait_semaphore_values(&wait).signal_semaphore_values(&signal);
    let batch = vk::SubmitInfo::builder()
        .wait_semaphores(&gates)
        .wait_dst_stage_mask(ALL_STAGES)
        .command_buffers(buffers)
        .signal_semaphores(&gates)
        .push_next(&mut values);
    validated!(gpu.queue_submit(gpu.queue, &[batch], vk::Fence::null())).unwrap();
}

/// Sets `gate` to 1 from the host, and waits until it reaches `last`.
fn open_gate(gpu: &Gpu, gate: vk::Semaphore, last: u64) {
    let signal = vk::SemaphoreSignalInfo::builder().semaphore(gate).value(1);
    validated!(gpu.signal_semaphore(&signal)).unwrap();
    let (gates, values) = ([gate], [last]);
    let wait = vk::SemaphoreWaitInfo::builder().semaphores(&gates).values(&values);
    validated!(gpu.wait_semaphores(&wait, u64::MAX)).unwrap();
}

#[test]
fn one_buffer_in_flight_several_times() {
    Case::new(timeline_setup()).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let begin = vk::CommandBufferBeginInfo::builder().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
            let round = gpu.command_buffer(gpu.pool, vk::CommandBufferLevel::PRIMARY);
            gpu.record_into(round, &begin, |cmd| planted.round(cmd));
            let gate = timeline_semaphore(gpu);
            submit_gated(gpu, &[round, round], gate, 1);
            submit_gated(gpu, &[round], gate, 2);
            open_gate(gpu, gate, 3);
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_rounds(&report, 3);
            let heavy = report.dispatch_list.iter().filter(|row| row.shader == "heavy");
            let mut times: Vec<u64> = heavy.map(|row| row.gpu_ns).collect();
            times.dedup();
            assert_eq!(times.len(), 3, "one execution's results were read twice");
        },
    );
}

/// A layer that waited for earlier work, in a submit or to reuse a resource, would hang here.
#[test]
fn timeline_waits_submitted_before_their_signal() {
    const SUBMITS: u64 = 80;
    Case::new(timeline_setup()).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let gate = timeline_semaphore(gpu);
            let quick = gpu.compute_pipeline(planted.layout, &light_shader("filler"));
            submit_gated(gpu, &[planted.recorded_round()], gate, 1);
            for value in 2..=SUBMITS {
                let filler = gpu.record(|cmd| planted.dispatch(cmd, quick, 1));
                submit_gated(gpu, &[filler], gate, value);
            }
            assert_eq!(validated!(gpu.get_semaphore_counter_value(gate)), Ok(0));
            open_gate(gpu, gate, SUBMITS + 1);
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_charged(&report, ["heavy", "light"], 1);
            assert_eq!((report.shader("filler").calls, report.untimed), (SUBMITS - 1, 0));
        },
    );
}

#[test]
fn binary_semaphores_between_batches() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let [first, second] = [(); 2].map(|()| [binary_semaphore(gpu)]);
            let rounds = [(); 2].map(|()| [planted.recorded_round()]);
            let after =
                |semaphores| vk::SubmitInfo::builder().wait_semaphores(semaphores).wait_dst_stage_mask(ALL_STAGES);
            let batches = [
                vk::SubmitInfo::builder().command_buffers(&rounds[0]).signal_semaphores(&first),
                after(&first).signal_semaphores(&second),
                after(&second).command_buffers(&rounds[1]),
            ];
            execute_batches(gpu, &batches);
            planted.output();
        },
        records_rounds(2),
    );
}

#[test]
fn a_secondary_run_twice_and_from_two_primaries() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let secondary = record_secondary(gpu, |cmd| planted.round(cmd));
            let twice = gpu.record(|cmd| {
                validated!(gpu.cmd_execute_commands(cmd, &[secondary, secondary]));
                planted.round(cmd);
            });
            let once = gpu.record(|cmd| validated!(gpu.cmd_execute_commands(cmd, &[secondary])));
            gpu.execute(&[twice, once]);
            gpu.execute(&[once]);
            planted.output();
        },
        records_rounds(5),
    );
}

#[test]
fn a_secondary_run_by_a_secondary() {
    type Nesting = vk::PhysicalDeviceNestedCommandBufferFeaturesEXT;
    let setup = Setup::vulkan(1, 1)
        .extension(vk::EXT_NESTED_COMMAND_BUFFER_EXTENSION)
        .feature::<Nesting>(|f| &mut f.nested_command_buffer)
        .feature::<Nesting>(|f| &mut f.nested_command_buffer_simultaneous_use);
    Case::new(setup).needs_validation(268).must_run_on(CURRENT_LAVAPIPE).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let inner = record_secondary(gpu, |cmd| planted.round(cmd));
            let outer = record_secondary(gpu, |cmd| {
                validated!(gpu.cmd_execute_commands(cmd, &[inner, inner]));
                planted.round(cmd);
            });
            gpu.run(|cmd| validated!(gpu.cmd_execute_commands(cmd, &[outer, outer])));
            planted.output();
        },
        records_rounds(6),
    );
}

#[test]
fn secondaries_freed_as_soon_as_they_finish() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            for submitted in [true, false, true, true] {
                let secondary = [record_secondary(gpu, |cmd| planted.round(cmd))];
                let primary = gpu.record(|cmd| validated!(gpu.cmd_execute_commands(cmd, &secondary)));
                if submitted {
                    gpu.execute(&[primary]);
                }
                validated!(gpu.free_command_buffers(gpu.pool, &secondary));
            }
            planted.output();
        },
        records_rounds(3),
    );
}

#[test]
fn buffers_submitted_in_another_order_or_never() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let [first, _never, third, fourth] = [(); 4].map(|()| planted.recorded_round());
            gpu.execute(&[fourth, first]);
            gpu.execute(&[third]);
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_rounds(&report, 3);
            let ids: Vec<u64> = report.dispatch_list.iter().map(|row| row.id).collect();
            let in_order_of_execution = (15..20).chain(0..5).chain(10..15);
            assert_eq!(ids, in_order_of_execution.collect::<Vec<_>>());
        },
    );
}

#[test]
fn buffers_and_pools_reset_or_destroyed_as_soon_as_they_finish() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let pool = gpu.command_pool(0);
            let cmd = gpu.command_buffer(pool, vk::CommandBufferLevel::PRIMARY);
            let record_and_run = || {
                let begin = vk::CommandBufferBeginInfo::builder().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
                gpu.execute(&[gpu.record_into(cmd, &begin, |cmd| planted.round(cmd))]);
            };
            record_and_run();
            let release = vk::CommandPoolResetFlags::RELEASE_RESOURCES;
            validated!(gpu.reset_command_pool(pool, release)).unwrap();
            record_and_run();
            validated!(gpu.reset_command_buffer(cmd, vk::CommandBufferResetFlags::empty())).unwrap();
            record_and_run();
            // Beginning a buffer resets it too.
            record_and_run();
            gpu.destroy(pool);
            planted.run_round();
            planted.output();
        },
        records_rounds(5),
    );
}

#[test]
fn more_dispatches_than_a_query_pool_holds() {
    const IDLE: u64 = 10_000;
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            gpu.run(|cmd| {
                planted.round(cmd);
                idle_dispatches(gpu, cmd, IDLE);
                planted.round(cmd);
            });
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_charged(&report, ["heavy", "light"], 2);
            assert_eq!((report.shader("idle").calls, report.untimed), (IDLE, 0));
            let ids = report.dispatch_list.iter().map(|row| row.id);
            assert!(ids.eq(0..IDLE + 2 * ROUND));
        },
    );
}

#[test]
fn the_programs_own_timestamps() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let mut pools = Vec::new();
            gpu.run(|cmd| {
                pools.push(write_timestamp(gpu, cmd));
                planted.round(cmd);
                pools.push(write_timestamp(gpu, cmd));
            });
            assert!(query_result(gpu, pools[0]) < query_result(gpu, pools[1]));
            planted.output();
        },
        records_rounds(1),
    );
}

#[test]
fn the_programs_own_pipeline_statistics() {
    let setup = Setup::vulkan(1, 0).core_feature(|f| &mut f.pipeline_statistics_query);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let info = vk::QueryPoolCreateInfo::builder()
                .query_type(vk::QueryType::PIPELINE_STATISTICS)
                .pipeline_statistics(vk::QueryPipelineStatisticFlags::COMPUTE_SHADER_INVOCATIONS);
            let pool = query_pool(gpu, info);
            gpu.run(|cmd| {
                validated!(gpu.cmd_reset_query_pool(cmd, pool, 0, 1));
                validated!(gpu.cmd_begin_query(cmd, pool, 0, vk::QueryControlFlags::empty()));
                planted.round(cmd);
                validated!(gpu.cmd_end_query(cmd, pool, 0));
            });
            output(&query_result(gpu, pool).to_ne_bytes());
            planted.output();
        },
        records_rounds(1),
    );
}
