//! Shows a workflow's progress on standard error.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use shaderprof_workflows::progress::{Bar, Level, Partial, Phase, Progress};

use crate::terminal::{print, say, say_written, show_summary};

/// A task with fewer bytes is done before its bar could be read.
const LEAST_BYTES_FOR_A_BAR: u64 = 64 << 20;

#[derive(Default)]
pub struct TerminalProgress {
    bar: Mutex<Option<ProgressBar>>,
    /// The phases are numbered. Those of a running program are not, because they can come again.
    has_steps: AtomicBool,
}

impl Progress for TerminalProgress {
    fn phase(&self, phase: Phase) {
        self.has_steps.fetch_or(phase == Phase::Recording, Relaxed);
        say(match phase {
            Phase::Recording => "[1/3] recording the program".into(),
            Phase::RunningAgain { captures, probes } => format!(
                "[2/3] running it again, to capture {captures} and probe {probes} of its shaders; let it run as before"
            ),
            Phase::WaitingForTrigger { reads_enter, is_first } => format!(
                "waiting for the trigger: {}run `kill -USR1 {}` {}",
                if reads_enter { "press Enter, or " } else { "" },
                std::process::id(),
                if is_first { "when the program shows what you want to measure" } else { "for another profile" }
            ),
            Phase::RecordingFrames { frames } => {
                format!("recording started: {frames} {}", if frames == 1 { "frame" } else { "frames" })
            }
            // The caller waits for a line here. If it has gone, the block ends with our standard input.
            Phase::BlockMayStart => return drop(print("\n")),
            Phase::Recorded => "recording done".into(),
            Phase::LookingInside { captures, probes } => {
                format!(
                    "capturing {captures} and probing {probes} of its shaders in the next frames; keep the scene as it is"
                )
            }
            Phase::Analysing { shader } => {
                let step = if self.has_steps.load(Relaxed) { "[3/3] " } else { "" };
                format!("{step}analysing {}", shaderprof_base::printable(&shader))
            }
        });
    }

    fn note(&self, level: Level, text: &str) {
        let prefix = match level {
            Level::Info => "",
            Level::Warning => "warning: ",
            Level::Error => "error: ",
        };
        let write = || say(format_args!("{prefix}{text}"));
        match &*self.bar.lock() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn bar(&self, bar: Option<Bar>) {
        let mut shown = self.bar.lock();
        match bar {
            Some(Bar::Bytes { action, done, total }) => {
                shown.get_or_insert_with(|| byte_bar(action, total)).set_position(done);
            }
            Some(Bar::Status(status)) => {
                let spinner = || ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
                shown.get_or_insert_with(spinner).set_message(status);
            }
            None => *shown = None,
        }
    }

    fn partial(&self, result: Partial) {
        match result {
            Partial::Files(files) => say_written(files),
            Partial::Summary(summary) => show_summary(summary),
            Partial::Analysis(analysis) => {
                let answer: String = analysis.in_brief().iter().map(|sentence| format!("\n  {sentence}")).collect();
                if !answer.is_empty() {
                    self.note(Level::Info, &format!("{}:{answer}", shaderprof_base::printable(&analysis.name)));
                }
            }
        }
    }
}

/// Starts a bar on a terminal. Elsewhere one line is written in its place.
fn byte_bar(action: String, total: u64) -> ProgressBar {
    let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden());
    if total >= LEAST_BYTES_FOR_A_BAR {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {binary_bytes}/{binary_total_bytes}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_draw_target(ProgressDrawTarget::stderr());
        if bar.is_hidden() {
            say(format!("{action} {} MiB", total >> 20));
        }
    }
    bar.with_message(action).with_finish(ProgressFinish::AndClear)
}
