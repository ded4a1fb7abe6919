//! Lets a test see what reached the driver, in files of the folder that [`LOG_VARIABLE`] names.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

/// Names a folder. Each module is saved there as a `.spv` file, and the quirks that say so add lines to `log`.
pub const LOG_VARIABLE: &str = "SHADERPROF_QUIRKS_LOG";

pub(crate) fn folder() -> Option<PathBuf> {
    env::var_os(LOG_VARIABLE).map(PathBuf::from)
}

pub(crate) fn append(name: &str, bytes: &[u8]) {
    if let Some(folder) = folder() {
        File::options().create(true).append(true).open(folder.join(name)).unwrap().write_all(bytes).unwrap();
    }
}

pub(crate) fn line(text: String) {
    append("log", (text + "\n").as_bytes());
}
