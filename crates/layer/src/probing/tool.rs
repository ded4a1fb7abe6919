//! Plugs probing into the layer's core.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_analysis::Abilities;
use shaderprof_base::ObjectId;
use shaderprof_launch::Settings;
use shaderprof_trace::Writer;
use vulkanalia::vk::{self, Handle};

use super::observers::{ProbedRecording, ProbedSubmission};
use super::resources::ProbeResources;
use super::results::Results;
use super::selection::Selection;
use super::shader::ProbedShader;
use super::twins::{Original, PartOfOriginal};
use crate::device::{Device, Queue};
use crate::linux;
use crate::recording::{Created, Encoder, HeldTurns, RecordingObserver, SubmissionObserver, Substitute, Tool};
use crate::stack::on_own_stack;
use crate::tracking::Program;

/// Whether the run asks for probes. An instance must know that before there is a session to ask.
pub fn is_wanted() -> bool {
    let tracing = Settings::from_environment().ok().and_then(|settings| settings.tracing);
    tracing.is_some_and(|tracing| tracing.probing.is_on())
}

/// The probes of one device.
pub struct Probing {
    /// What probes may use on this device. The error says why it cannot run them.
    resources: Result<Arc<ProbeResources>, String>,
    selection: Selection,
    /// By the id of a shader that is not selected yet, the originals that will need a twin if it is.
    waiting: Mutex<FxHashMap<ObjectId, Vec<Weak<Original>>>>,
    results: Arc<Results>,
}

impl Probing {
    /// Returns `None` if the run asks for no probes. The error in `abilities` says why the device cannot run them.
    ///
    /// # Safety
    /// The device was just created from `info`, with the `abilities` turned on, and the program does not have it yet.
    pub unsafe fn new(
        device: &Device,
        info: &vk::DeviceCreateInfo,
        abilities: Result<Abilities, String>,
    ) -> Option<Self> {
        let session = device.session;
        let selectors = &session.probing()?.selectors;
        if let Some(seconds) = session.settings.tracing.as_ref()?.kill_after_s {
            linux::kill_after(seconds);
        }
        // SAFETY: the caller makes the same promise.
        let resources = abilities.and_then(|abilities| unsafe { ProbeResources::new(device, info, abilities) });
        Some(Self {
            resources: resources.map(Arc::new),
            selection: Selection::new(session, selectors),
            waiting: Mutex::default(),
            results: Arc::new(Results::new(selectors)),
        })
    }

    fn resources(&self) -> Result<&ProbeResources, &str> {
        self.resources.as_deref().map_err(String::as_str)
    }

    /// The twin whose shader groups the program must be given for a ray-tracing pipeline, if that twin is to run.
    pub fn ray_twin(&self, program: &Program) -> Option<vk::Pipeline> {
        let part: &PartOfOriginal = program.attachments.get()?;
        // The choice cannot wait, and some programs name a pipeline only after they have its handles.
        if self.selection.may_yet_select(program.id) {
            part.settle_on_twin();
        }
        part.substitute(true, &mut HeldTurns::new()).map(|twin| Handle::from_raw(twin.handle))
    }

    fn list_as_waiting(&self, original: &Arc<Original>) {
        let mut waiting = self.waiting.lock();
        for shader in original.all_shaders().iter().filter(|shader| !shader.is_selected()) {
            let originals = waiting.entry(shader.id).or_default();
            // A program can create and destroy pipelines with one shader without end.
            if originals.len() == originals.capacity() {
                originals.retain(|original| original.strong_count() > 0);
            }
            originals.push(Arc::downgrade(original));
        }
    }

    /// Gives twins to the older objects that have one of these shaders, if that is now selected. The program's call
    /// waits for them, so that none of their executions is missed and no compiler is running when it exits.
    fn make_late_twins(&self, device: &Device, shaders: &[Arc<ProbedShader>]) {
        let selected: Vec<_> = shaders.iter().filter(|shader| shader.is_selected()).collect();
        // They stay listed until their twins exist, so that another thread which gives the same name waits too.
        let originals = selected.iter().filter_map(|shader| self.waiting.lock().get(&shader.id).cloned()).flatten();
        let originals: Vec<Arc<Original>> = originals.filter_map(|original| original.upgrade()).collect();
        if originals.is_empty() || !device.session.traces() {
            return;
        }
        let make_twins = || {
            for original in &originals {
                original.update_from_description(device, self.resources());
            }
        };
        let make_twins = || {
            device.session.guard(|| on_own_stack(make_twins));
        };
        if device.objects.allocators.device_has_callbacks() || linux::on_own_thread(make_twins).is_err() {
            make_twins();
        }
        for shader in selected {
            self.waiting.lock().remove(&shader.id);
        }
    }
}

impl Tool for Probing {
    fn needs_descriptions(&self) -> bool {
        self.selection.awaits_names && self.resources.is_ok()
    }

    fn programs_created(&self, device: &Device, created: &Created) {
        if !device.session.traces() {
            return;
        }
        let shaders = created.stages().map(|(stage, program)| self.selection.add(stage, program)).collect();
        let Some(original) = Original::attach(device, created, shaders) else { return };
        for (shader, pipeline) in original.linked_shaders().iter().zip(created.programs.iter().cycle()) {
            self.selection.add_linked(shader, pipeline.id);
        }
        // This comes first, so that a name which another thread gives meanwhile is missed by neither step.
        self.list_as_waiting(&original);
        original.update(device, self.resources(), Ok(created.recipe));
        self.make_late_twins(device, &original.all_shaders());
    }

    fn program_destroyed(&self, program: &Program, destroy: &dyn Fn(u64)) {
        if let Some(part) = program.attachments.get::<PartOfOriginal>() {
            part.twin_handles().into_iter().for_each(destroy);
        }
    }

    fn object_named(&self, device: &Device, object: ObjectId, name: &str) {
        self.make_late_twins(device, &self.selection.set_name(object, name));
    }

    fn substitute(&self, program: &Program, is_allowed: bool, turns: &mut HeldTurns) -> Option<Substitute> {
        program.attachments.get::<PartOfOriginal>()?.substitute(is_allowed, turns)
    }

    fn begin_recording(&self, _: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        Some(Box::new(ProbedRecording::new(self.resources.as_ref().ok()?.clone())))
    }

    fn begin_submission(&self, _: &Queue, in_window: bool) -> Option<Box<dyn SubmissionObserver>> {
        Some(Box::new(ProbedSubmission::new(self.resources.as_ref().ok()?.clone(), self.results.clone(), in_window)))
    }

    fn end_round(&self, writer: &mut Writer, is_last: bool) {
        if let Ok(resources) = &self.resources {
            self.results.write_if_due(resources, &self.selection, writer, is_last);
        }
    }

    fn release(&self) {
        if let Ok(resources) = &self.resources {
            resources.release();
        }
    }
}
