//! Passes open files to a child, and reaches them by a path.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

const FOLDER: &str = "/proc/self/fd";
/// Shell scripts use the descriptors below this one for their own redirections.
const LOWEST_INHERITED: i32 = 10;

/// A copy of a descriptor. Every child that is started while this exists inherits it.
pub struct Inheritable(OwnedFd);

impl Inheritable {
    pub fn new(file: impl AsFd) -> io::Result<Self> {
        let descriptor = fcntl_dupfd_cloexec(file, LOWEST_INHERITED)?;
        fcntl_setfd(&descriptor, FdFlags::empty())?;
        Ok(Self(descriptor))
    }

    /// The path by which a child can open the file.
    pub fn path(&self) -> PathBuf {
        path_of(&self.0)
    }
}

/// A path that leads to an open file, even one without a name, for as long as it stays open.
pub fn path_of(file: &impl AsRawFd) -> PathBuf {
    Path::new(FOLDER).join(file.as_raw_fd().to_string())
}

/// Leaves a file open for the rest of the process's life, and gives a path to it.
pub fn keep_open(file: File) -> PathBuf {
    path_of(&file.into_raw_fd())
}

/// Finds one of this process's descriptors by what it leads to. A shell or a sandbox may have renumbered them.
pub fn find(is_wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    fs::read_dir(FOLDER).ok()?.flatten().map(|entry| entry.path()).find(|descriptor| is_wanted(descriptor))
}
