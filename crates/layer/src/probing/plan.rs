//! Chooses a shader's probes, from what was asked and what its device and stage allow.

use std::sync::Arc;

use shaderprof_analysis::{MapPlan, ShaderClock, standing_probes};
use shaderprof_base::{Nanoseconds, Stage};
use shaderprof_launch as launch;
use shaderprof_spirv::{self as spirv, MapProbe, ProbeLayout, Probes, Structure};

use super::arena::ArenaRange;
use super::maps::Directory;
use super::resources::ProbeResources;
use crate::tracking::Module;

/// Nothing is known of a running program's shaders, so a subgroup is taken to last up to this long.
const LONGEST_SUBGROUP_NS: Nanoseconds = Nanoseconds(1_000_000_000);
/// Each shader has this many sets of sums, so that fewer atomics meet at one address.
const SLOTS: u32 = 16;

const NO_SPIRV: &str = "it was made from a driver's binary or an identifier, so there is no SPIR-V";

pub struct Plan {
    code: Arc<[u8]>,
    stage: Stage,
    entry_point: String,
    pub probes: Probes,
    pub clock: Option<ShaderClock>,
    pub layout: ProbeLayout,
    pub sums: ArenaRange,
    pub map: Option<(MapPlan, Directory)>,
    /// What the reader of the results should know.
    pub notes: Vec<&'static str>,
}

impl Plan {
    /// Returns `None` if there is nothing to measure in the shader. The error says why it cannot be probed at all, and
    /// `refuse` is told why it cannot have a map that was asked for.
    pub fn new(
        wanted: &launch::Probing,
        resources: Result<&ProbeResources, &str>,
        (module, stage, entry_point): (&Module, Stage, &str),
        refuse: impl Fn(&str),
    ) -> Result<Option<Self>, String> {
        let is_chosen = !wanted.selectors.is_empty();
        let wants_map = wanted.heatmap && MapPlan::check_stage(stage).is_ok();
        if let Err(reason) = MapPlan::check_stage(stage)
            && wanted.heatmap
            && is_chosen
        {
            refuse(&reason.to_string());
        }
        // Every shader of a ray-tracing pipeline gets its own time and count.
        let always_sums = wanted.zones && (is_chosen || stage.is_ray_tracing());
        if !module.is_spirv {
            return if wants_map || always_sums { Err(NO_SPIRV.into()) } else { Ok(None) };
        }
        if !wants_map && !wanted.zones {
            return Ok(None);
        }
        let mut parsed = spirv::Module::parse(&module.bytes).map_err(|error| error.to_string())?;
        if !wanted.zones {
            parsed.strip_markers();
        } else if !wants_map && !always_sums && !parsed.has_markers() {
            return Ok(None);
        }
        let code = if wanted.zones { module.bytes.clone() } else { parsed.to_bytes().into() };
        let structure = Structure::new(parsed, stage, entry_point).map_err(|error| error.to_string())?;
        let has_sums = always_sums || !structure.zones.is_empty();
        if !wants_map && !has_sums {
            return Ok(None);
        }

        let resources = resources?;
        let abilities = &resources.abilities;
        if let Some(feature) = abilities.missing_for(stage) {
            return Err(format!("the device lacks {feature}"));
        }
        let clock = abilities.choose_clock(resources.clocks(), stage, LONGEST_SUBGROUP_NS);
        let map_plan = wants_map.then(|| MapPlan::new(abilities, stage, clock, has_sums));
        let map_plan = map_plan.and_then(|planned| planned.map_err(|reason| refuse(&reason.to_string())).ok());
        if map_plan.is_none() && !has_sums {
            return Ok(None);
        }

        let (clock, reading) = clock.unzip();
        let mut probes = Probes::default();
        if has_sums {
            probes = Probes { slots: SLOTS, ..standing_probes(&structure, is_chosen && structure.zones.is_empty()) };
        }
        probes.clock = reading;
        probes.per_lane = abilities.measures_lanes(stage);
        probes.gate = resources.gate.map(|gate| gate.address);
        let mut notes = Vec::from_iter(reading.and_then(|reading| MapPlan::note_on_clock(reading, probes.per_lane)));
        let mut map = None;
        if let Some(map_plan) = map_plan {
            let directory = Directory::new(&resources.arena, stage)?;
            probes = map_plan.apply_to(probes);
            probes.map = Some(MapProbe { directory: directory.address(), pass_extent: resources.pass_extent.address });
            notes = map_plan.notes_on_sums().collect();
            map = Some((map_plan, directory));
        }
        let layout = structure.probe_layout(&probes);
        let sums = resources.arena.allocate(layout.bytes())?;
        Ok(Some(Self { code, stage, entry_point: entry_point.to_owned(), probes, clock, layout, sums, map, notes }))
    }

    /// A structure is many times the size of its module, so it is worked out anew each time.
    pub fn structure(&self) -> Result<Structure, spirv::Error> {
        Structure::new(spirv::Module::parse(&self.code)?, self.stage, &self.entry_point)
    }
}
