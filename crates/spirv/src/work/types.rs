//! The type of every value, and where the parts of a type lie in memory.
//!
//! Shared memory has no stated layout, so it is taken to follow the rules of `std430`, by which Vulkan counts its size.

use std::ops::Range;

use rustc_hash::FxHashMap;
use spirv::{Decoration, Op, Scope, StorageClass};

use super::Per;
use crate::specialize::literal;
use crate::{Id, Instruction, Module, Scalar};

/// Types nested deeper are unknown. SPIR-V's own limit for structures is 255.
const MAX_NESTING: u32 = 300;
/// The pieces of a larger value are not listed. No GPU moves as much in one request.
const MAX_PIECES_BYTES: u64 = 512;
/// Nor are those of a value with more parts than this, which only empty structures can give it.
const MAX_PARTS: u32 = 4096;

#[derive(Clone, Copy, Debug)]
struct MatrixLayout {
    stride: u64,
    is_row_major: bool,
}

/// A type in memory. The layout of a matrix is stated by the structure around it, and so travels with the pointer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointee {
    pub of_type: Id,
    matrix: Option<MatrixLayout>,
}

/// One step into a composite. The part lies `fixed + stride * index` bytes into it.
pub(crate) struct Part {
    pub pointee: Pointee,
    pub fixed: u64,
    pub stride: u64,
}

#[derive(Debug)]
pub(crate) enum Shape {
    Scalar,
    Vector(Id),
    Matrix(Id),
    Array {
        element: Id,
        stride: u64,
    },
    /// Each member, with its offset.
    Structure(Vec<(Pointee, u64)>),
    /// An untyped pointer's `pointee` is 0. `stride` is what pointer arithmetic steps by.
    Pointer {
        class: Option<StorageClass>,
        pointee: Id,
        stride: Option<u32>,
    },
    CooperativeMatrix {
        per: Per,
        rows: u64,
    },
    Image,
}

#[derive(Debug)]
pub(crate) struct Type {
    pub shape: Shape,
    /// The type of its numbers, if it is a scalar, a vector or a matrix.
    pub scalar: Option<Scalar>,
    /// How many numbers a scalar, a vector or a matrix has.
    pub components: u64,
    /// How many components, columns, elements or members it has.
    pub parts: u64,
    /// Its bytes without padding, and those of its narrowest number.
    pub bytes: u64,
    pub narrowest: u64,
    size: u64,
    alignment: u64,
    depth: u32,
}

#[derive(Debug, Default)]
pub(crate) struct TypeTable {
    types: FxHashMap<Id, Type>,
    type_ids: FxHashMap<Id, Id>,
    constants: FxHashMap<Id, u64>,
}

impl From<Id> for Pointee {
    fn from(of_type: Id) -> Self {
        Self { of_type, matrix: None }
    }
}

impl Type {
    fn single(shape: Shape, scalar: Option<Scalar>, bytes: u64) -> Self {
        let (size, alignment, narrowest) = (bytes, bytes.max(1), bytes.max(1));
        Self { shape, scalar, components: 1, parts: 0, bytes, narrowest, size, alignment, depth: 0 }
    }

    fn padded_size(&self) -> u64 {
        self.size.checked_next_multiple_of(self.alignment).unwrap_or(u64::MAX)
    }

    fn repeated(&self, shape: Shape, parts: u64, stride: u64) -> Self {
        let [components, bytes, size] = [self.components, self.bytes, stride].map(|each| each.saturating_mul(parts));
        Self { shape, components, parts, bytes, size, depth: self.depth + 1, ..*self }
    }
}

