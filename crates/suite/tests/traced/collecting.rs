//! What a session gets, and that it reads as our own trace does.

use std::fs;

use shaderprof_suite::parts::Game;
use shaderprof_suite::prelude::*;
use shaderprof_suite::{Running, clock_ns, shaderprof_binary};

use crate::config::{self, Builtin, DataSource, Producer, TraceConfig};
use crate::perfetto::{Session, start_service, with_own_sockets};
use crate::programs::*;
use crate::traces::{Trace, assert_notes};

const REPORTS: [&str; 4] =
    ["report TRACE", "report TRACE --json --dispatches", "report TRACE --frame 1", "report TRACE --html OUT.html"];

#[test]
fn a_running_session_gets_a_short_program_whole_and_every_command_reads_it() {
    on_every_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        assert_messages(&record(program, &[]).outcome, &[SENT]);
        let system = session.stop();

        assert_eq!(system.report().shader("store").calls, 2 * HALF);
        system.assert_same_answers(&REPORTS);
        system.assert_same_answers(&[
            "extract TRACE -d 4 -o OUT.spcap",
            "extract TRACE -d 0 -o OUT.spv",
            "extract TRACE --shader store -o OUT.spv",
            "diff TRACE TRACE --json",
            "isa TRACE --target navi21 --json",
        ]);
        system.run("replay OUT.spcap").succeeded();
        system.assert_same_slices();
        let Some(slices) = system.slices() else { return };
        let last = slices.iter().rfind(|slice| slice["name"] == "store").unwrap();
        let arguments = "debug.dispatchId=5,debug.groupCountX=2,debug.groupCountY=1,debug.groupCountZ=1,\
                         debug.shader=vksp_s0,debug.shader_name=store";
        assert_eq!(last["args"], arguments);
        assert!(slices.iter().any(|slice| slice["name"] == "vkQueueSubmit" && slice["tid"].is_u64()), "{slices:?}");
    });
}

#[test]
fn vulkan_shader_profilers_example_configuration_collects_the_recording() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let mut example = TraceConfig::of([DataSource::all_but_toplevel()]);
        example.buffer.fill_policy = config::DISCARD;
        let session = Session::start(program, "system", &example);
        assert_messages(&record(program, &[]).outcome, &[SENT]);
        let system = session.stop();
        system.assert_same_answers(&["report TRACE --json"]);
        system.assert_same_slices();

        let refused = program.shaderprof(&["record", "--traced", "-o", "/dev/null", "--", "true"]).exited_with(1);
        assert!(refused.stderr.contains("sends the trace from its file"), "{}", refused.stderr);
    });
}

#[test]
fn slices_are_on_the_clock_that_the_session_chose() {
    // Times are in seconds, because the wall clock has more digits than a number in JSON keeps.
    const ORDER: &str = "select name, ts / 1e9 as seconds from slice where name glob 's[et]*' order by ts";
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        // The default clock equals ours on a machine that has never been suspended. The wall clock is decades away.
        let builtin = Builtin { primary_trace_clock: config::CLOCK_REALTIME };
        let sessions = [
            (Session::start(program, "boot", &TraceConfig::vksp()), libc::CLOCK_BOOTTIME),
            (Session::start(program, "wall", &TraceConfig { builtin, ..TraceConfig::vksp() }), libc::CLOCK_REALTIME),
        ];
        assert_messages(&record(program, &[]).outcome, &["sent the recording to 2 Perfetto sessions"]);
        let Some([own]) = Trace::own(program).query([ORDER]) else { return };

        for (session, clock) in sessions {
            let [rows] = session.stop().query([ORDER]).unwrap();
            // The other producer marks the sessions' starts and ends on the default clock.
            let mut names = Vec::from_iter(rows.iter().map(|row| row["name"].as_str().unwrap()));
            names.dedup();
            assert_eq!(names, ["session began", "store", "session ends"]);
            // Being interrupted between the two readings can only make a difference larger.
            let difference = |_| -(clock_ns(libc::CLOCK_MONOTONIC) as i64) + clock_ns(clock) as i64;
            let offset = (0..100).map(difference).min().unwrap() as f64 / 1e9;
            let dispatches = Vec::from_iter(rows.iter().filter(|row| row["name"] == "store"));
            assert_eq!([dispatches.len(), own.len()], [2 * HALF as usize; 2]);
            for (row, own) in dispatches.into_iter().zip(&own) {
                let moved_by = row["seconds"].as_f64().unwrap() - own["seconds"].as_f64().unwrap();
                assert!((moved_by - offset).abs() < 0.02, "{moved_by} s, and not {offset} s");
            }
        }
    });
}

#[test]
fn draws_and_probes_come_through_a_session_that_compresses_into_a_file() {
    on_one_driver().must_run_on(LAVAPIPE).with_counting_clock().run(game, |program| {
        let _service = start_service(program);
        let config = TraceConfig {
            compression_type: config::DEFLATE,
            write_into_file: true,
            flush_period_ms: 10_000,
            ..TraceConfig::vksp()
        };
        let session = Session::start(program, "system", &config);
        record(program, &["--draws", "--zones", "--shader", "paint", "--heatmap", "map.png"]);
        let system = session.stop();

        let bytes = fs::read(program.path("system").join(Recording::FILE)).unwrap();
        assert!(!bytes.windows(11).any(|window| window == b"groupCountX"), "the service did not compress");
        assert!(system.report().shader("paint").regions.is_some());
        system.assert_same_answers(&REPORTS);
        system.assert_same_answers(&["report TRACE --heatmap OUT.png"]);
        system.assert_same_slices();
    });
}

