//! A test layer that makes a software Vulkan driver look like awkward hardware.

mod quirk;

pub use quirk::{LAYER_NAME, Quirk, VARIABLE};
