//! Writes the results of `compare` as Markdown, for a pull request.

use std::fmt::Write;

use super::folder::{Folder, FolderComparison, FolderSweep};
use super::text::{Lines, TIMING_COLUMNS, grid, outputs_in_brief, timing_cells, values, verdict};
use super::{Baseline, Comparison, Refused, Sweep};
use crate::format::in_markdown;
use crate::table::Table;

/// The parts of a page, in their order.
pub(super) struct Page {
    pub mismatch: Option<String>,
    pub heading: Lines,
    pub tables: Vec<Table>,
    pub conclusions: Lines,
    pub notes: Vec<String>,
}

pub trait Markdown {
    fn markdown(&self) -> String;
}

fn list(lines: Lines) -> String {
    lines.into_iter().fold(String::new(), |mut text, (title, line)| {
        let (first, rest) = title.split_at(1);
        let _ = writeln!(text, "- **{}{rest}:** {}", first.to_uppercase(), in_markdown(&line));
        text
    })
}

fn refusal_line(refused: &Refused) -> (&'static str, String) {
    ("refused", format!("{}: {}", values(&refused.values), refused.reason))
}

impl Page {
    pub(super) fn text(self) -> String {
        let mismatch = self.mismatch.map(|mismatch| format!("**MISMATCH:** {}\n", in_markdown(&mismatch)));
        let tables = self.tables.iter().filter(|table| !table.is_empty()).map(Table::markdown);
        let notes = self.notes.iter().map(|note| format!("> {}\n", in_markdown(note)));
        let parts =
            mismatch.into_iter().chain([list(self.heading)]).chain(tables).chain([list(self.conclusions)]).chain(notes);
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n")
    }
}

impl Baseline {
    fn heading(&self, with: Option<&String>) -> Lines {
        let old = ("old", format!("{} ({:.8})", self.shader.name, self.shader.hash));
        let lines = [("device", self.device.clone()), ("driver", self.driver.clone()), old];
        lines.into_iter().chain(with.map(|with| ("new", with.clone()))).collect()
    }
}

impl Folder {
    fn heading_with_driver(&self) -> Lines {
        let mut lines = self.heading();
        lines.insert(1, ("driver", self.driver.clone()));
        lines
    }
}

impl Markdown for Comparison {
    fn markdown(&self) -> String {
        let (Self { baseline, candidate, .. }, registers) = (self, self.targets.registers());
        let titles = [&TIMING_COLUMNS[..], &["outputs", "registers"]].concat();
        let mut table = Table::new(&["shape"], &titles[..titles.len() - usize::from(registers.is_none())]);
        let mut conclusions = Lines::from_iter(self.inputs_in_words().map(|inputs| ("inputs", inputs)));
        if let Some(timing) = &candidate.timing {
            let shape = grid(baseline.old_groups, baseline.old_local_size);
            let cells = [shape].into_iter().chain(timing_cells(timing, verdict(timing)));
            table.row(cells.chain([outputs_in_brief(baseline, candidate)]).chain(registers));
        }
        if (candidate.groups, candidate.local_size) != (baseline.old_groups, baseline.old_local_size) {
            conclusions.push(("new grid", grid(candidate.groups, candidate.local_size)));
        }
        conclusions.extend(self.evidence.lines("nothing"));
        let (mismatch, heading) = (self.mismatch(), baseline.heading(Some(&self.with)));
        Page { mismatch, heading, tables: vec![table], conclusions, notes: self.notes() }.text()
    }
}

impl Markdown for Sweep {
    fn markdown(&self) -> String {
        let mut conclusions = self.conclusions();
        conclusions.extend(self.targets.registers().map(|registers| ("registers", registers)));
        conclusions.extend(self.wrong.iter().map(|wrong| ("WRONG", values(&wrong.values))));
        conclusions.extend(self.refused.iter().map(refusal_line));
        let mut heading = self.baseline.heading(self.with.as_ref());
        heading.push(("shape", grid(self.baseline.old_groups, self.baseline.old_local_size)));
        Page { mismatch: None, heading, tables: vec![self.table()], conclusions, notes: self.notes() }.text()
    }
}

impl Markdown for FolderComparison {
    fn markdown(&self) -> String {
        let (mismatch, heading, tables) = (self.mismatch(), self.folder.heading_with_driver(), vec![self.table()]);
        Page { mismatch, heading, tables, conclusions: self.conclusions(), notes: self.notes() }.text()
    }
}

impl Markdown for FolderSweep {
    fn markdown(&self) -> String {
        let (heading, tables) = (self.folder.heading_with_driver(), vec![self.table(), self.choices()]);
        let mut conclusions = self.conclusions();
        conclusions.extend(self.refused.iter().map(refusal_line));
        Page { mismatch: None, heading, tables, conclusions, notes: self.notes() }.text()
    }
}
