//! Checks the times of a pass's draws against the pass's own.
//!
//! A driver that defers rasterising takes the timestamps inside a pass before or after most of the draws' work,
//! while those around the pass stay right. Where the draws cannot explain the pass, readers get the pass's time,
//! shared out among the draws as an estimate. The file keeps the raw times, so traces of any age are treated alike.

use rustc_hash::FxHashMap;
use shaderprof_base::Nanoseconds;

use crate::{Execution, Outcome, WorkKind};

/// Draws explain their pass if they add up to this fraction of it. They never reach all of it, because a pass also
/// clears, loads and stores its attachments.
const LEAST_EXPLAINED: f64 = 0.5;
/// An unexplained time below this is ignored: the timestamps, and the start and end of a pass, can take that long.
const NEGLIGIBLE_NS: Nanoseconds = Nanoseconds(10_000);
/// The most draws that are held back, which bounds the reader's memory. A pass with more is left as it was measured.
const MOST_HELD_DRAWS: usize = 1 << 20;

/// A timed pass whose draws are still being read.
struct OpenPass {
    nanoseconds: Nanoseconds,
    draws: Vec<Execution>,
}

/// Passes executions on in each process's order, but holds a pass's draws back until all of them are known.
pub(crate) struct DrawCheck<'a> {
    visit: &'a mut dyn FnMut(&Execution),
    /// The open pass of each process, by the process's index.
    open: FxHashMap<usize, OpenPass>,
    held_draws: usize,
    /// For each process, whether each of its timed passes so far was shared out among its draws.
    shared_out: FxHashMap<usize, Vec<bool>>,
}

impl<'a> DrawCheck<'a> {
    pub fn new(visit: &'a mut dyn FnMut(&Execution)) -> Self {
        Self { visit, open: FxHashMap::default(), held_draws: 0, shared_out: FxHashMap::default() }
    }

    pub fn add(&mut self, execution: &Execution) {
        let is_draw = execution.kind == WorkKind::Draw;
        let is_timed_draw = is_draw && matches!(execution.outcome, Outcome::Measured(_));
        match self.open.get_mut(&execution.process) {
            Some(pass) if is_timed_draw && self.held_draws < MOST_HELD_DRAWS => {
                self.held_draws += 1;
                return pass.draws.push(*execution);
            }
            // A draw whose time is not held could explain any amount, so its pass cannot be judged.
            Some(_) => self.close(execution.process, !is_draw),
            None => {}
        }
        if let (WorkKind::Pass, Outcome::Measured(nanoseconds)) = (execution.kind, execution.outcome) {
            self.open.insert(execution.process, OpenPass { nanoseconds, draws: Vec::new() });
        }
        (self.visit)(execution);
    }

    /// Passes on the draws of each process's last pass. Returns, for each process, which timed passes were shared out.
    pub fn finish(mut self) -> FxHashMap<usize, Vec<bool>> {
        let mut processes: Vec<usize> = self.open.keys().copied().collect();
        processes.sort_unstable();
        for process in processes {
            self.close(process, true);
        }
        self.shared_out
    }

    fn close(&mut self, process: usize, has_all_draws: bool) {
        let Some(mut pass) = self.open.remove(&process) else { return };
        self.held_draws -= pass.draws.len();
        let is_shared_out = has_all_draws && !pass.draws.is_empty() && !pass.is_explained();
        if is_shared_out {
            pass.share_out();
        }
        self.shared_out.entry(process).or_default().push(is_shared_out);
        for draw in &pass.draws {
            (self.visit)(draw);
        }
    }
}

impl OpenPass {
    fn draws_ns(&self) -> Nanoseconds {
        self.draws.iter().filter_map(|draw| draw.outcome.nanoseconds()).sum()
    }

    fn is_explained(&self) -> bool {
        let explained = self.draws_ns();
        explained.fractional() >= self.nanoseconds.fractional() * LEAST_EXPLAINED
            || self.nanoseconds - explained < NEGLIGIBLE_NS
    }

    /// Divides the pass's time among its draws, so that their times add up to it exactly.
    ///
    /// The raw times are still the best guide to each draw's part: on a tiling GPU they are those of one tile. If they
    /// are all zero, the parts are equal.
    fn share_out(&mut self) {
        let (draws_ns, count) = (self.draws_ns().0, self.draws.len() as u64);
        let all_weights = u128::from(if draws_ns == 0 { count } else { draws_ns });
        let (mut weights, mut given) = (0, 0);
        for draw in &mut self.draws {
            weights += u128::from(if draws_ns == 0 { 1 } else { draw.outcome.nanoseconds().unwrap_or_default().0 });
            let due = (u128::from(self.nanoseconds.0) * weights / all_weights) as u64;
            draw.outcome = Outcome::Estimate(Nanoseconds(due - given));
            given = due;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome::InPass;

    fn measured(nanoseconds: u64) -> Outcome {
        Outcome::Measured(Nanoseconds(nanoseconds))
    }

    fn estimate(nanoseconds: u64) -> Outcome {
        Outcome::Estimate(Nanoseconds(nanoseconds))
    }

    /// The outcomes of the draws among these executions, each of which is a process, a kind and an outcome.
    fn checked(executions: &[(usize, WorkKind, Outcome)]) -> Vec<Outcome> {
        let mut draws = Vec::new();
        let mut visit = |seen: &Execution| draws.extend((seen.kind == WorkKind::Draw).then_some(seen.outcome));
        let mut check = DrawCheck::new(&mut visit);
        for &(process, kind, outcome) in executions {
            check.add(&Execution { process, kind, count: 1, outcome, ..Execution::default() });
        }
        check.finish();
        draws
    }

    fn in_pass(pass_ns: u64, draws: &[Outcome]) -> Vec<Outcome> {
        let draws = draws.iter().map(|&outcome| (0, WorkKind::Draw, outcome));
        checked(&[(0, WorkKind::Pass, measured(pass_ns))].into_iter().chain(draws).collect::<Vec<_>>())
    }

    #[test]
    fn an_unexplained_pass_is_shared_out_exactly() {
        assert_eq!(in_pass(400_000, &[10, 0, 30].map(measured)), [100_000, 0, 300_000].map(estimate));
        assert_eq!(in_pass(100_000, &[measured(0); 3]), [33_333, 33_333, 33_334].map(estimate));
        assert_eq!(in_pass(u64::MAX, &[measured(1 << 62)]), [estimate(u64::MAX)]);
    }

    #[test]
    fn draws_stay_as_measured_if_they_explain_their_pass_or_it_cannot_be_judged() {
        for (pass_ns, draws) in [
            (100_000, [measured(20_000), measured(30_000)]),
            (9_000, [measured(1), measured(1)]),
            (100_000, [measured(1), InPass]),
            (100_000, [InPass, measured(1)]),
        ] {
            assert_eq!(in_pass(pass_ns, &draws), draws);
        }
    }

    #[test]
    fn another_process_does_not_end_a_pass() {
        let executions = [
            (0, WorkKind::Pass, measured(100_000)),
            (0, WorkKind::Draw, measured(1)),
            (1, WorkKind::Pass, measured(50_000)),
            (1, WorkKind::Draw, measured(7)),
            (1, WorkKind::Copy, measured(5)),
            (0, WorkKind::Draw, measured(90_000)),
        ];
        assert_eq!(checked(&executions), [estimate(50_000), measured(1), measured(90_000)]);
    }
}
