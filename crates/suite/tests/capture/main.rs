//! `shaderprof capture`, `extract` and `replay`, seen from outside.
//!
//! Most programs run one [`support::Kernel`], which hashes all that it reads into its result. So a
//! wrong descriptor, offset, texel or constant at replay changes the bytes that a check compares.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod addresses;
mod constants;
mod descriptors;
mod driver_faults;
mod features;
mod images;
mod in_profile;
mod many;
mod memory;
mod portability;
mod refusals;
mod results;
mod samplers;
mod selection;
mod state;
mod support;
mod updates;
mod usage;
mod vksp;
