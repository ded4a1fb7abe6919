use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use shaderprof_workflows::include;

pub fn run() -> Result<ExitCode> {
    // The path's bytes are printed unchanged, because a shell hands them to a compiler.
    io::stdout().write_all(&[include::folder()?.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
