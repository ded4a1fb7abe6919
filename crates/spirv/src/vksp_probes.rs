//! The probes that vulkan-shader-profiler's runner puts in a module: 64-bit clock readings, whose
//! differences go to a buffer through 64-bit atomics. A module from a trace of that runner has them.

use std::collections::HashSet;

use spirv::{Capability, MemorySemantics, Op};

use crate::reflect::interface_start;
use crate::{Id, Instruction, Module};

fn is_probe_atomic(instruction: &Instruction) -> bool {
    instruction.is(Op::AtomicIIncrement) || instruction.is(Op::AtomicIAdd)
}

impl Module {
    /// Makes those probes' atomics relaxed. They ask for an order on no storage class, which orders nothing and is not
    /// valid.
    pub fn relax_vksp_probes(&mut self) {
        const SEMANTICS: usize = 4;
        let is_bare_order =
            |constant: &&Instruction| constant.words_from(2) == [MemorySemantics::ACQUIRE_RELEASE.bits()];
        let bare: HashSet<Id> = self.globals_of(Op::Constant).filter(is_bare_order).map(|c| c.word(1)).collect();
        self.edit_code(|module, instruction| {
            if is_probe_atomic(instruction) && instruction.operands.get(SEMANTICS).is_some_and(|id| bare.contains(id)) {
                instruction.operands[SEMANTICS] = module.uint(0);
            }
        });
    }

    /// Returns the module without those probes, for a device that has no clock. It is `None` unless the module has such
    /// probes and uses 64-bit integers for nothing else.
    pub fn without_vksp_probes(&self) -> Option<Self> {
        let mut gone = HashSet::<Id>::new();
        let result_if_probe = |gone: &HashSet<Id>, instruction: &Instruction| {
            let has = |index| gone.contains(&instruction.word(index));
            match instruction.op()? {
                Op::TypeInt => (instruction.word(1) == 64).then_some(0),
                Op::TypeRuntimeArray | Op::TypeStruct => has(1).then_some(0),
                Op::TypePointer => has(2).then_some(0),
                Op::Constant | Op::Variable | Op::AccessChain | Op::ISub | Op::ReadClockKHR => has(0).then_some(1),
                _ => (is_probe_atomic(instruction) && has(0)).then_some(1),
            }
        };
        for instruction in self.instructions() {
            gone.extend(result_if_probe(&gone, instruction).map(|index| instruction.word(index)));
        }
        let mut module = self.clone();
        module.remove_if(|instruction| match instruction.op() {
            Some(Op::Decorate | Op::MemberDecorate | Op::Name | Op::MemberName) => gone.contains(&instruction.word(0)),
            Some(Op::Capability) => [Capability::Int64, Capability::Int64Atomics, Capability::ShaderClockKHR]
                .iter()
                .any(|&capability| instruction.word(0) == capability as u32),
            Some(Op::Extension) => instruction.string(0) == "SPV_KHR_shader_clock",
            _ => result_if_probe(&gone, instruction).is_some(),
        });
        for entry in module.globals.iter_mut().filter(|instruction| instruction.is(Op::EntryPoint)) {
            let interface: Vec<Id> = entry.operands.drain(interface_start(entry).min(entry.operands.len())..).collect();
            entry.operands.extend(interface.into_iter().filter(|id| !gone.contains(id)));
        }

        // A literal that equals one of the ids counts as a use too, which errs towards refusing.
        let still_needs = |instruction: &Instruction| {
            instruction.is(Op::ReadClockKHR) || instruction.operands.iter().any(|id| gone.contains(id))
        };
        let derived =
            [Op::TypeVector, Op::TypeArray, Op::TypeStruct, Op::TypeFunction, Op::SpecConstant, Op::ConstantNull];
        let derived = derived.into_iter().flat_map(|op| module.globals_of(op));
        let is_whole = !module.code.iter().chain(derived).any(still_needs);
        (is_whole && self.code.iter().any(|instruction| instruction.is(Op::ReadClockKHR))).then_some(module)
    }
}
