//! `record --heatmap` and `record --zones`, seen from outside.
//!
//! Every run checks that the program's output is unchanged and that validation is silent. Each test
//! adds the proof that the probes ran: a planted rectangle in the map, or exact counts.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod calibration;
mod compute;
mod early_ends;
mod fragments;
mod hardware;
mod late_twins;
mod pipelines;
mod programs;
mod rays;
mod results;
mod sampling;
mod seccomp;
mod selection;
mod slow_subgroups;
mod support;
mod targets;
mod zones;
