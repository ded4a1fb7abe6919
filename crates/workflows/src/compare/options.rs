//! What `compare` is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::worker::{DriverTimeout, any_path};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// A capture, or a module from `extract`, whose inputs are then zeros.
    #[serde(with = "any_path")]
    pub file: PathBuf,
    /// The workgroups to dispatch for a variant. By default they are the capture's, which a sweep adjusts to their size.
    pub groups: Option<[u32; 3]>,
    /// How far a float may differ, as a part of its size if that is above 1. By default bits are compared.
    pub tolerance: Option<f64>,
    /// Read every output as this type, whatever the shader declares.
    pub output_type: Option<FloatType>,
    /// Stop timing after this long, even if an interval is wide.
    pub time_limit: Option<Duration>,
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
    /// The file holds SPIR-V, its assembly, Slang, HLSL or GLSL.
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
