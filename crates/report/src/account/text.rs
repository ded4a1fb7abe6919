//! Puts the overview and the frames into words, and the ranking and the pipelines into tables.

use serde::Serialize;
use shaderprof_base::Nanoseconds;

use super::gaps::GapCause;
use super::{Account, Hitch, HitchCause};
use crate::format::{counted, marked, percent, time, with_commas};
use crate::table::Table;
use crate::tally::Estimate;

/// A cause of idle time is named if it has this part of all idle time, and this part of the wall time.
const LEAST_OF_IDLE: f64 = 0.1;
const LEAST_OF_WALL: f64 = 0.01;
const NAMED_GAPS: usize = 3;

/// One topic of the overview, as the terminal and the page both word it.
#[derive(Debug, Serialize)]
pub struct Fact {
    pub topic: &'static str,
    pub lines: Vec<String>,
}

impl GapCause {
    /// Ends a sentence whose subject is some idle time.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Wait => "follows a wait for a fence or a queue",
            Self::Readback => "follows a readback",
            Self::PipelineCreation => "follows creating a pipeline",
            Self::Present => "follows a present",
            Self::Swapchain => "is spent in a present, or in waiting for the next image",
            Self::Submit => "follows a submit, while the program prepares the next",
            Self::Queued => "is between a submit and the start of its work",
            Self::Untimed => "is spent waiting for the GPU, which may be running work that could not be timed",
            Self::Barrier => "is at barriers, between the commands of a submit",
        }
    }
}

impl Hitch {
    /// Its cause, with the evidence for it.
    pub fn explanation(&self) -> String {
        let (cause, activity) = match self.cause {
            HitchCause::Cpu => ("cpu", "with the GPU idle"),
            HitchCause::Compile => ("compile", "in getting pipelines ready"),
            HitchCause::Gpu => ("gpu", "in the GPU's work"),
            HitchCause::Transfer => ("transfer", "in copies"),
        };
        format!("{cause}, {} more than usual {activity}", time(self.cause_ns))
    }
}

/// A time, or a dash if there is none to speak of.
pub(crate) fn time_if_any(ns: Nanoseconds) -> String {
    time(Some(ns).filter(|ns| ns.0 > 0))
}

impl Account {
    /// The overview and the frames, with at most `most_hitches` hitches. A topic that the trace is silent on is left out.
    pub fn facts(&self, most_hitches: usize) -> Vec<Fact> {
        let topics = [
            ("wall time", self.wall_time()),
            ("calls", self.calls()),
            ("first uses", self.first_uses()),
            ("idle", self.idle_causes()),
            ("longest gaps", self.longest_gaps()),
            ("frames", self.frame_rate()),
            ("hitches", self.hitches(most_hitches)),
        ];
        topics.into_iter().filter(|(_, lines)| !lines.is_empty()).map(|(topic, lines)| Fact { topic, lines }).collect()
    }

    fn wall_time(&self) -> Vec<String> {
        let overview = &self.overview;
        let Some((wall_ns, busy_ns)) = overview.wall_ns.zip(overview.busy_ns) else { return Vec::new() };
        let [all, steady] = [overview.idle_share, overview.steady_idle_share].map(percent);
        vec![
            format!("{} from the first submit to the last completion", time(wall_ns)),
            format!(
                "busy for {}; idle for {} ({all}), and for {steady} of the steady run",
                time(busy_ns),
                time(wall_ns - busy_ns)
            ),
        ]
    }

    fn calls(&self) -> Vec<String> {
        let overview = &self.overview;
        let (Some(submits), Some(barriers), Some(creations)) =
            (overview.submits, overview.barriers, overview.pipeline_creations)
        else {
            return Vec::new();
        };
        let (submits, barriers) = (counted(submits, "submit", "submits"), counted(barriers, "barrier", "barriers"));
        let took = overview.pipeline_creation_ns.filter(|_| creations > 0).map(|ns| format!(" in {}", time(ns)));
        vec![format!(
            "{submits}, {barriers}, {} created{}",
            counted(creations, "pipeline", "pipelines"),
            took.unwrap_or_default()
        )]
    }

