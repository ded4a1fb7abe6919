//! Times variants of a captured shader against that shader, and checks their outputs.
//!
//! A variant is an [`edited`] shader, or the captured one with other constants in a [`sweep`]. A shader of any stage
//! can also be compared [in its program](in_program).

mod compilers;
mod edited;
pub mod in_program;
mod measure;
mod options;
mod registers;
mod stopping;
mod sweep;
mod watch;

pub(crate) use compilers::Purpose;
pub use edited::edited;
pub(crate) use edited::{EditJob, shader_in_place};
pub use options::{EditedShader, FloatType, Options};
pub(crate) use sweep::SweepJob;
pub use sweep::{Axis, sweep};
pub use watch::watch;
