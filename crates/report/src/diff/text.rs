//! Writes the differences between two traces for a terminal.

use std::fmt;

use shaderprof_base::printable;

use super::{Diff, Pair, Side};
use crate::compare::Verdict;
use crate::format::{marked, time, write_notes};
use crate::table::{Table, USUAL_ROWS};
use crate::tally::Estimate;

fn signed_percent(ratio: f64) -> String {
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}

fn old_to_new(old: String, new: String) -> String {
    if old == new { new } else { format!("{old} -> {new}") }
}

fn pairs(title: &str, pairs: &[Pair], limit: usize) -> Table {
    let mut table = Table::new(
        &[title, "stage", "paired by", "verdict"],
        &["calls", "old call", "new call", "change", "with its noise"],
    );
    table.omit(pairs.len().saturating_sub(limit), "diff");
    for pair in pairs.iter().take(limit) {
        let Pair { paired_by, old, new, ratio, verdict, regression, .. } = pair;
        let range = ratio.and_then(|ratio| ratio.low.zip(ratio.high));
        table.row([
            old_to_new(old.name.clone(), new.name.clone()) + if pair.has_estimates() { " ~" } else { "" },
            new.stage.name().into(),
            format!("{paired_by:?}").to_lowercase(),
            match verdict {
                _ if *regression => "REGRESSION".into(),
                Some(Verdict::Same) => "within noise".into(),
                Some(verdict) => verdict.word().into(),
                None => "unknown".into(),
            },
            old_to_new(old.calls.to_string(), new.calls.to_string()),
            time(old.call_ns),
            time(new.call_ns),
            ratio.map_or("-".into(), |ratio| signed_percent(ratio.estimate)),
            range.map_or("-".into(), |(low, high)| format!("{} to {}", signed_percent(low), signed_percent(high))),
        ]);
    }
    table
}

fn unpaired(title: &str, sides: &[Side], limit: usize) -> Table {
    let mut table = Table::new(&[title, "hash", "stage"], &["calls", "total"]);
    table.omit(sides.len().saturating_sub(limit), "diff");
    for Side { name, hash, stage, calls, gpu_ns, estimate, .. } in sides.iter().take(limit) {
        let hash = format!("{:.8}", hash.as_deref().unwrap_or("-"));
        table.row([
            name.clone(),
            hash,
            stage.name().into(),
            calls.to_string(),
            marked(time(*gpu_ns), Estimate::is_marked(*estimate)),
        ]);
    }
    table
}

struct Text<'a> {
    diff: &'a Diff,
    /// The most rows of each table.
    limit: usize,
}

impl Diff {
    /// The tables as text. Unless it is to be `full`, each is cut to its regressions and largest changes.
    pub fn text(&self, full: bool) -> impl fmt::Display {
        Text { diff: self, limit: if full { usize::MAX } else { USUAL_ROWS } }
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { diff, limit } = *self;
        let tables = [
            pairs("shader", &diff.shaders, limit),
            pairs("pass", &diff.passes, limit),
            unpaired("only in the old trace", &diff.only_old, limit),
            unpaired("only in the new trace", &diff.only_new, limit),
        ];
        let tables: Vec<String> = tables.iter().filter(|table| !table.is_empty()).map(Table::to_string).collect();
        if tables.is_empty() {
            writeln!(formatter, "Neither trace holds a shader or a pass.")?;
        }
        formatter.write_str(&tables.join("\n"))?;
        write_notes(formatter, &diff.notes)?;
        let Some(percent) = diff.fail_above else { return Ok(()) };
        let failed = diff.shaders.iter().chain(&diff.passes).filter(|pair| pair.regression);
        let unnamed = failed.clone().count().saturating_sub(limit);
        let mut failed: Vec<String> = failed.take(limit).map(|pair| printable(&pair.name)).collect();
        if unnamed > 0 {
            failed.push(format!("and {unnamed} more"));
        }
        if failed.is_empty() {
            writeln!(formatter, "\nPassed: nothing is over {percent}% slower beyond its noise.")
        } else {
            writeln!(formatter, "\nFAILED: over {percent}% slower beyond its noise: {}", failed.join(", "))
        }
    }
}
