//! Names the groups of a trace's ledger, and adds them up into the tables of a [`Summary`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use shaderprof_base::{Nanoseconds, ShaderHash, Stage};
use shaderprof_trace::{self as trace, Catalog, Process, ShaderInfo, WorkKind};

use super::{NamedRow, ProcessRow, ShaderRow, SizeRow, Summary, UntimedRow};
use crate::account::{Account, Group, Ledger, Titles};
use crate::format::counted;
use crate::probed::{self, ProbeFields};
use crate::tally::{Estimate, Figures, Tally};
use crate::{ProbedShader, SCHEMA};

/// One shader's executions, over all pipelines and processes.
struct ShaderTally {
    shader: ShaderInfo,
    /// Its place among the stages of a draw, which orders shaders that have the same time.
    rank: usize,
    is_probed: bool,
    all: Tally,
    /// The calls with timers in.
    timed: Tally,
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
        let ledger = Ledger::read(path)?;
        let processes = &ledger.processes;
        let probed = probed::read(path, processes, source_folders)?;
        let mut titles = Titles::of_ledger(&ledger);
        for shader in probed.iter().filter(|probed| probed.has_row()) {
            titles.add(&shader.shader);
        }
        let mut summary =
            Self { driver: ledger.driver, labels: ledger.labels.rows(processes), ..Self::of_processes(processes) };
        summary.add_groups(&ledger, &titles);
        summary.add_probed(probed, &titles);
        summary.account = Account::of(path, &ledger, titles, summary.gpu_ns)?;
        summary.note_estimates(processes.iter().map(Process::estimated_passes).sum());
        summary.note_findings(&ledger);
        let excesses = ledger.first_uses.iter().filter_map(|first| Some((first.execution, first.excess_ns?)));
        summary.slow_first_uses = excesses.filter(|(_, excess_ns)| excess_ns.0 > 0).collect();
        summary.pass_rows = ledger.passes;
        Ok(summary)
    }

    /// A summary with all that does not depend on the executions.
    fn of_processes(processes: &[Process]) -> Self {
        let mut reasons = BTreeMap::<&str, u64>::new();
        for (reason, &count) in processes.iter().flat_map(|process| &process.untimed) {
            let total = reasons.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
        let devices = processes.iter().flat_map(|process| process.devices.values());
        let notes: BTreeSet<&String> = processes.iter().flat_map(|process| &process.notes).collect();
        let process_row = |process: &Process| ProcessRow {
            pid: process.pid,
            name: process.name.clone(),
            complete: process.complete,
            is_cut_by_session: process.is_cut_by_session,
        };
        let untimed_row = |(reason, count): (&str, u64)| UntimedRow { reason: reason.into(), count };
        Self {
            schema: SCHEMA,
            complete: processes.iter().all(|process| process.complete),
            untimed: reasons.values().fold(0, |total, &count| total.saturating_add(count)),
            frames: processes.iter().fold(0, |total, process| total.saturating_add(process.frames)),
            devices: devices.map(|origin| origin.device.clone()).collect(),
            processes: processes.iter().map(process_row).collect(),
            untimed_reasons: reasons.into_iter().map(untimed_row).collect(),
            notes: notes.into_iter().cloned().collect(),
            ..Self::default()
        }
    }

    /// Names the groups, and merges them into the rows of shaders, passes and commands.
    fn add_groups(&mut self, ledger: &Ledger, titles: &Titles) {
        let (mut shaders, mut commands) = (ShaderTallies::new(), BTreeMap::<&str, Tally>::new());
        let mut passes = vec![Tally::default(); ledger.passes.rows.len()];
        for (index, group) in ledger.groups.iter().enumerate() {
            let (key, tally, catalog) = (&group.key, &group.all, ledger.catalog(&group.key));
            match key.kind {
                WorkKind::Dispatch | WorkKind::IndirectDispatch => self.dispatches += tally.calls,
                WorkKind::Draw => self.draws += tally.calls,
                WorkKind::Rays => self.trace_rays += tally.calls,
                WorkKind::Pass => passes[ledger.passes.row_of_group(index).unwrap_or_default()].merge(tally),
                WorkKind::Copy | WorkKind::Build | WorkKind::Submit => {
                    commands.entry(catalog.name(key.object).unwrap_or_default()).or_default().merge(tally);
                }
            }
            self.whole_submits += if key.kind == WorkKind::Submit { tally.calls } else { 0 };
            // A draw's time is already part of its pass's.
            if key.kind != WorkKind::Draw {
                self.gpu_ns += tally.durations.total().unwrap_or_default();
            }
            if key.kind.runs_shaders() {
                add_to_shaders(&mut shaders, catalog, group, ledger.driver.compiles_at_first_use);
            }
        }
        let passes =
            ledger.passes.rows.iter().zip(passes).map(|(row, tally)| (&row.name[..], &row.attachments[..], tally));
        self.passes = named_rows(passes, self.gpu_ns);
        self.commands = named_rows(commands.into_iter().map(|(name, tally)| (name, &[][..], tally)), self.gpu_ns);
        self.shaders = shader_rows(shaders, titles, self.gpu_ns);
    }

    fn add_probed(&mut self, mut shaders: Vec<ProbedShader>, titles: &Titles) {
        let key = |row: &ShaderRow| (row.hash, row.stage);
        let rows: FxHashMap<_, usize> = self.shaders.iter().map(key).zip(0..).collect();
        for probed in &mut shaders {
            probed.shader.name = titles.name(&probed.shader).into();
            probed.title = titles.of(&probed.shader);
            if let Some(heatmap) = &mut probed.heatmap {
                heatmap.shader.clone_from(&probed.shader.name);
            }
            if let Some(&index) = rows.get(&(probed.shader.hash, probed.shader.stage)) {
                self.shaders[index].probes = probed.fields();
                probed.call_ns = self.shaders[index].timed_call_ns.filter(|_| probed.has_typical_timed_calls());
            } else if probed.has_row() {
                // Only probes see the shaders that a binding table picks, so those have no row yet, and no time.
                let figures = Tally::of_untimed(probed.executions).figures(Nanoseconds(0));
                self.shaders.push(ShaderRow::new(&probed.shader, titles, figures, Vec::new(), probed.fields()));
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

impl ShaderRow {
    fn new(shader: &ShaderInfo, titles: &Titles, figures: Figures, sizes: Vec<SizeRow>, probes: ProbeFields) -> Self {
        let ShaderInfo { hash, stage, several_raygen, .. } = *shader;
        Self {
            name: titles.name(shader).into(),
            title: titles.of(shader),
            hash,
            stage,
            several_raygen,
            figures,
            sizes,
            timed_call_ns: None,
            probes,
        }
    }
}

/// Adds a group's executions to each shader of its program.
fn add_to_shaders(shaders: &mut ShaderTallies, catalog: &Catalog, group: &Group, compiles_at_first_use: bool) {
    let Group { key, all: tally, later, .. } = group;
    let is_indirect = key.kind == WorkKind::IndirectDispatch || (key.kind == WorkKind::Rays && key.size == [0; 3]);
    for (rank, shader) in catalog.shaders(key.object).into_iter().enumerate() {
        let is_probed = catalog.probed_stages(key.object).any(|stage| stage.stage() == shader.stage);
        let identity = (shader.hash, shader.stage);
        let new = || ShaderTally {
            shader,
            rank,
            is_probed: false,
            all: Tally::default(),
            timed: Tally::default(),
            sizes: BTreeMap::new(),
        };
        let shader = shaders.entry(identity).or_insert_with(new);
        shader.all.merge(tally);
        shader.is_probed |= is_probed;
        if is_probed && !catalog.probed_stages(key.object).any(|stage| stage.only_counts) {
            shader.timed.merge(if compiles_at_first_use { later } else { tally });
        }
        if key.kind != WorkKind::Draw {
            shader.sizes.entry((!is_indirect).then_some(key.size)).or_default().merge(tally);
        }
    }
}

/// The rows of passes or of commands, costliest first. Each has a name and attachments. Their shares are of `all_ns`.
fn named_rows<'a>(tallies: impl Iterator<Item = (&'a str, &'a [String], Tally)>, all_ns: Nanoseconds) -> Vec<NamedRow> {
    let row = |(name, attachments, tally): (&str, &[String], Tally)| NamedRow {
        name: name.into(),
        attachments: attachments.into(),
        figures: tally.figures(all_ns),
    };
    let mut rows: Vec<NamedRow> = tallies.map(row).collect();
    rows.sort_by_key(|row| row.figures.costliest_first());
    rows
}

/// The rows of shaders, costliest first. Their shares are of `all_ns`.
fn shader_rows(tallies: ShaderTallies, titles: &Titles, all_ns: Nanoseconds) -> Vec<ShaderRow> {
    let mut tallies = Vec::from_iter(tallies.into_values());
    tallies.sort_by_key(|shader| shader.rank);
    let mut rows = Vec::new();
    for ShaderTally { shader, is_probed, all, timed, sizes, .. } in tallies {
        let size_row = |(groups, tally): (_, Tally)| SizeRow { groups, figures: tally.figures(all_ns) };
        let mut sizes: Vec<SizeRow> = sizes.into_iter().map(size_row).collect();
        sizes.sort_by_key(|row| row.figures.costliest_first());
        let probes = ProbeFields { probed: is_probed, ..ProbeFields::default() };
        let row = ShaderRow::new(&shader, titles, all.figures(all_ns), sizes, probes);
        rows.push(ShaderRow { timed_call_ns: timed.figures(all_ns).steady_call_ns(), ..row });
    }
    rows.sort_by_key(|row| row.figures.costliest_first());
    rows
}
