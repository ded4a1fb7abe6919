//! Writes the results of `compare` for a terminal.

use std::fmt;

use shaderprof_base::{Element, Mismatch, Nanoseconds, printable};

use super::{Baseline, Candidate, Comparison, Ratio, Sweep, Timing, Tried, Values, Verdict};
use crate::format::{counted, groups, time, write_notes};
use crate::table::Table;

/// A dispatch that is shorter than this is mostly the cost of launching and timing it.
const SHORT_NS: Nanoseconds = Nanoseconds(20_000);

pub(super) const NOT_TIGHT: &str =
    "The time limit passed before the interval was tight. A larger --time-limit, or a quieter machine, narrows it.";

fn grid(counts: [u32; 3], local_size: Option<[u32; 3]>) -> String {
    let size = local_size.map_or(String::new(), |size| format!(" of {}", groups(Some(size))));
    format!("{} workgroups{size}", groups(Some(counts)))
}

pub(crate) fn describe_element(Element { binding, offset, scalar, old, new, .. }: &Element) -> String {
    let scalar = scalar.as_deref().unwrap_or("type unknown");
    format!("{new} in place of {old} ({scalar}), at byte {offset} of {}", binding.in_words())
}

/// Whether a difference is small enough to come from rounding.
fn looks_rounded(element: &Element) -> bool {
    element.is_float && element.old.parse::<f64>().is_ok_and(|old| element.distance <= 0.01 * old.abs().max(1.0))
}

pub(super) fn interval(Ratio { low, high, .. }: Ratio) -> String {
    format!("{low:.3} to {high:.3}")
}

fn values(values: &Values) -> String {
    values.iter().map(|(id, value)| format!("{id}={value}")).collect::<Vec<_>>().join(" ")
}

impl Baseline {
    fn write(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (name, hash) = (printable(&self.shader.name), &self.shader.hash);
        writeln!(formatter, "device   {}", printable(&self.device))?;
        writeln!(formatter, "old      {name} ({hash:.8}), {}", grid(self.old_groups, self.old_local_size))
    }

    /// Writes the notes that explain these candidates' figures, and say what to try next.
    fn write_notes(&self, formatter: &mut fmt::Formatter, candidates: &[&Candidate]) -> fmt::Result {
        let timings = || candidates.iter().filter_map(|candidate| candidate.timing.as_ref());
        let wrong =
            || candidates.iter().filter(|candidate| !candidate.outputs_match).flat_map(|wrong| &wrong.difference);
        let advice = [
            (
                self.old_varies,
                "The captured shader's own output varies from run to run, so only a tolerance can match it.",
            ),
            (
                candidates.iter().any(|candidate| candidate.varies) && !self.old_varies,
                "The new output varies from run to run, and the captured shader's does not. Look for a race.",
            ),
            (
                wrong().any(|found| found.unwritten),
                "The captured outputs already held the right values before the run. When they were overwritten first, \
                 the new shader left some of them wrong.",
            ),
            (
                self.tolerance.is_none() && wrong().any(|found| looks_rounded(&found.largest)),
                "Outputs are compared bit for bit. To allow for rounding, give a --tolerance such as 1e-5.",
            ),
            (
                self.tolerance.is_some() && wrong().any(|found| !found.first.is_float),
                "The tolerance does not apply to integers or to data of unknown type. If these are floats, say so with --as.",
            ),
            (timings().any(|timing| !timing.tight), NOT_TIGHT),
            (
                timings().any(|timing| timing.old_gpu_ns.median < SHORT_NS),
                "The dispatch is so short that launching it is much of its time. Capture a larger one.",
            ),
        ];
        let advice = advice.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        write_notes(formatter, &self.notes.iter().cloned().chain(advice).collect::<Vec<_>>())
    }
}

