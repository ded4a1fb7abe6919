//! Plans probes, and turns their sums into the costs of a shader's zones, regions and blocks.
//!
//! The replayer and the layer both come here. Nothing here calls Vulkan.
#![forbid(unsafe_code)]

mod abilities;
mod clock;
mod evidence;
mod heatmap;
mod measurement;
mod plan;
mod timer_set;

pub use abilities::Abilities;
pub use clock::{Scope, ShaderClock};
pub use evidence::Evidence;
pub use heatmap::{MapPlan, NoMap};
pub use measurement::{BlockCost, Entries, Measurement, RegionCost, RegionKind, ZoneCost};
pub use plan::standing_probes;
pub use timer_set::TimerSet;
