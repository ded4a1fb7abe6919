//! Counts the lanes and the subgroups that run a block.

use rustc_hash::FxHashMap;
use spirv::{MemoryAccess, Op};

use super::Probes;
use super::builder::Builder;
use super::lanes::Lanes;
use crate::{Id, Structure};

pub(super) struct Counters {
    /// For each counted block, a private array and its type. It holds the lanes and the subgroups for each context, and
    /// its index is a constant once calls are inlined.
    arrays: FxHashMap<usize, (Id, Id)>,
    /// A function, and the variable that it sets to 1 in one active lane and to 0 in the others.
    elect: (Id, Id),
    access: MemoryAccess,
}

impl Counters {
    pub fn new(b: &mut Builder, structure: &Structure, probes: &Probes, lanes: Lanes) -> Self {
        let (uvec2, mut arrays, mut types) = (b.vector(2), FxHashMap::default(), FxHashMap::default());
        for &counter in &probes.counters {
            let (block, _) = structure.counter_sites[counter];
            arrays.entry(block).or_insert_with(|| {
                let contexts = structure.contexts[structure.flow.blocks[block].function];
                let array = *types.entry(contexts).or_insert_with(|| {
                    let length = b.constant(contexts);
                    b.module.declare(Op::TypeArray, &[uvec2, length])
                });
                (b.private(array), array)
            });
        }
        let elected = b.private_uint();
        let elect = b.function([], |b, []| {
            let is_elected = lanes.elect(b);
            let flag = b.one_if(is_elected);
            b.store(elected, flag);
        });
        // SwiftShader goes on changing a sum in a register for lanes that have left a loop, and a volatile store
        // prevents that. It is slower, so only runs that take no times use it.
        let access = if probes.clock.is_none() { MemoryAccess::VOLATILE } else { MemoryAccess::NONE };
        Self { arrays, elect: (elect, elected), access }
    }

    fn element(&self, b: &mut Builder, block: usize, context: Id) -> Id {
        let uvec2 = b.vector(2);
        let pointer = b.private_pointer(uvec2);
        b.value(Op::AccessChain, pointer, &[self.arrays[&block].0, context])
    }

    /// Counts one run of the block. `context` is that of the block's function, if it has several.
    pub fn count(&self, b: &mut Builder, block: usize, context: Option<Id>) {
        let (uvec2, zero, one) = (b.vector(2), b.constant(0), b.constant(1));
        b.call(&[self.elect.0]);
        let (element, elected) = (self.element(b, block, context.unwrap_or(zero)), b.load(self.elect.1));
        let (before, amounts) =
            (b.value(Op::Load, uvec2, &[element]), b.value(Op::CompositeConstruct, uvec2, &[one, elected]));
        let after = b.value(Op::IAdd, uvec2, &[before, amounts]);
        b.statement(Op::Store, &[element, after, self.access.bits()]);
    }

    pub fn clear(&self, b: &mut Builder) {
        for &(variable, of_type) in self.arrays.values() {
            b.clear(variable, of_type);
        }
    }

    pub fn sums(&self, b: &mut Builder, (block, context): (usize, u32)) -> Vec<Id> {
        let (uvec2, context) = (b.vector(2), b.constant(context));
        let element = self.element(b, block, context);
        let both = b.value(Op::Load, uvec2, &[element]);
        [0, 1].map(|index| b.math(Op::CompositeExtract, &[both, index])).into()
    }
}
