//! Turns measurements into summaries, and those into tables and JSON.
#![forbid(unsafe_code)]

pub mod compare;
mod costliest;
pub mod diff;
mod dispatches;
mod durations;
pub mod heatmap;
mod inside;
mod labels;
pub mod page;
mod probed;
mod replay;
mod summary;
mod summary_probes;
#[cfg(test)]
mod summary_tests;
mod summary_text;
mod table;
mod tally;

pub use costliest::Costly;
pub use dispatches::DispatchList;
pub use durations::{Durations, Spread};
pub use inside::{Inside, Line, Listing, ListingKind, ListingLine, Region, Share, Zone};
pub use probed::ProbedShader;
pub use replay::{ReplayReport, ShaderId, Statistic, VkspTimes};
pub use summary::Summary;
pub use table::time;

/// The version of every JSON document.
pub const SCHEMA: u32 = 1;
