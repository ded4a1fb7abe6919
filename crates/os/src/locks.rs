//! Advisory locks on a file or on single bytes of it. They need no disk space, reach into any sandbox that
//! has the file, and end with their holder however it dies.

use std::fs::File;
use std::io;

use libc::{c_int, c_short, off_t};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, fcntl_getlk};

use crate::processes::Pid;

/// The offset of a byte that serves as a lock. It may lie past the end of the file.
#[derive(Clone, Copy)]
pub struct Byte(pub off_t);

#[derive(Clone, Copy)]
pub enum Holder {
    /// The lock is not inherited by a fork, and ends when the process closes any descriptor of the file.
    Process,
    /// The lock ends when this open file is closed.
    OpenFile,
}

#[derive(Clone, Copy)]
pub enum Mode {
    Shared,
    Exclusive,
}

impl Byte {
    /// The byte that a hash chooses.
    pub fn at_hash(hash: u64) -> Self {
        Self((hash % off_t::MAX as u64) as off_t)
    }

    fn request(self, kind: c_int) -> libc::flock {
        libc::flock {
            l_type: kind as c_short,
            l_whence: libc::SEEK_SET as c_short,
            l_start: self.0,
            l_len: 1,
            l_pid: 0,
        }
    }

    fn set(self, file: &File, holder: Holder, kind: c_int) -> nix::Result<c_int> {
        let request = self.request(kind);
        match holder {
            Holder::Process => fcntl(file, FcntlArg::F_SETLK(&request)),
            Holder::OpenFile => fcntl(file, FcntlArg::F_OFD_SETLK(&request)),
        }
    }

    /// Gives false if another holder's lock is in the way. An error means that the file system has no locks.
    pub fn try_lock(self, file: &File, holder: Holder, mode: Mode) -> io::Result<bool> {
        let kind = match mode {
            Mode::Shared => libc::F_RDLCK,
            Mode::Exclusive => libc::F_WRLCK,
        };
        match self.set(file, holder, kind) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    }

    pub fn unlock(self, file: &File, holder: Holder) {
        let _ = self.set(file, holder, libc::F_UNLCK);
    }

    /// The id of a process that has a lock here. It is 0 for an open file other than `file`, and for a process that a
    /// sandbox hides.
    pub fn other_holder(self, file: &File) -> io::Result<Option<Pid>> {
        let mut found = self.request(libc::F_WRLCK);
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut found))?;
        Ok((found.l_type != libc::F_UNLCK as c_short).then_some(found.l_pid.max(0) as Pid))
    }
}

/// Takes a lock of this process's on all of a file, without waiting. It is independent of those of [`File::lock`].
pub fn try_lock_whole(file: &File, mode: Mode) -> bool {
    let operation = match mode {
        Mode::Shared => FlockOperation::NonBlockingLockShared,
        Mode::Exclusive => FlockOperation::NonBlockingLockExclusive,
    };
    fcntl_lock(file, operation).is_ok()
}

/// Another process that has taken [`try_lock_whole`] on the file.
pub fn holder_of_whole(file: &File) -> Option<Pid> {
    let holder = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??;
    Some(rustix::process::Pid::as_raw(holder.pid) as Pid)
}
