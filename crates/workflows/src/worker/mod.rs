//! Does the work that needs a driver in a second process of ours, the worker.
//!
//! A driver's crash cannot be caught, nor its hang ended, from inside a process. So the supervisor starts a worker and
//! sends it a [`Job`] through one pipe. Through another, the worker says what the driver is doing, passes on the job's
//! progress, and at last gives its result.

pub mod any_path;
mod protocol;
mod server;
mod supervisor;
mod watchdog;

pub use protocol::Job;
pub use server::{Worker, announce_dispatch};
pub use supervisor::{DriverFault, run, run_with};
pub use watchdog::DriverTimeout;
