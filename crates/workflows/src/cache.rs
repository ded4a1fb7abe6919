//! Where embedded files are unpacked and scratch files go: the user's cache, or else the first other
//! place that works. A service's home may be missing, read-only or full.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use shaderprof_base::write_atomically;
use shaderprof_os::files::{create_private_folder, shared_folders, user_id};
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3Default;

/// A file that is part of the binary.
pub struct EmbeddedFile<'a> {
    /// The path is relative to the folder that the file is unpacked into.
    path: &'a str,
    bytes: &'a [u8],
    /// These bytes stand for the contents in the hash that names the folder.
    fingerprint: &'a [u8],
}

impl<'a> EmbeddedFile<'a> {
    pub fn new(path: &'a str, bytes: &'a [u8]) -> Self {
        Self { path, bytes, fingerprint: bytes }
    }

    /// A large file comes with a hash from the build, so that it is not hashed at every start.
    pub fn with_hash(path: &'a str, bytes: &'a [u8], hash: &'a str) -> Self {
        Self { path, bytes, fingerprint: hash.as_bytes() }
    }

    /// Compares through a small buffer, because filling one of the file's size takes longer than the comparison.
    fn is_intact_at(&self, path: &Path) -> bool {
        const CHUNK_BYTES: usize = 1 << 16;
        let has_its_size = path.metadata().is_ok_and(|found| found.is_file() && found.len() == self.bytes.len() as u64);
        let mut buffer = vec![0; CHUNK_BYTES];
        has_its_size
            && File::open(path).is_ok_and(|mut file| {
                self.bytes.chunks(CHUNK_BYTES).all(|expected| {
                    let found = &mut buffer[..expected.len()];
                    file.read_exact(found).is_ok() && found == expected
                })
            })
    }
}

/// Calls `attempt` with each of our folders in turn, until it succeeds. `what` names what is to go there.
pub fn in_first_usable<T>(what: &str, attempt: impl Fn(&Path) -> io::Result<T>) -> Result<T> {
    let cache = dirs::cache_dir().map(|cache| (cache.join("shaderprof"), false));
    let others = dirs::runtime_dir().into_iter().chain(shared_folders());
    let others = others.map(|place| (place.join(format!("shaderprof-{}", user_id())), true));
    let mut failures = String::new();
    for (folder, is_in_shared_place) in cache.into_iter().chain(others) {
        // Programs load code from this folder, so it must not be one that another user has prepared.
        let made = if is_in_shared_place { create_private_folder(&folder) } else { fs::create_dir_all(&folder) };
        match made.and_then(|()| attempt(&std::path::absolute(&folder)?)) {
            Ok(result) => return Ok(result),
            Err(error) => failures += &format!("\n  {}: {error}", folder.display()),
        }
    }
    bail!("there is no place for {what}; set XDG_CACHE_HOME to a folder that you can write. These failed:{failures}")
}

/// Unpacks `files` into a folder in `place` that is named by their contents, so that versions never
/// mix. Intact files are left alone, so that a build which depends on them stays fresh.
pub fn unpack(place: &Path, name: &str, files: &[EmbeddedFile]) -> io::Result<PathBuf> {
    let mut hash = Xxh3Default::new();
    for file in files {
        hash.update(file.path.as_bytes());
        hash.update(file.fingerprint);
    }
    let folder = place.join(format!("{name}-{:016x}", hash.digest()));
    for file in files {
        let path = folder.join(file.path);
        if !file.is_intact_at(&path) {
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            write_atomically(&path, |output| output.write_all(file.bytes))?;
        }
    }
    Ok(folder)
}

/// Makes a folder that has some room in it. It is deleted when the result is dropped.
pub fn scratch_folder() -> Result<TempDir> {
    const LEAST_ROOM: usize = 1 << 16;
    let attempt = |place: &Path| {
        let folder = tempfile::Builder::new().prefix("shaderprof-scratch-").tempdir_in(place)?;
        tempfile::tempfile_in(&folder)?.write_all(&vec![0; LEAST_ROOM])?;
        Ok(folder)
    };
    attempt(&std::env::temp_dir()).or_else(|_| in_first_usable("scratch files", attempt))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_unpacked_again_and_another_version_gets_another_folder() {
        let (place, bytes) = (TempDir::new().unwrap(), vec![7; 200_000]);
        let unpack = |hash| unpack(place.path(), "test", &[EmbeddedFile::with_hash("a/b", &bytes, hash)]).unwrap();
        let path = unpack("1").join("a/b");
        let last_byte_changed = [&bytes[1..], &[8]].concat();
        for damaged in [last_byte_changed, bytes[1..].to_vec(), [&bytes[..], &[7]].concat()] {
            fs::write(&path, damaged).unwrap();
            assert!(fs::read(unpack("1").join("a/b")).unwrap() == bytes);
        }
        assert_ne!(unpack("1"), unpack("2"));
    }
}
