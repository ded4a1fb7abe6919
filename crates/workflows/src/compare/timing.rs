//! Times variants against the captured shader, in turns.

use std::time::{Duration, Instant};

use anyhow::Result;
use shaderprof_base::Nanoseconds;
use shaderprof_report::compare::{Blocks, Precision, Ratio, Timing};

use super::stopping::StoppingRule;
use crate::progress::BarGuard;

/// A block has this many runs of each of the two shaders, and gives one ratio.
const BLOCK_RUNS: usize = 2;
/// A variant's turn is about this long, so that a change in the machine's load reaches all variants alike.
const TURN: Duration = Duration::from_millis(100);
/// The captured shader's number on the bench.
pub const CAPTURED: usize = 0;

/// Runs the shaders with these numbers in this order, and gives each run's time.
pub type Runner<'a> = &'a dyn Fn(&[usize]) -> shaderprof_replay::Result<Vec<Nanoseconds>>;

/// Times one variant against the captured shader.
struct VariantTimer {
    /// The variant's number on the bench.
    number: usize,
    blocks: Blocks,
    blocks_in_turn: usize,
    /// The count of blocks at which the interval is next judged. Each judgement is a chance to stop by luck, so they
    /// grow rarer.
    next_judgement: usize,
    precision: Precision,
    /// The ratio at the last judgement.
    ratio: Option<Ratio>,
}

impl VariantTimer {
    fn new(number: usize) -> Self {
        Self {
            number,
            blocks: Blocks::default(),
            blocks_in_turn: 1,
            next_judgement: 0,
            precision: Precision::Vague,
            ratio: None,
        }
    }

    fn take_turn(&mut self, run: Runner) -> Result<()> {
        let (started, mut random) = (Instant::now(), fastrand::Rng::new());
        // The order within each pair is random, so no rhythm of the machine can favour one side.
        let pair = |_| if random.bool() { [CAPTURED, self.number] } else { [self.number, CAPTURED] };
        let order: Vec<usize> = (0..self.blocks_in_turn * BLOCK_RUNS).flat_map(pair).collect();
        let runs: Vec<(usize, Nanoseconds)> = order.iter().copied().zip(run(&order)?).collect();
        for block in runs.chunks(2 * BLOCK_RUNS) {
            let times_of =
                |wanted| Vec::from_iter(block.iter().filter(|(number, _)| *number == wanted).map(|(_, time)| *time));
            self.blocks.add(&times_of(CAPTURED), &times_of(self.number));
        }
        let affordable = TURN.div_duration_f64(started.elapsed()) * self.blocks_in_turn as f64;
        self.blocks_in_turn = (affordable as usize).clamp(1, 2 * self.blocks_in_turn);
        if self.blocks.count() >= self.next_judgement {
            self.next_judgement = self.blocks.count() * 5 / 4;
            (self.precision, self.ratio) = (self.blocks.precision(), self.blocks.ratio());
        }
        Ok(())
    }
}

/// Times each variant until its ratio is precise, another is clearly faster, or the time is up. A variant that has no
/// interval at all continues.
pub fn time_in_turns(
    run: Runner,
    numbers: &[usize],
    rule: &StoppingRule,
    bar: &BarGuard,
) -> Result<Vec<Option<Timing>>> {
    let mut timers = Vec::from_iter(numbers.iter().copied().map(VariantTimer::new));
    loop {
        let best = timers.iter().filter_map(|timer| timer.ratio).min_by(|left, right| left.high.total_cmp(&right.high));
        let has_lost =
            |timer: &VariantTimer| timer.ratio.zip(best).is_some_and(|(own, best)| own.is_clearly_above(&best));
        let mut has_run = false;
        for timer in
            timers.iter_mut().filter(|timer| !has_lost(timer) && rule.needs_more(timer.precision, &timer.blocks))
        {
            bar.show_status(format!("timing: {} s", rule.started.elapsed().as_secs()));
            timer.take_turn(run)?;
            has_run = true;
        }
        if !has_run {
            return Ok(timers.iter().map(|timer| timer.blocks.timing()).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::{Bar, Level, Progress};

    struct Silent;

    impl Progress for Silent {
        fn note(&self, _: Level, _: &str) {}
        fn bar(&self, _: Option<Bar>) {}
    }

    #[test]
    fn a_clear_loser_is_dropped_as_soon_as_it_has_an_interval() {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(1));
        let time = |&number: &usize| Nanoseconds([1000, 900, 1000][number] * random.borrow_mut().u64(1000..1050));
        let run = |order: &[usize]| Ok(order.iter().map(time).collect());
        let rule = StoppingRule::start(Some(Duration::MAX), Duration::ZERO);
        let timings = time_in_turns(&run, &[1, 2], &rule, &BarGuard::new(&Silent)).unwrap();
        let [winner, loser] = [0, 1].map(|index| timings[index].as_ref().unwrap().runs);
        assert!(loser < 32 && winner >= 40, "{winner} {loser}");
    }
}
