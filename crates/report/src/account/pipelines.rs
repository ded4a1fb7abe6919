//! Adds up the draws of each graphics pipeline.

use std::collections::BTreeMap;

use serde::Serialize;
use shaderprof_base::{Nanoseconds, ShaderHash};
use shaderprof_trace::WorkKind;

use super::counts::Counts;
use super::ledger::Ledger;
use super::names::Titles;
use crate::tally::{Figures, Tally};

/// A graphics pipeline. Those with the same shaders and the same debug name are one, since nothing tells them apart.
#[derive(Debug, Serialize)]
pub(crate) struct PipelineRow {
    /// Its debug name, or else the titles of its shaders.
    pub name: String,
    pub shaders: Vec<ShaderHash>,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(flatten)]
    pub counts: Counts,
}

/// The rows, costliest first. Their shares are of `all_ns`.
pub(super) fn rows(ledger: &Ledger, titles: &Titles, all_ns: Nanoseconds) -> Vec<PipelineRow> {
    let mut sums = BTreeMap::<(String, Vec<ShaderHash>), (Tally, Counts)>::new();
    for group in ledger.groups.iter().filter(|group| group.key.kind == WorkKind::Draw) {
        let catalog = ledger.catalog(&group.key);
        let shaders = catalog.shaders(group.key.object);
        let name = catalog.name(group.key.object).map_or_else(|| titles.of_all(&shaders), str::to_owned);
        let (tally, counts) = sums.entry((name, shaders.iter().map(|shader| shader.hash).collect())).or_default();
        tally.merge(&group.all);
        counts.merge(group.counts);
    }
    let row = |((name, shaders), (tally, counts)): (_, (Tally, _))| PipelineRow {
        name,
        shaders,
        figures: tally.figures(all_ns),
        counts,
    };
    let mut rows: Vec<PipelineRow> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| row.figures.steady_order());
    rows
}
