//! The instructions of a probe. They add no blocks to the shader's own functions.

use spirv::{BuiltIn, Decoration, MemoryModel, Op, Scope, StorageClass};

use super::layout::SUMS_PER_COUNTER;
use super::{ClockScope, ProbeLayout};
use crate::reflect::interface_start;
use crate::{Id, Instruction, Module};

/// A 64-bit sum in two private 32-bit variables.
#[derive(Clone, Copy)]
struct Sum {
    low: Id,
    high: Id,
}

#[derive(Clone, Copy)]
struct Counter {
    started_at: Id,
    /// Ticks, entries and readings.
    sums: [Sum; SUMS_PER_COUNTER],
}

/// A slot of the result buffer.
struct Slot {
    buffer: Id,
    first_word: Id,
}

pub(super) struct Emitter<'a> {
    module: &'a mut Module,
    /// The zones, then the whole shader, then the empty zone.
    counters: Vec<Counter>,
    clock_scope: Id,
    atomic_scope: Id,
    uint: Id,
    bool: Id,
    uvec2: Id,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(module: &'a mut Module, zones: usize, scope: ClockScope) -> Self {
        let uint = module.uint_type();
        let vulkan_model = module.globals_of(Op::MemoryModel).any(|model| model.word(1) == MemoryModel::Vulkan as u32);
        let mut emitter = Self {
            counters: Vec::new(),
            clock_scope: module.uint(match scope {
                ClockScope::Subgroup => Scope::Subgroup as u32,
                ClockScope::Device => Scope::Device as u32,
            }),
            atomic_scope: module.uint(if vulkan_model { Scope::QueueFamily } else { Scope::Device } as u32),
            uint,
            bool: module.declare(Op::TypeBool, &[]),
            uvec2: module.declare(Op::TypeVector, &[uint, 2]),
            module,
        };
        for _ in 0..zones + 2 {
            let started_at = emitter.private();
            let sums = std::array::from_fn(|_| Sum { low: emitter.private(), high: emitter.private() });
            emitter.counters.push(Counter { started_at, sums });
        }
        emitter
    }

    pub(super) fn keep(&mut self, instruction: Instruction) {
        self.module.code.push(instruction);
    }

    pub(super) fn begin(&mut self, counter: usize) {
        let Counter { started_at, sums: [_, entries, _] } = self.counters[counter];
        let one = self.module.uint(1);
        self.add(entries, one);
        let now = self.read_clock();
        self.statement(Op::Store, &[started_at, now]);
    }

    pub(super) fn end(&mut self, counter: usize) {
        let Counter { started_at, sums: [ticks, _, readings] } = self.counters[counter];
        let now = self.read_clock();
        let start = self.math(Op::Load, &[started_at]);
        // If the lane meets another end of this zone, only the time from here on is added.
        self.statement(Op::Store, &[started_at, now]);
        let elapsed = self.elapsed(start, now);
        let (subgroup, zero) = (self.module.uint(Scope::Subgroup as u32), self.module.uint(0));
        let elected = self.value(Op::GroupNonUniformElect, self.bool, &[subgroup]);
        let charged = self.math(Op::Select, &[elected, elapsed, zero]);
        self.add(ticks, charged);
        let reading = self.as_uint(elected);
        self.add(readings, reading);
    }

    /// `end - start` modulo the clock's width, which Vulkan does not state. A zone shorter than
    /// half a wrap that crosses one starts with the clock's top bit set, so the highest bit of the
    /// two readings gives the width whenever it matters.
    fn elapsed(&mut self, start: Id, end: Id) -> Id {
        let mut mask = self.math(Op::BitwiseOr, &[start, end]);
        for shift in [1, 2, 4, 8, 16] {
            let shift = self.module.uint(shift);
            let shifted = self.math(Op::ShiftRightLogical, &[mask, shift]);
            mask = self.math(Op::BitwiseOr, &[mask, shifted]);
        }
        let difference = self.math(Op::ISub, &[end, start]);
        self.math(Op::BitwiseAnd, &[difference, mask])
    }

    /// The new entry point: times a call of `body`, then adds this lane's sums to the buffer.
    pub(super) fn wrapper(&mut self, entry: Id, body: Id, layout: &ProbeLayout, address: u64) {
        let (whole_shader, empty_zone) = (self.counters.len() - 2, self.counters.len() - 1);
        let void = self.module.void_type();
        let signature = self.module.declare(Op::TypeFunction, &[void]);
        self.statement(Op::Function, &[void, entry, 0, signature]);
        let label = self.module.new_id();
        self.statement(Op::Label, &[label]);
        self.begin(whole_shader);
        self.value(Op::FunctionCall, void, &[body]);
        self.end(whole_shader);
        self.begin(empty_zone);
        self.end(empty_zone);

        let slot = self.slot(entry, layout, address);
        let last_reading = self.math(Op::Load, &[self.counters[empty_zone].started_at]);
        self.atomic(Op::AtomicOr, &slot, 0, last_reading);
        let sums: Vec<Sum> = self.counters.iter().flat_map(|counter| counter.sums).collect();
        for (index, sum) in sums.into_iter().enumerate() {
            self.flush(sum, &slot, 1 + 2 * index as u32);
        }
        self.statement(Op::Return, &[]);
        self.statement(Op::FunctionEnd, &[]);
    }

    fn slot(&mut self, entry: Id, layout: &ProbeLayout, address: u64) -> Slot {
        let array = self.module.declare(Op::TypeRuntimeArray, &[self.uint]);
        let block = self.module.declare(Op::TypeStruct, &[array]);
        self.global(Op::Decorate, &[array, Decoration::ArrayStride as u32, 4]);
        self.global(Op::Decorate, &[block, Decoration::Block as u32]);
        self.global(Op::MemberDecorate, &[block, 0, Decoration::Offset as u32, 0]);
        let pointer = self.pointer(StorageClass::PhysicalStorageBuffer, block);
        let halves = [self.uvec2, self.module.uint(address as u32), self.module.uint((address >> 32) as u32)];
        let address = self.module.declare(Op::ConstantComposite, &halves);
        let buffer = self.value(Op::Bitcast, pointer, &[address]);

        let workgroup = self.workgroup_id(entry);
        let mut flat = self.math(Op::CompositeExtract, &[workgroup, 2]);
        for axis in [1, 0] {
            let count = self.module.uint(layout.groups[axis]);
            let coordinate = self.math(Op::CompositeExtract, &[workgroup, axis as u32]);
            let row = self.math(Op::IMul, &[flat, count]);
            flat = self.math(Op::IAdd, &[row, coordinate]);
        }
        let (slots, stride) = (self.module.uint(layout.slots), self.module.uint(layout.slot_words() as u32));
        let index = self.math(Op::UMod, &[flat, slots]);
        Slot { buffer, first_word: self.math(Op::IMul, &[index, stride]) }
    }

    /// Loads the workgroup's id. An entry point may list a built-in only once, so its own is reused.
    fn workgroup_id(&mut self, entry: Id) -> Id {
        let uvec3 = self.module.declare(Op::TypeVector, &[self.uint, 3]);
        let is_entry = |instruction: &Instruction| instruction.is(Op::EntryPoint) && instruction.word(1) == entry;
        let built_ins = self.module.decorated(Decoration::BuiltIn);
        let (variables, types) = (self.module.variables(), self.module.types());
        let existing = (self.module.globals.iter().filter(|instruction| is_entry(instruction)))
            .flat_map(|entry| entry.words_from(interface_start(entry)))
            .find(|id| built_ins.get(id) == Some(&(BuiltIn::WorkgroupId as u32)))
            .and_then(|id| Some((*id, types.pointee(variables.get(id)?.word(0))?)));
        let (variable, vector) = existing.unwrap_or_else(|| {
            let (pointer, variable) = (self.pointer(StorageClass::Input, uvec3), self.module.new_id());
            self.global(Op::Variable, &[pointer, variable, StorageClass::Input as u32]);
            self.global(Op::Decorate, &[variable, Decoration::BuiltIn as u32, BuiltIn::WorkgroupId as u32]);
            for entry in self.module.globals.iter_mut().filter(|instruction| is_entry(instruction)) {
                entry.operands.push(variable);
            }
            (variable, uvec3)
        });
        let loaded = self.value(Op::Load, vector, &[variable]);
        if vector == uvec3 { loaded } else { self.value(Op::Bitcast, uvec3, &[loaded]) }
    }

    /// Adds a private sum to the buffer with 32-bit atomics and a carry. Most lanes have nothing to add.
    fn flush(&mut self, sum: Sum, slot: &Slot, word: u32) {
        let (low, high) = (self.math(Op::Load, &[sum.low]), self.math(Op::Load, &[sum.high]));
        let (either, zero) = (self.math(Op::BitwiseOr, &[low, high]), self.module.uint(0));
        let any = self.value(Op::INotEqual, self.bool, &[either, zero]);
        let (then, merge) = (self.module.new_id(), self.module.new_id());
        self.statement(Op::SelectionMerge, &[merge, 0]);
        self.statement(Op::BranchConditional, &[any, then, merge]);
        self.statement(Op::Label, &[then]);
        let before = self.atomic(Op::AtomicIAdd, slot, word, low);
        let (_, high) = self.add_with_carry(before, high, low);
        self.atomic(Op::AtomicIAdd, slot, word + 1, high);
        self.statement(Op::Branch, &[merge]);
        self.statement(Op::Label, &[merge]);
    }

    fn atomic(&mut self, op: Op, slot: &Slot, word: u32, operand: Id) -> Id {
        let (zero, word) = (self.module.uint(0), self.module.uint(word));
        let index = self.math(Op::IAdd, &[slot.first_word, word]);
        let pointer = self.pointer(StorageClass::PhysicalStorageBuffer, self.uint);
        let target = self.value(Op::AccessChain, pointer, &[slot.buffer, zero, index]);
        self.math(op, &[target, self.atomic_scope, zero, operand])
    }

    fn add(&mut self, sum: Sum, amount: Id) {
        let (low, high) = (self.math(Op::Load, &[sum.low]), self.math(Op::Load, &[sum.high]));
        let (low, high) = self.add_with_carry(low, high, amount);
        self.statement(Op::Store, &[sum.low, low]);
        self.statement(Op::Store, &[sum.high, high]);
    }

    fn add_with_carry(&mut self, low: Id, high: Id, amount: Id) -> (Id, Id) {
        let low = self.math(Op::IAdd, &[low, amount]);
        let wrapped = self.value(Op::ULessThan, self.bool, &[low, amount]);
        let carry = self.as_uint(wrapped);
        (low, self.math(Op::IAdd, &[high, carry]))
    }

    /// The clock's low word. Some drivers' high word is always zero.
    fn read_clock(&mut self) -> Id {
        let reading = self.value(Op::ReadClockKHR, self.uvec2, &[self.clock_scope]);
        self.math(Op::CompositeExtract, &[reading, 0])
    }

    fn as_uint(&mut self, condition: Id) -> Id {
        let (one, zero) = (self.module.uint(1), self.module.uint(0));
        self.math(Op::Select, &[condition, one, zero])
    }

    fn private(&mut self) -> Id {
        let pointer = self.pointer(StorageClass::Private, self.uint);
        let (zero, variable) = (self.module.uint(0), self.module.new_id());
        self.global(Op::Variable, &[pointer, variable, StorageClass::Private as u32, zero]);
        variable
    }

    fn pointer(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.module.declare(Op::TypePointer, &[class as u32, pointee])
    }

    fn global(&mut self, op: Op, operands: &[u32]) {
        self.module.push_global(Instruction::new(op, operands));
    }

    fn statement(&mut self, op: Op, operands: &[u32]) {
        self.keep(Instruction::new(op, operands));
    }

    fn value(&mut self, op: Op, result_type: Id, operands: &[u32]) -> Id {
        let id = self.module.new_id();
        self.statement(op, &[&[result_type, id], operands].concat());
        id
    }

    /// An instruction whose result is a `uint`.
    fn math(&mut self, op: Op, operands: &[u32]) -> Id {
        self.value(op, self.uint, operands)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Runs the instructions that `elapsed` emits.
    fn elapsed(start: u32, end: u32) -> u32 {
        let function = [5 << 16 | Op::Function as u32, 1, 2, 0, 3, 1 << 16 | Op::FunctionEnd as u32];
        let words = [crate::MAGIC, 0x1_0000, 0, 4, 0].into_iter().chain(function);
        let mut module = Module::parse(&words.flat_map(u32::to_le_bytes).collect::<Vec<u8>>()).unwrap();
        let (start, end) = (module.uint(start), module.uint(end));
        let result = Emitter::new(&mut module, 0, ClockScope::Subgroup).elapsed(start, end);
        let mut values: HashMap<Id, u32> = module.globals_of(Op::Constant).map(|c| (c.word(1), c.word(2))).collect();
        for instruction in &module.code[2..] {
            let (a, b) = (values[&instruction.word(2)], values[&instruction.word(3)]);
            let value = match instruction.op().unwrap() {
                Op::BitwiseOr => a | b,
                Op::BitwiseAnd => a & b,
                Op::ShiftRightLogical => a >> b,
                Op::ISub => a.wrapping_sub(b),
                other => panic!("{other:?} is not evaluated here"),
            };
            values.insert(instruction.word(1), value);
        }
        values[&result]
    }

    #[test]
    fn elapsed_ticks_survive_a_wrap_of_any_width() {
        for width in [12, 20, 31, 32] {
            let mask = u32::MAX >> (32 - width);
            for start in [0, 1, 1000, mask / 2, mask - 1000, mask] {
                for ticks in [0, 1, 1001, mask / 2] {
                    assert_eq!(elapsed(start, start.wrapping_add(ticks) & mask), ticks, "{width} bits from {start}");
                }
            }
        }
    }
}
