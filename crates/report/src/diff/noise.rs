//! Decides how much two recordings can differ for no reason.

use std::collections::BTreeSet;

use shaderprof_base::{Nanoseconds, Stage, statistics};

use super::change::{self, Noise};
use super::pairing::PairedBy;
use super::recorded::{Kind, Recorded, TimedItem};
use super::scopes::Identity;

/// A call's time can differ by this much between recordings, however often it is repeated in each.
const FLOOR_NS: Nanoseconds<f64> = Nanoseconds(2_000.0);
/// On a software driver it can differ by more, because the driver wakes threads for every call.
const SOFTWARE_FLOOR_NS: Nanoseconds<f64> = Nanoseconds(100_000.0);
/// Unchanged code is seldom slower, so calling it slower takes more evidence than it does for an edited shader.
const DEVIATIONS: f64 = 2.6;
const EDITED_DEVIATIONS: f64 = 1.3;
/// The machine is never taken to have changed its speed by more than this factor, because new inputs can also slow
/// every shader at once.
const MAX_DRIFT: f64 = 1.3;

/// What two recordings show about the machine that they were made on.
pub(super) struct Conditions<'a> {
    pub floor_ns: Nanoseconds<f64>,
    pub compiles_at_first_use: bool,
    /// The shaders that did not change and are long enough to judge the machine's speed by. Each has its ratio of new
    /// time to old, by which they are sorted.
    unchanged: Vec<(f64, &'a TimedItem)>,
    /// Whether any graphics shader differs between the recordings, so that any pass may have changed.
    pub graphics_edited: bool,
}

impl<'a> Conditions<'a> {
    pub fn of(traces: [&Recorded; 2], pairs: &[([&'a TimedItem; 2], PairedBy)]) -> Self {
        let is_software = traces.iter().any(|trace| trace.driver.is_software);
        let floor_ns = if is_software { SOFTWARE_FLOOR_NS } else { FLOOR_NS };
        let with_ratio = |([old, new], _): &([&'a TimedItem; 2], _)| {
            let noise = Noise { floor_ns, deviations: DEVIATIONS, drift: 1.0 };
            let ([call, _], change) = change::between(&old.times, &new.times, noise)?;
            (change.low.is_some() && call > floor_ns).then_some((change.estimate, *new))
        };
        let mut unchanged: Vec<_> =
            pairs.iter().filter(|(_, by)| *by == PairedBy::Hash).filter_map(with_ratio).collect();
        unchanged.sort_by(|left, right| left.0.total_cmp(&right.0));
        let [old, new] = traces.map(|trace| {
            let graphics = trace.items.iter().filter(|item| item.stage != Kind::Shader(Stage::Compute));
            graphics.filter_map(|item| item.hash.as_ref()).collect::<BTreeSet<_>>()
        });
        let compiles_at_first_use = traces.iter().any(|trace| trace.driver.compiles_at_first_use);
        Self { floor_ns, compiles_at_first_use, unchanged, graphics_edited: old != new }
    }

    /// The noise to allow for when one shader or pass is compared.
    pub fn noise(&self, new: &TimedItem, paired_by: PairedBy) -> Noise {
        let is_edited = if new.stage == Kind::Pass { self.graphics_edited } else { paired_by != PairedBy::Hash };
        Noise {
            floor_ns: self.floor_ns,
            deviations: if is_edited { EDITED_DEVIATIONS } else { DEVIATIONS },
            drift: self.drift(|other| std::ptr::eq(other, new)),
        }
    }

    /// The noise to allow for in the part of a total that both traces have.
    pub fn noise_of_unchanged(&self, identity: &Identity) -> Noise {
        let hashes = match identity {
            Identity::Launch(hashes, _) | Identity::Draw(hashes) => &hashes[..],
            Identity::Pass(..) | Identity::Command(_) => &[],
        };
        let drift = self.drift(|other| other.hash.is_some_and(|hash| hashes.contains(&hash)));
        Noise { floor_ns: self.floor_ns, deviations: DEVIATIONS, drift }
    }

    /// How much slower the machine was for the new recording, which is the median ratio of the unchanged shaders. If that
    /// is the ratio of the shader that `is_judged`, it would explain any change away, so the next one is taken.
    pub fn drift(&self, is_judged: impl Fn(&TimedItem) -> bool) -> f64 {
        let middle = statistics::middle_ranks(self.unchanged.len()).map_or(0, |[lower, _]| lower);
        let mut from_middle = self.unchanged[middle..].iter().chain(&self.unchanged[..middle]);
        let drift = from_middle.find(|(_, other)| !is_judged(other)).map_or(1.0, |(ratio, _)| *ratio);
        drift.clamp(1.0 / MAX_DRIFT, MAX_DRIFT)
    }
}
