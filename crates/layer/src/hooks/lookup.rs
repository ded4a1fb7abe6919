//! Finds our state for a dispatchable handle, and gives hooks their common shapes.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::Arc;

use shaderprof_gpu as gpu;
use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::DispatchableHandle;

use super::open_buffers::OpenBuffers;
use crate::device::{Device, Instance};
use crate::process::{Process, guard};
use crate::recording::{CommandBuffer, ProfiledDevice, ProfiledQueue, Recorder, Recording, Work};
use crate::tracking::HandleMap;

/// An instance, with the process that created it.
#[derive(Clone)]
pub struct HookedInstance {
    pub base: Arc<Instance>,
    pub process: &'static Process,
}

impl Deref for HookedInstance {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.base
    }
}

struct CommandBufferCell(UnsafeCell<CommandBuffer>);

// SAFETY: a command buffer is changed only while it is recorded, when the hooks' contract keeps other threads away.
unsafe impl Sync for CommandBufferCell {}

/// Instances and devices are keyed by the loader's dispatch table, which their children share.
pub static INSTANCES: HandleMap<usize, HookedInstance> = HandleMap::new();
pub static DEVICES: HandleMap<usize, Arc<ProfiledDevice>> = HandleMap::new();
pub static QUEUES: HandleMap<vk::Queue, Arc<ProfiledQueue>> = HandleMap::new();
static COMMAND_BUFFERS: HandleMap<vk::CommandBuffer, Box<CommandBufferCell>> = HandleMap::new();
/// The recorders of the command buffers that are being recorded. Each is removed before it is dropped.
static RECORDERS: OpenBuffers<Recorder> = OpenBuffers::new();

pub unsafe fn instance(child: impl DispatchableHandle) -> Option<HookedInstance> {
    // SAFETY: the hooks' contract holds.
    INSTANCES.get((!child.is_null()).then(|| unsafe { child.dispatch_key() })?)
}

pub unsafe fn device(child: impl DispatchableHandle) -> Option<Arc<ProfiledDevice>> {
    // SAFETY: the hooks' contract holds.
    DEVICES.get((!child.is_null()).then(|| unsafe { child.dispatch_key() })?)
}

/// Runs a hook that returns a result. The loader never calls us for a device that we did not see.
pub unsafe fn with_device(
    child: impl DispatchableHandle,
    hook: impl FnOnce(&Arc<ProfiledDevice>) -> vk::Result,
) -> vk::Result {
    // SAFETY: the hooks' contract holds.
    unsafe { device(child) }.map_or(vk::Result::ERROR_DEVICE_LOST, |device| hook(&device))
}

/// Calls down, and then takes note of what succeeded.
pub unsafe fn after(
    child: impl DispatchableHandle,
    call: impl FnOnce(&vk::DeviceCommands) -> vk::Result,
    track: impl FnOnce(&Arc<ProfiledDevice>),
) -> vk::Result {
    let hook = |device: &Arc<ProfiledDevice>| {
        let result = call(device.next());
        if result == vk::Result::SUCCESS {
            guard(|| track(device));
        }
        result
    };
    // SAFETY: the hooks' contract holds.
    unsafe { with_device(child, hook) }
}

/// Takes note, and then calls down. A destroyed object's handle can come back at once on another thread.
pub unsafe fn before<T: Default, U>(
    child: impl DispatchableHandle,
    track: impl FnOnce(&Arc<ProfiledDevice>) -> U,
    call: impl FnOnce(&vk::DeviceCommands) -> T,
) -> T {
    // SAFETY: the hooks' contract holds.
    let Some(device) = (unsafe { device(child) }) else { return T::default() };
    guard(|| track(&device));
    call(device.next())
}

pub fn add_command_buffer(handle: vk::CommandBuffer, buffer: CommandBuffer) {
    RECORDERS.remove(handle.as_raw());
    COMMAND_BUFFERS.insert(handle, Box::new(CommandBufferCell(UnsafeCell::new(buffer))));
}

pub fn remove_command_buffers(handles: impl IntoIterator<Item = vk::CommandBuffer>) {
    for handle in handles {
        RECORDERS.remove(handle.as_raw());
        COMMAND_BUFFERS.remove(handle);
    }
}

/// The last complete recording of a command buffer that is being submitted or executed.
pub unsafe fn recording(handle: vk::CommandBuffer) -> Option<Arc<Recording>> {
    // SAFETY: by the hooks' contract, such a buffer is not being recorded.
    COMMAND_BUFFERS.with(handle, |slot| unsafe { (*slot.0.get()).recording.clone() }).flatten()
}

