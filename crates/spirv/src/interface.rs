//! How a shader sees its memory: the types in its buffers, the shapes of its images, and what it only writes.
//!
//! Lengths are known only if they are plain constants, so these are for a [`Module::specialized`].

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use spirv::{Decoration, Op, StorageClass};

use crate::module::is_between;
use crate::reflect::pointer_operands;
use crate::specialize::literal;
use crate::{EntryPoint, Id, Instruction, Module, Scalar};

/// Types nested deeper are of unknown layout. SPIR-V's own limit for structures is 255.
const MAX_NESTING: u32 = 300;

#[derive(Debug)]
pub struct Layout {
    /// The size in bytes, up to the start of a runtime array. A type without explicit offsets is taken to have no
    /// padding.
    pub size: u64,
    depth: u32,
    shape: Shape,
}

#[derive(Debug)]
enum Shape {
    Scalar(Scalar),
    /// A vector, matrix or array, with its stride.
    Repeated(Rc<Layout>, u64),
    /// A structure's members, each with its offset, in the order of the offsets.
    Members(Vec<(u64, Rc<Layout>)>),
}

impl Layout {
    /// The type of the number that holds this byte, and how far into that number the byte is.
    pub fn scalar_at(&self, offset: u64) -> Option<(Scalar, u64)> {
        match &self.shape {
            Shape::Scalar(scalar) => (offset < self.size).then_some((*scalar, offset)),
            Shape::Repeated(element, stride) => element.scalar_at(offset.checked_rem(*stride)?),
            Shape::Members(members) => {
                let (start, member) = members[..members.partition_point(|(start, _)| *start <= offset)].last()?;
                member.scalar_at(offset - start)
            }
        }
    }

