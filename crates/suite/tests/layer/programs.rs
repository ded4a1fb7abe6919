//! The shapes that a program takes: versions, chains, threads, queues, devices and processes.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::Barrier;
use std::{ptr, thread};

use parking_lot::Mutex;
use shaderprof_suite::parts::read_only;
use shaderprof_suite::prelude::*;
use shaderprof_suite::shaderprof_binary;

use crate::support::planted::{Planted, assert_rounds, idle_dispatches, one_round, records_rounds};
use crate::support::timeline::{of_category, sound_slices};
use crate::support::{
    binary_semaphore, execute_batches, record_secondary, submit2_setup, timeline_semaphore, timeline_setup,
};

/// The release of the validation layer that knows Vulkan 1.4.
const VULKAN_1_4_VALIDATION: u32 = 303;

#[test]
fn vulkan_1_0_to_1_3() {
    for minor in 0..=3 {
        Case::new(Setup::vulkan(1, minor)).run(one_round, records_rounds(1));
    }
}

#[test]
fn vulkan_1_4() {
    Case::new(Setup::vulkan(1, 4))
        .needs_validation(VULKAN_1_4_VALIDATION)
        .must_run_on(CURRENT_LAVAPIPE)
        .run(one_round, records_rounds(1));
}

/// A read-only chain: a structure from the future, then `known`, then another from the future.
fn future_chain<T>(known: impl FnOnce(*mut c_void) -> T) -> *const c_void {
    let unknown = |kind, next: *const c_void| {
        let header = vk::BaseInStructure { s_type: vk::StructureType::from_raw(kind), next: next.cast() };
        read_only([header; 8]).cast::<c_void>()
    };
    let last = unknown(1_000_999_001, ptr::null());
    unknown(1_000_999_000, read_only(known(last.cast_mut())).cast())
}

/// Validation objects if a known structure is lost from behind an unknown one.
#[test]
fn read_only_chains_with_unknown_structures() {
    let case = Case::new(Setup::vulkan(1, 2))
        .tolerating("VUID-VkDeviceCreateInfo-pNext-pNext")
        .tolerating("VUID-VkSubmitInfo-pNext-pNext");
    case.run(
        |first| {
            let features = future_chain(|next| vk::PhysicalDeviceVulkan12Features {
                next,
                timeline_semaphore: vk::TRUE,
                ..Default::default()
            });
            let gpu = &first.sibling(&Setup::vulkan(1, 2), |info| vk::DeviceCreateInfo { next: features, ..*info });
            let planted = Planted::new(gpu);
            let semaphore = timeline_semaphore(gpu);
            let batch = read_only(vk::SubmitInfo {
                next: future_chain(|next| vk::TimelineSemaphoreSubmitInfo {
                    next,
                    signal_semaphore_value_count: 1,
                    signal_semaphore_values: read_only(7),
                    ..Default::default()
                }),
                command_buffer_count: 1,
                command_buffers: read_only(planted.recorded_round()),
                signal_semaphore_count: 1,
                signal_semaphores: read_only(semaphore),
                ..Default::default()
            });
            execute_batches(gpu, validated!(std::slice::from_raw_parts(batch, 1)));
            // lavapipe can signal the fence before the semaphore.
            let semaphores = [semaphore];
            let signalled = vk::SemaphoreWaitInfo::builder().semaphores(&semaphores).values(&[7]);
            validated!(gpu.wait_semaphores(&signalled, u64::MAX)).unwrap();
            assert_eq!(validated!(gpu.get_semaphore_counter_value(semaphore)), Ok(7));
            planted.output();
        },
        records_rounds(1),
    );
}

#[test]
fn a_queue_that_only_get_device_queue2_has_returned() {
    Case::new(Setup::vulkan(1, 1)).quirk(Quirk::SeveralQueues).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let queue = validated!(gpu.get_device_queue2(&vk::DeviceQueueInfo2::builder().queue_index(1)));
            gpu.wait(gpu.submit_to(queue, &[planted.recorded_round()]));
            planted.output();
        },
        records_rounds(1),
    );
}

/// A device made of a group that holds just the physical device of `gpu`.
fn grouped_device(gpu: &Gpu, setup: &Setup) -> Gpu {
    let members = [gpu.physical];
    let mut group = vk::DeviceGroupDeviceCreateInfo::builder().physical_devices(&members);
    gpu.sibling(setup, |info| {
        group.next = info.next;
        vk::DeviceCreateInfo { next: ptr::from_ref(&group).cast(), ..*info }
    })
}