unsafe fn command_buffer<'a>(handle: vk::CommandBuffer) -> Option<&'a mut CommandBuffer> {
    // SAFETY: the box stays until the buffer is freed, and the hooks' contract keeps other threads away from it.
    unsafe { COMMAND_BUFFERS.with(handle, |slot| slot.0.get())?.as_mut() }
}

#[inline(always)]
unsafe fn recorder<'a>(handle: vk::CommandBuffer) -> Option<&'a mut Recorder> {
    #[cold]
    unsafe fn from_map<'a>(handle: vk::CommandBuffer) -> Option<&'a mut Recorder> {
        // SAFETY: the hooks' contract holds.
        unsafe { command_buffer(handle) }?.recorder.as_deref_mut()
    }
    // SAFETY: a listed recorder is alive, and the hooks' contract keeps other threads away from it.
    unsafe { RECORDERS.get(handle.as_raw()).map_or_else(|| from_map(handle), |recorder| recorder.as_mut()) }
}

/// The recorder, if it can be found without a call. A hook that has nothing to note then needs no stack frame, which
/// for a repeated bind is most of its cost.
#[inline(always)]
pub unsafe fn peek<'a>(handle: vk::CommandBuffer) -> Option<&'a Recorder> {
    // SAFETY: a listed recorder is alive, and the hooks' contract keeps other threads away from it.
    unsafe { RECORDERS.get(handle.as_raw())?.as_ref() }
}

/// The shape of the hooks that begin and end a command buffer.
pub unsafe fn changing(
    handle: vk::CommandBuffer,
    change: impl FnOnce(&mut CommandBuffer),
    call: impl FnOnce(&vk::DeviceCommands) -> vk::Result,
) -> vk::Result {
    // SAFETY: the hooks' contract holds.
    unsafe {
        let Some(buffer) = command_buffer(handle) else { return with_device(handle, |device| call(device.next())) };
        RECORDERS.remove(handle.as_raw());
        guard(|| change(buffer));
        if let Some(recorder) = buffer.recorder.as_deref_mut() {
            RECORDERS.insert(handle.as_raw(), recorder);
        }
        call(buffer.device.next())
    }
}

/// The way to the layers below, for a command that is being recorded.
#[derive(Clone, Copy)]
pub struct Below<'a> {
    pub device: &'a Device,
    /// The device has this too, but at the end of a longer chain of pointers.
    gpu: &'a gpu::Device,
}

impl<'a> Below<'a> {
    #[cold]
    #[inline(never)]
    unsafe fn without_recorder(handle: vk::CommandBuffer) -> Option<Self> {
        // SAFETY: by the hooks' contract the device outlives the hook, and until its end the map of devices owns it.
        let device = unsafe { &*Arc::as_ptr(&device(handle)?.base) };
        Some(Self { device, gpu: &device.gpu })
    }

    #[inline(always)]
    pub fn next(self) -> &'a vk::DeviceCommands {
        &self.gpu.commands
    }
}

/// The shape of every hook on a command. What `before` returns goes to `after`.
#[inline(always)]
pub unsafe fn around<T, R: Default>(
    handle: vk::CommandBuffer,
    before: impl FnOnce(&mut Recorder) -> T,
    call: impl FnOnce(Below) -> R,
    after: impl FnOnce(&mut Recorder, T),
) -> R {
    // SAFETY: the hooks' contract holds.
    let mut recorder = unsafe { recorder(handle) };
    let started = recorder.as_mut().and_then(|recorder| guard(|| before(recorder)));
    let below = match &recorder {
        Some(recorder) => Some(Below { device: &recorder.device, gpu: recorder.gpu() }),
        // SAFETY: the hooks' contract holds.
        None => unsafe { Below::without_recorder(handle) },
    };
    // With only this one call, the closure is inlined, and the hook's arguments stay in registers.
    let Some(result) = below.map(call) else { return R::default() };
    if let (Some(recorder), Some(started)) = (recorder, started) {
        guard(|| after(recorder, started));
    }
    result
}

/// The shape of a hook on a command that only changes what we track.
#[inline(always)]
pub unsafe fn noting<R: Default>(
    handle: vk::CommandBuffer,
    note: impl FnOnce(&mut Recorder),
    call: impl FnOnce(&vk::DeviceCommands) -> R,
) -> R {
    // SAFETY: the hooks' contract holds.
    unsafe { around(handle, note, |below| call(below.next()), |_, ()| ()) }
}

/// The shape of a hook on a command that gets a row in the report.
#[inline(always)]
pub unsafe fn working<R: Default>(
    handle: vk::CommandBuffer,
    work: impl Fn() -> Work,
    call: impl FnOnce(Below) -> R,
) -> R {
    // SAFETY: the hooks' contract holds.
    unsafe { around(handle, |recorder| recorder.start_work(&work), call, |recorder, _| recorder.finish_work(&work)) }
}
