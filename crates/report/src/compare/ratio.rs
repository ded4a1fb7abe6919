//! Estimates the ratio of two shaders' times, from blocks of interleaved runs.
//!
//! Each block runs both equally often in a random order, and gives one ratio. The estimate is the median of those,
//! and the interval is the sign test's, which holds for noise of any shape.

use serde::{Deserialize, Serialize};
use shaderprof_base::{Nanoseconds, statistics};

/// The chance that the true ratio lies beyond one end of the interval. It is under the 2.5% of a 95% interval, because
/// stopping as soon as the interval is narrow adds misses.
const TAIL: f64 = 0.016;
/// With fewer blocks than this there is no 95% interval.
const MIN_BLOCKS: usize = 6;
/// Measuring goes on for at least this many blocks, because fewer may all fall into one quiet or one disturbed moment.
const SETTLED_BLOCKS: usize = 20;
/// A change is reported only if the whole interval is further than this from 1.
const MARGIN: f64 = 0.01;
/// Measuring stops when the interval is this narrow.
const SETTLED_WIDTH: f64 = 0.01;
/// An interval this narrow is reported as tight.
const TIGHT_WIDTH: f64 = 0.02;
/// An interval this narrow can show a gain of 5%.
const USEFUL_WIDTH: f64 = 0.04;
/// A change that is larger than this needs less precision, so the widths above grow in proportion to it.
const LARGE_CHANGE: f64 = 0.1;

/// The new time divided by the old, with the ends of its interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Faster,
    Slower,
    Same,
}

impl Ratio {
    pub fn verdict(&self) -> Verdict {
        if self.high < 1.0 - MARGIN {
            Verdict::Faster
        } else if self.low > 1.0 + MARGIN {
            Verdict::Slower
        } else {
            Verdict::Same
        }
    }

    /// The mean of ratios that were measured apart, each with its weight. Their errors add up as independent ones do.
    pub(super) fn weighted(parts: impl Iterator<Item = (f64, Self)> + Clone) -> Option<Self> {
        let estimate = parts.clone().map(|(weight, ratio)| weight * ratio.estimate).reduce(|sum, part| sum + part)?;
        let reach = |end: fn(Self) -> f64| {
            parts.clone().map(|(weight, ratio)| (weight * (end(ratio) - ratio.estimate)).powi(2)).sum::<f64>().sqrt()
        };
        Some(Self { estimate, low: estimate - reach(|ratio| ratio.low), high: estimate + reach(|ratio| ratio.high) })
    }

    /// Whether it is surely greater than `other`, by a margin that matters.
    pub fn is_clearly_above(&self, other: &Self) -> bool {
        self.low > other.high * (1.0 + MARGIN)
    }

    fn is_within(&self, width: f64) -> bool {
        // The change is the least that the interval allows, so that noise cannot pass for a large one.
        let change = self.low.ln().max(-self.high.ln());
        (self.high / self.low).ln() <= width * (change / LARGE_CHANGE).max(1.0)
    }
}

impl Verdict {
    /// Among many tries some look faster by luck. So none is called that unless the `best` is, when it is timed afresh.
    pub fn at_best(self, best: Self) -> Self {
        if self == Self::Faster && best != Self::Faster { Self::Same } else { self }
    }

    pub(super) fn in_words(self, ratio: Ratio) -> String {
        match self {
            Self::Faster => format!("faster: {:.1}% less time", (1.0 - ratio.estimate) * 100.0),
            Self::Slower => format!("slower: {:.1}% more time", (ratio.estimate - 1.0) * 100.0),
            Self::Same if ratio.is_within(TIGHT_WIDTH) => "same".into(),
            Self::Same => "same, as far as this wide interval can tell".into(),
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Same => "same",
        }
    }
}

/// How narrow the interval is so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The interval is too wide to show a small gain.
    Vague,
    /// The interval can show a gain of 5%, though more runs would narrow it.
    Useful,
    /// More runs are not needed.
    Settled,
}

/// The times of two shaders, gathered one block of interleaved runs at a time.
#[derive(Clone, Debug, Default)]
pub struct Blocks {
    ratios: Vec<f64>,
    old: crate::Durations,
    new: crate::Durations,
    runs: u64,
}

/// The outcome of timing one shader against another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub ratio: Ratio,
    pub verdict: Verdict,
    /// Whether the interval is narrow. It is not if the time limit passed first.
    pub tight: bool,
    /// How often each of the two shaders ran.
    pub runs: u64,
    pub old_gpu_ns: crate::Spread,
    pub new_gpu_ns: crate::Spread,
}

impl Blocks {
    /// Adds a block. Other work on the machine only ever adds time, so the block counts with each shader's fastest run.
    pub fn add(&mut self, old: &[Nanoseconds], new: &[Nanoseconds]) {
        let fastest = |times: &[Nanoseconds]| times.iter().min().map_or(1, |time| time.0.max(1)) as f64;
        self.add_ratio(fastest(new) / fastest(old), old, new);
    }

