//! Sessions that have only a part of a recording. No figure from one may pass for that of the whole.

use crate::config::{self, Buffer, TraceConfig};
use crate::perfetto::{Session, start_service};
use crate::programs::*;
use crate::traces::{Trace, assert_notes};

/// It holds more than one batch's packets, and fewer than those of 10,000 dispatches.
fn with_small_buffer(fill_policy: u32) -> TraceConfig {
    TraceConfig { buffer: Buffer { size_kb: 640, fill_policy }, ..TraceConfig::vksp() }
}

#[test]
fn a_session_that_starts_late_gets_all_the_records_and_only_its_own_slices() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let mut running = record_first_half(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        running.wait_for_text(STARTED, 1);
        let outcome = record_second_half(program, running).outcome;
        assert_messages(&outcome, &["warning: no Perfetto session collects the category vksp yet", STARTED, SENT]);
        let system = session.stop();

        assert_notes(&system.report(), &["session began after the recording"]);
        let (mut report, own) = (system.json(), Trace::own(program).json());
        report["notes"] = own["notes"].clone();
        assert_eq!(report, own);
        system.assert_same_answers(&["extract TRACE -d 0 -o OUT.spcap", "extract TRACE -d 5 -o OUT.spcap"]);
        let Some(slices) = system.slices() else { return };
        let dispatches = Vec::from_iter(slices.iter().filter(|slice| slice["name"] == "store"));
        let is_second_half = |slice: &&serde_json::Value| slice["args"].as_str().unwrap().contains("groupCountX=2");
        assert!(dispatches.len() == HALF as usize && dispatches.iter().all(is_second_half), "{dispatches:?}");
    });
}

#[test]
fn a_session_that_ends_early_has_the_work_up_to_its_end_and_says_so() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let session = Session::start(program, "system", &TraceConfig::vksp());
        let running = record_first_half(program);
        let system = session.stop();
        let own = record_second_half(program, running);
        assert_messages(&own.outcome, &["a Perfetto session has ended before the recording"]);

        let report = system.report();
        assert_notes(&report, &["session ended before the recording did"]);
        let first_half_ns = own.report.dispatch_list[..HALF as usize].iter().map(|row| row.gpu_ns).sum();
        assert_eq!((report.complete, report.dispatches, report.gpu_ns), (false, HALF, first_half_ns));
        system.assert_same_answers(&["extract TRACE -d 2 -o OUT.spcap"]);
        system.assert_refuses("extract TRACE -d 3 -o OUT.spcap", "in the part that the Perfetto session lacks");
        assert!(!system.run("report TRACE").stdout.contains("did not end cleanly"));
        system.assert_refuses("diff TRACE ../TRACE", "has only a part of the recording");
    });
}

#[test]
fn a_buffer_that_is_too_small_gives_a_refusal_or_a_start_that_is_marked() {
    on_one_driver().run(two_halves, |program| {
        let _service = start_service(program);
        let ring = Session::start(program, "ring", &with_small_buffer(config::RING_BUFFER));
        let ring_with_next_run = Session::start(program, "next", &with_small_buffer(config::RING_BUFFER));
        let discarding = Session::start(program, "discarding", &with_small_buffer(config::DISCARD));
        let own = record(&program.with_variable(HALF_VARIABLE, "5000"), &[]).report;

        let ring = ring.stop();
        for line in ["report TRACE", "extract TRACE -d 0 -o OUT.spv"] {
            ring.assert_refuses(line, "lost the start of a recording");
        }
        // Perfetto still shows the slices that are left, on the program's queue.
        let left = "select count(*) as slices from slice join process_track on process_track.id = track_id
            join process using (upid) where slice.name = 'store' and category = 'vksp' and pid = ";
        if let Some([rows]) = ring.query([&format!("{left}{}", own.processes[0].pid)]) {
            assert!((1..10_000).contains(&rows[0]["slices"].as_u64().unwrap()), "{rows:?}");
        }

        let start = discarding.stop().report();
        assert_notes(&start, &["lost a part of the recording", "overflowed"]);
        assert!(!start.complete && (1..10_000).contains(&start.dispatches), "{}", start.dispatches);
        assert!(start.dispatch_list.iter().zip(&own.dispatch_list).all(|(a, b)| (a.id, a.gpu_ns) == (b.id, b.gpu_ns)));

        let next_run = record(program, &[]).report;
        let system = ring_with_next_run.stop();
        let report = system.report();
        assert_notes(&report, &["lost the start of 1 of its runs"]);
        assert_eq!((report.dispatches, report.gpu_ns), (next_run.dispatches, next_run.gpu_ns));
        system.assert_refuses("diff TRACE ../TRACE", "has only a part of the recording");
    });
}
