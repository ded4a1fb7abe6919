//! Finds the hottest area: the rectangle that, with one level inside and a lower one outside, best fits the map.
//!
//! The fit uses the square roots of capped values, called weights, so that an area outweighs a few pre-empted cells
//! however slow they are. For each size that is a power of two, the best aligned tile is taken as a start, and its
//! edges are then moved for as long as the fit improves.

use serde::{Deserialize, Serialize};

use super::levels::Levels;
use super::{Heatmap, is_touched};

/// An area must be at least this many times slower than the rest of the map.
const LEAST_RATIO: f64 = 1.2;
/// An area inside one that covers most of the map must be this many times slower.
const LEAST_INNER_RATIO: f64 = 1.5;
/// Cold caches slow the first workgroup, or the first of each row, of a shader whose work is even. So an area that is under
/// `SMALL_SHARE` of the map must be this many times slower, and more so if it is a single cell.
const LEAST_SMALL_RATIO: f64 = 1.5;
const LEAST_SINGLE_RATIO: f64 = 3.0;
const SMALL_SHARE: f64 = 0.05;
/// One pre-empted subgroup covers no more cells than this. Such a speck counts as an area only if it is at least
/// `SPECK_SHARE` of the map.
const SPECK_CELLS: f64 = 64.0;
const SPECK_SHARE: f64 = 0.001;
const MOVES_PER_STEP: usize = 16;

/// The rectangle of a heatmap that stands out as the slowest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HotArea {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    /// The area's share of all ticks.
    pub share: f64,
    /// The area's share of all touched cells.
    pub cell_share: f64,
}

/// A rectangle's left, top, right and bottom edges. The right and the bottom one are just outside it.
type Edges = [usize; 4];

/// A summed-area table, which gives the sums over any rectangle in constant time.
struct Sums<'a> {
    map: &'a Heatmap,
    /// A cell's weight is the square root of its ticks divided by these.
    median: f64,
    /// For each corner, the weight and the number of the touched cells above it and to its left.
    corners: Vec<(f64, f64)>,
    width: usize,
    height: usize,
    /// The sum of all weights.
    weight: f64,
    /// The number of touched cells.
    cells: f64,
    /// The sum of the squares of all weights.
    squares: f64,
}

pub(super) fn hottest(map: &Heatmap, levels: &Levels) -> Option<HotArea> {
    map.check_size().ok()?;
    let mut sums = Sums::new(map, levels, levels.shortest);
    let mut edges = sums.search(LEAST_RATIO)?;
    // An area that covers most of the map may only be what is left next to something cheap, such as a sky. The search
    // is then repeated with every cheap cell raised to the median.
    if sums.within(edges).1 > sums.cells / 2.0 {
        drop(sums);
        sums = Sums::new(map, levels, levels.median);
        edges = sums.search(LEAST_INNER_RATIO).filter(|&inner| sums.within(inner).1 > SPECK_CELLS).unwrap_or(edges);
    }
    let [left, top, right, bottom] = edges;
    let ticks: f64 = sums.ticks_within(edges).sum();
    Some(HotArea {
        x: left as u32,
        y: top as u32,
        width: (right - left) as u32,
        height: (bottom - top) as u32,
        share: ticks / levels.total,
        cell_share: sums.within(edges).1 / sums.cells,
    })
}

impl<'a> Sums<'a> {
    fn new(map: &'a Heatmap, levels: &Levels, floor: f64) -> Self {
        let (width, height) = (map.width as usize, map.height as usize);
        let cap = levels.highest_usual().max(4.0 * levels.median);
        let mut corners = Vec::with_capacity((width + 1) * (height + 1));
        corners.resize(width + 1, (0.0, 0.0));
        let mut squares = 0.0;
        for row in map.ticks.chunks_exact(width) {
            let (mut weight, mut cells) = (0.0, 0.0);
            corners.push((0.0, 0.0));
            for &ticks in row {
                if is_touched(ticks) {
                    let square = f64::from(ticks).clamp(floor, cap) / levels.median;
                    squares += square;
                    weight += square.sqrt();
                    cells += 1.0;
                }
                let above = corners[corners.len() - width - 1];
                corners.push((above.0 + weight, above.1 + cells));
            }
        }
        let (weight, cells) = corners[corners.len() - 1];
        Self { map, median: levels.median, corners, width, height, weight, cells, squares }
    }

    fn search(&self, least_ratio: f64) -> Option<Edges> {
        let sizes = |extent: usize| (0..=extent.ilog2()).map(|power| 1 << power);
        let tiles = sizes(self.width).flat_map(|width| sizes(self.height).map(move |height| (width, height)));
        let seeds = tiles.filter_map(|(width, height)| self.best_tile(width, height));
        let best = self.best(seeds.map(|seed| self.fit(seed)))?;
        (self.stands_out(best, least_ratio) && self.is_denser_than_specks(best)).then(|| self.tighten(best))
    }

    /// The sum of the weights' squared distances from their mean.
    fn variation(&self) -> f64 {
        self.squares - self.weight * self.weight / self.cells
    }

