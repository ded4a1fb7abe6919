//! Reduces repeated runs of one set of timers to one time for each timer.
//!
//! Each slot's time is cut into *parts* that do not overlap, such as a region without the regions inside it.
//! Pre-emption only ever adds time, so each part counts with its fastest runs. Slots are never compared with each
//! other, because a slow workgroup is something to report and not noise.

use std::sync::OnceLock;

use shaderprof_base::{DriverTraits, Ticks, statistics};
use shaderprof_spirv::{ProbeSums, Probes, Structure, TimerSums};

use crate::ShaderClock;

/// Runs within this fraction of the fastest are averaged, so that mere jitter does not bias the result.
const SOFTWARE_JITTER: f64 = 0.1;
/// A GPU is allowed more jitter, because contention for memory varies and is part of the cost there.
const HARDWARE_JITTER: f64 = 1.0;
/// When the spread between repeats is worked out, a part that took this many times its typical time was pre-empted.
const PRE_EMPTED: f64 = 2.0;

/// Taking out the probes' cost never leaves a span shorter than this many readings of the clock.
const LEAST_COST: f64 = 0.05;

/// The mean of the values that are near the least. `slack` allows for the clock's step.
fn typical(values: impl Iterator<Item = f64> + Clone, jitter: f64, slack: f64) -> f64 {
    let least = values.clone().fold(f64::INFINITY, f64::min);
    let near = values.filter(|&value| value <= least + jitter * least.abs() + slack);
    statistics::mean(near).unwrap_or(0.0)
}

/// One set of timers, and what they measured in each run so far.
pub struct TimerSet {
    pub probes: Probes,
    pub(crate) clock: ShaderClock,
    /// Runs within this fraction of the fastest are averaged.
    jitter: f64,
    /// For each timed region, the nearest one around it that is also timed.
    parents: Vec<Option<usize>>,
    /// The ticks of each run. They are the parts of each slot in turn, and a slot's parts are, in order:
    ///
    /// 1. the shader without what is timed inside it;
    /// 2. each region without the regions inside it;
    /// 3. each zone without the zones inside it;
    /// 4. for each zone, the zones inside it. These repeat time from the third group.
    runs: Vec<Vec<f64>>,
    /// The typical ticks of each part of each slot over all runs. They are worked out when first needed, and forgotten
    /// when a run is added.
    typical_parts: OnceLock<Vec<f64>>,
    /// For each part of each slot, how far rounding to the clock's step can move it.
    slack: Vec<f64>,
    /// How many zones are timed.
    zones: usize,
    /// Whether some zones cross each other. The parts then do not add up, so the first is the whole shader, and no zone
    /// counts as inside another.
    overlaps: bool,
    /// How many subgroups entered the whole shader, and then each timer.
    entries: Vec<f64>,
    /// How often the subgroups stopped their clock at a barrier.
    pauses: f64,
    /// For each region and then each zone, whether its probes go through memory.
    uses_memory: Vec<bool>,
    /// For each zone, the one around it in the code.
    zone_parents: Vec<Option<usize>>,
    /// The results are multiplied by this, to stand for executions other than the timed ones.
    pub(crate) scale: f64,
}

