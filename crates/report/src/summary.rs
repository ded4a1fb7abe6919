//! A trace's executions, added up. Its fields are the JSON of `report`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use shaderprof_base::{DriverTraits, Nanoseconds, ObjectId, ShaderHash, Stage};
use shaderprof_trace::{self as trace, Execution, Outcome, Process, ShaderInfo, WorkKind};

use crate::labels::{LabelRow, LabelTotals};
use crate::probed::{self, ProbeFields};
use crate::table::counted;
use crate::tally::{Estimate, Figures, Tally};
use crate::{ProbedShader, SCHEMA};

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    schema: u32,
    /// Every process ended cleanly.
    pub complete: bool,
    pub dispatches: u64,
    pub draws: u64,
    pub trace_rays: u64,
    pub untimed: u64,
    pub(crate) frames: u64,
    /// All timed work, with nothing counted twice.
    pub(crate) gpu_ns: Nanoseconds,
    pub(crate) devices: BTreeSet<String>,
    /// The traits that any of the devices has.
    #[serde(skip)]
    pub driver: DriverTraits,
    pub(crate) processes: Vec<ProcessRow>,
    pub(crate) shaders: Vec<ShaderRow>,
    pub(crate) passes: Vec<NamedRow>,
    pub(crate) commands: Vec<NamedRow>,
    /// Each after the one around it, costliest first.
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
    pub hash: String,
    pub stage: Stage,
    /// See [`ShaderInfo::several_raygen`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub several_raygen: bool,
    #[serde(flatten)]
    pub figures: Figures,
    /// Empty for graphics.
    pub sizes: Vec<SizeRow>,
    #[serde(flatten)]
    pub probes: ProbeFields,
}

#[derive(Debug, Serialize)]
pub(crate) struct SizeRow {
    /// `None` if indirect.
    pub groups: Option<[u32; 3]>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize)]
pub(crate) struct NamedRow {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize)]
pub(crate) struct UntimedRow {
    pub reason: String,
    pub count: u64,
}

/// Executions that will share every row. Names are known only at the end of the trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Group {
    process: usize,
    object: ObjectId,
    kind: WorkKind,
    size: [u32; 3],
    /// Only for passes, which can be named after it.
    label: u32,
}

#[derive(Default)]
struct Totals {
    groups: FxHashMap<Group, Tally>,
    labels: LabelTotals,
    /// The passes whose time is shared out among their draws.
    estimated_passes: u64,
    /// The processes whose latest pass is one of those.
    in_estimated_pass: FxHashSet<usize>,
}

impl Totals {
    fn add(&mut self, execution: &Execution) {
        let &Execution { process, kind, object, label, size, outcome, .. } = execution;
        let group = Group { process, object, kind, size, label: if kind == WorkKind::Pass { label } else { 0 } };
        self.groups.entry(group).or_default().add(execution);
        self.labels.add(execution);
        if kind == WorkKind::Pass {
            self.in_estimated_pass.remove(&process);
        } else if matches!(outcome, Outcome::Estimate(_)) && self.in_estimated_pass.insert(process) {
            self.estimated_passes += 1;
        }
    }
}

/// One shader's executions, over all pipelines and processes.
struct ShaderTally {
    name: String,
    several_raygen: bool,
    /// Its place among the stages of a draw, which breaks ties.
    rank: usize,
    is_probed: bool,
    all: Tally,
    sizes: BTreeMap<Option<[u32; 3]>, Tally>,
}

impl Summary {
    pub fn of_trace(path: &Path) -> Result<Self, trace::Error> {
        Self::with_sources(path, &[])
    }

    /// The source of a probed shader is looked for in `source_folders`, if its module does not embed it.
    pub fn with_sources(path: &Path, source_folders: &[PathBuf]) -> Result<Self, trace::Error> {
        let mut totals = Totals::default();
        let processes = trace::read(path, |execution| totals.add(execution))?;
        let mut summary = Self::of_processes(&processes);
        summary.labels = totals.labels.rows(&processes);
        let mut groups: Vec<(Group, Tally)> = totals.groups.into_iter().collect();
        groups.sort_by_key(|(group, _)| *group);
        summary.add_groups(&processes, &groups);
        summary.add_probed(probed::read(path, &processes, source_folders)?);
        summary.note_estimates(totals.estimated_passes);
        Ok(summary)
    }

