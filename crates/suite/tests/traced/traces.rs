//! Reads the service's trace and ours in the same ways. Each has the same name in a folder of its own, so that what
//! shaderprof prints for them can be compared whole.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use shaderprof_suite::prelude::*;
use shaderprof_suite::{Report, shaderprof_binary};

/// Each slice of the program with all that is known of it, apart from its category and its start.
const SLICES: &str = "select slice.name, dur, depth, track.name as track, tid,
        coalesce(queue_process.pid, thread_process.pid) as pid,
        (select group_concat(key || '=' || display_value) from
            (select * from args where args.arg_set_id = slice.arg_set_id and key glob 'debug.*' order by key)) as args
    from slice join track on track.id = slice.track_id
        left join process_track on process_track.id = track.id
        left join process as queue_process on queue_process.upid = process_track.upid
        left join thread_track on thread_track.id = track.id
        left join thread using (utid)
        left join process as thread_process on thread_process.upid = thread.upid
    where category != 'bystander' order by pid, tid, track, ts, slice.id";
const CATEGORIES: &str = "select distinct category from slice order by 1";
const FAULTS: &str = "select name, value from stats where value > 0 and severity in ('error', 'data_loss')";

pub struct Trace {
    program: Program,
    folder: PathBuf,
}

impl Trace {
    pub fn in_folder(program: &Program, folder: &str) -> Self {
        Self { program: program.clone(), folder: program.path(folder) }
    }

    /// The trace that `record` itself wrote.
    pub fn own(program: &Program) -> Self {
        Self::in_folder(program, "")
    }

    /// Runs shaderprof with the words of `line`, of which `TRACE` stands for this trace.
    pub fn run(&self, line: &str) -> Outcome {
        let mut command = self.program.tool(shaderprof_binary());
        command.args(line.replace("TRACE", Recording::FILE).split(' ')).current_dir(&self.folder);
        self.program.run(command)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.run("report TRACE --dispatches --json").succeeded().json()
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        Report::deserialize(self.json()).unwrap()
    }

    #[track_caller]
    pub fn assert_refuses(&self, line: &str, reason: &str) {
        let outcome = self.run(line).exited_with(1);
        assert!(outcome.stderr.contains(reason) && outcome.stderr.contains(Recording::FILE), "{outcome}");
        assert!(outcome.stdout.is_empty(), "{outcome}");
    }

    /// Fails the test unless each command prints the same for this trace as for ours, and writes the same to `OUT`.
    #[track_caller]
    pub fn assert_same_answers(&self, lines: &[&str]) {
        for line in lines {
            let [system, own] = [self, &Self::own(&self.program)].map(|trace| {
                let Outcome { stdout, stderr, .. } = trace.run(line).succeeded();
                let file = line.split(' ').find(|word| word.starts_with("OUT"));
                (stdout + &stderr, file.map(|name| fs::read(trace.folder.join(name)).unwrap()))
            });
            assert_eq!(system.0, own.0, "{line}");
            assert!(system.1 == own.1, "the files of `{line}` differ");
        }
    }

    /// The rows of each query in Perfetto's trace processor.
    pub fn query<const N: usize>(&self, queries: [&str; N]) -> Option<[Vec<Value>; N]> {
        let own = Recording::read(&self.program, self.run("--version"));
        Recording { path: self.folder.join(Recording::FILE), ..own }.query(queries)
    }

    /// The slices that Perfetto finds, after a check that it had no trouble with them and that they have our category.
    #[track_caller]
    pub fn slices(&self) -> Option<Vec<Value>> {
        let [slices, categories, faults] = self.query([SLICES, CATEGORIES, FAULTS])?;
        assert!(faults.is_empty(), "{faults:?}");
        assert_eq!(Vec::from_iter(categories.iter().map(|row| &row["category"])), ["bystander", "vksp"]);
        Some(slices)
    }

    /// Fails the test unless Perfetto finds the same slices as in our own trace, on tracks of the program.
    #[track_caller]
    pub fn assert_same_slices(&self) {
        let own = Self::own(&self.program);
        let Some((slices, [own_slices])) = self.slices().zip(own.query([SLICES])) else { return };
        assert_eq!(slices.len(), own_slices.len());
        let pid = own.report().processes[0].pid;
        for (mut slice, own_slice) in slices.into_iter().zip(own_slices) {
            // Each snapshot of the clocks relates them a little differently, which changes a slice that spans one.
            let [duration, own_duration] = [&slice, &own_slice].map(|slice| slice["dur"].as_i64().unwrap());
            assert!(duration.abs_diff(own_duration) <= duration.unsigned_abs() / 100 + 1000, "{slice} {own_slice}");
            slice["dur"] = own_duration.into();
            assert_eq!((&slice, &slice["pid"]), (&own_slice, &pid.into()));
        }
    }
}

/// Fails the test unless the report has exactly one note on Perfetto for each of `parts`.
#[track_caller]
pub fn assert_notes(report: &Report, parts: &[&str]) {
    let notes = Vec::from_iter(report.notes.iter().filter(|note| note.contains("Perfetto")));
    let has = |part: &&str| notes.iter().any(|note| note.contains(part));
    assert!(notes.len() == parts.len() && parts.iter().all(has), "{notes:?}");
}
