//! Which dispatch of which process is captured, and what happens when there is none.

use std::{env, process};

use shaderprof_suite::shaderprof_binary;

use crate::support::*;

/// Checks that `selection` captures the dispatch whose result is number `index` in the output.
#[track_caller]
fn assert_selects(program: &Program, selection: &[&str], index: usize) -> serde_json::Value {
    capture(program, selection);
    assert_replay_gives(program, &[RESULT], program.output.chunks(RESULT_BYTES as usize).nth(index).unwrap())
}

/// Dispatches `odd`, `even`, `odd`, `even`, `odd`, and outputs each result.
fn alternate(gpu: &Gpu) {
    let kernels = ["odd", "even"].map(|name| Kernel::new(gpu, &push_mixer(name), &[]));
    for kernel in kernels.iter().cycle().take(5) {
        kernel.run_with(|cmd| kernel.push(cmd, 0, &noise(8)));
    }
}

#[test]
fn by_name_hash_prefix_and_stage() {
    plain().on_one_driver().run(alternate, |program| {
        let even = &assert_selects(program, &["--shader", "even"], 1)["shader"];
        assert_eq!(even["name"], "even");
        let hash = even["hash"].as_str().unwrap();
        assert_eq!(hash, program.record(&[]).report.shader("even").hash);
        assert_selects(program, &["--shader", "odd", "--nth", "2"], 4);
        assert_selects(program, &["--shader", &hash[..6], "--nth", "1"], 3);
        assert_selects(program, &["--shader", "compute"], 0);
        assert_selects(program, &["-d", "2"], 2);
    });
}

#[test]
fn by_stage_with_a_count() {
    plain().on_one_driver().run(alternate, |program| {
        // `--nth` counts the dispatches that the selector matches.
        assert_selects(program, &["--shader", "compute", "--nth", "3"], 3);
    });
}

#[test]
fn by_debug_name() {
    use vk::ExtDebugUtilsExtensionInstanceCommands;
    Case::new(Setup::vulkan(1, 0).instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION)).on_one_driver().run(
        |gpu| {
            one_dispatch(gpu);
            let kernel = Kernel::new(gpu, &mixer("", "take(i);"), &[]);
            let name = vk::DebugUtilsObjectNameInfoEXT::builder()
                .object_type(vk::ObjectType::PIPELINE)
                .object_handle(kernel.pipeline.as_raw())
                .object_name(b"blur pass\0");
            validated!(gpu.instance.set_debug_utils_object_name_ext(gpu.handle(), &name)).unwrap();
            kernel.run();
        },
        |program| assert_eq!(assert_selects(program, &["--shader", "blur pass"], 1)["shader"]["name"], "blur pass"),
    );
}

#[test]
fn ids_follow_recording_order_and_not_submission_order() {
    plain().run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let [first, second] = [(); 2].map(|()| kernel.record());
            kernel.submit(second);
            kernel.submit(first);
        },
        |program| drop(assert_selects(program, FIRST_DISPATCH, 1)),
    );
}

#[test]
fn the_first_execution_of_a_resubmitted_command_buffer() {
    plain().run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let cmd = kernel.record();
            for _ in 0..3 {
                kernel.submit(cmd);
            }
        },
        |program| drop(assert_selects(program, FIRST_DISPATCH, 0)),
    );
}

/// The resubmit must save the first execution. The rest of that one's submit waits for a signal that comes only later.
#[test]
fn a_resubmit_does_not_wait_for_later_batches_of_the_first_submit() {
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.timeline_semaphore)).run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let mut timeline = vk::SemaphoreTypeCreateInfo::builder().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::builder().push_next(&mut timeline);
            let [done, gate] = [(); 2].map(|()| [gpu.own(validated!(gpu.create_semaphore(&info, None)))]);
            let [work, later] = [[kernel.record()], [gpu.record(|cmd| gpu.barrier(cmd))]];
            let mut signals = vk::TimelineSemaphoreSubmitInfo::builder().signal_semaphore_values(&[1]);
            let mut waits = vk::TimelineSemaphoreSubmitInfo::builder().wait_semaphore_values(&[1]);
            let batches = [
                vk::SubmitInfo::builder().command_buffers(&work).signal_semaphores(&done).push_next(&mut signals),
                vk::SubmitInfo::builder()
                    .wait_semaphores(&gate)
                    .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
                    .command_buffers(&later)
                    .push_next(&mut waits),
            ];
            validated!(gpu.queue_submit(gpu.queue, &batches, vk::Fence::null())).unwrap();
            validated!(gpu.wait_semaphores(&vk::SemaphoreWaitInfo::builder().semaphores(&done).values(&[1]), u64::MAX))
                .unwrap();
            output(&kernel.result.bytes());
            let fence = gpu.submit_to(gpu.queue, &work);
            validated!(gpu.signal_semaphore(&vk::SemaphoreSignalInfo::builder().semaphore(gate[0]).value(1))).unwrap();
            gpu.wait(fence);
            output(&kernel.result.bytes());
        },
        |program| drop(assert_selects(program, FIRST_DISPATCH, 0)),
    );
}

