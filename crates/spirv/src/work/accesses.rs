//! Lists the instructions that read or write buffers, shared memory and images, with the names that their author knows.

use std::ops::Range;

use rustc_hash::FxHashMap;
use spirv::{Decoration, GlslStd450Op as Glsl, Op, StorageClass};

use super::Per;
use super::origins::{self, Origins};
use super::types::{Pointee, Shape, TypeTable};
use crate::module::is_between;
use crate::{Id, Instruction, Module, Step, Structure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Buffer,
    Shared,
    /// An image or a texel buffer.
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

/// A descriptor's variable, or one in shared memory.
#[derive(Clone, Debug)]
pub struct Memory {
    /// Its set and its binding. Shared memory has none.
    pub binding: Option<(u32, u32)>,
    /// Whether it is an array of descriptors.
    pub(crate) is_array: bool,
    pub(crate) variable: Id,
}

/// One instruction's use of memory. A copy from one place to another is two.
#[derive(Clone, Debug)]
pub struct Access {
    pub position: usize,
    pub block: usize,
    pub space: Space,
    pub kind: AccessKind,
    pub reads: bool,
    pub writes: bool,
    /// The bytes that it asks for, without padding. For an image it is the texels, whose size the module does not know.
    pub amount: u64,
    pub per: Per,
    /// The debug name of what it reaches, or else words such as "binding 2".
    pub name: String,
    /// The indices of the [`Memory`]s that it can reach. A device address has none.
    pub memories: Vec<usize>,
    pub is_addressed: bool,
    /// The bytes that it covers, counted from its pointer. The error says why its addresses cannot be logged.
    pub pieces: Result<Vec<Range<u32>>, &'static str>,
    /// The bytes of its narrowest number, to which its addresses are aligned.
    pub narrowest: u64,
    pub(crate) pointer: Id,
}

impl Memory {
    /// What it is called without a debug name.
    fn plain_name(&self) -> String {
        match self.binding {
            Some((0, binding)) => format!("binding {binding}"),
            Some((set, binding)) => format!("set {set} binding {binding}"),
            None => "shared memory".into(),
        }
    }
}

impl TypeTable {
    /// Whether the value is a device address.
    pub(crate) fn is_address(&self, value: Id) -> bool {
        self.pointer(value).is_some_and(|(class, _)| class == StorageClass::PhysicalStorageBuffer)
    }

    /// The space that a value points into, if it is one whose accesses are counted.
    pub(crate) fn space(&self, pointer: Id) -> Option<Space> {
        match self.pointer(pointer)?.0 {
            StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::PhysicalStorageBuffer => {
                Some(Space::Buffer)
            }
            StorageClass::Workgroup => Some(Space::Shared),
            StorageClass::Image => Some(Space::Image),
            _ => None,
        }
    }
}

/// The indices of an access chain that step into a composite, and before them the one that steps over whole elements.
pub(crate) fn chain_indices(chain: &Instruction) -> Option<(Option<Id>, &[Id])> {
    match chain.op()? {
        Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject => Some((None, chain.words_from(3))),
        Op::PtrAccessChain | Op::InBoundsPtrAccessChain => Some((Some(chain.word(3)), chain.words_from(4))),
        _ => None,
    }
}

struct Finder<'a> {
    types: &'a TypeTable,
    memories: &'a [Memory],
    origins: Origins,
    names: FxHashMap<Id, String>,
    member_names: FxHashMap<(Id, u64), String>,
    pointees: FxHashMap<Id, Pointee>,
    /// For each pointer, the outermost structure that it leads into, and the member's index.
    members: FxHashMap<Id, (Id, u64)>,
}

pub(super) fn find(
    structure: &Structure,
    module: &Module,
    types: &TypeTable,
) -> (Vec<Memory>, Vec<Access>, FxHashMap<Id, Pointee>) {
    let (sets, bindings) = (module.decorated(Decoration::DescriptorSet), module.decorated(Decoration::Binding));
    let memory = |&variable: &Id| {
        let binding = sets.get(&variable).copied().zip(bindings.get(&variable).copied());
        let pointee = types.pointer(variable).and_then(|(_, pointee)| types.get(pointee));
        let is_array = binding.is_some() && pointee.is_some_and(|pointee| matches!(pointee.shape, Shape::Array { .. }));
        (binding.is_some() || types.space(variable) == Some(Space::Shared)).then_some(Memory {
            binding,
            is_array,
            variable,
        })
    };
    let memories: Vec<Memory> = structure.entry.variables.iter().filter_map(memory).collect();
    let names = module.globals_of(Op::Name).map(|name| (name.word(0), name.string(1)));
    let member_names =
        module.globals_of(Op::MemberName).map(|name| ((name.word(0), name.word(1).into()), name.string(2)));
    let mut finder = Finder {
        types,
        memories: &memories,
        origins: origins::find(module, types, memories.iter().map(|memory| memory.variable)),
        names: names.filter(|(_, name)| !name.is_empty()).collect(),
        member_names: member_names.filter(|(_, name)| !name.is_empty()).collect(),
        pointees: FxHashMap::default(),
        members: FxHashMap::default(),
    };
    let mut accesses = Vec::new();
    for step in structure.steps() {
        let instruction = &module.code[step.position];
        finder.follow_chain(instruction);
        accesses.extend(finder.accesses(instruction, step).into_iter().flatten());
    }
    let pointees = finder.pointees;
    (memories, accesses, pointees)
}

