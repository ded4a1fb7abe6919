//! Works out where a pointer points, in the shader as it runs.
//!
//! A device address can simply be read. Any other pointer has no bits, so a "shadow" of four numbers is computed beside
//! it. Shadows cross phis, calls and local variables in private variables, so that no signature and no phi changes.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{MemoryAccess, Op};

use super::footprint::{Extent, FootprintProbe};
use crate::probes::builder::Builder;
use crate::reflect::pointer_operands;
use crate::work::accesses::chain_indices;
use crate::work::origins::parameters;
use crate::{Id, Instruction, Scalar, Space, Structure, Work};

/// A shadow's tag has its memory's number above these bits, and the index of a descriptor in them.
const ELEMENT_BITS: u32 = 20;

/// A pointer's offset, its tag, and its extent's first bit and bytes. All are 0 if it could not be followed.
type Shadow = [Id; 4];

pub(super) struct Pointers<'a> {
    structure: &'a Structure,
    work: &'a Work,
    footprint: &'a FootprintProbe,
    shadows: FxHashMap<Id, Shadow>,
    /// The variable in which a shadow travels to a phi or a parameter, from a function, or through a local variable.
    carriers: FxHashMap<Id, Id>,
    /// For each array of descriptors, its memory's index, and where its extents start in the table.
    arrays: FxHashMap<Id, (usize, u32)>,
    parameters: FxHashMap<Id, Vec<Id>>,
    /// The variables that are only ever loaded and stored whole, so that their shadows cannot go stale.
    plain_variables: FxHashSet<Id>,
}

fn tag_of(memory: usize) -> u32 {
    (memory as u32 + 1).checked_mul(1 << ELEMENT_BITS).unwrap_or(0)
}

impl<'a> Pointers<'a> {
    pub fn new(b: &mut Builder, structure: &'a Structure, work: &'a Work, footprint: &'a FootprintProbe) -> Self {
        let (mut shadows, mut arrays, mut in_table) = (FxHashMap::default(), FxHashMap::default(), 0);
        for (index, memory) in work.memories.iter().enumerate() {
            let extents = footprint.descriptors.get(index).map_or(&[][..], Vec::as_slice);
            let Extent { first_bit, bytes } = extents.first().copied().unwrap_or_default();
            if memory.is_array {
                arrays.insert(memory.variable, (index, in_table));
            } else {
                shadows.insert(memory.variable, [0, tag_of(index), first_bit, bytes].map(|word| b.constant(word)));
            }
            in_table += extents.len() as u32;
        }
        let variables = structure.module.instructions().filter(|variable| variable.is(Op::Variable));
        let mut plain_variables: FxHashSet<Id> = variables.map(|variable| variable.word(1)).collect();
        for instruction in structure.code().flatten() {
            let whole = usize::from(instruction.is(Op::Load) || instruction.is(Op::Store));
            for operand in pointer_operands(instruction).iter().skip(whole) {
                plain_variables.remove(operand);
            }
        }
        let (parameters, carriers) = (parameters(&structure.module), FxHashMap::default());
        Self { structure, work, footprint, shadows, carriers, arrays, parameters, plain_variables }
    }

    fn has_shadow(&self, value: Id) -> bool {
        matches!(self.work.types.space(value), Some(Space::Buffer | Space::Shared))
            && !self.work.types.is_address(value)
    }

    fn shadow(&self, b: &mut Builder, pointer: Id) -> Shadow {
        self.shadows.get(&pointer).copied().unwrap_or_else(|| [b.constant(0); 4])
    }

    /// The two words that the log gets for a pointer.
    pub fn address(&self, b: &mut Builder, pointer: Id) -> [Id; 2] {
        if !self.work.types.is_address(pointer) {
            let [offset, tag, ..] = self.shadow(b, pointer);
            return [offset, tag];
        }
        let uvec2 = b.vector(2);
        let halves = b.value(Op::Bitcast, uvec2, &[pointer]);
        [0, 1].map(|half| b.math(Op::CompositeExtract, &[halves, half]))
    }

