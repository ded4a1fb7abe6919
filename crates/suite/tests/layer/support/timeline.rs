//! Compares a trace's times with the program's own, and asks Perfetto whether the trace is sound.

use std::env;
use std::fs::{self, File};
use std::io::Write;

use serde::Deserialize;
use serde_json::Value;
use shaderprof_suite::clock_ns;
use shaderprof_suite::prelude::*;

use super::planted::{ROUND, assert_rounds};

/// Names the file that [`watched`] appends to.
const SPANS_VARIABLE: &str = "SPANS";

/// Allows for an estimated offset between the clocks.
const SLACK_NS: u64 = 1_000_000;

/// In a program: whether [`assert_watched_rounds`] started it.
pub fn is_watched() -> bool {
    env::var_os(SPANS_VARIABLE).is_some()
}

/// In a program: executes a command buffer that holds one round, and notes from when to when.
pub fn watched(gpu: &Gpu, round: vk::CommandBuffer) {
    let submitted = clock_ns(libc::CLOCK_MONOTONIC);
    gpu.execute(&[round]);
    let finished = clock_ns(libc::CLOCK_MONOTONIC);
    if let Some(path) = env::var_os(SPANS_VARIABLE) {
        let file = File::options().create(true).append(true).open(path);
        writeln!(file.unwrap(), "[{submitted}, {finished}]").unwrap();
    }
}

/// Records a program whose rounds are all [`watched`]. Each must lie between its submit and the end of the wait.
pub fn assert_watched_rounds(program: &Program) -> Recording {
    let recording = program.with_variable(SPANS_VARIABLE, "spans").record(&[]);
    let spans = fs::read_to_string(program.path("spans")).unwrap();
    let parse = |line| serde_json::from_str(line).unwrap();
    let spans: Vec<[u64; 2]> = spans.lines().map(parse).collect();
    assert_rounds(&recording.report, spans.len() as u64);

    let rounds = recording.report.dispatch_list.chunks(ROUND as usize);
    for (round, [submitted, finished]) in rounds.zip(&spans) {
        let gpu_ns: u64 = round.iter().map(|row| row.gpu_ns).sum();
        assert!(gpu_ns <= finished - submitted, "longer than the wait: {round:#?}");
    }

    if let Some(slices) = sound_slices(&recording) {
        let dispatches = of_category(&slices, "gpu");
        assert_eq!(dispatches.len() as u64, recording.report.dispatches);
        for (round, [submitted, finished]) in dispatches.chunks(ROUND as usize).zip(&spans) {
            for slice in round {
                assert!(
                    slice.ts + SLACK_NS >= *submitted && slice.end() <= finished + SLACK_NS,
                    "{slice:?} is outside {submitted}..{finished}"
                );
            }
        }
    }
    recording
}

/// A slice as Perfetto reads it.
#[derive(Debug, Deserialize)]
pub struct Slice {
    pub name: String,
    pub category: String,
    pub ts: u64,
    /// -1 if the slice never ends.
    dur: i64,
    pub track: u64,
    pub track_name: Option<String>,
    pub dispatch_id: Option<u64>,
    pub groups_x: Option<u32>,
}

impl Slice {
    pub fn end(&self) -> u64 {
        self.ts + self.dur as u64
    }

    pub fn contains(&self, other: &Slice) -> bool {
        self.ts <= other.ts && other.end() <= self.end()
    }
}

/// Every slice in order of time, once Perfetto has found no error, no open slice and no two that
/// overlap on a track without nesting. `None` if there is no trace processor.
pub fn sound_slices(recording: &Recording) -> Option<Vec<Slice>> {
    let [errors, rows] = recording.query([
        "select name, value from stats where value > 0 and severity in ('error', 'data_loss')",
        "select s.name, category, ts, dur, track_id as track, t.name as track_name,
            extract_arg(s.arg_set_id, 'debug.dispatchId') as dispatch_id,
            extract_arg(s.arg_set_id, 'debug.groupCountX') as groups_x
         from slice s join track t on t.id = track_id order by ts, dur desc",
    ])?;
    assert_eq!(errors, [] as [Value; 0]);
    let slices = Vec::<Slice>::deserialize(Value::Array(rows)).unwrap();
    for (index, slice) in slices.iter().enumerate() {
        assert!(slice.dur >= 0, "never ends: {slice:?}");
        let begun_within = slices[index + 1..].iter().take_while(|s| s.ts < slice.end());
        for other in begun_within.filter(|other| other.track == slice.track) {
            assert!(slice.contains(other), "{slice:?} overlaps {other:?}");
        }
    }
    Some(slices)
}

pub fn of_category<'a>(slices: &'a [Slice], category: &str) -> Vec<&'a Slice> {
    let wanted = |slice: &&Slice| slice.category == category;
    slices.iter().filter(wanted).collect()
}

/// The trace is sound and has these numbers of slices in these categories.
#[track_caller]
pub fn assert_slice_counts(recording: &Recording, expected: &[(&str, usize)]) {
    if let Some(slices) = sound_slices(recording) {
        for (category, count) in expected {
            assert_eq!(of_category(&slices, category).len(), *count, "{category}");
        }
    }
}
