//! What was measured inside one shader. Traces hold this as JSON: add fields, and change none.
//!
//! Costs are in ticks, counted once for each subgroup, with the probes' own cost taken out. Without a clock they are in
//! instruction weights, and only their ratios mean anything.

use serde::{Deserialize, Serialize};
use shaderprof_base::Ticks;
use shaderprof_spirv::{Count, Structure};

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

impl Measurement {
    /// Whether this was measured on a structure with the same blocks.
    pub fn is_of(&self, structure: &Structure) -> bool {
        structure.labels().eq(self.blocks.iter().map(|block| block.label))
    }

    /// Adds what the same shader measured elsewhere: in another process, or on another device.
    pub fn add(&mut self, other: &Self) {
        let sum = |own: Option<Ticks<f64>>, other: Option<Ticks<f64>>| Some(own? + other?);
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
        for (block, other) in self.blocks.iter_mut().zip(&other.blocks) {
            block.ticks += other.ticks;
            block.entries += other.entries;
            block.regions.extend(&other.regions);
            block.regions.sort_unstable();
            block.regions.dedup();
        }
    }
}
