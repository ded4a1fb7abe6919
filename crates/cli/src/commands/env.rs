use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use shaderprof_launch::Settings;

use super::record::Recording;
use crate::layer::Layer;
use crate::obstacles::configuration;
use crate::terminal::{print, quoted, say};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    recording: Recording,
    /// Put heatmaps in the trace, for `report --heatmap` to draw
    #[arg(long, group = "probes")]
    heatmap: bool,
    /// Print one line for a game's launch options in Steam
    #[arg(long)]
    steam: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let settings = Settings { tracing: Some(arguments.recording.tracing(arguments.heatmap)?), ..Settings::default() };
    let ours = settings.variables().into_iter().filter_map(|(name, value)| Some((name, value?)));
    let mut text = String::new();
    for obstacle in configuration::obstacles(None) {
        say(format!("warning: {obstacle}"));
    }
    for (name, value) in Layer::cached()?.variables(configuration::overrides_layer_paths()).into_iter().chain(ours) {
        let value =
            quoted(value.to_str().with_context(|| format!("{name} would not be valid UTF-8; use another path"))?);
        text += &if arguments.steam { format!("{name}={value} ") } else { format!("export {name}={value}\n") };
    }
    print(text + if arguments.steam { "%command%\n" } else { "" })?;
    Ok(ExitCode::SUCCESS)
}
