//! Nothing is lost silently: programs that end badly, and recordings that have to stop.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, process, thread};

use shaderprof_suite::Running;
use shaderprof_suite::prelude::*;

use crate::support::planted::{Planted, ROUND, assert_rounds, one_round, records_rounds};
use crate::support::timeline::assert_slice_counts;
use crate::support::without_launcher;

const RECORD: &[&str] = &["record", "-o", Recording::FILE];

/// Set when a run is to end badly. It names the signal to raise, or the way to meet Ctrl-C.
const ENDING: &str = "ENDING";

/// Two rounds, and then the output. A run that is to end badly first waits until the trace has them.
fn settled_rounds(gpu: &Gpu) {
    let planted = Planted::new(gpu);
    for _ in 0..2 {
        planted.run_round();
    }
    if env::var_os(ENDING).is_some() {
        wait_for_trace("both rounds are in the trace", |report| report.dispatches == 2 * ROUND);
    }
    planted.output();
}

#[track_caller]
fn assert_cut_short(program: &Program, outcome: Outcome) -> Recording {
    program.assert_same_output(&outcome);
    let recording = Recording::read(program, outcome);
    assert_rounds(&recording.report, 2);
    assert!(!recording.report.complete && !recording.report.processes[0].complete);
    recording
}

#[test]
fn an_exit_with_nothing_destroyed() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            for _ in 0..3 {
                one_round(gpu);
            }
            process::exit(0);
        },
        records_rounds(3),
    );
}

const HANDLER_STATUS: i32 = 42;

fn exit_on_sigterm() {
    extern "C" fn exit(_: i32) {
        process::exit(HANDLER_STATUS);
    }
    // SAFETY: `exit` is not meant for signal handlers, but programs do call it there, and these tests choose the
    // moment.
    unsafe { libc::signal(libc::SIGTERM, exit as *const () as libc::sighandler_t) };
}

#[test]
fn an_exit_from_a_signal_handler_leaves_a_complete_trace() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            one_round(gpu);
            if env::var_os(ENDING).is_some() {
                exit_on_sigterm();
                // SAFETY: `raise` touches no memory.
                unsafe { libc::raise(libc::SIGTERM) };
            }
        },
        |program| {
            let outcome = program.with_variable(ENDING, "exit").under(RECORD).exited_with(HANDLER_STATUS);
            let report = Recording::read(program, outcome).report;
            assert!(report.complete);
            assert_rounds(&report, 1);
        },
    );
}

/// The only wait for a fence is the layer's, in `vkDestroyDevice`, while it holds the lock that its exit handler takes.
#[test]
fn an_exit_from_a_signal_handler_that_interrupts_the_layer_does_not_hang() {
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::SignalWhileWaiting).run(
        |gpu| {
            exit_on_sigterm();
            let planted = Planted::new(gpu);
            let round = [planted.recorded_round()];
            let batch = vk::SubmitInfo::builder().command_buffers(&round);
            validated!(gpu.queue_submit(gpu.queue, &[batch], vk::Fence::null())).unwrap();
            validated!(gpu.queue_wait_idle(gpu.queue)).unwrap();
            planted.output();
        },
        |program| {
            let (enabled, _) = without_launcher(program);
            let outcome = enabled.run(enabled.command()).exited_with(HANDLER_STATUS);
            program.assert_same_output(&outcome);
            assert!(!Recording::read(program, outcome).report.complete);
        },
    );
}

#[test]
fn a_crash_or_a_kill_leaves_what_had_finished() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            settled_rounds(gpu);
            if let Ok(signal) = env::var(ENDING) {
                // SAFETY: `raise` touches no memory.
                unsafe { libc::raise(signal.parse().unwrap()) };
            }
        },
        |program| {
            let [_, killed] = [libc::SIGABRT, libc::SIGKILL].map(|signal| {
                let outcome = program.with_variable(ENDING, signal.to_string()).under(RECORD);
                assert_cut_short(program, outcome.exited_with(128 + signal))
            });
            assert_slice_counts(&killed, &[("gpu", 10)]);
        },
    );
}

