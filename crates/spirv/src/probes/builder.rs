//! Writes small functions of 32-bit integer code. Probes call them, so they add no blocks to the
//! shader's own functions; drivers inline every call.

use rustc_hash::FxHashMap;
use spirv::{AddressingModel, BuiltIn, Capability, Decoration, MemoryAccess, MemoryModel, Op, Scope, StorageClass};

use crate::reflect::interface_start;
use crate::{Error, Id, Instruction, Module, Version};

pub(super) struct Builder {
    pub module: Module,
    /// The instructions of the function that is being written.
    pub code: Vec<Instruction>,
    functions: Vec<Instruction>,
    /// The variables that the entry point must list.
    interface: Vec<Id>,
    /// The variable and the type of each built-in, whether the entry point listed it or a probe added it.
    built_ins: FxHashMap<u32, (Id, Id)>,
    constants: FxHashMap<u32, Id>,
    atomic_scope: Id,
    words_pointer: Id,
    pub void: Id,
    pub uint: Id,
    pub bool: Id,
    /// The constant `true`.
    pub always: Id,
}

fn listed_built_ins(module: &Module) -> FxHashMap<u32, (Id, Id)> {
    let (decorated, variables, types) = (module.decorated(Decoration::BuiltIn), module.variables(), module.types());
    let listed = module.globals_of(Op::EntryPoint).flat_map(|entry| entry.words_from(interface_start(entry)));
    listed.filter_map(|id| Some((*decorated.get(id)?, (*id, types.pointee(variables.get(id)?.word(0))?)))).collect()
}

/// Declares the type of a buffer that holds only an array of `element`, with `stride` bytes for each.
pub(super) fn declare_array_block(module: &mut Module, element: Id, stride: u32) -> Id {
    let array = module.declare(Op::TypeRuntimeArray, &[element]);
    let block = module.declare(Op::TypeStruct, &[array]);
    module.push_global(Instruction::new(Op::Decorate, &[array, Decoration::ArrayStride as u32, stride]));
    module.push_global(Instruction::new(Op::Decorate, &[block, Decoration::Block as u32]));
    module.push_global(Instruction::new(Op::MemberDecorate, &[block, 0, Decoration::Offset as u32, 0]));
    block
}

impl Builder {
    /// Prepares a module, which must have just one entry point, to use device addresses.
    pub fn new(mut module: Module) -> Result<Self, Error> {
        module.require_capability(Capability::PhysicalStorageBufferAddresses);
        module.require_extension("SPV_KHR_physical_storage_buffer");
        let model = module.globals.iter_mut().find(|instruction| instruction.is(Op::MemoryModel));
        let Some([addressing, memory]) = model.map(|model| &mut model.operands[..]) else {
            return Err(Error::Malformed("it has no OpMemoryModel"));
        };
        *addressing = AddressingModel::PhysicalStorageBuffer64 as u32;
        let scope = if *memory == MemoryModel::Vulkan as u32 { Scope::QueueFamily } else { Scope::Device };

        let (uint, bool) = (module.uint_type(), module.declare(Op::TypeBool, &[]));
        let block = declare_array_block(&mut module, uint, 4);
        Ok(Self {
            code: Vec::new(),
            functions: Vec::new(),
            interface: Vec::new(),
            built_ins: listed_built_ins(&module),
            constants: FxHashMap::default(),
            atomic_scope: module.uint(scope as u32),
            words_pointer: module.declare(Op::TypePointer, &[StorageClass::PhysicalStorageBuffer as u32, block]),
            void: module.void_type(),
            uint,
            bool,
            always: module.declare(Op::ConstantTrue, &[bool]),
            module,
        })
    }

    pub fn finish(mut self) -> Result<Module, Error> {
        const MAX_OPERANDS: usize = u16::MAX as usize - 1;
        self.module.code = self.code;
        self.module.code.append(&mut self.functions);
        for entry in self.module.globals.iter_mut().filter(|instruction| instruction.is(Op::EntryPoint)) {
            entry.operands.extend_from_slice(&self.interface);
            if entry.operands.len() > MAX_OPERANDS {
                return Err(Error::Limit { what: "global variables", limit: MAX_OPERANDS });
            }
        }
        Ok(self.module)
    }

