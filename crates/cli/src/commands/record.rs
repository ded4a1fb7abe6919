use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use shaderprof_capture::vksp::suffixed;
use shaderprof_launch::{Probing, Settings, Tracing};
use shaderprof_report::Summary;
use shaderprof_report::heatmap::Heatmap;

use crate::files::{self, InFile};
use crate::probes;
use crate::program::{Finished, Program};
use crate::terminal::{say, show, typed};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    recording: Recording,
    /// Draw where the costliest shader's time goes, by pixel, ray or workgroup; the values go to FILE.npy
    #[arg(long, value_name = "FILE.png", group = "probes")]
    heatmap: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

/// The command that has these also has a `--heatmap` in the group `probes`.
#[derive(Args)]
#[command(group = ArgGroup::new("probes").multiple(true))]
pub struct Recording {
    /// The trace to write
    #[arg(short, long, value_name = "FILE", default_value = "shaderprof.pftrace")]
    output: PathBuf,
    /// Time each draw, and not only each pass
    #[arg(long)]
    draws: bool,
    /// Put a barrier before each piece of work, so that none overlaps another
    #[arg(long)]
    isolate: bool,
    /// Leave out the first N frames. Without a window, each submit of work is a frame
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Record only N frames; the program runs on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Time the markers inside every shader, or the regions of the one that --shader selects if it has none
    #[arg(long, group = "probes")]
    zones: bool,
    /// Probe only this shader: a name, a stage, or the start of a hash
    #[arg(long, value_name = "SEL", requires = "probes", value_parser = NonEmptyStringValueParser::new())]
    shader: Option<String>,
}

impl Recording {
    pub fn tracing(&self, heatmap: bool) -> Result<Tracing> {
        let Self { draws, isolate, skip, frames, zones, .. } = *self;
        let probing = Probing { zones, heatmap, selectors: Vec::from_iter(self.shader.clone()) };
        Ok(Tracing {
            path: files::writable(&self.output)?,
            draws,
            isolate,
            skip,
            frames,
            probing,
            ..Tracing::default()
        })
    }
}

/// An earlier file at the trace's path. The layer writes in place, so that a trace is there
/// whatever is killed; the earlier one comes back unless the new one has work in it.
struct Earlier<'a> {
    path: &'a Path,
    aside: Option<PathBuf>,
}

impl<'a> Earlier<'a> {
    fn set_aside(path: &'a Path) -> Result<Self> {
        let aside = path.is_file().then(|| suffixed(path, &format!(".{}.previous", std::process::id())));
        aside.iter().try_for_each(|aside| fs::rename(path, aside)).in_file(path)?;
        Ok(Self { path, aside })
    }

    fn discard(mut self) {
        self.aside.take().into_iter().for_each(|aside| drop(fs::remove_file(aside)));
    }
}

impl Drop for Earlier<'_> {
    fn drop(&mut self) {
        if self.aside.take().is_some_and(|aside| fs::rename(aside, self.path).is_ok()) {
            say(format!("{} is left as it was", self.path.display()));
        }
    }
}

pub fn run(Arguments { recording, heatmap, program }: Arguments) -> Result<ExitCode> {
    let tracing = recording.tracing(heatmap.is_some())?;
    for picture in heatmap.iter().flat_map(|picture| [picture.clone(), Heatmap::npy_path(picture)]) {
        if files::writable(&picture)? == tracing.path {
            bail!("{}: the heatmap would replace the trace; give each a path of its own", picture.display());
        }
    }
    let path = tracing.path.clone();
    let earlier = Earlier::set_aside(&path)?;
    let finished = program.run(Settings { tracing: Some(tracing), ..Settings::default() }, |_| ())?;
    let result = summarize(&recording, &path, &finished);
    match result {
        Ok(Some(_)) => earlier.discard(),
        _ => drop(earlier),
    }
    let finish = |summary: Summary| finish_probes(&recording, heatmap.as_deref(), &summary);
    Ok(finished.exit_code(result.and_then(|summary| summary.map_or(Ok(()), finish))))
}

fn finish_probes(recording: &Recording, picture: Option<&Path>, summary: &Summary) -> Result<()> {
    let selector = recording.shader.as_deref();
    if let Some(picture) = picture {
        // The layer has applied the selector, to names that the shader may since have lost.
        let kept = selector.filter(|_| summary.probed().iter().all(|shader| shader.heatmap.is_none()));
        show(format_args!("\n{}", probes::save_heatmap(summary, kept, picture)?.summary()));
        probes::say_saved(picture);
    }
    if recording.zones { probes::expect_zones(summary, selector) } else { Ok(()) }
}

/// `None` if the layer stopped before it wrote any work, which it has said itself.
fn summarize(recording: &Recording, path: &Path, finished: &Finished) -> Result<Option<Summary>> {
    finished.expect_layer()?;
    let summary = path.is_file().then(|| {
        shaderprof_trace::drop_torn_packet(path)?;
        Summary::with_sources(path, &files::source_folders(&[], path))
    });
    let summary = match summary {
        Some(Ok(summary)) if summary.has_work() => summary,
        _ if finished.recording_stopped => return Ok(None),
        Some(Err(error)) => return Err(error).in_file(&recording.output),
        None => {
            bail!("{}: it is not a file that can be read back; give -o the path of one", recording.output.display())
        }
        Some(Ok(_)) => bail!(
            "the layer loaded, but saw no GPU work. Likely causes:
  - the program only listed the devices, or fell back to the CPU; many need a flag to use the GPU
  - it ended or crashed before it submitted anything{}",
            if recording.skip > 0 { "\n  - it had no more frames than --skip leaves out" } else { "" }
        ),
    };
    let trace = typed(&recording.output);
    show(format_args!("\n{}\n", summary.brief()));
    say(format!("wrote {trace}, which https://ui.perfetto.dev opens. Next:\n  shaderprof report {trace}"));
    if let Some(hash) = summary.costliest_compute_shader() {
        show(format_args!("  shaderprof capture --shader {hash:.8} -o slowest.spcap -- APP...\n"));
    }
    Ok(Some(summary))
}
