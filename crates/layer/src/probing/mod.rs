//! Heatmaps and zones in the running program.
//!
//! The program's own pipelines and shader objects are made as it asked, so its caches and binaries
//! never hold a probe. Probes go into a [`Twin`], which is bound in the object's place once one of
//! its shaders is selected; a debug name may do that long after the object was made. Probes add to
//! mapped memory for the whole run, and the collector's thread copies that to the trace now and then.

mod abilities;
mod arena;
mod calibration;
mod maps;
mod plan;
mod results;
mod subject;
mod tool;
mod uses;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_analysis::ShaderClock;
use shaderprof_base::{ObjectId, Stage};
use shaderprof_launch::{self as launch, Settings};
use shaderprof_trace::{self as trace, Probed};
use vulkanalia::vk;

pub use abilities::{Abilities, Request};
pub use subject::{Subject, Twin, probed_shaders};
pub use tool::Probing;

use crate::device::Device;
use crate::session::{Event, Session};
use crate::tracking::{Program, StageInfo};
use arena::{Arena, Piece};
use results::Schedule;

/// A selector of this many hexadecimal digits is a hash, and no name is awaited for it.
const HASH_DIGITS: usize = 8;

/// For the time before there is a session.
pub fn is_wanted() -> bool {
    Settings::from_environment()
        .ok()
        .and_then(|settings| settings.tracing)
        .is_some_and(|tracing| tracing.probing.is_on())
}

/// What a device that can run probes has for them.
struct Equipment {
    abilities: Abilities,
    clocks: Vec<ShaderClock>,
    arena: Arena,
    /// Two words: the width and the height of the pass that is running.
    pass_extent: Piece,
    /// Two words that open and close the chosen frames, if not all are chosen.
    gate: Option<Piece>,
}

#[derive(Default)]
struct Registry {
    subjects: FxHashMap<(u64, Stage), Arc<Subject>>,
    names: FxHashMap<ObjectId, String>,
    /// The shaders that a name for each object could select.
    waiting: FxHashMap<ObjectId, Vec<Arc<Subject>>>,
}

/// The probes of one device.
pub struct Prober {
    session: &'static Session,
    wanted: &'static launch::Probing,
    /// Or why the device cannot run any.
    equipment: Result<Equipment, String>,
    awaits_names: bool,
    registry: Mutex<Registry>,
    maps_fragments: AtomicBool,
    /// How many of the gate's words have been set.
    gate_steps: AtomicU32,
    schedule: Mutex<Schedule>,
}

impl Prober {
    /// # Safety
    /// The device was just created from `info`, with the `abilities`, and the program does not have it yet.
    pub unsafe fn new(
        device: &Device,
        info: &vk::DeviceCreateInfo,
        abilities: Result<Abilities, String>,
    ) -> Option<Self> {
        let session = device.session;
        let (wanted, tracing) = (session.probing()?, session.settings.tracing.as_ref()?);
        if let Some(seconds) = tracing.kill_after_s {
            crate::linux::kill_after(seconds);
        }
        let equip = |abilities: Abilities| {
            let arena = Arena::new(device.gpu.clone(), abilities.families.clone());
            let gate = (tracing.skip > 0 || tracing.frames.is_some()).then(|| arena.allocate(8)).transpose()?;
            // SAFETY: the caller's promise.
            let clocks = unsafe { calibration::clocks(device, info, &abilities) };
            Ok(Equipment { pass_extent: arena.allocate(8)?, gate, abilities, clocks, arena })
        };
        let is_hash = |selector: &str| selector.len() >= HASH_DIGITS && selector.bytes().all(|c| c.is_ascii_hexdigit());
        let may_be_name = |selector: &String| !is_stage(selector) && !is_hash(selector);
        Some(Self {
            session,
            wanted,
            equipment: abilities.and_then(equip),
            // Even without debug utils enabled: SlangPy names its pipelines regardless.
            awaits_names: wanted.selectors.iter().any(may_be_name),
            registry: Mutex::default(),
            maps_fragments: false.into(),
            gate_steps: 0.into(),
            schedule: Mutex::default(),
        })
    }

