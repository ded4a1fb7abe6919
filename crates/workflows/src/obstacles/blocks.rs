//! What keeps the layer out of a process that enables it itself.

use shaderprof_os::processes::{self, Pid};

use super::causes::Causes;
use super::processes::{DRIVERS, LOADERS};
use super::snapshot::library_among;
use super::{configuration, executables};

/// OpenGL loads these drivers too, so they are a sign of Vulkan only beside its loader.
const SHARED_DRIVERS: [&str; 3] = ["libGLX_nvidia", "libEGL_nvidia", "libnvidia-glcore"];
const USUAL: [&str; 3] = [
    "the process had no Vulkan instance during the block; a library may have chosen another API, such as OpenGL or CUDA",
    "its instance was made before shaderprof.enable(); restart the process or the kernel, and call that first",
    "there is no Vulkan driver; `shaderprof doctor` shows what is missing",
];

/// The loader alone is no sign of it, since importing a library that links to the loader makes no instance.
pub fn has_started_vulkan(pid: Pid) -> bool {
    let files = processes::mapped_files(pid).unwrap_or_default();
    let has = |starts: &[&str]| library_among(&files, starts).is_some();
    has(&LOADERS) && (has(&DRIVERS) || has(&SHARED_DRIVERS))
}

/// Why the layer was not there during a block. `reported` is what the layer itself said.
pub fn of_block(pid: Pid, reported: Vec<String>) -> Causes {
    let executable = processes::executable_of(pid);
    let of_executable = executable.as_deref().and_then(executables::of_executable);
    let configured = configuration::obstacles(Some(executable.as_slice()));
    Causes::new(reported.into_iter().chain(of_executable).chain(configured), false).with_likely(&USUAL)
}
