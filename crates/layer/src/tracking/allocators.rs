//! Which of the program's allocation callbacks a device's objects use.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use vulkanalia::vk;

/// The addresses of an allocator's data and of its function that frees.
type Identity = (usize, Option<usize>);

fn identity(callbacks: &vk::AllocationCallbacks) -> Identity {
    (callbacks.user_data.addr(), callbacks.free.map(|free| free as usize))
}

#[derive(Default)]
pub struct Allocators {
    of_device: OnceLock<Identity>,
    has_others: AtomicBool,
}

impl Allocators {
    pub fn note_device(&self, callbacks: Option<&vk::AllocationCallbacks>) {
        if let Some(callbacks) = callbacks {
            self.of_device.get_or_init(|| identity(callbacks));
        }
    }

    /// Notes the callbacks of a new object of a type that a description can keep alive.
    pub fn note_object(&self, callbacks: Option<&vk::AllocationCallbacks>) {
        if callbacks.is_some_and(|callbacks| self.of_device.get() != Some(&identity(callbacks))) {
            self.has_others.store(true, Ordering::Relaxed);
        }
    }

    /// Whether the driver allocates through the program. Vulkan allows that only on the thread of the program's call.
    pub fn device_has_callbacks(&self) -> bool {
        self.of_device.get().is_some()
    }

    /// Whether all objects so far can outlive the calls that destroy them. The device's allocator lasts as long as the
    /// device does, but any other may be gone as soon as its object is.
    pub fn allow_postponing(&self) -> bool {
        !self.has_others.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_allocator_other_than_the_devices_forbids_postponing() {
        let [engine, scratch] = [8, 16].map(|address| vk::AllocationCallbacks {
            user_data: std::ptr::without_provenance_mut(address),
            ..Default::default()
        });
        let allocators = Allocators::default();
        allocators.note_device(Some(&engine));
        let after = |callbacks| {
            allocators.note_object(callbacks);
            allocators.allow_postponing()
        };
        assert_eq!([None, Some(&engine), Some(&scratch), None].map(after), [true, true, false, false]);
    }
}
