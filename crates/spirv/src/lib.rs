//! Reads, analyses and rewrites SPIR-V modules.
//!
//! A module is edited as words: instructions that are not known here are copied untouched, so extensions newer than
//! this crate keep working.
//!
//! [`Module`] reads, reflects and edits a module. [`Structure`] divides one entry point into regions (functions, loops
//! and branches) and zones (what its author marked). [`Structure::with_probes`] rewrites that entry point to time and
//! count them. A "position" is an index into the instructions of a module's functions.
#![forbid(unsafe_code)]

mod addresses;
mod decoration_groups;
mod interface;
mod linkage;
mod module;
mod probes;
mod provenance;
mod reflect;
mod scalar;
mod sizes;
mod specialize;
mod stage;
mod strip;
mod structure;
pub mod tools;
mod upgrade;
mod vksp_probes;
mod work;

pub use addresses::ConstantAddress;
pub use interface::{ImageType, Layout, Variable};
pub use linkage::Varying;
pub use module::{Generator, Id, Instruction, MAGIC, MAX_MODULE_BYTES, Module, Version, decode_string};
pub use probes::{
    AccessProbes, Channel, ClockSample, ClockScope, Count, Extent, FootprintProbe, FragmentLog, LogSite, MAX_COUNTERS,
    MAX_LANES, MAX_LOG_SITES, MapEntry, MapProbe, Number, ProbeClock, ProbeLayout, ProbeSums, Probes, Record,
    TimerSums, Watched,
};
pub use provenance::{SafetyChecks, Zeroing};
pub use reflect::{EntryPoint, Resource, ResourceKind, source_file};
pub use scalar::Scalar;
pub use specialize::Specializable;
pub use spirv::{Capability, Op};
pub use stage::Stage;
pub use structure::markers::{START_COUNTER, STOP_COUNTER, VKSP_SET_PREFIX};
pub use structure::{BlockInstance, Location, Node, NodeKind, SourceFile, Specialized, Step, Structure, Value, Zone};
pub use work::{Access, AccessKind, Arithmetic, Memory, Per, Space, Uncounted, Work};

/// Why a module cannot be read or rewritten.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it does not start with SPIR-V's magic number")]
    NotSpirv,
    #[error("it has {0} bytes, and the limit for a module is {MAX_MODULE_BYTES}")]
    TooLarge(usize),
    #[error("it is cut short or damaged at byte {0}")]
    Cut(usize),
    #[error("it is not a well-formed module: {0}")]
    Malformed(&'static str),
    #[error("it has no {stage} entry point named {wanted:?}; it has {found:?}")]
    NoEntryPoint { stage: Stage, wanted: String, found: Vec<String> },
    #[error("it has more than the limit of {limit} {what}")]
    Limit { what: &'static str, limit: usize },
    #[error("{0}")]
    Marker(String),
}
