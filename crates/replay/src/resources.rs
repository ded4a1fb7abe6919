//! Holds a dispatch's buffers and images on the device, and fills them, restores them and reads them back.
//!
//! They share blocks of memory, and are copied a block at a time, so the numbers of allocations and
//! of submits follow their bytes and not their count.

use std::cell::{Cell, OnceCell};
use std::io::{self, Read};

use shaderprof_capture::{Contents, Dispatch, Part, Relocation, Side, Stream};
use shaderprof_gpu::{Access, Buffer, Commands, Owned, PLANE_ALIGNMENT, Placement};
use vulkanalia::vk::{self, BufferUsageFlags as Usage};

use crate::activity::{self, Step};
use crate::blocks::{Block, Blocks, Place};
use crate::buffers::{self, BufferKind};
use crate::images::{self, Image};
use crate::transfer::{PageCache, Segment, Transfer};
use crate::{Context, Result};

pub(crate) const DEVICE_LOCAL: Placement = Placement::Like(vk::MemoryPropertyFlags::DEVICE_LOCAL);

pub(crate) struct Resources {
    buffer_layout: Blocks<BufferKind>,
    /// The device's buffer for each block of `buffer_layout`.
    blocks: Vec<Buffer>,
    // Fields are dropped in order, so the images go before their memory.
    pub images: Vec<Image>,
    _image_memory: Vec<Owned<vk::DeviceMemory>>,
    /// Where the images' texels lie while they are in buffers. A block's kind says whether the shader may write them.
    texel_layout: Blocks<bool>,
    /// Untouched copies of the inputs that the shader may overwrite, each with the index of its block.
    pristine_blocks: Vec<(usize, Buffer)>,
    pristine_texels: Vec<(usize, Buffer)>,
    /// Images are read back through this buffer, which holds the texels of one block.
    readback: OnceCell<Buffer>,
    block_in_readback: Cell<Option<usize>>,
    page_cache: PageCache,
    /// Turns the program's device addresses into this replay's.
    pub relocation: Relocation,
    /// Turns this replay's device addresses back into the program's.
    pub inverse_relocation: Relocation,
    transfer: Transfer,
}

impl Resources {
    pub fn new(context: &Context, dispatch: &Dispatch) -> Result<Self> {
        let buffer_layout = buffers::lay_out(context.adapter(), dispatch)?;
        let create = |block: &Block<BufferKind>| {
            allocate(context, block.size, block.kind.usage, Placement::Like(block.kind.memory))
        };
        let blocks: Vec<Buffer> = buffer_layout.blocks.iter().map(create).collect::<Result<_>>()?;
        let relocation = Relocation::new(dispatch.addresses.iter().map(|range| {
            let Place { block, start } = buffer_layout.places[range.buffer];
            (range.address, range.size, blocks[block].address + start + range.offset)
        }));

        let (images, image_memory) = images::create(context, dispatch)?;
        let (writable, mut texel_layout) = (dispatch.writable_parts(), Blocks::new());
        for (index, image) in images.iter().enumerate() {
            let is_writable = writable.contains(&Part::Image(index));
            texel_layout.add(is_writable, image.packed_size(), |free| free.next_multiple_of(PLANE_ALIGNMENT));
        }
        let sizes = blocks.iter().map(|block| block.size).chain(texel_layout.blocks.iter().map(|block| block.size));
        Ok(Self {
            transfer: Transfer::new(context, sizes.max().unwrap_or(0))?,
            buffer_layout,
            blocks,
            images,
            _image_memory: image_memory,
            texel_layout,
            pristine_blocks: Vec::new(),
            pristine_texels: Vec::new(),
            readback: OnceCell::new(),
            block_in_readback: Cell::new(None),
            page_cache: PageCache::default(),
            inverse_relocation: relocation.inverse(),
            relocation,
        })
    }

    /// The device's buffer that holds one of the dispatch's, and the offset at which it starts there.
    pub fn buffer(&self, index: usize) -> (vk::Buffer, u64) {
        let Place { block, start } = self.buffer_layout.places[index];
        (self.blocks[block].handle(), start)
    }

    /// The device's buffers, which hold all of the dispatch's.
    pub fn blocks(&self) -> &[Buffer] {
        &self.blocks
    }

    /// Where one of the dispatch's buffers lies among those.
    pub fn place(&self, index: usize) -> Place {
        self.buffer_layout.places[index]
    }

    /// The images of a block of texels, each with its offset there.
    fn images_in(&self, block: usize) -> Vec<(&Image, u64)> {
        let Blocks { blocks, places, .. } = &self.texel_layout;
        blocks[block].members.iter().map(|&index| (&self.images[index], places[index].start)).collect()
    }

