//! Texts that are made from a module, for when there is no source.

use std::collections::BTreeMap;

use shaderprof_spirv::Structure;
use shaderprof_spirv::tools::{self, ToolError};

use super::sources::line_directive;

pub(super) struct Text {
    pub lines: Vec<String>,
    /// From a position in the code to a line's number, from 1.
    by_position: BTreeMap<usize, u32>,
}

impl Text {
    /// An instruction that the text does not name is on the line of the one before it.
    pub fn line_of(&self, position: usize) -> Option<u32> {
        self.by_position.range(..=position).next_back().map(|(_, &line)| line)
    }
}

/// The functions, an instruction to a line. Without SPIRV-Tools, operands are plain numbers.
pub(super) fn disassembly(structure: &Structure) -> Text {
    let code: Vec<_> = structure.code().enumerate().filter_map(|(position, kept)| Some((position, kept?))).collect();
    let lines = match tools::disassemble(&structure.bare_module(false).to_bytes()) {
        Ok(text) => {
            let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            lines[lines.len().saturating_sub(code.len())..].iter().map(|&line| line.into()).collect()
        }
        Err(_) => code.iter().map(|(_, instruction)| instruction.to_string()).collect(),
    };
    Text { lines, by_position: code.iter().map(|&(position, _)| position).zip(1..).collect() }
}

/// The error is a note for the report.
pub(super) fn glsl(structure: &Structure) -> Result<Text, String> {
    match tools::decompile(&structure.bare_module(true).to_bytes()) {
        Ok(text) => Ok(follow_directives(&text)),
        Err(ToolError::Missing(_)) => Err("For readable GLSL too, run `sudo apt-get install spirv-cross`.".into()),
        Err(error) => Err(format!("There is no GLSL. {}", error.to_string().lines().next().unwrap_or_default())),
    }
}

/// A statement that only declares a variable or renames a value, as those that stand for phis do.
fn is_copy(line: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || " _=.".contains(character);
    line.trim().strip_suffix(';').is_some_and(|statement| statement.contains('_') && statement.chars().all(is_plain))
}

/// Each directive names an instruction that is part of the next statement.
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
        if line.trim() != "{" && !is_copy(line) {
            for position in waiting.drain(..) {
                text.by_position.entry(position).or_insert(last_statement);
            }
        }
    }
    text
}
