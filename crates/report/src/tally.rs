//! The calls and times of one row of a table, and the figures that come of them.

use std::cmp::Reverse;

use serde::Serialize;
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{Execution, Outcome};

use crate::Durations;

/// The sum of the times that there are, or `None` if there is neither.
pub(crate) fn sum(a: Option<Nanoseconds>, b: Option<Nanoseconds>) -> Option<Nanoseconds> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

/// The part of a total that is an estimate, because it is a pass's time shared out among its draws.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Estimate {
    /// That part is large enough for the figures to be marked.
    pub estimated: bool,
    pub estimated_ns: Nanoseconds,
}

impl Estimate {
    pub fn of(estimated_ns: Nanoseconds, gpu_ns: Nanoseconds) -> Self {
        /// A stray pass, such as one that was pre-empted, does not make an estimate of all the others.
        const MARKED_FROM: f64 = 0.05;
        Self { estimated: estimated_ns.fractional() >= gpu_ns.fractional() * MARKED_FROM, estimated_ns }
    }

    pub fn is_marked(estimate: Option<Self>) -> bool {
        estimate.is_some_and(|estimate| estimate.estimated)
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Figures {
    pub calls: u64,
    pub gpu_ns: Option<Nanoseconds>,
    pub share: Option<f64>,
    pub median_ns: Option<Nanoseconds>,
    pub p95_ns: Option<Nanoseconds>,
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

impl Figures {
    pub fn costliest_first(&self) -> Reverse<(Option<Nanoseconds>, u64)> {
        Reverse((self.gpu_ns, self.calls))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub calls: u64,
    pub durations: Durations,
    /// `None` if all was measured.
    estimated_ns: Option<Nanoseconds>,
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

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.durations.merge(&other.durations);
        self.estimated_ns = sum(self.estimated_ns, other.estimated_ns);
    }

    /// Its share is of `all_ns`.
    pub fn figures(&self, all_ns: Nanoseconds) -> Figures {
        let (gpu_ns, spread) = (self.durations.total(), self.durations.spread());
        Figures {
            calls: self.calls,
            gpu_ns,
            share: gpu_ns.filter(|_| all_ns.0 > 0).map(|own| own.ratio_to(all_ns)),
            median_ns: spread.map(|spread| spread.median),
            p95_ns: spread.map(|spread| spread.p95),
            estimate: self.estimated_ns.map(|part| Estimate::of(part, gpu_ns.unwrap_or_default())),
        }
    }
}
