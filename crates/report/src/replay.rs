//! The result of a replay, as text and as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use shaderprof_analysis::Statistic;
use shaderprof_base::{Difference, DispatchId, Mismatch, Nanoseconds, ShaderHash, printable};

use crate::compare::describe_element;
use crate::format::{counted, groups, percent, scaled, time, write_notes};
use crate::heatmap::HeatmapSummary;
use crate::table::Table;
use crate::why::Why;
use crate::{Inside, Spread};

/// A replay is far from the program if one of their times is more than this many times the other.
const FAR_RATIO: u64 = 2;
/// Merely launching a dispatch can vary by this much, so a smaller difference says nothing about the shader.
const LAUNCH_NOISE: Nanoseconds = Nanoseconds(50_000);

/// Its fields are the JSON of `replay`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReplayReport {
    pub schema: u32,
    pub device: String,
    pub shader: ShaderId,
    /// The file whose shader ran in the captured one's place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<String>,
    /// How that shader's outputs differ from the captured shader's on this device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<Mismatch>,
    /// Whether they are the same, or `None` if that cannot be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches_captured: Option<bool>,
    pub dispatch_id: DispatchId,
    pub groups: [u32; 3],
    pub warmups: u32,
    pub runs: u32,
    pub cold: bool,
    pub gpu_ns: Option<Spread>,
    /// The time of the captured execution inside the program, as the layer measured it.
    pub program_gpu_ns: Option<Nanoseconds>,
    /// The median time of an empty shader on the same workgroups. It is measured for `--lines` and `--why`.
    pub launch_ns: Option<Nanoseconds>,
    /// Whether the outputs are bit for bit the program's, or `None` if they were not checked.
    pub verified: Option<bool>,
    /// Whether the shader's own output differs from run to run.
    pub varies: bool,
    pub difference: Option<Difference>,
    #[serde(flatten)]
    pub inside: Inside,
    /// The probed shader's time divided by the unmodified one's, for the slowest set of probes.
    pub probe_slowdown: Option<f64>,
    /// The largest standard deviation of a share between repeats.
    pub share_spread: Option<f64>,
    /// How many runs of the dispatch probing took.
    pub probe_runs: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heatmap: Option<HeatmapSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Why>,
    pub statistics: Vec<Statistic>,
    pub notes: Vec<String>,
    /// For one of vulkan-shader-profiler's files, the totals with which the text starts as that tool's does.
    #[serde(skip)]
    pub vksp: Option<VkspTimes>,
    /// Whether the text has every region and every line.
    #[serde(skip)]
    pub full: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShaderId {
    pub name: String,
    pub hash: ShaderHash,
    pub entry_point: String,
}

/// The totals that vulkan-shader-profiler prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VkspTimes {
    pub submit: Nanoseconds,
    pub wait: Nanoseconds,
    pub cold: Nanoseconds,
    pub hot: Nanoseconds,
}

impl ReplayReport {
    /// Whether the outputs differ from the program's, although the shader gives the same ones in every run.
    pub fn has_wrong_outputs(&self) -> bool {
        self.mismatch.is_some() || (self.verified == Some(false) && !self.varies)
    }

    /// Whether the median differs so much from a time in the program that the replay may not stand for it.
    pub fn is_far_from(&self, program_ns: Nanoseconds) -> bool {
        let Some(Spread { median, .. }) = self.gpu_ns else { return false };
        let (shorter, longer) = (median.min(program_ns), median.max(program_ns));
        longer > shorter * FAR_RATIO && longer - shorter > LAUNCH_NOISE.max(self.launch_ns.unwrap_or_default())
    }

