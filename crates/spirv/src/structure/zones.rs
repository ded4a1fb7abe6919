//! Pairs markers, and finds the code between them.
//!
//! A zone's scope is the innermost region that holds its markers. A lane that leaves the scope,
//! by a return, a break or a continue, leaves the zone.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Structure;
use super::flow::{Construct, returns};
use super::markers::ZoneMarkers;
use super::spans::{Site, Span};
use crate::Error;

#[derive(Clone, Debug, Default)]
pub struct Zone {
    pub name: String,
    /// The zone around its first marker. It may be in others too.
    pub parent: Option<usize>,
    /// The counters whose sum is the number of its entries.
    pub counters: Vec<usize>,
    /// Its positions in the code. There are none if it begins in one function and ends in another.
    pub code: Vec<Range<usize>>,
    /// Whether it can begin inside another zone and end outside it, or the other way round.
    pub crosses: bool,
    pub(crate) span: Span,
    /// Whether another zone may run inside it.
    pub(crate) has_children: bool,
}

/// What can run after a marker, up to the zone's next one.
#[derive(Default)]
struct Reach {
    code: Vec<Range<usize>>,
    ends: Vec<usize>,
    /// The blocks whose terminators it includes.
    passed: Vec<usize>,
    meets_begin: bool,
}

impl Structure {
    pub(super) fn pair_zones(&self, marked: Vec<ZoneMarkers>) -> Result<Vec<Zone>, Error> {
        let mut zones: Vec<Zone> = marked.into_iter().map(|marked| self.zone(marked)).collect::<Result<_, _>>()?;
        if !zones.is_empty() {
            self.nest(&mut zones)?;
        }
        Ok(zones)
    }

    fn reach(&self, from: usize, zone: &ZoneMarkers, follows: impl Fn(usize, usize) -> bool) -> Reach {
        let first_in = |markers: &[usize], code: &Range<usize>| {
            markers.get(markers.partition_point(|&at| at < code.start)).copied().filter(|at| code.contains(at))
        };
        let (mut reach, mut seen) = (Reach::default(), FxHashSet::default());
        let mut pending = vec![(self.flow.block_at(from), from + 1)];
        while let Some((index, start)) = pending.pop() {
            let block = &self.flow.blocks[index];
            let code = start..block.code.end;
            let (end, begin) = (first_in(&zone.ends, &code), first_in(&zone.begins, &code));
            let stop = end.into_iter().chain(begin).min();
            reach.code.push(start..stop.unwrap_or(code.end));
            match stop {
                Some(_) if stop == end => reach.ends.extend(end),
                Some(_) => reach.meets_begin |= stop != Some(from),
                None => {
                    reach.passed.push(index);
                    let next = block.successors.iter().filter(|&&next| follows(index, next) && seen.insert(next));
                    pending.extend(next.map(|&next| (next, self.flow.blocks[next].code.start)));
                }
            }
        }
        reach
    }

    fn zone(&self, mut marked: ZoneMarkers) -> Result<Zone, Error> {
        let flow = &self.flow;
        for markers in [&mut marked.begins, &mut marked.ends] {
            markers.retain(|&at| flow.blocks[flow.block_at(at)].reached);
        }
        if marked.is_counter {
            // A counter that is stopped twice in a row runs until the last time.
            let is_last = |&stop: &usize| self.reach(stop, &marked, |_, _| true).ends.iter().all(|&next| next == stop);
            marked.ends = marked.ends.iter().copied().filter(is_last).collect();
        }
        let mut zone = Zone { name: marked.name.clone(), ..Zone::default() };
        let (mut open_begins, mut closing) = (Vec::new(), FxHashSet::default());
        for &begin in &marked.begins {
            zone.span.begins.push(Site::before(begin));
            zone.counters.extend(self.counters_of(flow.block_at(begin)));
            let reach = self.reach(begin, &marked, |_, _| true);
            match &reach.ends[..] {
                [] if reach.meets_begin => return Err(marked.unmatched(true)),
                [] => open_begins.push(begin),
                ends if self.restarts(&marked, begin, ends) => return Err(marked.unmatched(true)),
                ends => self.add_stretch(&mut zone, &marked, begin, ends),
            }
            closing.extend(reach.ends);
        }
        let open_ends: Vec<usize> = marked.ends.iter().copied().filter(|end| !closing.contains(end)).collect();
        let function_of = |position| flow.blocks[flow.block_at(position)].function;
        let is_alone =
            |marker: &usize, others: &[usize]| others.iter().all(|&at| function_of(at) == function_of(*marker));
        let called = self.called_from(&zone.code);
        let is_stray =
            |end: &usize| is_alone(end, &marked.begins) || (open_begins.is_empty() && !called[function_of(*end)]);
        if open_ends.iter().any(is_stray) {
            return Err(marked.unmatched(false));
        } else if open_begins.iter().any(|begin| is_alone(begin, &open_ends)) {
            return Err(marked.unmatched(true));
        } else if !open_ends.is_empty() {
            (zone.span.ends_apart, zone.has_children) = (true, true);
            zone.code.clear();
        }
        let ends = marked.ends.iter().map(|&end| Site::before(end));
        if zone.span.ends_after.is_empty() { &mut zone.span.exits } else { &mut zone.span.ends }.extend(ends);
        Ok(zone)
    }

