//! An independent reader of `NonSemantic.VkspReflection.4` and of `.buffers` files.

use std::collections::HashMap;

pub const CONFIGURATION: u32 = 1;
pub const PUSH_CONSTANTS: u32 = 4;
pub const BUFFER: u32 = 6;
pub const IMAGE: u32 = 7;
pub const SAMPLER: u32 = 8;

const SPIRV_MAGIC: u32 = 0x0723_0203;
const OP_STRING: u32 = 7;
const OP_EXT_INST_IMPORT: u32 = 11;
const OP_EXT_INST: u32 = 12;
const OP_CONSTANT: u32 = 43;

pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn string_of(words: &[u32]) -> String {
    words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).map(char::from).collect()
}

/// A binary module's instructions of the set: each one's number, and its operands as text.
#[derive(Debug, PartialEq)]
pub struct Description(Vec<(u32, Vec<String>)>);

impl Description {
    pub fn of(module: &[u8]) -> Self {
        let words = words_of(module);
        assert_eq!(words[0], SPIRV_MAGIC, "not a binary module");
        let (mut rest, mut values, mut found) = (&words[5..], HashMap::new(), Vec::new());
        while let Some(first) = rest.first() {
            let (instruction, after) = rest.split_at((first >> 16) as usize);
            match (first & 0xffff, &instruction[1..]) {
                (OP_STRING | OP_EXT_INST_IMPORT, [id, text @ ..]) => drop(values.insert(id, string_of(text))),
                (OP_CONSTANT, [_, id, value]) => drop(values.insert(id, value.to_string())),
                (OP_EXT_INST, [_, _, set, number, operands @ ..]) if values[set] == "NonSemantic.VkspReflection.4" => {
                    found.push((*number, operands.iter().map(|id| values[id].clone()).collect()));
                }
                _ => {}
            }
            rest = after;
        }
        Self(found)
    }

    pub fn all(&self, number: u32) -> Vec<&[String]> {
        self.0.iter().filter(|(found, _)| *found == number).map(|(_, operands)| &operands[..]).collect()
    }

    /// The operands of the instruction `number` for a binding, from its set on.
    #[track_caller]
    pub fn binding(&self, number: u32, place: [u32; 2]) -> Vec<u32> {
        let parse = |operands: &[String]| operands.iter().map(|text| text.parse().unwrap()).collect::<Vec<u32>>();
        let found = self.all(number).into_iter().map(parse).find(|operands| operands[..2] == place);
        found.unwrap_or_else(|| panic!("no instruction {number} for {place:?}: {self:?}"))
    }
}

/// A set and binding, and its bytes.
type Entry<'a> = ([u32; 2], &'a [u8]);

/// A `.buffers` file's dispatch id and entries.
pub fn read_buffers(file: &[u8]) -> (u32, Vec<Entry<'_>>) {
    let (header, mut rest) = file.split_at(12);
    let header = words_of(header);
    assert_eq!(header[..2], [0x766b_7370, 1]);
    let mut entries = Vec::new();
    while rest != [0xff; 12] {
        let head = words_of(&rest[..12]);
        let (bytes, after) = rest[12..].split_at(head[2] as usize);
        entries.push(([head[0], head[1]], bytes));
        rest = after;
    }
    (header[2], entries)
}
