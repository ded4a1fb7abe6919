//! Checks that no other crate of the product has code that is particular to the operating system.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::path::{Path, PathBuf};

/// The other two hold only tests.
const EXEMPT_CRATES: [&str; 3] = ["os", "quirks", "suite"];
const SIGNS: [&str; 10] =
    ["std::os::", "libc::", "nix::", "rustix::", "signal_hook::", "\"/proc", "\"/sys", "\"/dev/", "\"/run/", "\"/var/"];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Each line under `path` that has one of the signs, after the name of its file.
fn particular_lines(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return entries(path).flat_map(|entry| particular_lines(&entry)).collect();
    }
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    let source = if is_rust { fs::read_to_string(path).unwrap() } else { String::new() };
    let lines = source.lines().filter(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    lines.map(|line| format!("{}: {line}", path.display())).collect()
}

#[test]
fn only_this_crate_knows_the_operating_system() {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(!particular_lines(&own.join("src")).is_empty(), "the search must find this crate's own lines");
    let others = entries(own.parent().unwrap()).filter(|path| !EXEMPT_CRATES.iter().any(|name| path.ends_with(name)));
    assert_eq!(Vec::from_iter(others.flat_map(|path| particular_lines(&path.join("src")))), [""; 0]);
}
