//! The first execution of the chosen dispatch, from its submission on.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use shaderprof_capture::{BoundState, Span};
use shaderprof_gpu::{Access, Commands, linear_pitches};
use shaderprof_launch::Event;

use super::needs::{CopiedObject, Need};
use super::requests::Request;
use super::staging::Copies;
use super::target::{NO_MEMORY, Recorded, Target};
use crate::device::Device;
use crate::recording::{ESSENTIAL_WAIT, Op, Recording};
use crate::tracking::{Buffer, Pin};

pub(super) struct Job {
    pub request: &'static Request,
    pub recorded: Arc<Recorded>,
    pub state: BoundState,
    pub addressable: Vec<Arc<Buffer>>,
    /// The copies from right around the dispatch. This is `None` if there was no memory to put them aside.
    pub exact: Option<Arc<Copies>>,
    /// The copies from around its command buffer, for what was not known when that was recorded.
    pub late: Copies,
    /// The late copies that other work in the command buffer may have made wrong.
    pub doubtful: Vec<Span>,
    pub stamps: [Option<u32>; 2],
    /// The row and depth pitch of each image in an extracted module, by which its `.buffers` file is laid out.
    pub pitches: Vec<Option<(u64, u64)>>,
    must_duplicate: bool,
    _pin: Pin,
}

fn count_work(recording: &Recording) -> usize {
    let count = |op: &Op| match op {
        Op::Bind(_) | Op::BaseGroup(_) | Op::Label(_) => 0,
        Op::Secondary { recording, .. } => count_work(recording),
        _ => 1,
    };
    recording.ops.iter().map(count).sum()
}

impl Job {
    /// Called at each submission of a recording that holds the target. Gives a job for the first.
    pub fn start(device: &Device, recording: &Recording, target: &Target) -> Option<Self> {
        let request = target.request;
        if !request.claim() {
            // The first execution has finished, or this one could not be submitted. This one would overwrite its
            // copies, so they must be in the file first.
            let is_unsaved =
                || target.staged.as_ref().is_ok_and(|(_, copies)| copies.await_saving.load(Ordering::Acquire));
            let started = Instant::now();
            while is_unsaved() && started.elapsed() < ESSENTIAL_WAIT && device.session.pacing.await_urgent_round() {}
            return None;
        }
        request.tell(Event::Submitted);
        Self::new(device, recording, target).map_err(|reason| request.fail(target.dispatch_id, &reason)).ok()
    }

    fn new(device: &Device, recording: &Recording, target: &Target) -> Result<Self, String> {
        let (recorded, exact) = target.staged.clone()?;
        let mut pins = device.pins.lock();
        let sets = recorded.sets(device);
        let needs = recorded.needs(device, &sets);
        let sets = sets.into_iter().map(|(number, (set, offsets))| (number, (set.describe(true), offsets))).collect();
        let state = BoundState { sets, addressable: Vec::new() };
        state.describe(&mut recorded.dispatch.clone()).map_err(|error| error.to_string())?;
        if let Some(refusal) = needs.refusal {
            return Err(refusal);
        }

        let mut late = needs.list;
        late.retain(|need| !exact.inputs.covers(need.span) || (need.writable && !exact.outputs.covers(need.span)));
        for need in late.iter().filter(|_| recording.changes_layouts) {
            if let CopiedObject::Image { bound_as, .. } = need.source {
                return Err(format!(
                    "set {} binding {} got its image by an update after bind, and its command buffer has image \
                     barriers or passes, so the layout is not known; write it before recording the dispatch",
                    bound_as.set, bound_as.binding
                ));
            }
        }
        let instance = (&device.instance.next, device.instance.handle);
        let images = target.request.imported.iter().flat_map(|imported| &imported.dispatch.images);
        let job = Self {
            request: target.request,
            pitches: images.map(|image| linear_pitches(&instance, device.physical, &device.gpu, image)).collect(),
            addressable: recorded.addressable(device),
            recorded,
            state,
            exact: Some(exact.clone()),
            doubtful: if count_work(recording) > 1 { late.iter().map(|need| need.span).collect() } else { Vec::new() },
            _pin: pins.pin(late.iter().flat_map(Need::keys)),
            late: Copies::new(&device.gpu, late).map_err(|_| NO_MEMORY)?,
            stamps: target.stamps,
            must_duplicate: recording.is_simultaneous,
        };
        exact.await_saving.store(!job.must_duplicate, Ordering::Release);
        Ok(job)
    }

    pub fn record_before(&self, commands: Commands) {
        self.late.inputs.record(commands);
    }

    pub fn record_after(&mut self, device: &Device, commands: Commands) {
        self.late.outputs.record(commands);
        if self.must_duplicate {
            self.exact = self.exact.take().and_then(|exact| exact.duplicate(&device.gpu, commands).ok()).map(Arc::new);
        }
        commands.barrier(Access::ALL, Access::HOST_READ);
        commands.barrier(Access::ALL, Access::ALL);
    }

    /// Gives up. The copies may still be written to, so they are never freed.
    pub fn fail(self, reason: &str) {
        self.request.fail(self.recorded.dispatch.id, reason);
        self.release_copies();
        std::mem::forget(self);
    }

    /// Lets the dispatch's command buffer be submitted again without waiting.
    pub fn release_copies(&self) {
        if let Some(exact) = &self.exact {
            exact.await_saving.store(false, Ordering::Release);
        }
    }
}
