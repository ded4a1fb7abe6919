//! The results of `compare`. The fields of these structures are that command's JSON.

mod evidence;
mod folder;
mod folder_text;
pub mod in_program;
mod markdown;
mod ratio;
mod text;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shaderprof_base::Mismatch;

use crate::ShaderId;
use crate::isa::OldAndNew;
pub use evidence::{Coverage, Evidence, FindingChanges, Side};
pub use folder::{Folder, FolderComparison, FolderSweep, OfShape};
pub use markdown::Markdown;
pub use ratio::{Blocks, Precision, Ratio, Timing, Verdict};
pub(crate) use text::describe_element;

/// The captured shader, which the others are compared with, and the terms of the comparison.
#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub schema: u32,
    pub device: String,
    pub driver: String,
    pub shader: ShaderId,
    pub old_groups: [u32; 3],
    pub old_local_size: Option<[u32; 3]>,
    /// Whether the captured shader's own output differs from run to run.
    pub old_varies: bool,
    pub tolerance: Option<f64>,
    pub notes: Vec<String>,
}

/// A shader that ran in the captured one's place, and how it did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub groups: [u32; 3],
    pub local_size: Option<[u32; 3]>,
    /// It is `None` for a capture that ran on its own inputs, and whose outputs have no partners among the old ones.
    pub outputs_match: Option<bool>,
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
    /// The file of the edited shader, or of the new capture.
    pub with: String,
    /// It is `None` unless that is a capture.
    pub inputs: Option<Inputs>,
    /// Why it ran on its own inputs, if it did.
    pub layout_difference: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// What the device's compiler, or those of `--target`, made of the two shaders.
    pub targets: OldAndNew,
    #[serde(flatten)]
    pub candidate: Candidate,
}

/// Whose inputs a new capture's shader ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    Old,
    Own,
}

/// The values of specialization constants and macros, by the ids or the names that the user gave.
pub type Values = BTreeMap<String, serde_json::Value>;

/// The result of `compare --sweep`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sweep {
    #[serde(flatten)]
    pub baseline: Baseline,
    /// The file whose shader is swept, unless that is the captured one.
    pub with: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The capture's own values for those of the swept constants that it has.
    pub old_values: Values,
    /// The combinations whose output is right. The first is the best, and has been timed afresh. The rest are fastest first.
    pub ranked: Vec<Tried>,
    pub wrong: Vec<Tried>,
    pub refused: Vec<Refused>,
    /// What compilers made of the captured shader, and of the first of `ranked`.
    pub targets: OldAndNew,
}

impl Sweep {
    pub fn best(&self) -> Option<&Candidate> {
        self.ranked.first().map(|best| &best.candidate)
    }

    /// The candidate with these values, if its output is right.
    fn candidate(&self, values: &Values) -> Option<&Candidate> {
        self.ranked.iter().find(|tried| tried.values == *values).map(|tried| &tried.candidate)
    }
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
