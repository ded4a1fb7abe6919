//! Rebuilds a dispatch on a device and runs it.

pub mod activity;
mod adapter;
mod blocks;
mod buffers;
mod capabilities;
mod capability_table;
mod compiler;
mod context;
mod crew;
mod descriptors;
mod images;
mod pipeline;
mod probed;
mod probing;
mod replayer;
mod requirements;
mod resources;
mod slices;
mod traffic;
mod transfer;
pub mod variants;
mod verify;
mod warm_up;

pub use adapter::{Adapter, Vulkan};
pub use capabilities::enabling_features;
pub use context::{Context, HostTimes};
pub use probing::{Answers, FOR_WHY, MAX_MAP_CELLS, Questions};
pub use replayer::{Options, Replayer};
pub use verify::Verification;
pub use warm_up::WarmUp;

use vulkanalia::vk;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the Vulkan loader cannot be loaded ({0}); install it with `sudo apt-get install libvulkan1`")]
    NoLoader(String),
    #[error(
        "no Vulkan driver was found; install your GPU's driver, or lavapipe with \
         `sudo apt-get install mesa-vulkan-drivers`, and check VK_DRIVER_FILES if it is set"
    )]
    NoDriver,
    #[error("no device matches {selector:?}; give --device a number or part of a name from: {}", .devices.join("; "))]
    NoSuchDevice { selector: String, devices: Vec<String> },
    #[error("{device} lacks {missing}; choose another device with --device (`shaderprof doctor` lists them)")]
    Unsupported { device: String, missing: String },
    /// A shader does not fit the dispatch's bindings, or any pipeline that can be made for it, for this reason.
    #[error("{0}")]
    Misfit(String),
    #[error("the driver failed{}: {code}", .during.step.map_or(String::new(), |_| format!(" while {during}")))]
    Vulkan { code: vk::ErrorCode, during: activity::Activity },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("its shader cannot be used: {0}")]
    Module(#[from] shaderprof_spirv::Error),
}

impl From<vk::ErrorCode> for Error {
    fn from(code: vk::ErrorCode) -> Self {
        Self::Vulkan { code, during: activity::current() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
