//! Reads a trace, and adds its executions up into a [`Summary`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use shaderprof_base::{DriverTraits, LabelId, Nanoseconds, ObjectId, ShaderHash, Stage};
use shaderprof_trace::{self as trace, Catalog, Execution, Process, WorkKind};

use super::{NamedRow, ProcessRow, ShaderRow, SizeRow, Summary, UntimedRow};
use crate::format::counted;
use crate::labels::LabelTotals;
use crate::probed::{self, ProbeFields};
use crate::tally::{Estimate, Tally};
use crate::{ProbedShader, SCHEMA};

/// Executions that count in the same rows. They are first added up by id, because a program can name an object at any
/// time, so the rows' names are known only at the end of the trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Group {
    process: usize,
    object: ObjectId,
    kind: WorkKind,
    size: [u32; 3],
    /// Only a pass keeps its label, because it may be named after it.
    label: LabelId,
}

impl Group {
    fn of(&Execution { process, kind, object, label, size, .. }: &Execution) -> Self {
        Self { process, object, kind, size, label: if kind == WorkKind::Pass { label } else { LabelId::NONE } }
    }
}

/// One shader's executions, over all pipelines and processes.
struct ShaderTally {
    name: String,
    several_raygen: bool,
    /// Its place among the stages of a draw, which orders shaders that have the same time.
    rank: usize,
    is_probed: bool,
    all: Tally,
    sizes: BTreeMap<Option<[u32; 3]>, Tally>,
}

/// The tally of each shader, by its hash and stage.
type ShaderTallies = BTreeMap<(ShaderHash, Stage), ShaderTally>;

impl Summary {
    pub fn of_trace(path: &Path) -> Result<Self, trace::Error> {
        Self::with_sources(path, &[])
    }

    /// As [`Self::of_trace`], but a probed shader's source is looked for in `source_folders` if its module lacks it.
    pub fn with_sources(path: &Path, source_folders: &[PathBuf]) -> Result<Self, trace::Error> {
        let (mut groups, mut labels) = (FxHashMap::<Group, Tally>::default(), LabelTotals::default());
        let processes = trace::read(path, |execution| {
            groups.entry(Group::of(execution)).or_default().add(execution);
            labels.add(execution);
        })?;
        let mut summary = Self::of_processes(&processes);
        summary.labels = labels.rows(&processes);
        summary.add_groups(&processes, groups.into_iter().collect());
        summary.add_probed(probed::read(path, &processes, source_folders)?);
        summary.note_estimates(processes.iter().map(Process::estimated_passes).sum());
        Ok(summary)
    }

