//! Writes the differences between two traces for a terminal.

use std::fmt;

use shaderprof_base::printable;

use super::judgement::Judgement;
use super::{Diff, Pair, Side, totals_text};
use crate::compare::Verdict;
use crate::format::{marked, time, write_notes};
use crate::table::{Table, USUAL_ROWS};
use crate::tally::Estimate;

pub(super) fn signed_percent(ratio: f64) -> String {
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}

pub(super) fn old_to_new(old: String, new: String) -> String {
    if old == new { new } else { format!("{old} -> {new}") }
}

impl Judgement {
    /// The cells for its verdict, its change, and the range of that with its noise.
    pub(super) fn cells(&self) -> [String; 3] {
        let verdict = match self.verdict {
            _ if self.regression => "REGRESSION",
            Some(Verdict::Same) => "within noise",
            Some(verdict) => verdict.word(),
            None => "unknown",
        };
        let range = match self.ratio.map(|ratio| [ratio.low, ratio.high].map(|end| end.map(signed_percent))) {
            Some([Some(low), Some(high)]) => format!("{low} to {high}"),
            Some([Some(low), None]) => format!("{low} or more"),
            _ => "-".into(),
        };
        [verdict.into(), self.ratio.map_or("-".into(), |ratio| signed_percent(ratio.estimate)), range]
    }
}

fn pairs(title: &str, pairs: &[Pair], limit: usize) -> Table {
    let mut table = Table::new(
        &[title, "stage", "paired by", "verdict"],
        &["calls", "old call", "new call", "change", "with its noise"],
    );
    table.omit(pairs.len().saturating_sub(limit), "diff");
    for pair in pairs.iter().take(limit) {
        let Pair { paired_by, old, new, judgement, .. } = pair;
        let [verdict, change, range] = judgement.cells();
        table.row([
            old_to_new(old.title.clone(), new.title.clone()) + if pair.has_estimates() { " ~" } else { "" },
            new.stage.name().into(),
            format!("{paired_by:?}").to_lowercase(),
            verdict,
            old_to_new(old.calls.to_string(), new.calls.to_string()),
            time(old.call_ns),
            time(new.call_ns),
            change,
            range,
        ]);
    }
    table
}

fn unpaired(title: &str, sides: &[Side], limit: usize) -> Table {
    let mut table = Table::new(&[title, "hash", "stage"], &["calls", "total"]);
    table.omit(sides.len().saturating_sub(limit), "diff");
    for Side { name, hash, stage, calls, gpu_ns, estimate, .. } in sides.iter().take(limit) {
        let hash = hash.map_or("-".into(), |hash| format!("{hash:.8}"));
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
            totals_text::figures(&diff.totals),
            totals_text::verdicts(&diff.totals, limit),
            pairs("shader", &diff.shaders, limit),
            pairs("pass", &diff.passes, limit),
            unpaired("only in the old trace", &diff.only_old, limit),
            unpaired("only in the new trace", &diff.only_new, limit),
        ];
        let tables: Vec<String> = tables.iter().filter(|table| !table.is_empty()).map(Table::to_string).collect();
        formatter.write_str(&tables.join("\n"))?;
        if diff.shaders.len() + diff.passes.len() + diff.only_old.len() + diff.only_new.len() == 0 {
            writeln!(formatter, "Neither trace holds a shader or a pass.")?;
        }
        write_notes(formatter, &diff.notes)?;
        let Some(percent) = diff.gate.fail_above else { return Ok(()) };
        let pairs = diff.shaders.iter().chain(&diff.passes).filter(|pair| pair.judgement.regression);
        let mut failed = totals_text::regressions(&diff.totals);
        failed.extend(pairs.map(|pair| pair.new.title.clone()));
        let unnamed = failed.len().saturating_sub(limit);
        let mut failed: Vec<String> = failed.iter().take(limit).map(|name| printable(name)).collect();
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
