//! Removes non-semantic instructions, which some drivers cannot take.

use std::collections::HashSet;

use spirv::Op;

use crate::{Id, Instruction, Module};

impl Module {
    pub fn strip_non_semantic(&mut self) {
        self.strip_sets("NonSemantic.");
        self.remove_if(|instruction| {
            instruction.is(Op::Extension)
                && matches!(
                    &*instruction.string(0),
                    "SPV_KHR_non_semantic_info" | "SPV_KHR_relaxed_extended_instruction"
                )
        });
    }

    /// Removes the non-semantic sets whose names start with `prefix`, and all their instructions.
    fn strip_sets(&mut self, prefix: &str) {
        let sets: HashSet<Id> = self.imports().filter(|(_, name)| name.starts_with(prefix)).map(|(id, _)| id).collect();
        let in_sets = |instruction: &Instruction| {
            (instruction.is(Op::ExtInst) || instruction.is(Op::ExtInstWithForwardRefsKHR))
                && sets.contains(&instruction.word(2))
        };
        let mut gone: HashSet<Id> = self.instructions().filter(|i| in_sets(i)).map(|i| i.word(1)).collect();
        gone.extend(&sets);
        self.remove_if(|instruction| match instruction.op() {
            Some(Op::ExtInstImport | Op::Name | Op::Decorate) => gone.contains(&instruction.word(0)),
            _ => in_sets(instruction),
        });
    }
}
