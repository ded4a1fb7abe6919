//! Where the binary, the drivers and the tools are.

use std::env;
use std::fs;
use std::path::{self, Path, PathBuf};

/// A Vulkan driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// Its ICD manifest.
    pub manifest: PathBuf,
}

/// The drivers that every case runs on.
pub fn drivers() -> Vec<Driver> {
    let manifests: Vec<PathBuf> = match env::var_os("SHADERPROF_TEST_DRIVERS") {
        Some(list) => env::split_paths(&list).collect(),
        None => system_lavapipe().into_iter().collect(),
    };
    let driver = |manifest: PathBuf| {
        assert!(manifest.is_file(), "SHADERPROF_TEST_DRIVERS names {manifest:?}, which is not a file");
        Driver { manifest: path::absolute(manifest).unwrap() }
    };
    manifests.into_iter().map(driver).collect()
}

fn system_lavapipe() -> Option<PathBuf> {
    let names = [format!("lvp_icd.{}.json", env::consts::ARCH), "lvp_icd.json".to_owned()];
    system_folders("icd.d")
        .flat_map(|folder| names.clone().map(|name| folder.join(name)))
        .find(|manifest| manifest.is_file())
}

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
