//! Checks the files that a workflow is given, and says what one is when it is of the wrong kind.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_capture::FileKind;

use crate::errors::{Advised, InFile};

/// Gives the file's kind, if it is one of `wanted`. Otherwise the error asks for what `needed` describes.
pub fn expect_kind(path: &Path, wanted: &[FileKind], needed: &str) -> Result<FileKind> {
    let kind = FileKind::of(path)
        .map_err(|error| Advised::new(error.to_string(), format!("check the path, and give {needed}")))
        .in_file(path)?;
    let actual = match kind {
        _ if wanted.contains(&kind) => return Ok(kind),
        FileKind::Empty => "empty",
        FileKind::Capture => "a capture, which is for `shaderprof replay`",
        FileKind::Trace | FileKind::SystemTrace => "a trace, which is for `shaderprof report` and `shaderprof extract`",
        FileKind::Module => "a SPIR-V module",
        FileKind::Buffers => "a .buffers file, which is for `shaderprof replay -b`",
        FileKind::Text => "text",
        FileKind::Unknown => "of no kind that shaderprof reads",
    };
    Err(Advised::new(format!("it is {actual}"), format!("give {needed}"))).in_file(path)
}

pub fn expect_trace(path: &Path) -> Result<()> {
    expect_kind(path, &[FileKind::Trace, FileKind::SystemTrace], "a trace from `shaderprof record`").map(drop)
}

/// Where a shader's source may be: the user's folders, the current one, and that of the file that holds the shader.
pub fn source_folders(given: &[PathBuf], holder: &Path) -> Vec<PathBuf> {
    given.iter().cloned().chain([PathBuf::new()]).chain(holder.parent().map(Path::to_owned)).collect()
}