    /// The type of a scalar, or of each part of a vector, matrix or array.
    fn only_scalar(&self) -> Option<Scalar> {
        match &self.shape {
            Shape::Scalar(scalar) => Some(*scalar),
            Shape::Repeated(element, _) => element.only_scalar(),
            Shape::Members(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageType {
    /// SPIR-V's `Dim`.
    pub dimensions: u32,
    pub arrayed: bool,
    pub multisampled: bool,
    pub texel: Option<Scalar>,
    /// SPIR-V's `ImageFormat`, which is 0 if the shader declares none.
    pub format: u32,
}

impl ImageType {
    /// The type in words. Two types fit each other if these are equal.
    pub fn shape(&self) -> String {
        let dimensions =
            ["1D", "2D", "3D", "cube", "rectangle", "buffer"].get(self.dimensions as usize).unwrap_or(&"special");
        let samples = if self.multisampled { "multisampled " } else { "" };
        let array = if self.arrayed { " array" } else { "" };
        let texels = match self.texel {
            Some(Scalar::Int(_)) => "signed integers",
            Some(Scalar::Uint(_)) => "unsigned integers",
            _ => "floats",
        };
        format!("a {samples}{dimensions} image{array} of {texels}")
    }
}

/// A variable that stands for a descriptor binding. Several may alias one.
#[derive(Clone, Debug)]
pub struct Variable {
    pub set: u32,
    pub binding: u32,
    /// The number of descriptors, if the shader states it.
    pub count: Option<u64>,
    pub block: Option<Rc<Layout>>,
    pub image: Option<ImageType>,
    /// Whether the code may read its contents. It is false only if the code certainly never does.
    pub is_read: bool,
    /// Whether the code has a plain store to it.
    pub is_stored: bool,
}

impl Module {
    /// The descriptor variables that `entry` uses.
    pub fn descriptor_variables(&self, entry: &EntryPoint) -> Vec<Variable> {
        let (variables, types, layouts, scalars) = (self.variables(), self.types(), self.layouts(), self.scalars());
        let (sets, bindings) = (self.decorated(Decoration::DescriptorSet), self.decorated(Decoration::Binding));
        let (lengths, images) = (self.array_lengths(), self.by_result(Op::TypeImage));
        let (read, stored) = self.accesses(entry);
        let describe = |id: &Id| {
            let pointer = variables.get(id)?.word(0);
            let (pointee, element) = (types.pointee(pointer), types.element(pointer));
            let is_single = element.is_some_and(|element| Some(element.word(0)) == pointee);
            let image =
                element.and_then(|element| images.get(&element.word(usize::from(element.is(Op::TypeSampledImage)))));
            Some(Variable {
                set: *sets.get(id)?,
                binding: *bindings.get(id)?,
                count: if is_single { Some(1) } else { pointee.and_then(|array| lengths.get(&array).copied()) },
                block: element.and_then(|block| layouts.get(&block.word(0)).cloned()),
                image: image.map(|image| ImageType {
                    dimensions: image.word(2),
                    arrayed: image.word(4) == 1,
                    multisampled: image.word(5) == 1,
                    texel: scalars.get(&image.word(1)).copied(),
                    format: image.word(7),
                }),
                is_read: read.contains(id),
                is_stored: stored.contains(id),
            })
        };
        entry.variables.iter().filter_map(describe).collect()
    }

    /// A lower bound on the bytes of shared memory: padding and unknown types count as nothing.
    pub fn shared_bytes(&self, entry: &EntryPoint) -> u64 {
        let (variables, types, layouts) = (self.variables(), self.types(), self.layouts());
        let blocks = self.decorated(Decoration::Block);
        let used = entry.variables.iter().filter_map(|id| variables.get(id));
        let shared = used.filter(|variable| variable.word(2) == StorageClass::Workgroup as u32);
        shared.filter_map(|variable| types.pointee(variable.word(0))).fold(0, |total: u64, pointee| {
            let size = layouts.get(&pointee).map_or(0, |layout| layout.size);
            // Shared variables that are blocks all alias each other, so only the largest counts.
            if blocks.contains_key(&pointee) { total.max(size) } else { total.saturating_add(size) }
        })
    }

    /// The size of each value that the shader shares with those that it calls or that call it, with what it is called.
    pub fn payloads(&self, entry: &EntryPoint) -> Vec<(&'static str, u64)> {
        let (variables, types, layouts) = (self.variables(), self.types(), self.layouts());
        let payload = |variable: &&Instruction| {
            let name = match StorageClass::from_u32(variable.word(2))? {
                StorageClass::RayPayloadKHR | StorageClass::IncomingRayPayloadKHR => "ray payload",
                StorageClass::CallableDataKHR | StorageClass::IncomingCallableDataKHR => "callable data",
                StorageClass::HitAttributeKHR => "hit attribute",
                StorageClass::TaskPayloadWorkgroupEXT => "task payload",
                _ => return None,
            };
            Some((name, layouts.get(&types.pointee(variable.word(0))?)?.size))
        };
        entry.variables.iter().filter_map(|id| payload(variables.get(id)?)).collect()
    }

    /// Whether any array's length is zero or negative, which specialization can bring about.
    pub fn has_empty_array(&self) -> bool {
        self.array_lengths().values().any(|length| length.cast_signed() < 1)
    }

    /// The type of all that is written through device addresses, if that is one type.
    pub fn addressed_scalar(&self) -> Option<Scalar> {
        let (pointers, layouts) = (self.by_result(Op::TypePointer), self.layouts());
        let mut pointees = HashMap::new();
        let mut written = Vec::new();
        for instruction in &self.code {
            let op = instruction.op()?;
            let is_atomic = is_between(op, Op::AtomicExchange, Op::AtomicXor)
                || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT);
            if is_atomic || matches!(op, Op::Store | Op::AtomicStore | Op::CopyMemory | Op::CooperativeMatrixStoreKHR) {
                written.extend(pointees.get(&instruction.word(if is_atomic { 2 } else { 0 })).copied());
            } else if let Some(pointer) = pointers.get(&instruction.word(0))
                && pointer.word(1) == StorageClass::PhysicalStorageBuffer as u32
            {
                pointees.insert(instruction.word(1), pointer.word(2));
            }
        }
        let mut scalars = written.iter().map(|pointee| layouts.get(pointee)?.only_scalar());
        let first = scalars.next()?;
        first.filter(|_| scalars.all(|other| other == first))
    }

    pub(crate) fn by_result(&self, op: Op) -> HashMap<Id, &Instruction> {
        self.globals_of(op).map(|declared| (declared.word(0), declared)).collect()
    }

    pub(crate) fn array_lengths(&self) -> HashMap<Id, u64> {
        let constants: HashMap<Id, u64> =
            self.globals_of(Op::Constant).filter_map(|constant| Some((constant.word(1), literal(constant)?))).collect();
        self.globals_of(Op::TypeArray)
            .filter_map(|array| Some((array.word(0), *constants.get(&array.word(2))?)))
            .collect()
    }

    /// The variables that may be read, and those that are stored to. Any use that is not understood is a read.
    fn accesses(&self, entry: &EntryPoint) -> (HashSet<Id>, HashSet<Id>) {
        let images = self.by_result(Op::TypeImage);
        let mut roots: HashMap<Id, Id> = entry.variables.iter().map(|&id| (id, id)).collect();
        let (mut read, mut stored) = (HashSet::new(), HashSet::new());
        let mut merged = Vec::new();
        for instruction in &self.code {
            let root = |index| roots.get(&instruction.word(index)).copied();
            let derived = match instruction.op() {
                Some(Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::CopyObject) => root(2),
                Some(Op::Load) if images.contains_key(&instruction.word(0)) => root(2),
                Some(Op::ArrayLength) => None,
                Some(Op::Store | Op::CooperativeMatrixStoreKHR) => {
                    stored.extend(root(0));
                    read.extend(root(1));
                    None
                }
                Some(Op::ImageRead | Op::ImageSparseRead | Op::ImageFetch | Op::SampledImage) => {
                    read.extend(root(2));
                    None
                }
                // A phi's operands may be defined further on.
                Some(Op::Phi) => {
                    merged.extend(instruction.words_from(2));
                    None
                }
                _ => {
                    read.extend(pointer_operands(instruction).iter().filter_map(|id| roots.get(id)));
                    None
                }
            };
            roots.extend(derived.map(|root| (instruction.word(1), root)));
        }
        read.extend(merged.iter().filter_map(|id| roots.get(id)));
        (read, stored)
    }

    /// Finds the layout of every type. One sweep is enough, because a type is declared before its uses.
    fn layouts(&self) -> HashMap<Id, Rc<Layout>> {
        let (scalars, lengths, strides) =
            (self.scalars(), self.array_lengths(), self.decorated(Decoration::ArrayStride));
        let offsets: HashMap<(Id, u32), u32> = (self.globals_of(Op::MemberDecorate))
            .filter(|member| member.word(2) == Decoration::Offset as u32)
            .map(|member| ((member.word(0), member.word(1)), member.word(3)))
            .collect();
        let mut layouts = HashMap::<Id, Rc<Layout>>::new();
        for declared in &self.globals {
            let id = declared.word(0);
            let scalar =
                |scalar: Scalar| Layout { size: scalar.bytes() as u64, depth: 0, shape: Shape::Scalar(scalar) };
            let repeated = |length: u64| {
                let element = layouts.get(&declared.word(1))?.clone();
                let stride = strides.get(&id).map_or(element.size, |&stride| stride.into());
                let size =
                    length.checked_sub(1).map_or(0, |last| stride.saturating_mul(last).saturating_add(element.size));
                Some(Layout { size, depth: element.depth + 1, shape: Shape::Repeated(element, stride) })
            };
            let structure = || {
                let (mut members, mut size, mut depth) = (Vec::new(), 0u64, 0);
                for (member, index) in declared.words_from(1).iter().zip(0..) {
                    let member = layouts.get(member)?;
                    let start = offsets.get(&(id, index)).map_or(size, |&offset| offset.into());
                    (size, depth) = (size.max(start.saturating_add(member.size)), depth.max(member.depth + 1));
                    members.push((start, member.clone()));
                }
                members.sort_by_key(|(start, _)| *start);
                Some(Layout { size, depth, shape: Shape::Members(members) })
            };
            let layout = match declared.op() {
                Some(Op::TypeBool | Op::TypeInt | Op::TypeFloat) => scalars.get(&id).copied().map(scalar),
                Some(Op::TypePointer | Op::TypeForwardPointer) => Some(scalar(Scalar::Uint(64))),
                Some(Op::TypeVector | Op::TypeMatrix) => repeated(declared.word(2).into()),
                Some(Op::TypeArray | Op::TypeRuntimeArray) => repeated(lengths.get(&id).copied().unwrap_or(0)),
                Some(Op::TypeStruct) => structure(),
                _ => None,
            };
            layouts.extend(layout.filter(|layout| layout.depth <= MAX_NESTING).map(|layout| (id, Rc::new(layout))));
        }
        layouts
    }
}
