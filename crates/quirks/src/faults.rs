//! A driver that crashes or hangs on certain shaders, and one that allows few allocations.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, thread};

use vulkanalia::vk;

use crate::loader::{device_of, hooks};
use crate::{Quirk, array};

/// Holds a decimal number. The driver fails on a module that has it as one of its words.
pub const POISON_VARIABLE: &str = "SHADERPROF_QUIRKS_POISON";
/// If it is set, the driver fails on such a module only once probes are in it.
pub const PROBES_ONLY_VARIABLE: &str = "SHADERPROF_QUIRKS_PROBES_ONLY";

const MAX_ALLOCATIONS: u32 = 99;
/// The first word of `OpCapability`, and `PhysicalStorageBufferAddresses`, which all probes need.
const ADDRESS_CAPABILITY: [u32; 2] = [2 << 16 | 17, 5347];

/// Whether the driver has been given a poisoned module. It then fails at the next dispatch.
static POISONED: AtomicBool = AtomicBool::new(false);

pub fn hook(name: &str) -> Option<*const ()> {
    let faults = [
        Quirk::CrashCompiling,
        Quirk::CrashCompilingOnProgramThreads,
        Quirk::HangCompiling,
        Quirk::CrashRunning,
        Quirk::HangRunning,
    ];
    let faulty = hooks! { name;
        "CreateShaderModule" => create_module,
        "CmdDispatchBase" => dispatch_base,
    };
    let counting = hooks! { name; "AllocateMemory" => allocate, };
    faulty.filter(|_| faults.into_iter().any(Quirk::is_on)).or(counting.filter(|_| Quirk::FewAllocations.is_on()))
}

fn fail(crash: Quirk, hang: Quirk) {
    if crash.is_on() {
        std::process::abort();
    }
    while hang.is_on() {
        thread::park();
    }
}

unsafe extern "system" fn create_module(
    device: vk::Device,
    info: *const vk::ShaderModuleCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::ShaderModule,
) -> vk::Result {
    let words = array((*info).code, (*info).code_size as u32 / 4);
    let is_poisoned = env::var(POISON_VARIABLE).is_ok_and(|word| words.contains(&word.parse().unwrap()));
    let has_probes = words.windows(2).any(|pair| pair == ADDRESS_CAPABILITY);
    if is_poisoned && (has_probes || env::var_os(PROBES_ONLY_VARIABLE).is_none()) {
        fail(Quirk::CrashCompiling, Quirk::HangCompiling);
        if fs::read_to_string("/proc/thread-self/comm").unwrap() != "shaderprof\n" {
            fail(Quirk::CrashCompilingOnProgramThreads, Quirk::HangCompiling);
        }
        POISONED.store(true, Relaxed);
    }
    (device_of(device).next.create_shader_module)(device, info, allocator, created)
}

/// Replays dispatch with this command, and the test programs do not.
unsafe extern "system" fn dispatch_base(cmd: vk::CommandBuffer, a: u32, b: u32, c: u32, x: u32, y: u32, z: u32) {
    if POISONED.load(Relaxed) {
        fail(Quirk::CrashRunning, Quirk::HangRunning);
    }
    (device_of(cmd).next.cmd_dispatch_base)(cmd, a, b, c, x, y, z)
}

unsafe extern "system" fn allocate(
    handle: vk::Device,
    info: *const vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    let device = device_of(handle);
    if device.allocations.fetch_add(1, Relaxed) >= MAX_ALLOCATIONS {
        return vk::Result::ERROR_TOO_MANY_OBJECTS;
    }
    (device.next.allocate_memory)(handle, info, allocator, memory)
}