/// Validation objects unless there is a mask for each buffer that the layer adds.
#[test]
fn device_groups() {
    Case::new(submit2_setup()).run(
        |first| {
            let gpu = &grouped_device(first, &submit2_setup());
            let planted = Planted::new(gpu);
            let rounds = [(); 2].map(|()| {
                gpu.record(|cmd| {
                    validated!(gpu.cmd_set_device_mask(cmd, 1));
                    planted.round(cmd);
                })
            });
            let mut masks = vk::DeviceGroupSubmitInfo::builder().command_buffer_device_masks(&[1, 1]);
            let batch = vk::SubmitInfo::builder().command_buffers(&rounds);
            execute_batches(gpu, &[batch.push_next(&mut masks)]);

            let masked = [vk::CommandBufferSubmitInfo::builder().command_buffer(rounds[0]).device_mask(1)];
            let batch = vk::SubmitInfo2::builder().command_buffer_infos(&masked);
            validated!(gpu.queue_submit2(gpu.queue, &[batch], vk::Fence::null())).unwrap();
            validated!(gpu.queue_wait_idle(gpu.queue)).unwrap();
            planted.output();
        },
        records_rounds(3),
    );
}

/// Starts a thread for each entry of `queues`. Each records and executes three rounds of its own.
fn rounds_on_threads(gpu: &Gpu, queues: &[&Mutex<vk::Queue>]) {
    let planted: Vec<Planted> = queues.iter().map(|_| Planted::new(gpu)).collect();
    let start = Barrier::new(queues.len());
    thread::scope(|scope| {
        for (planted, queue) in planted.iter().zip(queues) {
            scope.spawn(|| {
                let pool = gpu.command_pool(0);
                start.wait();
                for _ in 0..3 {
                    let round = gpu.record_from(pool, |cmd| planted.round(cmd));
                    let fence = gpu.submit_to(*queue.lock(), &[round]);
                    gpu.wait(fence);
                }
            });
        }
    });
    planted.iter().for_each(Planted::output);
}

#[test]
fn threads_that_share_a_queue() {
    Case::new(Setup::vulkan(1, 0)).run(|gpu| rounds_on_threads(gpu, &[&Mutex::new(gpu.queue); 4]), records_rounds(12));
}

#[test]
fn each_queue_has_its_own_track() {
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::SeveralQueues).run(
        |gpu| {
            let queues = [0, 1].map(|index| validated!(gpu.get_device_queue(0, index)));
            rounds_on_threads(gpu, &queues.map(Mutex::new).each_ref());

            let planted = Planted::new(gpu);
            let (round, handover) = ([planted.recorded_round()], [binary_semaphore(gpu)]);
            let batch = vk::SubmitInfo::builder().command_buffers(&round).signal_semaphores(&handover);
            validated!(gpu.queue_submit(queues[1], &[batch], vk::Fence::null())).unwrap();
            let round = [planted.recorded_round()];
            let batch = vk::SubmitInfo::builder()
                .wait_semaphores(&handover)
                .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS]);
            execute_batches(gpu, &[batch.command_buffers(&round)]);
            planted.output();
        },
        |program| assert_rounds_on_tracks(&program.record(&[]), 8, 2),
    );
}

/// Two executions at once share the secondary's queries, so neither's times can be trusted.
#[test]
fn one_secondary_on_two_queues_is_timed_only_while_they_take_turns() {
    Case::new(timeline_setup()).quirk(Quirk::SeveralQueues).run(
        |gpu| {
            let queues = [0, 1].map(|index| validated!(gpu.get_device_queue(0, index)));
            let secondary = [record_secondary(gpu, |cmd| idle_dispatches(gpu, cmd, 3))];
            let primary = || [gpu.record(|cmd| validated!(gpu.cmd_execute_commands(cmd, &secondary)))];
            let take_turns = || queues.iter().for_each(|&queue| gpu.wait(gpu.submit_to(queue, &primary())));
            take_turns();

            let gate = [timeline_semaphore(gpu)];
            for queue in queues {
                let (buffers, mut values) =
                    (primary(), vk::TimelineSemaphoreSubmitInfo::builder().wait_semaphore_values(&[1]));
                let batch = vk::SubmitInfo::builder()
                    .wait_semaphores(&gate)
                    .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
                    .command_buffers(&buffers)
                    .push_next(&mut values);
                validated!(gpu.queue_submit(queue, &[batch], vk::Fence::null())).unwrap();
            }
            validated!(gpu.signal_semaphore(&vk::SemaphoreSignalInfo::builder().semaphore(gate[0]).value(1))).unwrap();
            validated!(gpu.device_wait_idle()).unwrap();

            take_turns();
            output(b"ran");
        },
        |program| {
            let report = program.record(&[]).report;
            let [untimed] = &report.untimed_reasons[..] else { panic!("{:?}", report.untimed_reasons) };
            assert!(untimed.reason.contains("two queues"), "{untimed:?}");
            assert_eq!((report.dispatches, report.untimed), (18, 6));
        },
    );
}

