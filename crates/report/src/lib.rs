//! Turns traces and measurements into summaries, and those into text, JSON, pictures and the HTML page.
#![forbid(unsafe_code)]

pub mod account;
pub mod compare;
mod costliest;
pub mod diff;
mod dispatches;
mod durations;
mod format;
pub mod heatmap;
mod inside;
pub mod isa;
mod labels;
pub mod page;
mod probed;
mod replay;
pub mod shapes;
mod summary;
mod table;
mod tally;
pub mod why;

pub use costliest::{Costly, TypicalDispatch};
pub use dispatches::DispatchList;
pub use durations::{Durations, Spread};
pub use format::time;
pub use inside::{Inside, Line, Listing, ListingKind, ListingLine, Place, Region, Share, Zone, embedded_source};
pub use probed::ProbedShader;
pub use replay::{ReplayReport, ShaderId, VkspTimes};
pub use summary::Summary;

/// The version that every JSON document states in its `schema` field.
pub const SCHEMA: u32 = 1;
