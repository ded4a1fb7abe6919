//! Where a region or a zone begins and ends, for the probes that time it.
//!
//! Lanes can leave by several ways, at different times. An exit gets its own probe if it is taken
//! at most once for each entry. A return from inside a loop does not, since some drivers run the
//! probe in every iteration: those lanes end the span once the function has returned.

use spirv::Op;

use super::Structure;
use super::flow::{Construct, returns};
use crate::Id;

/// A place for a probe: before the instruction at `position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub position: usize,
    /// If this is set, the probe acts only in the lanes for which this Boolean has this value.
    pub only_if: Option<(Id, bool)>,
}

impl Site {
    pub fn before(position: usize) -> Self {
        Self { position, only_if: None }
    }
}

/// The places of the probes that time one region or zone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Span {
    pub begins: Vec<Site>,
    /// The ends at which all the lanes that are left arrive together.
    pub ends: Vec<Site>,
    /// The ends at which some lanes may leave before the others.
    pub exits: Vec<Site>,
    /// The functions from whose loops a lane can return while it is inside.
    pub ends_after: Vec<usize>,
    /// Whether lanes that began it together may end it at different times.
    pub ends_apart: bool,
}

impl Structure {
    /// The exit at the end of `block`, for the lanes that go to a block that is `outside`.
    pub(super) fn exit_of(&self, block: usize, outside: impl Fn(usize) -> bool) -> Option<Site> {
        let block = &self.flow.blocks[block];
        let terminator = &self.module.code[block.terminator()];
        let only_if = match block.successors[..] {
            [] if returns(terminator) => None,
            [first, second] if terminator.is(Op::BranchConditional) && outside(first) != outside(second) => {
                Some((terminator.word(0), outside(first)))
            }
            [first, ..] if outside(first) && !terminator.is(Op::Switch) => None,
            _ => return None,
        };
        Some(Site { position: block.tail(), only_if })
    }

    /// The spans of the chosen regions, which are loops and arms, and nothing for the others.
    pub(crate) fn region_spans(&self, chosen: &[bool]) -> Vec<Span> {
        let (flow, code) = (&self.flow, &self.module.code);
        let mut spans = vec![Span::default(); flow.regions.len()];
        for (index, block) in flow.blocks.iter().enumerate().filter(|(_, block)| block.reached) {
            let (is_return, mut in_loop) = (returns(&code[block.terminator()]), false);
            let ends_lanes = self.ends_lanes[index];
            for region in flow.outwards(block.region) {
                let construct = flow.regions[region].construct;
                in_loop |= construct == Construct::Loop;
                let exit = self.exit_of(index, |next| !flow.contains(region, next));
                if exit.is_none() && !ends_lanes {
                    break;
                }
                if !chosen[region] {
                    continue;
                }
                let span = &mut spans[region];
                span.ends_apart |= ends_lanes;
                if is_return && in_loop {
                    span.ends_after = vec![block.function];
                } else if construct != Construct::Loop {
                    span.ends_apart |= exit.is_some_and(|exit| exit.only_if.is_some() || block.region != region);
                    span.exits.extend(exit);
                }
            }
        }
        for (region, span) in flow.regions.iter().zip(&mut spans).zip(chosen).filter(|pair| *pair.1).map(|pair| pair.0)
        {
            let first = &flow.blocks[region.first_block];
            if region.construct == Construct::Loop {
                let preheader = flow.preheader(region.first_block);
                span.begins.extend(preheader.map(|block| Site::before(flow.blocks[block].tail())));
                let merge = first.merge.map(|merge| &flow.blocks[merge]).filter(|merge| merge.reached);
                span.ends.extend(merge.map(|merge| Site::before(merge.head(code))));
                let mut arriving = merge.iter().flat_map(|merge| &merge.predecessors);
                span.ends_apart |= arriving.any(|&from| !flow.contains(first.region, from));
            } else {
                span.begins.push(Site::before(first.head(code)));
            }
            span.ends_apart |= span.exits.len() > 1 || !span.ends_after.is_empty();
        }
        spans
    }

    /// The span of a function, which is timed around its call, where its lanes have met again.
    pub(crate) fn call_span(&self, position: usize, callee: usize) -> Span {
        Span {
            begins: vec![Site::before(position)],
            ends: vec![Site::before(position + 1)],
            ends_apart: self.flow.reached_blocks(callee).any(|block| self.ends_lanes[block]),
            ..Span::default()
        }
    }
}
