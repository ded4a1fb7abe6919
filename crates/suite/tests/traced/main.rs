//! `record --traced`, against Perfetto's own service. `scripts/check-traced` builds what these tests need, and runs them.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a failure in a test's helper is a failed test")]

mod collecting;
mod config;
mod losses;
mod outages;
mod perfetto;
mod programs;
mod traces;
