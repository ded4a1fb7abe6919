//! Writes the results of `compare` for a terminal.

use std::fmt;

use shaderprof_base::{Element, Mismatch, Nanoseconds, printable};

use super::{Baseline, Candidate, Comparison, Inputs, Ratio, Refused, Sweep, Timing, Tried, Values};
use crate::format::{counted, groups, time, write_notes};
use crate::table::Table;

/// A dispatch that is shorter than this is mostly the cost of launching and timing it.
const SHORT_NS: Nanoseconds = Nanoseconds(20_000);

pub(super) const NOT_TIGHT: &str =
    "The time limit passed before the interval was tight. A larger --time-limit, or a quieter machine, narrows it.";

pub(super) const RANKED_COLUMNS: [&str; 3] = ["median", "ratio", "95% interval"];
pub(super) const TIMING_COLUMNS: [&str; 5] = ["old", "new", "ratio", "95% interval", "verdict"];

/// Lines of text, each with a title.
pub(super) type Lines = Vec<(&'static str, String)>;

pub(super) fn grid(counts: [u32; 3], local_size: Option<[u32; 3]>) -> String {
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

/// The cells of [`TIMING_COLUMNS`]. Each table words the `verdict` to suit its width.
pub(super) fn timing_cells(timing: &Timing, verdict: String) -> [String; 5] {
    let [old, new] = [timing.old_gpu_ns.median, timing.new_gpu_ns.median].map(time);
    [old, new, format!("{:.3}", timing.ratio.estimate), interval(timing.ratio), verdict]
}

pub(super) fn values(values: &Values) -> String {
    let one = |(name, value): (&String, &serde_json::Value)| {
        format!("{name}={}", value.as_str().map_or(value.to_string(), String::from))
    };
    printable(&values.iter().map(one).collect::<Vec<_>>().join(" "))
}

pub(super) fn write_lines(formatter: &mut fmt::Formatter, lines: Lines) -> fmt::Result {
    lines.iter().try_for_each(|(title, line)| writeln!(formatter, "{title:<8} {}", printable(line)))
}

pub(super) fn write_refused(formatter: &mut fmt::Formatter, refused: &[Refused]) -> fmt::Result {
    if !refused.is_empty() {
        writeln!(formatter, "\nRefused, not run:")?;
    }
    refused
        .iter()
        .try_for_each(|refused| writeln!(formatter, "{}  {}", values(&refused.values), printable(&refused.reason)))
}

pub(super) fn outputs_in_brief(baseline: &Baseline, candidate: &Candidate) -> String {
    match (candidate.outputs_match, candidate.difference.as_ref().and(baseline.tolerance)) {
        (None, _) => "NOT CHECKED".into(),
        (Some(false), _) => "DIFFER".into(),
        (Some(true), None) => "bit-exact".into(),
        (Some(true), Some(limit)) => format!("within {limit:e}"),
    }
}

impl Baseline {
    fn write(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (name, hash) = (printable(&self.shader.name), &self.shader.hash);
        writeln!(formatter, "device   {}", printable(&self.device))?;
        writeln!(formatter, "old      {name} ({hash:.8}), {}", grid(self.old_groups, self.old_local_size))
    }

    /// The notes that explain these candidates' figures, and say what to try next.
    fn notes_on(&self, candidates: &[&Candidate]) -> Vec<String> {
        let timings = || candidates.iter().filter_map(|candidate| candidate.timing.as_ref());
        let wrong = || {
            candidates
                .iter()
                .filter(|candidate| candidate.outputs_match == Some(false))
                .flat_map(|wrong| &wrong.difference)
        };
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
            (timings().take(1).any(|timing| !timing.tight), NOT_TIGHT),
            (
                timings().any(|timing| timing.old_gpu_ns.median < SHORT_NS),
                "The dispatch is so short that launching it is much of its time. Capture a larger one.",
            ),
        ];
        let advice = advice.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        self.notes.iter().cloned().chain(advice).collect()
    }
}

pub(super) fn verdict(timing: &Timing) -> String {
    timing.verdict.in_words(timing.ratio)
}

impl Comparison {
    pub(super) fn mismatch(&self) -> Option<String> {
        let found = self.candidate.difference.as_ref().filter(|_| self.candidate.outputs_match == Some(false))?;
        Some(format!("the outputs differ in {}", counted(found.beyond_tolerance, "value", "values")))
    }

    pub(super) fn inputs_in_words(&self) -> Option<String> {
        Some(match self.inputs? {
            Inputs::Old => "the old capture's, with the new one's shader, grid and constants".into(),
            Inputs::Own => {
                format!("each capture's own, because their layouts differ: {}", self.layout_difference.as_deref()?)
            }
        })
    }

    pub(super) fn notes(&self) -> Vec<String> {
        self.evidence.note().into_iter().chain(self.baseline.notes_on(&[&self.candidate])).collect()
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { baseline, with, targets, candidate, .. } = self;
        if let Some(mismatch) = self.mismatch() {
            writeln!(formatter, "MISMATCH: {mismatch}")?;
        }
        baseline.write(formatter)?;
        writeln!(formatter, "new      {}, {}", printable(with), grid(candidate.groups, candidate.local_size))?;
        write_lines(formatter, Lines::from_iter(self.inputs_in_words().map(|inputs| ("inputs", inputs))))?;
        if let Some(timing) = &candidate.timing {
            let [old, new] = [timing.old_gpu_ns.median, timing.new_gpu_ns.median].map(time);
            writeln!(formatter, "time     old {old}, new {new}; medians of {} interleaved runs each", timing.runs)?;
            writeln!(
                formatter,
                "ratio    {:.3} new over old; 95% interval {}",
                timing.ratio.estimate,
                interval(timing.ratio)
            )?;
            let but = match candidate.outputs_match {
                Some(true) => "",
                Some(false) => "; but THE OUTPUTS DIFFER",
                None => "; the outputs were NOT CHECKED",
            };
            writeln!(formatter, "verdict  {}{but}", verdict(timing))?;
        }
        match &candidate.difference {
            None if candidate.outputs_match.is_none() => {
                writeln!(formatter, "outputs  NOT CHECKED: those of the two captures cannot be paired up")?
            }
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
        write_lines(formatter, self.evidence.lines("nothing"))?;
        targets.write(formatter, "new")?;
        write_notes(formatter, &self.notes())
    }
}

impl Sweep {
    pub(super) fn table(&self) -> Table {
        let mut ranked = Table::new(&["values", "workgroups", "size", "verdict"], &RANKED_COLUMNS);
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
        ranked
    }

    pub(super) fn conclusions(&self) -> Lines {
        let best = self.ranked.first().and_then(|best| Some((&best.values, best.candidate.timing.as_ref()?)));
        let best = best.map_or("none of the values gives the right output".into(), |(best, timing)| {
            format!(
                "{}, timed afresh against the old {}: {}",
                values(best),
                time(timing.old_gpu_ns.median),
                verdict(timing)
            )
        });
        let outputs = self.best().map(|best| ("outputs", outputs_in_brief(&self.baseline, best)));
        [("best", best)].into_iter().chain(outputs).chain(self.evidence.lines("nothing")).collect()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let candidates: Vec<_> = self.ranked.iter().chain(&self.wrong).map(|tried| &tried.candidate).collect();
        self.evidence.note().into_iter().chain(self.baseline.notes_on(&candidates)).collect()
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.baseline.write(formatter)?;
        write_lines(formatter, Lines::from_iter(self.with.clone().map(|with| ("new", with))))?;
        if !self.old_values.is_empty() {
            writeln!(formatter, "values   {} in the capture", values(&self.old_values))?;
        }
        if !self.ranked.is_empty() {
            writeln!(formatter, "\n{}", self.table())?;
        }
        write_lines(formatter, self.conclusions())?;
        if !self.wrong.is_empty() {
            writeln!(formatter, "\nWRONG OUTPUT, not timed:")?;
        }
        for Tried { values: tried, candidate } in &self.wrong {
            let Some(found) = &candidate.difference else { continue };
            let count = counted(found.beyond_tolerance, "value", "values");
            writeln!(formatter, "{}  {count}; the largest is {}", values(tried), describe_element(&found.largest))?;
        }
        write_refused(formatter, &self.refused)?;
        self.targets.write(formatter, "best")?;
        write_notes(formatter, &self.notes())
    }
}
