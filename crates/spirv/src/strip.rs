//! Removes non-semantic instructions, which some drivers cannot take.

use rustc_hash::FxHashSet;
use spirv::Op;

use crate::structure::markers::{OWN_SET, VKSP_SET_PREFIX, marker_function};
use crate::{Id, Instruction, Module};

fn is_marker_set(name: &str) -> bool {
    name == OWN_SET || name.starts_with(VKSP_SET_PREFIX)
}

fn names_marker_function(instruction: &Instruction) -> bool {
    instruction.is(Op::Name) && marker_function(&instruction.string(1)).is_some()
}

impl Module {
    pub fn strip_non_semantic(&mut self) {
        self.strip_sets(|_| true);
    }

    /// Whether any entry point may have a marker.
    pub fn has_markers(&self) -> bool {
        self.imports().any(|(_, name)| is_marker_set(&name)) || self.globals.iter().any(names_marker_function)
    }

    /// Removes the markers that are non-semantic instructions, and returns whether there were any.
    pub fn strip_marker_sets(&mut self) -> bool {
        self.strip_sets(is_marker_set)
    }

    /// Removes the markers of every form.
    pub fn strip_markers(&mut self) {
        self.strip_marker_sets();
        self.globals.retain(|global| !names_marker_function(global));
    }

    /// Removes the unwanted non-semantic sets with all their instructions. Their extension goes too if no such set is
    /// left.
    pub(crate) fn strip_sets(&mut self, unwanted: impl Fn(&str) -> bool) -> bool {
        let non_semantic = self.imports().filter(|(_, name)| name.starts_with("NonSemantic."));
        let (sets, kept): (Vec<_>, Vec<_>) = non_semantic.partition(|(_, name)| unwanted(name));
        let sets: FxHashSet<Id> = sets.into_iter().map(|(id, _)| id).collect();
        // glslang 12 can also list a set as if it were an extension.
        let is_unneeded = |name: &str| match name {
            "SPV_KHR_non_semantic_info" | "SPV_KHR_relaxed_extended_instruction" => kept.is_empty(),
            _ => name.starts_with("NonSemantic.") && unwanted(name),
        };
        self.globals.retain(|global| !(global.is(Op::Extension) && is_unneeded(&global.string(0))));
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
