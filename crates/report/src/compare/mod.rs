//! The results of `compare`. Their fields are its JSON.

mod ratio;
mod text;

use std::collections::BTreeMap;

use serde::Serialize;
use shaderprof_base::Mismatch;

use crate::ShaderId;
pub use ratio::{Blocks, Precision, Ratio, Timing, Verdict};

/// The captured side, and the terms of the comparison.
#[derive(Debug, Serialize)]
pub struct Baseline {
    pub schema: u32,
    pub device: String,
    pub shader: ShaderId,
    pub old_groups: [u32; 3],
    pub old_local_size: Option<[u32; 3]>,
    /// The captured shader's own output differs from run to run.
    pub old_varies: bool,
    pub tolerance: Option<f64>,
    pub notes: Vec<String>,
}

/// What ran in the captured shader's place.
#[derive(Debug, Serialize)]
pub struct Candidate {
    pub groups: [u32; 3],
    pub local_size: Option<[u32; 3]>,
    pub outputs_match: bool,
    /// Its own output differs from run to run.
    pub varies: bool,
    /// Also when the tolerance allows it.
    pub difference: Option<Mismatch>,
    /// A sweep does not time those whose output is wrong.
    #[serde(flatten)]
    pub timing: Option<Timing>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub baseline: Baseline,
    pub with: String,
    #[serde(flatten)]
    pub candidate: Candidate,
}

/// Specialization values by id, as JSON numbers and booleans.
pub type Values = BTreeMap<u32, serde_json::Value>;

#[derive(Debug, Serialize)]
pub struct Sweep {
    #[serde(flatten)]
    pub baseline: Baseline,
    /// The capture's own values for the swept ids.
    pub old_values: Values,
    /// Those whose output is right, fastest first.
    pub ranked: Vec<Tried>,
    pub wrong: Vec<Tried>,
    pub refused: Vec<Refused>,
}

#[derive(Debug, Serialize)]
pub struct Tried {
    pub values: Values,
    #[serde(flatten)]
    pub candidate: Candidate,
}

#[derive(Debug, Serialize)]
pub struct Refused {
    pub values: Values,
    pub reason: String,
}
