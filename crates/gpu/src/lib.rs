//! What the layer and the replayer share: device objects, memory, copies, features and clocks.

mod calibration;
pub mod chain;
mod clock;
mod commands;
mod device;
mod device_info;
mod feature_table;
pub mod features;
mod images;
mod memory;
mod physical;
mod shader_clock;
mod size_table;
mod statistics;

pub use calibration::CalibrationExtension;
pub use clock::{Calibration, GpuClock, TimestampFormat};
pub use commands::{Access, CommandPool, Commands};
pub use device::{Device, Owned, driver_traits};
pub use device_info::EditedDeviceInfo;
pub use images::{PLANE_ALIGNMENT, image_create_info, linear_pitches, plane_copy, plane_range};
pub use memory::{Buffer, Placement};
pub use physical::{PhysicalDevice, STAGES, stage_flag};
pub use shader_clock::ClockMeter;
pub use statistics::read_compiled;
