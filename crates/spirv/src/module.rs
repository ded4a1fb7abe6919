//! A module as a list of instructions, with declarations added on demand.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spirv::{AddressingModel, Capability, ExecutionMode, ExecutionModel, FunctionControl, MemoryModel, Op};

use crate::{Error, decoration_groups};

pub type Id = u32;

pub const MAGIC: u32 = 0x0723_0203;
pub const MAX_MODULE_BYTES: usize = 256 << 20;
pub(crate) const HEADER_WORDS: usize = 5;
/// The limit on a module's ids. It is far above any compiler's output, and far enough below `u32::MAX` that new ids
/// cannot overflow.
const MAX_BOUND: u32 = 1 << 30;

/// The operands that an instruction holds without allocating. Few have more, and allocating for each would be most of a
/// rewrite's time.
const INLINE_OPERANDS: usize = 6;
/// The last section of a module, which holds types, constants, variables and functions.
const LAST_SECTION: u8 = 10;

/// A SPIR-V version, as its major and its minor number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8);

/// The compilers that need advice or treatment of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    /// glslang, alone or inside `glslc`.
    Glslang,
    Dxc,
    Clspv,
    RustGpu,
    Naga,
    Slang,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    opcode: u16,
    /// Every word after the first, result type and id included.
    pub operands: SmallVec<[u32; INLINE_OPERANDS]>,
}

/// Whether `op` is `first`, `last` or numbered between them. SPIR-V numbers related operations in a row.
pub(crate) fn is_between(op: Op, first: Op, last: Op) -> bool {
    (first as u32..=last as u32).contains(&(op as u32))
}

impl std::fmt::Display for Generator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Glslang => "glslang",
            Self::Dxc => "DXC",
            Self::Clspv => "clspv",
            Self::RustGpu => "rust-gpu",
            Self::Naga => "naga",
            Self::Slang => "Slang",
            Self::Other => "another generator",
        })
    }
}

impl Instruction {
    pub fn new(op: Op, operands: &[u32]) -> Self {
        Self { opcode: op as u16, operands: SmallVec::from_slice(operands) }
    }

    pub(crate) fn with_result(op: Op, result_type: Id, result: Id, operands: &[u32]) -> Self {
        let mut instruction = Self::new(op, &[result_type, result]);
        instruction.operands.extend_from_slice(operands);
        instruction
    }

    pub(crate) fn with_string(op: Op, before: &[u32], text: &str) -> Self {
        let mut instruction = Self::new(op, before);
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize((bytes.len() / 4 + 1) * 4, 0);
        instruction.operands.extend(le_words(&bytes));
        instruction
    }

    /// Returns `None` for an opcode that is newer than this crate.
    pub fn op(&self) -> Option<Op> {
        Op::from_u32(self.opcode.into())
    }

    /// Whether it is an atomic operation on an integer.
    pub fn is_atomic(&self) -> bool {
        self.op().is_some_and(|op| is_between(op, Op::AtomicLoad, Op::AtomicXor))
    }

    pub fn is(&self, op: Op) -> bool {
        self.opcode == op as u16
    }

