//! Writes the result of `compare` in a running program for a terminal.

use std::fmt;

use shaderprof_base::{Stage, printable};

use super::fragments::DEPTH_TOLERANCE;
use super::{Alternation, InProgram, Picture, PixelDifference};
use crate::compare::markdown::{Markdown, Page};
use crate::compare::text::{Lines, NOT_TIGHT, TIMING_COLUMNS, interval, timing_cells, verdict, write_lines};
use crate::compare::{Timing, Verdict};
use crate::format::{counted, time, with_commas, write_notes};
use crate::table::Table;

/// A GPU that works for less than this part of a frame is not what the frame waits for.
const BOUND_BY_GPU: f64 = 0.8;

impl fmt::Display for PixelDifference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { x, y, channel, old, new, distance, .. } = self;
        let [old, new, distance] = [old, new, distance].map(|&value| match value.abs() {
            0.001..1e6 => format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_owned(),
            0.0 => "0".into(),
            _ => format!("{value:.3e}"),
        });
        match &**channel {
            "coverage" => {
                let which = if self.old > self.new { "old" } else { "new" };
                write!(formatter, "a fragment that only the {which} shader draws, at x {x}, y {y}")
            }
            _ if self.new.is_nan() => {
                write!(formatter, "NaN or no value in place of {old} ({channel}), at x {x}, y {y}")
            }
            _ => write!(formatter, "{distance}: {new} in place of {old} ({channel}), at x {x}, y {y}"),
        }
    }
}

fn pixels(count: u64) -> String {
    format!("{} {}", with_commas(count), if count == 1 { "pixel" } else { "pixels" })
}

fn medians(timing: &Timing) -> String {
    format!("old {}, new {}", time(timing.old_gpu_ns.median), time(timing.new_gpu_ns.median))
}

