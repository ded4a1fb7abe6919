//! `.spcap`: a tar archive of a JSON manifest, the module, and zstd-compressed contents.
//!
//! Members are only looked up by names that this module forms, and are never unpacked to paths on the disk.
//!
//! A member takes at least 1 KiB, and a descriptor some 200 bytes of JSON. So a dispatch with many
//! descriptors is written as version 2, which compresses the manifest and packs small contents together.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use shaderprof_base::write_atomically;
use shaderprof_spirv::MAX_MODULE_BYTES;

use crate::file::{Extent, length};
use crate::{Contents, Dispatch, Error, Part, Side, Stream};

const PLAIN_VERSION: u64 = 1;
const PACKED_VERSION: u64 = 2;
/// A dispatch with more descriptors and address ranges than this is written as version 2.
const MAX_PLAIN_RANGES: usize = 64;
/// In version 2, contents that are smaller than this share a member with others. Such a member is called a pack.
const SMALL_BYTES: u64 = 64 << 10;
const MAX_PACK_BYTES: u64 = 1 << 20;
const MANIFEST: &str = "manifest.json";
const COMPRESSED_MANIFEST: &str = "manifest.json.zst";
const MODULE: &str = "shader.spv";
const MAX_MANIFEST_BYTES: u64 = 256 << 20;
const MAX_MEMBERS: u64 = 1 << 20;
/// A zstd frame cannot make the decoder allocate more bytes than 2 to this power.
const MAX_WINDOW_LOG: u32 = 24;
const TAR_BLOCK: u64 = 512;

#[derive(Serialize, Deserialize)]
struct Manifest<D> {
    version: u64,
    /// The names of the members that hold contents.
    contents: Vec<String>,
    /// For each pack, the contents that it holds in order, under the names that they would have as members.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    packs: Vec<Vec<String>>,
    dispatch: D,
}

/// The part of a manifest that every version has.
#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u64,
}

/// Names the input or the output of one resource.
type ContentKey = (Part, Side);

fn member_name((part, side): ContentKey) -> String {
    format!("{part}.{}.zst", if side == Side::Input { "in" } else { "out" })
}

fn pack_name(index: usize) -> String {
    format!("pack-{index}.zst")
}

fn content_keys(dispatch: &Dispatch) -> impl Iterator<Item = ContentKey> + use<> {
    dispatch.parts().flat_map(|part| [(part, Side::Input), (part, Side::Output)])
}

/// Divides small contents among packs. An output follows its input, so that compression can find what the dispatch left
/// unchanged.
fn into_packs(dispatch: &Dispatch, small: Vec<ContentKey>) -> Vec<Vec<ContentKey>> {
    let (mut packs, mut room) = (Vec::<Vec<ContentKey>>::new(), 0);
    for key in small {
        let size = dispatch.size_of(key.0);
        match packs.last_mut() {
            Some(pack) if size <= room => pack.push(key),
            _ => {
                packs.push(vec![key]);
                room = MAX_PACK_BYTES;
            }
        }
        room -= size;
    }
    packs
}