    /// The operand at `index`, or 0, which is never a valid id.
    pub fn word(&self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    pub fn words_from(&self, index: usize) -> &[u32] {
        self.operands.get(index..).unwrap_or(&[])
    }

    pub fn string(&self, index: usize) -> String {
        decode_string(self.words_from(index)).0
    }

    /// Whether the first operand, if it is the id of a type, is the type of a result.
    pub(crate) fn has_result_type(&self) -> bool {
        self.section() == LAST_SECTION && !self.op().is_some_and(|op| op.is_type() || op == Op::TypeForwardPointer)
    }

    /// The place of this instruction in the specification's logical layout.
    fn section(&self) -> u8 {
        match self.op() {
            Some(Op::Capability) => 0,
            Some(Op::Extension) => 1,
            Some(Op::ExtInstImport) => 2,
            Some(Op::MemoryModel | Op::SamplerImageAddressingModeNV) => 3,
            Some(Op::EntryPoint) => 4,
            Some(Op::ExecutionMode | Op::ExecutionModeId) => 5,
            Some(Op::String | Op::Source | Op::SourceContinued | Op::SourceExtension) => 6,
            Some(Op::Name | Op::MemberName) => 7,
            Some(Op::ModuleProcessed) => 8,
            Some(
                Op::Decorate | Op::MemberDecorate | Op::DecorateId | Op::DecorateString | Op::MemberDecorateString,
            ) => 9,
            _ => LAST_SECTION,
        }
    }

    /// The index of the result id, for declarations that are equal whenever their operands are.
    fn shareable_result(&self) -> Option<usize> {
        match self.op()? {
            Op::TypeVoid | Op::TypeBool | Op::TypeInt | Op::TypeFloat => Some(0),
            Op::TypeVector | Op::TypePointer | Op::TypeFunction => Some(0),
            Op::Constant | Op::ConstantComposite | Op::ConstantNull | Op::ConstantTrue => Some(1),
            _ => None,
        }
    }
}

/// A literal string and the number of words that it takes.
pub fn decode_string(words: &[u32]) -> (String, usize) {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    (String::from_utf8_lossy(&bytes).into_owned(), bytes.len() / 4 + 1)
}

fn le_words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

/// Decodes the instructions in a module's bytes. The iterator ends after the first error.
pub(crate) fn instructions(bytes: &[u8]) -> impl Iterator<Item = Result<Instruction, Error>> {
    let mut at = HEADER_WORDS * 4;
    std::iter::from_fn(move || {
        let rest = bytes.get(at..).filter(|rest| !rest.is_empty())?;
        let first = le_words(rest).next().unwrap_or(0);
        let length = (first >> 16) as usize * 4;
        let Some(operands) = rest.get(4..length) else {
            return Some(Err(Error::Cut(std::mem::replace(&mut at, bytes.len()))));
        };
        at += length;
        Some(Ok(Instruction { opcode: first as u16, operands: le_words(operands).collect() }))
    })
}

#[derive(Clone, Debug)]
pub struct Module {
    pub version: Version,
    generator: u32,
    bound: Id,
    /// Everything before the first function. It is put in section order when written.
    pub(crate) globals: Vec<Instruction>,
    /// The functions, and any non-semantic instructions between or after them.
    pub(crate) code: Vec<Instruction>,
    /// The ids of the types and constants that can be shared. Each key is a declaration whose result id has been set to
    /// 0.
    declared: FxHashMap<Instruction, Id>,
}

impl Module {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_MODULE_BYTES {
            return Err(Error::TooLarge(bytes.len()));
        }
        let header: Vec<u32> = le_words(bytes).take(HEADER_WORDS).collect();
        let (version, generator, bound) = match header[..] {
            [MAGIC, version, generator, bound, _] => (version, generator, bound),
            [MAGIC, ..] => return Err(Error::Cut(bytes.len())),
            _ => return Err(Error::NotSpirv),
        };
        if bound > MAX_BOUND {
            return Err(Error::Malformed("its id bound is out of range"));
        }
        let mut module = Self {
            version: Version((version >> 16) as u8, (version >> 8) as u8),
            generator,
            bound,
            globals: Vec::new(),
            code: Vec::new(),
            declared: FxHashMap::default(),
        };
        let mut in_function = false;
        for instruction in instructions(bytes) {
            let instruction = instruction?;
            in_function = (in_function || instruction.is(Op::Function)) && !instruction.is(Op::FunctionEnd);
            let is_global = module.code.is_empty() && !in_function;
            // vulkan-shader-profiler leaves strings where they are used.
            if is_global || instruction.is(Op::String) {
                module.push_global(instruction);
            } else {
                module.code.push(instruction);
            }
        }
        if in_function || module.code.is_empty() {
            return Err(Error::Cut(bytes.len()));
        }
        decoration_groups::expand(&mut module.globals)?;
        Ok(module)
    }

    /// A compute shader of one invocation, and the id for its function `main`, which is still to be written.
    pub(crate) fn empty_compute() -> (Self, Id) {
        Self::compute_without_code("main", [1; 3])
    }

    /// A compute shader whose invocations return at once.
    pub fn doing_nothing(entry_point: &str, local_size: [u32; 3]) -> Self {
        let (mut module, main) = Self::compute_without_code(entry_point, local_size);
        let void = module.void_type();
        let (signature, label) = (module.declare(Op::TypeFunction, &[void]), module.new_id());
        module.code = vec![
            Instruction::with_result(Op::Function, void, main, &[FunctionControl::NONE.bits(), signature]),
            Instruction::new(Op::Label, &[label]),
            Instruction::new(Op::Return, &[]),
            Instruction::new(Op::FunctionEnd, &[]),
        ];
        module
    }

    fn compute_without_code(entry_point: &str, [x, y, z]: [u32; 3]) -> (Self, Id) {
        const MAIN: Id = 1;
        let globals = vec![
            Instruction::new(Op::Capability, &[Capability::Shader as u32]),
            Instruction::new(Op::MemoryModel, &[AddressingModel::Logical as u32, MemoryModel::GLSL450 as u32]),
            Instruction::with_string(Op::EntryPoint, &[ExecutionModel::GLCompute as u32, MAIN], entry_point),
            Instruction::new(Op::ExecutionMode, &[MAIN, ExecutionMode::LocalSize as u32, x, y, z]),
        ];
        let (code, declared) = Default::default();
        (Self { version: Version(1, 0), generator: 0, bound: MAIN + 1, globals, code, declared }, MAIN)
    }

