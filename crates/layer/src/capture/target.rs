//! The chosen dispatch, as it is recorded.

use std::sync::Arc;

use shaderprof_capture::{Dispatch, Grid, Relocation};
use shaderprof_gpu::Commands;
use shaderprof_launch::Event;
use shaderprof_spirv::{Module, Resource};
use vulkanalia::vk;

use super::Capturer;
use super::needs::{Need, Needs, Sets};
use super::staging::Copies;
use crate::device::Device;
use crate::timing::{Op, Recording};
use crate::tracking::{Bindings, Buffer, Program, Set, SetSource};

/// For buffers that an update after bind may yet name. Larger ones are copied at submission.
const SPARE_BYTES: u64 = 256 << 20;
/// For buffers that a pointer in another buffer may name.
pub(super) const ADDRESSABLE_BYTES: u64 = 2 << 30;
pub(super) const NO_MEMORY: &str = "the device has no mappable memory left for copies of its resources";

/// Where a dispatch is being recorded.
pub struct Site<'a> {
    pub device: &'a Device,
    pub family: u32,
    pub protected: bool,
    pub recording: &'a Recording,
}

enum Bound {
    Handle(vk::DescriptorSet),
    Pushed(Arc<Set>),
}

/// What is fixed once the dispatch is recorded.
pub(super) struct Recorded {
    /// Without resources.
    pub dispatch: Dispatch,
    pub program: Arc<Program>,
    pub arguments: Option<Need>,
    pub uses_addresses: bool,
    resources: Vec<Resource>,
    sets: Vec<(u32, Bound, Vec<u32>)>,
    can_copy_depth: bool,
}

#[derive(Clone)]
pub struct Target {
    id: u64,
    pub(super) capturer: &'static Capturer,
    /// Or why the dispatch cannot be captured, which is told when it is submitted.
    pub(super) staged: Result<(Arc<Recorded>, Arc<Copies>), String>,
    /// The positions of its timestamps among the recording's results.
    pub(super) results: [Option<u32>; 2],
    _pins: Arc<()>,
}

impl Target {
    /// If this is the chosen dispatch, records the copies of its inputs.
    pub fn begin(
        site: &Site,
        commands: Commands,
        id: u64,
        program: &Arc<Program>,
        grid: Grid,
        arguments: (vk::Buffer, u64),
    ) -> Option<Self> {
        let capturer = site.device.session.capturer.as_ref()?.choosing(id, program)?;
        capturer.tell(Event::Recorded);
        // Held, so that no other thread destroys a resource between our look at it and its pin.
        let mut pins = site.device.pins.lock();
        let mut keys = Vec::new();
        let staged = Recorded::new(site, id, program, grid, arguments).and_then(|recorded| {
            let mut needs = recorded.needs(site.device, &recorded.sets(site.device));
            if needs.may_rebind_buffers {
                let mut bindable = site.device.objects.buffers.collect(Arc::clone);
                bindable.retain(|buffer| buffer.bindable);
                needs.list.extend(smallest(bindable, SPARE_BYTES));
            }
            keys.extend(needs.list.iter().flat_map(Need::keys));
            let copies = Copies::new(&site.device.gpu, needs.list).map_err(|_| NO_MEMORY)?;
            copies.inputs.record(commands);
            Ok((Arc::new(recorded), Arc::new(copies)))
        });
        Some(Self { id, capturer, staged, results: [None; 2], _pins: pins.pin(keys) })
    }

    /// Both serve one capture, of which only the first execution counts.
    pub fn is_for_same_capture(&self, other: &Self) -> bool {
        std::ptr::eq(self.capturer, other.capturer)
    }

    pub fn dispatch_id(&self) -> u64 {
        self.id
    }

    /// Records the copies of its outputs.
    pub fn end(&mut self, commands: Commands, results: [Option<u32>; 2]) {
        self.results = results;
        self.staged.iter().for_each(|(_, copies)| copies.outputs.record(commands));
    }

    /// The target as a buffer that executes ours sees it. `keeper` puts this execution's copies aside.
    pub fn nested(&self, device: &Device, first_result: Option<u32>, keeper: Option<Commands>) -> Self {
        let results = self.results.map(|result| Some(first_result? + result?));
        let staged = self.staged.clone().and_then(|(recorded, copies)| match keeper {
            Some(commands) => Ok((recorded, Arc::new(copies.duplicate(&device.gpu, commands).map_err(|_| NO_MEMORY)?))),
            None => Ok((recorded, copies)),
        });
        Self { staged, results, ..self.clone() }
    }
}

