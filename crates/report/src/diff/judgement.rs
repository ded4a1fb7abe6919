//! Turns a change into a verdict, and decides whether it fails the gate.

use serde::Serialize;

use super::change::Change;
use crate::compare::{Ratio, Verdict};

/// What `diff` concludes about a shader, a pass or a total.
#[derive(Debug, Default, Serialize)]
pub(super) struct Judgement {
    /// The change, or `None` if either side has no times.
    pub ratio: Option<Change>,
    /// The verdict, or `None` if there are too few times for one. JSON then has `unknown`.
    #[serde(serialize_with = "verdict_or_unknown")]
    pub verdict: Option<Verdict>,
    pub regression: bool,
    /// Whether the estimate is over the limit, and only the noise keeps it from being a regression.
    #[serde(skip)]
    pub is_undecided: bool,
}

fn verdict_or_unknown<S: serde::Serializer>(verdict: &Option<Verdict>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(verdict.map_or("unknown", Verdict::word))
}

impl Judgement {
    /// A change whose low end is more than `fail_above` percent slower is a regression.
    pub fn of(ratio: Option<Change>, fail_above: Option<f64>) -> Self {
        let bounds = ratio.and_then(|Change { estimate, low, high }| {
            Some(Ratio { estimate, low: low?, high: high.unwrap_or(f64::INFINITY) })
        });
        let is_over = |ratio: f64| fail_above.is_some_and(|percent| ratio > 1.0 + percent / 100.0);
        let regression = bounds.is_some_and(|bounds| is_over(bounds.low));
        let is_undecided = !regression && bounds.is_some_and(|bounds| is_over(bounds.estimate));
        Self { ratio, verdict: bounds.map(|bounds| bounds.verdict()), regression, is_undecided }
    }
}
