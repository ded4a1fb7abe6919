use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_capture::{FileKind, vksp};

use crate::files::{self, InFile};
use crate::terminal::{say, typed};

#[derive(Args)]
pub struct Arguments {
    /// A module from `extract`
    module: PathBuf,
}

pub fn run(Arguments { module }: Arguments) -> Result<ExitCode> {
    files::expect_kind(&module, &[FileKind::Module, FileKind::Text], "a module from `shaderprof extract`")?;
    let imported = vksp::read_module(&module, vksp::DEFAULT_TARGET_ENV).and_then(vksp::import).in_file(&module)?;
    vksp::merge_buffers(&module, &imported)?;
    say(format!("wrote {}", typed(&vksp::suffixed(&module, ".buffers"))));
    Ok(ExitCode::SUCCESS)
}