pub(super) fn verdict(&Timing { ratio, verdict, tight, .. }: &Timing) -> String {
    match verdict {
        Verdict::Faster => format!("faster: {:.1}% less time", (1.0 - ratio.estimate) * 100.0),
        Verdict::Slower => format!("slower: {:.1}% more time", (ratio.estimate - 1.0) * 100.0),
        Verdict::Same if tight => "same".into(),
        Verdict::Same => "same, as far as this wide interval can tell".into(),
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { baseline, with, targets, candidate } = self;
        if let Some(found) = candidate.difference.as_ref().filter(|_| !candidate.outputs_match) {
            writeln!(
                formatter,
                "MISMATCH: the outputs differ in {}",
                counted(found.beyond_tolerance, "value", "values")
            )?;
        }
        baseline.write(formatter)?;
        writeln!(formatter, "new      {}, {}", printable(with), grid(candidate.groups, candidate.local_size))?;
        if let Some(timing) = &candidate.timing {
            let [old, new] = [timing.old_gpu_ns.median, timing.new_gpu_ns.median].map(time);
            writeln!(formatter, "time     old {old}, new {new}; medians of {} interleaved runs each", timing.runs)?;
            writeln!(
                formatter,
                "ratio    {:.3} new over old; 95% interval {}",
                timing.ratio.estimate,
                interval(timing.ratio)
            )?;
            let but = if candidate.outputs_match { "" } else { "; but THE OUTPUTS DIFFER" };
            writeln!(formatter, "verdict  {}{but}", verdict(timing))?;
        }
        match &candidate.difference {
            None => writeln!(formatter, "outputs  match, bit for bit")?,
            Some(Mismatch { count, beyond_tolerance, first, largest, .. }) => {
                let differ = counted(*count, "value differs", "values differ");
                match (baseline.tolerance, beyond_tolerance) {
                    (None, _) => writeln!(formatter, "outputs  DO NOT MATCH: {differ}"),
                    (Some(limit), 0) => writeln!(formatter, "outputs  match within {limit:e}; {differ} by less"),
                    (Some(limit), beyond) => writeln!(
                        formatter,
                        "outputs  DO NOT MATCH: {differ}, {beyond} beyond the tolerance of {limit:e}"
                    ),
                }?;
                writeln!(formatter, "first    {}\nlargest  {}", describe_element(first), describe_element(largest))?;
            }
        }
        targets.write(formatter, "new")?;
        baseline.write_notes(formatter, &[candidate])
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.baseline.write(formatter)?;
        writeln!(formatter, "values   {} in the capture\n", values(&self.old_values))?;
        let mut ranked = Table::new(&["values", "workgroups", "size", "verdict"], &["median", "ratio", "95% interval"]);
        for Tried { values: tried, candidate } in &self.ranked {
            let Some(timing) = &candidate.timing else { continue };
            ranked.row([
                values(tried),
                groups(Some(candidate.groups)),
                candidate.local_size.map_or("-".into(), |size| groups(Some(size))),
                timing.verdict.word().into(),
                time(timing.new_gpu_ns.median),
                format!("{:.3}", timing.ratio.estimate),
                interval(timing.ratio),
            ]);
        }
        if ranked.is_empty() {
            writeln!(formatter, "None of the values gives the right output.")
        } else {
            write!(formatter, "{ranked}")
        }?;
        if !self.wrong.is_empty() {
            writeln!(formatter, "\nWRONG OUTPUT, not timed:")?;
        }
        for Tried { values: tried, candidate } in &self.wrong {
            let Some(found) = &candidate.difference else { continue };
            let count = counted(found.beyond_tolerance, "value", "values");
            writeln!(formatter, "{}  {count}; the largest is {}", values(tried), describe_element(&found.largest))?;
        }
        if !self.refused.is_empty() {
            writeln!(formatter, "\nRefused, not run:")?;
        }
        for refused in &self.refused {
            writeln!(formatter, "{}  {}", values(&refused.values), printable(&refused.reason))?;
        }
        self.targets.write(formatter, "best")?;
        let candidates: Vec<_> = self.ranked.iter().chain(&self.wrong).map(|tried| &tried.candidate).collect();
        self.baseline.write_notes(formatter, &candidates)
    }
}
