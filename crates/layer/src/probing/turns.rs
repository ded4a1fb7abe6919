//! Decides which of a shader's sets of probes runs next, where counters and timers take turns.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Counts a shader's dispatches and passes as they are recorded.
#[derive(Default)]
pub struct TurnCounter {
    uses: AtomicU64,
    has_seen_window: AtomicBool,
}

impl TurnCounter {
    /// The count, which starts again from 0 when the chosen frames begin.
    pub fn uses(&self, in_window: bool) -> u64 {
        if in_window && !self.has_seen_window.swap(true, Relaxed) {
            self.uses.store(0, Relaxed);
        }
        self.uses.load(Relaxed)
    }

    pub fn restart(&self) {
        self.has_seen_window.store(false, Relaxed);
    }

    pub fn advance(&self) {
        self.uses.fetch_add(1, Relaxed);
    }
}

/// The turn that follows this many `uses`, out of `turns`.
///
/// It is the sum of the count's digits. Each run of `turns` uses then has every turn once, in an order that never
/// repeats, so that a program with a rhythm of its own does not give one kind of work to one turn.
pub fn turn_after(uses: u64, turns: usize) -> usize {
    let base = turns.max(2) as u64;
    let digits = std::iter::successors(Some(uses), |rest| Some(rest / base).filter(|&rest| rest > 0));
    digits.map(|rest| (rest % base) as usize).sum::<usize>() % turns.max(1)
}

/// The turn of a shader or library that has `own_turns`, within that of a pipeline, which may have more. Only the first
/// is for counting.
pub fn turn_within(of_pipeline: usize, own_turns: usize) -> usize {
    let timed = of_pipeline.checked_sub(1).and_then(|timed| timed.checked_rem(own_turns.saturating_sub(1)));
    timed.map_or(0, |timed| timed + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(counter: &TurnCounter, turns: usize, in_window: bool, count: usize) -> Vec<usize> {
        let next = |_| {
            let turn = turn_after(counter.uses(in_window), turns);
            counter.advance();
            turn
        };
        (0..count).map(next).collect()
    }

    #[test]
    fn counting_comes_first_and_again_when_the_window_opens() {
        let counter = TurnCounter::default();
        assert_eq!(take(&counter, 3, false, 4), [0, 1, 2, 1]);
        assert_eq!(take(&counter, 3, true, 4), [0, 1, 2, 1]);
    }

    #[test]
    fn each_of_the_calls_in_a_frame_gets_every_turn() {
        for (turns, calls_in_frame) in [(2, 2), (2, 4), (3, 3), (4, 2), (4, 8)] {
            let all = take(&TurnCounter::default(), turns, true, 16 * calls_in_frame);
            let of_first_call: Vec<usize> = all.into_iter().step_by(calls_in_frame).collect();
            assert!((0..turns).all(|turn| of_first_call.contains(&turn)), "{turns} turns: {of_first_call:?}");
        }
    }
}
