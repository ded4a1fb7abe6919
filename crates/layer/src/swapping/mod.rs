//! The tool that puts an edited shader in the running program, for `compare`.
//!
//! It tells the launcher of each shader and of each usage of the selected one. The launcher answers with an edit, and
//! says which of the two is to run. The edit goes into a variant of each pipeline or shader object that has the
//! shader, which is bound in that one's place. To check the picture, each draw is first rehearsed with both shaders,
//! which then only log their fragments.

mod comparison;
mod logs;
mod observers;
mod rehearsal;
mod source;
mod tool;
mod variants;

pub use comparison::Comparison;
pub use logs::FragmentLogs;
pub use tool::Swapping;
