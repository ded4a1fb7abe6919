//! Finds out what shut the layer out of a program. Where a variable can overcome an obstacle, `layer.rs` sets it. The
//! other obstacles are described to the user.

mod blocks;
mod causes;
pub mod configuration;
mod executables;
mod processes;
mod snapshot;

pub use blocks::{has_started_vulkan, of_block};
pub use causes::{Causes, NoWork};
pub use executables::{layer_needs, of_executable};
pub use processes::Observer;
