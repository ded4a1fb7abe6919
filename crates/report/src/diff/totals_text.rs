//! Writes the totals of two traces as tables.

use shaderprof_base::Nanoseconds;

use super::scopes::Sums;
use super::text::{old_to_new, signed_percent};
use super::totals::{LabelPair, Totals};
use crate::format::time;
use crate::table::Table;

const ALL_WORK: &str = "all work";

/// A count, or a mean of counts, or a dash if the trace does not have it.
fn number(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.1}") })
}

fn add_row(table: &mut Table, name: &str, cells: [String; 2], [old, new]: [Option<f64>; 2]) {
    let change = old.filter(|&old| old > 0.0).zip(new).map_or("-".into(), |(old, new)| signed_percent(new / old));
    let [old, new] = cells;
    table.row([name.into(), old, new, change]);
}

fn add_times(table: &mut Table, name: &str, times: [Option<Nanoseconds>; 2]) {
    add_row(table, name, times.map(time), times.map(|time| time.map(|time| time.0 as f64)));
}

fn add_counts(table: &mut Table, name: &str, counts: [Option<f64>; 2]) {
    add_row(table, name, counts.map(number), counts);
}

/// The measured and counted figures of both traces, in all and for each frame.
pub(super) fn figures(totals: &Totals) -> Table {
    let (mut table, sides) = (Table::new(&["total"], &["old", "new", "change"]), [totals.old, totals.new]);
    add_times(&mut table, "GPU time without first uses", sides.map(|side| Some(side.sums.steady_ns)));
    let frames = sides.map(|side| side.per_frame);
    let counts = [
        ("dispatches", sides.map(|side| Some(side.sums.dispatches)), frames.map(|each| Some(each?.dispatches))),
        ("draws", sides.map(|side| Some(side.sums.draws)), frames.map(|each| Some(each?.draws))),
        ("submits", sides.map(|side| side.submits), frames.map(|each| each?.submits)),
        ("barriers", sides.map(|side| side.barriers), frames.map(|each| each?.barriers)),
    ];
    for (name, counts, _) in counts {
        add_counts(&mut table, name, counts.map(|count| Some(count? as f64)));
    }
    if frames.iter().all(Option::is_none) {
        return table;
    }
    let are_presented = frames.iter().flatten().any(|each| each.presented);
    let name = if are_presented { "frames" } else { "frames (submits of work)" };
    add_counts(&mut table, name, frames.map(|each| Some(each?.frames as f64)));
    add_times(&mut table, "  median frame", frames.map(|each| Some(each?.median_ns)));
    add_times(&mut table, "  99th percentile", frames.map(|each| Some(each?.p99_ns)));
    add_times(&mut table, "  GPU time in each", frames.map(|each| Some(each?.steady_ns)));
    for (name, _, means) in counts.into_iter().filter(|(.., means)| means.iter().any(|&mean| mean > Some(0.0))) {
        add_counts(&mut table, &format!("  {name} in each"), means);
    }
    table
}

fn label_name(label: &LabelPair) -> String {
    label.path.join(" > ")
}

/// The verdict on all work, and on at most `limit` labels.
pub(super) fn verdicts(totals: &Totals, limit: usize) -> Table {
    let title = if totals.by_frame { "label, for each frame" } else { "label" };
    let numbers = ["dispatches", "draws", "old time", "new time", "at usual calls", "with its noise"];
    let mut table = Table::new(&[title, "verdict"], &numbers);
    table.omit(totals.labels.len().saturating_sub(limit), "diff");
    let whole = (format!("({ALL_WORK})"), [Some(totals.old.sums), Some(totals.new.sums)], &totals.judgement);
    let labels = totals.labels.iter().take(limit);
    let labels = labels.map(|label| (label_name(label), [label.old, label.new], &label.judgement));
    for (name, sums, judgement) in [whole].into_iter().chain(labels) {
        let counts = |count: fn(Sums) -> u64| {
            let cell = |side: usize| number(sums[side].map(|sums| count(sums) as f64 / totals.divisors()[side] as f64));
            old_to_new(cell(0), cell(1))
        };
        let ([verdict, change, range], [old, new]) = (judgement.cells(), totals.compared_ns(sums).map(time));
        let verdict = match sums {
            [None, _] => "only new".into(),
            [_, None] => "only old".into(),
            _ => verdict,
        };
        table.row([name, verdict, counts(|sums| sums.dispatches), counts(|sums| sums.draws), old, new, change, range]);
    }
    table
}

/// Names the totals that fail the gate.
pub(super) fn regressions(totals: &Totals) -> Vec<String> {
    let labels = totals.labels.iter().filter(|label| label.judgement.regression);
    let whole = totals.judgement.regression.then(|| format!("the total of {ALL_WORK}"));
    whole.into_iter().chain(labels.map(|label| format!("the total of the label {}", label_name(label)))).collect()
}
