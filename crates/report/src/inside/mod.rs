//! How a shader's time divides among its zones, its regions and its lines.

mod decompiled;
mod descriptions;
mod editable;
mod listing;
mod places;
mod regions;
mod sources;
mod text;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shaderprof_analysis::{Measurement, ShaderClock, Turns, ZoneCost};
use shaderprof_base::{Nanoseconds, Ticks};

use crate::format::counted;
pub use editable::embedded_source;
pub use listing::{Line, Listing, ListingKind, ListingLine};
pub use places::Place;
pub use regions::Region;

/// The shares of one shader's parts. Its fields are part of the JSON of `replay`, and of a probed shader in `report`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inside {
    pub zones: Vec<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regions: Option<Region>,
    /// The lines of the source, in order of file and line. The list is empty without debug information.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<Vec<Line>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listings: Vec<Listing>,
    /// The clock that the probes read.
    pub clock: Option<ShaderClock>,
    /// Whether shares are of the lanes' time, and not of the subgroups'.
    pub per_lane: bool,
    pub invocations: Option<u64>,
    /// If counters and timers took turns, the calls that the counts are of, and those that the shares are of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_calls: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_calls: Option<u64>,
    /// The whole shader's time, summed over subgroups.
    pub shader_ticks: Option<Ticks<f64>>,
    /// For a module without lines, a sentence on how its compiler can give them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub how_to_get_lines: Option<String>,
    /// The line of each position in the first listing, if that was made from the module.
    #[serde(skip)]
    pub decompiled_lines: BTreeMap<usize, u32>,
    /// Sentences that say what limits these figures.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// A fraction of the shader's time, summed over subgroups. At most one of the two fields is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// The share as the clock measured it, or `None` without a clock.
    pub share: Option<f64>,
    /// Without a clock, the share as it is estimated from exact counts and instruction weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_share: Option<f64>,
}

/// A stretch of code that the shader's author marked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    pub name: String,
    /// The index of the zone around it.
    pub parent: Option<usize>,
    #[serde(flatten)]
    pub share: Share,
    /// The zone's share without the zones inside it.
    pub own_share: Option<f64>,
    /// How often invocations entered the zone.
    pub count: Option<u64>,
    pub active_lanes: Option<f64>,
    /// The mean time that a subgroup spends in the zone each time that it enters.
    pub mean_ticks: Option<Ticks<f64>>,
    pub mean_ns: Option<Nanoseconds<f64>>,
    /// Whether the zone is so short that its share is largely the clock's own error.
    pub too_short: bool,
}

impl Share {
    fn of(ticks: Option<Ticks<f64>>, measurement: &Measurement) -> Self {
        let fraction =
            ticks.filter(|_| measurement.ticks.0 > 0.0).map(|ticks| ticks.ratio_to(measurement.ticks).clamp(0.0, 1.0));
        let has_clock = measurement.clock.is_some();
        Self { share: fraction.filter(|_| has_clock), estimated_share: fraction.filter(|_| !has_clock) }
    }

    /// The measured share, or else the estimated one, or else 0.
    pub fn value(self) -> f64 {
        self.share.or(self.estimated_share).unwrap_or(0.0)
    }
}

impl Zone {
    fn new(index: usize, cost: &ZoneCost, measurement: &Measurement) -> Self {
        let entries = cost.timed_entries.unwrap_or(cost.entries.subgroups as f64);
        let clock = measurement.clock.filter(|_| entries > 0.0);
        let mean_ticks = cost.ticks.filter(|_| clock.is_some()).map(|ticks| ticks / entries);
        Self {
            name: cost.name.clone(),
            parent: cost.parent.filter(|&parent| parent != index && parent < measurement.zones.len()),
            share: Share::of(cost.ticks, measurement),
            own_share: Share::of(cost.own_ticks, measurement).share,
            count: Some(cost.entries.lanes),
            active_lanes: cost.entries.active_lanes(),
            mean_ticks,
            mean_ns: mean_ticks.zip(clock.and_then(|clock| clock.ns_per_tick)).map(|(ticks, period)| ticks * period),
            too_short: mean_ticks.zip(clock).is_some_and(|(ticks, clock)| clock.is_too_short(ticks)),
        }
    }
}

impl Inside {
    pub(crate) const CALLS_DIFFER: &str = "The counted calls did other work than the timed ones, so the counts, and the \
        shares marked ~, may not fit the measured shares. Record more calls.";

    /// Works out the zones and the regions. [`Self::annotate`] adds the lines.
    pub fn new(measurement: &Measurement) -> Self {
        let zones: Vec<Zone> =
            measurement.zones.iter().enumerate().map(|(index, cost)| Zone::new(index, cost, measurement)).collect();
        let short = zones.iter().filter(|zone| zone.too_short);
        let mut notes: Vec<String> = short
            .map(|zone| {
                format!(
                    "The zone {} is too short for the clock, so its share is rough. Mark a longer stretch.",
                    zone.name
                )
            })
            .collect();
        let has_shares = !zones.is_empty() || !measurement.regions.is_empty();
        if let Some(Turns { counted_calls, timed_calls }) = measurement.turns {
            let counted_calls = counted(counted_calls, "call", "calls");
            notes.push(match measurement.clock {
                Some(_) => format!("Counts are exact over {counted_calls}, and shares are from {timed_calls} more."),
                None => format!(
                    "Counts are exact over {counted_calls}. No call was left to time, so shares marked ~ are estimates from \
                     the counts and instruction weights. Timing needs a second dispatch or pass, and a command buffer that \
                     is submitted again keeps its first probes."
                ),
            });
            notes.extend(measurement.calls_differ.then(|| Self::CALLS_DIFFER.into()));
        } else if measurement.clock.is_none() && has_shares {
            notes.push(
                "There is no usable shader clock. Counts are exact; shares marked ~ are estimates from the \
                 counts and instruction weights."
                    .into(),
            );
        }
        if measurement.clock.is_some() && has_shares && measurement.probe_ticks > measurement.ticks {
            notes.push("Reading the clock took longer than the shader's own work, so its shares are rough.".into());
        }
        if measurement.per_lane && has_shares {
            notes.push("Shares are per lane, not per subgroup, so a divergent branch seems cheaper than it is.".into());
        }
        Self {
            zones,
            regions: Region::tree(measurement),
            clock: measurement.clock,
            per_lane: measurement.per_lane,
            invocations: Some(measurement.entries.lanes).filter(|&count| count > 0 || has_shares),
            counted_calls: measurement.turns.map(|turns| turns.counted_calls),
            timed_calls: measurement.turns.map(|turns| turns.timed_calls),
            shader_ticks: measurement
                .clock
                .map(|_| measurement.ticks.0.round())
                .filter(|&ticks| ticks > 0.0)
                .map(Ticks),
            notes,
            ..Self::default()
        }
    }

    /// Makes zones of which only the names are known.
    pub fn unmeasured(names: impl Iterator<Item = String>) -> Self {
        Self { zones: names.map(|name| Zone { name, ..Zone::default() }).collect(), ..Self::default() }
    }

    /// The line with the most time, in the most readable listing.
    pub fn slowest_line(&self) -> Option<(&Listing, &ListingLine)> {
        let kind = self.listings.first()?.kind;
        let listings = self.listings.iter().filter(|listing| listing.kind == kind);
        let lines = listings.flat_map(|listing| listing.lines.iter().map(move |line| (listing, line)));
        lines
            .filter(|(_, line)| line.share.value() > 0.0)
            .max_by(|a, b| a.1.share.value().total_cmp(&b.1.share.value()))
    }
}
