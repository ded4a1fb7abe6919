//! Gathers what probes counted and timed in one shader, and turns that into a [`Measurement`].

use shaderprof_base::{DriverTraits, Ticks};
use shaderprof_spirv::{NodeKind, ProbeSums, Probes, Structure};

use crate::division::Division;
use crate::timer_set::NetTicks;
use crate::{BlockCost, Entries, Measurement, RegionCost, RegionKind, ShaderClock, TimerSet, ZoneCost};

/// The counts and the times of one shader, from any number of runs with different probes.
pub struct Evidence<'a> {
    pub(crate) structure: &'a Structure,
    /// How often each of the structure's counters was reached.
    pub(crate) counts: Vec<Entries>,
    /// How many counters have been added. Regions can be worked out once all have been.
    counters_added: usize,
    /// The runs of each set of timers. The first set gives the whole shader's time, and that of its zones.
    pub timer_sets: Vec<TimerSet>,
}

impl<'a> Evidence<'a> {
    pub fn new(structure: &'a Structure) -> Self {
        Self {
            structure,
            counts: vec![Entries::default(); structure.counters()],
            counters_added: 0,
            timer_sets: Vec::new(),
        }
    }

    /// The measurement that [`crate::standing_probes`] have made in a running program. `clock` is the one that they
    /// read.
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

    /// Adds the counts of one run. No two runs may have a counter in common.
    pub fn add_counts(&mut self, probes: &Probes, slots: &[ProbeSums]) {
        for (&counter, &count) in slots.iter().flat_map(|slot| probes.counters.iter().zip(&slot.counters)) {
            self.counts[counter] += count.into();
        }
        self.counters_added += probes.counters.len();
    }

    /// How many subgroups ran the shader. This is 0 until its entry has been counted.
    pub fn subgroups(&self) -> u64 {
        self.counts[self.structure.nodes[0].entries].subgroups
    }

    /// The work of each block instance, which is its instruction weight times the subgroups that ran it.
    pub(crate) fn instance_work(&self) -> impl Iterator<Item = f64> {
        let instances = self.structure.block_instances.iter();
        instances.map(|instance| f64::from(instance.weight) * self.counts[instance.counter].subgroups as f64)
    }

    /// Given a value for each block instance, sums them for each node, including the nodes inside it.
    pub(crate) fn sum_by_node(&self, instances: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.structure.nodes.len()];
        for (instance, value) in self.structure.block_instances.iter().zip(instances) {
            sums[instance.node] += value;
        }
        for (index, node) in self.structure.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                sums[parent] += sums[index];
            }
        }
        sums
    }

    /// The work of each node, including the nodes inside it.
    pub(crate) fn work(&self) -> Vec<f64> {
        self.sum_by_node(self.instance_work())
    }

    /// The whole shader's time. Without a timer set it is estimated from the counts.
    pub fn whole_ticks(&self) -> Ticks<f64> {
        Ticks(self.timer_sets.first().map_or_else(|| self.work()[0], |first| first.net_ticks().whole))
    }

    /// Works out the costs of the `zones` and of the `regions`, if they are wanted. Regions need every counter.
    pub fn measurement(&self, clock: Option<ShaderClock>, zones: bool, regions: bool) -> Measurement {
        let net_ticks: Vec<NetTicks> = self.timer_sets.iter().map(TimerSet::net_ticks).collect();
        let first = net_ticks.first();
        let Ticks(ticks) = self.whole_ticks();
        let mut measurement = Measurement {
            clock,
            ticks: Ticks(ticks),
            probe_ticks: Ticks(first.map_or(0.0, |first| first.probes)),
            entries: self.counts[self.structure.nodes[0].entries],
            ..Measurement::default()
        };
        let division = (self.counters_added >= self.counts.len()).then(|| self.divide(ticks, &net_ticks));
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

    /// `ticks` has each zone's time with the zones inside it, and without them.
    fn zones(&self, ticks: &[Option<[f64; 2]>]) -> Vec<ZoneCost> {
        let cost = |(index, zone): (usize, &shaderprof_spirv::Zone)| {
            let (ticks, own_ticks) =
                ticks.get(index).copied().flatten().map(|[all, own]| (Ticks(all), Ticks(own))).unzip();
            let mut entries = Entries::default();
            for &counter in &zone.counters {
                entries += self.counts[counter];
            }
            ZoneCost { name: zone.name.clone(), parent: zone.parent, ticks, own_ticks, entries }
        };
        self.structure.zones.iter().enumerate().map(cost).collect()
    }

    /// Estimates the zones without a clock, from the weights of their own instructions and of what those call.
    fn estimate_zones(&self, division: &Division) -> Vec<Option<[f64; 2]>> {
        let (structure, blocks) = (self.structure, self.blocks(division));
        let mut by_position = vec![0.0; structure.code().count() + 1];
        for step in structure.steps() {
            by_position[step.position + 1] = f64::from(step.weight) * blocks[step.block].entries.subgroups as f64;
        }
        for (node, ticks) in structure.nodes.iter().zip(&division.nodes).skip(1) {
            by_position[node.position + 1] += if node.kind == NodeKind::Function { *ticks } else { 0.0 };
        }
        // As running totals, these give the work of any range of the code by one subtraction.
        for position in 1..by_position.len() {
            by_position[position] += by_position[position - 1];
        }
        let estimate = |zone: &shaderprof_spirv::Zone| {
            let ticks = zone.code.iter().map(|code| by_position[code.end] - by_position[code.start]);
            ticks.reduce(|sum, ticks| sum + ticks).map(|ticks| [ticks; 2])
        };
        let mut estimates: Vec<Option<[f64; 2]>> = structure.zones.iter().map(estimate).collect();
        for (index, zone) in structure.zones.iter().enumerate() {
            let inner = estimates[index].map_or(0.0, |[ticks, _]| ticks);
            if let Some([_, own]) = zone.parent.and_then(|parent| estimates[parent].as_mut()) {
                *own = (*own - inner).max(0.0);
            }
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
            if entries.lanes > 0 {
                block.regions.push(instance.node);
                block.region_ticks.push(Ticks(*ticks));
            }
        }
        blocks
    }
}
