//! `record --on-demand` and `--exit-after`.

use std::fs;
use std::io::Write;

use shaderprof_suite::parts::{DriverLog, set_name};

use crate::support::*;

const RECORD: [&str; 3] = ["record", "-o", Recording::FILE];

fn record_with<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&RECORD, flags].concat()
}

#[test]
fn a_signal_starts_a_window_of_sixty_frames_and_the_program_runs_on() {
    plain().run(game, |program| {
        let mut running = program.start_waiting(&record_with(&["--draws"]));
        assert!(!program.path(Recording::FILE).exists());
        running.signal(libc::SIGUSR1);
        running.wait_for_text("the program runs on", 1);
        let while_running = fs::read(program.path(Recording::FILE)).unwrap();
        program.quit();

        let Recording { outcome, report, path } = Recording::read(program, running.finish().succeeded());
        program.assert_same_output(&outcome);
        assert!(outcome.stderr.find("recording started: 60").unwrap() < outcome.stderr.find("recording done").unwrap());
        assert_eq!((report.complete, report.draws, report.untimed), (true, 60, 0));
        assert_eq!(report.shader("paint").calls, 60, "a shader from before the trigger has its name");
        assert!(fs::read(path).unwrap() == while_running);
    });
}

#[test]
fn enter_counts_only_at_a_terminal_and_the_end_of_input_never_does() {
    plain().on_one_driver().run(game, |program| {
        let command = || program.endless().command_under(&record_with(&["--on-demand", "--exit-after", "--frames=3"]));
        let (mut running, mut keyboard) = Running::start_at_terminal(command());
        running.wait_for_text("press Enter", 1);
        running.wait_for_output();
        keyboard.write_all(b"\n").unwrap();
        assert_eq!(Recording::read(program, running.finish().succeeded()).report.passes[0].calls, 3);

        // The program's 300 frames leave time for a false trigger.
        let finite = program.with_variable(Game::FRAMES_VARIABLE, "300");
        let command = || finite.command_under(&record_with(&["--on-demand", "--frames=1"]));
        let earlier = fs::read(program.path(Recording::FILE)).unwrap();
        let (at_terminal, mut keyboard) = Running::start_at_terminal(command());
        keyboard.write_all(b"\x04").unwrap();
        let at_terminal = at_terminal.finish();
        fs::write(program.path("lines"), "\n\n").unwrap();
        let from_file = Running::start_reading(command(), fs::File::open(program.path("lines")).unwrap().into());
        for outcome in [at_terminal, from_file.finish()] {
            assert_says(&outcome.exited_with(1).stderr, &["the program ended before Enter or SIGUSR1"]);
        }
        assert!(fs::read(program.path(Recording::FILE)).unwrap() == earlier, "the earlier trace is kept");
    });
}

#[test]
fn until_the_trigger_the_driver_gets_only_the_programs_own_shaders() {
    plain().with_counting_clock().on_one_driver().run(game, |program| {
        let log = DriverLog::of(program);
        let running = log.program.start_waiting(&["profile", "--exit-after"]);
        assert_eq!(log.modules().len(), 2);
        running.signal(libc::SIGUSR1);
        running.finish().succeeded();
        assert!(log.modules().iter().any(|module| module.reads_clock));
        let paint = &program.json_file("shaderprof-profile/profile.json")["shaders"];
        let paint = paint.as_array().unwrap().iter().find(|shader| shader["name"] == "paint").unwrap();
        assert!(paint["clock"]["ns_per_tick"].is_number(), "a later submit calibrates the clock: {paint}");
    });
}

#[test]
fn commands_from_before_the_trigger_count_by_submit() {
    plain().with_counting_clock().run(game, |program| {
        let whole = program.record(&["--skip", "4", "--frames", "4"]).report.gpu_ns;
        let running = program.recording_once().start_waiting(&record_with(&["--exit-after", "--frames", "8"]));
        running.signal(libc::SIGUSR1);
        let Recording { outcome, report, .. } = Recording::read(program, running.finish().succeeded());
        program.assert_same_output(&outcome);
        assert_eq!((report.complete, report.untimed, report.gpu_ns), (true, 0, 2 * whole));
        assert!(report.notes.iter().any(|note| note.contains("before the trigger")), "{:?}", report.notes);
    });
}

