//! `shaderprof compare` and `diff`, seen from outside.
//!
//! Every planted change of speed is large, so that a busy machine cannot hide it. The `trials` benchmark has the
//! small ones.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod diff;
mod fit;
mod outputs;
mod sources;
mod support;
mod sweep;
