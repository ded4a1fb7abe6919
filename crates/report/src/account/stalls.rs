//! Finds the shaders whose time on a software driver is mostly spent waiting for a core.
//!
//! The scheduler delays a call by a few milliseconds, however short that call is. It can hit the same shader in every
//! round, such as the one that starts as the program begins to spin, and that shader would then lead the ranking.

use rustc_hash::FxHashSet;
use shaderprof_base::Nanoseconds;

use super::ledger::{Group, Ledger};
use crate::tally::Figures;

/// A wait for a core lasts between these two times.
const SHORTEST_WAIT: Nanoseconds = Nanoseconds(500_000);
const LONGEST_WAIT: Nanoseconds = Nanoseconds(16_000_000);
/// One shader whose calls differ may only have different inputs. At least this many must have a call that takes
/// `DELAYED_FACTOR` times as long as their fastest, to show that the machine is the cause. A long pause between two
/// commands of one submit stands for one of them.
const LEAST_DELAYED_SHADERS: usize = 3;
const DELAYED_FACTOR: u64 = 4;
/// Time is left out only of calls that take this many times as long as the fastest of at least `LEAST_CALLS`.
const STALLED_FACTOR: u64 = 8;
const LEAST_CALLS: u64 = 8;
/// That is an inference, so it is drawn only where the waits are most of a shader's time, and could change the answer.
const LEAST_OF_SHADER: f64 = 0.75;
const LEAST_OF_ALL: f64 = 0.08;

/// What a group's calls took beyond its fastest, in those that took `factor` times as long, and as much more as a wait.
fn waits_ns(group: &Group, factor: u64) -> Nanoseconds {
    let durations = &group.later.durations;
    let is_judged = group.key.kind.is_dispatch() && group.key.size != [0; 3];
    let Some(fastest) = durations.iter().map(|(ns, _)| ns).min().filter(|_| is_judged) else { return Nanoseconds(0) };
    let slow = durations.iter().filter(|&(ns, _)| ns > fastest * factor).map(|(ns, count)| (ns - fastest, count));
    slow.filter(|(wait, _)| (SHORTEST_WAIT..LONGEST_WAIT).contains(wait)).map(|(wait, count)| wait * count).sum()
}

/// How long some calls waited for a core, judging by the time that a typical one of them took in a replay. This finds
/// waits that delayed every call, which the trace alone cannot tell from work.
pub(super) fn shown_by_replay(figures: &Figures, replay_ns: Nanoseconds) -> Option<Nanoseconds> {
    let (median_ns, steady_ns) = (figures.steady_median_ns?, figures.steady_ns()?);
    let is_wait =
        median_ns > replay_ns * STALLED_FACTOR && (SHORTEST_WAIT..LONGEST_WAIT).contains(&(median_ns - replay_ns));
    let waits_ns = ((median_ns - replay_ns) * figures.calls).min(steady_ns - replay_ns * figures.calls);
    (is_wait && figures.calls > 1 && figures.stalled_ns.is_none()).then_some(waits_ns)
}

/// Whether a software driver's threads had to wait for a core. No other part of the account decides that.
pub(super) fn is_machine_busy(ledger: &Ledger) -> bool {
    let signs = || {
        let delayed = ledger.groups.iter().filter(|group| waits_ns(group, DELAYED_FACTOR).0 > 0);
        let delayed: FxHashSet<_> = delayed.map(|group| (group.key.process, group.key.object)).collect();
        let has_pause = ledger.activity.stretches.windows(2).any(|pair| pair[0].submit == pair[1].submit);
        delayed.len() + usize::from(has_pause)
    };
    ledger.driver.is_software && signs() >= LEAST_DELAYED_SHADERS
}

/// Sets `stalled_ns` in the tallies of the ledger's groups, whose first uses have been added.
pub(super) fn mark(ledger: &mut Ledger) {
    if !ledger.is_machine_busy {
        return;
    }
    let steady_ns = |group: &Group| group.own_ns.unwrap_or_default() - group.own_first_use_ns;
    let all_ns: Nanoseconds = ledger.groups.iter().map(steady_ns).sum();
    for group in ledger.groups.iter_mut().filter(|group| group.later.calls >= LEAST_CALLS) {
        let stalled_ns = waits_ns(group, STALLED_FACTOR);
        if stalled_ns.ratio_to(steady_ns(group)) >= LEAST_OF_SHADER && stalled_ns.ratio_to(all_ns) >= LEAST_OF_ALL {
            group.all.stalled_ns = stalled_ns;
        }
    }
}
