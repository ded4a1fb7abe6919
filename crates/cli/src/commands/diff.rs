use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use shaderprof_workflows::diff::{self, Gate, Options};

use crate::flags::non_negative;
use crate::terminal::{print, print_json};

/// The exit status when `--fail-above` is exceeded.
const REGRESSION: u8 = 3;

#[derive(Args)]
pub struct Arguments {
    old_trace: PathBuf,
    new_trace: PathBuf,
    /// Exit with 3 if a shader's or a pass's calls are slower by more than this, beyond their noise
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| non_negative(text.trim_end_matches('%')))]
    fail_above: Option<f64>,
    /// Apply --fail-above to the total GPU time too, whole and by label, so that more calls can fail
    #[arg(long)]
    total: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show whole tables, and not only their largest changes
    #[arg(long)]
    full: bool,
}

pub fn run(Arguments { old_trace, new_trace, fail_above, total, json, full }: Arguments) -> Result<ExitCode> {
    let options = Options { old_trace, new_trace, gate: Gate { fail_above, gates_totals: total } };
    let diff = diff::run(&options)?;
    let printed = if json { print_json(&diff) } else { print(diff.text(full)) };
    // A closed pipe must not turn a failed gate into a success.
    if diff.regression {
        return Ok(ExitCode::from(REGRESSION));
    }
    if fail_above.is_some() && !diff.can_gate() {
        bail!(
            "{} and {} have no shader or pass in common, so there is nothing to gate; record the same work in both",
            options.old_trace.display(),
            options.new_trace.display()
        );
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
