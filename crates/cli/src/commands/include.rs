//! `include`: the marker headers and their examples, unpacked from the binary.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use shaderprof_capture::write_atomically;
use xxhash_rust::xxh3::Xxh3Default;

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_bytes!(concat!("../../include/", $name))),)*]
    };
}

const FILES: &[(&str, &[u8])] = embed![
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

/// In the user's cache, named by its contents, so that versions never mix.
pub fn folder() -> Result<PathBuf> {
    let advice = "the headers cannot be unpacked; set XDG_CACHE_HOME to a folder that you can write";
    let mut hash = Xxh3Default::new();
    for (name, bytes) in FILES {
        hash.update(name.as_bytes());
        hash.update(bytes);
    }
    let folder = dirs::cache_dir().context(advice)?.join(format!("shaderprof/include-{:016x}", hash.digest()));
    unpack(&folder).with_context(|| format!("{}: {advice}", folder.display()))?;
    Ok(folder)
}

/// Leaves intact files alone, so that a build which depends on them stays fresh.
fn unpack(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join("examples"))?;
    for &(name, bytes) in FILES {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|existing| existing == bytes) {
            write_atomically(&path, |file| file.write_all(bytes))?;
        }
    }
    Ok(())
}
