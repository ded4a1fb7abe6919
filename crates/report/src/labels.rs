//! The work inside each label of a trace, added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{Execution, Outcome, Process, WorkKind};

use crate::table::counted;
use crate::tally::{Estimate, sum};

/// Executions by kind.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct WorkCounts {
    pub dispatches: u64,
    pub draws: u64,
    pub trace_rays: u64,
    pub passes: u64,
    pub commands: u64,
}

impl WorkCounts {
    fn of_kind(&mut self, kind: WorkKind) -> &mut u64 {
        match kind {
            WorkKind::Dispatch | WorkKind::IndirectDispatch => &mut self.dispatches,
            WorkKind::Draw => &mut self.draws,
            WorkKind::Rays => &mut self.trace_rays,
            WorkKind::Pass => &mut self.passes,
            WorkKind::Copy | WorkKind::Build => &mut self.commands,
        }
    }

    /// Copies and builds count only if there is nothing else, so that an upload before each pass does not double them.
    fn calls(&self) -> u64 {
        match self.dispatches + self.draws + self.trace_rays + self.passes {
            0 => self.commands,
            with_shaders => with_shaders,
        }
    }

    /// Such as "40 passes", for each kind that there is any of.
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

#[derive(Debug, Default, Serialize)]
pub(crate) struct LabelRow {
    pub path: Vec<String>,
    /// See [`WorkCounts::calls`].
    pub calls: u64,
    pub gpu_ns: Nanoseconds,
    /// A pass counts as one, without its draws. Draws count only for a label that begins inside their pass.
    #[serde(flatten)]
    pub work: WorkCounts,
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    calls: u64,
    gpu_ns: Nanoseconds,
    /// `None` if all was measured.
    estimated_ns: Option<Nanoseconds>,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.gpu_ns += other.gpu_ns;
        self.estimated_ns = sum(self.estimated_ns, other.estimated_ns);
    }
}

#[derive(Default)]
pub(crate) struct LabelTotals {
    /// By process, label, kind, and the label of the pass that already counts the work.
    sums: FxHashMap<(usize, u32, WorkKind, u32), Sums>,
    /// The label of each process's latest pass.
    pass_labels: FxHashMap<usize, u32>,
}

impl LabelTotals {
    pub fn add(&mut self, &Execution { process, kind, label, outcome, .. }: &Execution) {
        if kind == WorkKind::Pass {
            self.pass_labels.insert(process, label);
        }
        if label == 0 || (kind == WorkKind::Draw && outcome.nanoseconds().is_none()) {
            return;
        }
        let counted_under = self.pass_labels.get(&process).filter(|_| kind == WorkKind::Draw).copied().unwrap_or(0);
        let gpu_ns = outcome.nanoseconds().unwrap_or_default();
        let estimated_ns = matches!(outcome, Outcome::Estimate(_)).then_some(gpu_ns);
        self.sums.entry((process, label, kind, counted_under)).or_default().add(Sums {
            calls: 1,
            gpu_ns,
            estimated_ns,
        });
    }

    /// Each after the one around it, costliest first.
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
            let step = |depth: usize| (Reverse(by_path.get(&path[..=depth]).map(|(sums, _)| sums.gpu_ns)), path[depth]);
            (0..path.len()).map(step).collect::<Vec<_>>()
        });
        let row = |(path, &(Sums { gpu_ns, estimated_ns, .. }, work)): (&Vec<&str>, &(_, WorkCounts))| LabelRow {
            path: path.iter().map(|&name| name.into()).collect(),
            calls: work.calls(),
            gpu_ns,
            work,
            estimate: estimated_ns.map(|part| Estimate::of(part, gpu_ns)),
        };
        paths.into_iter().map(row).collect()
    }
}

/// Up to `most` of the rows, in their order. A label costs at least as much as those inside it, so it stays with them.
pub(crate) fn costliest(rows: &[LabelRow], most: usize) -> Vec<&LabelRow> {
    let mut kept: Vec<usize> = (0..rows.len()).collect();
    kept.sort_by_key(|&index| Reverse(rows[index].gpu_ns));
    kept.truncate(most);
    kept.sort_unstable();
    kept.into_iter().map(|index| &rows[index]).collect()
}
