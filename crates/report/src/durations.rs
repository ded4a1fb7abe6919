//! Medians and percentiles of many durations, in memory that does not grow with their number.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use shaderprof_base::{Nanoseconds, statistics};

/// Up to this many different values are kept exactly.
const EXACT_VALUES: usize = 1 << 16;
/// After that they are rounded down to this many bits, which errs by under 0.1%.
const ROUNDED_BITS: u32 = 11;

/// Counts how often each duration occurred.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    counts: FxHashMap<u64, u64>,
    rounded: bool,
    count: u64,
    total: Nanoseconds,
}

/// The median, the extremes, and the 5th and 95th percentiles of some durations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub median: Nanoseconds,
    pub min: Nanoseconds,
    pub p5: Nanoseconds,
    pub p95: Nanoseconds,
    pub max: Nanoseconds,
}

fn round(value: u64) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(ROUNDED_BITS);
    value >> dropped << dropped
}

impl Durations {
    pub fn add(&mut self, duration: Nanoseconds) {
        self.count += 1;
        self.total += duration;
        self.tally(duration.0, 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total += other.total;
        for (&value, &count) in &other.counts {
            self.tally(value, count);
        }
    }

    /// Makes one occurrence of `duration` shorter by `excess`.
    pub(crate) fn shorten(&mut self, duration: Nanoseconds, excess: Nanoseconds) {
        let stored = if self.rounded { round(duration.0) } else { duration.0 };
        if let Some(count) = self.counts.get_mut(&stored).filter(|count| **count > 0) {
            *count -= 1;
            self.total = self.total - excess;
            self.tally((duration - excess).0, 1);
        }
    }

    fn tally(&mut self, value: u64, count: u64) {
        *self.counts.entry(if self.rounded { round(value) } else { value }).or_default() += count;
        if self.counts.len() > EXACT_VALUES && !self.rounded {
            self.rounded = true;
            for (value, count) in std::mem::take(&mut self.counts) {
                self.tally(value, count);
            }
        }
    }

    /// Each duration with how often it occurred, in no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Nanoseconds, u64)> {
        self.counts.iter().filter(|(_, count)| **count > 0).map(|(&value, &count)| (Nanoseconds(value), count))
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The sum of the durations, which is exact even after rounding, or `None` if there are none.
    pub fn total(&self) -> Option<Nanoseconds> {
        (self.count > 0).then_some(self.total)
    }

    /// Percentiles are by nearest rank. The median of an even number is the mean of the middle two.
    pub fn spread(&self) -> Option<Spread> {
        let mut sorted: Vec<(u64, u64)> = self.counts.iter().map(|(&value, &count)| (value, count)).collect();
        sorted.sort_unstable();
        let at_rank = |rank: usize| {
            let mut seen = 0;
            sorted.iter().find_map(|&(value, count)| {
                seen += count;
                (seen > rank as u64).then_some(value)
            })
        };
        let percentile = |percent| at_rank(statistics::percentile_rank(self.count as usize, percent)).map(Nanoseconds);
        let [lower_middle, upper_middle] = statistics::middle_ranks(self.count as usize)?.map(at_rank);
        Some(Spread {
            median: Nanoseconds(lower_middle?.midpoint(upper_middle?)),
            min: percentile(0)?,
            p5: percentile(5)?,
            p95: percentile(95)?,
            max: percentile(100)?,
        })
    }
}

impl Extend<Nanoseconds> for Durations {
    fn extend<I: IntoIterator<Item = Nanoseconds>>(&mut self, values: I) {
        for value in values {
            self.add(value);
        }
    }
}

impl FromIterator<Nanoseconds> for Durations {
    fn from_iter<I: IntoIterator<Item = Nanoseconds>>(values: I) -> Self {
        let mut durations = Self::default();
        durations.extend(values);
        durations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_for_few_values() {
        let durations: Durations = (1..=100).map(|value| Nanoseconds(value * 10)).collect();
        let [median, min, p5, p95, max] = [505, 10, 50, 950, 1000].map(Nanoseconds);
        assert_eq!(durations.spread(), Some(Spread { median, min, p5, p95, max }));
        assert_eq!(Durations::from_iter([7, 1, 900].map(Nanoseconds)).spread().unwrap().median, Nanoseconds(7));
        assert_eq!(Durations::default().spread(), None);
    }

    #[test]
    fn many_values_take_bounded_memory_and_keep_the_total() {
        let durations: Durations = (1_000_000..1_200_001).map(Nanoseconds).collect();
        assert!(durations.counts.len() < 1000);
        assert_eq!(durations.total(), Some(Nanoseconds(1_100_000 * 200_001)));
        assert!(durations.spread().unwrap().median.0.abs_diff(1_100_000) < 1_100);
    }
}
