//! What a module declares and what an entry point uses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use spirv::{BuiltIn, Capability, Decoration, Dim, ExecutionMode, Op, StorageClass};

use crate::module::{instructions, is_between};
use crate::structure::source::{DEBUG_INFO_SET, DEBUG_SOURCE};
use crate::{Id, Instruction, Module, decode_string};

#[derive(Clone, Debug)]
pub struct EntryPoint {
    pub(crate) function: Id,
    /// Every global variable that its call tree refers to.
    pub(crate) variables: BTreeSet<Id>,
    /// Its own function and all that it calls.
    pub(crate) functions: HashSet<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    UniformBuffer,
    StorageBuffer,
    UniformTexelBuffer,
    StorageTexelBuffer,
    SampledImage,
    StorageImage,
    Sampler,
    CombinedImageSampler,
    AccelerationStructure,
    Other,
}

/// A descriptor binding that an entry point uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub set: u32,
    pub binding: u32,
    pub kind: ResourceKind,
    pub writable: bool,
    /// Whether it is an array whose length the shader does not state.
    pub runtime_sized: bool,
}

/// The source file that a module names. Reads no further than its declarations.
pub fn source_file(bytes: &[u8]) -> Option<String> {
    let mut strings = HashMap::new();
    let mut debug_info = None;
    for instruction in instructions(bytes).map_while(Result::ok) {
        let file = match instruction.op() {
            Some(Op::String) => {
                strings.insert(instruction.word(0), instruction.string(1));
                continue;
            }
            Some(Op::ExtInstImport) if instruction.string(1).starts_with(DEBUG_INFO_SET) => {
                debug_info = Some(instruction.word(0));
                continue;
            }
            Some(Op::Source) => instruction.word(2),
            Some(Op::ExtInst) if debug_info == Some(instruction.word(2)) && instruction.word(3) == DEBUG_SOURCE => {
                instruction.word(4)
            }
            Some(Op::Function) => break,
            _ => continue,
        };
        if let Some(file) = strings.remove(&file).filter(|file| !file.is_empty()) {
            return Some(file);
        }
    }
    None
}

/// The operands that can name a global variable. Literals must not be mistaken for ids: an unused
/// binding need not hold a valid descriptor.
pub(crate) fn pointer_operands(instruction: &Instruction) -> &[u32] {
    let range = |from: usize, to: usize| instruction.operands.get(from..to).unwrap_or(&[]);
    let Some(op) = instruction.op() else { return &instruction.operands };
    match op {
        Op::Store | Op::CopyMemory | Op::CopyMemorySized => range(0, 2),
        Op::ReturnValue | Op::AtomicStore | Op::CooperativeMatrixStoreKHR => range(0, 1),
        Op::Load | Op::ArrayLength | Op::CooperativeMatrixLoadKHR => range(2, 3),
        Op::UntypedArrayLengthKHR => range(3, 4),
        Op::ExtInst => instruction.words_from(4),
        Op::Variable => instruction.words_from(3),
        Op::AccessChain
        | Op::InBoundsAccessChain
        | Op::PtrAccessChain
        | Op::UntypedAccessChainKHR
        | Op::UntypedInBoundsAccessChainKHR
        | Op::UntypedPtrAccessChainKHR
        | Op::UntypedInBoundsPtrAccessChainKHR
        | Op::UntypedImageTexelPointerEXT
        | Op::RawAccessChainNV
        | Op::ImageTexelPointer
        | Op::FunctionCall
        | Op::CopyObject
        | Op::Select
        | Op::Phi
        | Op::PtrEqual
        | Op::PtrNotEqual
        | Op::PtrDiff
        | Op::AtomicFAddEXT
        | Op::AtomicFMinEXT
        | Op::AtomicFMaxEXT => instruction.words_from(2),
        _ if is_between(op, Op::AtomicLoad, Op::AtomicXor) => range(2, 3),
        _ => &[],
    }
}

