//! What a device lets probes do.

use shaderprof_base::{DriverTraits, Nanoseconds, Stage};
use shaderprof_spirv::ProbeClock;

use crate::{Scope, ShaderClock};

/// The features and properties of a device that decide which probes it can run.
#[derive(Clone, Debug, Default)]
pub struct Abilities {
    /// It has `bufferDeviceAddress`, through which all probes write.
    pub has_addresses: bool,
    /// Fragment shaders may write to memory.
    pub has_fragment_stores: bool,
    /// Vertex, tessellation and geometry shaders may write to memory.
    pub has_vertex_stores: bool,
    /// The shader clocks that it offers. Calibration may yet show that one stands still.
    pub clocks: Vec<Scope>,
    pub subgroup_size: u32,
    /// The stages that have the basic and ballot subgroup operations.
    pub subgroup_stages: Vec<Stage>,
    /// It says how much of each heap is left, through `VK_EXT_memory_budget`.
    pub reports_budget: bool,
    /// Whether it says what its compiler made of a pipeline.
    pub reports_statistics: bool,
    pub driver: DriverTraits,
}

impl Abilities {
    /// The feature without which a stage cannot write results, if the device lacks it.
    pub fn missing_for(&self, stage: Stage) -> Option<&'static str> {
        use Stage::*;
        match stage {
            _ if !self.has_addresses => Some("bufferDeviceAddress"),
            Fragment if !self.has_fragment_stores => Some("fragmentStoresAndAtomics"),
            Vertex | TessellationControl | TessellationEvaluation | Geometry if !self.has_vertex_stores => {
                Some("vertexPipelineStoresAndAtomics")
            }
            _ => None,
        }
    }

    /// Whether each lane of a stage must be measured on its own, because probes cannot rely on its subgroups.
    pub fn measures_lanes(&self, stage: Stage) -> bool {
        stage.is_ray_tracing() || !self.subgroup_stages.contains(&stage)
    }

    /// The best of the device's `calibrated` clocks for a stage whose subgroups take at most `longest_ns`, and how
    /// probes are to read it.
    pub fn choose_clock(
        &self,
        calibrated: &[ShaderClock],
        stage: Stage,
        longest_ns: Nanoseconds,
    ) -> Option<(ShaderClock, ProbeClock)> {
        // A ray's invocation can move to another subgroup, which has a clock of its own.
        let suits = |clock: &ShaderClock| clock.scope == Scope::Device || !stage.is_ray_tracing();
        ShaderClock::choose(&calibrated.iter().copied().filter(suits).collect::<Vec<_>>(), longest_ns, self.driver)
    }
}
