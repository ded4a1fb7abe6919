//! Which blocks need counting, and which one counts a loop's iterations.

use spirv::Op;

use super::Structure;
use super::flow::Construct;
use crate::Instruction;
use crate::module::is_between;

/// Code before a loop's exit that does this much work is taken for the loop's body, and not for its condition.
const BODY_WORK: u32 = 3;

/// How much an instruction suggests a loop's body. Loads and comparisons count for nothing, because a condition is made
/// of them.
fn work_of(instruction: &Instruction, weight: f32) -> u32 {
    let is_test = |op: Op| is_between(op, Op::Any, Op::FUnordGreaterThanEqual);
    match instruction.op() {
        Some(Op::Store | Op::FunctionCall) => BODY_WORK,
        Some(op) if op == Op::Load || op.is_control_flow() || is_test(op) => 0,
        _ => u32::from(weight > 0.0),
    }
}

impl Structure {
    /// For each block, an earlier one that always runs exactly as often, or else itself.
    pub(super) fn counter_owners(&self) -> Vec<usize> {
        let flow = &self.flow;
        // The regions that a lane can leave without coming to their construct's merge block.
        let mut leaks = vec![false; flow.regions.len()];
        let mut header_of = vec![None; flow.blocks.len()];
        for (index, block) in flow.blocks.iter().enumerate().filter(|(_, block)| block.reached) {
            if let Some(merge) = block.merge {
                header_of[merge] = Some(index);
            }
            if block.successors.is_empty() || self.ends_lanes[index] {
                for region in flow.outwards(block.region) {
                    leaks[region] = true;
                }
            }
            for &next in &block.successors {
                let left: Vec<usize> =
                    flow.outwards(block.region).take_while(|&region| !flow.contains(region, next)).collect();
                let to_own_merge = left.last().is_some_and(|&outermost| self.merge_of(outermost) == Some(next));
                for &region in left[..left.len() - usize::from(to_own_merge)].iter() {
                    leaks[region] = true;
                }
            }
        }

        let mut owners: Vec<usize> = (0..flow.blocks.len()).collect();
        for (index, block) in flow.blocks.iter().enumerate().filter(|(_, block)| block.reached) {
            let before = match (header_of[index], &block.predecessors[..]) {
                (_, &[only]) if flow.blocks[only].successors.len() == 1 && header_of[index].is_none() => Some(only),
                (Some(header), _) if flow.blocks[header].is_loop_header() => {
                    let region = flow.blocks[header].region;
                    let only_from_loop = block.predecessors.iter().all(|&from| flow.contains(region, from));
                    flow.preheader(header).filter(|_| only_from_loop && !leaks[region])
                }
                (Some(header), _) => {
                    let arms = flow.blocks[header].successors.iter().filter(|&&arm| arm != index);
                    let is_tight = |region: usize| self.merge_of(region) == Some(index) && !leaks[region];
                    let from_inside = |&from: &usize| {
                        let mut around = flow.outwards(flow.blocks[from].region);
                        from == header || around.any(|region| self.merge_of(region) == Some(index))
                    };
                    let is_closed = arms.map(|&arm| flow.blocks[arm].region).all(is_tight);
                    (is_closed && block.predecessors.iter().all(from_inside)).then_some(header)
                }
                _ => None,
            };
            if let Some(before) = before.filter(|&before| before < index && !self.ends_lanes[before]) {
                owners[index] = owners[before];
            }
        }
        owners
    }

    /// The block at which a loop, or the selection that an arm belongs to, ends.
    pub(crate) fn merge_of(&self, region: usize) -> Option<usize> {
        self.header_of(region).and_then(|header| self.flow.blocks[header].merge)
    }

    /// The block that branches to an arm, or a loop's first.
    pub(super) fn header_of(&self, region: usize) -> Option<usize> {
        let region = &self.flow.regions[region];
        match region.construct {
            Construct::Function => None,
            Construct::Loop => Some(region.first_block),
            _ => self.flow.blocks[region.first_block].predecessors.first().copied(),
        }
    }

    /// Finds the block that runs once for each run of a loop's body: the one after the test at its top, or else the
    /// header. It also gives the blocks through which those tests leave the loop.
    pub(super) fn iteration_block(&self, region: usize, loop_weight: f32) -> (usize, Vec<usize>) {
        let (flow, code) = (&self.flow, &self.module.code);
        let header = flow.regions[region].first_block;
        let leaves = |block: usize| {
            let is_bare_jump = self.block_weights[block] == 0.0 && flow.blocks[block].successors.len() == 1;
            Some(if is_bare_jump && flow.contains(region, block) { flow.blocks[block].successors[0] } else { block })
                == flow.blocks[header].merge
        };
        let (mut index, mut body, mut exits) = (header, header, Vec::new());
        let (mut weight_before, mut work) = (0.0, 0);
        for _ in 0..flow.blocks.len() {
            let block = &flow.blocks[index];
            let instructions = &code[block.code.clone()];
            weight_before += self.block_weights[index];
            work += instructions
                .iter()
                .zip(&self.weights[block.code.clone()])
                .map(|(step, &weight)| work_of(step, weight))
                .sum::<u32>();
            let next = match block.successors[..] {
                [only] => only,
                [first, second] if leaves(first) != leaves(second) => {
                    let (exit, stay) = if leaves(first) { (first, second) } else { (second, first) };
                    let weight_after = loop_weight - weight_before;
                    // Unoptimised, a `while` has an empty header and tests without a selection.
                    let is_while = index != header
                        && block.merge.is_none()
                        && self.block_weights[header] <= 1.0
                        && !code[flow.blocks[header].code.clone()].iter().any(|step| step.is(Op::Phi));
                    let follows_body = !is_while && work >= BODY_WORK && weight_after < weight_before;
                    if stay == header || weight_after <= 0.0 || follows_body {
                        break;
                    }
                    body = stay;
                    exits.push(exit);
                    // naga tests a bound of its own, a vector, before the author's condition.
                    let condition = code[block.terminator()].word(0);
                    if !instructions.iter().any(|step| step.is(Op::All) && step.word(1) == condition) {
                        break;
                    }
                    stay
                }
                _ => block.merge.filter(|_| index != header).unwrap_or(header),
            };
            // What naga's bound costs is not the body's work.
            if body != header {
                (weight_before, work) = (0.0, 0);
            }
            if next == header || !flow.blocks[next].reached || flow.blocks[next].is_loop_header() {
                break;
            }
            index = next;
        }
        (body, exits)
    }
}
