//! What is bound for compute at a point of a command buffer.
//!
//! Recording only lists the changes. They are applied later, by the tool that needs the state.

use std::ops::Range;
use std::sync::Arc;

use super::descriptors::Set;

#[derive(Clone, Debug)]
pub enum SetSource {
    /// An index into the recording's set handles. The contents count as of the submit.
    Bound(u32),
    Pushed(Arc<Set>),
}

/// One change to what is bound. Its ranges are positions in the recording's list of words.
#[derive(Clone, Debug)]
pub enum BindOp {
    Set { number: u32, source: SetSource, dynamic_offsets: Range<u32> },
    PushConstants { offset: u32, words: Range<u32> },
}

#[derive(Clone, Debug, Default)]
pub struct Bindings {
    /// The source and the dynamic offsets of each set, by its number.
    sets: Vec<Option<(SetSource, Range<u32>)>>,
    pub push_constants: Vec<u8>,
}

fn slice<'a>(words: &'a [u32], range: &Range<u32>) -> &'a [u32] {
    words.get(range.start as usize..range.end as usize).unwrap_or(&[])
}

impl Bindings {
    pub fn apply(&mut self, op: &BindOp, words: &[u32]) {
        match op {
            BindOp::Set { number, source, dynamic_offsets } => {
                self.sets.resize(self.sets.len().max(*number as usize + 1), None);
                self.sets[*number as usize] = Some((source.clone(), dynamic_offsets.clone()));
            }
            BindOp::PushConstants { offset, words: range } => {
                let (offset, values) = (*offset as usize, slice(words, range));
                self.push_constants.resize(self.push_constants.len().max(offset + values.len() * 4), 0);
                for (bytes, value) in self.push_constants[offset..].as_chunks_mut().0.iter_mut().zip(values) {
                    *bytes = value.to_ne_bytes();
                }
            }
        }
    }

    /// Each bound set's number, source and dynamic offsets.
    pub fn sets<'a>(&'a self, words: &'a [u32]) -> impl Iterator<Item = (u32, &'a SetSource, &'a [u32])> {
        self.sets.iter().zip(0..).filter_map(|(bound, number)| {
            let (source, offsets) = bound.as_ref()?;
            Some((number, source, slice(words, offsets)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn push_constants_overwrite_only_their_own_bytes() {
        let (mut bindings, words) = (Bindings::default(), [1, 2, 3, 4]);
        bindings.apply(&BindOp::PushConstants { offset: 4, words: 0..3 }, &words);
        bindings.apply(&BindOp::PushConstants { offset: 8, words: 3..4 }, &words);
        assert_eq!(bindings.push_constants, [0_u32, 1, 4, 3].map(u32::to_ne_bytes).concat());
    }

    #[test]
    fn each_set_number_keeps_its_latest_set_and_offsets() {
        let (mut bindings, words) = (Bindings::default(), [256, 512]);
        for (index, number, dynamic_offsets) in [(0, 2, 0..1), (1, 0, 0..0), (2, 2, 1..2)] {
            bindings.apply(&BindOp::Set { number, source: SetSource::Bound(index), dynamic_offsets }, &words);
        }
        let sets: Vec<_> = bindings.sets(&words).collect();
        assert!(matches!(sets[..], [(0, SetSource::Bound(1), []), (2, SetSource::Bound(2), [512])]), "{sets:?}");
    }
}
