//! The model of one compute dispatch, and its files: `.spcap`, and vulkan-shader-profiler's formats.
//!
//! Vulkan enums and flags are kept as their numbers, so this crate needs no Vulkan bindings.
#![forbid(unsafe_code)]

mod addresses;
mod bound;
mod check;
mod contents;
mod file;
mod format_table;
mod image;
mod model;
mod shader;
mod shader_code;
mod shape;
pub mod spcap;
pub mod vksp;

pub use addresses::{AddressRange, Relocation};
pub use bound::{Addressable, BoundSet, BoundState, Sources, Span, Unresolved, merge_spans};
pub use contents::{Contents, NoContents, Part, Side, Stream};
pub use file::FileKind;
pub use image::{Image, ImageView, Plane, Sampler, texel_bits, texel_bytes};
pub use model::{Binding, Buffer, BufferRange, Descriptor, DescriptorKind, Dispatch, Grid, Memory, Origin};
pub use shader::Shader;
pub use shader_code::ShaderCode;
pub use shape::{Extent, Shape};

/// What is wrong with a file or a dispatch. Callers add the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("its shader cannot be used: {0}")]
    Module(#[from] shaderprof_spirv::Error),
    #[error(transparent)]
    Tool(#[from] shaderprof_spirv::tools::ToolError),
    #[error("it is cut short ({0}); copy it again, or make it again")]
    Cut(String),
    #[error("it is damaged ({0}); copy it again, or make it again")]
    Damaged(String),
    #[error("it has format version {0}, which is newer than this shaderprof; upgrade shaderprof")]
    Newer(u64),
    #[error("{what} is {actual}, and the limit is {limit}")]
    Limit { what: &'static str, actual: u64, limit: u64 },
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    fn check_limit(what: &'static str, actual: u64, limit: u64) -> Result<(), Self> {
        if actual > limit { Err(Self::Limit { what, actual, limit }) } else { Ok(()) }
    }
}
