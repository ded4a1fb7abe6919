//! Measures a device's peak rates with a built-in kernel, and keeps them in the user's cache.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use shaderprof_analysis::{Bandwidth, Peaks};
use shaderprof_base::write_atomically;
use shaderprof_capture::NoContents;
use shaderprof_replay::{Adapter, FOR_WHY, Options, Replayer, activity};
use xxhash_rust::xxh3::xxh3_64;

use crate::cache;
use crate::doctor::planted::{Kernel, PEAKS};
use crate::progress::{BarGuard, Progress};

/// Peaks that were measured on a busy machine are too low, so they are not kept for ever.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// What `peaks.comp` does: the invocations of a workgroup, and the operations or the bytes of one in each round.
const INVOCATIONS: u64 = 64;
const OPERATIONS_IN_ROUND: u64 = 96;
const BYTES_IN_ROUND: u64 = 64;
const ARITHMETIC_ROUNDS: u32 = 128;
const READ_ROUNDS: u32 = 16;
/// The workgroups of a run. They take a few milliseconds on a CPU and on a small GPU, and fill the largest.
const GROUPS_ON_CPU: u64 = 256;
const GROUPS_ON_GPU: u64 = 16_384;
/// The sizes to read. The first fits any cache, and the last none.
const SIZES_ON_CPU: &[u64] = &[16 << 10, 1 << 20, 16 << 20, 128 << 20];
const SIZES_ON_GPU: &[u64] = &[16 << 10, 1 << 20, 16 << 20, 64 << 20, 512 << 20];

pub fn of_device(adapter: &Adapter, progress: &dyn Progress) -> Result<Peaks> {
    let is_software = adapter.driver_traits().is_software;
    let cores = std::thread::available_parallelism().ok().filter(|_| is_software);
    let (properties, kernel) = (&adapter.properties, xxh3_64(PEAKS.module));
    let key = format!(
        "{:?}",
        (&adapter.name, &adapter.driver, properties.device_id, properties.driver_version, cores, kernel)
    );
    let name = format!("peaks-{:016x}.json", xxh3_64(key.as_bytes()));
    if let Ok(Some(peaks)) = cache::in_first_usable("the peaks", |folder| Ok(read(&folder.join(&name)))) {
        return Ok(peaks);
    }
    let peaks = measure(adapter, is_software, progress)?;
    let write =
        |file: &mut io::BufWriter<&fs::File>| serde_json::to_writer_pretty(file, &peaks).map_err(io::Error::from);
    // Without a place to keep them, they are only measured again next time.
    let _ = cache::in_first_usable("the peaks", |folder| write_atomically(&folder.join(&name), write));
    Ok(peaks)
}

fn read(path: &Path) -> Option<Peaks> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|&age| age < KEPT_FOR)?;
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn measure(adapter: &Adapter, is_software: bool, progress: &dyn Progress) -> Result<Peaks> {
    let (bar, _shader) =
        (BarGuard::new(progress), activity::about(format!("the kernel that measures peaks {FOR_WHY}")));
    bar.show_status("measuring the device's peaks");
    let (least_groups, sizes) = if is_software { (GROUPS_ON_CPU, SIZES_ON_CPU) } else { (GROUPS_ON_GPU, SIZES_ON_GPU) };
    // It gives the best rate of `amount` an invocation, reading the whole buffer at least once.
    let rate = |iterations: [u32; 3], zeros_bytes: u64, amount: u64| -> Result<f64> {
        let groups = least_groups.max(zeros_bytes / (INVOCATIONS * amount));
        let dispatch = Kernel { iterations, zeros_bytes, groups: [groups as u32, 1, 1], ..PEAKS }.dispatch();
        let mut replayer = Replayer::new(adapter, &dispatch, Options::default())?;
        replayer.fill(&NoContents, &|_| ())?;
        let best_ns = replayer.warm_up(false)?.times.into_iter().filter(|time| time.0 > 0).min();
        Ok((groups * INVOCATIONS * amount) as f64 * 1e9
            / best_ns.context("the device's timestamps stand still")?.0 as f64)
    };
    let operations = u64::from(ARITHMETIC_ROUNDS) * OPERATIONS_IN_ROUND;
    let largest = 1 << adapter.properties.limits.max_storage_buffer_range.max(1).ilog2();
    let bandwidth = |&size: &u64| {
        let bytes = size.min(largest);
        Ok(Bandwidth { bytes, bytes_per_s: rate([0, 0, READ_ROUNDS], bytes, u64::from(READ_ROUNDS) * BYTES_IN_ROUND)? })
    };
    let by_size: Vec<Bandwidth> = sizes.iter().map(bandwidth).collect::<Result<_>>()?;
    Ok(Peaks {
        flops_per_s: rate([ARITHMETIC_ROUNDS, 0, 0], sizes[0], operations)?,
        integer_operations_per_s: rate([0, ARITHMETIC_ROUNDS, 0], sizes[0], operations)?,
        bytes_per_s: by_size.last().map_or(0.0, |step| step.bytes_per_s),
        by_size,
    })
}
