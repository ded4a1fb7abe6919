//! Specialization constants: their types, and a module with their values filled in.

use std::collections::{BTreeMap, HashMap};

use spirv::{Decoration, Op};

use crate::{Id, Instruction, Module, Scalar};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Specializable {
    pub scalar: Scalar,
    pub name: Option<String>,
    /// The bits of its value in the module.
    pub default: u64,
}

impl Module {
    /// The constants that a pipeline can specialize, by specialization id.
    pub fn specializable(&self) -> BTreeMap<u32, Specializable> {
        let (ids, scalars) = (self.decorated(Decoration::SpecId), self.scalars());
        let names: HashMap<Id, &Instruction> = self.globals_of(Op::Name).map(|name| (name.word(0), name)).collect();
        let mut found = BTreeMap::new();
        for constant in self.globals.iter().filter(|constant| ids.contains_key(&constant.word(1))) {
            let (Some(Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse), Some(&scalar)) =
                (constant.op(), scalars.get(&constant.word(0)))
            else {
                continue;
            };
            let default = literal(constant).unwrap_or(0);
            let known = found.entry(ids[&constant.word(1)]).or_insert(Specializable { scalar, name: None, default });
            known.name = known.name.take().or(names.get(&constant.word(1)).map(|name| name.string(1)));
        }
        found
    }

    /// Makes a pipeline's values the defaults of the constants. `value` gives the bits for a specialization id.
    pub fn set_defaults(&mut self, value: impl Fn(u32) -> Option<u64>) {
        let (ids, scalars) = (self.decorated(Decoration::SpecId), self.scalars());
        for constant in &mut self.globals {
            let (of_type, id) = (constant.word(0), constant.word(1));
            let Some((bits, &scalar)) = ids.get(&id).and_then(|&id| value(id)).zip(scalars.get(&of_type)) else {
                continue;
            };
            match constant.op() {
                Some(Op::SpecConstantTrue | Op::SpecConstantFalse) => {
                    let op = if bits == 0 { Op::SpecConstantFalse } else { Op::SpecConstantTrue };
                    *constant = Instruction::new(op, &[of_type, id]);
                }
                Some(Op::SpecConstant) => {
                    // A narrow signed number fills its word with its sign.
                    let bits = scalar.integer(bits).map_or(bits, |number| number as u64);
                    for (word, shift) in constant.operands.iter_mut().skip(2).zip([0, 32]) {
                        *word = (bits >> shift) as u32;
                    }
                }
                _ => {}
            }
        }
    }

    /// A copy for reading sizes from, in which the integer specialization constants, and those computed from
    /// them, are plain constants. `value` gives the bits for a specialization id. It is not fit for a driver.
    pub fn specialized(&self, value: impl Fn(u32) -> Option<u64>) -> Self {
        let (ids, scalars) = (self.decorated(Decoration::SpecId), self.scalars());
        let (mut values, mut composites) = (HashMap::<Id, i64>::new(), HashMap::<Id, Vec<Id>>::new());
        let lengths: HashMap<Id, u32> =
            self.globals_of(Op::TypeVector).map(|vector| (vector.word(0), vector.word(2))).collect();
        let (mut module, mut vectors) = (self.clone(), HashMap::<Id, Vec<i64>>::new());
        for constant in &mut module.globals {
            let (type_id, id) = (constant.word(0), constant.word(1));
            let bits = match constant.op() {
                Some(Op::ConstantComposite | Op::SpecConstantComposite) => {
                    let parts = constant.words_from(2).iter().map(|part| values.get(part).copied());
                    vectors.extend(parts.collect::<Option<_>>().map(|parts| (id, parts)));
                    composites.insert(id, constant.words_from(2).to_vec());
                    continue;
                }
                Some(Op::SpecConstantOp) if lengths.contains_key(&type_id) => {
                    let parts = (0..lengths[&type_id].min(16) as usize)
                        .map(|index| component(constant, index, &values, &vectors));
                    vectors.extend(parts.collect::<Option<_>>().map(|parts| (id, parts)));
                    continue;
                }
                Some(Op::SpecConstantOp) if constant.word(2) == Op::CompositeExtract as u32 => {
                    let (whole, index) = (constant.word(3), constant.word(4) as usize);
                    let of_composite = || values.get(composites.get(&whole)?.get(index)?);
                    vectors
                        .get(&whole)
                        .and_then(|vector| vector.get(index))
                        .or_else(of_composite)
                        .map(|part| part.cast_unsigned())
                }
                Some(Op::SpecConstantOp) => component(constant, 0, &values, &vectors).map(i64::cast_unsigned),
                _ => literal(constant).map(|default| ids.get(&id).and_then(|&id| value(id)).unwrap_or(default)),
            };
            let number = bits.zip(scalars.get(&type_id)).and_then(|(bits, scalar)| scalar.integer(bits));
            if let Some(number) = number.map(|number| number as i64) {
                values.insert(id, number);
                *constant = Instruction::new(Op::Constant, &[type_id, id, number as u32, (number >> 32) as u32]);
            }
        }
        module.remove_if(|decorate| decorate.is(Op::Decorate) && decorate.word(1) == Decoration::SpecId as u32);
        module
    }
}

