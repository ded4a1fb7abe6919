//! How a process in a sandbox reaches the run's outputs.
//!
//! Inside a sandbox an output's folder may be missing, read-only, or a private one of the same name
//! that vanishes with the program. So the program also inherits a descriptor for each output.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use shaderprof_os::descriptors;
use shaderprof_os::files::{FileId, is_writable};

/// One output as the launcher sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    /// It is no `PathBuf`, because that could not be put in JSON unless it were valid UTF-8.
    path: OsString,
    folder: Option<FileId>,
    inherited: Option<FileId>,
}

impl Route {
    /// A process that cannot write `path` is to write `inherited`.
    pub fn new(path: &Path, inherited: &File) -> Self {
        Self { path: path.into(), folder: path.parent().and_then(FileId::of), inherited: FileId::of_open(inherited) }
    }

    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// The path by which this process can write the output. The error is for the user.
    pub fn reach(&self) -> Result<PathBuf, String> {
        let path = self.path();
        if path.parent().is_some_and(|folder| FileId::of(folder) == self.folder && is_writable(folder)) {
            return Ok(path.into());
        }
        // The program may close the descriptor that it inherited, so we keep one of our own for life.
        static KEPT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let (mut kept, is_ours) = (KEPT.lock().unwrap_or_else(PoisonError::into_inner), |descriptor: &Path| {
            FileId::of(descriptor) == self.inherited
        });
        let own = kept.iter().find(|descriptor| is_ours(descriptor)).cloned().or_else(|| {
            let file = File::open(descriptors::find(is_ours)?).ok()?;
            kept.push(descriptors::keep_open(file));
            kept.last().cloned()
        });
        match own {
            Some(descriptor) => Ok(descriptor),
            None if is_writable(path) => Ok(path.into()),
            None => Err(format!(
                "the program may not write {}, or runs in a sandbox that hides it; give -o a path that the program can \
                 write",
                path.display()
            )),
        }
    }
}
