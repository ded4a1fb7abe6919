//! Finds each shader and pass of one trace in the other.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::recorded::{Kind, TimedItem};

/// What showed that two shaders or passes are the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PairedBy {
    Hash,
    Name,
    /// They have the same place in the order of execution.
    Place,
}

/// The pairs between two traces. Side 0 is the old trace, and side 1 the new.
pub(super) struct Pairing<'a> {
    sides: [&'a [TimedItem]; 2],
    /// Each pair has an index into the old side and one into the new.
    pub pairs: Vec<([usize; 2], PairedBy)>,
    /// For each item of each side, the index of its pair.
    pub pair_of: [Vec<Option<usize>>; 2],
}

impl<'a> Pairing<'a> {
    pub fn of(sides: [&'a [TimedItem]; 2]) -> Self {
        let mut pairing = Self { sides, pairs: Vec::new(), pair_of: sides.map(|side| vec![None; side.len()]) };
        let sizes = |item: &TimedItem| item.times.keys().copied().collect::<Vec<_>>();
        pairing.join(PairedBy::Hash, false, |_, _, item| item.hash);
        // Specializations of one shader share its name.
        pairing.join(PairedBy::Name, false, |_, _, item| Some((item.name.clone(), sizes(item))));
        pairing.join(PairedBy::Name, false, |_, _, item| Some(item.name.clone()));

        // Places are first counted from the last paired shader, which stays right when others are added or removed.
        let after = [0, 1].map(|side| pairing.pairs_before(side));
        pairing.join(PairedBy::Place, true, |side, index, _| Some(after[side][index]));
        pairing.join(PairedBy::Place, false, |side, index, item| Some((after[side][index], sizes(item), item.calls)));
        pairing.join(PairedBy::Place, false, |_, _, item| Some(item.place));
        pairing
    }

    /// For each item, the last pair of its stage that began before it.
    fn pairs_before(&self, side: usize) -> Vec<Option<usize>> {
        let mut last = FxHashMap::<Kind, Option<usize>>::default();
        let step = |(item, pair): (&'a TimedItem, &Option<usize>)| {
            let last = last.entry(item.stage).or_default();
            *last = pair.or(*last);
            *last
        };
        self.sides[side].iter().zip(&self.pair_of[side]).map(step).collect()
    }

    /// Pairs the unpaired items that have the same stage and key, in their order. With `only_if_even`, it does so only
    /// where both sides have equally many. `key` is given a side, an index and the item there.
    fn join<K: Eq + Hash>(
        &mut self,
        by: PairedBy,
        only_if_even: bool,
        key: impl Fn(usize, usize, &TimedItem) -> Option<K>,
    ) {
        let mut groups = FxHashMap::<_, [VecDeque<usize>; 2]>::default();
        for (side, items) in self.sides.into_iter().enumerate() {
            for (index, item) in items.iter().enumerate().filter(|(index, _)| self.pair_of[side][*index].is_none()) {
                if let Some(key) = key(side, index, item) {
                    groups.entry((&item.stage, key)).or_default()[side].push_back(index);
                }
            }
        }
        for [olds, news] in groups.into_values().filter(|[olds, news]| !only_if_even || olds.len() == news.len()) {
            for (old, new) in olds.into_iter().zip(news) {
                (self.pair_of[0][old], self.pair_of[1][new]) = (Some(self.pairs.len()), Some(self.pairs.len()));
                self.pairs.push(([old, new], by));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pairs two made-up traces. Each word is a shader: a letter for its name, one for its hash, and its size.
    fn pairs(old: &str, new: &str) -> Vec<String> {
        let item = |(word, place): (&str, u64)| TimedItem {
            name: word[..1].into(),
            hash: Some(shaderprof_base::ShaderHash([word.as_bytes()[1]; 8])),
            place: (0, place),
            times: [([word[2..].parse().unwrap(); 3], Vec::new())].into(),
            ..TimedItem::default()
        };
        let [old, new] = [old, new].map(|words| words.split(' ').zip(0..).map(item).collect::<Vec<_>>());
        let pairs = Pairing::of([&old, &new]).pairs.into_iter();
        let mut pairs: Vec<_> = pairs.map(|([old, new], by)| format!("{old}-{new} {by:?}")).collect();
        pairs.sort();
        pairs
    }

    #[test]
    fn the_hash_comes_before_the_name_and_the_name_before_the_place() {
        assert_eq!(pairs("aA1 bB1 cC1 dD1", "bX1 zA1 yY2 dD1"), ["0-1 Hash", "1-0 Name", "2-2 Place", "3-3 Hash"]);
        assert_eq!(pairs("aA1 bB1 cC1", "aA1 yY2 cC1"), ["0-0 Hash", "1-1 Place", "2-2 Hash"]);
        assert_eq!(pairs("aA1 aB2", "aX2"), ["1-0 Name"]);
    }

    #[test]
    fn an_edited_shader_is_found_beside_one_that_was_added() {
        assert_eq!(pairs("aA1 bB5", "xX3 aA1 yY7"), ["0-1 Hash", "1-2 Place"]);
        assert_eq!(pairs("aA1 bB5", "aA1 xX3 yY5"), ["0-0 Hash", "1-2 Place"]);
    }
}