    pub fn constant(&mut self, value: u32) -> Id {
        *self.constants.entry(value).or_insert_with(|| self.module.uint(value))
    }

    pub fn vector(&mut self, components: u32) -> Id {
        self.module.declare(Op::TypeVector, &[self.uint, components])
    }

    pub fn statement(&mut self, op: Op, operands: &[u32]) {
        self.code.push(Instruction::new(op, operands));
    }

    pub fn value(&mut self, op: Op, result_type: Id, operands: &[u32]) -> Id {
        let id = self.module.new_id();
        self.code.push(Instruction::with_result(op, result_type, id, operands));
        id
    }

    /// Adds an instruction whose result is a `uint`.
    pub fn math(&mut self, op: Op, operands: &[u32]) -> Id {
        self.value(op, self.uint, operands)
    }

    pub fn math_with(&mut self, op: Op, left: Id, right: u32) -> Id {
        let right = self.constant(right);
        self.math(op, &[left, right])
    }

    /// Adds an instruction whose result is a `bool`.
    pub fn test(&mut self, op: Op, operands: &[u32]) -> Id {
        self.value(op, self.bool, operands)
    }

    pub fn test_with(&mut self, op: Op, left: Id, right: u32) -> Id {
        let right = self.constant(right);
        self.test(op, &[left, right])
    }

    pub fn both(&mut self, left: Id, right: Id) -> Id {
        if left == self.always { right } else { self.test(Op::LogicalAnd, &[left, right]) }
    }

    pub fn or_zero(&mut self, condition: Id, value: Id) -> Id {
        let zero = self.constant(0);
        self.math(Op::Select, &[condition, value, zero])
    }

    pub fn one_if(&mut self, condition: Id) -> Id {
        let one = self.constant(1);
        self.or_zero(condition, one)
    }

    pub fn min(&mut self, left: Id, right: Id) -> Id {
        let is_less = self.test(Op::ULessThan, &[left, right]);
        self.math(Op::Select, &[is_less, left, right])
    }

    /// `left - right`, or 0 if that is negative as a signed number.
    pub fn saturating_sub(&mut self, left: Id, right: Id) -> Id {
        let difference = self.math(Op::ISub, &[left, right]);
        let is_positive = self.test_with(Op::SGreaterThan, difference, 0);
        self.or_zero(is_positive, difference)
    }

    pub fn private_pointer(&mut self, pointee: Id) -> Id {
        self.module.declare(Op::TypePointer, &[StorageClass::Private as u32, pointee])
    }

    /// Declares a private variable, which starts as zero in each invocation.
    pub fn private(&mut self, of_type: Id) -> Id {
        let (pointer, zero) = (self.private_pointer(of_type), self.module.declare(Op::ConstantNull, &[of_type]));
        let variable = self.module.new_id();
        self.module
            .push_global(Instruction::new(Op::Variable, &[pointer, variable, StorageClass::Private as u32, zero]));
        if self.module.version >= Version(1, 4) {
            self.interface.push(variable);
        }
        variable
    }

    /// Sets a private variable to zero again.
    pub fn clear(&mut self, variable: Id, of_type: Id) {
        let zero = self.module.declare(Op::ConstantNull, &[of_type]);
        self.store(variable, zero);
    }

    pub fn private_uint(&mut self) -> Id {
        self.private(self.uint)
    }

    /// A pointer to one component of a private vector.
    pub fn field(&mut self, vector: Id, index: u32) -> Id {
        let (pointer, index) = (self.private_pointer(self.uint), self.constant(index));
        self.value(Op::AccessChain, pointer, &[vector, index])
    }

    pub fn load(&mut self, pointer: Id) -> Id {
        self.math(Op::Load, &[pointer])
    }

    pub fn load_field(&mut self, vector: Id, index: u32) -> Id {
        let field = self.field(vector, index);
        self.load(field)
    }

    pub fn store(&mut self, pointer: Id, value: Id) {
        self.statement(Op::Store, &[pointer, value]);
    }

