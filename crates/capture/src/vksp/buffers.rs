//! `.buffers`: the initial contents of a module's bindings, each as a whole allocation.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use shaderprof_base::{DispatchId, write_atomically};

use super::{Imported, suffixed};
use crate::file::{Extent, length};
use crate::{BufferRange, Contents, Error, Image, Part, Plane, Side, Stream};

pub(crate) const BUFFERS_MAGIC: u32 = 0x766B_7370;
const VERSION: u32 = 1;
const END: [u32; 3] = [u32::MAX; 3];
const HEADER_BYTES: u64 = 12;
/// The value of `VK_IMAGE_TILING_LINEAR`.
const LINEAR_TILING: i32 = 1;

/// Gives the row and slice pitch that an image would have with linear tiling on the device in use, if it can have that.
pub type Pitches<'a> = &'a dyn Fn(&Image) -> Option<(u64, u64)>;

/// One binding's entry in a `.buffers` file, which holds the `memory_size` bytes of its whole allocation.
#[derive(Clone, Debug)]
pub struct Entry {
    pub set: u32,
    pub binding: u32,
    pub memory_size: u64,
    pub place: Place,
}

/// Where a binding's resource lies in its allocation.
#[derive(Clone, Debug)]
pub enum Place {
    Buffer(BufferRange),
    Image { index: usize, image: Image, offset: u64 },
}

/// Runs of bytes of equal length inside an entry. A buffer's range is one run, and an image has one for each row of its
/// level 0 and layer 0.
#[derive(Clone, Copy, Default)]
struct Runs {
    offset: u64,
    bytes: u64,
    rows: u64,
    row_pitch: u64,
    slices: u64,
    slice_pitch: u64,
}

impl Runs {
    fn one(offset: u64, bytes: u64) -> Self {
        Self { offset, bytes, rows: 1, slices: 1, ..Self::default() }
    }

    fn starts(self) -> impl Iterator<Item = u64> {
        let row_starts =
            move |slice| (0..self.rows).map(move |row| self.offset + slice * self.slice_pitch + row * self.row_pitch);
        (0..self.slices).flat_map(row_starts)
    }

    fn end(self) -> u128 {
        let last = |count: u64, pitch: u64| u128::from(count.saturating_sub(1)) * u128::from(pitch);
        u128::from(self.offset)
            + last(self.slices, self.slice_pitch)
            + last(self.rows, self.row_pitch)
            + u128::from(self.bytes)
    }
}

impl Entry {
    pub fn part(&self) -> Part {
        match self.place {
            Place::Buffer(range) => Part::Buffer(range.buffer),
            Place::Image { index, .. } => Part::Image(index),
        }
    }

    /// Where the bytes that the descriptor covers lie in the entry.
    fn runs(&self, pitches: Pitches) -> io::Result<Runs> {
        let (image, offset) = match &self.place {
            Place::Buffer(range) => return Ok(Runs::one(range.offset, range.size)),
            Place::Image { image, offset, .. } => (image, *offset),
        };
        let Some(plane @ Plane { level: 0, base_layer: 0, .. }) = image.planes.first() else {
            return Ok(Runs::default());
        };
        let (bytes, rows) = image.rows(plane);
        let runs = |(row_pitch, slice_pitch)| Runs {
            offset,
            bytes,
            rows,
            row_pitch,
            slices: image.extent[2].into(),
            slice_pitch,
        };
        let layouts = pitches(image).into_iter().chain([(bytes, bytes * rows)]);
        layouts.map(runs).find(|runs| runs.end() <= self.memory_size.into()).ok_or_else(|| {
            io::Error::other(format!(
                "the image at set {} binding {} is larger than its memorySize",
                self.set, self.binding
            ))
        })
    }

    /// Writes the entry's `memory_size` bytes from the bytes that its descriptor covers.
    pub fn write(&self, mut covered: impl Read, pitches: Pitches, output: &mut dyn Write) -> io::Result<()> {
        let runs = self.runs(pitches)?;
        let mut position = 0;
        for start in runs.starts() {
            io::copy(&mut io::repeat(0).take(start.saturating_sub(position)), output)?;
            io::copy(&mut covered.by_ref().chain(io::repeat(0)).take(runs.bytes), output)?;
            position = start + runs.bytes;
        }
        io::copy(&mut io::repeat(0).take(self.memory_size.saturating_sub(position)), output).map(drop)
    }

    /// The file next to `module` that holds this entry alone.
    pub fn file_beside(&self, module: &Path) -> std::path::PathBuf {
        suffixed(module, &format!(".buffers.{}.{}", self.set, self.binding))
    }
}

fn write_words(output: &mut dyn Write, words: [u32; 3]) -> io::Result<()> {
    output.write_all(words.map(u32::to_le_bytes).as_flattened())
}

