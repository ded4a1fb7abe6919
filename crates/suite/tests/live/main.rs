//! Programs that are measured, and have a shader swapped, while they run.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

mod fit;
mod pictures;
mod profiling;
mod recording;
mod support;
mod swapping;
mod watching;
