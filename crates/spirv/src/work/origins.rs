//! Finds the variables that each pointer or image can come from, through calls, choices and local variables.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spirv::Op;

use super::types::{Shape, TypeTable};
use crate::{Id, Module};

/// A value keeps at most this many of its origins, which keeps the search linear.
const MAX_ORIGINS: usize = 8;

pub(super) type Origins = FxHashMap<Id, SmallVec<[usize; 2]>>;

/// The parameters of each function.
pub(crate) fn parameters(module: &Module) -> FxHashMap<Id, Vec<Id>> {
    let (mut parameters, mut function) = (FxHashMap::<Id, Vec<Id>>::default(), 0);
    for instruction in &module.code {
        if instruction.is(Op::Function) {
            function = instruction.word(1);
        } else if instruction.is(Op::FunctionParameter) {
            parameters.entry(function).or_default().push(instruction.word(1));
        }
    }
    parameters
}

/// Gives each value the indices of those `variables` that it can come from.
pub(super) fn find(module: &Module, types: &TypeTable, variables: impl Iterator<Item = Id>) -> Origins {
    let is_handle = |value: Id| {
        let shape = types.of_value(value).map(|found| &found.shape);
        matches!(shape, Some(Shape::Image | Shape::Pointer { .. })) && !types.is_address(value)
    };
    let (parameters, mut function) = (parameters(module), 0);
    let mut flows_to = FxHashMap::<Id, Vec<Id>>::default();
    for instruction in &module.code {
        let word = |index| instruction.word(index);
        let mut flow = |from: Id, to: Id| flows_to.entry(from).or_default().push(to);
        match instruction.op() {
            Some(Op::Function) => function = word(1),
            Some(Op::ReturnValue) if is_handle(word(0)) => flow(word(0), function),
            Some(Op::Store) if is_handle(word(1)) => flow(word(1), word(0)),
            Some(Op::FunctionCall) => {
                for (&argument, &parameter) in
                    instruction.words_from(3).iter().zip(parameters.get(&word(2)).into_iter().flatten())
                {
                    flow(argument, parameter);
                }
                flow(word(2), word(1));
            }
            _ if types.type_id(word(1)) != Some(word(0)) || !is_handle(word(1)) => {}
            Some(Op::Phi | Op::Select) => instruction.words_from(2).iter().for_each(|&choice| flow(choice, word(1))),
            Some(
                Op::UntypedAccessChainKHR
                | Op::UntypedInBoundsAccessChainKHR
                | Op::UntypedPtrAccessChainKHR
                | Op::UntypedInBoundsPtrAccessChainKHR,
            ) => flow(word(3), word(1)),
            Some(Op::Variable) => {}
            _ => flow(word(2), word(1)),
        }
    }
    let (mut origins, mut pending) = (Origins::default(), Vec::from_iter(variables.zip(0..)));
    while let Some((value, origin)) = pending.pop() {
        let known = origins.entry(value).or_default();
        if known.len() < MAX_ORIGINS && !known.contains(&origin) {
            known.push(origin);
            pending.extend(flows_to.get(&value).into_iter().flatten().map(|&next| (next, origin)));
        }
    }
    origins.values_mut().for_each(|known| known.sort_unstable());
    origins
}
