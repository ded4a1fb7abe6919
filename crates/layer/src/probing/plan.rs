//! Chooses a shader's probes, from what was asked and what its device and stage allow.

use std::sync::Arc;

use shaderprof_analysis::{Scope, ShaderClock, standing_probes};
use shaderprof_base::{Nanoseconds, Stage};
use shaderprof_spirv::{self as spirv, MapProbe, ProbeLayout, Probes, Structure};

use super::arena::Piece;
use super::maps::Directory;
use super::{Equipment, Prober, Subject};
use crate::tracking::Module;

/// Nothing is known of a running program's shaders, so a subgroup is taken to last up to this long.
const LONGEST_SUBGROUP_NS: Nanoseconds = Nanoseconds(1_000_000_000);
/// Sets of sums, which spread the atomics.
const SLOTS: u32 = 16;

const NO_SPIRV: &str = "it was made from a driver's binary or an identifier, so there is no SPIR-V";
const HIDDEN_FRAGMENTS: &str = "Fragments that the depth or stencil test hides may count, because those tests \
                                cannot safely be put before this shader.";
const NARROW_CLOCK: &str = "The shader clock is narrow, so an invocation that outlasts it reads too low.";
const PRE_EMPTION: &str = "On a software driver, a cell whose thread was pre-empted shows as a bright speck.";

pub(super) struct Plan {
    code: Arc<[u8]>,
    pub probes: Probes,
    pub clock: Option<ShaderClock>,
    pub layout: ProbeLayout,
    pub sums: Piece,
    pub directory: Option<Directory>,
}

impl Plan {
    /// A structure is many times the size of its module, so none is kept.
    pub fn structure(&self, subject: &Subject) -> Result<Structure, spirv::Error> {
        Structure::new(spirv::Module::parse(&self.code)?, subject.stage, &subject.record.entry_point)
    }
}

impl Prober {
    pub(super) fn plan(&self, subject: &Subject, module: &Module) -> Option<Plan> {
        self.try_plan(subject, module).unwrap_or_else(|reason| {
            self.refuse(subject, &reason);
            None
        })
    }

    fn try_plan(&self, subject: &Subject, module: &Module) -> Result<Option<Plan>, String> {
        let (stage, is_chosen) = (subject.stage, !self.wanted.selectors.is_empty());
        let has_cells = matches!(stage, Stage::Compute | Stage::Fragment | Stage::RayGeneration);
        let mut maps = self.wanted.heatmap && has_cells;
        if self.wanted.heatmap && !has_cells && is_chosen {
            self.refuse(
                subject,
                &format!("it is a {stage} shader, and heatmaps are of compute, fragment and raygen shaders"),
            );
        }
        // Every shader of a ray-tracing pipeline gets its own time and count.
        let always_sums = self.wanted.zones && (is_chosen || stage.is_ray_tracing());
        if !module.is_spirv {
            return if maps || always_sums { Err(NO_SPIRV.into()) } else { Ok(None) };
        }
        if !maps && !self.wanted.zones {
            return Ok(None);
        }
        let mut parsed = spirv::Module::parse(&module.bytes).map_err(|error| error.to_string())?;
        if !self.wanted.zones {
            parsed.strip_markers();
        } else if !maps && !always_sums && !parsed.has_markers() {
            return Ok(None);
        }
        let code = if self.wanted.zones { module.bytes.clone() } else { parsed.to_bytes().into() };
        let structure =
            Structure::new(parsed, stage, &subject.record.entry_point).map_err(|error| error.to_string())?;
        let sums = always_sums || !structure.zones.is_empty();
        if !maps && !sums {
            return Ok(None);
        }

        let equipment = self.equipment.as_ref().map_err(String::clone)?;
        if let Some(feature) = equipment.abilities.missing_for(stage) {
            return Err(format!("the device lacks {feature}"));
        }
        let (clock, reading) = equipment.clock_for(stage).unzip();
        if maps && clock.is_none() {
            let kind = if stage.is_ray_tracing() { "of device scope" } else { "(VK_KHR_shader_clock)" };
            self.refuse(subject, &format!("a heatmap needs a shader clock {kind}, and the device has none that works"));
            maps = false;
        }
        if !maps && !sums {
            return Ok(None);
        }
        let is_narrow = reading.is_some_and(|reading| reading.read_in_loops);
        let needs_subgroups = sums || is_narrow || stage == Stage::Compute;
        let per_lane = stage.is_ray_tracing() || !needs_subgroups || !equipment.abilities.has_subgroups(stage);
        if per_lane && is_narrow {
            subject.note(NARROW_CLOCK);
        }
        if maps && equipment.abilities.driver.is_software {
            subject.note(PRE_EMPTION);
        }
        let directory = maps.then(|| Directory::new(&equipment.arena, stage)).transpose()?;
        let pass_extent = equipment.pass_extent.address;
        let standing =
            || Probes { slots: SLOTS, ..standing_probes(&structure, is_chosen && structure.zones.is_empty()) };
        let probes = Probes {
            map: directory.as_ref().map(|directory| MapProbe { directory: directory.address(), pass_extent }),
            clock: reading,
            per_lane,
            gate: equipment.gate.map(|gate| gate.address),
            ..if sums { standing() } else { Probes::default() }
        };
        let layout = structure.probe_layout(&probes);
        Ok(Some(Plan { code, sums: equipment.arena.allocate(layout.bytes())?, probes, clock, layout, directory }))
    }

    /// The shader with its probes. With `early_tests`, its pipeline allows those to be forced.
    pub fn probed_code(&self, subject: &Subject, early_tests: bool) -> Option<Vec<u32>> {
        let plan = subject.planned()?;
        let rewritten = plan.structure(subject).and_then(|structure| {
            let tests_first = || structure.declares_early_tests() || (early_tests && structure.allows_early_tests());
            if subject.stage == Stage::Fragment && !tests_first() {
                subject.note(HIDDEN_FRAGMENTS);
            }
            structure.with_probes(&Probes { early_tests, ..plan.probes.clone() }, plan.sums.address)
        });
        rewritten.map(|module| module.to_words()).map_err(|error| self.refuse(subject, &error.to_string())).ok()
    }
}

impl Equipment {
    fn clock_for(&self, stage: Stage) -> Option<(ShaderClock, spirv::ProbeClock)> {
        // A ray's invocation can move to another subgroup, whose clock is another.
        let suits = |clock: &ShaderClock| clock.scope == Scope::Device || !stage.is_ray_tracing();
        let clocks: Vec<ShaderClock> = self.clocks.iter().copied().filter(suits).collect();
        ShaderClock::choose(&clocks, LONGEST_SUBGROUP_NS, self.abilities.driver)
    }
}
