//! Compares two traces, shader by shader and pass by pass. The fields of [`Diff`] are the JSON of `diff`.

mod change;
mod noise;
mod pairing;
mod recorded;
mod text;

use std::cmp::Reverse;

use serde::Serialize;
use shaderprof_base::Nanoseconds;

use crate::SCHEMA;
use crate::compare::{Ratio, Verdict};
use crate::tally::Estimate;
use change::{Change, MIN_TIMES, Noise};
use noise::Conditions;
use pairing::{PairedBy, Pairing};
pub use recorded::Recorded;
use recorded::{Kind, TimedItem};

const ESTIMATES: &str = "A shader marked ~ has draws whose own times cannot explain their pass. Those times are only \
                         estimates, so the passes are compared and the draws are not.";
const ONLY_PASSES: &str = "Graphics shaders have times only if both traces were recorded with --draws. Without that, \
                           only their passes are compared.";
const WITHIN_NOISE: &str = "Some changes are over the limit but within their noise. More calls, or a quieter machine, \
                            would decide them.";

/// The differences between two traces.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    schema: u32,
    fail_above: Option<f64>,
    /// Whether anything is slower by more than `fail_above` percent, beyond its noise.
    pub regression: bool,
    /// The shaders that both traces have. Regressions come first, and then the largest changes of time.
    shaders: Vec<Pair>,
    passes: Vec<Pair>,
    only_old: Vec<Side>,
    only_new: Vec<Side>,
    notes: Vec<String>,
}

/// A shader or a pass that both traces have.
#[derive(Debug, Serialize)]
struct Pair {
    name: String,
    paired_by: PairedBy,
    old: Side,
    new: Side,
    /// The change, or `None` if either side has no times.
    ratio: Option<Change>,
    /// The verdict, or `None` if there are too few times for one. JSON then has `unknown`.
    #[serde(serialize_with = "verdict_or_unknown")]
    verdict: Option<Verdict>,
    regression: bool,
}

fn verdict_or_unknown<S: serde::Serializer>(verdict: &Option<Verdict>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(verdict.map_or("unknown", Verdict::word))
}

/// A shader or a pass as one of the traces has it.
#[derive(Debug, Serialize)]
struct Side {
    name: String,
    hash: Option<String>,
    stage: Kind,
    calls: u64,
    gpu_ns: Option<Nanoseconds>,
    /// The time of the median call, averaged over the sizes that were compared.
    call_ns: Option<Nanoseconds>,
    #[serde(flatten)]
    estimate: Option<Estimate>,
}

impl Side {
    fn of(item: &TimedItem, call_ns: Option<Nanoseconds>) -> Self {
        let TimedItem { name, hash, stage, calls, gpu_ns, .. } = item;
        Self {
            name: name.clone(),
            hash: hash.clone(),
            stage: *stage,
            calls: *calls,
            gpu_ns: *gpu_ns,
            call_ns,
            estimate: item.estimate(),
        }
    }
}

impl Pair {
    fn of([old, new]: [&TimedItem; 2], paired_by: PairedBy, noise: Noise, fail_above: Option<f64>) -> Self {
        let (calls, ratio) = change::between(&old.times, &new.times, noise).unzip();
        let call_ns = |side: usize| calls.map(|calls| calls[side].whole());
        let bounds =
            ratio.and_then(|change| Some(Ratio { estimate: change.estimate, low: change.low?, high: change.high? }));
        Self {
            name: new.name.clone(),
            paired_by,
            old: Side::of(old, call_ns(0)),
            new: Side::of(new, call_ns(1)),
            ratio,
            verdict: bounds.map(|bounds| bounds.verdict()),
            regression: bounds.zip(fail_above).is_some_and(|(bounds, percent)| bounds.low > 1.0 + percent / 100.0),
        }
    }

    fn has_estimates(&self) -> bool {
        Estimate::is_marked(self.old.estimate) || Estimate::is_marked(self.new.estimate)
    }

    /// How much time the change adds or saves over all the new trace's calls.
    fn moved_ns(&self) -> Option<Nanoseconds> {
        let (old, new) = (self.old.call_ns?, self.new.call_ns?);
        Some((old.max(new) - old.min(new)) * self.new.calls)
    }
}

