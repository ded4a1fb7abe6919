//! A sandbox that denies `process_vm_readv`, as those of containers and Flatpak do.

use std::io;
use std::os::unix::process::CommandExt;

use shaderprof_suite::prelude::*;

use crate::support::Probing;
use crate::support::grid::{grids, one_grid};

/// Makes the call fail with `EPERM` in this process and in all that it starts.
fn deny_reading_memory() -> io::Result<()> {
    let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_process_vm_readv as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the filter outlives the call, and a read of no ranges touches no memory.
    let is_denied = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) == 0
            && libc::process_vm_readv(libc::getpid(), std::ptr::null(), 0, std::ptr::null(), 0, 0) == -1
    };
    is_denied.then_some(()).ok_or_else(io::Error::last_os_error)
}

/// The layer turns on addresses in a copy of the 1.2 features, so it must also copy all that is chained before them.
#[test]
fn known_structures_are_copied_without_the_kernel() {
    let setup = Setup::vulkan(1, 2)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.timeline_semaphore)
        .feature::<vk::PhysicalDeviceVulkan11Features>(|f| &mut f.multiview);
    Case::new(setup).on_one_driver().probe(one_grid, |program| {
        let mut command = program.command_under(&["record", "-o", Recording::FILE, "--zones"]);
        // SAFETY: the function only makes system calls, which is allowed between `fork` and `exec`.
        unsafe { command.pre_exec(deny_reading_memory) };
        let outcome = program.run(command).succeeded();
        program.assert_same_output(&outcome);
        grids(1).assert_zones(program, &Recording::read(program, outcome).report);
    });
}