#[track_caller]
fn assert_rounds_on_tracks(recording: &Recording, rounds: u64, tracks: usize) {
    assert_rounds(&recording.report, rounds);
    if let Some(slices) = sound_slices(recording) {
        let dispatches = of_category(&slices, "gpu");
        assert_eq!(dispatches.len() as u64, recording.report.dispatches);
        let seen: HashSet<u64> = dispatches.iter().map(|slice| slice.track).collect();
        assert_eq!(seen.len(), tracks);
    }
}

/// Ids count on through all of a process's devices and instances.
#[track_caller]
fn assert_ids_are_unique(recording: &Recording) {
    let mut ids: Vec<u64> = recording.report.dispatch_list.iter().map(|row| row.id).collect();
    ids.sort();
    assert_eq!(ids, (0..recording.report.dispatches).collect::<Vec<_>>());
}

#[test]
fn devices_and_instances_side_by_side() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let setup = Setup::vulkan(1, 1);
            let others = [gpu.sibling(&Setup::vulkan(1, 0), |info| *info), Gpu::new(&setup)];
            thread::scope(|scope| {
                for other in &others {
                    scope.spawn(|| one_round(other));
                }
                one_round(gpu);
            });
            drop(others);
            one_round(gpu);
        },
        |program| {
            let recording = program.record(&[]);
            assert_rounds_on_tracks(&recording, 4, 3);
            assert_ids_are_unique(&recording);
        },
    );
}

/// The loader unloads its layers each time that the last instance goes.
#[test]
fn instances_one_after_another() {
    Case::new(Setup::vulkan(1, 0)).run_without_gpu(
        |setup| {
            one_round(&Gpu::new(setup));
            drop(Gpu::new(setup));
            one_round(&Gpu::new(setup));
        },
        |program| {
            let recording = program.record(&[]);
            assert_rounds(&recording.report, 2);
            assert_ids_are_unique(&recording);
            assert_eq!(recording.report.processes.len(), 1);
        },
    );
}

#[test]
fn processes_in_turn_and_at_once_share_one_trace() {
    Case::new(Setup::vulkan(1, 0)).run(one_round, |program| {
        let script = r#"mkdir elsewhere; cd elsewhere; "$@"; "$@" & "$@" & wait"#;
        let mut command = program.tool(shaderprof_binary());
        command.args(["record", "-o", Recording::FILE, "--", "sh", "-c", script, "sh"]).args(program.command_line());
        let recording = Recording::read(program, program.run(command).succeeded());
        assert_eq!(recording.outcome.output, program.output.repeat(3));
        assert_rounds_on_tracks(&recording, 3, 3);

        let report = &recording.report;
        assert!(report.complete && report.processes.len() == 3, "{:?}", report.processes);
        for process in &report.processes {
            let rows = report.dispatch_list.iter().filter(|row| row.pid == process.pid);
            assert!(rows.map(|row| row.id).eq(0..5), "{:?}", report.dispatch_list);
        }
    });
}

/// The child has the layer's exit handler but not its thread. No instance lives across the fork,
/// because validation itself hangs in such a child.
#[test]
fn a_forked_child_that_exits() {
    Case::new(Setup::vulkan(1, 0)).run_without_gpu(
        |setup| {
            one_round(&Gpu::new(setup));
            let mut status = -1;
            // SAFETY: the child only exits, and `status` is a valid place for the result.
            unsafe {
                match libc::fork() {
                    0 => libc::exit(0),
                    child => libc::waitpid(child, &mut status, 0),
                };
            }
            assert_eq!(status, 0);
            one_round(&Gpu::new(setup));
        },
        records_rounds(2),
    );
}
