//! From a queue's timestamps to nanoseconds, and from those to the CPU's clock.

use shaderprof_base::{Nanoseconds, TickPeriod, Ticks};

#[derive(Clone, Copy, Debug)]
pub struct TimestampFormat {
    pub valid_bits: u32,
    pub period: TickPeriod,
}

impl TimestampFormat {
    /// `end - start` modulo the width, as the nearer way round.
    fn difference(self, start: Ticks, end: Ticks) -> i64 {
        let unused = 64 - self.valid_bits.clamp(1, 64);
        (end.0.wrapping_sub(start.0) << unused) as i64 >> unused
    }

    fn nanoseconds(self, ticks: i64) -> i64 {
        (Ticks(ticks as f64) * self.period).0.round() as i64
    }

    pub fn elapsed_ns(self, start: Ticks, end: Ticks) -> Nanoseconds {
        Nanoseconds(self.nanoseconds(self.difference(start, end)).max(0) as u64)
    }
}

/// One moment on both clocks, as the driver reports it.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub ticks: Ticks,
    pub cpu_ns: Nanoseconds,
}

/// GPU times start here, so that a timestamp before the first is still positive.
const ORIGIN_NS: Nanoseconds = Nanoseconds(1 << 60);

/// A sound calibration can miss by this much, through its own deviation and the clocks' drift since it was taken.
const CALIBRATION_SLACK_NS: i64 = 100_000;

/// One queue's clock. Durations come from ticks alone; only their place in time needs the CPU.
#[derive(Clone, Debug)]
pub struct GpuClock {
    format: TimestampFormat,
    /// The latest submission's first timestamp: as read, and as ticks since the first of all.
    anchor: Option<(Ticks, i64)>,
    /// The ticks from that timestamp to the submission's last.
    last_length: i64,
    offset: i64,
}

impl GpuClock {
    pub fn new(format: TimestampFormat) -> Self {
        Self { format, anchor: None, last_length: 0, offset: i64::MIN }
    }

    /// Nanoseconds on the GPU's clock, for a timestamp of the submission last given to [`Self::align`].
    pub fn nanoseconds(&self, ticks: Ticks) -> Nanoseconds {
        let (read, unwrapped) = self.anchor.unwrap_or_default();
        self.since_origin(unwrapped.saturating_add(self.format.difference(read, ticks)))
    }

    fn since_origin(&self, unwrapped: i64) -> Nanoseconds {
        ORIGIN_NS.shifted(Nanoseconds(self.format.nanoseconds(unwrapped).clamp(-(1 << 59), 1 << 59)))
    }

    /// What to add to [`Self::nanoseconds`] to get CPU time.
    pub fn offset(&self) -> Nanoseconds<i64> {
        Nanoseconds(self.offset)
    }

    /// Takes in a finished submission: its first and last timestamp, and the CPU times between
    /// which it must have run. A calibration is used only if it agrees with those; returns whether
    /// it was. Without one, work is placed as early as any submission so far allows.
    pub fn align(
        &mut self,
        [first, last]: [Ticks; 2],
        [submitted, seen_done]: [Nanoseconds; 2],
        calibration: Option<Calibration>,
    ) -> bool {
        let unwrapped = self.anchor.map_or(0, |(read, unwrapped)| {
            // A queue can idle for longer than a wrap. The CPU's clock says how many have passed.
            let anchor_cpu = (self.since_origin(unwrapped).0 as i64).saturating_add(self.offset);
            let idle = Nanoseconds((submitted.0 as i64).saturating_sub(anchor_cpu).max(0) as f64);
            let expected = (idle / self.format.period).0 as i64;
            let correction = self.format.difference(Ticks(read.0.wrapping_add_signed(expected)), first);
            // The counter starts again after a suspend. Our time goes on.
            let restarted = expected.saturating_add(correction) < 0;
            unwrapped.saturating_add(expected).saturating_add(if restarted { self.last_length } else { correction })
        });
        self.anchor = Some((first, unwrapped));
        self.last_length = self.format.difference(first, last).max(0);
        let earliest = submitted.offset_from(self.nanoseconds(first)).0;
        let latest = seen_done.offset_from(self.nanoseconds(last)).0.max(earliest);
        let calibrated = calibration.map(|at| at.cpu_ns.offset_from(self.nanoseconds(at.ticks)).0);
        let plausible = earliest.saturating_sub(CALIBRATION_SLACK_NS)..=latest.saturating_add(CALIBRATION_SLACK_NS);
        let trusted = calibrated.filter(|offset| plausible.contains(offset));
        self.offset = trusted.unwrap_or(self.offset).clamp(earliest, latest);
        trusted.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NARROW: TimestampFormat = TimestampFormat { valid_bits: 36, period: TickPeriod(2.5) };
    const WRAP: u64 = 1 << 36;

    fn on_cpu(clock: &GpuClock, ticks: u64) -> u64 {
        clock.nanoseconds(Ticks(ticks)).shifted(clock.offset()).0
    }

    #[test]
    fn a_duration_survives_a_wrap() {
        assert_eq!(NARROW.elapsed_ns(Ticks(WRAP - 100), Ticks(300)), Nanoseconds(1000));
        let mut clock = GpuClock::new(NARROW);
        clock.align([WRAP - 100, 300].map(Ticks), [5_000, 9_000].map(Nanoseconds), None);
        assert_eq!([on_cpu(&clock, WRAP - 100), on_cpu(&clock, 300)], [5_000, 6_000]);
    }

    #[test]
    fn idling_for_several_wraps_keeps_time() {
        let mut clock = GpuClock::new(NARROW);
        clock.align([0, 40].map(Ticks), [1_000, 2_000].map(Nanoseconds), None);
        let before = clock.nanoseconds(Ticks(0));
        let idle_ns = (3 * WRAP + 400) * 5 / 2;
        clock.align([400, 440].map(Ticks), [900 + idle_ns, 9_000 + idle_ns].map(Nanoseconds), None);
        assert_eq!(clock.nanoseconds(Ticks(400)) - before, Nanoseconds(idle_ns));
        assert_eq!(on_cpu(&clock, 400), 1_000 + idle_ns);
    }

    #[test]
    fn time_goes_on_when_the_counter_restarts() {
        let mut clock = GpuClock::new(TimestampFormat { valid_bits: 64, period: TickPeriod(1.0) });
        clock.align([9_000_000, 9_000_500].map(Ticks), [1_000, 2_000].map(Nanoseconds), None);
        let before = clock.nanoseconds(Ticks(9_000_500));
        clock.align([10, 110].map(Ticks), [3_000, 4_000].map(Nanoseconds), None);
        assert!(clock.nanoseconds(Ticks(10)) >= before);
        assert_eq!([on_cpu(&clock, 10), on_cpu(&clock, 110)], [3_500, 3_600]);
    }

    #[test]
    fn a_calibration_counts_only_if_it_fits_the_submission() {
        let placed = |cpu_ns| {
            let mut clock = GpuClock::new(NARROW);
            let trusted = clock.align(
                [100, 500].map(Ticks),
                [5_000, 9_000].map(Nanoseconds),
                Some(Calibration { ticks: Ticks(100), cpu_ns: Nanoseconds(cpu_ns) }),
            );
            (trusted, on_cpu(&clock, 100))
        };
        assert_eq!(placed(7_000), (true, 7_000));
        assert_eq!(placed(4_000), (true, 5_000));
        assert_eq!(placed(3_000_000_000), (false, 5_000));
    }
}
