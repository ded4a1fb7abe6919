//! One queue's track on the timeline. It times executions so that they do not overlap, and nests them in labels and
//! passes.
//!
//! Labels take no timestamps of their own. A label's slice reaches from its first piece of work to
//! its last, so it nests whether or not the program ends it.

use std::sync::Arc;

use shaderprof_base::Nanoseconds;

use crate::catalog::MAX_LABEL_DEPTH;
use crate::timeline::{Category, Timeline};

/// Vulkan keeps a queue's own labels and those of its command buffers on separate stacks.
#[derive(Clone, Copy, Debug)]
pub enum LabelScope {
    Queue,
    Commands,
}

#[derive(Default)]
struct LabelStack {
    /// The labels, outermost first. Each has a serial number, which tells two labels of one name apart.
    shown: Vec<(u64, Arc<str>)>,
    /// How many labels are open beyond the depth that is shown.
    too_deep: u64,
}

/// A sequence of slices that must not overlap: those on the queue itself, or the draws inside a pass.
#[derive(Default)]
struct Level {
    /// The end of the last execution, on the GPU's clock.
    gpu_end: Nanoseconds,
    /// The same moment on the timeline.
    shown_end: Nanoseconds,
    /// The serial numbers of the labels whose slices have begun and not ended.
    open_labels: Vec<u64>,
}

struct OpenPass {
    gpu_end: Nanoseconds,
    shown_end: Nanoseconds,
    draws: Level,
}

#[derive(Default)]
pub(crate) struct Track {
    pub uuid: u64,
    /// What is added to a moment on the GPU's clock to put it on the timeline.
    pub offset: Nanoseconds<i64>,
    /// The id of the innermost label. It is `None` after the labels have changed, until the writer looks it up.
    pub label_id: Option<u32>,
    stacks: [LabelStack; 2],
    serial: u64,
    queue: Level,
    pass: Option<OpenPass>,
}

impl Track {
    pub fn new(uuid: u64) -> Self {
        Self { uuid, ..Self::default() }
    }

    pub fn push_label(&mut self, scope: LabelScope, name: Arc<str>) {
        let stack = &mut self.stacks[scope as usize];
        if stack.shown.len() == MAX_LABEL_DEPTH / 2 {
            stack.too_deep += 1;
        } else {
            self.serial += 1;
            stack.shown.push((self.serial, name));
            self.label_id = None;
        }
    }

    pub fn pop_label(&mut self, scope: LabelScope) {
        let stack = &mut self.stacks[scope as usize];
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
        } else {
            stack.shown.pop();
            self.label_id = None;
        }
    }

    pub fn label_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.stacks.iter().flat_map(|stack| &stack.shown).map(|(_, name)| name)
    }

    /// Places an execution on the track and opens its labels. Returns its start on the timeline and its duration.
    ///
    /// It is charged from the later of its own start and the previous execution's end, so no time counts twice.
    pub fn place(
        &mut self,
        timeline: &mut Timeline,
        start: Nanoseconds,
        end: Nanoseconds,
    ) -> (Nanoseconds, Nanoseconds) {
        let (level, outer_labels, limit) = match &mut self.pass {
            Some(pass) => (&mut pass.draws, &self.queue.open_labels[..], pass.gpu_end),
            None => (&mut self.queue, &[][..], Nanoseconds(u64::MAX)),
        };
        let start = start.max(level.gpu_end).min(limit);
        let end = end.max(start).min(limit);
        // The offset is an estimate that can step back. That moves a slice, and never shortens it.
        let shown_start = start.shifted(self.offset).max(level.shown_end);

        let labels = self.stacks.iter().flat_map(|stack| &stack.shown);
        let wanted = labels.filter(|(serial, _)| !outer_labels.contains(serial));
        let kept = wanted.clone().zip(&level.open_labels).take_while(|((serial, _), open)| serial == *open).count();
        level.close_labels(timeline, self.uuid, kept);
        for (serial, name) in wanted.skip(kept) {
            let name = timeline.text(name);
            timeline.begin(self.uuid, shown_start, Category::Label, name);
            level.open_labels.push(*serial);
        }
        (level.gpu_end, level.shown_end) = (end, shown_start + (end - start));
        (shown_start, end - start)
    }

    /// Makes the execution that was just placed a pass, which holds what follows until [`Self::end_pass`].
    pub fn begin_pass(&mut self, shown_start: Nanoseconds, duration: Nanoseconds) {
        let Level { gpu_end, shown_end, .. } = self.queue;
        let draws = Level { gpu_end: gpu_end - duration, shown_end: shown_start, open_labels: Vec::new() };
        self.offset = shown_end.offset_from(gpu_end);
        self.pass = Some(OpenPass { gpu_end, shown_end, draws });
    }

    pub fn end_pass(&mut self, timeline: &mut Timeline) {
        if let Some(mut pass) = self.pass.take() {
            pass.draws.close_labels(timeline, self.uuid, 0);
            timeline.end(self.uuid, pass.shown_end);
        }
    }

    /// Ends the slices of the labels that the program has ended, or with `all` of every label. Later work begins the
    /// slices of its labels again.
    pub fn close_labels(&mut self, timeline: &mut Timeline, all: bool) {
        if self.pass.is_none() {
            let current = self.stacks.iter().flat_map(|stack| &stack.shown);
            let kept = current.zip(&self.queue.open_labels).take_while(|((serial, _), open)| !all && serial == *open);
            self.queue.close_labels(timeline, self.uuid, kept.count());
        }
    }
}

impl Level {
    fn close_labels(&mut self, timeline: &mut Timeline, track: u64, kept: usize) {
        for _ in self.open_labels.drain(kept..) {
            timeline.end(track, self.shown_end);
        }
    }
}
