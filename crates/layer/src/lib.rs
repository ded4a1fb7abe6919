//! The Vulkan layer.
//!
//! It never harms its host: it does not wait for the GPU inside a call that would not, does not
//! write to the program's structures, takes no process-wide lock while commands are recorded, and
//! lets no panic out. What it cannot do, it passes through, counts, and gives a reason for.
//!
//! `hooks` turn raw pointers into values and call down. `tracking` is safe bookkeeping of the
//! program's objects. `timing` writes timestamps and, on a thread of its own, turns them into the
//! trace. `capture` saves one dispatch. `probing` measures inside the running shaders. `registry` lists
//! Vulkan's commands and extensions, and `stack` keeps our deep calls off the program's stack.

mod capture;
mod device;
mod hooks;
mod linux;
mod probing;
mod registry;
mod session;
mod stack;
mod timing;
mod tracking;
