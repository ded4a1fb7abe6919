//! Copies what probes have summed to the trace, without a call to Vulkan.
//!
//! A killed program must leave results, and a long run must not fill the trace with them, so the
//! time between two copies doubles. Readers take the last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shaderprof_analysis::Evidence;
use shaderprof_base::{Stage, Ticks};
use shaderprof_trace::{Map, Probed, Writer};

use super::maps::Filled;
use super::plan::Plan;
use super::uses::Runs;
use super::{Equipment, Prober, Subject, is_stage};

const FIRST_INTERVAL: Duration = Duration::from_millis(200);
/// How many of the costliest maps the trace gets: of all shaders or a stage's, and of named ones.
const FEW_MAPS: usize = 3;
const NAMED_MAPS: usize = 16;

const IN_HOST_MEMORY: &str = "Its probes wrote to the host's memory, for want of mappable memory on the device. That \
                              slows the shader more than usual.";

#[derive(Default)]
pub(super) struct Schedule {
    /// When the first probes finished, and when the next copy is due.
    times: Option<(Instant, Instant)>,
    has_news: bool,
}

impl Prober {
    /// A submission has run.
    pub fn finished(&self, runs: &Runs) {
        for (&(_, extent), ran) in &runs.shaders {
            ran.subject
                .directory()
                .zip(extent)
                .into_iter()
                .for_each(|(maps, extent)| maps.count_passes(extent, ran.passes));
            let mut state = ran.subject.state.lock();
            (state.executions, state.has_news) = (state.executions + ran.commands, true);
        }
        if !runs.shaders.is_empty() {
            let (mut schedule, now) = (self.schedule.lock(), Instant::now());
            schedule.times.get_or_insert((now, now + FIRST_INTERVAL));
            schedule.has_news = true;
        }
    }

    /// Writes the results of the shaders that have run, if that is due or there may be no later chance.
    pub fn write_results(&self, writer: &mut Writer, is_last: bool) {
        let mut schedule = self.schedule.lock();
        let (Ok(equipment), Some((first, due))) = (&self.equipment, schedule.times) else { return };
        if !schedule.has_news || !(is_last || Instant::now() >= due) {
            return;
        }
        let subjects: Vec<Arc<Subject>> = self.registry.lock().subjects.values().cloned().collect();
        let has_news =
            |subject: &&Arc<Subject>| subject.is_selected() && std::mem::take(&mut subject.state.lock().has_news);
        let news: Vec<_> =
            subjects.iter().filter(has_news).map(|subject| (subject, equipment.costliest_map(subject))).collect();

        let is_named = self.wanted.selectors.iter().any(|selector| !is_stage(selector));
        let kept = if is_named { NAMED_MAPS.max(self.wanted.selectors.len()) } else { FEW_MAPS };
        let mut costs: Vec<f64> = subjects.iter().map(|subject| subject.state.lock().map_cost).collect();
        costs.sort_by(|left, right| right.total_cmp(left));
        let least_cost = costs.get(kept - 1).copied().unwrap_or(0.0);
        for (subject, map) in news {
            let Some(plan) = subject.planned() else { continue };
            let map = map.filter(|&(_, cost)| cost >= least_cost);
            writer.add_probed(subject.id, &equipment.results(subject, plan, map));
        }
        *schedule = Schedule { times: Some((first, Instant::now() + first.elapsed())), has_news: false };
    }
}

impl Equipment {
    /// With its cost, which the shader also keeps.
    fn costliest_map(&self, subject: &Subject) -> Option<(Filled, f64)> {
        let plan = subject.planned()?;
        // A workgroup holds the ticks of its subgroups, and any other cell those of lanes.
        let of_subgroups = subject.stage == Stage::Compute && !plan.probes.per_lane;
        let lanes = if of_subgroups { 1 } else { self.abilities.subgroup_size.max(1) };
        let weight = plan.clock?.ns_per_tick.map_or(1.0, |period| period.0) / f64::from(lanes);
        let maps = plan.directory.as_ref()?.filled(&self.arena).into_iter();
        let (map, cost) = maps.map(|map| (map, map.total(&self.arena) * weight)).max_by(|a, b| a.1.total_cmp(&b.1))?;
        subject.state.lock().map_cost = cost;
        Some((map, cost))
    }

    fn results(&self, subject: &Subject, plan: &Plan, map: Option<(Filled, f64)>) -> Probed {
        let measure = || {
            let slots = plan.layout.read(&self.arena.read(&plan.sums, 0, plan.layout.sums_bytes()));
            let structure = plan.structure(subject).ok()?;
            serde_json::to_vec(&Evidence::of_standing(&structure, &plan.probes, plan.clock, &slots)).ok()
        };
        let state = subject.state.lock();
        let (mut notes, executions): (Vec<String>, _) = (state.notes.iter().cloned().collect(), state.executions);
        drop(state);
        if let Some(missed @ 1..) = plan.directory.as_ref().map(|directory| directory.missed(&self.arena)) {
            notes
                .push(format!("{missed} of its {executions} executions found no map of their size, and are left out."));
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
            ticks: map.ticks(&self.arena),
        });
        let measurement = (plan.probes.slots > 0).then(measure).flatten();
        Probed { shader: subject.record.clone(), refusal: None, measurement, map, notes, executions }
    }
}
