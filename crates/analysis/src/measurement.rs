//! What was measured inside one shader. Traces hold this as JSON: add fields, and change none.
//!
//! Costs are in ticks, counted once for each subgroup, with the probes' own cost taken out. Without a clock they are in
//! instruction weights, and only their ratios mean anything.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shaderprof_base::Ticks;
use shaderprof_spirv::{BlockInstance, Count, Structure};

use crate::ShaderClock;

/// The cost of a whole shader, and of the parts of it that were asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub clock: Option<ShaderClock>,
    /// Whether each lane was timed as if it were a subgroup.
    pub per_lane: bool,
    pub ticks: Ticks<f64>,
    /// What was taken out of `ticks` as the cost of reading the clock.
    pub probe_ticks: Ticks<f64>,
    pub entries: Entries,
    pub zones: Vec<ZoneCost>,
    /// The entry point comes first, and each region after its parent. The list is empty unless regions were asked for.
    pub regions: Vec<RegionCost>,
    pub blocks: Vec<BlockCost>,
    /// If counters and timers took turns, the commands that each ran in. Times are then scaled to the counted ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Turns>,
    /// The timed commands entered some timer far more or less often, for each subgroup, than the counted ones did.
    #[serde(default)]
    pub calls_differ: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turns {
    pub counted_calls: u64,
    pub timed_calls: u64,
}

impl Turns {
    pub const PARTIAL_MAP: &str =
        "Some of its work was only counted, and is in no heatmap. Without --sample, all of it is mapped.";
}

/// How often some code was entered, counted by lanes and by subgroups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entries {
    pub lanes: u64,
    pub subgroups: u64,
}

/// The cost of a stretch of code that the shader's author marked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ZoneCost {
    pub name: String,
    pub parent: Option<usize>,
    /// The zone's time, or `None` if it could be neither measured nor estimated.
    pub ticks: Option<Ticks<f64>>,
    /// The zone's time without that of the zones inside it.
    pub own_ticks: Option<Ticks<f64>>,
    pub entries: Entries,
    /// The entries by subgroups that `ticks` is of, if they were timed in other commands than they were counted in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_entries: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegionKind {
    Function,
    Loop,
    Branch,
}

/// The cost of a function call, a loop or a branch, including the regions inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegionCost {
    pub kind: RegionKind,
    pub name: String,
    pub parent: Option<usize>,
    /// Where the region starts in the module's code, which orders it among its siblings.
    pub position: usize,
    /// The region's source file and line, if the module has them.
    pub source: Option<(String, u32)>,
    /// Whether the compiler made the region, so that the author would not recognise it.
    pub artificial: bool,
    pub ticks: Ticks<f64>,
    /// Whether the clock measured the region. If not, its ticks are a part of its parent's, by counts and weights.
    pub timed: bool,
    pub entries: Entries,
    /// For a loop, how often its body ran.
    pub iterations: Option<Entries>,
}

/// The cost of one block of code, summed over all the calls that reach it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockCost {
    /// The id of the block's `OpLabel`.
    pub label: u32,
    pub ticks: Ticks<f64>,
    pub entries: Entries,
    /// The innermost regions that the block ran in.
    pub regions: Vec<usize>,
    /// The block's ticks in each of `regions`. An older trace lacks them, so use [`Measurement::ticks_by_region`].
    #[serde(default)]
    pub region_ticks: Vec<Ticks<f64>>,
}

impl From<Count> for Entries {
    fn from(Count { lanes, subgroups }: Count) -> Self {
        Self { lanes, subgroups }
    }
}

impl std::ops::AddAssign for Entries {
    fn add_assign(&mut self, other: Self) {
        self.lanes = self.lanes.saturating_add(other.lanes);
        self.subgroups = self.subgroups.saturating_add(other.subgroups);
    }
}

impl Entries {
    /// The mean number of lanes that entered together.
    pub fn active_lanes(self) -> Option<f64> {
        (self.subgroups > 0).then(|| self.lanes as f64 / self.subgroups as f64)
    }
}

impl RegionCost {
    /// How often invocations ran a loop's body, or entered any other region.
    pub fn runs(&self) -> u64 {
        self.iterations.unwrap_or(self.entries).lanes
    }
}

