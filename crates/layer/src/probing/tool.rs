//! Plugs probing into the layer's core.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_analysis::Abilities;
use shaderprof_base::ObjectId;
use shaderprof_os::threads;
use shaderprof_trace::Writer;
use vulkanalia::vk;

use super::observers::{ProbedRecording, ProbedSubmission};
use super::resources::ProbeResources;
use super::results::Results;
use super::selection::Selection;
use super::shader::ProbedShader;
use super::twins::{Original, PartOfOriginal};
use crate::device::{Device, Queue};
use crate::recording::{Created, Encoder, HeldTurns, RecordingObserver, SubmissionObserver, Substitute, Tool};
use crate::stack::on_own_stack;
use crate::tracking::Program;

const TRACES_RAYS: &str = "it traces rays, and a running program keeps the group handles of such a pipeline, so no copy \
                           with probes can take its place; record it from the start instead";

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
        session.probing()?;
        if let Some(seconds) = session.settings.tracing.as_ref()?.kill_after_s {
            threads::kill_after(seconds);
        }
        // SAFETY: the caller makes the same promise.
        let resources = abilities.and_then(|abilities| unsafe { ProbeResources::new(device, info, abilities) });
        Some(Self {
            resources: resources.map(Arc::new),
            selection: Selection::new(session, session.probed()),
            waiting: Mutex::default(),
            results: Arc::default(),
        })
    }

    fn resources(&self) -> Result<&ProbeResources, &str> {
        self.resources.as_deref().map_err(String::as_str)
    }

    /// A later window can select a shader again, and it may then need a twin with other shaders.
    fn list_as_waiting(&self, original: &Arc<Original>, has_later_windows: bool) {
        let mut waiting = self.waiting.lock();
        if waiting.len() == waiting.capacity() {
            waiting.retain(|_, originals| originals.iter().any(|original| original.strong_count() > 0));
            // Room for as many again keeps these sweeps rare.
            let kept = waiting.len();
            waiting.reserve(kept);
        }
        for shader in original.all_shaders().iter().filter(|shader| has_later_windows || !shader.is_selected()) {
            let originals = waiting.entry(shader.id).or_default();
            // A program can create and destroy pipelines with one shader without end.
            if originals.len() == originals.capacity() {
                originals.retain(|original| original.strong_count() > 0);
            }
            originals.push(Arc::downgrade(original));
        }
    }

    fn waiting_for(&self, shaders: &[Arc<ProbedShader>]) -> Vec<Arc<Original>> {
        let originals = shaders.iter().filter_map(|shader| self.waiting.lock().get(&shader.id).cloned()).flatten();
        originals.filter_map(|original| original.upgrade()).collect()
    }

    /// Gives twins to the older objects that have one of these shaders, if that is now selected. The program's call
    /// waits for them, so that none of their executions is missed and no compiler is running when it exits.
    fn make_late_twins(&self, device: &Device, shaders: &[Arc<ProbedShader>]) {
        let selected: Vec<_> = shaders.iter().filter(|shader| shader.is_selected()).cloned().collect();
        // They stay listed until their twins exist, so that another thread which gives the same name waits too.
        let originals = self.waiting_for(&selected);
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
        if device.objects.allocators.device_has_callbacks() || threads::on_own_thread(make_twins).is_err() {
            make_twins();
        }
        for shader in selected.iter().filter(|_| !device.session.settings.waits_for_orders()) {
            self.waiting.lock().remove(&shader.id);
        }
    }
}

impl Tool for Probing {
    fn needs_descriptions(&self) -> bool {
        self.selection.may_select_later && self.resources.is_ok()
    }

    fn programs_created(&self, device: &Device, created: &Created) {
        if !device.session.follows_objects() {
            return;
        }
        let shaders: Vec<_> = created.stages().map(|(stage, program)| self.selection.add(stage, program)).collect();
        let waits_for_orders = device.session.settings.waits_for_orders();
        if waits_for_orders && created.recipe.traces_rays() {
            return shaders.iter().flatten().for_each(|shader| shader.refuse(TRACES_RAYS));
        }
        let Some(original) = Original::attach(device, created, shaders) else { return };
        for (shader, pipeline) in original.linked_shaders().iter().zip(created.programs.iter().cycle()) {
            self.selection.add_linked(shader, pipeline.id);
        }
        // This comes first, so that a name which another thread gives meanwhile is missed by neither step.
        self.list_as_waiting(&original, waits_for_orders);
        original.update(device, self.resources(), Ok(created.recipe));
        if !waits_for_orders {
            self.make_late_twins(device, &original.all_shaders());
        }
    }

    fn window_changed(&self, device: &Device) {
        let probed = device.session.probed();
        if let Ok(resources) = &self.resources
            && probed.clone().is_some_and(|probed| self.selection.would_select(probed))
        {
            resources.calibration.wait_for_submit(device);
        }
        let selected = self.selection.change(probed);
        if let Ok(resources) = &self.resources {
            resources.maps_fragments.store(false, Relaxed);
            self.results.restart();
            if !selected.is_empty() {
                self.selection.shaders().iter().for_each(|shader| shader.clear_results(&resources.arena));
            }
        }
        if !device.objects.allocators.device_has_callbacks() {
            for original in self.waiting_for(&selected).iter().take_while(|_| !device.session.is_exiting()) {
                original.update_from_description(device, self.resources());
            }
        }
    }

    fn program_destroyed(&self, program: &Program, destroy: &dyn Fn(u64)) {
        if let Some(part) = program.attachments.get::<PartOfOriginal>() {
            part.twin_handles().into_iter().for_each(destroy);
        }
    }

    fn object_named(&self, device: &Device, object: ObjectId, name: &str) {
        self.make_late_twins(device, &self.selection.set_name(object, name));
    }

    fn substitute(
        &self,
        device: &Device,
        program: &Program,
        is_allowed: bool,
        turns: &mut HeldTurns,
    ) -> Option<Substitute> {
        let part: &PartOfOriginal = program.attachments.get()?;
        // A device with allocation callbacks may be used only on the program's threads, so its twins are made here.
        if is_allowed && device.objects.allocators.device_has_callbacks() && device.session.settings.waits_for_orders()
        {
            on_own_stack(|| part.original.update_from_description(device, self.resources()));
        }
        part.substitute(is_allowed, turns)
    }

    fn ray_substitute(&self, program: &Program) -> Option<Substitute> {
        let part: &PartOfOriginal = program.attachments.get()?;
        // The choice cannot wait, and some programs name a pipeline only after they have its handles.
        if self.selection.may_yet_select(program.id) {
            part.settle_on_twin();
        }
        part.substitute(true, &mut HeldTurns::new())
    }

    fn begin_recording(&self, encoder: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        if !encoder.recording().is_traced && encoder.device.session.settings.waits_for_orders() {
            return None;
        }
        Some(Box::new(ProbedRecording::new(self.resources.as_ref().ok()?.clone())))
    }

    fn begin_submission(&self, queue: &Queue, in_window: bool) -> Option<Box<dyn SubmissionObserver>> {
        let resources = self.resources.as_ref().ok()?;
        // SAFETY: a submission begins only in the program's submit to its queue.
        unsafe { resources.calibration.measure_if_wanted(queue) };
        // A twin that is still in a command buffer measures nothing in a window that is only timed.
        let in_window = in_window && self.selection.is_on();
        Some(Box::new(ProbedSubmission::new(resources.clone(), self.results.clone(), in_window)))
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
