//! Finds the text of a shader's source files, in the module or on the disk.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use shaderprof_spirv::SourceFile;

/// A file that is larger than this is not taken for a shader's source.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(super) type Lines = BTreeMap<u32, String>;

/// The line number and the file that a `#line` directive gives to what follows it.
pub(super) fn line_directive(line: &str) -> Option<(u32, Option<&str>)> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("line")?;
    Some((rest.split_whitespace().next()?.parse().ok()?, rest.split('"').nth(1)))
}

/// Adds a file's lines under the numbers that the compiler gave them. It follows `#line` directives, one of which
/// glslang puts before the text that it embeds.
fn add_lines(by_path: &mut HashMap<String, Lines>, path: &str, text: &str) {
    let (mut current, mut number) = (path, 1u32);
    for line in text.trim_start_matches('\u{feff}').lines() {
        if let Some((next, file)) = line_directive(line) {
            (current, number) = (file.unwrap_or(current), next);
            if let Some(lines) = by_path.get_mut(current) {
                lines.split_off(&number);
            }
        } else {
            by_path.entry(current.into()).or_default().insert(number, line.into());
            number = number.saturating_add(1);
        }
    }
}

/// The lines of each file that the module embeds, by its path.
pub(super) fn embedded(files: &[SourceFile]) -> HashMap<String, Lines> {
    let mut by_path = HashMap::new();
    for file in files {
        add_lines(&mut by_path, &file.path, &file.text);
    }
    by_path.retain(|_, lines| !lines.is_empty());
    by_path
}

/// Finds a source file on the disk. It tries `path` in each of the folders, and then ever shorter ends of it.
pub(super) fn on_disk(path: &str, folders: &[PathBuf]) -> Option<(PathBuf, Lines)> {
    let slashed = path.replace('\\', "/");
    let ends = [0].into_iter().chain(slashed.match_indices('/').map(|(slash, _)| slash + 1));
    let mut candidates = ends
        .flat_map(|start| folders.iter().map(move |folder| (folder, start)))
        .map(|(folder, start)| folder.join(&slashed[start..]));
    let is_source =
        |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()));
    let found = candidates.find(|candidate| is_source(candidate))?;
    let mut by_path = HashMap::new();
    add_lines(&mut by_path, path, &String::from_utf8_lossy(&std::fs::read(&found).ok()?));
    Some((found, by_path.remove(path)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_as_the_compiler_numbered_them() {
        let text =
            "// a\n// b\n// c\n#line 1\nfirst\r\n#line 7 \"inner.glsl\"\nincluded\n# line 2 \"main.comp\"\nsecond";
        let by_path = embedded(&[SourceFile { path: "main.comp".into(), text: text.into() }]);
        assert_eq!(by_path["main.comp"], Lines::from([(1, "first".into()), (2, "second".into())]));
        assert_eq!(by_path["inner.glsl"], Lines::from([(7, "included".into())]));
    }
}
