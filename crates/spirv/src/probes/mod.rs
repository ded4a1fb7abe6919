//! Rewrites a shader so that it times and counts parts of itself.
//!
//! Each lane keeps private sums. A wrapper around the entry point times the whole shader and adds
//! the sums to a buffer, which it reaches through a device address so that no descriptor or layout
//! changes. Probes need neither 64-bit integers nor 64-bit atomics.

mod accesses;
mod builder;
mod calibration;
mod clock;
mod counters;
mod fragment;
mod fragment_log;
mod grid;
mod lanes;
mod layout;
mod map;
mod pauses;
mod rewrite;
mod sites;
mod slots;
mod timers;

use spirv::Capability;

pub use accesses::{AccessProbes, Extent, FootprintProbe, LogSite, MAX_LANES, MAX_LOG_SITES, Record, Watched};
pub use calibration::ClockSample;
pub use clock::{ClockScope, ProbeClock};
pub use fragment_log::{Channel, FragmentLog, Number};
pub use layout::{Count, ProbeLayout, ProbeSums, TimerSums};
pub use map::{MapEntry, MapProbe};

use crate::{Error, Module, NodeKind, Stage, Structure, Version};
use layout::{MAX_SCRATCH_WORDS, MIN_SCRATCH_AREAS};
use rewrite::Rewriter;
use sites::TimedSpan;
use timers::TIMER_SCRATCH_WORDS;

/// The most counters in one rewritten shader. More would take a driver minutes to compile.
pub const MAX_COUNTERS: usize = 8192;

/// What to measure, and with what.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    /// The nodes to time, other than the first: the whole shader is always timed.
    pub regions: Vec<usize>,
    /// Whether to time the zones that the author marked.
    pub zones: bool,
    /// The counters to keep, as the shader's [`Structure`] numbers them.
    pub counters: Vec<usize>,
    /// A heatmap to fill. Only compute, fragment and ray generation shaders can have one.
    pub map: Option<MapProbe>,
    /// How many sets of sums to keep apart. With none, only the map is written.
    pub slots: u32,
    /// How many subgroups will run, or 0 if that is not known. If it is, each gets a scratch area to itself.
    pub subgroups: u64,
    /// The clock to read. Without one, only counters work.
    pub clock: Option<ProbeClock>,
    /// Whether each lane is timed as if it were a subgroup. Otherwise the stage needs SPIR-V 1.3, and basic and ballot
    /// subgroup operations.
    pub per_lane: bool,
    /// Whether to force early depth tests where the shader allows them. The pipeline must not have alpha to coverage.
    pub early_tests: bool,
    /// The address of two words that switch the probes on and off. Results are kept only while the first is the
    /// greater.
    pub gate: Option<u64>,
    /// The number of workgroups that a compute shader is to see, if it will be dispatched in smaller parts.
    pub whole_grid: Option<[u32; 3]>,
    /// A log of a compute shader's addresses. It takes the whole buffer, so there must be no slots and no clock.
    pub accesses: Option<AccessProbes>,
}

impl Probes {
    fn reads_in_loops(&self) -> bool {
        !self.per_lane && self.clock.is_some_and(|clock| clock.read_in_loops)
    }
}

impl Structure {
    fn lanes_end_early(&self) -> bool {
        self.ends_lanes.contains(&true)
    }

    /// Every probe that the shader can take, all at once. No measurement wants that, but checks of the rewriting do.
    pub fn full_depth(&self) -> Probes {
        let has_map = matches!(self.stage, Stage::Compute | Stage::Fragment | Stage::RayGeneration);
        let scope = if self.stage.is_ray_tracing() { ClockScope::Device } else { ClockScope::Subgroup };
        Probes {
            regions: (1..self.nodes.len()).collect(),
            zones: true,
            counters: (0..self.counters()).collect(),
            map: has_map.then_some(MapProbe { directory: 1 << 40, pass_extent: 1 << 41 }),
            slots: 1,
            clock: Some(ProbeClock { scope, mask: None, read_ticks: 1, read_in_loops: true, stops_at_barriers: true }),
            per_lane: self.stage.is_ray_tracing(),
            early_tests: true,
            ..Probes::default()
        }
    }

