//! Recovers the text that a module embeds, as one file that can be compiled again.

use std::collections::HashMap;

use shaderprof_spirv::Structure;

use super::regions::file_name;
use super::sources::{self, Lines};

/// The main file's text with its includes put in. It is `None` if the module does not embed all of it.
pub fn embedded_source(structure: &Structure) -> Option<String> {
    let mut files = sources::embedded(structure.files());
    let mut paths = structure.files().iter().map(|file| &file.path).filter(|&path| files.contains_key(path));
    let entry = structure.nodes[0].location.map(|location| &structure.files()[location.file].path);
    // GLSL's entry point can be in an include, and only the main file states a version.
    let has_version = |path: &&String| files[*path].values().any(|line| line.trim_start().starts_with("#version"));
    let main = paths.clone().find(has_version).or(entry).or_else(|| paths.next())?.clone();
    let mut pending = vec![files.remove(&main)?.into_values()];
    let (mut text, mut included) = (String::new(), Vec::new());
    while let Some(lines) = pending.last_mut() {
        let Some(line) = lines.next() else {
            pending.pop();
            continue;
        };
        let name = line.trim_start().strip_prefix("#include").and_then(|rest| rest.split(['"', '<', '>']).nth(1));
        match name.map(file_name) {
            // A file that is included again has a guard, or it could not have been compiled.
            Some(name) if included.iter().any(|earlier| earlier == name) => {}
            Some(name) => {
                pending.push(take_named(&mut files, name)?.into_values());
                included.push(name.to_owned());
            }
            None => text.extend([&line, "\n"]),
        }
    }
    Some(text)
}

/// Takes out the one file that has this name, in whichever folder.
fn take_named(files: &mut HashMap<String, Lines>, name: &str) -> Option<Lines> {
    let mut paths = files.keys().filter(|path| file_name(path) == name);
    let path = paths.next().filter(|_| paths.next().is_none())?.clone();
    files.remove(&path)
}