/// Writes `MODULE.buffers`. `write_entry` supplies each entry's `memory_size` bytes.
pub fn write_buffers(
    module: &Path,
    imported: &Imported,
    mut write_entry: impl FnMut(&Entry, &mut dyn Write) -> Result<(), Error>,
) -> Result<(), Error> {
    write_atomically(&suffixed(module, ".buffers"), |output| {
        write_words(output, [BUFFERS_MAGIC, VERSION, imported.dispatch.id.0 as u32])?;
        for entry in &imported.entries {
            write_words(output, [entry.set, entry.binding, entry.memory_size as u32])?;
            write_entry(entry, output)?;
        }
        Ok(write_words(output, END)?)
    })
}

/// Joins the files `MODULE.buffers.SET.BINDING` into `MODULE.buffers`.
pub fn merge_buffers(module: &Path, imported: &Imported) -> Result<(), Error> {
    write_buffers(module, imported, |entry, output| {
        let path = entry.file_beside(module);
        let unusable = |problem: String| {
            let next = "write it with VKSP_EXTRACT_BUFFERS_FROM and VKSP_EXTRACT_MULTIPLE_BUFFERS set";
            Error::Unusable(format!("{}: {problem}; {next}", path.display()))
        };
        let file = File::open(&path).map_err(|error| unusable(error.to_string()))?;
        let size = length(&file)?;
        if size != entry.memory_size {
            return Err(unusable(format!("it has {size} bytes, and the module says {}", entry.memory_size)));
        }
        Ok(io::copy(&mut file.take(size), output).map(drop)?)
    })
}

/// An open `.buffers` file that fits a module.
pub struct BuffersFile {
    file: File,
    /// Where each part's bytes lie, counted from the file's start.
    parts: HashMap<Part, Runs>,
    pub notes: Vec<String>,
}

impl BuffersFile {
    pub fn open(path: &Path, imported: &Imported, pitches: Pitches) -> Result<Self, Error> {
        let file = File::open(path)?;
        let file_length = length(&file)?;
        let cut = || Error::Cut(format!("it ends after {file_length} bytes"));
        let words_at = |offset| {
            let mut words = [[0; 4]; 3];
            Extent { offset, size: HEADER_BYTES }
                .read(&file)
                .read_exact(words.as_flattened_mut())
                .map_err(|_| cut())?;
            Ok::<_, Error>(words.map(u32::from_le_bytes))
        };
        let mismatch =
            |problem: String| Error::Unusable(format!("{problem}; use the file that was written for this module"));
        match words_at(0)? {
            [BUFFERS_MAGIC, VERSION, id] if DispatchId(id.into()) == imported.dispatch.id => {}
            [BUFFERS_MAGIC, VERSION, id] => {
                return Err(mismatch(format!("it is for dispatch {id}, and the module for {}", imported.dispatch.id)));
            }
            [BUFFERS_MAGIC, version, _] => return Err(Error::Newer(version.into())),
            _ => return Err(mismatch("it is not a .buffers file".into())),
        }

        let mut wanted: HashMap<_, _> =
            imported.entries.iter().map(|entry| ((entry.set, entry.binding), entry)).collect();
        let (mut parts, mut notes) = (HashMap::new(), Vec::new());
        let mut offset = HEADER_BYTES;
        loop {
            let header @ [set, binding, size] = words_at(offset)?;
            if header == END {
                break;
            }
            offset += HEADER_BYTES;
            let entry = wanted.remove(&(set, binding));
            let entry = entry
                .ok_or_else(|| mismatch(format!("the module has no place for its set {set} binding {binding}")))?;
            if entry.memory_size != u64::from(size) {
                let expected = entry.memory_size;
                return Err(mismatch(format!(
                    "its set {set} binding {binding} has {size} bytes, and the module's {expected}"
                )));
            }
            let runs = match &entry.place {
                Place::Buffer(_) => Runs::one(0, entry.memory_size),
                Place::Image { image, .. } => {
                    if image.tiling != LINEAR_TILING {
                        notes.push(format!(
                            "The image at set {set} binding {binding} has optimal tiling and is read as linear. That \
                             is right for a file from shaderprof's layer on this driver, and may not be for others."
                        ));
                    }
                    entry.runs(pitches)?
                }
            };
            parts.insert(entry.part(), Runs { offset: offset + runs.offset, ..runs });
            offset += entry.memory_size;
        }
        if let Some((set, binding)) = wanted.into_keys().min() {
            return Err(mismatch(format!("it has nothing for set {set} binding {binding}")));
        }
        Ok(Self { file, parts, notes })
    }
}

impl Contents for BuffersFile {
    fn open(&self, part: Part, side: Side) -> io::Result<Option<Stream<'_>>> {
        let Some(&runs) = self.parts.get(&part).filter(|_| side == Side::Input) else { return Ok(None) };
        let readers = runs.starts().map(move |offset| Extent { offset, size: runs.bytes }.read(&self.file));
        // Levels and layers that the file does not hold are zero.
        Ok(Some(Box::new(Joined(readers.peekable()).chain(io::repeat(0)))))
    }
}

/// Reads several streams one after another.
struct Joined<I: Iterator>(std::iter::Peekable<I>);

impl<I: Iterator<Item: Read>> Read for Joined<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(reader) = self.0.peek_mut() {
            match reader.read(buffer)? {
                0 if !buffer.is_empty() => self.0.next(),
                count => return Ok(count),
            };
        }
        Ok(0)
    }
}
