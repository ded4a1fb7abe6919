//! A shader clock's width, rate, step and cost. Vulkan states none of them.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shaderprof_base::{DriverTraits, Nanoseconds, TickPeriod, Ticks, statistics};
use shaderprof_spirv::{ClockSample, ClockScope, ProbeClock};

/// A run of the calibrating shader should take this long, which is far more than starting it does.
const RUN_NS: Nanoseconds = Nanoseconds(6_000_000);
const FIRST_ROUNDS: u32 = 2000;
/// It runs until some runs have escaped pre-emption, which shows in their rates being this close.
const MIN_RUNS: usize = 4;
const MAX_RUNS: usize = 40;
const AGREEMENT: f64 = 1.02;
/// Starting the shader takes less than this part of a run, unless the machine was busy.
const MAX_START: f64 = 0.03;
/// What a tick is taken to last when that is not known.
const FASTEST_TICK: TickPeriod = TickPeriod(0.25);
/// A span shorter than this many readings, or steps, is mostly the clock's own doing.
const SHORT_IN_READINGS: f64 = 10.0;
const SHORT_IN_STEPS: f64 = 2.0;
/// What a reading costs varies by about as much as it costs, so a time under this many readings says nothing.
const MEASURABLE_IN_READINGS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Subgroup,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShaderClock {
    pub scope: Scope,
    /// Its width if it `wraps`, and otherwise the least that its width can be.
    pub bits: u32,
    /// It was seen to wrap.
    pub wraps: bool,
    /// Against the device's timestamps. A clock that counts cycles changes its rate with the GPU's.
    pub ns_per_tick: Option<TickPeriod>,
    pub step_ticks: Ticks<u32>,
    pub read_ticks: Ticks<f64>,
}

impl From<Scope> for ClockScope {
    fn from(scope: Scope) -> Self {
        if scope == Scope::Subgroup { Self::Subgroup } else { Self::Device }
    }
}

impl ShaderClock {
    /// For a clock that could not be measured.
    pub fn uncalibrated(scope: Scope) -> Self {
        Self { scope, bits: 0, wraps: false, ns_per_tick: None, step_ticks: Ticks(1), read_ticks: Ticks(0.0) }
    }

    /// `run` runs the calibrating shader for a number of rounds, and also gives its time on the GPU.
    /// A clock of up to 32 bits is watched for as long as `wrap_wait` to see it wrap. `None` if it stands still.
    pub fn calibrate<E>(
        scope: Scope,
        wrap_wait: Duration,
        mut run: impl FnMut(u32) -> Result<(ClockSample, Nanoseconds), E>,
    ) -> Result<Option<Self>, E> {
        // The first run may compile.
        let start_ns = fastest(&mut run, 1)?;
        let rounds = u64::from(FIRST_ROUNDS) * RUN_NS.0 / fastest(&mut run, FIRST_ROUNDS)?.0.max(1);
        let rounds = rounds.clamp(FIRST_ROUNDS.into(), ClockSample::MAX_ROUNDS.into()) as u32;
        let mut runs = Vec::new();
        while runs.len() < MIN_RUNS || (runs.len() < MAX_RUNS && rate(&runs, start_ns).is_none()) {
            runs.push(run(rounds)?);
        }
        let Some(mut clock) = Self::of_runs(scope, &runs, start_ns) else { return Ok(None) };

        let (deadline, mut last) = (Instant::now() + wrap_wait, runs[runs.len() - 1].0.last);
        while let (false, ..=32, Some(ns_per_tick)) = (clock.wraps, clock.bits, clock.ns_per_tick) {
            let to_next_bit = Ticks((1u64 << clock.bits).saturating_sub(last.into()) as f64) * ns_per_tick;
            let wait = Duration::from((to_next_bit * 1.01).whole());
            if Instant::now() + wait > deadline {
                break;
            }
            std::thread::sleep(wait);
            let (sample, _) = run(1)?;
            clock.bits = clock.bits.max(width(&sample));
            clock.wraps = sample.high_bits == 0 && sample.last < last;
            last = sample.last;
        }
        Ok(Some(clock))
    }

    fn of_runs(scope: Scope, runs: &[(ClockSample, Nanoseconds)], start_ns: Nanoseconds) -> Option<Self> {
        let moving = || runs.iter().filter(|(sample, _)| sample.ticks > 0);
        let bits = runs.iter().map(|(sample, _)| width(sample)).max()?;
        let low_bits = runs.iter().fold(0, |bits, (sample, _)| bits | sample.low_bits);
        let stands_still = runs.iter().any(|(sample, _)| sample.standstills > 0);
        let least_step = moving().map(|(sample, _)| sample.least_step).min()?;
        Some(Self {
            scope,
            bits,
            wraps: bits <= 32 && runs.iter().any(|(sample, _)| sample.wraps > 0),
            ns_per_tick: rate(runs, start_ns),
            step_ticks: Ticks(if stands_still { least_step } else { 1 << low_bits.trailing_zeros().min(31) }),
            read_ticks: moving()
                .map(|(sample, _)| f64::from(sample.ticks) / sample.readings as f64)
                .min_by(f64::total_cmp)
                .map(Ticks)?,
        })
    }

