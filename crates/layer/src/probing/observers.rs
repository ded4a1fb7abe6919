//! Follows probed work through command buffers and submits.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shaderprof_base::ObjectId;
use shaderprof_gpu::{Access, Commands};
use shaderprof_trace::Writer;

use super::resources::ProbeResources;
use super::results::Results;
use super::shader::ProbedShader;
use super::twins::probed_shaders;
use super::uses::{GroupCommands, RunSize, SubmittedRuns, Uses};
use crate::device::{Device, Queue};
use crate::recording::{
    Encoder, ExecutedSecondary, Finished, GroupNeeds, Recording, RecordingObserver, Stamp, SubmissionObserver, Work,
};
use crate::tracking::{Attachments, Program};

pub struct ProbedRecording {
    resources: Arc<ProbeResources>,
    uses: Uses,
    /// The shaders whose turn ends with the current pass or dispatch.
    in_turn: FxHashMap<ObjectId, Arc<ProbedShader>>,
}

impl ProbedRecording {
    pub fn new(resources: Arc<ProbeResources>) -> Self {
        Self { resources, uses: Uses::default(), in_turn: FxHashMap::default() }
    }

    fn begin_turns(&mut self, program: &Program) {
        for (shader, _) in probed_shaders(program).filter(|(shader, _)| shader.turns() > 1) {
            self.in_turn.entry(shader.id).or_insert_with(|| shader.clone());
        }
    }

    fn end_turns(&mut self) {
        for (_, shader) in self.in_turn.drain() {
            shader.end_turn();
        }
    }
}

impl RecordingObserver for ProbedRecording {
    fn before_work(&mut self, encoder: &mut Encoder, work: &Work, _: Option<&Arc<Program>>) {
        if let Work::Pass { far_corner } = *work
            && !encoder.destination.is_protected
        {
            self.end_turns();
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
        self.begin_turns(program);
        if !matches!(work, Work::Draw { .. }) {
            self.end_turns();
        }
    }

    fn after_secondary(&mut self, _: &mut Encoder, secondary: &ExecutedSecondary) {
        if let Some(uses) = secondary.recording.attachments.get::<Uses>() {
            self.uses.execute(uses);
            uses.drawn_in_outer_pass().for_each(|program| self.begin_turns(program));
        }
    }

    fn end(mut self: Box<Self>, attachments: &Attachments) {
        // Other buffers may hold more of a pass that this one did not begin.
        if self.uses.has_pass() {
            self.end_turns();
        }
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
    /// What must surround the newest group.
    around: GroupCommands,
}

impl ProbedSubmission {
    pub fn new(resources: Arc<ProbeResources>, results: Arc<Results>, in_window: bool) -> Self {
        Self { resources, results, in_window, runs: SubmittedRuns::default(), around: GroupCommands::default() }
    }
}

impl SubmissionObserver for ProbedSubmission {
    fn needs_own_group(&self, recording: &Recording) -> bool {
        recording.attachments.get().is_some_and(Uses::lacks_extent)
    }

    fn add_group(&mut self, _: &Queue, group: &[&Arc<Recording>], _: usize) -> GroupNeeds {
        let uses = group.iter().filter_map(|recording| recording.attachments.get());
        let around = GroupCommands::for_group(&self.resources, uses, self.in_window, &mut self.runs);
        let Some(around) = around else { return GroupNeeds::default() };
        self.around = around;
        GroupNeeds { commands_before: self.around.has_commands_before(), commands_after: true, ..GroupNeeds::default() }
    }

    fn record_before(&mut self, commands: Commands) {
        self.around.record_before(commands);
    }

    fn record_after(&mut self, _: &Device, commands: Commands) {
        self.around.record_after(commands);
        commands.barrier(Access::ALL, Access::HOST_READ);
    }

    fn finished(&mut self, _: &Finished, _: Option<&mut Writer>) {
        self.results.count(&self.runs);
    }
}
