//! Plugs probing into the layer's core.

use std::sync::Arc;

use shaderprof_base::ObjectId;
use shaderprof_gpu::{Access, Commands};
use shaderprof_trace::Writer;

use super::Prober;
use super::subject::Twin;
use super::uses::{Prologue, Reach, Runs, Uses};
use crate::device::{Device, Queue};
use crate::recording::{
    Encoder, ExecutedSecondary, Finished, GroupNeeds, Recording, RecordingObserver, Stamp, SubmissionObserver,
    Substitute, Tool, Work,
};
use crate::tracking::{Attachments, Program};

/// The tool that puts probes into the running program's shaders.
pub struct Probing(pub Arc<Prober>);

impl Tool for Probing {
    fn object_named(&self, _: &Device, object: ObjectId, name: &str) {
        self.0.set_name(object, name);
    }

    fn substitute(&self, program: &Program, is_allowed: bool) -> Option<Substitute> {
        let twin = Twin::of(program).filter(|twin| twin.stands_in(is_allowed))?;
        Some(Substitute { handle: twin.handle, program: twin.program.clone() })
    }

    fn begin_recording(&self, _: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        Some(Box::new(ProbedRecording { prober: self.0.clone(), uses: Uses::default() }))
    }

    fn begin_submission(&self, _: &Queue, in_window: bool) -> Option<Box<dyn SubmissionObserver>> {
        let (runs, prologue) = Default::default();
        Some(Box::new(ProbedSubmission { prober: self.0.clone(), in_window, runs, prologue }))
    }

    fn end_round(&self, writer: &mut Writer, is_last: bool) {
        self.0.write_results(writer, is_last);
    }

    fn release(&self) {
        self.0.release();
    }
}

struct ProbedRecording {
    prober: Arc<Prober>,
    uses: Uses,
}

impl RecordingObserver for ProbedRecording {
    fn before_work(&mut self, encoder: &mut Encoder, work: &Work, _: Option<&Arc<Program>>) {
        if let Work::Pass { far_corner } = *work
            && !encoder.destination.is_protected
        {
            self.uses.begin_pass(&self.prober, encoder, far_corner);
        }
    }

    fn after_work(&mut self, _: &mut Encoder, work: &Work, program: Option<&Arc<Program>>, _: [Stamp; 2]) {
        let Some(program) = program.filter(|program| program.is_altered) else { return };
        let reach = match *work {
            Work::Dispatch { grid, .. } => {
                Reach { size: (!grid.indirect).then_some(grid.groups), base: [grid.base[0], grid.base[1]] }
            }
            Work::Rays { size } => Reach { size: (size != [0; 3]).then_some(size), base: [0; 2] },
            _ => Reach::default(),
        };
        self.uses.run(program, reach);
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

struct ProbedSubmission {
    prober: Arc<Prober>,
    in_window: bool,
    runs: Runs,
    /// What must precede the newest group.
    prologue: Prologue,
}

impl SubmissionObserver for ProbedSubmission {
    fn needs_own_group(&self, recording: &Recording) -> bool {
        recording.attachments.get().is_some_and(Uses::lacks_extent)
    }

    fn add_group(&mut self, _: &Queue, group: &[&Arc<Recording>], _: usize) -> GroupNeeds {
        let uses = group.iter().filter_map(|recording| recording.attachments.get());
        let Some(prologue) = self.prober.prepare(uses, self.in_window, &mut self.runs) else {
            return GroupNeeds::default();
        };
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
        self.prober.finished(&self.runs);
    }
}
