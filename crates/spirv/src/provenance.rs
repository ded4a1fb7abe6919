//! Reads from a module's code how it was built, so that an edited shader can be built alike, or be said not to have been.

use std::collections::HashMap;

use spirv::{BuiltIn, Decoration, GlslStd450Op, Op, StorageClass};

use crate::{Id, Instruction, Module};

/// With fewer instructions than this and no loop, code that was not optimised can look as if it were.
const TELLING_SIZE: usize = 100;

/// The checks that naga was asked to add. Each is `None` where the module has no code that would show it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SafetyChecks {
    /// Indices are clamped in buffers, and in all other memory.
    pub clamps_buffers: Option<bool>,
    pub clamps_others: Option<bool>,
    pub clamps_texels: Option<bool>,
    /// Each loop counts its iterations, so that it cannot be endless.
    pub bounds_loops: Option<bool>,
    pub guards_divisions: Option<bool>,
    pub shared_memory: Option<Zeroing>,
    pub gives_point_size: bool,
}

/// What sets shared memory to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zeroing {
    Driver,
    Shader,
    Nothing,
}

/// Whether every one of some facts holds, if there are any.
fn all_of(facts: impl Iterator<Item = bool>) -> Option<bool> {
    facts.reduce(|left, right| left && right)
}

impl Module {
    /// The instructions that a check is recognised by, by their results.
    fn values(&self) -> HashMap<Id, &Instruction> {
        let telling = [Op::Constant, Op::ConstantNull, Op::ConstantComposite, Op::Variable, Op::ExtInst, Op::Select];
        let values = self.instructions().filter(|value| telling.iter().any(|&op| value.is(op)));
        values.map(|value| (value.word(1), value)).collect()
    }

    fn code_of(&self, ops: &[Op]) -> impl Iterator<Item = &Instruction> {
        self.code.iter().filter(|instruction| ops.iter().any(|&op| instruction.is(op)))
    }

    pub fn safety_checks(&self) -> SafetyChecks {
        let values = self.values();
        let is = |id: Id, op: Op| values.get(&id).is_some_and(|value| value.is(op));
        let is_clamped = |id: Id| is(id, Op::ExtInst) && values[&id].word(3) == GlslStd450Op::UMin as u32;
        let classes = self.pointer_classes();
        let clamps = |in_buffers: bool| {
            let buffers = [StorageClass::StorageBuffer, StorageClass::Uniform].map(|class| class as u32);
            let is_wanted = |chain: &&Instruction| {
                classes.get(&chain.word(0)).is_some_and(|class| {
                    *class != StorageClass::UniformConstant as u32 && buffers.contains(class) == in_buffers
                })
            };
            let indices = self.code_of(&[Op::AccessChain]).filter(is_wanted).flat_map(|chain| chain.words_from(3));
            all_of(indices.filter(|&&index| !is(index, Op::Constant)).map(|&index| is_clamped(index)))
        };

        let initial = |variable: &Instruction| values.get(variable.operands.get(3)?);
        let is_loop_counter = |variable: &Instruction| {
            let is_greatest = |id: &Id| is(*id, Op::Constant) && values[id].word(2) == u32::MAX;
            initial(variable)
                .is_some_and(|pair| pair.words_from(2).len() == 2 && pair.words_from(2).iter().all(is_greatest))
        };
        let has_loop = self.code_of(&[Op::LoopMerge]).next().is_some();

        let is_shared = |id: Id| is(id, Op::Variable) && values[&id].word(2) == StorageClass::Workgroup as u32;
        let shared = self.globals_of(Op::Variable).find(|variable| is_shared(variable.word(1)));
        let stores_zeros =
            || self.code_of(&[Op::Store]).any(|store| is_shared(store.word(0)) && is(store.word(1), Op::ConstantNull));
        SafetyChecks {
            clamps_buffers: clamps(true),
            clamps_others: clamps(false),
            clamps_texels: all_of(self.code_of(&[Op::ImageFetch, Op::ImageRead]).map(|load| is_clamped(load.word(3)))),
            bounds_loops: has_loop.then(|| self.code_of(&[Op::Variable]).any(is_loop_counter)),
            guards_divisions: all_of(
                self.code_of(&[Op::UDiv, Op::SDiv, Op::UMod, Op::SRem])
                    .map(|division| is(division.word(3), Op::Select)),
            ),
            shared_memory: shared.map(|variable| match initial(variable) {
                Some(_) => Zeroing::Driver,
                None if stores_zeros() => Zeroing::Shader,
                None => Zeroing::Nothing,
            }),
            gives_point_size: self
                .decorated(Decoration::BuiltIn)
                .values()
                .any(|&built_in| built_in == BuiltIn::PointSize as u32),
        }
    }

    /// Whether an optimiser has been over it, if that is evident. The first thing that one does is to take numbers out
    /// of local variables.
    pub fn is_optimised(&self) -> Option<bool> {
        let (types, scalars, vectors) = (self.types(), self.scalars(), self.by_result(Op::TypeVector));
        let holds_number = |variable: &&Instruction| {
            types
                .pointee(variable.word(0))
                .is_some_and(|held| scalars.contains_key(&held) || vectors.contains_key(&held))
        };
        let loops = self.code_of(&[Op::LoopMerge]).count();
        match self.code_of(&[Op::Variable]).filter(holds_number).count() {
            0 if loops > 0 || self.code.len() >= TELLING_SIZE => Some(true),
            0 | 1 => None,
            // An optimiser leaves a vector that is indexed at run time, but its loops then have phis.
            _ if loops > 0 && self.code_of(&[Op::Phi]).count() >= 2 * loops => None,
            _ => Some(false),
        }
    }
}
