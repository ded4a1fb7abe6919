//! How a process in a sandbox reaches the run's outputs.
//!
//! Inside a sandbox an output's folder may be missing, read-only, or a private one of the same name
//! that vanishes with the program. So the program also inherits a descriptor for each output.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

const DESCRIPTORS: &str = "/proc/self/fd";

/// What all the names of one file have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from)
    }

    pub(crate) fn of_open(file: &File) -> Option<Self> {
        file.metadata().ok().map(Self::from)
    }
}

impl From<Metadata> for FileId {
    fn from(metadata: Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Finds one of this process's descriptors by what it leads to. A shell or a sandbox may have renumbered them.
pub(crate) fn find_descriptor(is_wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    fs::read_dir(DESCRIPTORS).ok()?.flatten().map(|entry| entry.path()).find(|descriptor| is_wanted(descriptor))
}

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
        let is_writable = |path: &Path| access(path, AccessFlags::W_OK).is_ok();
        if path.parent().is_some_and(|folder| FileId::of(folder) == self.folder && is_writable(folder)) {
            return Ok(path.into());
        }
        // The program may close the descriptor that it inherited, so we keep one of our own for life.
        static KEPT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let (mut kept, is_ours) = (KEPT.lock().unwrap_or_else(PoisonError::into_inner), |descriptor: &Path| {
            FileId::of(descriptor) == self.inherited
        });
        let own = kept.iter().find(|descriptor| is_ours(descriptor)).cloned().or_else(|| {
            let file = File::open(find_descriptor(is_ours)?).ok()?;
            kept.push(format!("{DESCRIPTORS}/{}", file.into_raw_fd()).into());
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
