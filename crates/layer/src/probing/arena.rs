//! The memory that probes write. A device allows few allocations, so small ranges share one.

use std::sync::Arc;

use parking_lot::Mutex;
use shaderprof_gpu::{self as gpu, Buffer, Placement};
use vulkanalia::vk;

const LIMIT_MIB: u64 = 1024;
const BLOCK_BYTES: u64 = 1 << 20;
/// Ranges start at a cache line, so that the atomics of two shaders do not meet.
const ALIGNMENT: u64 = 128;

/// Zeroed bytes that stay until the device goes.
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

#[derive(Default)]
struct Blocks {
    buffers: Vec<Arc<Buffer>>,
    /// What is left of the newest shared block.
    rest: Option<ArenaRange>,
    bytes: u64,
}

pub struct Arena {
    device: Arc<gpu::Device>,
    families: Vec<u32>,
    blocks: Mutex<Blocks>,
}

impl Arena {
    pub fn new(device: Arc<gpu::Device>, families: Vec<u32>) -> Self {
        Self { device, families, blocks: Mutex::default() }
    }

    pub fn allocate(&self, bytes: u64) -> Result<ArenaRange, String> {
        let (bytes, mut blocks) = (bytes.next_multiple_of(ALIGNMENT), self.blocks.lock());
        if bytes > BLOCK_BYTES / 2 {
            return self.add_block(&mut blocks, bytes);
        }
        let range = match blocks.rest.filter(|rest| rest.offset + bytes <= BLOCK_BYTES) {
            Some(rest) => rest,
            None => self.add_block(&mut blocks, BLOCK_BYTES)?,
        };
        blocks.rest = Some(ArenaRange { offset: range.offset + bytes, address: range.address + bytes, ..range });
        Ok(range)
    }

    fn add_block(&self, blocks: &mut Blocks, bytes: u64) -> Result<ArenaRange, String> {
        if blocks.bytes + bytes > LIMIT_MIB << 20 {
            return Err(format!("probes have reached their limit of {LIMIT_MIB} MiB of memory"));
        }
        let usage = vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let create = |placement| Buffer::shared(&self.device, bytes, usage, placement, &self.families).ok();
        let on_device = create(Placement::MappedOnDevice);
        let is_on_device = on_device.is_some();
        let buffer = on_device.or_else(|| create(Placement::Host)).ok_or("the device had no memory left for probes")?;
        // SAFETY: the buffer is new, so nothing else uses it.
        unsafe { buffer.fill(0, bytes, 0) };
        let (block, address) = (blocks.buffers.len(), buffer.address);
        let range = ArenaRange { block, offset: 0, address, buffer: buffer.handle(), is_on_device };
        blocks.buffers.push(Arc::new(buffer));
        blocks.bytes += bytes;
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