/// Writes a capture. `progress` is told how many bytes are done, and how many there are in all.
pub fn write(
    path: &Path,
    dispatch: &Dispatch,
    contents: &dyn Contents,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), Error> {
    let mut stored = Vec::new();
    for (part, side) in content_keys(dispatch) {
        if contents.open(part, side)?.is_some() {
            stored.push((part, side));
        }
    }
    let size_of = |keys: &[ContentKey]| keys.iter().map(|key| dispatch.size_of(key.0)).sum::<u64>();
    let total = size_of(&stored);
    let is_packed = dispatch.descriptors().count() + dispatch.addresses.len() > MAX_PLAIN_RANGES;
    let (small, large): (Vec<ContentKey>, Vec<ContentKey>) =
        stored.into_iter().partition(|key| is_packed && dispatch.size_of(key.0) < SMALL_BYTES);
    let packs = into_packs(dispatch, small);
    Error::check_limit("the number of its members", (large.len() + packs.len() + 3) as u64, MAX_MEMBERS)?;

    let names = |keys: &Vec<ContentKey>| keys.iter().copied().map(member_name).collect();
    let version = if is_packed { PACKED_VERSION } else { PLAIN_VERSION };
    let manifest = Manifest { version, contents: names(&large), packs: packs.iter().map(names).collect(), dispatch };
    let json = if is_packed { serde_json::to_vec(&manifest) } else { serde_json::to_vec_pretty(&manifest) };
    let json = json.map_err(io::Error::from)?;
    Error::check_limit("the size of its manifest", json.len() as u64, MAX_MANIFEST_BYTES)?;

    write_atomically(path, |file| {
        let mut archive = tar::Builder::new(file);
        if is_packed {
            // Any release can read this much, and say that the file is newer than itself.
            let head = serde_json::to_vec_pretty(&Versioned { version }).map_err(io::Error::from)?;
            append(&mut archive, MANIFEST, &head)?;
            append_compressed(&mut archive, COMPRESSED_MANIFEST, json.len() as u64, |member| member.write_all(&json))?;
        } else {
            append(&mut archive, MANIFEST, &json)?;
        }
        append(&mut archive, MODULE, &dispatch.shader.module)?;

        let members = large.chunks(1).map(|alone| (member_name(alone[0]), alone));
        let packs = packs.iter().enumerate().map(|(index, keys)| (pack_name(index), &keys[..]));
        let mut done = 0;
        for (name, keys) in members.chain(packs) {
            append_compressed(&mut archive, &name, size_of(keys), |member| {
                for &(part, side) in keys {
                    let Some(mut source) = contents.open(part, side)? else { continue };
                    while let copied @ 1.. = io::copy(&mut source.by_ref().take(16 << 20), member)? {
                        done += copied;
                        progress(done, total);
                    }
                }
                Ok(())
            })?;
        }
        Ok(archive.into_inner()?.flush()?)
    })
}

fn header() -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o644);
    header
}

fn append(archive: &mut tar::Builder<impl Write>, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut header = header();
    header.set_size(bytes.len() as u64);
    archive.append_data(&mut header, name, bytes)
}

/// Appends a compressed member. It fails unless `write` gives exactly `size` bytes.
fn append_compressed(
    archive: &mut tar::Builder<impl Write + Seek>,
    name: &str,
    size: u64,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut header = header();
    let mut encoder = zstd::Encoder::new(archive.append_writer(&mut header, name)?, 1)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(size))?;
    write(&mut encoder)?;
    encoder.finish()?.finish()
}

/// The contents of an open capture.
pub struct Archive {
    file: File,
    places: HashMap<ContentKey, Place>,
    packs: Vec<Compressed>,
    /// The index and the bytes of the pack that was read last. Resources are mostly read in order.
    unpacked: RefCell<Option<(usize, Vec<u8>)>>,
}

/// Where a resource's contents lie in the archive.
enum Place {
    Member(Compressed),
    Packed { pack: usize, bytes: std::ops::Range<usize> },
}

/// A member, with the size that it must decompress to.
struct Compressed {
    name: String,
    extent: Extent,
    size: u64,
}

/// Opens a capture, and checks its dispatch and the sizes of its members. The contents are read only when asked for.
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
    let Manifest::<Dispatch> { contents, packs, mut dispatch, .. } = match serde_json::from_slice(&json) {
        Ok(Versioned { version: ..PACKED_VERSION }) => serde_json::from_slice(&json).map_err(damaged)?,
        Ok(Versioned { version: PACKED_VERSION }) => read_compressed_manifest(&file, extent(COMPRESSED_MANIFEST)?)?,
        Ok(Versioned { version }) => return Err(Error::Newer(version)),
        Err(error) => return Err(damaged(error)),
    };
    dispatch.shader.module = read(MODULE, "the size of its module", MAX_MODULE_BYTES as u64)?.into();
    if dispatch.shader.computed_hash() != dispatch.shader.hash {
        return Err(Error::Damaged(format!("{MODULE} does not have the hash that the manifest gives")));
    }
    dispatch.check()?;

    let known: HashMap<String, ContentKey> = content_keys(&dispatch).map(|key| (member_name(key), key)).collect();
    let key_of =
        |name: &str| known.get(name).copied().ok_or_else(|| Error::Damaged(format!("{name:?} belongs to no resource")));
    let member = |name: String, size| Compressed::checked(&file, extent(&name)?, name, size);
    let mut places = HashMap::new();
    for name in contents {
        let key = key_of(&name)?;
        places.insert(key, Place::Member(member(name, dispatch.size_of(key.0))?));
    }
    let mut members = Vec::new();
    for (pack, names) in packs.iter().enumerate() {
        let mut end = 0;
        for name in names {
            let (key, start) = (key_of(name)?, end);
            end += dispatch.size_of(key.0);
            Error::check_limit("the size of a pack", end, MAX_PACK_BYTES)?;
            places.insert(key, Place::Packed { pack, bytes: start as usize..end as usize });
        }
        members.push(member(pack_name(pack), end)?);
    }
    Ok((dispatch, Archive { file, places, packs: members, unpacked: RefCell::default() }))
}

