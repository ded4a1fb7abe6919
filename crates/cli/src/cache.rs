//! Where embedded files are unpacked and scratch files go: the user's cache, or else the first other
//! place that works. A service's home may be missing, read-only or full.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::process::geteuid;
use shaderprof_base::write_atomically;
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3Default;

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Files by their relative paths.
pub type Files<'a> = &'a [(&'a str, &'a [u8])];

/// Calls `attempt` with each of our folders in turn, until it succeeds. `what` names what is to go there.
pub fn in_first_usable<T>(what: &str, attempt: impl Fn(&Path) -> io::Result<T>) -> Result<T> {
    let cache = dirs::cache_dir().map(|cache| (cache.join("shaderprof"), false));
    // The temporary folder comes late, because a sandbox is likely to hide it.
    let others = dirs::runtime_dir().into_iter().chain(["/var/tmp".into(), std::env::temp_dir(), "/dev/shm".into()]);
    let others = others.map(|place| (place.join(format!("shaderprof-{}", geteuid().as_raw())), true));
    let mut failures = String::new();
    for (folder, is_in_shared_place) in cache.into_iter().chain(others) {
        let made = if is_in_shared_place { create_private(&folder) } else { fs::create_dir_all(&folder) };
        match made.and_then(|()| attempt(&std::path::absolute(&folder)?)) {
            Ok(result) => return Ok(result),
            Err(error) => failures += &format!("\n  {}: {error}", folder.display()),
        }
    }
    bail!("there is no place for {what}; set XDG_CACHE_HOME to a folder that you can write. These failed:{failures}")
}

/// Programs load code from this folder, so it must not be one that another user has prepared.
fn create_private(folder: &Path) -> io::Result<()> {
    let created = DirBuilder::new().mode(0o755).create(folder);
    let found = folder.symlink_metadata().map_err(|error| created.err().unwrap_or(error))?;
    if found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & WRITABLE_BY_OTHERS == 0 {
        Ok(())
    } else {
        Err(io::Error::other("it is not a folder that only you can write"))
    }
}

/// Unpacks `files` into a folder in `place` that is named by their contents, so that versions never
/// mix. Intact files are left alone, so that a build which depends on them stays fresh.
pub fn unpack(place: &Path, name: &str, files: Files) -> io::Result<PathBuf> {
    let mut hash = Xxh3Default::new();
    for (name, bytes) in files {
        hash.update(name.as_bytes());
        hash.update(bytes);
    }
    let folder = place.join(format!("{name}-{:016x}", hash.digest()));
    for &(name, bytes) in files {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|existing| existing == bytes) {
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            write_atomically(&path, |file| file.write_all(bytes))?;
        }
    }
    Ok(folder)
}

/// A folder that is deleted when this is dropped.
pub fn scratch_folder() -> Result<TempDir> {
    const LEAST_ROOM: usize = 1 << 16;
    let attempt = |place: &Path| {
        let folder = tempfile::Builder::new().prefix("shaderprof-scratch-").tempdir_in(place)?;
        tempfile::tempfile_in(&folder)?.write_all(&vec![0; LEAST_ROOM])?;
        Ok(folder)
    };
    attempt(&std::env::temp_dir()).or_else(|_| in_first_usable("scratch files", attempt))
}
