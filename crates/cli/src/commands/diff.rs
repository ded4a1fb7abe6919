use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use shaderprof_report::diff::{Diff, Recorded};

use super::compare::non_negative;
use crate::files::{self, InFile};
use crate::terminal::{print, print_json};

const REGRESSION: u8 = 3;

#[derive(Args)]
pub struct Arguments {
    old_trace: PathBuf,
    new_trace: PathBuf,
    /// Exit with 3 if a shader's or a pass's calls are slower by more than this, beyond their noise
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| non_negative(text.trim_end_matches('%')))]
    fail_above: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show whole tables, and not only their largest changes
    #[arg(long)]
    full: bool,
}

fn read(trace: &Path) -> Result<Recorded> {
    files::expect_trace(trace)?;
    Recorded::of_trace(trace).in_file(trace)
}

pub fn run(Arguments { old_trace, new_trace, fail_above, json, full }: Arguments) -> Result<ExitCode> {
    let diff = Diff::of(&read(&old_trace)?, &read(&new_trace)?, fail_above);
    let printed = if json { print_json(&diff) } else { print(diff.text(full)) };
    // A closed pipe must not turn a failed gate into a success.
    if diff.regression {
        return Ok(ExitCode::from(REGRESSION));
    }
    if fail_above.is_some() && !diff.has_pairs() {
        bail!(
            "{} and {} have no shader or pass in common, so there is nothing to gate; record the same work in both",
            old_trace.display(),
            new_trace.display()
        );
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
