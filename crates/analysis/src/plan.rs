//! Chooses what to time, and which timers may share a run.

use shaderprof_spirv::{NodeKind, Probes, Structure};

use crate::{Evidence, ShaderClock};

/// A run has at most this many timers, because each takes registers from the shader and so disturbs it.
const MAX_TIMERS: usize = 32;
const MAX_TIMER_SETS: usize = 10;
/// A run may have far more counters, because the time of a counting run does not matter.
const MAX_COUNTERS: usize = 512;
/// A region with less than this share of the shader's work is not worth a timer.
const NEGLIGIBLE_SHARE: f64 = 0.001;
/// A timer that adds at most this fraction to the shader's time is cheap, and may share a run with those around it.
const CHEAP_TIMER_COST: f64 = 0.005;
/// The cheap timers of the first set may together add this fraction to the shader's time.
const FIRST_SET_BUDGET: f64 = 0.02;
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
    regions.truncate(MAX_TIMERS);
    regions.sort_unstable();
    Probes { regions, counters: (0..structure.counters()).collect(), ..Probes::default() }
}

impl Evidence<'_> {
    /// Divides the counters among counting runs. With `all` every block is counted, and otherwise only the zones.
    pub fn counting_runs(&self, all: bool) -> Vec<Vec<usize>> {
        let counters = if all { (0..self.structure.counters()).collect() } else { zone_counters(self.structure) };
        counters.chunks(MAX_COUNTERS).map(Vec::from).collect()
    }

    /// Chooses the regions of each timer set. The counts and the whole shader's time must be known already.
    ///
    /// The first timer set has the timers that cost next to nothing. In the others no timed region is
    /// inside another, so no costly probe sits in an inner loop while its parent is timed.
    pub fn plan_timer_sets(&self, clock: &ShaderClock) -> Vec<Vec<usize>> {
        let (nodes, work) = (&self.structure.nodes, self.work());
        let whole = self.timer_sets.first().map_or(0.0, |set| set.net_ticks().whole).max(1.0);
        let share = |node: usize| work[node] / work[0].max(1.0);
        let cost = |node: usize| 2.0 * clock.read_ticks.0 * self.counts[nodes[node].entries].subgroups as f64 / whole;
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
        chosen.truncate(MAX_TIMER_SETS * MAX_TIMERS);

        let is_inside = |inner: usize, outer: usize| {
            std::iter::successors(Some(inner), |&node| nodes[node].parent).any(|around| around == outer)
        };
        // Each set has its regions, and the fraction that their timers add to the shader's time.
        let mut sets: Vec<(Vec<usize>, f64)> = vec![Default::default()];
        for node in chosen {
            let is_apart = |&other: &usize| !is_inside(node, other) && !is_inside(other, node);
            let has_room = |(index, (timed, spent)): (usize, &(Vec<usize>, f64))| {
                let fits = if index == 0 {
                    cost(node) <= CHEAP_TIMER_COST && spent + cost(node) <= FIRST_SET_BUDGET
                } else {
                    spent + cost(node) <= OTHER_SET_BUDGET && timed.iter().all(is_apart)
                };
                fits && timed.len() < MAX_TIMERS
            };
            let index = sets.iter().enumerate().position(has_room).unwrap_or(sets.len());
            if index < MAX_TIMER_SETS {
                sets.resize_with(sets.len().max(index + 1), Default::default);
                sets[index].0.push(node);
                sets[index].1 += cost(node);
            }
        }
        sets.into_iter().map(|(timed, _)| timed).filter(|timed| !timed.is_empty()).collect()
    }
}
