//! Measures a shader clock's width, rate, step and cost, by running a shader that only reads it.

use std::time::{Duration, Instant};

use shaderprof_base::{Nanoseconds, TickPeriod, Ticks, statistics};
use shaderprof_spirv::ClockSample;

use crate::{Scope, ShaderClock};

/// A run of the calibrating shader should take this long, which is far more than starting it does.
const RUN_NS: Nanoseconds = Nanoseconds(6_000_000);
/// A first run with this many rounds shows how many it takes to last `RUN_NS`.
const FIRST_ROUNDS: u32 = 2000;
/// A run of this many spans is long enough for a coarse clock, and short enough to escape pre-emption.
const SPANS: u32 = 512;
/// The shader is run again, within these limits, until some runs have escaped pre-emption.
const MIN_RUNS: usize = 4;
const MAX_RUNS: usize = 40;
/// Runs have escaped pre-emption if their rates are within this factor of each other.
const RATE_AGREEMENT: f64 = 1.02;
/// Starting the shader takes less than this fraction of a run, unless the machine was busy.
const MAX_START_FRACTION: f64 = 0.03;

/// What the shader saw of the clock in one run, and how long that run took by the device's timestamps.
type Run = (ClockSample, Nanoseconds);

impl ShaderClock {
    /// Measures a clock. The result is `None` if the clock stands still.
    ///
    /// `run_with_spans` runs the calibrating shader for a number of rounds and of spans, and also gives its time on the GPU.
    /// A clock that has shown no more than 32 bits is watched for as long as `wrap_wait`, to see whether it wraps.
    pub fn calibrate<E>(
        scope: Scope,
        wrap_wait: Duration,
        mut run_with_spans: impl FnMut(u32, u32) -> Result<Run, E>,
    ) -> Result<Option<Self>, E> {
        let mut span_ticks = [u32::MAX; 2];
        for _ in 0..MIN_RUNS {
            let (sample, _) = run_with_spans(1, SPANS)?;
            span_ticks = [0, 1].map(|side| span_ticks[side].min(sample.span_ticks[side]));
        }
        let mut run = |rounds| run_with_spans(rounds, 0);
        // The fastest of several runs is used, because the first may include compiling.
        let start_ns = fastest(&mut run, 1)?;
        let rounds = u64::from(FIRST_ROUNDS) * RUN_NS.0 / fastest(&mut run, FIRST_ROUNDS)?.0.max(1);
        let rounds = rounds.clamp(FIRST_ROUNDS.into(), ClockSample::MAX_ROUNDS.into()) as u32;
        let mut runs = Vec::new();
        while runs.len() < MIN_RUNS || (runs.len() < MAX_RUNS && tick_period(&runs, start_ns).is_none()) {
            runs.push(run(rounds)?);
        }
        let Some(mut clock) = Self::of_runs(scope, &runs, start_ns) else { return Ok(None) };
        clock.memory_span_ticks = span_ticks
            .map(|ticks| Ticks((f64::from(ticks.cast_signed()) / f64::from(SPANS) - clock.read_ticks.0).max(0.0)));

        // Each turn sleeps until the clock must either set its next bit or wrap.
        let (deadline, mut last) = (Instant::now() + wrap_wait, runs[runs.len() - 1].0.last);
        while let Some(ns_per_tick) = clock.ns_per_tick.filter(|_| !clock.wraps && clock.bits <= 32) {
            let to_next_bit = Ticks((1u64 << clock.bits).saturating_sub(last.into()) as f64) * ns_per_tick;
            let wait = Duration::from((to_next_bit * 1.01).whole());
            if Instant::now() + wait > deadline {
                break;
            }
            std::thread::sleep(wait);
            let (sample, _) = run(1)?;
            clock.bits = clock.bits.max(bits_seen(&sample));
            clock.wraps = sample.high_bits == 0 && sample.last < last;
            last = sample.last;
        }
        Ok(Some(clock))
    }

    fn of_runs(scope: Scope, runs: &[Run], start_ns: Nanoseconds) -> Option<Self> {
        let moving = || runs.iter().filter(|(sample, _)| sample.ticks > 0);
        let bits = runs.iter().map(|(sample, _)| bits_seen(sample)).max()?;
        let low_bits = runs.iter().fold(0, |bits, (sample, _)| bits | sample.low_bits);
        let stands_still = runs.iter().any(|(sample, _)| sample.standstills > 0);
        let least_step = moving().map(|(sample, _)| sample.least_step).min()?;
        Some(Self {
            scope,
            bits,
            wraps: bits <= 32 && runs.iter().any(|(sample, _)| sample.wraps > 0),
            ns_per_tick: tick_period(runs, start_ns),
            // If the clock moves between any two readings, its step shows only in the low bits that are never set.
            step_ticks: Ticks(if stands_still { least_step } else { 1 << low_bits.trailing_zeros().min(31) }),
            read_ticks: moving()
                .map(|(sample, _)| f64::from(sample.ticks) / sample.readings as f64)
                .min_by(f64::total_cmp)
                .map(Ticks)?,
            memory_span_ticks: Default::default(),
        })
    }
}

