//! What the lanes of a subgroup have in common: an elected lane that records for them all, and a scratch area in
//! memory.

use spirv::{BuiltIn, Capability, Op, Scope};

use super::ProbeLayout;
use super::builder::Builder;
use crate::{Id, Stage};

#[derive(Clone, Copy)]
pub(super) struct Lanes {
    /// Whether each lane records for itself, without subgroup operations.
    pub per_lane: bool,
    /// Only a fragment shader has these two variables. The first says that the lane is a helper, whose stores do
    /// nothing. The second holds the result of an election.
    helper: Option<(Id, Id)>,
    /// The address of the scratch areas, and the variables that hold the index of this subgroup's first word and its
    /// number.
    scratch: Option<(u64, Id, Id)>,
}

impl Lanes {
    pub fn new(b: &mut Builder, stage: Stage, per_lane: bool, scratch_areas: Option<u64>) -> Self {
        Self {
            per_lane,
            helper: (stage == Stage::Fragment && !per_lane).then(|| (b.private_uint(), b.private_uint())),
            scratch: scratch_areas.map(|address| (address, b.private_uint(), b.private_uint())),
        }
    }

    /// Adds the code for the start of the shader. The word before the scratch areas is a counter that numbers the
    /// subgroups.
    pub fn start(&self, b: &mut Builder, layout: &ProbeLayout) {
        if let Some((helper, _)) = self.helper {
            let can_demote = b.module.capabilities().any(|has| has == Capability::DemoteToHelperInvocation);
            let is_helper = if can_demote {
                b.test(Op::IsHelperInvocationEXT, &[])
            } else {
                b.built_in(BuiltIn::HelperInvocation, b.bool)
            };
            let flag = b.one_if(is_helper);
            b.store(helper, flag);
        }
        let Some((address, first_word, number)) = self.scratch else { return };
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
            let scratch = b.math_with(Op::BitwiseAnd, ticket, layout.scratch_areas - 1);
            let offset = b.math_with(Op::IMul, scratch, layout.scratch_words);
            b.store(first_word, offset);
        });
    }

    fn is_real(&self, b: &mut Builder) -> Id {
        let Some((helper, _)) = self.helper else { return b.always };
        let flag = b.load(helper);
        b.test_with(Op::IEqual, flag, 0)
    }

    /// Notes that the lane is about to become a helper.
    pub fn retire(&self, b: &mut Builder) {
        let one = b.constant(1);
        if let Some((helper, _)) = self.helper {
            b.store(helper, one);
        }
    }

    /// Gives a condition that is true in one of the lanes that are active here, and never in a helper.
    pub fn elect(&self, b: &mut Builder) -> Id {
        if self.per_lane {
            return b.always;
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

    /// The subgroup's number, if it has a scratch area. A later subgroup is given the same area if this one is slow
    /// enough.
    pub fn number(&self, b: &mut Builder) -> Option<Id> {
        self.scratch.map(|(.., number)| b.load(number))
    }

    /// A pointer to word `index` of the subgroup's scratch area, if it has one.
    pub fn scratch_word(&self, b: &mut Builder, index: Id) -> Option<Id> {
        let (address, first_word, _) = self.scratch?;
        let (buffer, first) = (b.buffer(address), b.load(first_word));
        let index = b.math(Op::IAdd, &[first, index]);
        Some(b.word(buffer, index, 1))
    }
}
