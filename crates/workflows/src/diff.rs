//! Compares two traces: their totals, their shaders and their passes.

use std::collections::BTreeSet;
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
    let ((old, old_notes), (new, new_notes)) = (read(&options.old_trace)?, read(&options.new_trace)?);
    Ok(Diff::of(&old, &new, options.gate).with_notes(old_notes.union(&new_notes).cloned()))
}

/// Gives the trace with any notes on its Perfetto session.
fn read(trace: &Path) -> Result<(Recorded, BTreeSet<String>)> {
    files::expect_trace(trace)?;
    let notes = shaderprof_trace::expect_whole_session(trace).in_file(trace)?;
    Ok((Recorded::of_trace(trace).in_file(trace)?, notes))
}
