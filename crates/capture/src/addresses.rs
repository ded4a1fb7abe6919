//! Device addresses inside data and modules.
//!
//! Nothing says which bytes are pointers. Any 64-bit value at a multiple of 4 bytes that points
//! into a known buffer is taken for one; checking the replay's outputs catches a wrong guess.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};
use shaderprof_spirv::{ConstantAddress, Module};

use crate::Shader;

const CHUNK_BYTES: usize = 1 << 16;

/// `size` bytes at `address` in the program are at `offset` in one of the dispatch's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressRange {
    pub address: u64,
    pub size: u64,
    pub buffer: usize,
    pub offset: u64,
}

/// `size` bytes at the address `from` move to `to`. `index` is the range's position among those given to
/// [`Relocation::new`].
#[derive(Clone, Copy, Debug)]
struct MovedRange {
    from: u64,
    size: u64,
    to: u64,
    index: usize,
}

impl MovedRange {
    fn moved(&self, address: u64) -> u64 {
        self.to.wrapping_add(address - self.from)
    }
}

/// A table from old address ranges to new ones.
#[derive(Clone, Debug, Default)]
pub struct Relocation {
    /// The ranges, sorted by their old addresses.
    entries: Vec<MovedRange>,
    /// For each entry, the position of the one that ends last among it and those before it. Ranges can overlap, so that
    /// is the one to test an address against.
    furthest: Vec<usize>,
}

impl Relocation {
    /// Each range is an old address, a size and a new address.
    pub fn new(ranges: impl IntoIterator<Item = (u64, u64, u64)>) -> Self {
        let mut entries: Vec<MovedRange> = ranges
            .into_iter()
            .enumerate()
            .map(|(index, (from, size, to))| MovedRange { from, size, to, index })
            .collect();
        entries.sort_by_key(|entry| entry.from);
        let end = |position: usize| entries[position].from.saturating_add(entries[position].size);
        let running_best = |best: &mut usize, position| {
            *best = std::cmp::max_by_key(*best, position, |&candidate| end(candidate));
            Some(*best)
        };
        let furthest = (0..entries.len()).scan(0, running_best).collect();
        Self { entries, furthest }
    }

    pub fn inverse(&self) -> Self {
        Self::new(self.entries.iter().map(|entry| (entry.to, entry.size, entry.from)))
    }

    /// The range that holds an address. A pointer to a buffer's end counts as inside it, unless another buffer starts
    /// there.
    fn find(&self, address: u64) -> Option<&MovedRange> {
        self.find_between(address, address)
    }

    /// The range that holds an address, as its index, and how far into that range the address is.
    pub fn locate(&self, address: u64) -> Option<(usize, u64)> {
        self.find(address).map(|range| (range.index, address - range.from))
    }

    /// A range that holds any of the addresses from `lowest` to `highest`.
    fn find_between(&self, lowest: u64, highest: u64) -> Option<&MovedRange> {
        let last = self.entries.partition_point(|entry| entry.from <= highest).checked_sub(1)?;
        Some(&self.entries[self.furthest[last]]).filter(|entry| lowest.saturating_sub(entry.from) <= entry.size)
    }

    /// The pointers among the constants of `module` under the specialization of `shader`, each with its range.
    fn in_module(&self, module: &Module, shader: &Shader) -> Vec<(ConstantAddress, &MovedRange)> {
        if self.entries.is_empty() {
            return Vec::new();
        }
        let has_buffer = |lowest, highest| self.find_between(lowest, highest).is_some();
        let found = module.constant_addresses(|id| shader.constant(id), has_buffer);
        found.into_iter().filter_map(|found| Some((found, self.find(found.address)?))).collect()
    }

    /// The ranges that a module's constants point into, under the specialization of `shader`.
    pub fn module_targets(&self, module: &Module, shader: &Shader) -> Vec<usize> {
        self.in_module(module, shader).into_iter().map(|(_, entry)| entry.index).collect()
    }

    /// `module` with every pointer among its constants rewritten, if it has any under the specialization of `shader`.
    pub fn apply_to_module(&self, module: &Module, shader: &Shader) -> Result<Option<Module>, shaderprof_spirv::Error> {
        let moved = |(found, entry): (ConstantAddress, &MovedRange)| (found, entry.moved(found.address));
        let moved: Vec<_> = self.in_module(module, shader).into_iter().map(moved).collect();
        (!moved.is_empty()).then(|| module.with_addresses(&moved)).transpose()
    }

    /// The offset, the value and the range of the first pointer at or after the offset `at`.
    fn next_pointer(&self, bytes: &[u8], at: usize) -> Option<(usize, u64, &MovedRange)> {
        self.entries.first()?;
        (at..bytes.len().saturating_sub(7)).step_by(4).find_map(|at| {
            let value = u64::from_le_bytes(*bytes[at..].first_chunk()?);
            Some((at, value, self.find(value)?))
        })
    }

    /// The ranges that `bytes` point into, as indices in the order given to [`Self::new`].
    pub fn targets<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let first = self.next_pointer(bytes, 0);
        std::iter::successors(first, |(at, ..)| self.next_pointer(bytes, at + 8)).map(|(.., entry)| entry.index)
    }

    /// Adds to `found` the ranges that the bytes of `source` point into.
    pub fn find_targets(&self, mut source: impl Read, found: &mut BTreeSet<usize>) -> io::Result<()> {
        let mut chunk = Vec::new();
        while source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
            found.extend(self.targets(&chunk));
            // The last word may be the first half of a pointer.
            chunk.drain(..chunk.len().saturating_sub(4));
        }
        Ok(())
    }

    /// Rewrites every pointer in `bytes`, and returns the offset at which the last one ends.
    pub fn apply(&self, bytes: &mut [u8]) -> usize {
        let mut end = 0;
        while let Some((at, value, entry)) = self.next_pointer(bytes, end) {
            end = at + 8;
            bytes[at..end].copy_from_slice(&entry.moved(value).to_le_bytes());
        }
        end
    }

    /// Wraps `source` in a stream that rewrites every pointer as it is read.
    pub fn stream<'a>(&'a self, source: impl Read + 'a) -> crate::Stream<'a> {
        if self.entries.is_empty() {
            return Box::new(source);
        }
        Box::new(Relocating { table: self, source, chunk: Vec::new(), ready: 0, position: 0 })
    }
}

/// A stream that rewrites pointers one chunk at a time.
struct Relocating<'a, R> {
    table: &'a Relocation,
    source: R,
    chunk: Vec<u8>,
    /// Bytes from here on may be the first half of a pointer, and wait for the next chunk.
    ready: usize,
    position: usize,
}

impl<R: Read> BufRead for Relocating<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position == self.ready {
            self.chunk.drain(..self.ready);
            let read = self.source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.chunk)?;
            let rewritten = self.table.apply(&mut self.chunk);
            self.ready = if read < CHUNK_BYTES { self.chunk.len() } else { rewritten.max(self.chunk.len() - 4) };
            self.position = 0;
        }
        Ok(&self.chunk[self.position..self.ready])
    }

    fn consume(&mut self, amount: usize) {
        self.position += amount;
    }
}

impl<R: Read> Read for Relocating<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
