//! Saves a dispatch with what it read and wrote.
//!
//! When the chosen dispatch is recorded, copies of its resources are recorded around it. At its
//! first submission the descriptors are final, and anything that the copies missed is copied around
//! the whole command buffer. When that has run, the collector's thread writes the file.

mod job;
mod needs;
mod pins;
mod save;
mod staging;
mod target;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{DispatchId, ObjectId};
use shaderprof_capture::vksp::{self, Imported};
use shaderprof_launch::{CaptureFailure, Event, NamedCapture, Selection, Status, Task};
use shaderprof_trace::{ShaderInfo, StageRecord};
use vulkanalia::vk;

pub use job::Job;
pub use pins::Pins;
pub use target::{Site, Target};

use crate::session::say;
use crate::tracking::{Program, StageInfo};
use staging::Copies;

/// All the captures of a run.
pub struct Capturers(Vec<Capturer>);

impl Capturers {
    pub fn new(task: Task, status: Option<Status>) -> Self {
        let Task::CaptureEach { folder, captures } = task else { return Self(vec![Capturer::new(task, status)]) };
        let one = |(index, NamedCapture { selector, first_id, file_name })| {
            let task =
                Task::Capture { path: folder.join(file_name), selection: Selection::Shader { selector, nth: 0 } };
            Capturer { first_id, ..Capturer::new(task, status.as_ref().map(|status| status.for_capture(index))) }
        };
        Self(captures.into_iter().enumerate().map(one).collect())
    }

    pub fn set_name(&self, id: ObjectId, name: String) {
        for capturer in &self.0 {
            capturer.names.lock().insert(id, name.clone());
            capturer.other_stages.lock().get(&id).into_iter().flatten().for_each(|stage| capturer.check_stage(stage));
        }
    }

    /// Called for each new pipeline or shader object, so that choosing a shader of another stage gets its own error.
    pub fn note_stages(&self, program: ObjectId, stages: &[StageInfo]) {
        for info in stages.iter().filter(|info| info.stage != vk::ShaderStageFlags::COMPUTE) {
            let Some(stage) = info.known_stage() else { continue };
            let stage = info.record_as(stage, vec![info.module.id, program]);
            for capturer in self.0.iter().filter(|capturer| capturer.selector().is_some()) {
                capturer.check_stage(&stage);
                let mut awaiting = capturer.other_stages.lock();
                stage.named_by.iter().for_each(|&id| awaiting.entry(ObjectId(id)).or_default().push(stage.clone()));
            }
        }
    }

    /// Called once for each dispatch, in recording order. Every capturer counts it.
    fn choosing(&self, dispatch_id: DispatchId, program: &Arc<Program>) -> Option<&Capturer> {
        self.0
            .iter()
            .fold(None, |chosen, capturer| chosen.or(capturer.chooses(dispatch_id, program).then_some(capturer)))
    }

    pub fn report_counts(&self, dispatches: u64) {
        self.0.iter().for_each(|capturer| capturer.report_counts(dispatches));
    }
}

struct Capturer {
    task: Task,
    status: Option<Status>,
    /// `None` if the module that names the dispatch cannot be read.
    selection: Option<Selection>,
    /// That module.
    imported: Option<Imported>,
    /// Earlier dispatches do not count.
    first_id: DispatchId,
    names: Mutex<FxHashMap<ObjectId, String>>,
    /// The shaders that are not compute shaders, by each object that may yet give them a name.
    other_stages: Mutex<FxHashMap<ObjectId, Vec<StageRecord>>>,
    told_of_stage: AtomicBool,
    seen: Mutex<FxHashSet<ObjectId>>,
    matching: AtomicU64,
    started: AtomicBool,
    /// The copies that are yet to be written to the file.
    unsaved: Mutex<Weak<Copies>>,
}

impl Capturer {
    fn new(task: Task, status: Option<Status>) -> Self {
        let (selection, imported) = match &task {
            Task::Capture { selection, .. } => (Some(selection.clone()), None),
            Task::CaptureEach { .. } => (None, None),
            Task::ExtractBuffers { module, .. } => {
                let imported = vksp::read_module(module, vksp::DEFAULT_TARGET_ENV).and_then(vksp::import);
                let imported = imported.map_err(|error| say(&format!("{}: {error}", module.display()))).ok();
                (imported.as_ref().map(|imported| Selection::Dispatch(imported.dispatch.id)), imported)
            }
        };
        let (names, other_stages, told_of_stage, seen, matching, started, unsaved) = Default::default();
        Self {
            task,
            status,
            selection,
            imported,
            first_id: DispatchId(0),
            names,
            other_stages,
            told_of_stage,
            seen,
            matching,
            started,
            unsaved,
        }
    }

    fn shader(&self, program: &Program) -> Option<ShaderInfo> {
        let names = self.names.lock();
        Some(program.stages.first()?.info(|id| names.get(&id).map(String::as_str)))
    }

    fn selector(&self) -> Option<&str> {
        if let Some(Selection::Shader { selector, .. }) = &self.selection { Some(selector) } else { None }
    }

    fn check_stage(&self, stage: &StageRecord) {
        let names = self.names.lock();
        let shader = stage.info(|id| names.get(&id).map(String::as_str));
        let is_selected = self.selector().is_some_and(|selector| shader.is_selected_by(selector));
        if is_selected && !self.told_of_stage.swap(true, Relaxed) {
            self.tell(Event::NotCompute { name: shader.name, stage: shader.stage });
        }
    }

    fn chooses(&self, dispatch_id: DispatchId, program: &Arc<Program>) -> bool {
        let (selector, nth) = match &self.selection {
            _ if dispatch_id < self.first_id => return false,
            Some(Selection::Shader { selector, nth }) => (selector, *nth),
            Some(Selection::Dispatch(id)) => return *id == dispatch_id,
            None => return false,
        };
        let Some(shader) = self.shader(program) else { return false };
        if self.seen.lock().insert(program.id) {
            self.tell(Event::Shader(shader.name.clone()));
        }
        shader.is_selected_by(selector) && self.matching.fetch_add(1, Relaxed) == nth
    }

    /// True once, in one process.
    fn claim(&self) -> bool {
        !self.started.swap(true, Relaxed) && self.launcher().is_none_or(Status::claim_capture)
    }

    /// The launcher, if it is waiting for this capture.
    fn launcher(&self) -> Option<&Status> {
        self.status.as_ref().filter(|_| matches!(self.task, Task::Capture { .. }))
    }

    fn tell(&self, event: Event) {
        match (self.launcher(), event) {
            (Some(status), event) => status.send(&event),
            (None, Event::CaptureFailed(failure)) => say(&failure.to_string()),
            (None, _) => {}
        }
    }

    fn fail(&self, dispatch_id: DispatchId, reason: &str) {
        self.tell(Event::CaptureFailed(CaptureFailure::Refused { dispatch: dispatch_id, reason: reason.into() }));
    }

    fn report_counts(&self, dispatches: u64) {
        self.tell(Event::Counted { dispatches, matching: self.matching.load(Relaxed) });
        if let Some(imported) = self.imported.as_ref().filter(|_| dispatches > 0 && !self.started.swap(true, Relaxed)) {
            self.fail(
                imported.dispatch.id,
                &format!("the program recorded {dispatches} dispatches, and did not run it"),
            );
        }
    }
}
