//! A shader that is probed, or that a debug name may yet select for probing.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use shaderprof_base::{ObjectId, Stage};
use shaderprof_spirv::Probes;
use shaderprof_trace::{Probed, StageRecord};

use super::arena::Arena;
use super::maps::Directory;
use super::plan::{Plan, Trial, Turn};
use super::resources::ProbeResources;
use super::turns::TurnCounter;
use crate::session::{Event, Session};
use crate::tracking::Module;

const HIDDEN_FRAGMENTS: &str = "Fragments that the depth or stencil test hides may count, because those tests \
                                cannot safely be put before this shader.";

/// One shader on one device, whatever pipelines it is in.
pub struct ProbedShader {
    session: &'static Session,
    pub id: ObjectId,
    pub stage: Stage,
    pub record: StageRecord,
    module: Arc<Module>,
    is_selected: AtomicBool,
    /// The plan is `None` if there is nothing to measure in the shader, or no way to.
    plan: OnceLock<Option<Plan>>,
    turn_counter: TurnCounter,
    /// This is locked only to be read or updated, and never across a call to the driver or a read of results.
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    refusals: BTreeSet<String>,
    pub notes: BTreeSet<String>,
    /// How many commands have finished with its probes in.
    pub executions: u64,
    /// How many of those had its first set of probes.
    pub first_turns: u64,
    /// The most cells of a call that only counted, and of one that was mapped.
    pub most_cells: [u64; 2],
    /// Some pass was mapped only in part, because it spanned command buffers that had different turns.
    pub mixes_turns: bool,
    /// It has run since its results were last written.
    pub has_news: bool,
    /// The cost of its costliest map, when that was last read.
    pub map_cost: f64,
}

impl ProbedShader {
    pub fn new(session: &'static Session, stage: Stage, record: StageRecord, module: Arc<Module>) -> Self {
        let (is_selected, plan, turn_counter, state) = Default::default();
        Self { session, id: session.new_id(), stage, record, module, is_selected, plan, turn_counter, state }
    }

    pub fn is(&self, stage: &StageRecord) -> bool {
        self.record.hash == stage.hash && self.stage == stage.stage()
    }

    pub fn is_selected(&self) -> bool {
        self.is_selected.load(Relaxed)
    }

    pub fn is_planned(&self) -> bool {
        self.plan.get().is_some()
    }

    pub fn select(&self) {
        let state = self.state.lock();
        if !self.is_selected.swap(true, Relaxed) {
            for reason in &state.refusals {
                self.trace_refusal(reason);
            }
        }
    }

    pub fn deselect(&self) {
        self.is_selected.store(false, Relaxed);
    }

    /// Forgets what its probes measured in an earlier window. None of its twins may be running.
    pub fn clear_results(&self, arena: &Arena) {
        let Some(plan) = self.plan() else { return };
        plan.turns.iter().for_each(|turn| arena.clear(&turn.sums, turn.layout.bytes()));
        if let Some(directory) = self.directory() {
            directory.clear(arena);
        }
        self.turn_counter.restart();
        let mut state = self.state.lock();
        let (refusals, notes) = (std::mem::take(&mut state.refusals), std::mem::take(&mut state.notes));
        *state = State { refusals, notes, ..State::default() };
    }

    /// Notes why the shader lacks some or all of its probes. The trace gets each reason once, if it is ever selected.
    pub fn refuse(&self, reason: &str) {
        let mut state = self.state.lock();
        if state.refusals.insert(reason.to_owned()) && self.is_selected() {
            self.trace_refusal(reason);
        }
    }

    fn trace_refusal(&self, reason: &str) {
        let refusal = Probed { shader: self.record.clone(), refusal: Some(reason.to_owned()), ..Probed::default() };
        self.session.trace(|| Event::NotProbed(self.session.new_id(), Box::new(refusal)));
    }

    pub fn note(&self, note: impl Into<String>) {
        self.state.lock().notes.insert(note.into());
    }

    /// Plans its probes, unless that has been done. Returns whether it has any.
    pub fn make_plan(&self, resources: Result<&ProbeResources, &str>, trial: Trial) -> bool {
        let plan = self.plan.get_or_init(|| {
            let shader = (&*self.module, self.stage, &*self.record.entry_point);
            let is_chosen = self.session.probed().is_some_and(|selectors| !selectors.is_empty());
            let planned =
                Plan::new((self.session.probing()?, is_chosen), resources, shader, trial, |reason| self.refuse(reason));
            planned.map_err(|reason| self.refuse(&reason)).ok()?
        });
        if let Ok(resources) = resources
            && self.maps_pixels()
        {
            resources.maps_fragments.store(true, Relaxed);
        }
        plan.is_some()
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.plan.get()?.as_ref()
    }

    pub fn directory(&self) -> Option<&Directory> {
        self.plan()?.map.as_ref().map(|(_, directory)| directory)
    }

    pub fn maps_pixels(&self) -> bool {
        self.stage == Stage::Fragment && self.directory().is_some()
    }

    /// How many sets of probes take turns in it.
    pub fn turns(&self) -> usize {
        self.plan().map_or(1, |plan| plan.turns.len())
    }

    /// How many turns it has taken.
    pub fn uses(&self) -> u64 {
        self.turn_counter.uses(self.session.in_window())
    }

    /// Notes that a dispatch or a whole pass has been recorded with it.
    pub fn end_turn(&self) {
        self.turn_counter.advance();
    }

    /// The shader's code with the probes of one turn in. `early_tests` says that its pipeline allows those to be forced.
    pub fn probed_code(&self, turn: usize, early_tests: bool) -> Option<Vec<u32>> {
        let plan = self.plan()?;
        let Turn { probes, sums, .. } = plan.turns.get(turn)?;
        let rewritten = plan.structure().and_then(|structure| {
            let tests_first = || structure.declares_early_tests() || (early_tests && structure.allows_early_tests());
            if self.stage == Stage::Fragment && !tests_first() {
                self.note(HIDDEN_FRAGMENTS);
            }
            structure.with_probes(&Probes { early_tests, ..probes.clone() }, sums.address)
        });
        rewritten.map(|module| module.to_words()).map_err(|error| self.refuse(&error.to_string())).ok()
    }
}
