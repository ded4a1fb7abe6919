//! The memory that probes write. A device allows few allocations, so small ranges share one.

use std::sync::Arc;

use parking_lot::Mutex;
use shaderprof_gpu::{self as gpu, Buffer, Placement};
use vulkanalia::vk;

use super::budget::Budget;

const LIMIT_MIB: u64 = 1024;
/// A GPU may let the host map only 256 MiB of its memory, which programs need, so probes take no more than this of it.
const MAPPED_ON_DEVICE_BYTES: u64 = 16 << 20;
const BLOCK_BYTES: u64 = 1 << 20;
/// Ranges start at a cache line, so that the atomics of two shaders do not meet.
const ALIGNMENT: u64 = 128;

/// Bytes that stay until the device goes.
#[derive(Clone, Copy)]
pub struct ArenaRange {
    block: usize,
    offset: u64,
    pub address: u64,
    pub buffer: vk::Buffer,
    pub is_on_device: bool,
}

impl ArenaRange {
    /// The buffer and offset of a word.
    pub fn place(&self, word: u32) -> (vk::Buffer, u64) {
        (self.buffer, self.offset + u64::from(word) * 4)
    }
}

/// The kinds of memory that ranges come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    MappedOnDevice,
    OnDevice,
    Host,
}

#[derive(Default)]
struct Blocks {
    buffers: Vec<Arc<Buffer>>,
    /// For each kind, what is left of the newest shared block, and the size of all blocks.
    rest: [Option<ArenaRange>; 3],
    bytes: [u64; 3],
}

pub struct Arena {
    device: Arc<gpu::Device>,
    families: Vec<u32>,
    budget: Budget,
    blocks: Mutex<Blocks>,
}

impl Arena {
    pub fn new(device: Arc<gpu::Device>, families: Vec<u32>, budget: Budget) -> Self {
        Self { device, families, budget, blocks: Mutex::default() }
    }

    /// A range that the host can read and write, in the device's memory if there is any to spare.
    pub fn allocate(&self, bytes: u64) -> Result<ArenaRange, String> {
        self.take(Kind::MappedOnDevice, bytes).or_else(|_| self.take(Kind::Host, bytes))
    }

    /// As [`Self::allocate`], for a map. On a GPU with memory of its own, the range is neither mapped nor zeroed, and
    /// comes with another to copy it to.
    pub fn allocate_large(&self, bytes: u64) -> Result<(ArenaRange, Option<ArenaRange>), String> {
        if !self.device.has_own_memory() {
            return Ok((self.allocate(bytes)?, None));
        }
        let on_host = self.take(Kind::Host, bytes)?;
        Ok(self.take(Kind::OnDevice, bytes).map_or((on_host, None), |on_device| (on_device, Some(on_host))))
    }

    fn take(&self, kind: Kind, bytes: u64) -> Result<ArenaRange, String> {
        let (bytes, mut blocks) = (bytes.next_multiple_of(ALIGNMENT), self.blocks.lock());
        if bytes > BLOCK_BYTES / 2 {
            return self.add_block(&mut blocks, kind, bytes);
        }
        let range = match blocks.rest[kind as usize].filter(|rest| rest.offset + bytes <= BLOCK_BYTES) {
            Some(rest) => rest,
            None => self.add_block(&mut blocks, kind, BLOCK_BYTES)?,
        };
        let rest = ArenaRange { offset: range.offset + bytes, address: range.address + bytes, ..range };
        blocks.rest[kind as usize] = Some(rest);
        Ok(range)
    }

    fn add_block(&self, blocks: &mut Blocks, kind: Kind, bytes: u64) -> Result<ArenaRange, String> {
        const NO_MEMORY: &str = "the device had no memory left for probes";
        // Whatever is on the device has a copy on the host, so it does not count a second time.
        let counted = blocks.bytes[Kind::MappedOnDevice as usize] + blocks.bytes[Kind::Host as usize];
        if kind != Kind::OnDevice && counted + bytes > LIMIT_MIB << 20 {
            return Err(format!("probes have reached their limit of {LIMIT_MIB} MiB of memory"));
        }
        let placement = [Placement::MappedOnDevice, Placement::OnDevice, Placement::Host][kind as usize];
        let (heap, taken) = (self.device.heap_for(placement).ok_or(NO_MEMORY)?, blocks.bytes[kind as usize]);
        let is_scarce =
            kind == Kind::MappedOnDevice && self.device.has_own_memory() && taken + bytes > MAPPED_ON_DEVICE_BYTES;
        if is_scarce || (kind != Kind::Host && !self.budget.allows(heap, taken, bytes)) {
            return Err(NO_MEMORY.into());
        }
        let usage = vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let buffer = Buffer::shared(&self.device, bytes, usage, placement, &self.families).map_err(|_| NO_MEMORY)?;
        // SAFETY: the buffer is new, so nothing else uses it.
        unsafe { buffer.fill(0, bytes, 0) };
        let (block, address) = (blocks.buffers.len(), buffer.address);
        let range = ArenaRange { block, offset: 0, address, buffer: buffer.handle(), is_on_device: kind != Kind::Host };
        blocks.buffers.push(Arc::new(buffer));
        blocks.bytes[kind as usize] += bytes;
        Ok(range)
    }

    fn buffer(&self, range: &ArenaRange) -> Option<Arc<Buffer>> {
        self.blocks.lock().buffers.get(range.block).cloned()
    }

    /// A copy of some of a range's bytes, which shaders may be adding to.
    pub fn read(&self, range: &ArenaRange, offset: u64, bytes: u64) -> Vec<u8> {
        // SAFETY: the buffers are released before the device is destroyed. The host writes a word only before it
        // makes that word known to readers.
        self.buffer(range).map(|buffer| unsafe { buffer.snapshot(range.offset + offset, bytes) }).unwrap_or_default()
    }

    /// Zeroes the start of a range that no shader is writing. It does nothing for a range that the host cannot map.
    pub fn clear(&self, range: &ArenaRange, bytes: u64) {
        if let Some(buffer) = self.buffer(range) {
            // SAFETY: the buffers are released before the device is destroyed. Only the collector clears and reads.
            unsafe { buffer.fill(range.offset, bytes, 0) };
        }
    }

    /// Writes words in the order given, each with its index in the range.
    pub fn write(&self, range: &ArenaRange, words: impl IntoIterator<Item = (u32, u32)>) {
        let Some(buffer) = self.buffer(range) else { return };
        for (index, word) in words {
            // SAFETY: the buffers are released before the device is destroyed, and ranges are aligned.
            unsafe { buffer.poke(range.place(index).1, word) };
        }
    }

    pub fn release(&self) {
        *self.blocks.lock() = Blocks::default();
    }
}
