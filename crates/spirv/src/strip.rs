//! Removes non-semantic instructions, which some drivers cannot take.

use rustc_hash::FxHashSet;
use spirv::Op;

use crate::structure::markers::{OWN_SET, VKSP_SET_PREFIX};
use crate::{Id, Instruction, Module};

impl Module {
    pub fn strip_non_semantic(&mut self) {
        self.strip_sets(|_| true);
    }

    /// Removes the markers that are non-semantic instructions. False if there were none.
    pub fn strip_markers(&mut self) -> bool {
        self.strip_sets(|name| name == OWN_SET || name.starts_with(VKSP_SET_PREFIX))
    }

    /// Removes the unwanted non-semantic sets with all their instructions, and the extension with the last.
    pub(crate) fn strip_sets(&mut self, unwanted: impl Fn(&str) -> bool) -> bool {
        let non_semantic = self.imports().filter(|(_, name)| name.starts_with("NonSemantic."));
        let (sets, kept): (Vec<_>, Vec<_>) = non_semantic.partition(|(_, name)| unwanted(name));
        let sets: FxHashSet<Id> = sets.into_iter().map(|(id, _)| id).collect();
        if kept.is_empty() {
            let extensions = ["SPV_KHR_non_semantic_info", "SPV_KHR_relaxed_extended_instruction"];
            self.globals.retain(|global| !(global.is(Op::Extension) && extensions.contains(&&*global.string(0))));
        }
        if sets.is_empty() {
            return false;
        }
        let in_sets = |instruction: &Instruction| {
            (instruction.is(Op::ExtInst) || instruction.is(Op::ExtInstWithForwardRefsKHR))
                && sets.contains(&instruction.word(2))
        };
        let mut gone: FxHashSet<Id> = self.instructions().filter(|i| in_sets(i)).map(|i| i.word(1)).collect();
        gone.extend(&sets);
        self.remove_if(|instruction| match instruction.op() {
            Some(Op::ExtInstImport | Op::Name | Op::Decorate) => gone.contains(&instruction.word(0)),
            _ => in_sets(instruction),
        });
        true
    }
}