/// Does its rounds and waits for a signal. Ctrl-C either ends it or lets it finish in order.
fn interruptible(gpu: &Gpu) {
    let Ok(ending) = env::var(ENDING) else {
        return settled_rounds(gpu);
    };
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: i32) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    let action = match ending.as_str() {
        "handled" => note as *const () as libc::sighandler_t,
        _ => libc::SIG_DFL,
    };
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(libc::SIGINT, action) };
    settled_rounds(gpu);
    while !INTERRUPTED.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(10));
    }
    // A launcher that stopped at the signal would miss this.
    thread::sleep(Duration::from_millis(100));
    Planted::new(gpu).run_round();
}

fn signalled(program: &Program, ending: &str, signal: i32) -> Outcome {
    let mut job = Running::start(program.with_variable(ENDING, ending).command_under(RECORD));
    job.wait_for_output();
    job.signal_job(signal);
    job.finish()
}

#[test]
fn ctrl_c_ends_the_program_and_the_launcher_still_reports() {
    Case::new(Setup::vulkan(1, 0)).run(interruptible, |program| {
        let outcome = signalled(program, "default", libc::SIGINT);
        assert_eq!(outcome.status.code(), Some(128 + libc::SIGINT), "{outcome}");
        assert!(outcome.stderr.contains("heavy"), "no table: {outcome}");
        assert_rounds(&Recording::read(program, outcome).report, 2);
    });
}

#[test]
fn ctrl_c_lets_a_program_finish_in_its_own_way() {
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run(interruptible, |program| {
        let outcome = signalled(program, "handled", libc::SIGINT).succeeded();
        let report = Recording::read(program, outcome).report;
        assert!(report.complete);
        assert_rounds(&report, 3);
    });
}

#[test]
fn a_kill_of_the_launcher_too_leaves_what_had_finished() {
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run(interruptible, |program| {
        assert_cut_short(program, signalled(program, "default", libc::SIGKILL));
    });
}

/// The program runs to its end, the layer says once what went wrong, and the launcher fails.
#[track_caller]
fn assert_recording_stops(program: &Program, word: &str) {
    let program = &program.with_variable(ENDING, "stopped");
    let (enabled, _) = without_launcher(program);
    let outcome = enabled.run(enabled.command()).succeeded();
    program.assert_same_output(&outcome);
    let lines = outcome.stderr.lines();
    let messages: Vec<&str> = lines.filter(|line| line.starts_with("shaderprof:")).collect();
    assert!(messages.len() == 1 && messages[0].contains(word), "{outcome}");

    assert_cut_short(program, program.under(RECORD).exited_with(1));
}

/// Makes further writes to the trace fail as they do on a full disk. A limit on file sizes would
/// not serve: lavapipe's memory is a file too.
fn fill_the_disk() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    for entry in fs::read_dir("/proc/self/fd").unwrap().flatten() {
        if fs::read_link(entry.path()).is_ok_and(|target| target.ends_with(Recording::FILE)) {
            let descriptor = entry.file_name().to_string_lossy().parse().unwrap();
            // SAFETY: the descriptor stays open for its owner, and only leads elsewhere.
            assert_eq!(unsafe { libc::dup2(full.as_raw_fd(), descriptor) }, descriptor);
        }
    }
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            settled_rounds(gpu);
            fill_the_disk();
            for _ in 0..2 {
                one_round(gpu);
                // The layer usually meets the full disk during this pause. If not, it does at the exit, with the same
                // result.
                thread::sleep(Duration::from_millis(200));
            }
        },
        |program| assert_recording_stops(program, "No space left"),
    );
}

#[test]
fn a_lost_device_stops_the_recording_and_not_the_program() {
    // Older validation takes work that a lost device refused to be still running.
    Case::new(Setup::vulkan(1, 0)).quirk(Quirk::LostDevice).needs_validation(290).run(
        |gpu| {
            settled_rounds(gpu);
            let planted = Planted::new(gpu);
            let rounds = [(); 2].map(|()| [planted.recorded_round()]);
            let event = gpu.own(validated!(gpu.create_event(&vk::EventCreateInfo::default(), None)));
            validated!(gpu.set_event(event)).unwrap();
            for round in &rounds {
                let batch = vk::SubmitInfo::builder().command_buffers(round);
                let submitted = validated!(gpu.queue_submit(gpu.queue, &[batch], vk::Fence::null()));
                assert_eq!(submitted, Err(vk::ErrorCode::DEVICE_LOST));
            }
            output(b"went on");
        },
        |program| assert_recording_stops(program, "lost"),
    );
}
