//! Plugs swapping into the layer's core.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_base::ObjectId;
use shaderprof_launch::swap::{Notice, Showing, Swap};
use shaderprof_trace::Writer;

use super::comparison::{Comparison, is_turn_of_edit};
use super::logs::FragmentLogs;
use super::observers::{SwappedRecording, SwappedSubmission};
use super::source::{Part, Source};
use super::variants::Change;
use crate::descriptions::Recipe;
use crate::device::{Device, Queue};
use crate::recording::{Created, Encoder, HeldTurns, RecordingObserver, SubmissionObserver, Substitute, Tool};
use crate::stack::on_own_stack;
use crate::tracking::Program;

pub struct Swapping {
    comparison: &'static Comparison,
    logs: Arc<FragmentLogs>,
    /// The sources whose shaders a name for each object would rename.
    named_by: Mutex<FxHashMap<ObjectId, Vec<Weak<Source>>>>,
}

impl Swapping {
    pub fn new(comparison: &'static Comparison, logs: FragmentLogs) -> Self {
        Self { comparison, logs: Arc::new(logs), named_by: Mutex::default() }
    }

    /// Whether the edit is to run in what is recorded now. While the picture is checked it is `None`: the program's own
    /// objects run, and count for neither side.
    fn shows_edit(&self, swap: &Swap) -> Option<bool> {
        match swap.showing {
            Showing::Old => Some(false),
            Showing::New => Some(true),
            Showing::Turns { seed } => Some(is_turn_of_edit(seed, self.comparison.session.frames.current())),
            Showing::Check(_) => None,
        }
    }

    /// The substitutes for all of a source's objects under the present order.
    fn substitutes_of(
        &self,
        device: &Device,
        source: &Arc<Source>,
        recipe: Option<&dyn Recipe>,
    ) -> Option<Vec<Substitute>> {
        let swap = self.comparison.order().filter(|swap| source.has_target(swap))?;
        let has_edit = self.shows_edit(&swap)?;
        let made = source.existing_variant(swap.edit, has_edit).or_else(|| {
            let change = Change { swap: &swap, has_edit, log: None };
            on_own_stack(|| source.is_approved(&swap).then(|| source.variant(device, change, recipe)))
        });
        made?.map_err(|reason| self.comparison.tell_once(Notice::Refused { edit: swap.edit, reason })).ok()
    }
}

impl Tool for Swapping {
    fn needs_descriptions(&self) -> bool {
        true
    }

    fn programs_created(&self, device: &Device, created: &Created) {
        let Some(source) = Source::attach(device, created) else { return };
        for shader in &source.shaders {
            for &object in &shader.record.named_by {
                self.named_by.lock().entry(ObjectId(object)).or_default().push(Arc::downgrade(&source));
            }
            self.comparison.announce(device, shader);
        }
        // The program keeps a ray-tracing pipeline's group handles, so its side cannot be chosen later.
        if let Some(rays) = &source.rays
            && let Some(objects) = self.substitutes_of(device, &source, Some(created.recipe))
            && let Some(pipeline) = objects.into_iter().next()
        {
            rays.get_or_init(|| pipeline);
        }
    }

    fn program_destroyed(&self, program: &Program, destroy: &dyn Fn(u64)) {
        self.named_by.lock().remove(&program.id);
        if let Some((source, index)) = Part::of(program) {
            source.handles_of_variants(index).into_iter().for_each(destroy);
        }
    }

    fn object_named(&self, device: &Device, object: ObjectId, _: &str) {
        let sources = self.named_by.lock().get(&object).cloned().unwrap_or_default();
        for source in sources.iter().filter_map(Weak::upgrade) {
            for shader in &source.shaders {
                on_own_stack(|| self.comparison.announce(device, shader));
            }
        }
    }

    fn substitute(
        &self,
        device: &Device,
        program: &Program,
        is_allowed: bool,
        turns: &mut HeldTurns,
    ) -> Option<Substitute> {
        let (source, index) = Part::of(program)?;
        if source.rays.is_some() || !is_allowed {
            return self.ray_substitute(program);
        }
        if source.objects.len() == 1 {
            return self.substitutes_of(device, &source, None)?.pop();
        }
        // Linked shader objects are bound one by one, and the frame or the order can change between two of them.
        // So the variant that the first one got is held as the group's turn, by the id of its first object.
        let group = source.objects.first()?.1.id;
        if !turns.iter().any(|&(held, _)| held == group) {
            let first =
                self.substitutes_of(device, &source, None).and_then(|objects| Some(objects.first()?.program.id));
            turns.push((group, first.unwrap_or(ObjectId::NONE).0));
        }
        let &(_, first) = turns.iter().find(|&&(held, _)| held == group)?;
        source.variant_starting_with(ObjectId(first))?.into_iter().nth(index)
    }

    fn ray_substitute(&self, program: &Program) -> Option<Substitute> {
        Part::of(program)?.0.rays.as_ref()?.get().cloned()
    }

    fn begin_recording(&self, _: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        Some(Box::new(SwappedRecording::new(self.comparison, self.logs.clone())))
    }

    fn begin_submission(&self, _: &Queue, in_window: bool) -> Option<Box<dyn SubmissionObserver>> {
        Some(Box::new(SwappedSubmission::new(self.comparison, self.logs.clone(), in_window)))
    }

    fn end_round(&self, _: &mut Writer, is_last: bool) {
        self.logs.save_if_complete(self.comparison, is_last);
    }

    fn release(&self) {
        self.logs.release();
    }
}
