//! Adds up the work inside each debug label of a trace.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use shaderprof_base::{LabelId, Nanoseconds};
use shaderprof_trace::{Execution, Outcome, Process, WorkKind};

use crate::format::counted;
use crate::tally::{Estimate, sum};

/// How many executions there were of each kind.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct WorkCounts {
    pub dispatches: u64,
    pub draws: u64,
    pub trace_rays: u64,
    pub passes: u64,
    /// Copies and builds of acceleration structures.
    pub commands: u64,
}

impl WorkCounts {
    fn of_kind(&mut self, kind: WorkKind) -> &mut u64 {
        match kind {
            WorkKind::Dispatch | WorkKind::IndirectDispatch => &mut self.dispatches,
            WorkKind::Draw => &mut self.draws,
            WorkKind::Rays => &mut self.trace_rays,
            WorkKind::Pass => &mut self.passes,
            WorkKind::Copy | WorkKind::Build | WorkKind::Submit => &mut self.commands,
        }
    }

    /// One number for all the work. Copies and builds count only if there is nothing else, so that an upload before
    /// each pass does not double it.
    fn calls(&self) -> u64 {
        match self.dispatches + self.draws + self.trace_rays + self.passes {
            0 => self.commands,
            with_shaders => with_shaders,
        }
    }

    /// A phrase such as "40 passes" for each kind of which there is any.
    pub fn phrases(&self) -> Vec<String> {
        let kinds = [
            (self.dispatches, "dispatch", "dispatches"),
            (self.draws, "draw", "draws"),
            (self.trace_rays, "ray launch", "ray launches"),
            (self.passes, "pass", "passes"),
            (self.commands, "copy or build", "copies and builds"),
        ];
        kinds.into_iter().filter(|kind| kind.0 > 0).map(|(count, one, many)| counted(count, one, many)).collect()
    }
}

/// One label in the JSON of `report`. Its figures include the labels inside it.
#[derive(Debug, Default, Serialize)]
pub(crate) struct LabelRow {
    pub path: Vec<String>,
    /// See [`WorkCounts::calls`].
    pub calls: u64,
    pub gpu_ns: Nanoseconds,
    /// The part of `gpu_ns` that first uses took beyond the usual.
    pub first_use_ns: Nanoseconds,
    /// A pass counts as one, without its draws. Draws count only for a label that begins inside their pass.
    #[serde(flatten)]
    pub work: WorkCounts,
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

impl LabelRow {
    pub fn steady_ns(&self) -> Nanoseconds {
        self.gpu_ns - self.first_use_ns
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    calls: u64,
    gpu_ns: Nanoseconds,
    first_use_ns: Nanoseconds,
    /// The part of `gpu_ns` that is an estimate, or `None` if all of it was measured.
    estimated_ns: Option<Nanoseconds>,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.gpu_ns += other.gpu_ns;
        self.first_use_ns += other.first_use_ns;
        self.estimated_ns = sum(self.estimated_ns, other.estimated_ns);
    }
}

#[derive(Default)]
pub(crate) struct LabelTotals {
    /// The key is the process, the label, the kind of work, and for a draw the label of its pass. That label and those
    /// around it count the pass, and so must not count the draw as well.
    sums: FxHashMap<(usize, LabelId, WorkKind, LabelId), Sums>,
    /// The label of each process's latest pass.
    pass_labels: FxHashMap<usize, LabelId>,
}

impl LabelTotals {
    pub fn add(&mut self, &Execution { process, kind, label, outcome, .. }: &Execution) {
        if kind == WorkKind::Pass {
            self.pass_labels.insert(process, label);
        }
        if label == LabelId::NONE || (kind == WorkKind::Draw && outcome.nanoseconds().is_none()) {
            return;
        }
        let counted_under =
            self.pass_labels.get(&process).filter(|_| kind == WorkKind::Draw).copied().unwrap_or(LabelId::NONE);
        let gpu_ns = outcome.nanoseconds().unwrap_or_default();
        let estimated_ns = matches!(outcome, Outcome::Estimate(_)).then_some(gpu_ns);
        self.sums.entry((process, label, kind, counted_under)).or_default().add(Sums {
            calls: 1,
            gpu_ns,
            estimated_ns,
            ..Sums::default()
        });
    }

    /// Notes what an execution that has been added took beyond the usual. A draw comes with the label of its pass.
    pub fn add_first_use(&mut self, execution: &Execution, pass_label: Option<LabelId>, excess_ns: Nanoseconds) {
        let Execution { process, kind, label, .. } = *execution;
        let of_pass = pass_label.map(|label| (process, label, WorkKind::Pass, LabelId::NONE));
        for key in of_pass.into_iter().chain([(process, label, kind, pass_label.unwrap_or_default())]) {
            self.sums.entry(key).and_modify(|sums| sums.first_use_ns += excess_ns);
        }
    }

    /// The labels as a flattened tree: each follows the one around it, and among siblings the costliest is first.
    pub fn rows(&self, processes: &[Process]) -> Vec<LabelRow> {
        let mut by_path = BTreeMap::<Vec<&str>, (Sums, WorkCounts)>::new();
        for (&(process, label, kind, counted_under), &sums) in &self.sums {
            let catalog = &processes[process].catalog;
            let (mut path, counted) = (catalog.label_path(label), catalog.label_path(counted_under));
            while !counted.starts_with(&path) {
                let (all, work) = by_path.entry(path.clone()).or_default();
                all.add(sums);
                *work.of_kind(kind) += sums.calls;
                path.pop();
            }
        }
        let mut paths: Vec<_> = by_path.iter().collect();
        paths.sort_by_cached_key(|(path, _)| {
            let step = |depth: usize| {
                (Reverse(by_path.get(&path[..=depth]).map(|(sums, _)| sums.gpu_ns - sums.first_use_ns)), path[depth])
            };
            (0..path.len()).map(step).collect::<Vec<_>>()
        });
        let row = |(path, &(Sums { gpu_ns, first_use_ns, estimated_ns, .. }, work)): (&Vec<&str>, &(_, WorkCounts))| {
            LabelRow {
                path: path.iter().map(|&name| name.into()).collect(),
                calls: work.calls(),
                gpu_ns,
                first_use_ns,
                work,
                estimate: estimated_ns.map(|part| Estimate::of(part, gpu_ns)),
            }
        };
        paths.into_iter().map(row).collect()
    }
}

/// The `most` costliest rows, in their original order. A label costs at least as much as those inside it, so none is
/// kept without its parent.
pub(crate) fn costliest(rows: &[LabelRow], most: usize) -> Vec<&LabelRow> {
    let mut kept: Vec<usize> = (0..rows.len()).collect();
    kept.sort_by_key(|&index| Reverse(rows[index].steady_ns()));
    kept.truncate(most);
    kept.sort_unstable();
    kept.into_iter().map(|index| &rows[index]).collect()
}
