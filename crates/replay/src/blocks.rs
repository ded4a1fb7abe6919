//! Lays resources out in a few large blocks, because a device may allow as few as 4,096 allocations.

use std::collections::BTreeMap;

/// A block grows up to this size, which is under any device's limit. A larger resource has a block to itself.
const BLOCK_BYTES: u64 = 256 << 20;

/// The block that holds a resource, and the offset at which the resource starts in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub block: usize,
    pub start: u64,
}

pub(crate) struct Block<K> {
    pub kind: K,
    pub size: u64,
    /// The indices of its resources, in the order of their places.
    pub members: Vec<usize>,
}

/// The layout of some resources in blocks. Resources share a block only if they are of the same kind `K`.
pub(crate) struct Blocks<K> {
    pub blocks: Vec<Block<K>>,
    /// The place of each resource, in the order in which they were added.
    pub places: Vec<Place>,
    /// The block of each kind that is being filled.
    open: BTreeMap<K, usize>,
}

impl<K: Copy + Ord> Blocks<K> {
    pub fn new() -> Self {
        Self { blocks: Vec::new(), places: Vec::new(), open: BTreeMap::new() }
    }

    /// Adds a resource. Given a block's first free offset, `start_from` returns the first offset from there that suits
    /// the resource.
    pub fn add(&mut self, kind: K, size: u64, start_from: impl Fn(u64) -> u64) {
        let in_open = self.open.get(&kind).map(|&block| Place { block, start: start_from(self.blocks[block].size) });
        let place = in_open.filter(|place| place.start + size <= BLOCK_BYTES).unwrap_or_else(|| {
            let block = self.blocks.len();
            self.blocks.push(Block { kind, size: 0, members: Vec::new() });
            if size < BLOCK_BYTES {
                self.open.insert(kind, block);
            }
            Place { block, start: start_from(0) }
        });
        self.blocks[place.block].size = place.start + size;
        self.blocks[place.block].members.push(self.places.len());
        self.places.push(place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_of_one_kind_share_blocks_up_to_the_limit() {
        let mut blocks = Blocks::new();
        for (kind, size) in [('a', 10), ('b', 10), ('a', 2 * BLOCK_BYTES), ('a', 20), ('a', BLOCK_BYTES - 40), ('a', 8)]
        {
            blocks.add(kind, size, |free| free.next_multiple_of(16));
        }
        let places: Vec<_> = blocks.places.iter().map(|place| (place.block, place.start)).collect();
        assert_eq!(places, [(0, 0), (1, 0), (2, 0), (0, 16), (3, 0), (3, BLOCK_BYTES - 32)]);
        assert_eq!((blocks.blocks[0].size, &blocks.blocks[0].members), (36, &vec![0, 3]));
    }
}
