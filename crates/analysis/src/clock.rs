//! What is known of a shader clock, and how probes are to read it.

use serde::{Deserialize, Serialize};
use shaderprof_base::{DriverTraits, Nanoseconds, TickPeriod, Ticks};
use shaderprof_spirv::{ClockScope, ProbeClock};

/// A clock whose rate is not known is taken to be this fast, so that it is never expected to wrap too late.
const FASTEST_TICK: TickPeriod = TickPeriod(0.25);
/// A span is too short to time if it is shorter than this many readings of the clock, or than this many of its steps.
const SHORT_IN_READINGS: f64 = 10.0;
const SHORT_IN_STEPS: f64 = 2.0;
/// The cost of a reading varies by about as much as it costs, so a time under this many readings is only noise.
const MEASURABLE_IN_READINGS: f64 = 2.0;

/// Which of `VK_KHR_shader_clock`'s two clocks this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Subgroup,
    Device,
}

/// The measured properties of a shader clock. Vulkan states none of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShaderClock {
    pub scope: Scope,
    /// The clock's width if it `wraps`, and otherwise the least that its width can be.
    pub bits: u32,
    /// Whether the clock was seen to wrap.
    pub wraps: bool,
    /// The clock's rate, measured against the device's timestamps. A clock that counts cycles changes its rate with the
    /// GPU's.
    pub ns_per_tick: Option<TickPeriod>,
    /// The least amount by which the clock advances.
    pub step_ticks: Ticks<u32>,
    /// What one reading of the clock costs.
    pub read_ticks: Ticks<f64>,
    /// What it costs, beyond a reading, to begin and to end a span whose lanes end apart. Those go through memory.
    #[serde(default)]
    pub memory_span_ticks: [Ticks<f64>; 2],
}

impl From<Scope> for ClockScope {
    fn from(scope: Scope) -> Self {
        if scope == Scope::Subgroup { Self::Subgroup } else { Self::Device }
    }
}

impl ShaderClock {
    /// Stands in for a clock that could not be measured.
    pub fn uncalibrated(scope: Scope) -> Self {
        Self {
            scope,
            bits: 0,
            wraps: false,
            ns_per_tick: None,
            step_ticks: Ticks(1),
            read_ticks: Ticks(0.0),
            memory_span_ticks: Default::default(),
        }
    }

    /// Whether the clock could wrap too often to time a subgroup that runs for this long. Probes use 32 bits at most.
    pub fn may_wrap_within(&self, nanoseconds: Nanoseconds) -> bool {
        let bits = if self.wraps { self.bits } else { 32 };
        nanoseconds.fractional() > Ticks((f64::from(bits) - 1.0).exp2()) * self.ns_per_tick.unwrap_or(FASTEST_TICK)
    }

    /// Chooses the best of a device's clocks for subgroups that take at most `longest_ns`, and says how probes are to
    /// read it.
    pub fn choose(clocks: &[Self], longest_ns: Nanoseconds, driver: DriverTraits) -> Option<(Self, ProbeClock)> {
        let is_narrow = |clock: &Self| clock.wraps && clock.bits < 32 && clock.may_wrap_within(longest_ns);
        let clock = *clocks.iter().min_by_key(|clock| (is_narrow(clock), clock.scope != Scope::Subgroup))?;
        let probe = ProbeClock {
            scope: clock.scope.into(),
            mask: (clock.wraps || clock.bits >= 32).then(|| u32::MAX >> 32u32.saturating_sub(clock.bits.max(1))),
            read_ticks: clock.read_ticks.0.round() as u32,
            read_in_loops: is_narrow(&clock),
            // A software driver runs a workgroup's subgroups in turn, so one's wait at a barrier is the others' work.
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
