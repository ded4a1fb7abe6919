//! Writes the results of `compare` over a folder of shapes.

use std::fmt;

use shaderprof_base::printable;

use super::folder::{Folder, FolderComparison, FolderSweep, OfShape, Overall};
use super::text::{
    Lines, RANKED_COLUMNS, TIMING_COLUMNS, interval, outputs_in_brief, timing_cells, values, write_lines, write_refused,
};
use super::{Candidate, Comparison, Verdict};
use crate::format::{counted, percent, with_commas, write_notes};
use crate::shapes::{SHAPE_COLUMNS, shape_cells};
use crate::table::Table;

/// A sweep's table of single choices has at most this many rows.
const SHOWN_CHOICES: usize = 20;

/// `more` gives the cells of the `titles` that follow the times.
fn table<T>(
    shapes: &[OfShape<T>],
    candidate: impl Fn(&T) -> Option<&Candidate>,
    titles: &[&str],
    more: impl Fn(&T) -> Vec<String>,
) -> Table {
    let mut table = Table::new(&SHAPE_COLUMNS, &[&["calls", "weight"][..], &TIMING_COLUMNS, titles].concat());
    for OfShape { saved, weight, result } in shapes {
        let timing = candidate(result).and_then(|candidate| candidate.timing.as_ref());
        let times = timing.map_or(["-"; TIMING_COLUMNS.len()].map(String::from), |timing| {
            let verdict = if timing.verdict == Verdict::Slower { "SLOWER" } else { timing.verdict.word() };
            timing_cells(timing, verdict.into())
        });
        let cells = shape_cells(saved, shapes.iter().map(|shape| &shape.saved)).into_iter();
        table.row(cells.chain([with_commas(saved.calls), percent(Some(*weight))]).chain(times).chain(more(result)));
    }
    table
}

fn names<'a>(files: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(files.into_iter().map(|file| file.trim_end_matches(".spcap"))).join(", ")
}

impl Folder {
    pub(super) fn heading(&self) -> Lines {
        let old = ("old", format!("{} ({:.8})", self.shader.name, self.shader.hash));
        [("device", self.device.clone()), old].into_iter().chain(self.with.clone().map(|with| ("new", with))).collect()
    }

    /// The notes on the folder, and each different one of the shapes'. One that is not true of all names its shapes.
    fn notes_with<'a, T: 'a>(&self, shapes: &'a [OfShape<T>], notes_of: impl Fn(&'a T) -> Vec<String>) -> Vec<String> {
        let mut distinct = Vec::<(String, Vec<&String>)>::new();
        for shape in shapes {
            for note in notes_of(&shape.result) {
                match distinct.iter_mut().find(|(known, _)| *known == note) {
                    Some((_, files)) => files.push(&shape.saved.file),
                    None => distinct.push((note, vec![&shape.saved.file])),
                }
            }
        }
        let named = |(note, files): (String, Vec<&String>)| {
            if files.len() == shapes.len() { note } else { format!("{}: {note}", names(files)) }
        };
        self.notes.iter().cloned().chain(self.evidence.note()).chain(distinct.into_iter().map(named)).collect()
    }

    fn lines_of(&self, overall: &Overall, but: &str) -> Lines {
        let Overall { ratio, verdict, program_gain, slower_shapes } = overall;
        let weighted = format!(
            "{:.3} new over old, weighted by the shapes' times; 95% interval {}",
            ratio.estimate,
            interval(*ratio)
        );
        let mut lines = vec![("ratio", weighted), ("verdict", verdict.in_words(*ratio) + but)];
        if !slower_shapes.is_empty() {
            lines.push(("LOSS", format!("it is slower on {}", names(slower_shapes))));
        }
        if let Some((share, gain)) = self.program_share.zip(*program_gain) {
            let change = match verdict {
                Verdict::Same => "no change in".into(),
                Verdict::Faster => format!("{} less of", percent(Some(gain))),
                Verdict::Slower => format!("{} more of", percent(Some(-gain))),
            };
            lines.push((
                "program",
                format!("expect {change} its GPU time, of which these shapes are {}", percent(Some(share))),
            ));
        }
        lines
    }
}

impl FolderComparison {
    fn files_where(&self, outputs_match: Option<bool>) -> Vec<&String> {
        let shapes = self.shapes.iter().filter(|shape| shape.result.candidate.outputs_match == outputs_match);
        shapes.map(|shape| &shape.saved.file).collect()
    }

    pub(super) fn mismatch(&self) -> Option<String> {
        let wrong = self.files_where(Some(false));
        (!wrong.is_empty()).then(|| format!("the outputs differ on {}", names(wrong)))
    }

    pub(super) fn table(&self) -> Table {
        let has_registers = self.shapes.iter().any(|shape| shape.result.targets.registers().is_some());
        let titles = if has_registers { &["outputs", "registers"][..] } else { &["outputs"] };
        table(
            &self.shapes,
            |result| Some(&result.candidate),
            titles,
            |Comparison { baseline, candidate, targets, .. }| {
                let registers = has_registers.then(|| targets.registers().unwrap_or("-".into()));
                [outputs_in_brief(baseline, candidate)].into_iter().chain(registers).collect()
            },
        )
    }

