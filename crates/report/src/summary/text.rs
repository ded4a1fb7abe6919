//! Writes a summary as tables, for a terminal.

use std::collections::BTreeSet;
use std::fmt;

use shaderprof_base::printable;

use super::{NamedRow, Summary, probes_text};
use crate::account::{Ranked, time_if_any};
use crate::format::{counted, groups, marked, percent, time, write_notes};
use crate::labels::{self, WorkCounts};
use crate::table::{Table, USUAL_ROWS};
use crate::tally::{Estimate, Figures, in_steady_order};

const FIGURES: [&str; 6] = ["calls", "time", "share", "median", "p95", "first use"];
const BRIEF_ROWS: usize = 10;
const BRIEF_PIPELINES: usize = 5;
const BRIEF_HITCHES: usize = 5;
const USUAL_HITCHES: usize = 20;
/// The usual text has a table for each kind of work, so its ranking is short.
const USUAL_RANKS: usize = 20;
/// The most sizes that are listed under one shader, unless all are asked for.
const USUAL_SIZES: usize = 20;
const HASH_DIGITS: usize = 8;

/// How much of a summary is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Only the overview and the top of the ranking are shown.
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

    /// Only the overview and the top of the ranking, without the headline.
    pub fn brief(&self) -> impl fmt::Display {
        Text { summary: self, detail: Detail::Brief }
    }
}

impl Text<'_> {
    /// A row of the texts in `names`, followed by the columns of [`FIGURES`].
    fn row(&self, names: impl IntoIterator<Item = String>, figures: &Figures) -> Vec<String> {
        let (steady_ns, mark) = (figures.steady_ns(), |figure| marked(figure, Estimate::is_marked(figures.estimate)));
        let share = percent(self.summary.account.share_of(steady_ns));
        let times = [time(steady_ns), share, time(figures.steady_median_ns), time(figures.steady_p95_ns)].map(mark);
        let first_use = time_if_any(figures.first_use_ns.unwrap_or_default());
        names.into_iter().chain([figures.calls.to_string()]).chain(times).chain([first_use]).collect()
    }

    fn named_table(&self, title: &str, rows: &[NamedRow]) -> Table {
        let (mut table, limit) = (Table::new(&[title], &FIGURES), self.detail.limit(0, USUAL_ROWS));
        for row in in_steady_order(rows, |row| &row.figures).into_iter().take(limit) {
            table.row(self.row([row.name.clone()], &row.figures));
        }
        table.omit(rows.len().saturating_sub(limit), "report");
        table
    }

    fn ranking(&self) -> Table {
        let probed = self.summary.shaders.iter().filter(|row| row.probes.probed);
        let probed: BTreeSet<_> = probed.map(|row| (row.hash, row.stage)).collect();
        let is_probed = |row: &Ranked| {
            row.shader.iter().chain(&row.stages).any(|shader| probed.contains(&(shader.hash, shader.stage)))
        };
        let limit = self.detail.limit(BRIEF_ROWS, USUAL_RANKS);
        self.summary.account.ranking_table(limit, |row| if is_probed(row) { " *" } else { "" })
    }

    fn write_overview(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{}", self.totals())?;
        for fact in self.summary.account.facts(self.detail.limit(BRIEF_HITCHES, USUAL_HITCHES)) {
            for (index, line) in fact.lines.iter().enumerate() {
                writeln!(formatter, "  {:<12}  {}", if index == 0 { fact.topic } else { "" }, printable(line))?;
            }
        }
        Ok(())
    }

    fn totals(&self) -> String {
        let summary = self.summary;
        let calls = |rows: &[NamedRow]| rows.iter().map(|row| row.figures.calls).sum();
        let (dispatches, draws, trace_rays) = (summary.dispatches, summary.draws, summary.trace_rays);
        let (passes, commands): (u64, u64) = (calls(&summary.passes), calls(&summary.commands));
        let commands = commands - summary.whole_submits;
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
        // Without any time there is no ranking, and then even the brief text lists the shaders.
        let brief_shaders = if self.summary.account.ranking.is_empty() { BRIEF_ROWS } else { 0 };
        let (most_shaders, most_sizes) =
            (self.detail.limit(brief_shaders, USUAL_ROWS), self.detail.limit(0, USUAL_SIZES));
        for shader in in_steady_order(&self.summary.shaders, |row| &row.figures).into_iter().take(most_shaders) {
            let size = match &shader.sizes[..] {
                [] => String::new(),
                [only] => groups(only.groups),
                several => format!("{} sizes", several.len()),
            };
            let name = if shader.probes.probed { format!("{} *", shader.name) } else { shader.name.clone() };
            let hash = format!("{:.HASH_DIGITS$}", shader.hash);
            table.row(self.row([name, hash, shader.stage.to_string(), size], &shader.figures));
            if most_sizes == 0 || shader.sizes.len() < 2 {
                continue;
            }
            for size in in_steady_order(&shader.sizes, |row| &row.figures).into_iter().take(most_sizes) {
                table.row(self.row([String::new(), String::new(), String::new(), groups(size.groups)], &size.figures));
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
        let mut table = Table::new(&["label", "work inside"], &["time", "share"]);
        let kept = labels::costliest(&self.summary.labels, self.detail.limit(0, USUAL_ROWS));
        table.omit(self.summary.labels.len() - kept.len(), "report");
        for label in kept {
            let Some((name, outer)) = label.path.split_last() else { continue };
            let share = self.summary.account.share_of_label(label);
            let mark = |figure| marked(figure, Estimate::is_marked(label.estimate));
            table.row([
                format!("{}{name}", "  ".repeat(outer.len())),
                label.work.phrases().join(", "),
                mark(time(label.steady_ns())),
                mark(percent(share)),
            ]);
        }
        table
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let summary = self.summary;
        let tables = [
            self.ranking(),
            summary.account.pipeline_table(self.detail.limit(BRIEF_PIPELINES, USUAL_ROWS)),
            self.shaders(),
            self.named_table("pass", &summary.passes),
            self.named_table("command", &summary.commands),
            self.labels(),
        ];
        self.write_overview(formatter)?;
        if self.detail != Detail::Brief && !summary.account.ranking.is_empty() {
            writeln!(formatter)?;
            summary.headline(&[]).iter().try_for_each(|sentence| writeln!(formatter, "{sentence}"))?;
        }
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
