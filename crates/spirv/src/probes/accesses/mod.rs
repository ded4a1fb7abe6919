//! Logs the addresses of a sample of a compute shader's requests, and marks every byte of its buffers that it touches.
//!
//! The buffer starts with the number of records that were offered. Then come the records, and then the bitmap.

mod footprint;
mod keys;
mod pointers;

use rustc_hash::FxHashMap;
use spirv::{MemoryAccess, Op, StorageClass};

use super::builder::{Builder, declare_array_block};
use crate::{Id, Space, Structure, Work};
pub use footprint::{Extent, FootprintProbe};
use keys::RequestKeys;
use pointers::Pointers;

/// The most sites that one shader can log, and the most lanes in a request. Both fit in one word of a record.
pub const MAX_LOG_SITES: usize = 1 << (32 - SITE_SHIFT);
pub const MAX_LANES: u32 = 1 << (SITE_SHIFT - LANE_SHIFT);
const SITE_SHIFT: u32 = 22;
const LANE_SHIFT: u32 = 15;
const RECORD_BYTES: u64 = 16;

/// What a site of the log watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    /// The access with this index in the shader's [`Work`].
    Access(usize),
    /// The block with this index. Its records say only which lanes ran it together.
    Block(usize),
}

impl Watched {
    pub fn block(self, work: &Work) -> usize {
        match self {
            Self::Access(access) => work.accesses[access].block,
            Self::Block(block) => block,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LogSite {
    pub watched: Watched,
    /// The fraction of its requests to log. All lanes of a request are logged, or none.
    pub rate: f64,
}

#[derive(Clone, Debug, Default)]
pub struct AccessProbes {
    /// A request is of this many invocations with consecutive local indices.
    pub lanes: u32,
    pub sites: Vec<LogSite>,
    /// The records that the log has room for.
    pub capacity: u32,
    pub footprint: FootprintProbe,
}

/// One lane's part in a request. Sorted records have the lanes of each request together and in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub site: u16,
    /// A number that only the lanes of this request have.
    pub request: u64,
    pub lane: u8,
    /// A device address. Or else, the low word is an offset into a descriptor or a variable, and the high word tells
    /// those apart. It is 0 if the pointer could not be followed.
    pub address: u64,
}

impl AccessProbes {
    /// Where the bitmap starts in the buffer.
    pub fn bitmap_offset(&self) -> u64 {
        RECORD_BYTES * (1 + u64::from(self.capacity))
    }

    pub fn bytes(&self) -> u64 {
        self.bitmap_offset() + self.footprint.bitmap_bytes()
    }

    /// Decodes the buffer up to its bitmap. The result is `None` if the log overflowed.
    pub fn read(&self, bytes: &[u8]) -> Option<Vec<Record>> {
        let ([offered, ..], records) = bytes.as_chunks::<4>().0.as_chunks::<4>().0.split_first()?;
        let record = |words: &[[u8; 4]; 4]| {
            let [key, packed, low, high] = words.map(u32::from_le_bytes);
            Record {
                site: (packed >> SITE_SHIFT) as u16,
                request: u64::from(packed % (1 << LANE_SHIFT)) << 32 | u64::from(key),
                lane: ((packed >> LANE_SHIFT) % MAX_LANES) as u8,
                address: u64::from(high) << 32 | u64::from(low),
            }
        };
        Some(records.get(..u32::from_le_bytes(*offered) as usize)?.iter().map(record).collect())
    }
}

/// Writes the probes as the shader's code is copied.
pub(super) struct AccessLog<'a> {
    structure: &'a Structure,
    probes: &'a AccessProbes,
    work: &'a Work,
    keys: RequestKeys<'a>,
    pointers: Pointers<'a>,
    /// The first place for new code in each block.
    heads: Vec<usize>,
    /// The sites that are logged, and the accesses that are marked, before each position.
    sites: FxHashMap<usize, Vec<usize>>,
    marked: FxHashMap<usize, Vec<usize>>,
    /// The functions that add a record and that mark bytes.
    log: Id,
    mark: Id,
}

impl<'a> AccessLog<'a> {
    pub fn new(
        b: &mut Builder,
        structure: &'a Structure,
        work: &'a Work,
        probes: &'a AccessProbes,
        address: u64,
    ) -> Self {
        let (mut sites, mut marked) = <(FxHashMap<usize, Vec<usize>>, FxHashMap<usize, Vec<usize>>)>::default();
        let heads: Vec<usize> = structure.flow.blocks.iter().map(|block| block.head(&structure.module.code)).collect();
        for (index, site) in probes.sites.iter().enumerate() {
            let position = match site.watched {
                Watched::Access(access) => work.accesses[access].position,
                Watched::Block(block) => heads[block],
            };
            sites.entry(position).or_default().push(index);
        }
        for &access in &probes.footprint.accesses {
            marked.entry(work.accesses[access].position).or_default().push(access);
        }
        let keys = RequestKeys::new(b, structure);
        let (log, mark) = (
            define_log(b, address, probes.capacity, keys.lane),
            probes.footprint.define_mark(b, address + probes.bitmap_offset()),
        );
        Self {
            structure,
            probes,
            work,
            pointers: Pointers::new(b, structure, work, &probes.footprint),
            keys,
            heads,
            sites,
            marked,
            log,
            mark,
        }
    }

