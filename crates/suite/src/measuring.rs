//! What benchmarks share: pinning, peaks of memory and quartiles.

use std::time::Duration;
use std::{fs, mem, thread};

/// The most memory that a living process has had resident.
pub fn peak_bytes(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

/// Watches a child until it ends, as a process's peak can be read only while it lives.
pub fn last_peak_bytes(pid: u32) -> u64 {
    let mut last = 0;
    while let Some(bytes) = peak_bytes(pid) {
        last = bytes;
        thread::sleep(Duration::from_millis(2));
    }
    last
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

pub fn allowed_cores() -> Vec<usize> {
    // SAFETY: zeros are the empty set, the size is the set's own, and each index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|core| libc::CPU_ISSET(*core, &set)).collect()
    }
}

/// Pins this process, and so all that it starts.
pub fn pin_to(cores: &[usize]) {
    // SAFETY: as in `allowed_cores`, from which the indices come.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cores.iter().for_each(|core| libc::CPU_SET(*core, &mut set));
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}
