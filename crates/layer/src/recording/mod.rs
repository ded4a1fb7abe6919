//! The core of the layer. It records command buffers, submits them, and collects what they measured.
//!
//! It does not know what any of that is for. Each purpose is a [`Tool`], which the core consults at fixed points:
//!
//! 1. While the program records, a [`Recorder`] lists the commands in a [`Recording`]. A tool's
//!    [`RecordingObserver`] sees each piece of work, and can add commands or ask for timestamps around it.
//! 2. At a submit, a [`Planner`] puts command buffers of ours before and after the program's. A tool's
//!    [`SubmissionObserver`] records into those.
//! 3. On a thread of its own, the [`Collector`] waits for each submission, and gives the observers its results.

mod bound;
mod collector;
mod command_buffer;
mod contents;
mod counting;
mod counts;
mod encoder;
mod groups;
mod overlap;
mod planner;
mod pools;
mod profiled;
mod queries;
mod recorder;
mod results;
mod small_map;
mod spares;
mod submission;
mod tool;

pub use collector::{Collector, ESSENTIAL_WAIT, Round};
pub use command_buffer::CommandBuffer;
pub use contents::{EARLY_COMMANDS, Op, Recording};
pub use counts::Counts;
pub use encoder::Encoder;
pub use planner::{Placed, Planner, Submitted};
pub use profiled::{ProfiledDevice, ProfiledQueue};
pub use queries::Stamp;
pub use recorder::{Begin, PassBegin, Recorder};
pub use results::{Position, Results};
pub use submission::Submission;
pub use tool::{
    Arguments, Created, ExecutedSecondary, Finished, GroupNeeds, HeldTurns, RecordingObserver, SubmissionObserver,
    Substitute, Tool, Work,
};