/// The second execution is queued before the first has finished, and must not replace its bytes.
#[test]
fn the_first_of_two_executions_in_one_submit() {
    plain().run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let before = kernel.result.words();
            let again = vk::CommandBufferBeginInfo::builder().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
            let cmd = gpu.command_buffer(gpu.pool, vk::CommandBufferLevel::PRIMARY);
            gpu.record_into(cmd, &again, |cmd| kernel.bind_and_dispatch(cmd));
            gpu.execute(&[cmd, cmd]);
            output(&kernel.result.bytes());
            kernel.result.write(0, &before);
            kernel.submit(cmd);
        },
        |program| drop(assert_selects(program, FIRST_DISPATCH, 1)),
    );
}

/// A script runs the program twice, with other data the second time.
#[test]
fn the_first_child_process_that_reaches_the_dispatch() {
    plain().on_one_driver().run(
        |gpu| {
            noise(env::var_os("SECOND").map_or(0, |_| 1));
            one_dispatch(gpu);
        },
        |program| {
            let mut command = program.tool(shaderprof_binary());
            let script = r#"mkdir elsewhere && cd elsewhere && "$@" && SECOND=1 "$@""#;
            command.args(["capture", "-d", "0", "-o", CAPTURE, "--", "sh", "-c", script, "sh"]);
            command.args(program.command_line());
            let both = program.run(command).succeeded().output;
            let (first, second) = both.split_at(program.output.len());
            assert!(first == program.output && second.len() == first.len() && second != first);
            assert_replay_gives(program, &[RESULT], first);
        },
    );
}

#[test]
fn a_program_that_exits_at_once_and_destroys_nothing() {
    plain().run(
        |gpu| {
            one_dispatch(gpu);
            process::exit(env::var("STATUS").map_or(0, |status| status.parse().unwrap()));
        },
        |program| {
            round_trip(program);
            try_capture(&program.with_variable("STATUS", "5"), FIRST_DISPATCH).exited_with(5);
            assert_replay_gives(program, &[RESULT], &program.output);
        },
    );
}

#[test]
fn a_dispatch_that_never_comes_is_an_error() {
    plain().on_one_driver().run(alternate, |program| {
        assert_not_captured(program, &["-d", "41"], &["41"]);
        assert_not_captured(program, &["--shader", "absent"], &["absent"]);
        assert_not_captured(program, &["--shader", "even", "--nth", "2"], &["even"]);
        assert_not_captured(program, &["--shader", "fragment"], &["compute"]);
    });
}

#[test]
fn a_shader_of_another_stage_is_refused_as_that() {
    plain().on_one_driver().run(
        |_| output(b"ran"),
        |program| {
            let binary = shaderprof_binary();
            let demo = ["--", binary.to_str().unwrap(), "demo", "--scene", "raymarch", "--frames", "1"];
            for (selection, phrase) in [
                (["--shader", "raymarch.frag"], "raymarch.frag is a fragment shader, and only compute"),
                (["--shader", "vertex"], "fullscreen.vert is a vertex shader, and only compute"),
                (["-d", "0"], "error: the program recorded no dispatches, and only compute"),
            ] {
                let words = [&["capture", "-o", CAPTURE], &selection[..], &demo].concat();
                assert_says(&program.shaderprof(&words).exited_with(1), &[phrase]);
            }
        },
    );
}

#[test]
fn a_dispatch_that_is_never_submitted_is_an_error() {
    plain().run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            kernel.record();
            // Dispatch 1 is recorded over by dispatch 2.
            let begin = vk::CommandBufferBeginInfo::default();
            kernel.submit(gpu.record_into(kernel.record(), &begin, |cmd| kernel.bind_and_dispatch(cmd)));
        },
        |program| {
            for id in ["0", "1"] {
                assert_not_captured(program, &["-d", id], &["submit"]);
            }
        },
    );
}
