use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use shaderprof_workflows::Progress;
use shaderprof_workflows::env::{self, Options};
use shaderprof_workflows::shell::quoted;

use crate::flags::TraceFlags;
use crate::terminal::print;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    trace: TraceFlags,
    /// Put heatmaps in the trace, for `report --heatmap` to draw
    #[arg(long, group = "probes")]
    heatmap: bool,
    /// Print one line for a game's launch options in Steam
    #[arg(long)]
    steam: bool,
}

pub fn run(Arguments { trace, heatmap, steam }: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let mut text = String::new();
    for (name, value) in env::run(&Options { trace: trace.into(), heatmap }, progress)? {
        let value =
            quoted(value.to_str().with_context(|| format!("{name} would not be valid UTF-8; use another path"))?);
        text += &if steam { format!("{name}={value} ") } else { format!("export {name}={value}\n") };
    }
    print(text + if steam { "%command%\n" } else { "" })?;
    Ok(ExitCode::SUCCESS)
}
