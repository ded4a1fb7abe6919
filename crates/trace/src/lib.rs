//! Writes and reads shaderprof's traces.
//!
//! A trace is a Perfetto trace with two kinds of packet. The timeline is for Perfetto's viewer and
//! trace processor. The records, in fields that Perfetto ignores, hold the same executions as
//! columns, with the modules and state; reports read only those.
//!
//! The readers also take a system trace that a Perfetto service wrote while a [`Feed`] gave it one of ours.
#![forbid(unsafe_code)]

use shaderprof_base::{DispatchId, Nanoseconds};

mod activity;
mod append;
mod catalog;
mod code;
mod columns;
mod draws;
mod extract;
mod framing;
mod perfetto;
mod probes;
mod read;
mod records;
mod service;
mod shapes;
mod slices;
mod timeline;
mod track;
mod write;

pub use activity::{Attachment, Call, CallKind, DrawCounts, Submit, TargetId};
pub use append::{active_writer, drop_torn_packet};
pub use catalog::{Catalog, ShaderInfo};
pub use code::{shader_code, shader_settings};
pub use extract::extract;
pub use probes::{MAX_MAP_CELLS, Map, Probed, read_modules, read_probed};
pub use read::{Execution, Process, expect_whole_session, read};
pub use records::{DispatchState, Program, SetReference, StageRecord};
pub use service::{CATEGORY, Ending, Feed};
pub use shapes::{ShapeCalls, shapes};
pub use slices::{Slice, SliceContent, TrackId, slices};
pub use track::LabelScope;
pub use write::{Timing, Work, Writer};

/// What an execution did. Traces hold these numbers, so they must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkKind {
    #[default]
    Dispatch = 0,
    IndirectDispatch = 1,
    Draw = 2,
    /// A command that traces rays.
    Rays = 3,
    /// A whole render pass. The draws inside it follow it as executions of their own.
    Pass = 4,
    Copy = 5,
    /// A command that builds an acceleration structure.
    Build = 6,
    /// Command buffers that were recorded without timestamps, timed as a whole. Their own work follows it, untimed.
    Submit = 7,
}

impl WorkKind {
    const ALL: [Self; 8] = [
        Self::Dispatch,
        Self::IndirectDispatch,
        Self::Draw,
        Self::Rays,
        Self::Pass,
        Self::Copy,
        Self::Build,
        Self::Submit,
    ];

    pub fn is_dispatch(self) -> bool {
        matches!(self, Self::Dispatch | Self::IndirectDispatch)
    }

    pub fn runs_shaders(self) -> bool {
        self.is_dispatch() || matches!(self, Self::Draw | Self::Rays)
    }
}

/// What is known of an execution's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// It could not be timed. Its process counts such executions by reason.
    #[default]
    Untimed,
    /// It was timed only with what is around it: a draw with its pass, or work from before the trigger with its submit.
    InPass,
    Measured(Nanoseconds),
    /// A draw's share of its pass's time, given when the draws' own times cannot explain the pass. These are worked out
    /// while a trace is read, and are never stored.
    Estimate(Nanoseconds),
}

impl Outcome {
    /// The time, whether it is measured or estimated.
    pub fn nanoseconds(self) -> Option<Nanoseconds> {
        match self {
            Self::Measured(duration) | Self::Estimate(duration) => Some(duration),
            Self::Untimed | Self::InPass => None,
        }
    }
}

/// What is wrong with a trace. Callers add the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a trace that shaderprof wrote; make one with `shaderprof record`")]
    NotATrace,
    #[error("it is cut short, inside a packet that starts at byte {0}; copy it again, or record it again")]
    Cut(u64),
    #[error("it is damaged ({0}); copy it again, or record it again")]
    Damaged(String),
    #[error("it has format version {0}, which is newer than this shaderprof; upgrade shaderprof")]
    Newer(u64),
    #[error(
        "it is a Perfetto trace without shaderprof's records; {}run `shaderprof record --traced` while a session \
         collects the category vksp",
        if *.has_overflowed { "its buffer overflowed, so give that a larger size_kb, and " } else { "" }
    )]
    NoRecords { has_overflowed: bool },
    #[error(
        "its Perfetto session lost the start of a recording, which the rest refers to; give the session's buffer a \
         larger size_kb or set write_into_file, or read the trace that `record` wrote"
    )]
    StartIsLost,
    #[error(
        "its Perfetto session has only a part of the recording, and `shaderprof report` says why; compare the traces \
         that `record` wrote"
    )]
    LacksWork,
    #[error("its records cannot be unpacked into a temporary file ({0}); set TMPDIR to a folder with room")]
    NoScratch(std::io::Error),
    #[error("it has no dispatch {id} ({known}); list the ids with `shaderprof report --dispatches`")]
    NoSuchDispatch { id: DispatchId, known: String },
    #[error("dispatch {0} cannot be extracted: {1}")]
    Unextractable(DispatchId, String),
}
