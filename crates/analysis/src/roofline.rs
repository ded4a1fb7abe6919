//! Holds a dispatch's work against what its device can do at best, to say what bounds it.

use serde::{Deserialize, Serialize};
use shaderprof_base::{DriverTraits, Nanoseconds};

/// A dispatch is bound by its launch if an empty shader takes this part of its time.
const MOSTLY_LAUNCH: f64 = 0.5;
/// A dispatch that uses less than this part of every peak is bound by latency. A software driver spends so much time on
/// keeping track of its lanes that ordinary kernels stay much further from the peaks.
const NEAR_PEAK_ON_GPU: f64 = 0.4;
const NEAR_PEAK_ON_CPU: f64 = 0.05;

/// The best rates that built-in kernels reached on a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    /// The rate of multiply-adds on `float32`, each counted as two.
    pub flops_per_s: f64,
    pub integer_operations_per_s: f64,
    /// The rate of reading a buffer that is larger than the caches.
    pub bytes_per_s: f64,
    /// The rate for each size of buffer, smallest first. The last is `bytes_per_s`.
    pub by_size: Vec<Bandwidth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    pub bytes: u64,
    pub bytes_per_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Memory,
    Compute,
    Launch,
    Latency,
}

/// The peak that a dispatch comes nearest to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roof {
    Floats,
    Integers,
    /// The rate at which data of the footprint's size can be read once.
    Footprint,
    /// The rate of the fastest cache, which serves every request. Shared memory is as fast.
    Requests,
}

/// What a dispatch does, and how long that takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub flops: u64,
    pub integer_operations: u64,
    /// The bytes of all its requests, to shared memory too. Those that several lanes of a request share count once.
    pub served_bytes: u64,
    pub footprint_bytes: u64,
    /// Whether its data was pushed out of the caches first.
    pub is_cold: bool,
    pub gpu_ns: Nanoseconds,
    pub launch_ns: Nanoseconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Roofline {
    pub bound: Bound,
    pub roof: Roof,
    /// The part of that roof's rate that the dispatch reaches. It is above 1 for work that the peaks do not stand for.
    pub reached: f64,
    /// How many times as fast the same work would be at that rate, but no faster than an empty launch.
    pub most_speedup: f64,
}

impl Peaks {
    /// The best rate for data of this size. It is that of the largest buffer that was no larger, or of a larger one.
    pub fn bytes_per_s_for(&self, bytes: u64) -> f64 {
        let first = self.by_size.partition_point(|step| step.bytes <= bytes).saturating_sub(1);
        self.by_size[first..].iter().map(|step| step.bytes_per_s).fold(self.bytes_per_s, f64::max)
    }

    pub fn judge(&self, demand: Demand, driver: DriverTraits) -> Roofline {
        let footprint_rate =
            if demand.is_cold { self.bytes_per_s } else { self.bytes_per_s_for(demand.footprint_bytes) };
        let least_ns = |amount: u64, per_second: f64| amount as f64 / per_second * 1e9;
        let floors = [
            (Roof::Integers, least_ns(demand.integer_operations, self.integer_operations_per_s)),
            (Roof::Floats, least_ns(demand.flops, self.flops_per_s)),
            (Roof::Requests, least_ns(demand.served_bytes, self.bytes_per_s_for(0))),
            (Roof::Footprint, least_ns(demand.footprint_bytes, footprint_rate)),
        ];
        let (roof, floor_ns) = floors.into_iter().max_by(|left, right| left.1.total_cmp(&right.1)).unwrap_or(floors[0]);
        let [gpu_ns, launch_ns] = [demand.gpu_ns, demand.launch_ns].map(|time| time.0.max(1) as f64);
        let near = if driver.is_software { NEAR_PEAK_ON_CPU } else { NEAR_PEAK_ON_GPU };
        let bound = match roof {
            _ if launch_ns >= MOSTLY_LAUNCH * gpu_ns && launch_ns >= floor_ns => Bound::Launch,
            _ if floor_ns < near * (gpu_ns - launch_ns) => Bound::Latency,
            Roof::Floats | Roof::Integers => Bound::Compute,
            Roof::Footprint | Roof::Requests => Bound::Memory,
        };
        Roofline { bound, roof, reached: floor_ns / gpu_ns, most_speedup: (gpu_ns / floor_ns.max(launch_ns)).max(1.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A device that does 1,000 operations a nanosecond, and reads 100 bytes from memory or 1,000 from a cache of 4 MB.
    fn judged(demand: Demand) -> (Bound, Roof, f64) {
        let by_size = [(16_000, 1e12), (4_000_000, 1e12), (64_000_000, 1e11)];
        let by_size = by_size.map(|(bytes, bytes_per_s)| Bandwidth { bytes, bytes_per_s }).into();
        let peaks = Peaks { flops_per_s: 1e12, integer_operations_per_s: 1e12, bytes_per_s: 1e11, by_size };
        let found = peaks.judge(Demand { launch_ns: Nanoseconds(2_000), ..demand }, DriverTraits::default());
        (found.bound, found.roof, (found.most_speedup * 100.0).round() / 100.0)
    }

    fn copy(bytes: u64, gpu_ns: u64) -> Demand {
        Demand { served_bytes: bytes, footprint_bytes: bytes, gpu_ns: Nanoseconds(gpu_ns), ..Demand::default() }
    }

    #[test]
    fn each_bound_is_told_from_the_others() {
        assert_eq!(judged(copy(100_000_000, 1_250_000)), (Bound::Memory, Roof::Footprint, 1.25));
        assert_eq!(
            judged(Demand { flops: 1_000_000_000, ..copy(1_000, 2_000_000) }),
            (Bound::Compute, Roof::Floats, 2.0)
        );
        assert_eq!(judged(copy(1_000, 3_000)), (Bound::Launch, Roof::Footprint, 1.5));
        assert_eq!(judged(copy(100_000_000, 10_000_000)), (Bound::Latency, Roof::Footprint, 10.0));
        let reread = Demand { served_bytes: 1_000_000_000, ..copy(1_000_000, 1_500_000) };
        assert_eq!(judged(reread), (Bound::Memory, Roof::Requests, 1.5));
    }

    #[test]
    fn data_that_fits_a_cache_is_held_against_that_cache_unless_it_is_cold() {
        assert_eq!(judged(copy(4_000_000, 8_000)), (Bound::Memory, Roof::Footprint, 2.0));
        assert_eq!(judged(Demand { is_cold: true, ..copy(4_000_000, 50_000) }), (Bound::Memory, Roof::Footprint, 1.25));
    }
}
