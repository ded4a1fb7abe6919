//! Gives the variables that record a program without the launcher.

use std::ffi::OsString;

use anyhow::Result;
use shaderprof_launch::Settings;

use crate::layer::Layer;
use crate::obstacles::configuration;
use crate::progress::{Level, Progress};
use crate::record::TraceOptions;

#[derive(Clone, Debug)]
pub struct Options {
    pub trace: TraceOptions,
    /// Put heatmaps in the trace.
    pub heatmap: bool,
}

/// Unpacks the layer, and gives each variable's name and value.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Vec<(&'static str, OsString)>> {
    let settings = Settings { tracing: Some(options.trace.tracing(options.heatmap)?), ..Settings::default() };
    for obstacle in configuration::obstacles(None) {
        progress.note(Level::Warning, &obstacle);
    }
    let mut variables = Layer::cached()?.variables(configuration::overrides_layer_paths());
    variables.extend(settings.variables().into_iter().filter_map(|(name, value)| Some((name, value?))));
    Ok(variables)
}
