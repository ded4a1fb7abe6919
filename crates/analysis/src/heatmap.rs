//! Decides how a shader's heatmap is measured, both in a running program and in a replay.

use std::fmt;

use shaderprof_base::{Stage, Ticks};
use shaderprof_spirv::{ProbeClock, Probes};

use crate::{Abilities, ShaderClock};

const NARROW_CLOCK: &str = "The shader clock is narrow, so an invocation that outlasts it reads too low.";
const PRE_EMPTION: &str = "On a software driver, a cell whose thread was pre-empted shows as a bright speck.";

/// Why a shader of this stage can have no heatmap. It reads as a clause about the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoMap {
    NoCells(Stage),
    NoClock(Stage),
}

impl fmt::Display for NoMap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoCells(stage) => {
                write!(formatter, "it is a {stage} shader, and heatmaps are of compute, fragment and raygen shaders")
            }
            Self::NoClock(stage) => {
                let kind = if stage.is_ray_tracing() { "of device scope" } else { "(VK_KHR_shader_clock)" };
                write!(formatter, "a heatmap needs a shader clock {kind}, and the device has none that works")
            }
        }
    }
}

/// How the cells of a heatmap are timed. A cell is a workgroup, a pixel or a ray.
#[derive(Clone, Copy, Debug)]
pub struct MapPlan {
    pub clock: ShaderClock,
    reading: ProbeClock,
    /// Each lane is timed on its own, without subgroup operations.
    per_lane: bool,
    /// How many lanes add the same ticks to the map while they run together.
    sharing_lanes: u32,
    is_software: bool,
}

impl MapPlan {
    /// Checks that a stage's invocations lie on a grid, which needs no device.
    pub fn check_stage(stage: Stage) -> Result<(), NoMap> {
        let has_cells = matches!(stage, Stage::Compute | Stage::Fragment | Stage::RayGeneration);
        has_cells.then_some(()).ok_or(NoMap::NoCells(stage))
    }

    /// `clock` is from [`Abilities::choose_clock`]. `beside_sums` says that the shader also has timers or counters.
    pub fn new(
        abilities: &Abilities,
        stage: Stage,
        clock: Option<(ShaderClock, ProbeClock)>,
        beside_sums: bool,
    ) -> Result<Self, NoMap> {
        Self::check_stage(stage)?;
        let (clock, reading) = clock.ok_or(NoMap::NoClock(stage))?;
        // A pixel belongs to one lane, so a map of pixels is spared the subgroup operations unless others need them.
        let needs_subgroups = beside_sums || reading.read_in_loops || stage == Stage::Compute;
        let per_lane = !needs_subgroups || abilities.measures_lanes(stage);
        // A workgroup holds the ticks of its subgroups, and any other cell holds those of lanes.
        let sharing_lanes = if stage == Stage::Compute && !per_lane { 1 } else { abilities.subgroup_size.max(1) };
        Ok(Self { clock, reading, per_lane, sharing_lanes, is_software: abilities.driver.is_software })
    }

    /// Adds the way of timing to probes that say where the ticks go.
    pub fn apply_to(&self, probes: Probes) -> Probes {
        Probes { clock: Some(self.reading), per_lane: self.per_lane, ..probes }
    }

    /// What a map with this total costs, in a unit that can be compared between shaders and stages.
    pub fn cost(&self, total: Ticks<f64>) -> f64 {
        total.0 * self.clock.ns_per_tick.map_or(1.0, |period| period.0) / f64::from(self.sharing_lanes)
    }

    /// What to tell the reader of a map that sums all its executions. A replay keeps each cell's fastest instead.
    pub fn notes_on_sums(&self) -> impl Iterator<Item = &'static str> + use<> {
        let narrow = Self::note_on_clock(self.reading, self.per_lane);
        narrow.into_iter().chain(self.is_software.then_some(PRE_EMPTION))
    }

    /// A warning for any probes that read a narrow clock, since only subgroups can read it in their loops.
    pub fn note_on_clock(reading: ProbeClock, per_lane: bool) -> Option<&'static str> {
        (per_lane && reading.read_in_loops).then_some(NARROW_CLOCK)
    }
}

#[cfg(test)]
mod tests {
    use shaderprof_base::{Nanoseconds, TickPeriod};

    use super::*;
    use crate::Scope;

    fn plan(stage: Stage, scope: Scope, bits: u32, beside_sums: bool) -> Result<MapPlan, NoMap> {
        let subgroup_stages = vec![Stage::Compute, Stage::Fragment, Stage::RayGeneration];
        let abilities = Abilities { subgroup_size: 32, subgroup_stages, ..Abilities::default() };
        let ns_per_tick = Some(TickPeriod(2.0));
        let clock = ShaderClock { bits, wraps: true, ns_per_tick, ..ShaderClock::uncalibrated(scope) };
        let clock = abilities.choose_clock(&[clock], stage, Nanoseconds(1_000_000_000));
        MapPlan::new(&abilities, stage, clock, beside_sums)
    }

    #[test]
    fn subgroups_are_used_only_where_something_needs_them() {
        let per_lane = |stage, bits, sums| plan(stage, Scope::Device, bits, sums).unwrap().per_lane;
        assert!(!per_lane(Stage::Compute, 32, false));
        assert!(per_lane(Stage::Fragment, 32, false));
        assert!(!per_lane(Stage::Fragment, 32, true) && !per_lane(Stage::Fragment, 20, false));
        assert!(per_lane(Stage::RayGeneration, 20, true));
    }

    #[test]
    fn a_map_needs_cells_and_a_clock_that_suits_its_stage() {
        let refusal = |stage| plan(stage, Scope::Subgroup, 32, false).err();
        assert_eq!(refusal(Stage::Vertex), Some(NoMap::NoCells(Stage::Vertex)));
        assert_eq!(refusal(Stage::RayGeneration), Some(NoMap::NoClock(Stage::RayGeneration)));
        assert_eq!(refusal(Stage::Fragment), None);
    }

    #[test]
    fn a_subgroup_costs_the_same_in_a_map_of_workgroups_and_in_one_of_pixels() {
        let cost = |stage, ticks| plan(stage, Scope::Device, 32, false).unwrap().cost(Ticks(ticks));
        assert_eq!([cost(Stage::Compute, 100.0), cost(Stage::Fragment, 32.0 * 100.0)], [200.0; 2]);
    }
}
