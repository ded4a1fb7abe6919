//! Where a command buffer's timestamps are: first in its queries, and then in mapped memory.

use shaderprof_base::Ticks;
use shaderprof_gpu::{Access, Commands};
use smallvec::SmallVec;
use vulkanalia::vk;

use super::pools::{Lease, PAGE_RESULTS, Page, Pools, Queries, UNWRITTEN};

/// A buffer and an offset in it.
pub type Place = (vk::Buffer, u64);

/// The position of a timestamp among those of its recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u32);

impl Stamp {
    /// Stands for a timestamp that was not taken. It keeps the list of commands smaller than an `Option` would.
    pub const NONE: Self = Self(u32::MAX);

    pub fn position(self) -> Option<u32> {
        (self != Self::NONE).then_some(self.0)
    }
}

/// Consecutive timestamps that one command can copy. There is at most a page of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Queries(Queries),
    /// The command buffer itself copied these out of their queries, before those were used again.
    Saved {
        place: Place,
        count: u32,
    },
}

impl Source {
    pub fn count(&self) -> u32 {
        match self {
            Self::Queries(queries) => queries.count,
            Self::Saved { count, .. } => *count,
        }
    }
}

/// The timestamps of one recording, with those of the secondary buffers that it executes.
#[derive(Default)]
pub struct Timestamps {
    /// The queries that must be reset before each execution.
    pub resets: SmallVec<[Queries; 1]>,
    /// Where to copy the timestamps from, in the order of their stamps.
    pub sources: SmallVec<[Source; 1]>,
    pub count: u32,
    chunks: SmallVec<[Lease<Queries>; 1]>,
    /// The entry of `resets` that is the used part of the newest chunk.
    newest: u32,
    saved: Option<Box<ResultPages>>,
}

impl Timestamps {
    pub fn add_chunk(&mut self, chunk: Lease<Queries>) {
        self.newest = self.resets.len() as u32;
        self.resets.push(Queries { count: 0, ..*chunk });
        self.chunks.push(chunk);
    }

    /// Gives out the next stamp, with the pool and the query to write it to. `None` if another chunk is needed.
    ///
    /// In a multiview pass a timestamp takes a query for each view, and the first of them has the time.
    #[inline]
    pub fn next(&mut self, views: u32) -> Option<(Stamp, vk::QueryPool, u32)> {
        let capacity = self.chunks.last()?.count;
        let used = self.resets.get_mut(self.newest as usize).filter(|used| used.count + views <= capacity)?;
        let (pool, query, starts_chunk) = (used.pool, used.first + used.count, used.count == 0);
        used.count += views;
        match self.sources.last_mut() {
            Some(Source::Queries(last)) if !starts_chunk && (last.pool, last.first + last.count) == (pool, query) => {
                last.count += 1
            }
            _ => self.sources.push(Source::Queries(Queries { pool, first: query, count: 1 })),
        }
        self.count += 1;
        Some((Stamp(self.count - 1), pool, query))
    }

    /// Takes on a secondary buffer's queries, to be reset and copied along with ours. Returns their first position.
    pub fn include(&mut self, secondary: &Self) -> u32 {
        self.resets.extend_from_slice(&secondary.resets);
        self.append(secondary.sources.iter().copied())
    }

    /// Records a copy of a secondary buffer's timestamps, for one that may run again before the submission ends.
    /// Returns their first position, or `None` if memory has run out.
    pub fn save(&mut self, secondary: &Self, pools: &Pools, commands: Commands) -> Option<u32> {
        let places = self.saved.get_or_insert_default().reserve(pools, &secondary.sources)?;
        let copies = || secondary.sources.iter().copied().zip(places.iter().copied());
        copy_timestamps(commands, copies());
        Some(self.append(copies().map(|(source, place)| Source::Saved { place, count: source.count() })))
    }

    fn append(&mut self, sources: impl Iterator<Item = Source>) -> u32 {
        let first = self.count;
        for source in sources {
            self.count += source.count();
            self.sources.push(source);
        }
        first
    }
}

/// Mapped memory that receives timestamps.
#[derive(Default)]
pub struct ResultPages {
    leases: SmallVec<[Lease<Page>; 1]>,
    /// The page, the first result in it and the count of each source, in order.
    placed: SmallVec<[(u32, u32, u32); 2]>,
}

