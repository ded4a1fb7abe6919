//! Decides whether some draws' time is due to their geometry or to their fragments.
//!
//! The device counts each side's invocations, and a shader's instructions give a rough cost for one of them. That is a
//! model, so a side is blamed only if the other cannot have taken the time, or if it is far ahead.

use std::path::Path;

use rustc_hash::FxHashMap;
use shaderprof_base::{Nanoseconds, ShaderHash, Stage};
use shaderprof_spirv::{Module, NodeKind, Structure};
use shaderprof_trace::{self as trace, ShaderInfo, StageRecord};

use super::counts::Counts;

/// The costs are in the units of the instruction weights, in which adding two numbers costs 1. These are for the work
/// outside the shaders: setting up a primitive, and testing and blending a fragment.
const PRIMITIVE_COST: f64 = 200.0;
const FRAGMENT_COST: f64 = 20.0;
/// The cost of a shader whose module was not read.
const UNKNOWN_SHADER: ShaderCost = ShaderCost { units: 200.0, most_units: f64::INFINITY };
/// Code in a loop is taken to run `LOOP_RUNS` times, and never more than `MOST_LOOP_RUNS` times.
const LOOP_RUNS: f64 = 16.0;
const MOST_LOOP_RUNS: f64 = 65_536.0;
/// No device takes longer than this for a unit, not even a software driver on a busy machine.
const SLOWEST_UNIT_NS: f64 = 10.0;
/// A draw that does next to nothing can take this long.
const LONGEST_EMPTY_DRAW: Nanoseconds = Nanoseconds(1_000_000);
/// If both sides can have taken the time, one is blamed once it has this share of the modelled cost.
const CLEAR_SHARE: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Geometry,
    Fragments,
}

impl Side {
    pub fn of(stage: Stage) -> Self {
        if stage == Stage::Fragment { Self::Fragments } else { Self::Geometry }
    }
}

/// The modelled cost of one invocation of a shader, or of one side of some draws.
#[derive(Clone, Copy)]
struct ShaderCost {
    units: f64,
    /// The most that the true cost can be, which for a shader with a loop is far more.
    most_units: f64,
}

impl ShaderCost {
    fn of(module: &[u8], record: &StageRecord) -> Option<Self> {
        let structure = Structure::new(Module::parse(module).ok()?, record.stage(), &record.entry_point).ok()?;
        let mut is_in_loop = Vec::<bool>::new();
        for node in &structure.nodes {
            // Compilers wrap code in loops that run once, so that it can be left early.
            let is_loop = node.kind == NodeKind::Loop && !node.artificial;
            is_in_loop.push(is_loop || node.parent.is_some_and(|parent| is_in_loop.get(parent) == Some(&true)));
        }
        let units = |loop_runs: f64| {
            let runs = |node: usize| if is_in_loop.get(node) == Some(&true) { loop_runs } else { 1.0 };
            structure.block_instances.iter().map(|block| f64::from(block.weight) * runs(block.node)).sum()
        };
        Some(Self { units: units(LOOP_RUNS), most_units: units(MOST_LOOP_RUNS) })
    }
}

/// The modelled costs of some shaders.
#[derive(Default)]
pub(super) struct StageModel {
    costs: FxHashMap<(ShaderHash, Stage), ShaderCost>,
}

impl StageModel {
    pub fn read(trace: &Path, records: &[&StageRecord]) -> Result<Self, trace::Error> {
        let hashes: Vec<&[u8]> = records.iter().map(|record| &record.module_hash[..]).collect();
        let modules = if hashes.is_empty() { Default::default() } else { trace::read_modules(trace, &hashes)? };
        let cost = |record: &&StageRecord| {
            let cost = ShaderCost::of(modules.get(&record.module_hash)?, record)?;
            Some(((record.shader_hash(), record.stage()), cost))
        };
        Ok(Self { costs: records.iter().filter_map(cost).collect() })
    }

    fn cost(&self, shader: &ShaderInfo) -> ShaderCost {
        self.costs.get(&(shader.hash, shader.stage)).copied().unwrap_or(UNKNOWN_SHADER)
    }

    /// The shader that stands for one side of a pipeline, which is the costliest of its stages.
    pub fn shader_of<'a>(&self, shaders: &'a [ShaderInfo], side: Side) -> Option<&'a ShaderInfo> {
        let of_side = shaders.iter().filter(|shader| Side::of(shader.stage) == side);
        of_side.max_by(|left, right| self.cost(left).units.total_cmp(&self.cost(right).units))
    }

    /// The modelled cost of one side of some draws, or `None` if the counts do not give it.
    fn side_cost(&self, shaders: &[ShaderInfo], counts: Counts, side: Side) -> Option<ShaderCost> {
        let (invocations, fixed_units) = match side {
            Side::Fragments => (counts.fragments?, counts.fragments? as f64 * FRAGMENT_COST),
            Side::Geometry => (counts.vertices?, counts.primitives? as f64 * PRIMITIVE_COST),
        };
        let mut of_side = shaders.iter().filter(|shader| Side::of(shader.stage) == side);
        let cost = of_side.next().filter(|_| invocations > 0).map(|shader| self.cost(shader));
        let in_all = |units: Option<f64>| invocations as f64 * units.unwrap_or(0.0) + fixed_units;
        let [units, most_units] = [cost.map(|cost| cost.units), cost.map(|cost| cost.most_units)].map(in_all);
        // Tessellation and geometry shaders make primitives that were not counted.
        of_side.next().is_none().then_some(ShaderCost { units, most_units })
    }

    /// The side that is to blame for draws that took `steady_ns`, if either is, with its share of the modelled cost.
    pub fn blame(&self, shaders: &[ShaderInfo], counts: Counts, steady_ns: Nanoseconds) -> Option<(Side, f64)> {
        let [geometry, fragments] = [Side::Geometry, Side::Fragments].map(|side| self.side_cost(shaders, counts, side));
        let can_explain =
            |cost: Option<ShaderCost>| cost.is_none_or(|cost| cost.most_units * SLOWEST_UNIT_NS >= steady_ns.0 as f64);
        match (can_explain(geometry), can_explain(fragments)) {
            (true, false) => Some((Side::Geometry, 1.0)),
            (false, true) => Some((Side::Fragments, 1.0)),
            // The time is then the fixed cost of each draw.
            (false, false) if steady_ns < LONGEST_EMPTY_DRAW * counts.draws => None,
            _ => {
                let of_geometry = geometry?.units / (geometry?.units + fragments?.units);
                let sides = [(Side::Geometry, of_geometry), (Side::Fragments, 1.0 - of_geometry)];
                sides.into_iter().find(|&(_, share)| share >= CLEAR_SHARE)
            }
        }
    }
}
