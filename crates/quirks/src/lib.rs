//! A test layer that makes a software Vulkan driver look like awkward hardware, or gives it a clock that counts.
//!
//! It sits next to the driver, and [`VARIABLE`] chooses its [`Quirk`]s. It relies on what all the
//! software drivers share: one queue, one kind of memory, and timestamps in nanoseconds.

#![allow(
    clippy::panic,
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "test support: a failure here is a failed test"
)]
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "every unsafe function is a hook or a part of one, and has one reason: its caller \
              keeps to Vulkan's valid usage, which the validation layer above checks"
)]

mod clock;
mod compiler;
pub mod counting_clock;
mod faults;
mod loader;
mod log;
mod memory;
mod power;
mod presents;
mod queries;
mod queues;
mod quirk;
mod shader_clock;
mod shaders;
mod stall;
mod submit;
mod tiler;
mod words;

pub use compiler::COMPILER_EXTENSIONS;
pub use faults::{POISON_VARIABLE, PROBES_ONLY_VARIABLE};
pub use log::LOG_VARIABLE;
pub use quirk::{LAYER_NAME, Quirk, UNKNOWN_EXTENSION, VARIABLE};

/// The array that Vulkan passes as a pointer and a count; an empty one may be null.
unsafe fn array<'a, T>(pointer: *const T, count: u32) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    std::slice::from_raw_parts(pointer, count as usize)
}
