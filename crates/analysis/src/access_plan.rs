//! Chooses which requests to log. The counts are known already, so each site gets a rate that bounds its records.

use std::collections::BTreeSet;

use shaderprof_spirv::{AccessProbes, LogSite, MAX_LOG_SITES, NodeKind, Structure, Watched, Work};

use crate::Measurement;

/// The log is meant to get this many records in all, and at most half of them from one site.
const RECORDS: u64 = 1 << 19;
/// The sample's size varies, and so can a shader's own counts.
const HEADROOM: u64 = 3;
const LEAST_CAPACITY: u64 = 4096;
/// The lanes of at most this many regions are watched, and only of those that could have this share of the work if
/// they ran with one lane.
const MAX_REGIONS: usize = 32;
const LEAST_SHARE: f64 = 0.05;
/// A later block of a region is watched if it runs less often than this part of the one before.
const MOST_KEPT: f64 = 0.8;

/// Plans the log for requests of `lanes`. The caller adds the footprint. Past the limit on sites, the rarest accesses
/// are left out.
pub fn plan_access_log(structure: &Structure, work: &Work, counted: &Measurement, lanes: u32) -> AccessProbes {
    let count = |watched: &Watched| counted.blocks[watched.block(work)].entries.lanes;
    let loggable = work.accesses.iter().enumerate().filter(|(_, access)| access.pieces.is_ok());
    let mut watched: Vec<Watched> = loggable.map(|(index, _)| Watched::Access(index)).collect();
    watched.retain(|watched| count(watched) > 0);
    watched.sort_by_key(|watched| std::cmp::Reverse(count(watched)));
    watched.truncate(MAX_LOG_SITES - MAX_REGIONS);

    // An access shows which lanes ran its block, so that block needs no site of its own.
    let mut shown: BTreeSet<usize> = watched.iter().map(|watched| watched.block(work)).collect();
    let blocks = may_diverge(structure, counted, lanes).into_iter();
    watched.extend(blocks.filter(|&block| shown.insert(block)).map(Watched::Block).take(MAX_REGIONS));

    let budget = RECORDS / watched.len().max(2) as u64;
    let expected: u64 = watched.iter().map(|watched| count(watched).min(budget)).sum();
    let site = |watched| LogSite { watched, rate: (budget as f64 / count(&watched).max(1) as f64).min(1.0) };
    AccessProbes {
        lanes,
        capacity: (HEADROOM * expected + LEAST_CAPACITY) as u32,
        sites: watched.into_iter().map(site).collect(),
        ..AccessProbes::default()
    }
}

/// The blocks at which lanes may have dropped out where that could matter, the one with the most work around it first.
/// They start a loop's body or a branch, or follow a `return`, a `break` or a `continue`.
fn may_diverge(structure: &Structure, counted: &Measurement, lanes: u32) -> Vec<usize> {
    let instances = structure.block_instances.iter().zip(counted.lanes_by_instance(structure));
    let work = structure.sum_by_node(instances.clone().map(|(instance, lanes)| f64::from(instance.weight) * lanes));
    let mut blocks = Vec::new();
    for (index, (node, region)) in structure.nodes.iter().zip(&counted.regions).enumerate() {
        let splits = match node.kind {
            NodeKind::Function => false,
            NodeKind::Loop => true,
            NodeKind::Branch => !region.artificial && region.runs() != counted.regions[node.parent.unwrap_or(0)].runs(),
        };
        blocks.extend((splits && region.runs() > 0).then_some((node.main_block, work[index])));
    }
    let mut runs: Vec<f64> = counted.regions.iter().map(|region| region.runs() as f64).collect();
    for (instance, lanes) in instances.filter(|&(_, lanes)| lanes > 0.0) {
        if lanes < MOST_KEPT * runs[instance.node] {
            runs[instance.node] = lanes;
            blocks.push((instance.block, work[instance.node]));
        }
    }
    blocks.retain(|&(_, own)| own * f64::from(lanes) >= LEAST_SHARE * work[0]);
    blocks.sort_by(|left, right| right.1.total_cmp(&left.1));
    blocks.into_iter().map(|(block, _)| block).collect()
}
