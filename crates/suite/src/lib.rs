//! Runs small Vulkan programs under the `shaderprof` binary, as a user would.
//!
//! A test gives [`Case::run`] a program and a check. For each driver the test binary starts itself
//! again to run just the program, first alone and then as often as the check asks:
//!
//! ```ignore
//! #[test]
//! fn one_dispatch_is_timed() {
//!     Case::new(Setup::vulkan(1, 0)).run(
//!         |gpu| {
//!             let data = gpu.buffer(256, vk::BufferUsageFlags::STORAGE_BUFFER);
//!             gpu.run(|cmd| { /* bind and dispatch */ });
//!             output(&data.bytes());
//!         },
//!         |program| assert_eq!(program.record(&[]).report.dispatches, 1),
//!     );
//! }
//! ```
//!
//! Everything runs above the Khronos validation layer, and any message from it fails the test.
//!
//! A case must run on current lavapipe, old lavapipe and SwiftShader, unless [`Case::must_run_on`] names fewer. If one
//! of those lacks what the case needs, or if no driver can run it, the test prints `SKIPPED`, and under CI it fails.
//!
//! No verdict may depend on how busy the machine is. To check a time, a share or a ranking, use
//! [`Program::with_counting_clock`]. With real time, check only counts, the order of events and lower bounds, and
//! wait for an event with [`wait_until`]. Whatever needs real time to be judged belongs in a benchmark.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SHADERPROF_BIN` | The binary under test | `shaderprof` in Cargo's target folder |
//! | `SHADERPROF_TEST_DRIVERS` | ICD manifests, separated by colons | The system's lavapipe |
//! | `VK_LAYER_PATH` | Where the validation layer is | The system's folders |
//! | `SHADERPROF_TRACE_SQL` | A program that runs `TRACE SQL...` in Perfetto and prints a JSON array of rows for each query | Timeline checks are skipped |
//! | `SHADERPROF_TEST_KEEP` | If set, a failed case keeps its folder | |
//! | `CI` | If `true`, a skipped test fails, and so does a case that lacks a driver that it must run on | |

#![allow(
    clippy::panic,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::print_stderr,
    reason = "test support: a failure here is a failed test"
)]

mod case;
mod clock;
mod config;
mod drivers;
mod glsl;
mod gpu;
mod layers;
pub mod measuring;
pub mod parts;
mod process;
mod program;
mod recording;

pub use case::{Case, output, skip, unsupported};
pub use clock::clock_ns;
pub use config::shaderprof_binary;
pub use drivers::{CURRENT_LAVAPIPE, Driver, DriverKind, LAVAPIPE, RECENT_SOFTWARE, SOFTWARE, drivers};
pub use glsl::Shader;
pub use gpu::{Buffer, Gpu, Image, Owned, Setup};
pub use process::{HANG_TIMEOUT, Outcome, Running, wait_until};
pub use program::Program;
pub use recording::{Recording, RegionRow, Report, ShaderRow, wait_for_trace};
pub use shaderprof_quirks::{POISON_VARIABLE, PROBES_ONLY_VARIABLE, Quirk, UNKNOWN_EXTENSION, counting_clock};

/// What a test file needs, Vulkan's traits included.
pub mod prelude {
    pub use vulkanalia::prelude::v1_4::*;

    pub use crate::{
        Buffer, CURRENT_LAVAPIPE, Case, Gpu, Image, LAVAPIPE, Outcome, Program, Quirk, RECENT_SOFTWARE, Recording,
        Setup, Shader, output, validated, wait_for_trace,
    };
}

/// Makes Vulkan calls in a test program. They are all unsafe for one reason, given here once.
#[macro_export]
macro_rules! validated {
    ($calls:expr) => {{
        #[allow(clippy::macro_metavars_in_unsafe, reason = "the macro's purpose")]
        // SAFETY: the caller keeps to the valid usage rules in the Vulkan specification. Nothing proves that in
        // advance, but each program runs in a process of its own, and in tests the validation layer checks every call.
        unsafe {
            $calls
        }
    }};
}
