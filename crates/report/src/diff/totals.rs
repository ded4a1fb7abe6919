//! Compares the totals of two traces, whole and by label.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;
use shaderprof_base::Nanoseconds;

use super::judgement::Judgement;
use super::noise::Conditions;
use super::recorded::Recorded;
use super::scopes::{Scope, Sums};
use super::usual;
use crate::account::{FrameTimes, Overview};

/// Its fields are `totals` in the JSON of `diff`.
#[derive(Debug, Default, Serialize)]
pub(super) struct Totals {
    /// Whether every `ratio` is for one frame, because the programs presented different numbers of frames.
    pub by_frame: bool,
    pub old: Whole,
    pub new: Whole,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Regressions come first, and then the largest changes of time.
    pub labels: Vec<LabelPair>,
}

/// The totals of one trace. One from before submits were recorded has no submits, barriers or frames.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Whole {
    #[serde(flatten)]
    pub sums: Sums,
    pub first_use_ns: Nanoseconds,
    pub submits: Option<u64>,
    pub barriers: Option<u64>,
    pub per_frame: Option<PerFrame>,
}

/// The frames' lengths, and the totals divided by the number of frames.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct PerFrame {
    pub frames: u64,
    pub presented: bool,
    pub median_ns: Nanoseconds,
    pub p99_ns: Nanoseconds,
    pub steady_ns: Nanoseconds,
    pub dispatches: f64,
    pub draws: f64,
    pub submits: Option<f64>,
    pub barriers: Option<f64>,
}

/// A label of either trace.
#[derive(Debug, Serialize)]
pub(super) struct LabelPair {
    pub path: Vec<String>,
    pub old: Option<Sums>,
    pub new: Option<Sums>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

impl Whole {
    pub fn of(sums: Sums, overview: &Overview, times: &FrameTimes) -> Self {
        let Overview { first_use_ns, submits, barriers, .. } = *overview;
        let each = |count: u64| count as f64 / times.count as f64;
        let per_frame = times.median_ns.zip(times.p99_ns).map(|(median_ns, p99_ns)| PerFrame {
            frames: times.count,
            presented: times.presented,
            median_ns,
            p99_ns,
            steady_ns: sums.steady_ns / times.count.max(1),
            dispatches: each(sums.dispatches),
            draws: each(sums.draws),
            submits: submits.map(each),
            barriers: barriers.map(each),
        });
        Self { sums, first_use_ns, submits, barriers, per_frame }
    }
}

impl Totals {
    /// Whatever is more than `fail_above` percent slower, beyond its noise, is a regression.
    pub fn of([old, new]: [&Recorded; 2], conditions: &Conditions, fail_above: Option<f64>) -> Self {
        // Without a surface each submit is a frame, and more submits are then more work, not a longer recording.
        let frames = old.scopes.steady_frames().zip(new.scopes.steady_frames()).filter(|(old, new)| old != new);
        // Work that comes only every few frames can fall into the shorter recording once more, or once less.
        let slack = frames.map_or(0.0, |(old, new)| 1.0 / old.min(new) as f64);
        let judge = |old_scope: &Scope, new_scope: &Scope| {
            let calls = [old.scopes.calls(old_scope, frames.is_some()), new.scopes.calls(new_scope, frames.is_some())];
            Judgement::of(usual::ratio(calls.each_ref(), slack, conditions), fail_above)
        };
        let pair = |path: &Vec<String>| {
            let [old, new] = [old, new].map(|side| side.scopes.labels.get(path));
            LabelPair {
                path: path.clone(),
                old: old.map(|scope| scope.sums),
                new: new.map(|scope| scope.sums),
                judgement: old.zip(new).map(|(old, new)| judge(old, new)).unwrap_or_default(),
            }
        };
        let paths = BTreeSet::from_iter(old.scopes.labels.keys().chain(new.scopes.labels.keys()));
        let mut totals = Self {
            by_frame: frames.is_some(),
            old: old.whole,
            new: new.whole,
            judgement: judge(&old.scopes.whole, &new.scopes.whole),
            labels: Vec::new(),
        };
        let mut labels: Vec<LabelPair> = paths.into_iter().map(pair).collect();
        labels.sort_by_key(|label| {
            let [old, new] = totals.compared_ns([label.old, label.new]).map(Option::unwrap_or_default);
            Reverse((label.judgement.regression, old.0.abs_diff(new.0)))
        });
        totals.labels = labels;
        totals
    }

    /// What the old and the new totals are divided by to compare them: the numbers of frames, or 1.
    pub fn divisors(&self) -> [u64; 2] {
        [self.old, self.new].map(|side| side.per_frame.filter(|_| self.by_frame).map_or(1, |each| each.frames.max(1)))
    }

    /// The old and the new time, divided by [`Self::divisors`].
    pub fn compared_ns(&self, sums: [Option<Sums>; 2]) -> [Option<Nanoseconds>; 2] {
        [0, 1].map(|side| sums[side].map(|sums| sums.steady_ns / self.divisors()[side]))
    }

    pub fn judgements(&self) -> impl Iterator<Item = &Judgement> {
        self.labels.iter().map(|label| &label.judgement).chain([&self.judgement])
    }
}
