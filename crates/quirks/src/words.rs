//! Just enough of SPIR-V's binary form to add declarations and instructions to a module.
//!
//! The profiler's own editor is not used, so that a fault in it cannot hide behind the same fault here.

use shaderprof_spirv::Op;

const HEADER_WORDS: usize = 5;
/// The header word that is greater than every id in the module.
const BOUND: usize = 3;

/// A module that is being edited. Each instruction is its opcode and its operands.
pub struct Words {
    header: Vec<u32>,
    /// Everything before the first function.
    pub globals: Vec<Instruction>,
    pub code: Vec<Instruction>,
}

pub struct Instruction {
    opcode: u32,
    pub operands: Vec<u32>,
}

impl Instruction {
    pub fn new(op: Op, operands: &[u32]) -> Self {
        Self { opcode: op as u32, operands: operands.to_vec() }
    }

    /// `None` for an opcode that is newer than the bindings.
    pub fn op(&self) -> Option<Op> {
        Op::from_u32(self.opcode)
    }
}

impl Words {
    pub fn parse(words: &[u32]) -> Self {
        let (header, mut rest) = words.split_at(HEADER_WORDS);
        let mut globals = Vec::new();
        while let Some(&first) = rest.first() {
            let operands = rest.split_off(..first as usize >> 16).unwrap()[1..].to_vec();
            globals.push(Instruction { opcode: first & 0xffff, operands });
        }
        let first_function = globals.iter().position(|instruction| instruction.op() == Some(Op::Function));
        let code = globals.split_off(first_function.unwrap_or(globals.len()));
        Self { header: header.to_vec(), globals, code }
    }

    pub fn finish(self) -> Vec<u32> {
        let mut words = self.header;
        for Instruction { opcode, operands } in self.globals.into_iter().chain(self.code) {
            words.push((operands.len() as u32 + 1) << 16 | opcode);
            words.extend(operands);
        }
        words
    }

    pub fn new_id(&mut self) -> u32 {
        self.header[BOUND] += 1;
        self.header[BOUND] - 1
    }

    /// The operands of each global instruction with this opcode.
    pub fn globals_of(&self, op: Op) -> impl Iterator<Item = &[u32]> {
        self.globals.iter().filter(move |global| global.op() == Some(op)).map(|global| global.operands.as_slice())
    }

    /// The id of a type, which is declared unless the module has it already.
    pub fn type_of(&mut self, op: Op, operands: &[u32]) -> u32 {
        let known = self.globals_of(op).find(|declared| declared[1..] == *operands).map(|declared| declared[0]);
        known.unwrap_or_else(|| {
            let id = self.new_id();
            self.globals.push(Instruction::new(op, &[&[id], operands].concat()));
            id
        })
    }

    /// A new constant, for `type_` a 64-bit integer or a pair of 32-bit ones.
    pub fn wide_constant(&mut self, type_: u32, value: u64) -> u32 {
        let halves = [value as u32, (value >> 32) as u32];
        let component = self.globals_of(Op::TypeVector).find(|vector| vector[0] == type_).map(|vector| vector[1]);
        match component {
            Some(component) => {
                let halves = halves.map(|half| self.constant(Op::Constant, component, &[half]));
                self.constant(Op::ConstantComposite, type_, &halves)
            }
            None => self.constant(Op::Constant, type_, &halves),
        }
    }

    pub fn constant(&mut self, op: Op, type_: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        self.globals.push(Instruction::new(op, &[&[type_, id], operands].concat()));
        id
    }

    /// Adds an instruction to the end of the code, and gives the id of its result.
    pub fn value(&mut self, op: Op, type_: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        self.code.push(Instruction::new(op, &[&[type_, id], operands].concat()));
        id
    }
}
