//! What a recorded command buffer does, and one execution of it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use shaderprof_base::{DispatchId, ObjectId, Ticks};
use shaderprof_trace::WorkKind;
use vulkanalia::vk;

use super::counts::Counts;
use super::overlap::{OVERLAPS, QueryUse, QueryUsers};
use super::queries::{RecordedQueries, Stamp};
use super::results::{Position, Results};
use crate::tracking::{Attachments, BindOp, PassAttachment};

/// The name in reports of command buffers that are timed only as a whole.
pub const EARLY_COMMANDS: &str = "commands recorded before the trigger";

/// One entry in the list of what a command buffer does. A pair of stamps is the start and the end of the work.
pub enum Op {
    Bind(BindOp),
    /// The next dispatch starts at this workgroup.
    BaseGroup([u32; 3]),
    Dispatch {
        program: ObjectId,
        id: DispatchId,
        groups: [u32; 3],
        indirect: bool,
        stamps: [Stamp; 2],
    },
    /// Consecutive draws with one program share an entry, unless they have timestamps.
    Draws {
        program: ObjectId,
        /// A tool has changed the program's shaders.
        is_altered: bool,
        count: u32,
        stamps: [Stamp; 2],
        counts: Counts,
    },
    Rays {
        program: ObjectId,
        size: [u32; 3],
        stamps: [Stamp; 2],
    },
    Command {
        kind: WorkKind,
        name: &'static str,
        stamps: [Stamp; 2],
    },
    /// A suspended pass and its resumptions have one beginning and one end.
    BeginPass {
        render_pass: ObjectId,
        attachments: Box<[PassAttachment]>,
        extent: [u32; 2],
        stamp: Stamp,
    },
    EndPass(Stamp),
    /// Work that cannot be timed, with the reason.
    Untimed(&'static str),
    /// Begins a label with this name, or ends the innermost one.
    Label(Option<Arc<str>>),
    Secondary {
        recording: Arc<Recording>,
        /// Where its results start among ours. The error says why it has none.
        first_result: Result<Position, &'static str>,
        /// Where its set handles start among ours.
        first_set: u32,
    },
}

// Every recorded command pays for the largest op.
const _: () = assert!(size_of::<Op>() <= 40);

#[derive(Default)]
pub struct Recording {
    pub ops: Vec<Op>,
    /// The push constants and dynamic offsets that the ops refer to.
    pub words: Vec<u32>,
    /// The descriptor sets that the ops refer to.
    pub set_handles: Vec<vk::DescriptorSet>,
    /// Why some or all of its work has no timestamps.
    pub untimed_reason: Option<&'static str>,
    pub has_work: bool,
    /// It was begun while a window was open or about to open.
    pub is_traced: bool,
    /// How many of the program's barriers and waits for events it has, with those of its secondary buffers.
    pub barriers: u64,
    /// Draws were to be timed, and some of its own cannot be.
    pub skips_draws: bool,
    /// It may be pending more than once at a time.
    pub is_simultaneous: bool,
    /// Whether its last pass is left suspended, if it has a pass.
    pub ends_suspended: Option<bool>,
    /// It has a pass, or a barrier for an image. Barriers count only in a run that captures.
    pub changes_layouts: bool,
    /// One more than the number of the window whose trace has the constants and descriptors of its dispatches, which
    /// are written once. As an attachment this would cost each submit an allocation.
    pub described_in: AtomicU32,
    pub attachments: Attachments,

    pub(super) queries: RecordedQueries,
    /// Its timestamps must not be read, because in a group of GPUs not every one may have written them.
    pub(super) has_unreadable_timestamps: bool,
    /// It has timestamps without the barrier that `Device::expect_graphics` calls for.
    pub(super) assumes_no_graphics: bool,
    /// It resumes a pass that an earlier command buffer suspended.
    pub(super) starts_resumed: bool,
    pub(super) query_users: QueryUsers,
    /// The secondary buffers in it whose queries can be in use elsewhere, each listed once.
    pub(super) shared_secondaries: Vec<Arc<Recording>>,
}

/// How much a recording holds. A command buffer's next recording is usually much like its last.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub ops: usize,
    pub words: usize,
    pub timestamps: u32,
}

impl Recording {
    /// Whether its work has no timestamps only because it was recorded before the window.
    pub fn is_early(&self) -> bool {
        self.has_work && !self.is_traced && self.untimed_reason.is_none()
    }

    pub(super) fn size(&self) -> Size {
        Size { ops: self.ops.len(), words: self.words.len(), timestamps: self.queries.taken.timestamps }
    }

    /// Whether its queries can be in use by another execution while it runs.
    pub(super) fn shares_queries(&self) -> bool {
        self.is_simultaneous && self.queries.taken.timestamps > 0
    }

    /// The users of all its queries that can be in use by another execution, with those of its secondary buffers.
    pub(super) fn shared_queries(&self) -> impl Iterator<Item = &QueryUsers> {
        let own = self.shares_queries().then_some(&self.query_users);
        own.into_iter().chain(self.shared_secondaries.iter().map(|secondary| &secondary.query_users))
    }
}

/// One run of one primary command buffer.
pub struct Execution {
    pub recording: Arc<Recording>,
    /// Where its results start among the submission's. The error says why it has none.
    pub(super) first_result: Result<Position, &'static str>,
    pub(super) query_use: Option<Arc<QueryUse>>,
    /// For the first of a group that is timed as a whole: where the two timestamps are, and the size of the group.
    pub(super) group_time: Option<(u32, usize)>,
}

impl Execution {
    /// If it is the first of a group that was timed as a whole, the group's start and end, and its number of executions.
    pub fn group_time(&self, all: Results) -> Option<([Ticks; 2], usize)> {
        let (first, executions) = self.group_time?;
        Some((*all.timestamps.get(first as usize..)?.first_chunk()?, executions))
    }

    /// Finds its results among `all` those of its submission, so that a [`Stamp`] is an index into their timestamps.
    /// The error says why it has none.
    pub fn results<'a>(&self, all: Results<'a>) -> Result<Results<'a>, &'static str> {
        if self.query_use.as_ref().is_some_and(|used| used.overlaps()) {
            return Err(OVERLAPS);
        }
        Ok(all.starting_at(self.first_result?))
    }
}
