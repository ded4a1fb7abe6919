//! Prepares the answer of `--why` for the page.

use serde_json::{Value, json};

use crate::why::{ABOUT_GPUS, ACCESS_TITLES, MODEL, Why};

/// The page's table of accesses has at most this many rows.
const MAX_ROWS: usize = 500;

/// Gives what `script/types.d.ts` calls a `Why`.
pub(super) fn to_json(why: &Why) -> Value {
    let findings = why.findings.iter().map(
        |finding| json!({ "text": finding.in_words(), "code": finding.place.code, "listed": finding.place.listed }),
    );
    let mut rows = why.access_rows();
    let omitted = rows.split_off(rows.len().min(MAX_ROWS)).len();
    let rows = rows.into_iter().map(|row| json!({ "cells": row.cells, "listed": row.first.place.listed }));
    let left_out = (omitted > 0)
        .then(|| format!("{omitted} more rows are left out, which `shaderprof replay --why --full` shows."));
    json!({
        "verdict": why.verdict,
        "findings": findings.collect::<Vec<_>>(),
        "about_gpus": (why.is_software && !why.findings.is_empty()).then_some(ABOUT_GPUS),
        "facts": why.facts(),
        "titles": ACCESS_TITLES,
        "accesses": rows.collect::<Vec<_>>(),
        "method": format!("{} {MODEL}", why.sampling()),
        "not_covered": why.not_covered.iter().chain(&left_out).collect::<Vec<_>>(),
        "bound": why.bound,
        "peak": why.peak.as_ref().map(|peak| json!({
            "operations_per_s": peak.flops_per_s.max(peak.integer_operations_per_s),
            "bytes_per_s": peak.bytes_per_s,
            "cache_bytes_per_s": peak.bytes_per_s_for(0),
        })),
        "operations": why.totals.flops.max(why.totals.integer_operations),
        "operations_per_s": why.flops_per_s.max(why.integer_operations_per_s),
        "is_integer": why.totals.integer_operations > why.totals.flops,
        "bytes": why.totals.asked_bytes(),
    })
}
