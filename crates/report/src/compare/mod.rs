//! The results of `compare`. The fields of these structures are that command's JSON.

pub mod in_program;
mod ratio;
mod text;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shaderprof_base::Mismatch;

use crate::ShaderId;
use crate::isa::OldAndNew;
pub use ratio::{Blocks, Precision, Ratio, Timing, Verdict};
pub(crate) use text::describe_element;

/// The captured shader, which the others are compared with, and the terms of the comparison.
#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub schema: u32,
    pub device: String,
    pub shader: ShaderId,
    pub old_groups: [u32; 3],
    pub old_local_size: Option<[u32; 3]>,
    /// Whether the captured shader's own output differs from run to run.
    pub old_varies: bool,
    pub tolerance: Option<f64>,
    pub notes: Vec<String>,
}

/// A shader that ran in the captured one's place, and how it did.
#[derive(Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub groups: [u32; 3],
    pub local_size: Option<[u32; 3]>,
    pub outputs_match: bool,
    /// Whether this shader's own output differs from run to run.
    pub varies: bool,
    /// How its outputs differ from the captured shader's. This is given even if the tolerance allows it.
    pub difference: Option<Mismatch>,
    /// Its time against the captured shader's. A sweep does not time those whose output is wrong.
    #[serde(flatten)]
    pub timing: Option<Timing>,
}

/// The result of `compare --with`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub baseline: Baseline,
    /// The file of the edited shader.
    pub with: String,
    /// What the device's compiler, or those of `--target`, made of the two shaders.
    pub targets: OldAndNew,
    #[serde(flatten)]
    pub candidate: Candidate,
}

/// The values of specialization constants by their ids, as JSON numbers and booleans.
pub type Values = BTreeMap<u32, serde_json::Value>;

/// The result of `compare --sweep`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sweep {
    #[serde(flatten)]
    pub baseline: Baseline,
    /// The capture's own values for the swept ids.
    pub old_values: Values,
    /// The combinations whose output is right, fastest first.
    pub ranked: Vec<Tried>,
    pub wrong: Vec<Tried>,
    pub refused: Vec<Refused>,
    /// What compilers made of the captured shader, and of the first of `ranked`.
    pub targets: OldAndNew,
}

/// A combination of values that was run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tried {
    pub values: Values,
    #[serde(flatten)]
    pub candidate: Candidate,
}

/// A combination of values that could not be run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refused {
    pub values: Values,
    pub reason: String,
}
