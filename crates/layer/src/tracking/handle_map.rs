//! A map from Vulkan handles, in shards so that threads seldom meet.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

const SHARDS: usize = 16;

/// Each shard has a cache line of its own. Beside each value is a count of objects, since a driver may give equal
/// objects one handle.
#[repr(align(64))]
struct Shard<K, V>(RwLock<FxHashMap<K, (V, u32)>>);

pub struct HandleMap<K, V>([Shard<K, V>; SHARDS]);

impl<K, V> HandleMap<K, V> {
    pub const fn new() -> Self {
        Self([const { Shard(RwLock::new(FxHashMap::with_hasher(FxBuildHasher))) }; SHARDS])
    }
}

impl<K, V> Default for HandleMap<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Copy + Eq + Hash, V> HandleMap<K, V> {
    fn shard(&self, key: K) -> &RwLock<FxHashMap<K, (V, u32)>> {
        &self.0[(FxBuildHasher.hash_one(key) >> 40) as usize % SHARDS].0
    }

    pub fn insert(&self, key: K, value: V) {
        match self.shard(key).write().entry(key) {
            Entry::Occupied(mut entry) => drop(entry.insert((value, entry.get().1.saturating_add(1)))),
            Entry::Vacant(entry) => drop(entry.insert((value, 1))),
        }
    }

    /// Forgets one object. Returns the value if that was the last object with the handle.
    pub fn remove(&self, key: K) -> Option<V> {
        let mut shard = self.shard(key).write();
        let Entry::Occupied(mut entry) = shard.entry(key) else { return None };
        entry.get_mut().1 -= 1;
        (entry.get().1 == 0).then(|| entry.remove().0)
    }

    pub fn with<T>(&self, key: K, read: impl FnOnce(&V) -> T) -> Option<T> {
        self.shard(key).read().get(&key).map(|(value, _)| read(value))
    }

    pub fn edit<T>(&self, key: K, edit: impl FnOnce(&mut V) -> T) -> Option<T> {
        self.shard(key).write().get_mut(&key).map(|(value, _)| edit(value))
    }

    pub fn get(&self, key: K) -> Option<V>
    where
        V: Clone,
    {
        self.with(key, V::clone)
    }

    /// Applies `pick` to every value, in no particular order.
    pub fn collect<T>(&self, mut pick: impl FnMut(&V) -> T) -> Vec<T> {
        let mut picked = Vec::new();
        for shard in &self.0 {
            picked.extend(shard.0.read().values().map(|(value, _)| pick(value)));
        }
        picked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_that_two_objects_share_lasts_until_both_are_destroyed() {
        let map = HandleMap::new();
        map.insert(7, "first");
        map.insert(7, "second");
        assert_eq!((map.remove(7), map.get(7)), (None, Some("second")));
        assert_eq!((map.remove(7), map.get(7), map.remove(7)), (Some("second"), None, None));
    }

    #[test]
    fn values_are_found_in_every_shard() {
        let map = HandleMap::new();
        for key in 0..1000_u64 {
            map.insert(key, key);
            map.edit(key, |value| *value *= 2);
        }
        let mut values = map.collect(|&value| value);
        values.sort_unstable();
        assert!(values.into_iter().eq((0..2000).step_by(2)));
    }
}
