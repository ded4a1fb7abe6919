//! Prepares a module without source for a reader: it gets names, its specialization, and no code that this kills.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, Op, StorageClass};

use super::Structure;
use crate::tools::{self, ToolError};
use crate::{Id, Instruction, Module};

/// The numbered [`Structure::bare_module`] with its specialization applied.
pub struct Specialized {
    pub module: Vec<u8>,
    /// For each block, whether it is gone.
    pub is_killed: Vec<bool>,
}

/// The result of an instruction.
pub struct Value {
    pub id: Id,
    pub is_phi: bool,
    /// The positions that use it, in order.
    pub users: Vec<usize>,
}

/// The operands that can be values. The literals of the commonest instructions must not be taken for ids.
fn value_operands(instruction: &Instruction, has_result: bool) -> &[u32] {
    let operands = instruction.words_from(if has_result { 2 } else { 0 });
    let first = |count: usize| operands.get(..count).unwrap_or(operands);
    match instruction.op() {
        Some(Op::Load | Op::CompositeExtract | Op::Switch | Op::BranchConditional | Op::ArrayLength) => first(1),
        Some(Op::Store | Op::CopyMemory | Op::CompositeInsert | Op::VectorShuffle) => first(2),
        Some(Op::SelectionMerge | Op::LoopMerge | Op::Variable | Op::Function) => &[],
        Some(Op::ExtInst) => instruction.words_from(4),
        _ => operands,
    }
}

impl Structure {
    /// Applies the default specialization with `spirv-opt`. A module without any needs no tool.
    pub fn specialized(&self) -> Result<Specialized, ToolError> {
        let mut module = self.bare_module(true).to_bytes();
        if !self.module.specializable().is_empty() {
            module = tools::specialize(&module)?;
        }
        let parsed = Module::parse(&module).map_err(|error| ToolError::Rejected("spirv-opt", error.to_string()))?;
        let kept: FxHashSet<Id> =
            parsed.code.iter().filter(|label| label.is(Op::Label)).map(|label| label.word(0)).collect();
        Ok(Specialized { module, is_killed: self.labels().map(|label| !kept.contains(&label)).collect() })
    }

    /// Whether a loop has a way back to its start. Optimisers wrap a function with several returns in one that has
    /// none.
    pub fn can_repeat(&self, node: usize) -> bool {
        let region = self.nodes[node].region;
        self.flow.blocks[self.flow.regions[region].first_block]
            .predecessors
            .iter()
            .any(|&from| self.flow.contains(region, from))
    }

    /// The position at which lanes choose whether to run a node. All arms of one selection have the same.
    pub fn chosen_at(&self, node: usize) -> usize {
        let node = &self.nodes[node];
        self.header_of(node.region).map_or(node.position, |header| self.flow.blocks[header].tail())
    }

    /// The block that holds a position, if any does.
    pub fn block_of(&self, position: usize) -> Option<usize> {
        Some(self.flow.block_at(position)).filter(|&block| self.flow.blocks[block].code.contains(&position))
    }

    /// The result of each instruction that has one, by its position.
    pub fn values(&self) -> FxHashMap<usize, Value> {
        let types = self.module.globals.iter().filter(|declared| declared.op().is_some_and(Op::is_type));
        let types: FxHashSet<Id> = types.map(|declared| declared.word(0)).collect();
        let code = || self.code().enumerate().filter_map(|(position, instruction)| Some((position, instruction?)));
        let mut users = FxHashMap::<Id, Vec<usize>>::default();
        for (position, instruction) in code() {
            for &operand in value_operands(instruction, types.contains(&instruction.word(0))) {
                users.entry(operand).or_default().push(position);
            }
        }
        let value = |(position, instruction): (usize, &Instruction)| {
            let id = instruction.word(1);
            (position, Value { id, is_phi: instruction.is(Op::Phi), users: users.remove(&id).unwrap_or_default() })
        };
        code().filter(|(_, instruction)| types.contains(&instruction.word(0))).map(value).collect()
    }
}

impl Module {
    /// Names each descriptor by its binding and each member of a block by its offset, unless it has a debug name.
    pub(super) fn name_resources(&mut self) {
        let names = self.globals_of(Op::Name).filter(|name| !name.string(1).is_empty());
        let mut named: FxHashSet<Id> = names.map(|name| name.word(0)).collect();
        let named_members: BTreeSet<(Id, u32)> =
            self.globals_of(Op::MemberName).map(|name| (name.word(0), name.word(1))).collect();
        let (sets, bindings) = (self.decorated(Decoration::DescriptorSet), self.decorated(Decoration::Binding));
        let (types, mut added, mut shared) = (self.types(), Vec::new(), 0..);
        for variable in self.globals_of(Op::Variable) {
            let id = variable.word(1);
            if named.contains(&id) {
                continue;
            }
            // The members of a block without a name of its own are what its author wrote.
            if types.element(variable.word(0)).is_some_and(|block| named_members.contains(&(block.word(0), 0))) {
                continue;
            }
            let name = match (sets.get(&id), bindings.get(&id), StorageClass::from_u32(variable.word(2))) {
                (Some(0), Some(binding), _) => format!("binding{binding}"),
                (Some(set), Some(binding), _) => format!("set{set}_binding{binding}"),
                (.., Some(StorageClass::PushConstant)) => "push".into(),
                (.., Some(StorageClass::Workgroup)) => format!("shared{}", shared.next().unwrap_or(0)),
                _ => continue,
            };
            added.push(Instruction::with_string(Op::Name, &[id], &name));
            // SPIRV-Cross would give a nameless block the variable's name, and the variable another.
            let block = types.element(variable.word(0)).filter(|block| block.is(Op::TypeStruct));
            if let Some(block) = block.filter(|block| named.insert(block.word(0))) {
                added.push(Instruction::with_string(Op::Name, &[block.word(0)], &name.to_uppercase()));
            }
        }
        for member in self.globals_of(Op::MemberDecorate).filter(|member| member.word(2) == Decoration::Offset as u32) {
            if !named_members.contains(&(member.word(0), member.word(1))) {
                let name = format!("offset{}", member.word(3));
                added.push(Instruction::with_string(Op::MemberName, &[member.word(0), member.word(1)], &name));
            }
        }
        let renamed: FxHashSet<Id> = added.iter().filter(|name| name.is(Op::Name)).map(|name| name.word(0)).collect();
        self.globals.retain(|name| !(name.is(Op::Name) && renamed.contains(&name.word(0))));
        self.globals.append(&mut added);
    }
}
