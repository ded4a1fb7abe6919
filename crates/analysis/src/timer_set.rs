//! Repeated runs of one set of timers, reduced to shares.
//!
//! Pre-emption only ever adds time, so each part of each slot counts with its fastest runs. Slots
//! are never compared with each other: a slow workgroup is a finding.

use shaderprof_base::{DriverTraits, Ticks, statistics};
use shaderprof_spirv::{ProbeSums, Probes, Structure, TimerSums};

use crate::ShaderClock;

/// Runs within this fraction of the fastest are averaged, so that mere jitter does not bias the result.
/// On a GPU, contention for memory is part of the cost, and varies more.
const SOFTWARE_JITTER: f64 = 0.1;
const HARDWARE_JITTER: f64 = 1.0;
/// For the spread between repeats, a run this many times the typical one counts as pre-empted.
const PRE_EMPTED: f64 = 2.0;

/// In readings of the clock: what a span is taken to cost when taking out the probes' cost leaves less.
const LEAST_COST: f64 = 0.05;

/// The mean of the values that are near the least. `slack` allows for the clock's step.
fn typical(values: impl Iterator<Item = f64> + Clone, jitter: f64, slack: f64) -> f64 {
    let least = values.clone().fold(f64::INFINITY, f64::min);
    let near = values.filter(|&value| value <= least + jitter * least.abs() + slack);
    statistics::mean(near).unwrap_or(0.0)
}

pub struct TimerSet {
    pub probes: Probes,
    pub(crate) clock: ShaderClock,
    /// Runs within this fraction of the fastest are averaged.
    jitter: f64,
    /// For each timed region, the nearest one around it that is also timed.
    parents: Vec<Option<usize>>,
    /// For each run, the parts of each slot in turn: the rest of the shader, each region without those
    /// inside it, each zone likewise, and then what is inside each zone.
    runs: Vec<Vec<f64>>,
    /// For each part of each slot: how far the clock's step can move it.
    slack: Vec<f64>,
    zones: usize,
    /// Some zones cross, so the parts do not add up: the first is the whole shader, and no zone is inside another.
    overlaps: bool,
    /// For the whole shader and then each timer: its entries by subgroups.
    entries: Vec<f64>,
    /// How often the subgroups stopped their clock at a barrier.
    pauses: f64,
}

/// Ticks, with the probes' cost taken out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub whole: f64,
    pub probes: f64,
    pub regions: Vec<f64>,
    /// With the zones inside it, and without.
    pub zones: Vec<[f64; 2]>,
}

impl TimerSet {
    pub fn new(structure: &Structure, mut probes: Probes, clock: ShaderClock, driver: DriverTraits) -> Self {
        probes.regions.sort_unstable();
        let parent = |&node: &usize| {
            let mut around = std::iter::successors(structure.nodes[node].parent, |&node| structure.nodes[node].parent);
            around.find_map(|outer| probes.regions.binary_search(&outer).ok())
        };
        let (parents, zones) =
            (probes.regions.iter().map(parent).collect(), usize::from(probes.zones) * structure.zones.len());
        let overlaps = probes.zones && structure.zones.iter().any(|zone| zone.crosses);
        let (runs, slack, entries) = Default::default();
        let jitter = if driver.is_software { SOFTWARE_JITTER } else { HARDWARE_JITTER };
        Self { probes, clock, jitter, parents, runs, slack, zones, overlaps, entries, pauses: 0.0 }
    }

    fn parts(&self) -> usize {
        1 + self.parents.len() + 2 * self.zones
    }

    pub fn repeats(&self) -> usize {
        self.runs.len()
    }

