//! `shaderprof record` and its layer, seen from outside.
//!
//! `Program::record` itself checks that the output is unchanged, that validation is silent and
//! that the trace is complete. Each test adds what must be in the trace.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod aliases;
mod calls;
mod counts;
mod devices;
mod dispatches;
mod draws;
mod exact_times;
mod frames;
mod harness;
mod launching;
mod losses;
mod names;
mod newer;
mod passes;
mod programs;
mod rays;
mod shaders;
mod stack;
mod submitting;
mod support;
mod targets;
mod transfers;