    /// The first bit and the bytes of the extent that a pointer points into, and its offset there.
    pub fn place_in_bitmap(&self, b: &mut Builder, pointer: Id) -> [Id; 3] {
        if !self.work.types.is_address(pointer) {
            let [offset, _, first_bit, bytes] = self.shadow(b, pointer);
            return [first_bit, bytes, offset];
        }
        let [low, high] = self.address(b, pointer);
        self.footprint.addressed.iter().fold([b.constant(0); 3], |place, &(start, Extent { first_bit, bytes })| {
            let (offset, borrows) =
                (b.math_with(Op::ISub, low, start as u32), b.test_with(Op::ULessThan, low, start as u32));
            let borrow = b.one_if(borrows);
            let high = b.math(Op::ISub, &[high, borrow]);
            let (is_near, is_within) =
                (b.test_with(Op::IEqual, high, (start >> 32) as u32), b.test_with(Op::ULessThan, offset, bytes));
            let (is_inside, here) = (b.both(is_near, is_within), [b.constant(first_bit), b.constant(bytes), offset]);
            [0, 1, 2].map(|index| b.math(Op::Select, &[is_inside, here[index], place[index]]))
        })
    }

    fn carrier(&mut self, b: &mut Builder, key: Id) -> Id {
        let uvec4 = b.vector(4);
        *self.carriers.entry(key).or_insert_with(|| b.private(uvec4))
    }

    fn send(&mut self, b: &mut Builder, pointer: Id, key: Id) {
        if self.has_shadow(pointer) {
            let (carrier, shadow, uvec4) = (self.carrier(b, key), self.shadow(b, pointer), b.vector(4));
            let packed = b.value(Op::CompositeConstruct, uvec4, &shadow);
            // Without this, SwiftShader goes on changing the value for lanes that have left a loop.
            b.statement(Op::Store, &[carrier, packed, MemoryAccess::VOLATILE.bits()]);
        }
    }

    fn receive(&mut self, b: &mut Builder, key: Id, pointer: Id) {
        if self.has_shadow(pointer) {
            let (carrier, uvec4) = (self.carrier(b, key), b.vector(4));
            let packed = b.value(Op::Load, uvec4, &[carrier]);
            self.shadows.insert(pointer, [0, 1, 2, 3].map(|index| b.math(Op::CompositeExtract, &[packed, index])));
        }
    }

    pub fn before(&mut self, b: &mut Builder, index: usize, position: usize, is_head: bool) {
        let (flow, code) = (&self.structure.flow, &self.structure.module.code);
        let (block, instruction) = (&flow.blocks[index], &code[position]);
        let function = &flow.functions[block.function];
        let phis = |block: usize| code[flow.blocks[block].code.clone()].iter().filter(|phi| phi.is(Op::Phi));
        if is_head {
            let parameters = self.parameters.get(&function.id).filter(|_| index == function.blocks.start).cloned();
            for arriving in parameters.into_iter().flatten().chain(phis(index).map(|phi| phi.word(1))) {
                self.receive(b, arriving, arriving);
            }
        }
        for phi in block.successors.iter().filter(|_| position == block.tail()).flat_map(|&next| phis(next)) {
            if let Some(&[value, _]) = phi.words_from(2).as_chunks().0.iter().find(|[_, from]| *from == block.label) {
                self.send(b, value, phi.word(1));
            }
        }
        match instruction.op() {
            Some(Op::ReturnValue) => self.send(b, instruction.word(0), function.id),
            Some(Op::Store) => self.send(b, instruction.word(1), instruction.word(0)),
            Some(Op::FunctionCall) => {
                let parameters = self.parameters.get(&instruction.word(2)).cloned().unwrap_or_default();
                for (&argument, parameter) in instruction.words_from(3).iter().zip(parameters) {
                    self.send(b, argument, parameter);
                }
            }
            _ => {}
        }
    }

