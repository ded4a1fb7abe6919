//! Keeps the time of each execution, which the account only adds up, by the account's groups and by label.

use std::ops::{Add, RangeInclusive, Sub};
use std::path::Path;

use rustc_hash::FxHashMap;
use shaderprof_base::{LabelId, Nanoseconds};
use shaderprof_trace::{self as trace, Outcome};

use super::change::MIN_TIMES;
use crate::account::{Entry, Ledger};
use crate::tally::sum;

/// The measured times of some calls, without any execution that was the first of its shaders.
#[derive(Clone, Debug, Default)]
pub(super) struct CallTimes {
    later: Vec<Nanoseconds>,
    /// The first executions of further pipelines that have the same shaders.
    repeated_firsts: Vec<Nanoseconds>,
}

impl CallTimes {
    pub fn merge(&mut self, other: &Self) {
        self.later.extend(&other.later);
        self.repeated_firsts.extend(&other.repeated_firsts);
    }

    /// The times to compare, sorted. A pipeline that is made anew for each execution has only first executions.
    pub fn into_sorted(self) -> Vec<Nanoseconds> {
        let mut times = self.later;
        if times.len() < MIN_TIMES {
            times.extend(self.repeated_firsts);
        }
        times.sort_unstable();
        times
    }
}

/// A number of calls, and their time with first uses.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub calls: u64,
    pub ns: Nanoseconds,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { calls: self.calls + other.calls, ns: self.ns + other.ns }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { calls: self.calls.saturating_sub(other.calls), ns: self.ns - other.ns }
    }
}

/// The executions of one group inside one label.
#[derive(Debug, Default)]
pub(super) struct Series {
    pub process: usize,
    pub group: usize,
    pub label: LabelId,
    /// For draws, the group of their pass.
    pub pass: Option<usize>,
    /// How many executions of its kind came before its first.
    pub place: u64,
    pub all: Amount,
    pub is_timed: bool,
    /// The part of the time that is a share of passes' times, if any is.
    pub estimated_ns: Option<Nanoseconds>,
    pub times: CallTimes,
    /// The first and the last frame that it ran in, each with what ran there.
    ends: Option<[(u64, Amount); 2]>,
}

impl Series {
    fn add(&mut self, &Entry { execution, .. }: &Entry) {
        let time = execution.outcome.nanoseconds();
        let amount = Amount { calls: execution.count.into(), ns: time.unwrap_or_default() };
        self.all = self.all + amount;
        self.is_timed |= time.is_some();
        if matches!(execution.outcome, Outcome::Estimate(_)) {
            self.estimated_ns = sum(self.estimated_ns, time);
        }
        let Some(submit) = execution.submit else { return };
        let unused = (submit.frame, Amount::default());
        let ends = self.ends.get_or_insert([unused; 2]);
        if submit.frame > ends[1].0 {
            ends[1] = unused;
        }
        for (_, sum) in ends.iter_mut().filter(|(frame, _)| *frame == submit.frame) {
            *sum = *sum + amount;
        }
    }

    /// What ran in `frames`, which may leave out at most one frame at each end of the trace.
    pub fn within(&self, frames: &RangeInclusive<u64>) -> Amount {
        let outside = self.ends.iter().flatten().filter(|(frame, _)| !frames.contains(frame));
        outside.fold(self.all, |rest, &(_, amount)| rest - amount)
    }
}

/// Reads a trace's ledger, and its series in the order of their first executions in each process.
pub(super) fn read(path: &Path) -> Result<(Ledger, Vec<Series>), trace::Error> {
    let (mut all, mut first_uses) = (Vec::<Series>::new(), Vec::new());
    let (mut indices, mut counts) = (FxHashMap::default(), FxHashMap::<_, u64>::default());
    let ledger = Ledger::read_each(path, |entry| {
        let Entry { execution, group, pass, first_use } = *entry;
        let (process, label) = (execution.process, execution.label);
        let before = counts.entry((process, execution.kind)).or_default();
        let index = *indices.entry((group, label, pass)).or_insert(all.len());
        if index == all.len() {
            all.push(Series { process, group, label, pass, place: *before, ..Series::default() });
        }
        *before += 1;
        all[index].add(entry);
        match (execution.outcome, first_use) {
            (Outcome::Measured(time), Some(first_use)) => first_uses.push((index, first_use, time)),
            (Outcome::Measured(time), None) => all[index].times.later.push(time),
            _ => {}
        }
    })?;
    for (index, _, time) in first_uses.into_iter().filter(|&(_, first_use, _)| !ledger.first_uses[first_use].is_new) {
        all[index].times.repeated_firsts.push(time);
    }
    all.sort_by_key(|series| (series.process, series.place));
    Ok((ledger, all))
}
