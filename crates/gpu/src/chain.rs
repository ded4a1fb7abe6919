//! Reads `pNext` chains, and changes them in a copy: a program's chain may be read-only memory,
//! and may hold structures that are newer than our bindings.

use std::any::Any;
use std::ffi::c_void;

use vulkanalia::chain::input_chain;
use vulkanalia::vk::{self, InputChainStruct};

/// # Safety
/// `next` is null or a valid chain that lives for `'a`.
pub unsafe fn find<'a, T: InputChainStruct>(next: *const c_void) -> Option<&'a T> {
    // SAFETY: the caller's promise; a structure with `T`'s type is a `T`.
    unsafe {
        let found = input_chain(next).find(|node| node.as_base_ref().s_type == T::TYPE)?;
        std::ptr::from_ref(found.as_base_ref()).cast::<T>().as_ref()
    }
}

/// Larger than any structure in an input chain.
const NODE_WORDS: usize = 256;

/// A chain with one structure replaced. What precedes it is copied, and what follows is shared.
pub struct Replaced<T> {
    copies: Vec<Vec<u64>>,
    replacement: Box<T>,
}

impl<T: InputChainStruct + Copy> Replaced<T> {
    /// `None` if the chain has no `T`, or cannot be copied.
    ///
    /// # Safety
    /// `next` is null or a valid chain that outlives the result.
    pub unsafe fn new(next: *const c_void, edit: impl FnOnce(&mut T)) -> Option<Self> {
        // SAFETY: the caller's promise.
        let (mut replacement, nodes) = unsafe { (Box::new(*find::<T>(next)?), input_chain(next)) };
        edit(&mut replacement);
        let mut copies = Vec::new();
        for node in nodes {
            // SAFETY: the caller's promise.
            let base = unsafe { node.as_base_ref() };
            if base.s_type == T::TYPE {
                break;
            }
            copies.push(copy_of_unknown_size(base)?);
        }
        let mut following = (&raw const *replacement).expose_provenance();
        for copy in copies.iter_mut().rev() {
            let next_field = copy.as_mut_ptr().cast::<vk::BaseInStructure>();
            // SAFETY: the copy starts with a structure's header, and is aligned for one.
            unsafe { (*next_field).next = std::ptr::with_exposed_provenance(following) };
            following = copy.as_ptr().expose_provenance();
        }
        Some(Self { copies, replacement })
    }

    pub fn head(&self) -> *const c_void {
        self.copies.first().map_or((&raw const *self.replacement).cast(), |first| first.as_ptr().cast())
    }
}

/// A chain with any number of structures replaced or added.
pub struct Edited {
    head: *const c_void,
    kept: Vec<Box<dyn Any>>,
}

impl Edited {
    /// # Safety
    /// `next` is null or a valid chain that outlives the result.
    pub unsafe fn new(next: *const c_void) -> Self {
        Self { head: next, kept: Vec::new() }
    }

    pub fn head(&self) -> *const c_void {
        self.head
    }

    /// Whether the chain had a `T` to change. `None` if it cannot be copied.
    pub fn change<T: InputChainStruct + Copy + 'static>(&mut self, edit: impl FnOnce(&mut T)) -> Option<bool> {
        // SAFETY: the chain is the one promised to `new`, or one that we keep.
        let replaced = unsafe {
            if find::<T>(self.head).is_none() {
                return Some(false);
            }
            Box::new(Replaced::new(self.head, edit)?)
        };
        self.head = replaced.head();
        self.kept.push(replaced);
        Some(true)
    }

    /// Changes the chain's `T`, or else a new one at its head.
    pub fn change_or_add<T: InputChainStruct + Copy + Default + 'static>(
        &mut self,
        edit: impl Fn(&mut T),
    ) -> Option<()> {
        if !self.change(&edit)? {
            let mut added = vec![T::default()];
            added.iter_mut().for_each(edit);
            let header = added.as_mut_ptr().cast::<vk::BaseInStructure>();
            // SAFETY: every structure of a chain starts with this header.
            unsafe { (*header).next = self.head.cast() };
            self.head = header.cast();
            self.kept.push(Box::new(added));
        }
        Some(())
    }
}

/// A structure's size cannot be known, so the kernel copies as much as is readable after its start.
fn copy_of_unknown_size(node: &vk::BaseInStructure) -> Option<Vec<u64>> {
    const PAGE: usize = 4096;
    let mut copy = vec![0u64; NODE_WORDS];
    let (start, size) = (std::ptr::from_ref(node).expose_provenance(), size_of_val(&copy[..]));
    let in_first_page = (PAGE - start % PAGE).min(size);
    let piece =
        |address: usize, iov_len| libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len };
    let from = [piece(start, in_first_page), piece(start + in_first_page, size - in_first_page)];
    let to = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: size };
    // SAFETY: the destination is ours and large enough; an unreadable source only shortens the copy.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), 2, 0) };
    (copied >= in_first_page as isize).then_some(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_structure_is_replaced_behind_an_unknown_one_and_the_original_is_untouched() {
        let last = vk::ProtectedSubmitInfo::default();
        let target = vk::DeviceGroupSubmitInfo { next: (&raw const last).cast(), ..Default::default() };
        let unknown: [u64; 4] = [2_000_000_000, (&raw const target).expose_provenance() as u64, 7, 9];
        // SAFETY: the chain is valid and outlives its copy.
        unsafe {
            let edit = |info: &mut vk::DeviceGroupSubmitInfo| info.command_buffer_count = 3;
            let copy = Replaced::new(unknown.as_ptr().cast(), edit).unwrap();
            assert_eq!(find::<vk::DeviceGroupSubmitInfo>(copy.head()).unwrap().command_buffer_count, 3);
            assert!(std::ptr::eq(find::<vk::ProtectedSubmitInfo>(copy.head()).unwrap(), &last));
            assert_eq!(copy.head().cast::<[u64; 4]>().read()[2..], [7, 9]);
        }
        assert_eq!(target.command_buffer_count, 0);
    }
}
