//! Runs a shader until its times have stopped falling. An idle GPU takes tens of milliseconds to raise its clocks.

use std::time::{Duration, Instant};

use shaderprof_base::{DriverTraits, Nanoseconds, statistics};

/// Runs are judged in windows of this length.
const WINDOW: Duration = Duration::from_millis(20);
/// Times have settled once this many windows in a row have not beaten the best by `GAIN`. A GPU can stay at one clock
/// for a while before it takes the next, and a CPU's is up within a millisecond or two.
const QUIET_WINDOWS_ON_GPU: u32 = 5;
const QUIET_WINDOWS_ON_CPU: u32 = 2;
const GAIN: f64 = 0.02;
const LONGEST: Duration = Duration::from_secs(2);
/// After a run of this length, any clock has risen.
const LONG_RUN_NS: Nanoseconds = Nanoseconds(250_000_000);
const MOST_RUNS_AT_ONCE: u32 = 64;

pub struct WarmUp {
    pub times: Vec<Nanoseconds>,
    /// If this is false, the times were still falling when the warm-up had to end.
    pub has_settled: bool,
}

impl WarmUp {
    pub const STILL_FALLING: &str = "The times were still falling after 2 s of warming up, so the GPU may not have \
                                     reached its full speed. Lock its clocks, or warm up for longer.";

    /// `time` makes a number of runs, and gives their times. If the caller `is_rough`, a CPU gets only a few runs.
    pub(crate) fn run<E>(
        driver: DriverTraits,
        is_rough: bool,
        mut time: impl FnMut(u32) -> Result<Vec<Nanoseconds>, E>,
    ) -> Result<Self, E> {
        let needed = if driver.is_software { QUIET_WINDOWS_ON_CPU } else { QUIET_WINDOWS_ON_GPU };
        // The first run may include compiling, so it is in no window and outside the limit.
        let mut times = time(1)?;
        let (started, mut best, mut quiet, mut runs_at_once) = (Instant::now(), f64::INFINITY, 0, 1);
        let is_long = |times: &[Nanoseconds]| times.last() >= Some(&LONG_RUN_NS);
        let mut has_settled = is_long(&times) && !driver.compiles_at_first_use;
        while !has_settled && started.elapsed() < LONGEST {
            let (window, first) = (Instant::now(), times.len());
            let is_brief = is_rough && driver.is_software;
            while (window.elapsed() < WINDOW && !is_brief) || times.len() == first {
                let batch = Instant::now();
                times.extend(time(runs_at_once)?);
                if batch.elapsed() < WINDOW / 4 && !is_brief {
                    runs_at_once = (2 * runs_at_once).min(MOST_RUNS_AT_ONCE);
                }
            }
            let median = statistics::median(times[first..].iter().map(|time| time.0 as f64)).unwrap_or(0.0);
            (best, quiet) = if median < best * (1.0 - GAIN) { (median, 0) } else { (best, quiet + 1) };
            has_settled = quiet >= needed || is_long(&times);
        }
        Ok(Self { times, has_settled })
    }
}
