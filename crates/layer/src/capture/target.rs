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

use super::needs::{Need, Needs, Sets};
use super::requests::Request;
use super::staging::Copies;
use crate::device::Device;
use crate::recording::{Arguments, Encoder, ExecutedSecondary, Op, Stamp};
use crate::tracking::{Bindings, Buffer, Pin, Program, Set, SetSource};

/// This much is copied of buffers that an update after bind may yet name. Larger ones are copied at submission.
const SPARE_BYTES: u64 = 256 << 20;
/// This much is copied of buffers that a pointer in another buffer may name.
pub(super) const ADDRESSABLE_BYTES: u64 = 2 << 30;
pub(super) const NO_MEMORY: &str = "the device has no mappable memory left for copies of its resources";

/// A set that is bound. The contents behind a handle can still change until the submit.
enum Bound {
    Handle(vk::DescriptorSet),
    Pushed(Arc<Set>),
}

/// What is fixed once the dispatch is recorded.
pub(super) struct Recorded {
    /// The dispatch without its resources, which are described once it is submitted.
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
pub(super) struct Target {
    pub dispatch_id: DispatchId,
    pub request: &'static Request,
    /// The error says why the dispatch cannot be captured. The launcher hears it when the dispatch is submitted.
    pub staged: Result<(Arc<Recorded>, Arc<Copies>), String>,
    /// The positions of its start and its end among the recording's timestamps.
    pub stamps: [Option<u32>; 2],
    _pin: Arc<Pin>,
}

impl Target {
    /// Records the copies of the dispatch's inputs.
    pub fn begin(
        request: &'static Request,
        encoder: &mut Encoder,
        dispatch_id: DispatchId,
        program: &Arc<Program>,
        grid: Grid,
        arguments: Arguments,
    ) -> Self {
        request.tell(Event::Recorded);
        let device = encoder.device.clone();
        // The lock keeps other threads from destroying a resource between our look at it and its pin.
        let mut pins = device.pins.lock();
        let mut keys = Vec::new();
        let staged = Recorded::new(encoder, dispatch_id, program, grid, arguments).and_then(|recorded| {
            let mut needs = recorded.needs(&device, &recorded.sets(&device));
            if needs.may_rebind_buffers {
                let mut bindable = device.objects.buffers.collect(Arc::clone);
                bindable.retain(|buffer| buffer.bindable);
                needs.list.extend(smallest(bindable, SPARE_BYTES));
            }
            keys.extend(needs.list.iter().flat_map(Need::keys));
            let copies = Copies::new(&device.gpu, needs.list).map_err(|_| NO_MEMORY)?;
            copies.inputs.record(encoder.commands());
            Ok((Arc::new(recorded), Arc::new(copies)))
        });
        Self { dispatch_id, request, staged, stamps: [None; 2], _pin: Arc::new(pins.pin(keys)) }
    }

    /// Records the copies of the dispatch's outputs.
    pub fn end(&mut self, commands: Commands, stamps: [Stamp; 2]) {
        self.stamps = stamps.map(Stamp::position);
        if let Ok((_, copies)) = &self.staged {
            copies.outputs.record(commands);
        }
    }

    /// The target as it is in the command buffer that has just executed ours.
    pub fn in_primary(&self, encoder: &mut Encoder, secondary: &ExecutedSecondary) -> Self {
        let stamps = self.stamps.map(|stamp| Some(secondary.first_stamp? + stamp?));
        let mut staged = self.staged.clone();
        // The secondary buffer may run again and overwrite its copies, so this execution's are put aside.
        if secondary.recording.is_simultaneous && secondary.can_add_commands {
            let gpu = encoder.device.gpu.clone();
            staged = staged.and_then(|(recorded, copies)| {
                Ok((recorded, Arc::new(copies.duplicate(&gpu, encoder.commands()).map_err(|_| NO_MEMORY)?)))
            });
        }
        Self { staged, stamps, ..self.clone() }
    }
}

/// The copy that gives an indirect dispatch's size.
fn arguments_need(device: &Device, arguments: Arguments) -> Result<Option<Need>, &'static str> {
    const SIZE: u64 = size_of::<vk::DispatchIndirectCommand>() as u64;
    let place = match arguments {
        Arguments::Direct => return Ok(None),
        Arguments::InBuffer(buffer, offset) => {
            device.objects.buffers.get(buffer).filter(|buffer| buffer.is_copyable()).map(|buffer| (buffer, offset))
        }
        Arguments::AtAddress(address) => device.objects.buffer_at(address, SIZE),
    };
    let (buffer, offset) = place.ok_or("its indirect arguments are in a sparse or external buffer")?;
    Ok(Some(Need::buffer(&buffer, offset, SIZE, false)))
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
        encoder: &Encoder,
        id: DispatchId,
        program: &Arc<Program>,
        grid: Grid,
        arguments: Arguments,
    ) -> Result<Self, String> {
        let (device, recording) = (&encoder.device, encoder.recording());
        let compute = program.compute.as_ref().ok_or("no compute shader is bound")?;
        let protected = encoder.destination.is_protected.then_some("its command buffer is protected");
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

        let (shader, origin) = (compute.shader.clone(), device.origin.clone());
        Ok(Self {
            dispatch: Dispatch { id, shader, origin, grid, push_constants, ..Dispatch::default() },
            program: program.clone(),
            arguments: arguments_need(device, arguments)?,
            addressing: module.uses_device_addresses().then_some(module),
            resources,
            sets,
            can_copy_depth: device.family(encoder.destination.family).queue_flags.contains(vk::QueueFlags::GRAPHICS),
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
