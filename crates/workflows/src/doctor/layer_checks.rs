//! The checks that need the layer. This binary is both the profiler and the program.
//!
//! The profiler runs as a process of its own, so that the program's output can be read.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::json;
use shaderprof_capture::{NoContents, spcap};
use shaderprof_replay::Adapter;
use shaderprof_report::Summary;

use super::check::Check;
use super::planted::{CONCENTRATED, Kernel};
use crate::progress::Silent;
use crate::replay;

/// The hot area that is found must share this much of its union with the planted one.
const MIN_OVERLAP: f64 = 0.95;
/// Recording may take this many times as long as a program that writes two timestamps a dispatch itself.
const MAX_OVERHEAD: f64 = 2.0;
const OVERHEAD_PAIRS: usize = 5;

pub struct LayerChecks<'a> {
    pub adapter: &'a Adapter,
    /// A scratch folder, in which the commands run.
    pub folder: &'a Path,
}

impl LayerChecks<'_> {
    /// Runs `shaderprof INNER --device N`, under `shaderprof OUTER` if there is one, and gives its output.
    fn run(&self, outer: &str, inner: &str) -> Result<String> {
        let binary = std::env::current_exe()?;
        let mut command = Command::new(&binary);
        if !outer.is_empty() {
            command.args(outer.split(' ')).args([OsStr::new("--"), binary.as_os_str()]);
        }
        command.args(inner.split(' ')).args(["--device", &self.adapter.index.to_string()]);
        let output = command.current_dir(self.folder).output()?;
        if !output.status.success() {
            bail!(
                "`shaderprof {}` failed: {}",
                if outer.is_empty() { inner } else { outer },
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn capture_and_replay(&self) -> Result<Check> {
        const DEMO: &str = "demo --frames 1";
        let is_unchanged = self.run("", DEMO)? == self.run("capture --shader blur.comp --nth 1 -o blur.spcap", DEMO)?;
        let options = replay::Options {
            file: self.folder.join("blur.spcap"),
            device: Some(self.adapter.index.to_string()),
            ..replay::Options::default()
        };
        let report = replay::run(&options, &Silent)?.report;
        let is_verified = report.verified == Some(true);
        let detail = match (is_unchanged, is_verified) {
            (true, true) => "the demo's output is unchanged, and a replay gives its dispatch's outputs bit for bit",
            (false, _) => "capturing changed the demo's output",
            (_, false) => "the replay's outputs are not the demo's",
        };
        Ok(Check::judged(is_unchanged && is_verified, detail.into(), json!({ "gpu_ns": report.gpu_ns })))
    }

    /// A replay of a planted kernel stands in for a program.
    pub fn heatmap(&self) -> Result<Check> {
        const HOT: [u32; 4] = [18, 4, 28, 12];
        let kernel = Kernel { groups: [32, 24, 1], iterations: [100, 3000, 0], hot: Some(HOT), ..CONCENTRATED };
        spcap::write(&self.folder.join("hot.spcap"), &kernel.dispatch(), &NoContents, &mut |_, _| ())?;
        self.run(
            "record -o hot.pftrace --heatmap hot.png --shader concentrated.comp",
            "replay hot.spcap -c -m 0 -n 20",
        )?;
        let summary = Summary::of_trace(&self.folder.join("hot.pftrace"))?;
        let hottest = summary.probed().iter().find_map(|shader| shader.heatmap.as_ref()?.summary().hottest);
        let [x, y, width, height] = hottest.map_or([0; 4], |area| [area.x, area.y, area.width, area.height]);
        let area =
            |[left, top, right, bottom]: [u32; 4]| f64::from(right.saturating_sub(left) * bottom.saturating_sub(top));
        let found = [x, y, x + width, y + height];
        let common = area([HOT[0].max(x), HOT[1].max(y), HOT[2].min(found[2]), HOT[3].min(found[3])]);
        let overlap = common / (area(HOT) + area(found) - common);
        let detail =
            format!("a hot rectangle planted in a running program is found with {:.0}% overlap", overlap * 100.0);
        Ok(Check::judged(overlap >= MIN_OVERLAP, detail, json!({ "overlap": overlap })))
    }

    pub fn overhead(&self) -> Result<Check> {
        let (mut floor, mut recorded) = (f64::INFINITY, f64::INFINITY);
        let nanoseconds = |output: String| output.trim().parse::<f64>().context("the demo printed no time");
        for _ in 0..OVERHEAD_PAIRS {
            floor = floor.min(nanoseconds(self.run("", "demo --time-dispatches with-timestamps")?)?);
            recorded = recorded.min(nanoseconds(self.run("record -o many.pftrace", "demo --time-dispatches plain")?)?);
        }
        let ratio = recorded / floor;
        let detail = format!(
            "{recorded:.0} ns a dispatch under `record`: {ratio:.2} times a program that writes its own timestamps"
        );
        Ok(Check::judged(
            ratio <= MAX_OVERHEAD,
            detail,
            json!({ "ratio": ratio, "recorded_ns": recorded, "floor_ns": floor }),
        ))
    }
}
