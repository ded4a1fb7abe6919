//! The HTML page: one file that works offline.
//!
//! Everything that comes from the program is embedded as JSON. The script turns that into text nodes and never into
//! markup, so no name can inject any.

mod analysis;
mod bars;
mod descriptions;
mod frames;
mod labels;
mod map;
mod packing;
mod tables;
#[cfg(test)]
mod tests;
mod timeline;
mod why;

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use shaderprof_trace as trace;

use crate::Summary;
use crate::summary::Detail;
pub use analysis::Analysis;
use labels::Labels;
use timeline::Timeline;

/// The size that a page aims to stay under. The timeline gets whatever the rest leaves, but at least a twentieth.
const PAGE_BYTES: usize = 9_500_000;
/// The overview names this many hitches, and the frame graph has the others.
const NAMED_HITCHES: usize = 3;

const STYLES: [&str; 4] = [
    include_str!("style/base.css"),
    include_str!("style/table.css"),
    include_str!("style/charts.css"),
    include_str!("style/listing.css"),
];

/// The scripts are joined into one module without their imports. Each must therefore come after those that it uses, and
/// no two may declare the same name.
const SCRIPTS: &[&str] = &[
    include_str!("script/format.js"),
    include_str!("script/dom.js"),
    include_str!("script/unpack.js"),
    include_str!("script/address.js"),
    include_str!("script/theme.js"),
    include_str!("script/search.js"),
    include_str!("script/selection.js"),
    include_str!("script/columns.js"),
    include_str!("script/table.js"),
    include_str!("script/tracks.js"),
    include_str!("script/slices.js"),
    include_str!("script/timeline-paint.js"),
    include_str!("script/timeline-view.js"),
    include_str!("script/timeline-input.js"),
    include_str!("script/timeline.js"),
    include_str!("script/frame-graph.js"),
    include_str!("script/frames.js"),
    include_str!("script/flame.js"),
    include_str!("script/listing.js"),
    include_str!("script/heatmap.js"),
    include_str!("script/facts.js"),
    include_str!("script/why.js"),
    include_str!("script/roofline.js"),
    include_str!("script/analysis.js"),
    include_str!("script/method.js"),
    include_str!("script/costs.js"),
    include_str!("script/answer.js"),
    include_str!("script/main.js"),
];

/// What a page is made from.
pub struct Page<'a> {
    pub trace: &'a Path,
    /// The summary of that trace.
    pub summary: &'a Summary,
    /// The program's command line.
    pub command: Option<String>,
    pub analyses: Vec<Analysis>,
}

impl Page<'_> {
    pub fn write(&self, output: impl Write) -> Result<(), trace::Error> {
        self.write_within(PAGE_BYTES, output)
    }

    fn write_within(&self, page_bytes: usize, mut output: impl Write) -> Result<(), trace::Error> {
        let mut labels = Labels::new(self.summary);
        let processes = trace::read(self.trace, |execution| labels.add(execution))?;
        let timeline = Timeline::read(self.trace, self.summary, &processes)?;
        let frames = frames::to_json(self.trace, self.summary, timeline.origin())?;
        let profile = embedded(&self.profile(labels.rows(&processes), frames)?);
        let (style, script) = (STYLES.concat(), script());
        let room = page_bytes.saturating_sub(profile.len() + style.len() + script.len()).max(page_bytes / 20);
        let timeline = embedded(&timeline.into_json(room)?);
        write!(
            output,
            include_str!("page.html"),
            style = style,
            profile = profile,
            timeline = timeline,
            script = script
        )?;
        Ok(output.flush()?)
    }

    /// Gives what `script/types.d.ts` calls a `Profile`.
    fn profile(&self, labels: Value, frames: Value) -> io::Result<Value> {
        let summary = self.summary;
        let mut notes = summary.notes(Detail::Usual);
        notes.retain(|note| !summary.findings.contains(note));
        Ok(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "trace": self.trace.to_string_lossy(),
            "command": self.command,
            "headline": summary.headline(&self.analyses),
            "overview": summary.account.facts(NAMED_HITCHES),
            "devices": summary.devices,
            "is_software": summary.driver.is_software,
            "programs": tables::programs(summary),
            "gpu_ns": summary.gpu_ns,
            "dispatches": summary.dispatches,
            "draws": summary.draws,
            "trace_rays": summary.trace_rays,
            "presents": summary.frames,
            "frames": frames,
            "complete": summary.complete,
            "untimed": summary.untimed,
            "notes": notes,
            "findings": summary.findings,
            "ranking": tables::ranking(summary),
            "pipelines": tables::pipelines(summary),
            "shaders": tables::shaders(summary),
            "passes": tables::named(summary, &summary.passes),
            "commands": tables::named(summary, &summary.commands),
            "labels": labels,
            "analyses": self.analyses.iter().map(Analysis::to_json).collect::<io::Result<Vec<_>>>()?,
        }))
    }
}

/// Writes JSON so that it cannot end its `<script>` element, or open a comment in it.
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

fn script() -> String {
    SCRIPTS.iter().flat_map(|file| file.split_inclusive('\n')).filter(|line| !line.starts_with("import ")).collect()
}
