//! What the lanes of a subgroup have in common: the one that speaks for them, and a few words of memory.

use spirv::{BuiltIn, Capability, Op, Scope};

use super::ProbeLayout;
use super::builder::Builder;
use crate::{Id, Stage};

#[derive(Clone, Copy)]
pub(super) struct Lanes {
    /// Each lane speaks for itself.
    pub alone: bool,
    /// In a fragment shader: the variable that says that the lane's stores do nothing, and one for a result.
    helper: Option<(Id, Id)>,
    /// The address of the cells, and the variables with the index of this subgroup's first word and with its number.
    cell: Option<(u64, Id, Id)>,
}

impl Lanes {
    pub fn new(b: &mut Builder, stage: Stage, alone: bool, cells: Option<u64>) -> Self {
        Self {
            alone,
            helper: (stage == Stage::Fragment && !alone).then(|| (b.private_uint(), b.private_uint())),
            cell: cells.map(|address| (address, b.private_uint(), b.private_uint())),
        }
    }

    /// At the start of the shader. The first word of the cells numbers the subgroups.
    pub fn start(&self, b: &mut Builder, layout: &ProbeLayout) {
        if let Some((helper, _)) = self.helper {
            let can_demote = b.module.capabilities().any(|has| has == Capability::DemoteToHelperInvocation);
            let is_helper = match can_demote {
                true => b.test(Op::IsHelperInvocationEXT, &[]),
                false => b.built_in(BuiltIn::HelperInvocation, b.bool),
            };
            let flag = b.one_if(is_helper);
            b.store(helper, flag);
        }
        let Some((address, first_word, number)) = self.cell else { return };
        b.module.require_capability(Capability::GroupNonUniformBallot);
        let is_real = self.is_real(b);
        b.when(is_real, |b| {
            let subgroup = b.constant(Scope::Subgroup as u32);
            let is_first = b.test(Op::GroupNonUniformElect, &[subgroup]);
            b.when(is_first, |b| {
                let (buffer, zero, one) = (b.buffer(address), b.constant(0), b.constant(1));
                let issued = b.word(buffer, zero, 0);
                let ticket = b.atomic(Op::AtomicIAdd, issued, &[one]);
                b.store(first_word, ticket);
            });
            let own = b.load(first_word);
            let ticket = b.math(Op::GroupNonUniformBroadcastFirst, &[subgroup, own]);
            b.store(number, ticket);
            let cell = b.math_with(Op::BitwiseAnd, ticket, layout.cells - 1);
            let offset = b.math_with(Op::IMul, cell, layout.cell_words);
            b.store(first_word, offset);
        });
    }

    fn is_real(&self, b: &mut Builder) -> Id {
        let Some((helper, _)) = self.helper else { return b.yes };
        let flag = b.load(helper);
        b.test_with(Op::IEqual, flag, 0)
    }

    /// The lane is about to become a helper.
    pub fn retire(&self, b: &mut Builder) {
        let one = b.constant(1);
        self.helper.iter().for_each(|&(helper, _)| b.store(helper, one));
    }

    /// True in one of the lanes that are active here, and never in a helper.
    pub fn elect(&self, b: &mut Builder) -> Id {
        if self.alone {
            return b.yes;
        }
        let subgroup = b.constant(Scope::Subgroup as u32);
        let Some((_, result)) = self.helper else { return b.test(Op::GroupNonUniformElect, &[subgroup]) };
        let (zero, is_real) = (b.constant(0), self.is_real(b));
        b.store(result, zero);
        b.when(is_real, |b| {
            let is_first = b.test(Op::GroupNonUniformElect, &[subgroup]);
            let flag = b.one_if(is_first);
            b.store(result, flag);
        });
        let flag = b.load(result);
        b.test_with(Op::INotEqual, flag, 0)
    }

    /// The subgroup's number, if it has a cell. A later subgroup is given the same cell if this one is slow enough.
    pub fn number(&self, b: &mut Builder) -> Option<Id> {
        self.cell.map(|(.., number)| b.load(number))
    }

    /// A pointer to one of the subgroup's words, if it has any. `index` must be inside a cell.
    pub fn cell_word(&self, b: &mut Builder, index: Id) -> Option<Id> {
        let (address, first_word, _) = self.cell?;
        let (buffer, first) = (b.buffer(address), b.load(first_word));
        let index = b.math(Op::IAdd, &[first, index]);
        Some(b.word(buffer, index, 1))
    }
}
