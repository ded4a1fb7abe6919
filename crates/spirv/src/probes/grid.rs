//! Lets a compute shader run on a part of its grid, while it still sees the size of the whole.

use rustc_hash::FxHashSet;
use spirv::{BuiltIn, Op};

use super::builder::Builder;
use crate::{Id, Instruction};

/// A private variable that takes the place of `NumWorkgroups` in the shader's own code.
pub(super) struct WholeGrid {
    built_in: Id,
    private: Id,
    vector: Id,
    /// The pointers that lead into the private variable so far.
    pointers: FxHashSet<Id>,
}

impl WholeGrid {
    /// The result is `None` if the shader never asks for its number of workgroups.
    pub fn new(b: &mut Builder) -> Option<Self> {
        let (built_in, vector) = b.listed_built_in(BuiltIn::NumWorkgroups)?;
        let private = b.private(vector);
        Some(Self { built_in, private, vector, pointers: FxHashSet::from_iter([private]) })
    }

    /// Adds the code for the start of the shader.
    pub fn start(&self, b: &mut Builder, workgroups: [u32; 3]) {
        let (uvec3, sides) = (b.vector(3), workgroups.map(|side| b.constant(side)));
        let size = b.value(Op::CompositeConstruct, uvec3, &sides);
        let size = if self.vector == uvec3 { size } else { b.value(Op::Bitcast, self.vector, &[size]) };
        b.store(self.private, size);
    }

    /// Changes one of the shader's instructions, if it reads the built-in or derives a pointer from it.
    pub fn redirect(&mut self, b: &mut Builder, instruction: &mut Instruction) {
        let derives = matches!(instruction.op(), Some(Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject));
        let source = match instruction.op() {
            Some(Op::CopyMemory) => instruction.operands.get_mut(1),
            op if derives || op == Some(Op::Load) => instruction.operands.get_mut(2),
            _ => None,
        };
        let Some(source) = source else { return };
        if *source == self.built_in {
            *source = self.private;
        }
        if derives && self.pointers.contains(source) {
            let declared = b.module.globals_of(Op::TypePointer).find(|pointer| pointer.word(0) == instruction.word(0));
            if let Some(pointee) = declared.map(|pointer| pointer.word(2)) {
                instruction.operands[0] = b.private_pointer(pointee);
            }
            self.pointers.insert(instruction.word(1));
        }
    }
}
