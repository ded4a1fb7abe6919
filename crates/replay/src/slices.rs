//! Cuts a grid into parts that are submitted one by one, so that slow probes cannot reach the GPU's watchdog.

use shaderprof_base::{Nanoseconds, volume};
use shaderprof_capture::Grid;

/// A slice should take this long. Watchdogs allow two seconds or more, which leaves room for uneven workgroups.
const SLICE_NS: Nanoseconds = Nanoseconds(100_000_000);
/// Until a slice has been timed, counters are taken to slow a shader down by this factor.
const ASSUMED_SLOWDOWN: u64 = 20;
/// A slice has at most this many times the workgroups of the one before, and at most this fraction of a grid that is
/// cut at all, because the first workgroups may be the cheapest.
const MOST_GROWTH: u64 = 4;
const LEAST_SLICES: u64 = 8;
/// A slice that takes this multiple of a larger one's time no longer fills the GPU, so a smaller one would gain nothing.
const NO_FASTER: std::ops::Range<f64> = 0.9..1.25;
/// No GPU runs more workgroups at once. Up to this many can wait for each other through atomics, and would then wait for
/// ever in a slice.
const MOST_RESIDENT_WORKGROUPS: u64 = 16_384;

/// The parts of a grid, in the order of its workgroups. A shader that waits for earlier workgroups then still works.
#[derive(Clone)]
pub(crate) struct Slices {
    grid: Grid,
    done: u64,
    /// How many workgroups the next slice should have.
    wanted: u64,
    /// Slices with fewer workgroups than this have been seen to be no faster.
    least: u64,
}

impl Slices {
    /// `plain_ns` is the time of the whole dispatch without probes.
    pub fn new(grid: Grid, plain_ns: Nanoseconds, has_atomics: bool) -> Self {
        let mut slices = Self { grid, done: 0, wanted: u64::MAX, least: 1 };
        let may_wait_for_all = has_atomics && slices.total() <= MOST_RESIDENT_WORKGROUPS;
        if plain_ns * ASSUMED_SLOWDOWN > SLICE_NS && !may_wait_for_all {
            slices.wanted = slices.total();
            slices.adapt(plain_ns * ASSUMED_SLOWDOWN);
        }
        slices
    }

    fn total(&self) -> u64 {
        volume(self.grid.groups)
    }

    pub fn is_whole(&self) -> bool {
        self.wanted >= self.total()
    }

    /// Sizes the next slice from the time that `wanted` workgroups take.
    fn adapt(&mut self, wanted_ns: Nanoseconds) {
        let affordable = (self.wanted as f64 * SLICE_NS.ratio_to(wanted_ns.max(Nanoseconds(1)))) as u64;
        self.wanted =
            affordable.min(self.wanted.saturating_mul(MOST_GROWTH)).min(self.total() / LEAST_SLICES).max(self.least);
    }

    /// Calls `run` for each slice, with whether it is the first. `run` gives the time that the slice took.
    pub fn run<E>(mut self, mut run: impl FnMut(Grid, bool) -> Result<Nanoseconds, E>) -> Result<(), E> {
        if self.is_whole() {
            return run(self.grid, true).map(drop);
        }
        let [width, height, depth] = self.grid.groups.map(u64::from);
        let mut last = (0, Nanoseconds(1));
        while self.done < self.total() {
            let (first, wanted) =
                ([self.done % width, self.done / width % height, self.done / width / height], self.wanted);
            // A slice is a box: a part of a row, whole rows of a plane, or whole planes.
            let size = match first {
                [0, 0, z] if wanted >= width * height => [width, height, (wanted / width / height).min(depth - z)],
                [0, y, _] if wanted >= width => [width, (wanted / width).min(height - y), 1],
                [x, ..] => [wanted.min(width - x), 1, 1],
            };
            let base = [0, 1, 2].map(|axis| self.grid.base[axis] + first[axis] as u32);
            let took_ns = run(Grid { groups: size.map(|side| side as u32), base, ..self.grid }, self.done == 0)?;
            let count: u64 = size.iter().product();
            self.done += count;
            if count < last.0 && NO_FASTER.contains(&took_ns.ratio_to(last.1)) {
                self.least = self.least.max(last.0);
            }
            last = (count, took_ns.max(Nanoseconds(1)));
            self.adapt((took_ns.fractional() * (wanted as f64 / count as f64)).whole());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The workgroups of each slice, if one takes `plain_us` without probes and `probed_us` with them.
    fn slices(grid: Grid, plain_us: u64, probed_us: u64) -> Vec<Vec<[u32; 3]>> {
        let mut all = Vec::new();
        let run = |Grid { groups, base, .. }, _| {
            let along = |axis: usize| base[axis]..base[axis] + groups[axis];
            let ids = along(2).flat_map(|z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])));
            all.push(ids.collect::<Vec<_>>());
            Ok::<_, ()>(Nanoseconds(1000 * probed_us * u64::from(groups.iter().product::<u32>())))
        };
        Slices::new(grid, Nanoseconds(1000 * plain_us * u64::from(grid.groups.iter().product::<u32>())), false)
            .run(run)
            .unwrap();
        all
    }

    #[test]
    fn slices_stop_shrinking_once_that_makes_them_no_faster() {
        let (grid, mut submits) = (Grid { groups: [2048, 1, 1], ..Grid::default() }, 0);
        let run = |_, _| {
            submits += 1;
            Ok::<_, ()>(SLICE_NS * 2)
        };
        Slices::new(grid, SLICE_NS, false).run(run).unwrap();
        assert!(submits < 25, "{submits}");
    }

    #[test]
    fn workgroups_that_may_wait_for_each_other_stay_together() {
        let is_whole =
            |count| Slices::new(Grid { groups: [count, 1, 1], ..Grid::default() }, SLICE_NS, true).is_whole();
        assert!(is_whole(2048) && !is_whole(100_000));
    }

    #[test]
    fn slices_cover_the_grid_in_order_and_none_is_long() {
        for groups in [[1000, 1, 1], [7, 11, 13], [2, 3, 170], [1, 1000, 1]] {
            let grid = Grid { groups, base: [5, 0, 2], indirect: false };
            let (whole, cut) = (slices(grid, 1, 1), slices(grid, 1000, 3000));
            assert_eq!((whole.len(), &cut.concat()), (1, &whole[0]));
            assert!(cut.len() < 100 && cut.iter().all(|slice| slice.len() * 3 <= 100), "{groups:?}");
        }
    }
}
