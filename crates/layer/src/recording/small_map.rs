//! A map that allocates nothing while it is small. Most command buffers bind only a few pipelines.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const INLINE_ENTRIES: usize = 3;

pub struct SmallMap<K, V> {
    first: SmallVec<[(K, V); INLINE_ENTRIES]>,
    rest: FxHashMap<K, V>,
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self { first: SmallVec::new(), rest: FxHashMap::default() }
    }
}

impl<K: Eq + Hash, V> SmallMap<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.first.iter().find(|(known, _)| known == key).map(|(_, value)| value).or_else(|| self.rest.get(key))
    }

    pub fn insert(&mut self, key: K, value: V) {
        if let Some((_, known)) = self.first.iter_mut().find(|(known, _)| *known == key) {
            *known = value;
        } else if self.first.len() < INLINE_ENTRIES {
            self.first.push((key, value));
        } else {
            self.rest.insert(key, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_its_latest_value_however_many_there_are() {
        let mut map = SmallMap::default();
        for value in 0..20 {
            map.insert(value % 10, value);
        }
        assert!((0..10).all(|key| map.get(&key) == Some(&(key + 10))) && map.get(&10).is_none());
    }
}
