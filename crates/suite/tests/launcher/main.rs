//! What surrounds a run: its output files, its descendants, sandboxes, and what shuts the layer out.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

mod background;
mod outputs;
mod sandboxes;
mod shut_out;
mod support;
