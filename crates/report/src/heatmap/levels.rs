//! Finds the typical and the high values of a map's touched cells, in linear time.

use shaderprof_base::statistics;

use super::{Heatmap, is_touched};

/// A map's figures, in ticks. One that is too short for the clock is raised to `shortest`, so that noise makes no
/// pattern.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Levels {
    pub touched: usize,
    pub total: f64,
    pub shortest: f64,
    pub median: f64,
    pub p99: f64,
    /// The slowest value once the few cells that may have been pre-empted are left out.
    pub high: f64,
    pub slowest: f64,
}

impl Levels {
    /// The levels of a map, or `None` if no cell was touched.
    pub fn of(map: &Heatmap) -> Option<Self> {
        // A damaged trace may hold any number here.
        let shortest = if map.shortest_ticks.0.is_finite() { map.shortest_ticks.0.max(0.0) } else { 0.0 };
        let mut values: Vec<f32> = map.ticks.iter().copied().filter(|&ticks| is_touched(ticks)).collect();
        let touched = values.len();
        let [lower_middle, upper_middle] = statistics::middle_ranks(touched)?;
        let last = touched - 1;
        let total = values.iter().copied().map(f64::from).sum();
        let mut at = |rank| f64::from(*values.select_nth_unstable_by(rank, f32::total_cmp).1).max(shortest);
        let outliers = (touched / 200).max((touched / 8).min(8));
        Some(Self {
            touched,
            total,
            shortest,
            median: at(lower_middle).midpoint(at(upper_middle)),
            p99: at(statistics::percentile_rank(touched, 99)),
            high: at(last - outliers),
            slowest: at(last),
        })
    }

    /// Gives one of the levels back, unless it is too short for the clock.
    pub fn measured(&self, level: f64) -> Option<f64> {
        (level > self.shortest).then_some(level)
    }
}
