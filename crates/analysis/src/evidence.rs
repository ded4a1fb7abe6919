//! Gathers counts and the times of timer sets, and divides the shader's time among its parts.

use shaderprof_base::{DriverTraits, Ticks};
use shaderprof_spirv::{NodeKind, ProbeSums, Probes, Structure};

use crate::timer_set::Outcome;
use crate::{BlockCost, Entries, Measurement, RegionCost, RegionKind, ShaderClock, TimerSet, ZoneCost};

/// A region with this much of its time in timed children is no estimate.
const AS_GOOD_AS_TIMED: f64 = 0.9;

/// Beside children that are too short for the clock, code takes at most this multiple of what its weight suggests.
const MOST_OVER_WEIGHT: f64 = 4.0;

pub struct Evidence<'a> {
    pub(crate) structure: &'a Structure,
    /// By counter.
    pub(crate) counts: Vec<Entries>,
    counted: usize,
    /// The first gives the whole shader's time, and its zones'.
    pub timer_sets: Vec<TimerSet>,
}

/// Ticks, divided.
struct Division {
    /// By node, children included.
    nodes: Vec<f64>,
    is_timed: Vec<bool>,
    /// By block instance.
    block_instances: Vec<f64>,
}

impl<'a> Evidence<'a> {
    pub fn new(structure: &'a Structure) -> Self {
        Self { structure, counts: vec![Entries::default(); structure.counters()], counted: 0, timer_sets: Vec::new() }
    }

    /// What [`crate::standing_probes`] have summed in a running program. `clock` is the one that they read.
    pub fn of_standing(
        structure: &Structure,
        probes: &Probes,
        clock: Option<ShaderClock>,
        slots: &[ProbeSums],
    ) -> Measurement {
        let mut evidence = Evidence::new(structure);
        evidence.add_counts(probes, slots);
        if let Some(clock) = clock {
            // The driver matters only when runs are compared, and there is just one.
            let mut set = TimerSet::new(structure, probes.clone(), clock, DriverTraits::default());
            set.add_run(slots);
            evidence.timer_sets.push(set);
        }
        Measurement { per_lane: probes.per_lane, ..evidence.measurement(clock, probes.zones, !probes.zones) }
    }

    /// Each counter is added from one run only.
    pub fn add_counts(&mut self, probes: &Probes, slots: &[ProbeSums]) {
        for (&counter, &count) in slots.iter().flat_map(|slot| probes.counters.iter().zip(&slot.counters)) {
            self.counts[counter] += count.into();
        }
        self.counted += probes.counters.len();
    }

    /// Those that ran the shader, once it has been counted.
    pub fn subgroups(&self) -> u64 {
        self.counts[self.structure.nodes[0].entries].subgroups
    }

    fn instance_work(&self) -> impl Iterator<Item = f64> {
        let instances = self.structure.block_instances.iter();
        instances.map(|instance| f64::from(instance.weight) * self.counts[instance.counter].subgroups as f64)
    }

