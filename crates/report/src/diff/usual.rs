//! Estimates how a total changed from the number of calls and the usual time of each.
//!
//! The measured sums cannot decide that: one pre-empted call or one compile can outweigh all the other calls. So work
//! that both traces have gets the same time a call in both, unless its own calls prove a change, and only its count
//! matters. Work that only one trace has is taken at its fastest calls and at its medians, and both must agree.

use std::collections::BTreeMap;

use shaderprof_base::Nanoseconds;

use super::change::{self, Change, MIN_TIMES};
use super::noise::Conditions;
use super::scopes::{Calls, Identity};

/// The allowance for each call's noise takes at most this part of the time of new work. Short calls would otherwise be
/// free, however many there are.
const MOST_ALLOWED: f64 = 1.0 / 3.0;

/// The time of the work that both traces have.
#[derive(Default)]
struct SharedTime {
    old_ns: f64,
    /// The low end, the estimate and the high end.
    new_ns: [f64; 3],
}

fn median(calls: &Calls) -> Option<f64> {
    (!calls.times.is_empty()).then(|| change::median(&calls.times))
}

fn fastest(calls: &Calls) -> Option<f64> {
    calls.times.first().map(|time| time.0 as f64)
}

fn slowest(calls: &Calls) -> Option<f64> {
    calls.times.last().map(|time| time.0 as f64)
}

impl SharedTime {
    fn add(&mut self, old_ns: f64, new_ns: f64, factors: [f64; 3]) {
        self.old_ns += old_ns;
        for (sum, factor) in self.new_ns.iter_mut().zip(factors) {
            *sum += new_ns * factor;
        }
    }

    /// Counts that differ by no more than `slack` are taken as equal.
    fn add_work(&mut self, identity: &Identity, [old, new]: [&Calls; 2], slack: f64, conditions: &Conditions) {
        const UNCHANGED: [f64; 3] = [1.0; 3];
        let least_total_ns = old.total_ns.min(new.total_ns);
        let Some(call_ns) = median(old).into_iter().chain(median(new)).reduce(f64::min) else {
            // It has only first uses, which are the work itself unless the driver compiles in them.
            let ns = if conditions.compiles_at_first_use { 0.0 } else { least_total_ns };
            return self.add(ns, ns, UNCHANGED);
        };
        let common = old.count.min(new.count);
        let [old_extra, new_extra] = [old, new].map(|calls| (calls.count - common - slack).max(0.0));
        let proven = change::between_calls(&old.times, &new.times, conditions.noise_of_unchanged(identity))
            .and_then(|change| Some([change.low?, change.estimate, change.high?]))
            .filter(|&[low, _, high]| low > 1.0 || high < 1.0);
        let more = (common + new_extra) / (common + old_extra);
        let measured = new.total_ns / old.total_ns / more;
        match (identity, proven) {
            // Copies of all sizes are one identity. Their median says little about their total, and nothing if the
            // mixture has changed, unless their mean has risen too.
            (Identity::Command(_), Some(factors)) if measured.is_finite() && (more == 1.0 || measured > 1.0) => {
                let factors = factors.map(|factor| factor.clamp(measured.min(1.0), measured.max(1.0)));
                self.add(old.total_ns, old.total_ns * more, factors);
            }
            (Identity::Command(_), _) => {
                self.add(least_total_ns + old_extra * call_ns, least_total_ns + new_extra * call_ns, UNCHANGED);
            }
            _ => {
                let call_ns = proven.and(median(old)).unwrap_or(call_ns);
                self.add((common + old_extra) * call_ns, (common + new_extra) * call_ns, proven.unwrap_or(UNCHANGED));
            }
        }
    }
}

/// The least ratio of one trace's time to another's. Each comes as its time in shared work, and its other work.
///
/// `drift` is how much slower the machine was for the first.
fn least_ratio(
    (shared_ns, own): (f64, &[&Calls]),
    (other_shared_ns, others): (f64, &[&Calls]),
    Nanoseconds(floor_ns): Nanoseconds<f64>,
    drift: f64,
) -> f64 {
    let has_enough = |work: &[&Calls]| work.iter().map(|calls| calls.times.len()).sum::<usize>() >= MIN_TIMES;
    let count = |work: &[&Calls]| work.iter().map(|calls| calls.count).sum::<f64>();
    let ratio = |usual: fn(&Calls) -> Option<f64>| {
        let least = |calls: &&Calls| calls.count * usual(calls).unwrap_or(0.0);
        let own_ns = if has_enough(own) { own.iter().map(least).sum() } else { 0.0 };
        let allowed_ns = (floor_ns * count(own).min(count(others))).min(own_ns * MOST_ALLOWED);
        let usual = if has_enough(others) { usual } else { slowest };
        let most = |calls: &&Calls| usual(calls).map_or(calls.total_ns, |call_ns| calls.count * call_ns);
        (shared_ns + (own_ns - allowed_ns) / drift.max(1.0)) / (other_shared_ns + others.iter().map(most).sum::<f64>())
    };
    ratio(fastest).min(ratio(median))
}

/// The new trace's time divided by the old one's, or `None` if the old one has no time but first uses. An end is
/// `None` if there are too few calls for it.
///
/// Counts that differ by no more than `slack` are taken as equal.
pub(super) fn ratio(work: [&BTreeMap<&Identity, Calls>; 2], slack: f64, conditions: &Conditions) -> Option<Change> {
    let is_shared = |identity: &Identity| {
        let may_be_edited = matches!(identity, Identity::Pass(..)) && conditions.graphics_edited;
        !may_be_edited && work.iter().all(|side| side.contains_key(identity))
    };
    let mut shared = SharedTime::default();
    for (identity, old) in work[0].iter().filter(|(identity, _)| is_shared(identity)) {
        shared.add_work(identity, [old, &work[1][identity]], slack, conditions);
    }
    let [old, new] = work
        .map(|side| Vec::from_iter(side.iter().filter(|(identity, _)| !is_shared(identity)).map(|(_, calls)| calls)));
    let at_medians = |work: &[&Calls]| {
        let untimed_ns = |calls: &Calls| if conditions.compiles_at_first_use { 0.0 } else { calls.total_ns };
        work.iter().map(|calls| median(calls).map_or(untimed_ns(calls), |call_ns| calls.count * call_ns)).sum::<f64>()
    };
    let old_ns = Some(shared.old_ns + at_medians(&old)).filter(|&ns| ns > 0.0)?;
    let ([low_ns, new_ns, high_ns], drift) = (shared.new_ns, conditions.drift(|_| false));
    let low = least_ratio((low_ns, &new), (shared.old_ns, &old), conditions.floor_ns, drift);
    let high = least_ratio((shared.old_ns, &old), (high_ns, &new), conditions.floor_ns, drift.recip()).recip();
    let high = high.is_finite().then_some(high);
    let low = (low > 0.0 || high.is_some()).then_some(low);
    Some(Change { estimate: (new_ns + at_medians(&new)) / old_ns, low, high })
}