impl Finder<'_> {
    fn pointee(&self, pointer: Id) -> Option<Pointee> {
        self.pointees.get(&pointer).copied().or_else(|| Some(self.types.pointer(pointer)?.1.into()))
    }

    fn follow_chain(&mut self, chain: &Instruction) -> Option<()> {
        let ((_, indices), base) = (chain_indices(chain)?, chain.word(2));
        self.types.space(base)?;
        let (mut pointee, mut member) = (self.pointee(base)?, self.members.get(&base).copied());
        for index in indices.iter().map(|&index| self.types.constant(index)) {
            if matches!(self.types.get(pointee.of_type)?.shape, Shape::Structure(_)) {
                member = member.or(Some((pointee.of_type, index?)));
            }
            pointee = self.types.part(pointee, index)?.pointee;
        }
        self.pointees.insert(chain.word(1), pointee);
        self.members.extend(member.map(|member| (chain.word(1), member)));
        Some(())
    }

    fn accesses(&self, instruction: &Instruction, step: Step) -> [Option<Access>; 2] {
        use AccessKind::*;
        let word = |index| instruction.word(index);
        let Some(op) = instruction.op() else { return [None, None] };
        let through = |pointer, kind, of_type| self.through(pointer, kind, of_type, step);
        let image = |image, kind, texels| Some(self.access(image, Space::Image, kind, texels, step));
        let only = match op {
            Op::Load
            | Op::CooperativeMatrixLoadKHR
            | Op::CooperativeMatrixLoadNV
            | Op::CooperativeMatrixLoadTensorNV => through(word(2), Load, Some(word(0))),
            Op::Store
            | Op::CooperativeMatrixStoreKHR
            | Op::CooperativeMatrixStoreNV
            | Op::CooperativeMatrixStoreTensorNV => through(word(0), Store, self.types.type_id(word(1))),
            Op::CopyMemory => {
                let of_type =
                    [0, 1].into_iter().find_map(|at| self.types.pointer(word(at)).filter(|found| found.1 != 0));
                let of_type = of_type.map(|(_, pointee)| pointee);
                return [through(word(1), Load, of_type), through(word(0), Store, of_type)];
            }
            Op::AtomicLoad => through(word(2), Atomic, Some(word(0))).map(|load| Access { writes: false, ..load }),
            Op::AtomicStore => {
                through(word(0), Atomic, self.types.type_id(word(3))).map(|store| Access { reads: false, ..store })
            }
            _ if instruction.is_atomic() || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT) => {
                through(word(2), Atomic, Some(word(0)))
            }
            Op::ExtInst if [Glsl::Modf as u32, Glsl::Frexp as u32].contains(&word(3)) => {
                through(word(5), Store, self.types.pointer(word(5)).map(|(_, pointee)| pointee))
            }
            Op::ImageWrite => image(word(0), Store, 1),
            Op::ImageGather | Op::ImageDrefGather | Op::ImageSparseGather | Op::ImageSparseDrefGather => {
                image(word(2), Load, 4)
            }
            _ if is_between(op, Op::ImageSampleImplicitLod, Op::ImageRead)
                || is_between(op, Op::ImageSparseSampleImplicitLod, Op::ImageSparseFetch)
                || op == Op::ImageSparseRead =>
            {
                image(word(2), Load, 1)
            }
            _ => None,
        };
        [only, None]
    }

    /// An access to a value of a type through a pointer, if that leads into a space that is counted.
    fn through(&self, pointer: Id, kind: AccessKind, of_type: Option<Id>, step: Step) -> Option<Access> {
        let access = self.access(pointer, self.types.space(pointer)?, kind, 1, step);
        if access.space == Space::Image {
            return Some(access);
        }
        let Some((of_type, value)) = of_type.and_then(|of_type| Some((of_type, self.types.get(of_type)?))) else {
            return Some(Access {
                amount: 0,
                pieces: Err("its type is not known, so its bytes are in no total"),
                ..access
            });
        };
        let pointee = self.pointee(pointer).filter(|pointee| pointee.of_type == of_type).unwrap_or(of_type.into());
        let (per, pieces) = match value.shape {
            Shape::CooperativeMatrix { per, .. } => {
                (per, Err("the driver chooses which lane moves which part of a matrix"))
            }
            _ => (Per::Invocation, self.types.pieces(pointee).ok_or("it moves a whole array or structure at once")),
        };
        Some(Access { amount: value.bytes, per, pieces, narrowest: value.narrowest, ..access })
    }

    fn access(&self, pointer: Id, space: Space, kind: AccessKind, amount: u64, step: Step) -> Access {
        let memories = self.origins.get(&pointer).map(|origins| origins.to_vec()).unwrap_or_default();
        Access {
            position: step.position,
            block: step.block,
            space,
            kind,
            reads: kind != AccessKind::Store,
            writes: kind != AccessKind::Load,
            amount,
            per: Per::Invocation,
            name: self.name(pointer, &memories),
            memories,
            is_addressed: self.types.is_address(pointer),
            pieces: Err("the layout of an image is the driver's"),
            narrowest: 1,
            pointer,
        }
    }

    /// A block without a name of its own is known by its members, and a device address by its type.
    fn name(&self, pointer: Id, memories: &[usize]) -> String {
        let member = self.members.get(&pointer);
        let [of_member, of_block] = [
            member.and_then(|member| self.member_names.get(member)),
            member.and_then(|(block, _)| self.names.get(block)),
        ];
        let of_memory = |memory: &Memory| {
            let own = self.names.get(&memory.variable).or(of_member).or(of_block);
            own.cloned().unwrap_or_else(|| memory.plain_name())
        };
        let mut names: Vec<String> = memories.iter().map(|&memory| of_memory(&self.memories[memory])).collect();
        names.dedup();
        match of_block.or(of_member) {
            _ if !names.is_empty() => names.join(" or "),
            Some(name) => name.clone(),
            None if self.types.is_address(pointer) => "a device address".into(),
            None => "an unknown variable".into(),
        }
    }
}