    /// A warning, if the median is far from the time of the captured execution, and of the same shader.
    pub fn note_if_far_from_program(&self) -> Option<String> {
        let program_ns =
            self.program_gpu_ns.filter(|&program_ns| self.with.is_none() && self.is_far_from(program_ns))?;
        let median = self.gpu_ns?.median;
        let causes = if median < program_ns {
            "There it may have been a first use that compiled the shader, met a busy machine or cold caches, or \
             overlapped other work. Capture a later dispatch, or try --cold."
        } else {
            "This machine may be busy, the device or its caches may be slower here, or in the program some of its time \
             may have overlapped other work. Replay it again on an idle machine."
        };
        Some(format!(
            "The replay took {}, far from the {} that this dispatch took in the program. {causes}",
            time(median),
            time(program_ns)
        ))
    }

    fn write_vksp_rows(&self, formatter: &mut fmt::Formatter, times: &VkspTimes) -> fmt::Result {
        let [x, y, z] = self.groups;
        writeln!(formatter, "{}", printable(&format!("{}-{}-{x}.{y}.{z}", self.shader.name, self.shader.entry_point)))?;
        if self.runs == 0 {
            return Ok(());
        }
        let duration = |nanoseconds| {
            let (value, unit) = scaled(nanoseconds);
            format!("{value:7.3} {unit}")
        };
        let mut rows = vec![
            ("HOST", "Submit".to_owned(), duration(times.submit)),
            ("HOST", "WaitIdle".into(), duration(times.wait)),
            ("HOST", "Total".into(), duration(times.submit + times.wait)),
            ("GPU", "Total".into(), duration(times.cold + times.hot)),
            ("GPU", "Cold".into(), duration(times.cold)),
            ("GPU", "Hot".into(), duration(times.hot)),
        ];
        if self.runs != 1 {
            rows.push(("GPU", "Hot avg".into(), duration(times.hot / u64::from(self.runs))));
        }
        rows.extend(
            self.inside
                .zones
                .iter()
                .map(|zone| ("SHADER", printable(&zone.name), format!("{:>6}", percent(zone.share.share)))),
        );
        let width = rows.iter().map(|(_, name, _)| name.chars().count().min(64)).max().unwrap_or(0);
        for (source, name, value) in rows {
            writeln!(formatter, "[{source:>6}] {name:>width$}: {value}")?;
        }
        writeln!(formatter)
    }

    fn describe_outputs(&self) -> String {
        let difference = self.difference.as_ref().map(|difference| {
            let Difference { binding, element, first_offset, bytes, largest_f32, largest_u32 } = difference;
            let binding = binding.in_words() + &element.map_or(String::new(), |index| format!(", element {index}"));
            format!(
                "{bytes} bytes differ, from byte {first_offset} of {binding}; the largest difference is \
                 {largest_f32:.3e} as float32, or {largest_u32} as uint32"
            )
        });
        if let Some(Mismatch { first, unwritten, .. }) = self.mismatch.as_ref().filter(|_| difference.is_none()) {
            let when = if *unwritten { "once the outputs are overwritten first, it leaves " } else { "" };
            return format!("NOT the captured shader's: {when}{}", describe_element(first));
        }
        match (self.verified, difference) {
            (_, Some(difference)) if self.varies => {
                format!("the shader's own output varies from run to run: {difference}")
            }
            (_, Some(difference)) => format!("NOT the program's: {difference}"),
            (Some(_), None) => "verified, bit for bit the program's".into(),
            (None, None) if self.runs == 0 => "not checked, as nothing was run".into(),
            (None, None) => "not checked, as the file stores none".into(),
        }
    }
}

