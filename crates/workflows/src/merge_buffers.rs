//! Joins the files `MODULE.buffers.SET.BINDING` into `MODULE.buffers`, as vulkan-shader-profiler's tool does.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_capture::{FileKind, vksp};

use crate::errors::InFile;
use crate::files;
use crate::outputs::Outputs;

/// Gives the path of the joined file.
pub fn run(module: &Path) -> Result<PathBuf> {
    files::expect_kind(module, &[FileKind::Module, FileKind::Text], "a module from `shaderprof extract`")?;
    let imported = vksp::read_module(module, vksp::DEFAULT_TARGET_ENV).and_then(vksp::import).in_file(module)?;
    let parts = imported.entries.iter().map(|entry| entry.file_beside(module));
    let mut outputs = Outputs::new().protecting("the module", [module]).protecting("one of the files to join", parts);
    let merged = vksp::suffixed(module, ".buffers");
    outputs.claim(&merged)?;
    vksp::merge_buffers(module, &imported)?;
    Ok(merged)
}