    fn note_estimates(&mut self, estimated_passes: u64) {
        let of_shaders = self.shaders.iter().map(|shader| shader.figures.estimate);
        if of_shaders.chain(self.labels.iter().map(|label| label.estimate)).any(Estimate::is_marked) {
            let passes: u64 = self.passes.iter().map(|pass| pass.figures.calls).sum();
            let note = format!(
                "In {estimated_passes} of {}, the draws' own times explain less than half of the pass's. Either the \
                 driver defers rasterising, or the pass mostly does other work, such as clearing. Those draws have a \
                 share of their pass's time instead, which is an estimate and is marked ~. The passes' times are measured.",
                counted(passes, "pass", "passes")
            );
            self.notes.insert(0, note);
        }
    }

    /// The shaders that ran, costliest first.
    pub fn shaders(&self) -> impl Iterator<Item = ShaderInfo> {
        self.shaders.iter().map(|row| ShaderInfo {
            name: row.name.clone(),
            hash: ShaderHash(u64::from_str_radix(&row.hash, 16).unwrap_or(0).to_be_bytes()),
            stage: row.stage,
            several_raygen: row.several_raygen,
        })
    }

    /// The shaders that `--zones` or `--heatmap` chose, that with the costliest map first.
    pub fn probed(&self) -> &[ProbedShader] {
        &self.probed
    }

    fn add_probed(&mut self, mut shaders: Vec<ProbedShader>) {
        let key = |row: &ShaderRow| (row.hash.clone(), row.stage);
        let rows: FxHashMap<_, usize> = self.shaders.iter().map(key).zip(0..).collect();
        for probed in &mut shaders {
            let (hash, stage) = (probed.shader.hash.to_string(), probed.shader.stage);
            if let Some(&row) = rows.get(&(hash.clone(), stage)) {
                // One shader can have a name for each of its pipelines.
                probed.shader.name.clone_from(&self.shaders[row].name);
                probed.heatmap.iter_mut().for_each(|map| map.shader.clone_from(&self.shaders[row].name));
                self.shaders[row].probes = probed.fields();
                continue;
            }
            // Only probes see the shaders that a binding table picks.
            let figures = Tally::of_untimed(probed.executions).figures(Nanoseconds(0));
            let (name, probes) = (probed.shader.name.clone(), probed.fields());
            let row = ShaderRow { name, hash, stage, several_raygen: false, figures, sizes: Vec::new(), probes };
            self.shaders.extend((probed.executions > 0 || stage.is_called_by_rays()).then_some(row));
        }
        self.probed = shaders;
    }

    /// The trace holds work of any kind.
    pub fn has_work(&self) -> bool {
        self.untimed > 0 || !(self.shaders.is_empty() && self.passes.is_empty() && self.commands.is_empty())
    }

    /// The hash of the compute shader with the most time.
    pub fn costliest_compute_shader(&self) -> Option<&str> {
        self.shaders.iter().find(|shader| shader.stage == Stage::Compute).map(|shader| shader.hash.as_str())
    }