fn read_compressed_manifest(file: &File, extent: Extent) -> Result<Manifest<Dispatch>, Error> {
    let damaged = |problem: String| Error::Damaged(format!("{COMPRESSED_MANIFEST}: {problem}"));
    let size = declared_size(file, extent).map_err(damaged)?.ok_or_else(|| damaged("it has no size".into()))?;
    Error::check_limit("the size of its manifest", size, MAX_MANIFEST_BYTES)?;
    let member = Compressed::checked(file, extent, COMPRESSED_MANIFEST.into(), size)?;
    serde_json::from_reader(BufReader::new(member.open(file)?))
        .map_err(|error| if error.is_io() { Error::Io(error.into()) } else { damaged(error.to_string()) })
}

fn list_members(file: &File) -> Result<HashMap<String, Extent>, Error> {
    let file_length = length(file)?;
    let cut = || Error::Cut(format!("it ends after {file_length} bytes"));
    if !file_length.is_multiple_of(TAR_BLOCK) {
        return Err(cut());
    }
    let mut extents = HashMap::new();
    let mut archive = tar::Archive::new(file);
    // The entries are read raw, because a long-name record would be read into memory at whatever size it claims.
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

/// The size that a zstd member's header says it decompresses to.
fn declared_size(file: &File, extent: Extent) -> Result<Option<u64>, String> {
    const FRAME_HEADER_BYTES: u64 = 18;
    let mut header = Vec::new();
    extent.read(file).take(FRAME_HEADER_BYTES).read_to_end(&mut header).map_err(|error| error.to_string())?;
    zstd::zstd_safe::get_frame_content_size(&header).map_err(|_| "is not zstd data".into())
}

impl Compressed {
    /// Refuses a member of the wrong size, before any memory is allocated for it.
    fn checked(file: &File, extent: Extent, name: String, size: u64) -> Result<Self, Error> {
        /// A zstd block of 4 bytes stands for at most 128 KiB.
        const MAX_RATIO: u64 = 1 << 15;
        let problem = match declared_size(file, extent) {
            Err(problem) => problem,
            Ok(Some(declared)) if declared != size => format!("holds {declared} bytes, and its resource has {size}"),
            _ if size / MAX_RATIO > extent.size => format!("is too short to hold {size} bytes"),
            _ => return Ok(Self { name, extent, size }),
        };
        Err(Error::Damaged(format!("{name} {problem}")))
    }

    fn open<'a>(&self, file: &'a File) -> io::Result<Stream<'a>> {
        let mut decoder = zstd::Decoder::new(self.extent.read(file))?;
        decoder.window_log_max(MAX_WINDOW_LOG)?;
        Ok(Box::new(Member { decoder, left: self.size, name: self.name.clone() }))
    }
}

impl Archive {
    /// Whether the capture has no contents, because it was extracted from a trace or its dispatch has no resources.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }
}

impl Contents for Archive {
    fn open(&self, part: Part, side: Side) -> io::Result<Option<Stream<'_>>> {
        let (pack, range) = match self.places.get(&(part, side)) {
            None => return Ok(None),
            Some(Place::Member(member)) => return member.open(&self.file).map(Some),
            Some(Place::Packed { pack, bytes }) => (*pack, bytes.clone()),
        };
        let mut unpacked = self.unpacked.borrow_mut();
        let (_, bytes) = match &mut *unpacked {
            Some(last) if last.0 == pack => last,
            other => {
                let mut bytes = Vec::new();
                self.packs[pack].open(&self.file)?.read_to_end(&mut bytes)?;
                other.insert((pack, bytes))
            }
        };
        Ok(Some(Box::new(Cursor::new(bytes[range].to_vec()))))
    }
}

/// Reads a member, and fails unless it has exactly the expected size. Its checksum is tested with its last byte.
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
