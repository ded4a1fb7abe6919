//! A trace's own records, for what a report only sums up.

use shaderprof_suite::prelude::*;
use shaderprof_trace::{Attachment, CallKind, Execution, Process, WorkKind};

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

    /// The attachments of each pass, each in the form `name FORMAT xSAMPLES #number`.
    pub fn targets(&self) -> Vec<Vec<String>> {
        let describe = |Attachment { format, samples, name, is_presented, number }: &Attachment| {
            let image = if *is_presented { "presented".into() } else { format!("#{number}") };
            format!("{name} {format} x{samples} {image}").trim_start().to_owned()
        };
        let of_pass = |pass: &Execution| self.process.catalog.attachments(pass.target).iter().map(describe).collect();
        self.of_kind(WorkKind::Pass).map(of_pass).collect()
    }

    /// The frame of each call of this kind.
    pub fn frames_of(&self, kind: CallKind) -> Vec<u64> {
        self.process.calls.iter().filter(|call| call.kind == kind).map(|call| call.frame).collect()
    }
}