impl Measurement {
    /// How often invocations ran each of the structure's block instances. A block with several is divided among them as
    /// the runs of their regions are.
    pub fn lanes_by_instance(&self, structure: &Structure) -> Vec<f64> {
        // A loop's test runs even if its body never does.
        let weight =
            |node: usize| self.regions.get(node).map_or(0.0, |region| region.runs().max(region.entries.lanes) as f64);
        let mut of_block = vec![0.0; self.blocks.len()];
        for instance in &structure.block_instances {
            of_block[instance.block] += weight(instance.node);
        }
        let lanes = |&BlockInstance { block, node, .. }| {
            self.blocks[block].entries.lanes as f64 * (weight(node) / f64::max(of_block[block], 1.0))
        };
        structure.block_instances.iter().map(lanes).collect()
    }

    /// Whether this was measured on a structure with the same blocks.
    pub fn is_of(&self, structure: &Structure) -> bool {
        structure.labels().eq(self.blocks.iter().map(|block| block.label))
    }

    /// For each block, its ticks in each region that it ran in.
    ///
    /// An older trace has only a block's total. That is divided as the regions' own time is, so that the parts still
    /// fit in their regions.
    pub fn ticks_by_region(&self) -> Vec<Vec<(usize, Ticks<f64>)>> {
        let mut own_ticks: Vec<f64> = self.regions.iter().map(|region| region.ticks.0).collect();
        for region in &self.regions {
            if let Some(outer) = region.parent.and_then(|parent| own_ticks.get_mut(parent)) {
                *outer -= region.ticks.0;
            }
        }
        let weight = |region: usize| own_ticks.get(region).map_or(0.0, |&ticks| ticks).max(f64::EPSILON);
        let parts = |block: &BlockCost| {
            let regions = block.regions.iter().copied();
            if block.region_ticks.len() == block.regions.len() {
                return regions.zip(block.region_ticks.iter().copied()).collect();
            }
            let all: f64 = regions.clone().map(weight).sum();
            regions.map(|region| (region, block.ticks * weight(region) / all)).collect()
        };
        self.blocks.iter().map(parts).collect()
    }

    /// Adds what the same shader measured elsewhere: in another process, or on another device.
    pub fn add(&mut self, other: &Self) {
        // Ticks cannot be added to weights, so of two samples only the one that was timed is kept.
        if self.turns.is_some() && self.clock.is_some() != other.clock.is_some() {
            return other.clock.map_or((), |_| self.clone_from(other));
        }
        if let Some((own, other)) = self.turns.as_mut().zip(other.turns) {
            own.counted_calls = own.counted_calls.saturating_add(other.counted_calls);
            own.timed_calls = own.timed_calls.saturating_add(other.timed_calls);
        }
        let sum = |own: Option<Ticks<f64>>, other: Option<Ticks<f64>>| Some(own? + other?);
        let parts = self.ticks_by_region().into_iter().zip(other.ticks_by_region());
        self.ticks += other.ticks;
        self.probe_ticks += other.probe_ticks;
        self.entries += other.entries;
        for (zone, other) in self.zones.iter_mut().zip(&other.zones) {
            (zone.ticks, zone.own_ticks) = (sum(zone.ticks, other.ticks), sum(zone.own_ticks, other.own_ticks));
            zone.entries += other.entries;
        }
        for (region, other) in self.regions.iter_mut().zip(&other.regions) {
            region.ticks += other.ticks;
            region.entries += other.entries;
            if let Some(iterations) = &mut region.iterations {
                *iterations += other.iterations.unwrap_or_default();
            }
        }
        for ((block, other), (own_parts, other_parts)) in self.blocks.iter_mut().zip(&other.blocks).zip(parts) {
            block.ticks += other.ticks;
            block.entries += other.entries;
            let mut by_region = BTreeMap::<usize, Ticks<f64>>::new();
            for (region, ticks) in own_parts.into_iter().chain(other_parts) {
                *by_region.entry(region).or_default() += ticks;
            }
            (block.regions, block.region_ticks) = by_region.into_iter().unzip();
        }
    }
}