    pub fn store_field(&mut self, vector: Id, index: u32, value: Id) {
        let field = self.field(vector, index);
        self.store(field, value);
    }

    /// Changes a private `uint` by an operation, and gives its new value.
    pub fn update(&mut self, pointer: Id, op: Op, operand: Id) -> Id {
        let before = self.load(pointer);
        let after = self.math(op, &[before, operand]);
        self.store(pointer, after);
        after
    }

    pub fn add_to_field(&mut self, vector: Id, index: u32, amount: Id) {
        let field = self.field(vector, index);
        self.update(field, Op::IAdd, amount);
    }

    /// Loads a built-in. An entry point may list each only once, so its own is used if it has one.
    pub fn built_in(&mut self, built_in: BuiltIn, of_type: Id) -> Id {
        let (variable, declared_type) = self.built_ins.get(&(built_in as u32)).copied().unwrap_or_else(|| {
            let pointer = self.module.declare(Op::TypePointer, &[StorageClass::Input as u32, of_type]);
            let variable = self.module.new_id();
            self.module.push_global(Instruction::new(Op::Variable, &[pointer, variable, StorageClass::Input as u32]));
            let decoration = [variable, Decoration::BuiltIn as u32, built_in as u32];
            self.module.push_global(Instruction::new(Op::Decorate, &decoration));
            self.interface.push(variable);
            self.built_ins.insert(built_in as u32, (variable, of_type));
            (variable, of_type)
        });
        let loaded = self.value(Op::Load, declared_type, &[variable]);
        if declared_type == of_type { loaded } else { self.value(Op::Bitcast, of_type, &[loaded]) }
    }

    /// The variable and the type of a built-in, if the entry point has it.
    pub fn listed_built_in(&self, built_in: BuiltIn) -> Option<(Id, Id)> {
        self.built_ins.get(&(built_in as u32)).copied()
    }

    /// A fragment's column and row.
    pub fn pixel(&mut self) -> [Id; 2] {
        let float = self.module.declare(Op::TypeFloat, &[32]);
        let vec4 = self.module.declare(Op::TypeVector, &[float, 4]);
        let coordinates = self.built_in(BuiltIn::FragCoord, vec4);
        [0, 1].map(|axis| {
            let coordinate = self.value(Op::CompositeExtract, float, &[coordinates, axis]);
            self.math(Op::ConvertFToU, &[coordinate])
        })
    }

    pub fn built_in_xyz(&mut self, built_in: BuiltIn) -> [Id; 3] {
        let uvec3 = self.vector(3);
        let vector = self.built_in(built_in, uvec3);
        [0, 1, 2].map(|axis| self.math(Op::CompositeExtract, &[vector, axis]))
    }

    /// Adds an `if` around the code that `then` writes.
    pub fn when(&mut self, condition: Id, then: impl FnOnce(&mut Self)) {
        if condition == self.always {
            return then(self);
        }
        let (inside, merge) = (self.module.new_id(), self.module.new_id());
        self.statement(Op::SelectionMerge, &[merge, 0]);
        self.statement(Op::BranchConditional, &[condition, inside, merge]);
        self.statement(Op::Label, &[inside]);
        then(self);
        self.statement(Op::Branch, &[merge]);
        self.statement(Op::Label, &[merge]);
    }

    /// Runs `body` until the condition that it gives is false.
    pub fn repeat(&mut self, body: impl FnOnce(&mut Self) -> Id) {
        let [header, inside, back, merge] = [(); 4].map(|()| self.module.new_id());
        self.statement(Op::Branch, &[header]);
        self.statement(Op::Label, &[header]);
        self.statement(Op::LoopMerge, &[merge, back, 0]);
        self.statement(Op::Branch, &[inside]);
        self.statement(Op::Label, &[inside]);
        let again = body(self);
        self.statement(Op::Branch, &[back]);
        self.statement(Op::Label, &[back]);
        self.statement(Op::BranchConditional, &[again, header, merge]);
        self.statement(Op::Label, &[merge]);
    }

