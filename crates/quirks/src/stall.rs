//! A GPU that is busy with another process's work when the device is created.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use vulkanalia::vk;

use crate::loader::hooks;
use crate::{Quirk, submit};

/// A wait that is longer than this counts as one without a limit.
const LONGEST_WAIT_NS: u64 = 60_000_000_000;

static HAS_RESUMED: AtomicBool = AtomicBool::new(false);

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name; "SetEvent" => resume, "WaitForFences" => wait_for_fences, };
    hook.filter(|_| Quirk::StalledQueue.is_on())
}

extern "system" fn resume(_: vk::Device, _: vk::Event) -> vk::Result {
    HAS_RESUMED.store(true, Relaxed);
    vk::Result::SUCCESS
}

unsafe extern "system" fn wait_for_fences(
    device: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    if HAS_RESUMED.load(Relaxed) {
        return submit::wait_for_fences(device, count, fences, all, timeout);
    }
    if timeout <= LONGEST_WAIT_NS {
        return vk::Result::TIMEOUT;
    }
    loop {
        thread::park();
    }
}
