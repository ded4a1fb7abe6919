//! What `compare` is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shaderprof_base::Stage;
use shaderprof_capture::FileKind;
use shaderprof_spirv::Module;

use super::groups::GroupCounts;
use crate::worker::{DriverTimeout, any_path};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// A capture, a folder of them, or a module from `extract`, whose inputs are then zeros.
    #[serde(with = "any_path")]
    pub file: PathBuf,
    /// The workgroups to dispatch for a variant. By default they are the capture's, which a sweep adjusts to their size.
    pub groups: Option<GroupCounts>,
    /// How far a float may differ, as a part of its size if that is above 1. By default bits are compared.
    pub tolerance: Option<f64>,
    /// Read every output as this type, whatever the shader declares.
    pub output_type: Option<FloatType>,
    /// Stop timing after this long, even if an interval is wide.
    pub time_limit: Option<Duration>,
    /// The limit without `time_limit`, for one shape of several.
    pub usual_time_limit: Option<Duration>,
    /// Say which findings of `--why` the edit has changed.
    pub why: bool,
    /// A device's number, or part of its name. By default it is the capture's own, or else the most capable.
    pub device: Option<String>,
    /// The AMD chips to give registers for. With none, they are the device's, if its driver gives them.
    pub targets: Vec<String>,
    pub timeout: DriverTimeout,
}

/// The discriminant is the width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FloatType {
    Float16 = 16,
    Float32 = 32,
    Float64 = 64,
}

/// A shader's file, and how to compile it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EditedShader {
    /// The file holds SPIR-V, its assembly, Slang, HLSL, WGSL or GLSL. For `compare` it can also be a capture, or a folder.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// Macros for the compiler, each as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Folders for the compiler's include path.
    #[serde(with = "any_path")]
    pub includes: Vec<PathBuf>,
    /// The entry point. By default it is the capture's, or else `main`.
    pub entry: Option<String>,
    /// What to compile for, such as `vulkan1.2`. By default it is what the captured shader needs.
    pub target_env: Option<String>,
}

impl EditedShader {
    pub(super) fn is_capture(&self) -> bool {
        FileKind::of(&self.path).is_ok_and(|kind| kind == FileKind::Capture)
    }

    /// The same shader with more macros, which replace any of the same names.
    pub(super) fn with_defines(&self, more: &[String]) -> Self {
        let name = |define: &String| define.split('=').next().map(String::from);
        let kept = self.defines.iter().filter(|own| more.iter().all(|other| name(other) != name(own)));
        Self { defines: kept.chain(more).cloned().collect(), ..self.clone() }
    }
}

/// What a shader is compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Timing,
    /// Looking inside it, which needs debug information.
    Lines,
}

/// The shader whose place an edited one is to take.
pub struct Replaced<'a> {
    pub module: &'a Module,
    pub stage: Stage,
    pub entry_point: &'a str,
    /// The features that its program has turned on.
    pub features: &'a [String],
}

impl Replaced<'_> {
    /// Chooses among the `names` of an edit's entry points of this stage. Compilers call the entry point `main`, whatever
    /// the program renamed it to.
    pub(super) fn choose_entry_point(&self, edited: &EditedShader, names: Vec<String>) -> Result<String> {
        let (stage, wanted) = (self.stage, edited.entry.as_deref().unwrap_or(self.entry_point));
        match &names[..] {
            _ if names.iter().any(|name| name == wanted) => Ok(wanted.into()),
            [only] if only == "main" && edited.entry.is_none() => Ok(only.clone()),
            [] => bail!("it has no {stage} entry point; give a {stage} shader"),
            _ => bail!("it has no {stage} entry point named {wanted:?}; choose one of {names:?} with --entry"),
        }
    }
}
