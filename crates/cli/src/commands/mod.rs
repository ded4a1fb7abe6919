//! One module for each command: its arguments, and `run`.
#![forbid(unsafe_code)]

pub mod capture;
pub mod compare;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod env;
pub mod extract;
pub mod include;
pub mod merge_buffers;
pub mod profile;
pub mod record;
pub mod replay;
pub mod report;
