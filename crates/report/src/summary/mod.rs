//! A trace's executions, added up by shader, pass, command and label.

mod notes;
mod probes_text;
#[cfg(test)]
mod tests;
mod text;
mod totals;

use std::collections::BTreeSet;

use serde::Serialize;
use shaderprof_base::{DriverTraits, Nanoseconds, ShaderHash, Stage};
use shaderprof_trace::ShaderInfo;

use crate::ProbedShader;
use crate::labels::LabelRow;
use crate::page::Analysis;
use crate::probed::ProbeFields;
use crate::tally::Figures;
pub(crate) use text::Detail;

/// Its fields are the JSON of `report`.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    schema: u32,
    /// Whether every process ended cleanly.
    pub complete: bool,
    pub dispatches: u64,
    pub draws: u64,
    pub trace_rays: u64,
    /// How many executions of shaders could not be timed.
    pub untimed: u64,
    pub(crate) frames: u64,
    /// The time of all timed work, with nothing counted twice.
    pub(crate) gpu_ns: Nanoseconds,
    pub(crate) devices: BTreeSet<String>,
    /// The traits that any of the devices has.
    #[serde(skip)]
    pub driver: DriverTraits,
    pub(crate) processes: Vec<ProcessRow>,
    pub(crate) shaders: Vec<ShaderRow>,
    pub(crate) passes: Vec<NamedRow>,
    /// The copies, and the builds of acceleration structures, by the name of their command.
    pub(crate) commands: Vec<NamedRow>,
    /// Each label follows the one around it, and among siblings the costliest is first.
    pub(crate) labels: Vec<LabelRow>,
    pub(crate) untimed_reasons: Vec<UntimedRow>,
    pub(crate) notes: Vec<String>,
    #[serde(skip)]
    probed: Vec<ProbedShader>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ProcessRow {
    pub pid: u32,
    pub name: String,
    pub complete: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct ShaderRow {
    pub name: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    /// See [`ShaderInfo::several_raygen`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub several_raygen: bool,
    #[serde(flatten)]
    pub figures: Figures,
    /// The shader's figures for each size that it ran at. A graphics shader has none.
    pub sizes: Vec<SizeRow>,
    #[serde(flatten)]
    pub probes: ProbeFields,
}

#[derive(Debug, Serialize)]
pub(crate) struct SizeRow {
    /// The size, or `None` for indirect commands, whose size is not known.
    pub groups: Option<[u32; 3]>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A pass or a command.
#[derive(Debug, Serialize)]
pub(crate) struct NamedRow {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// How many executions were not timed for one reason.
#[derive(Debug, Serialize)]
pub(crate) struct UntimedRow {
    pub reason: String,
    pub count: u64,
}

impl Summary {
    /// The shaders that ran, costliest first.
    pub fn shaders(&self) -> impl Iterator<Item = ShaderInfo> {
        self.shaders.iter().map(|row| ShaderInfo {
            name: row.name.clone(),
            hash: row.hash,
            stage: row.stage,
            several_raygen: row.several_raygen,
        })
    }

    /// The shaders that `--zones` or `--heatmap` chose. The one with the costliest heatmap comes first.
    pub fn probed(&self) -> &[ProbedShader] {
        &self.probed
    }

    /// Puts what was found inside shaders in their rows, which turns the JSON of `report` into that of `profile`.
    pub fn add_analyses(&mut self, analyses: &[Analysis]) {
        for row in &mut self.shaders {
            if let Some(analysis) = analyses.iter().find(|found| found.hash == row.hash && found.stage == row.stage) {
                row.probes.add_analysis(analysis);
            }
        }
    }

    /// Whether the trace holds work of any kind, timed or not.
    pub fn has_work(&self) -> bool {
        self.untimed > 0 || !(self.shaders.is_empty() && self.passes.is_empty() && self.commands.is_empty())
    }

    /// The hash of the compute shader with the most time.
    pub fn costliest_compute_shader(&self) -> Option<ShaderHash> {
        self.shaders.iter().find(|shader| shader.stage == Stage::Compute).map(|shader| shader.hash)
    }
}
