//! How far into its push constants a shader can read.

use std::collections::HashMap;

use spirv::{Decoration, Op, StorageClass};

use crate::{EntryPoint, Id, Module};

impl Module {
    /// An upper bound on the bytes of push constants that `entry` reads. It is `None` if it depends on a specialization
    /// constant or an unknown type.
    pub fn push_constant_extent(&self, entry: &EntryPoint) -> Option<u32> {
        let (sizes, types) = (self.type_sizes(), self.types());
        let blocks = self.globals.iter().filter(|variable| {
            (variable.is(Op::Variable) || variable.is(Op::UntypedVariableKHR))
                && variable.word(2) == StorageClass::PushConstant as u32
                && entry.variables.contains(&variable.word(1))
        });
        blocks
            .map(|block| sizes.get(&types.pointee(block.word(0))?).copied())
            .try_fold(0, |most, size| Some(size?.max(most)))
    }

    /// The offset of the first member of the push constants that `entry` uses, if it uses any.
    pub fn push_constant_start(&self, entry: &EntryPoint) -> Option<u32> {
        let (variables, types) = (self.variables(), self.types());
        let mut used = entry.variables.iter().filter_map(|id| variables.get(id));
        let block =
            types.pointee(used.find(|variable| variable.word(2) == StorageClass::PushConstant as u32)?.word(0))?;
        let members = self.globals_of(Op::MemberDecorate);
        members
            .filter(|member| [member.word(0), member.word(2)] == [block, Decoration::Offset as u32])
            .map(|member| member.word(3))
            .min()
    }

    /// Finds the size of every type. One sweep is enough, because a type is declared before its uses.
    fn type_sizes(&self) -> HashMap<Id, u32> {
        const LARGEST_MATRIX_SIDE: u32 = 4;
        let array_strides = self.decorated(Decoration::ArrayStride);
        let members: HashMap<(Id, u32, u32), u32> = self
            .globals_of(Op::MemberDecorate)
            .map(|member| ((member.word(0), member.word(1), member.word(2)), member.word(3)))
            .collect();
        let constants: HashMap<Id, u32> =
            self.globals_of(Op::Constant).map(|constant| (constant.word(1), constant.word(2))).collect();
        let mut sizes = HashMap::<Id, u32>::new();
        for declared in &self.globals {
            let (id, size_of) = (declared.word(0), |id: Id| sizes.get(&id).copied());
            let member_end = |(&member, index): (&Id, u32)| {
                let decoration = |decoration: Decoration| members.get(&(id, index, decoration as u32)).copied();
                let as_matrix = decoration(Decoration::MatrixStride).unwrap_or(0).checked_mul(LARGEST_MATRIX_SIDE)?;
                decoration(Decoration::Offset)?.checked_add(size_of(member)?.max(as_matrix))
            };
            let size = match declared.op() {
                Some(Op::TypeInt | Op::TypeFloat) => Some(declared.word(1) / 8),
                Some(Op::TypePointer | Op::TypeForwardPointer) => Some(8),
                Some(Op::TypeVector | Op::TypeMatrix) => {
                    size_of(declared.word(1)).and_then(|part| part.checked_mul(declared.word(2)))
                }
                Some(Op::TypeArray) => array_strides
                    .get(&id)
                    .zip(constants.get(&declared.word(2)))
                    .and_then(|(stride, &length)| stride.checked_mul(length)),
                Some(Op::TypeStruct) => {
                    declared.words_from(1).iter().zip(0..).map(member_end).try_fold(0, |most, end| Some(end?.max(most)))
                }
                _ => None,
            };
            sizes.extend(size.map(|size| (id, size)));
        }
        sizes
    }
}
