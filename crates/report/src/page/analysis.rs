//! Prepares what is known of one shader's inside for the page.

use std::io;

use serde_json::{Value, json};
use shaderprof_base::{Nanoseconds, ShaderHash, Stage};

use super::{map, packing, why};
use crate::heatmap::Heatmap;
use crate::isa::{Target, occupancy_in_words};
use crate::why::Why;
use crate::{Inside, Listing, ListingLine, ReplayReport};

/// A listing with more lines than this is compressed.
const PLAIN_LINES: usize = 500;

/// One shader in the page's section "Inside the shaders".
#[derive(Debug, Default)]
pub struct Analysis {
    pub hash: ShaderHash,
    /// The shader's title.
    pub name: String,
    pub stage: Stage,
    /// The shader's replay. Without one, it was profiled in the running program, or not at all.
    pub replay: Option<ReplayReport>,
    /// What probes found in the running program. This is not used if there is a replay, which has its own.
    pub inside: Inside,
    /// How many commands ran with those probes in, and the mean time of one without first uses.
    pub probed_executions: u64,
    pub probed_call_ns: Option<Nanoseconds>,
    /// That time divided by the one in a run without probes, if there was such a run.
    pub probe_slowdown: Option<f64>,
    pub heatmap: Option<Heatmap>,
    /// What the device's compiler, or those of `--target`, made of the shader.
    pub targets: Vec<Target>,
    /// The capture's file, as a user would type it.
    pub capture: Option<String>,
    /// The name of the heatmap's picture, if that was saved.
    pub heatmap_file: Option<String>,
    /// Notes that are shown together with those of the replay and of the inside.
    pub notes: Vec<String>,
}

impl Analysis {
    /// What was measured inside the shader, whether in its replay or in the running program.
    pub fn measured_inside(&self) -> &Inside {
        self.replay.as_ref().map_or(&self.inside, |replay| &replay.inside)
    }

    pub fn why(&self) -> Option<&Why> {
        self.replay.as_ref()?.why.as_ref()
    }

    /// Gives what `script/types.d.ts` calls an `Analysis`.
    pub(super) fn to_json(&self) -> io::Result<Value> {
        let inside = self.measured_inside();
        let mut notes = Vec::new();
        for note in self.notes.iter().chain(self.replay.iter().flat_map(|replay| &replay.notes)).chain(&inside.notes) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        Ok(json!({
            "hash": self.hash,
            "name": self.name,
            "stage": self.stage,
            "capture": self.capture,
            "notes": notes,
            "replay": self.replay.as_ref().map(replay),
            "why": self.why().map(why::to_json),
            "probe_slowdown": self.probe_slowdown,
            "compiled": self.targets.iter().flat_map(compiled).collect::<Vec<_>>(),
            "clock": inside.clock,
            "per_lane": inside.per_lane,
            "invocations": inside.invocations,
            "zones": inside.zones,
            "regions": inside.regions,
            "slowest_loop": inside.regions.as_ref().and_then(|root| root.slowest_loop()).map(|region| region.id),
            "listings": inside.listings.iter().map(listing).collect::<io::Result<Vec<_>>>()?,
            "heatmap": self.heatmap.as_ref().map(map::to_json).transpose()?,
        }))
    }
}

fn compiled(target: &Target) -> impl Iterator<Item = Value> {
    target.stages.iter().map(|shader| {
        json!({ "source": target.source(), "figures": shader.compiled, "occupancy": occupancy_in_words(&shader.compiled) })
    })
}

fn replay(replay: &ReplayReport) -> Value {
    json!({
        "device": replay.device,
        "dispatch_id": replay.dispatch_id,
        "groups": replay.groups,
        "warmups": replay.warmups,
        "runs": replay.runs,
        "gpu_ns": replay.gpu_ns,
        "verified": replay.verified,
        "varies": replay.varies,
        "difference": replay.difference,
        "probe_slowdown": replay.probe_slowdown,
        "share_spread": replay.share_spread,
        "probe_runs": replay.probe_runs,
        "statistics": replay.statistics,
    })
}

fn listing(listing: &Listing) -> io::Result<Value> {
    let rounded = |value: f64, steps: f64| (value * steps).round() / steps;
    let line = |line: &ListingLine| match line.count {
        Some(count) => {
            let lanes = line.active_lanes.map(|lanes| rounded(lanes, 1e2));
            let shares = line.region_shares.iter().map(|&share| rounded(share, 1e7));
            let parts: Vec<(&usize, f64)> = line.regions.iter().zip(shares).collect();
            json!([line.number, line.text, rounded(line.share.value(), 1e7), count, lanes, parts])
        }
        None => json!([line.number, line.text]),
    };
    let mut lines: Value = listing.lines.iter().map(line).collect();
    if listing.lines.len() > PLAIN_LINES {
        lines = packing::pack(lines.to_string().as_bytes())?.into();
    }
    Ok(json!({ "kind": listing.kind, "file": listing.file, "lines": lines }))
}
