//! What `doctor` finds.

use serde::Serialize;

use super::devices::Device;
use super::verify::Verification;

/// Its fields are the JSON of `doctor`.
#[derive(Debug, Serialize)]
pub struct Findings {
    pub schema: u32,
    /// The version of shaderprof.
    pub version: &'static str,
    /// The version of the Vulkan loader, if there is one.
    pub loader: Option<String>,
    /// The folder that the layer is unpacked in.
    pub layer: Option<String>,
    /// The kind of program that the layer can load into.
    pub layer_needs: String,
    /// Whether the layer loaded into a trial program. Without a driver there is no trial.
    pub layer_loads: Option<bool>,
    /// What in the loader's configuration shuts the layer out of some programs or all.
    pub obstacles: Vec<String>,
    pub devices: Vec<Device>,
    pub tools: Vec<Tool>,
    /// What keeps shaderprof from working at all.
    pub problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
}

/// An external program that some workflow can use.
#[derive(Debug, Serialize)]
pub struct Tool {
    pub name: &'static str,
    pub purpose: &'static str,
    /// It is `None` if the tool is not installed.
    pub path: Option<String>,
    /// The command that installs it.
    pub install: &'static str,
}
