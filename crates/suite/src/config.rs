//! Where the binary and the tools are, and the settings that variables give.

use std::env;
use std::fs;
use std::path::{self, Path, PathBuf};

/// The places where the loader looks for one kind of manifest.
pub(crate) fn system_folders(kind: &str) -> impl Iterator<Item = PathBuf> {
    ["/etc", "/usr/local/share", "/usr/share"].into_iter().map(move |root| Path::new(root).join("vulkan").join(kind))
}

/// The binary under test.
pub fn shaderprof_binary() -> PathBuf {
    let binary =
        env::var_os("SHADERPROF_BIN").map_or_else(|| deps_folder().with_file_name("shaderprof"), PathBuf::from);
    assert!(binary.is_file(), "there is no {binary:?}: build the package shaderprof, or set SHADERPROF_BIN");
    path::absolute(binary).unwrap()
}

pub(crate) fn trace_sql() -> Option<PathBuf> {
    env::var_os("SHADERPROF_TRACE_SQL").map(PathBuf::from)
}

/// Whether a test that leaves something unchecked must fail.
pub(crate) fn skips_fail() -> bool {
    env::var("CI").is_ok_and(|value| value == "true")
}

pub(crate) fn keep_failures() -> bool {
    env::var_os("SHADERPROF_TEST_KEEP").is_some()
}

/// The folder in which Cargo puts test binaries and the libraries that they depend on.
pub(crate) fn deps_folder() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().to_owned()
}

/// A folder that lasts between runs and goes with `cargo clean`.
pub(crate) fn cache_folder() -> PathBuf {
    let folder = deps_folder().with_file_name("suite-cache");
    fs::create_dir_all(&folder).unwrap();
    folder
}
