//! Where a draw's counts of vertices, primitives and fragments are, or why it has none.

use shaderprof_trace::DrawCounts;

use super::pools::{QueryKind, UNWRITTEN};

/// Why a timed draw could not be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncounted {
    NoFeature,
    ProgramsQuery,
    OutOfMemory,
}

impl Uncounted {
    pub fn note(self) -> &'static str {
        match self {
            Self::NoFeature => {
                "Draws have no counts of primitives and fragments, because the device lacks pipelineStatisticsQuery, \
                 or it could not be turned on."
            }
            Self::ProgramsQuery => {
                "Some draws have no counts of primitives and fragments, because they are inside a pipeline statistics \
                 query of the program's own, or in a secondary command buffer that may inherit one. Vulkan allows only \
                 one such query at a time."
            }
            Self::OutOfMemory => {
                "Some draws have no counts of primitives and fragments, because the device had no memory left for queries."
            }
        }
    }
}

/// Where a draw's counts are among those of its recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counts {
    /// The draw is not timed alone.
    #[default]
    NotWanted,
    Missing(Uncounted),
    /// In a multiview pass the draw has a query for each view, and its counts are their sums.
    Taken {
        first: u32,
        views: u8,
        kind: QueryKind,
    },
}

impl Counts {
    /// Finds the draw's counts among `all` those of its recording.
    pub fn read(self, all: &[u64]) -> Option<DrawCounts> {
        let Self::Taken { first, views, kind } = self else { return None };
        let per_view = kind.results() as usize;
        let own = all.get(first as usize..)?.get(..usize::from(views) * per_view)?;
        // lavapipe puts the whole count in the first view's query, and copies nothing from the others.
        let sum = |index| {
            let written = own.iter().skip(index).step_by(per_view).take_while(|&&count| count != UNWRITTEN);
            written.copied().reduce(u64::saturating_add)
        };
        Some(match kind {
            // Results come in the order of their flags' bits.
            QueryKind::AllCounts => DrawCounts { primitives: sum(0), vertices: sum(1), fragments: sum(2) },
            _ => DrawCounts { fragments: sum(0), ..DrawCounts::default() },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draws_counts_are_the_sums_of_its_views_that_were_written() {
        let read = |all: &[u64]| Counts::Taken { first: 1, views: 2, kind: QueryKind::AllCounts }.read(all);
        let counts = |[primitives, vertices, fragments]: [u64; 3]| DrawCounts {
            primitives: Some(primitives),
            vertices: Some(vertices),
            fragments: Some(fragments),
        };
        assert_eq!(read(&[9, 1, 3, 100, 1, 3, 50, 9]), Some(counts([2, 6, 150])));
        assert_eq!(read(&[9, 2, 6, 150, UNWRITTEN, UNWRITTEN, UNWRITTEN]), Some(counts([2, 6, 150])));
        assert_eq!(read(&[UNWRITTEN; 7]), Some(DrawCounts::default()));
        assert_eq!(read(&[9, 1, 3, 100]), None);
    }
}
