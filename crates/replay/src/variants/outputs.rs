//! Checks what a variant writes against what the dispatch's own shader writes on the same device.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use shaderprof_base::{Mismatch, OutputPlace};
use shaderprof_capture::{Binding, Descriptor, DescriptorKind, Dispatch, Part};
use shaderprof_gpu::{Access, Commands};
use shaderprof_spirv::Variable;
use xxhash_rust::xxh3::Xxh3;

use super::numbers::{MismatchFinder, Typing, Window, format_scalar};
use super::{Bench, Tolerance};
use crate::Result;

/// Outputs are overwritten with this byte, which makes unusual values both as integers and as floats of any width.
pub(super) const FILLER: u8 = 0xcd;
/// A shader is run this many times to see whether its output varies. Runs after the second are made only while they are
/// within `RUNS_BUDGET`.
const RUNS: usize = 8;
const RUNS_BUDGET: Duration = Duration::from_millis(200);

pub(super) type Snapshot = BTreeMap<Part, Vec<u8>>;

/// What the dispatch's own shader writes.
pub struct Reference {
    /// The writable parts after a run on the captured inputs.
    pub(super) plain: Snapshot,
    /// The same after the outputs that the shader never reads were first overwritten. In a program that repeats its
    /// work they hold the result already, so a variant that writes nothing would otherwise match.
    pub(super) refilled: Snapshot,
    /// Whether the shader's output differs from run to run.
    pub varies: bool,
    /// Whether the shader leaves everything as it found it, so that there is nothing to check a variant against.
    pub changes_nothing: bool,
}

/// How a variant's outputs compare with the [`Reference`].
pub struct Outputs {
    pub mismatch: Option<Mismatch>,
    /// Whether the variant's output differs from run to run.
    pub varies: bool,
}

impl Outputs {
    pub fn matches(&self) -> bool {
        self.mismatch.as_ref().is_none_or(|mismatch| mismatch.beyond_tolerance == 0)
    }
}

pub(super) fn repeats() -> impl Iterator<Item = usize> {
    let started = Instant::now();
    (1..RUNS).take_while(move |&run| run == 1 || started.elapsed() < RUNS_BUDGET)
}

/// Sorts ranges, and joins those that overlap.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// Where a descriptor's bytes lie in its part.
pub(super) fn range_of(dispatch: &Dispatch, descriptor: &Descriptor) -> Option<(Part, Range<u64>)> {
    let texels = || {
        let view = descriptor.image?;
        dispatch.images[view.image].ranges_of(&view).filter(|ranges| ranges.len() == 1).map(|ranges| ranges[0])
    };
    let part = descriptor.part()?;
    let range = descriptor.buffer.map(|range| (range.offset, range.size)).or_else(texels);
    let (offset, size) = range.unwrap_or((0, dispatch.size_of(part)));
    Some((part, offset..offset + size))
}

