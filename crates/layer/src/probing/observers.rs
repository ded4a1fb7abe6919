//! Follows probed work through command buffers and submits.

use std::sync::Arc;

use shaderprof_gpu::{Access, Commands};
use shaderprof_trace::Writer;

use super::resources::ProbeResources;
use super::results::Results;
use super::uses::{Prologue, RunSize, SubmittedRuns, Uses};
use crate::device::{Device, Queue};
use crate::recording::{
    Encoder, ExecutedSecondary, Finished, GroupNeeds, Recording, RecordingObserver, Stamp, SubmissionObserver, Work,
};
use crate::tracking::{Attachments, Program};

pub struct ProbedRecording {
    resources: Arc<ProbeResources>,
    uses: Uses,
}

impl ProbedRecording {
    pub fn new(resources: Arc<ProbeResources>) -> Self {
        Self { resources, uses: Uses::default() }
    }
}

impl RecordingObserver for ProbedRecording {
    fn before_work(&mut self, encoder: &mut Encoder, work: &Work, _: Option<&Arc<Program>>) {
        if let Work::Pass { far_corner } = *work
            && !encoder.destination.is_protected
        {
            self.uses.begin_pass(&self.resources, encoder, far_corner);
        }
    }

    fn after_work(&mut self, _: &mut Encoder, work: &Work, program: Option<&Arc<Program>>, _: [Stamp; 2]) {
        let Some(program) = program.filter(|program| program.is_altered) else { return };
        let launched = match *work {
            Work::Dispatch { grid, .. } => {
                RunSize { size: (!grid.indirect).then_some(grid.groups), base: [grid.base[0], grid.base[1]] }
            }
            Work::Rays { size } => RunSize { size: (size != [0; 3]).then_some(size), base: [0; 2] },
            _ => RunSize::default(),
        };
        self.uses.run(program, launched);
    }

    fn after_secondary(&mut self, _: &mut Encoder, secondary: &ExecutedSecondary) {
        if let Some(uses) = secondary.recording.attachments.get() {
            self.uses.execute(uses);
        }
    }

    fn end(self: Box<Self>, attachments: &Attachments) {
        if !self.uses.is_empty() {
            attachments.attach(self.uses);
        }
    }
}

pub struct ProbedSubmission {
    resources: Arc<ProbeResources>,
    results: Arc<Results>,
    in_window: bool,
    runs: SubmittedRuns,
    /// What must precede the newest group.
    prologue: Prologue,
}

impl ProbedSubmission {
    pub fn new(resources: Arc<ProbeResources>, results: Arc<Results>, in_window: bool) -> Self {
        Self { resources, results, in_window, runs: SubmittedRuns::default(), prologue: Prologue::default() }
    }
}

impl SubmissionObserver for ProbedSubmission {
    fn needs_own_group(&self, recording: &Recording) -> bool {
        recording.attachments.get().is_some_and(Uses::lacks_extent)
    }

    fn add_group(&mut self, queue: &Queue, group: &[&Arc<Recording>], _: usize) -> GroupNeeds {
        let uses = group.iter().filter_map(|recording| recording.attachments.get());
        let prologue = Prologue::for_group(&self.resources, queue.device.session, uses, self.in_window, &mut self.runs);
        let Some(prologue) = prologue else { return GroupNeeds::default() };
        self.prologue = prologue;
        GroupNeeds { commands_before: self.prologue.has_commands(), commands_after: true, timestamps: false }
    }

    fn record_before(&mut self, commands: Commands) {
        self.prologue.record(commands);
    }

    fn record_after(&mut self, _: &Device, commands: Commands) {
        commands.barrier(Access::ALL, Access::HOST_READ);
    }

    fn finished(&mut self, _: &Finished, _: Option<&mut Writer>) {
        self.results.count(&self.runs);
    }
}
