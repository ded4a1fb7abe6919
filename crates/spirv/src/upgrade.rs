//! Raises a module's version, and repairs a module that was "restamped": given a later version in its header and no
//! other change.

use std::collections::{BTreeSet, HashMap};

use spirv::{Decoration, Dim, Op, StorageClass};

use crate::reflect::interface_start;
use crate::{Id, Instruction, Module, Version};

impl Module {
    /// Makes the module valid at `version`, or at its own if that is later.
    pub fn raise_version(&mut self, version: Version) {
        self.version = self.version.max(version);
        if self.version >= Version(1, 4) {
            self.replace_buffer_blocks();
            self.complete_interfaces();
        }
        if self.version >= Version(1, 6) {
            self.unwrap_sampled_buffers();
        }
    }

    /// Makes the module valid at 1.4 and at every later version. That is needed before it is written as text, because
    /// an assembler stamps a module with the version of its own target.
    pub fn allow_restamping(&mut self) {
        self.raise_version(Version(1, 4));
        self.unwrap_sampled_buffers();
    }

    /// From 1.6 on, a texel buffer is a plain image and never a sampled one.
    fn unwrap_sampled_buffers(&mut self) {
        let is_buffer = |image: &&Instruction| image.word(2) == Dim::DimBuffer as u32;
        let buffers: BTreeSet<Id> =
            self.globals_of(Op::TypeImage).filter(is_buffer).map(|image| image.word(0)).collect();
        let wrappers = self.globals_of(Op::TypeSampledImage).filter(|sampled| buffers.contains(&sampled.word(1)));
        let plain: HashMap<Id, Id> = wrappers.map(|sampled| (sampled.word(0), sampled.word(1))).collect();
        self.remove_if(|declared| {
            (declared.is(Op::TypeSampledImage) || declared.is(Op::Name)) && plain.contains_key(&declared.word(0))
        });
        for instruction in self.globals.iter_mut().chain(&mut self.code) {
            let types = match instruction.op() {
                Some(Op::TypePointer) => 2..3,
                Some(Op::TypeArray | Op::TypeRuntimeArray | Op::TypeFunction) => 1..instruction.operands.len(),
                Some(Op::Load | Op::FunctionParameter | Op::CopyObject | Op::Undef | Op::SampledImage) => 0..1,
                _ => 0..0,
            };
            for operand in instruction.operands.get_mut(types).unwrap_or_default() {
                *operand = plain.get(operand).copied().unwrap_or(*operand);
            }
            if (instruction.is(Op::Image) || instruction.is(Op::SampledImage)) && buffers.contains(&instruction.word(0))
            {
                *instruction = Instruction::new(Op::CopyObject, &[0, 1, 2].map(|index| instruction.word(index)));
            }
        }
    }

    /// From 1.4 on, an entry point lists every global that it uses, once.
    fn complete_interfaces(&mut self) {
        let graph = self.call_graph();
        for entry in self.globals.iter_mut().filter(|instruction| instruction.is(Op::EntryPoint)) {
            let mut interface = graph.entry_point(entry.word(1)).variables;
            let start = interface_start(entry);
            let listed = entry.words_from(start).len();
            interface.extend(entry.words_from(start));
            if interface.len() != listed {
                entry.operands.truncate(start);
                entry.operands.extend(interface);
            }
        }
    }

    /// From 1.4 on, `Uniform` with `BufferBlock` is spelled `StorageBuffer` with `Block`.
    fn replace_buffer_blocks(&mut self) {
        let blocks = self.decorated(Decoration::BufferBlock);
        if blocks.is_empty() {
            return;
        }
        let types = self.types();
        let is_storage = |variable: &&Instruction| {
            variable.word(2) == StorageClass::Uniform as u32
                && types.element(variable.word(0)).is_some_and(|block| blocks.contains_key(&block.word(0)))
        };
        let mut pointers: BTreeSet<Id> =
            self.globals_of(Op::Variable).filter(is_storage).map(|variable| variable.word(1)).collect();
        let derives = |instruction: &Instruction| {
            matches!(instruction.op(), Some(Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject))
        };
        for instruction in self.code.iter().filter(|instruction| derives(instruction)) {
            if pointers.contains(&instruction.word(2)) {
                pointers.insert(instruction.word(1));
            }
        }
        let moves = |instruction: &Instruction| {
            (instruction.is(Op::Variable) || derives(instruction))
                && instruction.operands.len() > 2
                && pointers.contains(&instruction.word(1))
        };
        let old_types: BTreeSet<Id> = self.instructions().filter(|i| moves(i)).map(|i| i.word(0)).collect();
        let new_types: HashMap<Id, Id> = old_types.into_iter().map(|old| (old, self.new_id())).collect();

        for instruction in self.globals.iter_mut().chain(&mut self.code) {
            if moves(instruction) {
                instruction.operands[0] = new_types[&instruction.word(0)];
                if instruction.is(Op::Variable) {
                    instruction.operands[2] = StorageClass::StorageBuffer as u32;
                }
            } else if instruction.is(Op::Decorate) && instruction.word(1) == Decoration::BufferBlock as u32 {
                instruction.operands[1] = Decoration::Block as u32;
            }
        }
        for instruction in std::mem::take(&mut self.globals) {
            if let Some(&new) = new_types.get(&instruction.word(0)).filter(|_| instruction.is(Op::TypePointer)) {
                let operands = [new, StorageClass::StorageBuffer as u32, instruction.word(2)];
                self.globals.push(Instruction::new(Op::TypePointer, &operands));
            }
            self.globals.push(instruction);
        }
    }
}
