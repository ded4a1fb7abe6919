//! From the probes' sums to each zone's share.

use serde::Serialize;
use shaderprof_spirv::{ProbeSums, ZoneSums};

/// A zone shorter than this many empty ones is mostly the clock's own cost.
const SHORT_ZONE: f64 = 10.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Zone {
    pub name: String,
    /// Of the shader's whole subgroup time, children included.
    pub share: Option<f64>,
    /// Entries by invocations in one run.
    pub count: Option<u64>,
    /// The share is mostly the cost of reading the clock.
    pub too_short: bool,
}

/// `runs` holds each run's slots, and is empty if nothing could be measured.
///
/// Pre-emption only ever adds time, so each slot counts with its fastest run. Slots are never
/// compared with each other: a slow workgroup is a finding.
pub fn zones(names: &[String], runs: &[Vec<ProbeSums>]) -> Vec<Zone> {
    let fastest = |slot: usize| runs.iter().filter_map(|run| run.get(slot)).min_by_key(|sums| sums.whole_shader.ticks);
    let slots: Vec<&ProbeSums> = (0..).map_while(fastest).collect();
    let total = |pick: &dyn Fn(&ProbeSums) -> ZoneSums| {
        slots.iter().map(|slot| pick(slot)).fold(ZoneSums::default(), |sum, slot| ZoneSums {
            ticks: sum.ticks.saturating_add(slot.ticks),
            entries: sum.entries.saturating_add(slot.entries),
            readings: sum.readings.saturating_add(slot.readings),
        })
    };
    let mean = |sums: ZoneSums| sums.ticks as f64 / sums.readings as f64;
    let (whole, empty) = (total(&|slot| slot.whole_shader), total(&|slot| slot.empty_zone));
    let zone = |(index, name): (usize, &String)| {
        let sums = total(&|slot| slot.zones.get(index).copied().unwrap_or_default());
        Zone {
            name: name.clone(),
            share: (whole.ticks > 0).then(|| sums.ticks as f64 / whole.ticks as f64),
            count: (!slots.is_empty()).then_some(sums.entries),
            too_short: mean(sums) < SHORT_ZONE * mean(empty),
        }
    };
    names.iter().enumerate().map(zone).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slot(zone: u64, whole: u64) -> ProbeSums {
        let sums = |ticks| ZoneSums { ticks, entries: 8, readings: 1 };
        ProbeSums { zones: vec![sums(zone)], whole_shader: sums(whole), empty_zone: sums(1), clock_bits: 0 }
    }

    #[test]
    fn a_pre_empted_run_is_dropped_and_a_slow_workgroup_is_kept() {
        let runs = [vec![slot(9_025, 9_100), slot(475, 900)], vec![slot(25, 100), slot(475, 50_000)]];
        let expected = Zone { name: "z".into(), share: Some(0.5), count: Some(16), too_short: false };
        assert_eq!(zones(&["z".into()], &runs), [expected]);
    }

    #[test]
    fn without_runs_nothing_is_claimed() {
        assert_eq!(zones(&["z".into()], &[]), [Zone { name: "z".into(), share: None, count: None, too_short: false }]);
    }
}
