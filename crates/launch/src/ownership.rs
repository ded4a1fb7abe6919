//! Keeps two commands from writing one path at once.
//!
//! The lock is on the path's folder, at a byte that the file's name chooses. So the file need not
//! exist, it can be replaced, and a command that is killed leaves no lock file behind.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::Duration;

use shaderprof_os::locks::{Byte, Holder, Mode};
use xxhash_rust::xxh3::xxh3_64;

const ATTEMPTS: u32 = 5;
const MAX_PAUSE_MICROSECONDS: u64 = 20_000;

/// The right to write one path, until this is dropped.
pub struct OwnedPath {
    /// It is `None` where the folder cannot be locked, which must not keep a command from working.
    _folder: Option<File>,
}

fn lock_of(path: &Path) -> Option<(File, Byte)> {
    let byte = Byte::at_hash(xxh3_64(path.file_name()?.as_encoded_bytes()));
    Some((File::open(path.parent()?).ok()?, byte))
}

impl OwnedPath {
    /// Takes the absolute `path`, unless another command has it.
    pub fn take(path: &Path) -> Option<Self> {
        let Some((folder, byte)) = lock_of(path) else { return Some(Self { _folder: None }) };
        // A folder takes only shared locks, so each command sets one and then looks for another.
        // Two that start together both step back, for different times.
        for attempt in 0..ATTEMPTS {
            let _ = byte.try_lock(&folder, Holder::OpenFile, Mode::Shared);
            if !matches!(byte.other_holder(&folder), Ok(Some(_))) {
                return Some(Self { _folder: Some(folder) });
            }
            byte.unlock(&folder, Holder::OpenFile);
            std::thread::sleep(Duration::from_micros(RandomState::new().hash_one(attempt) % MAX_PAUSE_MICROSECONDS));
        }
        None
    }

    pub fn is_taken(path: &Path) -> bool {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        lock_of(&path).is_some_and(|(folder, byte)| matches!(byte.other_holder(&folder), Ok(Some(_))))
    }
}
