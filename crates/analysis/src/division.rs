//! Divides a shader's time among all its regions and blocks, of which only some regions were timed.
//!
//! Each timed node keeps the time that the timed nodes inside it leave, and spreads that over its own code by work.
//! Untimed nodes count as the own code of the nearest timed node around them, which is called their *owner*.

use shaderprof_base::Ticks;

use crate::Evidence;
use crate::timer_set::NetTicks;

/// An untimed region counts as timed if this much of its time is in timed regions inside it.
const AS_GOOD_AS_TIMED: f64 = 0.9;
/// Next to children that are all too short for the clock, code gets at most this multiple of what its work suggests.
const MOST_OVER_WEIGHT: f64 = 4.0;

/// The ticks of every part of a shader.
pub(crate) struct Division {
    /// The ticks of each node, including the nodes inside it.
    pub nodes: Vec<f64>,
    /// Whether each node's ticks were measured, and not estimated from its work.
    pub is_timed: Vec<bool>,
    /// The ticks of each block instance.
    pub block_instances: Vec<f64>,
}

/// What a timed node has directly inside it.
#[derive(Clone, Copy, Default)]
struct Holdings {
    /// The ticks of the nearest timed nodes inside it.
    child_ticks: f64,
    /// Whether any of those is long enough for the clock.
    has_long_child: bool,
    /// The work of the code that it owns.
    own_work: f64,
}

impl Evidence<'_> {
    /// Divides the shader's `whole` time. `net_ticks` has the result of each timer set.
    pub(crate) fn divide(&self, whole: f64, net_ticks: &[NetTicks]) -> Division {
        let nodes = &self.structure.nodes;
        let timed = self.timed_ticks(whole, net_ticks);
        let mut owners = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate().skip(1) {
            owners[index] = if timed[index].is_some() { index } else { owners[node.parent.unwrap_or(0)] };
        }
        let holdings = self.holdings(&timed, &owners);
        let own_ticks = self.own_ticks(&timed, &owners, &holdings);

        let instances = self.structure.block_instances.iter().zip(self.instance_work());
        let block_instances: Vec<f64> = instances
            .map(|(instance, work)| {
                let owner = owners[instance.node];
                if work > 0.0 { own_ticks[owner] * work / holdings[owner].own_work } else { 0.0 }
            })
            .collect();
        let mut node_ticks = self.structure.sum_by_node(block_instances.iter().copied());
        // Where counters and timers took turns, a region can have time although none of its code was counted.
        for node in (1..nodes.len()).filter(|&node| holdings[node].own_work == 0.0 && own_ticks[node] > 0.0) {
            for around in std::iter::successors(Some(node), |&node| nodes[node].parent) {
                node_ticks[around] += own_ticks[node];
            }
        }
        node_ticks[0] = whole;
        Division { is_timed: self.count_as_timed(&timed, &node_ticks), nodes: node_ticks, block_instances }
    }

    /// The ticks of each node that had a timer. Each set ran separately, so its ticks are scaled to the same `whole`.
    fn timed_ticks(&self, whole: f64, net_ticks: &[NetTicks]) -> Vec<Option<f64>> {
        let mut timed = vec![None; self.structure.nodes.len()];
        timed[0] = Some(whole);
        for (set, net) in self.timer_sets.iter().zip(net_ticks).filter(|(_, net)| net.whole > 0.0) {
            for (&node, ticks) in set.probes.regions.iter().zip(&net.regions) {
                timed[node] = Some(ticks * whole / net.whole);
            }
        }
        timed
    }

    fn holdings(&self, timed: &[Option<f64>], owners: &[usize]) -> Vec<Holdings> {
        let mut holdings = vec![Holdings::default(); timed.len()];
        for (node, &ticks) in self.structure.nodes.iter().zip(timed).skip(1) {
            let Some(ticks) = ticks else { continue };
            let mean = Ticks(ticks / self.counts[node.entries].subgroups.max(1) as f64);
            let outer = &mut holdings[owners[node.parent.unwrap_or(0)]];
            outer.child_ticks += ticks;
            outer.has_long_child |= self.timer_sets.first().is_some_and(|set| !set.clock.is_too_short(mean));
        }
        for (instance, work) in self.structure.block_instances.iter().zip(self.instance_work()) {
            holdings[owners[instance.node]].own_work += work;
        }
        holdings
    }

    /// The ticks that each timed node's own code took. Its children are scaled to fill exactly the rest of its time.
    ///
    /// Runs differ, so the children can come to more than their parent. A compiler moves code out of short children,
    /// so they can also come to far less, although the parent's few instructions cannot have taken the rest.
    fn own_ticks(&self, timed: &[Option<f64>], owners: &[usize], holdings: &[Holdings]) -> Vec<f64> {
        let all_work = self.work();
        let (mut child_scales, mut own_ticks) = (vec![1.0; timed.len()], vec![0.0; timed.len()]);
        for (index, node) in self.structure.nodes.iter().enumerate() {
            let Some(ticks) = timed[index] else { continue };
            let ticks = ticks * node.parent.map_or(1.0, |parent| child_scales[owners[parent]]);
            let Holdings { child_ticks, has_long_child, own_work } = holdings[index];
            let is_capped = child_ticks > 0.0 && (!has_long_child || own_work == 0.0);
            let most = if is_capped { ticks * MOST_OVER_WEIGHT * own_work / all_work[index].max(1.0) } else { ticks };
            own_ticks[index] = (ticks - child_ticks).min(most).max(0.0);
            if child_ticks > 0.0 {
                child_scales[index] = (ticks - own_ticks[index]) / child_ticks;
            }
        }
        own_ticks
    }

    /// Whether each node had a timer, or has nearly all its time inside nodes that had one.
    fn count_as_timed(&self, timed: &[Option<f64>], node_ticks: &[f64]) -> Vec<bool> {
        let mut measured = vec![0.0; timed.len()];
        for (index, node) in self.structure.nodes.iter().enumerate().rev() {
            if timed[index].is_some() {
                measured[index] = node_ticks[index];
            }
            if let Some(parent) = node.parent {
                measured[parent] += measured[index];
            }
        }
        let is_timed = |node: usize| timed[node].is_some() || measured[node] > AS_GOOD_AS_TIMED * node_ticks[node];
        (0..timed.len()).map(is_timed).collect()
    }
}