    /// Defines a function without a result, under an id that is already chosen.
    pub fn define<const N: usize>(&mut self, id: Id, types: [Id; N], body: impl FnOnce(&mut Self, [Id; N])) {
        let outer = std::mem::take(&mut self.code);
        let signature = self.module.declare(Op::TypeFunction, &[&[self.void], &types[..]].concat());
        self.statement(Op::Function, &[self.void, id, 0, signature]);
        let parameters = types.map(|of_type| self.value(Op::FunctionParameter, of_type, &[]));
        let label = self.module.new_id();
        self.statement(Op::Label, &[label]);
        body(self, parameters);
        self.statement(Op::Return, &[]);
        self.statement(Op::FunctionEnd, &[]);
        self.functions.append(&mut self.code);
        self.code = outer;
    }

    pub fn function<const N: usize>(&mut self, types: [Id; N], body: impl FnOnce(&mut Self, [Id; N])) -> Id {
        let id = self.module.new_id();
        self.define(id, types, body);
        id
    }

    pub fn call(&mut self, function_and_arguments: &[Id]) {
        self.value(Op::FunctionCall, self.void, function_and_arguments);
    }

    /// The array of words at a device address, given as its halves: no 64-bit integer is needed.
    pub fn words_at(&mut self, [low, high]: [Id; 2]) -> Id {
        let uvec2 = self.vector(2);
        let address = self.value(Op::CompositeConstruct, uvec2, &[low, high]);
        self.value(Op::Bitcast, self.words_pointer, &[address])
    }

    pub fn buffer(&mut self, address: u64) -> Id {
        let halves = [self.constant(address as u32), self.constant((address >> 32) as u32)];
        self.words_at(halves)
    }

    /// A pointer to word `index + offset` of a buffer.
    pub fn word(&mut self, buffer: Id, index: Id, offset: u32) -> Id {
        let pointer = self.module.declare(Op::TypePointer, &[StorageClass::PhysicalStorageBuffer as u32, self.uint]);
        let (zero, index) = (self.constant(0), self.math_with(Op::IAdd, index, offset));
        self.value(Op::AccessChain, pointer, &[buffer, zero, index])
    }

    pub fn load_word(&mut self, buffer: Id, index: Id, offset: u32) -> Id {
        let word = self.word(buffer, index, offset);
        self.math(Op::Load, &[word, MemoryAccess::ALIGNED.bits(), 4])
    }

    /// A relaxed atomic operation that gives the word's earlier value.
    pub fn atomic(&mut self, op: Op, word: Id, operands: &[Id]) -> Id {
        let relaxed = self.constant(0);
        let semantics: &[Id] = if op == Op::AtomicCompareExchange { &[relaxed, relaxed] } else { &[relaxed] };
        self.math(op, &[&[word, self.atomic_scope], semantics, operands].concat())
    }

    /// Adds to consecutive 64-bit sums with 32-bit atomics and carries. Most lanes have nothing to add.
    ///
    /// No atomic waits for the result of another, since on a GPU each result takes a trip to memory.
    pub fn add_wide(&mut self, buffer: Id, index: Id, amounts: &[Id]) {
        let Some(any) = amounts.iter().copied().reduce(|any, next| self.math(Op::BitwiseOr, &[any, next])) else {
            return;
        };
        let has_any = self.test_with(Op::INotEqual, any, 0);
        self.when(has_any, |b| {
            let add = |b: &mut Self, offset: u32, amount: Id| {
                let word = b.word(buffer, index, offset);
                b.atomic(Op::AtomicIAdd, word, &[amount])
            };
            let earlier: Vec<Id> = amounts.iter().zip((0..).step_by(2)).map(|(&sum, low)| add(b, low, sum)).collect();
            let carry = |(&before, &amount): (&Id, &Id)| {
                let after = b.math(Op::IAdd, &[before, amount]);
                b.test(Op::ULessThan, &[after, amount])
            };
            let carries: Vec<Id> = earlier.iter().zip(amounts).map(carry).collect();
            for (carries, high) in carries.into_iter().zip((1..).step_by(2)) {
                b.when(carries, |b| {
                    let one = b.constant(1);
                    add(b, high, one);
                });
            }
        });
    }
}