    pub fn after(&mut self, b: &mut Builder, instruction: &Instruction) {
        let word = |index| instruction.word(index);
        if self.work.types.type_id(word(1)) != Some(word(0)) || !self.has_shadow(word(1)) {
            return;
        }
        let shadow = match instruction.op() {
            Some(Op::FunctionCall) => return self.receive(b, word(2), word(1)),
            Some(Op::Load) if self.plain_variables.contains(&word(2)) => return self.receive(b, word(2), word(1)),
            Some(Op::Select) => {
                let [chosen, other] = [3, 4].map(|index| self.shadow(b, word(index)));
                Some([0, 1, 2, 3].map(|index| b.math(Op::Select, &[word(2), chosen[index], other[index]])))
            }
            _ => self.chain(b, instruction),
        };
        self.shadows.extend(shadow.map(|shadow| (word(1), shadow)));
    }

    /// An index of any width as 32 bits. Offsets wrap at those, as negative indices need them to.
    fn index(&self, b: &mut Builder, index: Id) -> Option<Id> {
        Some(match self.work.types.of_value(index)?.scalar? {
            Scalar::Uint(32) => index,
            Scalar::Int(32) => b.math(Op::Bitcast, &[index]),
            Scalar::Uint(_) => b.math(Op::UConvert, &[index]),
            _ => b.math(Op::SConvert, &[index]),
        })
    }

    fn chain(&self, b: &mut Builder, chain: &Instruction) -> Option<Shadow> {
        let (types, base, (element, indices)) = (&self.work.types, chain.word(2), chain_indices(chain)?);
        let mut pointee = self.work.pointees.get(&base).copied().or_else(|| Some(types.pointer(base)?.1.into()))?;
        let mut indices = indices.iter().copied();
        let mut shadow = match self.arrays.get(&base) {
            Some(&(memory, in_table)) => {
                pointee = types.part(pointee, None)?.pointee;
                let element = self.index(b, indices.next()?)?;
                self.descriptor(b, memory, in_table, element)
            }
            None => *self.shadows.get(&base)?,
        };
        let mut terms = Vec::new();
        if let Some(element) = element {
            terms.push((element, types.pointer_stride(base)?));
        }
        for index in indices {
            let part = types.part(pointee, types.constant(index))?;
            pointee = part.pointee;
            shadow[0] = if part.fixed > 0 { b.math_with(Op::IAdd, shadow[0], part.fixed as u32) } else { shadow[0] };
            terms.push((index, part.stride));
        }
        for (index, stride) in terms.into_iter().filter(|&(_, stride)| stride > 0) {
            let index = self.index(b, index)?;
            let distance = b.math_with(Op::IMul, index, stride as u32);
            shadow[0] = b.math(Op::IAdd, &[shadow[0], distance]);
        }
        Some(shadow)
    }

    /// The shadow of one descriptor of an array.
    fn descriptor(&self, b: &mut Builder, memory: usize, in_table: u32, element: Id) -> Shadow {
        let (zero, count) = (b.constant(0), self.footprint.descriptors.get(memory).map_or(0, Vec::len) as u32);
        let low_bits = b.math_with(Op::BitwiseAnd, element, (1 << ELEMENT_BITS) - 1);
        let tag = b.math_with(Op::BitwiseOr, low_bits, tag_of(memory));
        if count == 0 {
            return [zero, tag, zero, zero];
        }
        let (last, table) = (b.constant(count - 1), b.buffer(self.footprint.table_address));
        let element = b.min(element, last);
        let first_word = b.math_with(Op::IMul, element, 2);
        let [first_bit, bytes] = [0, 1].map(|word| b.load_word(table, first_word, 2 * in_table + word));
        [zero, tag, first_bit, bytes]
    }
}
