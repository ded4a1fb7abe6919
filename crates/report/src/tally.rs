//! Adds up the calls and times of one row of a table, and works out its figures.

use std::cmp::Reverse;
use std::ops::Add;

use serde::Serialize;
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{Execution, Outcome};

use crate::Durations;

/// Adds two times, either of which may be missing. The result is missing only if both are.
pub(crate) fn sum(left: Option<Nanoseconds>, right: Option<Nanoseconds>) -> Option<Nanoseconds> {
    left.into_iter().chain(right).reduce(Add::add)
}

/// The part of a total that is an estimate, because it is a pass's time shared out among its draws.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Estimate {
    /// Whether that part is large enough for the figures to be marked as estimates.
    pub estimated: bool,
    pub estimated_ns: Nanoseconds,
}

impl Estimate {
    pub fn of(estimated_ns: Nanoseconds, gpu_ns: Nanoseconds) -> Self {
        /// Below this fraction nothing is marked, so that one stray pass, such as a pre-empted one, does not mark the
        /// rest.
        const MARKED_FROM: f64 = 0.05;
        Self { estimated: estimated_ns.fractional() >= gpu_ns.fractional() * MARKED_FROM, estimated_ns }
    }

    pub fn is_marked(estimate: Option<Self>) -> bool {
        estimate.is_some_and(|estimate| estimate.estimated)
    }
}

/// The numbers in one row of a table. The times are `None` if none of its calls was timed.
#[derive(Debug, Serialize)]
pub(crate) struct Figures {
    pub calls: u64,
    pub gpu_ns: Option<Nanoseconds>,
    /// The part of `gpu_ns` that first uses took beyond the usual.
    pub first_use_ns: Option<Nanoseconds>,
    /// The part of `gpu_ns` that is put down to waiting for a core, if any is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled_ns: Option<Nanoseconds>,
    /// The share that `gpu_ns` has, first uses included. Only the JSON has this.
    pub share: Option<f64>,
    pub median_ns: Option<Nanoseconds>,
    pub p95_ns: Option<Nanoseconds>,
    /// The same two without `first_use_ns`.
    pub steady_median_ns: Option<Nanoseconds>,
    pub steady_p95_ns: Option<Nanoseconds>,
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

impl Figures {
    /// A key that sorts rows by their time, and those without one by their calls.
    pub fn costliest_first(&self) -> Reverse<(Option<Nanoseconds>, u64)> {
        Reverse((self.gpu_ns, self.calls))
    }

    /// As [`Self::costliest_first`], but by the time without first uses, as the ranking is sorted.
    pub fn steady_order(&self) -> Reverse<(Option<Nanoseconds>, u64)> {
        Reverse((self.steady_ns(), self.calls))
    }

    /// The time without what first uses took beyond the usual, and without waits for a core.
    pub fn steady_ns(&self) -> Option<Nanoseconds> {
        Some(self.gpu_ns? - self.first_use_ns? - self.stalled_ns.unwrap_or_default())
    }

    /// The mean of [`Self::steady_ns`] over the calls.
    pub fn steady_call_ns(&self) -> Option<Nanoseconds> {
        Some(self.steady_ns()? / self.calls.max(1))
    }
}

/// JSON has the rows in the order of their whole times, and the text and the page in the order of the ranking.
pub(crate) fn in_steady_order<Row>(rows: &[Row], figures: fn(&Row) -> &Figures) -> Vec<&Row> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| figures(row).steady_order());
    rows
}

/// The executions of one row, as they are being added up.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub calls: u64,
    pub durations: Durations,
    /// The part of the time that is an estimate, or `None` if all of it was measured.
    pub estimated_ns: Option<Nanoseconds>,
    /// The part of the time that is put down to waiting for a core.
    pub stalled_ns: Nanoseconds,
    /// For each first use that is an outlier, its time and what it took beyond the usual.
    first_uses: Vec<[Nanoseconds; 2]>,
}

impl Tally {
    pub fn of_untimed(calls: u64) -> Self {
        Self { calls, ..Self::default() }
    }

    pub fn add(&mut self, execution: &Execution) {
        self.calls += u64::from(execution.count);
        if let Some(duration) = execution.outcome.nanoseconds() {
            self.durations.add(duration);
        }
        if let Outcome::Estimate(duration) = execution.outcome {
            self.estimated_ns = sum(self.estimated_ns, Some(duration));
        }
    }

    /// Notes that an execution of this `duration`, which has been added, took `excess_ns` more than the usual.
    pub fn mark_first_use(&mut self, duration: Nanoseconds, excess_ns: Nanoseconds) {
        self.first_uses.extend((excess_ns.0 > 0).then_some([duration, excess_ns]));
    }

    /// The durations, without what first uses took beyond the usual.
    pub fn steady_durations(&self) -> Durations {
        let mut durations = self.durations.clone();
        for &[duration, excess_ns] in &self.first_uses {
            durations.shorten(duration, excess_ns);
        }
        durations
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.durations.merge(&other.durations);
        self.estimated_ns = sum(self.estimated_ns, other.estimated_ns);
        self.first_uses.extend(&other.first_uses);
        self.stalled_ns += other.stalled_ns;
    }

    /// The row's figures. Its share is its time divided by `all_ns`.
    pub fn figures(&self, all_ns: Nanoseconds) -> Figures {
        let (gpu_ns, spread) = (self.durations.total(), self.durations.spread());
        let steady = if self.first_uses.is_empty() { spread } else { self.steady_durations().spread() };
        Figures {
            calls: self.calls,
            gpu_ns,
            first_use_ns: gpu_ns.map(|_| self.first_uses.iter().map(|&[_, excess_ns]| excess_ns).sum()),
            share: gpu_ns.filter(|_| all_ns.0 > 0).map(|own| own.ratio_to(all_ns)),
            stalled_ns: Some(self.stalled_ns).filter(|ns| ns.0 > 0),
            median_ns: spread.map(|spread| spread.median),
            p95_ns: spread.map(|spread| spread.p95),
            steady_median_ns: steady.map(|spread| spread.median),
            steady_p95_ns: steady.map(|spread| spread.p95),
            estimate: self.estimated_ns.map(|part| Estimate::of(part, gpu_ns.unwrap_or_default())),
        }
    }
}