    /// Adds a block whose ratio has been worked out from these times in another way.
    pub fn add_ratio(&mut self, ratio: f64, old: &[Nanoseconds], new: &[Nanoseconds]) {
        self.ratios.push(ratio);
        self.old.extend(old.iter().copied());
        self.new.extend(new.iter().copied());
        self.runs += new.len() as u64;
    }

    pub fn count(&self) -> usize {
        self.ratios.len()
    }

    pub fn has_interval(&self) -> bool {
        self.count() >= MIN_BLOCKS
    }

    /// Tells whether to go on measuring. This asks how wide the interval is and not whether it gives a verdict, because
    /// stopping at the first verdict would make false ones.
    pub fn precision(&self) -> Precision {
        match self.ratio() {
            Some(ratio) if ratio.is_within(SETTLED_WIDTH) && self.count() >= SETTLED_BLOCKS => Precision::Settled,
            Some(ratio) if ratio.is_within(USEFUL_WIDTH) => Precision::Useful,
            _ => Precision::Vague,
        }
    }

    pub fn ratio(&self) -> Option<Ratio> {
        let sorted = statistics::sorted(self.ratios.iter().copied());
        let [lower_middle, upper_middle] = statistics::middle(&sorted)?;
        let (count, outside) = (sorted.len(), outside_interval(sorted.len())?);
        Some(Ratio {
            estimate: (lower_middle * upper_middle).sqrt(),
            low: sorted[outside],
            high: sorted[count - 1 - outside],
        })
    }

    /// The result so far, or `None` until there are enough blocks for an interval.
    pub fn timing(&self) -> Option<Timing> {
        let ratio = self.ratio()?;
        Some(Timing {
            ratio,
            verdict: ratio.verdict(),
            tight: ratio.is_within(TIGHT_WIDTH),
            runs: self.runs,
            old_gpu_ns: self.old.spread()?,
            new_gpu_ns: self.new.spread()?,
        })
    }
}

/// How many of `count` values lie beyond each end of a 95% interval for their median.
fn outside_interval(count: usize) -> Option<usize> {
    let (mut log_chance, mut tail) = (count as f64 * 0.5f64.ln(), 0.0);
    let within_tail = |&below: &usize| {
        tail += log_chance.exp();
        log_chance += ((count - below) as f64 / (below + 1) as f64).ln();
        tail <= TAIL
    };
    (0..count).take_while(within_tail).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_binomial_tables() {
        let ranks = [MIN_BLOCKS - 1, MIN_BLOCKS, 10, 20, 100, 10_000].map(outside_interval);
        assert_eq!(ranks, [None, Some(0), Some(1), Some(4), Some(38), Some(4892)]);
    }

    #[test]
    fn a_weighted_ratio_is_the_mean_and_its_errors_partly_cancel() {
        let parts = [(0.75, 0.5, 0.04), (0.25, 1.5, 0.16)];
        let parts = parts.map(|(weight, estimate, reach)| {
            (weight, Ratio { estimate, low: estimate - reach, high: estimate + reach })
        });
        let Ratio { estimate, low, high } = Ratio::weighted(parts.into_iter()).unwrap();
        assert_eq!([low, estimate, high].map(|end| (end * 100.0).round()), [70.0, 75.0, 80.0]);
    }

    #[test]
    fn a_verdict_needs_the_whole_interval_beyond_one_percent() {
        let verdict = |(low, high)| Ratio { estimate: 1.0, low, high }.verdict().word();
        let verdicts = [(0.5, 0.989), (0.5, 0.991), (1.009, 2.0), (1.011, 2.0)].map(verdict);
        assert_eq!(verdicts, ["faster", "same", "same", "slower"]);
    }

    /// Every run jitters by 6%, and one in three is held up for as long as three runs.
    #[test]
    fn stopping_early_keeps_the_interval_honest_under_heavy_noise() {
        let mut generator = fastrand::Rng::with_seed(1);
        let mut random = || generator.f64();
        for (truth, expected) in [(1.0, Verdict::Same), (0.95, Verdict::Faster)] {
            let (mut covered, mut right) = (0, 0);
            for _ in 0..200 {
                let mut run = |time: f64| {
                    let delay = if random() < 0.33 { 3.0 * random() } else { 0.0 };
                    Nanoseconds(1e6 * time * (1.0 + 0.06 * random() + delay)).whole()
                };
                let mut blocks = Blocks::default();
                while blocks.count() < 400 && blocks.precision() != Precision::Settled {
                    for _ in 0..10 {
                        blocks.add(&[run(1.0), run(1.0)], &[run(truth), run(truth)]);
                    }
                }
                let Timing { ratio, verdict, .. } = blocks.timing().unwrap();
                covered += u32::from((ratio.low..=ratio.high).contains(&truth));
                right += u32::from(verdict == expected);
            }
            assert!(covered >= 186 && right >= 198, "{truth}: {covered} covered, {right} right");
        }
    }
}
