//! Prepares the rows of the page's tables. Each list is cut to its costliest rows, so that the page's size is bounded.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use shaderprof_base::Stage;

use crate::Summary;
use crate::account::{PipelineRow, Ranked};
use crate::summary::{NamedRow, ShaderRow, SizeRow};
use crate::tally::{Estimate, Figures, in_steady_order};

pub const MOST_ROWS: usize = 2000;
/// The most rows that can open under the rows of one table, all taken together.
const MOST_INNER_ROWS: usize = 6000;
const MOST_PROGRAMS: usize = 8;

/// Keeps the first `most` rows, as what `script/types.d.ts` calls `Rows`.
pub fn cut(rows: impl ExactSizeIterator<Item = Value>, most: usize) -> Value {
    json!({ "omitted": rows.len().saturating_sub(most), "rows": rows.take(most).collect::<Vec<_>>() })
}

/// The most rows that each of these lists may keep, for all of them together to stay within `MOST_INNER_ROWS`.
pub fn inner_limit(lengths: impl Iterator<Item = usize> + Clone) -> usize {
    let fits = |&limit: &usize| lengths.clone().map(|length| length.min(limit)).sum::<usize>() <= MOST_INNER_ROWS;
    (0..=8).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
}

pub fn programs(summary: &Summary) -> Vec<&str> {
    let names: BTreeSet<&str> = summary.processes.iter().map(|process| process.name.as_str()).collect();
    names.into_iter().take(MOST_PROGRAMS).collect()
}

/// Gives what `script/types.d.ts` calls `Figures`. As in the terminal, the time and the share are without first uses.
pub fn figures(summary: &Summary, figures: &Figures) -> Value {
    json!({
        "calls": figures.calls,
        "steady_ns": figures.steady_ns(),
        "share": summary.account.share_of(figures.steady_ns()),
        "first_use_ns": figures.first_use_ns,
        "median_ns": figures.steady_median_ns,
        "p95_ns": figures.steady_p95_ns,
        "estimated": Estimate::is_marked(figures.estimate),
    })
}

pub fn ranking(summary: &Summary) -> Value {
    let row = |row: &Ranked| {
        // Draws for which no stage is blamed are picked out by their last stage, which the fewest others share.
        let last_stage = row.stages.iter().max_by_key(|shader| shader.stage == Stage::Fragment);
        json!({
            "name": row.title,
            "kind": row.kind,
            "hash": row.shader.as_ref().or(last_stage).map(|shader| shader.hash),
            "is_blamed": row.shader.is_some(),
            "excludes_draws": row.excludes_draws,
            "figures": {
                "calls": row.calls,
                "steady_ns": row.steady_ns,
                "share": row.share,
                "first_use_ns": row.first_use_ns,
                "estimated": row.estimated,
            },
        })
    };
    cut(summary.account.ranking.iter().map(row), MOST_ROWS)
}

pub fn pipelines(summary: &Summary) -> Value {
    let row = |row: &PipelineRow| {
        json!({
            "name": row.name,
            "shaders": row.shaders,
            "primitives": row.counts.primitives,
            "fragments": row.counts.fragments,
            "figures": figures(summary, &row.figures),
        })
    };
    cut(summary.account.pipelines.iter().map(row), MOST_ROWS)
}

pub fn shaders(summary: &Summary) -> Value {
    let shaders = in_steady_order(&summary.shaders, |row| &row.figures);
    let limit = inner_limit(shaders.iter().take(MOST_ROWS).map(|shader| shader.sizes.len()));
    let size = |size: &SizeRow| json!({ "groups": size.groups, "figures": figures(summary, &size.figures) });
    let row = |shader: &ShaderRow| {
        json!({
            "name": shader.title,
            "hash": shader.hash,
            "stage": shader.stage,
            "probed": shader.probes.probed,
            "figures": figures(summary, &shader.figures),
            "sizes": cut(in_steady_order(&shader.sizes, |row| &row.figures).into_iter().map(size), limit),
        })
    };
    cut(shaders.into_iter().map(row), MOST_ROWS)
}

pub fn named(summary: &Summary, rows: &[NamedRow]) -> Value {
    let row = |row: &NamedRow| json!({ "name": row.name, "attachments": row.attachments, "figures": figures(summary, &row.figures) });
    cut(in_steady_order(rows, |row| &row.figures).into_iter().map(row), MOST_ROWS)
}
