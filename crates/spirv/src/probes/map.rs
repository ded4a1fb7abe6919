//! Heatmaps. A shader runs at several extents, and each has a map of its own, found in a directory.
//!
//! A map is a 64-bit sum of ticks for each cell, row by row.

use spirv::{BuiltIn, Op};

use super::builder::Builder;
use crate::{Id, Stage};

const KEY_FACTOR: u32 = 0x9e37_79b1;

/// Where a probed shader finds its maps.
#[derive(Clone, Copy, Debug)]
pub struct MapProbe {
    /// The address of [`MapEntry::DIRECTORY_BYTES`] zeroed bytes.
    pub directory: u64,
    /// For a fragment shader: the address of the width and the height of the pass that is running.
    pub pass_extent: u64,
}

/// The offsets, in words, of the fields of one entry of a directory. The first entry without capacity ends the list.
pub struct MapEntry;

impl MapEntry {
    /// The [`Self::key`] of its extent, or 0 to let the first extent that fits claim it.
    pub const KEY: u32 = 0;
    /// How many cells the map has room for. The host must write this field last.
    pub const CAPACITY: u32 = 1;
    /// The map's address, in two words.
    pub const ADDRESS: u32 = 2;
    /// The width, the height and the depth, in three words.
    pub const EXTENT: u32 = 4;
    /// The dispatches or launches that used this map. The shader counts them.
    pub const EXECUTIONS: u32 = 7;
    /// The clock readings whose cost was taken out of all cells together, in two words. Only dispatches count them.
    pub const READINGS: u32 = 8;
    pub const WORDS: u32 = 10;
    pub const MAX_ENTRIES: u32 = 64;
    /// A word after the entries: the dispatches and launches that found no map.
    pub const MISSED: u32 = Self::MAX_ENTRIES * Self::WORDS;
    pub const DIRECTORY_BYTES: u64 = (Self::MISSED + Self::WORDS) as u64 * 4;

    pub fn key(extent: [u32; 3]) -> u32 {
        extent.into_iter().fold(0, |key: u32, side| (key ^ side).wrapping_mul(KEY_FACTOR)) | 1
    }
}

/// This invocation's cell.
struct MapCell {
    cell: [Id; 2],
    extent: [Id; 3],
    /// A condition that is true in just one invocation of a dispatch or a launch.
    is_first: Option<Id>,
}

impl MapProbe {
    fn place(&self, b: &mut Builder, stage: Stage) -> MapCell {
        if stage == Stage::Fragment {
            let cell = b.pixel();
            let (pass, zero) = (b.buffer(self.pass_extent), b.constant(0));
            let extent = [b.load_word(pass, zero, 0), b.load_word(pass, zero, 1), b.constant(1)];
            return MapCell { cell, extent, is_first: None };
        }
        let (id, extent, lane) = if stage.has_workgroups() {
            let (id, extent) = (b.built_in_xyz(BuiltIn::WorkgroupId), b.built_in_xyz(BuiltIn::NumWorkgroups));
            // The workgroup ids of a dispatch with a base do not start at zero.
            let id = [0, 1, 2].map(|axis| b.math(Op::UMod, &[id[axis], extent[axis]]));
            (id, extent, b.built_in(BuiltIn::LocalInvocationIndex, b.uint))
        } else {
            (b.built_in_xyz(BuiltIn::LaunchIdKHR), b.built_in_xyz(BuiltIn::LaunchSizeKHR), b.constant(0))
        };
        let any = id.into_iter().fold(lane, |any, part| b.math(Op::BitwiseOr, &[any, part]));
        MapCell { cell: [id[0], id[1]], extent, is_first: Some(b.test_with(Op::IEqual, any, 0)) }
    }

