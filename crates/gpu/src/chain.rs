//! Reads `pNext` chains, and changes them in a copy: a program's chain may be read-only memory,
//! and may hold structures that are newer than our bindings.

use std::any::Any;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use vulkanalia::chain::input_chain;
use vulkanalia::vk::{self, InputChainStruct};

use crate::size_table::SIZES;

/// # Safety
/// `next` is null or a valid chain that lives for `'a`.
pub unsafe fn find<'a, T: InputChainStruct>(next: *const c_void) -> Option<&'a T> {
    // SAFETY: the chain is valid for `'a`, and a structure with `T`'s type is a `T`.
    unsafe {
        let found = input_chain(next).find(|node| node.as_base_ref().s_type == T::TYPE)?;
        std::ptr::from_ref(found.as_base_ref()).cast::<T>().as_ref()
    }
}

/// The size in bytes of a structure that can be in a chain, if the Vulkan registry or the loader defines it.
fn size_of_type(s_type: vk::StructureType) -> Option<usize> {
    const { assert!(size_of::<usize>() == 8, "the table of sizes is for 64-bit targets") };
    match s_type {
        vk::StructureType::LOADER_INSTANCE_CREATE_INFO => Some(size_of::<vk::layer::LayerInstanceCreateInfo>()),
        vk::StructureType::LOADER_DEVICE_CREATE_INFO => Some(size_of::<vk::layer::LayerDeviceCreateInfo>()),
        _ => {
            let index = SIZES.binary_search_by_key(&s_type.as_raw(), |&(known, _)| known).ok()?;
            Some(SIZES[index].1.into())
        }
    }
}

/// Words that hold a structure. They are aligned for any, and keep the pointers and padding that are copied into them.
type Storage = Vec<MaybeUninit<u64>>;

/// A chain with one structure replaced. What precedes it is copied, and what follows is shared.
pub struct Replaced<T> {
    copies: Vec<Storage>,
    replacement: Box<T>,
}

impl<T: InputChainStruct + Copy> Replaced<T> {
    /// Returns `None` if the chain has no `T`, or cannot be copied.
    ///
    /// # Safety
    /// `next` is null or a valid chain that outlives the result.
    pub unsafe fn new(next: *const c_void, edit: impl FnOnce(&mut T)) -> Option<Self> {
        // SAFETY: the chain is valid for longer than this call.
        let (mut replacement, nodes) = unsafe { (Box::new(*find::<T>(next)?), input_chain(next)) };
        edit(&mut replacement);
        let mut copies = Vec::new();
        for node in nodes {
            // SAFETY: each node of a valid chain begins with its type and its link.
            let base = unsafe { node.as_base_ref() };
            if base.s_type == T::TYPE {
                break;
            }
            // SAFETY: the node is a whole structure of a valid chain.
            copies.push(unsafe { copy_of(base) }?);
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

    /// Returns whether the chain had a `T` to change, or `None` if it cannot be copied.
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

/// # Safety
/// `node` is the start of a whole structure of its type.
unsafe fn copy_of(node: *const vk::BaseInStructure) -> Option<Storage> {
    // SAFETY: a whole structure begins with its type.
    let Some(size) = size_of_type(unsafe { (*node).s_type }) else { return copy_of_unknown_size(node) };
    let mut copy = vec![MaybeUninit::zeroed(); size.div_ceil(8)];
    // SAFETY: the structure has this size, and the copy has at least as many bytes.
    unsafe { node.cast::<u8>().copy_to_nonoverlapping(copy.as_mut_ptr().cast(), size) };
    Some(copy)
}

/// Has the kernel copy as much as is readable after the start of a structure that is newer than our registry.
/// Sandboxes deny that call, and then there is no copy.
fn copy_of_unknown_size(node: *const vk::BaseInStructure) -> Option<Storage> {
    /// This is more than any known structure of an input chain has.
    const MOST_WORDS: usize = 256;
    let mut copy: Storage = vec![MaybeUninit::zeroed(); MOST_WORDS];
    shaderprof_os::memory::read_if_mapped(node.expose_provenance(), &mut copy).then_some(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generated_sizes_are_those_of_the_bindings() {
        fn check<T: InputChainStruct>() {
            assert_eq!(size_of_type(T::TYPE), Some(size_of::<T>()), "{:?}", T::TYPE);
        }
        check::<vk::PhysicalDeviceFeatures2>();
        check::<vk::PhysicalDeviceVulkan12Features>();
        check::<vk::TimelineSemaphoreSubmitInfo>();
        check::<vk::PipelineSampleLocationsStateCreateInfoEXT>();
        check::<vk::SamplerCustomBorderColorCreateInfoEXT>();
        check::<vk::layer::LayerDeviceCreateInfo>();
    }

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
