//! The vocabulary that the other crates share: ids, units of time, stages, drivers' traits and shaders' identities,
//! with a few helpers for statistics, files and text. It depends on no other crate of shaderprof's.
#![forbid(unsafe_code)]

mod difference;
mod driver;
mod extent;
mod files;
mod ids;
mod shader;
mod stage;
pub mod statistics;
mod text;
mod time;

pub use difference::{Difference, Element, Mismatch, OutputPlace};
pub use driver::{DriverTraits, driver_nickname};
pub use extent::volume;
pub use files::{resolve_path, write_atomically};
pub use ids::{DispatchId, LabelId, ObjectId};
pub use shader::{ModuleHash, ShaderHash, SpecConstant, shader_name};
pub use stage::Stage;
pub use text::printable;
pub use time::{Nanoseconds, TickPeriod, Ticks, now_ns, since_boot_ns};
