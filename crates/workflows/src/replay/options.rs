//! What `replay` is asked to do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shaderprof_report::heatmap::ScaleTop;

use super::dump::BindingName;
use crate::compare::{Combination, EditedShader};
use crate::worker::{DriverTimeout, any_path};

/// The lanes of a request, unless the user gives another number. Most GPUs have subgroups of this size.
pub const DEFAULT_LANES: u32 = 32;

/// How a comparison has dispatched the shader, for a replay that looks inside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    pub(crate) combination: Combination,
    pub(crate) groups: [u32; 3],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// A capture, or a module from `extract`.
    #[serde(with = "any_path")]
    pub file: PathBuf,
    /// How many runs to time. With 0 the pipeline is only built. The default depends on the file and on `lines`.
    pub runs: Option<u32>,
    /// How many runs to make before those.
    pub warmups: Option<u32>,
    /// A `.buffers` file with a module's initial contents.
    #[serde(with = "any_path")]
    pub buffers: Option<PathBuf>,
    /// The bindings to write beside the file after the runs.
    pub dumps: Vec<BindingName>,
    /// Leave the shader's markers out, so that its zones are not measured.
    pub ignore_markers: bool,
    /// Find the cost of each function, loop, branch and line.
    pub lines: bool,
    /// Say why the shader takes its time, for requests of this many lanes.
    pub why: Option<u32>,
    /// A shader to compile with debug information, and to run in the file's own one's place.
    pub with: Option<EditedShader>,
    pub changes: Option<Changes>,
    /// Where else to look for source that the module does not embed.
    #[serde(with = "any_path")]
    pub source_folders: Vec<PathBuf>,
    /// Where to draw each workgroup's time. The values go beside it.
    #[serde(with = "any_path")]
    pub heatmap: Option<PathBuf>,
    pub heatmap_top: ScaleTop,
    /// Push the resources out of the caches before each run.
    pub cold: bool,
    /// A device's number, or part of its name. By default it is the capture's own, or else the most capable.
    pub device: Option<String>,
    pub timeout: DriverTimeout,
    /// The environment to assemble a module for. By default it is [`super::DEFAULT_TARGET_ENV`].
    pub target_env: Option<String>,
    /// The queue's global priority, from 0 for low to 3 for realtime.
    pub priority: Option<u8>,
    /// Describe each binding in a note.
    pub list_bindings: bool,
}