impl Bench<'_> {
    /// Runs the dispatch's own shader, and keeps what it writes.
    pub fn reference(&self) -> Result<Reference> {
        let parts = self.replayer.dispatch().writable_parts();
        let snapshot = |parts: &mut dyn Iterator<Item = Part>| -> Result<Snapshot> {
            parts.map(|part| Ok((part, self.contents(part)?))).collect()
        };
        self.time(&[0])?;
        let plain = snapshot(&mut parts.into_iter())?;
        let mut varies = false;
        for _ in repeats() {
            self.time(&[0])?;
            varies = varies || !self.holds(&plain)?;
        }
        self.replayer.context().run(|commands| self.replayer.resources().restore(commands))?;
        let mut changes_nothing = self.holds(&plain)?;

        let unread = self.unread();
        self.run_refilled(0)?;
        let refilled = snapshot(&mut unread.keys().copied())?;
        changes_nothing &= unread.iter().all(|(part, ranges)| {
            let bytes = |range: &Range<u64>| &refilled[part][range.start as usize..range.end as usize];
            ranges.iter().flat_map(bytes).all(|&byte| byte == FILLER)
        });
        Ok(Reference { plain, refilled, varies, changes_nothing })
    }

    /// Runs a variant several times. It matches only if every run does.
    pub fn check(&self, number: usize, reference: &Reference, tolerance: Tolerance) -> Result<Outputs> {
        self.time(&[number])?;
        let (mismatch, digest) =
            self.compare(number, &reference.plain, MismatchFinder { tolerance, ..MismatchFinder::default() })?;
        let mut outputs = Outputs { mismatch, varies: false };
        for _ in repeats() {
            self.time(&[number])?;
            let (mismatch, again) =
                self.compare(number, &reference.plain, MismatchFinder { tolerance, ..MismatchFinder::default() })?;
            outputs.varies |= again != digest;
            if outputs.matches() {
                outputs.mismatch = mismatch.or(outputs.mismatch);
            }
        }
        if outputs.matches() && !reference.refilled.is_empty() {
            self.run_refilled(number)?;
            let finder = MismatchFinder { tolerance, filler: Some(FILLER), found: None };
            let mut found = self.compare(number, &reference.refilled, finder)?.0;
            if let Some(found) = &mut found {
                found.unwritten = !reference.varies && !outputs.varies;
            }
            outputs.mismatch = found.filter(|found| found.beyond_tolerance > 0).or(outputs.mismatch);
        }
        Ok(outputs)
    }

    pub(super) fn contents(&self, part: Part) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.replayer.dispatch().size_of(part) as usize).map_err(std::io::Error::from)?;
        self.replayer.read_part(part, |stream| stream.read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    /// Whether the device's resources have the same contents as the snapshot.
    fn holds(&self, snapshot: &Snapshot) -> Result<bool> {
        snapshot.iter().try_fold(true, |same, (&part, bytes)| Ok(same && self.contents(part)? == *bytes))
    }

    /// Compares the present contents with `expected`, and also gives a hash of them.
    fn compare(
        &self,
        number: usize,
        expected: &Snapshot,
        mut finder: MismatchFinder,
    ) -> Result<(Option<Mismatch>, u64)> {
        let (mut digest, mut windows) = (Xxh3::new(), None);
        for (&part, old) in expected {
            let new = self.contents(part)?;
            digest.update(&new);
            if *old != new {
                let windows = windows.get_or_insert_with(|| self.windows(number));
                finder.add(windows.get(&part).map_or(&[], Vec::as_slice), old, &new);
            }
        }
        Ok((finder.found, digest.digest()))
    }

    pub(super) fn variables_of(&self, number: usize, binding: &Binding) -> impl Iterator<Item = &Variable> {
        let key = (binding.set, binding.binding);
        self.variants[number].variables.iter().filter(move |variable| (variable.set, variable.binding) == key)
    }

    /// The bindings and addresses that can write each part, typed as the dispatch's own shader sees them. Those that a
    /// shader stores through come first.
    pub(super) fn windows(&self, number: usize) -> BTreeMap<Part, Vec<Window>> {
        let dispatch = self.replayer.dispatch();
        let is_stored = |number, binding| self.variables_of(number, binding).any(|variable| variable.is_stored);
        let mut bound: Vec<_> = dispatch.descriptors().filter(|(binding, _)| binding.writable).collect();
        bound.sort_by_cached_key(|(binding, _)| (!is_stored(0, binding), !is_stored(number, binding)));
        let bound = bound.into_iter().filter_map(|(binding, descriptor)| {
            let typing =
                match descriptor.image.map(|view| view.format).or(descriptor.buffer.and_then(|range| range.format)) {
                    Some(format) => Typing::Uniform(format_scalar(format)),
                    None => {
                        let stored = is_stored(0, binding);
                        let writers = self.variables_of(0, binding).filter(|variable| variable.is_stored == stored);
                        Typing::Blocks(writers.filter_map(|variable| variable.block.clone()).collect())
                    }
                };
            let element = (binding.count > 1).then_some(descriptor.element);
            let place = OutputPlace::Binding { set: binding.set, binding: binding.binding, element };
            Some((place, range_of(dispatch, descriptor)?, typing))
        });
        let scalar = self.variants[0].module.addressed_scalar();
        let addressed = dispatch.addresses.iter().map(|range| {
            let bytes = (Part::Buffer(range.buffer), range.offset..range.offset + range.size);
            (OutputPlace::Address(range.address), bytes, Typing::Uniform(scalar))
        });
        let mut windows = BTreeMap::<Part, Vec<Window>>::new();
        for (place, (part, range), typing) in bound.chain(addressed) {
            let range = range.start as usize..range.end as usize;
            windows.entry(part).or_default().push(Window { place, range, typing });
        }
        windows
    }

    /// The ranges that the dispatch's own shader may write and never reads. They are whole images, and whole words of
    /// buffers, because only those can be filled.
    pub(super) fn unread(&self) -> BTreeMap<Part, Vec<Range<u64>>> {
        let dispatch = &self.variants[0].dispatch;
        let (mut written, mut read) =
            (BTreeMap::<Part, Vec<Range<u64>>>::new(), BTreeMap::<Part, Vec<Range<u64>>>::new());
        for (binding, descriptor) in dispatch.descriptors() {
            let Some((part, mut range)) = range_of(dispatch, descriptor) else { continue };
            if binding.kind == DescriptorKind::StorageImage {
                range = 0..dispatch.size_of(part);
            }
            let is_unread = binding.writable && self.variables_of(0, binding).all(|variable| !variable.is_read);
            if is_unread { &mut written } else { &mut read }.entry(part).or_default().push(range);
        }
        for range in &dispatch.addresses {
            read.entry(Part::Buffer(range.buffer)).or_default().push(range.offset..range.offset + range.size);
        }
        written.retain(|part, ranges| {
            let read = joined(read.remove(part).unwrap_or_default());
            let next_read = |range: &Range<u64>| read.get(read.partition_point(|read| read.end <= range.start));
            ranges.retain(|range| next_read(range).is_none_or(|read| range.end <= read.start));
            *ranges = joined(std::mem::take(ranges));
            if let Part::Buffer(index) = *part {
                let start = self.replayer.resources().buffer(index).1;
                for range in ranges.iter_mut() {
                    let first = (start + range.start).next_multiple_of(4) - start;
                    *range = first..first + range.end.saturating_sub(first) / 4 * 4;
                }
            }
            ranges.retain(|range| !range.is_empty());
            !ranges.is_empty()
        });
        written
    }

    /// Runs a variant after overwriting the outputs that the dispatch's own shader never reads.
    pub(super) fn run_refilled(&self, number: usize) -> Result<()> {
        let (unread, resources) = (self.unread(), self.replayer.resources());
        let (word, scratch) = (u32::from_ne_bytes([FILLER; 4]), resources.readback(self.replayer.context())?.handle());
        let refill = |commands: Commands| {
            commands.barrier(Access::ALL, Access::ALL);
            let mut images = Vec::new();
            for (part, ranges) in &unread {
                match *part {
                    Part::Image(index) => images.push(index),
                    Part::Buffer(index) => {
                        let (buffer, start) = resources.buffer(index);
                        for range in ranges {
                            commands.fill((buffer, start + range.start), range.end - range.start, word);
                        }
                    }
                }
            }
            resources.overwrite_images(commands, &images, scratch, word);
        };
        let _shader = self.about(&[number]);
        self.replayer.run_each(&[self.launch(number)], |_| (), refill).map(drop)
    }
}
