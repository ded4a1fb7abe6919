//! The shape of the hooks that destroy an object which the layer may have pinned.

use std::sync::Arc;

use vulkanalia::prelude::v1_0::*;

use super::hook::Allocator;
use super::lookup;
use crate::descriptions::Description;
use crate::process::guard;
use crate::recording::ProfiledDevice;
use crate::session::Event;
use crate::tracking::{Destruction, ObjectKey, Objects, Program, key_of};

/// Picks the next layer's command that destroys an object of this type.
type Command<H> = fn(&vk::DeviceCommands) -> unsafe extern "system" fn(vk::Device, H, Allocator);

/// A copy of the program's allocation callbacks.
struct Callbacks(Option<vk::AllocationCallbacks>);

// SAFETY: these are only copied between threads, and are called inside one of the program's calls on the same device.
unsafe impl Send for Callbacks {}

impl Callbacks {
    fn pointer(&self) -> Allocator {
        self.0.as_ref().map_or(std::ptr::null(), std::ptr::from_ref)
    }
}

/// Stops tracking an object now, and destroys it as soon as it has no pin.
pub unsafe fn destroy<H: Handle<Repr = u64> + Send + 'static, T>(
    (handle, object, allocator): (vk::Device, H, Allocator),
    forget: impl FnOnce(&Objects) -> T,
    command: Command<H>,
) {
    let forget = |objects: &Objects| {
        forget(objects);
        None
    };
    // SAFETY: the hooks' contract holds.
    unsafe { destroy_program((handle, object, allocator), forget, command) }
}

/// As [`destroy`]. If `forget` returns a program, its description and its substitutes go when the object does.
pub unsafe fn destroy_program<H: Handle<Repr = u64> + Send + 'static>(
    (handle, object, allocator): (vk::Device, H, Allocator),
    forget: impl FnOnce(&Objects) -> Option<Arc<Program>>,
    command: Command<H>,
) {
    // SAFETY: the hooks' contract holds.
    let (Some(device), callbacks) = (unsafe { (lookup::device(handle), Callbacks(allocator.as_ref().copied())) })
    else {
        return;
    };
    let (program, owner) = (guard(|| forget(&device.objects)).flatten(), device.clone());
    let destruction = move || {
        let command = command(owner.next());
        // SAFETY: a substitute is an object of the same type, which the layer created without callbacks.
        let destroy_substitute = |raw| unsafe { command(handle, H::from_raw(raw), std::ptr::null()) };
        if let Some(program) = program {
            guard(|| retire(&owner, &program, &destroy_substitute));
        }
        // SAFETY: the program has asked for this, and a postponed destruction runs before the device's own.
        unsafe { command(handle, object, callbacks.pointer()) }
    };
    if device.session.captures() || device.keeps_descriptions() {
        guard(|| run_or_postpone(&device, key_of(object), Box::new(destruction)));
    } else {
        destruction();
    }
}

fn retire(device: &ProfiledDevice, program: &Program, destroy_substitute: &dyn Fn(u64)) {
    if let Some(description) = Description::of(program) {
        description.discard();
    }
    if device.session.settings.waits_for_orders() {
        device.objects.remove_name(program.id);
        device.session.trace(|| Event::Destroyed(program.id));
    }
    for tool in device.tools() {
        tool.program_destroyed(program, destroy_substitute);
    }
}

/// Also runs the earlier destructions that have become due. Each can make others due, by dropping a description.
fn run_or_postpone(device: &ProfiledDevice, object: ObjectKey, destruction: Destruction) {
    let mut due = Vec::from_iter(device.pins.lock().postpone(object, destruction));
    loop {
        for destruction in due {
            destruction();
        }
        due = device.pins.lock().take_due();
        if due.is_empty() {
            return;
        }
    }
}
