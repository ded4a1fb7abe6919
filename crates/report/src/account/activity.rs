//! Keeps when the GPU was working, in memory that grows with the submits and not with the executions.

use std::collections::BTreeMap;

use shaderprof_base::{Nanoseconds, ObjectId};
use shaderprof_trace::{Execution, Submit, WorkKind};

/// A pause inside a submit ends a stretch only if it is at least this long. Shorter ones are only added up.
const SHORTEST_PAUSE: Nanoseconds = Nanoseconds(1_000_000);

/// Consecutive work of one submit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch {
    pub process: usize,
    pub submit: Submit,
    pub start: Nanoseconds,
    pub end: Nanoseconds,
    /// Its length without the short pauses in it.
    pub busy_ns: Nanoseconds,
    /// The part of `busy_ns` that went to copies.
    pub transfer_ns: Nanoseconds,
    /// If its last work is a copy, the id of that command's name.
    pub last_copy: Option<ObjectId>,
    /// When its last work other than a copy ended.
    pub last_result: Option<Nanoseconds>,
}

#[derive(Default)]
pub(crate) struct Activity {
    /// The stretches, in each process's order of submission. A trace from before submits were recorded has none.
    pub stretches: Vec<Stretch>,
}

impl Activity {
    /// When the account of each process begins, by its index. That is at its first submit, unless it had earlier frames.
    /// Their work is not in the trace and may still have kept the GPU busy, so it then begins with its first work.
    pub fn beginnings(&self) -> BTreeMap<usize, Nanoseconds> {
        let mut firsts = BTreeMap::new();
        for Stretch { process, submit, start, .. } in &self.stretches {
            let (frame, at, work) = firsts.entry(*process).or_insert((submit.frame, submit.at, *start));
            (*frame, *at, *work) = (submit.frame.min(*frame), submit.at.min(*at), *start.min(work));
        }
        firsts
            .into_iter()
            .map(|(process, (frame, at, work))| (process, if frame > 0 { work } else { at.min(work) }))
            .collect()
    }

    /// Adds any execution but a draw, whose time is its pass's.
    pub fn add(&mut self, execution: &Execution) {
        let Execution { process, start: Some(start), submit: Some(submit), .. } = *execution else { return };
        let duration = execution.outcome.nanoseconds().unwrap_or_default();
        let goes_on = |last: &Stretch| {
            (last.process, last.submit) == (process, submit) && (last.end..last.end + SHORTEST_PAUSE).contains(&start)
        };
        if !self.stretches.last().is_some_and(goes_on) {
            let (busy_ns, transfer_ns, last_copy, last_result) = Default::default();
            let stretch = Stretch { process, submit, start, end: start, busy_ns, transfer_ns, last_copy, last_result };
            self.stretches.push(stretch);
        }
        let Some(stretch) = self.stretches.last_mut() else { return };
        stretch.end = start + duration;
        stretch.busy_ns += duration;
        if execution.kind == WorkKind::Copy {
            stretch.transfer_ns += duration;
            stretch.last_copy = Some(execution.object);
        } else {
            (stretch.last_copy, stretch.last_result) = (None, Some(stretch.end));
        }
    }
}
