//! From dispatchable handles to our state.

use std::cell::{Cell, UnsafeCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::DispatchableHandle;

use crate::device::{Device, Instance, Queue};
use crate::session::guard;
use crate::timing::{Recorder, Recording};
use crate::tracking::HandleMap;

/// Vulkan has the program keep other threads away from a command buffer while it is recorded.
struct Slot(UnsafeCell<Recorder>);

// SAFETY: see above. Submitting only reads.
unsafe impl Sync for Slot {}

/// Instances and devices are keyed by the loader's dispatch table, which their children share.
pub static INSTANCES: HandleMap<usize, Arc<Instance>> = HandleMap::new();
pub static DEVICES: HandleMap<usize, Arc<Device>> = HandleMap::new();
pub static QUEUES: HandleMap<vk::Queue, Arc<Queue>> = HandleMap::new();
static RECORDERS: HandleMap<vk::CommandBuffer, Box<Slot>> = HandleMap::new();
/// Rises whenever a command buffer is freed, since its handle may then be used again.
static EPOCH: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// A thread records one command buffer for a while, so that costs no lock and no hash.
    static LAST: Cell<(usize, u64, *mut Recorder)> = const { Cell::new((0, 0, std::ptr::null_mut())) };
}

pub unsafe fn instance(child: impl DispatchableHandle) -> Option<Arc<Instance>> {
    // SAFETY: valid usage.
    INSTANCES.get((!child.is_null()).then(|| unsafe { child.dispatch_key() })?)
}

pub unsafe fn device(child: impl DispatchableHandle) -> Option<Arc<Device>> {
    // SAFETY: valid usage.
    DEVICES.get((!child.is_null()).then(|| unsafe { child.dispatch_key() })?)
}

/// Runs a hook that returns a result. The loader never calls us for a device that we did not see.
pub unsafe fn with_device(child: impl DispatchableHandle, hook: impl FnOnce(&Arc<Device>) -> vk::Result) -> vk::Result {
    // SAFETY: valid usage.
    unsafe { device(child) }.map_or(vk::Result::ERROR_DEVICE_LOST, |device| hook(&device))
}

/// Calls down, and then takes note of what succeeded.
pub unsafe fn after(
    child: impl DispatchableHandle,
    call: impl FnOnce(&vk::DeviceCommands) -> vk::Result,
    track: impl FnOnce(&Arc<Device>),
) -> vk::Result {
    let hook = |device: &Arc<Device>| {
        let result = call(device.next());
        if result == vk::Result::SUCCESS {
            guard(|| track(device));
        }
        result
    };
    // SAFETY: valid usage.
    unsafe { with_device(child, hook) }
}

/// Takes note, and then calls down. A destroyed object's handle can come back at once on another thread.
pub unsafe fn before<T: Default, U>(
    child: impl DispatchableHandle,
    track: impl FnOnce(&Arc<Device>) -> U,
    call: impl FnOnce(&vk::DeviceCommands) -> T,
) -> T {
    // SAFETY: valid usage.
    let Some(device) = (unsafe { device(child) }) else { return T::default() };
    guard(|| track(&device));
    call(device.next())
}

pub fn add_recorder(handle: vk::CommandBuffer, recorder: Recorder) {
    RECORDERS.insert(handle, Box::new(Slot(UnsafeCell::new(recorder))));
}

pub fn remove_recorders(handles: impl IntoIterator<Item = vk::CommandBuffer>) {
    EPOCH.fetch_add(1, Ordering::Relaxed);
    handles.into_iter().for_each(|handle| drop(RECORDERS.remove(handle)));
}

/// The last complete recording of a command buffer that is being submitted or executed.
pub unsafe fn finished(handle: vk::CommandBuffer) -> Option<Arc<Recording>> {
    // SAFETY: valid usage: such a buffer is not being recorded.
    RECORDERS.with(handle, |slot| unsafe { (*slot.0.get()).finished.clone() }).flatten()
}

#[inline]
unsafe fn recorder<'a>(handle: vk::CommandBuffer) -> Option<&'a mut Recorder> {
    let epoch = EPOCH.load(Ordering::Relaxed);
    let recorder = match LAST.get() {
        (last, seen, recorder) if (last, seen) == (handle.as_raw(), epoch) => recorder,
        _ => {
            let recorder = RECORDERS.with(handle, |slot| slot.0.get())?;
            LAST.set((handle.as_raw(), epoch, recorder));
            recorder
        }
    };
    // SAFETY: the box stays until the buffer is freed, and valid usage keeps other threads away.
    unsafe { recorder.as_mut() }
}

/// The shape of every hook on a command buffer. What `before` returns goes to `after`.
#[inline]
pub unsafe fn around<T, R: Default>(
    handle: vk::CommandBuffer,
    before: impl FnOnce(&mut Recorder) -> T,
    call: impl FnOnce(&vk::DeviceCommands) -> R,
    after: impl FnOnce(&mut Recorder, T),
) -> R {
    // SAFETY: valid usage.
    unsafe { around_on_device(handle, before, |device| call(device.next()), after) }
}

/// As [`around`], for a command that the bindings may lack.
#[inline]
pub unsafe fn around_on_device<T, R: Default>(
    handle: vk::CommandBuffer,
    before: impl FnOnce(&mut Recorder) -> T,
    call: impl FnOnce(&Device) -> R,
    after: impl FnOnce(&mut Recorder, T),
) -> R {
    // SAFETY: valid usage.
    let Some(recorder) = (unsafe { recorder(handle) }) else {
        // SAFETY: valid usage.
        return unsafe { device(handle) }.map(|device| call(&device)).unwrap_or_default();
    };
    let started = guard(|| before(recorder));
    let result = call(&recorder.device);
    guard(|| started.map(|started| after(recorder, started)));
    result
}

/// For a command that only changes what we track.
#[inline]
pub unsafe fn noting<R: Default>(
    handle: vk::CommandBuffer,
    note: impl FnOnce(&mut Recorder),
    call: impl FnOnce(&vk::DeviceCommands) -> R,
) -> R {
    // SAFETY: valid usage.
    unsafe { around(handle, note, call, |_, ()| ()) }
}
