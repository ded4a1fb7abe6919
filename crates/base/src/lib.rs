//! The vocabulary that the other crates share: ids, units of time, stages, drivers' traits and shaders' identities,
//! with a few helpers for statistics, files and text. Of shaderprof's crates it depends only on `os`.
#![forbid(unsafe_code)]

mod difference;
mod driver;
mod extent;
mod ids;
mod shader;
mod stage;
pub mod statistics;
mod text;
mod time;

pub use difference::{Difference, Element, Mismatch, OutputPlace};
pub use driver::{DriverTraits, driver_nickname};
pub use extent::volume;
pub use ids::{DispatchId, LabelId, ObjectId};
pub use shader::{ModuleHash, ShaderHash, SpecConstant, shader_name};
pub use shaderprof_os::atomic_files::{resolve_path, write_atomically};
pub use stage::Stage;
pub use text::printable;
pub use time::{Nanoseconds, TickPeriod, Ticks, now_ns, since_boot_ns};
