//! The queries that one command buffer writes: its timestamps, and the counts of its draws.

use shaderprof_gpu::Commands;
use smallvec::SmallVec;
use vulkanalia::vk;

use super::pools::{Lease, PAGE_RESULTS, Pools, Queries, QueryKind};
use super::results::{Position, ResultPages, Source, copy_results};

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

/// The queries of one recording, with those of the secondary buffers that it executes.
#[derive(Default)]
pub struct RecordedQueries {
    /// The queries that must be reset before each execution, other than those that the buffer resets itself.
    pub resets: SmallVec<[Queries; 1]>,
    /// Where to copy the results from. Timestamps are in order, and so are counts. It is complete after
    /// [`Self::end_run`].
    pub sources: SmallVec<[Source; 1]>,
    /// The position after its last results.
    pub taken: Position,
    /// How many of the timestamps `sources` covers. The others are in the queries right before `unused`.
    listed: u32,
    chunks: SmallVec<[Lease<Queries>; 1]>,
    /// What is left of the newest chunk of timestamps.
    unused: Queries,
    /// What is left of the newest chunks for all counts and for fragments alone. Most recordings count nothing.
    unused_for_counts: Option<Box<[Queries; 2]>>,
    saved: Option<Box<ResultPages>>,
}

impl RecordedQueries {
    pub fn add_timestamp_chunk(&mut self, chunk: Lease<Queries>) {
        self.end_run();
        self.unused = *chunk;
        self.chunks.push(chunk);
    }

    /// Gives out the next stamp, with the pool and the query to write it to. `None` if another chunk is needed.
    ///
    /// In a multiview pass a timestamp takes a query for each view, and the first of them has the time.
    #[inline(always)]
    pub fn next_timestamp(&mut self, views: u32) -> Option<(Stamp, vk::QueryPool, u32)> {
        let (stamp, Queries { pool, first, count }) = (Stamp(self.taken.timestamps), self.unused);
        self.unused.count = count.checked_sub(views)?;
        (self.taken.timestamps, self.unused.first) = (stamp.0 + 1, first + 1);
        if views > 1 {
            self.end_run();
            self.unused.first = first + views;
        }
        Some((stamp, pool, first))
    }

    /// Adds the latest run of consecutive timestamps to `sources`. Doing that for each one would slow the hot path.
    pub fn end_run(&mut self) {
        let count = self.taken.timestamps - std::mem::replace(&mut self.listed, self.taken.timestamps);
        if count > 0 {
            let run = Queries { first: self.unused.first - count, count, ..self.unused };
            self.sources.push(Source::Queries(QueryKind::Timestamp, run));
        }
    }

    /// Gives out a query for each view of a draw. `take_chunk` is told about how many queries will be needed.
    pub fn next_counts(
        &mut self,
        kind: QueryKind,
        views: u32,
        take_chunk: impl FnOnce(u32) -> Option<Lease<Queries>>,
    ) -> Option<Queries> {
        let unused = &mut self.unused_for_counts.get_or_insert_default()[usize::from(kind != QueryKind::AllCounts)];
        if unused.count < views {
            let chunk = take_chunk(self.taken.counts + views)?;
            *unused = *chunk;
            // A draw is inside a pass, where the buffer cannot reset its queries itself.
            self.resets.push(*chunk);
            self.chunks.push(chunk);
        }
        let queries = Queries { count: views, ..*unused };
        (unused.first, unused.count) = (unused.first + views, unused.count.checked_sub(views)?);
        self.taken.counts += views * kind.results();
        match self.sources.iter_mut().rfind(|source| !source.has_timestamps()) {
            Some(Source::Queries(_, run))
                if (run.pool, run.first + run.count) == (queries.pool, queries.first)
                    && (run.count + views) * kind.results() <= PAGE_RESULTS =>
            {
                run.count += views;
            }
            _ => self.sources.push(Source::Queries(kind, queries)),
        }
        Some(queries)
    }

    /// Takes on a secondary buffer's queries, to be reset and copied along with ours. Returns where they start.
    pub fn include(&mut self, secondary: &Self) -> Position {
        self.resets.extend_from_slice(&secondary.resets);
        self.append(&secondary.sources)
    }