impl Module {
    /// The capabilities that the module declares, except any that this crate does not know.
    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        self.globals_of(Op::Capability).filter_map(|instruction| Capability::from_u32(instruction.word(0)))
    }

    pub fn extensions(&self) -> impl Iterator<Item = String> {
        self.globals_of(Op::Extension).map(|instruction| instruction.string(0))
    }

    pub fn imports(&self) -> impl Iterator<Item = (Id, String)> {
        self.globals_of(Op::ExtInstImport).map(|instruction| (instruction.word(0), instruction.string(1)))
    }

    pub fn strings(&self) -> HashMap<Id, String> {
        self.globals_of(Op::String).map(|instruction| (instruction.word(0), instruction.string(1))).collect()
    }

    pub fn uses_device_addresses(&self) -> bool {
        let mut pointers = self.globals_of(Op::TypePointer).chain(self.globals_of(Op::TypeUntypedPointerKHR));
        pointers.any(|pointer| pointer.word(1) == StorageClass::PhysicalStorageBuffer as u32)
    }

    /// The storage class of each pointer type.
    pub(crate) fn pointer_classes(&self) -> HashMap<Id, u32> {
        self.globals_of(Op::TypePointer).map(|pointer| (pointer.word(0), pointer.word(1))).collect()
    }

    /// Each global variable's declaration, by id.
    pub(crate) fn variables(&self) -> HashMap<Id, &Instruction> {
        let variables = self.globals_of(Op::Variable).chain(self.globals_of(Op::UntypedVariableKHR));
        variables.map(|variable| (variable.word(1), variable)).collect()
    }

    pub(crate) fn call_graph(&self) -> CallGraph {
        let variables = self.variables();
        let mut graph = CallGraph::default();
        let mut function = None;
        for instruction in &self.code {
            match instruction.op() {
                Some(Op::Function) => function = Some(graph.0.entry(instruction.word(1)).or_default()),
                Some(Op::FunctionEnd) => function = None,
                _ => {}
            }
            let Some(uses) = &mut function else { continue };
            if instruction.is(Op::FunctionCall) {
                uses.callees.insert(instruction.word(2));
            }
            uses.variables.extend(pointer_operands(instruction).iter().filter(|id| variables.contains_key(id)));
        }
        graph
    }

    /// The first operand of each use of a decoration, by target.
    pub(crate) fn decorated(&self, decoration: Decoration) -> HashMap<Id, u32> {
        let uses = self.globals_of(Op::Decorate).filter(|decorate| decorate.word(1) == decoration as u32);
        uses.map(|decorate| (decorate.word(0), decorate.word(2))).collect()
    }

    pub(crate) fn types(&self) -> Types<'_> {
        let is_type = |instruction: &&Instruction| {
            use Op::*;
            matches!(
                instruction.op(),
                Some(
                    TypePointer
                        | TypeArray
                        | TypeRuntimeArray
                        | TypeStruct
                        | TypeImage
                        | TypeSampler
                        | TypeSampledImage
                        | TypeAccelerationStructureKHR
                )
            )
        };
        Types(self.globals.iter().filter(is_type).map(|declaration| (declaration.word(0), declaration)).collect())
    }

    /// The size of a workgroup, or `None` if the module computes it. `specialized` gives the value of a specialization
    /// id.
    pub fn local_size(&self, entry: &EntryPoint, specialized: impl Fn(u32) -> Option<u32>) -> Option<[u32; 3]> {
        let spec_ids = self.decorated(Decoration::SpecId);
        let constant = |ops: [Op; 2], id| {
            ops.into_iter().find_map(|op| self.globals_of(op).find(|constant| constant.word(1) == id))
        };
        let values = |ids: &[Id]| {
            let value = |&id: &Id| {
                let default = constant([Op::Constant, Op::SpecConstant], id).map(|constant| constant.word(2));
                spec_ids.get(&id).and_then(|&spec_id| specialized(spec_id)).or(default)
            };
            ids.iter().take(4).map(value).collect::<Option<Vec<u32>>>()?.try_into().ok()
        };
        let built_ins = self.decorated(Decoration::BuiltIn);
        if let Some((&id, _)) = built_ins.iter().find(|&(_, &built_in)| built_in == BuiltIn::WorkgroupSize as u32) {
            return values(constant([Op::ConstantComposite, Op::SpecConstantComposite], id)?.words_from(2));
        }
        let mode = |op, mode: ExecutionMode| {
            self.globals_of(op).find(|declared| (declared.word(0), declared.word(1)) == (entry.function, mode as u32))
        };
        match mode(Op::ExecutionMode, ExecutionMode::LocalSize) {
            Some(literals) => literals.words_from(2).try_into().ok(),
            None => values(mode(Op::ExecutionModeId, ExecutionMode::LocalSizeId)?.words_from(2)),
        }
    }

    /// The bindings that `entry` uses statically, sorted. Variables that alias a binding are merged.
    pub fn resources(&self, entry: &EntryPoint) -> Vec<Resource> {
        let (variables, types) = (self.variables(), self.types());
        let sets = self.decorated(Decoration::DescriptorSet);
        let bindings = self.decorated(Decoration::Binding);
        let buffer_blocks = self.decorated(Decoration::BufferBlock);
        let read_only = self.decorated(Decoration::NonWritable);
        let mut read_only_members = HashMap::<Id, HashSet<u32>>::new();
        for decorate in self.globals_of(Op::MemberDecorate) {
            if decorate.word(2) == Decoration::NonWritable as u32 {
                read_only_members.entry(decorate.word(0)).or_default().insert(decorate.word(1));
            }
        }

        let mut resources = BTreeMap::<(u32, u32), Resource>::new();
        for id in &entry.variables {
            let (Some(variable), Some(&set), Some(&binding)) = (variables.get(id), sets.get(id), bindings.get(id))
            else {
                continue;
            };
            let element = types.element(variable.word(0));
            let kind = match StorageClass::from_u32(variable.word(2)) {
                Some(StorageClass::StorageBuffer) => ResourceKind::StorageBuffer,
                Some(StorageClass::Uniform) => match element {
                    Some(block) if buffer_blocks.contains_key(&block.word(0)) => ResourceKind::StorageBuffer,
                    _ => ResourceKind::UniformBuffer,
                },
                _ => element.map_or(ResourceKind::Other, |opaque| types.opaque_kind(opaque)),
            };
            let all_members_read_only = element.is_some_and(|block| {
                read_only_members.get(&block.word(0)).is_some_and(|members| members.len() + 1 == block.operands.len())
            });
            let writable = matches!(
                kind,
                ResourceKind::StorageBuffer | ResourceKind::StorageTexelBuffer | ResourceKind::StorageImage
            ) && !read_only.contains_key(id)
                && !all_members_read_only;
            let pointee = types.pointee(variable.word(0)).and_then(|pointee| types.0.get(&pointee));
            let runtime_sized = pointee.is_some_and(|pointee| pointee.is(Op::TypeRuntimeArray));
            let resource = Resource { set, binding, kind, writable, runtime_sized };
            let merged = resources.entry((set, binding)).or_insert(resource);
            merged.writable |= writable;
            merged.runtime_sized &= runtime_sized;
        }
        resources.into_values().collect()
    }
}