    /// A timer's two readings cost one inside it, and one in what is around it.
    pub fn add_run(&mut self, slots: &[ProbeSums]) {
        let (read, step) = (self.clock.read_ticks.0, f64::from(self.clock.step_ticks.0));
        let ticks = |timer: &TimerSums| timer.ticks as f64;
        let cost = |entries: u64| read * entries as f64;
        let mut run = Vec::with_capacity(slots.len() * self.parts());
        (self.slack, self.entries) = (Vec::new(), vec![0.0; self.parts() - self.zones]);
        for slot in slots {
            let first = run.len();
            let timers = [&slot.whole].into_iter().chain(&slot.regions).chain(&slot.zones);
            run.extend(timers.clone().map(|timer| ticks(timer) - cost(timer.subgroups)));
            for (timer, parent) in slot.regions.iter().zip(&self.parents) {
                run[first + parent.map_or(0, |parent| 1 + parent)] -= ticks(timer) + cost(timer.subgroups);
            }
            for (zone, index) in slot.zones.iter().zip(first + 1 + slot.regions.len()..) {
                if self.overlaps {
                    run[first] -= 2.0 * cost(zone.subgroups);
                    run.push(0.0);
                    continue;
                }
                let children = zone.child_ticks as f64 + cost(zone.children);
                run[index] -= children;
                run[first] -= ticks(zone) + cost(zone.subgroups) - children;
                run.push(children - 2.0 * cost(zone.descendants));
            }
            self.entries.iter_mut().zip(timers.clone()).for_each(|(entries, timer)| *entries += timer.subgroups as f64);
            let readings = 2.0 * timers.map(|timer| timer.subgroups as f64).sum::<f64>();
            self.slack.resize(run.len(), 2.0 * step * readings.sqrt());
        }
        self.pauses = slots.iter().map(|slot| slot.pauses as f64).sum();
        self.runs.push(run);
    }

    fn typical_parts(&self) -> Vec<f64> {
        let of_part = |(index, &slack): (usize, &f64)| {
            typical(self.runs.iter().filter_map(|run| run.get(index)).copied(), self.jitter, slack)
        };
        self.slack.iter().enumerate().map(of_part).collect()
    }

    fn add_up(&self, parts: impl Iterator<Item = f64>) -> Outcome {
        let mut totals = vec![0.0; self.parts()];
        parts.zip((0..self.parts()).cycle()).for_each(|(ticks, part)| totals[part] += ticks);
        let floors = self
            .entries
            .iter()
            .map(|entries| entries * self.clock.read_ticks.0 * LEAST_COST)
            .chain(std::iter::repeat(0.0));
        totals.iter_mut().zip(floors).for_each(|(total, floor)| *total = total.max(floor));
        let (own, inside_zones) = totals.split_at(self.parts() - self.zones);
        let (own_regions, own_zones) = own[1..].split_at(self.parents.len());
        let mut regions = own_regions.to_vec();
        for (index, parent) in self.parents.iter().enumerate().rev() {
            parent.iter().for_each(|&parent| regions[parent] += regions[index]);
        }
        let whole: f64 = if self.overlaps { own[0] } else { own.iter().sum() };
        let zones = own_zones.iter().zip(inside_zones).map(|(&own, &inside)| [(own + inside).min(whole), own]);
        let readings = 2.0 * self.entries.iter().sum::<f64>() - self.entries.first().unwrap_or(&0.0) + self.pauses;
        Outcome { whole, probes: readings * self.clock.read_ticks.0, regions, zones: zones.collect() }
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.add_up(self.typical_parts().into_iter())
    }

    /// The spans that the whole shader's time is the sum of: one for each subgroup, and one more for each pause.
    pub fn spans(&self) -> f64 {
        self.entries.first().unwrap_or(&0.0) + self.pauses
    }

    /// The whole shader's ticks in each slot.
    pub fn ticks_by_slot(&self) -> Vec<Ticks<f64>> {
        let own_parts = self.parts() - self.zones;
        self.typical_parts().chunks(self.parts()).map(|parts| Ticks(parts[..own_parts].iter().sum())).collect()
    }

