//! Marks the bytes that accesses touch in a bitmap of all the buffers.
//!
//! A bit stands for a granule of bytes. Each word of the bitmap starts 16 bits after the one before, so a run of up to
//! 16 bits always fits in one word, and takes one atomic.

use std::ops::Range;

use spirv::Op;

use crate::Id;
use crate::probes::builder::Builder;

const BITS_BETWEEN_WORDS: u32 = 16;

/// Where some bytes lie in the bitmap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub first_bit: u32,
    pub bytes: u32,
}

#[derive(Clone, Debug, Default)]
pub struct FootprintProbe {
    /// The accesses to mark, by their indices in the shader's [`crate::Work`].
    pub accesses: Vec<usize>,
    /// A granule has 2 to this power bytes.
    pub granule_shift: u32,
    pub bits: u32,
    /// For each of the work's memories, the extent of each of its descriptors.
    pub descriptors: Vec<Vec<Extent>>,
    /// The device address of [`Self::table`].
    pub table_address: u64,
    /// The memory that device addresses can reach, each part with its first address.
    pub addressed: Vec<(u64, Extent)>,
}

impl FootprintProbe {
    pub fn bitmap_bytes(&self) -> u64 {
        4 * (u64::from(self.bits / BITS_BETWEEN_WORDS) + 1)
    }

    /// The extents of all descriptors, for a shader that chooses one from an array.
    pub fn table(&self) -> Vec<u8> {
        let words = self.descriptors.iter().flatten().flat_map(|extent| [extent.first_bit, extent.bytes]);
        words.flat_map(u32::to_le_bytes).collect()
    }

    /// The bytes that a bitmap has marked.
    pub fn marked_bytes(&self, bitmap: &[u8]) -> u64 {
        let (mut granules, mut carried) = (0, 0);
        for &word in bitmap.as_chunks().0 {
            let word = u32::from_le_bytes(word) | carried;
            granules += u64::from((word as u16).count_ones());
            carried = word >> BITS_BETWEEN_WORDS;
        }
        (granules + u64::from(carried.count_ones())) << self.granule_shift
    }

    /// Defines the function that marks the bytes from `offset` to `last` of an extent. It leaves out what lies beyond
    /// it.
    pub(super) fn define_mark(&self, b: &mut Builder, bitmap: u64) -> Id {
        b.function([b.uint; 4], |b, [first_bit, bytes, offset, last]| {
            let (is_inside, is_in_order) =
                (b.test(Op::ULessThan, &[last, bytes]), b.test(Op::ULessThanEqual, &[offset, last]));
            let is_inside = b.both(is_inside, is_in_order);
            let [from, to] = [offset, last].map(|byte| {
                let granule = b.math_with(Op::ShiftRightLogical, byte, self.granule_shift);
                b.or_zero(is_inside, granule)
            });
            let (bit, further, two) =
                (b.math(Op::IAdd, &[first_bit, from]), b.math(Op::ISub, &[to, from]), b.constant(2));
            let beyond = b.math(Op::ShiftLeftLogical, &[two, further]);
            let (run, shift) =
                (b.math_with(Op::ISub, beyond, 1), b.math_with(Op::BitwiseAnd, bit, BITS_BETWEEN_WORDS - 1));
            let mask = b.math(Op::ShiftLeftLogical, &[run, shift]);
            let (mask, index, bitmap) = (
                b.or_zero(is_inside, mask),
                b.math_with(Op::ShiftRightLogical, bit, BITS_BETWEEN_WORDS.ilog2()),
                b.buffer(bitmap),
            );
            let word = b.word(bitmap, index, 0);
            // Most bytes are touched many times, and a load is far cheaper than atomics that meet.
            let before = b.atomic(Op::AtomicLoad, word, &[]);
            let after = b.math(Op::BitwiseOr, &[before, mask]);
            let is_new = b.test(Op::INotEqual, &[before, after]);
            b.when(is_new, |b| {
                b.atomic(Op::AtomicOr, word, &[mask]);
            });
        })
    }

    /// Calls the marking `function` for the pieces of a value that lies at `offset` in an extent.
    pub(super) fn mark(
        &self,
        b: &mut Builder,
        function: Id,
        [first_bit, bytes, offset]: [Id; 3],
        pieces: &[Range<u32>],
    ) {
        let longest = (BITS_BETWEEN_WORDS - 1) << self.granule_shift.min(16);
        for piece in pieces {
            for start in piece.clone().step_by(longest as usize) {
                let ends = [start, piece.end.min(start.saturating_add(longest)) - 1];
                let [from, last] = ends.map(|end| b.math_with(Op::IAdd, offset, end));
                b.call(&[function, first_bit, bytes, from, last]);
            }
        }
    }
}
