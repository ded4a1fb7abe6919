//! Compares two traces shader by shader.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_report::diff::{Diff, Recorded};

use crate::errors::InFile;
use crate::files;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub old_trace: PathBuf,
    pub new_trace: PathBuf,
    /// A shader or a pass that is slower by more than this percentage, beyond its noise, is a regression.
    pub fail_above: Option<f64>,
}

pub fn run(options: &Options) -> Result<Diff> {
    Ok(Diff::of(&read(&options.old_trace)?, &read(&options.new_trace)?, options.fail_above))
}

fn read(trace: &Path) -> Result<Recorded> {
    files::expect_trace(trace)?;
    Recorded::of_trace(trace).in_file(trace)
}
