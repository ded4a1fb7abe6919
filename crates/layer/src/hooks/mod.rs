//! The functions that the loader and the program call, in one file for each area of the API.
//!
//! Every hook has one shape: look up our state, update it under `guard`, and call down.
//!
//! # The hooks' contract
//!
//! A hook relies on its caller to keep the rules that the Vulkan specification calls valid usage:
//!
//! - Handles are of live objects, and pointers that the specification does not ignore are to valid values.
//! - Nothing that an argument points to changes during the call.
//! - A command buffer, a command pool or a queue is used by one thread at a time.
//!
//! Each `unsafe fn` in this module is called only by hooks, with their own arguments, and relies on the same.

#[macro_use]
mod hook;

mod actions;
mod barriers;
mod binding;
mod command_buffers;
mod descriptors;
mod destruction;
mod device_features;
mod devices;
mod dispatches;
mod entry;
mod instances;
mod lookup;
mod names;
mod open_buffers;
mod passes;
mod pipelines;
mod queries;
mod queues;
mod ray_groups;
mod resources;
mod roles;
mod stages;
mod swapchains;
mod targets;
mod usage;
mod waits;
