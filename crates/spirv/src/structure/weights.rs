//! Rough costs of instructions, where adding one number costs 1. They divide time only where no clock can.

use rustc_hash::FxHashMap;
use spirv::{GlslStd450Op as Glsl, Op, StorageClass};

use crate::module::is_between;
use crate::{Id, Instruction, Module};

const DIVIDE: f32 = 6.0;
const TRANSCENDENTAL: f32 = 12.0;
const SHARED_MEMORY: f32 = 6.0;
const MEMORY: f32 = 12.0;
const ATOMIC: f32 = 40.0;
const IMAGE: f32 = 48.0;
const MATRIX_TILE: f32 = 128.0;
const RAY: f32 = 1000.0;
/// The most components that a type counts as. A copy of a larger array or structure is mostly optimised away.
const MAX_COMPONENTS: f32 = 16.0;

#[derive(Default)]
struct Weigher {
    /// The components of each type that is not a scalar.
    components: FxHashMap<Id, f32>,
    /// The storage class and the pointee of each pointer type.
    pointers: FxHashMap<Id, (u32, Id)>,
    /// The type of each value that is a pointer.
    pointer_types: FxHashMap<Id, Id>,
    glsl: Option<Id>,
    non_semantic: Vec<Id>,
}

/// The weight of each instruction of the module's code.
pub(super) fn weigh(module: &Module) -> Vec<f32> {
    let mut weigher = Weigher::default();
    for (id, name) in module.imports() {
        weigher.glsl = weigher.glsl.or((name == "GLSL.std.450").then_some(id));
        weigher.non_semantic.extend(name.starts_with("NonSemantic.").then_some(id));
    }
    for instruction in module.globals.iter() {
        weigher.declare(instruction);
    }
    let weigh = |instruction| {
        weigher.declare(instruction);
        weigher.weight(instruction)
    };
    module.code.iter().map(weigh).collect()
}

impl Weigher {
    fn declare(&mut self, instruction: &Instruction) {
        let word = |index| instruction.word(index);
        match instruction.op() {
            Some(Op::TypeVector | Op::TypeMatrix) => {
                self.components.insert(word(0), (self.width(word(1)) * word(2) as f32).min(MAX_COMPONENTS));
            }
            Some(Op::TypePointer) => drop(self.pointers.insert(word(0), (word(1), word(2)))),
            _ if self.pointers.contains_key(&word(0)) && instruction.has_result_type() => {
                self.pointer_types.insert(word(1), word(0));
            }
            _ => {}
        }
    }

    fn width(&self, of_type: Id) -> f32 {
        self.components.get(&of_type).copied().unwrap_or(1.0)
    }

    fn access(&self, pointer: Id) -> f32 {
        let Some(&(class, pointee)) = self.pointer_types.get(&pointer).and_then(|of_type| self.pointers.get(of_type))
        else {
            return MEMORY;
        };
        match StorageClass::from_u32(class) {
            Some(StorageClass::Function | StorageClass::Private | StorageClass::UniformConstant) => 0.0,
            Some(StorageClass::Input | StorageClass::Output | StorageClass::PushConstant) => 0.5,
            Some(StorageClass::Workgroup) => SHARED_MEMORY * self.width(pointee).sqrt(),
            _ => MEMORY * self.width(pointee).sqrt(),
        }
    }

    fn weight(&self, instruction: &Instruction) -> f32 {
        let width = || self.width(instruction.word(0));
        let Some(op) = instruction.op() else { return 1.0 };
        match op {
            Op::Load => self.access(instruction.word(2)),
            Op::Store => self.access(instruction.word(0)),
            Op::CopyMemory => self.access(instruction.word(0)) + self.access(instruction.word(1)),
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR if self.non_semantic.contains(&instruction.word(2)) => 0.0,
            Op::ExtInst if self.glsl == Some(instruction.word(2)) => width() * glsl_weight(instruction.word(3)),
            Op::Nop | Op::Undef | Op::Line | Op::NoLine | Op::Label | Op::Phi | Op::Variable | Op::Bitcast => 0.0,
            Op::Function | Op::FunctionParameter | Op::FunctionEnd | Op::FunctionCall => 0.0,
            Op::Branch | Op::SelectionMerge | Op::Return | Op::ReturnValue | Op::Unreachable => 0.0,
            Op::AccessChain | Op::InBoundsAccessChain | Op::SampledImage | Op::Image | Op::CopyLogical => 0.0,
            _ if is_between(op, Op::VectorShuffle, Op::Transpose) => 0.0,
            Op::BranchConditional | Op::Switch | Op::LoopMerge | Op::Kill | Op::MemoryBarrier => 1.0,
            _ if is_between(op, Op::UDiv, Op::FMod) => width() * DIVIDE,
            Op::Dot => 3.0,
            Op::MatrixTimesVector | Op::VectorTimesMatrix | Op::MatrixTimesMatrix => width() * 4.0,
            Op::ControlBarrier => MEMORY,
            _ if is_between(op, Op::ImageSampleImplicitLod, Op::ImageWrite) => IMAGE,
            _ if is_between(op, Op::ImageSparseSampleImplicitLod, Op::ImageSparseDrefGather) => IMAGE,
            _ if is_between(op, Op::AtomicLoad, Op::AtomicXor) => ATOMIC,
            Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT => ATOMIC,
            _ if is_between(op, Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap) => width() * SHARED_MEMORY,
            _ if is_between(op, Op::CooperativeMatrixLoadKHR, Op::CooperativeMatrixMulAddKHR) => MATRIX_TILE,
            Op::TraceRayKHR | Op::TraceNV | Op::ExecuteCallableKHR | Op::RayQueryProceedKHR => RAY,
            _ => width(),
        }
    }
}

fn glsl_weight(number: u32) -> f32 {
    match Glsl::from_u32(number) {
        _ if (Glsl::Sin as u32..=Glsl::Log2 as u32).contains(&number) => TRANSCENDENTAL,
        Some(Glsl::Sqrt | Glsl::InverseSqrt | Glsl::SmoothStep) => DIVIDE,
        Some(Glsl::Length | Glsl::Distance | Glsl::Determinant) => DIVIDE + 3.0,
        Some(Glsl::Normalize | Glsl::Refract | Glsl::MatrixInverse) => 4.0,
        Some(Glsl::FMix | Glsl::FClamp | Glsl::UClamp | Glsl::SClamp | Glsl::Cross | Glsl::Reflect) => 2.0,
        _ => 1.0,
    }
}
