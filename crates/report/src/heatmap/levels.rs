//! Finds the typical and the high values of a map's touched cells, in linear time.

use shaderprof_base::statistics;

use super::{Heatmap, is_touched};

/// A neighbourhood has room for this many specks along each side.
const NEIGHBOURHOOD_SIDE: usize = 4;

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
    /// A value that the slowest neighbourhoods reach in most of their cells. Scattered specks do not move it, even if
    /// there are too many for `high` to leave out.
    pub plateau: f64,
    pub slowest: f64,
}

impl Levels {
    /// The levels of a map, or `None` if no cell was touched.
    pub fn of(map: &Heatmap) -> Option<Self> {
        // A damaged trace may hold any number here.
        let shortest = if map.shortest_ticks.0.is_finite() { map.shortest_ticks.0.max(0.0) } else { 0.0 };
        let neighbourhood = map.cell.speck().map(|side| side * NEIGHBOURHOOD_SIDE);
        let mut values = touched_by_tile(map, neighbourhood);
        let touched = values.len();
        let [lower_middle, upper_middle] = statistics::middle_ranks(touched)?;
        let last = touched - 1;
        let total = values.iter().copied().map(f64::from).sum();
        let mut lower_quartiles: Vec<f32> =
            values.chunks_mut(neighbourhood[0] * neighbourhood[1]).map(|cells| percentile(cells, 25)).collect();
        let mut at = |rank| f64::from(at_rank(&mut values, rank)).max(shortest);
        let outliers = (touched / 200).max((touched / 8).min(8));
        Some(Self {
            touched,
            total,
            shortest,
            median: at(lower_middle).midpoint(at(upper_middle)),
            p99: at(statistics::percentile_rank(touched, 99)),
            high: at(last - outliers),
            plateau: f64::from(percentile(&mut lower_quartiles, 99)).max(shortest),
            slowest: at(last),
        })
    }

    /// The highest value that is not an outlier.
    pub fn highest_usual(&self) -> f64 {
        // The plateau is the low end of a neighbourhood, so its other cells need room above it.
        self.high.min(1.5 * self.plateau)
    }

    /// Gives one of the levels back, unless it is too short for the clock.
    pub fn measured(&self, level: f64) -> Option<f64> {
        (level > self.shortest).then_some(level)
    }
}

/// The values of the touched cells, ordered so that those of one tile follow each other.
fn touched_by_tile(map: &Heatmap, [tile_width, tile_height]: [usize; 2]) -> Vec<f32> {
    let width = (map.width as usize).max(1);
    let mut values = Vec::new();
    for band in map.ticks.chunks(width * tile_height) {
        for left in (0..width.min(band.len())).step_by(tile_width) {
            for row in band.chunks(width) {
                values.extend(row.iter().skip(left).take(tile_width).filter(|&&ticks| is_touched(ticks)));
            }
        }
    }
    values
}

fn at_rank(values: &mut [f32], rank: usize) -> f32 {
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}

/// There must be at least one value.
fn percentile(values: &mut [f32], percent: usize) -> f32 {
    at_rank(values, statistics::percentile_rank(values.len(), percent))
}
