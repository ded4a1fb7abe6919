//! Follows the compared shader through command buffers and submits.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::ObjectId;
use shaderprof_gpu::Commands;
use shaderprof_launch::swap::{Notice, Showing, Swap};
use shaderprof_trace::Writer;

use super::comparison::Comparison;
use super::logs::{FragmentLogs, LogCommands};
use super::rehearsal::{DrawState, Rehearsal};
use super::source::Part;
use crate::device::{Device, Queue};
use crate::recording::{
    Encoder, ExecutedSecondary, Finished, GroupNeeds, Recording, RecordingObserver, SubmissionObserver, Work,
};
use crate::stack::on_own_stack;
use crate::tracking::{Attachments, Program};

/// A command buffer that is submitted this many frames after it was recorded cannot follow the turns.
const STALE_FRAMES: u64 = 16;

/// Attached to a recording that runs the selected shader.
#[derive(Default)]
struct ShaderUses {
    /// The frame in which the oldest of those commands was recorded.
    frame: u64,
    was_submitted: AtomicBool,
    /// The edit with which it rehearses draws, if it does.
    rehearsed_edit: Option<u32>,
    /// The largest far corner of the passes that rehearse.
    extent: [u32; 2],
}

pub struct SwappedRecording {
    comparison: &'static Comparison,
    logs: Arc<FragmentLogs>,
    /// The order, if it is to check the picture. One command buffer follows one order.
    checked: Option<Arc<Swap>>,
    seen: FxHashSet<ObjectId>,
    rehearsals: FxHashMap<(ObjectId, DrawState), Option<Arc<Rehearsal>>>,
    far_corner: [u32; 2],
    runs: Option<ShaderUses>,
}

impl SwappedRecording {
    pub fn new(comparison: &'static Comparison, logs: Arc<FragmentLogs>) -> Self {
        let checked = comparison.order().filter(|swap| matches!(swap.showing, Showing::Check(_)));
        let (seen, rehearsals, far_corner, runs) = Default::default();
        Self { comparison, logs, checked, seen, rehearsals, far_corner, runs }
    }

    fn runs(&mut self) -> &mut ShaderUses {
        let frame = self.comparison.session.frames.current();
        self.runs.get_or_insert_with(|| ShaderUses { frame, ..ShaderUses::default() })
    }

    fn note_rehearsal(&mut self, edit: u32) {
        let (corner, runs) = (self.far_corner, self.runs());
        (runs.rehearsed_edit, runs.extent) = (Some(edit), [0, 1].map(|axis| runs.extent[axis].max(corner[axis])));
    }

    /// Tells the launcher how the program uses the selected shader. Returns whether it has that shader.
    fn announce_usages(&self, device: &Device, program: &Program) -> bool {
        let parts = Part::all_of(program);
        let shaders =
            || parts.iter().flat_map(|(source, index)| source.shaders_of(*index).map(move |own| (source, own)));
        let mut has_selected = false;
        for (source, shader) in shaders().filter(|(_, shader)| self.comparison.is_selected(shader)) {
            let others = shaders().map(|(_, other)| other).filter(|other| other.info.stage != shader.info.stage);
            // A ray-tracing pipeline can have thousands of shaders, and none of them is another's neighbour.
            let others: Vec<_> = others.filter(|_| source.rays.is_none()).collect();
            on_own_stack(|| self.comparison.announce_usage(device, source.key_of(shader), shader, &others));
            has_selected = true;
        }
        has_selected
    }
}

impl RecordingObserver for SwappedRecording {
    fn rehearse_draw(&mut self, encoder: &mut Encoder, program: &Program, draw: &dyn Fn(&Device)) {
        let Some(swap) = self.checked.clone() else { return };
        let (device, state) = (
            encoder.device.clone(),
            DrawState { formats: encoder.color_formats().to_vec(), counts_samples: encoder.counts_samples },
        );
        let rehearsal = self.rehearsals.entry((program.id, state)).or_insert_with_key(|(_, state)| {
            on_own_stack(|| Rehearsal::of(&device, self.comparison, &self.logs, &swap, program, state))
        });
        if let Some(rehearsal) = rehearsal {
            rehearsal.record(encoder.commands(), || draw(&device));
            self.note_rehearsal(swap.edit);
        }
    }