#[test]
fn a_large_module_and_a_burst_of_work_pass_through_any_shared_memory() {
    on_one_driver().run(two_halves, |program| {
        let program = &program.with_variable(PADDING_VARIABLE, "8000").with_variable(HALF_VARIABLE, "5000");
        let _service = start_service(program);
        let tiny = Producer { name: "shaderprof".into(), shm_size_kb: 16 };
        for (folder, producer) in [("usual", None), ("tiny", Some(tiny))] {
            let session = Session::start(program, folder, &TraceConfig { producer, ..TraceConfig::vksp() });
            let recording = record(program, &[]);
            assert_messages(&recording.outcome, &[SENT]);
            assert!(recording.path.metadata().unwrap().len() > 5 << 20, "the module fits into the shared memory");
            let system = session.stop();
            system.assert_same_answers(&["report TRACE --json --dispatches", "extract TRACE -d 150 -o OUT.spv"]);
            let Some(slices) = system.slices() else { continue };
            assert_eq!(slices.iter().filter(|slice| slice["name"] == "store").count(), 10_000);
        }
    });
}

#[test]
fn one_session_holds_runs_that_overlap() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        let first = record_first_half(program);
        let other = with_own_sockets(program).with_variable(HALF_VARIABLE, "5");
        other.under(&["record", "--traced", "-o", "other.pftrace"]).succeeded();
        let first = record_second_half(program, first).report;
        let system = session.stop();

        let report = system.report();
        assert_notes(&report, &[]);
        assert_eq!((report.complete, report.dispatches, report.processes.len()), (true, 2 * HALF + 10, 2));
        let other_ns = program.shaderprof(&["report", "other.pftrace", "--json"]).json()["gpu_ns"].as_u64().unwrap();
        assert_eq!(report.gpu_ns, first.gpu_ns + other_ns);
        let pid = first.processes[0].pid;
        system.assert_same_answers(&[&format!("extract TRACE -d 4 --process {pid} -o OUT.spcap")]);
        let Some(slices) = system.slices() else { return };
        let is_firsts = slices.iter().filter(|slice| slice["name"] == "store").map(|slice| slice["pid"] == pid);
        assert_eq!((is_firsts.clone().count(), is_firsts.filter(|&is| is).count()), (16, 6));
    });
}

#[test]
fn each_session_gets_what_its_configuration_asks_for() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let start =
            |folder, sources: &[DataSource]| Session::start(program, folder, &TraceConfig::of(sources.to_vec()));
        let unnamed = start("unnamed", &[DataSource::all_track_events()]);
        let twice = start("twice", &[DataSource::track_events("vksp"), DataSource::track_events("vk*")]);
        let other = start("other", &[DataSource::track_events("clvk")]);
        record(program, &[]);

        for session in [unnamed, twice] {
            session.stop().assert_same_answers(&["report TRACE --json --dispatches"]);
        }
        let other = other.stop();
        for line in ["report TRACE", "extract TRACE -d 0 -o OUT.spv", "isa TRACE", "diff TRACE TRACE"] {
            other.assert_refuses(line, "without shaderprof's records; run `shaderprof record --traced` while");
        }
    });
}

#[test]
fn a_window_on_demand_is_sent_while_the_program_runs_on_or_before_it_is_ended() {
    on_one_driver().run(game, |program| {
        let _service = start_service(program);
        for (folder, flag) in [("ended", "--exit-after"), ("running", "--draws")] {
            let session = Session::start(program, folder, &TraceConfig::vksp());
            let endless = program.with_variable(Game::FRAMES_VARIABLE, "0");
            let mut running = start_recording(&endless, &["--on-demand", "--frames=7", flag]);
            running.wait_for_text("waiting for the trigger", 1);
            running.wait_for_output_that("every pose", |output| output.len() >= program.output.len());
            running.signal(libc::SIGUSR1);
            running.wait_for_text(SENT, 1);
            let system = session.stop();
            if flag != "--exit-after" {
                fs::write(program.path(Game::QUIT), "").unwrap();
            }
            assert_messages(&finish_recording(program, running).outcome, &[SENT]);
            assert_eq!(system.report().passes[0].calls, 7);
            system.assert_same_answers(&["report TRACE --json"]);
        }
    });
}

#[test]
fn after_ctrl_c_the_session_still_gets_what_was_recorded() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        let running = record_first_half(program);
        running.signal_job(libc::SIGINT);
        assert_messages(&running.finish().exited_with(128 + libc::SIGINT), &[SENT]);
        let system = session.stop();
        assert_eq!(system.report().dispatches, HALF);
        system.assert_same_answers(&["report TRACE --json --dispatches"]);
    });
}

#[test]
fn the_program_sees_nothing_of_the_feeder_and_an_earlier_trace_is_not_sent() {
    on_one_driver().run(two_halves, |program| {
        program.record(&[]);
        let _service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        let [plain, traced] = [None, Some("--traced")].map(|flag| {
            let mut command = with_own_sockets(program).tool(shaderprof_binary());
            command.args(["record", "-o", Recording::FILE]).args(flag).args(["--", "ls", "/proc/self/fd"]);
            Running::start(command).finish().exited_with(1)
        });
        assert_eq!(traced.stdout.lines().count(), plain.stdout.lines().count(), "{traced}");
        // A launcher that took the feeder for a part of the program would say that it waits for that.
        assert_eq!(traced.stderr, plain.stderr);
        session.stop().assert_refuses("report TRACE", "without shaderprof's records");
    });
}
