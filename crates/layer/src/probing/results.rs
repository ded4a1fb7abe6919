//! Copies what probes have summed to the trace, without a call to Vulkan.
//!
//! A killed program must leave results, and a long run must not fill the trace with them, so the
//! time between two copies doubles. Readers take the last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shaderprof_analysis::{Evidence, Measurement, Turns};
use shaderprof_base::{Stage, Ticks, volume};
use shaderprof_trace::{Map, Probed, Writer};

use super::arena::Arena;
use super::maps::FilledMap;
use super::plan::{Plan, Turn};
use super::resources::ProbeResources;
use super::selection::Selection;
use super::shader::ProbedShader;
use super::uses::SubmittedRuns;

const FIRST_INTERVAL: Duration = Duration::from_millis(200);
/// The trace gets the maps of only the costliest shaders: this many if the user has named none, and more otherwise.
const FEW_MAPS: usize = 3;
const NAMED_MAPS: usize = 16;

const IN_HOST_MEMORY: &str = "Its probes wrote to the host's memory, for want of memory to spare on the device. That \
                              slows the shader more than usual.";
const NOT_COUNTED: &str = "The command buffers that ran in the recorded frames had only its timers, so it has no counts \
                           and no shares. Record it without --sample.";

#[derive(Default)]
pub struct Results {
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
    /// Starts the schedule again, for a new window.
    pub fn restart(&self) {
        *self.schedule.lock() = Schedule::default();
    }

    /// Counts the runs of a submission that has finished.
    pub fn count(&self, runs: &SubmittedRuns) {
        for (&(_, extent), run) in runs {
            if let Some((directory, extent)) = run.shader.directory().zip(extent) {
                directory.count_passes(
                    extent,
                    run.passes,
                    run.copies.as_ref().is_some_and(|copies| !copies.is_empty()),
                );
            }
            let mut state = run.shader.state.lock();
            (state.executions, state.has_news) = (state.executions + run.commands, true);
            state.first_turns += run.first_turns;
            let cells = extent.map_or(1, volume);
            for (most, calls) in state.most_cells.iter_mut().zip([run.first_turns, run.commands - run.first_turns]) {
                *most = if calls > 0 { cells.max(*most) } else { *most };
            }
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
        let least_cost = costs.get(kept_maps(&selection.selectors()) - 1).copied().unwrap_or(0.0);
        for (shader, map) in news {
            let Some(plan) = shader.plan() else { continue };
            let map = map.filter(|&(_, cost)| cost >= least_cost);
            writer.add_probed(shader.id, &read_results(arena, shader, plan, map));
        }
        *schedule = Schedule { times: Some((first, Instant::now() + first.elapsed())), has_news: false };
    }
}

fn kept_maps(selectors: &[String]) -> usize {
    let names_shaders = selectors.iter().any(|selector| Stage::named(selector).is_none());
    if names_shaders { NAMED_MAPS.max(selectors.len()) } else { FEW_MAPS }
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
    let state = shader.state.lock();
    let (mut notes, executions, first_turns) = (state.notes.clone(), state.executions, state.first_turns);
    let is_partial = state.mixes_turns || state.most_cells[0] > state.most_cells[1];
    drop(state);
    let turns =
        (plan.turns.len() > 1).then(|| Turns { counted_calls: first_turns, timed_calls: executions - first_turns });
    let measure = || {
        let read = |Turn { layout, sums, .. }: &Turn| layout.read(&arena.read(sums, 0, layout.sums_bytes()));
        let sums: Vec<_> = plan.turns.iter().map(|turn| (&turn.probes, read(turn))).collect();
        serde_json::to_vec(&Measurement { turns, ..Evidence::of_standing(&plan.structure().ok()?, &sums, plan.clock) })
            .ok()
    };
    let is_uncounted = turns.is_some() && first_turns == 0;
    let measurement = (plan.turns.iter().any(|turn| turn.probes.slots > 0) && !is_uncounted).then(measure).flatten();
    notes.extend(is_uncounted.then(|| NOT_COUNTED.into()));
    notes.extend((is_partial && turns.is_some() && plan.map.is_some()).then(|| Turns::PARTIAL_MAP.into()));
    notes.extend(plan.notes.iter().cloned());
    let mut notes = Vec::from_iter(notes);
    if let Some(missed @ 1..) = shader.directory().map(|directory| directory.missed(arena)) {
        notes.push(format!("{missed} of its {executions} executions found no map of their size, and are left out."));
    }
    if plan.turns.iter().any(|turn| !turn.sums.is_on_device) || map.is_some_and(|(map, _)| !map.is_on_device) {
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
    Probed { shader: shader.record.clone(), refusal: None, measurement, map, notes, executions }
}