    /// Adds each block instance's value to its node and to all around that.
    fn with_children(&self, instances: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.structure.nodes.len()];
        self.structure.block_instances.iter().zip(instances).for_each(|(instance, value)| sums[instance.node] += value);
        for (index, node) in self.structure.nodes.iter().enumerate().rev() {
            node.parent.into_iter().for_each(|parent| sums[parent] += sums[index]);
        }
        sums
    }

    /// Each node's instruction weights times its subgroups, children included.
    pub(crate) fn work(&self) -> Vec<f64> {
        self.with_children(self.instance_work())
    }

    /// Each timed node keeps what the timed ones inside it leave, and spreads that by weights.
    fn divide(&self, whole: f64, outcomes: &[Outcome]) -> Division {
        let nodes = &self.structure.nodes;
        let mut timed = vec![None; nodes.len()];
        timed[0] = Some(whole);
        for (set, outcome) in self.timer_sets.iter().zip(outcomes).filter(|(_, outcome)| outcome.whole > 0.0) {
            for (&node, ticks) in set.probes.regions.iter().zip(&outcome.regions) {
                timed[node] = Some(ticks * whole / outcome.whole);
            }
        }
        // The nearest timed node around each node, or itself.
        let (mut owners, mut has_long_child) = (vec![0; nodes.len()], vec![false; nodes.len()]);
        let (mut inner, mut work) = (vec![0.0; nodes.len()], vec![0.0; nodes.len()]);
        for (index, node) in nodes.iter().enumerate().skip(1) {
            let outer = owners[node.parent.unwrap_or(0)];
            owners[index] = if timed[index].is_some() { index } else { outer };
            inner[outer] += timed[index].unwrap_or(0.0);
            let mean = timed[index].map(|ticks| ticks / self.counts[node.entries].subgroups.max(1) as f64);
            has_long_child[outer] |=
                mean.zip(self.timer_sets.first()).is_some_and(|(mean, set)| !set.clock.is_too_short(Ticks(mean)));
        }
        self.structure
            .block_instances
            .iter()
            .zip(self.instance_work())
            .for_each(|(instance, own)| work[owners[instance.node]] += own);

        // Runs differ, so the children can come to more than their parent. A compiler moves code out of short
        // ones, so they can also come to far less, and the parent's few instructions did not take the rest.
        let all_work = self.work();
        let (mut scales, mut rests) = (vec![1.0; nodes.len()], vec![0.0; nodes.len()]);
        for (index, node) in nodes.iter().enumerate() {
            let Some(ticks) = timed[index] else { continue };
            let ticks = ticks * node.parent.map_or(1.0, |parent| scales[owners[parent]]);
            let is_capped = inner[index] > 0.0 && (!has_long_child[index] || work[index] == 0.0);
            let most =
                if is_capped { ticks * MOST_OVER_WEIGHT * work[index] / all_work[index].max(1.0) } else { ticks };
            rests[index] = (ticks - inner[index]).min(most).max(0.0);
            scales[index] = if inner[index] > 0.0 { (ticks - rests[index]) / inner[index] } else { 1.0 };
        }
        let instances = self.structure.block_instances.iter().zip(self.instance_work());
        let instances = instances.map(|(instance, own)| {
            if own > 0.0 { rests[owners[instance.node]] * own / work[owners[instance.node]] } else { 0.0 }
        });
        let instances: Vec<f64> = instances.collect();
        let mut with_children = self.with_children(instances.iter().copied());
        with_children[0] = whole;
        // What the clock has measured of each node.
        let mut measured = vec![0.0; nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            measured[index] = if timed[index].is_some() { with_children[index] } else { measured[index] };
            node.parent.into_iter().for_each(|parent| measured[parent] += measured[index]);
        }
        let is_timed = |node: usize| timed[node].is_some() || measured[node] > AS_GOOD_AS_TIMED * with_children[node];
        Division {
            is_timed: (0..nodes.len()).map(is_timed).collect(),
            nodes: with_children,
            block_instances: instances,
        }
    }

    /// The whole shader's time. Without a timer set it is estimated from the counts.
    pub fn whole_ticks(&self) -> Ticks<f64> {
        Ticks(self.timer_sets.first().map_or_else(|| self.work()[0], |first| first.outcome().whole))
    }

    /// The zones and the regions, as far as they are wanted. Regions need every counter.
    pub fn measurement(&self, clock: Option<ShaderClock>, zones: bool, regions: bool) -> Measurement {
        let outcomes: Vec<Outcome> = self.timer_sets.iter().map(TimerSet::outcome).collect();
        let first = outcomes.first();
        let Ticks(ticks) = self.whole_ticks();
        let mut measurement = Measurement {
            clock,
            ticks: Ticks(ticks),
            probe_ticks: Ticks(first.map_or(0.0, |first| first.probes)),
            entries: self.counts[self.structure.nodes[0].entries],
            ..Measurement::default()
        };
        let division = (self.counted >= self.counts.len()).then(|| self.divide(ticks, &outcomes));
        if zones {
            let estimates = || division.as_ref().map(|division| self.estimate_zones(division)).unwrap_or_default();
            let ticks = first.map_or_else(estimates, |first| first.zones.iter().copied().map(Some).collect());
            measurement.zones = self.zones(&ticks);
        }
        if let Some(division) = division.filter(|_| regions) {
            measurement.regions = self.regions(&division, first.is_some());
            measurement.blocks = self.blocks(&division);
        }
        measurement
    }

    fn zones(&self, ticks: &[Option<[f64; 2]>]) -> Vec<ZoneCost> {
        let cost = |(index, zone): (usize, &shaderprof_spirv::Zone)| {
            let (ticks, own_ticks) =
                ticks.get(index).copied().flatten().map(|[all, own]| (Ticks(all), Ticks(own))).unzip();
            let mut entries = Entries::default();
            zone.counters.iter().for_each(|&counter| entries += self.counts[counter]);
            ZoneCost { name: zone.name.clone(), parent: zone.parent, ticks, own_ticks, entries }
        };
        self.structure.zones.iter().enumerate().map(cost).collect()
    }

    /// The weights of each zone's own instructions and of what they call.
    fn estimate_zones(&self, division: &Division) -> Vec<Option<[f64; 2]>> {
        let (structure, blocks) = (self.structure, self.blocks(division));
        let mut by_position = vec![0.0; structure.code().count() + 1];
        for step in structure.steps() {
            by_position[step.position + 1] = f64::from(step.weight) * blocks[step.block].entries.subgroups as f64;
        }
        for (node, ticks) in structure.nodes.iter().zip(&division.nodes).skip(1) {
            by_position[node.position + 1] += if node.kind == NodeKind::Function { *ticks } else { 0.0 };
        }
        (1..by_position.len()).for_each(|position| by_position[position] += by_position[position - 1]);
        let estimate = |zone: &shaderprof_spirv::Zone| {
            let ticks = zone.code.iter().map(|code| by_position[code.end] - by_position[code.start]);
            ticks.reduce(|sum, ticks| sum + ticks).map(|ticks| [ticks; 2])
        };
        let mut estimates: Vec<Option<[f64; 2]>> = structure.zones.iter().map(estimate).collect();
        for (index, zone) in structure.zones.iter().enumerate() {
            let inner = estimates[index].map_or(0.0, |[ticks, _]| ticks);
            let outer = zone.parent.and_then(|parent| estimates[parent].as_mut());
            outer.into_iter().for_each(|[_, own]| *own = (*own - inner).max(0.0));
        }
        estimates
    }

    fn regions(&self, division: &Division, has_clock: bool) -> Vec<RegionCost> {
        let files = self.structure.files();
        let cost = |(index, node): (usize, &shaderprof_spirv::Node)| RegionCost {
            kind: match node.kind {
                NodeKind::Function => RegionKind::Function,
                NodeKind::Loop => RegionKind::Loop,
                NodeKind::Branch => RegionKind::Branch,
            },
            name: node.name.clone(),
            parent: node.parent,
            position: node.position,
            source: node.location.map(|location| (files[location.file].path.clone(), location.line)),
            artificial: node.artificial,
            ticks: Ticks(division.nodes[index]),
            timed: has_clock && (division.is_timed[index] || self.counts[node.entries].lanes == 0),
            entries: self.counts[node.entries],
            iterations: node.iterations.map(|counter| self.counts[counter]),
        };
        self.structure.nodes.iter().enumerate().map(cost).collect()
    }

    fn blocks(&self, division: &Division) -> Vec<BlockCost> {
        let mut blocks: Vec<BlockCost> =
            self.structure.labels().map(|label| BlockCost { label, ..BlockCost::default() }).collect();
        for (instance, ticks) in self.structure.block_instances.iter().zip(&division.block_instances) {
            let (block, entries) = (&mut blocks[instance.block], self.counts[instance.counter]);
            block.ticks += Ticks(*ticks);
            block.entries += entries;
            block.regions.extend((entries.lanes > 0).then_some(instance.node));
        }
        blocks
    }
}