    /// A summary with all that does not depend on the executions.
    fn of_processes(processes: &[Process]) -> Self {
        let mut reasons = BTreeMap::<&str, u64>::new();
        for (reason, &count) in processes.iter().flat_map(|process| &process.untimed) {
            let total = reasons.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
        let devices = || processes.iter().flat_map(|process| process.devices.values());
        let notes: BTreeSet<&String> = processes.iter().flat_map(|process| &process.notes).collect();
        let process_row =
            |process: &Process| ProcessRow { pid: process.pid, name: process.name.clone(), complete: process.complete };
        let untimed_row = |(reason, count): (&str, u64)| UntimedRow { reason: reason.into(), count };
        Self {
            schema: SCHEMA,
            complete: processes.iter().all(|process| process.complete),
            untimed: reasons.values().fold(0, |total, &count| total.saturating_add(count)),
            frames: processes.iter().fold(0, |total, process| total.saturating_add(process.frames)),
            devices: devices().map(|origin| origin.device.clone()).collect(),
            driver: DriverTraits::of_any(devices().map(|origin| origin.driver())),
            processes: processes.iter().map(process_row).collect(),
            untimed_reasons: reasons.into_iter().map(untimed_row).collect(),
            notes: notes.into_iter().cloned().collect(),
            ..Self::default()
        }
    }

    /// Names the groups, and merges them into the rows of shaders, passes and commands.
    fn add_groups(&mut self, processes: &[Process], groups: BTreeMap<Group, Tally>) {
        let mut shaders = ShaderTallies::new();
        let (mut passes, mut commands) = (BTreeMap::<String, Tally>::new(), BTreeMap::<String, Tally>::new());
        for (group, tally) in &groups {
            let catalog = &processes[group.process].catalog;
            match group.kind {
                WorkKind::Dispatch | WorkKind::IndirectDispatch => self.dispatches += tally.calls,
                WorkKind::Draw => self.draws += tally.calls,
                WorkKind::Rays => self.trace_rays += tally.calls,
                WorkKind::Pass => {
                    passes.entry(catalog.pass_name(group.object, group.label, group.size)).or_default().merge(tally);
                }
                WorkKind::Copy | WorkKind::Build => {
                    commands.entry(catalog.name(group.object).unwrap_or_default().into()).or_default().merge(tally);
                }
            }
            // A draw's time is already part of its pass's.
            if group.kind != WorkKind::Draw {
                self.gpu_ns += tally.durations.total().unwrap_or_default();
            }
            if group.kind.runs_shaders() {
                add_to_shaders(&mut shaders, catalog, group, tally);
            }
        }
        self.passes = named_rows(passes, self.gpu_ns);
        self.commands = named_rows(commands, self.gpu_ns);
        self.shaders = shader_rows(shaders, self.gpu_ns);
    }

    fn add_probed(&mut self, mut shaders: Vec<ProbedShader>) {
        let key = |row: &ShaderRow| (row.hash, row.stage);
        let rows: FxHashMap<_, usize> = self.shaders.iter().map(key).zip(0..).collect();
        for probed in &mut shaders {
            let (hash, stage) = (probed.shader.hash, probed.shader.stage);
            if let Some(&index) = rows.get(&(hash, stage)) {
                // A shader can have another name in each of its pipelines, so the row's name is used everywhere.
                let row = &mut self.shaders[index];
                probed.shader.name.clone_from(&row.name);
                if let Some(heatmap) = &mut probed.heatmap {
                    heatmap.shader.clone_from(&row.name);
                }
                row.probes = probed.fields();
            } else if probed.executions > 0 || stage.is_called_by_rays() {
                // Only probes see the shaders that a binding table picks, so those have no row yet, and no time.
                let figures = Tally::of_untimed(probed.executions).figures(Nanoseconds(0));
                let (name, probes) = (probed.shader.name.clone(), probed.fields());
                let row = ShaderRow { name, hash, stage, several_raygen: false, figures, sizes: Vec::new(), probes };
                self.shaders.push(row);
            }
        }
        self.probed = shaders;
    }

    /// Explains the mark `~`, if any figure has it.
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
}

/// Adds a group's executions to each shader of its program.
fn add_to_shaders(shaders: &mut ShaderTallies, catalog: &Catalog, group: &Group, tally: &Tally) {
    let is_indirect =
        group.kind == WorkKind::IndirectDispatch || (group.kind == WorkKind::Rays && group.size == [0; 3]);
    for (rank, shader) in catalog.shaders(group.object).into_iter().enumerate() {
        let is_probed = catalog.probed_stages(group.object).any(|stage| stage.stage() == shader.stage);
        let new = || ShaderTally {
            name: shader.name,
            several_raygen: shader.several_raygen,
            rank,
            is_probed: false,
            all: Tally::default(),
            sizes: BTreeMap::new(),
        };
        let shader = shaders.entry((shader.hash, shader.stage)).or_insert_with(new);
        shader.all.merge(tally);
        shader.is_probed |= is_probed;
        if group.kind != WorkKind::Draw {
            shader.sizes.entry((!is_indirect).then_some(group.size)).or_default().merge(tally);
        }
    }
}

/// The rows of passes or of commands, costliest first. Their shares are of `all_ns`.
fn named_rows(tallies: BTreeMap<String, Tally>, all_ns: Nanoseconds) -> Vec<NamedRow> {
    let row = |(name, tally): (String, Tally)| NamedRow { name, figures: tally.figures(all_ns) };
    let mut rows: Vec<NamedRow> = tallies.into_iter().map(row).collect();
    rows.sort_by_key(|row| row.figures.costliest_first());
    rows
}

/// The rows of shaders, costliest first. Their shares are of `all_ns`.
fn shader_rows(tallies: ShaderTallies, all_ns: Nanoseconds) -> Vec<ShaderRow> {
    let mut tallies = Vec::from_iter(tallies);
    tallies.sort_by_key(|(_, shader)| shader.rank);
    let mut rows = Vec::new();
    for ((hash, stage), ShaderTally { name, several_raygen, is_probed, all, sizes, .. }) in tallies {
        let size_row = |(groups, tally): (_, Tally)| SizeRow { groups, figures: tally.figures(all_ns) };
        let mut sizes: Vec<SizeRow> = sizes.into_iter().map(size_row).collect();
        sizes.sort_by_key(|row| row.figures.costliest_first());
        let probes = ProbeFields { probed: is_probed, ..ProbeFields::default() };
        rows.push(ShaderRow { name, hash, stage, several_raygen, figures: all.figures(all_ns), sizes, probes });
    }
    rows.sort_by_key(|row| row.figures.costliest_first());
    rows
}
