//! Writes a summary as tables, for a terminal.

use std::fmt;

use shaderprof_base::printable;

use super::{NamedRow, Summary, probes_text};
use crate::format::{counted, groups, marked, percent, time, write_notes};
use crate::labels::{self, WorkCounts};
use crate::table::{Table, USUAL_ROWS};
use crate::tally::{Estimate, Figures};

const FIGURES: [&str; 5] = ["calls", "total", "share", "median", "p95"];
const BRIEF_SHADERS: usize = 10;
const BRIEF_PASSES: usize = 5;
/// The most sizes that are listed under one shader, unless all are asked for.
const USUAL_SIZES: usize = 20;
const HASH_DIGITS: usize = 8;

/// How much of a summary is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Only the costliest shaders and passes are shown.
    Brief,
    /// Every table is shown, cut to its costliest rows.
    Usual,
    /// Whole tables, region trees and listings are shown.
    All,
}

impl Detail {
    /// How many rows to show of a list that has these limits.
    pub fn limit(self, brief: usize, usual: usize) -> usize {
        match self {
            Self::Brief => brief,
            Self::Usual => usual,
            Self::All => usize::MAX,
        }
    }
}

struct Text<'a> {
    summary: &'a Summary,
    detail: Detail,
}

impl Summary {
    /// Every table, cut to its costliest rows, with each shader broken down by dispatch size.
    pub fn full(&self) -> impl fmt::Display {
        Text { summary: self, detail: Detail::Usual }
    }

    /// Every table, region tree and listing, with nothing cut.
    pub fn uncut(&self) -> impl fmt::Display {
        Text { summary: self, detail: Detail::All }
    }

    /// Only the costliest shaders and passes.
    pub fn brief(&self) -> impl fmt::Display {
        Text { summary: self, detail: Detail::Brief }
    }
}

fn cells(figures: &Figures) -> [String; 5] {
    let mark = |figure| marked(figure, Estimate::is_marked(figures.estimate));
    [
        figures.calls.to_string(),
        mark(time(figures.gpu_ns)),
        mark(percent(figures.share)),
        mark(time(figures.median_ns)),
        mark(time(figures.p95_ns)),
    ]
}

fn named_table(title: &str, rows: &[NamedRow], limit: usize) -> Table {
    let mut table = Table::new(&[title], &FIGURES);
    for row in rows.iter().take(limit) {
        let [calls, total, share, median, p95] = cells(&row.figures);
        table.row([row.name.clone(), calls, total, share, median, p95]);
    }
    table.omit(rows.len().saturating_sub(limit), "report");
    table
}

impl Text<'_> {
    fn headline(&self) -> String {
        let summary = self.summary;
        let calls = |rows: &[NamedRow]| rows.iter().map(|row| row.figures.calls).sum();
        let (dispatches, draws, trace_rays) = (summary.dispatches, summary.draws, summary.trace_rays);
        let (passes, commands) = (calls(&summary.passes), calls(&summary.commands));
        let mut counts = WorkCounts { dispatches, draws, trace_rays, passes, commands }.phrases();
        counts.extend((summary.frames > 0).then(|| counted(summary.frames, "frame", "frames")));
        if counts.is_empty() {
            let which = if summary.has_work() { " that could be timed" } else { "" };
            return format!("The trace holds no GPU work{which}.");
        }
        let devices: Vec<&str> = summary.devices.iter().map(String::as_str).collect();
        printable(&format!("{} of GPU time on {}: {}", time(summary.gpu_ns), devices.join(" and "), counts.join(", ")))
    }

    fn shaders(&self) -> Table {
        let mut table = Table::new(&["shader", "hash", "stage", "size"], &FIGURES);
        let (most_shaders, most_sizes) =
            (self.detail.limit(BRIEF_SHADERS, USUAL_ROWS), self.detail.limit(0, USUAL_SIZES));
        for shader in self.summary.shaders.iter().take(most_shaders) {
            let size = match &shader.sizes[..] {
                [] => String::new(),
                [only] => groups(only.groups),
                several => format!("{} sizes", several.len()),
            };
            let [calls, total, share, median, p95] = cells(&shader.figures);
            table.row([
                if shader.probes.probed { format!("{} *", shader.name) } else { shader.name.clone() },
                format!("{:.HASH_DIGITS$}", shader.hash),
                shader.stage.to_string(),
                size,
                calls,
                total,
                share,
                median,
                p95,
            ]);
            if most_sizes == 0 || shader.sizes.len() < 2 {
                continue;
            }
            for size in shader.sizes.iter().take(most_sizes) {
                let [calls, total, share, median, p95] = cells(&size.figures);
                table.row([
                    String::new(),
                    String::new(),
                    String::new(),
                    groups(size.groups),
                    calls,
                    total,
                    share,
                    median,
                    p95,
                ]);
            }
            if shader.sizes.len() > most_sizes {
                let more = format!("{} more", shader.sizes.len() - most_sizes);
                table.row([String::new(), String::new(), String::new(), more]);
            }
        }
        table.omit(self.summary.shaders.len().saturating_sub(most_shaders), "report");
        table
    }

    fn labels(&self) -> Table {
        let mut table = Table::new(&["label", "work inside"], &["total", "share"]);
        let kept = labels::costliest(&self.summary.labels, self.detail.limit(0, USUAL_ROWS));
        table.omit(self.summary.labels.len() - kept.len(), "report");
        for label in kept {
            let Some((name, outer)) = label.path.split_last() else { continue };
            let share = (self.summary.gpu_ns.0 > 0).then(|| label.gpu_ns.ratio_to(self.summary.gpu_ns));
            let mark = |figure| marked(figure, Estimate::is_marked(label.estimate));
            table.row([
                format!("{}{name}", "  ".repeat(outer.len())),
                label.work.phrases().join(", "),
                mark(time(label.gpu_ns)),
                mark(percent(share)),
            ]);
        }
        table
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let passes = named_table("pass", &self.summary.passes, self.detail.limit(BRIEF_PASSES, USUAL_ROWS));
        let commands = named_table("command", &self.summary.commands, self.detail.limit(0, USUAL_ROWS));
        let tables = [self.shaders(), passes, commands, self.labels()];
        writeln!(formatter, "{}", self.headline())?;
        for table in tables.iter().filter(|table| !table.is_empty()) {
            write!(formatter, "\n{table}")?;
        }
        probes_text::write(formatter, self.summary, self.detail)?;
        let notes = self.summary.notes(self.detail);
        if !notes.is_empty() {
            writeln!(formatter)?;
        }
        write_notes(formatter, &notes)
    }
}
