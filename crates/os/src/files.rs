//! What the standard library offers for files only on some systems.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
pub use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use rustix::fs::{Mode, StatVfsMountFlags, getxattr, statvfs};
use rustix::process::{Resource, geteuid, getgid, getrlimit, getuid};
use serde::{Deserialize, Serialize};

/// What is written here is dropped.
pub const NULL_DEVICE: &str = "/dev/null";
pub const STANDARD_INPUT: &str = "/dev/stdin";
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// What all the names of one file have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }

    pub fn of_open(file: &File) -> Option<Self> {
        file.metadata().ok().as_ref().map(Self::from)
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

pub fn is_writable(path: &Path) -> bool {
    access(path, AccessFlags::W_OK).is_ok()
}

pub fn readable_by_all() -> Permissions {
    Permissions::from_mode(0o644)
}

/// Writing past this size raises a signal that ends the process.
pub fn size_limit() -> Option<u64> {
    getrlimit(Resource::Fsize).current
}

/// Whether the file system at `path` refuses to let code be loaded from it.
pub fn is_mounted_noexec(path: &Path) -> io::Result<bool> {
    Ok(statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// The folders in which any user may write. The temporary one comes late, because a sandbox is likely to hide it.
pub fn shared_folders() -> [PathBuf; 3] {
    ["/var/tmp".into(), std::env::temp_dir(), "/dev/shm".into()]
}

pub fn user_id() -> u32 {
    geteuid().as_raw()
}

/// Makes a folder that only this user can write, and refuses one that another user has prepared.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let created = DirBuilder::new().mode(0o755).create(folder);
    let found = folder.symlink_metadata().map_err(|error| created.err().unwrap_or(error))?;
    if found.is_dir() && found.uid() == user_id() && found.mode() & WRITABLE_BY_OTHERS == 0 {
        Ok(())
    } else {
        Err(io::Error::other("it is not a folder that only you can write"))
    }
}

/// How the executable at `path` gains privileges when this user runs it, in words that follow its name.
pub fn gained_privileges(path: &Path) -> Option<&'static str> {
    let file = path.metadata().ok()?;
    let mode = Mode::from_raw_mode(file.mode());
    if mode.contains(Mode::SUID) && file.uid() != getuid().as_raw() {
        Some("is setuid")
    } else if mode.contains(Mode::SGID) && file.gid() != getgid().as_raw() {
        Some("is setgid")
    } else if !getuid().is_root() && getxattr(path, "security.capability", &mut [0_u8; 0][..]).is_ok() {
        Some("has file capabilities")
    } else {
        None
    }
}
