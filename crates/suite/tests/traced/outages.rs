//! Trouble with the service is one message. The program, its status and our own trace are as they would be without it.

use std::fs;

use shaderprof_suite::prelude::*;

use crate::config::TraceConfig;
use crate::perfetto::{Session, start_service};
use crate::programs::*;

const ABSENT: &str = "warning: no Perfetto service can be reached at ";

#[test]
fn an_absent_service_is_one_message() {
    on_one_driver().run(two_halves, |program| {
        let message = format!("{ABSENT}{}: ", program.path("producer.sock").display());
        assert_messages(&record(program, &[]).outcome, &[&format!("{message}No such file")]);
        // A service that is killed leaves its socket behind.
        drop(start_service(program));
        assert_messages(&record(program, &[]).outcome, &[&format!("{message}Connection refused")]);
    });
}

#[test]
fn a_service_without_a_session_is_one_message() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        assert_messages(&record(program, &[]).outcome, &["warning: no Perfetto session collects"]);
    });
}

#[test]
fn a_service_that_goes_away_is_one_message() {
    on_one_driver().run(two_halves, |program| {
        let service = start_service(program);
        let _session = Session::start(program, "system", &TraceConfig::vksp());
        let mut running = record_first_half(program);
        drop(service);
        running.wait_for_text("has gone away", 1);
        let outcome = record_second_half(program, running).outcome;
        assert_messages(&outcome, &["warning: the Perfetto service has gone away"]);
    });
}

#[test]
fn a_service_that_hangs_is_one_message() {
    on_one_driver().run(two_halves, |program| {
        let service = start_service(program);
        let _session = Session::start(program, "system", &TraceConfig::vksp());
        let running = record_first_half(program);
        service.signal(libc::SIGSTOP);
        let outcome = record_second_half(program, running).outcome;
        assert_messages(&outcome, &["warning: the Perfetto service does not answer"]);
        // It hangs from the start of the next run.
        assert_messages(&record(program, &[]).outcome, &["warning: no Perfetto session collects"]);
    });
}

#[test]
fn a_service_that_stops_for_a_while_loses_nothing() {
    on_one_driver().run(two_halves, |program| {
        let service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        let program = &program.with_variable(HALF_VARIABLE, "5000");
        let mut running = record_first_half(program);
        service.signal(libc::SIGSTOP);
        resume(program);
        running.wait_for_output_that("both halves", |output| output == program.output);
        service.signal(libc::SIGCONT);
        finish_recording(program, running);
        session.stop().assert_same_answers(&["report TRACE --json --dispatches"]);
    });
}

#[test]
fn a_service_that_appears_later_is_fed() {
    on_one_driver().run(two_halves, |program| {
        let mut running = record_first_half(program);
        let _service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        running.wait_for_text(STARTED, 1);
        assert_messages(&record_second_half(program, running).outcome, &[ABSENT, STARTED, SENT]);
        assert_eq!(session.stop().report().dispatches, 2 * HALF);
    });
}

/// The process that feeds this case's trace.
fn feeder_of(program: &Program) -> i32 {
    let trace = program.path(Recording::FILE).canonicalize().unwrap();
    let expected = format!("shaderprof\0--internal-feeder\0{}\0", trace.display());
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    let feeder =
        processes.find(|entry| fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line == expected));
    feeder.unwrap().file_name().to_str().unwrap().parse().unwrap()
}

#[test]
fn the_death_of_the_process_with_the_sdk_is_one_message() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let _session = Session::start(program, "system", &TraceConfig::vksp());
        let running = record_first_half(program);
        // SAFETY: `kill` takes no pointers, so it touches none of our memory.
        unsafe { libc::kill(feeder_of(program), libc::SIGKILL) };
        assert_messages(&record_second_half(program, running).outcome, &["the process that feeds it has died"]);
    });
}