    fn of_processes(processes: &[Process]) -> Self {
        let mut reasons = BTreeMap::<&str, u64>::new();
        for (reason, &count) in processes.iter().flat_map(|process| &process.untimed) {
            let total = reasons.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
        let row =
            |process: &Process| ProcessRow { pid: process.pid, name: process.name.clone(), complete: process.complete };
        Self {
            schema: SCHEMA,
            complete: processes.iter().all(|process| process.complete),
            untimed: reasons.values().fold(0, |total, &count| total.saturating_add(count)),
            frames: processes.iter().fold(0, |total, process| total.saturating_add(process.frames)),
            devices: processes
                .iter()
                .flat_map(|process| process.devices.values())
                .map(|origin| origin.device.clone())
                .collect(),
            driver: DriverTraits::of_any(
                processes.iter().flat_map(|process| process.devices.values()).map(|origin| origin.driver()),
            ),
            processes: processes.iter().map(row).collect(),
            untimed_reasons: reasons
                .into_iter()
                .map(|(reason, count)| UntimedRow { reason: reason.into(), count })
                .collect(),
            notes: processes
                .iter()
                .flat_map(|process| &process.notes)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .cloned()
                .collect(),
            ..Self::default()
        }
    }

    fn add_groups(&mut self, processes: &[Process], groups: &[(Group, Tally)]) {
        let mut shaders = BTreeMap::<(String, Stage), ShaderTally>::new();
        let (mut passes, mut commands) = (BTreeMap::<String, Tally>::new(), BTreeMap::<String, Tally>::new());
        for (group, tally) in groups {
            let catalog = &processes[group.process].catalog;
            match group.kind {
                WorkKind::Dispatch | WorkKind::IndirectDispatch => self.dispatches += tally.calls,
                WorkKind::Draw => self.draws += tally.calls,
                WorkKind::Rays => self.trace_rays += tally.calls,
                WorkKind::Pass => {
                    passes.entry(catalog.pass_name(group.object, group.label, group.size)).or_default().merge(tally)
                }
                WorkKind::Copy | WorkKind::Build => {
                    commands.entry(catalog.name(group.object).unwrap_or_default().into()).or_default().merge(tally);
                }
            }
            // A draw's time is part of its pass's.
            if group.kind != WorkKind::Draw {
                self.gpu_ns += tally.durations.total().unwrap_or_default();
            }
            let is_indirect =
                group.kind == WorkKind::IndirectDispatch || (group.kind == WorkKind::Rays && group.size == [0; 3]);
            let stages = if group.kind.runs_shaders() { catalog.shaders(group.object) } else { Vec::new() };
            for (rank, shader) in stages.into_iter().enumerate() {
                let is_probed = catalog.probed_stages(group.object).any(|stage| stage.stage() == shader.stage);
                let new = || ShaderTally {
                    name: shader.name,
                    several_raygen: shader.several_raygen,
                    rank,
                    is_probed: false,
                    all: Tally::default(),
                    sizes: BTreeMap::new(),
                };
                let shader = shaders.entry((shader.hash.to_string(), shader.stage)).or_insert_with(new);
                shader.all.merge(tally);
                shader.is_probed |= is_probed;
                if group.kind != WorkKind::Draw {
                    shader.sizes.entry((!is_indirect).then_some(group.size)).or_default().merge(tally);
                }
            }
        }

        let all_ns = self.gpu_ns;
        let named_rows = |tallies: BTreeMap<String, Tally>| {
            let mut rows: Vec<_> =
                tallies.into_iter().map(|(name, tally)| NamedRow { name, figures: tally.figures(all_ns) }).collect();
            rows.sort_by_key(|row| row.figures.costliest_first());
            rows
        };
        (self.passes, self.commands) = (named_rows(passes), named_rows(commands));
        let mut shaders: Vec<_> = shaders.into_iter().collect();
        shaders.sort_by_key(|(_, shader)| shader.rank);
        for ((hash, stage), shader) in shaders {
            let mut sizes: Vec<_> = shader
                .sizes
                .iter()
                .map(|(&groups, tally)| SizeRow { groups, figures: tally.figures(all_ns) })
                .collect();
            sizes.sort_by_key(|row| row.figures.costliest_first());
            let probes = ProbeFields { probed: shader.is_probed, ..ProbeFields::default() };
            self.shaders.push(ShaderRow {
                name: shader.name,
                hash,
                stage,
                several_raygen: shader.several_raygen,
                figures: shader.all.figures(all_ns),
                sizes,
                probes,
            });
        }
        self.shaders.sort_by_key(|row| row.figures.costliest_first());
    }
}