    /// The compiler that made the module, by its number in Khronos's registry.
    pub fn generator(&self) -> Generator {
        // naga writes its number in the half of the word that is meant for a version.
        match if self.generator == 28 { 28 } else { self.generator >> 16 } {
            8 | 13 => Generator::Glslang,
            14 => Generator::Dxc,
            21 => Generator::Clspv,
            27 => Generator::RustGpu,
            28 => Generator::Naga,
            40 => Generator::Slang,
            _ => Generator::Other,
        }
    }

    /// A copy without the functions.
    pub(crate) fn declarations(&self) -> Self {
        Self { globals: self.globals.clone(), code: Vec::new(), declared: self.declared.clone(), ..*self }
    }

    pub fn to_words(&self) -> Vec<u32> {
        let version = u32::from(self.version.0) << 16 | u32::from(self.version.1) << 8;
        let mut words = vec![MAGIC, version, self.generator, self.bound, 0];
        let mut globals: Vec<&Instruction> = self.globals.iter().collect();
        globals.sort_by_cached_key(|instruction| instruction.section());
        for instruction in globals.into_iter().chain(&self.code) {
            words.push((instruction.operands.len() as u32 + 1) << 16 | u32::from(instruction.opcode));
            words.extend_from_slice(&instruction.operands);
        }
        words
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_words().into_iter().map(u32::to_le_bytes).collect::<Vec<_>>().into_flattened()
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.globals.iter().chain(&self.code)
    }

    pub(crate) fn globals_of(&self, op: Op) -> impl Iterator<Item = &Instruction> {
        self.globals.iter().filter(move |instruction| instruction.is(op))
    }

    /// Removes instructions, which must not be types or constants that `declare` shares.
    pub fn remove_if(&mut self, unwanted: impl Fn(&Instruction) -> bool) {
        self.globals.retain(|instruction| !unwanted(instruction));
        self.code.retain(|instruction| !unwanted(instruction));
    }

    /// Visits each instruction of the functions. `edit` may add declarations.
    pub fn edit_code(&mut self, mut edit: impl FnMut(&mut Self, &mut Instruction)) {
        let mut code = std::mem::take(&mut self.code);
        for instruction in &mut code {
            edit(self, instruction);
        }
        self.code = code;
    }

    pub fn new_id(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    pub fn push_global(&mut self, instruction: Instruction) {
        if let Some(index) = instruction.shareable_result() {
            let mut key = instruction.clone();
            if let Some(id) = key.operands.get_mut(index).map(std::mem::take) {
                self.declared.entry(key).or_insert(id);
            }
        }
        self.globals.push(instruction);
    }

    /// The id of a type or constant, declared if it is new. `operands` leaves out the result id.
    pub(crate) fn declare(&mut self, op: Op, operands: &[u32]) -> Id {
        let mut instruction = Instruction::new(op, operands);
        let index = instruction.shareable_result().unwrap_or(0);
        instruction.operands.insert(index, 0);
        if let Some(&id) = self.declared.get(&instruction) {
            return id;
        }
        let id = self.new_id();
        instruction.operands[index] = id;
        self.push_global(instruction);
        id
    }

    pub fn void_type(&mut self) -> Id {
        self.declare(Op::TypeVoid, &[])
    }

    pub(crate) fn uint_type(&mut self) -> Id {
        self.declare(Op::TypeInt, &[32, 0])
    }

    pub fn uint(&mut self, value: u32) -> Id {
        let uint = self.uint_type();
        self.declare(Op::Constant, &[uint, value])
    }

    pub fn add_string(&mut self, text: &str) -> Id {
        let id = self.new_id();
        self.push_global(Instruction::with_string(Op::String, &[id], text));
        id
    }

    /// Changes the start of each string that starts with `old`, as the paths of a compiler's files do.
    pub fn replace_prefix(&mut self, old: &str, new: &str) {
        for string in self.globals.iter_mut().filter(|string| string.is(Op::String)) {
            if let Some(rest) = string.string(1).strip_prefix(old) {
                *string = Instruction::with_string(Op::String, &[string.word(0)], &format!("{new}{rest}"));
            }
        }
    }

    pub(crate) fn require_capability(&mut self, capability: Capability) {
        self.push_once(Instruction::new(Op::Capability, &[capability as u32]));
    }

    pub(crate) fn require_extension(&mut self, name: &str) {
        self.push_once(Instruction::with_string(Op::Extension, &[], name));
    }

    /// The id of a non-semantic instruction set, imported if it is new.
    pub fn import_non_semantic(&mut self, name: &str) -> Id {
        self.require_extension("SPV_KHR_non_semantic_info");
        if let Some((id, _)) = self.imports().find(|(_, imported)| imported == name) {
            return id;
        }
        let id = self.new_id();
        self.push_global(Instruction::with_string(Op::ExtInstImport, &[id], name));
        id
    }

    fn push_once(&mut self, instruction: Instruction) {
        if !self.globals.contains(&instruction) {
            self.globals.push(instruction);
        }
    }
}
