//! Streams bytes to and from the device through one small staging buffer.

use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, VecDeque};
use std::io::{self, Read};

use shaderprof_capture::Stream;
use shaderprof_gpu::Buffer;
use vulkanalia::vk;

use crate::{Context, Result};

const MAX_STAGING_BYTES: u64 = 16 << 20;
/// Copying this much takes about as long as a submit does.
const PAGE_BYTES: u64 = 256 << 10;

/// An offset and a size in a buffer.
pub(crate) type Segment = (u64, u64);

pub(crate) struct Transfer {
    staging: RefCell<Buffer>,
}

impl Transfer {
    pub fn new(context: &Context, largest: u64) -> Result<Self> {
        Ok(Self { staging: RefCell::new(Buffer::staging(context.device(), largest.clamp(4, MAX_STAGING_BYTES))?) })
    }

    /// Starts to fill each of `targets` with the same bytes. `progress` is told each number of bytes done.
    pub fn upload<'a>(
        &'a self,
        context: &'a Context,
        targets: Vec<vk::Buffer>,
        progress: &'a dyn Fn(u64),
    ) -> Upload<'a> {
        Upload { staging: self.staging.borrow_mut(), context, targets, progress, staged: (0, 0) }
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

/// Gathers neighbouring segments in the staging buffer, so that many small ones take one submit.
pub(crate) struct Upload<'a> {
    staging: RefMut<'a, Buffer>,
    context: &'a Context,
    targets: Vec<vk::Buffer>,
    progress: &'a dyn Fn(u64),
    /// The part of the targets that the staging buffer holds.
    staged: Segment,
}

impl Upload<'_> {
    /// Segments come in the order of their offsets. What lies between them may be overwritten with zeros.
    pub fn add(&mut self, segment: Segment, source: &mut dyn Read) -> Result<()> {
        for (offset, size) in chunks(&[segment], self.staging.size) {
            if offset + size > self.staged.0 + self.staging.size {
                self.flush()?;
                self.staged = (offset, 0);
            }
            let (start, used) = self.staged;
            // SAFETY: `Context::run` waits, so the device is not using the buffer.
            let free = &mut unsafe { self.staging.bytes_mut() }[used as usize..(offset + size - start) as usize];
            let (gap, bytes) = free.split_at_mut((offset - start - used) as usize);
            gap.fill(0);
            source.read_exact(bytes)?;
            self.staged.1 = offset + size - start;
            (self.progress)(size);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.flush()
    }

    fn flush(&self) -> Result<()> {
        let ((start, size), from) = (self.staged, (self.staging.handle(), 0));
        if size > 0 {
            self.context.run(|commands| self.targets.iter().for_each(|&to| commands.copy(from, (to, start), size)))?;
        }
        Ok(())
    }
}

/// The page of each buffer that was read last, so that many small reads take one submit.
#[derive(Default)]
pub(crate) struct Pages(RefCell<HashMap<vk::Buffer, (u64, Vec<u8>)>>);

impl Pages {
    /// For when the buffers change.
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn read<'a>(
        &self,
        transfer: &'a Transfer,
        context: &'a Context,
        from: &Buffer,
        segments: &[Segment],
    ) -> io::Result<Stream<'a>> {
        let first = segments.iter().map(|(offset, _)| *offset).min().unwrap_or(0);
        let end = segments.iter().map(|(offset, size)| offset + size).max().unwrap_or(0);
        if end - first > PAGE_BYTES {
            return Ok(Box::new(transfer.download(context, from.handle(), segments)));
        }
        let mut pages = self.0.borrow_mut();
        let (start, page) = pages.entry(from.handle()).or_default();
        if first < *start || end > *start + page.len() as u64 {
            *start = first;
            page.clear();
            transfer
                .download(context, from.handle(), &[(first, PAGE_BYTES.min(from.size - first))])
                .read_to_end(page)?;
        }
        let bytes = segments.iter().map(|(offset, size)| &page[(offset - *start) as usize..][..*size as usize]);
        Ok(Box::new(io::Cursor::new(bytes.collect::<Vec<_>>().concat())))
    }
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