    /// Whether the marker is in a loop that can come round to it again, and that holds none of its ends.
    fn restarts(&self, marked: &ZoneMarkers, begin: usize, ends: &[usize]) -> bool {
        let (flow, block) = (&self.flow, self.flow.block_at(begin));
        let Some(around) =
            flow.outwards(flow.blocks[block].region).find(|&region| flow.regions[region].construct == Construct::Loop)
        else {
            return false;
        };
        let is_every_time = flow.blocks[block].region == around;
        let comes_round = || {
            self.reach(begin, marked, |_, next| flow.contains(around, next)).code.iter().any(|code| code.end == begin)
        };
        is_every_time && !ends.iter().any(|&end| flow.contains(around, flow.block_at(end))) && comes_round()
    }

    /// For each function, whether a call in this code leads to it.
    fn called_from(&self, code: &[Range<usize>]) -> Vec<bool> {
        let mut is_called = vec![false; self.flow.functions.len()];
        let mut code = code.to_vec();
        code.sort_by_key(|range| range.start);
        for call in &self.calls {
            let before = code[..code.partition_point(|range| range.start <= call.position)].last();
            let caller = self.flow.blocks[self.flow.block_at(call.position)].function;
            is_called[call.callee] |= is_called[caller] || before.is_some_and(|range| range.contains(&call.position));
        }
        is_called
    }

    /// Adds the code from one begin marker to its ends, and the other ways out of it.
    fn add_stretch(&self, zone: &mut Zone, marked: &ZoneMarkers, begin: usize, ends: &[usize]) {
        let flow = &self.flow;
        let first = &flow.blocks[flow.block_at(begin)];
        let holds_ends = |&region: &usize| ends.iter().all(|&end| flow.contains(region, flow.block_at(end)));
        let scope = flow.outwards(first.region).find(holds_ends).unwrap_or(first.region);
        let header = flow.regions[scope].first_block;
        // In a loop the zone lasts to the end of the iteration, unless it may end in a later one.
        let iteration_end =
            flow.blocks[header].continue_target.filter(|_| flow.regions[scope].construct == Construct::Loop);
        let iteration_end = iteration_end
            .filter(|_| scope == first.region && ends.iter().any(|&end| end > begin))
            .map(|target| if ends.iter().any(|&end| end >= flow.blocks[target].code.start) { header } else { target });
        let is_outside = |next: usize| !flow.contains(scope, next) || Some(next) == iteration_end;
        let reach = self.reach(begin, marked, |_, next| !is_outside(next));

        let span = &mut zone.span;
        span.ends_apart |= reach.ends.len() != 1 || reach.meets_begin;
        span.ends_apart |= reach.ends.iter().any(|&end| flow.blocks[flow.block_at(end)].region != first.region);
        span.ends_apart |= reach.code.iter().any(|code| self.ends_lanes[flow.block_at(code.start)]);
        for &block in &reach.passed {
            let Some(exit) = self.exit_of(block, is_outside) else { continue };
            span.ends_apart = true;
            if returns(&self.module.code[flow.blocks[block].terminator()]) && flow.is_in_inner_loop(scope, block) {
                if !span.ends_after.contains(&first.function) {
                    span.ends_after.push(first.function);
                }
            } else if !span.exits.contains(&exit) {
                span.exits.push(exit);
            }
        }
        zone.code.extend(reach.code);
    }

    fn nest(&self, zones: &mut [Zone]) -> Result<(), Error> {
        let function_of = |position| self.flow.blocks[self.flow.block_at(position)].function;
        // For each position, this holds the zone that begins there, or those that a call there can begin.
        let mut starts = std::collections::BTreeMap::<usize, FxHashSet<usize>>::new();
        let mut in_function = vec![FxHashSet::<usize>::default(); self.flow.functions.len()];
        for (index, zone) in zones.iter().enumerate() {
            for begin in &zone.span.begins {
                starts.entry(begin.position).or_default().insert(index);
                in_function[function_of(begin.position)].insert(index);
            }
        }
        for call in self.calls.iter().rev() {
            let inner = in_function[call.callee].clone();
            in_function[function_of(call.position)].extend(&inner);
            if !inner.is_empty() {
                starts.insert(call.position, inner);
            }
        }

        let mut outer_zones = FxHashMap::<usize, Vec<usize>>::default();
        for (index, zone) in zones.iter_mut().enumerate() {
            let inside = zone.code.iter().flat_map(|code| starts.range(code.clone())).flat_map(|(_, inner)| inner);
            for &inner in inside.collect::<FxHashSet<_>>() {
                if inner == index {
                    let name = &zone.name;
                    return Err(Error::Marker(format!(
                        "the zone {name:?} begins inside itself; rename one of the two"
                    )));
                }
                zone.has_children = true;
                outer_zones.entry(inner).or_default().push(index);
            }
        }
        for (&inner, outer) in &outer_zones {
            let ends = || zones[inner].span.ends.iter().chain(&zones[inner].span.exits).map(|site| site.position);
            let is_left_by = |outer: &Zone| {
                let holds = |position: usize| outer.code.iter().any(|code| code.contains(&position));
                let holds_begin = zones[inner].span.begins.iter().all(|begin| holds(begin.position));
                holds_begin && !ends().all(holds)
            };
            zones[inner].crosses = outer.iter().any(|&outer| is_left_by(&zones[outer]));
        }
        // The innermost zone around another is the one that the most are around.
        let depth = |zone: usize| outer_zones.get(&zone).map_or(0, Vec::len);
        for (&inner, outer) in &outer_zones {
            let shallower = outer.iter().copied().filter(|&outer| depth(outer) < depth(inner));
            zones[inner].parent = shallower.max_by_key(|&outer| (depth(outer), std::cmp::Reverse(outer)));
        }
        Ok(())
    }
}
