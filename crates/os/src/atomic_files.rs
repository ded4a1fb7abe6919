//! Writes a file whole or not at all, and finds the canonical form of a path.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};

use crate::descriptors;

/// The permissions of a new file, before the user's umask is applied.
const NEW_FILE_MODE: u32 = 0o666;

/// Writes a file that has no name, and names it `path` once it is whole. A failure or a kill then
/// leaves nothing behind, and any earlier file as it was.
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<(), E> {
    let write_to = |file: &File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer)?;
        Ok::<_, E>(writer.flush()?)
    };
    // A rename would replace a device or a pipe, such as /dev/null, with a plain file. A file that
    // has no name, reached through its descriptor, has nothing to rename.
    if path.metadata().is_ok_and(|existing| !existing.is_file() || existing.nlink() == 0) {
        return write_to(&File::create(path)?);
    }
    let path = resolve_path(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut names = tempfile::Builder::new();
    names.prefix("shaderprof-").suffix(".partial").permissions(Permissions::from_mode(NEW_FILE_MODE));
    let whole = match create_unnamed(folder) {
        Some((file, descriptor_path)) => {
            write_to(&file)?;
            let link = |name: &Path| Ok(linkat(CWD, &descriptor_path, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            if link(&path).is_ok() {
                return Ok(());
            }
            // Only a rename can take an earlier file's place.
            names.make_in(folder, link)?.into_temp_path()
        }
        // This file system has no nameless files. A kill leaves the temporary one behind, so its name is not hidden.
        None => {
            let file = names.tempfile_in(folder)?;
            write_to(file.as_file())?;
            file.into_temp_path()
        }
    };
    Ok(whole.persist(path).map_err(|error| error.error)?)
}

/// Creates a file without a name, and gives the path by which it can be given one. NFS and FAT have no such files.
fn create_unnamed(folder: &Path) -> Option<(File, PathBuf)> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from(NEW_FILE_MODE)).ok()?);
    let descriptor_path = descriptors::path_of(&file);
    descriptor_path.exists().then_some((file, descriptor_path))
}

/// The canonical form of `path`, which is absolute and has no symbolic links. The file itself need not exist.
pub fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let absolute = std::path::absolute(path)?;
            let names_a_folder = absolute.as_os_str().as_encoded_bytes().ends_with(b"/");
            let (Some(folder), Some(name), false) = (absolute.parent(), absolute.file_name(), names_a_folder) else {
                return Err(error);
            };
            match absolute.read_link() {
                Ok(target) => resolve_path(&folder.join(target)),
                Err(_) => Ok(folder.canonicalize()?.join(name)),
            }
        }
        resolved => resolved,
    }
}
