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
    /// The queries that must be reset before each execution, other than those that the buffer resets itself.
    pub resets: SmallVec<[Queries; 1]>,
    /// Where to copy the timestamps from, in the order of their stamps. It is complete after [`Self::end_run`].
    pub sources: SmallVec<[Source; 1]>,
    pub count: u32,
    /// How many of the timestamps `sources` covers. The others are in the queries right before `unused`.
    listed: u32,
    chunks: SmallVec<[Lease<Queries>; 1]>,
    /// What is left of the newest chunk.
    unused: Queries,
    saved: Option<Box<ResultPages>>,
}

impl Timestamps {
    pub fn add_chunk(&mut self, chunk: Lease<Queries>) {
        self.end_run();
        self.unused = *chunk;
        self.chunks.push(chunk);
    }

    /// Gives out the next stamp, with the pool and the query to write it to. `None` if another chunk is needed.
    ///
    /// In a multiview pass a timestamp takes a query for each view, and the first of them has the time.
    #[inline(always)]
    pub fn next(&mut self, views: u32) -> Option<(Stamp, vk::QueryPool, u32)> {
        let (stamp, Queries { pool, first, count }) = (Stamp(self.count), self.unused);
        self.unused.count = count.checked_sub(views)?;
        (self.count, self.unused.first) = (stamp.0 + 1, first + 1);
        if views > 1 {
            self.end_run();
            self.unused.first = first + views;
        }
        Some((stamp, pool, first))
    }

    /// Adds the latest run of consecutive queries to `sources`. Doing that for each one would slow the hot path.
    pub fn end_run(&mut self) {
        let count = self.count - std::mem::replace(&mut self.listed, self.count);
        if count > 0 {
            self.sources.push(Source::Queries(Queries { first: self.unused.first - count, count, ..self.unused }));
        }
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
        self.end_run();
        let first = self.count;
        for source in sources {
            self.count += source.count();
            self.sources.push(source);
        }
        self.listed = self.count;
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
                None if !self.leases.is_empty() => (0, 0),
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

    /// Forgets its results, and keeps one page for the next ones.
    ///
    /// # Safety
    /// The device has not been destroyed, and it has finished with the pages.
    pub unsafe fn clear(&mut self) {
        self.leases.truncate(1);
        if let Some(page) = self.leases.first().filter(|_| !self.placed.is_empty()) {
            // SAFETY: the caller promises the device, and the lease keeps others away.
            unsafe { page.erase() };
        }
        self.placed.clear();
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
        timestamps.end_run();
        assert_eq!(timestamps.sources[..], [queries(8, 2), queries(10, 1)].map(Source::Queries));
    }

    #[test]
    fn in_a_multiview_pass_each_view_takes_a_query_and_the_first_is_copied() {
        let mut timestamps = Timestamps::default();
        add_chunk(&mut timestamps, 0, 8);
        assert_eq!([(); 3].map(|()| next(&mut timestamps, 3)), [Some((0, 0)), Some((1, 3)), None]);
        timestamps.end_run();
        assert_eq!(timestamps.sources[..], [queries(0, 1), queries(3, 1)].map(Source::Queries));
    }

    #[test]
    fn a_primary_buffer_goes_on_in_its_own_chunk_after_a_secondary() {
        let (mut primary, mut secondary) = (Timestamps::default(), Timestamps::default());
        add_chunk(&mut primary, 0, 8);
        add_chunk(&mut secondary, 16, 8);
        assert_eq!([next(&mut primary, 1), next(&mut secondary, 1)], [Some((0, 0)), Some((0, 16))]);
        secondary.end_run();
        secondary.resets.push(queries(16, 8));
        assert_eq!(primary.include(&secondary), 1);
        assert_eq!(next(&mut primary, 1), Some((2, 1)));
        primary.end_run();
        assert_eq!(primary.sources[..], [queries(0, 1), queries(16, 1), queries(1, 1)].map(Source::Queries));
        assert_eq!(primary.resets[..], [queries(16, 8)]);
    }
}
