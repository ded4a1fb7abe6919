//! Adds up what the device counted in draws.

use serde::Serialize;
use shaderprof_trace::{DrawCounts, Execution};

/// The sums over some draws. Each is `None` unless every one of the draws has that count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Counts {
    #[serde(skip)]
    pub draws: u64,
    /// The invocations of the vertex shader.
    pub vertices: Option<u64>,
    pub primitives: Option<u64>,
    /// The invocations of the fragment shader.
    pub fragments: Option<u64>,
}

impl Default for Counts {
    fn default() -> Self {
        Self { draws: 0, vertices: Some(0), primitives: Some(0), fragments: Some(0) }
    }
}

fn sum(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    Some(left?.saturating_add(right?))
}

impl Counts {
    pub(crate) fn of(draw: &Execution) -> Self {
        let DrawCounts { vertices, primitives, fragments } = draw.draw_counts;
        Self { draws: draw.count.into(), vertices, primitives, fragments }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.draws += other.draws;
        self.vertices = sum(self.vertices, other.vertices);
        self.primitives = sum(self.primitives, other.primitives);
        self.fragments = sum(self.fragments, other.fragments);
    }

    /// The vertices, primitives and fragments together.
    pub(crate) fn sum(self) -> Option<u64> {
        sum(sum(self.vertices, self.primitives), self.fragments)
    }

    /// Sorts a draw into a class of draws that do a similar amount of work: each count gives its number of bits plus 1,
    /// or 0 if it is not known. One pipeline often draws both a few large triangles and very many small ones.
    pub(crate) fn magnitudes(DrawCounts { vertices, primitives, fragments }: DrawCounts) -> [u32; 3] {
        [vertices, primitives, fragments].map(|count| count.map_or(0, |count| u64::BITS - count.leading_zeros() + 1))
    }
}
