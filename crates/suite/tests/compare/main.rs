//! `shaderprof compare` and `diff`, seen from outside.
//!
//! Verdicts on speed are checked with the counting clock. The `trials` benchmark checks them in real time.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod builds;
mod diff;
mod fit;
mod outputs;
mod shapes;
mod sources;
mod support;
mod sweep;
