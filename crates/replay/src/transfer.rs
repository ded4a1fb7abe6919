//! Streams bytes to and from the device through one small staging buffer.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read};

use shaderprof_gpu::Buffer;
use vulkanalia::vk;

use crate::{Context, Result};

const MAX_STAGING_BYTES: u64 = 16 << 20;

/// An offset and a size in a buffer.
pub(crate) type Segment = (u64, u64);

pub(crate) struct Transfer {
    staging: RefCell<Buffer>,
}

impl Transfer {
    pub fn new(context: &Context, largest: u64) -> Result<Self> {
        Ok(Self { staging: RefCell::new(Buffer::staging(context.device(), largest.clamp(4, MAX_STAGING_BYTES))?) })
    }

    /// Fills `segments` of each of `targets` from `source`. `progress` is told each number of bytes done.
    pub fn upload(
        &self,
        context: &Context,
        source: &mut dyn Read,
        targets: &[vk::Buffer],
        segments: &[Segment],
        progress: &dyn Fn(u64),
    ) -> Result<()> {
        let mut staging = self.staging.borrow_mut();
        for (offset, size) in chunks(segments, staging.size) {
            // SAFETY: `Context::run` waits, so the device is not using the buffer.
            source.read_exact(&mut unsafe { staging.bytes_mut() }[..size as usize])?;
            context.run(|commands| {
                targets.iter().for_each(|&to| commands.copy((staging.handle(), 0), (to, offset), size))
            })?;
            progress(size);
        }
        Ok(())
    }

    /// One download at a time.
    pub fn download<'a>(&'a self, context: &'a Context, from: vk::Buffer, segments: &[Segment]) -> Download<'a> {
        let chunks = chunks(segments, self.staging.borrow().size).collect();
        Download { transfer: self, context, from, chunks, unread: (0, 0) }
    }
}

fn chunks(segments: &[Segment], step: u64) -> impl Iterator<Item = Segment> {
    let split = move |&(offset, size): &Segment| {
        (0..size).step_by(step as usize).map(move |at| (offset + at, step.min(size - at)))
    };
    segments.iter().flat_map(split)
}

pub(crate) struct Download<'a> {
    transfer: &'a Transfer,
    context: &'a Context,
    from: vk::Buffer,
    chunks: VecDeque<Segment>,
    /// In the staging buffer.
    unread: Segment,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let staging = self.transfer.staging.borrow();
        if self.unread.1 == 0 {
            let Some((offset, size)) = self.chunks.pop_front() else { return Ok(0) };
            self.context
                .run(|commands| commands.copy((self.from, offset), (staging.handle(), 0), size))
                .map_err(io::Error::other)?;
            self.unread = (0, size);
        }
        // SAFETY: `Context::run` has waited for the copy.
        let count = unsafe { staging.bytes(self.unread.0, self.unread.1) }.read(buffer)?;
        self.unread = (self.unread.0 + count as u64, self.unread.1 - count as u64);
        Ok(count)
    }
}