#[test]
fn a_late_trace_has_the_code_and_the_name_of_a_module_that_is_long_gone() {
    let setup = Setup::vulkan(1, 2).instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION);
    Case::new(setup).on_one_driver().run(
        |gpu| {
            let (canvas, [corners, paint]) = (canvas(gpu), shaders());
            let create = |shader: &Shader| validated!(gpu.create_shader_module(&shader.module_info(), None)).unwrap();
            let module = create(&paint);
            set_name(gpu, module, Some(c"gone"));
            let pipeline =
                canvas.pipeline(&[corners.stage_info(gpu.module(&corners)), paint.stage_info(module)], |_| {});
            validated!(gpu.destroy_shader_module(module, None));
            // The layer forgets destroyed modules in its own time, whenever there are many more of them.
            for _ in 0..40 {
                validated!(gpu.destroy_shader_module(create(&paint), None));
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            play_pipeline(&canvas, pipeline);
        },
        |program| {
            let running = program.start_waiting(&record_with(&["--exit-after", "--frames=2"]));
            running.signal(libc::SIGUSR1);
            running.finish().succeeded();
            program.shaderprof(&["extract", Recording::FILE, "--shader", "gone", "-o", "gone.spv"]).succeeded();
        },
    );
}

#[test]
fn exit_after_asks_politely_and_then_ends_every_descendant() {
    plain().on_one_driver().run(game, |program| {
        let script = "sh -c 'trap \"\" TERM; echo $$ >stubborn; exec sleep 600' & \
                      sh -c 'trap \"touch asked; exit\" TERM; while :; do sleep 0.05; done' & \
                      until [ -s stubborn ]; do sleep 0.05; done; \"$@\"; exit 9";
        // The shell's own child becomes shaderprof's, and is none of the program's.
        let mut command = program.endless().tool("sh");
        command
            .args(["-c", "sleep 600 & echo $! >stranger; exec \"$@\"", "sh"])
            .arg(shaderprof_suite::shaderprof_binary());
        command.args(record_with(&["--exit-after", "--skip=2", "--frames=5", "--", "sh", "-c", script, "sh"]));
        command.args(program.command_line());
        let report = Recording::read(program, program.run(command).succeeded()).report;
        assert_eq!((report.complete, report.passes[0].calls), (true, 5));
        let [stubborn, stranger] = ["stubborn", "stranger"].map(|name| fs::read_to_string(program.path(name)).unwrap());
        let mut kill = program.tool("sh");
        kill.args(["-c", &format!("kill {stranger}")]);
        program.run(kill).succeeded();
        assert!(program.path("asked").exists() && !fs::exists(format!("/proc/{}", stubborn.trim())).unwrap());
    });
}

#[test]
fn ctrl_c_keeps_the_frames_so_far_and_says_so_if_there_are_none() {
    plain().on_one_driver().run(game, |program| {
        let running = program.start_waiting(&RECORD);
        running.signal_job(libc::SIGINT);
        assert_says(&running.finish().exited_with(130).stderr, &["interrupted before"]);

        let mut running = program.start_waiting(&record_with(&["--frames", "100000000"]));
        running.signal(libc::SIGUSR1);
        running.wait_for_text("recording started", 1);
        shaderprof_suite::wait_until("a pass is in the trace", || {
            program.shaderprof(&["report", Recording::FILE]).stdout.contains("paint")
        });
        running.signal_job(libc::SIGINT);
        let Recording { outcome, report, .. } = Recording::read(program, running.finish().exited_with(130));
        assert!(report.passes[0].calls > 0 && outcome.stderr.contains("paint"), "{outcome}");
    });
}
