//! Where the clock stops, on a driver that runs a workgroup's subgroups in turn.
//!
//! It stops at each barrier. Some such drivers also run a barrier that no lane reaches, with every
//! lane masked off, and no probe beside it then has any effect. So it also stops across each jump
//! that passes a barrier by.

use spirv::Op;

use crate::Structure;
use crate::structure::flow::returns;

/// The positions at which the clock stops and starts again. A resume does nothing in a lane that has not paused.
#[derive(Default)]
pub(super) struct Pauses {
    pub pauses: Vec<usize>,
    pub resumes: Vec<usize>,
}

impl Structure {
    /// Finds where the clock must stop. `after_calls` has the positions at which each function's calls return.
    pub(super) fn pauses(&self, after_calls: &[Vec<usize>]) -> Pauses {
        let (flow, code) = (&self.flow, &self.module.code);
        let mut found = Pauses::default();
        let mut has_barrier = vec![false; flow.regions.len()];
        let mark = |has_barrier: &mut [bool], position| {
            for region in flow.outwards(flow.blocks[flow.block_at(position)].region) {
                has_barrier[region] = true;
            }
        };
        for step in self.steps().filter(|step| code[step.position].is(Op::ControlBarrier)) {
            found.pauses.push(step.position);
            found.resumes.push(step.position + 1);
            mark(&mut has_barrier, step.position);
        }
        for call in self.calls.iter().rev() {
            if has_barrier[flow.functions[call.callee].regions.start] {
                mark(&mut has_barrier, call.position);
            }
        }
        // For each merge block, this says whether its construct holds a barrier.
        let mut closes_barrier = vec![false; flow.blocks.len()];
        let merges =
            (0..flow.regions.len()).filter(|&region| has_barrier[region]).filter_map(|region| self.merge_of(region));
        for merge in merges {
            closes_barrier[merge] = true;
        }

        for block in flow.blocks.iter().filter(|block| block.reached) {
            let passes_barrier = |&next: &usize| match flow
                .outwards(block.region)
                .take_while(|&region| !flow.contains(region, next))
                .last()
            {
                Some(left) if self.merge_of(left) == Some(next) => closes_barrier[next],
                Some(_) => has_barrier[flow.blocks[next].region],
                None => !block.is_loop_header() && block.merge.is_some_and(|merge| closes_barrier[merge]),
            };
            let function = flow.functions[block.function].regions.start;
            if block.successors.iter().any(passes_barrier) {
                found.resumes.extend(block.successors.iter().map(|&next| flow.blocks[next].head(code)));
            } else if returns(&code[block.terminator()]) && block.region != function && has_barrier[function] {
                found.resumes.extend(&after_calls[block.function]);
            } else {
                continue;
            }
            found.pauses.push(block.tail());
        }
        found.resumes.sort_unstable();
        found.resumes.dedup();
        found
    }
}