/// The ticks of the whole shader and of each timer, with the probes' cost taken out.
#[derive(Clone, Debug, Default)]
pub(crate) struct NetTicks {
    pub whole: f64,
    /// The cost of the probes, which was taken out of `whole`.
    pub probes: f64,
    pub regions: Vec<f64>,
    /// Each zone's ticks with the zones inside it, and without them.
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
        let (runs, typical_parts, slack, entries) = Default::default();
        let jitter = if driver.is_software { SOFTWARE_JITTER } else { HARDWARE_JITTER };
        let (uses_memory, zone_parents) =
            (structure.timers_use_memory(&probes), structure.zones.iter().map(|zone| zone.parent).collect());
        Self {
            probes,
            clock,
            jitter,
            parents,
            runs,
            typical_parts,
            slack,
            zones,
            overlaps,
            entries,
            pauses: 0.0,
            uses_memory,
            zone_parents,
            scale: 1.0,
        }
    }

    /// How many parts each slot has.
    fn parts(&self) -> usize {
        1 + self.parents.len() + 2 * self.zones
    }

    /// How many subgroups entered each region and then each zone, scaled as their times are.
    pub(crate) fn timer_entries(&self) -> impl Iterator<Item = f64> {
        self.entries.iter().skip(1).map(|entries| entries * self.scale)
    }

    pub fn repeats(&self) -> usize {
        self.runs.len()
    }

    /// Adds a run, and takes the probes' cost out of it. Of a timer's two readings, one adds to the time inside the
    /// timer, and the other to the time around it.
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
            self.take_out_memory_spans(slot, &mut run[first..]);
            for (entries, timer) in self.entries.iter_mut().zip(timers.clone()) {
                *entries += timer.subgroups as f64;
            }
            let readings = 2.0 * timers.map(|timer| timer.subgroups as f64).sum::<f64>();
            self.slack.resize(run.len(), 2.0 * step * readings.sqrt());
        }
        self.pauses = slots.iter().map(|slot| slot.pauses as f64).sum();
        self.runs.push(run);
        self.typical_parts.take();
    }

    /// Takes out of one slot's `parts` what its spans spent in going through memory. A beginning does that inside the
    /// span, and an end outside it.
    fn take_out_memory_spans(&self, slot: &ProbeSums, parts: &mut [f64]) {
        let (regions, timers) = (self.parents.len(), slot.regions.iter().chain(&slot.zones).enumerate());
        for (index, timer) in timers.filter(|&(index, _)| self.uses_memory.get(index) == Some(&true)) {
            let [begins, ends] = self.clock.memory_span_ticks.map(|ticks| ticks.0 * timer.subgroups as f64);
            parts[1 + index] -= begins;
            match index.checked_sub(regions) {
                None => parts[self.parents[index].map_or(0, |parent| 1 + parent)] -= ends,
                Some(_) if self.overlaps => parts[0] -= begins + ends,
                Some(zone) => {
                    parts[self.zone_parents[zone].map_or(0, |parent| 1 + regions + parent)] -= ends;
                    let around = std::iter::successors(self.zone_parents[zone], |&zone| self.zone_parents[zone]);
                    for (depth, outer) in around.enumerate() {
                        parts[1 + regions + self.zones + outer] -= if depth == 0 { begins } else { begins + ends };
                    }
                }
            }
        }
    }

    fn typical_parts(&self) -> &[f64] {
        let of_part = |(index, &slack): (usize, &f64)| {
            typical(self.runs.iter().filter_map(|run| run.get(index)).copied(), self.jitter, slack)
        };
        self.typical_parts.get_or_init(|| self.slack.iter().enumerate().map(of_part).collect())
    }

    /// Sums the parts of all slots, and puts each timer's parts together again.
    fn add_up(&self, parts: impl Iterator<Item = f64>) -> NetTicks {
        let mut totals = vec![0.0; self.parts()];
        for (ticks, part) in parts.zip((0..self.parts()).cycle()) {
            totals[part] += ticks;
        }
        for (part, total) in totals.iter_mut().enumerate() {
            let entries = self.entries.get(part).unwrap_or(&0.0);
            *total = total.max(entries * self.clock.read_ticks.0 * LEAST_COST) * self.scale;
        }
        let (own, inside_zones) = totals.split_at(self.parts() - self.zones);
        let (own_regions, own_zones) = own[1..].split_at(self.parents.len());
        let mut regions = own_regions.to_vec();
        for (index, parent) in self.parents.iter().enumerate().rev() {
            if let Some(parent) = *parent {
                regions[parent] += regions[index];
            }
        }
        let whole: f64 = if self.overlaps { own[0] } else { own.iter().sum() };
        let zones = own_zones.iter().zip(inside_zones).map(|(&own, &inside)| [(own + inside).min(whole), own]);
        let readings = 2.0 * self.entries.iter().sum::<f64>() - self.entries.first().unwrap_or(&0.0) + self.pauses;
        let through_memory = self.entries.iter().skip(1).zip(&self.uses_memory).filter(|(_, uses)| **uses);
        let spans: f64 = through_memory.map(|(entries, _)| entries).sum();
        let probes = readings * self.clock.read_ticks.0
            + spans * self.clock.memory_span_ticks.iter().map(|ticks| ticks.0).sum::<f64>();
        NetTicks { whole, probes: probes * self.scale, regions, zones: zones.collect() }
    }

    pub(crate) fn net_ticks(&self) -> NetTicks {
        self.add_up(self.typical_parts().iter().copied())
    }

    /// How many spans the whole shader's time is the sum of. Each subgroup has one, and each pause adds another.
    pub fn spans(&self) -> f64 {
        self.entries.first().unwrap_or(&0.0) + self.pauses
    }

    /// The whole shader's ticks in each slot.
    pub fn ticks_by_slot(&self) -> Vec<Ticks<f64>> {
        let own_parts = self.parts() - self.zones;
        self.typical_parts().chunks(self.parts()).map(|parts| Ticks(parts[..own_parts].iter().sum())).collect()
    }

    /// The largest standard deviation of any timer's share between runs, leaving out pre-emption. It needs two runs.
    pub fn spread(&self) -> Option<f64> {
        let typical = self.typical_parts();
        let shares_of = |run: &Vec<f64>| {
            let parts = run.iter().zip(typical).zip(&self.slack);
            let kept = parts
                .map(|((&own, &typical), slack)| if own > PRE_EMPTED * typical.abs() + slack { typical } else { own });
            let NetTicks { whole, regions, zones, .. } = self.add_up(kept);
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
        let (runs, typical_parts, slack) = Default::default();
        TimerSet {
            probes: Probes::default(),
            clock,
            jitter: HARDWARE_JITTER,
            parents: parents.into(),
            runs,
            typical_parts,
            slack,
            zones,
            overlaps: false,
            entries: Vec::new(),
            pauses: 0.0,
            uses_memory: Vec::new(),
            zone_parents: Vec::new(),
            scale: 1.0,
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
        assert_eq!(set.net_ticks().whole, 10_000.0);
        set.add_run(&[slot(25, 100), slot(475, 50_000)]);
        let net = set.net_ticks();
        assert_eq!((net.whole, net.zones), (1000.0, vec![[500.0; 2]]));
        assert_eq!(set.ticks_by_slot(), [100.0, 900.0].map(Ticks));
        assert_eq!(set.spread(), Some(0.0));
    }

    #[test]
    fn zones_that_cross_do_not_add_to_the_whole() {
        let mut set = TimerSet { overlaps: true, ..set(&[], 2, 0.0, 1) };
        set.add_run(&[ProbeSums { zones: vec![timer(700, 1), timer(800, 1)], ..slot(0, 1000) }]);
        let net = set.net_ticks();
        assert_eq!((net.whole, net.zones), (1000.0, vec![[700.0; 2], [800.0; 2]]));
    }

    #[test]
    fn a_coarse_clock_is_averaged_and_not_rounded_down() {
        let mut set = set(&[], 1, 0.0, 1000);
        for zone in [0, 1000, 0, 0] {
            set.add_run(&[slot(zone, 1000)]);
        }
        assert_eq!(set.net_ticks().zones, [[250.0; 2]]);
    }

    #[test]
    fn the_cost_of_inner_probes_is_taken_out_of_everything_around_them() {
        // With readings of 10 ticks: 100 ticks around an outer span of 200, around 5 inner ones of 40.
        let (inner, whole) = (timer(5 * 50, 5), timer(100 + 200 + 200 + 13 * 10, 1));
        let outer = timer(200 + 200 + 11 * 10, 1);
        let mut regions = set(&[None, Some(0)], 0, 10.0, 1);
        regions.add_run(&[ProbeSums { whole, regions: vec![outer, inner], ..ProbeSums::default() }]);
        let net = regions.net_ticks();
        assert_eq!((net.whole, net.probes, net.regions), (500.0, 130.0, vec![400.0, 200.0]));

        let mut zones = set(&[], 2, 10.0, 1);
        let outer = TimerSums { child_ticks: inner.ticks, children: 5, descendants: 5, ..outer };
        zones.add_run(&[ProbeSums { whole, zones: vec![outer, inner], ..ProbeSums::default() }]);
        let net = zones.net_ticks();
        assert_eq!((net.whole, net.zones), (500.0, vec![[400.0, 200.0], [200.0, 200.0]]));
    }
}
