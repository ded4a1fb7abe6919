//! Runs a program while it is traced, and reads the trace back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use shaderprof_capture::vksp::suffixed;
use shaderprof_launch::{Settings, Tracing};
use shaderprof_report::Summary;

use crate::errors::InFile;
use crate::files;
use crate::obstacles::NoWork;
use crate::program::{Finished, ProgramCommand};
use crate::progress::{Level, Progress};

/// An earlier file at the trace's path, which is moved aside and comes back unless it is discarded.
///
/// The layer writes at the trace's own path, so that there is a trace whichever process is killed.
struct EarlierTrace<'a> {
    path: &'a Path,
    aside: Option<PathBuf>,
    progress: &'a dyn Progress,
}

impl<'a> EarlierTrace<'a> {
    fn set_aside(path: &'a Path, progress: &'a dyn Progress) -> Result<Self> {
        let aside = path.is_file().then(|| suffixed(path, &format!(".{}.previous", std::process::id())));
        if let Some(aside) = &aside {
            fs::rename(path, aside).in_file(path)?;
        }
        Ok(Self { path, aside, progress })
    }

    fn discard(mut self) {
        if let Some(aside) = self.aside.take() {
            let _ = fs::remove_file(aside);
        }
    }
}

impl Drop for EarlierTrace<'_> {
    fn drop(&mut self) {
        if self.aside.take().is_some_and(|aside| fs::rename(aside, self.path).is_ok()) {
            self.progress.note(Level::Info, &format!("{} is left as it was", self.path.display()));
        }
    }
}

/// Gives how the program ended, and what [`read_back`] found. Errors call the trace `named`, as the user did.
pub fn record(
    program: &ProgramCommand,
    tracing: &Tracing,
    named: &Path,
    progress: &dyn Progress,
) -> Result<(Finished, Result<Option<Summary>>)> {
    let earlier = EarlierTrace::set_aside(&tracing.path, progress)?;
    let finished = program.run(Settings { tracing: Some(tracing.clone()), ..Settings::default() }, progress, |_| ())?;
    let summary = read_back(tracing, named, &finished);
    if let Ok(Some(_)) = summary {
        earlier.discard();
    }
    Ok((finished, summary))
}

/// Gives `None` if the layer stopped before it wrote any work. The layer has then said why.
pub fn read_back(tracing: &Tracing, named: &Path, finished: &Finished) -> Result<Option<Summary>> {
    let path = &tracing.path;
    let summary = path.is_file().then(|| {
        shaderprof_trace::drop_torn_packet(path)?;
        Summary::with_sources(path, &files::source_folders(&[], path))
    });
    if !matches!(&summary, Some(Ok(summary)) if summary.has_work()) {
        finished.expect_layer()?;
    }
    match summary {
        Some(Ok(summary)) if summary.has_work() => Ok(Some(summary)),
        _ if finished.exit.recording_stopped => Ok(None),
        Some(Err(error)) => Err(error).in_file(named),
        None => bail!("{}: it is not a file that can be read back; give -o the path of one", named.display()),
        Some(Ok(_)) => {
            let mut usual = vec![
                "the program only listed the devices, or fell back to the CPU; many need a flag to use the GPU",
                "it ended or crashed before it submitted anything",
            ];
            if tracing.skip > 0 {
                usual.push("it had no more frames than --skip leaves out");
            }
            Err(NoWork { layer_loaded: true, causes: finished.causes.with_likely(&usual) }.into())
        }
    }
}
