//! The system's clocks, in nanoseconds.

use rustix::time::{ClockId, clock_gettime};

/// This clock stands still while the machine is suspended.
#[inline]
pub fn monotonic() -> u64 {
    read(ClockId::Monotonic)
}

pub fn since_boot() -> u64 {
    read(ClockId::Boottime)
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