impl Diff {
    /// Compares two traces. Whatever is more than `fail_above` percent slower, beyond its noise, is a regression.
    pub fn of(old: &Recorded, new: &Recorded, fail_above: Option<f64>) -> Self {
        let sides = [&old.items[..], &new.items[..]];
        let Pairing { mut pairs, pair_of, .. } = Pairing::of(sides);
        pairs.sort_by_key(|(indices, _)| *indices);
        let pairs: Vec<_> = pairs.into_iter().map(|([old, new], by)| ([&sides[0][old], &sides[1][new]], by)).collect();
        let conditions = Conditions::of([old, new], &pairs);
        let pair = |(items, by): ([&TimedItem; 2], _)| Pair::of(items, by, conditions.noise(items[1], by), fail_above);
        let mut pairs: Vec<Pair> = pairs.into_iter().map(pair).collect();
        pairs.sort_by_key(|pair| Reverse((pair.regression, pair.moved_ns())));
        let [only_old, only_new] = [0, 1].map(|side| {
            let unpaired = sides[side].iter().zip(&pair_of[side]).filter(|(_, pair)| pair.is_none());
            let mut unpaired: Vec<Side> = unpaired.map(|(item, _)| Side::of(item, None)).collect();
            unpaired.sort_by_key(|side| Reverse(side.gpu_ns));
            unpaired
        });

        let regression = pairs.iter().any(|pair| pair.regression);
        let (passes, shaders) = pairs.into_iter().partition(|pair| pair.new.stage == Kind::Pass);
        let diff =
            Self { schema: SCHEMA, fail_above, regression, shaders, passes, only_old, only_new, notes: Vec::new() };
        Self { notes: diff.notes(old, new), ..diff }
    }

    /// Sentences that say what limits this comparison.
    fn notes(&self, old: &Recorded, new: &Recorded) -> Vec<String> {
        let mut notes = Vec::new();
        if old.devices != new.devices {
            let [old, new] = [old, new].map(|side| Vec::from_iter(side.devices.iter().map(String::as_str)).join(", "));
            notes.push(format!("The traces are from different devices: {old}, and {new}."));
        }
        for (name, _) in [("old", old), ("new", new)].iter().filter(|(_, side)| !side.complete) {
            notes.push(format!("The {name} trace is incomplete: a process did not end cleanly."));
        }
        for (name, _) in [("old", old), ("new", new)].iter().filter(|(_, side)| side.has_probes) {
            notes.push(format!(
                "The {name} trace's times were taken with probes in. Record without --zones and --heatmap."
            ));
        }
        let pairs = || self.shaders.iter().chain(&self.passes);
        let mut unpaired = self.only_old.iter().chain(&self.only_new);
        if pairs().any(Pair::has_estimates) || unpaired.any(|side| Estimate::is_marked(side.estimate)) {
            notes.push(ESTIMATES.into());
        }
        let is_timed = |pair: &Pair| pair.old.gpu_ns.is_some() && pair.new.gpu_ns.is_some();
        if pairs().any(|pair| pair.verdict.is_none() && is_timed(pair) && !pair.has_estimates()) {
            notes.push(format!(
                "A verdict needs {} timed calls in each trace. Those with fewer are unknown, and cannot fail.",
                MIN_TIMES + 1
            ));
        }
        if !pairs().all(is_timed) {
            notes.push(ONLY_PASSES.into());
        }
        let is_over_limit = |pair: &Pair| {
            pair.ratio.zip(self.fail_above).is_some_and(|(ratio, percent)| ratio.estimate > 1.0 + percent / 100.0)
        };
        if pairs().any(|pair| is_over_limit(pair) && !pair.regression && pair.verdict.is_some()) {
            notes.push(WITHIN_NOISE.into());
        }
        notes
    }

    /// Whether the traces have any shader or pass in common.
    pub fn has_pairs(&self) -> bool {
        !(self.shaders.is_empty() && self.passes.is_empty())
    }
}
