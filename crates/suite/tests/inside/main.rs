//! Seeing inside a shader: the marker headers, zones, `--lines` and the shader clocks.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SLANGC`, `ZIG` | Those compilers, which `scripts/compilers` installs | `slangc` and `zig` on `PATH` |
//! | `SHADERPROF_TEST_TOOLS` | A folder with a newer `glslangValidator` and `spirv-opt`, to test as well | |

#![allow(
    clippy::panic,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::print_stderr,
    reason = "a failure in a test's helper is a failed test, and what it printed says where"
)]

mod clocks;
mod hardware;
mod headers;
mod intended;
mod isa;
mod listings;
mod maps;
mod modules;
mod quirks;
mod regions;
mod support;
mod why;
mod zones;
