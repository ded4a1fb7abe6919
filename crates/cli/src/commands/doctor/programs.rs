//! Checks that need the layer. This binary is both the profiler and the program.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use shaderprof_capture::{NoContents, spcap};
use shaderprof_replay::Adapter;

use super::planted::{CONCENTRATED, Kernel};
use super::verify::Check;

const MIN_OVERLAP: f64 = 0.95;
/// Of a program that writes two timestamps a dispatch itself.
const MAX_OVERHEAD: f64 = 2.0;
const OVERHEAD_PAIRS: usize = 5;

pub struct Programs<'a> {
    pub adapter: &'a Adapter,
    pub folder: &'a Path,
}

impl Programs<'_> {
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
        let replay: Value = serde_json::from_str(&self.run("", "replay blur.spcap --json")?)?;
        let detail = match (is_unchanged, replay["verified"] == true) {
            (true, true) => "the demo's output is unchanged, and a replay gives its dispatch's outputs bit for bit",
            (false, _) => "capturing changed the demo's output",
            (_, false) => "the replay's outputs are not the demo's",
        };
        Ok(Check::judged(
            is_unchanged && replay["verified"] == true,
            detail.into(),
            json!({ "gpu_ns": replay["gpu_ns"] }),
        ))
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
        let output = Command::new(std::env::current_exe()?)
            .args(["report", "hot.pftrace", "--json"])
            .current_dir(self.folder)
            .output()?;
        let report: Value = serde_json::from_slice(&output.stdout)?;
        let hottest = &report["shaders"][0]["heatmap"]["hottest"];
        let [x, y, width, height] =
            ["x", "y", "width", "height"].map(|field| hottest[field].as_u64().unwrap_or(0) as u32);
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
