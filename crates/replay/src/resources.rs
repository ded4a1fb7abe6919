//! A dispatch's buffers and images on the device: filled, restored and read back.

use std::io::{self, Read};

use shaderprof_capture::{Contents, DescriptorKind, Dispatch, Part, Relocation, Side};
use shaderprof_gpu::{Buffer, Commands, Placement};
use vulkanalia::vk::{self, BufferUsageFlags as Usage};

use crate::images::{Image, image_uses};
use crate::transfer::{Segment, Transfer};
use crate::{Context, Result};

pub(crate) const DEVICE_LOCAL: Placement = Placement::Like(vk::MemoryPropertyFlags::DEVICE_LOCAL);
/// No device asks for more alignment of a descriptor's offset.
const MAX_ALIGNMENT: u64 = 256;

pub(crate) struct PlacedBuffer {
    pub buffer: Buffer,
    /// The contents start here, which makes every binding's offset aligned.
    pub start: u64,
}

pub(crate) struct Resources {
    pub buffers: Vec<PlacedBuffer>,
    pub images: Vec<Image>,
    /// The inputs of what the shader may write.
    pristine: Vec<(Part, Buffer)>,
    /// From the program's addresses to ours, and back.
    pub relocation: Relocation,
    back: Relocation,
    transfer: Transfer,
}

/// A buffer's usage, and the offsets in it with the alignment that each needs.
type BufferUse = (Usage, Vec<(u64, u64)>);

fn buffer_uses(context: &Context, dispatch: &Dispatch) -> Vec<BufferUse> {
    let limits = &context.adapter().properties.limits;
    let mut uses = vec![(Usage::empty(), Vec::new()); dispatch.buffers.len()];
    for (binding, range) in
        dispatch.descriptors().filter_map(|(binding, descriptor)| Some((binding, descriptor.buffer?)))
    {
        let (usage, alignment) = match binding.kind {
            DescriptorKind::UniformBuffer => (Usage::UNIFORM_BUFFER, limits.min_uniform_buffer_offset_alignment),
            DescriptorKind::UniformTexelBuffer => {
                (Usage::UNIFORM_TEXEL_BUFFER, limits.min_texel_buffer_offset_alignment)
            }
            DescriptorKind::StorageTexelBuffer => {
                (Usage::STORAGE_TEXEL_BUFFER, limits.min_texel_buffer_offset_alignment)
            }
            _ => (Usage::STORAGE_BUFFER, limits.min_storage_buffer_offset_alignment),
        };
        uses[range.buffer].0 |= usage;
        uses[range.buffer].1.push((range.offset, alignment));
    }
    for range in &dispatch.addresses {
        uses[range.buffer].0 |= Usage::SHADER_DEVICE_ADDRESS;
    }
    uses
}

impl Resources {
    pub fn new(context: &Context, dispatch: &Dispatch) -> Result<Self> {
        let place = |(described, (usage, offsets)): (&shaderprof_capture::Buffer, BufferUse)| {
            let aligns =
                |start: &u64| offsets.iter().all(|(offset, alignment)| (start + offset).is_multiple_of(*alignment));
            let start = (0..MAX_ALIGNMENT).find(aligns).ok_or_else(|| {
                context
                    .adapter()
                    .lacks("a buffer offset alignment (minStorageBufferOffsetAlignment) that fits overlapping bindings")
            })?;
            let placement = Placement::Like(vk::MemoryPropertyFlags::from_bits_truncate(described.memory.properties));
            Ok(PlacedBuffer { buffer: allocate(context, start + described.size, usage, placement)?, start })
        };
        let buffers: Vec<_> =
            dispatch.buffers.iter().zip(buffer_uses(context, dispatch)).map(place).collect::<Result<_>>()?;
        let images =
            dispatch.images.iter().zip(image_uses(dispatch)).map(|(image, uses)| Image::new(context, image, uses));
        let relocation = Relocation::new(dispatch.addresses.iter().map(|range| {
            let placed = &buffers[range.buffer];
            (range.address, range.size, placed.buffer.address + placed.start + range.offset)
        }));
        Ok(Self {
            images: images.collect::<Result<_>>()?,
            buffers,
            pristine: Vec::new(),
            back: relocation.inverse(),
            relocation,
            transfer: Transfer::new(context, dispatch.parts().map(|part| dispatch.size_of(part)).max().unwrap_or(0))?,
        })
    }

    /// With `restorable`, a second copy is kept of what the shader may write.
    pub fn fill(
        &mut self,
        context: &Context,
        dispatch: &Dispatch,
        contents: &dyn Contents,
        restorable: bool,
        progress: &dyn Fn(u64),
    ) -> Result<()> {
        let writable = dispatch.writable_parts();
        for part in dispatch.parts() {
            let mut source = contents.open(part, Side::Input)?.unwrap_or_else(|| Box::new(io::repeat(0)));
            let keep = restorable && writable.contains(&part);
            let spare = match part {
                Part::Buffer(index) => {
                    let PlacedBuffer { buffer, start } = &self.buffers[index];
                    let spare =
                        keep.then(|| allocate(context, buffer.size, Usage::empty(), DEVICE_LOCAL)).transpose()?;
                    let targets: Vec<_> = spare.iter().chain([buffer]).map(Buffer::handle).collect();
                    let segment = (*start, buffer.size - start);
                    self.transfer.upload(
                        context,
                        &mut self.relocation.stream(source),
                        &targets,
                        &[segment],
                        progress,
                    )?;
                    spare
                }
                Part::Image(index) => {
                    let image = &self.images[index];
                    let texels = allocate(context, image.packed_size(), Usage::empty(), DEVICE_LOCAL)?;
                    self.transfer.upload(context, &mut source, &[texels.handle()], &image.segments, progress)?;
                    context.run(|commands| image.fill_from(commands, texels.handle()))?;
                    keep.then_some(texels)
                }
            };
            self.pristine.extend(spare.map(|spare| (part, spare)));
        }
        Ok(())
    }

    pub fn restore(&self, commands: Commands) {
        for (part, pristine) in &self.pristine {
            match *part {
                Part::Buffer(index) => {
                    commands.copy((pristine.handle(), 0), (self.buffers[index].buffer.handle(), 0), pristine.size)
                }
                Part::Image(index) => self.images[index].fill_from(commands, pristine.handle()),
            }
        }
    }

    /// Lends a stream of these ranges of a part's contents, with addresses as the program had them.
    pub fn read<T>(
        &self,
        context: &Context,
        part: Part,
        ranges: &[Segment],
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T> {
        match part {
            Part::Buffer(index) => {
                let PlacedBuffer { buffer, start } = &self.buffers[index];
                let segments: Vec<Segment> = ranges.iter().map(|(offset, size)| (start + offset, *size)).collect();
                Ok(read(&mut self.back.stream(self.transfer.download(context, buffer.handle(), &segments)))?)
            }
            Part::Image(index) => {
                let image = &self.images[index];
                let texels = allocate(context, image.packed_size(), Usage::empty(), DEVICE_LOCAL)?;
                context.run(|commands| image.copy_into(commands, texels.handle()))?;
                let segments: Vec<Segment> = ranges.iter().flat_map(|&range| within(&image.segments, range)).collect();
                Ok(read(&mut self.transfer.download(context, texels.handle(), &segments))?)
            }
        }
    }
}

/// Where a range of the segments' joined bytes lies.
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
    Buffer::new(context.device(), size, usage, placement)
        .map_err(|_| context.adapter().lacks(format!("memory for a buffer of {size} bytes")))
}