impl ResultPages {
    /// Finds room for all of these sources or for none. Returns where each is to be copied.
    pub fn reserve(&mut self, pools: &Pools, sources: &[Source]) -> Option<SmallVec<[Place; 4]>> {
        let before = self.placed.len();
        let mut places = SmallVec::new();
        for source in sources {
            let (page, first) = match self.placed.last() {
                Some(&(page, first, count)) if first + count + source.count() <= PAGE_RESULTS => (page, first + count),
                _ => {
                    let Some(page) = pools.page() else {
                        self.placed.truncate(before);
                        return None;
                    };
                    self.leases.push(page);
                    (self.leases.len() as u32 - 1, 0)
                }
            };
            self.placed.push((page, first, source.count()));
            places.push(self.leases[page as usize].place(first));
        }
        Some(places)
    }

    pub fn is_empty(&self) -> bool {
        self.placed.is_empty()
    }

    /// The timestamps so far. One that has not been copied yet is [`UNWRITTEN`].
    ///
    /// # Safety
    /// The device has not been destroyed.
    pub unsafe fn read(&self) -> Vec<Ticks> {
        let of_source = |&(page, first, count): &(u32, u32, u32)| {
            let page = &self.leases[page as usize];
            // SAFETY: the caller promises the device, and a page's results are aligned.
            let read = |index| unsafe { page.buffer.peek(page.place(index).1) };
            (first..first + count).map(move |index| Ticks(read(index).unwrap_or(UNWRITTEN)))
        };
        self.placed.iter().flat_map(of_source).collect()
    }
}

pub fn copy_timestamps(commands: Commands, copies: impl Iterator<Item = (Source, Place)> + Clone) {
    let reads_saved = copies.clone().any(|(source, _)| matches!(source, Source::Saved { .. }));
    if reads_saved {
        commands.barrier(Access::COPY_WRITE, Access::ALL);
    }
    for (source, to) in copies {
        match source {
            Source::Queries(Queries { pool, first, count }) => commands.copy_queries(pool, first, count, to),
            Source::Saved { place, count } => commands.copy(place, to, u64::from(count) * 8),
        }
    }
    // The next execution writes the saved timestamps again.
    if reads_saved {
        commands.barrier(Access::ALL, Access::ALL);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crossbeam_queue::SegQueue;

    use super::*;

    fn queries(first: u32, count: u32) -> Queries {
        Queries { pool: vk::QueryPool::default(), first, count }
    }

    fn add_chunk(timestamps: &mut Timestamps, first: u32, count: u32) {
        let free = Arc::new(SegQueue::new());
        free.push(queries(first, count));
        timestamps.add_chunk(Lease::take(&free, || Ok(())).unwrap());
    }

    /// The position and the query of the next timestamp.
    fn next(timestamps: &mut Timestamps, views: u32) -> Option<(u32, u32)> {
        timestamps.next(views).map(|(stamp, _, query)| (stamp.0, query))
    }

    #[test]
    fn neighbouring_queries_are_copied_together_but_never_across_chunks() {
        let mut timestamps = Timestamps::default();
        assert_eq!(next(&mut timestamps, 1), None);
        add_chunk(&mut timestamps, 8, 2);
        assert_eq!([(); 3].map(|()| next(&mut timestamps, 1)), [Some((0, 8)), Some((1, 9)), None]);
        add_chunk(&mut timestamps, 10, 2);
        assert_eq!(next(&mut timestamps, 1), Some((2, 10)));
        assert_eq!(timestamps.sources[..], [queries(8, 2), queries(10, 1)].map(Source::Queries));
        assert_eq!(timestamps.resets[..], [queries(8, 2), queries(10, 1)]);
    }

    #[test]
    fn in_a_multiview_pass_all_views_are_reset_and_the_first_is_copied() {
        let mut timestamps = Timestamps::default();
        add_chunk(&mut timestamps, 0, 8);
        assert_eq!([(); 3].map(|()| next(&mut timestamps, 3)), [Some((0, 0)), Some((1, 3)), None]);
        assert_eq!(timestamps.sources[..], [queries(0, 1), queries(3, 1)].map(Source::Queries));
        assert_eq!(timestamps.resets[..], [queries(0, 6)]);
    }

    #[test]
    fn a_primary_buffer_goes_on_in_its_own_chunk_after_a_secondary() {
        let (mut primary, mut secondary) = (Timestamps::default(), Timestamps::default());
        add_chunk(&mut primary, 0, 8);
        add_chunk(&mut secondary, 16, 8);
        assert_eq!([next(&mut primary, 1), next(&mut secondary, 1)], [Some((0, 0)), Some((0, 16))]);
        assert_eq!(primary.include(&secondary), 1);
        assert_eq!(next(&mut primary, 1), Some((2, 1)));
        assert_eq!(primary.sources[..], [queries(0, 1), queries(16, 1), queries(1, 1)].map(Source::Queries));
        assert_eq!(primary.resets[..], [queries(0, 2), queries(16, 1)]);
    }
}
