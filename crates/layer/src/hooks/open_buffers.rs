//! Finds the recorder of a command buffer that is being recorded, with no lock and with few loads.
//!
//! Every recorded command starts here. Thread-local storage would do, but in a library that is loaded at run time each
//! use of it is a call into the dynamic linker.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

const SLOT_BITS: u32 = 8;
/// How many neighbouring slots a handle may take. If all are taken, its hooks use the map of all command buffers.
const CHOICES: usize = 8;
const FREE: usize = 0;

struct Slot<T> {
    handle: AtomicUsize,
    value: AtomicPtr<T>,
}

/// A table of pointers by handle. The calls for one handle must not overlap, which Vulkan has the program ensure.
/// So a slot's value is only ever read by whoever wrote it.
pub struct OpenBuffers<T>([Slot<T>; (1 << SLOT_BITS) + CHOICES]);

impl<T> OpenBuffers<T> {
    pub const fn new() -> Self {
        Self([const { Slot { handle: AtomicUsize::new(FREE), value: AtomicPtr::new(std::ptr::null_mut()) } }; _])
    }

    #[inline(always)]
    fn choices(&self, handle: usize) -> &[Slot<T>] {
        /// Multiplying by the golden ratio spreads addresses that are evenly spaced.
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let first = ((handle as u64).wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - SLOT_BITS)) as usize;
        &self.0[first..first + CHOICES]
    }

    #[inline(always)]
    fn slot_of(&self, handle: usize) -> Option<&Slot<T>> {
        self.choices(handle).iter().find(|slot| slot.handle.load(Relaxed) == handle)
    }

    #[inline(always)]
    pub fn get(&self, handle: usize) -> Option<*mut T> {
        self.slot_of(handle).map(|slot| slot.value.load(Relaxed))
    }

    /// Adds a handle that the table does not have, if there is room for it.
    pub fn insert(&self, handle: usize, value: *mut T) {
        let claim = |slot: &&Slot<T>| slot.handle.compare_exchange(FREE, handle, Acquire, Relaxed).is_ok();
        if let Some(slot) = self.choices(handle).iter().find(claim) {
            slot.value.store(value, Relaxed);
        }
    }

    pub fn remove(&self, handle: usize) {
        if let Some(slot) = self.slot_of(handle) {
            slot.handle.store(FREE, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_misses_handles_but_never_confuses_them_and_empties_again() {
        let table = OpenBuffers::<u8>::new();
        let handles: Vec<usize> = (1..=1000).map(|index| index * 4096).collect();
        let value = std::ptr::without_provenance_mut;
        for &handle in &handles {
            table.insert(handle, value(handle));
        }
        let is_found = |&handle: &usize| table.get(handle).inspect(|&found| assert_eq!(found, value(handle))).is_some();
        let found: Vec<bool> = handles.iter().map(is_found).collect();
        assert!(!found[..100].contains(&false) && found.contains(&false));

        for &handle in &handles {
            table.remove(handle);
        }
        table.insert(handles[999], value(handles[999]));
        assert_eq!(handles.iter().filter(|handle| is_found(handle)).collect::<Vec<_>>(), [&handles[999]]);
    }
}
