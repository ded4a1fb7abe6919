use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_capture::{FileKind, vksp};

use crate::files::{self, InFile};
use crate::outputs::Outputs;
use crate::terminal::{say, typed};

#[derive(Args)]
pub struct Arguments {
    /// A module from `extract`
    module: PathBuf,
}

pub fn run(Arguments { module }: Arguments) -> Result<ExitCode> {
    files::expect_kind(&module, &[FileKind::Module, FileKind::Text], "a module from `shaderprof extract`")?;
    let imported = vksp::read_module(&module, vksp::DEFAULT_TARGET_ENV).and_then(vksp::import).in_file(&module)?;
    let parts = imported.entries.iter().map(|entry| entry.file_beside(&module));
    let mut outputs = Outputs::new().sparing("the module", [&module]).sparing("one of the files to join", parts);
    let merged = vksp::suffixed(&module, ".buffers");
    outputs.take(&merged)?;
    vksp::merge_buffers(&module, &imported)?;
    say(format!("wrote {}", typed(&merged)));
    Ok(ExitCode::SUCCESS)
}
