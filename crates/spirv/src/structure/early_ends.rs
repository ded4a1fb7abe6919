//! Ends a block after each instruction that an invocation may not get past, such as a call of a function that
//! discards. Every instruction of a block then runs equally often, so that one counter is right for all of them.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::flow::{Block, Flow, may_end_invocation};
use crate::module::is_between;
use crate::{Id, Instruction, Module};

/// Splits the blocks, and returns whether any needed it.
pub(super) fn split_blocks(module: &mut Module, flow: &Flow) -> bool {
    let splits = find_splits(module, flow);
    if splits.is_empty() {
        return false;
    }
    let labels: FxHashMap<usize, Id> = splits.iter().map(|&position| (position, module.new_id())).collect();
    // Positions ascend, so the last part of each block is the one that stays in the map.
    let last_parts: FxHashMap<Id, Id> =
        splits.iter().map(|position| (flow.blocks[flow.block_at(*position)].label, labels[position])).collect();

    let old = std::mem::take(&mut module.code);
    let mut code = Vec::with_capacity(old.len() + 2 * splits.len());
    let (mut moved_merge, mut sampled_images) = (None, SampledImages::of(module));
    for (position, original) in old.iter().enumerate() {
        if moved_merge == Some(position) {
            continue;
        }
        let mut instruction = original.clone();
        if instruction.is(Op::Phi) {
            for parent in instruction.operands.iter_mut().skip(3).step_by(2) {
                *parent = last_parts.get(parent).copied().unwrap_or(*parent);
            }
        }
        sampled_images.keep_in_block(module, &mut instruction, &mut code);
        code.push(instruction);

        let Some(&label) = labels.get(&position) else { continue };
        let block = &flow.blocks[flow.block_at(position)];
        if block.is_loop_header() && moved_merge != Some(block.tail()) {
            moved_merge = Some(block.tail());
            code.push(loop_merge(&old[block.tail()], block, last_parts[&block.label]));
        }
        code.extend([Instruction::new(Op::Branch, &[label]), Instruction::new(Op::Label, &[label])]);
        sampled_images.start_part();
    }
    module.code = code;
    true
}

/// The positions after which a new block starts, in ascending order.
fn find_splits(module: &Module, flow: &Flow) -> Vec<usize> {
    let goes_on = |&position: &usize| {
        position < flow.blocks[flow.block_at(position)].terminator() && !module.code[position + 1].is(Op::Branch)
    };
    possible_ends(module, flow).filter(goes_on).collect()
}

/// For each block, whether an invocation can end in it, or in a function that it calls.
pub(super) fn blocks_that_end_lanes(module: &Module, flow: &Flow) -> Vec<bool> {
    let mut ends_lanes = vec![false; flow.blocks.len()];
    for position in possible_ends(module, flow) {
        ends_lanes[flow.block_at(position)] = true;
    }
    ends_lanes
}

/// The positions of the instructions that an invocation may not get past, in ascending order.
fn possible_ends(module: &Module, flow: &Flow) -> impl Iterator<Item = usize> {
    let ending = functions_that_may_not_return(module, flow);
    let positions = flow.blocks.iter().filter(|block| block.reached).flat_map(|block| block.code.clone());
    positions.filter(move |&position| {
        let instruction = &module.code[position];
        may_end_invocation(instruction) || (instruction.is(Op::FunctionCall) && ending.contains(&instruction.word(2)))
    })
}

fn functions_that_may_not_return(module: &Module, flow: &Flow) -> FxHashSet<Id> {
    let (mut pending, mut callers) = (Vec::new(), FxHashMap::<Id, Vec<Id>>::default());
    for block in flow.blocks.iter().filter(|block| block.reached) {
        let function = flow.functions[block.function].id;
        for instruction in &module.code[block.code.clone()] {
            if may_end_invocation(instruction) {
                pending.push(function);
            } else if instruction.is(Op::FunctionCall) {
                callers.entry(instruction.word(2)).or_default().push(function);
            }
        }
    }
    let mut found = FxHashSet::default();
    while let Some(function) = pending.pop() {
        found.insert(function);
        pending.extend(callers.remove(&function).unwrap_or_default());
    }
    found
}

/// A loop's merge instruction must stay in the block that the back edge leads to, which is the header's first part.
/// A header that was its own continue target hands that role to its last part.
fn loop_merge(merge: &Instruction, header: &Block, last_part: Id) -> Instruction {
    let mut merge = merge.clone();
    if let Some(target) = merge.operands.get_mut(1).filter(|target| **target == header.label) {
        *target = last_part;
    }
    merge
}

/// SPIR-V wants an `OpSampledImage` in the same block as each of its uses, so a later part of a block gets a copy.
struct SampledImages {
    /// The sampled images of the current part of the block, and then those of its earlier parts, by result id.
    current: FxHashMap<Id, Instruction>,
    earlier: FxHashMap<Id, Instruction>,
    /// The module's decorations, by the id that they decorate. A copy of a non-uniform sampled image must be marked as
    /// one too.
    decorations: FxHashMap<Id, Vec<Instruction>>,
}

impl SampledImages {
    fn of(module: &Module) -> Self {
        let mut decorations = FxHashMap::<Id, Vec<Instruction>>::default();
        for decoration in module.globals_of(Op::Decorate) {
            decorations.entry(decoration.word(0)).or_default().push(decoration.clone());
        }
        Self { current: FxHashMap::default(), earlier: FxHashMap::default(), decorations }
    }

    fn start_part(&mut self) {
        self.earlier.extend(std::mem::take(&mut self.current));
    }

    /// Adds to `code` a copy of the sampled image that `instruction` uses, if that was left in an earlier part.
    fn keep_in_block(&mut self, module: &mut Module, instruction: &mut Instruction, code: &mut Vec<Instruction>) {
        match instruction.op() {
            Some(Op::Label) => (self.current, self.earlier) = Default::default(),
            Some(Op::SampledImage) => drop(self.current.insert(instruction.word(1), instruction.clone())),
            Some(op) if takes_sampled_image(op) => {
                let Some(original) = self.earlier.get(&instruction.word(2)) else { return };
                let copy = module.new_id();
                code.push(Instruction::with_result(Op::SampledImage, original.word(0), copy, original.words_from(2)));
                for decoration in self.decorations.get(&original.word(1)).into_iter().flatten() {
                    module.push_global(Instruction::new(Op::Decorate, &[&[copy], decoration.words_from(1)].concat()));
                }
                if let Some(operand) = instruction.operands.get_mut(2) {
                    *operand = copy;
                }
            }
            _ => {}
        }
    }
}

/// Whether the operand after the result may be a sampled image.
fn takes_sampled_image(op: Op) -> bool {
    (is_between(op, Op::ImageSampleImplicitLod, Op::ImageQueryLod) && op != Op::ImageWrite)
        || is_between(op, Op::ImageSparseSampleImplicitLod, Op::ImageSparseDrefGather)
        || matches!(op, Op::CopyObject | Op::ImageSampleFootprintNV)
}
