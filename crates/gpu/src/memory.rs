//! Buffers, each with an allocation of its own.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use vulkanalia::prelude::v1_2::*;

use crate::{Device, Owned};

type Flags = vk::MemoryPropertyFlags;

#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// Mapped, and cached if possible, for the host to read and write.
    Host,
    /// Mapped, and in the device's own memory.
    MappedOnDevice,
    /// In the device's own memory, and not in the part of it that can be mapped.
    OnDevice,
    /// In the memory type whose properties are nearest to these.
    Like(Flags),
}

impl Placement {
    /// Ranks a memory type with these properties. Lower is better, and `None` means that it will not do.
    fn rank(self, flags: Flags) -> Option<u32> {
        let ordinary = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
        let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let (required, wanted, decisive) = match self {
            Self::Host => (mapped, mapped | Flags::HOST_CACHED, Flags::HOST_CACHED),
            Self::MappedOnDevice => (mapped | Flags::DEVICE_LOCAL, ordinary, Flags::HOST_CACHED),
            Self::OnDevice if flags.contains(Flags::HOST_VISIBLE) => return None,
            Self::OnDevice => (Flags::DEVICE_LOCAL, Flags::DEVICE_LOCAL, Flags::empty()),
            Self::Like(wanted) => (Flags::empty(), wanted, Flags::DEVICE_LOCAL),
        };
        let differences = flags ^ wanted;
        (ordinary.contains(flags) && flags.contains(required))
            .then(|| differences.bits().count_ones() + 8 * u32::from(differences.intersects(decisive)))
    }
}

impl Device {
    fn best_type(&self, placement: Placement) -> Option<&vk::MemoryType> {
        let types = self.memory.memory_types.iter().take(self.memory.memory_type_count as usize);
        let ranked = types.filter_map(|memory| Some((placement.rank(memory.property_flags)?, memory)));
        ranked.min_by_key(|&(rank, _)| rank).map(|(_, memory)| memory)
    }

    /// The index and the size of the heap that a placement prefers.
    pub fn heap_for(&self, placement: Placement) -> Option<(usize, u64)> {
        let heap = self.best_type(placement)?.heap_index as usize;
        Some((heap, self.memory.memory_heaps.get(heap)?.size))
    }

    /// Whether the device's memory is apart from the host's, so that the host reads it slowly or not at all.
    pub fn has_own_memory(&self) -> bool {
        let is_cached = |memory: &vk::MemoryType| memory.property_flags.contains(Flags::HOST_CACHED);
        self.best_type(Placement::OnDevice).is_some()
            && !self.best_type(Placement::MappedOnDevice).is_some_and(is_cached)
    }
}

impl Owned<vk::DeviceMemory> {
    /// Tries each suitable memory type, best first, since the best may be a small heap.
    pub fn allocate(
        device: &Arc<Device>,
        requirements: vk::MemoryRequirements,
        placement: Placement,
        addressable: bool,
    ) -> VkResult<Self> {
        let allowed = (0..device.memory.memory_type_count.min(32))
            .filter(|index| requirements.memory_type_bits >> index & 1 == 1);
        let fits = |&index: &u32| {
            let heap = device.memory.memory_types[index as usize].heap_index;
            device.memory.memory_heaps.get(heap as usize).is_some_and(|heap| heap.size >= requirements.size)
        };
        let mut ranked: Vec<(u32, u32)> = allowed
            .filter(fits)
            .filter_map(|index| Some((placement.rank(device.memory_properties(index))?, index)))
            .collect();
        ranked.sort_unstable();
        let flags =
            vk::MemoryAllocateFlagsInfo { flags: vk::MemoryAllocateFlags::DEVICE_ADDRESS, ..Default::default() };
        let next = if addressable { (&raw const flags).cast() } else { std::ptr::null() };
        let allocate = |(_, memory_type_index)| {
            let info = vk::MemoryAllocateInfo {
                next,
                allocation_size: requirements.size,
                memory_type_index,
                ..Default::default()
            };
            // SAFETY: the type exists, and its heap is large enough.
            unsafe { Some(Self::new(device, device.allocate_memory(&info, None).ok()?)) }
        };
        ranked.into_iter().find_map(allocate).ok_or(vk::ErrorCode::OUT_OF_DEVICE_MEMORY)
    }
}

pub struct Buffer {
    // The buffer is declared first, so that it is destroyed before its memory is freed.
    handle: Owned<vk::Buffer>,
    _memory: Owned<vk::DeviceMemory>,
    pub size: u64,
    /// The device address, which is 0 unless the usage allows one.
    pub address: u64,
    mapped: Option<NonNull<u8>>,
}

