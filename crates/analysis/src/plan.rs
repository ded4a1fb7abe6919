//! Chooses what to time, and which timers may share a run.

use shaderprof_spirv::{NodeKind, Probes, Structure};

use crate::{Evidence, ShaderClock};

/// The timers of one run may take this many registers. A GPU with fewer to spare runs fewer subgroups at once, and the
/// shares would then be those of another shader.
const TIMER_REGISTERS: u32 = 6;
const MAX_TIMER_SETS: usize = 12;
/// A running program compiles a twin for each set of timers, so it gets only this many.
const SAMPLED_TIMER_SETS: usize = 3;
/// The most timers beside the counters, where a shader has only one set of probes.
const MAX_STANDING_TIMERS: usize = 32;
/// A counting run of a replay has at most this many counters. Each takes two registers, and any that a GPU has to spill
/// make the run many times as long.
const COUNTERS_IN_RUN: usize = 64;
/// A shader with zones has all its blocks counted in a running program only if it has at most this many counters.
const COUNTERS_FOR_ESTIMATE: usize = 512;
/// A region with less than this share of the shader's work is not worth a timer.
const NEGLIGIBLE_SHARE: f64 = 0.001;
/// A timer that adds at most this fraction to the shader's time is cheap, and may share a run with those around it.
const CHEAP_TIMER_COST: f64 = 0.005;
/// Timers may be inside each other while they together add at most this fraction to the shader's time.
const CHEAP_SET_BUDGET: f64 = 0.02;
/// The timers of any other set may together add this fraction to the shader's time.
const OTHER_SET_BUDGET: f64 = 0.25;
/// A function or a branch with this much of its work in one child needs no timer beside that child's.
const WRAPPER_SHARE: f64 = 0.95;
/// For a region that is shorter than this many readings of the clock, weights are a better guess than a timer.
const SHORTEST_IN_READINGS: f64 = 3.0;

/// Without counts, a loop is taken to run this many times.
const ASSUMED_ITERATIONS: f64 = 16.0;
/// In a running program, a region is timed only if it has this weight, which is several readings of the clock.
const SHORTEST_WEIGHT: f64 = 200.0;

/// The counters that count entries into the shader and into its zones, without repeats.
fn zone_counters(structure: &Structure) -> Vec<usize> {
    let zones = structure.zones.iter().flat_map(|zone| zone.counters.iter().copied());
    let mut counters: Vec<usize> = zones.chain([structure.nodes[0].entries]).collect();
    counters.sort_unstable();
    counters.dedup();
    counters
}

/// Plans the probes that stay in a shader while the program runs. There is only one set of them, so it measures either
/// the `regions` or else the zones. The caller adds the clock, the slots and what the device allows.
pub fn standing_probes(structure: &Structure, regions: bool) -> Probes {
    if !regions {
        return Probes { zones: true, counters: zone_counters(structure), ..Probes::default() };
    }
    let mut regions = costliest_regions(structure);
    regions.truncate(MAX_STANDING_TIMERS);
    regions.sort_unstable();
    Probes { regions, counters: (0..structure.counters()).collect(), ..Probes::default() }
}

/// As [`standing_probes`], but for twins that take turns. Gives the probes that count, which are to get no clock, and
/// the regions of each set of timers. Where zones are timed, there is one set, and it has no regions.
pub fn sampled_probes(structure: &Structure, regions: bool) -> (Probes, Vec<Vec<usize>>) {
    // Zones need every block's count only for an estimate, in case no execution is timed.
    let has_too_many = !regions && structure.counters() > COUNTERS_FOR_ESTIMATE;
    let counters = if has_too_many { zone_counters(structure) } else { (0..structure.counters()).collect() };
    let mut sets: Vec<(Vec<usize>, u32)> = vec![Default::default()];
    let mut wanted = if regions { costliest_regions(structure) } else { Vec::new() };
    wanted.truncate(MAX_STANDING_TIMERS);
    for (registers, node) in structure.timer_registers(&wanted).into_iter().zip(wanted) {
        let index = sets.iter().position(|(_, taken)| taken + registers <= TIMER_REGISTERS).unwrap_or(sets.len());
        if index < SAMPLED_TIMER_SETS {
            sets.resize_with(sets.len().max(index + 1), Default::default);
            sets[index].0.push(node);
            sets[index].1 += registers;
        }
    }
    sets.iter_mut().for_each(|(regions, _)| regions.sort_unstable());
    (Probes { counters, zones: !regions, ..Probes::default() }, sets.into_iter().map(|(regions, _)| regions).collect())
}