/// The bits of a scalar constant.
pub(crate) fn literal(constant: &Instruction) -> Option<u64> {
    match constant.op()? {
        Op::Constant | Op::SpecConstant => Some(u64::from(constant.word(2)) | u64::from(constant.word(3)) << 32),
        Op::ConstantTrue | Op::SpecConstantTrue => Some(1),
        Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull => Some(0),
        _ => None,
    }
}

/// One component of the result of an `OpSpecConstantOp`. A scalar has only the first.
fn component(
    constant: &Instruction,
    at: usize,
    values: &HashMap<Id, i64>,
    vectors: &HashMap<Id, Vec<i64>>,
) -> Option<i64> {
    let vector = |index: usize| vectors.get(&constant.word(3 + index));
    let operand = |index: usize| values.get(&constant.word(3 + index)).or_else(|| vector(index)?.get(at)).copied();
    let op = Op::from_u32(constant.word(2))?;
    match op {
        Op::VectorShuffle => return vector(0)?.iter().chain(vector(1)?).nth(constant.word(5 + at) as usize).copied(),
        Op::CompositeInsert => return operand(usize::from(constant.word(5) as usize != at)),
        _ => {}
    }
    let first = operand(0)?;
    Some(match op {
        Op::SConvert | Op::UConvert => first,
        Op::SNegate => first.wrapping_neg(),
        Op::Not => !first,
        Op::LogicalNot => (first == 0).into(),
        Op::Select => operand(if first != 0 { 1 } else { 2 })?,
        Op::IAdd => first.wrapping_add(operand(1)?),
        Op::ISub => first.wrapping_sub(operand(1)?),
        Op::IMul => first.wrapping_mul(operand(1)?),
        Op::UDiv | Op::SDiv => first.checked_div(operand(1)?)?,
        Op::UMod | Op::SMod => first.checked_rem_euclid(operand(1)?)?,
        Op::SRem => first.checked_rem(operand(1)?)?,
        Op::ShiftLeftLogical => first.checked_shl(operand(1)?.try_into().ok()?)?,
        Op::ShiftRightLogical | Op::ShiftRightArithmetic => first.checked_shr(operand(1)?.try_into().ok()?)?,
        Op::BitwiseAnd | Op::LogicalAnd => first & operand(1)?,
        Op::BitwiseOr | Op::LogicalOr => first | operand(1)?,
        Op::BitwiseXor => first ^ operand(1)?,
        Op::IEqual | Op::LogicalEqual => (first == operand(1)?).into(),
        Op::INotEqual | Op::LogicalNotEqual => (first != operand(1)?).into(),
        Op::ULessThan | Op::SLessThan => (first < operand(1)?).into(),
        Op::ULessThanEqual | Op::SLessThanEqual => (first <= operand(1)?).into(),
        Op::UGreaterThan | Op::SGreaterThan => (first > operand(1)?).into(),
        Op::UGreaterThanEqual | Op::SGreaterThanEqual => (first >= operand(1)?).into(),
        _ => return None,
    })
}
