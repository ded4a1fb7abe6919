//! The lists of finished recordings, kept for new ones.
//!
//! The collector frees what the program's threads have allocated. That is the C library's slowest case, so allocating
//! afresh would be the largest fixed cost of a command buffer.

use std::sync::Arc;

use crossbeam_queue::ArrayQueue;
use vulkanalia::vk;

use super::contents::{Op, Recording};

const MAX_SPARES: usize = 64;
/// Larger lists are freed, since allocating them takes far less time than filling them.
const MAX_KEPT_BYTES: usize = 64 << 10;

type Lists = (Vec<Op>, Vec<u32>, Vec<vk::DescriptorSet>);

pub struct SpareLists(ArrayQueue<Lists>);

impl Default for SpareLists {
    fn default() -> Self {
        Self(ArrayQueue::new(MAX_SPARES))
    }
}

impl SpareLists {
    /// An empty recording, with room in its lists if any were spare.
    pub fn new_recording(&self) -> Recording {
        let (ops, words, set_handles) = self.0.pop().unwrap_or_default();
        Recording { ops, words, set_handles, ..Recording::default() }
    }

    /// Lets go of a recording, and keeps its lists if nothing else refers to it.
    pub fn reclaim(&self, recording: Arc<Recording>) {
        let Some(Recording { mut ops, mut words, mut set_handles, .. }) = Arc::into_inner(recording) else { return };
        if size_of_val(&ops[..]) + size_of_val(&words[..]) + size_of_val(&set_handles[..]) <= MAX_KEPT_BYTES {
            ops.clear();
            words.clear();
            set_handles.clear();
            let _ = self.0.push((ops, words, set_handles));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recording_of(words: usize) -> Arc<Recording> {
        Arc::new(Recording { words: vec![7; words], has_work: true, ..Recording::default() })
    }

    #[test]
    fn only_the_room_of_a_small_recording_that_nothing_uses_comes_back() {
        let (spares, shared) = (SpareLists::default(), recording_of(10));
        spares.reclaim(shared.clone());
        spares.reclaim(recording_of(MAX_KEPT_BYTES));
        assert_eq!(spares.new_recording().words.capacity(), 0);

        spares.reclaim(shared);
        let reused = spares.new_recording();
        assert_eq!((reused.words.len(), reused.words.capacity(), reused.has_work), (0, 10, false));
    }
}
