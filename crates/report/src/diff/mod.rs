//! Compares two traces: their totals, their shaders and their passes. The fields of [`Diff`] are the JSON of `diff`.

mod change;
mod judgement;
mod noise;
mod pairing;
mod recorded;
mod scopes;
mod series;
#[cfg(test)]
mod tests;
mod text;
mod totals;
mod totals_text;
mod usual;

use std::cmp::Reverse;

use serde::Serialize;
use shaderprof_base::{Nanoseconds, ShaderHash};

use crate::SCHEMA;
use crate::tally::Estimate;
use change::{MIN_TIMES, Noise};
use judgement::Judgement;
use noise::Conditions;
use pairing::{PairedBy, Pairing};
pub use recorded::Recorded;
use recorded::{Kind, TimedItem};
use totals::Totals;

const ESTIMATES: &str = "A shader marked ~ has draws whose own times cannot explain their pass. Those times are only \
                         estimates, so the passes are compared and the draws are not.";
const ONLY_PASSES: &str = "Graphics shaders have times only if both traces were recorded with --draws. Without that, \
                           only their passes are compared.";
const WITHIN_NOISE: &str = "Some changes are over the limit but within their noise. More calls, or a quieter machine, \
                            would decide them.";
const BY_FRAME: &str = "The programs presented different numbers of frames, so the totals are compared for each frame, \
                        without the first.";
const SAME_CODE: &str = "A shader that did not change is slower. On a software driver a busier machine does that too, so \
                         unless its inputs changed, record both traces again under the same load.";
const TOTALS_NOT_GATED: &str = "A total is over the limit. Only --total makes that fail.";

/// What makes a regression.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Gate {
    /// A shader or a pass whose calls are slower by more than this percentage, beyond their noise, is a regression.
    pub fail_above: Option<f64>,
    /// Whether that also applies to the GPU's total time, whole and by label.
    pub gates_totals: bool,
}

/// The differences between two traces.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    schema: u32,
    #[serde(flatten)]
    gate: Gate,
    /// Whether anything is slower by more than `fail_above` percent, beyond its noise.
    pub regression: bool,
    totals: Totals,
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
    #[serde(flatten)]
    judgement: Judgement,
}

/// A shader or a pass as one of the traces has it.
#[derive(Debug, Serialize)]
struct Side {
    name: String,
    #[serde(skip)]
    title: String,
    hash: Option<ShaderHash>,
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
        let TimedItem { name, title, hash, stage, calls, gpu_ns, .. } = item;
        Self {
            name: name.clone(),
            title: title.clone(),
            hash: *hash,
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
        Self {
            name: new.name.clone(),
            paired_by,
            old: Side::of(old, call_ns(0)),
            new: Side::of(new, call_ns(1)),
            judgement: Judgement::of(ratio, fail_above),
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
    pub fn of(old: &Recorded, new: &Recorded, gate: Gate) -> Self {
        let fail_above = gate.fail_above;
        let sides = [&old.items[..], &new.items[..]];
        let Pairing { mut pairs, pair_of, .. } = Pairing::of(sides);
        pairs.sort_by_key(|(indices, _)| *indices);
        let pairs: Vec<_> = pairs.into_iter().map(|([old, new], by)| ([&sides[0][old], &sides[1][new]], by)).collect();
        let conditions = Conditions::of([old, new], &pairs);
        let pair = |(items, by): ([&TimedItem; 2], _)| Pair::of(items, by, conditions.noise(items[1], by), fail_above);
        let mut pairs: Vec<Pair> = pairs.into_iter().map(pair).collect();
        pairs.sort_by_key(|pair| Reverse((pair.judgement.regression, pair.moved_ns())));
        let [only_old, only_new] = [0, 1].map(|side| {
            let unpaired = sides[side].iter().zip(&pair_of[side]).filter(|(_, pair)| pair.is_none());
            let mut unpaired: Vec<Side> = unpaired.map(|(item, _)| Side::of(item, None)).collect();
            unpaired.sort_by_key(|side| Reverse(side.gpu_ns));
            unpaired
        });

        let totals = Totals::of([old, new], &conditions, fail_above.filter(|_| gate.gates_totals));
        let regression =
            pairs.iter().map(|pair| &pair.judgement).chain(totals.judgements()).any(|judgement| judgement.regression);
        let (passes, shaders) = pairs.into_iter().partition(|pair| pair.new.stage == Kind::Pass);
        let diff =
            Self { schema: SCHEMA, gate, regression, totals, shaders, passes, only_old, only_new, notes: Vec::new() };
        Self { notes: diff.notes(old, new), ..diff }
    }

    pub fn with_notes(mut self, notes: impl Iterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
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
        if pairs().any(|pair| pair.judgement.verdict.is_none() && is_timed(pair) && !pair.has_estimates()) {
            notes.push(format!(
                "A verdict needs {} timed calls in each trace. Those with fewer are unknown, and cannot fail.",
                MIN_TIMES + 1
            ));
        }
        if !pairs().all(is_timed) {
            notes.push(ONLY_PASSES.into());
        }
        if self.totals.by_frame {
            notes.push(BY_FRAME.into());
        }
        if pairs().map(|pair| &pair.judgement).chain(self.totals.judgements()).any(|judgement| judgement.is_undecided) {
            notes.push(WITHIN_NOISE.into());
        }
        let is_same_code_slower = |pair: &Pair| pair.judgement.regression && pair.paired_by == PairedBy::Hash;
        if new.driver.is_software && pairs().any(is_same_code_slower) {
            notes.push(SAME_CODE.into());
        }
        let would_fail = |total: &Judgement| Judgement::of(total.ratio, self.gate.fail_above).regression;
        if !self.gate.gates_totals && self.totals.judgements().any(would_fail) {
            notes.push(TOTALS_NOT_GATED.into());
        }
        notes
    }

    /// Whether the gate has anything to judge: a shader or a pass that both traces have, or a total.
    pub fn can_gate(&self) -> bool {
        let has_total = self.gate.gates_totals && self.totals.judgement.verdict.is_some();
        has_total || !(self.shaders.is_empty() && self.passes.is_empty())
    }
}
