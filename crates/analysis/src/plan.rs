//! Chooses what to time, and which timers may share a run.

use shaderprof_spirv::{NodeKind, Probes, Structure};

use crate::{Evidence, ShaderClock};

/// Each timer takes registers from the shader.
const MAX_TIMERS: usize = 32;
const MAX_TIMER_SETS: usize = 10;
/// Each counter does too, but a counting run only has to finish.
const MAX_COUNTERS: usize = 512;
/// As fractions of the shader's time: a region that is not worth a timer, a timer that may share a
/// run with those around it, all such timers together, and the timers of any other run.
const NEGLIGIBLE: f64 = 0.001;
const CHEAP: f64 = 0.005;
const ALL_CHEAP: f64 = 0.02;
const ALL_OTHERS: f64 = 0.25;
/// A function or a branch with this much of its work in one child is as good as timed by that child.
const WRAPPED: f64 = 0.95;
/// In readings of the clock. For a shorter region, weights are the better guess.
const SHORTEST: f64 = 3.0;

/// Without counts, a loop is taken to run this many times.
const ASSUMED_ITERATIONS: f64 = 16.0;
/// The least weight that is timed in a running program: several readings of the clock.
const SHORTEST_WEIGHT: f64 = 200.0;

/// The counters of the shader's entries and of its zones', each once.
fn zone_counters(structure: &Structure) -> Vec<usize> {
    let zones = structure.zones.iter().flat_map(|zone| zone.counters.iter().copied());
    let mut counters: Vec<usize> = zones.chain([structure.nodes[0].entries]).collect();
    counters.sort_unstable();
    counters.dedup();
    counters
}

/// One set of probes that stays in a running program's shader: its zones, or else its regions.
/// The caller adds the clock, the slots and what the device allows.
pub fn standing_probes(structure: &Structure, regions: bool) -> Probes {
    if !regions {
        return Probes { zones: true, counters: zone_counters(structure), ..Probes::default() };
    }
    let mut weights = vec![0.0; structure.nodes.len()];
    structure.block_instances.iter().for_each(|instance| weights[instance.node] += f64::from(instance.weight));
    for (index, node) in structure.nodes.iter().enumerate().rev() {
        weights[index] *= if node.kind == NodeKind::Loop { ASSUMED_ITERATIONS } else { 1.0 };
        node.parent.into_iter().for_each(|parent| weights[parent] += weights[index]);
    }
    let mut in_loop = vec![false; structure.nodes.len()];
    let mut regions = Vec::new();
    for (index, node) in structure.nodes.iter().enumerate() {
        let Some(parent) = node.parent else { continue };
        in_loop[index] = in_loop[parent] || structure.nodes[parent].kind == NodeKind::Loop;
        let is_outer_loop = node.kind == NodeKind::Loop && !in_loop[index];
        regions.extend((!node.artificial && (is_outer_loop || weights[index] >= SHORTEST_WEIGHT)).then_some(index));
    }
    regions.sort_by(|&left, &right| weights[right].total_cmp(&weights[left]));
    regions.truncate(MAX_TIMERS);
    regions.sort_unstable();
    Probes { regions, counters: (0..structure.counters()).collect(), ..Probes::default() }
}

impl Evidence<'_> {
    /// The counters of each counting run. With `all` it is every block's, and otherwise the zones'.
    pub fn counting_runs(&self, all: bool) -> Vec<Vec<usize>> {
        let counters = if all { (0..self.structure.counters()).collect() } else { zone_counters(self.structure) };
        counters.chunks(MAX_COUNTERS).map(Vec::from).collect()
    }

    /// The regions of each timer set, once the counts and the whole shader's time are known.
    ///
    /// The first timer set has the timers that cost next to nothing. In the others no timed region is
    /// inside another, so no costly probe sits in an inner loop while its parent is timed.
    pub fn plan_timer_sets(&self, clock: &ShaderClock) -> Vec<Vec<usize>> {
        let (nodes, work) = (&self.structure.nodes, self.work());
        let whole = self.timer_sets.first().map_or(0.0, |set| set.outcome().whole).max(1.0);
        let share = |node: usize| work[node] / work[0].max(1.0);
        let cost = |node: usize| 2.0 * clock.read_ticks.0 * self.counts[nodes[node].entries].subgroups as f64 / whole;
        let mut is_wrapper = vec![false; nodes.len()];
        for (index, parent) in nodes.iter().enumerate().filter_map(|(index, node)| Some((index, node.parent?))) {
            is_wrapper[parent] |= nodes[parent].kind != NodeKind::Loop && work[index] >= WRAPPED * work[parent];
        }
        let is_worth_it = |&node: &usize| {
            let is_worth_a_run = !is_wrapper[node] && 2.0 * share(node) >= SHORTEST * cost(node);
            !nodes[node].artificial && share(node) >= NEGLIGIBLE && (cost(node) <= CHEAP || is_worth_a_run)
        };
        let mut chosen: Vec<usize> = (1..nodes.len()).filter(is_worth_it).collect();
        chosen.sort_by(|&left, &right| share(right).total_cmp(&share(left)));
        chosen.truncate(MAX_TIMER_SETS * MAX_TIMERS);

        let is_inside = |inner: usize, outer: usize| {
            std::iter::successors(Some(inner), |&node| nodes[node].parent).any(|around| around == outer)
        };
        let mut sets: Vec<(Vec<usize>, f64)> = vec![Default::default()];
        for node in chosen {
            let takes = |(index, (timed, spent)): (usize, &(Vec<usize>, f64))| match index {
                _ if timed.len() == MAX_TIMERS => false,
                0 => cost(node) <= CHEAP && spent + cost(node) <= ALL_CHEAP,
                _ => {
                    let is_apart = |&other: &usize| !is_inside(node, other) && !is_inside(other, node);
                    spent + cost(node) <= ALL_OTHERS && timed.iter().all(is_apart)
                }
            };
            let index = sets.iter().enumerate().position(takes).unwrap_or(sets.len());
            if index < MAX_TIMER_SETS {
                sets.resize_with(sets.len().max(index + 1), Default::default);
                sets[index].0.push(node);
                sets[index].1 += cost(node);
            }
        }
        sets.into_iter().map(|(timed, _)| timed).filter(|timed| !timed.is_empty()).collect()
    }
}
