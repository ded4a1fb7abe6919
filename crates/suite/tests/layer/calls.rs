//! Submits with their barriers, and the program's calls on the CPU.

use shaderprof_suite::prelude::*;
use shaderprof_trace::{CallKind, WorkKind};

use crate::support::planted::{Planted, light_shader};
use crate::support::trace::Trace;
use crate::support::{query_result, record_secondary, timeline_semaphore, timeline_setup, write_timestamp};

#[test]
fn a_submit_has_its_frame_and_the_barriers_that_it_executes() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let secondary = record_secondary(gpu, |cmd| planted.dispatch(cmd, planted.light, 1));
            let primary = gpu.record(|cmd| {
                validated!(gpu.cmd_execute_commands(cmd, &[secondary, secondary]));
                gpu.barrier(cmd);
            });
            gpu.execute(&[primary]);
            gpu.execute(&[gpu.record(|cmd| gpu.barrier(cmd))]);
            gpu.execute(&[primary, planted.recorded_round()]);
            planted.output();
        },
        |program| {
            let submits = |trace: &Trace| {
                let mut submits: Vec<_> = trace.of_kind(WorkKind::Dispatch).map(|work| work.submit.unwrap()).collect();
                submits.dedup();
                submits.iter().map(|submit| (submit.frame, submit.barriers)).collect::<Vec<_>>()
            };
            // The barriers that `--isolate` adds are not the program's.
            let whole = Trace::of(&program.record(&["--isolate"]));
            assert_eq!((submits(&whole), whole.process.barriers), (vec![(0, 3), (1, 8)], 12));
            assert_eq!(whole.frames_of(CallKind::Submit), [0, 1, 1]);

            let first = Trace::of(&program.record(&["--frames", "1"]));
            assert_eq!((submits(&first), first.frames_of(CallKind::Submit)), (vec![(0, 3)], vec![0]));
            let second = Trace::of(&program.record(&["--skip", "1"]));
            assert_eq!((submits(&second), second.process.barriers), (vec![(1, 8)], 9));
        },
    );
}

#[test]
fn waits_and_readbacks_are_recorded_inside_the_window() {
    Case::new(timeline_setup()).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let mut pool = vk::QueryPool::null();
            let work = gpu.record(|cmd| {
                planted.dispatch(cmd, planted.light, 1);
                pool = write_timestamp(gpu, cmd);
            });
            let (semaphores, memory) = ([timeline_semaphore(gpu)], planted.data.memory);
            let reached = vk::SemaphoreWaitInfo::builder().semaphores(&semaphores).values(&[0]);
            for _ in 0..3 {
                let fence = gpu.submit_to(gpu.queue, &[work]);
                while validated!(gpu.get_fence_status(fence)) != Ok(vk::SuccessCode::SUCCESS) {}
                gpu.wait(fence);
                validated!(gpu.wait_semaphores(&reached, 0)).unwrap();
                validated!(gpu.queue_wait_idle(gpu.queue)).unwrap();
                query_result(gpu, pool);
                let range = vk::MappedMemoryRange::builder().memory(memory).size(vk::WHOLE_SIZE);
                validated!(gpu.invalidate_mapped_memory_ranges(&[range])).unwrap();
            }
            planted.output();
        },
        |program| {
            let trace = Trace::of(&program.record(&["--skip", "2"]));
            // The last is the wait for the device, before it is destroyed.
            assert_eq!(trace.frames_of(CallKind::Wait), [2, 2, 2, 2, 3, 3, 3, 3, 3]);
            assert_eq!(trace.frames_of(CallKind::Readback), [2, 2, 3, 3]);
        },
    );
}

#[test]
fn a_program_that_spins_does_not_flood_the_trace() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let (signalled, unsignalled) = (gpu.submit_to(gpu.queue, &[planted.recorded_round()]), gpu.fence());
            gpu.wait(signalled);
            for fence in [signalled, unsignalled].repeat(5000) {
                validated!(gpu.get_fence_status(fence)).unwrap();
                validated!(gpu.wait_for_fences(&[fence], true, 0)).unwrap();
            }
            planted.output();
        },
        |program| {
            let calls = Trace::of(&program.record(&[])).process.calls;
            // On a busy machine any of them can take long, and is then recorded.
            let short =
                calls.iter().filter(|call| call.kind == CallKind::Wait && (call.end - call.start).0 < 1_000_000);
            assert_eq!(short.count(), 16);
        },
    );
}

#[test]
fn pipelines_have_the_frame_of_their_creation() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            planted.run_round();
            let shader = light_shader("late");
            let stage = shader.stage_info(gpu.module(&shader));
            let infos = [vk::ComputePipelineCreateInfo::builder().stage(*stage).layout(planted.layout); 2];
            let (pipelines, _) = validated!(gpu.create_compute_pipelines(Default::default(), &infos, None)).unwrap();
            for pipeline in pipelines {
                gpu.run(|cmd| planted.dispatch(cmd, gpu.own(Ok(pipeline)), 1));
            }
            planted.output();
        },
        |program| {
            let trace = Trace::of(&program.record(&["--skip", "1"]));
            let creations = trace.process.calls.iter().filter(|call| call.kind == CallKind::CreatePipelines);
            assert_eq!(creations.map(|call| (call.frame, call.created)).collect::<Vec<_>>(), [(0, 1), (0, 1), (1, 2)]);
            assert_eq!(trace.frames_of(CallKind::CreateModule), [0, 0, 1]);
            assert_eq!(creation_frames(&trace), [Some(0), Some(0), Some(1), Some(1)]);
        },
    );
}

fn creation_frames(trace: &Trace) -> Vec<Option<u64>> {
    let mut frames: Vec<_> = trace.process.catalog.programs().map(|program| program.created_in_frame).collect();
    frames.sort_unstable();
    frames
}
