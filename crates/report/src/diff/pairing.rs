//! Finds each shader and pass of one trace in the other.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::subjects::{Kind, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PairedBy {
    Hash,
    Name,
    Place,
}

pub(super) struct Pairing<'a> {
    sides: [&'a [Subject]; 2],
    /// Indices into the old and the new side.
    pub pairs: Vec<([usize; 2], PairedBy)>,
    /// For each subject of each side, the index of its pair.
    pub pair_of: [Vec<Option<usize>>; 2],
}

impl<'a> Pairing<'a> {
    pub fn of(sides: [&'a [Subject]; 2]) -> Self {
        let mut pairing = Self { sides, pairs: Vec::new(), pair_of: sides.map(|side| vec![None; side.len()]) };
        let sizes = |subject: &Subject| subject.times.keys().copied().collect::<Vec<_>>();
        pairing.join(PairedBy::Hash, false, |_, _, subject| subject.hash.clone());
        // Specializations of one shader share its name.
        pairing.join(PairedBy::Name, false, |_, _, subject| Some((subject.name.clone(), sizes(subject))));
        pairing.join(PairedBy::Name, false, |_, _, subject| Some(subject.name.clone()));

        // A place is first taken to be after the same paired shader, which holds when others come or go.
        let after = [0, 1].map(|side| pairing.pairs_before(side));
        pairing.join(PairedBy::Place, true, |side, index, _| Some(after[side][index]));
        pairing.join(PairedBy::Place, false, |side, index, subject| {
            Some((after[side][index], sizes(subject), subject.calls))
        });
        pairing.join(PairedBy::Place, false, |_, _, subject| Some(subject.place));
        pairing
    }

    /// For each subject, the last pair of its stage that began before it.
    fn pairs_before(&self, side: usize) -> Vec<Option<usize>> {
        let mut last = FxHashMap::<Kind, Option<usize>>::default();
        let step = |(subject, pair): (&'a Subject, &Option<usize>)| {
            let last = last.entry(subject.stage).or_default();
            *last = pair.or(*last);
            *last
        };
        self.sides[side].iter().zip(&self.pair_of[side]).map(step).collect()
    }

    /// Pairs, in order, the unpaired that have the same stage and key. With `only_if_even`, only where both sides
    /// have equally many.
    fn join<K: Eq + Hash>(
        &mut self,
        by: PairedBy,
        only_if_even: bool,
        key: impl Fn(usize, usize, &Subject) -> Option<K>,
    ) {
        let mut groups = FxHashMap::<_, [VecDeque<usize>; 2]>::default();
        for (side, subjects) in self.sides.into_iter().enumerate() {
            for (index, subject) in
                subjects.iter().enumerate().filter(|(index, _)| self.pair_of[side][*index].is_none())
            {
                if let Some(key) = key(side, index, subject) {
                    groups.entry((&subject.stage, key)).or_default()[side].push_back(index);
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

    /// Each word is a name, a hash and a size.
    fn pairs(old: &str, new: &str) -> Vec<String> {
        let subject = |(word, place): (&str, u64)| Subject {
            name: word[..1].into(),
            hash: Some(word[1..2].into()),
            place: (0, place),
            times: [([word[2..].parse().unwrap(); 3], Vec::new())].into(),
            ..Subject::default()
        };
        let [old, new] = [old, new].map(|words| words.split(' ').zip(0..).map(subject).collect::<Vec<_>>());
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
