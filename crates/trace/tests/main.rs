//! What is written reads back, and what is damaged is refused.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

mod system_traces;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shaderprof_base::{DispatchId, ModuleHash, Nanoseconds, ObjectId};
use shaderprof_trace::{
    Error, Execution, Map, Outcome, Probed, Process, Program, StageRecord, Timing, Work, WorkKind, Writer,
    drop_torn_packet, read_probed,
};
use tempfile::TempDir;

const QUEUE: ObjectId = ObjectId(1);

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.pftrace");
    (folder, path)
}

fn writer(path: &Path) -> Writer {
    let mut writer = Writer::open(path, "test", None, false).unwrap();
    writer.add_queue(QUEUE, "queue".into());
    writer
}

fn dispatch(id: u64, start: u64, end: u64) -> Work {
    Work {
        kind: WorkKind::Dispatch,
        object: ObjectId(2),
        dispatch_id: DispatchId(id),
        size: [1, 2, 3],
        count: 1,
        timing: Timing::Span { start: Nanoseconds(start), end: Nanoseconds(end) },
    }
}

fn read(path: &Path) -> Result<(Vec<Execution>, Vec<Process>), Error> {
    let mut executions = Vec::new();
    shaderprof_trace::read(path, |execution| executions.push(*execution)).map(|processes| (executions, processes))
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn executions_read_back_across_batches(
        rows in prop::collection::vec((any::<u64>(), any::<[u32; 3]>(), 0..1u64 << 40, any::<bool>()), 0..60),
    ) {
        let (_folder, path) = scratch();
        let (mut writer, mut now) = (writer(&path), 0);
        for &(id, size, duration, flush) in &rows {
            writer.work(QUEUE, &Work { size, ..dispatch(id, now, now + duration) });
            now += duration;
            flush.then(|| writer.flush(false)).transpose()?;
        }
        writer.flush(true)?;
        let read: Vec<_> = read(&path).unwrap().0.iter().map(|row| (row.dispatch_id, row.size, row.outcome)).collect();
        let written = rows.iter().map(|&(id, size, duration, _)| (DispatchId(id), size, Outcome::Measured(Nanoseconds(duration))));
        prop_assert_eq!(read, written.collect::<Vec<_>>());
    }
}

#[test]
fn overlap_is_charged_once_and_a_clock_step_changes_no_duration() {
    let (_folder, path) = scratch();
    let mut writer = writer(&path);
    let mut charge = |offset, start, end| {
        writer.set_clock_offset(QUEUE, Nanoseconds(offset));
        writer.work(QUEUE, &dispatch(0, start, end))
    };
    let charged = [charge(0, 1000, 1100), charge(0, 1050, 1130), charge(0, 1060, 1070), charge(-500, 1200, 1300)];
    assert_eq!(charged, [100, 30, 0, 100].map(Nanoseconds).map(Outcome::Measured));
}

#[test]
fn processes_share_a_file_and_each_module_is_in_it_once() {
    let ((_folder, path), module) = (scratch(), noise(100_000));
    let (mut first, mut second) = (writer(&path), writer(&path));
    for (writer, complete) in [(&mut first, true), (&mut second, false)] {
        writer.add_module(ModuleHash::of(&module), &module);
        writer.work(QUEUE, &dispatch(0, 0, 10));
        writer.flush(complete).unwrap();
    }
    assert!((100_000..120_000).contains(&fs::metadata(&path).unwrap().len()));
    let (executions, processes) = read(&path).unwrap();
    assert_eq!(executions.iter().map(|execution| execution.process).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(processes.iter().map(|process| process.complete).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_cut_trace_is_never_complete_and_a_torn_packet_can_be_dropped() {
    let (_folder, path) = scratch();
    let mut writer = writer(&path);
    for id in 0..2 {
        writer.work(QUEUE, &dispatch(id, id * 10, id * 10 + 5));
        writer.flush(id == 1).unwrap();
    }
    let bytes = fs::read(&path).unwrap();
    for length in 1..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        match read(&path) {
            Ok((_, processes)) => assert!(!processes[0].complete, "{length} bytes"),
            Err(error) => assert!(matches!(error, Error::Cut(_)), "{length} bytes: {error}"),
        }
    }
    drop_torn_packet(&path).unwrap();
    assert_eq!(read(&path).unwrap().0.len(), 1);
}

#[test]
fn a_size_limit_stops_at_a_whole_packet() {
    let ((_folder, path), module) = (scratch(), noise(10_000));
    let mut writer = Writer::open(&path, "test", Some(5000), false).unwrap();
    writer.add_module(ModuleHash::of(&module), &module);
    assert!(writer.flush(true).unwrap_err().to_string().contains("size limit of 5000 bytes"));
    assert!(!read(&path).unwrap().1[0].complete);
}

#[test]
fn a_file_that_is_not_a_trace_is_never_added_to() {
    let (_folder, path) = scratch();
    fs::write(&path, "notes").unwrap();
    assert!(Writer::open(&path, "test", None, false).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"notes");
}

#[test]
fn a_small_file_cannot_claim_much_memory() {
    let (_folder, path) = scratch();
    let mut programs = writer(&path);
    programs.add_program(Program { stages: vec![StageRecord::default(); 600_000], ..Program::default() });
    programs.flush(true).unwrap();
    assert!(read(&path).unwrap_err().to_string().contains("more than the limit of 524288 records"));

    fs::remove_file(&path).unwrap();
    let (mut names, name) = (writer(&path), "x".repeat(15 << 20));
    for _ in 0..8 {
        names.set_name(ObjectId(2), &name);
    }
    names.flush(true).unwrap();
    assert!(read(&path).unwrap_err().to_string().contains("over 64 times its size"));
}

fn mapped(width: u32, height: u32, ticks: Vec<f32>) -> Probed {
    Probed { map: Some(Map { width, height, executions: 1, ticks, ..Map::default() }), ..Probed::default() }
}

#[test]
fn the_last_results_of_each_shader_in_each_process_win() {
    let (_folder, path) = scratch();
    let mut writers = [writer(&path), writer(&path)];
    for (process, id, ticks) in [(0, 7, 1.0), (1, 7, 2.0), (0, 8, 3.0), (0, 7, 4.0)] {
        writers[process].add_probed(ObjectId(id), &mapped(1, 1, vec![ticks]));
    }
    let results = read_probed(&path, &read(&path).unwrap().1).unwrap();
    let ticks: Vec<_> = results.into_iter().map(|(process, probed)| (process, probed.map.unwrap().ticks[0])).collect();
    assert_eq!(ticks, [(0, 4.0), (0, 3.0), (1, 2.0)]);
}

#[test]
fn a_map_of_the_wrong_size_or_past_the_limit_is_refused() {
    for (width, height, reason) in [(3, 1, "has 8 bytes"), (1, 1, "limit"), (0, 1, "0 cells"), (!0, !0, "limit")] {
        let (_folder, path) = scratch();
        writer(&path).add_probed(ObjectId(1), &mapped(width, height, vec![1.0; 2]));
        let error = read_probed(&path, &read(&path).unwrap().1).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
