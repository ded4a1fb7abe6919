//! A GPU whose clocks rise slowly, and one whose watchdog ends a long submit. Both need the counting clock.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use vulkanalia::vk::{self, Handle};

use crate::Quirk;
use crate::counting_clock::NS_PER_TICK;
use crate::loader::{device_of, hooks};

/// Under [`Quirk::RisingClocks`], a dispatch takes this many times as long in the first command buffer that has any.
const SLOWEST: u32 = 12;
const WATCHDOG_NS: u32 = 500_000_000;

/// How many command buffers have had a dispatch, and whether the current one has.
static WARM_BUFFERS: AtomicU32 = AtomicU32::new(0);
static HAS_DISPATCH: AtomicU32 = AtomicU32::new(0);

pub fn hook(name: &str) -> Option<*const ()> {
    let rising = hooks! { name; "CmdDispatchBase" => dispatch_base, "EndCommandBuffer" => end, };
    let watching = hooks! { name; "QueueWaitIdle" => wait_for_queue, };
    rising.filter(|_| Quirk::RisingClocks.is_on()).or(watching.filter(|_| Quirk::Watchdog.is_on()))
}

/// Replays dispatch with this command, and the test programs do not. The shader must give the same result if repeated.
unsafe extern "system" fn dispatch_base(cmd: vk::CommandBuffer, a: u32, b: u32, c: u32, x: u32, y: u32, z: u32) {
    HAS_DISPATCH.store(1, Relaxed);
    for _ in 0..SLOWEST.saturating_sub(WARM_BUFFERS.load(Relaxed)).max(1) {
        (device_of(cmd).next.cmd_dispatch_base)(cmd, a, b, c, x, y, z);
    }
}

unsafe extern "system" fn end(cmd: vk::CommandBuffer) -> vk::Result {
    WARM_BUFFERS.fetch_add(HAS_DISPATCH.swap(0, Relaxed), Relaxed);
    (device_of(cmd).next.end_command_buffer)(cmd)
}

/// A replay waits with this command after each submit.
unsafe extern "system" fn wait_for_queue(queue: vk::Queue) -> vk::Result {
    // Each device has a clock of its own.
    static LAST: parking_lot::Mutex<BTreeMap<usize, u32>> = parking_lot::Mutex::new(BTreeMap::new());
    let device = device_of(queue);
    let result = (device.next.device_wait_idle)(device.handle);
    let now = device.counted_ticks();
    let is_overdue = LAST
        .lock()
        .insert(device.handle.as_raw(), now)
        .is_some_and(|last| now.wrapping_sub(last) > WATCHDOG_NS / NS_PER_TICK);
    if is_overdue { vk::Result::ERROR_DEVICE_LOST } else { result }
}