    /// Records a copy of a secondary buffer's results, for one that may run again before the submission ends.
    /// Returns where they start, or `None` if memory has run out.
    pub fn save(&mut self, secondary: &Self, pools: &Pools, commands: Commands) -> Option<Position> {
        let places = self.saved.get_or_insert_default().reserve(pools, &secondary.sources)?;
        let copies = || secondary.sources.iter().copied().zip(places.iter().copied());
        copy_results(commands, copies());
        let saved =
            copies().map(|(source, place)| Source::Saved { kind: source.kind(), place, results: source.results() });
        Some(self.append(&saved.collect::<SmallVec<[_; 4]>>()))
    }

    fn append(&mut self, sources: &[Source]) -> Position {
        self.end_run();
        self.sources.extend_from_slice(sources);
        let start = self.taken.advance(sources);
        self.listed = self.taken.timestamps;
        start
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

    fn of_timestamps(queries: Queries) -> Source {
        Source::Queries(QueryKind::Timestamp, queries)
    }

    fn chunk(first: u32, count: u32) -> Option<Lease<Queries>> {
        let free = Arc::new(SegQueue::new());
        free.push(queries(first, count));
        Lease::take(&free, || Ok(()))
    }

    fn add_chunk(timestamps: &mut RecordedQueries, first: u32, count: u32) {
        timestamps.add_timestamp_chunk(chunk(first, count).unwrap());
    }

    /// The position and the query of the next timestamp.
    fn next(timestamps: &mut RecordedQueries, views: u32) -> Option<(u32, u32)> {
        timestamps.next_timestamp(views).map(|(stamp, _, query)| (stamp.0, query))
    }

    #[test]
    fn neighbouring_queries_are_copied_together_but_never_across_chunks() {
        let mut timestamps = RecordedQueries::default();
        assert_eq!(next(&mut timestamps, 1), None);
        add_chunk(&mut timestamps, 8, 2);
        assert_eq!([(); 3].map(|()| next(&mut timestamps, 1)), [Some((0, 8)), Some((1, 9)), None]);
        add_chunk(&mut timestamps, 10, 2);
        assert_eq!(next(&mut timestamps, 1), Some((2, 10)));
        timestamps.end_run();
        assert_eq!(timestamps.sources[..], [queries(8, 2), queries(10, 1)].map(of_timestamps));
    }

    #[test]
    fn in_a_multiview_pass_each_view_takes_a_query_and_the_first_is_copied() {
        let mut timestamps = RecordedQueries::default();
        add_chunk(&mut timestamps, 0, 8);
        assert_eq!([(); 3].map(|()| next(&mut timestamps, 3)), [Some((0, 0)), Some((1, 3)), None]);
        timestamps.end_run();
        assert_eq!(timestamps.sources[..], [queries(0, 1), queries(3, 1)].map(of_timestamps));
    }

    #[test]
    fn a_primary_buffer_goes_on_in_its_own_chunk_after_a_secondary() {
        let (mut primary, mut secondary) = (RecordedQueries::default(), RecordedQueries::default());
        add_chunk(&mut primary, 0, 8);
        add_chunk(&mut secondary, 16, 8);
        assert_eq!([next(&mut primary, 1), next(&mut secondary, 1)], [Some((0, 0)), Some((0, 16))]);
        secondary.end_run();
        secondary.resets.push(queries(16, 8));
        assert_eq!(primary.include(&secondary).timestamps, 1);
        assert_eq!(next(&mut primary, 1), Some((2, 1)));
        primary.end_run();
        assert_eq!(primary.sources[..], [queries(0, 1), queries(16, 1), queries(1, 1)].map(of_timestamps));
        assert_eq!(primary.resets[..], [queries(16, 8)]);
    }

    #[test]
    fn the_counts_of_neighbouring_draws_are_copied_together_while_they_fit_in_a_page() {
        let mut recorded = RecordedQueries::default();
        add_chunk(&mut recorded, 1000, 128);
        for draw in 0..50 {
            next(&mut recorded, 1);
            assert_eq!(recorded.next_counts(QueryKind::AllCounts, 1, |_| chunk(draw, 32)), Some(queries(draw, 1)));
        }
        recorded.end_run();
        let of_counts = |queries| Source::Queries(QueryKind::AllCounts, queries);
        let expected = [of_counts(queries(0, 42)), of_counts(queries(42, 8)), of_timestamps(queries(1000, 50))];
        assert_eq!((&recorded.sources[..], recorded.taken), (&expected[..], Position { timestamps: 50, counts: 150 }));
        assert_eq!(recorded.resets[..], [queries(0, 32), queries(32, 32)]);
    }
}
