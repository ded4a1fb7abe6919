//! Which probe goes where in the shader's own code.

use std::collections::BTreeSet;

use super::Probes;
use super::pauses::Pauses;
use crate::structure::flow::{Construct, ends_invocation, may_end_invocation};
use crate::structure::spans::{Site, Span};
use crate::{NodeKind, Structure};

/// Probes at one position run in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Resume,
    /// Ends a timer for the lanes that returned while it was open. A timer is named by its index among the timed spans,
    /// which is reversed where timers end, so that inner ones end first.
    EndLeftOpen(std::cmp::Reverse<usize>),
    End(std::cmp::Reverse<usize>),
    /// Counts the block with this index.
    Count(usize),
    Begin(usize),
    Exit(std::cmp::Reverse<usize>),
    /// Reads the clock if enough work has been done since the last reading. It holds the weight of one iteration.
    ReadInLoop(u32),
    /// Sets the context of the callee of the call with this index.
    SetContext(usize),
    Pause,
    /// Writes out the sums so far, before an instruction that ends only some invocations.
    Checkpoint,
    Finish,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PlacedProbe {
    pub site: Site,
    pub action: Action,
    /// If this is set, the probe acts only while this function is in this context.
    pub context: Option<(usize, u32)>,
}

/// What one timer measures: a region in one context, or a zone in all.
pub(super) struct TimedSpan {
    pub span: Span,
    pub context: Option<(usize, u32)>,
    /// Its place among the regions and then the zones of the results.
    pub result: usize,
    pub is_zone: bool,
    /// Whether an invocation may begin it more than once.
    pub repeats: bool,
}

impl Structure {
    fn context(&self, position: usize, context: u32) -> Option<(usize, u32)> {
        let function = self.flow.blocks[self.flow.block_at(position)].function;
        (self.contexts[function] > 1).then_some((function, context))
    }

    /// The spans of these nodes, each after the one around it.
    pub(super) fn timed_regions(&self, nodes: &[usize]) -> impl Iterator<Item = TimedSpan> {
        let mut chosen = vec![false; self.flow.regions.len()];
        for node in nodes.iter().map(|&node| &self.nodes[node]) {
            chosen[node.region] = node.kind != NodeKind::Function;
        }
        let spans = self.region_spans(&chosen);
        let mut regions: Vec<(usize, usize)> = nodes.iter().copied().zip(0..).collect();
        regions.sort_unstable();
        regions.into_iter().map(move |(node, result)| {
            let (repeats, node) = (self.repeats(node), &self.nodes[node]);
            let (span, context) = match node.parent.filter(|_| node.kind == NodeKind::Function) {
                Some(caller) => {
                    let callee = self.flow.blocks[self.flow.regions[node.region].first_block].function;
                    (self.call_span(node.position, callee), self.nodes[caller].context)
                }
                None => (spans[node.region].clone(), node.context),
            };
            TimedSpan { span, context: self.context(node.position, context), result, is_zone: false, repeats }
        })
    }

    /// What the probes time, each after the one around it.
    pub(super) fn timed(&self, probes: &Probes) -> Vec<TimedSpan> {
        if probes.clock.is_none() {
            return Vec::new();
        }
        let mut zones: Vec<usize> = (0..self.zones.len()).filter(|_| probes.zones).collect();
        zones.sort_by_cached_key(|&zone| std::iter::successors(Some(zone), |&zone| self.zones[zone].parent).count());
        let zones = zones.into_iter().map(|zone| TimedSpan {
            span: self.zones[zone].span.clone(),
            context: None,
            result: probes.regions.len() + zone,
            is_zone: true,
            repeats: true,
        });
        self.timed_regions(&probes.regions).chain(zones).collect()
    }

    /// Lists every probe, in the order of positions. The entry point's own return counts as the end of the code.
    pub(super) fn place(&self, probes: &Probes, timed: &[TimedSpan]) -> Vec<PlacedProbe> {
        let (flow, code) = (&self.flow, &self.module.code);
        let mut placed = Vec::new();
        let mut put = |site, action, context| placed.push(PlacedProbe { site, action, context });
        let mut after_calls = vec![Vec::new(); flow.functions.len()];
        for (index, call) in self.calls.iter().enumerate() {
            after_calls[call.callee].push(call.position + 1);
            if self.contexts[call.callee] > 1 {
                put(Site::before(call.position), Action::SetContext(index), None);
            }
        }
        for of_entry in after_calls.iter_mut().filter(|calls| calls.is_empty()) {
            of_entry.push(code.len());
        }

        for (index, TimedSpan { span, context, .. }) in timed.iter().enumerate() {
            let inner_first = std::cmp::Reverse(index);
            for &site in span.begins.iter() {
                put(site, Action::Begin(index), *context);
            }
            for &site in span.ends.iter() {
                put(site, Action::End(inner_first), *context);
            }
            for &site in span.exits.iter() {
                put(site, Action::Exit(inner_first), *context);
            }
            for &position in span.ends_after.iter().flat_map(|&function| &after_calls[function]) {
                put(Site::before(position), Action::EndLeftOpen(inner_first), *context);
            }
        }
        let counted: BTreeSet<usize> = probes.counters.iter().map(|&counter| self.counter_sites[counter].0).collect();
        for block in counted {
            put(Site::before(flow.blocks[block].head(code)), Action::Count(block), None);
        }

        for position in flow.blocks.iter().filter(|block| block.reached).flat_map(|block| block.code.clone()) {
            if ends_invocation(&code[position]) {
                put(Site::before(position), Action::Finish, None);
            } else if may_end_invocation(&code[position]) {
                put(Site::before(position), Action::Checkpoint, None);
            }
        }
        if probes.clock.is_some_and(|clock| clock.stops_at_barriers) {
            let Pauses { pauses, resumes } = self.pauses(&after_calls);
            for position in pauses {
                put(Site::before(position), Action::Pause, None);
            }
            for position in resumes {
                put(Site::before(position), Action::Resume, None);
            }
        }
        if probes.reads_in_loops() {
            for (block, weight) in self.iteration_weights() {
                put(Site::before(flow.blocks[block].head(code)), Action::ReadInLoop(weight.ceil() as u32), None);
            }
        }
        placed.sort_by_key(|placed| (placed.site.position, placed.action));
        placed
    }

    /// Each loop's header, and the most that one iteration weighs without its inner loops.
    fn iteration_weights(&self) -> Vec<(usize, f32)> {
        let mut by_node = vec![0.0; self.nodes.len()];
        for instance in self.block_instances.iter() {
            by_node[instance.node] += instance.weight;
        }
        let mut loops = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let region = &self.flow.regions[node.region];
            if region.construct != Construct::Loop {
                if let Some(parent) = node.parent {
                    by_node[parent] += by_node[index];
                }
            } else if node.context == 0 {
                loops.push((region.first_block, by_node[index]));
            }
        }
        loops
    }
}