    pub(super) fn conclusions(&self) -> Lines {
        let but = match self.outputs_match {
            Some(true) => "",
            Some(false) => "; but THE OUTPUTS DIFFER",
            None => "; some outputs were NOT CHECKED",
        };
        let mut lines = Lines::from_iter(self.overall.iter().flat_map(|overall| self.folder.lines_of(overall, but)));
        let wrong = self.shapes.iter().find(|shape| shape.result.candidate.outputs_match == Some(false));
        if let Some((shape, found)) = wrong.and_then(|shape| Some((shape, shape.result.candidate.difference.as_ref()?)))
        {
            lines.push(("largest", format!("on {}, {}", shape.saved.name(), super::describe_element(&found.largest))));
        }
        lines.extend(self.folder.evidence.lines("no shape"));
        lines
    }

    pub(super) fn notes(&self) -> Vec<String> {
        self.folder.notes_with(&self.shapes, |result| {
            result
                .inputs_in_words()
                .map(|inputs| format!("The inputs are {inputs}."))
                .into_iter()
                .chain(result.notes())
                .collect()
        })
    }
}

impl fmt::Display for FolderComparison {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(mismatch) = self.mismatch() {
            writeln!(formatter, "MISMATCH: {}", printable(&mismatch))?;
        }
        write_lines(formatter, self.folder.heading())?;
        writeln!(formatter, "\n{}", self.table())?;
        write_lines(formatter, self.conclusions())?;
        write_notes(formatter, &self.notes())
    }
}

impl FolderSweep {
    /// The best combination for each shape.
    pub(super) fn table(&self) -> Table {
        let has_registers = self.shapes.iter().any(|shape| shape.result.targets.registers().is_some());
        let titles = &["best values", "outputs", "registers"][..2 + usize::from(has_registers)];
        table(&self.shapes, super::Sweep::best, titles, |sweep| {
            let Some(best) = sweep.ranked.first() else { return vec!["none is right".into()] };
            let registers = has_registers.then(|| sweep.targets.registers().unwrap_or("-".into()));
            [values(&best.values), outputs_in_brief(&sweep.baseline, &best.candidate)]
                .into_iter()
                .chain(registers)
                .collect()
        })
    }

    pub(super) fn choices(&self) -> Table {
        let mut table = Table::new(&["values for all shapes", "verdict", "slower on"], &RANKED_COLUMNS[1..]);
        for choice in self.ranked.iter().take(SHOWN_CHOICES) {
            let Overall { ratio, verdict, slower_shapes, .. } = &choice.overall;
            let slower = if slower_shapes.is_empty() { "-".into() } else { names(slower_shapes) };
            table.row([
                values(&choice.values),
                verdict.word().into(),
                slower,
                format!("{:.3}", ratio.estimate),
                interval(*ratio),
            ]);
        }
        table
    }

    pub(super) fn conclusions(&self) -> Lines {
        let mut lines = match self.ranked.first() {
            Some(best) => {
                let choice = ("best", format!("single choice: {}, timed afresh", values(&best.values)));
                let of_shape = |shape: &OfShape<super::Sweep>| {
                    Some(outputs_in_brief(&shape.result.baseline, shape.result.candidate(&best.values)?))
                };
                // "within" sorts after "bit-exact", so this is the weakest match.
                let outputs =
                    ("outputs", self.shapes.iter().filter_map(of_shape).max().unwrap_or_default() + " on every shape");
                [vec![choice, outputs], self.folder.lines_of(&best.overall, "")].concat()
            }
            None => vec![("best", "no single choice gives the right output on every shape".into())],
        };
        if let Some(Overall { ratio, .. }) = &self.best_of_each {
            lines.push(("by shape", format!("with each shape's best, {:.3} ({})", ratio.estimate, interval(*ratio))));
        }
        lines.extend(
            self.wrong.iter().map(|wrong| ("WRONG", format!("{} on {}", values(&wrong.values), names(&wrong.shapes)))),
        );
        lines.extend(self.folder.evidence.lines("no shape"));
        lines
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let more = self.ranked.len().saturating_sub(SHOWN_CHOICES) as u64;
        let more = (more > 0).then(|| format!("--json has {}.", counted(more, "slower choice", "slower choices")));
        more.into_iter().chain(self.folder.notes_with(&self.shapes, super::Sweep::notes)).collect()
    }
}

impl fmt::Display for FolderSweep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write_lines(formatter, self.folder.heading())?;
        writeln!(formatter, "\n{}", self.table())?;
        if !self.ranked.is_empty() {
            writeln!(formatter, "{}", self.choices())?;
        }
        write_lines(formatter, self.conclusions())?;
        write_refused(formatter, &self.refused)?;
        write_notes(formatter, &self.notes())
    }
}