    /// Adds `ticks` to this invocation's cell. `pauses` is how often its clock stopped on the way.
    pub(super) fn add(&self, b: &mut Builder, stage: Stage, ticks: Id, pauses: Id) {
        let MapCell { cell: [x, y], extent, is_first } = self.place(b, stage);
        let has_ticks = b.test_with(Op::INotEqual, ticks, 0);
        let has_something_to_add = is_first.map_or(has_ticks, |is_first| b.test(Op::LogicalOr, &[has_ticks, is_first]));
        let (in_row, in_column) = (b.test(Op::ULessThan, &[x, extent[0]]), b.test(Op::ULessThan, &[y, extent[1]]));
        let is_inside = b.both(in_row, in_column);
        let goes_on = b.both(has_something_to_add, is_inside);
        b.when(goes_on, |b| {
            let directory = b.buffer(self.directory);
            let (entry, capacity) = find_entry(b, directory, extent);
            let row = b.math(Op::IMul, &[y, extent[0]]);
            let cell = b.math(Op::IAdd, &[row, x]);
            let is_found = b.test(Op::ULessThan, &[cell, capacity]);
            b.when(is_found, |b| {
                let address = [0, 1].map(|half| b.load_word(directory, entry, MapEntry::ADDRESS + half));
                let (map, index) = (b.words_at(address), b.math_with(Op::IMul, cell, 2));
                b.add_wide(map, index, &[ticks]);
                if stage.has_workgroups() {
                    // Every cell has as many subgroups as the first, which counts for all so that they share no atomic.
                    let is_first_cell = b.test_with(Op::IEqual, cell, 0);
                    let (counts, cells) = (b.both(is_first_cell, has_ticks), b.math(Op::IMul, &[extent[0], extent[1]]));
                    let for_all = b.or_zero(counts, cells);
                    let readings = b.math(Op::IAdd, &[for_all, pauses]);
                    let index = b.math_with(Op::IAdd, entry, MapEntry::READINGS);
                    b.add_wide(directory, index, &[readings]);
                }
            });
            let Some(is_first) = is_first else { return };
            b.when(is_first, |b| {
                let (executions, missed) =
                    (b.math_with(Op::IAdd, entry, MapEntry::EXECUTIONS), b.constant(MapEntry::MISSED));
                let (index, one) = (b.math(Op::Select, &[is_found, executions, missed]), b.constant(1));
                let word = b.word(directory, index, 0);
                b.atomic(Op::AtomicIAdd, word, &[one]);
            });
        });
    }
}

/// The first word of the extent's entry, and its capacity, which is 0 if there is none.
fn find_entry(b: &mut Builder, directory: Id, extent: [Id; 3]) -> (Id, Id) {
    let mixed = extent.into_iter().fold(b.constant(0), |key, side| {
        let key = b.math(Op::BitwiseXor, &[key, side]);
        b.math_with(Op::IMul, key, KEY_FACTOR)
    });
    let key = b.math_with(Op::BitwiseOr, mixed, 1);
    let [entry, found_key, found_capacity] = [(); 3].map(|()| b.private_uint());
    // An extent may be listed after a free entry, so it claims one only once the whole list has been searched.
    search(b, directory, key, None, [entry, found_key, found_capacity]);
    let capacity = b.load(found_capacity);
    let is_unlisted = b.test_with(Op::IEqual, capacity, 0);
    b.when(is_unlisted, |b| search(b, directory, key, Some(extent), [entry, found_key, found_capacity]));
    (b.load(entry), b.load(found_capacity))
}

/// Searches the directory for `key`, and leaves what it finds in three variables. With `claim`, it takes the first free
/// entry that this extent fits.
fn search(
    b: &mut Builder,
    directory: Id,
    key: Id,
    claim: Option<[Id; 3]>,
    [entry, found_key, found_capacity]: [Id; 3],
) {
    let zero = b.constant(0);
    b.store(entry, zero);
    b.repeat(|b| {
        let first = b.load(entry);
        let (capacity, listed) =
            (b.load_word(directory, first, MapEntry::CAPACITY), b.load_word(directory, first, MapEntry::KEY));
        b.store(found_key, listed);
        if let Some(extent) = claim {
            let rows = b.math(Op::UDiv, &[capacity, extent[0]]);
            let (is_free, fits) = (b.test_with(Op::IEqual, listed, 0), b.test(Op::ULessThanEqual, &[extent[1], rows]));
            let claims = b.both(is_free, fits);
            b.when(claims, |b| {
                let word = b.word(directory, first, MapEntry::KEY);
                let owner = b.atomic(Op::AtomicCompareExchange, word, &[key, zero]);
                b.store(found_key, owner);
                let has_won = b.test_with(Op::IEqual, owner, 0);
                b.when(has_won, |b| {
                    b.store(found_key, key);
                    for (side, offset) in extent.into_iter().zip(MapEntry::EXTENT..) {
                        let word = b.word(directory, first, offset);
                        b.atomic(Op::AtomicExchange, word, &[side]);
                    }
                });
            });
        }
        let owner = b.load(found_key);
        let is_ours = b.test(Op::IEqual, &[owner, key]);
        let usable = b.or_zero(is_ours, capacity);
        b.store(found_capacity, usable);

        let next = b.math_with(Op::IAdd, first, MapEntry::WORDS);
        let (is_other, is_listed) = (b.test(Op::LogicalNot, &[is_ours]), b.test_with(Op::INotEqual, capacity, 0));
        let (has_next, looks_on) = (b.test_with(Op::ULessThan, next, MapEntry::MISSED), b.both(is_other, is_listed));
        let again = b.both(has_next, looks_on);
        let stays_at = b.math(Op::Select, &[again, next, first]);
        b.store(entry, stays_at);
        again
    });
}
