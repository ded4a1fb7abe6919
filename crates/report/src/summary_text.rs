//! A summary as tables.

use std::fmt;

use shaderprof_launch::printable;

use crate::Summary;
use crate::summary::{Figures, NamedRow};
use crate::summary_probes::{self, Detail};
use crate::table::{Table, counted, groups, percent, time, write_notes};

const FIGURES: [&str; 5] = ["calls", "total", "share", "median", "p95"];
const LATE_COMPILING: &str = "lavapipe compiles a shader during its first execution, which adds to its total.";
const BRIEF_SHADERS: usize = 10;
const BRIEF_PASSES: usize = 5;
const HASH_DIGITS: usize = 8;

struct Text<'a> {
    summary: &'a Summary,
    brief: bool,
    detail: Detail,
}

impl Summary {
    /// Everything, with each shader broken down by dispatch size.
    pub fn full(&self) -> impl fmt::Display {
        Text { summary: self, brief: false, detail: Detail::Usual }
    }

    /// As [`Self::full`], with no region tree or listing cut to its costliest parts.
    pub fn uncut(&self) -> impl fmt::Display {
        Text { summary: self, brief: false, detail: Detail::All }
    }

    /// The costliest shaders and passes.
    pub fn brief(&self) -> impl fmt::Display {
        Text { summary: self, brief: true, detail: Detail::Brief }
    }
}

fn cells(figures: &Figures) -> [String; 5] {
    [
        figures.calls.to_string(),
        time(figures.gpu_ns),
        percent(figures.share),
        time(figures.median_ns),
        time(figures.p95_ns),
    ]
}

fn named_table(title: &str, rows: &[NamedRow], limit: usize) -> Table {
    let mut table = Table::new(&[title], &FIGURES);
    for row in rows.iter().take(limit) {
        let [calls, total, share, median, p95] = cells(&row.figures);
        table.row([row.name.clone(), calls, total, share, median, p95]);
    }
    table
}

impl Text<'_> {
    fn headline(&self) -> String {
        let summary = self.summary;
        let calls = |rows: &[NamedRow]| rows.iter().map(|row| row.figures.calls).sum();
        let counts = [
            (summary.dispatches, "dispatch", "dispatches"),
            (summary.draws, "draw", "draws"),
            (summary.trace_rays, "ray launch", "ray launches"),
            (calls(&summary.passes), "pass", "passes"),
            (calls(&summary.commands), "copy or build", "copies and builds"),
            (summary.frames, "frame", "frames"),
        ];
        let counts: Vec<String> = counts
            .into_iter()
            .filter(|count| count.0 > 0)
            .map(|(count, one, many)| counted(count, one, many))
            .collect();
        if counts.is_empty() {
            return "The trace holds no GPU work.".into();
        }
        let devices: Vec<&str> = summary.devices.iter().map(String::as_str).collect();
        printable(&format!("{} of GPU time on {}: {}", time(summary.gpu_ns), devices.join(" and "), counts.join(", ")))
    }

    fn shaders(&self) -> Table {
        let mut table = Table::new(&["shader", "hash", "stage", "size"], &FIGURES);
        for shader in self.summary.shaders.iter().take(if self.brief { BRIEF_SHADERS } else { usize::MAX }) {
            let size = match &shader.sizes[..] {
                [] => String::new(),
                [only] => groups(only.groups),
                several => format!("{} sizes", several.len()),
            };
            let [calls, total, share, median, p95] = cells(&shader.figures);
            table.row([
                if shader.probes.probed { format!("{} *", shader.name) } else { shader.name.clone() },
                shader.hash[..HASH_DIGITS].into(),
                shader.stage.clone(),
                size,
                calls,
                total,
                share,
                median,
                p95,
            ]);
            for size in shader.sizes.iter().filter(|_| !self.brief && shader.sizes.len() > 1) {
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
        }
        if self.brief && self.summary.shaders.len() > BRIEF_SHADERS {
            table.row([format!("and {} more", self.summary.shaders.len() - BRIEF_SHADERS)]);
        }
        table
    }

    fn labels(&self) -> Table {
        let mut table = Table::new(&["label"], &FIGURES[..3]);
        for label in self.summary.labels.iter().filter(|_| !self.brief) {
            let Some((name, outer)) = label.path.split_last() else { continue };
            let share = (self.summary.gpu_ns > 0).then(|| label.gpu_ns as f64 / self.summary.gpu_ns as f64);
            table.row([
                format!("{}{name}", "  ".repeat(outer.len())),
                label.calls.to_string(),
                time(label.gpu_ns),
                percent(share),
            ]);
        }
        table
    }
}

impl Summary {
    pub(crate) fn notes(&self) -> Vec<String> {
        let unfinished = self.processes.iter().filter(|process| !process.complete).map(|process| {
            format!(
                "{} (process {}) did not end cleanly, or is still running. Its last work may be missing.",
                process.name, process.pid
            )
        });
        let untimed = self.untimed_reasons.iter().map(|row| {
            format!("{} not timed: {}.", counted(row.count, "execution was", "executions were"), row.reason)
        });
        let graphics = self
            .shaders
            .iter()
            .filter(|shader| shader.sizes.is_empty() && !shader.is_called() && shader.stage != "raygen");
        let draws = graphics.map(|shader| shader.figures.gpu_ns.is_some()).max().map(|timed| match timed {
            true => "Each stage of a draw shows the whole draw's time, which is also part of its pass's.".to_owned(),
            false => "Graphics is timed by pass. `record --draws` times each draw.".to_owned(),
        });
        let compiling = (self.has_work() && self.compiles_late()).then(|| LATE_COMPILING.to_owned());
        unfinished
            .chain(untimed)
            .chain(summary_probes::notes(self))
            .chain(draws)
            .chain(compiling)
            .chain(self.notes.iter().cloned())
            .collect()
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (passes, commands) = if self.brief { (BRIEF_PASSES, 0) } else { (usize::MAX, usize::MAX) };
        let passes = named_table("pass", &self.summary.passes, passes);
        let tables = [self.shaders(), passes, named_table("command", &self.summary.commands, commands), self.labels()];
        writeln!(formatter, "{}", self.headline())?;
        tables.iter().filter(|table| !table.is_empty()).try_for_each(|table| write!(formatter, "\n{table}"))?;
        summary_probes::write(formatter, self.summary, self.detail)?;
        let notes = self.summary.notes();
        if !notes.is_empty() {
            writeln!(formatter)?;
        }
        write_notes(formatter, &notes)
    }
}
