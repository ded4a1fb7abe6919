//! Makes readable text from a module, for when there is no source.

use std::collections::BTreeMap;

use shaderprof_spirv::Structure;
use shaderprof_spirv::tools;

use super::sources::line_directive;

/// A text that was made from a module, and which of its lines each instruction is on.
pub(super) struct Text {
    pub lines: Vec<String>,
    /// Maps an instruction's position in the code to the number of its line, counted from 1.
    by_position: BTreeMap<usize, u32>,
}

impl Text {
    /// The line of an instruction. One that the text does not name is on the line of the instruction before it.
    pub fn line_of(&self, position: usize) -> Option<u32> {
        self.by_position.range(..=position).next_back().map(|(_, &line)| line)
    }
}

/// Disassembles the functions, one instruction to a line. If `spirv-dis` cannot do it, the text is rougher and comes
/// with a note.
pub(super) fn disassembly(structure: &Structure) -> (Text, Option<String>) {
    let positions = structure.code().enumerate().filter_map(|(position, kept)| kept.map(|_| position));
    let by_position: BTreeMap<usize, u32> = positions.zip(1..).collect();
    match tools::disassemble(&structure.bare_module(false).to_bytes()) {
        Ok(text) => {
            let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            let lines =
                lines[lines.len().saturating_sub(by_position.len())..].iter().map(|&line| line.into()).collect();
            (Text { lines, by_position }, None)
        }
        Err(error) => {
            let note = error.note("The disassembly is only a rough one");
            (Text { lines: structure.rough_disassembly(), by_position }, Some(note))
        }
    }
}

/// Decompiles the module with SPIRV-Cross. The error is a note for the report.
pub(super) fn glsl(structure: &Structure) -> Result<Text, String> {
    let text = tools::decompile(&structure.bare_module(true).to_bytes());
    text.map(|text| follow_directives(&text)).map_err(|error| error.note("The shader is not shown as GLSL"))
}

/// Whether a statement only declares a variable or renames a value, as those that stand for phis do.
fn is_copy(line: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || " _=.".contains(character);
    line.trim().strip_suffix(';').is_some_and(|statement| statement.contains('_') && statement.chars().all(is_plain))
}

/// Takes the `#line` directives out of decompiled GLSL. Each has, in place of a line number, the position of an
/// instruction that is part of the next statement.
fn follow_directives(glsl: &str) -> Text {
    let mut text = Text { lines: Vec::new(), by_position: BTreeMap::new() };
    let (mut waiting, mut last_statement) = (Vec::new(), 1);
    for line in glsl.lines() {
        if let Some((position, _)) = line_directive(line) {
            waiting.push(position as usize);
            continue;
        }
        text.lines.push(line.into());
        if !matches!(line.trim(), "" | "{" | "}" | "else") {
            last_statement = text.lines.len() as u32;
        }
        if line.trim() != "{" && !line.trim().starts_with("SPIRV_CROSS_") && !is_copy(line) {
            for position in waiting.drain(..) {
                text.by_position.entry(position).or_insert(last_statement);
            }
        }
    }
    text
}