/// The shortest time of several runs with this many rounds.
fn fastest<E>(run: &mut impl FnMut(u32) -> Result<Run, E>, rounds: u32) -> Result<Nanoseconds, E> {
    (0..MIN_RUNS).try_fold(Nanoseconds(u64::MAX), |fastest, _| Ok(fastest.min(run(rounds)?.1)))
}

/// The length of a tick, if the three runs that give the lowest figures agree on it.
///
/// Pre-emption never lowers a run's figure: it adds to both clocks or only to the timestamps, and a narrow shader
/// clock loses some of it. `start_ns` is the time that starting the shader takes.
fn tick_period(runs: &[Run], start_ns: Nanoseconds) -> Option<TickPeriod> {
    let of_run = |&(sample, run_ns): &Run| {
        let run_ns = run_ns.fractional().0;
        (run_ns - start_ns.fractional().0.min(MAX_START_FRACTION * run_ns)) / f64::from(sample.ticks)
    };
    let periods = statistics::sorted(runs.iter().map(of_run).filter(|period| period.is_normal()));
    (*periods.get(2)? <= periods[0] * RATE_AGREEMENT).then(|| TickPeriod(periods[1]))
}

/// The position of the highest bit that was set in any reading, counted from 1.
fn bits_seen(sample: &ClockSample) -> u32 {
    u64::BITS - (u64::from(sample.high_bits) << 32 | u64::from(sample.low_bits)).leading_zeros()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// Calibrates a clock whose tick is 2 ns and whose reading takes 25 ticks. `lost_ns` gives the time for which each
    /// run, by its number, was pre-empted before the shader first read the clock.
    fn calibrate(lost_ns: impl Fn(u64) -> u64) -> ShaderClock {
        let mut number = 0;
        let run = |rounds: u32, _| {
            number += 1;
            let (readings, ticks) = (u64::from(rounds) * 4, rounds * 100);
            let sample = ClockSample { readings, ticks, low_bits: u32::MAX, least_step: 25, ..ClockSample::read(&[]) };
            Ok::<_, Infallible>((sample, Nanoseconds(2 * u64::from(ticks) + lost_ns(number))))
        };
        ShaderClock::calibrate(Scope::Subgroup, Duration::ZERO, run).unwrap().unwrap()
    }

    #[test]
    fn one_undisturbed_run_in_four_gives_the_same_clock_as_an_idle_machine() {
        let idle = calibrate(|_| 0);
        assert_eq!((idle.bits, idle.step_ticks, idle.read_ticks), (32, Ticks(1), Ticks(25.0)));
        // The one round of the shortest run is taken for part of the start.
        assert_eq!(idle.ns_per_tick, Some(TickPeriod(5_999_800.0 / 3_000_000.0)));
        assert_eq!(calibrate(|number| if number % 4 == 0 { 0 } else { number * 1_000_000 }), idle);
    }

    #[test]
    fn a_clock_is_watched_until_it_wraps() {
        // A clock of 20 bits, of which the measuring runs see 18. Each later look finds it just past its next bit.
        let watch = |wrap_wait| {
            let (mut has_measured, mut later) = (false, [1 << 18, 1 << 19, 5].into_iter());
            let run = |rounds: u32, _| {
                has_measured |= rounds > FIRST_ROUNDS;
                let last = if has_measured && rounds == 1 { later.next().unwrap() } else { 1 << 17 };
                let (readings, ticks) = (u64::from(rounds) * 4, rounds * 100);
                let sample = ClockSample { readings, ticks, last, low_bits: last | 1, ..ClockSample::read(&[]) };
                Ok::<_, Infallible>((sample, Nanoseconds(2 * u64::from(ticks))))
            };
            let clock = ShaderClock::calibrate(Scope::Subgroup, wrap_wait, run).unwrap().unwrap();
            (clock.bits, clock.wraps)
        };
        assert_eq!([Duration::ZERO, Duration::from_secs(3600)].map(watch), [(18, false), (20, true)]);
    }

    #[test]
    fn runs_that_never_agree_leave_only_the_rate_unknown() {
        assert_eq!(calibrate(|number| number * 1_000_000), ShaderClock { ns_per_tick: None, ..calibrate(|_| 0) });
    }
}