    /// The shader, if it is selected or a later name could select it, and probes for it can be planned.
    pub fn candidate(&self, info: &StageInfo, program: &Program) -> Option<Arc<Subject>> {
        let stage = info.known_stage()?;
        let named_by = match stage {
            Stage::Compute => vec![program.id, info.module.id],
            _ if stage.is_called_by_rays() => vec![info.module.id],
            _ => vec![info.module.id, program.id],
        };
        let record = info.record_as(stage, named_by.clone());
        let shared_row = program.shared_row().filter(|_| stage == Stage::RayGeneration);

        let mut registry = self.registry.lock();
        let selects = |row: &trace::StageRecord| {
            let shader = row.info(|id| registry.names.get(&id).map(String::as_str));
            self.wanted.selectors.iter().any(|selector| shader.is_selected_by(selector))
        };
        let is_selected = self.wanted.selectors.is_empty() || selects(&record) || shared_row.iter().any(selects);
        let may_be_named =
            self.awaits_names && !stage.is_called_by_rays() && !registry.names.contains_key(&named_by[0]);
        let key = (record.hash, stage);
        if !is_selected && !may_be_named && !registry.subjects.get(&key).is_some_and(|known| known.is_selected()) {
            return None;
        }
        let new = || Arc::new(Subject::new(self.session.new_id(), stage, record));
        let subject = registry.subjects.entry(key).or_insert_with(new).clone();
        drop(registry);

        let has_plan = subject.plan.get_or_init(|| self.plan(&subject, &info.module)).is_some();
        if is_selected {
            self.select(&subject);
        }
        named_by.into_iter().for_each(|id| self.await_name(&subject, id));
        has_plan.then_some(subject)
    }

    /// A name for `object` would be the shader's.
    pub fn await_name(&self, subject: &Arc<Subject>, object: ObjectId) {
        if self.awaits_names && !subject.is_selected() {
            self.registry.lock().waiting.entry(object).or_default().push(subject.clone());
        }
    }

    /// No shader is selected so far, and `object` has no name.
    pub fn may_yet_select(&self, object: ObjectId) -> bool {
        let registry = self.registry.lock();
        !registry.names.contains_key(&object) && !registry.subjects.values().any(|subject| subject.is_selected())
    }

    pub fn set_name(&self, object: ObjectId, name: &str) {
        if self.wanted.selectors.is_empty() || name.is_empty() {
            return;
        }
        let mut registry = self.registry.lock();
        registry.names.insert(object, name.to_owned());
        if self.wanted.selectors.iter().any(|selector| selector == name) {
            let named = registry.waiting.remove(&object);
            drop(registry);
            named.iter().flatten().for_each(|subject| self.select(subject));
        }
    }

    fn select(&self, subject: &Subject) {
        if subject.stage == Stage::Fragment && subject.directory().is_some() {
            self.maps_fragments.store(true, Relaxed);
        }
        let state = subject.state.lock();
        if !subject.selected.swap(true, Relaxed) {
            state.refusals.iter().for_each(|reason| self.tell_refusal(subject, reason));
        }
    }

    /// The trace gets the reason once, if and when the shader is selected.
    pub fn refuse(&self, subject: &Subject, reason: &str) {
        let mut state = subject.state.lock();
        if state.refusals.insert(reason.to_owned()) && subject.is_selected() {
            self.tell_refusal(subject, reason);
        }
    }

    fn tell_refusal(&self, subject: &Subject, reason: &str) {
        let refusal = Probed { shader: subject.record.clone(), refusal: Some(reason.to_owned()), ..Probed::default() };
        self.session.trace(|| Event::NotProbed(self.session.new_id(), Box::new(refusal)));
    }

    /// Frees the probes' memory. The device is idle, and its last results have been written.
    pub fn release(&self) {
        if let Ok(equipment) = &self.equipment {
            equipment.arena.release();
        }
    }
}

fn is_stage(selector: &str) -> bool {
    Stage::named(selector).is_some()
}
