//! Tells the kinds of file apart by their first bytes, and reads parts of a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use shaderprof_os::files::FileExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Empty,
    Capture,
    Trace,
    /// A Perfetto trace that another program wrote, such as the service that `record --traced` feeds.
    SystemTrace,
    Module,
    /// One of vulkan-shader-profiler's `.buffers` files.
    Buffers,
    /// Any text, which may be SPIR-V assembly.
    Text,
    Unknown,
}

impl FileKind {
    /// The first bytes of a trace: a packet that only shaderprof writes.
    pub const TRACE_MAGIC: &[u8] = b"\x0a\x0d\xca\x76\x0ashaderprof";

    pub fn of(path: &Path) -> io::Result<Self> {
        let mut head = Vec::new();
        File::open(path)?.take(64).read_to_end(&mut head)?;
        if head.is_empty() {
            return Ok(Self::Empty);
        }
        let magics = [
            (Self::TRACE_MAGIC, Self::Trace),
            (b"manifest.json\0", Self::Capture),
            (&shaderprof_spirv::MAGIC.to_le_bytes(), Self::Module),
            (&crate::vksp::BUFFERS_MAGIC.to_le_bytes(), Self::Buffers),
        ];
        // A file that ends inside its magic bytes is recognised too, so that its reader can say that it is cut short.
        if let Some(&(_, kind)) = magics.iter().find(|(magic, _)| head.starts_with(magic) || magic.starts_with(&head)) {
            return Ok(kind);
        }
        let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        if is_text {
            return Ok(Self::Text);
        }
        // Perfetto's format has no magic bytes, but each of its packets starts with the same key.
        Ok(if head.first() == Self::TRACE_MAGIC.first() { Self::SystemTrace } else { Self::Unknown })
    }
}

/// A stretch of a file. Several can be read at once, because none moves the file's position.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub offset: u64,
    pub size: u64,
}

impl Extent {
    pub(crate) fn read(self, file: &File) -> impl Read + '_ {
        ExtentReader { file, offset: self.offset }.take(self.size)
    }
}

struct ExtentReader<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for ExtentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Finds the length of a file, and leaves its position at its start.
pub(crate) fn length(mut file: &File) -> io::Result<u64> {
    let length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    Ok(length)
}
