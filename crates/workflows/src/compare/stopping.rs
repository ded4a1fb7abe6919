//! Decides how long two shaders are timed against each other.

use std::time::{Duration, Instant};

use shaderprof_report::compare::{Blocks, Precision};

/// By default, timing stops after this long.
pub const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Without a chosen limit, an interval that is still too wide to show a gain of 5% gets this many times as long.
const OVERTIME: u32 = 3;

pub struct StoppingRule {
    pub started: Instant,
    limit: Duration,
    overtime: Duration,
}

impl StoppingRule {
    /// Starts the clock. `chosen` is the user's limit, and `usual` the one without it.
    pub fn start(chosen: Option<Duration>, usual: Duration) -> Self {
        let (limit, overtime) = chosen.map_or((usual, usual * OVERTIME), |limit| (limit, limit));
        Self { started: Instant::now(), limit, overtime }
    }

    /// Timing goes on until the ratio is precise or the time is up, and in any case until there is an interval.
    pub fn needs_more(&self, precision: Precision, blocks: &Blocks) -> bool {
        match precision {
            Precision::Vague => self.started.elapsed() < self.overtime || !blocks.has_interval(),
            Precision::Useful => self.started.elapsed() < self.limit,
            Precision::Settled => false,
        }
    }
}