    /// Loads the inputs. With `restorable`, a second copy is kept of whatever the shader may write.
    pub fn fill(
        &mut self,
        context: &Context,
        dispatch: &Dispatch,
        contents: &dyn Contents,
        restorable: bool,
        progress: &dyn Fn(u64),
    ) -> Result<()> {
        self.forget_reads();
        let input =
            |part| io::Result::<Stream>::Ok(contents.open(part, Side::Input)?.unwrap_or(Box::new(io::repeat(0))));
        let new_copy = |size| allocate(context, size, Usage::empty(), DEVICE_LOCAL);
        for (index, block) in self.buffer_layout.blocks.iter().enumerate() {
            let pristine = (restorable && block.kind.writable).then(|| new_copy(block.size)).transpose()?;
            let targets = pristine.iter().chain([&self.blocks[index]]).map(Buffer::handle).collect();
            let mut upload = self.transfer.upload(context, targets, progress);
            for &buffer in &block.members {
                let segment = (self.buffer_layout.places[buffer].start, dispatch.buffers[buffer].size);
                upload.add(segment, &mut self.relocation.stream(input(Part::Buffer(buffer))?))?;
            }
            upload.finish()?;
            if let Some(pristine) = pristine {
                self.pristine_blocks.push((index, pristine));
            }
        }
        for (index, block) in self.texel_layout.blocks.iter().enumerate() {
            let texels = new_copy(block.size)?;
            let mut upload = self.transfer.upload(context, vec![texels.handle()], progress);
            for &image in &block.members {
                let (start, mut source) = (self.texel_layout.places[image].start, input(Part::Image(image))?);
                for &(offset, size) in &self.images[image].segments {
                    upload.add((start + offset, size), &mut source)?;
                }
            }
            upload.finish()?;
            context.run(|commands| images::fill_from(commands, &self.images_in(index), texels.handle()))?;
            let is_writable = block.kind;
            if restorable && is_writable {
                self.pristine_texels.push((index, texels));
            }
        }
        Ok(())
    }

    /// Records the copies that put the inputs back. This must precede every run even if there are none, because it also
    /// drops what was cached from reading the last run's results.
    pub fn restore(&self, commands: Commands) {
        self.forget_reads();
        for (block, pristine) in &self.pristine_blocks {
            commands.copy((pristine.handle(), 0), (self.blocks[*block].handle(), 0), pristine.size);
        }
        for (block, texels) in &self.pristine_texels {
            images::fill_from(commands, &self.images_in(*block), texels.handle());
        }
    }

    /// Records commands that fill these images with `word`. `scratch` is the buffer that [`Self::readback`] gave.
    pub fn overwrite_images(&self, commands: Commands, indices: &[usize], scratch: vk::Buffer, word: u32) {
        commands.fill((scratch, 0), vk::WHOLE_SIZE, word);
        commands.barrier(Access::ALL, Access::ALL);
        images::fill_from(commands, &Vec::from_iter(indices.iter().map(|&index| (&self.images[index], 0))), scratch);
    }

    /// A buffer that is large enough for any block of texels.
    pub fn readback(&self, context: &Context) -> Result<&Buffer> {
        if let Some(buffer) = self.readback.get() {
            return Ok(buffer);
        }
        let size = self.texel_layout.blocks.iter().map(|block| block.size).fold(4, u64::max).next_multiple_of(4);
        let buffer = allocate(context, size, Usage::empty(), DEVICE_LOCAL)?;
        Ok(self.readback.get_or_init(|| buffer))
    }

    fn forget_reads(&self) {
        self.block_in_readback.set(None);
        self.page_cache.clear();
    }

    /// Calls `read` with a stream of these ranges of a part's contents. Addresses in them are as the program had them.
    pub fn read<T>(
        &self,
        context: &Context,
        part: Part,
        ranges: &[Segment],
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T> {
        match part {
            Part::Buffer(index) => {
                let Place { block, start } = self.buffer_layout.places[index];
                let segments: Vec<Segment> = ranges.iter().map(|(offset, size)| (start + offset, *size)).collect();
                let bytes = self.page_cache.read(&self.transfer, context, &self.blocks[block], &segments)?;
                Ok(read(&mut self.inverse_relocation.stream(bytes))?)
            }
            Part::Image(index) => {
                let (Place { block, start }, texels) = (self.texel_layout.places[index], self.readback(context)?);
                if self.block_in_readback.get() != Some(block) {
                    self.forget_reads();
                    context.run(|commands| images::copy_into(commands, &self.images_in(block), texels.handle()))?;
                    self.block_in_readback.set(Some(block));
                }
                let segments = ranges.iter().flat_map(|&range| within(&self.images[index].segments, range));
                let segments: Vec<Segment> = segments.map(|(offset, size)| (start + offset, size)).collect();
                Ok(read(&mut self.page_cache.read(&self.transfer, context, texels, &segments)?)?)
            }
        }
    }
}

/// Takes a range of the bytes that `segments` would have if they were joined, and finds where those bytes lie.
fn within(segments: &[Segment], (offset, size): Segment) -> impl Iterator<Item = Segment> {
    let overlap = move |joined: &mut u64, &(start, length): &Segment| {
        let (from, to) = (offset.max(*joined), (offset + size).min(*joined + length));
        let found = (from < to).then(|| (start + from - *joined, to - from));
        *joined += length;
        Some(found)
    };
    segments.iter().scan(0, overlap).flatten()
}

pub(crate) fn allocate(context: &Context, size: u64, usage: Usage, placement: Placement) -> Result<Buffer> {
    let _step = activity::step(Step::Preparing);
    Buffer::new(context.device(), size, usage, placement)
        .map_err(|_| context.adapter().lacks(format!("memory for a buffer of {size} bytes")))
}