    fn first_uses(&self) -> Vec<String> {
        let extra_ns = Some(self.overview.first_use_ns).filter(|ns| ns.0 > 0);
        let line = |ns| format!("took {} more than later calls, which the times and shares below leave out", time(ns));
        Vec::from_iter(extra_ns.map(line))
    }

    fn matters(&self, idle_ns: Nanoseconds) -> bool {
        self.overview.wall_ns.is_some_and(|wall_ns| idle_ns.fractional() >= wall_ns.fractional() * LEAST_OF_WALL)
    }

    fn idle_causes(&self) -> Vec<String> {
        let all_ns: Nanoseconds = self.overview.idle.iter().map(|idle| idle.ns).sum();
        let large =
            self.overview.idle.iter().filter(|idle| idle.ns.ratio_to(all_ns) >= LEAST_OF_IDLE && self.matters(idle.ns));
        let mut lines: Vec<String> = large.map(|idle| format!("{} {}", time(idle.ns), idle.cause.in_words())).collect();
        if self.overview.vsync_limited {
            lines.push("vertical sync is the limit, which is not a fault".into());
        }
        lines
    }

    fn longest_gaps(&self) -> Vec<String> {
        let gaps = self.overview.longest_gaps.iter().take(NAMED_GAPS).filter(|gap| self.matters(gap.ns));
        gaps.map(|gap| {
            let apart = if gap.is_steady { "" } else { " (not in the steady run)" };
            let is_known = self.frames.all.binary_search_by_key(&gap.frame, |frame| frame.number).is_ok();
            let place = if is_known { format!("in frame {}", gap.frame) } else { "outside the frames".into() };
            format!("{} {place} {}{apart}", time(gap.ns), gap.cause.in_words())
        })
        .collect()
    }

    fn frame_rate(&self) -> Vec<String> {
        let times = &self.frame_times;
        let Some(rate) = times.rate.filter(|_| times.count > 1) else { return Vec::new() };
        let count =
            if times.presented { times.count.to_string() } else { format!("{}, one for each submit", times.count) };
        let (median, p99, digits) = (time(times.median_ns), time(times.p99_ns), usize::from(rate < 100.0));
        vec![format!("{count}: median {median} ({rate:.digits$} a second), 99th percentile {p99}")]
    }

    fn hitches(&self, most: usize) -> Vec<String> {
        let hitches = &self.frame_times.hitches;
        let line = |hitch: &Hitch| format!("frame {} took {}: {}", hitch.frame, time(hitch.ns), hitch.explanation());
        let more = (most > 0 && hitches.len() > most).then(|| format!("and {} more", hitches.len() - most));
        hitches.iter().take(most).map(line).chain(more).collect()
    }

    /// `mark` gives what follows the name of a row's shader.
    pub(crate) fn ranking_table(&self, limit: usize, mark: impl Fn(&super::Ranked) -> &'static str) -> Table {
        let mut table = Table::new(&["work", "hash", "kind"], &["calls", "time", "share", "first use"]);
        for row in self.ranking.iter().take(limit) {
            table.row([
                format!("{}{}", row.name, mark(row)),
                row.hash.map(|hash| format!("{hash:.8}")).unwrap_or_default(),
                row.kind.name().into(),
                row.calls.to_string(),
                marked(time(row.steady_ns), row.estimated),
                marked(percent(row.share), row.estimated),
                time_if_any(row.first_use_ns),
            ]);
        }
        table.omit(self.ranking.len().saturating_sub(limit), "report");
        table
    }

    pub(crate) fn pipeline_table(&self, limit: usize) -> Table {
        let mut table = Table::new(&["graphics pipeline"], &["draws", "time", "share", "primitives", "fragments"]);
        for row in self.pipelines.iter().take(limit) {
            let mark = |figure| marked(figure, Estimate::is_marked(row.figures.estimate));
            let [primitives, fragments] =
                [row.counts.primitives, row.counts.fragments].map(|count| count.map_or("-".into(), with_commas));
            let steady_ns = row.figures.steady_ns();
            let (steady, share) = (mark(time(steady_ns)), mark(percent(self.share_of(steady_ns))));
            table.row([row.name.clone(), row.figures.calls.to_string(), steady, share, primitives, fragments]);
        }
        table.omit(self.pipelines.len().saturating_sub(limit), "report");
        table
    }
}
