//! Gives every loop one block that leads into it and nowhere else, so that a probe can stand there.

use std::collections::HashMap;

use spirv::Op;

use super::flow::Flow;
use crate::{Id, Instruction, Module};

/// A loop that gets a preheader. The header's label goes to the preheader, so that nothing outside the loop changes,
/// and `header` is its new label.
struct Split {
    header: Id,
    /// The label of the block that branches back.
    back_edge: Option<Id>,
}

/// Adds the missing preheaders, and returns whether there were any to add.
pub(super) fn insert(module: &mut Module, flow: &Flow) -> bool {
    let mut splits = HashMap::<Id, Split>::new();
    for (index, block) in flow.blocks.iter().enumerate() {
        if block.is_loop_header() && block.reached && flow.preheader(index).is_none() {
            let back_edge = block.predecessors.iter().find(|&&from| flow.contains(block.region, from));
            // A loop that always breaks still has a back edge, which is never reached.
            let mut onwards =
                std::iter::successors(block.continue_target, |&at| flow.blocks[at].successors.last().copied());
            let unreached =
                || onwards.by_ref().take(flow.blocks.len()).find(|&at| flow.blocks[at].successors.contains(&index));
            let back_edge = back_edge.copied().or_else(unreached).map(|from| flow.blocks[from].label);
            splits.insert(block.label, Split { header: module.new_id(), back_edge });
        }
    }
    if splits.is_empty() {
        return false;
    }
    let renamed = |label: Id| splits.get(&label).map_or(label, |split| split.header);
    let mut code = Vec::with_capacity(module.code.len() + 3 * splits.len());
    // These are the current block's original label, and the place for its preheader's phis.
    let (mut label, mut preheader_end) = (0, 0);
    for mut instruction in std::mem::take(&mut module.code) {
        match instruction.op() {
            Some(Op::Label) => {
                label = instruction.word(0);
                if let Some(split) = splits.get(&label) {
                    code.extend([instruction, Instruction::new(Op::Branch, &[split.header])]);
                    preheader_end = code.len() - 1;
                    instruction = Instruction::new(Op::Label, &[split.header]);
                }
            }
            Some(Op::Phi) => {
                let split = splits.get(&label);
                let pairs = instruction.words_from(2).as_chunks().0.iter();
                let (inside, outside): (Vec<_>, Vec<_>) =
                    pairs.partition(|&&[_, from]| split.is_none_or(|split| split.back_edge == Some(from)));
                let flat = |pairs: Vec<&[u32; 2]>| -> Vec<u32> {
                    pairs.into_iter().flat_map(|&[value, from]| [value, renamed(from)]).collect()
                };
                let (kind, mut operands) = (instruction.word(0), flat(inside));
                if !outside.is_empty() {
                    let entering = module.new_id();
                    let phi = Instruction::new(Op::Phi, &[vec![kind, entering], flat(outside)].concat());
                    code.insert(preheader_end, phi);
                    preheader_end += 1;
                    operands.extend([entering, label]);
                }
                instruction.operands.truncate(2);
                instruction.operands.extend(operands);
            }
            Some(op @ (Op::Branch | Op::BranchConditional | Op::LoopMerge)) => {
                let targets = match op {
                    Op::Branch => 0..1,
                    Op::LoopMerge => 1..2,
                    _ => 1..3,
                };
                for target in instruction.operands.get_mut(targets).unwrap_or_default() {
                    if splits.get(target).is_some_and(|split| split.back_edge == Some(label)) {
                        *target = renamed(*target);
                    }
                }
            }
            _ => {}
        }
        code.push(instruction);
    }
    module.code = code;
    true
}