impl fmt::Display for ReplayReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.with.as_deref().filter(|_| self.has_wrong_outputs()).map(printable) {
            Some(with) if self.matches_captured == Some(true) => writeln!(
                formatter,
                "The outputs are NOT the program's, but on this device {with} gives the same ones as the captured \
                 shader.\n"
            )?,
            Some(with) => writeln!(
                formatter,
                "MISMATCH: {with} does not give the captured outputs, so what follows may be of another shader. \
                 Check its version, and the macros that -D must define.\n"
            )?,
            None => {}
        }
        match &self.vksp {
            Some(times) => self.write_vksp_rows(formatter, times)?,
            None => {
                let (name, size) = (printable(&self.shader.name), groups(Some(self.groups)));
                writeln!(
                    formatter,
                    "shader   {name} ({:.8}), dispatch {}, {size} workgroups",
                    self.shader.hash, self.dispatch_id
                )?;
            }
        }
        if let Some(with) = &self.with {
            writeln!(formatter, "with     {}, in its place", printable(with))?;
        }
        writeln!(formatter, "device   {}", printable(&self.device))?;
        if let Some(spread) = self.gpu_ns {
            let (runs, warmups) =
                (counted(self.runs.into(), "run", "runs"), counted(self.warmups.into(), "warm-up", "warm-ups"));
            let caches = if self.cold { ", caches cold" } else { "" };
            writeln!(formatter, "time     {} median of {runs} after {warmups}{caches}", time(spread.median))?;
            if self.runs > 1 {
                let [min, p5, p95, max] = [spread.min, spread.p5, spread.p95, spread.max].map(time);
                writeln!(formatter, "spread   min {min}, p5 {p5}, p95 {p95}, max {max}")?;
            }
        }
        if let Some(nanoseconds) = self.launch_ns {
            writeln!(formatter, "launch   {} for an empty shader on the same workgroups", time(nanoseconds))?;
        }
        if let Some(nanoseconds) = self.program_gpu_ns {
            writeln!(
                formatter,
                "program  {} when the program ran this dispatch (a first use may include compiling)",
                time(nanoseconds)
            )?;
        }
        writeln!(formatter, "outputs  {}", self.describe_outputs())?;
        if let Some(slowdown) = self.probe_slowdown {
            let spread = self
                .share_spread
                .map(|spread| format!("; shares vary by {:.1} points between repeats", spread * 100.0));
            let (runs, spread) = (self.probe_runs, spread.unwrap_or_default());
            writeln!(formatter, "probes   {runs} separate runs, at {slowdown:.2} times the time{spread}")?;
        } else if self.probe_runs > 0 && self.inside.clock.is_none() {
            writeln!(
                formatter,
                "probes   {}, in which nothing was timed",
                counted(self.probe_runs.into(), "counting run", "counting runs")
            )?;
        }
        write!(formatter, "{}", self.inside.text(self.full))?;
        if let Some(heatmap) = &self.heatmap {
            write!(formatter, "\n{heatmap}")?;
        }

        let mut statistics = Table::new(&["driver statistic"], &["value"]);
        for statistic in &self.statistics {
            statistics.row([statistic.name.clone(), statistic.value.to_string()]);
        }
        if !statistics.is_empty() {
            write!(formatter, "\n{statistics}")?;
        }
        if let Some(why) = &self.why {
            why.write(formatter, self.full)?;
        }
        if !self.notes.is_empty() {
            writeln!(formatter)?;
        }
        write_notes(formatter, &self.notes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Durations;

    fn replay(median_us: u64, program_us: u64, launch_us: Option<u64>) -> ReplayReport {
        let from_us = |microseconds| Nanoseconds(microseconds * 1000);
        ReplayReport {
            gpu_ns: Durations::from_iter([from_us(median_us)]).spread(),
            program_gpu_ns: Some(from_us(program_us)),
            launch_ns: launch_us.map(from_us),
            ..ReplayReport::default()
        }
    }

    #[test]
    fn a_replay_is_far_beyond_twice_the_time_and_the_noise_of_a_launch() {
        let note =
            |median_us, program_us, launch_us| replay(median_us, program_us, launch_us).note_if_far_from_program();
        assert!(note(51, 8700, None).is_some_and(|note| note.contains("8.70 ms") && note.contains("first use")));
        assert!(note(2100, 1000, Some(40)).is_some_and(|note| note.contains("idle machine")));
        for (median_us, program_us, launch_us) in
            [(1000, 2000, None), (2000, 1000, None), (5, 40, None), (250, 100, Some(200))]
        {
            assert_eq!(note(median_us, program_us, launch_us), None);
        }
        assert!(!ReplayReport::default().is_far_from(Nanoseconds(u64::MAX)));
    }
}