impl InProgram {
    fn frame_word(&self) -> &'static str {
        if self.presented { "frame" } else { "submit" }
    }

    fn frames_checked(&self) -> String {
        counted(self.picture.frames_checked.into(), self.frame_word(), &format!("{}s", self.frame_word()))
    }

    fn mismatch(&self) -> Option<String> {
        let Picture { differing_pixels, checked_pixels, frames_checked, .. } = self.picture;
        let beyond = self.tolerance.map_or(String::new(), |limit| format!(" beyond the tolerance of {limit}"));
        let frames = if frames_checked > 1 { "the worst of " } else { "" };
        Some(format!(
            "the picture differs in {} of the {} drawn{beyond}, in {frames}{} checked",
            pixels(differing_pixels.filter(|&count| count > 0)?),
            with_commas(checked_pixels.unwrap_or_default()),
            self.frames_checked()
        ))
    }

    fn write_times(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some(own) = self.own.get() else {
            return writeln!(
                formatter,
                "time     NOT MEASURED: {}",
                printable(self.not_timed.as_deref().unwrap_or_default())
            );
        };
        let (frame, turns) = (
            self.frame_word(),
            match self.alternation {
                Alternation::Frames => "in turns".into(),
                Alternation::Runs => format!("in {} of the program", counted(self.program_runs.into(), "run", "runs")),
            },
        );
        writeln!(formatter, "time     {} in a {frame}; medians of {} {frame}s each, {turns}", medians(&own), own.runs)?;
        writeln!(formatter, "ratio    {:.3} new over old; 95% interval {}", own.ratio.estimate, interval(own.ratio))?;
        let but = match self.picture.outputs_match {
            Some(true) => "",
            Some(false) => "; but THE PICTURE DIFFERS",
            None => "; the outputs were NOT CHECKED",
        };
        writeln!(formatter, "verdict  {}{but}", verdict(&own))?;
        for (name, timing, what) in [("pass", &self.pass, ""), (frame, &self.frame, " of GPU time")] {
            if let Some(timing) = timing {
                let ratio = format!("{:.3} ({})", timing.ratio.estimate, interval(timing.ratio));
                writeln!(formatter, "{name:<8} {}{what}; ratio {ratio}, {}", medians(timing), timing.verdict.word())?;
            }
        }
        Ok(())
    }

    fn picture_lines(&self) -> Lines {
        let Picture { outputs_match, tolerated_pixels, checked_pixels, not_checked, .. } = &self.picture;
        let checked =
            format!("{} checked, of up to {}", self.frames_checked(), pixels(checked_pixels.unwrap_or_default()));
        let matches = match self.tolerance.zip(tolerated_pixels.filter(|&count| count > 0)) {
            None => format!("matches: no pixel differs in {checked}"),
            Some((limit, count)) => format!("matches within {limit}: it allows for {}, in {checked}", pixels(count)),
        };
        let how_far = if self.picture.frames_checked > 0 { "in full" } else { "at all" };
        let lines = [
            ("picture", (*outputs_match == Some(true)).then_some(matches)),
            ("outputs", not_checked.as_ref().map(|reason| format!("NOT CHECKED {how_far}: {reason}"))),
            ("largest", self.picture.largest_difference.as_ref().map(PixelDifference::to_string)),
            ("drawn", self.difference.clone()),
        ];
        lines.into_iter().filter_map(|(title, line)| Some((title, line?))).collect()
    }

    fn advice(&self) -> Vec<String> {
        let Picture { outputs_match, largest_difference, may_be_hidden, .. } = &self.picture;
        let is_wrong = *outputs_match == Some(false);
        let looks_rounded = largest_difference.as_ref().is_some_and(|largest| {
            let scale = if largest.channel == "depth" { DEPTH_TOLERANCE } else { 1.0 };
            largest.distance <= 0.01 * scale * largest.old.abs().max(1.0)
        });
        let idle = self.frame.as_ref().zip(self.frame_wall_ns).filter(|(frame, wall_ns)| {
            frame.verdict != Verdict::Same
                && frame.old_gpu_ns.median.max(frame.new_gpu_ns.median).ratio_to(*wall_ns) < BOUND_BY_GPU
        });
        let fixed = [
            (is_wrong && self.difference.is_none(), "--difference FILE.png shows where the pictures differ."),
            (
                is_wrong && looks_rounded && self.tolerance.is_none(),
                "The difference may be rounding. To allow one step of an 8-bit colour, give --tolerance 0.004.",
            ),
            (
                is_wrong && *may_be_hidden,
                "A pixel counts if any of its fragments differs, even one that another hides.",
            ),
            (
                self.timed_by_pass && self.own.ratio.is_some(),
                "The driver does not time these draws truly, so the ratio is that of their whole passes.",
            ),
            (
                self.stage.is_called_by_rays() && self.own.ratio.is_some(),
                "The ratio is that of the whole launches whose pipeline has the shader.",
            ),
            (
                self.stage != Stage::Compute
                    && !self.stage.is_ray_tracing()
                    && !self.timed_by_pass
                    && self.own.ratio.is_some(),
                "The shader's time is that of its draws, with their other stages.",
            ),
            (self.own.tight == Some(false), NOT_TIGHT),
        ];
        let idle = idle.map(|(_, wall_ns)| {
            format!(
                "A frame lasts {}, more than its GPU work. The CPU or the display may set the frame rate.",
                time(wall_ns)
            )
        });
        fixed.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).chain(idle).collect()
    }
}

impl fmt::Display for InProgram {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(mismatch) = self.mismatch() {
            writeln!(formatter, "MISMATCH: {mismatch}")?;
        }
        writeln!(formatter, "device   {}", printable(&self.device))?;
        writeln!(formatter, "old      {} ({}, {:.8})", printable(&self.shader.name), self.stage, self.shader.hash)?;
        writeln!(formatter, "new      {}", printable(&self.with))?;
        self.write_times(formatter)?;
        write_lines(formatter, self.picture_lines())?;
        write_notes(formatter, &[self.notes.clone(), self.advice()].concat())
    }
}

impl Markdown for InProgram {
    fn markdown(&self) -> String {
        let mut table = Table::new(&["time of"], &TIMING_COLUMNS);
        for (name, timing) in
            [("shader", self.own.get()), ("pass", self.pass.clone()), (self.frame_word(), self.frame.clone())]
        {
            let Some(timing) = timing else { continue };
            table.row([name.into()].into_iter().chain(timing_cells(&timing, verdict(&timing))));
        }
        let old = format!("{} ({}, {:.8})", self.shader.name, self.stage, self.shader.hash);
        let not_timed = self.not_timed.iter().map(|reason| ("time", format!("NOT MEASURED: {reason}")));
        Page {
            mismatch: self.mismatch(),
            heading: vec![
                ("device", self.device.clone()),
                ("driver", self.driver.clone()),
                ("old", old),
                ("new", self.with.clone()),
            ],
            tables: vec![table],
            conclusions: not_timed.chain(self.picture_lines()).collect(),
            notes: [self.notes.clone(), self.advice()].concat(),
        }
        .text()
    }
}
