//! The checks that every other test leans on can fail.

use std::env;

use shaderprof_suite::Running;
use shaderprof_suite::prelude::*;

#[test]
fn validation_reports_misuse_and_missing_barriers() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let buffer = gpu.buffer(64, vk::BufferUsageFlags::TRANSFER_DST);
            let fill = |cmd, size| validated!(gpu.cmd_fill_buffer(cmd, buffer.handle, 0, size, 7));
            gpu.run(|cmd| {
                fill(cmd, 64);
                match env::var("MISTAKE").as_deref() {
                    Ok("SYNC-HAZARD") => fill(cmd, 64),
                    Ok(_) => _ = gpu.unbound_buffer(64, vk::BufferUsageFlags::empty()),
                    Err(_) => {}
                }
            });
            output(&buffer.bytes());
        },
        |program| {
            for mistake in ["SYNC-HAZARD", "VUID-VkBufferCreateInfo"] {
                let command = program.with_variable("MISTAKE", mistake).command();
                let outcome = Running::start(command).finish_unvalidated();
                assert!(outcome.has_validation_message(), "{outcome}");
                assert!(outcome.stdout.contains(mistake), "{outcome}");
            }
        },
    );
}
