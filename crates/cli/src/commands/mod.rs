//! Each command has a module with its `Arguments`, and a `run` that turns them into a workflow's options and prints
//! that workflow's result.

pub mod block;
pub mod capture;
pub mod compare;
pub mod completions;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod env;
pub mod extract;
pub mod include;
pub mod isa;
pub mod merge_buffers;
pub mod profile;
pub mod record;
pub mod replay;
pub mod report;
