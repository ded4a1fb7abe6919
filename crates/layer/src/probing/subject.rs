//! A shader that is probed or may be, and the objects that run it with probes.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use shaderprof_base::{ObjectId, Stage};
use shaderprof_trace::{self as trace};
use vulkanalia::vk::Handle;

use super::maps::Directory;
use super::plan::Plan;
use crate::tracking::Program;

/// One shader on one device, whatever pipelines it is in.
pub struct Subject {
    pub id: ObjectId,
    pub(super) stage: Stage,
    pub(super) record: trace::StageRecord,
    pub(super) selected: AtomicBool,
    /// `None` if there is nothing to measure in it, or no way to.
    pub(super) plan: OnceLock<Option<Plan>>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub refusals: BTreeSet<String>,
    pub notes: BTreeSet<String>,
    /// The commands that have finished with its probes in.
    pub executions: u64,
    /// It has run since its results were last written.
    pub has_news: bool,
    /// That of its costliest map, when last read.
    pub map_cost: f64,
}

impl Subject {
    pub(super) fn new(id: ObjectId, stage: Stage, record: trace::StageRecord) -> Self {
        Self { id, stage, record, selected: false.into(), plan: OnceLock::new(), state: Mutex::default() }
    }

    pub fn is(&self, stage: &trace::StageRecord) -> bool {
        self.record.hash == stage.hash && self.stage == stage.stage()
    }

    /// A pipeline has many shaders that rays call, which its name would not tell apart.
    pub fn takes_pipeline_name(&self) -> bool {
        !self.stage.is_called_by_rays()
    }

    pub fn is_selected(&self) -> bool {
        self.selected.load(Relaxed)
    }

    pub(super) fn planned(&self) -> Option<&Plan> {
        self.plan.get()?.as_ref()
    }

    pub(super) fn directory(&self) -> Option<&Directory> {
        self.planned()?.directory.as_ref()
    }

    pub(super) fn note(&self, note: impl Into<String>) {
        self.state.lock().notes.insert(note.into());
    }
}

/// What probing attaches to a twin's program.
struct ProbedShaders(Vec<Arc<Subject>>);

/// The shaders that have probes in a twin, or in a combination of shader objects.
pub fn probed_shaders(program: &Program) -> impl Iterator<Item = &Arc<Subject>> + Clone {
    let parts = std::iter::once(program).chain(program.parts.iter().map(Arc::as_ref));
    parts.filter_map(|part| part.attachments.get::<ProbedShaders>()).flat_map(|probed| &probed.0)
}

/// A pipeline or shader object with probes. It lives as long as the program's own.
pub struct Twin {
    pub(super) handle: u64,
    pub program: Arc<Program>,
    /// It is bound once any of these is selected.
    deciders: Vec<Arc<Subject>>,
    /// For ray tracing, where the program keeps the group handles of one or the other.
    settled: Option<OnceLock<bool>>,
}

impl Twin {
    /// `probed` are the shaders of `own` that have probes in the twin.
    pub fn new(
        handle: u64,
        (id, own): (ObjectId, &Program),
        probed: Vec<Arc<Subject>>,
        deciders: Vec<Arc<Subject>>,
        traces_rays: bool,
    ) -> Self {
        // A launch's time includes that of the shaders that it calls.
        let has_probes = |stage: &trace::StageRecord| {
            probed.iter().any(|subject| subject.is(stage) || stage.stage() == Stage::RayGeneration)
        };
        let program = own.with_probes(id, has_probes);
        program.attachments.attach(ProbedShaders(probed));
        Self { handle, program: Arc::new(program), deciders, settled: traces_rays.then(OnceLock::new) }
    }

    pub fn of(program: &Program) -> Option<&Self> {
        program.attachments.get()
    }

    pub fn handle<H: Handle<Repr = u64>>(&self) -> H {
        H::from_raw(self.handle)
    }

    /// Makes a ray-tracing twin the one that runs, unless that is settled already.
    pub fn settle_in(&self) {
        if let Some(settled) = &self.settled {
            settled.get_or_init(|| true);
        }
    }

    /// Whether it is to be used in place of the program's own.
    pub fn stands_in(&self, may_probe: bool) -> bool {
        let is_wanted = || may_probe && self.deciders.iter().any(|subject| subject.is_selected());
        self.settled.as_ref().map_or_else(is_wanted, |settled| *settled.get_or_init(is_wanted))
    }
}