// SAFETY: the mapping belongs to the buffer, and may be used from any thread.
unsafe impl Send for Buffer {}
// SAFETY: no safe method touches the mapped memory. Each one that reads or writes it through `&self` is unsafe, and is
// either atomic or has its caller rule out other threads' conflicting use of the range.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(device: &Arc<Device>, size: u64, usage: vk::BufferUsageFlags, placement: Placement) -> VkResult<Self> {
        Self::shared(device, size, usage, placement, &[])
    }

    /// A buffer that the queues of several `families` can use at once.
    pub fn shared(
        device: &Arc<Device>,
        size: u64,
        usage: vk::BufferUsageFlags,
        placement: Placement,
        families: &[u32],
    ) -> VkResult<Self> {
        let addressable = usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
        let usage = usage | vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let mut info = vk::BufferCreateInfo::builder().size(size.max(1)).usage(usage);
        if families.len() > 1 {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(families);
        }
        // SAFETY: the buffer is new, and is bound once, to memory that meets its requirements.
        unsafe {
            let handle = Owned::new(device, device.create_buffer(&info, None)?);
            let requirements = device.get_buffer_memory_requirements(*handle);
            let memory = Owned::allocate(device, requirements, placement, addressable)?;
            device.bind_buffer_memory(*handle, *memory, 0)?;
            let mapped = match placement {
                Placement::Host | Placement::MappedOnDevice => {
                    NonNull::new(device.map_memory(*memory, 0, vk::WHOLE_SIZE, Default::default())?.cast())
                }
                Placement::OnDevice | Placement::Like(_) => None,
            };
            let query = vk::BufferDeviceAddressInfo { buffer: *handle, ..Default::default() };
            let address = if addressable { device.get_buffer_device_address(&query) } else { 0 };
            Ok(Self { handle, _memory: memory, size, address, mapped })
        }
    }

    /// A mapped buffer for copies.
    pub fn staging(device: &Arc<Device>, size: u64) -> VkResult<Self> {
        Self::new(device, size, vk::BufferUsageFlags::empty(), Placement::Host)
    }

    pub fn handle(&self) -> vk::Buffer {
        *self.handle
    }

    /// Some of the mapped bytes. There are none if the range is outside the buffer, or the buffer is not mapped.
    ///
    /// # Safety
    /// The device lives, and neither it nor another thread writes the range while the result is in use.
    pub unsafe fn bytes(&self, offset: u64, size: u64) -> &[u8] {
        match self.mapped.filter(|_| offset.saturating_add(size) <= self.size) {
            // SAFETY: the range is inside the mapping.
            Some(start) => unsafe { std::slice::from_raw_parts(start.as_ptr().add(offset as usize), size as usize) },
            None => &[],
        }
    }

    /// # Safety
    /// The device lives, and neither it nor another thread uses the range during the call.
    pub unsafe fn fill(&self, offset: u64, size: u64, byte: u8) {
        if let Some(start) = self.mapped.filter(|_| offset.saturating_add(size) <= self.size) {
            // SAFETY: the range is inside the mapping.
            unsafe { start.add(offset as usize).write_bytes(byte, size as usize) }
        }
    }

    /// A copy of bytes that the device may be writing at this moment. It is empty if they are outside the buffer.
    ///
    /// # Safety
    /// The device lives, and no other thread writes the range during the call, not even with [`Self::poke`].
    pub unsafe fn snapshot(&self, offset: u64, size: u64) -> Vec<u8> {
        let Some(start) = self.mapped.filter(|_| offset.saturating_add(size) <= self.size) else { return Vec::new() };
        let mut bytes = vec![0; size as usize];
        // SAFETY: the range is inside the mapping.
        unsafe { start.as_ptr().add(offset as usize).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        bytes
    }

    /// Writes a word that the device may be reading at this moment, after all that was written before.
    ///
    /// # Safety
    /// The device lives, `offset` is a multiple of 4, and other threads use the word only through this method.
    pub unsafe fn poke(&self, offset: u64, word: u32) {
        if let Some(start) = self.mapped.filter(|_| offset.saturating_add(4) <= self.size) {
            // SAFETY: the word is aligned and inside the mapping.
            unsafe { AtomicU32::from_ptr(start.add(offset as usize).cast().as_ptr()) }.store(word, Ordering::SeqCst);
        }
    }

    /// Reads a 64-bit word that the device may be writing at this moment.
    ///
    /// # Safety
    /// The device lives, `offset` is a multiple of 8, and no other thread writes the word during the call.
    pub unsafe fn peek(&self, offset: u64) -> Option<u64> {
        let start = self.mapped.filter(|_| offset.saturating_add(8) <= self.size)?;
        // SAFETY: the word is aligned and inside the mapping.
        Some(unsafe { AtomicU64::from_ptr(start.add(offset as usize).cast().as_ptr()) }.load(Ordering::Acquire))
    }

    /// # Safety
    /// The device lives, and does not use the buffer while the result is in use.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the mapping covers the buffer.
        self.mapped
            .map_or(&mut [], |start| unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), self.size as usize) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discrete_gpu_gets_cached_staging_and_local_resources() {
        let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let types = [
            Flags::DEVICE_LOCAL | Flags::PROTECTED,
            Flags::DEVICE_LOCAL,
            mapped,
            mapped | Flags::DEVICE_LOCAL,
            mapped | Flags::HOST_CACHED,
        ];
        let best = |placement: Placement| (0..types.len()).filter_map(|i| Some((placement.rank(types[i])?, i))).min();
        assert_eq!(best(Placement::Host), Some((0, 4)));
        assert_eq!(best(Placement::MappedOnDevice).map(|(_, index)| index), Some(3));
        assert_eq!(best(Placement::Like(Flags::DEVICE_LOCAL)), Some((0, 1)));
        assert_eq!(best(Placement::Like(Flags::DEVICE_LOCAL | mapped | Flags::HOST_CACHED)), Some((1, 3)));
    }
}
