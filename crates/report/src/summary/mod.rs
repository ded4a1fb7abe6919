//! A trace's executions, added up by shader, pass, command and label.

mod findings;
mod notes;
mod probes_text;
#[cfg(test)]
mod tests;
mod text;
mod totals;

use std::collections::BTreeSet;

use serde::Serialize;
use shaderprof_base::{DriverTraits, Nanoseconds, ShaderHash, Stage};
use shaderprof_trace::{Execution, ShaderInfo};

use crate::ProbedShader;
use crate::account::{Account, PassRows};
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
    #[serde(flatten)]
    pub account: Account,
    /// The shaders, in the order of their times with first uses.
    pub(crate) shaders: Vec<ShaderRow>,
    pub(crate) passes: Vec<NamedRow>,
    /// The copies, and the builds of acceleration structures, by the name of their command. The submits that were timed
    /// only as a whole have a row here too.
    pub(crate) commands: Vec<NamedRow>,
    #[serde(skip)]
    whole_submits: u64,
    /// Each label follows the one around it, and among siblings the costliest is first.
    pub(crate) labels: Vec<LabelRow>,
    pub(crate) untimed_reasons: Vec<UntimedRow>,
    pub(crate) notes: Vec<String>,
    /// Further notes, on what the trace shows of the program and the machine.
    pub(crate) findings: Vec<String>,
    #[serde(skip)]
    probed: Vec<ProbedShader>,
    #[serde(skip)]
    pass_rows: PassRows,
    /// Each first use that took longer than usual, and by how much.
    #[serde(skip)]
    pub(crate) slow_first_uses: Vec<(Execution, Nanoseconds)>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ProcessRow {
    pub pid: u32,
    pub name: String,
    pub complete: bool,
    /// See [`shaderprof_trace::Process::is_cut_by_session`].
    #[serde(skip)]
    pub is_cut_by_session: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct ShaderRow {
    pub name: String,
    /// See [`crate::account::Titles::of`].
    #[serde(skip)]
    pub title: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    /// See [`ShaderInfo::several_raygen`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub several_raygen: bool,
    #[serde(flatten)]
    pub figures: Figures,
    /// The shader's figures for each size that it ran at. A graphics shader has none.
    pub sizes: Vec<SizeRow>,
    /// The mean time of a call with timers in, if any ran apart from compiling them.
    #[serde(skip)]
    pub timed_call_ns: Option<Nanoseconds>,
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
    /// What a pass draws to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// How many executions were not timed for one reason.
#[derive(Debug, Serialize)]
pub(crate) struct UntimedRow {
    pub reason: String,
    pub count: u64,
}

impl ShaderRow {
    pub fn info(&self) -> ShaderInfo {
        ShaderInfo { name: self.name.clone(), hash: self.hash, stage: self.stage, several_raygen: self.several_raygen }
    }
}

impl Summary {
    /// The shaders that ran, costliest first.
    pub fn shaders(&self) -> impl Iterator<Item = ShaderInfo> {
        self.shaders.iter().map(ShaderRow::info)
    }

    pub(crate) fn shader_row(&self, hash: ShaderHash, stage: Stage) -> Option<&ShaderRow> {
        self.shaders.iter().find(|row| (row.hash, row.stage) == (hash, stage))
    }

    /// The name of the row that holds a process's `nth` pass, counted from 0 over all its passes, timed or not.
    pub(crate) fn pass_name(&self, process: usize, nth: usize) -> Option<&str> {
        self.pass_rows.row_of_execution(process, nth).map(|row| row.name.as_str())
    }

    /// The shaders that `--zones` or `--heatmap` chose. The one with the costliest heatmap comes first.
    pub fn probed(&self) -> &[ProbedShader] {
        &self.probed
    }

    /// Puts what was found inside shaders in their rows, which turns the JSON of `report` into that of `profile`.
    /// Each analysis that comes from another run with probes gets their slowdown.
    pub fn add_analyses(&mut self, analyses: &mut [Analysis]) {
        for row in &mut self.shaders {
            if let Some(analysis) = analyses.iter_mut().find(|found| (found.hash, found.stage) == (row.hash, row.stage))
            {
                let calls_ns = analysis.probed_call_ns.zip(row.figures.steady_call_ns().filter(|ns| ns.0 > 0));
                // In a single call, compiling the probes cannot be told from running them.
                let is_comparable = !self.driver.compiles_at_first_use || row.figures.calls > 1;
                analysis.probe_slowdown =
                    calls_ns.filter(|_| is_comparable).map(|(probed, plain)| probed.ratio_to(plain));
                row.probes.add_analysis(analysis);
            }
        }
    }

    pub fn add_note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// How many frames the trace has. Without a surface, each submit of work is one.
    pub fn frame_count(&self) -> u64 {
        self.account.frame_times.count
    }

    /// Whether the trace holds work of any kind, timed or not.
    pub fn has_work(&self) -> bool {
        self.untimed > 0 || !(self.shaders.is_empty() && self.passes.is_empty() && self.commands.is_empty())
    }

    /// The hash of the first compute shader in the ranking.
    pub fn costliest_compute_shader(&self) -> Option<ShaderHash> {
        self.ranked_shaders().into_iter().find(|shader| shader.stage == Stage::Compute).map(|shader| shader.hash)
    }
}
