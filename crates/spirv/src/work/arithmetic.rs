//! Counts the operations of each instruction as a textbook would.
//!
//! A fused multiply-add is two. A division, a root or a sine is one. Comparisons, conversions, selections, negations
//! and absolute values are none.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{GlslStd450Op as Glsl, Op};

use super::types::{Shape, TypeTable};
use super::{Per, Uncounted};
use crate::module::is_between;
use crate::{Id, Instruction, Scalar, Structure};

/// The arithmetic of one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    pub block: usize,
    /// The type of the operands. Integers of either sign are [`Scalar::Int`].
    pub scalar: Scalar,
    pub operations: u64,
    /// How many pairs of a multiplication and an addition it completes. The multiplication may be an earlier
    /// instruction.
    pub multiply_adds: u64,
    pub per: Per,
    /// Whether it multiplies cooperative matrices, for which GPUs have units of their own.
    pub is_matrix_product: bool,
}

pub(super) fn find(structure: &Structure, types: &TypeTable) -> (Vec<Arithmetic>, Vec<Uncounted>) {
    let sets: FxHashMap<Id, String> = structure.module.imports().collect();
    let (mut found, mut uncounted, mut products) = (Vec::new(), Vec::new(), FxHashSet::default());
    for step in structure.steps() {
        let instruction = &structure.module.code[step.position];
        if instruction.is(Op::ExtInst) && sets.get(&instruction.word(2)).is_none_or(|set| set != "GLSL.std.450") {
            uncounted.push(Uncounted {
                position: step.position,
                block: step.block,
                what: "a vendor's own instruction",
            });
        } else if let Some(mut arithmetic) = of_instruction(instruction, step.block, types) {
            match instruction.op() {
                Some(Op::FMul | Op::VectorTimesScalar | Op::Dot) => drop(products.insert(instruction.word(1))),
                Some(Op::FAdd | Op::FSub) if [2, 3].iter().any(|&at| products.remove(&instruction.word(at))) => {
                    arithmetic.multiply_adds = arithmetic.operations;
                }
                _ => {}
            }
            found.push(arithmetic);
        }
    }
    (found, uncounted)
}

fn of_instruction(instruction: &Instruction, block: usize, types: &TypeTable) -> Option<Arithmetic> {
    let op = instruction.op()?;
    let operand = |index: usize| types.of_value(instruction.word(index));
    let result = types.get(instruction.word(0))?;
    let width = result.components;
    // Each of `sums` adds up `terms` products.
    let products =
        |sums: u64, terms: u64| Some((sums.checked_mul(terms.checked_mul(2)?.checked_sub(1)?)?, sums * (terms - 1)));
    let is_matrix_product = matches!(op, Op::CooperativeMatrixMulAddKHR | Op::CooperativeMatrixMulAddNV);
    let mut scalar = result.scalar;
    let (operations, multiply_adds) = match op {
        Op::VectorTimesMatrix => products(width, operand(2)?.components)?,
        Op::MatrixTimesVector | Op::MatrixTimesMatrix => products(width, operand(2)?.parts)?,
        Op::FmaKHR => (2 * width, width),
        Op::Dot => products(1, operand(2)?.components)?,
        _ if is_between(op, Op::SDot, Op::SUDotAccSat) => {
            // A scalar operand is four packed bytes.
            let vector = operand(2).filter(|vector| vector.components > 1);
            scalar = vector.map_or(Some(Scalar::Int(8)), |vector| vector.scalar);
            let (operations, pairs) = products(1, vector.map_or(4, |vector| vector.components))?;
            let accumulates = u64::from(is_between(op, Op::SDotAccSat, Op::SUDotAccSat));
            (operations + accumulates, pairs + accumulates)
        }
        _ if is_matrix_product => {
            let left = operand(2)?;
            let Shape::CooperativeMatrix { rows, .. } = left.shape else { return None };
            scalar = left.scalar;
            let pairs = width.checked_mul(left.components.checked_div(rows)?)?;
            (pairs.checked_mul(2)?, pairs)
        }
        _ if is_between(op, Op::IAddCarry, Op::SMulExtended) => {
            scalar = operand(2)?.scalar;
            (operand(2)?.components, 0)
        }
        Op::ExtInst => {
            let (name, first) = (Glsl::from_u32(instruction.word(3))?, operand(4)?);
            scalar = first.scalar;
            (of_function(name, first.components)?, if name == Glsl::Fma { width } else { 0 })
        }
        _ if is_between(op, Op::IAdd, Op::OuterProduct)
            || is_between(op, Op::ShiftRightLogical, Op::BitCount)
            || is_between(op, Op::AtomicIIncrement, Op::AtomicXor)
            || is_between(op, Op::GroupNonUniformIAdd, Op::GroupNonUniformBitwiseXor)
            || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT) =>
        {
            (width, 0)
        }
        _ => return None,
    };
    let scalar = match scalar? {
        Scalar::Uint(bits) => Scalar::Int(bits),
        other => other,
    };
    let per = if let Shape::CooperativeMatrix { per, .. } = result.shape { per } else { Per::Invocation };
    Some(Arithmetic { block, scalar, operations, multiply_adds, per, is_matrix_product })
}

/// The operations of one of GLSL's functions, by its usual formula. Its first argument has `width` components.
fn of_function(name: Glsl, width: u64) -> Option<u64> {
    let width = width.min(16);
    Some(match name {
        Glsl::FAbs | Glsl::SAbs | Glsl::FSign | Glsl::SSign | Glsl::Step => return None,
        _ if (Glsl::PackSnorm4x8 as u32..=Glsl::UnpackDouble2x32 as u32).contains(&(name as u32)) => return None,
        Glsl::Fma | Glsl::FClamp | Glsl::NClamp | Glsl::UClamp | Glsl::SClamp | Glsl::Length | Glsl::FaceForward => {
            2 * width
        }
        Glsl::FMix | Glsl::Distance | Glsl::Normalize | Glsl::Cross => 3 * width,
        Glsl::Reflect => 4 * width,
        Glsl::Refract => 5 * width + 7,
        Glsl::SmoothStep => 9 * width,
        // Elimination takes about two thirds of the cube of a matrix's side, and inverting three times as much.
        Glsl::Determinant => 2 * width * width.isqrt() / 3,
        Glsl::MatrixInverse => 2 * width * width.isqrt(),
        _ => width,
    })
}
