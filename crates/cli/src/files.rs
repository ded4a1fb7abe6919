//! Errors that name the file, and say what it is when it is of the wrong kind.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use shaderprof_capture::FileKind;

pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        // Only the top message: our errors already include their causes.
        self.map_err(|error| anyhow!("{}: {}", path.display(), error.into()))
    }
}

/// The file's kind, if it is one of `wanted`. `needed` says what to give instead.
pub fn expect_kind(path: &Path, wanted: &[FileKind], needed: &str) -> Result<FileKind> {
    let kind = FileKind::of(path)
        .map_err(|error| anyhow!("{}: {error}; check the path, and give {needed}", path.display()))?;
    let actual = match kind {
        _ if wanted.contains(&kind) => return Ok(kind),
        FileKind::Empty => "empty",
        FileKind::Capture => "a capture, which is for `shaderprof replay`",
        FileKind::Trace => "a trace, which is for `shaderprof report` and `shaderprof extract`",
        FileKind::Module => "a SPIR-V module",
        FileKind::Buffers => "a .buffers file, which is for `shaderprof replay -b`",
        FileKind::Text => "text",
        FileKind::Unknown => "of no kind that shaderprof reads",
    };
    bail!("{}: it is {actual}; give {needed}", path.display())
}

pub fn expect_trace(path: &Path) -> Result<()> {
    expect_kind(path, &[FileKind::Trace], "a trace from `shaderprof record`").map(drop)
}

/// Where a shader's source may be: the user's folders, the current one, and that of the file that holds the shader.
pub fn source_folders(given: &[PathBuf], holder: &Path) -> Vec<PathBuf> {
    given.iter().cloned().chain([PathBuf::new()]).chain(holder.parent().map(Path::to_owned)).collect()
}
