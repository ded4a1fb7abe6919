//! Chooses the slot that an invocation adds its sums to.

use spirv::{BuiltIn, Op};

use super::builder::Builder;
use crate::{Id, Stage};

/// Multiplying by the golden ratio carries every bit of a number into the high bits of the product.
const GOLDEN_RATIO: u32 = 0x9e37_79b1;
/// Neighbouring pixels, rays or vertices mostly run in one subgroup, and keep one slot if they agree above this bit.
const NEIGHBOUR_BITS: u32 = 4;

/// `first_reading` is the clock's at the start of the shader, if there is a clock.
pub(super) fn choose(b: &mut Builder, stage: Stage, slots: u32, first_reading: Option<Id>) -> Id {
    if stage == Stage::Compute {
        // A replay finds each workgroup's time in its slot.
        let ([x, y, z], [width, height, _]) =
            (b.built_in_xyz(BuiltIn::WorkgroupId), b.built_in_xyz(BuiltIn::NumWorkgroups));
        let place = [(height, y), (width, x)].into_iter().fold(z, |outer, (side, coordinate)| {
            let row = b.math(Op::IMul, &[outer, side]);
            b.math(Op::IAdd, &[row, coordinate])
        });
        return b.math_with(Op::UMod, place, slots);
    }
    // A reading costs no register, as a position would.
    let parts = first_reading.map_or_else(|| position(b, stage), |reading| vec![reading]);
    let hash = parts.into_iter().fold(b.constant(0), |hash, part| {
        let sum = b.math(Op::IAdd, &[hash, part]);
        b.math_with(Op::IMul, sum, GOLDEN_RATIO)
    });
    // The slot comes from the high bits, because a clock that moves in steps leaves the low ones zero.
    let high = b.math_with(Op::ShiftRightLogical, hash, 16);
    let scaled = b.math_with(Op::IMul, high, slots.min(1 << 16));
    b.math_with(Op::ShiftRightLogical, scaled, 16)
}

/// Numbers that differ between subgroups. NVIDIA's older mesh and task shaders have no `NumWorkgroups` to go with theirs.
fn position(b: &mut Builder, stage: Stage) -> Vec<Id> {
    let coordinates = match stage {
        Stage::Task | Stage::Mesh => return b.built_in_xyz(BuiltIn::WorkgroupId).into(),
        Stage::Fragment => b.pixel().into(),
        Stage::Vertex => vec![b.built_in(BuiltIn::VertexIndex, b.uint)],
        _ if stage.is_ray_tracing() => b.built_in_xyz(BuiltIn::LaunchIdKHR).into(),
        _ => Vec::new(),
    };
    coordinates.into_iter().map(|coordinate| b.math_with(Op::ShiftRightLogical, coordinate, NEIGHBOUR_BITS)).collect()
}
