//! Checks that the layer's imports run one way: down the rows of the table in `src/lib.rs`, and in no circle of files.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module's path, such as `recording::pools`, with its source.
type Sources = BTreeMap<String, String>;
/// Each module with the other modules that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn read_sources(folder: &Path, module: &str, sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = if matches!(name, "mod" | "lib") { module.to_owned() } else { join(module, name) };
        if path.is_dir() {
            read_sources(&path, &child, sources);
        } else {
            sources.insert(child, fs::read_to_string(path).unwrap());
        }
    }
}

fn join(module: &str, name: &str) -> String {
    if module.is_empty() { name.to_owned() } else { format!("{module}::{name}") }
}

fn parent(module: &str) -> &str {
    module.rsplit_once("::").map_or("", |(parent, _)| parent)
}

/// The words and punctuation of a file, without its comments and its unit tests. Paths inside macros count too.
fn tokens(source: &str) -> Vec<&str> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut tokens = Vec::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let (token, after) = rest.split_at(if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) });
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

/// Follows the rest of a path from `module`, through any braces, and adds the module that each branch ends in.
fn follow(module: &str, tokens: &mut &[&str], sources: &Sources, found: &mut BTreeSet<String>) {
    let Some(&word) = tokens.split_off_first() else { return };
    if word == "{" {
        while tokens.first().is_some_and(|&next| next != "}") {
            follow(module, tokens, sources, found);
            while tokens.first().is_some_and(|&next| next != "}") && tokens.split_off_first() != Some(&",") {}
        }
        tokens.split_off_first();
        return;
    }
    let reached = match word {
        "crate" => String::new(),
        "super" => parent(module).to_owned(),
        _ => Some(join(module, word)).filter(|child| sources.contains_key(child)).unwrap_or(module.to_owned()),
    };
    if let Some(rest) = tokens.strip_prefix(&["::"]) {
        *tokens = rest;
        follow(&reached, tokens, sources, found);
    } else {
        found.insert(reached);
    }
}

fn imports(sources: &Sources) -> Imports {
    let of_module = |(module, source): (&String, &String)| {
        let (tokens, mut found) = (tokens(source), BTreeSet::new());
        for (index, pair) in tokens.windows(2).enumerate() {
            let is_start = pair[1] == "::" && (index == 0 || tokens[index - 1] != "::");
            if is_start
                && (matches!(pair[0], "crate" | "super" | "self") || sources.contains_key(&join(module, pair[0])))
            {
                follow(module, &mut &tokens[index..], sources, &mut found);
            }
        }
        found.remove(module);
        (module.clone(), found)
    };
    sources.iter().map(of_module).collect()
}

/// The imports that do not go to a lower row of the table in the crate's documentation.
fn upward_imports(sources: &Sources) -> Vec<String> {
    let rows: Vec<&str> =
        sources[""].lines().filter_map(|line| line.strip_prefix("//! |")?.split('|').next()).collect();
    let top = |module: &str| module.split("::").next().unwrap().to_owned();
    let row = |module: &str| rows.iter().position(|row| row.contains(&format!("`{}`", top(module))));
    let mut faults = Vec::new();
    for (module, imported) in imports(sources).into_iter().filter(|(module, _)| !module.is_empty()) {
        if row(&module).is_none() {
            faults.push(format!("{module} is missing from the table in lib.rs"));
        }
        let is_upward = |other: &&String| top(other) != top(&module) && row(other) <= row(&module);
        faults.extend(imported.iter().filter(is_upward).map(|other| format!("{module} imports {other}")));
    }
    faults
}

/// The modules that are in a circle of imports, or that lie between two circles.
fn modules_in_circles(sources: &Sources) -> Vec<String> {
    let mut left = imports(sources);
    loop {
        let is_on_a_path = |module: &String| {
            left[module].iter().any(|other| left.contains_key(other)) && left.values().any(|all| all.contains(module))
        };
        let Some(free) = left.keys().find(|module| !is_on_a_path(module)).cloned() else {
            return left.into_keys().collect();
        };
        left.remove(&free);
    }
}

fn layer() -> Sources {
    let mut sources = Sources::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut sources);
    sources
}

#[test]
fn no_module_imports_one_beside_or_above_it() {
    assert_eq!(upward_imports(&layer()), [""; 0]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(modules_in_circles(&layer()), [""; 0]);
}

#[test]
fn planted_imports_are_found_however_they_are_written() {
    let planted = |module: &str, code: &str| {
        let mut sources = layer();
        sources.get_mut(module).unwrap().insert_str(0, &format!("{code}\n"));
        sources
    };
    for (module, code, imported) in [
        ("timing::player", "use crate::capture::Capture;", "capture"),
        ("recording::pools", "use crate::{arrays, probing::{self as p, Probing}};", "probing"),
        ("device", "fn f() { super::hooks::lookup::device(x) }", "hooks::lookup"),
    ] {
        assert_eq!(upward_imports(&planted(module, code)), [format!("{module} imports {imported}")]);
    }
    let circles = modules_in_circles(&planted("tracking::resources", "use super::descriptors::Set;"));
    assert!(circles.ends_with(&["tracking::descriptors".into(), "tracking::resources".into()]), "{circles:?}");
}
