//! Unpacks the marker headers and their examples.

use std::path::PathBuf;

use anyhow::Result;

use crate::cache::{self, EmbeddedFile};

macro_rules! embed {
    ($($name:literal,)*) => {
        [$(EmbeddedFile::new($name, include_bytes!(concat!("../include/", $name))),)*]
    };
}

/// Gives the folder that holds them.
pub fn folder() -> Result<PathBuf> {
    let files = embed![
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
    cache::in_first_usable("the marker headers", |place| cache::unpack(place, "include", &files))
}
