//! Assembles every revision of the instruction set with any version of SPIRV-Tools.

use std::collections::HashSet;

use shaderprof_spirv::{Module, VKSP_SET_PREFIX, Version, tools};

use super::INSTRUCTIONS;
use crate::Error;

pub(super) fn assemble(text: &str, target_env: &str) -> Result<Module, Error> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut module = Module::parse(&tools::assemble(&number_instructions(&text), target_env)?)?;
    // The assembler stamps its target's version, at which an older module may not be valid.
    if let Some(version) = declared_version(&text) {
        module.version = module.version.min(version);
    }
    Ok(module)
}

fn declared_version(text: &str) -> Option<Version> {
    let mut header = text.lines().take_while(|line| line.starts_with(';'));
    let (major, minor) = header.find_map(|line| line.strip_prefix("; Version:"))?.trim().split_once('.')?;
    Some(Version(major.parse().ok()?, minor.parse().ok()?))
}

/// Writes the set's instruction names as `!number`. After such a raw word the assembler takes
/// ids, numbers and strings as they come, whether or not it knows the set.
fn number_instructions(text: &str) -> String {
    let mut sets = HashSet::new();
    let mut numbered = String::with_capacity(text.len());
    let mut copied = 0;
    let mut before = [""; 3];
    for (start, token) in tokens(text) {
        match before {
            [id, "=", "OpExtInstImport"] if token.trim_start_matches('"').starts_with(VKSP_SET_PREFIX) => {
                sets.insert(id);
            }
            ["OpExtInst", _, set] if sets.contains(set) => {
                let name = token.replace("DescriptorSets", "DescriptorSet");
                let named = INSTRUCTIONS.iter().position(|&known| known == name).map(|index| index + 1);
                if let Some(number) = named.or(token.parse().ok()) {
                    numbered.push_str(&text[copied..start]);
                    numbered.push_str(&format!("!{number}"));
                    copied = start + token.len();
                }
            }
            _ => {}
        }
        before = [before[1], before[2], token];
    }
    numbered + &text[copied..]
}

/// The words and quoted strings of assembly text, each with its offset. Comments are left out.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let mut in_comment = false;
        let (start, first) = characters.find(|&(_, character)| {
            in_comment = (in_comment || character == ';') && character != '\n';
            !in_comment && !character.is_whitespace()
        })?;
        let (mut quoted, mut escaped) = (first == '"', false);
        while let Some((_, character)) =
            characters.next_if(|&(_, next)| quoted || !(next.is_whitespace() || next == ';'))
        {
            quoted ^= character == '"' && !escaped;
            escaped = character == '\\' && !escaped;
        }
        let end = characters.peek().map_or(text.len(), |&(end, _)| end);
        Some((start, &text[start..end]))
    })
}

#[cfg(test)]
mod tests {
    use super::number_instructions;

    #[test]
    fn only_instruction_names_of_the_set_are_numbered() {
        let text = "%v = OpExtInstImport \"NonSemantic.VkspReflection.1\" ; OpExtInst %void %v StopCounter\n\
                    %s = OpString \"a \\\" OpExtInst %void %v StartCounter\"\n\
                    %a = OpExtInst %void %other PushConstants\n\
                    %b = OpExtInst %void\n %v DescriptorSetsBuffer 0\n\
                    %c = OpExtInst %void %v 2 %s";
        let expected = text.replace("DescriptorSetsBuffer", "!6").replace("%v 2", "%v !2");
        assert_eq!(number_instructions(text), expected);
    }
}
