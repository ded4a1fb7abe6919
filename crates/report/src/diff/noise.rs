//! How much two recordings can differ for no reason.

use std::collections::BTreeSet;

use shaderprof_base::{Nanoseconds, Stage, statistics};

use super::change::{self, Noise};
use super::pairing::PairedBy;
use super::subjects::{Kind, Recorded, Subject};

/// A call's time can differ by this much between recordings, however often it is repeated in each. A software
/// driver wakes threads for every call.
const FLOOR_NS: Nanoseconds<f64> = Nanoseconds(2_000.0);
const SOFTWARE_FLOOR_NS: Nanoseconds<f64> = Nanoseconds(100_000.0);
/// Code that is the same is seldom slower, so that takes more evidence.
const DEVIATIONS: f64 = 2.6;
const EDITED_DEVIATIONS: f64 = 1.3;
/// More than this is not put down to the machine: new inputs can slow every shader at once.
const MAX_DRIFT: f64 = 1.3;

pub(super) struct Conditions<'a> {
    floor_ns: Nanoseconds<f64>,
    /// The shaders that did not change and are long enough to time the machine by, sorted by their ratios.
    witnesses: Vec<(f64, &'a Subject)>,
    graphics_edited: bool,
}

impl<'a> Conditions<'a> {
    pub fn of(traces: [&Recorded; 2], pairs: &[([&'a Subject; 2], PairedBy)]) -> Self {
        let is_software = traces.iter().any(|trace| trace.driver.is_software);
        let floor_ns = if is_software { SOFTWARE_FLOOR_NS } else { FLOOR_NS };
        let witness = |([old, new], _): &([&'a Subject; 2], _)| {
            let noise = Noise { floor_ns, deviations: DEVIATIONS, drift: 1.0 };
            let ([call, _], change) = change::between(&old.times, &new.times, noise)?;
            (change.low.is_some() && call > floor_ns).then_some((change.estimate, *new))
        };
        let mut witnesses: Vec<_> = pairs.iter().filter(|(_, by)| *by == PairedBy::Hash).filter_map(witness).collect();
        witnesses.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [old, new] = traces.map(|trace| {
            let graphics = trace.subjects.iter().filter(|subject| subject.stage != Kind::Shader(Stage::Compute));
            graphics.filter_map(|subject| subject.hash.as_ref()).collect::<BTreeSet<_>>()
        });
        Self { floor_ns, witnesses, graphics_edited: old != new }
    }

    pub fn noise(&self, new: &Subject, paired_by: PairedBy) -> Noise {
        let is_edited = if new.stage == Kind::Pass { self.graphics_edited } else { paired_by != PairedBy::Hash };
        // The median of the others: a shader is no witness for itself.
        let half = statistics::middle_ranks(self.witnesses.len()).map_or(0, |[lower, _]| lower);
        let mut middle = self.witnesses[half..].iter().chain(&self.witnesses[..half]);
        let drift = middle.find(|(_, witness)| !std::ptr::eq(*witness, new)).map_or(1.0, |(ratio, _)| *ratio);
        Noise {
            floor_ns: self.floor_ns,
            deviations: if is_edited { EDITED_DEVIATIONS } else { DEVIATIONS },
            drift: drift.clamp(1.0 / MAX_DRIFT, MAX_DRIFT),
        }
    }
}
