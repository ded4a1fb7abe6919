//! Two traces, shader by shader and pass by pass. Its fields are the JSON of `diff`.

mod change;
mod noise;
mod pairing;
mod subjects;
mod text;

use std::cmp::Reverse;

use serde::Serialize;
use shaderprof_base::Nanoseconds;

use crate::SCHEMA;
use crate::tally::Estimate;
use change::{Change, MIN_TIMES, Noise};
use noise::Conditions;
use pairing::{PairedBy, Pairing};
pub use subjects::Recorded;
use subjects::{Kind, Subject};

const ESTIMATES: &str = "A shader marked ~ has draws whose own times cannot explain their pass. Their times are only \
                         estimates, so those draws are not compared. Their passes are.";

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    schema: u32,
    fail_above: Option<f64>,
    /// Something is slower by more than `fail_above` percent, beyond its noise.
    pub regression: bool,
    /// The largest change of time first.
    shaders: Vec<Pair>,
    passes: Vec<Pair>,
    only_old: Vec<Side>,
    only_new: Vec<Side>,
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Pair {
    name: String,
    paired_by: PairedBy,
    old: Side,
    new: Side,
    /// `None` if either side has no times.
    ratio: Option<Change>,
    /// `unknown` if there are too few times.
    verdict: &'static str,
    regression: bool,
}

#[derive(Debug, Serialize)]
struct Side {
    name: String,
    hash: Option<String>,
    stage: Kind,
    calls: u64,
    gpu_ns: Option<Nanoseconds>,
    /// The median call, averaged over the sizes that were compared.
    call_ns: Option<Nanoseconds>,
    #[serde(flatten)]
    estimate: Option<Estimate>,
}

impl Side {
    fn of(subject: &Subject, call_ns: Option<Nanoseconds>) -> Self {
        let Subject { name, hash, stage, calls, gpu_ns, .. } = subject;
        Self {
            name: name.clone(),
            hash: hash.clone(),
            stage: *stage,
            calls: *calls,
            gpu_ns: *gpu_ns,
            call_ns,
            estimate: subject.estimate(),
        }
    }
}

impl Pair {
    fn of([old, new]: [&Subject; 2], paired_by: PairedBy, noise: Noise, fail_above: Option<f64>) -> Self {
        let (calls, ratio) = change::between(&old.times, &new.times, noise).unzip();
        let call_ns = |side: usize| calls.map(|calls| calls[side].whole());
        let bounds = ratio.and_then(|change| {
            Some(crate::compare::Ratio { estimate: change.estimate, low: change.low?, high: change.high? })
        });
        Self {
            name: new.name.clone(),
            paired_by,
            old: Side::of(old, call_ns(0)),
            new: Side::of(new, call_ns(1)),
            ratio,
            verdict: bounds.map_or("unknown", |bounds| bounds.verdict().word()),
            regression: bounds.zip(fail_above).is_some_and(|(bounds, percent)| bounds.low > 1.0 + percent / 100.0),
        }
    }

    fn has_estimates(&self) -> bool {
        Estimate::is_marked(self.old.estimate) || Estimate::is_marked(self.new.estimate)
    }

    fn moved_ns(&self) -> Option<Nanoseconds> {
        let (old, new) = (self.old.call_ns?, self.new.call_ns?);
        Some((old.max(new) - old.min(new)) * self.new.calls)
    }
}

impl Diff {
    /// `fail_above` is in percent.
    pub fn of(old: &Recorded, new: &Recorded, fail_above: Option<f64>) -> Self {
        let sides = [&old.subjects[..], &new.subjects[..]];
        let Pairing { mut pairs, pair_of, .. } = Pairing::of(sides);
        pairs.sort_by_key(|(indices, _)| *indices);
        let pairs: Vec<_> = pairs.into_iter().map(|([old, new], by)| ([&sides[0][old], &sides[1][new]], by)).collect();
        let conditions = Conditions::of([old, new], &pairs);
        let pair =
            |(subjects, by): ([&Subject; 2], _)| Pair::of(subjects, by, conditions.noise(subjects[1], by), fail_above);
        let mut pairs: Vec<Pair> = pairs.into_iter().map(pair).collect();
        pairs.sort_by_key(|pair| Reverse((pair.regression, pair.moved_ns())));
        let [only_old, only_new] = [0, 1].map(|side| {
            let unpaired = sides[side].iter().zip(&pair_of[side]).filter(|(_, pair)| pair.is_none());
            let mut unpaired: Vec<Side> = unpaired.map(|(subject, _)| Side::of(subject, None)).collect();
            unpaired.sort_by_key(|side| Reverse(side.gpu_ns));
            unpaired
        });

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
        if pairs.iter().any(Pair::has_estimates)
            || only_old.iter().chain(&only_new).any(|side| Estimate::is_marked(side.estimate))
        {
            notes.push(ESTIMATES.into());
        }
        let has_too_few_calls = |pair: &Pair| {
            pair.verdict == "unknown" && pair.old.gpu_ns.and(pair.new.gpu_ns).is_some() && !pair.has_estimates()
        };
        if pairs.iter().any(has_too_few_calls) {
            notes.push(format!(
                "A verdict needs {} timed calls in each trace. Those with fewer are unknown, and cannot fail.",
                MIN_TIMES + 1
            ));
        }
        if pairs.iter().any(|pair| pair.old.gpu_ns.and(pair.new.gpu_ns).is_none()) {
            notes.push(
                "Graphics shaders have times only if both traces were recorded with --draws. Their passes have.".into(),
            );
        }
        let is_hidden = |pair: &Pair| {
            let over =
                pair.ratio.zip(fail_above).is_some_and(|(ratio, percent)| ratio.estimate > 1.0 + percent / 100.0);
            over && !pair.regression && pair.verdict != "unknown"
        };
        if pairs.iter().any(is_hidden) {
            notes.push("Some changes are over the limit but within their noise. More calls, or a quieter machine, would decide them.".into());
        }
        let regression = pairs.iter().any(|pair| pair.regression);
        let (passes, shaders) = pairs.into_iter().partition(|pair| pair.new.stage == Kind::Pass);
        Self { schema: SCHEMA, fail_above, regression, shaders, passes, only_old, only_new, notes }
    }

    pub fn has_pairs(&self) -> bool {
        !(self.shaders.is_empty() && self.passes.is_empty())
    }
}
