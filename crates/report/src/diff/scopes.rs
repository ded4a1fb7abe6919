//! Gathers the work of one trace into what has a total: the whole, and each label.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;
use shaderprof_base::{Nanoseconds, ShaderHash};
use shaderprof_trace::WorkKind;

use super::series::{Amount, CallTimes, Series};
use crate::account::{Frames, Ledger};

/// What makes calls in two traces the same work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Identity {
    /// A dispatch or a ray launch, with its size.
    Launch(Vec<ShaderHash>, [u32; 3]),
    Draw(Vec<ShaderHash>),
    Pass(String, [u32; 3]),
    /// A copy or a build, by the name of its command. Its size is not known.
    Command(String),
}

impl Identity {
    fn of(ledger: &Ledger, group: usize) -> Self {
        let key = &ledger.groups[group].key;
        let catalog = ledger.catalog(key);
        let hashes = || catalog.shaders(key.object).iter().map(|shader| shader.hash).collect();
        match ledger.passes.row_of_group(group) {
            Some(row) => Self::Pass(ledger.passes.rows[row].name.clone(), key.size),
            None if key.kind == WorkKind::Draw => Self::Draw(hashes()),
            None if key.kind.runs_shaders() => Self::Launch(hashes(), key.size),
            None => Self::Command(catalog.name(key.object).unwrap_or_default().into()),
        }
    }
}

/// The calls of one identity in one scope. The amounts are for each frame, if the traces are compared that way.
#[derive(Debug, Default)]
pub(super) struct Calls {
    pub count: f64,
    /// Their time, with first uses.
    pub total_ns: f64,
    /// Sorted, and without first uses.
    pub times: Vec<Nanoseconds>,
}

/// The totals of the whole trace or of one label. Its fields are part of the JSON of `diff`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Sums {
    /// The GPU's time without what first uses took beyond the usual.
    pub steady_ns: Nanoseconds,
    pub dispatches: u64,
    pub draws: u64,
}

#[derive(Debug, Default)]
pub(super) struct Scope {
    pub sums: Sums,
    /// The indices of the series whose times make up the scope's, with nothing counted twice.
    series: Vec<usize>,
}

/// The frames that stand for a program that presents. The first is not among them, since it holds the start-up.
#[derive(Debug)]
struct SteadyFrames {
    process: usize,
    numbers: RangeInclusive<u64>,
    count: usize,
}

#[derive(Debug, Default)]
pub(super) struct Scopes {
    pub whole: Scope,
    /// Each label by its path, outermost first. It includes the labels inside it.
    pub labels: BTreeMap<Vec<String>, Scope>,
    series: Vec<(Identity, Series)>,
    frames: Option<SteadyFrames>,
}

impl Scope {
    fn add(&mut self, index: usize, series: &Series, kind: WorkKind, is_inside_a_counted_pass: bool) {
        match kind {
            WorkKind::Dispatch | WorkKind::IndirectDispatch => self.sums.dispatches += series.all.calls,
            WorkKind::Draw => self.sums.draws += series.all.calls,
            _ => {}
        }
        if !is_inside_a_counted_pass {
            self.series.push(index);
        }
    }
}

impl Scopes {
    pub fn of(ledger: &Ledger, frames: &Frames, series: Vec<Series>) -> Self {
        let mut scopes = Self::default();
        scopes.whole.sums.steady_ns =
            ledger.groups.iter().map(|group| group.own_ns.unwrap_or_default() - group.own_first_use_ns).sum();
        for row in ledger.labels.rows(&ledger.processes) {
            let sums = Sums { steady_ns: row.steady_ns(), ..Sums::default() };
            scopes.labels.insert(row.path, Scope { sums, series: Vec::new() });
        }
        for (index, series) in series.into_iter().enumerate() {
            let key = &ledger.groups[series.group].key;
            let path_of = |label| Vec::from_iter(ledger.catalog(key).label_path(label).into_iter().map(String::from));
            let (path, pass_path) =
                (path_of(series.label), series.pass.map(|pass| path_of(ledger.groups[pass].key.label)));
            scopes.whole.add(index, &series, key.kind, pass_path.is_some());
            for path in (1..=path.len()).map(|depth| &path[..depth]) {
                if let Some(label) = scopes.labels.get_mut(path) {
                    label.add(index, &series, key.kind, pass_path.as_ref().is_some_and(|pass| pass.starts_with(path)));
                }
            }
            scopes.series.push((Identity::of(ledger, series.group), series));
        }
        if let [first, .., last] = &frames.all[..]
            && frames.are_presented
        {
            let (numbers, count) = (first.number.saturating_add(1)..=last.number, frames.all.len() - 1);
            scopes.frames = Some(SteadyFrames { process: frames.process, numbers, count });
        }
        scopes
    }

    /// How many presented frames follow the first, or `None` if none do.
    pub fn steady_frames(&self) -> Option<usize> {
        self.frames.as_ref().map(|frames| frames.count)
    }

    /// The work of one of these scopes, in all or `per_frame`.
    pub fn calls(&self, scope: &Scope, per_frame: bool) -> BTreeMap<&Identity, Calls> {
        let frames = self.frames.as_ref().filter(|_| per_frame);
        let mut merged = BTreeMap::<_, (Amount, CallTimes)>::new();
        for (identity, series) in scope.series.iter().map(|&index| &self.series[index]) {
            if frames.is_none_or(|frames| frames.process == series.process) {
                let (amount, times) = merged.entry(identity).or_default();
                *amount = *amount + frames.map_or(series.all, |frames| series.within(&frames.numbers));
                times.merge(&series.times);
            }
        }
        let divisor = frames.map_or(1.0, |frames| frames.count as f64);
        let calls = |(identity, (amount, times)): (_, (Amount, CallTimes))| {
            let (count, total_ns) = (amount.calls as f64 / divisor, amount.ns.0 as f64 / divisor);
            (identity, Calls { count, total_ns, times: times.into_sorted() })
        };
        merged.into_iter().map(calls).collect()
    }
}
