//! All of shaderprof that is particular to the operating system, which is Linux.
//!
//! No other crate of the product makes a system call of its own or names a file of the kernel's, which
//! `tests/boundary.rs` checks. Nothing here may need a glibc newer than 2.28.
#![deny(unsafe_code)]

pub mod atomic_files;
pub mod children;
pub mod clocks;
pub mod descriptors;
pub mod files;
pub mod locks;
#[allow(unsafe_code, reason = "it calls the C library")]
pub mod memory;
pub mod processes;
pub mod services;
pub mod signals;
pub mod terminal;
pub mod text;
#[allow(unsafe_code, reason = "it calls the C library")]
pub mod threads;