    /// The weight and the number of the touched cells in a rectangle.
    fn within(&self, [left, top, right, bottom]: Edges) -> (f64, f64) {
        let at = |x, y| self.corners[y * (self.width + 1) + x];
        let (whole, beside, above, both) = (at(right, bottom), at(left, bottom), at(right, top), at(left, top));
        (whole.0 - beside.0 - above.0 + both.0, whole.1 - beside.1 - above.1 + both.1)
    }

    /// The ticks of each touched cell in a rectangle.
    fn ticks_within(&self, [left, top, right, bottom]: Edges) -> impl Iterator<Item = f64> {
        let cells = (top..bottom).flat_map(move |y| &self.map.ticks[y * self.width..][left..right]);
        cells.filter(|&&ticks| is_touched(ticks)).map(|&ticks| f64::from(ticks))
    }

    /// How much of the map's variation the rectangle explains. It is 0 unless the rectangle is hotter than the rest.
    fn score(&self, edges: Edges) -> f64 {
        let (weight, cells) = self.within(edges);
        let excess = weight - cells * self.weight / self.cells;
        if excess <= 0.0 || cells == 0.0 || cells == self.cells {
            return 0.0;
        }
        excess * excess * self.cells / (cells * (self.cells - cells))
    }

    fn best(&self, candidates: impl Iterator<Item = Edges>) -> Option<Edges> {
        let scored = candidates.map(|edges| (self.score(edges), edges)).filter(|&(score, _)| score > 0.0);
        scored.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, edges)| edges)
    }

    fn best_tile(&self, width: usize, height: usize) -> Option<Edges> {
        self.best((0..self.height).step_by(height).flat_map(|y| {
            let tile = move |x: usize| [x, y, (x + width).min(self.width), (y + height).min(self.height)];
            (0..self.width).step_by(width).map(tile)
        }))
    }

    /// Moves one edge at a time, by any power of two, while that improves the fit.
    fn fit(&self, mut edges: Edges) -> Edges {
        let steps = self.width.max(self.height).ilog2() as usize + 1;
        for _ in 0..steps * MOVES_PER_STEP {
            let distances = (0..steps).flat_map(|power| [1 << power, -1 << power]);
            let moves = distances.flat_map(|distance| (0..4).filter_map(move |edge| self.moved(edges, edge, distance)));
            match self.best(moves).filter(|&moved| self.score(moved) > self.score(edges)) {
                Some(better) => edges = better,
                None => break,
            }
        }
        edges
    }

    fn moved(&self, mut edges: Edges, edge: usize, distance: isize) -> Option<Edges> {
        edges[edge] = edges[edge].saturating_add_signed(distance).min([self.width, self.height][edge % 2]);
        (edges[0] < edges[2] && edges[1] < edges[3]).then_some(edges)
    }

    /// Leaves out margins that hold only untouched cells.
    fn tighten(&self, mut edges: Edges) -> Edges {
        let cells = self.within(edges).1;
        for (edge, inwards) in [1, 1, -1, -1].into_iter().enumerate() {
            while let Some(tighter) = self.moved(edges, edge, inwards).filter(|&moved| self.within(moved).1 == cells) {
                edges = tighter;
            }
        }
        edges
    }

    /// Whether a rectangle is slow enough, large enough, and clear enough against the noise to be reported.
    fn stands_out(&self, edges: Edges, least_ratio: f64) -> bool {
        let (weight, cells) = self.within(edges);
        let ratio = (weight / cells / ((self.weight - weight) / (self.cells - cells))).powi(2);
        let score = self.score(edges);
        let noise = (self.variation() - score) / self.cells;
        // The best of many rectangles in pure noise scores about twice the logarithm of their number.
        let beyond_chance = score > noise * 4.0 * self.cells.ln();
        let least_small_ratio = if cells > 1.0 { LEAST_SMALL_RATIO } else { LEAST_SINGLE_RATIO };
        let is_slow = ratio >= least_ratio && (cells >= SMALL_SHARE * self.cells || ratio >= least_small_ratio);
        is_slow && beyond_chance && (cells > SPECK_CELLS || cells >= SPECK_SHARE * self.cells)
    }

    /// Whether a rectangle has more slow cells than the specks in the rest of the map could gather by chance. Specks are
    /// rare and large, so they pass the test in `stands_out`, which is for noise that is everywhere and small.
    fn is_denser_than_specks(&self, edges: Edges) -> bool {
        let (weight, cells) = self.within(edges);
        let other_cells = self.cells - cells;
        let least_slow = (weight / cells).midpoint((self.weight - weight) / other_cells).powi(2) * self.median;
        let slow_within = |edges| self.ticks_within(edges).filter(|&ticks| ticks > least_slow).count() as f64;
        let slow = slow_within(edges);
        let (inside, outside) = (slow / cells, (slow_within([0, 0, self.width, self.height]) - slow) / other_cells);
        // By Chernoff's bound, the logarithm of that chance is at most minus the number of trials times this divergence.
        let term = |share: f64, expected: f64| if share > 0.0 { share * (share / expected).ln() } else { 0.0 };
        let divergence = term(inside, outside) + term(1.0 - inside, 1.0 - outside);
        let speck_cells = self.map.cell.speck().iter().product::<usize>() as f64;
        // There are fewer rectangles than the square of the number of places for a speck.
        inside > outside && cells / speck_cells * divergence > 2.0 * (self.cells / speck_cells).ln()
    }
}
