//! A trace's own records, for what a report only sums up.

use shaderprof_suite::prelude::*;
use shaderprof_trace::{CallKind, Execution, Process, WorkKind};

/// The trace of a program that has one process.
pub struct Trace {
    pub process: Process,
    pub executions: Vec<Execution>,
}

impl Trace {
    pub fn of(recording: &Recording) -> Self {
        let mut executions = Vec::new();
        let processes = shaderprof_trace::read(&recording.path, |execution| executions.push(*execution)).unwrap();
        let [process] = processes.try_into().unwrap();
        Self { process, executions }
    }

    pub fn of_kind(&self, kind: WorkKind) -> impl Iterator<Item = &Execution> {
        self.executions.iter().filter(move |execution| execution.kind == kind)
    }

    /// The frame of each call of this kind.
    pub fn frames_of(&self, kind: CallKind) -> Vec<u64> {
        self.process.calls.iter().filter(|call| call.kind == kind).map(|call| call.frame).collect()
    }
}
