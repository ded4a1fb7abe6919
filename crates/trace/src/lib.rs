//! Writes and reads shaderprof's traces.
//!
//! A trace is a Perfetto trace with two kinds of packet. The timeline is for Perfetto's viewer and
//! trace processor. The records, in fields that Perfetto ignores, hold the same executions as
//! columns, with the modules and state; reports read only those.
#![forbid(unsafe_code)]

use shaderprof_base::{DispatchId, Nanoseconds};

mod append;
mod catalog;
mod draws;
mod extract;
mod framing;
mod perfetto;
mod probes;
mod read;
mod records;
mod slices;
mod timeline;
mod track;
mod write;

pub use append::{active_writer, drop_torn_packet};
pub use catalog::{Catalog, ShaderInfo};
pub use extract::extract;
pub use probes::{MAX_MAP_CELLS, Map, Probed, read_modules, read_probed};
pub use read::{Execution, Process, read};
pub use records::{DispatchState, Program, SetReference, StageRecord};
pub use slices::{Slice, Sliced, slices};
pub use track::LabelScope;
pub use write::{Timing, Work, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkKind {
    Dispatch = 0,
    IndirectDispatch = 1,
    Draw = 2,
    Rays = 3,
    Pass = 4,
    Copy = 5,
    Build = 6,
}

impl WorkKind {
    const ALL: [Self; 7] =
        [Self::Dispatch, Self::IndirectDispatch, Self::Draw, Self::Rays, Self::Pass, Self::Copy, Self::Build];

    pub fn is_dispatch(self) -> bool {
        matches!(self, Self::Dispatch | Self::IndirectDispatch)
    }

    pub fn runs_shaders(self) -> bool {
        self.is_dispatch() || matches!(self, Self::Draw | Self::Rays)
    }
}

/// What is known of an execution's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Untimed,
    /// A draw that was timed only as part of its pass.
    InPass,
    Measured(Nanoseconds),
    /// A draw's share of its pass's nanoseconds, because the draws' own times could not explain the pass.
    /// Only reading makes these.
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
    #[error("it has no dispatch {id} ({known}); list the ids with `shaderprof report --dispatches`")]
    NoSuchDispatch { id: DispatchId, known: String },
    #[error("dispatch {0} cannot be extracted: {1}")]
    Unextractable(DispatchId, String),
}