impl TypeTable {
    /// Reads a [`Module::specialized`], in which lengths are plain constants.
    pub fn of(module: &Module) -> Self {
        let (scalars, strides) = (module.scalars(), module.decorated(Decoration::ArrayStride));
        let of_member = |member: &Instruction| ([0, 1, 2].map(|index| member.word(index)), member.word(3));
        let members: FxHashMap<[u32; 3], u32> = module.globals_of(Op::MemberDecorate).map(of_member).collect();
        let mut table = Self::default();
        for instruction in module.instructions().filter(|instruction| !instruction.operands.is_empty()) {
            let id = instruction.word(0);
            let declared = match scalars.get(&id) {
                Some(&scalar) if instruction.op().is_some_and(Op::is_type) => {
                    Some(Type::single(Shape::Scalar, Some(scalar), scalar.bytes() as u64))
                }
                _ if instruction.is(Op::TypeStruct) => table.structure(instruction, &members),
                _ => table.declared(instruction, strides.get(&id).copied()),
            };
            if let Some(declared) = declared.filter(|declared| declared.depth <= MAX_NESTING) {
                table.types.insert(id, declared);
            } else if instruction.has_result_type() && table.types.contains_key(&id) {
                table.type_ids.insert(instruction.word(1), id);
                table.constants.extend(literal(instruction).map(|bits| (instruction.word(1), bits)));
            }
        }
        table
    }

    fn declared(&self, declaration: &Instruction, stride: Option<u32>) -> Option<Type> {
        let word = |index| declaration.word(index);
        let (inner, constant) = (|| self.get(word(1)), |index| self.constant(word(index)));
        Some(match declaration.op()? {
            Op::TypeVector => {
                let vector = inner()?.repeated(Shape::Vector(word(1)), word(2).into(), inner()?.size);
                Type { alignment: vector.alignment * if word(2) == 2 { 2 } else { 4 }, ..vector }
            }
            Op::TypeMatrix => inner()?.repeated(Shape::Matrix(word(1)), word(2).into(), inner()?.padded_size()),
            Op::TypeArray | Op::TypeRuntimeArray => {
                let stride = stride.map_or(inner()?.padded_size(), u64::from);
                let shape = Shape::Array { element: word(1), stride };
                let length = if declaration.is(Op::TypeArray) { constant(2)? } else { 0 };
                Type { scalar: None, ..inner()?.repeated(shape, length, stride) }
            }
            Op::TypePointer | Op::TypeForwardPointer | Op::TypeUntypedPointerKHR => Type::single(
                Shape::Pointer { class: StorageClass::from_u32(word(1)), pointee: word(2), stride },
                None,
                8,
            ),
            Op::TypeCooperativeMatrixKHR | Op::TypeCooperativeMatrixNV => {
                let per = if constant(2)? == Scope::Workgroup as u64 { Per::Workgroup } else { Per::Subgroup };
                let (rows, columns) = (constant(3)?, constant(4)?);
                inner()?.repeated(Shape::CooperativeMatrix { per, rows }, rows.saturating_mul(columns), inner()?.size)
            }
            Op::TypeImage | Op::TypeSampledImage => Type::single(Shape::Image, None, 0),
            _ => return None,
        })
    }

    fn structure(&self, declaration: &Instruction, decorations: &FxHashMap<[u32; 3], u32>) -> Option<Type> {
        let (mut whole, mut members) = (Type { narrowest: 8, ..Type::single(Shape::Scalar, None, 0) }, Vec::new());
        for (&of_type, index) in declaration.words_from(1).iter().zip(0..) {
            let decoration = |wanted: Decoration| decorations.get(&[declaration.word(0), index, wanted as u32]);
            let (member, is_row_major) = (self.get(of_type)?, decoration(Decoration::RowMajor).is_some());
            let stated = decoration(Decoration::Offset).map(|&offset| offset.into());
            let offset = stated.or(whole.size.checked_next_multiple_of(member.alignment))?;
            let matrix = decoration(Decoration::MatrixStride)
                .map(|&stride| MatrixLayout { stride: stride.into(), is_row_major });
            members.push((Pointee { of_type, matrix }, offset));
            whole.size = whole.size.max(offset.saturating_add(member.size));
            whole.bytes = whole.bytes.saturating_add(member.bytes);
            whole.alignment = whole.alignment.max(member.alignment);
            whole.narrowest = whole.narrowest.min(member.narrowest);
            whole.depth = whole.depth.max(member.depth + 1);
        }
        Some(Type { parts: members.len() as u64, size: whole.padded_size(), shape: Shape::Structure(members), ..whole })
    }