/// Whole copies of the smallest of these buffers, up to a budget.
fn smallest(mut buffers: Vec<Arc<Buffer>>, budget: u64) -> Vec<Need> {
    buffers.retain(|buffer| buffer.is_copyable_unasked());
    buffers.sort_by_key(|buffer| (buffer.size, buffer.life.key));
    let within_budget = |total: &mut u64, buffer: &Arc<Buffer>| {
        *total += buffer.size;
        (*total <= budget).then(|| Need::buffer(buffer, 0, buffer.size, true))
    };
    buffers.iter().scan(0, within_budget).collect()
}

impl Recorded {
    fn new(
        site: &Site,
        id: u64,
        program: &Arc<Program>,
        grid: Grid,
        arguments: (vk::Buffer, u64),
    ) -> Result<Self, String> {
        let (device, recording) = (site.device, site.recording);
        let compute = program.compute.as_ref().ok_or("no compute shader is bound")?;
        let protected = site.protected.then_some("its command buffer is protected");
        let grouped = device.is_group.then_some("it runs on a group of several GPUs");
        if let Some(reason) = compute.refusal.or(protected).or(grouped) {
            return Err(reason.into());
        }
        let unreadable = |error| format!("its module cannot be read: {error}");
        let module = Module::parse(&compute.shader.module).map_err(unreadable)?;
        let entry = module.compute_entry_point(&compute.shader.entry_point).map_err(unreadable)?;

        let mut bindings = Bindings::default();
        for op in &recording.ops {
            if let Op::Bind(change) = op {
                bindings.apply(change, &recording.words);
            }
        }
        let bound = |(number, source, offsets): (u32, &SetSource, &[u32])| {
            let bound = match source {
                SetSource::Bound(index) => Bound::Handle(recording.set_handles[*index as usize]),
                SetSource::Pushed(set) => Bound::Pushed(set.clone()),
            };
            (number, bound, offsets.to_vec())
        };
        let sets = bindings.sets(&recording.words).map(bound).collect();
        let mut push_constants = bindings.push_constants;
        push_constants.resize(compute.push_constant_bytes as usize, 0);

        let arguments = grid.indirect.then(|| {
            let buffer = device.objects.buffers.get(arguments.0).filter(|buffer| buffer.is_copyable());
            let buffer = buffer.ok_or("its indirect arguments are in a sparse or external buffer")?;
            Ok::<_, &str>(Need::buffer(&buffer, arguments.1, size_of::<vk::DispatchIndirectCommand>() as u64, false))
        });
        let (shader, origin) = (compute.shader.clone(), device.origin.clone());
        Ok(Self {
            dispatch: Dispatch { id, shader, origin, grid, push_constants, ..Dispatch::default() },
            program: program.clone(),
            arguments: arguments.transpose()?,
            uses_addresses: module.uses_device_addresses(),
            resources: module.resources(&entry),
            sets,
            can_copy_depth: device.family(site.family).queue_flags.contains(vk::QueueFlags::GRAPHICS),
        })
    }

    /// The bound sets as they are now.
    pub fn sets(&self, device: &Device) -> Sets {
        let resolve = |(number, bound, offsets): &(u32, Bound, Vec<u32>)| {
            let set = match bound {
                Bound::Handle(handle) => device.objects.sets.get(*handle)?,
                Bound::Pushed(set) => set.clone(),
            };
            Some((*number, (set, offsets.clone())))
        };
        self.sets.iter().filter_map(resolve).collect()
    }

    /// Every buffer that a pointer could name. Which ones are reached is known only from the contents.
    pub fn addressable(&self, device: &Device) -> Vec<Arc<Buffer>> {
        let mut buffers = if self.uses_addresses { device.objects.buffers.collect(Arc::clone) } else { Vec::new() };
        buffers.retain(|buffer| buffer.is_alive() && buffer.addressable().is_some());
        buffers
    }

    pub fn needs(&self, device: &Device, sets: &Sets) -> Needs {
        let mut needs = Needs::of(&self.resources, sets, self.can_copy_depth);
        let is_pushed = |buffer: &Arc<Buffer>| {
            let table = Relocation::new(buffer.addressable().map(|range| (range.address, buffer.size, 0)));
            buffer.is_copyable() && table.targets(&self.dispatch.push_constants).next().is_some()
        };
        let (pushed, others): (Vec<_>, _) = self.addressable(device).into_iter().partition(is_pushed);
        needs.list.extend(pushed.iter().map(|buffer| Need::buffer(buffer, 0, buffer.size, true)));
        needs.list.extend(smallest(others, ADDRESSABLE_BYTES));
        needs.list.extend(self.arguments.clone());
        needs
    }
}