#[derive(Default)]
struct FunctionUses {
    callees: HashSet<Id>,
    variables: HashSet<Id>,
}

#[derive(Default)]
pub(crate) struct CallGraph(HashMap<Id, FunctionUses>);

impl CallGraph {
    pub(crate) fn entry_point(&self, function: Id) -> EntryPoint {
        let mut entry = EntryPoint { function, variables: BTreeSet::new(), functions: HashSet::new() };
        let mut pending = vec![function];
        while let Some(next) = pending.pop() {
            if let Some(uses) = self.0.get(&next).filter(|_| entry.functions.insert(next)) {
                entry.variables.extend(&uses.variables);
                pending.extend(&uses.callees);
            }
        }
        entry
    }
}

pub(crate) struct Types<'a>(HashMap<Id, &'a Instruction>);

impl<'a> Types<'a> {
    pub(crate) fn pointee(&self, pointer: Id) -> Option<Id> {
        self.0.get(&pointer).map(|pointer| pointer.word(2))
    }

    /// The block or opaque type behind a descriptor variable's pointer, arrays removed.
    pub(crate) fn element(&self, pointer: Id) -> Option<&'a Instruction> {
        // The search has a bound, because a damaged module can declare an array of itself.
        const MAX_ARRAY_NESTING: usize = 64;
        let mut element = *self.0.get(&self.pointee(pointer)?)?;
        for _ in 0..MAX_ARRAY_NESTING {
            if !element.is(Op::TypeArray) && !element.is(Op::TypeRuntimeArray) {
                return Some(element);
            }
            element = self.0.get(&element.word(1))?;
        }
        None
    }

    fn opaque_kind(&self, opaque: &Instruction) -> ResourceKind {
        let is_texel_buffer = |image: &Instruction| image.word(2) == Dim::DimBuffer as u32;
        match opaque.op() {
            Some(Op::TypeSampler) => ResourceKind::Sampler,
            Some(Op::TypeSampledImage) => match self.0.get(&opaque.word(1)) {
                Some(image) if is_texel_buffer(image) => ResourceKind::UniformTexelBuffer,
                _ => ResourceKind::CombinedImageSampler,
            },
            Some(Op::TypeImage) => match (is_texel_buffer(opaque), opaque.word(6) == 2) {
                (true, true) => ResourceKind::StorageTexelBuffer,
                (true, false) => ResourceKind::UniformTexelBuffer,
                (false, true) => ResourceKind::StorageImage,
                (false, false) => ResourceKind::SampledImage,
            },
            Some(Op::TypeAccelerationStructureKHR) => ResourceKind::AccelerationStructure,
            _ => ResourceKind::Other,
        }
    }
}

/// Where the interface list of an `OpEntryPoint` starts.
pub(crate) fn interface_start(entry: &Instruction) -> usize {
    2 + decode_string(entry.words_from(2)).1
}
