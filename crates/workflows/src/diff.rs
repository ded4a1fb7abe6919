//! Compares two traces: their totals, their shaders and their passes.

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use shaderprof_report::diff::Gate;
use shaderprof_report::diff::{Diff, Recorded};

use crate::errors::InFile;
use crate::files;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub old_trace: PathBuf,
    pub new_trace: PathBuf,
    pub gate: Gate,
}

pub fn run(options: &Options) -> Result<Diff> {
    Ok(Diff::of(&read(&options.old_trace)?, &read(&options.new_trace)?, options.gate))
}

fn read(trace: &Path) -> Result<Recorded> {
    files::expect_trace(trace)?;
    shaderprof_trace::expect_every_run(trace).in_file(trace)?;
    Recorded::of_trace(trace).in_file(trace)
}
