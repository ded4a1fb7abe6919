//! `.spcap`: a tar archive of a JSON manifest, the module, and zstd-compressed contents.
//!
//! Members are looked up by names that we form, and never unpacked to paths.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use shaderprof_spirv::MAX_MODULE_BYTES;

use crate::file::{Extent, length};
use crate::{Contents, Dispatch, Error, Part, Side, Stream, write_atomically};

const VERSION: u64 = 1;
const MANIFEST: &str = "manifest.json";
const MODULE: &str = "shader.spv";
const MAX_MANIFEST_BYTES: u64 = 64 << 20;
const MAX_MEMBERS: u64 = 1 << 20;
/// A frame cannot make the decoder allocate more than 2 to this power.
const MAX_WINDOW_LOG: u32 = 24;
const TAR_BLOCK: u64 = 512;

#[derive(Serialize, Deserialize)]
struct Manifest<D> {
    version: u64,
    /// The members that hold contents.
    contents: Vec<String>,
    dispatch: D,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

fn member_name(part: Part, side: Side) -> String {
    format!("{part}.{}.zst", if side == Side::Input { "in" } else { "out" })
}

fn sides(dispatch: &Dispatch) -> impl Iterator<Item = (Part, Side)> + use<> {
    dispatch.parts().flat_map(|part| [(part, Side::Input), (part, Side::Output)])
}

/// Writes a capture. `progress` is told the bytes done and the bytes in all.
pub fn write(
    path: &Path,
    dispatch: &Dispatch,
    contents: &dyn Contents,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), Error> {
    let mut stored = Vec::new();
    for (part, side) in sides(dispatch) {
        stored.extend(contents.open(part, side)?.map(|_| (part, side)));
    }
    let names = stored.iter().map(|&(part, side)| member_name(part, side)).collect();
    let manifest = Manifest { version: VERSION, contents: names, dispatch };
    let manifest = serde_json::to_vec_pretty(&manifest).map_err(io::Error::from)?;
    Error::check_limit("the size of its manifest", manifest.len() as u64, MAX_MANIFEST_BYTES)?;
    let total = stored.iter().map(|&(part, _)| dispatch.size_of(part)).sum();

    write_atomically(path, |file| {
        let mut archive = tar::Builder::new(file);
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        for (name, bytes) in [(MANIFEST, &manifest[..]), (MODULE, &dispatch.shader.module)] {
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, name, bytes)?;
        }
        let mut done = 0;
        for (part, side) in stored {
            let Some(mut source) = contents.open(part, side)? else { continue };
            let mut encoder = zstd::Encoder::new(archive.append_writer(&mut header, member_name(part, side))?, 1)?;
            encoder.include_checksum(true)?;
            encoder.set_pledged_src_size(Some(dispatch.size_of(part)))?;
            while let copied @ 1.. = io::copy(&mut source.by_ref().take(16 << 20), &mut encoder)? {
                done += copied;
                progress(done, total);
            }
            encoder.finish()?.finish()?;
        }
        Ok(archive.into_inner()?.flush()?)
    })
}

/// The contents of an open capture.
pub struct Archive {
    file: File,
    /// Each member with the size that it must decompress to.
    members: HashMap<(Part, Side), (Extent, u64)>,
}

pub fn open(path: &Path) -> Result<(Dispatch, Archive), Error> {
    let file = File::open(path)?;
    let extents = list_members(&file)?;
    let extent = |name: &str| extents.get(name).copied().ok_or_else(|| Error::Cut(format!("{name} is missing")));
    let read = |name, what, limit| {
        let extent = extent(name)?;
        Error::check_limit(what, extent.size, limit)?;
        let mut bytes = Vec::new();
        extent.read(&file).read_to_end(&mut bytes)?;
        Ok::<_, Error>(bytes)
    };

    let json = read(MANIFEST, "the size of its manifest", MAX_MANIFEST_BYTES)?;
    let damaged = |error| Error::Damaged(format!("{MANIFEST}: {error}"));
    let Versioned { version } = serde_json::from_slice(&json).map_err(damaged)?;
    if version > VERSION {
        return Err(Error::Newer(version));
    }
    let Manifest::<Dispatch> { contents, mut dispatch, .. } = serde_json::from_slice(&json).map_err(damaged)?;
    dispatch.shader.module = read(MODULE, "the size of its module", MAX_MODULE_BYTES as u64)?.into();
    if dispatch.shader.computed_hash() != dispatch.shader.hash {
        return Err(Error::Damaged(format!("{MODULE} does not have the hash that the manifest gives")));
    }
    dispatch.check()?;

    let known: HashMap<String, (Part, Side)> = sides(&dispatch).map(|key| (member_name(key.0, key.1), key)).collect();
    let mut members = HashMap::new();
    for name in contents {
        let &key = known.get(&name).ok_or_else(|| Error::Damaged(format!("{name:?} belongs to no resource")))?;
        let (extent, size) = (extent(&name)?, dispatch.size_of(key.0));
        check_frame(&file, extent, size).map_err(|problem| Error::Damaged(format!("{name} {problem}")))?;
        members.insert(key, (extent, size));
    }
    Ok((dispatch, Archive { file, members }))
}

