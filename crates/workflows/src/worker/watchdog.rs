//! Decides when a driver counts as hung.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const DEFAULT_LIMIT: Duration = Duration::from_secs(30);
/// Work with probes in, or on a busy machine, may take this many times as long as it did at first.
const SLOWDOWN: u32 = 10;

/// How long one compile or one run may take before the driver counts as hung.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DriverTimeout {
    /// 30 s, or if that is more, 10 times the dispatch's time in the program or the longest step so far.
    #[default]
    Automatic,
    After(Duration),
    Never,
}

impl DriverTimeout {
    /// The limit for one step of the driver, when an earlier one is known to have taken `usual`.
    fn for_step(self, usual: Duration) -> Duration {
        match self {
            Self::Automatic => DEFAULT_LIMIT.max(usual.saturating_mul(SLOWDOWN)),
            Self::After(limit) => limit,
            Self::Never => Duration::MAX,
        }
    }

    /// The limit for another run of a program whose first run took `first`.
    pub(crate) fn for_program(self, first: Duration) -> Duration {
        self.for_step(Duration::ZERO).saturating_add(first.saturating_mul(SLOWDOWN))
    }
}

/// Keeps the time of the driver's present step.
pub(super) struct Watchdog {
    timeout: DriverTimeout,
    /// The longest of the steps that have ended and of the dispatch in the program. The steps count because a shader
    /// that is slow to compile is several times slower with probes in.
    longest: Duration,
    waited: Duration,
}

impl Watchdog {
    pub fn new(timeout: DriverTimeout) -> Self {
        Self { timeout, longest: Duration::ZERO, waited: Duration::ZERO }
    }

    /// Allows for steps that normally take this long.
    pub fn expect(&mut self, usual: Duration) {
        self.longest = self.longest.max(usual);
    }

    pub fn add_wait(&mut self, wait: Duration) {
        self.waited += wait;
    }

    pub fn end_step(&mut self) {
        let waited = std::mem::take(&mut self.waited);
        self.expect(waited);
    }

    pub fn limit(&self) -> Duration {
        self.timeout.for_step(self.longest)
    }

    pub fn has_expired(&self) -> bool {
        self.waited > self.limit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_step_raises_the_default_limit_and_not_a_chosen_one() {
        let seconds = Duration::from_secs;
        for (timeout, limits) in [(DriverTimeout::Automatic, [30, 80, 80]), (DriverTimeout::After(seconds(9)), [9; 3])]
        {
            let mut watchdog = Watchdog::new(timeout);
            let limit_after = |step| {
                watchdog.add_wait(seconds(step));
                watchdog.end_step();
                watchdog.limit().as_secs()
            };
            assert_eq!([2, 8, 1].map(limit_after), limits);
        }
    }
}
