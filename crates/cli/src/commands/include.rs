//! `include`: the marker headers and their examples, unpacked from the binary.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::cache;

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_bytes!(concat!("../../include/", $name))),)*]
    };
}

const FILES: cache::Files = embed![
    "shaderprof.glsl",
    "shaderprof.hlsl",
    "shaderprof.rs",
    "shaderprof.slang",
    "shaderprof.wgsl",
    "shaderprof.zig",
    "examples/zones.comp",
    "examples/zones.hlsl",
    "examples/zones.rs",
    "examples/zones.slang",
    "examples/zones.wgsl",
    "examples/zones.zig",
];

#[derive(Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<ExitCode> {
    // The path's own bytes, because a shell hands them to a compiler.
    io::stdout().write_all(&[folder()?.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

pub fn folder() -> Result<PathBuf> {
    cache::in_first_usable("the marker headers", |place| cache::unpack(place, "include", FILES))
}