    /// A log of every access of a compute shader, as far as the limit allows. It too is for checks of the rewriting.
    pub fn full_log(&self) -> Probes {
        let work = self.work();
        let accesses: Vec<usize> =
            (0..work.accesses.len()).filter(|&index| work.accesses[index].pieces.is_ok()).collect();
        let blocks = self.nodes.iter().map(|node| Watched::Block(node.main_block));
        let watched = accesses.iter().copied().map(Watched::Access).chain(blocks).take(MAX_LOG_SITES);
        let sites = watched.map(|watched| LogSite { watched, rate: 0.5 }).collect();
        let extent = Extent { first_bit: 0, bytes: 64 };
        let (descriptors, addressed) = (vec![vec![extent; 2]; work.memories.len()], vec![(1 << 40, extent)]);
        let footprint = FootprintProbe { accesses, descriptors, addressed, ..FootprintProbe::default() };
        Probes {
            accesses: Some(AccessProbes { lanes: 32, sites, capacity: 64, footprint }),
            per_lane: true,
            ..Probes::default()
        }
    }

    /// Whether one invocation can enter the node more than once.
    pub fn repeats(&self, node: usize) -> bool {
        let mut around = std::iter::successors(self.nodes[node].parent, |&node| self.nodes[node].parent);
        around.any(|outer| self.nodes[outer].kind == NodeKind::Loop)
    }

    /// About how many vector registers a timer of each of these nodes keeps from the shader.
    pub fn timer_registers(&self, nodes: &[usize]) -> Vec<u32> {
        let mut registers = vec![0; nodes.len()];
        for timed in self.timed_regions(nodes) {
            registers[timed.result] = 1 + u32::from(timed.repeats) + 2 * u32::from(timed.span.ends_apart);
        }
        registers
    }

    /// For each timed region and then each zone, whether its probes go through a scratch area in memory.
    pub fn timers_use_memory(&self, probes: &Probes) -> Vec<bool> {
        let mut timed = self.timed(probes);
        timed.sort_by_key(|timed| timed.result);
        timed.iter().map(|timed| timed.span.ends_apart && !probes.per_lane).collect()
    }

    pub fn probe_layout(&self, probes: &Probes) -> ProbeLayout {
        self.layout_for(probes, &self.timed(probes))
    }

    fn layout_for(&self, probes: &Probes, timed: &[TimedSpan]) -> ProbeLayout {
        let whole_ends_apart = probes.clock.is_some() && self.lanes_end_early();
        let ending_apart =
            timed.iter().filter(|timed| timed.span.ends_apart).count() as u32 + u32::from(whole_ends_apart);
        let has_scratch = (ending_apart > 0 && !probes.per_lane) || probes.reads_in_loops();
        let scratch_words = if has_scratch { 1 + TIMER_SCRATCH_WORDS * ending_apart } else { 0 };
        let zones = self.zones.iter().filter(|_| probes.zones && probes.clock.is_some());
        ProbeLayout {
            slots: probes.slots,
            regions: timed.iter().filter(|timed| !timed.is_zone).count(),
            zones: zones.map(|zone| zone.has_children).collect(),
            counters: probes.counters.len(),
            has_pauses: self.stage.has_workgroups() && probes.clock.is_some_and(|clock| clock.stops_at_barriers),
            scratch_words,
            scratch_areas: probes
                .subgroups
                .min(MAX_SCRATCH_WORDS / 2 / u64::from(scratch_words.max(1)))
                .max(MIN_SCRATCH_AREAS)
                .next_power_of_two() as u32,
        }
    }

    /// Returns the shader with probes, and without markers or debug information. `address` is the device address of
    /// [`ProbeLayout::bytes`] zeroed bytes.
    pub fn with_probes(&self, probes: &Probes, address: u64) -> Result<Module, Error> {
        if probes.counters.len() > MAX_COUNTERS {
            return Err(Error::Limit { what: "blocks to count at once", limit: MAX_COUNTERS });
        }
        let timed = self.timed(probes);
        let layout = self.layout_for(probes, &timed);
        let mut module = self.module.declarations();
        if !probes.per_lane {
            module.version = module.version.max(Version(1, 3));
            module.require_capability(Capability::GroupNonUniform);
        }
        if probes.early_tests {
            self.force_early_tests(&mut module);
        }
        let mut module = Rewriter::run(self, probes, &layout, &timed, module, address)?;
        module.strip_sets(|name| name != "NonSemantic.DebugPrintf");
        Ok(module)
    }
}
