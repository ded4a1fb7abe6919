//! The first execution of the chosen dispatch, from its submission on.

use std::sync::Arc;

use shaderprof_capture::{BoundState, Span};
use shaderprof_gpu::{Access, Commands, linear_pitches};
use shaderprof_launch::Event;

use super::Capturer;
use super::needs::{Need, Source};
use super::staging::Copies;
use super::target::{NO_MEMORY, Recorded, Target};
use crate::device::Device;
use crate::timing::{Op, Patience, Recording};
use crate::tracking::Buffer;

pub struct Job {
    pub(super) capturer: &'static Capturer,
    pub(super) recorded: Arc<Recorded>,
    pub(super) state: BoundState,
    pub(super) addressable: Vec<Arc<Buffer>>,
    /// From right around the dispatch. `None` if there was no memory to put them aside.
    pub(super) exact: Option<Arc<Copies>>,
    /// From around its command buffer, for what was not known when that was recorded.
    pub(super) late: Copies,
    /// The late copies that other work in the command buffer may have made wrong.
    pub(super) doubtful: Vec<Span>,
    pub(super) results: [Option<u32>; 2],
    /// Of each image in an extracted module, whose `.buffers` entries are laid out by them.
    pub(super) pitches: Vec<Option<(u64, u64)>>,
    must_duplicate: bool,
    _pins: Arc<()>,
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
        let capturer = target.capturer;
        if !capturer.claim() {
            let unsaved = capturer.unsaved.lock().upgrade();
            // The first execution has finished, or this one could not be submitted. This one would
            // overwrite its copies, so they go to the file now.
            if unsaved.zip(target.staged.as_ref().ok()).is_some_and(|(unsaved, (_, ours))| Arc::ptr_eq(&unsaved, ours))
            {
                device.session.collect(Patience::Capture);
            }
            return None;
        }
        capturer.tell(Event::Submitted);
        Self::new(capturer, device, recording, target)
            .map_err(|reason| capturer.fail(target.dispatch_id(), &reason))
            .ok()
    }

    fn new(
        capturer: &'static Capturer,
        device: &Device,
        recording: &Recording,
        target: &Target,
    ) -> Result<Self, String> {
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
            if let Source::Image { through, .. } = need.source {
                return Err(format!(
                    "set {} binding {} got its image by an update after bind, and its command buffer has image \
                     barriers or passes, so the layout is not known; write it before recording the dispatch",
                    through.set, through.binding
                ));
            }
        }
        if !recording.simultaneous {
            *capturer.unsaved.lock() = Arc::downgrade(&exact);
        }
        let instance = (&device.instance.next, device.instance.handle);
        let images = capturer.imported.iter().flat_map(|imported| &imported.dispatch.images);
        Ok(Self {
            capturer,
            pitches: images.map(|image| linear_pitches(&instance, device.physical, &device.gpu, image)).collect(),
            addressable: recorded.addressable(device),
            recorded,
            state,
            exact: Some(exact),
            doubtful: if count_work(recording) > 1 { late.iter().map(|need| need.span).collect() } else { Vec::new() },
            _pins: pins.pin(late.iter().flat_map(Need::keys)),
            late: Copies::new(&device.gpu, late).map_err(|_| NO_MEMORY)?,
            results: target.results,
            must_duplicate: recording.simultaneous,
        })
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
        self.capturer.fail(self.recorded.dispatch.id, reason);
        std::mem::forget(self);
    }
}
