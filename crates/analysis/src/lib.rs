//! Plans probes, and turns their sums into the costs of a shader's zones, regions and blocks.
//!
//! It also prices a log of addresses, and holds a dispatch against its device's peaks.
//!
//! Both the replayer and the layer use this crate. Nothing in it calls Vulkan.
//!
//! - A *zone* is a stretch of code that the shader's author marked.
//! - A *region* is a function call, a loop or a branch. The regions are the *nodes* of a tree.
//! - A *block instance* is a block of code as it is reached through one chain of calls.
//! - A *weight* is a rough guess at what an instruction costs, and *work* is weight times the subgroups that ran it.
//! - A *slot* is one copy of the probes' sums. Each workgroup adds to one slot.
#![forbid(unsafe_code)]

mod abilities;
mod access_plan;
mod calibration;
mod clock;
mod compiled;
mod division;
mod evidence;
mod fitting;
mod heatmap;
mod measurement;
mod occupancy;
mod plan;
mod requests;
mod roofline;
mod timer_set;

pub use abilities::Abilities;
pub use access_plan::plan_access_log;
pub use clock::{Scope, ShaderClock};
pub use compiled::{Compiled, Statistic};
pub use evidence::Evidence;
pub use fitting::{Fitted, fit_timer_sets, warning_of_harm};
pub use heatmap::{MapPlan, NoMap};
pub use measurement::{BlockCost, Entries, Measurement, RegionCost, RegionKind, Turns, ZoneCost};
pub use occupancy::{Limit, Occupancy, Simd};
pub use plan::{sampled_probes, standing_probes};
pub use requests::{BANK_BYTES, BANKS, Pattern, SECTOR_BYTES, Traffic, patterns};
pub use roofline::{Bandwidth, Bound, Demand, Peaks, Roof, Roofline};
pub use timer_set::TimerSet;
