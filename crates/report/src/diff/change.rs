//! Estimates how much a shader's time changed between two recordings, and how much of that noise cannot explain.

use std::collections::BTreeMap;

use serde::Serialize;
use shaderprof_base::{Nanoseconds, statistics};

/// Fewer times than this say nothing about their own spread.
pub(super) const MIN_TIMES: usize = 4;
/// The calls of one recording share its conditions, so more than this many add no evidence. This many evenly spaced
/// ones then stand for them all.
const MAX_TIMES: usize = 24;

/// A shader's times in one recording, sorted, for each size that it ran at.
type Times = BTreeMap<[u32; 3], Vec<Nanoseconds>>;

/// The noise that a change must exceed to count.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    /// One call's time can differ by this much for no reason.
    pub floor_ns: Nanoseconds<f64>,
    /// How many standard deviations of the rank test the interval covers on each side.
    pub deviations: f64,
    /// How much slower the machine was for the new recording, as a ratio.
    pub drift: f64,
}

/// The time of a call in the new recording, divided by that in the old.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Change {
    pub estimate: f64,
    /// The ends of the interval, which are `None` if there are too few times.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// A time as a number to divide by. One that was too short to measure counts as 1 ns.
fn divisor(time: &Nanoseconds) -> f64 {
    time.0.max(1) as f64
}

pub(super) fn median(times: &[Nanoseconds]) -> f64 {
    statistics::median(times.iter().map(divisor)).unwrap_or(1.0)
}

/// The Mann-Whitney interval for the factor between two sorted samples, widened to hold the ratios of their fastest
/// calls and of their medians.
fn bounds(old: &[Nanoseconds], new: &[Nanoseconds], noise: Noise) -> [f64; 2] {
    let [old_points, new_points] = [old, new].map(|sorted| {
        let count = sorted.len().min(MAX_TIMES);
        Vec::from_iter((0..count).map(|index| divisor(&sorted[(2 * index + 1) * sorted.len() / (2 * count)])))
    });
    let (m, n) = (old_points.len() as f64, new_points.len() as f64);
    let outside = (m * n / 2.0 - noise.deviations * (m * n * (m + n + 1.0) / 12.0).sqrt()) as usize;
    let ratios = |floor_ns: f64| {
        let ratio = |old: f64, new: f64| (new + floor_ns).max(0.0) / old;
        let all = old_points.iter().flat_map(|&old| new_points.iter().map(move |&new| ratio(old, new)));
        let all = statistics::sorted(all);
        let fastest = ratio(divisor(&old[0]), new[0].0 as f64);
        [all[outside], all[all.len() - 1 - outside], fastest, ratio(median(old), median(new))]
    };
    [
        ratios(-noise.floor_ns.0).into_iter().fold(f64::INFINITY, f64::min),
        ratios(noise.floor_ns.0).into_iter().fold(0.0, f64::max),
    ]
}

/// Gives the time of the median call in the old and in the new recording, and the change between them.
///
/// Sizes are compared one by one, if those that both recordings ran often make up most of the time. Otherwise all calls
/// are taken together.
pub(super) fn between(old: &Times, new: &Times, noise: Noise) -> Option<([Nanoseconds<f64>; 2], Change)> {
    let total = |times: &[Nanoseconds]| times.iter().map(|time| time.0 as f64).sum::<f64>();
    let shared = || old.iter().filter_map(|(size, old)| Some([old, new.get(size)?]));
    let mut sizes: Vec<_> = shared().filter(|sides| sides.iter().all(|times| times.len() >= MIN_TIMES)).collect();
    let covers = |side: usize, all: &Times| {
        2.0 * sizes.iter().map(|sides| total(sides[side])).sum::<f64>() > all.values().map(|times| total(times)).sum()
    };
    let pooled = [old, new].map(|side| {
        let mut times: Vec<Nanoseconds> = side.values().flatten().copied().collect();
        times.sort_unstable();
        times
    });
    if !(covers(0, old) && covers(1, new)) {
        sizes = vec![pooled.each_ref()];
    }
    over_sizes(&sizes, noise)
}

/// The change between two sorted samples of the same work.
pub(super) fn between_calls(old: &Vec<Nanoseconds>, new: &Vec<Nanoseconds>, noise: Noise) -> Option<Change> {
    over_sizes(&[[old, new]], noise).map(|(_, change)| change)
}

/// As [`between`], for the old and the new times of each size, which are weighted by the old number of calls.
fn over_sizes(sizes: &[[&Vec<Nanoseconds>; 2]], noise: Noise) -> Option<([Nanoseconds<f64>; 2], Change)> {
    let fewest = sizes.iter().flatten().map(|times| times.len()).min().filter(|&fewest| fewest > 0)?;
    let calls: usize = sizes.iter().map(|[old, _]| old.len()).sum();
    let [mut old, mut new, mut low, mut high] = [0.0; 4];
    for [old_times, new_times] in sizes {
        let weight = old_times.len() as f64 / calls as f64;
        let (old_ns, [least, most]) = (weight * median(old_times), bounds(old_times, new_times, noise));
        old += old_ns;
        new += weight * median(new_times);
        low += old_ns * least;
        high += old_ns * most;
    }
    let bounded = |bound: f64| (fewest >= MIN_TIMES).then_some(bound);
    let change = Change {
        estimate: new / old,
        low: bounded(low / old / noise.drift.max(1.0)),
        high: bounded(high / old / noise.drift.min(1.0)),
    };
    Some(([old, new].map(Nanoseconds), change))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(old: &[(u32, &[u64])], new: &[(u32, &[u64])]) -> Change {
        let [old, new] = [old, new].map(|sizes| {
            sizes.iter().map(|&(size, times)| ([size; 3], times.iter().copied().map(Nanoseconds).collect())).collect()
        });
        between(&old, &new, Noise { floor_ns: Nanoseconds(10.0), deviations: 2.0, drift: 1.0 }).unwrap().1
    }

    #[test]
    fn another_mix_of_sizes_is_no_change() {
        let found = change(&[(1, &[1000; 40]), (8, &[8000; 5])], &[(1, &[1000; 5]), (8, &[8000; 40])]);
        assert!(found.estimate == 1.0 && found.low < Some(1.0) && found.high > Some(1.0), "{found:?}");
    }

    #[test]
    fn a_slowdown_shows_through_delays_and_delays_alone_are_none() {
        let quiet: &[u64] = &[1000, 1001, 1002, 1005, 1010, 1010, 1020, 1500, 3000, 9000];
        let doubled: Vec<u64> = quiet.iter().map(|time| time * 2).collect();
        assert!(change(&[(1, quiet)], &[(1, &doubled)]).low > Some(1.3));
        assert!(change(&[(1, quiet)], &[(2, &doubled)]).low > Some(1.3));
        assert!(change(&[(1, quiet)], &[(1, &[1005, 2000, 2000, 3000, 3000, 4000, 5000])]).low < Some(1.0));
    }

    #[test]
    fn few_or_tiny_times_prove_nothing() {
        assert_eq!(change(&[(1, &[1000; 3])], &[(1, &[9000; 3])]).low, None);
        assert!(change(&[(1, &[4; 50])], &[(1, &[12; 50])]).low < Some(1.0));
    }
}
