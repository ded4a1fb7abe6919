//! Two traces' differences, for a terminal.

use std::fmt;

use shaderprof_launch::printable;

use super::{Diff, Pair, Side};
use crate::table::{Table, time, write_notes};

fn signed_percent(ratio: f64) -> String {
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}

fn both(old: String, new: String) -> String {
    if old == new { new } else { format!("{old} -> {new}") }
}

fn pairs(title: &str, pairs: &[Pair]) -> Table {
    let mut table = Table::new(
        &[title, "stage", "paired by", "verdict"],
        &["calls", "old call", "new call", "change", "with its noise"],
    );
    for Pair { paired_by, old, new, ratio, verdict, regression, .. } in pairs {
        let range = ratio.and_then(|ratio| ratio.low.zip(ratio.high));
        table.row([
            both(old.name.clone(), new.name.clone()),
            new.stage.clone(),
            format!("{paired_by:?}").to_lowercase(),
            match *verdict {
                _ if *regression => "REGRESSION".into(),
                "same" => "within noise".into(),
                other => other.into(),
            },
            both(old.calls.to_string(), new.calls.to_string()),
            time(old.call_ns),
            time(new.call_ns),
            ratio.map_or("-".into(), |ratio| signed_percent(ratio.estimate)),
            range.map_or("-".into(), |(low, high)| format!("{} to {}", signed_percent(low), signed_percent(high))),
        ]);
    }
    table
}

fn unpaired(title: &str, sides: &[Side]) -> Table {
    let mut table = Table::new(&[title, "hash", "stage"], &["calls", "total"]);
    for Side { name, hash, stage, calls, gpu_ns, .. } in sides {
        let hash = format!("{:.8}", hash.as_deref().unwrap_or("-"));
        table.row([name.clone(), hash, stage.clone(), calls.to_string(), time(*gpu_ns)]);
    }
    table
}

impl fmt::Display for Diff {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let tables = [
            pairs("shader", &self.shaders),
            pairs("pass", &self.passes),
            unpaired("only in the old trace", &self.only_old),
            unpaired("only in the new trace", &self.only_new),
        ];
        let tables: Vec<String> = tables.iter().filter(|table| !table.is_empty()).map(Table::to_string).collect();
        if tables.is_empty() {
            writeln!(formatter, "Neither trace holds a shader or a pass.")?;
        }
        formatter.write_str(&tables.join("\n"))?;
        write_notes(formatter, &self.notes)?;
        let Some(percent) = self.fail_above else { return Ok(()) };
        let failed = self.shaders.iter().chain(&self.passes).filter(|pair| pair.regression);
        let failed: Vec<String> = failed.map(|pair| printable(&pair.name)).collect();
        if failed.is_empty() {
            writeln!(formatter, "\nPassed: nothing is over {percent}% slower beyond its noise.")
        } else {
            writeln!(formatter, "\nFAILED: over {percent}% slower beyond its noise: {}", failed.join(", "))
        }
    }
}