    /// The largest standard deviation of a share between repeats, pre-emption aside.
    pub fn spread(&self) -> Option<f64> {
        let typical = self.typical_parts();
        let shares_of = |run: &Vec<f64>| {
            let parts = run.iter().zip(&typical).zip(&self.slack);
            let kept = parts
                .map(|((&own, &typical), slack)| if own > PRE_EMPTED * typical.abs() + slack { typical } else { own });
            let Outcome { whole, regions, zones, .. } = self.add_up(kept);
            let ticks = regions.into_iter().chain(zones.into_iter().map(|[ticks, _]| ticks));
            ticks.map(|ticks| ticks / whole.max(1.0)).collect::<Vec<f64>>()
        };
        let shares: Vec<_> = self.runs.iter().map(shares_of).collect();
        let deviation = |part: usize| statistics::standard_deviation(shares.iter().map(|run| run[part]));
        Some((0..shares.get(1)?.len()).filter_map(deviation).fold(0.0, f64::max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scope;

    fn set(parents: &[Option<usize>], zones: usize, read_ticks: f64, step_ticks: u32) -> TimerSet {
        let clock = ShaderClock {
            read_ticks: Ticks(read_ticks),
            step_ticks: Ticks(step_ticks),
            ..ShaderClock::uncalibrated(Scope::Subgroup)
        };
        let (runs, slack) = Default::default();
        TimerSet {
            probes: Probes::default(),
            clock,
            jitter: HARDWARE_JITTER,
            parents: parents.into(),
            runs,
            slack,
            zones,
            overlaps: false,
            entries: Vec::new(),
            pauses: 0.0,
        }
    }

    fn timer(ticks: u64, subgroups: u64) -> TimerSums {
        TimerSums { ticks, subgroups, ..TimerSums::default() }
    }

    fn slot(zone: u64, whole: u64) -> ProbeSums {
        ProbeSums { whole: timer(whole, 1), zones: vec![timer(zone, 1)], ..ProbeSums::default() }
    }

    #[test]
    fn a_pre_empted_run_is_dropped_and_a_slow_workgroup_is_kept() {
        let mut set = set(&[], 1, 0.0, 1);
        set.add_run(&[slot(9_025, 9_100), slot(475, 900)]);
        set.add_run(&[slot(25, 100), slot(475, 50_000)]);
        let outcome = set.outcome();
        assert_eq!((outcome.whole, outcome.zones), (1000.0, vec![[500.0; 2]]));
        assert_eq!(set.ticks_by_slot(), [100.0, 900.0].map(Ticks));
        assert_eq!(set.spread(), Some(0.0));
    }

    #[test]
    fn zones_that_cross_do_not_add_to_the_whole() {
        let mut set = TimerSet { overlaps: true, ..set(&[], 2, 0.0, 1) };
        set.add_run(&[ProbeSums { zones: vec![timer(700, 1), timer(800, 1)], ..slot(0, 1000) }]);
        let outcome = set.outcome();
        assert_eq!((outcome.whole, outcome.zones), (1000.0, vec![[700.0; 2], [800.0; 2]]));
    }

    #[test]
    fn a_coarse_clock_is_averaged_and_not_rounded_down() {
        let mut set = set(&[], 1, 0.0, 1000);
        [0, 1000, 0, 0].into_iter().for_each(|zone| set.add_run(&[slot(zone, 1000)]));
        assert_eq!(set.outcome().zones, [[250.0; 2]]);
    }

    #[test]
    fn the_cost_of_inner_probes_is_taken_out_of_everything_around_them() {
        // With readings of 10 ticks: 100 ticks around an outer span of 200, around 5 inner ones of 40.
        let (inner, whole) = (timer(5 * 50, 5), timer(100 + 200 + 200 + 13 * 10, 1));
        let outer = timer(200 + 200 + 11 * 10, 1);
        let mut regions = set(&[None, Some(0)], 0, 10.0, 1);
        regions.add_run(&[ProbeSums { whole, regions: vec![outer, inner], ..ProbeSums::default() }]);
        let outcome = regions.outcome();
        assert_eq!((outcome.whole, outcome.probes, outcome.regions), (500.0, 130.0, vec![400.0, 200.0]));

        let mut zones = set(&[], 2, 10.0, 1);
        let outer = TimerSums { child_ticks: inner.ticks, children: 5, descendants: 5, ..outer };
        zones.add_run(&[ProbeSums { whole, zones: vec![outer, inner], ..ProbeSums::default() }]);
        let outcome = zones.outcome();
        assert_eq!((outcome.whole, outcome.zones), (500.0, vec![[400.0, 200.0], [200.0, 200.0]]));
    }
}
