//! Finds our state for a dispatchable handle, and gives hooks their common shapes.

use std::cell::{Cell, UnsafeCell};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::DispatchableHandle;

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

struct Slot(UnsafeCell<CommandBuffer>);

// SAFETY: a command buffer is changed only while it is recorded, when the hooks' contract keeps other threads away.
unsafe impl Sync for Slot {}

/// Instances and devices are keyed by the loader's dispatch table, which their children share.
pub static INSTANCES: HandleMap<usize, HookedInstance> = HandleMap::new();
pub static DEVICES: HandleMap<usize, Arc<ProfiledDevice>> = HandleMap::new();
pub static QUEUES: HandleMap<vk::Queue, Arc<ProfiledQueue>> = HandleMap::new();
static COMMAND_BUFFERS: HandleMap<vk::CommandBuffer, Box<Slot>> = HandleMap::new();
/// This rises whenever a command buffer is freed, since its handle may then be used again.
static EPOCH: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// The handle that this thread last looked up, the epoch at that time, and what it found. A thread records one
    /// command buffer for a while, so most commands need no lock and no hash.
    static LAST: Cell<(usize, u64, *mut CommandBuffer)> = const { Cell::new((0, 0, std::ptr::null_mut())) };
}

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
    COMMAND_BUFFERS.insert(handle, Box::new(Slot(UnsafeCell::new(buffer))));
}

pub fn remove_command_buffers(handles: impl IntoIterator<Item = vk::CommandBuffer>) {
    EPOCH.fetch_add(1, Ordering::Relaxed);
    for handle in handles {
        COMMAND_BUFFERS.remove(handle);
    }
}

/// The last complete recording of a command buffer that is being submitted or executed.
pub unsafe fn recording(handle: vk::CommandBuffer) -> Option<Arc<Recording>> {
    // SAFETY: by the hooks' contract, such a buffer is not being recorded.
    COMMAND_BUFFERS.with(handle, |slot| unsafe { (*slot.0.get()).recording.clone() }).flatten()
}

#[inline]
unsafe fn command_buffer<'a>(handle: vk::CommandBuffer) -> Option<&'a mut CommandBuffer> {
    #[cold]
    fn find(handle: vk::CommandBuffer, epoch: u64) -> Option<*mut CommandBuffer> {
        COMMAND_BUFFERS.with(handle, |slot| slot.0.get()).inspect(|&found| LAST.set((handle.as_raw(), epoch, found)))
    }
    let epoch = EPOCH.load(Ordering::Relaxed);
    let buffer = match LAST.get() {
        (last, seen, buffer) if (last, seen) == (handle.as_raw(), epoch) => buffer,
        _ => find(handle, epoch)?,
    };
    // SAFETY: the box stays until the buffer is freed, and the hooks' contract keeps other threads away from it.
    unsafe { buffer.as_mut() }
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
        guard(|| change(buffer));
        call(buffer.device.next())
    }
}

/// The shape of every hook on a command. What `before` returns goes to `after`.
#[inline(always)]
pub unsafe fn around<T, R: Default>(
    handle: vk::CommandBuffer,
    before: impl FnOnce(&mut Recorder) -> T,
    call: impl FnOnce(&Device) -> R,
    after: impl FnOnce(&mut Recorder, T),
) -> R {
    // SAFETY: the hooks' contract holds.
    let Some(recorder) = (unsafe { command_buffer(handle) }).and_then(|buffer| buffer.recorder.as_deref_mut()) else {
        // SAFETY: the hooks' contract holds.
        return unsafe { passing_through(handle, call) };
    };
    let started = guard(|| before(recorder));
    let result = call(&recorder.device);
    guard(|| started.map(|started| after(recorder, started)));
    result
}

/// Calls down for a command buffer that we have no recorder for.
#[cold]
unsafe fn passing_through<R: Default>(handle: vk::CommandBuffer, call: impl FnOnce(&Device) -> R) -> R {
    // SAFETY: the hooks' contract holds.
    unsafe { device(handle) }.map(|device| call(&device)).unwrap_or_default()
}

/// The shape of a hook on a command that only changes what we track.
#[inline(always)]
pub unsafe fn noting<R: Default>(
    handle: vk::CommandBuffer,
    note: impl FnOnce(&mut Recorder),
    call: impl FnOnce(&vk::DeviceCommands) -> R,
) -> R {
    // SAFETY: the hooks' contract holds.
    unsafe { around(handle, note, |device| call(device.next()), |_, ()| ()) }
}

/// The shape of a hook on a command that gets a row in the report.
#[inline(always)]
pub unsafe fn working<R: Default>(
    handle: vk::CommandBuffer,
    describe: impl FnOnce(&Recorder) -> Work,
    call: impl FnOnce(&Device) -> R,
) -> R {
    let start = |recorder: &mut Recorder| {
        let work = describe(recorder);
        recorder.start_work(&work);
        work
    };
    // SAFETY: the hooks' contract holds.
    unsafe { around(handle, start, call, |recorder, work| recorder.finish_work(&work)) }
}