/// The regions that are worth a timer as far as the code alone shows, costliest first.
fn costliest_regions(structure: &Structure) -> Vec<usize> {
    let mut weights = vec![0.0; structure.nodes.len()];
    for instance in &structure.block_instances {
        weights[instance.node] += f64::from(instance.weight);
    }
    for (index, node) in structure.nodes.iter().enumerate().rev() {
        weights[index] *= if node.kind == NodeKind::Loop { ASSUMED_ITERATIONS } else { 1.0 };
        if let Some(parent) = node.parent {
            weights[parent] += weights[index];
        }
    }
    let mut in_loop = vec![false; structure.nodes.len()];
    let mut regions = Vec::new();
    for (index, node) in structure.nodes.iter().enumerate() {
        let Some(parent) = node.parent else { continue };
        in_loop[index] = in_loop[parent] || structure.nodes[parent].kind == NodeKind::Loop;
        let is_outer_loop = node.kind == NodeKind::Loop && !in_loop[index];
        if !node.artificial && (is_outer_loop || weights[index] >= SHORTEST_WEIGHT) {
            regions.push(index);
        }
    }
    regions.sort_by(|&left, &right| weights[right].total_cmp(&weights[left]));
    regions
}

impl Evidence<'_> {
    /// The counters of the next counting run, which are none once all is known. With `all` every block is counted, and
    /// otherwise only the zones. Outer regions come first, since one that never runs saves counting those inside it.
    pub fn next_counters(&self, all: bool) -> Vec<usize> {
        let nodes = &self.structure.nodes;
        let mut counters = if all { (0..self.structure.counters()).collect() } else { zone_counters(self.structure) };
        counters.retain(|&counter| !self.is_counted[counter]);
        let (mut depths, mut places) = (vec![0; nodes.len()], vec![usize::MAX; self.structure.counters()]);
        for (index, node) in nodes.iter().enumerate() {
            depths[index] = node.parent.map_or(0, |parent| depths[parent] + 1);
            places[node.entries] = places[node.entries].min(depths[index]);
        }
        counters.sort_by_key(|&counter| places[counter]);
        counters.truncate(COUNTERS_IN_RUN);
        counters
    }

    /// Chooses the regions of each timer set. The counts and the whole shader's time must be known already.
    ///
    /// A timed region is inside another only if their timers cost next to nothing, so no costly probe sits in an inner
    /// loop while its parent is timed.
    pub fn plan_timer_sets(&self, clock: &ShaderClock) -> Vec<Vec<usize>> {
        let (nodes, work) = (&self.structure.nodes, self.work());
        let whole = self.timer_sets.first().map_or(0.0, |set| set.net_ticks().whole).max(1.0);
        let share = |node: usize| work[node] / work[0].max(1.0);
        let all = Probes {
            regions: (1..nodes.len()).collect(),
            ..self.timer_sets.first().map(|set| set.probes.clone()).unwrap_or_default()
        };
        let uses_memory = self.structure.timers_use_memory(&all);
        let cost = |node: usize| {
            let memory = clock.memory_span_ticks.iter().filter(|_| uses_memory.get(node - 1) == Some(&true));
            let ticks = 2.0 * clock.read_ticks.0 + memory.map(|ticks| ticks.0).sum::<f64>();
            ticks * self.counts[nodes[node].entries].subgroups as f64 / whole
        };
        let mut is_wrapper = vec![false; nodes.len()];
        for (index, parent) in nodes.iter().enumerate().filter_map(|(index, node)| Some((index, node.parent?))) {
            is_wrapper[parent] |= nodes[parent].kind != NodeKind::Loop && work[index] >= WRAPPER_SHARE * work[parent];
        }
        let is_worth_it = |&node: &usize| {
            let is_worth_a_run = !is_wrapper[node] && 2.0 * share(node) >= SHORTEST_IN_READINGS * cost(node);
            !nodes[node].artificial
                && share(node) >= NEGLIGIBLE_SHARE
                && (cost(node) <= CHEAP_TIMER_COST || is_worth_a_run)
        };
        let mut chosen: Vec<usize> = (1..nodes.len()).filter(is_worth_it).collect();
        chosen.sort_by(|&left, &right| share(right).total_cmp(&share(left)));
        chosen.truncate(MAX_TIMER_SETS * TIMER_REGISTERS as usize);

        let is_inside = |inner: usize, outer: usize| {
            std::iter::successors(Some(inner), |&node| nodes[node].parent).any(|around| around == outer)
        };
        // Each set has its regions, the fraction that their timers add to the shader's time, and their registers.
        let mut sets: Vec<(Vec<usize>, f64, u32)> = vec![Default::default()];
        for (registers, node) in self.structure.timer_registers(&chosen).into_iter().zip(chosen) {
            let is_apart = |&other: &usize| !is_inside(node, other) && !is_inside(other, node);
            let has_room = |(timed, spent, taken): &(Vec<usize>, f64, u32)| {
                let is_cheap = cost(node) <= CHEAP_TIMER_COST && spent + cost(node) <= CHEAP_SET_BUDGET;
                let fits = is_cheap || (spent + cost(node) <= OTHER_SET_BUDGET && timed.iter().all(is_apart));
                fits && taken + registers <= TIMER_REGISTERS
            };
            let index = sets.iter().position(has_room).unwrap_or(sets.len());
            if index < MAX_TIMER_SETS {
                sets.resize_with(sets.len().max(index + 1), Default::default);
                sets[index].0.push(node);
                sets[index].1 += cost(node);
                sets[index].2 += registers;
            }
        }
        sets.into_iter().map(|(timed, ..)| timed).filter(|timed| !timed.is_empty()).collect()
    }
}
