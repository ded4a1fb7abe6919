//! The Vulkan layer.
//!
//! It never harms its host: it does not write to the program's structures, takes no process-wide lock for each
//! recorded command, and lets no panic out. What it cannot do, it passes through, counts, and gives a reason for.
//!
//! A module imports only from the rows below its own, which `tests/imports.rs` checks.
//!
//! | Module | Job |
//! |---|---|
//! | `hooks` | Turns the program's raw pointers into values, tells the modules below, and calls down |
//! | `process` | Starts and ends the layer's work in a process, and gives each device its tools |
//! | `timing`, `capture`, `probing`, `swapping` | The tools. Each plugs into the core, and none knows of another |
//! | `recording` | The core. It records command buffers, submits them and collects their results |
//! | `descriptions` | Owned copies of what pipelines and shader objects were made from |
//! | `device` | What is known of each instance, device and queue |
//! | `session` | The run's settings, its window of frames, and events on their way to the trace |
//! | `tracking` | Safe bookkeeping of the program's objects |
//! | `arrays`, `registry`, `stack` | Vulkan's arrays and tables, and spare stacks |
//!
//! `docs/architecture.md` follows one dispatch through them, and states the order of their locks and the few cases
//! in which the program's threads wait.

mod arrays;
mod capture;
mod descriptions;
mod device;
mod hooks;
mod probing;
mod process;
mod recording;
mod registry;
mod session;
mod stack;
mod swapping;
mod timing;
mod tracking;
