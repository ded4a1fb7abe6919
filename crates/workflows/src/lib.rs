//! What shaderprof's commands do, without their command line and without a terminal.
//!
//! Each workflow is a module with a function, usually `run`, from plain `Options` to a typed result. It prints
//! nothing: what the user should see meanwhile goes to a [`Progress`].
//!
//! | Workflows | What they stand on |
//! |---|---|
//! | [`record`], [`capture`], [`profile`], [`block`] | [`program`] runs the user's program under the embedded layer or follows a block of its code, and `obstacles` finds out why the layer saw no work |
//! | [`replay`], [`compare`], [`isa`], and parts of `capture` and `profile` | `worker` uses the driver from a second process, so that its crash or hang becomes an error |
//! | [`report`], [`diff`], [`extract`], [`merge_buffers`] | Files alone |
//! | [`doctor`], [`env`](mod@env), [`include`](mod@include) | `cache` unpacks the layer and the marker headers |
//!
//! A worker is a second copy of the running executable, whose `main` must begin with [`serve_if_worker`]. `doctor`
//! also runs that executable as the program to try the layer on, so it works only in the `shaderprof` binary. A workflow
//! that runs a program handles the process's signals and reaps all of its children, so only one may run at a time.
#![forbid(unsafe_code)]

pub mod block;
pub mod capture;
pub mod compare;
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

pub mod program;
pub mod progress;
pub mod shell;

mod cache;
mod errors;
mod files;
mod input;
mod layer;
mod obstacles;
mod outputs;
mod probes;
mod recording;
mod shapes;
mod worker;

use std::process::ExitCode;

pub use progress::Progress;
pub use shaderprof_os::signals::interruption;
pub use worker::DriverTimeout;

/// If this process was started as a worker, or to feed a Perfetto service, does its job and gives the status to exit with.
pub fn serve_if_worker() -> Option<anyhow::Result<ExitCode>> {
    if let Some(served) = shaderprof_traced::serve_if_feeder() {
        return Some(served.map_err(Into::into));
    }
    let worker = worker::Worker::of_this_process()?;
    // Every job is listed here.
    let served = worker
        .serve::<replay::ReplayJob>()
        .or_else(|| worker.serve::<replay::CoverageJob>())
        .or_else(|| worker.serve::<compare::EditJob>())
        .or_else(|| worker.serve::<compare::SweepJob>())
        .or_else(|| worker.serve::<isa::CompileJob>())
        .or_else(|| worker.serve::<capture::TrialJob>());
    Some(served?.map(|()| ExitCode::SUCCESS))
}
