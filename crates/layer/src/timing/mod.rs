//! From recorded commands to the trace.
//!
//! A `Recorder` writes timestamps into pooled queries and lists what a command buffer does. Each
//! submission gets its own reset of those queries and its own copy of their results. The
//! `Collector` waits for those on its own thread, and a `Player` turns lists and results into the trace.

mod bound;
mod collector;
mod player;
mod pools;
mod recorder;
mod recording;
mod submission;

pub use collector::{Collector, Event, LOST, Patience};
pub use pools::Pools;
pub use recorder::{Begin, PassBegin, Recorder};
pub use recording::{Op, Recording};
pub use submission::{Harvest, Placed, Planner, Submission};
