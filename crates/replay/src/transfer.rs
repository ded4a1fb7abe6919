//! Streams bytes to and from the device through one small staging buffer.

use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, VecDeque};
use std::io::{self, Read};

use shaderprof_capture::Stream;
use shaderprof_gpu::Buffer;
use vulkanalia::vk;

use crate::{Context, Result};

const MAX_STAGING_BYTES: u64 = 16 << 20;
/// Small reads fetch this much at once, because copying it takes only about as long as the submit does.
const PAGE_BYTES: u64 = 256 << 10;

/// An offset and a size in a buffer.
pub(crate) type Segment = (u64, u64);

/// Owns the staging buffer that all uploads and downloads go through.
pub(crate) struct Transfer {
    staging: RefCell<Buffer>,
}

impl Transfer {
    pub fn new(context: &Context, largest: u64) -> Result<Self> {
        Ok(Self { staging: RefCell::new(Buffer::staging(context.device(), largest.clamp(4, MAX_STAGING_BYTES))?) })
    }

    /// Starts to fill each of `targets` with the same bytes. `progress` is told the size of each piece that is done.
    pub fn upload<'a>(
        &'a self,
        context: &'a Context,
        targets: Vec<vk::Buffer>,
        progress: &'a dyn Fn(u64),
    ) -> Upload<'a> {
        Upload { staging: self.staging.borrow_mut(), context, targets, progress, staged: (0, 0) }
    }

    /// Starts to read these segments of a buffer. Only one download may be read at a time, as they share the staging
    /// buffer.
    pub fn download<'a>(&'a self, context: &'a Context, from: vk::Buffer, segments: &[Segment]) -> Download<'a> {
        let chunks = chunks(segments, self.staging.borrow().size).collect();
        Download { transfer: self, context, from, chunks, unread: (0, 0) }
    }

    /// Reads one segment of a buffer whole.
    pub fn read(&self, context: &Context, from: vk::Buffer, segment: Segment) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.download(context, from, &[segment]).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Cuts segments into pieces of at most `step` bytes.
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
    /// Adds a segment, which must lie after those added before. The gap between segments may be overwritten with zeros.
    pub fn add(&mut self, segment: Segment, source: &mut dyn Read) -> Result<()> {
        for (offset, size) in chunks(&[segment], self.staging.size) {
            if offset + size > self.staged.0 + self.staging.size {
                self.flush()?;
                self.staged = (offset, 0);
            }
            let (start, used) = self.staged;
            // SAFETY: `Context::run` waits for each submit, so the device is not using the buffer.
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
            self.context.run(|commands| {
                for &target in &self.targets {
                    commands.copy(from, (target, start), size);
                }
            })?;
        }
        Ok(())
    }
}

/// Caches the page of each buffer that was read last, with its offset, so that many small reads take one submit.
#[derive(Default)]
pub(crate) struct PageCache(RefCell<HashMap<vk::Buffer, (u64, Vec<u8>)>>);

impl PageCache {
    /// Empties the cache, which must be done whenever the buffers change.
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
    /// The bytes in the staging buffer that have been fetched and not yet read.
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
        // SAFETY: `Context::run` has waited for the copy, so the device no longer writes to the buffer.
        let count = unsafe { staging.bytes(self.unread.0, self.unread.1) }.read(buffer)?;
        self.unread = (self.unread.0 + count as u64, self.unread.1 - count as u64);
        Ok(count)
    }
}
