//! The module without debug information, for a disassembler or a decompiler.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::Structure;
use crate::{Id, Instruction, Module};

/// The most that a block in the head of a `for` loop weighs. A heavier block is the body of its loop.
const MAX_HEAD_WEIGHT: f32 = 8.0;

impl Structure {
    /// The module with only the instructions that [`Self::code`] gives, and with a name for each resource. If
    /// `numbered`, each step is on a line whose number is its position, which a decompiler can carry into its output.
    pub fn bare_module(&self, numbered: bool) -> Module {
        let mut module = self.module.declarations();
        let file = module.add_string("position");
        let mut numbers = if numbered { self.line_numbers() } else { FxHashMap::default() };
        for (position, instruction) in self.code().enumerate() {
            let lines = numbers.remove(&position).unwrap_or_default();
            module.code.extend(lines.into_iter().map(|line| Instruction::new(Op::Line, &[file, line as u32, 0])));
            module.code.extend(instruction.cloned());
        }
        module.strip_non_semantic();
        module.name_resources();
        module
    }

    /// A line for each instruction that [`Self::code`] gives, for when no disassembler knows the module.
    /// Operands are plain numbers, since only the grammar says which are ids.
    pub fn rough_disassembly(&self) -> Vec<String> {
        let is_type = |declared: &&Instruction| declared.op().is_some_and(Op::is_type);
        let types: FxHashSet<Id> =
            self.module.globals.iter().filter(is_type).map(|declared| declared.word(0)).collect();
        let line = |instruction: &Instruction| {
            let (result, operands) = match instruction.op() {
                Some(Op::Label) => (format!("%{} =", instruction.word(0)), &[][..]),
                _ if types.contains(&instruction.word(0)) => {
                    (format!("%{} =", instruction.word(1)), instruction.words_from(2))
                }
                _ => (String::new(), &instruction.operands[..]),
            };
            let name = instruction.op().map_or("Unknown".into(), |op| format!("{op:?}"));
            format!("{result:>14} Op{name}{}", operands.iter().map(|operand| format!(" {operand}")).collect::<String>())
        };
        self.code().flatten().map(line).collect()
    }

    /// For each block that can be written in the head of a `for`, the position just before its loop.
    pub fn loop_heads(&self) -> Vec<Option<usize>> {
        let flow = &self.flow;
        let mut moved = vec![None; flow.blocks.len()];
        for (index, header) in
            flow.blocks.iter().enumerate().filter(|(_, block)| block.reached && block.is_loop_header())
        {
            let is_test = |&block: &usize| {
                flow.blocks[block].merge.is_none()
                    && header.merge.is_some_and(|merge| flow.blocks[block].successors.contains(&merge))
            };
            let test = header.successors.first().copied().filter(|_| header.successors.len() == 1).filter(is_test);
            let is_short = |&block: &usize| self.block_weights[block] <= MAX_HEAD_WEIGHT;
            for block in [Some(index), test, header.continue_target].into_iter().flatten().filter(is_short) {
                moved[block] = flow.preheader(index).map(|preheader| flow.blocks[preheader].tail());
            }
        }
        moved
    }

    /// For each position, the steps whose line numbers are given there. Those of a loop's test and its continue block
    /// are given before the loop, or a decompiler could not write them as the head of a `for`.
    fn line_numbers(&self) -> FxHashMap<usize, Vec<usize>> {
        let (flow, moved, mut numbers) = (&self.flow, self.loop_heads(), FxHashMap::<usize, Vec<usize>>::default());
        for step in self.steps() {
            // Nothing may stand between a merge instruction and its branch.
            let position = step.position.min(flow.blocks[step.block].tail());
            numbers.entry(moved[step.block].unwrap_or(position)).or_default().extend([position, step.position]);
        }
        numbers.values_mut().for_each(Vec::dedup);
        numbers
    }
}