    pub fn get(&self, of_type: Id) -> Option<&Type> {
        self.types.get(&of_type)
    }

    pub fn type_id(&self, value: Id) -> Option<Id> {
        self.type_ids.get(&value).copied()
    }

    pub fn of_value(&self, value: Id) -> Option<&Type> {
        self.get(self.type_id(value)?)
    }

    pub fn constant(&self, value: Id) -> Option<u64> {
        self.constants.get(&value).copied()
    }

    /// The storage class and the pointee's type, if the value is a pointer.
    pub fn pointer(&self, value: Id) -> Option<(StorageClass, Id)> {
        match self.of_value(value)?.shape {
            Shape::Pointer { class, pointee, .. } => Some((class?, pointee)),
            _ => None,
        }
    }

    /// The bytes from one element to the next, for arithmetic on this pointer.
    pub fn pointer_stride(&self, pointer: Id) -> Option<u64> {
        let Shape::Pointer { pointee, stride, .. } = self.of_value(pointer)?.shape else { return None };
        stride.map(u64::from).or_else(|| Some(self.get(pointee)?.padded_size()))
    }

    /// Steps into a composite. Only a structure needs its `index` to be known.
    pub fn part(&self, whole: Pointee, index: Option<u64>) -> Option<Part> {
        let repeated = |of_type, stride| Part { pointee: Pointee { of_type, ..whole }, fixed: 0, stride };
        Some(match (&self.get(whole.of_type)?.shape, whole.matrix) {
            (&Shape::Array { element, stride }, _) => repeated(element, stride),
            (&Shape::Matrix(column), Some(layout)) if layout.is_row_major => {
                repeated(column, self.get(column)?.narrowest)
            }
            (&Shape::Matrix(column), Some(layout)) => repeated(column, layout.stride),
            (&Shape::Matrix(column), None) => repeated(column, self.get(column)?.padded_size()),
            (&Shape::Vector(component), Some(layout)) if layout.is_row_major => repeated(component, layout.stride),
            (&Shape::Vector(component), _) => repeated(component, self.get(component)?.size),
            (Shape::Structure(members), _) => {
                let &(pointee, fixed) = members.get(usize::try_from(index?).ok()?)?;
                Part { pointee, fixed, stride: 0 }
            }
            _ => return None,
        })
    }

    /// The bytes that a value covers, without its padding, in order. It is `None` for a large or an unknown type.
    pub fn pieces(&self, whole: Pointee) -> Option<Vec<Range<u32>>> {
        let (mut pieces, mut pending) = (Vec::new(), vec![(whole, 0u32)]);
        let mut parts_left = MAX_PARTS;
        while let Some((pointee, offset)) = pending.pop() {
            let found = self.get(pointee.of_type).filter(|found| found.bytes <= MAX_PIECES_BYTES)?;
            if matches!(found.shape, Shape::Scalar | Shape::Pointer { .. }) {
                pieces.push(offset..offset.checked_add(found.bytes as u32)?);
            }
            for index in (0..found.parts).take_while(|_| found.bytes > 0) {
                parts_left = parts_left.checked_sub(1)?;
                let Part { pointee, fixed, stride } = self.part(pointee, Some(index))?;
                let distance = u32::try_from(stride.checked_mul(index)?.checked_add(fixed)?).ok()?;
                pending.push((pointee, offset.checked_add(distance)?));
            }
        }
        pieces.sort_by_key(|piece| piece.start);
        pieces.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        Some(pieces)
    }
}
