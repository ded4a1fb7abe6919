//! Copies what probes have summed to the trace, without a call to Vulkan.
//!
//! A killed program must leave results, and a long run must not fill the trace with them, so the
//! time between two copies doubles. Readers take the last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shaderprof_analysis::Evidence;
use shaderprof_base::{Stage, Ticks};
use shaderprof_trace::{Map, Probed, Writer};

use super::arena::Arena;
use super::maps::FilledMap;
use super::plan::Plan;
use super::resources::ProbeResources;
use super::selection::Selection;
use super::shader::ProbedShader;
use super::uses::SubmittedRuns;

const FIRST_INTERVAL: Duration = Duration::from_millis(200);
/// The trace gets the maps of only the costliest shaders: this many if the user has named none, and more otherwise.
const FEW_MAPS: usize = 3;
const NAMED_MAPS: usize = 16;

const IN_HOST_MEMORY: &str = "Its probes wrote to the host's memory, for want of mappable memory on the device. That \
                              slows the shader more than usual.";

pub struct Results {
    kept_maps: usize,
    /// Only the collector takes this lock.
    schedule: Mutex<Schedule>,
}

#[derive(Default)]
struct Schedule {
    /// When the first probes finished, and when the next copy is due.
    times: Option<(Instant, Instant)>,
    has_news: bool,
}

impl Results {
    pub fn new(selectors: &[String]) -> Self {
        let names_shaders = selectors.iter().any(|selector| Stage::named(selector).is_none());
        let kept_maps = if names_shaders { NAMED_MAPS.max(selectors.len()) } else { FEW_MAPS };
        Self { kept_maps, schedule: Mutex::default() }
    }

    /// Counts the runs of a submission that has finished.
    pub fn count(&self, runs: &SubmittedRuns) {
        for (&(_, extent), run) in runs {
            if let Some((directory, extent)) = run.shader.directory().zip(extent) {
                directory.count_passes(extent, run.passes);
            }
            let mut state = run.shader.state.lock();
            (state.executions, state.has_news) = (state.executions + run.commands, true);
        }
        if !runs.is_empty() {
            let (mut schedule, now) = (self.schedule.lock(), Instant::now());
            schedule.times.get_or_insert((now, now + FIRST_INTERVAL));
            schedule.has_news = true;
        }
    }

    /// Writes the results of the shaders that have run, if that is due or there may be no later chance.
    pub fn write_if_due(&self, resources: &ProbeResources, selection: &Selection, writer: &mut Writer, is_last: bool) {
        let mut schedule = self.schedule.lock();
        let Some((first, due)) = schedule.times else { return };
        if !schedule.has_news || !(is_last || Instant::now() >= due) {
            return;
        }
        let (arena, shaders) = (&resources.arena, selection.shaders());
        let has_news =
            |shader: &&Arc<ProbedShader>| shader.is_selected() && std::mem::take(&mut shader.state.lock().has_news);
        let news: Vec<_> =
            shaders.iter().filter(has_news).map(|shader| (shader, costliest_map(arena, shader))).collect();

        let mut costs: Vec<f64> = shaders.iter().map(|shader| shader.state.lock().map_cost).collect();
        costs.sort_by(|left, right| right.total_cmp(left));
        let least_cost = costs.get(self.kept_maps - 1).copied().unwrap_or(0.0);
        for (shader, map) in news {
            let Some(plan) = shader.plan() else { continue };
            let map = map.filter(|&(_, cost)| cost >= least_cost);
            writer.add_probed(shader.id, &read_results(arena, shader, plan, map));
        }
        *schedule = Schedule { times: Some((first, Instant::now() + first.elapsed())), has_news: false };
    }
}

/// Returns the map with its cost, and also stores that cost in the shader.
fn costliest_map(arena: &Arena, shader: &ProbedShader) -> Option<(FilledMap, f64)> {
    let (map_plan, directory) = shader.plan()?.map.as_ref()?;
    let maps = directory.filled(arena).into_iter().map(|map| (map, map_plan.cost(map.total(arena))));
    let (map, cost) = maps.max_by(|(_, left), (_, right)| left.total_cmp(right))?;
    shader.state.lock().map_cost = cost;
    Some((map, cost))
}

fn read_results(arena: &Arena, shader: &ProbedShader, plan: &Plan, map: Option<(FilledMap, f64)>) -> Probed {
    let measure = || {
        let slots = plan.layout.read(&arena.read(&plan.sums, 0, plan.layout.sums_bytes()));
        serde_json::to_vec(&Evidence::of_standing(&plan.structure().ok()?, &plan.probes, plan.clock, &slots)).ok()
    };
    let state = shader.state.lock();
    let (mut notes, executions) = (state.notes.clone(), state.executions);
    drop(state);
    notes.extend(plan.notes.iter().map(|&note| note.to_owned()));
    let mut notes = Vec::from_iter(notes);
    if let Some(missed @ 1..) = shader.directory().map(|directory| directory.missed(arena)) {
        notes.push(format!("{missed} of its {executions} executions found no map of their size, and are left out."));
    }
    if !plan.sums.is_on_device || map.is_some_and(|(map, _)| !map.cells.is_on_device) {
        notes.push(IN_HOST_MEMORY.into());
    }
    let map = map.map(|(map, cost)| Map {
        width: map.size[0],
        height: map.size[1],
        executions: map.executions,
        ns_per_tick: plan.clock.and_then(|clock| clock.ns_per_tick),
        cost,
        shortest_ticks: plan.clock.map_or(Ticks(0.0), |clock| clock.shortest_measurable(map.readings_per_cell)),
        ticks: map.ticks(arena),
    });
    let measurement = (plan.probes.slots > 0).then(measure).flatten();
    Probed { shader: shader.record.clone(), refusal: None, measurement, map, notes, executions }
}