    /// Adds the code for the start of the shader.
    pub fn start(&self, b: &mut Builder) {
        self.keys.start(b, self.probes.lanes);
    }

    /// The block that holds a position, if the entry point can reach it.
    fn block_at(&self, position: usize) -> Option<usize> {
        self.structure.block_of(position).filter(|&block| self.structure.flow.blocks[block].reached)
    }

    pub fn before(&mut self, b: &mut Builder, position: usize) {
        let Some(block) = self.block_at(position) else { return };
        let is_head = self.heads[block] == position;
        self.keys.before(b, block, position, is_head);
        self.pointers.before(b, block, position, is_head);
        for &index in self.sites.get(&position).into_iter().flatten() {
            let LogSite { watched, rate } = self.probes.sites[index];
            let [low, high] = match watched {
                Watched::Access(access) => self.pointers.address(b, self.work.accesses[access].pointer),
                Watched::Block(_) => [b.constant(0); 2],
            };
            let [draw, key] = self.keys.current(b, block);
            let (site, threshold) =
                (b.constant((index as u32) << SITE_SHIFT), b.constant((rate * f64::from(u32::MAX)) as u32));
            b.call(&[self.log, site, threshold, draw, key, low, high]);
        }
        for access in self.marked.get(&position).into_iter().flatten().map(|&access| &self.work.accesses[access]) {
            if let (Space::Buffer, Ok(pieces)) = (access.space, &access.pieces) {
                let place = self.pointers.place_in_bitmap(b, access.pointer);
                self.probes.footprint.mark(b, self.mark, place, pieces);
            }
        }
    }

    pub fn after(&mut self, b: &mut Builder, position: usize) {
        if self.block_at(position).is_some() {
            self.pointers.after(b, &self.structure.module.code[position]);
        }
    }
}

/// Defines the function that adds a record if its request's `draw` is at most the site's `threshold`.
fn define_log(b: &mut Builder, address: u64, capacity: u32, lane: Id) -> Id {
    let (uvec2, uvec4) = (b.vector(2), b.vector(4));
    let block = declare_array_block(&mut b.module, uvec4, RECORD_BYTES as u32);
    let [to_block, to_record] = [block, uvec4]
        .map(|pointee| b.module.declare(Op::TypePointer, &[StorageClass::PhysicalStorageBuffer as u32, pointee]));
    b.function([b.uint; 6], |b, [site, threshold, draw, key, low, high]| {
        let is_sampled = b.test(Op::ULessThanEqual, &[draw, threshold]);
        b.when(is_sampled, |b| {
            let (buffer, zero, one, last) =
                (b.buffer(address), b.constant(0), b.constant(1), b.constant(capacity.max(1) - 1));
            let offered = b.word(buffer, zero, 0);
            let index = b.atomic(Op::AtomicIAdd, offered, &[one]);
            // A log that overflows is thrown away, so the records that do not fit may all land on the last one.
            let index = b.min(index, last);
            let lane = b.load(lane);
            let (lane, more_key) = (
                b.math_with(Op::ShiftLeftLogical, lane, LANE_SHIFT),
                b.math_with(Op::BitwiseAnd, draw, (1 << LANE_SHIFT) - 1),
            );
            let packed = [lane, more_key].into_iter().fold(site, |packed, part| b.math(Op::BitwiseOr, &[packed, part]));
            let halves = [0, 32].map(|shift| b.constant(((address + RECORD_BYTES) >> shift) as u32));
            let records = b.value(Op::CompositeConstruct, uvec2, &halves);
            let records = b.value(Op::Bitcast, to_block, &[records]);
            let (pointer, record) = (
                b.value(Op::AccessChain, to_record, &[records, zero, index]),
                b.value(Op::CompositeConstruct, uvec4, &[key, packed, low, high]),
            );
            b.statement(Op::Store, &[pointer, record, MemoryAccess::ALIGNED.bits(), RECORD_BYTES as u32]);
        });
    })
}
