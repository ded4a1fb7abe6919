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

    /// A copy for reading sizes from, in which the integer specialization constants, and those computed from
    /// them, are plain constants. `value` gives the bits for a specialization id. It is not fit for a driver.
    pub fn specialized(&self, value: impl Fn(u32) -> Option<u64>) -> Self {
        let (ids, scalars) = (self.decorated(Decoration::SpecId), self.scalars());
        let (mut values, mut composites) = (HashMap::<Id, i64>::new(), HashMap::<Id, Vec<Id>>::new());
        let mut module = self.clone();
        for constant in &mut module.globals {
            let (type_id, id) = (constant.word(0), constant.word(1));
            let bits = match constant.op() {
                Some(Op::ConstantComposite | Op::SpecConstantComposite) => {
                    composites.insert(id, constant.words_from(2).to_vec());
                    continue;
                }
                Some(Op::SpecConstantOp) => compute(constant, &values, &composites).map(i64::cast_unsigned),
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

/// The value of a scalar `OpSpecConstantOp`.
fn compute(constant: &Instruction, values: &HashMap<Id, i64>, composites: &HashMap<Id, Vec<Id>>) -> Option<i64> {
    let operand = |index: usize| values.get(&constant.word(3 + index)).copied();
    let op = Op::from_u32(constant.word(2))?;
    if op == Op::CompositeExtract {
        return values.get(composites.get(&constant.word(3))?.get(constant.word(4) as usize)?).copied();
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
