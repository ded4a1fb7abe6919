//! What reached the driver, as the quirks layer saw it. The case must have some quirk, so that the layer is loaded.

use std::fs;
use std::path::PathBuf;

use shaderprof_quirks::LOG_VARIABLE;
use shaderprof_spirv::{Instruction, Module, Op, Stage};

use crate::Program;

const BUILT_IN: u32 = 11;
const NUM_WORKGROUPS: u32 = 24;
const DESCRIPTOR_SET: u32 = 34;

pub struct DriverLog {
    /// The program, with all that it and `shaderprof` do logged.
    pub program: Program,
    folder: PathBuf,
}

pub struct SeenModule {
    pub bytes: Vec<u8>,
    pub reads_clock: bool,
    /// Only counters keep arrays of pairs.
    pub has_counters: bool,
    /// This tells a shader of the program's from the one that calibrates a clock.
    pub has_bindings: bool,
    pub reads_grid_size: bool,
    pub is_mesh: bool,
}

impl DriverLog {
    pub fn of(program: &Program) -> Self {
        let folder = tempfile::tempdir_in(program.path("")).unwrap().keep();
        Self { program: program.with_variable(LOG_VARIABLE, &folder), folder }
    }

    /// Each different module.
    pub fn modules(&self) -> Vec<SeenModule> {
        let files = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        let mut all: Vec<_> =
            files.filter(|file| file.extension().is_some()).map(|file| fs::read(file).unwrap()).collect();
        all.sort();
        all.dedup();
        all.into_iter().map(SeenModule::new).collect()
    }

    /// The numbers of each line that starts with `event`.
    pub fn numbers(&self, event: &str) -> Vec<Vec<u64>> {
        let text = fs::read_to_string(self.folder.join("log")).unwrap();
        let lines = text.lines().filter_map(|line| line.strip_prefix(event));
        lines.map(|line| line.split_whitespace().map(|number| number.parse().unwrap()).collect()).collect()
    }
}

impl SeenModule {
    fn new(bytes: Vec<u8>) -> Self {
        let module = Module::parse(&bytes).unwrap();
        let has = |op: Op, test: &dyn Fn(&Instruction) -> bool| {
            module.instructions().any(|found| found.is(op) && test(found))
        };
        let is_pair = |id: u32| has(Op::TypeVector, &|vector| vector.word(0) == id && vector.word(2) == 2);
        Self {
            reads_clock: has(Op::ReadClockKHR, &|_| true),
            has_counters: has(Op::TypeArray, &|array| is_pair(array.word(1))),
            has_bindings: has(Op::Decorate, &|decoration| decoration.word(1) == DESCRIPTOR_SET),
            reads_grid_size: has(Op::Decorate, &|decoration| decoration.words_from(1) == [BUILT_IN, NUM_WORKGROUPS]),
            is_mesh: module.entry_points().any(|(stage, _)| stage == Stage::Mesh),
            bytes,
        }
    }
}