    /// Whether a subgroup that runs for this long might not be timed right. Probes use 32 bits at most.
    pub fn may_wrap_within(&self, nanoseconds: Nanoseconds) -> bool {
        let bits = if self.wraps { self.bits } else { 32 };
        nanoseconds.fractional() > Ticks((f64::from(bits) - 1.0).exp2()) * self.ns_per_tick.unwrap_or(FASTEST_TICK)
    }

    /// The best of a device's clocks for subgroups that take at most `longest_ns`, and how probes are to read it.
    pub fn choose(clocks: &[Self], longest_ns: Nanoseconds, driver: DriverTraits) -> Option<(Self, ProbeClock)> {
        let is_narrow = |clock: &Self| clock.wraps && clock.bits < 32 && clock.may_wrap_within(longest_ns);
        let clock = *clocks.iter().min_by_key(|clock| (is_narrow(clock), clock.scope != Scope::Subgroup))?;
        let probe = ProbeClock {
            scope: clock.scope.into(),
            mask: (clock.wraps || clock.bits >= 32).then(|| u32::MAX >> 32u32.saturating_sub(clock.bits.max(1))),
            read_ticks: clock.read_ticks.0.round() as u32,
            read_in_loops: is_narrow(&clock),
            stops_at_barriers: driver.is_software,
        };
        Some((clock, probe))
    }

    /// The fewest ticks that mean something in a sum of this many spans, from each of which one reading was taken out.
    /// An error in a reading's cost is the same in every span, while the errors of rounding to steps partly cancel.
    pub fn shortest_measurable(&self, spans: f64) -> Ticks<f64> {
        let spans = spans.max(1.0);
        let of_steps = SHORT_IN_STEPS * f64::from(self.step_ticks.0) * spans.sqrt();
        Ticks((MEASURABLE_IN_READINGS * self.read_ticks.0.max(1.0) * spans).max(of_steps))
    }

    /// Whether a span of this mean length is too short for the clock.
    pub fn is_too_short(&self, mean_ticks: Ticks<f64>) -> bool {
        mean_ticks.0 < (SHORT_IN_READINGS * self.read_ticks.0).max(SHORT_IN_STEPS * f64::from(self.step_ticks.0))
    }
}

fn fastest<E>(
    run: &mut impl FnMut(u32) -> Result<(ClockSample, Nanoseconds), E>,
    rounds: u32,
) -> Result<Nanoseconds, E> {
    (0..MIN_RUNS).try_fold(Nanoseconds(u64::MAX), |fastest, _| Ok(fastest.min(run(rounds)?.1)))
}

/// Nanoseconds a tick, if the three lowest figures agree. Pre-emption adds to both times or only to
/// the GPU's, and a narrow clock loses some of it, so it never lowers the figure.
fn rate(runs: &[(ClockSample, Nanoseconds)], start_ns: Nanoseconds) -> Option<TickPeriod> {
    let of_run = |&(sample, ns): &(ClockSample, Nanoseconds)| {
        (ns.0 as f64 - (start_ns.0 as f64).min(MAX_START * ns.0 as f64)) / f64::from(sample.ticks)
    };
    let rates = statistics::sorted(runs.iter().map(of_run).filter(|rate| rate.is_normal()));
    (*rates.get(2)? <= rates[0] * AGREEMENT).then(|| TickPeriod(rates[1]))
}

fn width(sample: &ClockSample) -> u32 {
    u64::BITS - (u64::from(sample.high_bits) << 32 | u64::from(sample.low_bits)).leading_zeros()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(scope: Scope, bits: u32, wraps: bool) -> ShaderClock {
        ShaderClock { bits, wraps, ns_per_tick: Some(TickPeriod(0.5)), ..ShaderClock::uncalibrated(scope) }
    }

    #[test]
    fn a_narrow_clock_serves_short_work_and_is_read_in_loops_if_there_is_no_other() {
        let (narrow, wide) = (clock(Scope::Subgroup, 20, true), clock(Scope::Device, 47, false));
        let chosen = |clocks: &[ShaderClock], longest_ns| {
            let (_, probe) = ShaderClock::choose(clocks, Nanoseconds(longest_ns), DriverTraits::default()).unwrap();
            (probe.scope, probe.mask, probe.read_in_loops)
        };
        assert_eq!(chosen(&[narrow, wide], 200_000), (ClockScope::Subgroup, Some(0xf_ffff), false));
        assert_eq!(chosen(&[narrow, wide], 300_000), (ClockScope::Device, Some(u32::MAX), false));
        assert_eq!(chosen(&[narrow], 300_000), (ClockScope::Subgroup, Some(0xf_ffff), true));
        assert_eq!(chosen(&[clock(Scope::Subgroup, 29, false)], 300_000), (ClockScope::Subgroup, None, false));
    }
}
