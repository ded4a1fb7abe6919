//! How much a shader's time changed between two recordings, and how much of that noise cannot explain.

use std::collections::BTreeMap;

use serde::Serialize;

/// Fewer times say nothing of their own spread.
pub(super) const MIN_TIMES: usize = 4;

type Times = BTreeMap<[u32; 3], Vec<u64>>;

/// What a change must exceed.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    /// Of one call's time.
    pub floor_ns: f64,
    /// Standard deviations of a quartile's rank.
    pub deviations: f64,
    /// How much slower the machine was for the new recording, as a ratio.
    pub drift: f64,
}

/// Of one call, new over old.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Change {
    pub estimate: f64,
    /// `None` if there are too few times.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// Nanoseconds of one call, weighted over sizes.
#[derive(Clone, Copy, Default)]
pub(super) struct Typical {
    pub median: f64,
    fastest: f64,
    /// Bounds on the lower quartile. Other work only adds time, so the fast end is the steady one.
    below: f64,
    above: f64,
}

impl Typical {
    fn add(&mut self, sorted: &[u64], weight: f64, deviations: f64) {
        let count = sorted.len() as f64;
        let at = |rank: f64| weight * sorted[(rank as usize).clamp(1, sorted.len()) - 1].max(1) as f64;
        let reach = deviations * (count * 0.25 * 0.75).sqrt();
        self.median += at((count / 2.0).ceil()).midpoint(at((count / 2.0).floor() + 1.0));
        self.fastest += at(1.0);
        self.below += at((count / 4.0 - reach).floor());
        self.above += at((count / 4.0 + reach + deviations / 2.0).ceil());
    }
}

/// The old and the new call, and the change. Sizes are compared one by one if those that both sides ran often
/// make up most of the time. Otherwise all calls are taken together.
pub(super) fn between(old: &Times, new: &Times, noise: Noise) -> Option<([Typical; 2], Change)> {
    let total = |times: &[u64]| times.iter().map(|&time| time as f64).sum::<f64>();
    let shared = || old.iter().filter_map(|(size, old)| Some([old, new.get(size)?]));
    let mut sizes: Vec<_> = shared().filter(|sides| sides.iter().all(|times| times.len() >= MIN_TIMES)).collect();
    let covers = |side: usize, all: &Times| {
        2.0 * sizes.iter().map(|sides| total(sides[side])).sum::<f64>() > all.values().map(|times| total(times)).sum()
    };
    let pooled = [old, new].map(|side| {
        let mut times: Vec<u64> = side.values().flatten().copied().collect();
        times.sort_unstable();
        times
    });
    if !(covers(0, old) && covers(1, new)) {
        sizes = vec![pooled.each_ref()];
    }
    let fewest = sizes.iter().flatten().map(|times| times.len()).min().filter(|&fewest| fewest > 0)?;
    let calls: usize = sizes.iter().map(|[old, _]| old.len()).sum();
    let [mut old, mut new] = [Typical::default(); 2];
    for [old_times, new_times] in sizes {
        let weight = old_times.len() as f64 / calls as f64;
        old.add(old_times, weight, noise.deviations);
        new.add(new_times, weight, noise.deviations);
    }
    // Each bound holds by every measure.
    let lows = [(new.below, old.above), (new.fastest, old.fastest), (new.median, old.median)];
    let highs = [(new.above, old.below), (new.fastest, old.fastest), (new.median, old.median)];
    let low = lows.into_iter().map(|(new, old)| (new - noise.floor_ns).max(0.0) / old).fold(f64::INFINITY, f64::min);
    let high = highs.into_iter().map(|(new, old)| (new + noise.floor_ns) / old).fold(0.0, f64::max);
    let bounded = |bound: f64| (fewest >= MIN_TIMES).then_some(bound);
    let change = Change {
        estimate: new.median / old.median,
        low: bounded(low / noise.drift.max(1.0)),
        high: bounded(high / noise.drift.min(1.0)),
    };
    Some(([old, new], change))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(old: &[(u32, &[u64])], new: &[(u32, &[u64])]) -> Change {
        let [old, new] =
            [old, new].map(|sizes| sizes.iter().map(|&(size, times)| ([size; 3], times.to_vec())).collect());
        between(&old, &new, Noise { floor_ns: 10.0, deviations: 2.0, drift: 1.0 }).unwrap().1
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
        assert!(change(&[(1, quiet)], &[(1, &doubled)]).low > Some(1.9));
        assert!(change(&[(1, quiet)], &[(2, &doubled)]).low > Some(1.9));
        assert!(change(&[(1, quiet)], &[(1, &[1005, 2000, 2000, 3000, 3000, 4000, 5000])]).low < Some(1.0));
    }

    #[test]
    fn few_or_tiny_times_prove_nothing() {
        assert_eq!(change(&[(1, &[1000; 3])], &[(1, &[9000; 3])]).low, None);
        assert!(change(&[(1, &[4; 50])], &[(1, &[12; 50])]).low < Some(1.0));
    }
}