fn list_members(file: &File) -> Result<HashMap<String, Extent>, Error> {
    let file_length = length(file)?;
    let cut = || Error::Cut(format!("it ends after {file_length} bytes"));
    if !file_length.is_multiple_of(TAR_BLOCK) {
        return Err(cut());
    }
    let mut extents = HashMap::new();
    let mut archive = tar::Archive::new(file);
    // Raw: a long-name record would be read into memory at whatever size it claims.
    for (count, entry) in archive.entries_with_seek()?.raw(true).enumerate() {
        Error::check_limit("the number of its members", count as u64, MAX_MEMBERS)?;
        let entry = entry.map_err(|_| Error::Damaged("a member's header is not valid".into()))?;
        let extent = Extent { offset: entry.raw_file_position(), size: entry.size() };
        // An archive ends with two empty blocks.
        if extent.offset.saturating_add(extent.size).saturating_add(2 * TAR_BLOCK) > file_length {
            return Err(cut());
        }
        extents.insert(String::from_utf8_lossy(&entry.path_bytes()).into_owned(), extent);
    }
    Ok(extents)
}

/// Refuses a wrong size before any memory is allocated for it.
fn check_frame(file: &File, extent: Extent, size: u64) -> Result<(), String> {
    const FRAME_HEADER_BYTES: u64 = 18;
    /// A zstd block of 4 bytes stands for at most 128 KiB.
    const MAX_RATIO: u64 = 1 << 15;
    let mut header = Vec::new();
    extent.read(file).take(FRAME_HEADER_BYTES).read_to_end(&mut header).map_err(|error| error.to_string())?;
    match zstd::zstd_safe::get_frame_content_size(&header) {
        Err(_) => Err("is not zstd data".into()),
        Ok(Some(declared)) if declared != size => Err(format!("holds {declared} bytes, and its resource has {size}")),
        _ if size / MAX_RATIO > extent.size => Err(format!("is too short to hold {size} bytes")),
        _ => Ok(()),
    }
}

impl Archive {
    /// It was extracted from a trace, or its dispatch has no resources.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}

impl Contents for Archive {
    fn open(&self, part: Part, side: Side) -> io::Result<Option<Stream<'_>>> {
        let Some(&(extent, size)) = self.members.get(&(part, side)) else { return Ok(None) };
        let mut decoder = zstd::Decoder::new(extent.read(&self.file))?;
        decoder.window_log_max(MAX_WINDOW_LOG)?;
        Ok(Some(Box::new(Member { decoder, left: size, name: member_name(part, side) })))
    }
}

/// Yields exactly a member's size, and tests its checksum along with its last byte.
struct Member<R> {
    decoder: R,
    left: u64,
    name: String,
}

impl<R: Read> Member<R> {
    fn read_checked(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.by_ref().take(self.left).read(buffer)?;
        self.left -= count as u64;
        let ends_early = count == 0 && self.left > 0 && !buffer.is_empty();
        if ends_early || (self.left == 0 && self.decoder.read(&mut [0])? > 0) {
            return Err(io::Error::other("its size is not its resource's"));
        }
        Ok(count)
    }
}

impl<R: Read> Read for Member<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_checked(buffer).map_err(|error| io::Error::other(Error::Damaged(format!("{}: {error}", self.name))))
    }
}
