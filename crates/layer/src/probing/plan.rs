//! Chooses a shader's probes, from what was asked and what its device and stage allow.

use std::sync::Arc;

use shaderprof_analysis::{Compiled, MapPlan, ShaderClock, fit_timer_sets, sampled_probes, standing_probes};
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

/// Sets of timers are split to keep the shader's occupancy until there are this many. Each costs a twin.
const MAX_TIMED_TURNS: usize = 6;
/// Where the probes of a shader that is only compiled, and never run, would write.
const TRIAL_ADDRESS: u64 = 1 << 40;

const NO_SPIRV: &str = "it was made from a driver's binary or an identifier, so there is no SPIR-V";
/// With more counters than this, a GPU is likely to run fewer subgroups of the shader at once.
const MANY_COUNTERS: usize = 8;
const TRY_SAMPLING: &str = "Its many counters take registers, which on a GPU can change the shares. With --sample they run \
                            apart from the timers.";
const ONE_RAY_TWIN: &str = "A ray-tracing pipeline cannot take turns with another, so its counters ran beside its timers. On \
                            a GPU their registers can change the shares.";

/// Gives the driver's figures for the shader with other code, or with its own, if the driver has any.
pub type Trial<'a> = &'a dyn Fn(Option<Vec<u32>>) -> Option<Compiled>;

pub struct Plan {
    code: Arc<[u8]>,
    stage: Stage,
    entry_point: String,
    /// The sets of probes. If there are several, they take turns, and the first has the counters.
    pub turns: Vec<Turn>,
    pub clock: Option<ShaderClock>,
    pub map: Option<(MapPlan, Directory)>,
    /// What the reader of the results should know.
    pub notes: Vec<String>,
}

/// One set of probes, with the memory for its sums.
pub struct Turn {
    pub probes: Probes,
    pub layout: ProbeLayout,
    pub sums: ArenaRange,
}

impl Plan {
    /// Returns `None` if there is nothing to measure in the shader. The error says why it cannot be probed at all, and
    /// `refuse` is told why it cannot have a map that was asked for. `is_chosen` says that a selector names the shader.
    pub fn new(
        (wanted, is_chosen): (&launch::Probing, bool),
        resources: Result<&ProbeResources, &str>,
        (module, stage, entry_point): (&Module, Stage, &str),
        trial: Trial,
        refuse: impl Fn(&str),
    ) -> Result<Option<Self>, String> {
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
        let clock = abilities.choose_clock(resources.calibration.clocks(), stage, LONGEST_SUBGROUP_NS);
        let map_plan = wants_map.then(|| MapPlan::new(abilities, stage, clock, has_sums));
        let map_plan = map_plan.and_then(|planned| planned.map_err(|reason| refuse(&reason.to_string())).ok());
        if map_plan.is_none() && !has_sums {
            return Ok(None);
        }

        let (clock, reading) = clock.unzip();
        let (regions, per_lane) = (is_chosen && structure.zones.is_empty(), abilities.measures_lanes(stage));
        let takes_turns = has_sums && wanted.sample && clock.is_some() && !stage.is_ray_tracing();
        let map = map_plan
            .map(|plan| Directory::new(&resources.arena, stage).map(|directory| (plan, directory)))
            .transpose()?;
        let mut notes: Vec<String> = match &map {
            Some((plan, _)) => plan.notes_on_sums().map(String::from).collect(),
            None => {
                Vec::from_iter(reading.and_then(|reading| MapPlan::note_on_clock(reading, per_lane)).map(String::from))
            }
        };
        let complete = |probes: Probes, clock: Option<_>| {
            let (slots, gate) = (if has_sums { SLOTS } else { 0 }, resources.gate.map(|gate| gate.address));
            let probes = Probes { slots, clock, per_lane, gate, ..probes };
            let Some((plan, directory)) = map.as_ref().filter(|_| clock.is_some()) else { return probes };
            let map = MapProbe { directory: directory.address(), pass_extent: resources.pass_extent.address };
            Probes { map: Some(map), ..plan.apply_to(probes) }
        };
        let sets = if takes_turns {
            let (counting, timed) = sampled_probes(&structure, regions);
            let plain = trial(None);
            let build = |timed: &[usize]| {
                let probes =
                    complete(Probes { regions: timed.to_vec(), zones: !regions, ..Probes::default() }, reading);
                let module = plain.as_ref().and_then(|_| structure.with_probes(&probes, TRIAL_ADDRESS).ok());
                Ok::<_, String>((probes, module.and_then(|module| trial(Some(module.to_words())))))
            };
            let fitted = fit_timer_sets(timed, MAX_TIMED_TURNS, plain.as_ref(), build)?;
            notes.extend(fitted.warning);
            [vec![complete(counting, None)], fitted.sets].concat()
        } else {
            let probes = if has_sums { standing_probes(&structure, regions) } else { Probes::default() };
            if clock.is_some() && probes.counters.len() > MANY_COUNTERS {
                notes.push(if stage.is_ray_tracing() { ONE_RAY_TWIN } else { TRY_SAMPLING }.into());
            }
            vec![complete(probes, reading)]
        };
        let turn = |probes: Probes| {
            let layout = structure.probe_layout(&probes);
            Ok(Turn { sums: resources.arena.allocate(layout.bytes())?, probes, layout })
        };
        let turns = sets.into_iter().map(turn).collect::<Result<_, String>>()?;
        Ok(Some(Self { code, stage, entry_point: entry_point.to_owned(), turns, clock, map, notes }))
    }

    /// A structure is many times the size of its module, so it is worked out anew each time.
    pub fn structure(&self) -> Result<Structure, spirv::Error> {
        Structure::new(spirv::Module::parse(&self.code)?, self.stage, &self.entry_point)
    }
}
