//! Medians and percentiles of many durations, in memory that does not grow with their number.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Up to this many different values are kept exactly.
const EXACT_VALUES: usize = 1 << 16;
/// After that they are rounded down to this many bits, which errs by under 0.1%.
const ROUNDED_BITS: u32 = 11;

#[derive(Clone, Debug, Default)]
pub struct Durations {
    counts: FxHashMap<u64, u64>,
    rounded: bool,
    count: u64,
    total: u64,
}

/// Nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub median: u64,
    pub min: u64,
    pub p5: u64,
    pub p95: u64,
    pub max: u64,
}

fn round(value: u64) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(ROUNDED_BITS);
    value >> dropped << dropped
}

impl Durations {
    pub fn add(&mut self, nanoseconds: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(nanoseconds);
        self.tally(nanoseconds, 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        other.counts.iter().for_each(|(&value, &count)| self.tally(value, count));
    }

    fn tally(&mut self, value: u64, count: u64) {
        *self.counts.entry(if self.rounded { round(value) } else { value }).or_default() += count;
        if self.counts.len() > EXACT_VALUES && !self.rounded {
            self.rounded = true;
            std::mem::take(&mut self.counts).into_iter().for_each(|(value, count)| self.tally(value, count));
        }
    }

    /// Always exact. `None` if there are no durations.
    pub fn total(&self) -> Option<u64> {
        (self.count > 0).then_some(self.total)
    }

    /// Percentiles are by nearest rank. The median of an even number is the mean of the middle two.
    pub fn spread(&self) -> Option<Spread> {
        let mut sorted: Vec<(u64, u64)> = self.counts.iter().map(|(&value, &count)| (value, count)).collect();
        sorted.sort_unstable();
        let at_rank = |rank: u64| {
            let mut seen = 0;
            sorted.iter().find_map(|&(value, count)| {
                seen += count;
                (seen >= rank).then_some(value)
            })
        };
        let percentile = |percent: u64| at_rank((self.count * percent).div_ceil(100));
        Some(Spread {
            median: percentile(50)?.midpoint(at_rank(self.count / 2 + 1)?),
            min: percentile(0)?,
            p5: percentile(5)?,
            p95: percentile(95)?,
            max: percentile(100)?,
        })
    }
}

impl FromIterator<u64> for Durations {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut durations = Self::default();
        values.into_iter().for_each(|value| durations.add(value));
        durations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_for_few_values() {
        let durations: Durations = (1..=100).map(|value| value * 10).collect();
        assert_eq!(durations.spread(), Some(Spread { median: 505, min: 10, p5: 50, p95: 950, max: 1000 }));
        assert_eq!(Durations::from_iter([7, 1, 900]).spread().unwrap().median, 7);
        assert_eq!(Durations::default().spread(), None);
    }

    #[test]
    fn many_values_take_bounded_memory_and_keep_the_total() {
        let durations: Durations = (1_000_000..1_200_001).collect();
        assert!(durations.counts.len() < 1000);
        assert_eq!(durations.total(), Some(1_100_000 * 200_001));
        assert!(durations.spread().unwrap().median.abs_diff(1_100_000) < 1_100);
    }
}
