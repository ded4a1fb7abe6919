//! The chosen dispatch, as it is recorded.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::DispatchId;
use shaderprof_capture::{Dispatch, Grid, Relocation};
use shaderprof_gpu::Commands;
use shaderprof_launch::Event;
use shaderprof_spirv::{Capability, Module, Resource};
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
    /// Its module, if that follows device addresses.
    pub addressing: Option<Module>,
    resources: Vec<Resource>,
    sets: Vec<(u32, Bound, Vec<u32>)>,
    can_copy_depth: bool,
}

#[derive(Clone)]
pub struct Target {
    id: DispatchId,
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
        id: DispatchId,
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

    pub fn dispatch_id(&self) -> DispatchId {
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
        id: DispatchId,
        program: &Arc<Program>,
        grid: Grid,
        arguments: (vk::Buffer, u64),
    ) -> Result<Self, String> {
        let (device, recording) = (site.device, site.recording);
        let compute = program.compute.as_ref().ok_or("no compute shader is bound")?;
        let protected = site.protected.then_some("its command buffer is protected");
        let grouped = device.is_group.then_some("it runs on a group of several GPUs");
        let unreadable = compute.refusal.filter(|_| !compute.has_unfollowed_descriptors);
        if let Some(reason) = unreadable.or(protected).or(grouped) {
            return Err(reason.into());
        }
        let unreadable = |error| format!("its module cannot be read: {error}");
        let module = Module::parse(&compute.shader.module).map_err(unreadable)?;
        let entry = module.compute_entry_point(&compute.shader.entry_point).map_err(unreadable)?;
        let resources = module.resources(&entry);
        // How descriptors are bound does not matter to a shader that gets everything through pushed addresses.
        let uses_descriptors = !resources.is_empty()
            || module.capabilities().any(|capability| capability == Capability::DescriptorHeapEXT);
        if let Some(reason) = compute.refusal.filter(|_| uses_descriptors) {
            return Err(reason.into());
        }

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
        let pushed_bytes = match compute.push_constant_bytes {
            // With descriptor heaps there is no layout to give the size.
            0 => module.push_constant_extent(&entry).map_or(push_constants.len(), |bytes| bytes as usize),
            bytes => bytes as usize,
        };
        push_constants.resize(pushed_bytes.next_multiple_of(4), 0);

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
            addressing: module.uses_device_addresses().then_some(module),
            resources,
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
        let mut buffers =
            if self.addressing.is_some() { device.objects.buffers.collect(Arc::clone) } else { Vec::new() };
        buffers.retain(|buffer| buffer.is_alive() && buffer.addressable().is_some());
        buffers
    }

    /// The ranges of `table` that the dispatch's constants of every kind point into.
    pub fn named_by_constants<'a>(
        &self,
        table: &Relocation,
        inline: impl Iterator<Item = &'a [u8]>,
    ) -> BTreeSet<usize> {
        let mut found: BTreeSet<usize> = table.targets(&self.dispatch.push_constants).collect();
        found.extend(inline.flat_map(|bytes| table.targets(bytes)));
        found.extend(self.addressing.iter().flat_map(|module| table.module_targets(module, &self.dispatch.shader)));
        found
    }

    pub fn needs(&self, device: &Device, sets: &Sets) -> Needs {
        let mut needs = Needs::of(&self.resources, sets, self.can_copy_depth);
        let addressable = self.addressable(device);
        let inline = self.resources.iter().filter_map(|used| sets.get(&used.set)?.0.inline_data(used.binding));
        let named = self.named_by_constants(&address_table(&addressable), inline);
        let mut others = Vec::new();
        for (index, buffer) in addressable.into_iter().enumerate() {
            if named.contains(&index) && buffer.is_copyable() {
                needs.list.push(Need::buffer(&buffer, 0, buffer.size, true));
            } else {
                others.push(buffer);
            }
        }
        needs.list.extend(smallest(others, ADDRESSABLE_BYTES));
        needs.list.extend(self.arguments.clone());
        needs
    }
}

/// Finds which of these buffers a pointer names, by its index.
pub(super) fn address_table(buffers: &[Arc<Buffer>]) -> Relocation {
    Relocation::new(buffers.iter().map(|buffer| (buffer.address.load(Relaxed), buffer.size, 0)))
}
