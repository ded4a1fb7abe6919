//! Gathers what probes counted and timed in one shader, and turns that into a [`Measurement`].

use shaderprof_base::{DriverTraits, Ticks};
use shaderprof_spirv::{NodeKind, ProbeSums, Probes, Structure};

use crate::division::Division;
use crate::timer_set::NetTicks;
use crate::{BlockCost, Entries, Measurement, RegionCost, RegionKind, ShaderClock, TimerSet, ZoneCost};

/// Counted and timed commands are alike if their entries into each timer are within this factor.
const ALIKE: f64 = 1.5;

/// The counts and the times of one shader, from any number of runs with different probes.
pub struct Evidence<'a> {
    pub(crate) structure: &'a Structure,
    /// How often each of the structure's counters was reached.
    pub(crate) counts: Vec<Entries>,
    /// Whether each count is known. Regions can be worked out once all are.
    pub(crate) is_counted: Vec<bool>,
    /// The runs of each set of timers. The first set gives the whole shader's time, and that of its zones.
    pub timer_sets: Vec<TimerSet>,
}

impl<'a> Evidence<'a> {
    pub fn new(structure: &'a Structure) -> Self {
        Self {
            structure,
            counts: vec![Entries::default(); structure.counters()],
            is_counted: vec![false; structure.counters()],
            timer_sets: Vec::new(),
        }
    }

    /// The measurement that probes have made in a running program. `clock` is the one that they read. Each of the
    /// `turns` is a set of probes with its sums, and the first has the counters.
    pub fn of_standing(
        structure: &Structure,
        turns: &[(&Probes, Vec<ProbeSums>)],
        clock: Option<ShaderClock>,
    ) -> Measurement {
        let mut evidence = Evidence::new(structure);
        let Some((first, counted)) = turns.first() else { return Measurement::default() };
        evidence.add_counts(first, counted);
        for ((probes, slots), clock) in turns.iter().filter_map(|turn| Some((turn, turn.0.clock.and(clock)?))) {
            // The driver matters only when runs are compared, and there is just one.
            let mut set = TimerSet::new(structure, (*probes).clone(), clock, DriverTraits::default());
            set.add_run(slots);
            if probes.counters.is_empty() {
                let timed: u64 = slots.iter().map(|slot| slot.whole.subgroups).sum();
                if timed == 0 {
                    continue;
                }
                // If the counted commands ran nothing, the times stay those of the timed ones.
                set.scale = if evidence.subgroups() > 0 { evidence.subgroups() as f64 / timed as f64 } else { 1.0 };
            }
            evidence.timer_sets.push(set);
        }
        let clock = clock.filter(|_| !evidence.timer_sets.is_empty());
        let mut measurement = evidence.measurement(clock, first.zones, !first.zones);
        if turns.len() > 1 {
            evidence.compare_turns(&mut measurement);
        }
        Measurement { per_lane: first.per_lane, ..measurement }
    }

    /// Corrects a measurement for what the timed commands did otherwise than the counted ones.
    fn compare_turns(&self, measurement: &mut Measurement) {
        let Measurement { regions, zones, calls_differ, .. } = measurement;
        *calls_differ = self.subgroups() == 0 && !self.timer_sets.is_empty();
        let mut compare = |timed: f64, counted: Entries| {
            let counted = counted.subgroups as f64;
            *calls_differ |= timed.max(counted) > ALIKE * timed.min(counted);
        };
        for set in &self.timer_sets {
            let mut entries = set.timer_entries();
            for (&node, timed) in set.probes.regions.iter().zip(&mut entries) {
                compare(timed, self.counts[self.structure.nodes[node].entries]);
            }
            for (zone, timed) in zones.iter_mut().zip(entries) {
                compare(timed, zone.entries);
                zone.timed_entries = Some(timed);
            }
        }
        // A region that the counted commands never entered may have run in the others.
        for (node, region) in regions.iter_mut().enumerate().skip(1).filter(|(_, region)| region.entries.lanes == 0) {
            region.timed &= !*calls_differ || self.timer_sets.iter().any(|set| set.probes.regions.contains(&node));
        }
    }

    /// Adds the counts of one run. No two runs may have a counter in common.
    pub fn add_counts(&mut self, probes: &Probes, slots: &[ProbeSums]) {
        for (&counter, &count) in slots.iter().flat_map(|slot| probes.counters.iter().zip(&slot.counters)) {
            self.counts[counter] += count.into();
        }
        for &counter in &probes.counters {
            self.is_counted[counter] = true;
        }
        // Nothing runs inside a region that was never entered, so its blocks need no run.
        let mut is_dead = vec![false; self.structure.nodes.len()];
        for (index, node) in self.structure.nodes.iter().enumerate() {
            let has_no_entry = self.is_counted[node.entries] && self.counts[node.entries].lanes == 0;
            is_dead[index] = has_no_entry || node.parent.is_some_and(|parent| is_dead[parent]);
        }
        for instance in self.structure.block_instances.iter().filter(|instance| is_dead[instance.node]) {
            self.is_counted[instance.counter] = true;
        }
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

    /// The work of each node, including the nodes inside it.
    pub(crate) fn work(&self) -> Vec<f64> {
        self.structure.sum_by_node(self.instance_work())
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
        let division = (!self.is_counted.contains(&false)).then(|| self.divide(ticks, &net_ticks));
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
            ZoneCost { name: zone.name.clone(), parent: zone.parent, ticks, own_ticks, entries, timed_entries: None }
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