    fn before_work(&mut self, encoder: &mut Encoder, work: &Work, program: Option<&Arc<Program>>) {
        if let Work::Pass { far_corner } = *work {
            self.far_corner = far_corner;
        }
        if let Some(program) = program.filter(|program| self.seen.insert(program.id))
            && self.announce_usages(&encoder.device, program)
        {
            self.runs();
        }
    }

    fn after_secondary(&mut self, _: &mut Encoder, secondary: &ExecutedSecondary) {
        let Some(inner) = secondary.recording.attachments.get::<ShaderUses>() else { return };
        self.runs().frame = self.runs().frame.min(inner.frame);
        if let Some(edit) = inner.rehearsed_edit {
            self.note_rehearsal(edit);
        }
    }

    fn end(self: Box<Self>, attachments: &Attachments) {
        if let Some(runs) = self.runs {
            attachments.attach(runs);
        }
    }
}

pub struct SwappedSubmission {
    comparison: &'static Comparison,
    logs: Arc<FragmentLogs>,
    in_window: bool,
    /// The commands around each group that rehearses. They own the memory that they name.
    groups: Vec<LogCommands>,
    /// How many of those groups log, and have not been seen to finish.
    pending: usize,
}

impl SwappedSubmission {
    pub fn new(comparison: &'static Comparison, logs: Arc<FragmentLogs>, in_window: bool) -> Self {
        Self { comparison, logs, in_window, groups: Vec::new(), pending: 0 }
    }

    fn finish_groups(&mut self, failure: Option<&str>) {
        for _ in 0..std::mem::take(&mut self.pending) {
            self.logs.finish_group(self.comparison, failure);
        }
    }
}

impl SubmissionObserver for SwappedSubmission {
    fn add_group(&mut self, queue: &Queue, group: &[&Arc<Recording>], _: usize) -> GroupNeeds {
        let (frame, mut rehearsed) = (queue.device.session.frames.current(), None::<(u32, [u32; 2])>);
        for runs in group.iter().filter_map(|recording| recording.attachments.get::<ShaderUses>()) {
            if runs.was_submitted.swap(true, Relaxed) || frame >= runs.frame + STALE_FRAMES {
                self.comparison.tell_once(Notice::Resubmitted);
            }
            if let Some(edit) = runs.rehearsed_edit {
                let (oldest, extent) = rehearsed.unwrap_or((edit, [0; 2]));
                rehearsed = Some((oldest.min(edit), [0, 1].map(|axis| extent[axis].max(runs.extent[axis]))));
            }
        }
        let Some((edit, extent)) = rehearsed else { return GroupNeeds::default() };
        let order = self.comparison.order_of_whole_frame().filter(|swap| swap.edit == edit && self.in_window);
        let check =
            order.as_ref().and_then(|swap| if let Showing::Check(check) = &swap.showing { Some(check) } else { None });
        let Some(commands) = self.logs.plan(&queue.device, self.comparison, check, extent) else {
            return GroupNeeds::default();
        };
        let needs = GroupNeeds { commands_before: true, commands_after: commands.logs(), ..GroupNeeds::default() };
        self.pending += usize::from(commands.logs());
        self.groups.push(commands);
        needs
    }

    fn record_before(&mut self, commands: Commands) {
        if let Some(group) = self.groups.last() {
            group.record_before(commands);
        }
    }

    fn record_after(&mut self, _: &Device, commands: Commands) {
        if let Some(group) = self.groups.last() {
            group.record_after(commands);
        }
    }

    fn give_up(&mut self, _: usize, reason: &'static str) {
        self.finish_groups(Some(reason));
    }

    fn is_essential(&self) -> bool {
        self.pending > 0
    }

    fn finished(&mut self, _: &Finished, _: Option<&mut Writer>) {
        self.finish_groups(None);
    }
}
