//! Counts the vertices, primitives and fragments of timed draws, with a pipeline statistics query around each.

use vulkanalia::vk;

use super::counts::{Counts, Uncounted};
use super::encoder::Encoder;
use super::pools::QueryKind;

/// Begins and ends the queries of one command buffer, and keeps them clear of the program's own.
#[derive(Default)]
pub(super) struct DrawCounter {
    /// The buffer is a secondary one that may run while the program has a pipeline statistics query active.
    inherits_query: bool,
    /// The pool of the pipeline statistics query that the program has begun in this buffer, while it is active.
    programs_pool: Option<vk::QueryPool>,
    /// Our query around the draw that is being recorded.
    active: Option<(vk::QueryPool, u32)>,
    latest: Counts,
}

impl DrawCounter {
    pub fn new(inherits_query: bool) -> Self {
        Self { inherits_query, ..Self::default() }
    }

    pub fn program_begins_query(&mut self, pool: vk::QueryPool) {
        self.programs_pool = Some(pool);
    }

    /// The pool may be of any type.
    pub fn program_ends_query(&mut self, pool: vk::QueryPool) {
        self.programs_pool.take_if(|active| *active == pool);
    }

    /// Comes between a draw's first timestamp and the draw.
    pub fn start(&mut self, encoder: &mut Encoder, has_vertices: bool) {
        let kind = if has_vertices { QueryKind::AllCounts } else { QueryKind::FragmentCount };
        self.latest = self.begin_query(encoder, kind).unwrap_or_else(Counts::Missing);
    }

    fn begin_query(&mut self, encoder: &mut Encoder, kind: QueryKind) -> Result<Counts, Uncounted> {
        if !encoder.device.has_statistics {
            return Err(Uncounted::NoFeature);
        }
        if self.inherits_query || self.programs_pool.is_some() {
            return Err(Uncounted::ProgramsQuery);
        }
        let (views, first) = (encoder.views(), encoder.recording.queries.taken.counts);
        let take_chunk = |wanted| encoder.pools.chunk(kind, wanted);
        let queries = encoder.recording.queries.next_counts(kind, views, take_chunk).ok_or(Uncounted::OutOfMemory)?;
        encoder.own_commands().begin_query(queries.pool, queries.first);
        self.active = Some((queries.pool, queries.first));
        Ok(Counts::Taken { first, views: views as u8, kind })
    }

    /// Comes between a draw and its last timestamp.
    #[inline]
    pub fn finish(&mut self, encoder: &Encoder) -> Counts {
        if let Some((pool, query)) = self.active.take() {
            encoder.own_commands().end_query(pool, query);
        }
        std::mem::take(&mut self.latest)
    }
}
