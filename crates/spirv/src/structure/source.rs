//! Source files, lines and function names, from `OpLine` or `NonSemantic.Shader.DebugInfo.100`.

use rustc_hash::FxHashMap;
use spirv::Op;

use super::bodies::Bodies;
use crate::{Generator, Id, Module};

/// The name of the instruction set, up to its revision. Later revisions only add instructions.
pub(crate) const DEBUG_INFO_SET: &str = "NonSemantic.Shader.DebugInfo.";
pub(crate) const DEBUG_SOURCE: u32 = 35;
const DEBUG_FUNCTION: u32 = 20;
const DEBUG_FUNCTION_DEFINITION: u32 = 101;
const DEBUG_SOURCE_CONTINUED: u32 = 102;
const DEBUG_LINE: u32 = 103;
const DEBUG_NO_LINE: u32 = 104;

#[derive(Clone, Debug, Default)]
pub struct SourceFile {
    /// The path as the compiler was given it.
    pub path: String,
    /// The file's text, which is empty unless the module embeds it.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// An index into the files.
    pub file: usize,
    pub line: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SourceMap {
    pub files: Vec<SourceFile>,
    /// The location of each instruction of the module's code.
    pub locations: Vec<Option<Location>>,
    pub function_names: FxHashMap<Id, String>,
}

#[derive(Default)]
struct SourceReader {
    map: SourceMap,
    strings: std::collections::HashMap<Id, String>,
    by_path: FxHashMap<String, usize>,
    /// The index of each file, by the id of its path's string or of its `DebugSource`.
    by_id: FxHashMap<Id, usize>,
    constants: FxHashMap<Id, u32>,
    debug_functions: FxHashMap<Id, Id>,
    debug_set: Option<Id>,
}

impl SourceMap {
    pub fn of(module: &Module) -> Self {
        let mut reader = SourceReader {
            strings: module.strings(),
            debug_set: module.imports().find(|(_, name)| name.starts_with(DEBUG_INFO_SET)).map(|(id, _)| id),
            ..SourceReader::default()
        };
        reader.read_declarations(module);
        reader.read_code(module);
        reader.map
    }
}

impl SourceReader {
    fn file(&mut self, path: Id) -> Option<usize> {
        if let Some(&file) = self.by_id.get(&path) {
            return Some(file);
        }
        let text = self.strings.get(&path)?;
        let file = *self.by_path.entry(text.clone()).or_insert_with(|| {
            self.map.files.push(SourceFile { path: text.clone(), text: String::new() });
            self.map.files.len() - 1
        });
        self.by_id.insert(path, file);
        Some(file)
    }

    fn read_declarations(&mut self, module: &Module) {
        // The file that a continuation adds to. A file that is embedded twice keeps its first text.
        let mut continued = None;
        for instruction in &module.globals {
            let word = |index| instruction.word(index);
            let debug = (instruction.is(Op::ExtInst) && self.debug_set == Some(word(2))).then(|| word(3));
            let text = match (instruction.op(), debug) {
                (Some(Op::Source), _) => {
                    continued = self.file(word(2)).filter(|&file| self.map.files[file].text.is_empty());
                    instruction.string(3)
                }
                (Some(Op::SourceContinued), _) => instruction.string(0),
                (_, Some(DEBUG_SOURCE)) => {
                    let file = self.file(word(4));
                    self.by_id.extend(file.map(|file| (word(1), file)));
                    continued = file.filter(|&file| self.map.files[file].text.is_empty());
                    self.strings.remove(&word(5)).unwrap_or_default()
                }
                (_, Some(DEBUG_SOURCE_CONTINUED)) => self.strings.remove(&word(4)).unwrap_or_default(),
                (op, _) => {
                    if op == Some(Op::Constant) {
                        self.constants.insert(word(1), word(2));
                    } else if debug == Some(DEBUG_FUNCTION) {
                        self.debug_functions.insert(word(1), word(4));
                    }
                    continue;
                }
            };
            if let Some(file) = continued {
                self.map.files[file].text.push_str(&text);
            }
        }
    }

    fn read_code(&mut self, module: &Module) {
        // Some compilers name a line only when it changes, so a block starts on that of the branch to it.
        let mut inherited = FxHashMap::<Id, Option<Location>>::default();
        let mut current = None;
        // Code that naga misplaced belongs to the statement that follows it in its block, if there is one.
        let (mut bodies, mut misplaced_from) = (FxHashMap::<usize, Bodies>::default(), None);
        for instruction in &module.code {
            let word = |index| instruction.word(index);
            let debug = (instruction.is(Op::ExtInst) && self.debug_set == Some(word(2))).then(|| word(3));
            let at = |file: Option<usize>, line: u32| Some(Location { file: file?, line }).filter(|_| line > 0);
            let mut targets: &[Id] = &[];
            match (instruction.op(), debug) {
                (Some(Op::Line), _) if module.generator() == Generator::Naga => {
                    current = at(self.file(word(0)), word(1)).filter(|&Location { file, line }| {
                        let bodies = bodies.entry(file).or_insert_with(|| Bodies::of(&self.map.files[file].text));
                        bodies.contains([line, word(2)])
                    });
                    if current.is_none() {
                        misplaced_from.get_or_insert(self.map.locations.len());
                    } else if let Some(first) = misplaced_from.take() {
                        self.map.locations[first..].fill(current);
                    }
                }
                (Some(Op::Line), _) => current = at(self.file(word(0)), word(1)),
                (_, Some(DEBUG_LINE)) => {
                    current = at(self.by_id.get(&word(4)).copied(), self.constants.get(&word(5)).copied().unwrap_or(0));
                }
                (Some(Op::NoLine | Op::FunctionEnd), _) | (_, Some(DEBUG_NO_LINE)) => current = None,
                (Some(Op::Label), _) => {
                    current = inherited.remove(&word(0)).unwrap_or(current);
                    misplaced_from = None;
                }
                (Some(Op::Branch | Op::SelectionMerge), _) => targets = instruction.operands.get(..1).unwrap_or(&[]),
                (Some(Op::LoopMerge), _) => targets = instruction.operands.get(..2).unwrap_or(&[]),
                (Some(Op::BranchConditional), _) => targets = instruction.operands.get(1..3).unwrap_or(&[]),
                (_, Some(DEBUG_FUNCTION_DEFINITION)) => {
                    let name = self.debug_functions.get(&word(4)).and_then(|name| self.strings.get(name));
                    self.map.function_names.extend(name.map(|name| (word(5), name.clone())));
                }
                _ => {}
            }
            for &target in targets {
                inherited.entry(target).or_insert(current);
            }
            if instruction.is(Op::FunctionEnd) {
                misplaced_from = None;
            }
            self.map.locations.push(current);
        }
    }
}
