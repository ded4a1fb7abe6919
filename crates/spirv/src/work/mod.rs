//! What each instruction does when it runs once: its arithmetic, and its reads and writes of memory.
//!
//! Multiplied by the counts of blocks, these give a dispatch's exact totals.

pub(crate) mod accesses;
mod arithmetic;
pub(crate) mod origins;
pub(crate) mod types;

use rustc_hash::FxHashMap;
use spirv::{Capability, Op};

pub use accesses::{Access, AccessKind, Memory, Space};
pub use arithmetic::Arithmetic;

use crate::module::is_between;
use crate::{Id, Structure};
use types::{Pointee, TypeTable};

/// Who does an instruction's work once. A cooperative matrix belongs to many invocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Invocation,
    Subgroup,
    Workgroup,
}

/// An instruction whose work is in no total.
#[derive(Clone, Debug)]
pub struct Uncounted {
    pub position: usize,
    pub block: usize,
    /// What it is, such as "a ray query".
    pub what: &'static str,
}

/// The work of an entry point, under the module's default specialization.
#[derive(Debug)]
pub struct Work {
    pub arithmetic: Vec<Arithmetic>,
    pub accesses: Vec<Access>,
    /// The variables that accesses can reach.
    pub memories: Vec<Memory>,
    pub uncounted: Vec<Uncounted>,
    /// The size of a workgroup, if the stage has any and it can be worked out.
    pub local_size: Option<[u32; 3]>,
    /// Whether it can tell the size of the device's own subgroups, and so do other work on another device.
    pub uses_subgroups: bool,
    pub(crate) types: TypeTable,
    /// What each result of an access chain points to.
    pub(crate) pointees: FxHashMap<Id, Pointee>,
}

impl Structure {
    pub fn work(&self) -> Work {
        let module = self.module.specialized(|_| None);
        let types = TypeTable::of(&module);
        let (memories, accesses, pointees) = accesses::find(self, &module, &types);
        let (arithmetic, mut uncounted) = arithmetic::find(self, &types);
        for step in self.steps() {
            let what = match self.module.code[step.position].op() {
                None => "an instruction that is newer than this shaderprof",
                Some(Op::RayQueryProceedKHR) => "a ray query",
                Some(Op::CopyMemorySized) => "a copy of a computed size",
                Some(Op::CooperativeMatrixPerElementOpNV | Op::CooperativeMatrixReduceNV) => {
                    "a function that is applied to a cooperative matrix"
                }
                Some(op)
                    if is_between(op, Op::CooperativeVectorMatrixMulNV, Op::CooperativeVectorMatrixMulAddNV)
                        || is_between(op, Op::CooperativeVectorLoadNV, Op::CooperativeVectorStoreNV) =>
                {
                    "an operation on a cooperative vector"
                }
                _ => continue,
            };
            uncounted.push(Uncounted { position: step.position, block: step.block, what });
        }
        let uses_subgroups = module.capabilities().any(|has| {
            (Capability::GroupNonUniform as u32..=Capability::GroupNonUniformQuad as u32).contains(&(has as u32))
        });
        let local_size = module.local_size(&self.entry, |_| None);
        Work { arithmetic, accesses, memories, uncounted, local_size, uses_subgroups, types, pointees }
    }
}
