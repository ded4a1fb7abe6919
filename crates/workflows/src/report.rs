//! Reads a trace, and says where its GPU time went.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use shaderprof_base::write_atomically;
use shaderprof_report::account::FrameTree;
use shaderprof_report::heatmap::{Heatmap, ScaleTop};
use shaderprof_report::page::{Analysis, Page};
use shaderprof_report::{DispatchList, Summary};

use crate::errors::InFile;
use crate::outputs::Outputs;
use crate::progress::{Partial, Progress};
use crate::{files, probes};

/// A page shows the inside of at most this many probed shaders.
const MAX_ANALYSES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub trace: PathBuf,
    /// Also list every executed dispatch.
    pub list_dispatches: bool,
    /// Also give the work of this frame as a tree.
    pub frame: Option<u64>,
    /// Where to write the page.
    pub html: Option<PathBuf>,
    /// Where to draw the costliest heatmap. Its values go beside it.
    pub heatmap: Option<PathBuf>,
    pub heatmap_top: ScaleTop,
    /// Draw the heatmap of the shader with this name, this stage, or a hash that starts so.
    pub shader: Option<String>,
    /// Where to look for source that a probed shader does not embed.
    pub source_folders: Vec<PathBuf>,
}

/// Its fields are the JSON of `report`.
#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<FrameTree>,
    /// The list can be huge, so it is read from the trace as it is written out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch_list: Option<DispatchList<'a>>,
}

pub fn run<'a>(options: &'a Options, progress: &dyn Progress) -> Result<Report<'a>> {
    let trace = &options.trace;
    files::expect_trace(trace)?;
    let mut outputs = Outputs::new().protecting("the trace", [trace]);
    outputs.claim_heatmap(options.heatmap.as_deref())?;
    if let Some(path) = &options.html {
        outputs.claim(path)?;
    }
    let summary =
        Summary::with_sources(trace, &files::source_folders(&options.source_folders, trace)).in_file(trace)?;
    let frame = options.frame.map(|number| read_frame(trace, &summary, number)).transpose().in_file(trace)?;
    if let Some(picture) = &options.heatmap {
        probes::save_heatmap(&summary, options.shader.as_deref(), picture, options.heatmap_top).in_file(trace)?;
        progress.partial(Partial::Files(&[picture, &Heatmap::npy_path(picture)]));
    }
    if let Some(path) = &options.html {
        let analyses = summary.probed().iter().take(MAX_ANALYSES).cloned().map(Analysis::from).collect();
        save_page(&Page { trace, summary: &summary, command: None, analyses }, path)?;
        progress.partial(Partial::Files(&[path]));
    }
    let dispatch_list = options.list_dispatches.then(|| DispatchList::of_trace(trace)).transpose().in_file(trace)?;
    Ok(Report { summary, frame, dispatch_list })
}

fn read_frame(trace: &Path, summary: &Summary, number: u64) -> Result<FrameTree> {
    let frames = &summary.account.frames.all;
    let Some((first, last)) = frames.first().zip(frames.last()) else {
        bail!("it has no frames with timed work, or an earlier shaderprof made it; record it again");
    };
    let (first, last) = (first.number, last.number);
    let tree = FrameTree::read(trace, summary, &[number], usize::MAX)?.pop();
    tree.with_context(|| format!("it has no frame {number} with timed work; give --frame one from {first} to {last}"))
}

/// Writes the list as a table. An error of the output stays an [`io::Error`], and any other names the `trace`.
pub fn write_dispatch_table(list: &DispatchList, trace: &Path, output: &mut dyn Write) -> Result<()> {
    let written: io::Result<()> = list.write_table(output).in_file(trace)?;
    Ok(written?)
}

pub(crate) fn save_page(page: &Page, path: &Path) -> Result<()> {
    write_atomically(path, |file| page.write(file)).in_file(path)
}
